"""Turns what users call an array into what the native half reads.

That is a number, a `Dense` array, or a `Sliced` one, which is read block by block.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _dlpack, _dtypes
from ._errors import ArgumentError

# A descriptor of the dtype, a row-major buffer, and the shape.
Dense = tuple[str, np.ndarray, tuple[int, ...]]
Ranges = list[tuple[int, int]]
NUMBERS = (bool, int, float, complex)
# A larger block is read in pieces, so that it is never held twice.
PIECE_ELEMENTS = 1 << 23
# A small call would feel the cost of asking a dtype for its name and its descriptor.
_USUAL = {np.dtype(name): np.dtype(name).str for name in _dtypes.OUR_NAMES if name != "bfloat16"}


def source_of(value: Any, axes: Sequence[str]) -> Any:
    """Its dimensions are in the order of `axes`, by position unless they have names."""
    if type(value) is np.ndarray and value.flags.c_contiguous:
        usual = _USUAL.get(value.dtype)
        return (usual, value, value.shape) if usual and value.ndim else _dense(value)
    if isinstance(value, NUMBERS):
        return value
    order = order_of(value, axes)
    if order is None and not _is_on_disk(value):
        value = _in_memory(value)
        if value.flags.c_contiguous:
            return _dense(value)
    return Sliced(value, order)


def shape_of(source: Any) -> tuple[int, ...]:
    if isinstance(source, NUMBERS):
        return ()
    return source[2] if isinstance(source, tuple) else source.shape


def dtype_of(source: Any) -> str:
    if isinstance(source, NUMBERS):
        return _dtypes.name_of(np.asarray(source).dtype)
    if isinstance(source, tuple):
        return "bf16" if source[0][1] == "V" else _dtypes.name_of(np.dtype(source[0]))
    return _dtypes.name_of(source.dtype())


def names_of(value: Any) -> tuple[str, ...] | None:
    """The names of an xarray's dimensions."""
    dims = getattr(value, "dims", None)
    return dims if isinstance(dims, tuple) and all(isinstance(it, str) for it in dims) else None


def order_of(value: Any, axes: Sequence[str]) -> list[int] | None:
    """For each axis, the dimension that has its name, if the dimensions have names."""
    names = names_of(value)
    if names is not None and sorted(names) != sorted(axes):
        raise ArgumentError(
            f"its dimensions are [{', '.join(names)}], where [{', '.join(axes)}] are wanted; they "
            "match by name, so rename them, or pass its `values`"
        )
    return None if names is None else [names.index(axis) for axis in axes]


def key_of(ranges: Ranges, order: Sequence[int] | None) -> tuple[slice, ...]:
    """The slices of a box, in the order of the dimensions."""
    places = zip(order or range(len(ranges)), ranges, strict=True)
    return tuple(slice(*bounds) for _, bounds in sorted(places))


def is_packed(value: Any) -> bool:
    """Whether it is a netCDF variable that stores as integers what it gives and takes as floats."""
    return names_of(value) is None and any(
        hasattr(value, it) for it in ("scale_factor", "add_offset")
    )


class Sliced:
    def __init__(self, value: Any, order: list[int] | None) -> None:
        self.value, self.order = value, order
        if value.shape is None:
            raise ArgumentError("it has no shape, and so no elements")
        self.shape = tuple(int(value.shape[it]) for it in order or range(len(value.shape)))

    def dtype(self) -> Any:
        if isinstance(getattr(self.value, "dtype", None), np.dtype) and not is_packed(self.value):
            return self.value.dtype
        return self._read([(0, 0)] * len(self.shape)).dtype

    def pieces(self, ranges: Ranges) -> Iterator[Dense]:
        """The elements of a box, in row-major order."""
        elements = math.prod(stop - start for start, stop in ranges)
        if elements > PIECE_ELEMENTS:
            axis = next(nth for nth, (start, stop) in enumerate(ranges) if stop - start > 1)
            start, stop = ranges[axis]
            step = max(1, PIECE_ELEMENTS * (stop - start) // elements)
            for first in range(start, stop, step):
                cut = (first, min(first + step, stop))
                yield from self.pieces([*ranges[:axis], cut, *ranges[axis + 1 :]])
        elif elements:
            yield _dense(np.asarray(self._read(ranges), order="C"))

    def _read(self, ranges: Ranges) -> np.ndarray:
        key = key_of(ranges, self.order)
        piece, wanted = _in_memory(self.value[key]), tuple(it.stop - it.start for it in key)
        if piece.shape != wanted:
            raise ArgumentError(f"a slice of an array has the shape {piece.shape}, not {wanted}")
        return piece.transpose(self.order) if self.order else piece


def _is_on_disk(value: Any) -> bool:
    """Whether slices are the way to read it, as for a dataset in a file."""
    is_ready = isinstance(value, np.ndarray | np.generic | memoryview) or hasattr(
        value, "__dlpack__"
    )
    return not is_ready and hasattr(value, "shape") and hasattr(value, "__getitem__")


def _in_memory(value: Any) -> np.ndarray:
    if isinstance(value, str | Mapping) or value is None:
        raise ArgumentError(f"it was given a {type(value).__name__}, not an array or a number")
    if _is_masked(value):
        raise ArgumentError("it has masked elements; give them values, as with `filled`")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    # PyTorch keeps a pending change of sign apart from the elements, and DLPack would drop it.
    if hasattr(value, "resolve_neg"):
        value = value.resolve_conj().resolve_neg()
    try:
        # An array that is spread over devices, or on a GPU, may still convert itself.
        if hasattr(value, "__dlpack__"):
            try:
                return _dlpack.to_numpy(value)
            except (BufferError, RuntimeError):
                pass
        return np.asarray(memoryview(value) if isinstance(value, bytes) else value)
    except (BufferError, RuntimeError, TypeError, ValueError) as why:
        raise ArgumentError(f"its {type(value).__name__} is no array on the host: {why}") from why


def _is_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_masked(part) for part in value if not isinstance(part, NUMBERS))
    return isinstance(value, np.ndarray) and hasattr(value, "mask") and bool(np.ma.is_masked(value))


def _dense(array: np.ndarray) -> Dense:
    dtype = array.dtype
    if dtype.name not in _dtypes.OUR_NAMES:
        raise ArgumentError(f"it holds {dtype}, which is none of axloom's dtypes")
    return dtype.str, _dtypes.exposed(array), array.shape
