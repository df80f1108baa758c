"""What is measured in C: this machine's limits, which give a workload its floor, and FFTW on MPI."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from suite.contest import MPIRUN, ROUNDS, Timer
from suite.peers import CORES, Case
from suite.processes import output_of

HERE = Path(__file__).resolve().parent
OPTIMISED = ["-O3", "-march=native", "-fopenmp"]


@dataclass(frozen=True)
class Floor:
    bytes: int
    flops: float
    seconds: float
    bound: str


@dataclass(frozen=True)
class Machine:
    bytes_per_second: float
    flops_per_second: float
    """In single precision."""

    def floor(self, case: Case, results: Sequence[np.ndarray]) -> Floor | None:
        """The longer of the times to touch each argument and result once, and to do the flops."""
        if case.serial:
            return None
        moved = case.moved or sum(array.nbytes for array in [*case.inputs.values(), *results])
        flops = case.flops(*results) if callable(case.flops) else case.flops
        # A vector holds half as many doubles.
        wide = any(result.dtype in (np.float64, np.complex128) for result in results)
        peak = self.flops_per_second / (2 if wide else 1)
        longer = max((moved / self.bytes_per_second, "memory"), (flops / peak, "arithmetic"))
        return Floor(moved, flops, *longer)


def measure_machine() -> Machine:
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch, "limits")
        output_of("cc", HERE / "limits.c", "-o", binary, *OPTIMISED)
        printed = [output_of(binary, OMP_NUM_THREADS=str(CORES)) for _ in range(ROUNDS)]
    bandwidths, peaks = zip(*(map(float, line.split()) for line in printed), strict=True)
    return Machine(max(bandwidths), max(peaks))


def fftw_on_mpi(side: int, scratch: Path) -> Timer:
    binary = scratch / "fftw_mpi"
    output_of("mpicc", HERE / "fftw_mpi.c", "-o", binary, *OPTIMISED, "-lfftw3f_mpi", "-lfftw3f")
    return lambda: float(output_of(*MPIRUN, binary, side))
