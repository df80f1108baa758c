"""Tensor programs over named axes, compiled for a mesh of devices.

>>> import axloom, numpy as np
>>> program = axloom.Program("mesh a; pub fn total(t: f64[x @ a]) -> f64[] { sum(t, x) }")
>>> float(program.total(axloom.Mesh(a=2), np.arange(5.0)))
10.0
"""

import atexit as _atexit
import os as _os
import threading as _threading

from . import _native
from ._array import Array, Block
from ._errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    Error,
    FileError,
    InternalError,
    ResourceError,
    RunError,
)
from ._function import Emitted, Function
from ._mesh import Mesh
from ._program import Program, load
from ._report import Collective, Report, Stats

__version__ = _native.VERSION
__all__ = [
    "ArgumentError",
    "Array",
    "Block",
    "Collective",
    "CompileError",
    "CompileWarning",
    "Emitted",
    "Error",
    "FileError",
    "Function",
    "InternalError",
    "Mesh",
    "Program",
    "Report",
    "ResourceError",
    "RunError",
    "Stats",
    "load",
]

# Tracebacks and `help` then show the names that users write.
for _name in __all__:
    globals()[_name].__module__ = __name__

_native.set_main_thread(_threading.main_thread().ident or 0)
_os.register_at_fork(after_in_child=lambda: _native.after_fork(_threading.get_ident()))
_atexit.register(_native.before_exit)
