import copy
import doctest
import gc
import json
import pickle
import warnings
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import axloom

TABLE = np.arange(35, dtype=np.float32).reshape(5, 7)
MODEL = {"scale": 1.0, "layers": {"w": [[1, 2, 3], [4, 5, 6]], "bias": [10, 20]}}


def test_the_packages_example_runs():
    assert doctest.testmod(axloom) == (0, 3)


def test_results_are_named_and_stay_on_the_devices(mesh, program):
    results = program.scaled(mesh, TABLE, by=2)
    t, total = results
    assert results._fields == ("t", "total") and results.t is t
    assert (t.axes, t.shape, t.dtype, t.placement) == (("x", "y"), (5, 7), "f4", "x @ a, y @ b")
    assert np.array_equal(t, 2 * TABLE) and float(total) == 1190 and f"{total:.1e}" == "1.2e+03"
    assert total == 1190 and total < 1191 and str(total) == "1190.0"
    assert np.array_equal(program["scaled"](mesh, by=0.5, t=t).t, TABLE)
    assert "Scales a table" in program.scaled.__doc__
    with pytest.raises(axloom.ArgumentError, match="has axes"):
        float(t)


def test_blocks_are_read_only_views_that_outlive_their_array(mesh):
    blocks = mesh.array(TABLE, "x @ a, y @ b").blocks()
    gc.collect()
    assert [block.device for block in blocks] == list(range(6))
    assert blocks[4].slices == (slice(2, 5), slice(2, 4))
    assert all(np.array_equal(block.data, TABLE[block.slices]) for block in blocks)
    with pytest.raises(ValueError):
        blocks[0].data.setflags(write=True)
    assert [it.data.size for it in mesh.array([1, 2], "x @ b").blocks()] == [0, 1, 1] * 2


def test_axes_match_by_name(mesh, program):
    turned = mesh.array(TABLE, "x, y").reshard("y @ (b, a), x")
    assert np.array_equal(turned, TABLE.T) and turned.placement == "y @ (b, a), x"
    assert np.array_equal(program.scaled(mesh, turned, 1).t, TABLE)
    assert np.array_equal(program.scaled(mesh, turned.rename(x="y", y="x"), 1).t, TABLE.T)
    with pytest.raises(axloom.ArgumentError, match="Array.rename"):
        program.scaled(mesh, turned.rename(x="z"), 1)
    other = axloom.Mesh(a=1, b=2)
    with pytest.raises(axloom.ArgumentError, match="mesh.array"):
        program.scaled(other, turned, 1)
    assert np.array_equal(other.array(turned, "x @ b, y"), TABLE)


def test_structs_are_nested_dicts(mesh, program):
    doubled, total = program.doubled(mesh, MODEL)
    assert float(total) == 52 and float(doubled["scale"]) == 2
    assert np.array_equal(doubled["layers"]["bias"], [20, 40])
    flat = {"scale": 0, "layers.w": doubled["layers"]["w"], "layers.bias": [0, 0]}
    assert float(program.doubled(mesh, m=flat).total) == 42


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p, mesh: p.scaled(TABLE, 1), "takes a Mesh first"),
        (lambda p, mesh: p.scaled(mesh, TABLE), "`by` is missing"),
        (lambda p, mesh: p.scaled(mesh, TABLE, 1, 2), "3 arguments"),
        (lambda p, mesh: p.scaled(mesh, TABLE, 1, by=2), "`by` is given twice"),
        (lambda p, mesh: p.scaled(mesh, TABLE, bye=2), "`bye` is none"),
        (lambda p, mesh: p.scaled(mesh, TABLE[0], 1), r"t: f32\[x, y\]`.*shape \[7\]"),
        (lambda p, mesh: p.scaled(mesh, 1, 1), "not a number"),
        (lambda p, mesh: p.scaled(mesh, TABLE, "2"), "given a str"),
        (lambda p, mesh: p.scaled(mesh, TABLE, None), "given a NoneType"),
        (lambda p, mesh: p.bump(mesh, [1], [1, 2]), "size 1 in `t` and 2 in `by`"),
        (lambda p, mesh: p.doubled(mesh, TABLE), "`m` is a struct"),
        (lambda p, mesh: p.doubled(mesh, {"scale": 1}), "`m.layers.w` is missing"),
        (lambda p, mesh: p.doubled(mesh, {**MODEL, "scael": 1}), "`m.scael` is none"),
        (lambda p, mesh: p.scaled(axloom.Mesh(a=1), TABLE, 1), "mesh axis `b`"),
        (lambda p, mesh: p["none"], "no `pub fn none`"),
        (lambda p, mesh: p.ramp.options(sizes={"x": -1}), "not a whole number"),
        (lambda p, mesh: p.ramp.options(sizes=[4]), "a dict"),
        (lambda p, mesh: p.ramp.options(consts={"GAIN": "2"}), "not a real number"),
        (lambda p, mesh: p.ramp.options(memory_limit="lots"), "number of bytes"),
        (lambda p, mesh: p.ramp.options(bandwidth=0), "not possible"),
        (lambda p, mesh: axloom.Mesh(a=0), "`a`"),
        (lambda p, mesh: axloom.Mesh(a=1.5), "not a whole number"),
        (lambda p, mesh: axloom.Mesh(2), "by name"),
        (lambda p, mesh: mesh.array(TABLE, "x @ c, y"), "no axis `c`"),
        (lambda p, mesh: mesh.array(TABLE, "x"), "rank 2"),
        (lambda p, mesh: mesh.array(TABLE, "x, y", "f128"), "no dtype"),
        (lambda p, mesh: pickle.dumps(mesh.array(1.0)), "np.asarray"),
    ],
)
def test_a_misuse_is_named(mesh, program, call, words):
    with pytest.raises(axloom.ArgumentError, match=words):
        call(program, mesh)


def test_errors_have_the_compilers_text_and_leave_the_mesh_usable(mesh, program, tmp_path):
    with pytest.raises(axloom.CompileError, match=r"(?s)mine\.axl:1.*sum\(t, y\)"):
        axloom.Program("pub fn f(t: f32[x]) -> f32[] { sum(t, y) }", "mine.axl")
    with pytest.raises(axloom.Error, match="absent.axl"):
        axloom.load(tmp_path / "absent.axl")
    with pytest.raises(axloom.RunError, match="9"):
        program.pick(mesh, TABLE[0], 9)
    with pytest.raises(axloom.ResourceError, match="out of memory"):
        mesh.array(np.broadcast_to(1.0, (2**22, 2**22)), "x, y")
    with pytest.raises(axloom.FileError):
        mesh.array(1.0).save("/proc/absent/t.npy")
    with pytest.raises(axloom.FileError):
        program.bump.options(trace=tmp_path / "absent/trace.json")
    assert float(program.pick(mesh, TABLE[0], 6)) == 6


def test_warnings_are_pythons_and_point_at_the_caller(mesh):
    with pytest.warns(axloom.CompileWarning, match="1 / 6") as caught:
        axloom.Program("pub fn f(u: f32[]) -> f32[] { u * (1 / 6) }")
    text = "pub fn f(#[donate] t: f32[x]) -> f32[x] { t + pow(freq(x), 2) as f32 }"
    late = axloom.Program(f"mesh a, b; {text}")
    with pytest.warns(axloom.CompileWarning, match="wrap") as more:
        late.f(mesh, np.zeros(100_000))
    assert [it.filename for it in [*caught, *more]] == [__file__] * 2
    t = mesh.array(np.zeros(100_001), "x", "f32")
    with warnings.catch_warnings(action="error"), pytest.raises(axloom.CompileWarning):
        late.f(mesh, t)
    assert t.shape == (100_001,)


def test_a_donated_array_raises_and_nothing_else_is_written(mesh, program):
    given, ones = np.arange(4, dtype=np.float32), np.ones(4)
    t = program.bump(mesh, given, ones)
    kept, view = copy.copy(t), t.blocks()[0].data
    with pytest.raises(axloom.ArgumentError):
        program.bump(mesh, t, 1e300 * ones)
    result = program.bump(mesh, t, t)
    assert np.array_equal(given, [0, 1, 2, 3]) and np.array_equal(result, [2, 4, 6, 8])
    assert np.array_equal(kept, [1, 2, 3, 4]) and np.array_equal(view, [1, 2])
    for use in (np.asarray, axloom.Array.blocks, lambda t: program.bump(mesh, ones, t)):
        with pytest.raises(axloom.ArgumentError, match="donated to `bump`"):
            use(t)
    assert "donated" in repr(t)


def test_a_donated_array_is_written_in_place(program):
    mesh = axloom.Mesh(a=2, b=1)
    t = mesh.array(np.zeros(1000), "x @ a", "f32")
    address = t.blocks()[0].data.ctypes.data
    assert program.bump(mesh, t, np.ones(1000)).blocks()[0].data.ctypes.data == address


def test_options_add_up(mesh, program, tmp_path):
    ramp = program.ramp.options(sizes={"x": np.int64(3)}, consts={"GAIN": np.float32(0.5)})
    assert np.array_equal(ramp(mesh), [3, 3.5, 4])
    assert np.array_equal(ramp.options(consts={"STEPS": 1e1})(mesh), [10, 10.5, 11])
    with pytest.raises(axloom.CompileError, match="1024"):
        ramp.options(sizes={"x": 1e6}, memory_limit="1KiB")(mesh)
    ramp.options(trace=tmp_path / "trace.json")(mesh)
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_programs_functions_and_gathered_results_can_be_pickled(mesh, program):
    ramp = pickle.loads(pickle.dumps(program.ramp.options(sizes={"x": 2})))
    assert np.array_equal(ramp(mesh), [3, 5])
    text = axloom.Program("mesh a, b; pub fn f() -> (p: i32[], q: i32[]) { (1, 2) }")
    results = pickle.loads(pickle.dumps(text)).f(mesh)
    assert pickle.loads(pickle.dumps(results._make(map(int, results)))).q == 2


def test_a_plan_is_text_a_picture_and_what_a_call_then_measures(mesh, program):
    report = program.scaled.explain(mesh, TABLE)
    assert "all_reduce" in repr(report) and report.mesh == {"a": 2, "b": 3}
    assert ElementTree.fromstring(report._repr_svg_()).tag.endswith("svg")
    program.scaled(mesh, TABLE, 1)
    assert report.stats.bytes_received == mesh.last_stats.bytes_received > 0
    slow = program.scaled.options(latency={"a": 1.0}).explain(mesh, TABLE)
    assert slow.predicted_seconds >= 1 > report.predicted_seconds
    assert axloom.Mesh(program.scaled.explain_devices(4, TABLE).mesh).devices == 4


def test_lines_go_to_sys_stdout_and_frames_to_the_callback(mesh, program, capsys):
    frames = []
    program.film.options(on_emit=frames.append)(mesh, [0, 10], 3)
    assert capsys.readouterr().out == "frame 0\nframe 1\nframe 2\n"
    seen = [(it.name, it.index, np.asarray(it.array).tolist()) for it in frames]
    assert seen == [("t", 0, [1, 11]), ("t", 1, [2, 12]), ("t", 2, [3, 13])]


def test_a_callbacks_exception_ends_the_call(mesh, program):
    def fail(frame):
        raise KeyError(frame.index)

    with pytest.raises(KeyError, match="0"):
        program.spin.options(on_emit=fail)(mesh, [1, 2])
    with pytest.raises(axloom.ArgumentError, match="busy"):
        program.film.options(on_emit=lambda it: it.array.reshard("x"))(mesh, [0, 1], 1)
    alive = weakref.ref(fail)
    del fail
    gc.collect()
    assert alive() is None
