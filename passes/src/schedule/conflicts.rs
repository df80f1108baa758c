//! Finds how far apart two additions to one element can be, so that threads may share a scatter.

use crate::placed::{Kind, Placed};
use crate::ranges::Range;
use crate::walk::PerValue;
use axloom_core::ScatterOp;
use axloom_ir::{Axis, Op, Value};

pub fn find_conflicts(placed: &mut Placed) {
    let mut ranges = PerValue::<Option<Range>>::new(placed.tensors.len(), None);
    let mut found = Vec::new();
    for node in placed.body.all_nodes().into_iter().filter(|node| node.blocks.is_empty()) {
        let output = node.outputs[0];
        ranges[output] = match &node.kind {
            Kind::Op(Op::Scatter { axes, scatter_op: ScatterOp::Add }) => {
                let along = |(axis, &index): (&Axis, &Value)| {
                    ranges[index].as_ref()?.conflicts(placed.ty(output).shape.size(axis)?)
                };
                // Slabs along the outermost axis have the longest runs of memory.
                let depth = |(axis, _): &(&Axis, &Value)| {
                    placed.placement(output).order.iter().position(|own| own == *axis)
                };
                let mut indices = Vec::from_iter(axes.iter().zip(&node.inputs[1..]));
                indices.sort_by_key(depth);
                found.extend(indices.into_iter().find_map(along).map(|it| (output, it)));
                None
            }
            Kind::Op(op) => {
                let known = Vec::from_iter(node.inputs.iter().map(|&it| ranges[it].as_ref()));
                Range::of(op, &known, &placed.input_types(node), placed.ty(output))
            }
            Kind::Generate | Kind::Move(_) => ranges[node.inputs[0]].clone(),
            Kind::Transform(_) | Kind::Grouped { .. } => None,
        };
    }
    placed.conflicts = found.into_iter().collect();
}
