//! Finds the values that some results depend on, and removes the rest.

use crate::{Block, Node, Op, Value};
use std::collections::HashSet;

/// Adds to `live` what its values depend on. `inputs` adds those of a node that is not control flow.
pub fn trace(
    nodes: &[Node],
    live: &mut HashSet<Value>,
    inputs: &impl Fn(&Node, &mut HashSet<Value>),
) {
    for node in nodes.iter().rev() {
        if !node.outputs.iter().any(|output| live.contains(output)) {
            continue;
        }
        if node.blocks.is_empty() {
            inputs(node, live);
        } else if let (Op::Loop(trip_count), [body]) = (&node.op, &node.blocks[..]) {
            let carried = 0..body.params.len();
            let wanted = |live: &HashSet<Value>, slot: usize| {
                let steers = slot == 0 && trip_count.has_condition();
                steers || live.contains(&node.outputs[slot]) || live.contains(&body.params[slot])
            };
            let mut traced = 0;
            loop {
                let slots: Vec<usize> =
                    carried.clone().filter(|&slot| wanted(live, slot)).collect();
                if std::mem::replace(&mut traced, slots.len()) == slots.len() {
                    break;
                }
                // Marking the parameter too lets a later visit finish in one round.
                live.extend(
                    slots.iter().flat_map(|&slot| {
                        [node.inputs[slot], body.params[slot], body.results[slot]]
                    }),
                );
                trace(&body.nodes, live, inputs);
            }
        } else {
            live.insert(node.inputs[0]);
            for side in &node.blocks {
                let results = side.results.iter().zip(&node.outputs);
                let wanted: Vec<Value> = results
                    .filter(|(_, output)| live.contains(output))
                    .map(|(result, _)| *result)
                    .collect();
                live.extend(wanted);
                trace(&side.nodes, live, inputs);
            }
        }
    }
}

/// Removes the nodes, and what loops and branches yield, that [`trace`] did not reach.
pub fn sweep(nodes: &mut Vec<Node>, live: &HashSet<Value>) {
    nodes.retain(|node| node.outputs.iter().any(|output| live.contains(output)));
    for node in nodes.iter_mut().filter(|node| !node.blocks.is_empty()) {
        let is_loop = node.op != Op::Branch;
        let deciding = if is_loop { &node.blocks[0].params[..] } else { &node.outputs[..] };
        let keep: Vec<bool> = deciding.iter().map(|value| live.contains(value)).collect();
        let kept = |values: &[Value]| -> Vec<Value> {
            values.iter().zip(&keep).filter(|(_, keep)| **keep).map(|(value, _)| *value).collect()
        };
        node.outputs = kept(&node.outputs).into();
        if is_loop {
            node.inputs = kept(&node.inputs).into();
        }
        for Block { params, nodes, results } in &mut node.blocks {
            (*params, *results) = (kept(params), kept(results));
            sweep(nodes, live);
        }
    }
}
