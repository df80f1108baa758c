"""A program's entry points, as Python functions."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from . import _native, _sources
from ._array import Array
from ._errors import ArgumentError
from ._mesh import Mesh
from ._options import Links, Options, named, whole
from ._report import Report
from ._signature import Port, Signature

if TYPE_CHECKING:
    from ._program import Program


@dataclass(frozen=True, eq=False)
class Emitted:
    """A tensor that a program has given to `emit!`."""

    name: str
    """As the statement names it. A struct comes field by field, as `NAME.FIELD`."""
    index: int
    """How many values of this name came before it in the call."""
    array: Array
    """A copy, which the callback may keep."""


class Function:
    """A `pub fn`. Call it with a mesh, and then its arguments by position or by name.

    A tensor takes an `Array`, a NumPy array, a dataset that can be sliced, anything with DLPack or
    the buffer protocol, or a number. A struct takes a dict. One result comes as it is, and several
    as a named tuple. The first call with some sizes and options compiles it.
    """

    def __init__(self, program: "Program", native: _native.EntryPoint, options: Options) -> None:
        self._program, self._native, self._options = program, native, options
        self._checked = options.checked(program._integer_consts)
        self._signature = Signature(native)
        self.__name__ = native.name
        self.__doc__ = "\n".join([str(self._signature), "", *map(str.strip, native.docs)]).strip()

    def __call__(self, mesh: Mesh, /, *arguments: Any, **by_name: Any) -> Any:
        signature = self._signature
        if not isinstance(mesh, Mesh):
            raise self._lacks_mesh(mesh)
        values: Any = arguments
        if by_name or not signature.takes_tensors or len(arguments) != len(signature.ports):
            values = signature.in_order(signature.bind(arguments, by_name))
        sources = list(map(_source, values, signature.ports))
        on_emit = None if self._options.on_emit is None else _receiver(mesh, self._options.on_emit)
        results = self._native.call(mesh._native, self._checked, on_emit, sources)
        if len(results) == 1 and signature.gives_tensors:
            return Array(mesh, results[0])
        return signature.pack([Array(mesh, result) for result in results])

    def options(
        self,
        *,
        sizes: Mapping[str, int] | None = None,
        consts: Mapping[str, float] | None = None,
        memory_limit: float | str | None = None,
        bandwidth: Links | None = None,
        latency: Links | None = None,
        trace: str | os.PathLike[str] | None = None,
        on_emit: Callable[[Emitted], object] | None = None,
    ) -> "Function":
        """The same function, with these added to its options.

        Args:
            sizes: Those of the axes that no argument has.
            consts: New values for the program's consts.
            memory_limit: The most tensor storage on a device, in bytes or as a text such as `4GB`.
            bandwidth: Bytes a second over the links of all mesh axes, or of each by name.
            latency: Seconds for a message, in the same way.
            trace: A file in which each call writes when its steps ran, for Perfetto.
            on_emit: Gets each value of `emit!` in order, while the call goes on. It may read and
                save arrays, but not compute on the busy mesh. Its exception ends the call.
        """
        old = self._options
        given: dict[str, Any] = {
            "sizes": None if sizes is None else {**old.sizes, **named("sizes", sizes)},
            "consts": None if consts is None else {**old.consts, **named("consts", consts)},
            "memory_limit": memory_limit,
            "bandwidth": bandwidth,
            "latency": latency,
            "trace": trace,
            "on_emit": on_emit,
        }
        new = replace(old, **{name: it for name, it in given.items() if it is not None})
        return Function(self._program, self._native, new)

    def explain(self, mesh: Mesh, /, *arguments: Any, **by_name: Any) -> Report:
        """The plan of a call, which doesn't run. Arguments only give sizes, so any may be left out."""
        if not isinstance(mesh, Mesh):
            raise self._lacks_mesh(mesh)
        return Report(self._native.explain(mesh._native, self._sized_by(arguments, by_name)))

    def explain_devices(self, devices: int, /, *arguments: Any, **by_name: Any) -> Report:
        """Ranks the meshes of so many devices, and gives the plan on the fastest."""
        count = whole(devices, "the number of devices")
        return Report(self._native.explain_devices(count, self._sized_by(arguments, by_name)))

    def _sized_by(self, arguments: tuple[Any, ...], by_name: Mapping[str, Any]) -> _native.Options:
        tensors, sizes = self._signature.bind(arguments, by_name), dict(self._options.sizes)
        for port in (port for port in self._signature.ports if port.name in tensors):
            value = tensors[port.name]
            is_ours = isinstance(value, Array)
            shape = value.shape if is_ours else _sources.shape_of(_source(value, port))
            axes = value.axes if is_ours else port.axes
            if len(shape) != len(axes) or sorted(axes) != sorted(port.axes):
                given = repr(value) if is_ours else f"an array of shape {shape}"
                raise ArgumentError(f"parameter `{port}`: it was given {given}")
            for axis, size in zip(axes, shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    why = f"its axis `{axis}` has size {size}, and {sizes[axis]} elsewhere"
                    raise ArgumentError(f"parameter `{port}`: {why}")
        return replace(self._options, sizes=sizes).checked(self._program._integer_consts)

    def _lacks_mesh(self, given: object) -> ArgumentError:
        return ArgumentError(f"`{self.__name__}` takes a Mesh first, not a {type(given).__name__}")

    def __reduce__(self) -> Any:
        return _unpickled, (self._program, self.__name__, self._options)

    def __repr__(self) -> str:
        return f"<axloom.Function {self._signature}>"


def _unpickled(program: "Program", name: str, options: Options) -> Function:
    return Function(program, program[name]._native, options)


def _source(value: Any, port: Port) -> Any:
    if isinstance(value, Array):
        return value._native
    try:
        return _sources.source_of(value, port.axes)
    except ArgumentError as why:
        raise ArgumentError(f"parameter `{port}`: {why}") from why.__cause__


def _receiver(
    mesh: Mesh, on_emit: Callable[[Emitted], object]
) -> Callable[[str, int, _native.Array], object]:
    return lambda name, index, array: on_emit(Emitted(name, index, Array(mesh, array)))
