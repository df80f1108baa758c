#!/usr/bin/env python3
"""Sends every value of each narrow dtype through the command line, in files that other tools make.

`safetensors` and `ml_dtypes` write the inputs and read the results, whose bits must be the same.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "u16": np.uint16,
}
FIELDS = ", ".join(f"of_{name}: {name}[x, y]" for name in DTYPES)
MOVED = ", ".join(f"of_{name}: flip(w.of_{name}, x)" for name in DTYPES)
PROGRAM = f"""
mesh a, b;
struct All {{ {FIELDS} }}
#[axis_resources(x = a, y = b)]
pub fn flipped(w: All) -> (w: All) {{ All {{ {MOVED} }} }}
"""


def every_value(dtype: type) -> np.ndarray:
    """Signalling NaNs are among them."""
    bits = np.arange(1 << 16).astype(f"u{np.dtype(dtype).itemsize}")
    return bits.view(dtype).reshape(128, 512)


def read(path: Path) -> dict[str, np.ndarray]:
    if path.is_file():
        return load_file(path)
    arrays = {file.stem: np.load(file) for file in path.iterdir()}
    # NumPy reads what `ml_dtypes` saves as raw bytes.
    return {k: v.view(ml_dtypes.bfloat16) if v.dtype == "V2" else v for k, v in arrays.items()}


def faults(axloom: Path, folder: Path, backend: str) -> list[str]:
    given = {f"w.of_{name}": every_value(dtype) for name, dtype in DTYPES.items()}
    (folder / "p.axl").write_text(PROGRAM)
    save_file(given, folder / "theirs.safetensors")
    (folder / "theirs").mkdir()
    for name, array in given.items():
        np.save(folder / "theirs" / f"{name}.npy", array)
    found = []
    for source, target, step in [
        ("theirs.safetensors", "ours", -1),
        ("theirs", "ours.safetensors", -1),
        ("ours", "again.safetensors", 1),
        ("ours.safetensors", "again", 1),
    ]:
        flags = ["--mesh=a=3,b=2", f"--backend={backend}", f"--in=w={source}", f"--out={target}"]
        subprocess.run([axloom, "run", "p.axl", *flags], cwd=folder, check=True)
        results = read(folder / target)
        for name, array in given.items():
            ours, theirs = results[name], array[::step]
            if (ours.dtype, ours.shape, ours.tobytes()) != (
                theirs.dtype,
                theirs.shape,
                theirs.tobytes(),
            ):
                found.append(f"{name} changes from {source} to {target} on {backend}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="the command line to check")
    axloom, found = parser.parse_args().axloom.resolve(), []
    for backend in ["cpu", "reference"]:
        with tempfile.TemporaryDirectory() as folder:
            found += faults(axloom, Path(folder), backend)
    print("\n".join(found) or "every bit came through")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
