/* With -DFW_PREFIX=mnist_ the file exports mnist_load, mnist_run and so on, so that several models link together. */
#ifndef FW_PREFIX
#define FW_PREFIX fw_
#endif
#define FW_PASTE(a, b) a##b
#define FW_JOIN(a, b) FW_PASTE(a, b)
#define FW_NAME(name) FW_JOIN(FW_PREFIX, name)

/* With -DFW_PARTS=N -DFW_PART=k it compiles to the kth of N objects. */
#ifndef FW_PARTS
#define FW_PARTS 1
#define FW_PART 0
#endif
#if FW_PARTS == 1
#define FW_LINKAGE static
#else
#define FW_LINKAGE __attribute__((visibility("hidden")))
#endif
/* Whether this part holds the function that lies so many thousandths of the way through the code. */
#define FW_HOLDS(thousandths) ((thousandths) * FW_PARTS / 1000 == FW_PART)

/* Runs the tasks first <= t < end of one loop nest. The scratch memory is the thread's own, aligned to 64 bytes. */
typedef void fw_task(void *const *buffers, char *scratch, int64_t first, int64_t end);
#define FW_UNUSED __attribute__((unused))
#define FW_TASK(name) \
    FW_LINKAGE void FW_NAME(name)(void *const *buffers, FW_UNUSED char *scratch, FW_UNUSED int64_t first, FW_UNUSED int64_t end)

/* A kernel may name a value that one of its remainders does not need. */
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
