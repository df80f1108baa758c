"""Times the bundle's programs beside a copy and beside JAX, once their results are seen to be right."""

import importlib.util
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from binaries import Binaries
from driver import Driver
from run import check_value, execute

REPEATS = 25
BANDWIDTH: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "elementwise": lambda t: 2 * t + 1,
    "transposed": np.transpose,
    "scanned": lambda t: np.cumsum(t, dtype=np.float64).astype(np.float32),
}


def our_seconds(
    binaries: Binaries, name: str, inputs: dict[str, np.ndarray], expected: list[np.ndarray]
) -> float:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        command = binaries.command(name, scratch)
        for parameter, value in inputs.items():
            np.save(scratch / f"{parameter}.npy", value)
            command.append(f"--in={parameter}={scratch / parameter}.npy")
        printed = execute([*command, f"--repeat={1 if binaries.under else REPEATS}"], 0).stdout
        for nth, want in enumerate(expected):
            check_value(name, np.load(scratch / "out" / f"out{nth}.npy"), want, 1e-3)
    # A profiler's report has the binary's own in its midst.
    if binaries.under:
        print(printed, flush=True)
    timing, _ = json.JSONDecoder().raw_decode(printed, printed.index("{"))
    return float(timing["median_seconds"])


def median_seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    call()
    return statistics.median(once() for _ in range(REPEATS))


def show(name: str, ours: float, peers: dict[str, float]) -> None:
    ratios = (f"{peer} {its * 1e3:.3f} ms ({its / ours:.2f}x)" for peer, its in peers.items())
    print(f"{name}: {ours * 1e3:.3f} ms; {'; '.join(ratios)}", flush=True)


def against_a_copy(binaries: Binaries, name: str, side: int, driver: Driver | None) -> None:
    table = np.random.default_rng(0).random((side, side), np.float32)
    copy = driver.copier(table.nbytes) if driver else partial(np.copyto, table.copy(), table)
    ours = our_seconds(binaries, name, {"t": table}, [BANDWIDTH[name](table)])
    show(name, ours, {"a copy": median_seconds(copy)})


def against_jax(binaries: Binaries, name: str, size: int) -> None:
    if importlib.util.find_spec("jax") is None:
        print(f"{name}: not timed, as JAX isn't installed")
        return
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from workloads import WORKLOADS

    workload = WORKLOADS[name]
    inputs = workload.inputs(np.random.default_rng(0), size)
    program = partial(workload.program, n=size) if name == "noise" else workload.program
    arguments = jax.device_put(list(inputs.values()))

    def timed(precision: str) -> tuple[float, list[np.ndarray]]:
        with jax.default_matmul_precision(precision):
            compiled = jax.jit(program).lower(*arguments).compile()
        seconds = median_seconds(lambda: jax.block_until_ready(compiled(*arguments)))
        return seconds, [np.asarray(result) for result in jax.tree.leaves(compiled(*arguments))]

    # By default JAX rounds the factors of a product to TF32, which axloom doesn't.
    title = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"
    seconds, expected = timed("highest")
    peers = {title: seconds}
    if "dot_general" in jax.jit(program).lower(*arguments).as_text():
        peers["with its default precision"] = timed("default")[0]
    show(name, our_seconds(binaries, name, inputs, expected), peers)
