"""The bundle's binaries, which are kept as what each adds to its runner."""

import gzip
import lzma
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from run import Failure, Job, check_results, execute

HERE = Path(__file__).resolve().parent
MANIFEST = "manifest.json"
# A built binary differs from the runner in these first bytes, and in what it appends.
ELF_HEADER = 64
RUNNERS = {"cpu": "axloom-runner", "cuda": "axloom-runner", "cuda-mpi": "axloom-runner-mpi"}


@cache
def runner_of(backend: str) -> bytes:
    return gzip.decompress((HERE / f"{RUNNERS[backend]}.gz").read_bytes())


@dataclass(frozen=True)
class Binaries:
    backend: str
    under: tuple[str, ...] = ()
    """A command that is given each binary to run, such as a profiler."""
    settings: tuple[str, ...] = ()
    """Environment variables, as NAME=VALUE."""

    def command(self, name: object, scratch: Path, ranks: int = 1) -> list[str]:
        """Puts a binary together, just as `axloom build` wrote it."""
        added = lzma.decompress((HERE / self.backend / f"{name}.xz").read_bytes())
        runner, binary = runner_of(self.backend), scratch / "binary"
        binary.write_bytes(added[:ELF_HEADER] + runner[ELF_HEADER:] + added[ELF_HEADER:])
        binary.chmod(0o700)
        launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)]
        before = ["env", *self.settings, *(launcher if self.backend == "cuda-mpi" else [])]
        return [*before, *self.under, str(binary), "--out", str(scratch / "out")]

    def attempt(self, number: int, job: Job, scratch: Path, seconds: float) -> str | None:
        """The reason why an acceptance run fails, or None."""
        run, words = job.run, job.arguments(scratch)
        inputs = [f"--in={value}" for flag, value in pairwise(words) if flag == "--in"]
        command = [*self.command(number, scratch, job.devices()), *inputs]
        try:
            outcome = execute(command, 0 if run.error is None else 1, seconds)
            if self.under:
                print(f"{job}:\n{outcome.stdout}", flush=True)
            check_results(job, outcome.stderr, scratch / "out")
        except (Failure, OSError) as failure:
            return str(failure)
        return None
