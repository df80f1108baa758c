//! What leaves a running call, how it is stopped, and nested structs.

use crate::{assert_refused, mesh};
use axloom::ErrorKind::{Cancelled, File, Run};
use axloom::ndarray::array;
use axloom::{Array, Emitted, Options, Safetensors};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

axloom::program! {
    mesh a, b;

    struct Layer { gain: f32[x] }
    struct Model { start: f32[x], layers: Layer[layer] }

    fn through(step: fn, m: Model) -> _ {
        let mut u = m.start;
        for i in 0..size(layer) {
            u = step(u, m.layers[layer = i]);
            assert!(u < 1000.0, "layer {i} gives {}", max(u, x));
            emit!(u = u, seen: Model = Model { start: u, ..m });
        }
        u
    }

    #[axis_resources(x = a)]
    #[aot(mesh(a = 2, b = 3), sizes(x = 3, layer = 2))]
    pub fn forward(m: Model, scale: f32[]) -> Model {
        Model { start: through(|u, layer| scale * u * layer.gain, m), ..m }
    }

    #[aot(mesh(a = 2, b = 3))]
    pub fn count(limit: i64[]) -> i64[] {
        let mut n = 0i64;
        while n != limit {
            n += 1;
            if n == 5 { emit!(n); }
        }
        n
    }
}

/// It is saved as PyTorch names a list of layers.
fn model() -> Model {
    let (mesh, path) = (mesh(), tempfile::NamedTempFile::new().unwrap());
    let [start, first, second] = [[1f32, 2., 3.], [2., 2., 2.], [1., 10., 100.]]
        .map(|it| Array::from_ndarray(&mesh, "x", &it).unwrap());
    Safetensors::save(
        &path,
        &[("start", &start), ("layers.0.gain", &first), ("layers.1.gain", &second)],
    )
    .unwrap();
    Safetensors::open(&path).unwrap().load(&mesh, "", "x @ a, layer @ b").unwrap()
}

#[test]
fn emitted_values_arrive_in_order_up_to_a_failure() {
    let (sender, receiver) = mpsc::channel();
    let options = Options::new().on_emit(move |emitted| Ok(sender.send(emitted)?));
    let result = forward::with(&mesh(), &options, &model(), 1.0).unwrap();
    assert_eq!(
        result.layers.gain.to_ndarray().unwrap(),
        array![[2., 2., 2.], [1., 10., 100.]].into_dyn()
    );
    let all = Vec::from_iter(receiver.try_iter());
    let labels = Vec::from_iter(all.iter().map(|it| format!("{} {}", it.name, it.index)));
    assert_eq!(
        labels,
        ["u 0", "seen.start 0", "seen.layers.gain 0", "u 1", "seen.start 1", "seen.layers.gain 1"]
    );
    let last = all[3].array.clone().downcast::<f32>().unwrap();
    assert_eq!(last.to_ndarray().unwrap(), array![2., 40., 600.].into_dyn());

    assert_refused(forward::with(&mesh(), &options, &model(), 2.0), Run, &["layer 1 gives 2400"]);
    assert_eq!(receiver.try_iter().count(), 3);
}

#[test]
fn layers_with_a_gap_or_of_other_shapes_are_refused() {
    let (mesh, path) = (mesh(), tempfile::NamedTempFile::new().unwrap());
    let [one, two] =
        [&[1f32][..], &[1., 2.]].map(|it| Array::from_ndarray(&mesh, "x", it).unwrap());
    for (name, second, words) in
        [("h.2.w", &one, "without gaps"), ("h.1.w", &two, "its layers differ")]
    {
        Safetensors::save(&path, &[("h.0.w", &one), (name, second)]).unwrap();
        assert_refused(
            Safetensors::open(&path).unwrap().load::<Array<f32>>(&mesh, "h.w", "l, x"),
            File,
            &[words],
        );
    }
}

#[test]
fn an_endless_call_ends_by_a_flag_or_by_its_callback_and_leaves_the_mesh_sound() {
    let (mesh, flag) = (mesh(), Arc::new(AtomicBool::new(false)));
    let cancelling = Options::new().cancel(flag.clone()).on_emit(move |_| {
        flag.store(true, Ordering::Relaxed);
        Ok(())
    });
    assert_refused(count::with(&mesh, &cancelling, -1), Cancelled, &["cancelled"]);

    let full = |_| Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
    assert_refused(
        count::with(&mesh, &Options::new().on_emit(full), -1),
        File,
        &["0 of `n`", "no storage space"],
    );

    let busy = mesh.clone();
    let calling = Options::new().on_emit(move |_: Emitted| Ok(count(&busy, 1).map(drop)?));
    assert_refused(count::with(&mesh, &calling, -1), Run, &["busy"]);
    assert_eq!(count(&mesh, 9).unwrap().to_scalar().unwrap(), 9);
}
