"""The dtypes of programs beside NumPy's."""

from functools import cache
from typing import Any

import numpy as np

from ._errors import ArgumentError

_NUMPY_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "cf32": "complex64",
    "cf64": "complex128",
}
OUR_NAMES = {theirs: ours for ours, theirs in _NUMPY_NAMES.items()}


@cache
def to_numpy(name: str) -> np.dtype[Any]:
    if name == "bf16":
        # Few programs need it, and it takes long to import.
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(_NUMPY_NAMES[name])


def name_of(dtype: Any) -> str:
    """How a program spells a dtype. A text means what it does there, so `i8` has 8 bits."""
    if isinstance(dtype, str) and (dtype in _NUMPY_NAMES or dtype in OUR_NAMES):
        return OUR_NAMES.get(dtype, dtype)
    try:
        return OUR_NAMES[np.dtype(dtype).name]
    except (TypeError, KeyError):
        known = ", ".join(_NUMPY_NAMES)
        raise ArgumentError(f"axloom has no dtype {dtype!r}; it has {known}") from None


def exposed(array: np.ndarray) -> np.ndarray:
    """A view that Python's buffer protocol can describe: with an axis, and no bfloat16."""
    if array.dtype.type.__name__ == "bfloat16":
        array = array.view(np.uint16)
    return array if array.ndim else array.reshape(1)
