"""Has NumPy and the safetensors package write the files that the tests of the readers read."""

import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).parent
COUNT = np.arange(60).reshape(3, 4, 5)


def save(name: str, array: np.ndarray, version: int = 1) -> None:
    with (HERE / f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))


for version in (1, 2, 3):
    save(f"version{version}", COUNT.astype("<f4"), version)
save("fortran", np.asfortranarray(COUNT.astype("<f4")))
save("big_endian", COUNT.astype(">f4"))
save("float64", np.asfortranarray(COUNT.astype(">f8")))
save("float16", COUNT.astype("<f2"))
save("int64", -COUNT)
save("uint8", np.array([0, 200], dtype=np.uint8))
save("complex128", np.array([1 + 2j, -3.5j], dtype=">c16"))
save("bool", np.array([True, False]))
save("scalar", np.array(2.5, dtype="<f4"))
save("empty", np.zeros((2, 0, 3), dtype="<f4"))
save("huge_integer", np.array([1, 2**40]))
save("huge_float", np.array([1e300]))
save("objects", np.array([None]))
save("records", np.zeros(1, dtype=[("a", "<f4")]))
save("text", np.array(["a"]))

members: dict[str, np.ndarray] = {
    "count": COUNT.astype("<f4"),
    "w.é": np.asfortranarray(COUNT.astype(">f8")),
}
members |= {
    "scalar": np.array(2.5, "<f4"),
    "empty": np.zeros((2, 0, 3)),
    "objects": np.array([None]),
}
np.savez(HERE / "stored.npz", allow_pickle=True, **members)
np.savez_compressed(HERE / "deflated.npz", allow_pickle=True, **members)
# Python takes to the records of zip64 past this limit, which is otherwise 2 GiB.
with mock.patch.object(zipfile, "ZIP64_LIMIT", 64):
    np.savez_compressed(HERE / "zip64.npz", allow_pickle=True, **members)
np.savez_compressed(
    HERE / "large.npz", (np.arange(3 * 41 * 2500, dtype="<f4") % 251).reshape(3, 41, -1)
)

HALVES = {"f16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
# In both half formats: zeros, subnormals, the largest numbers, infinities and quiet NaNs.
EDGES = [0, 0x8000, 1, 0x7F, 0x83FF, 0x400, 0x3555, 0x7BFF, 0xFC00, 0x7F7F, 0x7F80, 0x7FC0]
mixed: dict[str, np.ndarray] = {
    name: COUNT.astype(dtype) for name, dtype in {**HALVES, "f32": "f4", "f64": "f8"}.items()
}
mixed["flat"] = COUNT.astype("f4").ravel()
mixed["f8"] = np.ones(3, dtype=ml_dtypes.float8_e4m3fn)
for name, dtype in HALVES.items():
    mixed[f"edges.{name}"] = np.array(EDGES, dtype=np.uint16).view(dtype)
    mixed[f"edges.{name}.widened"] = mixed[f"edges.{name}"].astype("f4")
save_file(mixed, HERE / "mixed.safetensors", metadata={"format": "np"})
native = {"a": -COUNT, 'b "é"': COUNT.astype("f4"), "c": COUNT % 3 == 0}
save_file(native, HERE / "native.safetensors")
