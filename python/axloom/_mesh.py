"""The devices that programs run on."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from . import _dtypes, _native, _sources
from ._array import Array
from ._errors import ArgumentError
from ._options import whole
from ._report import Stats, stats_of

_NO_MPI = (
    "this build of axloom has no MPI, as that has to be the machine's own. Install Rust, LLVM 22 "
    "and MPI as docs/deployment.md says, and then build from a checkout or a git URL: "
    'pip install --force-reinstall --no-cache-dir SOURCE -C build-args="--features mpi"'
)


class Mesh:
    """A grid of devices with named axes, as in `Mesh(a=2, b=4)`.

    The devices are threads of this process, and may outnumber its cores. Under `mpirun` or `srun`
    they are the job's ranks, which must all do the same things in the same order. If
    `AXLOOM_BACKEND` is `cuda`, they are GPUs. Calls from several threads take turns.
    """

    _native: _native.Mesh

    def __init__(self, axes: Mapping[str, int] | None = None, /, **more: int) -> None:
        _refuse_job_without_mpi()
        self._native = _native.Mesh(_pairs(axes, more))

    @classmethod
    def on_threads(cls, axes: Mapping[str, int] | None = None, /, **more: int) -> Self:
        """A mesh in this process alone, even under a launcher."""
        return cls._made(_native.Mesh.on_threads, _pairs(axes, more))

    @classmethod
    def on_gpus(cls, axes: Mapping[str, int] | None = None, /, **more: int) -> Self:
        """A mesh on the NVIDIA GPUs of this process, or under a launcher on one for each rank."""
        _refuse_job_without_mpi()
        return cls._made(_native.Mesh.on_gpus, _pairs(axes, more))

    @classmethod
    def on_communicator(
        cls, communicator: Any, axes: Mapping[str, int] | None = None, /, **more: int
    ) -> Self:
        """A mesh on the ranks of an mpi4py communicator, which all call this. It takes a duplicate."""
        if not _native.HAS_MPI:
            raise ArgumentError(_NO_MPI)
        kinds = {(kind.__module__, kind.__name__) for kind in type(communicator).__mro__}
        if ("mpi4py.MPI", "Intracomm") not in kinds or not communicator:
            raise ArgumentError(f"{communicator!r} is not a live intra-communicator of mpi4py")
        make = partial(_native.Mesh.on_communicator, communicator.py2f())
        return cls._made(make, _pairs(axes, more))

    @classmethod
    def _made(cls, make: Callable[[Any], Any], pairs: list[tuple[str, int]]) -> Self:
        mesh = cls.__new__(cls)
        mesh._native = make(pairs)
        return mesh

    @property
    def axes(self) -> dict[str, int]:
        """The size of each axis, in order."""
        return dict(self._native.axes)

    @property
    def devices(self) -> int:
        """The number of devices, which are numbered in row-major order."""
        return math.prod(self.axes.values())

    @property
    def rank(self) -> int:
        """This process's rank under MPI, and else 0. Print where it is 0."""
        return self._native.rank

    @property
    def last_stats(self) -> Stats | None:
        """What the latest successful call on this mesh measured."""
        row = self._native.last_stats()
        return None if row is None else stats_of(row)

    def array(self, data: Any, axes: str | None = None, dtype: Any = None) -> Array:
        """Copies data onto the mesh, with axes as a signature writes them: `x @ a, y @ (b, c), z`.

        `data` is whatever a call takes. Of a dataset that has a `shape` and can be sliced, each
        device reads only its own block. The dimensions of an xarray or an `Array` match by name,
        and give the axes if those are left out. `dtype` is NumPy's or a name such as `bf16`.
        """
        own = data.axes if isinstance(data, Array) else _sources.names_of(data)
        if axes is None:
            axes = ", ".join(own or ())
        if not isinstance(axes, str):
            raise ArgumentError(f'the axes are a text such as "x @ a, y", not {axes!r}')
        names = self._native.axis_names(axes)
        if isinstance(data, Array):
            if sorted(names) != sorted(data.axes):
                raise ArgumentError(f"{data!r} lacks the axes [{axes}]; `rename` changes them")
            data = np.asarray(data).transpose([data.axes.index(name) for name in names])
        try:
            source = _sources.source_of(data, names)
            held = _sources.dtype_of(source) if dtype is None else None
        except ArgumentError as why:
            raise ArgumentError(f"the array: {why}") from why.__cause__
        return Array(self, self._native.array(source, held or _dtypes.name_of(dtype), axes))

    def __reduce__(self) -> Any:
        raise ArgumentError("a Mesh stays in its process; make another where it is needed")

    def __repr__(self) -> str:
        return f"Mesh({', '.join(f'{name}={size}' for name, size in self._native.axes)})"


def _pairs(axes: Mapping[str, int] | None, more: Mapping[str, int]) -> list[tuple[str, int]]:
    if not isinstance(axes, Mapping | None):
        raise ArgumentError(f"a mesh takes its axes by name, as in Mesh(a=2), not {axes!r}")
    pairs = [*(axes or {}).items(), *more.items()]
    return [(str(name), whole(size, f"the size of mesh axis `{name}`")) for name, size in pairs]


def _refuse_job_without_mpi() -> None:
    if not _native.HAS_MPI and _native.is_launched():
        advice = "`Mesh.on_threads` gives each process a mesh of its own"
        raise ArgumentError(f"this process is a rank of a job, and {_NO_MPI}. Or {advice}.")
