//! Tidies an expanded function: no copies, no dead values, and numbers that run in order.

use crate::{Attributes, Block, Function, Op, Value, ValueInfo, liveness};
use std::collections::{HashMap, HashSet};

/// Takes a function that has no calls or derivatives left.
pub fn tidy(mut function: Function) -> Function {
    let (mut body, mut old) =
        (std::mem::take(&mut function.body), std::mem::take(&mut function.values));
    forward_copies(&mut body, &mut HashMap::new(), &mut old);
    let mut live: HashSet<Value> = body.results.iter().copied().collect();
    liveness::trace(&body.nodes, &mut live, &|node, live| live.extend(&node.inputs));
    liveness::sweep(&mut body.nodes, &live);
    let mut numbers = vec![None; old.len()];
    each_value(&mut body, &mut |value| {
        *value = *numbers[value.0 as usize].get_or_insert_with(|| {
            let info = old[value.0 as usize].clone();
            function.values.push(ValueInfo { attributes: Attributes::default(), ..info });
            Value(function.values.len() as u32 - 1)
        });
    });
    Function { body, ..function }
}

/// Replaces each copy, and what a loop or a branch only passes on, by the original.
fn forward_copies(
    block: &mut Block,
    originals: &mut HashMap<Value, Value>,
    values: &mut [ValueInfo],
) {
    let resolve = |uses: &mut [Value], originals: &HashMap<Value, Value>| {
        uses.iter_mut().for_each(|value| *value = *originals.get(value).unwrap_or(value));
    };
    for node in &mut block.nodes {
        resolve(&mut node.inputs, originals);
        if let [body] = &node.blocks[..] {
            for slot in
                (0..body.params.len()).filter(|&slot| body.params[slot] == body.results[slot])
            {
                originals.extend(
                    [body.params[slot], node.outputs[slot]].map(|same| (same, node.inputs[slot])),
                );
            }
        }
        node.blocks.iter_mut().for_each(|block| forward_copies(block, originals, values));
        if let [yes, no] = &node.blocks[..] {
            let same =
                (0..node.outputs.len()).filter(|&slot| yes.results[slot] == no.results[slot]);
            originals.extend(same.map(|slot| (node.outputs[slot], yes.results[slot])));
        } else if let Op::Rule(rule) = &node.op {
            originals.extend(
                node.outputs.iter().copied().zip(node.inputs[rule.arguments..].iter().copied()),
            );
        } else if matches!(&node.op, Op::Rename(pairs) if pairs.is_empty()) {
            originals.insert(node.outputs[0], node.inputs[0]);
            let name = values[node.outputs[0].0 as usize].name.take();
            let original = &mut values[node.inputs[0].0 as usize].name;
            *original = original.take().or(name);
        }
    }
    resolve(&mut block.results, originals);
}

/// Visits every mention of a value, in the order of the text.
fn each_value(block: &mut Block, visit: &mut impl FnMut(&mut Value)) {
    block.params.iter_mut().for_each(&mut *visit);
    for node in &mut block.nodes {
        node.inputs.iter_mut().chain(&mut node.outputs).for_each(&mut *visit);
        node.blocks.iter_mut().for_each(|block| each_value(block, visit));
    }
    block.results.iter_mut().for_each(visit);
}
