/* A model that Fusewright compiled. Build its C file with:  cc -O2 -march=native model.c -lm -pthread
 *
 * Tensors are row-major and little-endian, at their own width. Of two 4-bit elements, the first is the low half of
 * their byte. The tables at the end list them in order, and each ends with a null name.
 *
 * To link several models, compile each C file with its own prefix, as in -DFW_PREFIX=mnist_, and define the same
 * before including its header. Each fw_ below then becomes that prefix, except in fw_tensor. */

#ifndef @GUARD@
#define @GUARD@

#include <stdint.h>

#ifndef FW_TENSOR
#define FW_TENSOR
#define FW_PASTE(a, b) a##b
#define FW_JOIN(a, b) FW_PASTE(a, b)
typedef struct {
    const char *name;
    /* As in f32[1, 784]. */
    const char *type;
    uint64_t bytes;
    /* For an output, the number of the input that it replaces. Otherwise -1. */
    int replaces;
} fw_tensor;
#endif

#ifdef FW_PREFIX
@RENAME@
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fw_model fw_model;

/* Each of these gives 0 for success, 1 when memory runs out, and 2 when loops whose count depends on data make more
 * than FW_MOST_TRIPS trips, which can be defined for the C file. */

/* Does the work on the weights, and keeps its own copy of them. With threads < 1 a run uses every core. */
int fw_load(fw_model **model, const void *const *weights, int threads);

/* Changes no input. The outputs must overlap neither each other nor an input, except that one which replaces a state
 * may be given that state's own pointer, and is then updated in place. Several threads may call it at once. */
int fw_run(fw_model *model, const void *const *inputs, void *const *outputs);

/* As fw_run, and adds the time of each of fw_launches to its element of `seconds`. */
int fw_profile(fw_model *model, const void *const *inputs, void *const *outputs, double *seconds);

/* Ends the model's threads and frees its memory. No call may be under way. */
void fw_free(fw_model *model);

#ifdef __cplusplus
}
#endif

@TABLES@
#ifdef FW_PREFIX
@RESTORE@
#undef FW_PREFIX
#endif

#endif
