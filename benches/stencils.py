"""Times one stencil in each of its spellings, and then as its radius and its rank grow."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

STEPS = 8
ROUNDS = 3
GRIDS = {"x": (1 << 23,), "xy": (2896, 2896), "xyz": (200, 200, 200)}

Spelling = Callable[[str, int], str]


def each_shift(term: Callable[[str, int, int], str]) -> Spelling:
    def statement(axes: str, radius: int) -> str:
        shifts = [by for by in range(-radius, radius + 1) if by]
        terms = [term(axis, by, radius) for axis in axes for by in shifts]
        return f"u = 0.01 * ({' + '.join(terms)});"

    return statement


def slices(axes: str, radius: int) -> str:
    def box(moved: str = "", by: int = 0) -> str:
        starts = {axis: radius + by * (axis == moved) for axis in axes}
        ranges = [f"{it} = {at}..size({it}) - {2 * radius - at}" for it, at in starts.items()]
        return f"u[{', '.join(ranges)}]"

    terms = [box(axis, by) for axis in axes for by in range(-radius, radius + 1) if by]
    return f"{box()} = 0.01 * ({' + '.join(terms)});"


def table(axes: str, radius: int) -> str:
    terms = [f"dot(u[{it} = wrap(index({it}) + index(k) - {radius})], weights, k)" for it in axes]
    return f"u = {' + '.join(terms)};"


SPELLINGS: dict[str, Spelling] = {
    "`roll`": each_shift(lambda it, by, _: f"roll(u, {it} = {by})"),
    "`pad`": each_shift(
        lambda it, by, r: f"pad(u, {it} = ({r}, {r}))[{it} = {r + by}..size({it}) + {r + by}]"
    ),
    "Slices": slices,
    "Indices": each_shift(lambda it, by, _: f"u[{it} = wrap(index({it}) + {by})]"),
    "A table": table,
}


def measure(axloom: Path, mesh: str, axes: str, radius: int, spelling: Spelling) -> list[float]:
    """The seconds for each term at each point, those of a first call, and the peak's bytes."""
    shape, field = GRIDS[axes], f"f32[{', '.join(axes)}]"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "f.axl").write_text(
            f"mesh a; #[axis_resources(x = a)] pub fn f(start: {field}, weights: f32[k]) -> {field}"
            f"{{ let mut u = start; for i in 0..{STEPS} {{ {spelling(axes, radius)} }} u }}"
        )
        np.save(folder / "start.npy", np.ones(shape, np.float32))
        np.save(folder / "weights.npy", np.full(2 * radius + 1, 0.01, np.float32))
        flags = [f"--in={it}={folder / it}.npy" for it in ("start", "weights")]
        flags += [str(folder / "f.axl"), "--mesh", mesh, "--stats", str(folder / "stats.json")]
        command = [str(axloom), "bench", *flags, "--json", "--repeat"]
        seconds = json.loads(subprocess.check_output([*command, "5"]))["median_seconds"]
        start = time.perf_counter()
        subprocess.check_output([*command, "1"])
        # A process makes two calls, and the compiled program is in the cache by now.
        loading = time.perf_counter() - start - 2 * seconds
        peak = json.loads((folder / "stats.json").read_text())["peak_bytes"]
    terms = STEPS * np.prod(shape) * 2 * radius * len(axes)
    return [seconds / float(terms), loading, peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path)
    parser.add_argument("--mesh", default="a=2")
    options = parser.parse_args()
    print(f"| Rank | Radius | {' | '.join(SPELLINGS)} | Slowest ÷ fastest | Start | Peak |")
    print("|---" * (len(SPELLINGS) + 5) + "|")
    for axes in GRIDS:
        for radius in 1, 4, 16:
            # The spellings take turns, so that a busy spell on the machine doesn't fall on one alone.
            take = partial(measure, options.axloom, options.mesh, axes, radius)
            rounds = [[take(it) for it in SPELLINGS.values()] for _ in range(ROUNDS)]
            rows = np.min(rounds, axis=0)
            each, loading, peaks = zip(*rows, strict=True)
            cells = [len(axes), radius, *(f"{it * 1e12:.0f}" for it in each)]
            cells += [f"{max(each) / min(each):.2f}", f"{max(loading):.2f} s"]
            print(f"| {' | '.join(map(str, cells))} | {max(peaks) / 2**20:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
