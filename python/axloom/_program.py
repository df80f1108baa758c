"""Programs, from files and from text."""

import os
import warnings
from typing import Any

from . import _native
from ._errors import ArgumentError, CompileWarning
from ._function import Function
from ._options import Options


class Program:
    """A checked program. Each `pub fn` is a `Function`, as `program.name` or `program["name"]`.

    Messages call the text `file_name`, and its includes are relative to the folder in that name.
    """

    def __init__(self, text: str, file_name: str | os.PathLike[str] = "program.axl") -> None:
        if not isinstance(text, str):
            kind = type(text).__name__
            raise ArgumentError(f"a Program takes text, not a {kind}; `axloom.load` reads a file")
        self._take(_native.Program.parse(os.fspath(file_name), text), (Program, (text, file_name)))

    def _take(self, native: _native.Program, origin: Any) -> None:
        self._mesh_axes, self._integer_consts = tuple(native.mesh_axes), native.integer_consts
        self._origin = origin
        self._functions = {it.name: Function(self, it, Options()) for it in native.entry_points()}
        # A look-up then costs no more than that of any attribute.
        self.__dict__ = {**self._functions, **self.__dict__}
        for text in native.warnings():
            warnings.warn(text.removeprefix("warning: "), CompileWarning, stacklevel=3)

    @property
    def mesh_axes(self) -> tuple[str, ...]:
        """The axes that its `mesh` item declares, which a `Mesh` must have."""
        return self._mesh_axes

    @property
    def entry_points(self) -> dict[str, Function]:
        """Its `pub fn`s by name, in the order of the text."""
        return dict(self._functions)

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise ArgumentError(self._lacks(name))
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        raise AttributeError(name if name.startswith("_") else self._lacks(name))

    def _lacks(self, name: str) -> str:
        return f"the program has no `pub fn {name}`; it has [{', '.join(self._functions)}]"

    def __reduce__(self) -> Any:
        return self._origin

    def __repr__(self) -> str:
        return f"<axloom.Program with {', '.join(self._functions) or 'no entry point'}>"


def load(path: str | os.PathLike[str]) -> Program:
    """Reads and checks a `.axl` file, with those that it includes."""
    program = Program.__new__(Program)
    program._take(_native.Program.load(path), (load, (os.path.abspath(path),)))
    return program
