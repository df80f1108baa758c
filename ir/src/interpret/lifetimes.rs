//! When each value is used for the last time.

use crate::{Block, Value};
use std::collections::HashSet;

/// The ends of the values that a block defines.
pub struct Lifetimes {
    pub nodes: Vec<NodeLifetimes>,
    /// Those that last until the block's results are read.
    pub ending: Vec<Value>,
}

pub struct NodeLifetimes {
    /// What nothing after the node uses.
    pub ending: Vec<Value>,
    pub blocks: Vec<Lifetimes>,
}

impl Lifetimes {
    pub fn of(block: &Block) -> Lifetimes {
        Lifetimes::with_captures(block, &mut Vec::new())
    }

    /// Also adds, to `captures`, the values that the block takes from the blocks around it.
    fn with_captures(block: &Block, captures: &mut Vec<Value>) -> Lifetimes {
        let outputs = block.nodes.iter().flat_map(|node| &node.outputs);
        let own: HashSet<Value> = block.params.iter().chain(outputs).copied().collect();
        let mut used_later = HashSet::new();
        let mut ending_of = |mut mentioned: Vec<Value>| {
            mentioned.retain(|value| used_later.insert(*value));
            captures.extend(mentioned.extract_if(.., |value| !own.contains(value)));
            mentioned
        };
        let mut ending = ending_of(block.results.clone());
        let mut nodes = Vec::new();
        for node in block.nodes.iter().rev() {
            let mut mentioned = [&node.inputs[..], &node.outputs[..]].concat();
            let inner = node.blocks.iter().map(|it| Lifetimes::with_captures(it, &mut mentioned));
            let blocks = inner.collect();
            nodes.push(NodeLifetimes { ending: ending_of(mentioned), blocks });
        }
        nodes.reverse();
        ending.extend(ending_of(block.params.clone()));
        Lifetimes { nodes, ending }
    }
}
