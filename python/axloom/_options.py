"""What a call may say beyond its arguments."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError, FileError

Links = float | Mapping[str, float]


@dataclass(frozen=True)
class Options:
    sizes: Mapping[str, int] = field(default_factory=dict)
    consts: Mapping[str, float] = field(default_factory=dict)
    memory_limit: int | float | str | None = None
    bandwidth: Links | None = None
    latency: Links | None = None
    trace: str | os.PathLike[str] | None = None
    on_emit: Callable[[Any], object] | None = None

    def checked(self, integer_consts: Collection[str]) -> _native.Options:
        if not (self.on_emit is None or callable(self.on_emit)) or iscoroutinefunction(
            self.on_emit
        ):
            raise ArgumentError(f"on_emit is a plain function, not {self.on_emit!r}")
        if not isinstance(self.trace, str | os.PathLike | None):
            raise ArgumentError(f"trace is the path of a file, not {self.trace!r}")
        # A call that failed for this would already have taken its donated arguments.
        if self.trace is not None and not os.access(Path(self.trace).parent, os.W_OK):
            raise FileError(f"cannot write {self.trace}: its folder is missing or read-only")
        return _native.Options(
            [(axis, whole(it, f"the size of `{axis}`")) for axis, it in self.sizes.items()],
            [(name, _const(name, it, name in integer_consts)) for name, it in self.consts.items()],
            None if self.memory_limit is None else _bytes(self.memory_limit),
            _links("bandwidth", self.bandwidth, math.ulp(0)),
            _links("latency", self.latency, 0),
            self.trace,
        )


def named(what: str, given: Any) -> dict[str, Any]:
    if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise ArgumentError(f"{what} is a dict by name, not {given!r}")
    return dict(given)


def whole(value: Any, what: str) -> int:
    """As on the command line, `1e6` will do."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value < 2**64 and value == int(value)):
        raise ArgumentError(f"{what} is {value!r}, not a whole number from 0 to 2^64 - 1")
    return int(value)


def _const(name: str, value: Any, is_integer: bool) -> Any:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, Real) or (isinstance(value, Integral) and abs(int(value)) >= 2**127):
        raise ArgumentError(f"const `{name}` is {value!r}, not a real number or a bool")
    is_whole = isinstance(value, Integral) or (is_integer and float(value).is_integer())
    number: Any = value
    return int(number) if is_whole else float(number)


def _bytes(limit: Any) -> int:
    parsed = _native.parse_bytes(str(limit))
    if parsed is None:
        raise ArgumentError(f"{limit!r} is not a number of bytes, such as 4e9, '4GB' or '512MiB'")
    return parsed


def _links(what: str, given: Any, least: float) -> list[tuple[str | None, float]]:
    by_axis: Mapping[Any, Any] = named(what, given) if isinstance(given, Mapping) else {None: given}
    if given is None:
        return []
    for value in by_axis.values():
        if not (isinstance(value, Real) and least <= float(value) < math.inf):
            raise ArgumentError(f"a {what} of {value!r} is not possible")
    return [(axis, float(value)) for axis, value in by_axis.items()]
