//! The transposes of the linear ops, which are all that a backward pass has to know.

use super::reverse::Backward;
use crate::diagnostic::{Result, bail};
use crate::library::Fft;
use crate::{Axes, Axis, Builder, Node, Op, Reindex, Shape, TensorType, Value, index_dtype};
use axloom_core::Elementwise::{self, *};
use axloom_core::{ReduceOp, ScatterOp};

impl Backward<'_> {
    /// Passes the cotangent of a node's output on to input `k`, in which the node is linear.
    pub fn transpose(&mut self, node: &Node, k: usize) -> Result<()> {
        let (input, g) = (node.inputs[k], self.cotangents[&node.outputs[0]]);
        if let Op::Gather(axes) = &node.op {
            // Adding in place saves a pass over the table, in each step of a loop over layers.
            let running = self.cotangent_or_zeros(input)?;
            let total = self.build.scatter(running, axes, &node.inputs[1..], g, ScatterOp::Add)?;
            self.cotangents.insert(input, total);
            return Ok(());
        }
        let part = transposed(self.build, node, k, g)?;
        self.accumulate(input, part)
    }

    /// Transposes as one the chain of transforms that ends `nodes`, if it has several links, and gives
    /// their number.
    pub fn transpose_ffts(&mut self, nodes: &[Node]) -> Result<Option<usize>> {
        let output = nodes[nodes.len() - 1].outputs[0];
        let (mut chain, mut input) = (Vec::<&Fft>::new(), output);
        for node in nodes.iter().rev() {
            let Some(fft) = node.op.as_fft().filter(|fft| !fft.kind.is_trig()) else { break };
            let is_shared = input != output
                && (self.cotangents.contains_key(&input) || self.sources.contains(&input));
            let fits =
                chain.iter().all(|it| it.axis != fft.axis && it.is_forward() == fft.is_forward());
            if node.outputs[0] != input
                || is_shared
                || !fits
                || !self.active.contains(&node.inputs[0])
            {
                break;
            }
            chain.push(fft);
            input = node.inputs[0];
        }
        if chain.len() < 2 {
            return Ok(None);
        }
        let part = Fft::joint_transpose(&chain, self.build, self.cotangents[&output])?;
        self.accumulate(input, part).map(|()| Some(chain.len()))
    }
}

/// What `g` adds to the cotangent of input `k`. It may have more axes than that, or fewer.
fn transposed(build: &mut Builder, node: &Node, k: usize, g: Value) -> Result<Value> {
    let input = node.inputs[k];
    match &node.op {
        Op::Map(op) => map(build, *op, &node.inputs, k, g),
        Op::Library(member) => member.transpose(build, node, k, g),
        Op::Broadcast(_) | Op::Shard(_) | Op::Reduce { reduce_op: ReduceOp::Sum, .. } => Ok(g),
        Op::Rename(pairs) => {
            build.rename(g, pairs.iter().map(|(from, to)| (to.clone(), from.clone())).collect())
        }
        Op::Window(reads) => window(build, &build.shape(input), reads, g),
        Op::Split { axis, outer, inner } => build.emit(
            Op::Merge { outer: outer.0.clone(), inner: inner.0.clone(), axis: axis.clone() },
            &[g],
        ),
        Op::Merge { outer, inner, axis } => {
            let [outer, inner] = [outer, inner].map(|part| (part.clone(), build.size(input, part)));
            build.emit(Op::Split { axis: axis.clone(), outer, inner }, &[g])
        }
        Op::Scan { axis, reduce_op, reverse } => build
            .emit(Op::Scan { axis: axis.clone(), reduce_op: *reduce_op, reverse: !reverse }, &[g]),
        Op::Scatter { axes, scatter_op } => {
            let (table, indices) = (node.inputs[0], &node.inputs[1..node.inputs.len() - 1]);
            match (k, *scatter_op == ScatterOp::Add) {
                (0, true) => Ok(g),
                (0, false) => {
                    let zero = build.int(build.dtype(g), 0)?;
                    build.scatter(g, axes, indices, zero, ScatterOp::Store)
                }
                (_, true) => build.gather(g, axes, indices),
                (_, false) => {
                    let read = build.gather(g, axes, indices)?;
                    only_the_kept(build, table, axes, indices, read)
                }
            }
        }
        other => bail!("{other:?} has no transpose"),
    }
}

fn map(
    build: &mut Builder,
    op: Elementwise,
    inputs: &[Value],
    k: usize,
    g: Value,
) -> Result<Value> {
    match (op, k) {
        (Real | Cast(_) | Add, _) | (Sub | Complex, 0) => Ok(g),
        (Neg | Conj, _) => build.unary(op, g),
        (Sub, _) => build.unary(Neg, g),
        (Complex, _) => build.unary(Imag, g),
        (Imag, _) => {
            let zero = build.int(build.dtype(g), 0)?;
            build.binary(Complex, zero, g)
        }
        (Mul | Div, _) => {
            let factor = build.unary(Conj, inputs[1 - k])?;
            let part = build.binary(op, g, factor)?;
            build.masked(part)
        }
        (Select, 1) => match build.attributes(inputs[0]).position.clone() {
            // A part of a `stack` is read back, which is cheaper than summing it among zeros.
            Some((axis, position)) if !build.has(inputs[1], &axis) => {
                build.window(g, vec![Reindex::point(&axis, position)])
            }
            _ => build.only_where(inputs[0], g),
        },
        (Select, _) => build.replace_where(inputs[0], 0, g),
        _ => bail!("`{op}` has no transpose"),
    }
}

fn window(build: &mut Builder, whole: &Shape, reads: &[Reindex], g: Value) -> Result<Value> {
    let mut spread = build.unwindow(g, reads, whole)?;
    for read in reads.iter().filter(|read| read.size.is_none()) {
        let here = build.covered(read, whole.size(&read.axis).unwrap_or_default())?;
        spread = build.only_where(here, spread)?;
    }
    Ok(spread)
}

/// Of the values that a store writes to one place, only the one that stays has a gradient.
fn only_the_kept(
    build: &mut Builder,
    table: Value,
    axes: &Axes,
    indices: &[Value],
    read: Value,
) -> Result<Value> {
    let table = build.shape(table);
    let is_batch = |axis: &Axis| table.has(axis) && !axes.contains(axis);
    let joint = indices
        .iter()
        .try_fold(Shape::default(), |joint, &index| joint.union(&build.shape(index)))?;
    let writers: Vec<(Axis, u64)> =
        joint.axes().iter().filter(|(axis, _)| !is_batch(axis)).cloned().collect();
    if writers.is_empty() {
        return Ok(read);
    }
    let dtype = index_dtype(joint.elements());
    let shape = table
        .axes()
        .iter()
        .filter(|(axis, _)| axes.contains(axis) || joint.has(axis))
        .cloned()
        .collect();
    let (blank, writer) =
        (build.zeros(&TensorType { dtype, shape })?, build.row_major(&writers, dtype)?);
    let last = build.scatter(blank, axes, indices, writer, ScatterOp::Store)?;
    let last = build.gather(last, axes, indices)?;
    let kept = build.binary(Eq, last, writer)?;
    build.only_where(kept, read)
}
