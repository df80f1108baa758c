"""Matches Python's arguments and results to an entry point's tensors, which have names like `w.up`."""

from collections import namedtuple
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from . import _native
from ._errors import ArgumentError


class Port(NamedTuple):
    name: str
    dtype: str
    axes: list[str]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(self.axes)}]"


@cache
def _tuple_type(names: tuple[str, ...]) -> Any:
    def reduce(results: Any) -> Any:
        return _results, (names, tuple(results))

    fields = namedtuple("Results", names, rename=True)  # type: ignore[misc]
    return type("Results", (fields,), {"__slots__": (), "__reduce__": reduce})


def _results(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _tuple_type(names)(*values)


class Signature:
    def __init__(self, entry_point: _native.EntryPoint) -> None:
        self.name = entry_point.name
        self.parameters = {
            name: [Port(*it) for it in ports] for name, ports in entry_point.parameters
        }
        self.results = {name: [Port(*it) for it in ports] for name, ports in entry_point.results}
        self.ports = [port for ports in self.parameters.values() for port in ports]
        # Most entry points have no structs, and a small call would feel the cost of looking.
        self.takes_tensors, self.gives_tensors = (
            list(items) == [port.name for ports in items.values() for port in ports]
            for items in (self.parameters, self.results)
        )
        self.tuple_type = _tuple_type(tuple(self.results))

    def bind(self, given: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        """The value of each tensor that the arguments give, by its name."""
        if len(given) > len(self.parameters):
            raise self.misfit(f"it was given {len(given)} arguments after the mesh")
        items = dict(zip(self.parameters, given, strict=False))
        for name, value in named.items():
            if name in items or name not in self.parameters:
                raise self.misfit(
                    f"`{name}` is {'given twice' if name in items else 'none of them'}"
                )
            items[name] = value
        tensors: dict[str, Any] = {}
        for name, item in items.items():
            wanted = {port.name for port in self.parameters[name]}
            for path, value in self._tensors(name, item, wanted):
                if path in tensors:
                    raise self.misfit(f"`{path}` is given twice")
                tensors[path] = value
        return tensors

    def in_order(self, tensors: Mapping[str, Any]) -> list[Any]:
        try:
            return [tensors[port.name] for port in self.ports]
        except KeyError as missing:
            raise self.misfit(f"`{missing.args[0]}` is missing") from None

    def _tensors(self, path: str, value: Any, wanted: set[str]) -> Iterator[tuple[str, Any]]:
        if path in wanted:
            yield path, value
        elif "." in path and not any(name.startswith(f"{path}.") for name in wanted):
            raise self.misfit(f"`{path}` is none of them")
        elif isinstance(value, Mapping):
            for field, inner in value.items():
                yield from self._tensors(f"{path}.{field}", inner, wanted)
        else:
            raise self.misfit(
                f"`{path}` is a struct, which takes a dict, not a {type(value).__name__}"
            )

    def pack(self, arrays: list[Any]) -> Any:
        """One result as it is, and several as a named tuple. A struct is a nested dict."""
        if not self.gives_tensors:
            tree: dict[str, Any] = {name: {} for name in self.results}
            ports = (port for ports in self.results.values() for port in ports)
            for port, array in zip(ports, arrays, strict=True):
                *outer, last = port.name.split(".")
                branch = tree
                for name in outer:
                    branch = branch.setdefault(name, {})
                branch[last] = array
            arrays = list(tree.values())
        if len(arrays) > 1:
            return tuple.__new__(self.tuple_type, arrays)
        return arrays[0] if arrays else None

    def misfit(self, why: str) -> ArgumentError:
        return ArgumentError(f"`{self.name}` takes ({', '.join(map(str, self.ports))}), and {why}")

    def __str__(self) -> str:
        results = ", ".join(str(port) for ports in self.results.values() for port in ports)
        return f"{self.name}({', '.join(map(str, self.ports))}) -> ({results})"
