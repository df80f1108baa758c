//! The adjoint of a stencil scales its seed, and then shifts each multiple. Shifting first gives a stencil again.

use super::editor::{Built, Editor, Source, before};
use crate::{walk, window};
use axloom_core::Elementwise::{Add, Div, Mul, Neg, Sub};
use axloom_ir::{Node, Op, Reindex, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many scalings and renamings a shift may pass.
const MOST_PASSED: usize = 6;

/// The position of the operand that a node renames, or scales by a scalar. A factor that meets padding
/// must be a finite constant.
fn passed(source: &Source, node: &Node, pads: bool) -> Option<usize> {
    let ty = |k: usize| source.function.ty(node.inputs[k]);
    let is_factor = |k: usize| {
        let (re, im) = source.constant(node.inputs[k]).map_or((f64::NAN, 0.0), |it| it.parts());
        ty(k).shape.rank() == 0 && (!pads || re.hypot(im).is_normal())
    };
    match node.op {
        Op::Rename(_) | Op::Map(Neg) => Some(0),
        Op::Map(Mul) => [0, 1].into_iter().find(|&k| is_factor(1 - k)),
        Op::Map(Div) if ty(0).dtype.is_inexact() && is_factor(1) => Some(0),
        _ => None,
    }
}

/// The nodes that a shift passes, the nearest first, each with the position of its shifted operand.
fn path<'f>(source: &Source<'f>, shift: &Node, pads: bool) -> Vec<(&'f Node, usize)> {
    let step = |value: Value| {
        let node = source.definitions[value]?;
        Some((node, passed(source, node, pads)?))
    };
    std::iter::successors(step(shift.inputs[0]), |(node, k)| step(node.inputs[*k]))
        .take(MOST_PASSED)
        .collect()
}

pub fn scale_after_shifting(editor: &mut Editor) -> Built<()> {
    let source = editor.source.clone();
    let nodes = walk::nodes(source.function);
    let mut added = FxHashMap::<Value, u32>::default();
    for (sum, _) in nodes.iter().filter(|(node, _)| matches!(node.op, Op::Map(Add | Sub))) {
        sum.inputs.iter().for_each(|&term| *added.entry(term).or_default() += 1);
    }
    // Each shift's path and the value at its end, and for that value the multiples that are shifted.
    let mut paths = FxHashMap::default();
    let mut multiples = FxHashMap::<Value, FxHashSet<Value>>::default();
    for (node, _) in &nodes {
        let (Op::Window(reads), output) = (&node.op, node.outputs[0]) else { continue };
        let shape = &source.function.ty(node.inputs[0]).shape;
        let pads = reads
            .iter()
            .any(|read| !read.wrap && !window::all_inside(std::slice::from_ref(read), shape));
        // Scaling turns padding into -0.0, which only a sum forgets.
        let is_safe = !pads || added.get(&output) == Some(&source.uses[output]);
        let is_shift = reads.iter().all(|read| read.step == 1 && read.size.is_some());
        if is_safe
            && is_shift
            && !window::all_inside(reads, shape)
            && !source.is_generated(node.inputs[0])
        {
            let path = path(&source, node, pads);
            let base = path.last().map_or(node.inputs[0], |(node, k)| node.inputs[*k]);
            multiples.entry(base).or_default().insert(node.inputs[0]);
            paths.insert(output, (reads, path, base));
        }
    }
    paths.retain(|_, (_, path, base)| !path.is_empty() && multiples[base].len() > 1);
    if paths.is_empty() {
        return Ok(());
    }
    editor.replace(|editor, node| {
        let Some((reads, path, base)) = paths.get(&node.outputs[0]) else { return Ok(None) };
        let mut reads = Vec::<Reindex>::clone(reads);
        for (node, _) in path {
            if let Op::Rename(pairs) = &node.op {
                reads.iter_mut().for_each(|read| read.axis = before(pairs, &read.axis));
            }
        }
        let mut value = editor.emit(Op::Window(reads), &[*base])?;
        for (node, k) in path.iter().rev() {
            let mut inputs = node.inputs.clone();
            inputs[*k] = value;
            value = editor.emit(node.op.clone(), &inputs)?;
        }
        editor.fire();
        Ok(Some(value))
    })
}
