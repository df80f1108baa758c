//! The kernel of each kind of node whose output is stored.

use super::body::{Body, Reach};
use super::expression::{Expression, reduce_op};
use super::nest::{Loop, Nest};
use super::point::{Index, Point};
use super::{Draft, Lowering};
use crate::placed::{Kind, Node};
use axloom_core::kernel::{Effect, Role};
use axloom_core::plan::{Access, Buffer, BufferId, Exchange, Overlap, Pattern, Site, Step};
use axloom_core::{AxisSharding, DType, Elementwise, Layout, ReduceOp};
use axloom_ir::{Axis, Op};

impl Lowering<'_> {
    pub(super) fn launch(&mut self, nest: &Nest, body: Body, site: &Site) {
        let loops = nest.loops.iter().map(|own| (own.sharding.clone(), own.role)).collect();
        let draft = Draft { loops, body, site: site.clone(), recurrence: None };
        let launch = draft.finish(&self.plan, self.drafts.len()).1;
        self.drafts.push(draft);
        self.steps.push(Step::Kernel(launch));
    }

    /// Launches a kernel with the effect that `effect` gives at each of an iteration's points.
    pub(super) fn run(
        &mut self,
        nest: &Nest,
        site: &Site,
        mut effect: impl FnMut(&mut Expression, &Point) -> Effect,
    ) {
        let mut expression = Expression::new(self, nest.loops.len());
        for point in nest.points() {
            let effect = effect(&mut expression, &point);
            expression.body.effects.push(effect);
        }
        let body = expression.body;
        self.launch(nest, body, site);
    }

    pub(super) fn store(&mut self, node: &Node) {
        let (output, placed) = (node.outputs[0], self.placed);
        self.define_output(node);
        self.run(&self.nest(node, |_| Role::Parallel), &node.site, |expression, point| {
            let (value, mut target) = (expression.compute(node, point), point.clone());
            if let Kind::Op(Op::Merge { outer, inner, axis }) = &node.kind {
                target.set(
                    axis,
                    point.joined(outer, inner, placed.sharding(node.inputs[0], inner).size),
                );
            }
            Effect::Store { operand: expression.operand(output, &target), value }
        });
    }

    pub(super) fn reduce(&mut self, node: &Node, axes: &[Axis]) {
        self.define_output(node);
        let nest = self
            .nest(node, |axis| if axes.contains(axis) { Role::Reduced } else { Role::Parallel });
        self.run(&nest, &node.site, |expression, point| {
            let value = expression.fold(node, &point.across(&nest.unrolled_axes(true)));
            let operand = expression.operand(node.outputs[0], point);
            match nest.reduces() {
                true => Effect::Reduce { operand, value, reduce_op: reduce_op(node) },
                false => Effect::Store { operand, value },
            }
        });
    }

    pub(super) fn scan(&mut self, node: &Node, axis: &Axis, reduce_op: ReduceOp, reverse: bool) {
        let mut nest =
            self.nest(node, |own| if own == axis { Role::Reduced } else { Role::Parallel });
        let sharding = self.placed.sharding(node.outputs[0], axis);
        let starts = (!sharding.is_whole()).then(|| {
            let blocks = AxisSharding::over(
                self.plan.mesh.extent(&sharding.mesh) as u64,
                sharding.mesh.clone(),
            );
            nest.loops.insert(
                0,
                Loop { axis: Axis::new("'block"), sharding: blocks, role: Role::Parallel },
            );
            self.scan_starts(node, axis, &nest, reduce_op, reverse)
        });
        self.define_output(node);
        let dtype = self.placed.ty(node.outputs[0]).dtype;
        self.run(&nest, &node.site, |expression, point| {
            let start = starts.as_ref().map(|starts| {
                let operand = expression.body.operand(starts.access(point), Reach::default());
                let start = expression.body.load(operand, &[], starts.dtype);
                expression.body.cast(start, dtype)
            });
            let value = expression.value(node.inputs[0], point);
            Effect::Scan {
                operand: expression.operand(node.outputs[0], point),
                value,
                start,
                reduce_op,
                reverse,
            }
        });
    }

    /// For each block of a split scan, the total of the blocks before it. The outermost loop of `nest`
    /// is over the blocks.
    fn scan_starts(
        &mut self,
        node: &Node,
        axis: &Axis,
        nest: &Nest,
        reduce_op: ReduceOp,
        reverse: bool,
    ) -> PerBlock {
        let (block, dtype) = (&nest.loops[0], self.placed.ty(node.outputs[0]).dtype);
        // A block's product may leave the range of `f32`, though no running product does.
        let dtype = if reduce_op == ReduceOp::Product { dtype.widened() } else { dtype };
        let totals = self.per_block(node, axis, block, dtype, "block totals");
        self.run(nest, &node.site, |expression, point| {
            let value = expression.value(node.inputs[0], point);
            let value = expression.body.cast(value, dtype);
            let operand = expression.body.operand(totals.access(point), Reach::default());
            Effect::Reduce { operand, value, reduce_op }
        });

        self.plan.exchanges.push(Exchange {
            buffer: totals.buffer,
            pattern: Pattern::AllGather,
            mesh: block.sharding.mesh.clone(),
            site: node.site.clone(),
            reason: format!(
                "`{}` needs the totals of the other blocks along `{}`",
                reduce_op.running_name(),
                self.placed.alias(node.outputs[0], axis).written()
            ),
            seconds: 0.0,
            overlap: Overlap::default(),
        });
        let exchange = Some(self.plan.exchanges.len() - 1);
        let starts = self.per_block(node, axis, block, dtype, "block starts");
        // The scanned axis now runs over all the blocks.
        let mut nest = nest.clone();
        let scanned = nest.loops.iter_mut().filter(|own| own.axis == *axis);
        scanned.for_each(|own| own.sharding = AxisSharding::whole(block.sharding.size));
        self.run(&nest, &node.site, |expression, point| {
            let body = &mut expression.body;
            let mut theirs = point.clone();
            theirs.set(&block.axis, point.at(axis).clone());
            let access = Access { exchange, ..totals.access(&theirs) };
            let operand = body.operand(access, Reach { cuts_rows: true, may_be_absent: false });
            let total = body.load(operand, &[], dtype);
            let [own, other] =
                [Index::along(0), point.at(axis).clone()].map(|i| body.position(&i, DType::I32));
            let is_before =
                body.apply(Elementwise::Lt, &if reverse { [own, other] } else { [other, own] });
            let nothing = body.constant(reduce_op.identity(dtype));
            let value = body.apply(Elementwise::Select, &[is_before, total, nothing]);
            let operand = body.operand(starts.access(point), Reach::default());
            Effect::Reduce { operand, value, reduce_op }
        });
        starts
    }

    fn per_block(
        &mut self,
        node: &Node,
        scanned: &Axis,
        block: &Loop,
        dtype: DType,
        label: &str,
    ) -> PerBlock {
        let output = node.outputs[0];
        let others = self.placed.placement(output).order.iter().filter(|axis| *axis != scanned);
        let shardings = others.clone().map(|axis| self.placed.sharding(output, axis));
        let shardings = std::iter::once(block.sharding.clone()).chain(shardings).collect();
        let axes: Vec<Axis> = std::iter::once(&block.axis).chain(others).cloned().collect();
        let buffer = self.add_buffer(Buffer {
            label: format!("{label} at {}", node.site),
            dtype,
            axes: axes.iter().map(ToString::to_string).collect(),
            layout: Layout { shardings, partial: None },
        });
        PerBlock { buffer, dtype, axes }
    }
}

/// A scan's tensor with one element for each block in place of the scanned axis.
struct PerBlock {
    buffer: BufferId,
    dtype: DType,
    axes: Vec<Axis>,
}

impl PerBlock {
    fn access(&self, point: &Point) -> Access {
        Access::read(self.buffer, self.axes.iter().map(|axis| point.at(axis).coord(false)))
    }
}
