//! The time that gathers and scatters wait for memory, if data put their indices anywhere in a large table.
//!
//! A plan's steps don't show which indices stay near each other, so this looks at the program.

use crate::placement::Solution;
use crate::rewrite::Form;
use crate::{Target, ranges, walk};
use axloom_core::AxisSharding;
use axloom_ir::{Axis, Node, Op};

pub fn seconds(form: &Form, solution: &Solution, target: &Target) -> f64 {
    let (function, ranges) = (&form.function, ranges::analyse(&form.function));
    let extent = |it: &AxisSharding| it.size.div_ceil(function.mesh.extent(&it.mesh) as u64) as f64;
    let of = |&(node, runs): &(&Node, f64)| {
        let (Op::Gather(axes) | Op::Scatter { axes, .. }) = &node.op else { return None };
        let ((_, strategy), table) =
            (solution.choice[node.outputs[0]].as_ref()?, function.ty(node.inputs[0]));
        let is_anywhere = |(axis, &index): (&Axis, _)| {
            let size = table.shape.size(axis).unwrap_or(0);
            !ranges[index].as_ref().is_some_and(|it: &ranges::Range| it.is_orderly(size))
        };
        // An index that has the table's other axes goes through it row by row.
        let is_passed = |axis: &Axis| table.shape.has(axis) && !axes.contains(axis);
        let by_rows = node.inputs[1..=axes.len()]
            .iter()
            .any(|&it| function.ty(it).shape.names().any(is_passed));
        (!by_rows && axes.iter().zip(&node.inputs[1..]).any(is_anywhere)).then_some(())?;
        let domain = walk::domain_shape(
            &node.op,
            &walk::input_types(function, node),
            function.ty(node.outputs[0]),
        );
        let picks: f64 = domain
            .names()
            .zip(&strategy.domain)
            .filter(|it| !is_passed(it.0))
            .map(|it| extent(it.1))
            .product();
        let held = solution.layouts.elements(strategy.inputs[0]) * table.dtype.bytes() as f64;
        Some(
            runs * picks * (held / target.cache_bytes as f64).log2().max(0.0) * target.miss_seconds,
        )
    };
    walk::nodes(function).iter().filter_map(of).sum()
}
