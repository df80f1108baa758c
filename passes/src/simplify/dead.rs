//! Removes what no result needs, carried values included.

use crate::walk::{self, PerValue};
use axloom_ir::{Block, Function, Op, Value};

pub fn remove_dead(function: &mut Function) {
    let live = live_values(function);
    sweep(&mut function.body, &live);
}

fn live_values(function: &Function) -> PerValue<bool> {
    let mut needs = PerValue::new(function.values.len(), Vec::<Value>::new());
    for (node, _) in walk::nodes(function) {
        for (k, &output) in node.outputs.iter().enumerate() {
            needs[output].extend(node.blocks.iter().map(|block| block.results[k]));
            if let Op::Loop(trip_count) = node.op {
                // A carried value lives or dies as one, inside the loop and after it.
                let param = node.blocks[0].params[k];
                needs[param].push(output);
                needs[output].extend([param, node.inputs[k]]);
                needs[output].extend(trip_count.has_condition().then_some(node.outputs[0]));
            } else {
                needs[output].extend(&node.inputs);
            }
        }
    }
    let mut live = PerValue::new(function.values.len(), false);
    let mut pending = function.body.results.clone();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value], true) {
            pending.append(&mut needs[value]);
        }
    }
    live
}

fn sweep(block: &mut Block, live: &PerValue<bool>) {
    block.nodes.retain(|node| node.outputs.iter().any(|&output| live[output]));
    for node in block.nodes.iter_mut().filter(|node| !node.blocks.is_empty()) {
        let outputs = node.outputs.clone();
        let kept = |values: &[Value]| -> Vec<Value> {
            let pairs = values.iter().zip(&outputs);
            pairs.filter(|(_, output)| live[**output]).map(|(value, _)| *value).collect()
        };
        if matches!(node.op, Op::Loop(_)) {
            node.inputs = kept(&node.inputs).into();
        }
        node.outputs = kept(&outputs).into();
        for inner in &mut node.blocks {
            (inner.params, inner.results) = (kept(&inner.params), kept(&inner.results));
            sweep(inner, live);
        }
    }
}
