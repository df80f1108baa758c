"""The environment that the peers get, and the plain one that other processes get."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# axloom keeps its storage from call to call, in huge pages. The first setting gives that to the
# peers, who would otherwise be timed taking page faults.
SETTINGS = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1"
    ":glibc.malloc.trim_threshold=17179869184",
    "KMP_BLOCKTIME": "50",
    "DEVITO_LANGUAGE": "openmp",
    "DEVITO_LOGGING": "ERROR",
    "NUMBA_CACHE_DIR": str(Path(tempfile.gettempdir(), "axloom-suite-numba")),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


def restart_with_settings() -> None:
    """glibc reads its settings only when a process starts."""
    if not SETTINGS.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, {**SETTINGS, **os.environ})


def output_of(*command: object, **variables: str) -> str:
    plain = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    words = [str(word) for word in command]
    return subprocess.check_output(words, env=plain | variables, text=True)
