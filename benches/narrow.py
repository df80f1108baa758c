#!/usr/bin/env python3
"""Times products with 512 MiB of `f32` weights, and with the same weights in narrow dtypes.

Each time is the best of 7 medians of 5 calls on two devices, taken in turns. It needs `ml_dtypes`,
and exits with 1 if a result is wrong, or a matrix-vector product misses its target.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from suite.processes import output_of

PROGRAM = Path(__file__).with_suffix(".axl")
SHAPE = 16384, 8192
DTYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16, "i8": np.int8}
TARGETS = {"bf16": 1.7, "i8": 2.8}


def best_times(axloom: Path, scratch: Path, expected: np.ndarray) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in DTYPES}
    for turn in range(7):
        for name, own in times.items():
            entry = [PROGRAM, f"--fn=of_{name}", "--mesh=a=2"]
            entry += [f"--in=w={scratch / name}.npy", f"--in=v={scratch / 'v.npy'}"]
            if turn == 0:
                output_of(axloom, "run", *entry, "--out", scratch)
                if not np.array_equal(np.load(scratch / "out0.npy"), expected):
                    sys.exit(f"error: the product in {name} is wrong")
            timing = json.loads(output_of(axloom, "bench", *entry, "--repeat=5", "--json"))
            own.append(timing["median_seconds"])
    return {name: min(own) for name, own in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="the command line to time")
    parser.add_argument("--vectors", type=int, nargs="+", default=[1, 8, 256], metavar="N")
    options, rng, is_met = parser.parse_args(), np.random.default_rng(0), True
    # Every dtype holds these numbers, and `f32` holds their sums.
    weights = rng.integers(-8, 8, SHAPE, np.int8).astype(np.float32)
    print("| Vectors |", " | ".join(f"`{name}`" for name in DTYPES), "|")
    print("|---" * (len(DTYPES) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, dtype in DTYPES.items():
            np.save(scratch / name, weights.astype(dtype))
        for count in options.vectors:
            vectors = rng.integers(-8, 8, (count, SHAPE[1])).astype(np.float32)
            np.save(scratch / "v", vectors)
            times = best_times(options.axloom, scratch, vectors @ weights.T)
            gains = {name: times["f32"] / own for name, own in times.items()}
            cells = [f"{1e3 * times[name]:.1f} ms, {gain:.2f}×" for name, gain in gains.items()]
            print(f"| {count} |", " | ".join(cells), "|")
            is_met &= count > 1 or all(gains[name] >= least for name, least in TARGETS.items())
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
