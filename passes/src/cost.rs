//! How much arithmetic each op takes. A [`crate::Target`] turns that into seconds.

use axloom_core::{DType, Elementwise};
use axloom_ir::{Library, Op};

/// Whole axes of at most this size are unrolled into a kernel's body.
pub const SHORT_AXIS: u64 = 4;

/// How many simple operations a kernel spends on each point of an op.
pub fn work(op: &Op, dtype: DType) -> u32 {
    match op {
        Op::Map(op) => elementwise_work(*op, dtype),
        Op::Check(_) | Op::Library(Library::Product(_)) => 2,
        Op::Iota { .. } | Op::Reduce { .. } => 1,
        Op::Scan { .. } => 8,
        Op::Gather(_) => 12,
        Op::Scatter { .. } => 24,
        _ => 0,
    }
}

pub fn elementwise_work(op: Elementwise, dtype: DType) -> u32 {
    if dtype.is_complex() { 3 * op.work() } else { op.work() }
}
