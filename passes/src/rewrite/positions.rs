//! Indices that come from positions alone, as shifts whose boxes the planner knows.

use super::editor::{Built, Editor, Source, before};
use crate::ranges::{self, Range};
use crate::schedule::MOST_UNROLLED;
use crate::walk::{self, PerValue};
use axloom_core::{Scalar, ScatterOp};
use axloom_ir::{Axes, Axis, Node, Op, Reindex, Value};
use rustc_hash::FxHashMap;

/// Over fewer positions than this, shifts would only take longer to compile.
const LEAST_POSITIONS: u64 = 8;

/// The axes and the indices of a gather or a scatter.
fn indexing(node: &Node) -> Option<(&Axes, &[Value])> {
    let (Op::Gather(axes) | Op::Scatter { axes, .. }) = &node.op else { return None };
    Some((axes, &node.inputs[1..=axes.len()]))
}

/// Whether a value comes from positions with no check, so that it may be dropped.
fn cannot_fail(source: &Source, value: Value) -> bool {
    source.is_generated(value)
        && source.definitions[value].is_some_and(|node| {
            !matches!(node.op, Op::Check(_))
                && node.inputs.iter().all(|&it| cannot_fail(source, it))
        })
}

/// The ranges, unless no index comes from positions.
fn analysed(source: &Source) -> Option<PerValue<Option<Range>>> {
    let nodes = walk::nodes(source.function);
    let mut indices = nodes.iter().flat_map(|(node, _)| indexing(node)).flat_map(|it| it.1);
    indices.any(|&index| source.is_generated(index)).then(|| ranges::analyse(source.function))
}

/// `t[r = index(r), s = at] = v` is `t[s = at] = v`. For a roll of the positions, the operands roll back.
pub fn match_by_name(editor: &mut Editor) -> Built<()> {
    let source = editor.source.clone();
    let Some(ranges) = analysed(&source) else { return Ok(()) };
    editor.replace(|editor, node| {
        let Op::Scatter { axes, scatter_op } = &node.op else { return Ok(None) };
        let (table, count) = (source.function.ty(node.inputs[0]), axes.len());
        let (mut axes, mut operands) = (axes.clone(), node.inputs[1..].to_vec());
        for k in (0..count).rev() {
            let (axis, index) = (axes[k].clone(), node.inputs[k + 1]);
            let size = table.shape.size(&axis).unwrap_or(0);
            let read =
                ranges[index].as_ref().and_then(|range| range.as_reading(size)).filter(|read| {
                    let is_free = !table.shape.has(&read.axis)
                        && operands.iter().all(|&it| !editor.shape(it).has(&axis));
                    (read.step, read.size) == (1, Some(size))
                        && (read.wrap || read.start == 0)
                        && (read.axis == axis || is_free)
                        && source.function.ty(index).shape.rank() == 1
                        && editor.shape(operands[k]) == &source.function.ty(index).shape
                        && operands[k] == index
                        && cannot_fail(&source, index)
                });
            let Some(read) = read else { continue };
            axes.remove(k);
            operands.remove(k);
            for operand in operands.iter_mut() {
                if editor.shape(*operand).has(&read.axis) {
                    let rolled =
                        editor.read(*operand, Reindex { start: -read.start, ..read.clone() })?;
                    *operand = editor.rename(rolled, &read.axis, &axis)?;
                }
            }
        }
        if axes.len() == count {
            return Ok(None);
        }
        editor.fire();
        operands.insert(0, node.inputs[0]);
        match (axes.is_empty(), scatter_op.reduction()) {
            (true, Some(reduce_op)) => editor.map(reduce_op.elementwise(), &operands).map(Some),
            (true, None) => Ok(Some(operands[1])),
            (false, _) => {
                editor.emit(Op::Scatter { axes, scatter_op: *scatter_op }, &operands).map(Some)
            }
        }
    })
}

/// `f[x = wrap(index(x) - shift)]`, for a short table of shifts, is a stack of rolls. Each then fetches
/// only the faces that it crosses.
pub fn index_each_component(editor: &mut Editor) -> Built<()> {
    let source = editor.source.clone();
    let Some(ranges) = analysed(&source) else { return Ok(()) };
    editor.replace(|editor, node| {
        let Some((axes, indices)) = indexing(node) else { return Ok(None) };
        let table = &source.function.ty(node.inputs[0]).shape;
        let along = |(axis, &index): (&Axis, &Value)| {
            let (range, size) = (ranges[index].as_ref()?, table.size(axis)?);
            let [one, other] = source.function.ty(index).shape.axes() else { return None };
            let short =
                if one.0 == *axis || (other.0 != *axis && one.1 > other.1) { other } else { one };
            let is_tabled = range.as_affine().is_none() && range.as_wrapped(size).is_none();
            let is_short = (2..=MOST_UNROLLED).contains(&short.1) && !axes.contains(&short.0);
            (is_tabled && is_short && size >= LEAST_POSITIONS).then_some(short)
        };
        let Some((component, count)) = axes.iter().zip(indices).find_map(along) else {
            return Ok(None);
        };
        let is_scatter = matches!(node.op, Op::Scatter { .. });
        // The order of the components would show in a store to one table.
        let is_ordered = matches!(node.op, Op::Scatter { scatter_op: ScatterOp::Store, .. })
            && !table.has(component);
        if is_ordered || !indices.iter().all(|&index| cannot_fail(&source, index)) {
            return Ok(None);
        }
        let mut parts = Vec::new();
        for position in 0..*count as i64 {
            let mut picker = Picker { source: &source, position, known: FxHashMap::default() };
            let inputs = node.inputs.iter().map(|&input| picker.pick(editor, input, component));
            let mut inputs = inputs.collect::<Built<Vec<_>>>()?;
            if is_scatter && !table.has(component) {
                inputs[0] = parts.pop().unwrap_or(inputs[0]);
            }
            parts.push(editor.emit(node.op.clone(), &inputs)?);
        }
        editor.fire();
        editor.stack(&parts, component).map(Some)
    })
}

/// Takes one position of an axis. In a formula it puts that number, so that a table of constants folds.
struct Picker<'a, 'f> {
    source: &'a Source<'f>,
    position: i64,
    known: FxHashMap<(Value, Axis), Value>,
}

impl Picker<'_, '_> {
    fn pick(&mut self, editor: &mut Editor, value: Value, axis: &Axis) -> Built {
        if !editor.shape(value).has(axis) {
            return Ok(value);
        } else if let Some(&known) = self.known.get(&(value, axis.clone())) {
            return Ok(known);
        }
        let picked =
            match self.source.definitions[value].filter(|_| self.source.is_generated(value)) {
                Some(Node { op: Op::Iota { dtype, .. }, .. }) => {
                    editor.constant(Scalar::int(*dtype, self.position.into()))?
                }
                Some(Node { op: op @ Op::Map(_), inputs, .. }) => {
                    let inputs = inputs.iter().map(|&input| self.pick(editor, input, axis));
                    let inputs = inputs.collect::<Built<Vec<_>>>()?;
                    editor.emit(op.clone(), &inputs)?
                }
                Some(Node { op: Op::Rename(pairs), inputs, .. }) => {
                    let picked = self.pick(editor, inputs[0], &before(pairs, axis))?;
                    let others = pairs.iter().filter(|pair| pair.1 != *axis).cloned().collect();
                    editor.emit(Op::Rename(others), &[picked])?
                }
                _ => editor.read(value, Reindex::point(axis, self.position))?,
            };
        self.known.insert((value, axis.clone()), picked);
        Ok(picked)
    }
}
