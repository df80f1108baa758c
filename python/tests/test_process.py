"""Signals, threads, forks and exits, each in an interpreter of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import CHECKOUT, PROGRAM

import axloom


@pytest.mark.parametrize("endless", ["spin", "churn"])
def test_ctrl_c_ends_a_call_and_leaves_the_mesh_usable(script, endless):
    script(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        mesh = axloom.Mesh(a=2, b=2)
        interrupt = lambda frame: threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            program.{endless}.options(on_emit=interrupt)(mesh, np.ones(4096))
        assert float(program.pick(mesh, [1, 2], 1)) == 2
    """)


def test_ctrl_c_ends_a_wait_for_another_thread_and_the_exit_ends_its_call(script):
    script("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        mesh, begun = axloom.Mesh(a=2, b=1), threading.Event()
        spin = program.spin.options(on_emit=lambda frame: begun.set())
        threading.Thread(target=spin, args=(mesh, [1, 2]), daemon=True).start()
        begun.wait()
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            program.pick(mesh, [1, 2], 1)
    """)


def test_a_handler_that_uses_the_busy_mesh_gets_an_error(script):
    script("""
        mesh = axloom.Mesh(a=2, b=1)
        signal.signal(signal.SIGUSR1, lambda *_: program.pick(mesh, [1, 2], 1))
        with pytest.raises(axloom.ArgumentError, match="busy"):
            spin = program.spin.options(on_emit=lambda frame: signal.raise_signal(signal.SIGUSR1))
            spin(mesh, [1, 2])
    """)


def test_the_exit_does_not_wait_for_a_daemons_callback(script):
    script("""
        mesh, begun = axloom.Mesh(a=2, b=1), threading.Event()
        stuck = program.spin.options(on_emit=lambda frame: (begun.set(), time.sleep(1000)))
        threading.Thread(target=stuck, args=(mesh, [1, 2]), daemon=True).start()
        begun.wait()
    """)


@pytest.mark.parametrize("pause", [0.001, 1.05])
def test_the_exit_survives_a_daemon_that_is_in_and_out_of_callbacks(script, pause):
    script(f"""
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        mesh, begun, sys.slow = axloom.Mesh(a=2, b=1), threading.Event(), Slow()
        sys.stdout = None
        film = program.film.options(on_emit=lambda frame: (begun.set(), time.sleep({pause})))
        threading.Thread(target=film, args=(mesh, [1, 2], 10**9), daemon=True).start()
        begun.wait()
    """)


def test_a_callback_that_waits_for_another_threads_call_gets_an_error(script):
    script("""
        from concurrent.futures import ThreadPoolExecutor

        mesh, pool = axloom.Mesh(a=1, b=1), ThreadPoolExecutor()
        wait = lambda frame: pool.submit(program.pick, mesh, [1], 0).result()
        with pytest.raises(axloom.ArgumentError, match="waiting for this thread"):
            program.film.options(on_emit=wait)(mesh, [1], 1)
    """)


def test_compiled_code_keeps_no_file_open(program):
    mesh, before = axloom.Mesh(a=1, b=1), len(os.listdir("/proc/self/fd"))
    ramps = [program.ramp.options(sizes={"x": 2}, consts={"GAIN": gain}) for gain in range(9)]
    assert [np.asarray(ramp(mesh))[1] for ramp in ramps * 2] == [*range(3, 12)] * 2
    assert len(os.listdir("/proc/self/fd")) <= before


def test_threads_take_turns_on_a_mesh(mesh, program):
    def total(by):
        return float(program.scaled(mesh, np.ones((4, 6)), by).total)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(200))) == [24 * by for by in range(200)]


def test_a_thread_may_have_a_tiny_stack(script):
    printed = script("""
        os.environ["AXLOOM_CACHE_DIR"] = ""
        threading.stack_size(64 << 10)
        work = lambda: print(program.scaled(axloom.Mesh(a=1, b=1), np.ones((9, 9)), 2).total)
        threading.Thread(target=work).start()
    """)
    assert printed == "162.0\n"


def test_a_forked_child_reads_old_arrays_and_needs_a_new_mesh(script):
    script("""
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        mesh = axloom.Mesh(a=2, b=2)
        t = program.bump(mesh, [1, 2, 3], [1, 1, 1])
        if os.fork() == 0:
            new = axloom.Mesh(a=2, b=2)
            for use in (lambda: program.pick(mesh, [1], 0), lambda: program.pick(new, t, 0)):
                with pytest.raises(axloom.ArgumentError, match="fork"):
                    use()
            assert float(program.pick(new, new.array(t), 2)) == 4
            del mesh, t
            sys.exit()
        assert os.wait()[1] == 0 and float(program.pick(mesh, t, 2)) == 4
    """)


def test_a_child_forked_during_a_call_gets_an_error(script):
    script("""
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        begun = threading.Event()
        spin = program.spin.options(on_emit=lambda frame: begun.set())
        threading.Thread(target=spin, args=(axloom.Mesh(a=2, b=1), [1, 2]), daemon=True).start()
        begun.wait()
        if os.fork() == 0:
            with pytest.raises(axloom.ArgumentError, match="spawn"):
                axloom.Mesh(a=1)
            sys.exit()
        assert os.wait()[1] == 0
    """)


def test_the_command_compiles_and_builds_with_nothing_on_the_path(tmp_path):
    def run(*words):
        return subprocess.run(words, cwd=tmp_path, env={"PATH": ""}, check=False).returncode

    job = [PROGRAM, "--fn=ramp", "--mesh=a=2", "--size=x=3"]
    assert run(sys.executable, "-m", "axloom", "run", *job, "--out=jit") == 0
    assert run(sys.executable, "-m", "axloom", "build", *job, "-o", "ramp") == 0
    assert run("./ramp", "--out=built") == 0
    for folder in ("jit", "built"):
        assert np.array_equal(np.load(tmp_path / folder / "out0.npy"), [3, 5, 7])
    assert run(sys.executable, "-m", "axloom", "check", "absent.axl") == 1


def test_a_mesh_may_lie_on_gpus(script):
    emulator = f"{sys.prefix}/../debug/deps/libaxloom_emulator.so"
    code = """
        mesh, table = axloom.Mesh.on_gpus(a=2, b=1), np.arange(12.0).reshape(3, 4)
        t, total = program.scaled(mesh, mesh.array(table, "y, x").rename(x="y", y="x"), 2)
        assert np.array_equal(t, 2 * table) and np.array_equal(t.blocks()[1].data, 2 * table[1:])
        with pytest.raises(axloom.ArgumentError, match="other devices"):
            program.scaled(axloom.Mesh(a=2, b=1), t, 1)
    """
    script(code, launcher=[CHECKOUT / "tests/gpu/emulate", emulator])


@pytest.mark.parametrize("name", ["fit.py", "tour.py"])
def test_an_example_runs(name, tmp_path):
    command = [sys.executable, CHECKOUT / "examples/python" / name]
    subprocess.run(command, cwd=tmp_path, check=True)
