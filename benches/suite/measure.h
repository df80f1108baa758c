/* Storage and a timer for the benchmarks in C. */
#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { REPEATS = 9, HUGE_PAGE = 2 << 20 };

/* It is in huge pages, as the storage of axloom is. */
static float *buffer(size_t floats) {
    size_t bytes = (floats * sizeof(float) / HUGE_PAGE + 1) * HUGE_PAGE;
    float *p = aligned_alloc(HUGE_PAGE, bytes);
    if (!p) abort();
    madvise(p, bytes, MADV_HUGEPAGE);
    return p;
}

static void randomise(float *p, size_t floats) {
    unsigned state = 1;
    for (size_t i = 0; i < floats; i++) p[i] = (state = state * 1664525 + 1013904223) * 0x1p-32f - 0.5f;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The first call warms up, and doesn't count. */
static double median_seconds(void (*call)(void)) {
    double seconds[REPEATS];
    call();
    for (int r = 0; r < REPEATS; r++) {
        double start = omp_get_wtime();
        call();
        seconds[r] = omp_get_wtime() - start;
    }
    qsort(seconds, REPEATS, sizeof *seconds, ascending);
    return seconds[REPEATS / 2];
}
