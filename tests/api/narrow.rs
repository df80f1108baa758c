//! Narrow dtypes, as Rust's own types and those of `half`.

use crate::mesh;
use axloom::half::{bf16, f16};
use axloom::ndarray::array;
use axloom::{Array, Safetensors};

axloom::program! {
    mesh a, b;

    const SIGNS: f32[x] = [1, -1, 1];

    struct Quantized { w: i8[x, y], scale: bf16[y] }

    #[axis_resources(x = a, y = b)]
    #[aot(mesh(a = 2, b = 3), sizes(y = 2))]
    pub fn apply(layer: Quantized, v: f16[x], bias: bf16[]) -> (out: bf16[y], signs: u8[]) {
        let out = dot(layer.w as f32, v as f32 * SIGNS, x) as bf16 * layer.scale + bias;
        (out, sum((out < 0.0) as u8, y))
    }
}

#[test]
fn narrow_arrays_go_through_a_file_and_a_call() {
    let (mesh, path) = (mesh(), tempfile::NamedTempFile::new().unwrap());
    let saved = Quantized {
        w: Array::from_ndarray(&mesh, "x, y", &array![[127, -128], [3, 4], [-5, 6]]).unwrap(),
        scale: Array::from_ndarray(&mesh, "y", &[0.5, 2.0].map(bf16::from_f32)).unwrap(),
    };
    Safetensors::save(&path, &[("", &saved)]).unwrap();
    let layer = Safetensors::open(&path).unwrap().load(&mesh, "", "x @ a, y @ b").unwrap();
    let v = Array::from_ndarray(&mesh, "x @ a", &[1.0, 2.0, 3.0].map(f16::from_f32)).unwrap();
    let (out, signs) = apply(&mesh, &layer, &v, bf16::ONE).unwrap();
    assert_eq!(out.to_ndarray().unwrap(), array![54.0, -235.0].mapv(bf16::from_f32).into_dyn());
    assert_eq!(signs.to_scalar().unwrap(), 1u8);
}
