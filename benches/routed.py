#!/usr/bin/env python3
"""Checks exchanges that data steer, and exits with 1 if a target is missed.

`sorts` times 2²⁴ normal `f32` on two devices beside NumPy; each time is the best of 3 medians of 5
calls, taken in turns. On some CPUs NumPy sorts much faster without AVX-512, so try it with
NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" too.

`particles` paints 256³ particles on 8 MPI ranks, and needs 2 GiB.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

CASES = Path(__file__).resolve().parents[1] / "tests" / "cases"
SIDE, RANKS = 256, 8
# A child's peak counts that of its parent at the fork, so a small process starts the job.
RESIDENT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def sorts(axloom: Path, scratch: Path) -> Iterator[bool]:
    keys = np.random.default_rng(0).standard_normal(1 << 24, np.float32)
    np.save(scratch / "t.npy", keys)
    peers: dict[str, tuple[Callable[[], np.ndarray], float]] = {
        "sorted": (lambda: np.sort(keys), 1.0),
        "order": (lambda: np.argsort(keys, kind="stable"), 2.0),
    }
    for function, (peer, target) in peers.items():
        entry = [CASES / "route_sort.axl", f"--fn={function}", "--mesh=a=2"]
        entry.append(f"--in=t={scratch / 't.npy'}")
        output(axloom, "run", *entry, "--out", scratch)
        yield np.array_equal(np.load(scratch / "out0.npy"), peer())
        ours, theirs = [], []
        for _ in range(3):
            timing = json.loads(output(axloom, "bench", *entry, "--repeat=5", "--json"))
            ours.append(timing["median_seconds"])
            theirs.append(statistics.median(timeit.repeat(peer, number=1, repeat=5)))
        own, its = min(ours), min(theirs)
        print(f"`{function}`: {own * 1e3:.0f} ms, and NumPy {its * 1e3:.0f} ms: {its / own:.1f}×")
        yield its / own >= target


def particles(axloom: Path, scratch: Path) -> Iterator[bool]:
    entry = [CASES / "route_particles.axl", "--fn=deposit", "--mesh=a=4,b=2"]
    entry += [f"--size=x={SIDE},y={SIDE},z={SIDE}", f"--in=pos={scratch / 'pos.npy'}"]
    launch = [sys.executable, "-c", RESIDENT, "mpirun", "--oversubscribe", "-n", RANKS, axloom]
    share = SIDE**3 * (12 + 4) // RANKS
    for spread, width in {"everywhere": SIDE, "in one corner": SIDE // 8}.items():
        positions = width * np.random.default_rng(0).random((SIDE**3, 3), np.float32)
        np.save(scratch / "pos.npy", positions)
        forecast = json.loads(output(axloom, "explain", *entry, "--json"))["bytes_received"]
        stats = scratch / "stats.json"
        resident = int(output(*launch, "run", *entry, "--stats", stats, "--out", scratch))
        received = json.loads(stats.read_text())["bytes_received"]
        print(
            f"With particles {spread}, a rank receives at most {received / 1e6:.1f} MB, against a "
            f"forecast of {forecast / 1e6:.1f}, and holds {resident / 1e6:.0f} MB"
        )
        yield abs(np.load(scratch / "out0.npy").sum(dtype=np.float64) / SIDE**3 - 1) < 1e-4
        yield resident <= 4 * share + 100e6
        yield width < SIDE or received <= 1.2 * forecast


def main() -> int:
    checks = {check.__name__: check for check in (sorts, particles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="the command line, from a release build")
    parser.add_argument("--only", choices=checks, action="append")
    options = parser.parse_args()
    missed = []
    for name in options.only or checks:
        with tempfile.TemporaryDirectory() as scratch:
            if not all([*checks[name](options.axloom, Path(scratch))]):
                missed.append(name)
    print(f"Targets are missed in: {', '.join(missed)}" if missed else "All targets hold.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
