#include <stdio.h>
#include <stdlib.h>

struct test {
    void (*function)(const void **in, void *out);
    size_t operand_bytes[3], result_bytes;
};

extern const struct test *const tests[];

int main(void) {
    for (const struct test *const *test = tests; *test; test++) {
        void *in[3], *out = calloc((*test)->result_bytes, 1);
        for (int i = 0; i < 3; i++) {
            size_t bytes = (*test)->operand_bytes[i];
            if (fread(in[i] = malloc(bytes + 1), 1, bytes, stdin) != bytes) return 1;
        }
        (*test)->function((const void **)in, out);
        fwrite(out, 1, (*test)->result_bytes, stdout);
        for (int i = 0; i < 3; i++) free(in[i]);
        free(out);
    }
    return 0;
}
