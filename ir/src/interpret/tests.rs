//! The interpreter against definitions and published values. The acceptance cases hold it to NumPy.

use super::arithmetic::{Number, apply};
use super::tensor::Tensor;
use super::*;
use crate::{Axis, TensorType};
use axloom_core::plan::FftKind;
use axloom_core::{DType, Elementwise};
use num_complex::Complex64;

fn line(dtype: DType, size: u64) -> TensorType {
    TensorType { dtype, shape: [(Axis::new("x"), size)].into_iter().collect() }
}

#[test]
fn transforms_of_every_length_match_the_defining_sum() {
    for len in 1..=40usize {
        let ty = line(DType::Cf64, len as u64);
        let signal = |j: usize| Complex64::new((j * j % 7) as f64, 1.0 / (1 + j) as f64);
        let (mut input, mut out) = (Tensor::zeros(&ty).unwrap(), Tensor::zeros(&ty).unwrap());
        (0..len).for_each(|j| input.set(j, Number::Complex(signal(j))));
        dft::transform(FftKind::Forward, &Axis::new("x"), len as u64, &input, &mut out).unwrap();
        for k in 0..len {
            let angle = |j: usize| -std::f64::consts::TAU * (j * k % len) as f64 / len as f64;
            let sum: Complex64 = (0..len).map(|j| signal(j) * Complex64::cis(angle(j))).sum();
            assert!((out.get(k).complex() - sum).norm() < 1e-12, "mode {k} of {len}");
        }
    }
}

#[test]
fn threefry_gives_the_known_answer_of_random123() {
    let words = [0x1319_8a2e, 0x0370_7344, 0x243f_6a88, 0x85a3_08d3].map(Number::Int);
    let output = [0, 1].map(|word| apply(Elementwise::Threefry(word), DType::U32, &words).int());
    assert_eq!(output, [0xc492_3a9c, 0x483d_f7a0]);
}

#[test]
fn the_inverse_of_erf_holds_out_to_the_last_float_below_one() {
    let inverse = |y| apply(Elementwise::ErfInv, DType::F64, &[Number::Float(y)]).complex().re;
    for y in [0.0, 1e-300, -1e-9, 0.3, -0.49] {
        assert!((libm::erf(inverse(y)) - y).abs() <= 1e-15 * f64::abs(y), "{y}");
    }
    for tail in (1..=53).map(|bits| 0.5f64.powi(bits)) {
        assert!((libm::erfc(inverse(1.0 - tail)) / tail - 1.0).abs() < 1e-13, "{tail}");
    }
    assert_eq!(inverse(-1.0), f64::NEG_INFINITY);
}

#[test]
fn integers_wrap_as_rust_does() {
    let compute = |op, dtype, a: i128, b: i128| {
        let mut out = Tensor::zeros(&TensorType::scalar(dtype)).unwrap();
        out.set(0, apply(op, dtype, &[Number::Int(a), Number::Int(b)]));
        out.get(0).int()
    };
    assert_eq!(compute(Elementwise::Div, DType::I32, i32::MIN.into(), -1), i32::MIN.into());
    assert_eq!(compute(Elementwise::Pow, DType::U64, 5, 99), 5u64.wrapping_pow(99).into());
    assert_eq!(compute(Elementwise::Shl, DType::I32, 3, -1), 3i32.wrapping_shl(31).into());
    assert_eq!(compute(Elementwise::Shr, DType::I64, -8, 65), -4);
}

#[test]
fn a_tensor_that_cannot_fit_is_refused() {
    let refusal = Tensor::zeros(&line(DType::F32, 1 << 44)).err().unwrap();
    assert!(refusal.contains("f32[x: 17592186044416]"), "{refusal}");
}

#[test]
fn a_value_that_a_loop_captures_lasts_until_the_loop_ends() {
    let node = |op, inputs: &[u32], output, blocks| Node {
        op,
        inputs: inputs.iter().copied().map(Value).collect(),
        outputs: [Value(output)].into(),
        blocks,
        site: Default::default(),
    };
    let add = node(Op::Map(Elementwise::Add), &[2, 0], 3, vec![]);
    let body = Block { params: vec![Value(2)], nodes: vec![add], results: vec![Value(3)] };
    let nodes = vec![
        node(Op::Map(Elementwise::Neg), &[0], 1, vec![]),
        node(Op::Loop(TripCount::Fixed(2)), &[1], 4, vec![body]),
    ];
    let lifetimes =
        Lifetimes::of(&Block { params: vec![Value(0)], nodes, results: vec![Value(4)] });
    assert_eq!(lifetimes.nodes[0].ending, []);
    assert_eq!(lifetimes.nodes[1].ending, [Value(1), Value(0)]);
    assert_eq!(lifetimes.nodes[1].blocks[0].nodes[0].ending, [Value(2)]);
}
