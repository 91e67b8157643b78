/* Calls two models, one of them from several threads at once, after its workers have slept, and after a fork. */

#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FW_PREFIX layer_
#include "layer.h"

#include "countdown.h"

enum { ROWS = 64, DEPTH = 48, COLUMNS = 80, CALLS = 200, CALLERS = 3 };

static float w[DEPTH][COLUMNS];
static layer_model *layer;

/* Small whole numbers make every sum exact. */
static void *call_often(void *seed) {
    float x[ROWS][DEPTH], y[ROWS][COLUMNS];
    int32_t calls = 0;
    for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < ROWS * DEPTH; i++) x[i / DEPTH][i % DEPTH] = (float)((i + call + (intptr_t)seed) % 7 - 3);
        assert(layer_run(layer, (const void *[]){x, &calls}, (void *[]){y, &calls}) == 0);
        for (int row = 0; row < ROWS; row++) {
            int column = (row + call) % COLUMNS;
            float sum = 0;
            for (int k = 0; k < DEPTH; k++) sum += x[row][k] * 2 * w[k][column];
            assert(y[row][column] == (sum > 0 ? sum : 0));
        }
    }
    assert(calls == CALLS);
    return NULL;
}

int main(void) {
    for (int i = 0; i < DEPTH * COLUMNS; i++) w[i / COLUMNS][i % COLUMNS] = (float)(i % 11 - 5);
    assert(layer_weights[0].bytes == sizeof w && layer_outputs[1].replaces == 1);
    assert(layer_load(&layer, (const void *[]){w}, 4) == 0);

    pthread_t callers[CALLERS];
    for (intptr_t i = 0; i < CALLERS; i++) assert(pthread_create(&callers[i], NULL, call_often, (void *)i) == 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    pid_t child = fork();
    call_often(NULL);
    layer_free(layer);
    if (child == 0) _exit(0);
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);

    fw_model *countdown;
    int64_t from = -1, end = 1;
    assert(fw_load(&countdown, NULL, 0) == 0);
    assert(fw_run(countdown, (const void *[]){&from}, (void *[]){&end}) == 2);
    from = 100;
    assert(fw_run(countdown, (const void *[]){&from}, (void *[]){&end}) == 0 && end == 0);
    fw_free(countdown);

    printf("%s %s\n", layer_weights[0].name, layer_weights[0].type);
    return 0;
}
