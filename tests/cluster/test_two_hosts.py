"""Jobs under `with-two-hosts`, where even ranks are on h1 and odd ones on h2."""

import subprocess

import numpy as np
from conftest import HALO_LINE

RANK = "OMPI_COMM_WORLD_RANK"
MPIRUN = "mpirun -n 4 -x OPEN_MPI -x ENDLESS"


def test_a_sample_of_the_cases(shell):
    shell.run_cases("mpirun --oversubscribe", "$OPEN_MPI", 61)


def test_an_error_names_its_host(shell):
    np.save(shell.folder / "only0.npy", np.ones(4))
    run = f"$OPEN_MPI run p.axl --fn total --mesh a=2 --in t=only${RANK}.npy --out out"
    log = shell.run(f"mpirun -n 2 -x OPEN_MPI sh -c '{run}'", succeeds=False)
    assert "on rank 1: " in log and "rank 1 is on the host h2" in log, log


def test_a_long_wait_is_noted_once_and_the_job_goes_on(shell):
    shell.start_endless(MPIRUN, RANK, "$OPEN_MPI $ENDLESS")
    shell.stop_rank(1)
    shell.wait_for("busy, stopped or cut off: rank 1 on h2\n")
    assert "note: rank 0 on h1 has waited 31 s for rank 1 on h2" in shell.log()
    assert HALO_LINE in shell.log() and shell.log().count("note:") == 1
    assert shell.jobs[-1].poll() is None


def test_a_stopped_rank_on_gpus_is_timed_out(shell):
    launcher = (
        f"env AXLOOM_EMULATED_GPUS=4 $EMULATE {MPIRUN} -x LD_LIBRARY_PATH -x AXLOOM_EMULATED_GPUS"
    )
    shell.start_endless(launcher, RANK, "$OPEN_MPI $ENDLESS --backend cuda --timeout 3")
    shell.stop_rank(3)
    log = shell.finish(succeeds=False)
    assert "rank 3 on h2" in log and "the timeout is 3 s" in log, log


def test_a_cut_link_is_timed_out(shell):
    """It comes last, as it leaves the hosts apart."""
    shell.start_endless(MPIRUN, RANK, "$OPEN_MPI $ENDLESS --timeout 3")
    subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)
    log = shell.finish(succeeds=False, seconds=30)
    assert "busy, stopped or cut off: rank 1 on h2, rank 3 on h2" in log and HALO_LINE in log, log
