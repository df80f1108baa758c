//! Whole numbers that a float lies between, so that a clamped displacement makes a bounded index.

use super::Range;
use axloom_core::Elementwise::*;
use axloom_ir::{Op, TensorType};

/// Stands for infinity. It is past every integer dtype, so no cast keeps it.
const ENDLESS: i128 = 1 << 100;
/// Whole numbers up to this are exact in either float.
const EXACT: f64 = (1 << 24) as f64;

/// Only ops that never round outward have one.
pub(super) fn of(op: &Op, known: &[Option<&Range>], inputs: &[&TensorType]) -> Option<Range> {
    let input = |k: usize| known[k].map_or((-ENDLESS, ENDLESS), Range::bounds);
    let (lo, hi) = match op {
        Op::Const(value) => {
            let value = Some(value.parts().0).filter(|value| value.abs() <= EXACT)?;
            (value.floor() as i128, value.ceil() as i128)
        }
        Op::Map(Sign) => (-1, 1),
        Op::Map(Neg) => (-input(0).1, -input(0).0),
        Op::Map(Maximum) => (input(0).0.max(input(1).0), input(0).1.max(input(1).1)),
        Op::Map(Minimum) => (input(0).0.min(input(1).0), input(0).1.min(input(1).1)),
        Op::Map(Select) => (input(1).0.min(input(2).0), input(1).1.max(input(2).1)),
        Op::Map(Cast(_)) if inputs[0].dtype.is_float() => input(0),
        Op::Map(Floor | Ceil | Round) | Op::Broadcast(_) | Op::Rename(_) | Op::Shard(_) => input(0),
        // It may pad with zeros.
        Op::Window(_) => (input(0).0.min(0), input(0).1.max(0)),
        _ => return None,
    };
    ((lo, hi) != (-ENDLESS, ENDLESS)).then(|| Range::between(lo, hi))
}
