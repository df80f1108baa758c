//! Moves out of a loop what it would store anew, with the same contents, in each iteration.

use super::editor::{Built, Editor};
use crate::walk;
use axloom_ir::{Block, Node, Op, TripCount, Value};
use rustc_hash::FxHashSet;

pub fn hoist(editor: &mut Editor) -> Built<()> {
    editor.rebuild(hoist_in)
}

fn hoist_in<'f>(editor: &mut Editor<'f>, block: &'f Block) -> Built<Vec<Value>> {
    for node in &block.nodes {
        let blocks = node
            .blocks
            .iter()
            .map(|it| editor.block(it.params.clone(), |editor| hoist_in(editor, it)));
        let mut blocks: Vec<Block> = blocks.collect::<Built<_>>()?;
        if matches!(
            node.op,
            Op::Loop(TripCount::While | TripCount::Counted(_) | TripCount::Fixed(2..))
        ) {
            let hoisted = invariants(editor, &blocks[0]);
            let nodes = std::mem::take(&mut blocks[0].nodes).into_iter();
            let before: Vec<Node>;
            (before, blocks[0].nodes) = nodes.partition(|node| hoisted.contains(&node.outputs[0]));
            if let Some(last) = before.last() {
                editor.site = last.site.clone();
                editor.fire();
            }
            editor.nodes.extend(before);
        }
        editor.site = node.site.clone();
        editor.push(node.op.clone(), &node.inputs, &node.outputs, blocks);
    }
    Ok(block.results.clone())
}

/// The first outputs of the nodes to move. Anything that a kernel would compute in passing stays, as
/// reading it would cost more.
fn invariants(editor: &Editor, body: &Block) -> FxHashSet<Value> {
    let source = &editor.source;
    let mut changing = FxHashSet::from_iter(body.params.iter().copied());
    let mut read = FxHashSet::default();
    for node in &body.nodes {
        // A check must not fail for a loop that never runs, or before one that comes earlier.
        let stays = !node.blocks.is_empty() || matches!(node.op, Op::Check(_));
        if stays || node.inputs.iter().any(|input| changing.contains(input)) {
            changing.extend(&node.outputs);
        }
        let types = walk::input_types(source.function, node);
        let from_memory = (0..types.len()).filter(|&k| walk::reads_memory(&node.op, &types, k));
        read.extend(from_memory.map(|k| node.inputs[k]));
    }
    let (mut hoisted, mut needed) = (FxHashSet::default(), FxHashSet::default());
    for node in body.nodes.iter().rev().filter(|node| !changing.contains(&node.outputs[0])) {
        let is_stored = match node.op {
            Op::Library(_) | Op::Reduce { .. } | Op::Scan { .. } | Op::Scatter { .. } => true,
            Op::Map(_) => read.contains(&node.outputs[0]) && !source.is_generated(node.outputs[0]),
            _ => false,
        };
        if is_stored || node.outputs.iter().any(|output| needed.contains(output)) {
            hoisted.insert(node.outputs[0]);
            needed.extend(node.inputs.iter().copied());
        }
    }
    hoisted
}
