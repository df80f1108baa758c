"""Jobs on one host, built against MPICH or started by it."""

from conftest import HALO_LINE

FUNNELED = """\
#include <mpi.h>
int MPI_Init_thread(int *count, char ***words, int wanted, int *granted) {
    return PMPI_Init_thread(count, words, MPI_THREAD_FUNNELED, granted);
}
"""


def test_a_sample_of_the_cases(shell):
    shell.run_cases("mpiexec.mpich", "$MPICH", 67)


def test_the_launcher_of_another_library_is_refused(shell):
    log = shell.run("mpiexec.mpich -n 4 $OPEN_MPI $RAMP", succeeds=False)
    assert log.count("has started 4 tasks, but Open MPI") == 1 and "running" not in log, log


def test_a_low_thread_level_is_refused(shell):
    (shell.folder / "funneled.c").write_text(FUNNELED)
    shell.run("mpicc.mpich -shared -fPIC funneled.c -o funneled.so")
    log = shell.run("mpiexec.mpich -n 4 env LD_PRELOAD=./funneled.so $MPICH $RAMP", succeeds=False)
    assert log.count("grants only MPI_THREAD_FUNNELED") == 1, log


def test_a_stopped_rank_is_timed_out(shell):
    shell.start_endless("env AXLOOM_TIMEOUT=3 mpiexec.mpich -n 4", "PMI_RANK", "$MPICH $ENDLESS")
    shell.stop_rank(0)
    log = shell.finish(succeeds=False, seconds=30)
    assert "error: rank 1 on" in log and "cut off: rank 0 on" in log and HALO_LINE in log, log
