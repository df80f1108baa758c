//! Keeps the backward pass of a loop from comparing two roundings of one value.
//!
//! The planner may place or regroup a sum differently when the backward pass works it out again, and
//! its last bits then differ. That is harmless until it is compared with a stored copy of its own
//! elements, as in `s == max(s, x)`. So such a copy is worked out again too, or else the sum is not.

use crate::Builder;
use crate::Library;
use crate::{Node, Op, Shape, TripCount, Value};
use axloom_core::Elementwise::*;
use axloom_core::ReduceOp;
use axloom_core::ScatterOp;
use std::collections::HashSet;

type Values = HashSet<Value>;

/// A sum of at most this many terms is unrolled, in one order wherever it is computed.
const SHORT_SUM: u64 = 4;

/// A node of one step of a loop. What holds for a node in its blocks holds for it.
struct StepNode<'n> {
    node: &'n Node,
    reads: Vec<Value>,
    /// Whether an operand's last bit may change its result by much.
    decides: bool,
    /// Whether two computations of it may round differently.
    drifts: bool,
}

impl<'n> StepNode<'n> {
    fn new(build: &Builder, node: &'n Node) -> StepNode<'n> {
        let mut entry = StepNode { node, reads: Vec::new(), decides: false, drifts: false };
        let mut waiting = vec![node];
        while let Some(node) = waiting.pop() {
            entry.reads.extend(&node.inputs);
            for block in &node.blocks {
                entry.reads.extend(&block.results);
                waiting.extend(&block.nodes);
            }
            if node.inputs.first().is_some_and(|&first| build.dtype(first).is_inexact()) {
                entry.decides |= decides(&node.op);
                // An addition may be done on the partial sums of several devices. A power's method
                // depends on whether its kernel knows the exponent.
                entry.drifts |= is_sum(&node.op) || matches!(node.op, Op::Map(Add | Sub | Pow));
            }
        }
        entry
    }

    fn defines_any(&self, values: &Values) -> bool {
        self.node.outputs.iter().any(|output| values.contains(output))
    }

    fn reads_any(&self, values: &Values) -> bool {
        self.reads.iter().any(|read| values.contains(read))
    }
}

/// Whether an op on floats has a jump, a kink or an end to its domain.
fn decides(op: &Op) -> bool {
    match op {
        Op::Map(Eq | Ne | Lt | Le | Floor | Ceil | Round | Sign | Rem | RemEuclid) => true,
        Op::Map(Abs | Maximum | Minimum | Sqrt | Rsqrt | Log | Log1p) => true,
        Op::Map(Cast(to)) => !to.is_inexact(),
        Op::Reduce { reduce_op, .. } => matches!(reduce_op, ReduceOp::Max | ReduceOp::Min),
        Op::Map(
            Trunc | Cbrt | Log2 | Log10 | Asin | Acos | Acosh | Atanh | Atan2 | ErfInv | Lgamma
            | Bitcast(_),
        ) => true,
        Op::Scan { reduce_op, .. } => matches!(reduce_op, ReduceOp::Max | ReduceOp::Min),
        Op::Scatter { scatter_op, .. } => scatter_op.is_extreme(),
        Op::Library(op) => matches!(op, Library::Sort(_)),
        _ => false,
    }
}

/// Whether the planner chooses the order of an op's arithmetic.
fn is_sum(op: &Op) -> bool {
    match op {
        Op::Reduce { reduce_op, .. } => matches!(reduce_op, ReduceOp::Sum | ReduceOp::Product),
        Op::Library(op) => op.is_linear_in(0),
        Op::Scan { reduce_op: ReduceOp::Sum | ReduceOp::Product, .. }
        | Op::Scatter { scatter_op: ScatterOp::Add, .. } => true,
        _ => false,
    }
}

/// Whether a node is an FFT or a product of matrices. Any other may copy its operand's elements:
/// even a sum does, if a mask leaves it one term.
fn mixes(build: &Builder, node: &Node) -> bool {
    let has_own_axis =
        |this: Value, other: Value| build.shape(this).names().any(|axis| !build.has(other, axis));
    match (node.op.as_product(), &node.inputs[..]) {
        (Some(_), &[a, b]) => has_own_axis(a, b) && has_own_axis(b, a),
        _ => node.op.as_fft().is_some(),
    }
}

/// `found`, and all that it is computed from by the nodes that `passes` admits.
fn upstream(step: &[StepNode], mut found: Values, passes: impl Fn(&StepNode) -> bool) -> Values {
    for entry in step.iter().rev() {
        if entry.defines_any(&found) && passes(entry) {
            found.extend(&entry.reads);
        }
    }
    found
}

/// `found`, and all that is computed from it by the nodes that `passes` admits.
fn downstream(step: &[StepNode], mut found: Values, passes: impl Fn(&StepNode) -> bool) -> Values {
    for entry in step {
        if entry.reads_any(&found) && passes(entry) {
            found.extend(&entry.node.outputs);
        }
    }
    found
}

fn reads(step: &[StepNode], is_chosen: impl Fn(&StepNode) -> bool) -> Values {
    step.iter().filter(|entry| is_chosen(entry)).flat_map(|it| it.reads.clone()).collect()
}

fn outputs(step: &[StepNode], is_chosen: impl Fn(&StepNode) -> bool) -> Values {
    step.iter().filter(|entry| is_chosen(entry)).flat_map(|it| it.node.outputs.clone()).collect()
}

/// Takes out of `stored` each value that a decision would hold against its own recomputed source.
/// `nodes` are a replayed step and then its backward pass, which gives `results`.
pub fn forget_stale<'n>(
    build: &Builder,
    nodes: impl Iterator<Item = &'n Node>,
    results: &[Value],
    stored: &mut Values,
) {
    let step = &nodes.map(|node| StepNode::new(build, node)).collect::<Vec<_>>();
    loop {
        let is_redone = |it: &StepNode| !it.defines_any(stored);
        let may_copy = |it: &StepNode| is_redone(it) || !mixes(build, it.node);
        let live = upstream(step, results.iter().copied().collect(), is_redone);
        let decides = |it: &StepNode| it.decides && is_redone(it) && it.defines_any(&live);
        let compared = upstream(step, reads(step, decides), is_redone);

        let mut copies =
            outputs(step, |it| !is_redone(it) && may_copy(it) && it.defines_any(&compared));
        copies.retain(|&copy| build.dtype(copy).is_inexact());
        let copied = upstream(step, copies.clone(), may_copy);
        let sources = outputs(step, |it| {
            it.drifts && is_redone(it) && it.defines_any(&copied) && it.defines_any(&compared)
        });
        let echoes = &downstream(step, sources.clone(), may_copy) & &copies;

        let [fresh, stale] = [sources, echoes.clone()].map(|it| downstream(step, it, is_redone));
        let clashing =
            reads(step, |it| decides(it) && it.reads_any(&fresh) && it.reads_any(&stale));
        let forgotten = &upstream(step, clashing, is_redone) & &echoes;
        if forgotten.is_empty() {
            return;
        }
        // The outputs of a node are stored together, or not at all.
        *stored = &*stored - &outputs(step, |it| it.defines_any(&forgotten));
    }
}

/// Takes out of a loop the sums that are the same in each step, and that it compares with what it
/// carries, since that may hold an earlier step's copy of them. They must run before the loop.
pub fn hoist_compared_sums(build: &Builder, node: &mut Node) -> Vec<Node> {
    let (Op::Loop(TripCount::Fixed(2..)), [body]) = (&node.op, &mut node.blocks[..]) else {
        return Vec::new();
    };
    let entry = |node| {
        let mut entry = StepNode::new(build, node);
        // A node can't leave without its mask.
        entry.reads.extend(node.outputs.first().and_then(|&output| build.attributes(output).mask));
        entry
    };
    let step = &body.nodes.iter().map(entry).collect::<Vec<_>>();
    let mut varying = outputs(step, |it| !it.node.blocks.is_empty());
    varying.extend(&body.params);
    let varying = downstream(step, varying, |_| true);
    let is_fixed = |it: &StepNode| !it.defines_any(&varying);

    let carried = body.params.iter().filter(|&&param| build.dtype(param).is_inexact());
    let carried = downstream(step, carried.copied().collect(), |_| true);
    let compared = reads(step, |it| it.decides && it.reads_any(&carried));
    let compared = upstream(step, compared, |it| !mixes(build, it.node));

    let sums = outputs(step, |it| it.drifts && is_fixed(it) && is_long_sum(build, it.node));
    // An addition of sums may be regrouped with them. One that adds axes would take more memory.
    let sums = downstream(step, sums, |it| {
        let is_whole = |&input: &Value| build.shape(input) == build.shape(it.node.outputs[0]);
        matches!(it.node.op, Op::Map(Add | Sub))
            && is_fixed(it)
            && it.node.inputs.iter().any(is_whole)
    });
    let leaving = upstream(step, &sums & &compared, |_| true);
    body.nodes.extract_if(.., |node| node.outputs.iter().any(|it| leaving.contains(it))).collect()
}

fn is_long_sum(build: &Builder, node: &Node) -> bool {
    let Some(axes) = node.op.reduced_axes() else { return is_sum(&node.op) };
    let all = node.inputs.iter().flat_map(|&input| build.function.ty(input).shape.axes());
    let summed: Shape = all.filter(|(axis, _)| axes.contains(axis)).cloned().collect();
    is_sum(&node.op) && summed.elements() > SHORT_SUM
}
