//! Values that come from positions and constants alone. They have no placement: each device
//! computes what it needs of them, where it needs it.

use crate::walk::{self, PerValue};
use crate::{cost, window};
use axloom_ir::{Function, Op};

/// Beyond this many operations for each element, a value is worth placing like any other.
const MOST_WORK: u32 = 400;

/// For each such value, the operations that one element takes.
pub fn generated_work(function: &Function) -> PerValue<Option<u32>> {
    let mut work = PerValue::new(function.values.len(), None);
    for (node, _) in walk::nodes(function) {
        let is_pointwise = match &node.op {
            Op::Const(_) | Op::Iota { .. } | Op::Map(_) | Op::Check(_) => true,
            Op::Broadcast(_) | Op::Rename(_) | Op::Split { .. } => true,
            Op::Window(reads) => window::all_inside(reads, &function.ty(node.inputs[0]).shape),
            _ => false,
        };
        let below: Option<u32> = node.inputs.iter().map(|&input| work[input]).sum();
        if let Some(below) = below.filter(|_| is_pointwise) {
            let output = node.outputs[0];
            let own = cost::work(&node.op, function.ty(output).dtype);
            let total = below + own.max(u32::from(!node.inputs.is_empty()));
            work[output] = (total <= MOST_WORK).then_some(total);
        }
    }
    work
}
