//! A descending sort of which only the start is used needs to find no more than that.

use super::editor::{Built, Editor};
use crate::walk;
use axloom_ir::library::TopK;
use axloom_ir::{Axis, Function, Library, Node, Op, Reindex, Value};

/// With more than one in so many elements to keep, a whole sort is as fast.
const LEAST_RATIO: u64 = 4;

/// How many positions of a sort's outputs are used, if only slices use them.
pub fn used_prefix(function: &Function, sort: &Node, axis: &Axis) -> Option<u64> {
    let is_output = |value: &Value| sort.outputs.contains(value);
    let mut first = 1;
    for (node, _) in walk::nodes(function) {
        (!node.blocks.iter().flat_map(|block| &block.results).any(is_output)).then_some(())?;
        if node.inputs.iter().any(is_output) {
            let Op::Window(reads) = &node.op else { return None };
            let read =
                reads.iter().find(|read| read.axis == *axis && read.step == 1 && !read.wrap)?;
            first = first.max(read.size.unwrap_or(1).saturating_add_signed(read.start));
        }
    }
    (!function.body.results.iter().any(is_output)).then_some(first)
}

pub fn select_largest(editor: &mut Editor) -> Built<()> {
    let function = editor.source.function;
    editor.replace_all(|editor, node| {
        let Op::Library(Library::Sort(sort)) = &node.op else { return Ok(None) };
        let (axis, size) = (&sort.axis, editor.shape(node.inputs[0]).size(&sort.axis).unwrap_or(0));
        let count = used_prefix(function, node, axis)
            .filter(|&it| sort.descending && it <= size / LEAST_RATIO);
        let Some(count) = count else { return Ok(None) };
        editor.fire();
        let ranks = Axis::new(&format!("{}'rank{}", axis.written(), editor.fresh_number()));
        let top = TopK { axes: [axis.clone(), ranks.clone()], count };
        let outputs = editor.emit_all(Op::Library(Library::TopK(top)), &node.inputs)?;
        let padded = outputs.into_iter().map(|first| {
            let named = editor.rename(first, &ranks, axis)?;
            editor.read(named, Reindex::run(axis, 0, size))
        });
        padded.collect::<Built<_>>().map(Some)
    })
}
