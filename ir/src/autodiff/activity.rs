//! Finds the values that a derivative passes through.

use crate::{Builder, liveness};
use crate::{Node, Op, Value};
use axloom_core::Elementwise::{Bitcast, Ceil, Floor, Round, Sign, Trunc};
use std::collections::HashSet;

/// Whether a node that is not control flow has a slope.
pub fn has_slope(build: &Builder, node: &Node) -> bool {
    node.outputs.iter().any(|&output| build.dtype(output).is_inexact())
        && !build.attributes(node.outputs[0]).stop
        && !matches!(node.op, Op::Map(Floor | Ceil | Round | Trunc | Sign | Bitcast(_)))
}

/// Adds the values that depend smoothly on those in `varied`.
pub fn vary(build: &Builder, nodes: &[Node], varied: &mut HashSet<Value>) {
    // Attributes each of `to` whose partner in `from` is marked, and says whether any was new.
    let follow = |from: &[Value], to: &[Value], varied: &mut HashSet<Value>| {
        from.iter()
            .zip(to)
            .filter(|&(from, &to)| varied.contains(from) && varied.insert(to))
            .count()
            > 0
    };
    for node in nodes {
        if let [body] = &node.blocks[..] {
            follow(&node.inputs, &body.params, varied);
            vary(build, &body.nodes, varied);
            while follow(&body.results, &body.params, varied) {
                vary(build, &body.nodes, varied);
            }
            follow(&body.params, &node.outputs, varied);
        } else if node.blocks.is_empty() {
            if node.inputs.iter().any(|input| varied.contains(input)) && has_slope(build, node) {
                varied.extend(node.outputs.iter().filter(|&&it| build.dtype(it).is_inexact()));
            }
        } else {
            for side in &node.blocks {
                vary(build, &side.nodes, varied);
                follow(&side.results, &node.outputs, varied);
            }
        }
    }
}

/// Adds the values that those in `useful` depend on smoothly.
pub fn serve(build: &Builder, nodes: &[Node], useful: &mut HashSet<Value>) {
    liveness::trace(nodes, useful, &|node, useful| {
        useful.extend(node.inputs.iter().filter(|_| has_slope(build, node)))
    });
}
