//! The adjoints of the operations that move, reduce and transform elements.

use super::Backward;
use super::products::{contraction, product};
use crate::build::{Builder, index_dtype};
use crate::diagnostic::{Result, bail};
use crate::ir::{Axes, Axis, Node, Op, Reindex, Shape, TensorType, Value};
use axloom_core::Elementwise::*;
use axloom_core::plan::FftKind;
use axloom_core::{Combine, Scalar};

impl Backward<'_> {
    pub fn through_linear(&mut self, node: &Node) -> Result<()> {
        let (a, output) = (node.inputs[0], node.outputs[0]);
        let g = self.cotangents[&output];
        let back = match &node.op {
            Op::Broadcast(_) | Op::Shard(_) | Op::Reduce { combine: Combine::Sum, .. } => {
                return self.accumulate(a, g);
            }
            Op::Reduce { combine: Combine::Product, axes } => {
                return self.send_masked(a, |build| product(build, a, axes, g));
            }
            Op::Reduce { axes, .. } => {
                return self.send_masked(a, |build| extreme(build, a, axes, output, g));
            }
            Op::Rename(pairs) => {
                return self.send(a, |build| {
                    build.rename(
                        g,
                        pairs.iter().map(|(from, to)| (to.clone(), from.clone())).collect(),
                    )
                });
            }
            Op::Window(reads) => {
                return self.send(a, |build| window(build, &build.shape(a), reads, g));
            }
            Op::Contract(_) => {
                let b = node.inputs[1];
                self.send_masked(a, |build| contraction(build, a, b, g))?;
                return self.send_masked(b, |build| contraction(build, b, a, g));
            }
            Op::Gather(axes) => {
                // Adding in place saves a pass over the table, in each step of a loop over layers.
                let running = self.cotangent_or_zeros(a)?;
                let total = self.build.scatter(running, axes, &node.inputs[1..], g, true)?;
                self.cotangents.insert(a, total);
                return Ok(());
            }
            Op::Scatter { axes, add } => return self.through_scatter(&node.inputs, axes, *add, g),
            Op::Split { axis, outer, inner } => {
                Op::Merge { outer: outer.0.clone(), inner: inner.0.clone(), axis: axis.clone() }
            }
            Op::Merge { outer, inner, axis } => {
                let [outer, inner] =
                    [outer, inner].map(|part| (part.clone(), self.build.size(a, part)));
                Op::Split { axis: axis.clone(), outer, inner }
            }
            Op::Scan { axis, reverse } => Op::Scan { axis: axis.clone(), reverse: !reverse },
            other => bail!("{other:?} has no gradient"),
        };
        self.send(a, |build| build.emit(back, &[g]))
    }

    fn through_scatter(
        &mut self,
        inputs: &[Value],
        axes: &Axes,
        add: bool,
        g: Value,
    ) -> Result<()> {
        let (table, indices, update) =
            (inputs[0], &inputs[1..inputs.len() - 1], inputs[inputs.len() - 1]);
        self.send(update, |build| {
            let read = build.gather(g, axes, indices)?;
            if add { Ok(read) } else { only_the_kept(build, table, axes, indices, read) }
        })?;
        self.send(table, |build| {
            let zero = build.int(build.dtype(g), 0)?;
            if add { Ok(g) } else { build.scatter(g, axes, indices, zero, false) }
        })
    }

    /// Takes the chain of transforms in one direction that ends `nodes`, and gives where it starts.
    /// All of its scaling is done at once, so that the adjoints form an unbroken chain too.
    pub fn through_ffts(&mut self, nodes: &[Node]) -> Result<usize> {
        let is_forward = |kind: FftKind| matches!(kind, FftKind::Forward | FftKind::RealForward);
        let mut chain: Vec<(&Axis, FftKind, u64)> = Vec::new();
        let mut input = nodes[nodes.len() - 1].outputs[0];
        let mut g = self.cotangents[&input];
        for node in nodes.iter().rev() {
            let Op::Fft { axis, kind, len } = &node.op else { break };
            let shared = self.cotangents.contains_key(&input) || self.sources.contains(&input);
            let fits = chain
                .iter()
                .all(|(other, later, _)| *other != axis && is_forward(*later) == is_forward(*kind));
            if !chain.is_empty()
                && (node.outputs[0] != input
                    || shared
                    || !fits
                    || !self.active.contains(&node.inputs[0]))
            {
                break;
            }
            chain.push((axis, *kind, *len));
            input = node.inputs[0];
        }
        let (build, forward) = (&mut *self.build, is_forward(chain[0].1));
        let points: f64 = chain.iter().map(|(.., len)| *len as f64).product();
        let scale = if forward { points } else { points.recip() };
        let real = build.dtype(g).real();
        let mut weight = build.constant(Scalar::float(real, scale))?;
        if let Some(&(axis, _, len)) = chain
            .iter()
            .find(|(_, kind, _)| matches!(kind, FftKind::RealForward | FftKind::RealInverse))
        {
            // All modes of a half spectrum stand for two, but the first, and the last of an even length.
            let modes = build.iota(axis, len / 2 + 1, index_dtype(len))?;
            let doubled = build.with_int(Mul, modes, 2)?;
            let (first, last) = (build.with_int(Eq, modes, 0)?, build.with_int(Eq, doubled, len)?);
            let (single, paired) = (
                build.binary(Or, first, last)?,
                build.with_float(Mul, weight, if forward { 0.5 } else { 2.0 })?,
            );
            weight = build.select(single, weight, paired)?;
        }
        if forward {
            g = build.binary(Mul, g, weight)?;
        }
        for &(axis, kind, len) in &chain {
            let kind = match kind {
                FftKind::Forward => FftKind::Inverse,
                FftKind::Inverse => FftKind::Forward,
                FftKind::RealForward => FftKind::RealInverse,
                FftKind::RealInverse => FftKind::RealForward,
            };
            g = build.emit(Op::Fft { axis: axis.clone(), kind, len }, &[g])?;
        }
        if !forward {
            g = build.binary(Mul, g, weight)?;
        }
        self.accumulate(input, g)?;
        Ok(nodes.len() - chain.len())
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

/// Ties share equally. In a loop, [`super::agreement`] sees to it that `output` is an element of `a`.
fn extreme(build: &mut Builder, a: Value, axes: &Axes, output: Value, g: Value) -> Result<Value> {
    let hit = build.binary(Eq, a, output)?;
    let ones = build.cast(hit, build.dtype(a))?;
    let count = build.reduce(Combine::Sum, ones, axes.clone())?;
    let share = build.binary(Div, g, count)?;
    build.only_where(hit, share)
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
    let last = build.scatter(blank, axes, indices, writer, false)?;
    let last = build.gather(last, axes, indices)?;
    let kept = build.binary(Eq, last, writer)?;
    build.only_where(kept, read)
}
