//! Copies of forward code, for a derivative that cannot see into the block that ran it.

use crate::diagnostic::Result;
use crate::{Block, Builder, Node, Value};
use std::collections::{BTreeSet, HashMap, HashSet};

/// The copy of each value that has one.
pub type Copies = HashMap<Value, Value>;

pub fn copy_of(copies: &Copies, value: Value) -> Value {
    copies.get(&value).copied().unwrap_or(value)
}

/// The same block with values of its own, and without its outputs, which act only once.
pub fn replay(
    build: &mut Builder,
    active: &mut HashSet<Value>,
    block: &Block,
    copies: &mut Copies,
) -> Result<Block> {
    let params = block
        .params
        .iter()
        .map(|&param| twin(build, active, param, copies))
        .collect::<Result<_>>()?;
    let mut nodes = Vec::new();
    for node in block.nodes.iter().filter(|node| node.op.as_output().is_none()) {
        nodes.push(Node {
            op: node.op.clone(),
            inputs: node.inputs.iter().map(|&input| copy_of(copies, input)).collect(),
            blocks: node
                .blocks
                .iter()
                .map(|inner| replay(build, active, inner, copies))
                .collect::<Result<_>>()?,
            outputs: node
                .outputs
                .iter()
                .map(|&output| twin(build, active, output, copies))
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

fn twin(
    build: &mut Builder,
    active: &mut HashSet<Value>,
    value: Value,
    copies: &mut Copies,
) -> Result<Value> {
    let twin = build.value(build.ty(value))?;
    let mut attributes = build.attributes(value).clone();
    attributes.mask = attributes.mask.map(|mask| copy_of(copies, mask));
    *build.attributes_mut(twin) = attributes;
    let values = &mut build.function.values;
    values[twin.0 as usize].name = values[value.0 as usize].name.clone();
    if active.contains(&value) {
        active.insert(twin);
    }
    copies.insert(value, twin);
    Ok(twin)
}

/// The active values that some blocks take from around them.
pub fn captured(blocks: &[Block], active: &HashSet<Value>) -> Vec<Value> {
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
    used.into_iter().filter(|value| !defined.contains(value) && active.contains(value)).collect()
}
