//! Copies of forward code, for a backward pass that cannot see into the block that ran it.

use super::Backward;
use crate::diagnostic::Result;
use crate::ir::{Block, Node, Value};
use std::collections::{BTreeSet, HashMap, HashSet};

/// The copy of each value that has one.
pub type Copies = HashMap<Value, Value>;

pub fn copy_of(copies: &Copies, value: Value) -> Value {
    copies.get(&value).copied().unwrap_or(value)
}

impl Backward<'_> {
    /// The same block with values of its own.
    pub fn replay(&mut self, block: &Block, copies: &mut Copies) -> Result<Block> {
        let params =
            block.params.iter().map(|&param| self.twin(param, copies)).collect::<Result<_>>()?;
        let mut nodes = Vec::new();
        for node in &block.nodes {
            nodes.push(Node {
                op: node.op.clone(),
                inputs: node.inputs.iter().map(|&input| copy_of(copies, input)).collect(),
                blocks: node
                    .blocks
                    .iter()
                    .map(|inner| self.replay(inner, copies))
                    .collect::<Result<_>>()?,
                outputs: node
                    .outputs
                    .iter()
                    .map(|&output| self.twin(output, copies))
                    .collect::<Result<_>>()?,
                site: node.site.clone(),
            });
        }
        Ok(Block {
            params,
            nodes,
            results: block.results.iter().map(|&result| copy_of(copies, result)).collect(),
        })
    }

    fn twin(&mut self, value: Value, copies: &mut Copies) -> Result<Value> {
        let twin = self.build.value(self.build.ty(value))?;
        let mut marks = self.build.marks(value).clone();
        marks.mask = marks.mask.map(|mask| copy_of(copies, mask));
        *self.build.marks_mut(twin) = marks;
        let values = &mut self.build.function.values;
        values[twin.0 as usize].name = values[value.0 as usize].name.clone();
        if self.active.contains(&value) {
            self.active.insert(twin);
        }
        copies.insert(value, twin);
        Ok(twin)
    }

    /// The active values that some blocks take from around them.
    pub fn captured(&self, blocks: &[Block]) -> Vec<Value> {
        let (mut used, mut defined) = (BTreeSet::new(), HashSet::new());
        let mut waiting: Vec<&Block> = blocks.iter().collect();
        while let Some(block) = waiting.pop() {
            defined.extend(block.params.iter().copied());
            used.extend(block.results.iter().copied());
            for node in &block.nodes {
                defined.extend(node.outputs.iter().copied());
                used.extend(node.inputs.iter().copied());
                waiting.extend(&node.blocks);
            }
        }
        used.into_iter()
            .filter(|value| !defined.contains(value) && self.active.contains(value))
            .collect()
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
        let mut inner =
            Backward { build, active, cotangents: known, sources: &[], mask: self.mask };
        seeds
            .iter()
            .try_for_each(|&(slot, cotangent)| inner.accumulate(block.results[slot], cotangent))?;
        inner.run(&mut block.nodes)?;
        wanted.iter().map(|&value| inner.cotangent_or_zeros(value)).collect()
    }
}
