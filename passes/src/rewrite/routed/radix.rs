//! Sorts with scans and scatters, for a device that has no routine for it.

use super::sorts::key;
use crate::rewrite::editor::{Built, Editor};
use axloom_core::DType;
use axloom_core::Elementwise::*;
use axloom_core::ScatterOp;
use axloom_ir::library::Sort;
use axloom_ir::{Library, Op, Reindex, TripCount, Value};

pub fn sort_in_kernels(editor: &mut Editor) -> Built<()> {
    editor.replace_all(|editor, node| {
        let Op::Library(Library::Sort(sort)) = &node.op else { return Ok(None) };
        editor.fire();
        radix_sort(editor, sort, node.inputs[0]).map(Some)
    })
}

/// Each pass moves the keys that lack one bit before those that have it, the lowest bit first.
fn radix_sort(editor: &mut Editor, sort: &Sort, input: Value) -> Built<Vec<Value>> {
    let (shape, axis) = (editor.shape(input).clone(), &sort.axis);
    let size = shape.size(axis).unwrap_or(0);
    let positions = editor.iota(axis, size, DType::I32)?;
    if shape.elements() == 0 {
        return Ok(vec![input, positions]);
    }
    let keys = key(editor, input, sort.descending)?;
    let (dtype, axes) = (editor.ty(keys).dtype, axloom_ir::Axes::from_iter([axis.clone()]));
    let starts = [keys, editor.broadcast(positions, &shape)?, editor.int(dtype, 0)?];
    let passes = TripCount::Fixed(sort.bits.map_or(8 * dtype.bytes() as u64, u64::from));
    let order = editor.repeat(passes, &starts, |editor, carried| {
        let shifted = editor.map(Shr, &[carried[0], carried[2]])?;
        let bit = editor.with_int(And, shifted, 1)?;
        let bit = editor.cast(bit, DType::I32)?;
        let ones = editor.emit(Op::cumsum(axis), &[bit])?;
        let all_ones = editor.read(ones, Reindex::point(axis, size as i64 - 1))?;
        let from_end = editor.map(Sub, &[ones, all_ones])?;
        let choice = [
            editor.with_int(Eq, bit, 1)?,
            editor.with_int(Add, from_end, (size - 1).into())?,
            editor.map(Sub, &[positions, ones])?,
        ];
        let place = editor.map(Select, &choice)?;
        // No two have one place, and additions may run in any order, where stores may not.
        let moved = |&old: &Value| {
            let zeros = editor.zeros(&editor.ty(old).clone())?;
            editor.emit(
                Op::Scatter { axes: axes.clone(), scatter_op: ScatterOp::Add },
                &[zeros, place, old],
            )
        };
        let mut next = carried[..2].iter().map(moved).collect::<Built<Vec<_>>>()?;
        next.push(editor.with_int(Add, carried[2], 1)?);
        Ok(next)
    })?[1];
    Ok(vec![editor.emit(Op::Gather(axes), &[input, order])?, order])
}
