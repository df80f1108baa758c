import h5py
import numpy as np
import zarr

TABLE = np.arange(35.0).reshape(5, 7)


def test_each_rank_reads_only_its_own_block(script, tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["t"] = TABLE
    zarr.create_array(tmp_path / "t.zarr", data=TABLE, chunks=(3, 4))
    code = """
        import h5py, zarr

        class Recorded:
            def __init__(self, dataset):
                self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
                self.keys = []

            def __getitem__(self, key):
                self.keys.append(key)
                return self.dataset[key]

        mesh, store = axloom.Mesh(a=2, b=2), zarr.open_array("t.zarr", mode="r+")
        for dataset in map(Recorded, [h5py.File("t.h5")["t"], store]):
            t = mesh.array(dataset, "x @ a, y @ b")
            [block] = t.blocks()
            assert dataset.keys == [block.slices] and block.device == mesh.rank
            t, total = program.scaled(mesh, t, 2)
            assert total == 1190 and np.array_equal(t, 2 * np.arange(35).reshape(5, 7))
        t.write_to(store)
    """
    script(code, ranks=4)
    assert np.array_equal(zarr.open_array(tmp_path / "t.zarr"), 2 * TABLE)


def test_a_failure_on_one_rank_reaches_all(script):
    code = """
        mesh = axloom.Mesh(a=2, b=1)
        for _ in range(2):
            with pytest.raises(axloom.ArgumentError, match="1e300"):
                program.pick(mesh, [1.0, 1e300], 0)
            with pytest.raises(axloom.ArgumentError, match="1e300"):
                mesh.array([1.0, 1e300], "x @ a", "f32")
        assert program.pick(mesh, [1.0, 2.0], 1) == 2
    """
    script(code, ranks=2)


def test_a_mesh_takes_an_mpi4py_communicator(script):
    code = """
        from mpi4py import MPI

        pair = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
        mesh, by = axloom.Mesh.on_communicator(pair, a=2, b=1), 1 + MPI.COMM_WORLD.rank // 2
        assert mesh.rank == pair.rank
        pair.Free()
        assert program.scaled(mesh, np.ones((4, 4)), by).total == 16 * by
        for unfit in (pair, MPI.COMM_NULL, 0):
            with pytest.raises(axloom.ArgumentError, match="not a live"):
                axloom.Mesh.on_communicator(unfit, a=2)
    """
    script(code, ranks=4)
