"""Arrays, which stay on their devices between calls."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dlpack, _dtypes, _native, _sources
from ._errors import ArgumentError, ResourceError

if TYPE_CHECKING:
    from ._mesh import Mesh


@dataclass(frozen=True, eq=False)
class Block:
    """The part of an array that one device holds."""

    device: int
    """The device's number in the mesh."""
    slices: tuple[slice, ...]
    """Where it lies in the whole array. A slice may be empty."""
    data: np.ndarray
    """Its elements, as a read-only view."""


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    return lambda array, other: compare(np.asarray(array), other)


class Array:
    """A tensor with named axes, in blocks on the devices of a `Mesh`. Its elements never change.

    Calls and `Mesh.array` make them. `np.asarray` gathers a copy, with its dimensions in the order
    of `axes`, and `float` or `int` reads one that has no axes. Comparisons are NumPy's, on a copy.
    """

    __slots__ = ("__weakref__", "_mesh", "_native")

    def __init__(self, mesh: Mesh, native: _native.Array) -> None:
        self._mesh, self._native = mesh, native

    @property
    def mesh(self) -> Mesh:
        """The mesh that it is on."""
        return self._mesh

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of its axes, in memory order."""
        return tuple(self._native.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of its axes, in memory order."""
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's dtype of its elements. That of `bf16` comes from `ml_dtypes`."""
        return _dtypes.to_numpy(self._native.dtype)

    @property
    def placement(self) -> str:
        """Its axes with the mesh axes that split them, such as `x @ a, y`."""
        return self._native.placement

    def blocks(self) -> list[Block]:
        """The block of each device in this process. Only those on GPUs are copied."""
        return [block for block, _ in self._blocks()]

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> Array:
        """The same elements with other names, as in `rename(x="kx")`. No data moves."""
        return Array(self._mesh, self._native.rename([*(names or {}).items(), *more.items()]))

    def reshard(self, axes: str) -> Array:
        """The same values in another axis order or placement, such as `y @ a, x`."""
        return Array(self._mesh, self._native.reshard(self._mesh._native, axes))

    def copy(self) -> Array:
        """An array that outlives this one's donation. They share their elements until then."""
        return self.rename()

    def item(self) -> Any:
        """The value of an array with no axes, as a Python number."""
        if self._native.axes:
            raise ArgumentError(f"{self._native.describe()} has axes, so it is not a number")
        return self.__array__().item()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.npy` file, whole or not at all. Each rank writes its own block."""
        self._native.save(path)

    def write_to(self, dataset: Any) -> None:
        """Assigns each block to its slice of a dataset that has this shape: h5py's, Zarr's or any other.

        An xarray's dimensions match by name. Values are converted as arguments are, and nothing is
        written if one doesn't fit. Ranks take turns if the dataset has chunks, as they may share one.
        """
        if not (hasattr(dataset, "shape") and hasattr(dataset, "__setitem__")):
            raise ArgumentError(f"a {type(dataset).__name__} has no shape and slices to write to")
        order = _sources.order_of(dataset, self.axes)
        shape = _sources.Sliced(dataset, order).shape
        if shape != self.shape:
            raise ArgumentError(f"the dataset has the shape {shape}, and the array {self.shape}")
        array, dtype = self, getattr(dataset, "dtype", None)
        if isinstance(dtype, np.dtype) and not _sources.is_packed(dataset) and dtype != self.dtype:
            array = Array(self._mesh, self._native.astype(_dtypes.name_of(dtype)))

        def write(is_my_turn: bool) -> None:
            for block, is_first_copy in array._blocks() if is_my_turn else ():
                if is_first_copy and block.data.size:
                    ranges = [(it.start, it.stop) for it in block.slices]
                    data = block.data.transpose(np.argsort(order)) if order else block.data
                    dataset[_sources.key_of(ranges, order)] = data

        mesh = self._mesh._native
        turns = mesh.ranks if getattr(dataset, "chunks", None) else 1
        for turn in range(turns):
            mesh.together("writing an array", partial(write, turn == mesh.rank % turns))

    def _blocks(self) -> list[tuple[Block, bool]]:
        """Each comes with whether it is the first on the mesh to hold its elements."""
        dtype, blocks = self.dtype, []
        for device, ranges, is_first_copy, buffer in self._native.blocks():
            data = np.frombuffer(buffer, dtype).reshape([stop - start for start, stop in ranges])
            blocks.append((Block(device, _sources.key_of(ranges, None), data), is_first_copy))
        return blocks

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ArgumentError("gathering an array takes a copy; `blocks` gives views")
        try:
            whole = np.empty(self._native.shape, self.dtype)
        except MemoryError as why:
            raise ResourceError(f"out of memory: {why}") from None
        self._native.read_into(self._mesh._native, _dtypes.exposed(whole))
        return whole if dtype is None else whole.astype(dtype, copy=False)

    def __dlpack__(self, **keywords: Any) -> Any:
        return _dlpack.export(self.__array__(copy=keywords.pop("copy", None)), **keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    __eq__ = _comparison(operator.eq)  # type: ignore[assignment]
    __ne__ = _comparison(operator.ne)  # type: ignore[assignment]
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> Any:
        raise ArgumentError("an Array stays on its mesh; pickle `np.asarray(array)` instead")

    def __str__(self) -> str:
        try:
            return str(self.__array__()) if not self._native.axes else repr(self)
        except ArgumentError:
            return repr(self)

    def __repr__(self) -> str:
        # One rank may print alone, so this must not gather.
        return f"<axloom.Array {self._native.describe()}>"
