//! Arguments, and the elements of tensors on the host.

use crate::case::{Case, Fill};
use axloom_core::{DType, HostTensor, Scalar};
use axloom_ir::Function;
use fastrand::Rng;

/// One for each parameter. Each depends on its port's name alone, so shrinking doesn't change it.
pub fn arguments(case: &Case, function: &Function) -> Vec<HostTensor> {
    let ports = function.params.iter().zip(&function.body.params);
    let arguments = ports.map(|(port, value)| {
        let ty = function.ty(*value);
        let mix = |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(u64::from(byte));
        let mut rng = Rng::with_seed(port.name.bytes().fold(case.seed, mix));
        let fill = case.fills.get(&port.name).copied().unwrap_or_default();
        let shape = port.axes.iter().filter_map(|(axis, _)| ty.shape.size(axis)).collect();
        let (part, mut bytes) = (ty.dtype.real(), Vec::new());
        while bytes.len() < ty.shape.elements() as usize * ty.dtype.bytes() {
            match part.integer_range() {
                Some(range) => {
                    bytes.extend(&integer(&mut rng, fill, range).to_le_bytes()[..part.bytes()]);
                }
                None => push_float(&mut bytes, part, float(&mut rng, fill)),
            }
        }
        HostTensor { dtype: ty.dtype, shape, bytes }
    });
    arguments.collect()
}

fn integer(rng: &mut Rng, fill: Fill, (least, most): (i128, i128)) -> i128 {
    match (fill, rng.u8(..4)) {
        (Fill::Between(low, high), _) => rng.i64(low..=high).into(),
        (Fill::Extreme, 0) => [least, most, least + 1, most - 1][rng.usize(..4)],
        (Fill::Extreme, 1 | 2) => rng.i128(least..=most),
        _ => rng.i128(least.max(-40)..=most.min(80)),
    }
}

fn float(rng: &mut Rng, fill: Fill) -> f64 {
    const EXTREMES: [f64; 7] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 3e9, -3e9, 1e19];
    match fill {
        Fill::Grid => f64::from(rng.i8(-8..=8)) / 4.0,
        Fill::Extreme if rng.u8(..5) == 0 => EXTREMES[rng.usize(..EXTREMES.len())],
        _ => 4.0 * rng.f64() - 2.0,
    }
}

fn push_float(bytes: &mut Vec<u8>, dtype: DType, value: f64) {
    bytes.extend(Scalar::float(dtype, value).to_bytes());
}

/// The elements of a float tensor, or the parts of a complex one's.
pub fn floats(tensor: &HostTensor) -> Vec<f64> {
    let part = tensor.dtype.real();
    tensor
        .bytes
        .chunks(part.bytes())
        .map(|bytes| Scalar::from_bytes(part, bytes).parts().0)
        .collect()
}

/// `tensor + step · direction`.
pub fn displaced(tensor: &HostTensor, direction: &[f64], step: f64) -> HostTensor {
    let mut bytes = Vec::new();
    for (value, along) in floats(tensor).into_iter().zip(direction) {
        push_float(&mut bytes, tensor.dtype.real(), value + step * along);
    }
    HostTensor { bytes, ..tensor.clone() }
}

/// The elements of an integer or a `bool` tensor.
pub fn integers(tensor: &HostTensor) -> Vec<i128> {
    let element = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, byte| bits << 8 | i128::from(*byte));
        let spare = if tensor.dtype.is_signed_integer() { 128 - 8 * bytes.len() } else { 0 };
        bits << spare >> spare
    };
    tensor.bytes.chunks(tensor.dtype.bytes()).map(element).collect()
}
