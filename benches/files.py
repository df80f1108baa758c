#!/usr/bin/env python3
"""Times reading and writing a .npy file in several placements, beside the first axis split.

Each time is the best of 5 whole runs, less that of the same run on a tiny file. It exits with 1 if a
placement takes over 1.5 times as long as the first.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = """mesh a, b;
pub fn write(v: f32[]) -> (t: f32[{axes}]) {{ broadcast(v, x, y, z) }}
pub fn read(t: f32[{axes}]) -> f32[] {{ t[x = 0, y = 0, z = 0] }}
"""
# The axes of the file, and its last two sizes. It has 2²⁶ elements.
PLACEMENTS = [
    ("x @ (a, b), y, z", 256, 256),
    ("x, y @ a, z @ b", 256, 256),
    ("x, y, z @ (a, b)", 256, 256),
    ("x, y, z @ (a, b)", 4, 16),
    ("x, y @ a, z @ b", 2, 2),
    ("x, y, z @ (a, b)", 1, 3),
]
TARGET = 1.5


def seconds(command: list[str]) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(command, check=True)
        return time.perf_counter() - start

    return min(once() for _ in range(5))


def measure(run: list[str], folder: Path, axes: str, y: int, z: int) -> list[float]:
    """The seconds to write, and to read."""
    (folder / "p.axl").write_text(PROGRAM.format(axes=axes))
    run = [*run, str(folder / "p.axl"), "--out", str(folder)]

    def both(x: int) -> list[float]:
        write = [*run, "--fn", "write", "--in", "v=1", "--size", f"x={x},y={y},z={z}"]
        return [seconds(write), seconds([*run, "--fn", "read", "--in", f"t={folder / 't.npy'}"])]

    return [full - tiny for tiny, full in zip(both(4), both(2**26 // y // z))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", help="the command line to time")
    parser.add_argument("--mesh", default="a=2,b=2")
    parser.add_argument("--ranks", type=int, help="use MPI, with as many ranks as the mesh has")
    options = parser.parse_args()
    launcher = ["mpirun", "--oversubscribe", "-n", str(options.ranks)] if options.ranks else []
    run = [*launcher, options.axloom, "run", "--mesh", options.mesh]
    print("| Axes | Sizes of y and z | Writing | Reading |\n|---|---|---|---|")
    first: list[float] = []
    worst = 0.0
    for axes, y, z in PLACEMENTS:
        with tempfile.TemporaryDirectory() as folder:
            times = measure(run, Path(folder), axes, y, z)
        first = first or times
        ratios = [own / its for own, its in zip(times, first)]
        cells = (f"{own * 1e3:.0f} ms, {ratio:.2f}×" for own, ratio in zip(times, ratios))
        print(f"| `{axes}` | {y}, {z} | {' | '.join(cells)} |", flush=True)
        worst = max(worst, *ratios)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
