"""What axloom raises and warns of."""


class Error(Exception):
    """The base of all of axloom's exceptions. The mesh stays usable after each."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument, a mesh or an option isn't what was asked for."""


class CompileError(Error):
    """The program has errors, or doesn't compile for these sizes, consts and limits."""


class RunError(Error):
    """The program failed on its data, as with an `assert!` or an index out of range."""


class ResourceError(Error, MemoryError):
    """The machine has too little memory, or too few threads."""


class FileError(Error, OSError):
    """A file can't be read or written."""


class InternalError(Error):
    """A bug in axloom."""


class CompileWarning(UserWarning):
    """The program compiles, but may not mean what it seems to."""
