"""What the tests of `./x cluster` share. Each file runs inside a test cluster of its own."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
PROGRAM = """\
mesh a;

#[axis_resources(x = a)]
pub fn ramp() -> (values: f64[x]) {
    println!("running");
    roll(index(x) as f64, x = 1)
}

#[axis_resources(x = a)]
pub fn endless() -> (values: f64[x]) {
    let mut values = index(x) as f64;
    println!("running");
    for trip in 0..2000000000 {
        values = shard(sin(roll(values, x = 1) + roll(values, x = -1)), x @ a);
    }
    values
}

pub fn total(t: f64[x @ a]) -> f64[] {
    sum(t, x)
}
"""
HALO_LINE = "p.axl:14"


class Shell:
    """Runs commands in a folder with `p.axl`. `$RAMP` and `$ENDLESS` are its runs on four devices."""

    def __init__(self, folder):
        self.folder, self.jobs = folder, []
        flags = "--mesh a=4 --size x=64 --latency 0 --bandwidth 1e13 --out out"
        self.variables = os.environ | {
            "OPEN_MPI": str(TARGET / "release" / "axloom"),
            "MPICH": str(TARGET / "mpich" / "debug" / "axloom"),
            "EMULATE": f"{ROOT}/tests/gpu/emulate {TARGET}/release/libaxloom_emulator.so",
            "RAMP": f"run p.axl --fn ramp {flags}",
            "ENDLESS": f"run p.axl --fn endless {flags}",
            "AXLOOM_CACHE_DIR": "",
            "TMPDIR": str(folder),
        }
        (folder / "p.axl").write_text(PROGRAM)

    def start(self, command, stdin=subprocess.DEVNULL):
        with open(self.folder / "log", "w") as log:
            streams = {"stdin": stdin, "stdout": log, "stderr": log}
            words = ["bash", "-c", f"exec {command}"]
            self.jobs.append(
                subprocess.Popen(words, cwd=self.folder, env=self.variables, **streams)
            )
        return self.jobs[-1]

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def finish(self, succeeds, seconds=60):
        status = self.jobs[-1].wait(seconds)
        assert (status == 0) == succeeds, self.log()
        return self.log()

    def run(self, command, succeeds=True, seconds=60):
        self.start(command)
        return self.finish(succeeds, seconds)

    def wait_for(self, text, seconds=60):
        end = time.monotonic() + seconds
        while text not in self.log():
            assert time.monotonic() < end and self.jobs[-1].poll() is None, self.log()
            time.sleep(0.1)

    def start_endless(self, launcher, rank, command):
        """`rank` is the variable in which the launcher gives that."""
        self.start(f"{launcher} sh -c 'echo $$ > pid${rank}; exec {command}'")
        self.wait_for("running")
        time.sleep(0.5)

    def stop_rank(self, rank):
        os.kill(int((self.folder / f"pid{rank}").read_text()), signal.SIGSTOP)

    def assert_one_ramp(self):
        assert self.log().count("running") == 1, self.log()
        assert np.array_equal(np.load(self.folder / "out/values.npy"), np.roll(np.arange(64), 1))

    def run_cases(self, launcher, axloom, every):
        script = shlex.join([sys.executable, str(ROOT / "tests/cases/run.py")])
        log = self.run(
            f"{script} {axloom} --mpi --launcher '{launcher}' --every {every}", True, 900
        )
        print(f"{launcher}: {log}")


@pytest.fixture
def shell(tmp_path_factory):
    # MPI's sockets need a short path.
    shell = Shell(tmp_path_factory.mktemp("t"))
    yield shell
    for job in shell.jobs:
        job.terminate()
