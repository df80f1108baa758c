import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import axloom

CHECKOUT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("program.axl")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["AXLOOM_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def mesh():
    return axloom.Mesh(a=2, b=3)


@pytest.fixture(scope="session")
def program():
    return axloom.load(PROGRAM)


@pytest.fixture
def script(tmp_path):
    """Runs code in an interpreter of its own, or on ranks, and gives what it printed."""

    def run(code, ranks=None, launcher=()):
        start = "import os, signal, sys, threading, time, numpy as np, axloom, pytest\n"
        start += f"program = axloom.load({str(PROGRAM)!r})\n"
        command = [*launcher, sys.executable, "-c", start + textwrap.dedent(code)]
        if ranks:
            command = [CHECKOUT / "tests/loopback", "mpirun", "-n", str(ranks), *command]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
