"""Checks axloom and its peers on one workload, and then times them in turns."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from suite.peers import CORES, Call, Case, NotInstalledError
from suite.processes import output_of

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
MPIRUN = ["mpirun", "--allow-run-as-root", "--mca", "btl", "self,vader", "-n", str(CORES)]

ROUNDS = 3
REPEATS = 5
# A turn of more seconds than this takes fewer calls.
LONGEST_TURN = 1.0
# A peer this many times slower than the best gets no more turns.
OUT_OF_THE_RACE = 3.0
# A peer's threads spin after its turn, and stop within these seconds.
SETTLE = 0.1

Timer = Callable[[], float]


@dataclass
class Outcome:
    """Times are in seconds, and only a contestant whose results are right has one."""

    peers: dict[str, float] = field(default_factory=dict)
    meshes: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def ratios(self) -> dict[str, float]:
        """Our speed over the best peer's, on each mesh."""
        if not self.peers:
            return {}
        return {mesh: min(self.peers.values()) / ours for mesh, ours in self.meshes.items()}


@dataclass(frozen=True)
class Job:
    """A program whose inputs are in files."""

    axloom: Path
    flags: list[object]
    scratch: Path
    backend: str

    def command(self, verb: str, mesh: str, *more: object, **variables: str) -> str:
        launcher = MPIRUN if self.backend == "mpi" else []
        flags = [*self.flags, "--mesh", mesh, "--backend", self.backend, *more]
        return output_of(*launcher, self.axloom, verb, *flags, **variables)

    def results(self, mesh: str) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as out:
            self.command("run", mesh, "--out", out)
            count = len(list(Path(out).iterdir()))
            return [np.load(Path(out, f"out{nth}.npy")) for nth in range(count)]

    def seconds(self, mesh: str, repeats: int) -> float:
        timing = json.loads(self.command("bench", mesh, "--repeat", repeats, "--json"))
        return float(timing["median_seconds"])

    def compile_seconds(self, mesh: str) -> float:
        """From the source to a binary on disk, with no cache."""
        start = time.perf_counter()
        binary = self.scratch / "built"
        self.command("build", mesh, "--cpu", "native", "-o", binary, AXLOOM_CACHE_DIR="")
        return time.perf_counter() - start


@contextmanager
def job_for(axloom: Path, name: str, case: Case, backend: str = "cpu") -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        flags: list[object] = [PROGRAMS / f"{name}.axl"]
        for parameter, value in case.inputs.items():
            np.save(scratch / f"{parameter}.npy", value)
            flags += ["--in", f"{parameter}={scratch / parameter}.npy"]
        for axis, size in case.sizes.items():
            flags += ["--size", f"{axis}={size}"]
        yield Job(axloom, flags, scratch, backend)


def worst_error(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest relative error of any result, in the L2 norm."""
    if [one.shape for one in got] != [one.shape for one in expected]:
        return inf
    pairs = zip(got, expected, strict=True)
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))


def time_peer(call: Call) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < LONGEST_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Contest:
    """Runs every contestant once, and gives a timer to those whose results are right."""

    def __init__(self, case: Case, job: Job, meshes: Sequence[str]) -> None:
        self.case = case
        self.outcome = Outcome()
        self.expected: list[np.ndarray] = []
        self.our_results: list[np.ndarray] = []
        self.peers: dict[str, Timer] = {}
        self.meshes: dict[str, Timer] = {}
        self.enter_peers()
        for mesh in meshes if self.expected else []:
            self.enter_ours(job, mesh)

    def is_right(self, name: str, results: Any) -> bool:
        several = results if isinstance(results, tuple | list) else [results]
        digests = [self.case.digest(np.asarray(result)) for result in several]
        # A peer may overwrite its results in its next call, so these are copies.
        self.expected = self.expected or [np.array(digest) for digest in digests]
        error = worst_error(digests, self.expected)
        if not error <= self.case.tolerance:
            self.outcome.problems.append(f"{name} is wrong, by {error:.1e}")
        return error <= self.case.tolerance

    def enter_peers(self) -> None:
        for peer in self.case.peers:
            try:
                call = peer.prepare(*self.case.inputs.values())
                results = call()
            except NotInstalledError as missing:
                self.outcome.problems.append(f"{peer.name} is missing: install {missing}")
                continue
            if self.is_right(peer.name, results):
                self.peers[peer.name] = partial(time_peer, call)

    def enter_ours(self, job: Job, mesh: str) -> None:
        start = time.perf_counter()
        try:
            results = job.results(mesh)
        except subprocess.CalledProcessError as failure:
            self.outcome.problems.append(f"{mesh} failed with the status {failure.returncode}")
            return
        repeats = REPEATS if time.perf_counter() - start < 2 * LONGEST_TURN else 1
        if self.is_right(mesh, results):
            self.our_results = results
            self.meshes[mesh] = partial(job.seconds, mesh, repeats)

    def take_turns(self) -> None:
        """In turns, a busy spell on the machine doesn't fall on one side alone."""
        theirs, ours, peers = self.outcome.peers, self.outcome.meshes, self.peers
        for _ in range(ROUNDS):
            for name, timer in peers.items():
                theirs[name] = min(timer(), theirs.get(name, inf))
                time.sleep(SETTLE)
            for mesh, timer in self.meshes.items():
                ours[mesh] = min(timer(), ours.get(mesh, inf))
            limit = OUT_OF_THE_RACE * min(theirs.values(), default=0)
            peers = {name: timer for name, timer in peers.items() if theirs[name] < limit}
