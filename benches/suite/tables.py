"""Each section prints its tables in Markdown, and keeps its figures and its faults."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from suite.contest import ROUNDS, Contest, Outcome, job_for, worst_error
from suite.native import Machine, fftw_on_mpi, measure_machine
from suite.peers import CORES, WORKLOADS, Case, NotInstalledError, library
from suite.processes import output_of
from suite.workloads import SETS

SPLIT, ONE = f"a={CORES},b=1", "a=1,b=1"
FFT_SIDES = [128, 192, 250, 384, 512]
ACCURACY_SIDES = [128, 192, 250, 256, 251]
# An error of more than this many times FFTW's is a wrong result.
MOST_ERROR = 2.0
# `--targets` asks for these. A ratio is our speed over the best peer's.
MPI_RATIO, SIZES_RATIO = 1.4, 1.0
CALL_SECONDS = {ONE: 5e-6, "a=2,b=1": 50e-6}
BLANK = "–"


@dataclass
class Run:
    """What was asked for, and what has been found."""

    axloom: Path
    names: Sequence[str]
    meshes: Sequence[str]
    at_least: float
    mean_at_least: float
    targets: bool
    figures: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def record(self, title: str, outcome: Outcome) -> dict[str, Any]:
        self.faults += [f"{title}: {problem}" for problem in outcome.problems]
        return {**asdict(outcome), "ratios": outcome.ratios()}

    def hold(self, title: str, ratio: float, bar: float) -> None:
        if ratio < bar:
            self.faults.append(f"{title}: {ratio:.2f}× is under {bar:g}×")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds >= 1e-3 else 2}f} ms"


def against_peer(outcome: Outcome, meshes: Sequence[str]) -> list[str]:
    """The cells for the best peer, and for our time and ratio on each mesh."""
    peers, ours, ratios = outcome.peers, outcome.meshes, outcome.ratios()
    best = min(peers, key=peers.__getitem__, default=None)
    cells = [f"{ms(ours[m])}, {ratios[m]:.2f}×" if m in ratios else BLANK for m in meshes]
    return [f"{best}, {ms(peers[best])}" if best else BLANK, *cells]


def case_of(name: str, *side: int) -> Case:
    return WORKLOADS[name](np.random.default_rng(0), *side)


def check(run: Run) -> None:
    """Times nothing, and leaves the peers' caches filled."""
    figures = run.figures["check"] = {}
    head("Workload", "Results")
    for name in run.names:
        case = case_of(name)
        with job_for(run.axloom, name, case) as job:
            outcome = Contest(case, job, run.meshes).outcome
        figures[name] = run.record(name, outcome)
        row(f"`{name}`", "; ".join(outcome.problems) or "right")


def one_workload(run: Run, name: str, machine: Machine) -> dict[str, Any]:
    case, mesh = case_of(name), run.meshes[0]
    with job_for(run.axloom, name, case) as job:
        contest = Contest(case, job, run.meshes)
        contest.take_turns()
        ours = contest.outcome.meshes.get(mesh)
        compiling = job.compile_seconds(mesh) if ours else None
    floor = machine.floor(case, contest.our_results) if ours else None
    limit = [BLANK, BLANK]
    if floor and ours:
        limit = [f"{ms(floor.seconds)}, {floor.bound}", f"{ours / floor.seconds:.1f}"]
    cells = against_peer(contest.outcome, run.meshes)
    row(f"`{name}`", *cells, *limit, f"{compiling:.2f} s" if compiling else BLANK)
    more = {"floor": asdict(floor) if floor else None, "compile_seconds": compiling}
    return run.record(name, contest.outcome) | more


def sum_up(run: Run, title: str, figures: dict[str, Any], mesh: str) -> dict[str, Any] | None:
    ratios = {name: it["ratios"][mesh] for name, it in figures.items() if mesh in it["ratios"]}
    if not ratios:
        return None
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    count = f"{len(ratios)} of {len(SETS[title])}"
    row(title, count, mesh, f"{mean:.2f}×", f"{ratios[worst]:.2f}×, `{worst}`")
    run.hold(f"the mean of the {title} set on {mesh}", mean, run.mean_at_least)
    for name, ratio in ratios.items():
        run.hold(f"{name} on {mesh}", ratio, run.at_least)
    return {"geometric_mean": mean, "least": ratios[worst], "least_workload": worst}


def workloads(run: Run) -> None:
    machine = measure_machine()
    run.figures["machine"] = {"cores": CORES, **asdict(machine)}
    bandwidth, peak = machine.bytes_per_second / 1e9, machine.flops_per_second / 1e9
    print(f"\nOn {CORES} cores a copy moves {bandwidth:.0f} GB/s.")
    print(f"The peak is {peak:.0f} Gflop/s in `f32`, and is taken as half of that in `f64`.")
    print(f"The last two columns are for `{run.meshes[0]}`.")
    sets = run.figures["workloads"] = {}
    for title, names in SETS.items():
        if chosen := [name for name in names if name in run.names]:
            print(f"\nThe {title} set:")
            head("Workload", "Best peer", *run.meshes, "Floor", "Ours over it", "Compile time")
            sets[title] = {name: one_workload(run, name, machine) for name in chosen}
    head("Set", "Workloads", "Mesh", "Geometric mean", "Least")
    run.figures["summary"] = {
        title: {mesh: sum_up(run, title, figures, mesh) for mesh in run.meshes}
        for title, figures in sets.items()
    }


def without_jax(case: Case) -> Case:
    """JAX is far behind the planned transforms, and its copies of a large cube fill the memory."""
    return replace(case, peers=[peer for peer in case.peers if peer.name != "JAX"])


def mpi(run: Run) -> None:
    case = case_of("fft3d")
    # The first peer gives the expected results, and FFTW takes its place in the race.
    case = replace(case, peers=case.peers[:1])
    with job_for(run.axloom, "fft3d", case, "mpi") as job:
        contest = Contest(case, job, [SPLIT])
        try:
            contest.peers = {"FFTW-MPI": fftw_on_mpi(len(case.inputs["u"]), job.scratch)}
        except subprocess.CalledProcessError:
            contest.outcome.problems.append(
                "FFTW-MPI is missing: install libfftw3-dev and libfftw3-mpi-dev"
            )
        else:
            contest.take_turns()
    head("Workload", "Peer", f"{CORES} ranks")
    row("`fft3d` on MPI", *against_peer(contest.outcome, [SPLIT]))
    run.figures["mpi"] = run.record("fft3d on MPI", contest.outcome)
    for ratio in contest.outcome.ratios().values() if run.targets else []:
        run.hold("fft3d on MPI", ratio, MPI_RATIO)


def one_size(run: Run, name: str, side: int) -> list[str]:
    case, title = without_jax(case_of(name, side)), f"{name} of side {side}"
    with job_for(run.axloom, name, case) as job:
        contest = Contest(case, job, [SPLIT])
        contest.take_turns()
    run.figures["sizes"].setdefault(name, {})[side] = run.record(title, contest.outcome)
    for ratio in contest.outcome.ratios().values() if run.targets else []:
        run.hold(title, ratio, SIZES_RATIO)
    return against_peer(contest.outcome, [SPLIT])


def sizes(run: Run) -> None:
    run.figures["sizes"] = {}
    head("Side", "`fft3d` peer", SPLIT, "`poisson` peer", SPLIT)
    for side in FFT_SIDES:
        row(side, *one_size(run, "fft3d", side), *one_size(run, "poisson", side))


def accuracy(run: Run) -> None:
    try:
        plan = library("pyfftw.builders").fftn
    except NotInstalledError:
        run.faults.append("accuracy: FFTW is missing: install pyfftw")
        return
    figures = run.figures["accuracy"] = {}
    head("Side", "FFTW's error", "Ours")
    for side in ACCURACY_SIDES:
        case = case_of("fft3d", side)
        exact = [np.fft.fftn(case.inputs["u"].astype(np.complex128))]
        with job_for(run.axloom, "fft3d", case) as job:
            ours = worst_error(job.results(SPLIT), exact)
        theirs = worst_error([plan(case.inputs["u"], planner_effort="FFTW_ESTIMATE")()], exact)
        figures[side] = {"FFTW": theirs, "axloom": ours}
        row(side, f"{theirs:.2e}", f"{ours:.2e}")
        if not ours <= MOST_ERROR * theirs:
            run.faults.append(f"fft3d of side {side}: the error is over {MOST_ERROR:g}× FFTW's")


def calls(run: Run) -> None:
    figures = run.figures["calls"] = {}
    head("Mesh", "A tiny call")
    with job_for(run.axloom, "tiny", Case({"t": np.ones(8, np.float32)}, [])) as job:
        for mesh, target in CALL_SECONDS.items():
            figures[mesh] = min(job.seconds(mesh, 20001) for _ in range(ROUNDS))
            row(mesh, f"{figures[mesh] * 1e6:.1f} µs")
            if run.targets and figures[mesh] > target:
                run.faults.append(f"a tiny call on {mesh} takes over {target * 1e6:.0f} µs")


def traffic(run: Run) -> None:
    # JAX fixes its number of devices when it starts, so this needs a process of its own.
    script = Path(__file__).resolve().parent.with_name("traffic.py")
    print(output_of(sys.executable, script, run.axloom), end="", flush=True)


SECTIONS: dict[str, Callable[[Run], None]] = {
    section.__name__: section for section in (workloads, mpi, sizes, accuracy, calls, traffic)
}
