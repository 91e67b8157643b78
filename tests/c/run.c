/* Follows a model and its header. It reads the weights and the inputs, and writes the outputs of two calls.
 * Each tensor has an allocation of its exact size, so that the address sanitiser sees any access past its end. */

#include <stdio.h>

#define COUNT(table) (sizeof table / sizeof *table)
#define EACH(i, table) for (int i = 0; table[i].name; i++)
#define ENSURE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not so: %s\n", #condition), exit(1)))

static void *read_tensor(fw_tensor tensor) {
    void *data = malloc(tensor.bytes);
    ENSURE(fread(data, 1, tensor.bytes, stdin) == tensor.bytes);
    return data;
}

int main(void) {
    void *weights[COUNT(fw_weights)], *inputs[COUNT(fw_inputs)], *before[COUNT(fw_inputs)], *outputs[COUNT(fw_outputs)];
    double seconds[COUNT(fw_launches)] = {0};
    fw_model *model;
    EACH(i, fw_weights) weights[i] = read_tensor(fw_weights[i]);
    ENSURE(fw_load(&model, (const void *const *)weights, 3) == 0);
    EACH(i, fw_weights) free(memset(weights[i], 0x55, fw_weights[i].bytes));

    EACH(i, fw_inputs) inputs[i] = read_tensor(fw_inputs[i]);
    EACH(i, fw_inputs) before[i] = memcpy(malloc(fw_inputs[i].bytes), inputs[i], fw_inputs[i].bytes);
    EACH(i, fw_outputs) outputs[i] = memset(malloc(fw_outputs[i].bytes), 0x55, fw_outputs[i].bytes);
    ENSURE(fw_run(model, (const void *const *)inputs, outputs) == 0);
    EACH(i, fw_inputs) ENSURE(memcmp(inputs[i], before[i], fw_inputs[i].bytes) == 0);
    EACH(i, fw_outputs) fwrite(outputs[i], 1, fw_outputs[i].bytes, stdout);

    EACH(i, fw_outputs) memset(outputs[i], 0x55, fw_outputs[i].bytes);
    EACH(i, fw_outputs) if (fw_outputs[i].replaces >= 0) free(outputs[i]), outputs[i] = inputs[fw_outputs[i].replaces];
    ENSURE(fw_profile(model, (const void *const *)inputs, outputs, seconds) == 0);
    ENSURE(seconds[COUNT(fw_launches) - 1] == 0);
    EACH(i, fw_outputs) fwrite(outputs[i], 1, fw_outputs[i].bytes, stdout);

    fw_free(model);
    EACH(i, fw_outputs) if (fw_outputs[i].replaces < 0) free(outputs[i]);
    EACH(i, fw_inputs) free(inputs[i]), free(before[i]);
    return 0;
}
