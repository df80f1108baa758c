//! Reverse mode. A linear node is transposed, and any other has the nodes of its forward rule transposed.

use super::{agreement, forward, set_context};
use crate::diagnostic::Result;
use crate::{Block, Builder, Node, Op, Rule, Rules, Value};
use axloom_core::{Elementwise, ReduceOp};
use std::collections::{HashMap, HashSet};

/// One backward pass over one block.
pub struct Backward<'b> {
    pub build: &'b mut Builder,
    pub rules: &'b mut dyn Rules,
    /// The values that depend on a source, and that the loss depends on.
    pub active: &'b mut HashSet<Value>,
    pub cotangents: HashMap<Value, Value>,
    /// The values whose cotangents are asked for.
    pub sources: &'b [Value],
    /// The mapped indices for which the gradient itself is taken, if it is under a mapped condition.
    pub mask: Option<Value>,
}

impl Backward<'_> {
    /// Passes cotangents back through some nodes. A loop among them may come to store more.
    pub fn run(&mut self, nodes: &mut Vec<Node>) -> Result<()> {
        let (site, mask) = (self.build.site.clone(), self.build.mask);
        let mut end = nodes.len();
        while end > 0 {
            end -= 1;
            let node = &nodes[end];
            if !node.outputs.iter().any(|output| self.cotangents.contains_key(output)) {
                continue;
            }
            let attributes = self.build.attributes(node.outputs[0]).clone();
            set_context(self.build, node, self.mask)?;
            match node.op {
                _ if attributes.stop => {}
                Op::Loop(trip_count) => {
                    let hoisted = agreement::hoist_compared_sums(self.build, &mut nodes[end]);
                    let before =
                        self.through_loop(&mut nodes[end], trip_count, attributes.checkpoint)?;
                    // The cotangents still have to pass through what was hoisted.
                    let place = end;
                    end += hoisted.len();
                    nodes.splice(place..place, hoisted.into_iter().chain(before));
                }
                Op::Rule(ref rule) => self.through_rule(node, rule)?,
                Op::Branch => self.through_branch(node)?,
                _ => match self.transpose_ffts(&nodes[..=end])? {
                    Some(links) => end -= links - 1,
                    None => self.through_op(node)?,
                },
            }
        }
        (self.build.site, self.build.mask) = (site, mask);
        Ok(())
    }

    fn through_rule(&mut self, node: &Node, rule: &Rule) -> Result<()> {
        let seeds = node.outputs.iter().map(|&output| self.cotangent_or_zeros(output));
        let (seeds, arguments) =
            (seeds.collect::<Result<Vec<_>>>()?, &node.inputs[..rule.arguments]);
        let parts = self.rules.pull_back(self.build, rule, [arguments, &node.outputs, &seeds])?;
        arguments
            .iter()
            .zip(parts)
            .try_for_each(|(&argument, part)| self.accumulate(argument, part))
    }

    fn through_op(&mut self, node: &Node) -> Result<()> {
        if !super::activity::has_slope(self.build, node) {
            return Ok(());
        }
        let mut inputs = Vec::from_iter(
            (0..node.inputs.len()).filter(|&k| self.active.contains(&node.inputs[k])),
        );
        // The update reads a store's cotangent first, so that the table's can be written over it.
        if let Op::Scatter { .. } = node.op {
            inputs.reverse();
        }
        inputs.into_iter().try_for_each(|k| match forward::is_linear_in(&node.op, k) {
            true => self.transpose(node, k),
            false => self.transpose_forward_rule(node, k),
        })
    }

    /// Runs the forward rule on a tangent that nothing defines. The nodes that don't depend on that
    /// are kept, and the others are replaced by their transposes.
    fn transpose_forward_rule(&mut self, node: &Node, k: usize) -> Result<()> {
        let tangent = self.build.enter_with(&[node.inputs[k]])?[0];
        let tangents = forward::nonlinear_tangents(self.build, node, k, tangent)?;
        let (mut dependent, mut linear) = (vec![tangent], Vec::new());
        for made in self.build.close(Vec::new()).nodes {
            if made.inputs.iter().any(|input| dependent.contains(input)) {
                dependent.extend(&made.outputs);
                linear.push(made);
            } else {
                self.build.nodes().push(made);
            }
        }
        self.build.stand_ins += dependent.len();
        self.active.extend(&dependent);
        for (output, tangent) in node.outputs.iter().zip(tangents) {
            if let (Some(&g), Some(tangent)) = (self.cotangents.get(output), tangent) {
                self.accumulate(tangent, g)?;
            }
        }
        for made in linear.iter().rev() {
            if self.cotangents.contains_key(&made.outputs[0]) {
                let mut inputs =
                    (0..made.inputs.len()).filter(|&k| dependent.contains(&made.inputs[k]));
                inputs.try_for_each(|k| self.transpose(made, k))?;
            }
        }
        self.cotangents
            .remove(&tangent)
            .map_or(Ok(()), |part| self.accumulate(node.inputs[k], part))
    }

    /// Adds to the cotangent of `value`, if it has one. `part` may have more axes, or fewer.
    pub fn accumulate(&mut self, value: Value, mut part: Value) -> Result<()> {
        if !self.active.contains(&value) {
            return Ok(());
        }
        let ty = self.build.ty(value);
        if !ty.dtype.is_complex() {
            part = self.build.unary(Elementwise::Real, part)?;
        }
        part = self.build.reduce_to(ReduceOp::Sum, part, &ty.shape)?;
        part = self.build.cast(part, ty.dtype)?;
        let total = match self.cotangents.get(&value) {
            Some(&earlier) => self.build.binary(Elementwise::Add, earlier, part)?,
            None => self.build.broadcast(part, &ty.shape)?,
        };
        self.cotangents.insert(value, total);
        Ok(())
    }

    pub fn cotangent_or_zeros(&mut self, value: Value) -> Result<Value> {
        self.cotangents
            .get(&value)
            .map_or_else(|| self.build.zeros(&self.build.ty(value)), |&cotangent| Ok(cotangent))
    }

    /// Runs a replayed block backwards, from the running cotangents `known` and those of its
    /// results. It gives the cotangents of `wanted`.
    pub fn reverse(
        &mut self,
        block: &mut Block,
        known: HashMap<Value, Value>,
        seeds: &[(usize, Value)],
        wanted: &[Value],
    ) -> Result<Vec<Value>> {
        let (build, active) = (&mut *self.build, &mut *self.active);
        let mut inner = Backward {
            build,
            rules: self.rules,
            active,
            cotangents: known,
            sources: &[],
            mask: self.mask,
        };
        seeds
            .iter()
            .try_for_each(|&(slot, cotangent)| inner.accumulate(block.results[slot], cotangent))?;
        inner.run(&mut block.nodes)?;
        wanted.iter().map(|&value| inner.cotangent_or_zeros(value)).collect()
    }
}
