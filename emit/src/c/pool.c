/* The thread pool.
 *
 * A dispatch gives each thread a contiguous share of the tasks. A thread takes its own from the front, and then steals
 * from the back of the others'. The caller waits only for tasks that a worker has taken, so it makes progress though
 * the workers are asleep, preempted, or left behind by a fork. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if defined(__APPLE__)
#include <dispatch/dispatch.h>
typedef dispatch_semaphore_t fw_semaphore;
#define fw_semaphore_init(it) (*(it) = dispatch_semaphore_create(0))
#define fw_semaphore_post(it) dispatch_semaphore_signal(*(it))
#define fw_semaphore_wait(it) dispatch_semaphore_wait(*(it), DISPATCH_TIME_FOREVER)
#define fw_semaphore_destroy(it) dispatch_release(*(it))
#else
#include <semaphore.h>
typedef sem_t fw_semaphore;
#define fw_semaphore_init(it) sem_init(it, 0, 0)
#define fw_semaphore_post sem_post
#define fw_semaphore_wait sem_wait
#define fw_semaphore_destroy sem_destroy
#endif

/* Two cache lines, since CPUs fetch them in pairs. */
#define FW_APART 128
#define FW_HUGE_PAGE ((size_t)2 << 20)
/* A thread that has waited this long offers its core to others, and a worker that has waited longer sleeps. */
#define FW_YIELD_AFTER 50e-6
#define FW_SLEEP_AFTER 1e-3

typedef struct fw_pool fw_pool;

/* A thread takes tasks in units of `grain`, so that the units' numbers fit in 32 bits. */
typedef struct {
    fw_task *task;
    void *const *buffers;
    int64_t tasks, grain;
} fw_job;

typedef struct {
    /* The units that nobody has taken: the first in the low half, and the end in the high half. */
    _Alignas(FW_APART) _Atomic uint64_t share;
    /* A thread may read this only after it has taken units of the share. The job cannot end before they are done. */
    fw_job job;
    /* How many threads have a share of the job. */
    _Atomic int sharers;
    /* Whether each takes its own from the back. This is only a hint, so a stale value does no harm. */
    _Atomic int is_reversed;

    _Alignas(FW_APART) _Atomic int is_asleep;
    fw_semaphore alarm;
    pthread_t thread;
    fw_pool *pool;
    char *scratch;
} fw_worker;

struct fw_pool {
    /* The units that workers have finished, ever. */
    _Alignas(FW_APART) _Atomic uint64_t finished;
    _Alignas(FW_APART) _Atomic int is_busy;
    /* What `finished` comes to when no worker holds a unit. Only the caller that made the pool busy uses it. */
    uint64_t awaited;
    _Alignas(FW_APART) _Atomic int is_closing;
    int threads;
    pid_t process;
    /* The first stands for the caller, and has no thread. */
    fw_worker workers[];
};

/* What one call dispatches from. */
typedef struct {
    fw_pool *pool;
    int holds_pool;
    /* A loop reverses its tasks on every other trip, so that it starts with the weights that are still in the cache. */
    int is_reversed;
    char *scratch;
} fw_context;

static void *fw_allocate(uint64_t bytes) {
    void *memory;
    if (bytes > PTRDIFF_MAX / 2) return NULL;
    if (posix_memalign(&memory, bytes < FW_HUGE_PAGE ? FW_APART : FW_HUGE_PAGE, bytes ? bytes : 1)) return NULL;
#if defined(MADV_HUGEPAGE)
    if (bytes >= FW_HUGE_PAGE) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

static double fw_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
    unsigned turns;
    double start;
} fw_wait;

/* One turn of a busy wait. Now and then it gives the seconds waited so far, and otherwise 0. */
static double fw_spin(fw_wait *wait) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (++wait->turns % 128) return 0;
    if (wait->turns == 128) wait->start = fw_now();
    double waited = fw_now() - wait->start;
    if (waited > FW_YIELD_AFTER) sched_yield();
    return waited;
}

static uint32_t fw_units(uint64_t share) { return (uint32_t)(share >> 32) - (uint32_t)share; }

/* Runs a share until it is empty, and gives the units run. Each bite is a quarter of what is left, so that bites are
 * few and yet threads finish together. */
static uint64_t fw_drain(fw_worker *owner, int from_back, char *scratch) {
    uint64_t done = 0, share = atomic_load_explicit(&owner->share, memory_order_relaxed);
    while (fw_units(share)) {
        uint64_t bite = (fw_units(share) + 3) / 4, rest = from_back ? share - (bite << 32) : share + bite;
        if (!atomic_compare_exchange_weak(&owner->share, &share, rest)) continue;
        const fw_job *job = &owner->job;
        int64_t unit = from_back ? (int64_t)(rest >> 32) : (uint32_t)share, end = (unit + (int64_t)bite) * job->grain;
        job->task(job->buffers, scratch, unit * job->grain, end < job->tasks ? end : job->tasks);
        done += bite;
        share = rest;
    }
    return done;
}

static void *fw_work(void *argument) {
    fw_worker *self = argument;
    fw_pool *pool = self->pool;
    fw_wait wait = {0};
    while (!atomic_load(&pool->is_closing)) {
        if (fw_units(atomic_load(&self->share))) {
            int own = (int)(self - pool->workers), sharers = atomic_load_explicit(&self->sharers, memory_order_relaxed);
            int is_reversed = atomic_load_explicit(&self->is_reversed, memory_order_relaxed);
            for (int turn = 0; turn < sharers; turn++) {
                uint64_t done = fw_drain(&pool->workers[(own + turn) % sharers], (turn > 0) != is_reversed, self->scratch);
                if (done) atomic_fetch_add_explicit(&pool->finished, done, memory_order_release);
            }
            wait.turns = 0;
        } else if (fw_spin(&wait) > FW_SLEEP_AFTER) {
            /* Either this sees the next share, or its dispatcher sees the flag. */
            atomic_store(&self->is_asleep, 1);
            if (!fw_units(atomic_load(&self->share))) fw_semaphore_wait(&self->alarm);
            atomic_store(&self->is_asleep, 0);
            wait.turns = 0;
        }
    }
    return NULL;
}

/* Runs the tasks from 0 up to `tasks`, and returns when all are done. If another call has the pool, it runs alone. */
static void fw_parallel(fw_context *context, fw_task *task, void *const *buffers, int64_t tasks) {
    fw_pool *pool = context->pool;
    if (tasks > 1 && pool && !context->holds_pool && !atomic_load_explicit(&pool->is_busy, memory_order_relaxed))
        context->holds_pool = !atomic_exchange(&pool->is_busy, 1);
    if (tasks <= 1 || !context->holds_pool) {
        task(buffers, context->scratch, 0, tasks);
        return;
    }
    fw_job job = {task, buffers, tasks, (tasks >> 31) + 1};
    uint64_t units = (uint64_t)((tasks - 1) / job.grain + 1), end = units;
    int sharers = tasks < pool->threads ? (int)tasks : pool->threads;
    for (int number = sharers - 1; number >= 0; number--) {
        fw_worker *worker = &pool->workers[number];
        uint64_t first = (units * (uint64_t)number + (uint64_t)sharers - 1) / (uint64_t)sharers;
        worker->job = job;
        atomic_store_explicit(&worker->sharers, sharers, memory_order_relaxed);
        atomic_store_explicit(&worker->is_reversed, context->is_reversed, memory_order_relaxed);
        atomic_store_explicit(&worker->share, end << 32 | first, memory_order_release);
        end = first;
    }
    atomic_thread_fence(memory_order_seq_cst);
    for (fw_worker *worker = pool->workers + 1; worker < pool->workers + sharers; worker++)
        if (atomic_load(&worker->is_asleep) && atomic_exchange(&worker->is_asleep, 0) && getpid() == pool->process)
            fw_semaphore_post(&worker->alarm);
    for (int number = 0; number < sharers; number++)
        units -= fw_drain(&pool->workers[number], (number > 0) != context->is_reversed, context->scratch);
    pool->awaited += units;
    for (fw_wait wait = {0}; atomic_load_explicit(&pool->finished, memory_order_acquire) != pool->awaited;)
        fw_spin(&wait);
}

/* Ends a call's dispatches, and lets another call have the pool. */
static void fw_leave_pool(fw_context *context) {
    if (context->holds_pool) atomic_store_explicit(&context->pool->is_busy, 0, memory_order_release);
    context->holds_pool = 0;
}

static int fw_cores(void) {
#if defined(__linux__) && defined(CPU_COUNT)
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

/* A pool of this many threads, the caller included, or of as many as the system grants. */
static fw_pool *fw_open_pool(int threads, uint64_t scratch_bytes) {
    size_t bytes = sizeof(fw_pool) + (size_t)threads * sizeof(fw_worker);
    fw_pool *pool = fw_allocate(bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->process = getpid();
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        fw_worker *worker = &pool->workers[pool->threads];
        worker->pool = pool;
        if (!(worker->scratch = fw_allocate(scratch_bytes))) break;
        fw_semaphore_init(&worker->alarm);
        if (pthread_create(&worker->thread, NULL, fw_work, worker)) {
            fw_semaphore_destroy(&worker->alarm);
            free(worker->scratch);
            break;
        }
    }
    return pool;
}

static void fw_close_pool(fw_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->is_closing, 1);
    for (fw_worker *worker = pool->workers + 1; worker < pool->workers + pool->threads; worker++) {
        if (getpid() == pool->process) {
            fw_semaphore_post(&worker->alarm);
            pthread_join(worker->thread, NULL);
            fw_semaphore_destroy(&worker->alarm);
        }
        free(worker->scratch);
    }
    free(pool);
}
