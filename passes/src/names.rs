//! The names by which reports call axes. A helper renames them, but the user thinks in the caller's names.

use crate::walk::{self, PerValue};
use axloom_ir::{Axis, Function, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Those axes of a value that reports call otherwise, each with that name.
pub type Aliases = SmallVec<[(Axis, Axis); 2]>;

pub fn alias<'a>(aliases: &'a Aliases, axis: &'a Axis) -> &'a Axis {
    aliases.iter().find(|pair| pair.0 == *axis).map_or(axis, |pair| &pair.1)
}

pub fn aliases(function: &Function) -> PerValue<Aliases> {
    let ports = function.body.params.iter().chain(&function.body.results);
    let axes = ports.flat_map(|&port| function.ty(port).shape.axes());
    let own = FxHashMap::from_iter(axes.map(|(axis, size)| (axis, Some(*size))));
    let is_hidden = |axis: &Axis| axis.written() != axis.as_str();
    let mut all = PerValue::new(function.values.len(), Aliases::new());
    for (node, _) in walk::nodes(function) {
        if let Op::Loop(_) = node.op {
            for (k, &start) in node.inputs.iter().enumerate() {
                all[node.blocks[0].params[k]] = all[start].clone();
                all[node.outputs[k]] = all[start].clone();
            }
            continue;
        }
        let inherited = |axis: &Axis| {
            let of = |&input: &Value| all[input].iter().find(|pair| pair.0 == *axis);
            node.inputs.iter().find_map(of).map_or(axis, |pair| &pair.1).clone()
        };
        let name = |axis: &Axis| match &node.op {
            Op::Rename(pairs)
                if let Some((from, _)) = pairs.iter().find(|pair| pair.1 == *axis) =>
            {
                // A call hides the axes that the helper is mapped over, and its return shows them again.
                let is_call = pairs.iter().any(|pair| is_hidden(&pair.1));
                let is_return = pairs.iter().any(|pair| is_hidden(&pair.0));
                let is_new = from.written() != axis.written();
                // A part of an axis that gets a name is no longer that axis.
                let size = function.ty(node.inputs[0]).shape.size(from);
                let is_part = own.get(&inherited(from)).is_some_and(|whole| *whole != size);
                if !is_call && is_new && (is_return || is_part || own.contains_key(axis)) {
                    axis.clone()
                } else {
                    inherited(from)
                }
            }
            _ => inherited(axis),
        };
        let named = |&output: &Value| {
            let mut pairs = Aliases::from_iter(
                function.ty(output).shape.names().map(|it| (it.clone(), name(it))),
            );
            let twice = Vec::from_iter(pairs.iter().map(|pair| pair.1.clone()));
            pairs.retain(|(own, name)| {
                own != name && twice.iter().filter(|it| *it == name).count() == 1
            });
            pairs
        };
        let found = Vec::from_iter(node.outputs.iter().map(named));
        node.outputs.iter().zip(found).for_each(|(&output, pairs)| all[output] = pairs);
    }
    all
}
