"""What a workload is, and how each library is made to run one.

The peers get all cores. Numba runs with `fastmath`, and the libraries sum in single precision.
Where a program donates a parameter, the peers work in place too.
"""

import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0))

Array = Any  # NumPy's, JAX's or PyTorch's
Random = np.random.Generator
Twin = Callable[..., Any]
Call = Callable[[], Any]

# A random number takes Threefry's 72 integer operations, and each fills a multiply-add's slot.
RANDOM_FLOPS = 2 * 72


class NotInstalledError(Exception):
    """A peer needs a library that is not here."""


@dataclass(frozen=True)
class Absent:
    """Stands in for a library that is not here, and says so once it is used."""

    name: str

    def __getattr__(self, _: str) -> Any:
        raise NotInstalledError(self.name)


@cache
def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return Absent(name)


# PyTorch's MKL has functions with FFTW's names, which would stand in for those of a later import.
library("pyfftw")
jax, jnp, torch, numba = map(library, ["jax", "jax.numpy", "torch", "numba"])


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[..., Call]
    """Takes the inputs in order, does what need not be timed, and gives the call to time."""


@dataclass(frozen=True)
class Case:
    inputs: Mapping[str, np.ndarray]
    peers: Sequence[Peer]
    """The results of the first one that is installed are the ones that all others are held to."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    tolerance: float = 1e-4
    """For the relative error of each result, in the L2 norm."""
    digest: Callable[[np.ndarray], np.ndarray] = np.asarray
    """What is compared of each result."""
    flops: float | Callable[..., float] = 0
    """For the floor, or a function of the results that gives them.

    Only what the algorithm needs counts, and a division, a root or an exponential is one flop.
    """
    moved: int | None = None
    """The bytes for the floor, if a call needn't touch all of its arguments and results."""
    serial: bool = False
    """Each operation waits for the last, so that neither bandwidth nor peak gives a floor."""


Workload = Callable[..., Case]
"""Takes a `Random`. Those that run at several sizes also take a side."""
WORKLOADS: dict[str, Workload] = {}


def workload(make: Workload) -> Workload:
    """Registers the twins of benches/programs/NAME.axl, where NAME is the function's."""
    WORKLOADS[make.__name__] = make
    return make


def normal(rng: Random, *shape: int, dtype: type = np.float32) -> np.ndarray:
    if np.issubdtype(dtype, np.complexfloating):
        part = np.finfo(dtype).dtype.type
        return normal(rng, *shape, 2, dtype=part).view(dtype)[..., 0]
    return rng.standard_normal(shape, dtype=np.dtype(dtype))


def in_numpy(twin: Twin, name: str = "NumPy") -> Peer:
    return Peer(name, lambda *inputs: lambda: twin(*inputs))


def in_jax(twin: Twin, name: str = "JAX") -> Peer:
    def prepare(*inputs: np.ndarray) -> Call:
        wide = any(value.dtype in (np.float64, np.complex128) for value in inputs)
        with jax.enable_x64(wide):
            placed = jax.device_put(inputs)
            compiled = jax.jit(twin).lower(*placed).compile()

        def call() -> Any:
            with jax.enable_x64(wide):
                return jax.block_until_ready(compiled(*placed))

        return call

    return Peer(name, prepare)


def in_jax_donating(twin: Twin, count: int, name: str = "JAX") -> Peer:
    """The first `count` results take the place of as many inputs, from call to call."""

    def prepare(*inputs: np.ndarray) -> Call:
        placed = [jnp.array(value) for value in inputs]
        compiled = jax.jit(twin, donate_argnums=range(count)).lower(*placed).compile()

        def call() -> Any:
            results = jax.block_until_ready(compiled(*placed))
            placed[:count] = results[:count]
            return results

        return call

    return Peer(name, prepare)


def in_torch(twin: Twin, name: str = "torch") -> Peer:
    def prepare(*inputs: np.ndarray) -> Call:
        tensors = [torch.from_numpy(value).clone() for value in inputs]
        return lambda: twin(*tensors)

    return Peer(name, prepare)


def torch_compiled(twin: Twin) -> Twin:
    # conda-forge's build doesn't link its kernels to SLEEF, and so silently makes scalar ones.
    for path in Path(sys.prefix, "lib").glob("libsleef.so"):
        ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        library("torch._inductor.config").cpp.vec_isa_ok = True
    return torch.compile(twin, dynamic=False)


def in_inductor(twin: Twin) -> Peer:
    return Peer("torch.compile", lambda *inputs: in_torch(torch_compiled(twin)).prepare(*inputs))


def jitted(loops: Twin, parallel: bool = True) -> Twin:
    return numba.njit(loops, parallel=parallel, fastmath=True, error_model="numpy", cache=True)


def in_numba(loops: Twin, parallel: bool = True, changes: int = 0) -> Peer:
    """The loops may write to the first `changes` inputs, of which they get copies."""

    def prepare(*inputs: np.ndarray) -> Call:
        own = [*(value.copy() for value in inputs[:changes]), *inputs[changes:]]
        return in_numpy(jitted(loops, parallel)).prepare(*own)

    return Peer("Numba", prepare)


@cache
def mkl() -> ctypes.CDLL:
    """Intel's library, which both PyPI and conda-forge put beside the interpreter."""
    for path in Path(sys.prefix, "lib").glob("libmkl_rt.so.*"):
        return ctypes.CDLL(str(path))
    raise NotInstalledError("mkl")


def address(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def aligned(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    length = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(length + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + length].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy
