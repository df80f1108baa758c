#!/usr/bin/env python3
"""Runs the examples at full size, compares meshes and placements, and exits with 1 on a miss.

Each example checks its own results; this adds the checks that take several runs.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
MESHES = ["1x1", "2x4", "3x2"]
SPECTRUM_TOLERANCE = 1e-3
LOSS_TOLERANCE = 1e-3


def run(binary: Path, *flags: str) -> str:
    start = time.perf_counter()
    text = subprocess.run(
        [binary, *flags], check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT
    ).stdout
    print(f"\n{binary.name} {' '.join(flags)}: {time.perf_counter() - start:.1f} s")
    print(text, end="", flush=True)
    return text


def within(what: str, got: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    difference = float(np.abs(got / expected - 1).max())
    print(f"{what}: a relative difference of at most {difference:.1e}")
    return difference <= tolerance


def nas(examples: Path, _scratch: Path) -> Iterator[bool]:
    for name in ("nas_ft", "nas_mg"):
        for size in "SWA":
            for mesh in MESHES:
                yield "verifies" in run(examples / name, f"--class={size}", f"--mesh={mesh}")


def nbody(examples: Path, scratch: Path) -> Iterator[bool]:
    def spectrum(mesh: str) -> np.ndarray:
        run(examples / "particle_mesh", f"--mesh={mesh}", f"--out={scratch}")
        return np.load(scratch / "spectrum.npy")

    first = spectrum(MESHES[0])
    for mesh in MESHES[1:]:
        yield within(f"against {MESHES[0]}", spectrum(mesh), first, SPECTRUM_TOLERANCE)


def reconstruct(examples: Path, scratch: Path) -> Iterator[bool]:
    yield "recovered" in run(examples / "reconstruct", f"--picture={scratch / 'fields.png'}")


def turbulence(examples: Path, scratch: Path) -> Iterator[bool]:
    def records(*flags: str) -> np.ndarray:
        text = run(
            examples / "turbulence", "--every=5", f"--picture={scratch / 'face.png'}", *flags
        )
        return np.array(re.findall(r"t = *(\S+): energy (\S+), dissipation (\S+)", text), float)

    whole = records()
    times, energy, dissipation = whole.T
    lost = np.trapezoid(dissipation, times)
    yield within("energy lost, against the enstrophy's", energy[0] - energy[-1], lost, 1e-2)
    snapshot = f"--snapshot={scratch / 'flow.safetensors'}"
    parts = records("--steps=200", snapshot), records("--mesh=3x1", snapshot)
    yield within("resumed, against unbroken", np.concatenate(parts), whole, 1e-3)


def training(examples: Path, scratch: Path) -> Iterator[bool]:
    def losses(*flags: str) -> np.ndarray:
        return np.array(re.findall(r"loss (\S+)", run(examples / "train_gpt", *flags)), float)

    first = losses("--placement=data")
    yield bool(first[-1] < first[0] / 2)
    for placement in ("tensor", "fsdp"):
        yield within("against data", losses(f"--placement={placement}"), first, LOSS_TOLERANCE)

    checkpoint = f"--checkpoint={scratch / 'state.safetensors'}"
    before = losses("--placement=fsdp", "--steps=100", checkpoint)
    after = losses("--placement=tensor", "--mesh=1x3", checkpoint)
    yield within("resumed, against data", np.concatenate([before, after]), first, LOSS_TOLERANCE)


def main() -> int:
    checks = {check.__name__: check for check in (nas, nbody, reconstruct, turbulence, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path, help="the folder of the built examples")
    parser.add_argument("--only", choices=checks, action="append")
    options = parser.parse_args()
    missed = []
    for name in options.only or checks:
        with tempfile.TemporaryDirectory() as scratch:
            if not all([*checks[name](options.examples.resolve(), Path(scratch))]):
                missed.append(name)
    print(f"\nTargets are missed in: {', '.join(missed)}" if missed else "\nAll targets hold.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
