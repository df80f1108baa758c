#!/usr/bin/env python3
"""Measures the time and the memory of long wave runs: a gradient from 30 slots, and a film.

It exits with 1 if one misses its target.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from suite.processes import output_of

PROGRAM = Path(__file__).with_suffix(".axl")
FRAMES = 200
MOST_COPIES, MOST_FORWARD_RUNS, MOST_FRAMES = 40, 10, 2
# A child of this process would start with this one's high-water mark, so a small one measures.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def entry(name: str, side: int, scratch: Path) -> list[object]:
    rng = np.random.default_rng(0)
    np.save(scratch / "start", rng.standard_normal((side, side), np.float32))
    np.save(scratch / "courant", rng.uniform(0.1, 0.2, (side, side)).astype(np.float32))
    inputs = [f"--in={field}={scratch / field}.npy" for field in ["start", "courant"]]
    return [PROGRAM, f"--fn={name}", "--mesh=a=2", *inputs]


def gradient_is_cheap(axloom: Path, side: int, scratch: Path) -> bool:
    seconds, stats = {}, scratch / "stats.json"
    for name in ["forward", "gradient"]:
        flags = ["--repeat=3", "--json", "--stats", stats]
        timing = output_of(axloom, "bench", *entry(name, side, scratch), *flags)
        seconds[name] = json.loads(timing)["median_seconds"]
    # Each of two devices carries half of two fields.
    copies = json.loads(stats.read_text())["peak_bytes"] / (4 * side * side)
    runs = seconds["gradient"] / seconds["forward"]
    times = f"{seconds['forward']:.2f} s | {seconds['gradient']:.2f} s"
    print(f"| {side}² | {times} | {runs:.1f} | {copies:.1f} |")
    return copies < MOST_COPIES and runs < MOST_FORWARD_RUNS


def film_is_small(axloom: Path, side: int, scratch: Path) -> bool:
    film, peaks = entry("film", side, scratch), []
    output_of(axloom, "build", *film, "--cpu=native", "-o", scratch / "film")
    for emits in ["false", "true"]:
        flags = [f"--in=frames={FRAMES}", f"--in=emits={emits}", "--out", scratch / "frames"]
        run = [scratch / "film", *film[3:], *flags]
        seconds, peak = map(float, output_of(sys.executable, "-S", "-c", MEASURE, *run).split())
        peaks.append(peak / (4 * side * side))
        print(f"| {FRAMES if emits == 'true' else 0} | {seconds:.2f} s | {peaks[-1]:.1f} |")
    return peaks[1] - peaks[0] <= MOST_FRAMES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="the command line to time")
    parser.add_argument("--sides", type=int, nargs="+", default=[256, 1024, 2048], metavar="N")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print("| Grid | Forward | Gradient | Their ratio | Peak, in copies of the state |")
        print("|---|---|---|---|---|")
        met = [gradient_is_cheap(options.axloom, side, Path(folder)) for side in options.sides]
        print("\n| Frames emitted | Time | Resident peak, in frames |\n|---|---|---|")
        met.append(film_is_small(options.axloom, max(options.sides), Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
