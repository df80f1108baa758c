/* Prints the bytes a second that a copy reads and writes, and the cores' peak of f32 flops a second. */
#include "measure.h"
#include <stdio.h>
#include <string.h>

typedef float vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

/* The copy is of a complex cube of side 256, plane by plane. */
enum { PARTS = 256, PLANE = 2 * 256 * 256, CHAINS = 12, STEPS = 1 << 16 };
static float *in, *out;

static void copy(void) {
#pragma omp parallel for
    for (size_t part = 0; part < PARTS; part++)
        memcpy(out + part * PLANE, in + part * PLANE, PLANE * sizeof(float));
}

/* The chains stay in registers, and are enough to hide the latency of a multiply-add. */
static void multiply_add(void) {
#pragma omp parallel for
    for (size_t part = 0; part < PARTS; part++) {
        vector *state = (vector *)out + part * CHAINS, factor = *(vector *)in, chains[CHAINS];
        memcpy(chains, state, sizeof chains);
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * factor + factor;
        memcpy(state, chains, sizeof chains);
    }
}

int main(void) {
    size_t floats = (size_t)PARTS * PLANE, lanes = sizeof(vector) / sizeof(float);
    in = buffer(floats), out = buffer(floats);
    randomise(in, floats);
    double bandwidth = 2.0 * floats * sizeof(float) / median_seconds(copy);
    double peak = 2.0 * PARTS * STEPS * CHAINS * lanes / median_seconds(multiply_add);
    printf("%g %g\n", bandwidth, peak);
    return 0;
}
