#!/usr/bin/env python3
"""Checks axloom on this machine's GPUs. It needs NumPy, and JAX for the comparisons with JAX.

The stages are smoke, speeds, large, nccl, mpi and cases. The last three share the time that is left.
The status is 1 if a result is wrong, and failures.log then has each with a command that repeats it.
"""

import argparse
import ctypes.util
import json
import os
import random
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from binaries import HERE, MANIFEST, Binaries
from driver import Driver
from run import TIMEOUT_SECONDS, Failure, Job, execute, select
from speeds import BANDWIDTH, against_a_copy, against_jax

STAGES = ("smoke", "speeds", "large", "nccl", "mpi", "cases")
# Between them these cases have each kind of kernel, each library, the narrow dtypes, each kind of
# exchange, a failed check, and the steps that a CPU would tile.
SMOKE = (
    "core_elementwise",
    "core_reshard",
    "core_reduce",
    "core_scan",
    "core_gather",
    "core_indexing",
    "core_dot",
    "core_control",
    "fft_basics",
    "fft_real",
    "err_index_range",
    "halo_stencil",
    "nn_gpt",
    "op_half_math",
    "op_narrow_dot",
    "op_small_integers",
    "op_sort",
    "out_emit",
    "plan_stages",
    "route_embedding",
    "route_particles",
)

PROGRESS_SECONDS = 15
# On a GPU, a run that goes on for so long after its time is up has hung.
GRACE_SECONDS = 25

Jobs = dict[int, Job]


def attempt(binaries: Binaries, deadline: float, number: int, job: Job) -> str | None:
    """Why a run fails, or "" if it passes, or None if there is no time for it."""
    if time.time() > deadline:
        return None
    left = np.inf if binaries.under else deadline - time.time() + GRACE_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        return binaries.attempt(number, job, Path(folder), min(left, TIMEOUT_SECONDS)) or ""


@dataclass
class Check:
    options: argparse.Namespace
    deadline: float
    failures: int = 0

    def fail(self, stage: str, name: str, why: str) -> None:
        self.failures += 1
        again = [sys.argv[0], "--backend", self.options.backend, "--stage", stage, "--only", name]
        report = f"FAIL {name}: {why.strip()}\n  to repeat it: {shlex.join(again)}"
        print(report, flush=True)
        with self.options.failures.open("a") as log:
            print(report, file=log)

    def wants(self, name: object) -> bool:
        return str(name).startswith(tuple(self.options.only or [""]))

    def accept(self, stage: str, binaries: Binaries, jobs: Jobs, share: float = 1) -> None:
        """Makes acceptance runs for this share of the time that is left."""
        # In a fixed random order, a run that is cut short is still a fair sample.
        chosen = [(number, job) for number, job in jobs.items() if self.wants(job)]
        random.Random(0).shuffle(chosen)
        shown, passed, failed = time.time(), 0, 0
        run = partial(attempt, binaries, shown + share * max(self.deadline - shown, 1))
        # Communicators that share a GPU could wait for each other, so those runs take turns.
        at_once = 1 if stage in ("nccl", "mpi") else self.options.jobs
        # With threads, another's child could hold a new binary open for writing.
        with ProcessPoolExecutor(at_once, get_context("spawn")) as pool:
            futures = [pool.submit(run, number, job) for number, job in chosen]
            for (_, job), future in zip(chosen, futures):
                if why := future.result():
                    self.fail(stage, str(job), why)
                passed, failed = passed + (why == ""), failed + bool(why)
                if time.time() > shown + PROGRESS_SECONDS:
                    shown = time.time()
                    print(f"{stage}: {passed + failed} of {len(chosen)} so far", flush=True)
        left = len(chosen) - passed - failed
        print(
            f"{stage}: {passed} passed, {failed} failed, {left} left for lack of time", flush=True
        )

    def each(self, stage: str, calls: dict[str, Callable[[], None]]) -> None:
        for name in filter(self.wants, calls):
            if time.time() > self.deadline:
                print(f"{name}: left for lack of time", flush=True)
                continue
            try:
                calls[name]()
            except Failure as failure:
                self.fail(stage, name, str(failure))


def check_large(binaries: Binaries, side: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        execute([*binaries.command("large", Path(folder)), "--in=once=1"], 0)
        wrong = {path.stem: int(np.load(path)) for path in Path(folder).glob("out/*.npy")}
    if not wrong or any(wrong.values()):
        raise Failure(f"so many elements are wrong: {wrong}")
    print(f"large: {', '.join(sorted(wrong))} are right on {side} x {side}", flush=True)


def add_wheels_to_path() -> None:
    """JAX brings NVIDIA's libraries as wheels, where the loader doesn't look."""
    wheels = [str(folder) for root in sys.path for folder in Path(root).glob("nvidia/*/lib")]
    folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *wheels])
    os.environ["LD_LIBRARY_PATH"] = ":".join(folders)


def has_mpi() -> bool:
    return None not in (shutil.which("mpirun"), ctypes.util.find_library("mpi"))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backend", choices=["cuda", "cpu"], default="cuda")
    add("--stage", action="append", choices=STAGES, help="may be repeated; all by default")
    add("--only", action="append", metavar="PREFIX", help="of a name; may be repeated")
    add("--minutes", type=float, default=4.5, help="after which nothing starts")
    add("--every", type=int, default=1, metavar="N", help="make one run in N")
    add("--jobs", type=int, default=4, help="runs at a time")
    add("--sync", action="store_true", help="wait after each launch, so that an error names it")
    add("--failures", type=Path, default="failures.log", metavar="FILE", help="which is added to")
    add("--under", default="", metavar="COMMAND", help="such as compute-sanitizer or ncu")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    check = Check(options, time.time() + 60 * options.minutes)
    manifest, all_jobs = json.loads((HERE / MANIFEST).read_text()), select(HERE / "cases", ("",))
    jobs = {
        backend: {number: all_jobs[number] for number in numbers[:: options.every]}
        for backend, numbers in manifest["cases"].items()
    }
    add_wheels_to_path()
    if options.sync:
        os.environ["AXLOOM_CUDA_SYNC"] = "1"
    driver = Driver() if options.backend == "cuda" else None
    gpus = driver.names() if driver else []
    print(f"GPUs: {'; '.join(gpus) or 'none'}", flush=True)

    anywhere = Binaries(options.backend, tuple(shlex.split(options.under)))
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    alone = replace(anywhere, settings=(f"CUDA_VISIBLE_DEVICES={first}", "AXLOOM_NCCL=auto"))
    own, sizes, stages = jobs[options.backend], manifest["sizes"], options.stage or STAGES
    if "smoke" in stages:
        last = {job.program.stem: number for number, job in own.items()}
        check.accept("smoke", alone, {last[it]: own[last[it]] for it in SMOKE if it in last})
    if "speeds" in stages:
        races = {
            name: partial(against_a_copy, alone, name, size, driver)
            if name in BANDWIDTH
            else partial(against_jax, alone, name, size)
            for name, size in sizes.items()
            if name != "large"
        }
        check.each("speeds", dict(races))
    if "large" in stages:
        check.each("large", {"large": partial(check_large, alone, sizes["large"])})
    if "nccl" in stages and gpus:
        sharded = {number: job for number, job in own.items() if job.devices() > 1}
        # Slices this small cut the cases' exchanges and transforms as those of large arrays are cut.
        sliced = replace(anywhere, settings=("AXLOOM_NCCL=always", "AXLOOM_SLICE_BYTES=1024"))
        check.accept("nccl", sliced, sharded, 1 / 4)
    if "mpi" in stages and gpus:
        fitting = {nth: job for nth, job in jobs["cuda-mpi"].items() if job.devices() <= len(gpus)}
        if fitting and has_mpi():
            check.accept("mpi", replace(anywhere, backend="cuda-mpi"), fitting, 1 / 4)
        else:
            print("mpi: not run, as that takes 4 GPUs and Open MPI")
    if "cases" in stages:
        check.accept("cases", alone, own)
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
