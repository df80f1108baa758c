#!/usr/bin/env python3
"""Times the Python package: a tiny call, and a 256³ FFT from and to NumPy beside SciPy's.

It needs the wheel and SciPy. Each time is the best of 5 medians, taken in turns. It exits with 1 if
a result is wrong, a tiny call takes 10 µs, or SciPy is faster.
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.fft

import axloom

PROGRAM = axloom.Program("""
mesh a;

#[axis_resources(x = a)]
pub fn tiny(t: f32[x], scale: f32[]) -> f32[x] { scale * t + 1.0 }

#[axis_resources(x = a)]
pub fn single(t: cf32[x, y, z]) -> cf32[x, y, z] { fft(t, x, y, z) }

#[axis_resources(x = a)]
pub fn double(t: cf64[x, y, z]) -> cf64[x, y, z] { fft(t, x, y, z) }
""")
MESHES = [axloom.Mesh(a=1), axloom.Mesh(a=2)]


def best_times(runs: list[Callable[[], object]], number: int) -> list[float]:
    turns = [[timeit.repeat(run, number=number, repeat=5) for run in runs] for _ in range(5)]
    return [min(map(statistics.median, own)) / number for own in zip(*turns, strict=True)]


def tiny_calls() -> bool:
    print("| A tiny call, given | a=1 | a=2 |\n|---|---|---|")
    values, is_met = np.arange(16, dtype=np.float32), True
    arguments: dict[str, Callable[[axloom.Mesh], tuple[object, object]]] = {
        "Two `Array`s": lambda mesh: (mesh.array(values, "x @ a"), mesh.array(2, dtype="f32")),
        "An `Array` and a number": lambda mesh: (mesh.array(values, "x @ a"), 2.0),
        "A NumPy array and a number": lambda mesh: (values, 2.0),
    }
    for name, make in arguments.items():
        runs = [partial(PROGRAM.tiny, mesh, *make(mesh)) for mesh in MESHES]
        is_met &= all(np.array_equal(run(), 2 * values + 1) for run in runs)
        times = best_times([*runs], 10_000)
        print(f"| {name} |", " | ".join(f"{1e6 * it:.1f} µs" for it in times), "|")
        is_met &= max(times) < 10e-6
    return is_met


def transforms() -> bool:
    print("| A 256³ FFT in | SciPy, 2 workers | a=1 | a=2 |\n|---|---|---|---|")
    noise, is_met = np.random.default_rng(0).normal(size=(256, 256, 512)).view(complex), True
    for dtype, function in [("complex64", PROGRAM.single), ("complex128", PROGRAM.double)]:
        field = noise.astype(dtype)
        runs: list[Callable[[], np.ndarray]] = [partial(scipy.fft.fftn, field, workers=2)]
        runs += [partial(through_numpy, function, mesh, field) for mesh in MESHES]
        expected = runs[0]()
        most = 10 * np.finfo(dtype).eps * np.linalg.norm(expected)
        is_met &= all(np.linalg.norm(run() - expected) < most for run in runs[1:])
        peer, *times = best_times([*runs], 1)
        cells = [f"{1e3 * it:.0f} ms, {peer / it:.2f}×" for it in times]
        print(f"| `{dtype}` | {1e3 * peer:.0f} ms |", " | ".join(cells), "|")
        is_met &= max(times) <= peer
    return is_met


def through_numpy(function: axloom.Function, mesh: axloom.Mesh, field: np.ndarray) -> np.ndarray:
    return np.asarray(function(mesh, field))


if __name__ == "__main__":
    sys.exit(0 if all([tiny_calls(), transforms()]) else 1)
