//! Meshes of GPUs, with the emulator in the place of NVIDIA's libraries.

use crate::assert_refused;
use axloom::ErrorKind::{Argument, Run};
use axloom::ndarray::{Array2, Axis, array};
use axloom::{Array, Mesh};
use axloom_emulator::in_child;

axloom::program! {
    mesh a;

    #[axis_resources(x = a)]
    #[aot(mesh(a = 3), sizes(x = 5, y = 4))]
    #[aot(mesh(a = 3), sizes(x = 5, y = 4), backend = cuda)]
    pub fn grow(#[donate] t: f32[x, y], row: i32[]) -> (t: f32[x, y], sums: f32[y]) {
        (t + t[x = row], sum(t, x))
    }

    pub fn add(p: f32[x @ a, y], q: f32[x @ a, y], r: f32[x @ a, y], s: f32[x @ a, y]) -> f32[x @ a, y] {
        p + q + r + s
    }
}

fn table(rows: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, 4), |(x, y)| (10 * x + y) as f32)
}

#[track_caller]
fn assert_grows(mesh: &Mesh, t: Array<f32>, table: &Array2<f32>) {
    let (grown, sums) = grow(mesh, t, 2).unwrap();
    assert_eq!(grown.to_ndarray().unwrap(), (table + &table.row(2)).into_dyn());
    assert!(sums.blocks().all(|block| block.view == table.sum_axis(Axis(0)).into_dyn()));
}

#[test]
fn a_mesh_takes_the_variant_for_its_back_end() {
    in_child(&[("AXLOOM_EMULATED_GPUS", "2")], || {
        let (gpus, cpu) = (Mesh::on_gpus([("a", 3)]).unwrap(), Mesh::new([("a", 3)]).unwrap());
        let place = |mesh, axes| Array::from_ndarray(mesh, axes, &table(5)).unwrap();
        assert_refused(grow(&gpus, place(&cpu, "x @ a, y"), 2), Argument, &["the CPU", "GPUs"]);
        assert_refused(grow(&cpu, place(&gpus, "x @ a, y"), 2), Argument, &["is on GPUs"]);
        assert_refused(grow(&gpus, place(&gpus, "x @ a, y"), 5), Run, &["`x`", "5"]);
        for mesh in [&gpus, &cpu] {
            assert_grows(mesh, place(mesh, "x @ a, y"), &table(5));
            assert_grows(mesh, place(mesh, "x, y").reshard("y @ a, x").unwrap(), &table(5));
        }
        let longer = Array::from_ndarray(&gpus, "x @ a, y", &table(6)).unwrap();
        #[cfg(feature = "jit")]
        assert_grows(&gpus, longer, &table(6));
        #[cfg(not(feature = "jit"))]
        assert_refused(
            grow(&gpus, longer, 2),
            axloom::ErrorKind::NotCompiled,
            &["y = 4), backend = cuda)]\n"],
        );
    });
}

#[cfg(feature = "jit")]
#[test]
fn a_call_is_refused_while_other_arrays_fill_the_gpu() {
    let variables = [("AXLOOM_EMULATOR_MEMORY", "6000000"), ("AXLOOM_EMULATOR_ARITHMETIC", "0")];
    in_child(&variables, || {
        let mesh = Mesh::on_gpus([("a", 1)]).unwrap();
        let place = || Array::from_ndarray(&mesh, "x @ a, y", &table(100_000)).unwrap();
        let (t, others) = (place(), [place(), place()]);
        let refusal = add(&mesh, &t, &t, &t, &t).unwrap_err().to_string();
        assert!(refusal.contains("beside the arguments"), "{refusal}");
        drop(others);
        add(&mesh, &t, &t, &t, &t).unwrap();
    });
}

#[test]
fn the_environment_puts_a_mesh_on_gpus() {
    in_child(&[("AXLOOM_BACKEND", "cuda")], || {
        let (mesh, folder) = (Mesh::new([("a", 3)]).unwrap(), tempfile::tempdir().unwrap());
        let t = Array::from_ndarray(&mesh, "x, y @ a", &array![[1f32, 2., 3., 4.]]).unwrap();
        let cpu = Mesh::on_threads([("a", 3)]).unwrap();
        assert_refused(
            grow(&cpu, Array::from_ndarray(&mesh, "x, y", &table(5)).unwrap(), 0),
            Argument,
            &["is on GPUs"],
        );

        #[cfg(feature = "jit")]
        {
            let sizes = axloom::Options::new().size("x", 5).size("y", 4);
            let reports = [grow::explain_devices(3, &sizes), grow::explain(&mesh, &sizes)];
            let [best, own] = reports.map(|report| report.unwrap().predicted_seconds());
            assert_eq!(best, own);
        }

        let path = folder.path().join("t.npy");
        t.save(&path).unwrap();
        let loaded = Array::<f32>::load(&mesh, "x @ a, y", &path).unwrap();
        assert_eq!(loaded.to_ndarray().unwrap(), array![[1., 2., 3., 4.]].into_dyn());
    });
}

#[test]
fn a_mesh_whose_network_has_failed_says_so_at_every_call() {
    in_child(&[("AXLOOM_EMULATED_GPUS", "3"), ("AXLOOM_EMULATOR_FAILS", "network")], || {
        let mesh = Mesh::on_gpus([("a", 3)]).unwrap();
        for _ in 0..2 {
            let t = Array::from_ndarray(&mesh, "x @ a, y", &table(5)).unwrap();
            let message = grow(&mesh, t, 2).unwrap_err().to_string();
            assert!(message.contains("a transfer of NCCL's failed"), "{message}");
        }
    });
}
