//! One model under three placements.

#[path = "../../../examples/common/checkpoint.rs"]
mod checkpoint;

use super::{assert_near, mesh, sized};
use axloom::{Array, Mesh, Safetensors};
use std::ops::Range;

axloom::program! {
    include "examples/programs/train_gpt.axl";
}

type State = (Gpt, Gpt, Gpt);

fn untrained(mesh: &Mesh) -> State {
    let model =
        [("layer", 2), ("d", 16), ("head", 3), ("e", 4), ("f", 20), ("t", 8), ("vocab", 11)];
    initial::with(mesh, &sized(&model), 0).unwrap()
}

/// The loss at each step, and the state after the last, under one of the three placements.
fn train(mesh: &Mesh, placement: usize, state: State, steps: Range<i32>) -> (Vec<f32>, State) {
    let learn = [data_parallel, tensor_parallel, fully_sharded][placement];
    let text = Vec::from_iter((0..77).map(|byte| byte * byte % 11));
    let text = Array::from_ndarray(mesh, "byte", &text).unwrap();
    let ((mut p, mut m, mut v), mut losses) = (state, Vec::new());
    for step in steps {
        let batch = sized(&[("batch", 6), ("t", 8)]);
        let (tokens, next) = passages::with(mesh, &batch, &text, step as u64).unwrap();
        let loss;
        (loss, p, m, v) = learn(mesh, p, m, v, step, &tokens, &next).unwrap();
        losses.push(loss.to_scalar().unwrap());
    }
    (losses, (p, m, v))
}

#[test]
fn the_three_placements_and_a_resumed_run_give_the_same_falling_loss() {
    let mesh = mesh(2, 2);
    let [data, tensor, sharded] = [0, 1, 2].map(|it| train(&mesh, it, untrained(&mesh), 0..30).0);
    // An untrained model guesses evenly.
    assert_near(data[0], 11f64.ln(), 0.1);
    assert!(data[29] < 0.7 * data[0], "{data:?}");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.safetensors");
    let (mut resumed, (p, m, v)) = train(&mesh, 2, untrained(&mesh), 0..10);
    Safetensors::save(&path, &[("p", &p), ("m", &m), ("v", &v)]).unwrap();
    let load = |name| checkpoint::load(&Safetensors::open(&path).unwrap(), &mesh, name).unwrap();
    resumed.extend(train(&mesh, 1, (load("p"), load("m"), load("v")), 10..30).0);

    for curve in [tensor, sharded, resumed] {
        curve.iter().zip(&data).for_each(|(&got, &expected)| assert_near(got, expected, 1e-4));
    }
}

#[test]
fn a_checkpoint_with_flat_names_still_loads() {
    let (mesh, path) = (mesh(2, 1), tempfile::NamedTempFile::new().unwrap());
    let (Gpt { embed, place, layers }, ..) = untrained(&mesh);
    Safetensors::save(
        &path,
        &[
            ("p.embed", &embed),
            ("p.place", &place),
            ("p.qkv", &layers.qkv),
            ("p.out", &layers.out),
            ("p.up", &layers.up),
            ("p.down", &layers.down),
        ],
    )
    .unwrap();
    let loaded = checkpoint::load(&Safetensors::open(&path).unwrap(), &mesh, "p").unwrap().layers;
    for (got, saved) in
        [(loaded.qkv, layers.qkv), (loaded.up, layers.up), (loaded.down, layers.down)]
    {
        assert_eq!(got.to_ndarray().unwrap(), saved.to_ndarray().unwrap());
    }
}

#[test]
fn fsdp_on_8_devices_peaks_under_a_third_of_data_parallel() {
    let model = [("layer", 12), ("d", 512), ("head", 8), ("e", 64), ("f", 2048), ("part", 3)];
    let options = sized(&model).size("vocab", 256).size("t", 32).size("batch", 8);
    let [whole, sharded] = [data_parallel::explain, fully_sharded::explain]
        .map(|explain| explain(&mesh(2, 4), &options).unwrap().stats().peak_bytes());
    assert!(3 * sharded < whole, "{sharded} bytes, against {whole}");
}
