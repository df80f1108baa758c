//! Indexed stores and sums. A long sum of single precision goes through a table of doubles.

use super::Lowering;
use super::body::{Body, Reach};
use super::nest::{Loop, Nest};
use crate::placed::Node;
use crate::walk;
use axloom_core::kernel::{Effect, Role};
use axloom_core::plan::{Access, Buffer, BufferId, Site, Step};
use axloom_core::{Elementwise, ScatterOp};
use axloom_ir::Axis;

impl Lowering<'_> {
    pub(super) fn scatter(&mut self, node: &Node, axes: &[Axis], scatter_op: ScatterOp) {
        let (output, site) = (node.outputs[0], &node.site);
        let (base, table) = (self.buffer_of[node.inputs[0]], self.define(output, site));
        let (ty, domain) = (self.placed.ty(output), self.placed.domain_shape(node));
        // A routed sum was widened before its first round.
        let is_round = axes.iter().any(|axis| self.placed.pins.contains_key(axis));
        let dtype = if scatter_op == ScatterOp::Add && !is_round {
            walk::sum_dtype(ty, &domain)
        } else {
            ty.dtype
        };
        let is_widened = dtype != ty.dtype;
        if is_widened {
            let sums = Buffer { dtype, ..self.plan.buffers[table].clone() };
            self.buffer_of[output] = self.add_buffer(sums);
            self.convert(base, self.buffer_of[output], site);
        } else {
            self.steps.extend([Step::Share { from: base, to: table }, Step::Own(table)]);
        }
        let is_passed = |axis: &Axis| ty.shape.has(axis) && !axes.contains(axis);
        let nest =
            self.nest(node, |axis| if is_passed(axis) { Role::Parallel } else { Role::Serial });
        self.run(&nest, site, |expression, point| {
            let (operand, indices) = expression.table(output, axes, &node.inputs[1..], point);
            let value = expression.value(node.inputs[node.inputs.len() - 1], point);
            let value = expression.body.cast(value, dtype);
            Effect::Scatter { operand, indices, value, scatter_op }
        });
        if let (Some((axis, distance)), Some(Step::Kernel(launch))) =
            (self.placed.conflicts.get(&output), self.steps.last_mut())
        {
            let dim = nest.loops.iter().position(|own| own.axis == *axis);
            launch.conflicts = dim.filter(|&dim| !launch.uncut[dim]).map(|dim| (dim, *distance));
        }
        if is_widened {
            let sums = std::mem::replace(&mut self.buffer_of[output], table);
            self.convert(sums, table, site);
        }
    }

    /// Fills a new buffer with all that a device holds of another of its layout, halos included.
    fn convert(&mut self, source: BufferId, target: BufferId, site: &Site) {
        let Buffer { axes, layout, dtype, .. } = &self.plan.buffers[target];
        let loops = axes.iter().zip(&layout.shardings).map(|(axis, sharding)| Loop {
            axis: Axis::new(axis),
            sharding: sharding.clone(),
            role: Role::Parallel,
        });
        let (nest, mut body) = (Nest { loops: loops.collect(), unrolled: vec![] }, Body::default());
        let [from, to] = [source, target]
            .map(|buffer| body.operand(Access::whole(buffer, axes.len()), Reach::default()));
        let value = body.load(from, &[], self.plan.buffers[source].dtype);
        let value = body.apply(Elementwise::Cast(*dtype), &[value]);
        body.effects.push(Effect::Store { operand: to, value });
        self.launch(&nest, body, site);
    }
}
