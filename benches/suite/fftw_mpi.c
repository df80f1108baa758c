/* Prints the median seconds of FFTW's transform of a complex cube, over the ranks of MPI.
 * It leaves its result transposed, as ours does. */
#include "measure.h"
#include <fftw3-mpi.h>
#include <stdio.h>

static fftwf_plan plan;

static void transform(void) {
    fftwf_execute(plan);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: fftw_mpi SIDE\n", stderr), 2;
    ptrdiff_t n = atol(argv[1]), planes, first_plane;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fftwf_mpi_init();
    size_t floats = 2 * fftwf_mpi_local_size_3d(n, n, n, MPI_COMM_WORLD, &planes, &first_plane);
    float *in = buffer(floats), *out = buffer(floats);
    plan = fftwf_mpi_plan_dft_3d(n, n, n, (void *)in, (void *)out, MPI_COMM_WORLD, FFTW_FORWARD,
                                 FFTW_MEASURE | FFTW_MPI_TRANSPOSED_OUT);
    /* Planning overwrites the input. */
    randomise(in, floats);
    double seconds = median_seconds(transform);
    if (rank == 0) printf("%.6f\n", seconds);
    MPI_Finalize();
    return 0;
}
