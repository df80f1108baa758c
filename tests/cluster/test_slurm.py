"""Jobs under `with-slurm`."""

import re
import subprocess

import numpy as np
import pytest
from conftest import HALO_LINE, ROOT


def test_a_sample_of_the_cases(shell):
    shell.run_cases("srun --mpi=pmix --kill-on-bad-exit=1 --quiet", "$OPEN_MPI", 59)


def test_the_manuals_script(shell):
    script = re.search(
        r"#!/bin/bash\n.*?(?=```)", (ROOT / "docs/clusters.md").read_text(), re.DOTALL
    )
    (shell.folder / "job.sh").write_text(script[0])
    (shell.folder / "fft3d.axl").symlink_to(ROOT / "benches/programs/fft3d.axl")
    field = np.random.default_rng(0).random((32, 32, 32)).astype(np.complex64)
    np.save(shell.folder / "u.npy", field)
    shell.run('env PATH="$(dirname $OPEN_MPI):$PATH" sbatch --wait job.sh', seconds=300)
    spectrum = np.load(shell.folder / "spectrum/out0.npy")
    assert np.allclose(spectrum, np.fft.fftn(field), rtol=1e-4, atol=1e-2)


def test_a_gpu_for_each_task(shell):
    shell.run(
        "env AXLOOM_EMULATED_GPUS=4 $EMULATE srun --mpi=pmix -n4 $OPEN_MPI $RAMP --backend cuda"
    )
    shell.assert_one_ramp()


def test_mpichs_launcher_on_one_host_starts_ranks(shell):
    shell.run("salloc -N1 -n4 mpiexec.mpich -n 4 $MPICH $RAMP")
    shell.assert_one_ramp()


def test_mpich_under_srun(shell):
    shell.run("srun --mpi=pmi2 -N2 -n4 $MPICH $RAMP")
    shell.assert_one_ramp()
    log = shell.run("srun --mpi=none -n4 $MPICH $RAMP", succeeds=False)
    assert log.count("sees each as a job of its own") == 1 and "running" not in log, log


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("$OPEN_MPI $RAMP", "runs on the threads of one process"),
        ("$OPEN_MPI $RAMP --backend mpi || $OPEN_MPI $RAMP", "MPI would wait for ever"),
        ("srun --overlap --mpi=pmix -n4 sh -c '$OPEN_MPI $RAMP; true'", None),
    ],
)
def test_a_shell_of_several_tasks(shell, typed, words):
    terminal = "script -qefc 'srun --mpi=pmix -n4 --pty bash --norc' typescript"
    keyboard = shell.start(terminal, stdin=subprocess.PIPE).stdin
    shell.wait_for("bash-")
    keyboard.write(f"{typed}; exit\n".encode())
    keyboard.flush()
    log = shell.finish(succeeds=True)
    assert words in log if words else "note:" not in log, log
    shell.assert_one_ramp()


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_the_help_and_the_version_start_no_mpi(shell, flag):
    assert shell.run(f"srun -n4 $OPEN_MPI {flag}") == shell.run(f"$OPEN_MPI {flag}")


@pytest.mark.parametrize("mpi", ["", "--mpi=pmi2"])
def test_a_start_without_pmix_advises_it(shell, mpi):
    log = shell.run(f"srun {mpi} -n4 $OPEN_MPI $RAMP", succeeds=False)
    assert log.count("`srun --mpi=pmix`") == 1 and len(log.splitlines()) < 6, log


def test_threads_in_an_allocation_are_noted(shell):
    assert "has given the job 4 tasks" in shell.run("salloc -n4 $OPEN_MPI $RAMP")
    assert "note:" not in shell.run("salloc -n1 $OPEN_MPI $RAMP")


def test_a_task_that_never_starts_mpi_is_timed_out(shell):
    task = "test $SLURM_PROCID = 3 && exec sleep 50; exec $OPEN_MPI $RAMP --timeout 2"
    log = shell.run(f"srun --mpi=pmix --kill-on-bad-exit=1 -n4 sh -c '{task}'", False, 30)
    assert "has waited 2 s for the other tasks to start MPI" in log, log


def test_a_stopped_rank_is_timed_out(shell):
    launcher = "srun --mpi=pmix --kill-on-bad-exit=1 -N4 -n4"
    shell.start_endless(launcher, "SLURM_PROCID", "$OPEN_MPI $ENDLESS --timeout 3")
    shell.stop_rank(2)
    log = shell.finish(succeeds=False, seconds=30)
    assert "busy, stopped or cut off: rank 2 on n3\n" in log and HALO_LINE in log, log
