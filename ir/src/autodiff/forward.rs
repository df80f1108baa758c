//! Forward mode, and the forward rule of each op.

use super::replay::{Copies, replay};
use super::{activity, reductions, scans, set_context, slopes};
use crate::diagnostic::{Result, bail, fault};
use crate::{Block, Builder, Node, Op, Value};
use axloom_core::Elementwise::*;
use axloom_core::ReduceOp;
use std::collections::{HashMap, HashSet};

/// Whether an op is linear in all of its float and complex inputs together, over the reals.
fn is_linear(op: &Op) -> bool {
    match op {
        Op::Map(op) => {
            matches!(op, Add | Sub | Neg | Conj | Real | Imag | Complex | Cast(_) | Select)
        }
        Op::Reduce { reduce_op, .. } | Op::Scan { reduce_op, .. } => *reduce_op == ReduceOp::Sum,
        Op::Scatter { scatter_op, .. } => !scatter_op.is_extreme(),
        Op::Broadcast(_) | Op::Rename(_) | Op::Window(_) | Op::Split { .. } | Op::Merge { .. } => {
            true
        }
        Op::Gather(_) | Op::Shard(_) => true,
        Op::Const(_) | Op::Iota { .. } | Op::Check(_) | Op::Library(_) => false,
        Op::Loop(_) | Op::Branch | Op::Call(_) | Op::Derivative(_) | Op::Rule(_) => false,
    }
}

/// Whether an op has a transpose for input `k`.
pub fn is_linear_in(op: &Op, k: usize) -> bool {
    match op {
        Op::Map(Mul) => true,
        Op::Map(Div) => k == 0,
        Op::Library(member) => member.is_linear_in(k),
        _ => is_linear(op),
    }
}

/// What the tangent `t` of input `k` adds to that of each output, where the node isn't linear in it.
pub fn nonlinear_tangents(
    build: &mut Builder,
    node: &Node,
    k: usize,
    t: Value,
) -> Result<Vec<Option<Value>>> {
    let (input, output) = (node.inputs[k], node.outputs[0]);
    let tangent = match &node.op {
        Op::Library(member) => return member.tangents(build, node, k, t),
        Op::Map(op) => slopes::tangent(build, *op, node, k, t)?,
        Op::Reduce { reduce_op: ReduceOp::Product, axes } => {
            reductions::product(build, input, axes, t)?
        }
        Op::Reduce { axes, .. } => reductions::extreme(build, input, axes, output, t)?,
        Op::Scan { axis, reduce_op: ReduceOp::Product, .. } => {
            scans::product(build, input, axis, t)?
        }
        Op::Scan { axis, .. } => scans::extreme(build, axis, output, t)?,
        Op::Scatter { axes, .. } => reductions::scattered_extreme(build, node, axes, k, t)?,
        Op::Rule(rule) => {
            let fault = fault!(
                "`jvp` cannot pass through `{}`, whose `#[vjp]` gives only reverse gradients",
                rule.helper
            );
            return Err(fault.note(format!("it is called at {}", node.site)).into());
        }
        other => bail!("{other:?} has no derivative"),
    };
    Ok(vec![Some(tangent)])
}

/// One forward pass.
pub struct Forward<'b> {
    pub build: &'b mut Builder,
    /// The values that depend on a source, and that a result depends on.
    pub active: &'b mut HashSet<Value>,
    pub tangents: HashMap<Value, Value>,
    /// The mapped indices for which the derivative itself is taken, if it is under a mapped condition.
    pub mask: Option<Value>,
}

impl Forward<'_> {
    /// Appends the tangents of some nodes, whose values are in scope.
    pub fn run(&mut self, nodes: &[Node]) -> Result<()> {
        let (site, mask) = (self.build.site.clone(), self.build.mask);
        for node in nodes {
            if node.outputs.iter().any(|output| self.active.contains(output)) {
                set_context(self.build, node, self.mask)?;
                if node.blocks.is_empty() {
                    self.through_op(node)?
                } else {
                    self.through_control(node)?
                }
            }
        }
        (self.build.site, self.build.mask) = (site, mask);
        Ok(())
    }

    /// Adds to the tangent of `value`. `part` may have fewer axes, and may be real.
    pub fn accumulate(&mut self, value: Value, part: Value) -> Result<()> {
        let ty = self.build.ty(value);
        let part = self.build.cast(part, ty.dtype)?;
        let total = match self.tangents.get(&value) {
            Some(&earlier) => self.build.binary(Add, earlier, part)?,
            None => self.build.broadcast(part, &ty.shape)?,
        };
        self.tangents.insert(value, total);
        Ok(())
    }

    fn tangent_or_zeros(&mut self, value: Value) -> Result<Value> {
        match self.tangents.get(&value) {
            Some(&tangent) => Ok(tangent),
            None => self.build.zeros(&self.build.ty(value)),
        }
    }

    fn through_op(&mut self, node: &Node) -> Result<()> {
        let known = node.inputs.iter().enumerate();
        let known =
            Vec::from_iter(known.filter_map(|(k, input)| Some((k, *self.tangents.get(input)?))));
        if known.is_empty() || !activity::has_slope(self.build, node) {
            return Ok(());
        }
        if is_linear(&node.op) {
            let inputs =
                node.inputs.iter().map(|&input| match self.build.dtype(input).is_inexact() {
                    true => self.tangent_or_zeros(input),
                    false => Ok(input),
                });
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            let tangent = self.build.emit(node.op.clone(), &inputs)?;
            return self.accumulate(node.outputs[0], tangent);
        }
        for (k, t) in known {
            let parts = if is_linear_in(&node.op, k) {
                let mut inputs = node.inputs.clone();
                inputs[k] = t;
                vec![Some(self.build.emit(node.op.clone(), &inputs)?)]
            } else {
                nonlinear_tangents(self.build, node, k, t)?
            };
            for (&output, part) in node.outputs.iter().zip(parts) {
                part.map_or(Ok(()), |part| self.accumulate(output, part))?;
            }
        }
        Ok(())
    }

    /// Runs a loop or a branch again, with tangents beside its values. So no step of a loop is stored.
    fn through_control(&mut self, node: &Node) -> Result<()> {
        let carried = &node.blocks[0].params;
        let deciding = if node.op == Op::Branch { &node.outputs[..] } else { carried };
        let slots = Vec::from_iter(
            (0..deciding.len()).filter(|&slot| self.active.contains(&deciding[slot])),
        );
        let mut starts = Vec::new();
        for &slot in slots.iter().filter(|_| node.op != Op::Branch) {
            starts.push(self.tangent_or_zeros(node.inputs[slot])?);
        }
        let mut blocks = Vec::new();
        for block in &node.blocks {
            let Block { params, nodes, mut results } =
                replay(self.build, self.active, block, &mut Copies::new())?;
            let tangents = self.build.enter_with(&starts)?;
            self.tangents
                .extend(slots.iter().zip(&tangents).map(|(&slot, &it)| (params[slot], it)));
            self.run(&nodes)?;
            for &slot in &slots {
                results.push(self.tangent_or_zeros(results[slot])?);
            }
            self.build.nodes().splice(..0, nodes);
            blocks.push(Block { params: [params, tangents].concat(), ..self.build.close(results) });
        }
        let outputs =
            self.build.control(node.op.clone(), &[&node.inputs[..], &starts].concat(), blocks)?;
        self.build.attributes_mut(outputs[0]).checkpoint =
            self.build.attributes(node.outputs[0]).checkpoint;
        let mut tangents = slots.iter().zip(&outputs[node.outputs.len()..]);
        tangents.try_for_each(|(&slot, &tangent)| self.accumulate(node.outputs[slot], tangent))
    }
}
