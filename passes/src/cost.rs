//! The model of one device, in seconds.

use axloom_core::{DType, Elementwise};
use axloom_dsl::ir::Op;

/// For each byte that a pass reads or writes.
pub const BYTE: f64 = 1e-10;
/// For one simple operation on one element, in vectorised code.
pub const OPERATION: f64 = 4e-11;
/// For one multiply-add in a matrix product.
pub const MULTIPLY_ADD: f64 = 3e-11;
/// For starting any step.
pub const STEP: f64 = 1e-7;

/// Whole axes of at most this size are unrolled into a kernel's body.
pub const SHORT_AXIS: u64 = 4;

/// How many simple operations an op spends on each point of its domain.
pub fn work(op: &Op, dtype: DType) -> u32 {
    match op {
        Op::Map(op) => elementwise_work(*op, dtype),
        Op::Check(_) | Op::Contract(_) => 2,
        Op::Iota { .. } | Op::Reduce { .. } => 1,
        Op::Scan { .. } => 8,
        Op::Gather(_) => 12,
        Op::Scatter { .. } => 24,
        Op::Fft { len, .. } => 4 * (len.max(&1).ilog2() + 1),
        _ => 0,
    }
}

pub fn elementwise_work(op: Elementwise, dtype: DType) -> u32 {
    use Elementwise::*;
    let real = match op {
        Threefry(_) => 40,
        Pow | ErfInv => 40,
        Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Sech2 | Erf => 20,
        Div | Sqrt | Rsqrt | Rem | RemEuclid => 4,
        _ => 1,
    };
    if dtype.is_complex() { 3 * real } else { real }
}
