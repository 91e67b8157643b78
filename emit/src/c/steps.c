/* A program is a table of steps, so that its length adds little to the time that this file takes to compile. */

/* The most trips that one call makes in loops whose count depends on data. */
#ifndef FW_MOST_TRIPS
#define FW_MOST_TRIPS 100000000
#endif

enum { FW_OK, FW_OUT_OF_MEMORY, FW_TOO_MANY_TRIPS, FW_LOOP_ENDED };

/* Where an operand lies: in the caller's `at`th input or output, or `at` bytes into a block. Or it is just a number. */
typedef struct {
    enum { FW_INPUT, FW_OUTPUT, FW_ARENA, FW_HELD, FW_CONSTANT, FW_NUMBER } kind;
    uint64_t at;
} fw_place;

typedef struct {
    enum {
        FW_LAUNCH, /* Runs `count` tasks. */
        FW_MOVE,   /* The same, unless its first two operands are one. */
        FW_REPEAT, /* Runs the steps inside it `count` times, or until an FW_WHILE among them fails. */
        FW_WHILE,  /* Tests a bool. */
        FW_SWITCH, /* Reads an integer of `count` bits. The steps inside it are cases. */
        FW_CASE    /* Runs the steps inside it if the integer is `count`, or if it is the last case. */
    } kind;
    /* Its first operand among the places, how many of the following steps are inside it, and its number in a profile. */
    int32_t operands, inside, launch;
    int64_t count;
    fw_task *task;
} fw_step;

typedef struct {
    const fw_step *steps;
    const fw_place *places;
    int32_t step_count, place_count;
    uint64_t arena_bytes;
} fw_program;

/* The memory of one call. Between calls it keeps the address of each place, so that workers keep them in cache. */
typedef struct fw_frame {
    _Atomic int is_busy;
    struct fw_frame *next;
    fw_context context;
    char *arena;
    double *seconds;
    int64_t trips;
    /* The places that lie in the caller's memory, ending with -1. */
    int32_t *given;
    void *addresses[];
} fw_frame;

static int fw_execute(fw_frame *frame, const fw_step *step, int32_t count) {
    for (const fw_step *end = step + count; step < end; step += 1 + step->inside) {
        void *const *operands = frame->addresses + step->operands;
        int status = FW_OK;
        if (step->kind == FW_LAUNCH && frame->seconds) {
            double start = fw_now();
            fw_parallel(&frame->context, step->task, operands, step->count);
            frame->seconds[step->launch] += fw_now() - start;
        } else if (step->kind == FW_LAUNCH || (step->kind == FW_MOVE && operands[0] != operands[1])) {
            fw_parallel(&frame->context, step->task, operands, step->count);
        } else if (step->kind == FW_REPEAT) {
            for (int64_t trip = 0; trip < step->count && !status; trip++) {
                frame->context.is_reversed = (int)(trip & 1);
                status = fw_execute(frame, step + 1, step->inside);
            }
            if (status == FW_LOOP_ENDED) status = FW_OK;
        } else if (step->kind == FW_WHILE) {
            if (!*(const uint8_t *)operands[0]) return FW_LOOP_ENDED;
            if (++frame->trips > FW_MOST_TRIPS) return FW_TOO_MANY_TRIPS;
        } else if (step->kind == FW_SWITCH) {
            uint64_t choice = 0;
            memcpy(&choice, operands[0], (size_t)(step->count + 7) / 8);
            choice &= UINT64_MAX >> (64 - step->count);
            const fw_step *branch = step + 1, *last = step + step->inside;
            while ((uint64_t)branch->count != choice && branch + branch->inside < last) branch += 1 + branch->inside;
            status = fw_execute(frame, branch + 1, branch->inside);
        }
        if (status) return status;
    }
    return FW_OK;
}

static int fw_call(const fw_program *program, fw_frame *frame, const void *const *inputs, void *const *outputs) {
    for (const int32_t *given = frame->given; *given >= 0; given++) {
        fw_place place = program->places[*given];
        void *address = place.kind == FW_INPUT ? (void *)inputs[place.at] : outputs[place.at];
        if (frame->addresses[*given] != address) frame->addresses[*given] = address;
    }
    frame->trips = 0;
    int status = fw_execute(frame, program->steps, program->step_count);
    fw_leave_pool(&frame->context);
    return status;
}
