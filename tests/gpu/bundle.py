#!/usr/bin/env python3
"""Makes the folder that checks axloom on a machine with a GPU. See docs/gpu.md."""

import argparse
import gzip
import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
sys.path.insert(0, str(ROOT / "tests" / "cases"))

from binaries import ELF_HEADER, MANIFEST, RUNNERS
from run import SLOW_LINKS, select

MOST_BYTES = 50_000_000
# The other back ends get one run in so many.
SAMPLE = 8
# With a GPU's own latency, the planner gathers arrays as small as the cases', and no other exchange
# is tried. Links as fast as memory keep them split.
FAST_LINKS = ["--latency", "0", "--bandwidth", "1e13"]


def timed_programs(small: bool) -> dict[str, tuple[Path, int, list[str]]]:
    """For each name its program, its side, and the flags that go with that."""
    n, particles, side = (16, 16, 64) if small else (256, 128, 8192)
    block = f"batch=8,seq={n},d={n},qkv=3,head=8,e={n // 8},f={4 * n}"
    workloads = {name: (n, f"x={n},y={n},z={n}") for name in ("fft3d", "poisson", "heat", "noise")}
    workloads["pm_force"] = (particles, f"dim=3,x={particles},y={particles},z={particles}")
    workloads["block_grad"] = (n, block)
    programs = {
        name: (ROOT / "benches" / "programs" / f"{name}.axl", size, ["--size", sizes])
        for name, (size, sizes) in workloads.items()
    }
    for name in ("elementwise", "transposed", "scanned"):
        flags = ["--fn", name, "--size", f"x={side},y={side}"]
        programs[name] = (HERE / "bandwidth.axl", side, flags)
    # An `f32` block of this side has 2.1 GiB.
    side = 24 if small else 24_000
    programs["large"] = (HERE / "large.axl", side, ["--size", f"x={side},y={side}"])
    return programs


def build(axloom: Path, bundle: Path, backend: str, name: str, words: list[str]) -> str | None:
    """Keeps what the binary adds to its runner. Gives the compiler's refusal, if there is one."""
    built = bundle / backend / name
    command = [str(axloom), "build", *words, "--backend", backend, "-o", str(built)]
    outcome = subprocess.run(command, check=False, capture_output=True, text=True)
    if outcome.returncode != 0:
        return outcome.stderr
    binary = built.read_bytes()
    added = binary[:ELF_HEADER] + binary[axloom.with_name(RUNNERS[backend]).stat().st_size :]
    built.with_suffix(".xz").write_bytes(lzma.compress(added))
    built.unlink()
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="built with the `cuda` and `mpi` features")
    parser.add_argument("bundle", type=Path, help="the folder to make, which must not exist")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep one run in N")
    parser.add_argument("--small", action="store_true", help="time tiny sizes, to try the script")
    options = parser.parse_args()
    axloom, bundle = options.axloom, options.bundle

    bundle.mkdir(parents=True)
    shutil.copytree(ROOT / "tests" / "cases", bundle / "cases", ignore=lambda *_: ["__pycache__"])
    shutil.move(bundle / "cases" / "run.py", bundle)
    for script in ("binaries.py", "check.py", "driver.py", "speeds.py"):
        shutil.copy(HERE / script, bundle)
    shutil.copy(ROOT / "benches" / "workloads.py", bundle)
    for backend in RUNNERS:
        (bundle / backend).mkdir()
    for runner in set(RUNNERS.values()):
        (bundle / f"{runner}.gz").write_bytes(
            gzip.compress(axloom.with_name(runner).read_bytes(), 3)
        )

    def add_case(backend: str, number: int) -> bool:
        with tempfile.TemporaryDirectory() as scratch:
            words = jobs[number].arguments(Path(scratch))
            # Routing pays only where bytes are dear.
            links = SLOW_LINKS if jobs[number].program.stem.startswith("route_") else FAST_LINKS
            refusal = build(axloom, bundle, backend, str(number), [*words, *links])
        if refusal is not None and jobs[number].run.error is None:
            raise SystemExit(f"{jobs[number]} doesn't build: {refusal}")
        return refusal is None

    jobs = select(bundle / "cases", ("",))
    numbers = range(0, len(jobs), options.every)
    # Every number of GPUs from 4 on can run these.
    of_ranks = [number for number in numbers if 1 < jobs[number].devices() <= 4]
    wanted = {"cuda": numbers, "cpu": numbers[::SAMPLE], "cuda-mpi": of_ranks[::SAMPLE]}
    cases, sizes = {}, {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for backend, some in wanted.items():
            cases[backend] = list(compress(some, pool.map(partial(add_case, backend), some)))
    for name, (program, sizes[name], flags) in timed_programs(options.small).items():
        for backend in ("cuda", "cpu"):
            if refusal := build(axloom, bundle, backend, name, [str(program), *flags]):
                raise SystemExit(f"{name} doesn't build: {refusal}")
    (bundle / MANIFEST).write_text(json.dumps({"cases": cases, "sizes": sizes}))

    total = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    print(f"{bundle}: {len(cases['cuda'])} runs, {len(sizes)} timed programs, {total / 1e6:.1f} MB")
    if total > MOST_BYTES and not options.small:
        raise SystemExit(f"that is over the limit of {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
