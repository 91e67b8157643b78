typedef struct {
    /* The weights, as a run reads them. */
    char *held;
    /* None for one thread. */
    fw_pool *pool;
    /* One for each call that has been under way at once. The list only grows, so it needs no lock. */
    fw_frame *_Atomic frames;
} fw_state;

typedef struct FW_NAME(model) FW_NAME(model);

static void fw_close_frame(fw_frame *frame) {
    free(frame->context.scratch);
    free(frame->arena);
    free(frame);
}

static fw_frame *fw_open_frame(const fw_state *state, const fw_program *program) {
    size_t places = (size_t)program->place_count;
    size_t bytes = sizeof(fw_frame) + places * sizeof(void *) + (places + 1) * sizeof(int32_t);
    fw_frame *frame = fw_allocate(bytes);
    if (!frame) return NULL;
    memset(frame, 0, bytes);
    frame->context = (fw_context){.pool = state->pool, .scratch = fw_allocate(FW_SCRATCH_BYTES)};
    frame->arena = fw_allocate(program->arena_bytes);
    if (!frame->context.scratch || !frame->arena) {
        fw_close_frame(frame);
        return NULL;
    }
    int32_t *given = frame->given = (int32_t *)(frame->addresses + places);
    for (int32_t number = 0; number < program->place_count; number++) {
        fw_place place = program->places[number];
        const void *block = place.kind == FW_ARENA ? frame->arena : place.kind == FW_HELD ? state->held : fw_constants;
        if (place.kind == FW_INPUT || place.kind == FW_OUTPUT) *given++ = number;
        else frame->addresses[number] = FW_ADDRESS(place.kind == FW_NUMBER ? NULL : block, place.at, 1);
    }
    *given = -1;
    return frame;
}

/* A frame that no other call is using. */
static fw_frame *fw_take_frame(fw_state *state) {
    fw_frame *frame = atomic_load(&state->frames);
    while (frame && atomic_exchange(&frame->is_busy, 1)) frame = frame->next;
    if (!frame && (frame = fw_open_frame(state, &fw_each_run))) {
        atomic_store(&frame->is_busy, 1);
        while (!atomic_compare_exchange_weak(&state->frames, &frame->next, frame)) continue;
    }
    return frame;
}

static int fw_run_once(fw_state *state, const void *const *inputs, void *const *outputs, double *seconds) {
    fw_frame *frame = fw_take_frame(state);
    if (!frame) return FW_OUT_OF_MEMORY;
    frame->seconds = seconds;
    int status = fw_call(&fw_each_run, frame, inputs, outputs);
    atomic_store_explicit(&frame->is_busy, 0, memory_order_release);
    return status;
}

int FW_NAME(run)(FW_NAME(model) *model, const void *const *inputs, void *const *outputs) {
    return fw_run_once((fw_state *)model, inputs, outputs, NULL);
}

int FW_NAME(profile)(FW_NAME(model) *model, const void *const *inputs, void *const *outputs, double *seconds) {
    return fw_run_once((fw_state *)model, inputs, outputs, seconds);
}

void FW_NAME(free)(FW_NAME(model) *model) {
    fw_state *state = (fw_state *)model;
    if (!state) return;
    fw_close_pool(state->pool);
    for (fw_frame *frame = atomic_load(&state->frames), *next; frame; frame = next) {
        next = frame->next;
        fw_close_frame(frame);
    }
    free(state->held);
    free(state);
}

int FW_NAME(load)(FW_NAME(model) **model, const void *const *weights, int threads) {
    *model = NULL;
    fw_state *state = calloc(1, sizeof *state);
    if (!state) return FW_OUT_OF_MEMORY;
    if (threads < 1) threads = fw_cores();
    if (threads > FW_MOST_THREADS) threads = FW_MOST_THREADS;
    if (threads > 1) state->pool = fw_open_pool(threads, FW_SCRATCH_BYTES);
    state->held = fw_allocate(FW_HELD_BYTES);
    fw_frame *frame = state->held ? fw_open_frame(state, &fw_at_load) : NULL;
    int status = frame ? fw_call(&fw_at_load, frame, weights, NULL) : FW_OUT_OF_MEMORY;
    if (frame) fw_close_frame(frame);
    if (status) FW_NAME(free)((FW_NAME(model) *)state);
    else *model = (FW_NAME(model) *)state;
    return status;
}
