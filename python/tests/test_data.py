import array

import h5py
import jax.numpy as jnp
import ml_dtypes
import netCDF4
import numpy as np
import pytest
import xarray
import zarr

import axloom
from axloom import _sources

TABLE = np.arange(35, dtype=np.float32).reshape(5, 7)
DTYPES = [bool, "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


class Recorded:
    def __init__(self, dataset):
        self.dataset, self.shape, self.dtype, self.keys = dataset, dataset.shape, dataset.dtype, []

    def __getitem__(self, key):
        self.keys.append(key)
        return self.dataset[key]

    def __setitem__(self, key, value):
        self.keys.append(key)
        self.dataset[key] = value


class OnlyDlpack:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_every_dtype_goes_there_and_back(mesh, dtype, shape):
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    placed = mesh.array(values, "x @ b, y @ a" if shape else "")
    back = np.asarray(placed)
    assert back.dtype == placed.dtype == dtype and back.shape == shape
    assert back.tobytes() == values.tobytes() and back.flags.writeable
    assert np.asarray(mesh.array(OnlyDlpack(placed), placed.placement)).dtype == dtype


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray(TABLE),
        TABLE[::-1, ::-1].copy()[::-1, ::-1],
        np.repeat(TABLE, 3, 1)[:, ::3],
        TABLE.astype(">f8"),
        TABLE.astype(int),
        TABLE.astype(ml_dtypes.bfloat16),
        np.frombuffer(b"\0" + TABLE.tobytes(), "f4", offset=1).reshape(5, 7),
        np.ma.array(TABLE),
        TABLE.tolist(),
        memoryview(array.array("f", range(35))).cast("B").cast("f", (5, 7)),
        OnlyDlpack(jnp.asarray(TABLE)),
        OnlyDlpack(jnp.asarray(TABLE, jnp.bfloat16)),
        xarray.DataArray(TABLE.T, dims=("y", "x")),
    ],
)
def test_any_form_of_an_argument_gives_the_same_result(mesh, program, given):
    assert np.array_equal(program.scaled(mesh, given, np.float16(2)).t, 2 * TABLE)


def test_a_pending_change_of_sign_is_applied(mesh):
    lazy = OnlyDlpack(TABLE)
    lazy.resolve_conj, lazy.resolve_neg = lambda: lazy, lambda: OnlyDlpack(-TABLE)
    assert np.array_equal(mesh.array(lazy, "x, y"), -TABLE)


def test_a_result_goes_out_by_dlpack(mesh):
    taken = jnp.from_dlpack(mesh.array(TABLE, "x @ a, y", "bf16"))
    assert taken.dtype == jnp.bfloat16 and np.array_equal(taken, TABLE)


@pytest.mark.parametrize(
    ("held", "wanted"),
    [("f8", "f4"), ("c16", "c8"), ("f8", "c8"), ("f4", "c8"), ("f4", "f8"), ("i8", "i4")],
)
def test_large_arrays_are_converted_as_numpy_does(mesh, held, wanted, monkeypatch):
    rng, shape = np.random.default_rng(1), (3, 1001, 1499)
    values = (1e3 * rng.normal(size=shape)).astype(held)
    values *= 1 + 2j if held == "c16" else 1
    expected = values.astype(wanted)
    for axes in ("x, y, z", "x, y @ a, z"):
        assert np.array_equal(mesh.array(values, axes, expected.dtype), expected)
    monkeypatch.setattr(_sources, "PIECE_ELEMENTS", 100_000)
    assert np.array_equal(mesh.array(values.T, "z @ a, y, x", expected.dtype), expected.T)


@pytest.mark.parametrize(
    ("given", "dtype", "words"),
    [
        ([1.5], "i32", "holds float64, where i32 is wanted"),
        ([1j], "f64", "holds complex128"),
        ([2**31], "i32", "2147483648, which doesn't fit"),
        ([2**24 + 1], "f32", "16777217"),
        ([1e39], "f32", "1e39"),
        (["1"], "f32", "none of axloom's dtypes"),
        ([[1], [2, 3]], "f32", "no array"),
        (np.zeros(1, "V2"), "bf16", "none of axloom's dtypes"),
        (np.zeros(1, ml_dtypes.float8_e5m2), "f32", "none of axloom's dtypes"),
        (np.ma.array([1.0], mask=True), "f32", "masked"),
        ([np.ma.masked], "f32", "masked"),
        (xarray.DataArray([1.0], dims="lon"), "f32", r"\[lon\], where \[x\]"),
    ],
)
def test_a_conversion_that_would_lose_something_is_refused(mesh, given, dtype, words):
    with pytest.raises(axloom.ArgumentError, match=words):
        mesh.array(given, "x", dtype)


def test_numbers_must_fit(mesh, program):
    good = {"flag": True, "small": 2e2, "wide": 2.0**62, "z": 0.5 - 2j}
    assert [it.item() for it in program.numbers(mesh, **good)] == [True, 200, 2**62, 0.5 - 2j]
    bad = [("flag", 2), ("small", 256), ("small", 1.5), ("small", True), ("wide", 10**50)]
    for name, value in [*bad, ("wide", float("nan")), ("wide", 1j), ("z", 1e39)]:
        with pytest.raises(axloom.ArgumentError, match=f"`{name}: .*doesn't fit"):
            program.numbers(mesh, **{**good, name: value})


@pytest.fixture(params=["hdf5", "zarr", "netcdf", "memmap"])
def dataset(request, tmp_path):
    path = tmp_path / "data"
    if request.param == "hdf5":
        with h5py.File(path, "w") as file:
            yield file.create_dataset("t", (5, 7), "f8", chunks=(2, 2))
    elif request.param == "netcdf":
        with netCDF4.Dataset(path, "w") as file:
            dims = file.createDimension("lat", 5), file.createDimension("lon", 7)
            yield file.createVariable("t", "f8", dims)
    elif request.param == "zarr":
        yield zarr.create_array(path, shape=(5, 7), dtype="f8", chunks=(2, 2))
    else:
        yield np.lib.format.open_memmap(path, "w+", "f8", (5, 7))


def test_a_dataset_goes_out_and_in_block_by_block(mesh, program, dataset):
    halves = [(slice(0, 2), slice(0, 7)), (slice(2, 5), slice(0, 7))]
    recorded = Recorded(dataset)
    mesh.array(TABLE, "x @ a, y").write_to(recorded)
    assert np.array_equal(dataset[:], TABLE)
    assert np.array_equal(mesh.array(recorded, "x @ a, y"), TABLE)
    assert recorded.keys == halves + halves

    program.scaled(mesh, dataset, 3).t.write_to(dataset)
    assert np.array_equal(mesh.array(dataset, "x, y @ b"), 3 * TABLE)
    with pytest.raises(axloom.ArgumentError, match=r"shape \(5, 7\)"):
        mesh.array(TABLE.T, "x, y").write_to(dataset)


def test_packed_netcdf_keeps_its_values(mesh, tmp_path):
    with netCDF4.Dataset(tmp_path / "packed.nc", "w") as file:
        packed = file.createVariable("t", "i2", [file.createDimension("x", 3)])
        packed.scale_factor = 0.25
        mesh.array([0.25, 0.5, 1.0], "x @ a").write_to(packed)
        assert np.array_equal(mesh.array(packed, "x @ a"), [0.25, 0.5, 1.0])


def test_nothing_is_written_if_a_value_does_not_fit(mesh):
    target = np.zeros(4, np.int8)
    with pytest.raises(axloom.ArgumentError, match="300"):
        mesh.array([1, 2, 3, 300], "x @ a").write_to(target)
    assert not target.any()


def test_an_xarray_is_read_and_written_by_name(mesh):
    cube = np.arange(24.0).reshape(2, 3, 4)
    source = xarray.DataArray(cube, dims=("x", "y", "z"))
    placed = mesh.array(source, "y @ b, z @ a, x")
    assert np.array_equal(placed, cube.transpose(1, 2, 0))
    assert mesh.array(source).axes == ("x", "y", "z")
    target = xarray.zeros_like(source)
    placed.write_to(target)
    assert np.array_equal(target, cube)


def test_a_dataset_that_misbehaves_is_an_error(mesh):
    liar = Recorded(TABLE)
    liar.shape = (9, 7)
    with pytest.raises(axloom.ArgumentError, match="a slice"):
        mesh.array(liar, "x, y")
    liar.dataset = {}
    with pytest.raises((KeyError, TypeError)):
        mesh.array(liar, "x, y")
