//! Rolls, windows and slices at a position that is known only at run time.
//!
//! Every device knows that position, and so works out by itself what it sends and receives.

use super::devices::{Devices, Segments, Trade};
use super::routable_axes;
use super::{Lines, Survey};
use crate::rewrite::editor::{Built, Editor, Source};
use crate::simplify::negative_zero;
use axloom_core::Elementwise::*;
use axloom_core::plan::CheckKind;
use axloom_core::{DType, MeshAxes, ReduceOp, ScatterOp};
use axloom_ir::{Axes, Axis, Node, Op, Reindex, TensorType, Value};

/// An index that is its own position plus a scalar.
struct Shift<'a> {
    /// Among the indexed axes.
    k: usize,
    name: &'a str,
    mesh: &'a MeshAxes,
    /// The table's axis, and the index's, with their sizes.
    table: (Axis, u64),
    window: (Axis, u64),
    /// The index before it wraps, or after its check.
    sum: Value,
    wraps: bool,
    is_checked: bool,
    /// Whether the sum is an `i32` that may pass its greatest value.
    overflows: bool,
}

/// The start and the end of a part of a window, and the distance to the elements of the table that it reads, if those exist.
type Piece = [Value; 3];

pub fn shift_blocks(editor: &mut Editor, survey: &Survey, lines: &mut Lines) -> Built<()> {
    editor.replace(|editor, node| {
        let Some(axes) = routable_axes(&node.op) else { return Ok(None) };
        let found = (0..axes.len()).find_map(|k| Shift::of(&editor.source, survey, node, axes, k));
        let Some(shift) = found.filter(|_| lines.takes(&node.site)) else { return Ok(None) };
        editor.fire();
        shift.apply(editor, node, axes).map(Some)
    })
}

/// Whether a value with one axis is the positions along that, plus a scalar, in its own dtype's arithmetic.
pub fn counts_up(source: &Source, value: Value) -> bool {
    let is_scalar = |value: Value| source.function.ty(value).shape.rank() == 0;
    let Some(Node { op, inputs, .. }) = source.definitions[value] else { return false };
    match (op, &inputs[..]) {
        (Op::Iota { .. }, _) => true,
        (Op::Rename(_), &[input]) => counts_up(source, input),
        (Op::Map(Cast(_)), &[input]) => source.definitions[input]
            .is_some_and(|it| matches!(it.op, Op::Iota { size: ..0x8000_0000, .. })),
        (Op::Map(Add), &[scalar, other]) if is_scalar(scalar) => counts_up(source, other),
        (Op::Map(Add | Sub), &[other, scalar]) => is_scalar(scalar) && counts_up(source, other),
        _ => false,
    }
}

impl<'a> Shift<'a> {
    fn of(
        source: &Source,
        survey: &'a Survey,
        node: &Node,
        axes: &'a Axes,
        k: usize,
    ) -> Option<Shift<'a>> {
        let (table, index, ty) =
            (node.inputs[0], node.inputs[k + 1], |value| source.function.ty(value));
        let (mesh, size) = (survey.split(table, &axes[k])?, ty(table).shape.size(&axes[k])?);
        let [window] = ty(index).shape.axes() else { return None };
        let is_taken = (window.0 != axes[k] && ty(table).shape.has(&window.0))
            || (0..axes.len())
                .any(|other| other != k && ty(node.inputs[other + 1]).shape.has(&window.0));
        let (mut sum, mut wraps, mut is_checked) = (index, false, false);
        let mut bare = index;
        while let Some(Node { op, inputs, .. }) = source.definitions[bare] {
            match (op, &inputs[..]) {
                (Op::Rename(_), _) => {}
                (Op::Check(CheckKind::Index { .. }), [_]) if !wraps => is_checked = true,
                (Op::Map(RemEuclid), &[inner, modulus])
                    if !wraps
                        && !is_checked
                        && source.constant(modulus)?.as_int() == Some(size.into()) =>
                {
                    (sum, wraps) = (inner, true)
                }
                _ => break,
            }
            bare = inputs[0];
        }
        let is_exact = is_checked || survey.ranges[bare].is_some();
        let overflows = !is_exact && wraps && !size.is_power_of_two();
        // The two stretches of such a store could undo each other's work.
        let reads_and_stores =
            axes.len() > 1 && matches!(node.op, Op::Scatter { scatter_op: ScatterOp::Store, .. });
        let fits = counts_up(source, bare)
            && !source.is_generated(index)
            && !is_taken
            && (!overflows || !reads_and_stores)
            && window.1 <= size
            && node.inputs.iter().all(|&it| survey.is_free(it))
            && (is_exact || (wraps && ty(bare).dtype == DType::I32));
        let (table, window) = ((axes[k].clone(), size), window.clone());
        fits.then_some(Shift {
            k,
            name: survey.name(node.inputs[0], &axes[k]),
            mesh,
            table,
            window,
            sum,
            wraps,
            is_checked,
            overflows,
        })
    }

    /// The window before its sum overflows, and perhaps after. No two pieces of one stretch read the same element.
    fn stretches(&self, editor: &mut Editor) -> Built<Vec<Vec<Piece>>> {
        let (axis, size) = (editor.shape(self.sum).axes()[0].0.clone(), i128::from(self.table.1));
        // A check counts only as far as its result is used.
        let start = match self.is_checked {
            true => editor.reduce(ReduceOp::Min, self.sum, [axis])?,
            false => editor.read(self.sum, Reindex::point(&axis, 0))?,
        };
        let start = if self.wraps && !self.overflows {
            editor.with_int(RemEuclid, start, size)?
        } else {
            start
        };
        let start = editor.cast(start, DType::I64)?;
        let (zero, end) =
            (editor.int(DType::I64, 0)?, editor.int(DType::I64, self.window.1.into())?);
        let mut stretches = vec![[zero, end, start]];
        if self.overflows {
            let limit = editor.int(DType::I64, 1 << 31)?;
            let room = editor.map(Sub, &[limit, start])?;
            let (turn, below) =
                (editor.map(Minimum, &[room, end])?, editor.with_int(Sub, start, 1 << 32)?);
            stretches = vec![[zero, turn, start], [turn, end, below]];
        }
        let pieces = |[from, to, distance]: Piece| {
            if !self.wraps {
                // After a failed check a GPU goes on, with any start.
                let near = editor.with_int(Maximum, distance, -size)?;
                return Ok(vec![[from, to, editor.with_int(Minimum, near, size)?]]);
            }
            let distance = editor.with_int(RemEuclid, distance, size)?;
            Ok(vec![[from, to, distance], [from, to, editor.with_int(Sub, distance, size)?]])
        };
        stretches.into_iter().map(pieces).collect()
    }

    /// The segments of a device's block of the table, and those of its block of the window.
    fn segments(
        &self,
        editor: &mut Editor,
        devices: &Devices,
        pieces: &[Piece],
    ) -> Built<[Segments; 2]> {
        let entry = editor.iota(&devices.peer, pieces.len() as u64 * devices.peers, DType::I64)?;
        let (own, peer) =
            (devices.rank(editor, DType::I64)?, editor.with_int(Rem, entry, devices.peers.into())?);
        let mut piece = pieces[0];
        for (nth, later) in pieces.iter().enumerate().skip(1) {
            let is_earlier = editor.with_int(Lt, entry, (nth as u64 * devices.peers).into())?;
            for (value, &later) in piece.iter_mut().zip(later) {
                *value = editor.map(Select, &[is_earlier, *value, later])?;
            }
        }
        let ([from, to, distance], sizes) = (piece, [self.table.1, self.window.1]);
        let side = |editor: &mut Editor, side: usize, ranks: [Value; 2]| {
            let (mut start, mut end, mut origins) = (from, to, Vec::new());
            // Both blocks are measured in the window's positions.
            for (nth, (rank, size)) in ranks.into_iter().zip(sizes).enumerate() {
                let mut first = editor.with_int(Mul, rank, devices.block(size).into())?;
                let past = editor.with_int(Add, first, devices.block(size).into())?;
                let mut past = editor.with_int(Minimum, past, size.into())?;
                if nth == 0 {
                    (first, past) =
                        (editor.map(Sub, &[first, distance])?, editor.map(Sub, &[past, distance])?);
                }
                (start, end) =
                    (editor.map(Maximum, &[start, first])?, editor.map(Minimum, &[end, past])?);
                origins.push(first);
            }
            let length = editor.map(Sub, &[end, start])?;
            Built::Ok(Segments {
                starts: editor.map(Sub, &[start, origins[side]])?,
                lengths: editor.with_int(Maximum, length, 0)?,
            })
        };
        Ok([side(editor, 0, [own, peer])?, side(editor, 1, [peer, own])?])
    }

    fn trade(&self, devices: &Devices, [sent, received]: [Segments; 2], size: u64) -> Trade {
        Trade {
            sent,
            received,
            rows: devices.block(size),
            expected_rows: devices.block(size).min(self.window.1),
            expected_rounds: None,
            reason: format!(
                "a window along `{}` lies where a run-time value says; the bytes are those of a far shift",
                self.name
            ),
        }
    }

    fn read(&self, editor: &mut Editor, devices: &Devices, table: Value) -> Built {
        let pieces = self.stretches(editor)?.concat();
        let trade = self.trade(devices, self.segments(editor, devices, &pieces)?, self.window.1);
        let blocks = devices.blocks(editor, table, &self.table.0)?;
        let arrived = devices.trade(editor, &trade, blocks, None)?;
        devices.joined(editor, arrived, &self.window.0, self.window.1)
    }

    fn write(
        &self,
        editor: &mut Editor,
        devices: &Devices,
        mut table: Value,
        window: Value,
        add: bool,
    ) -> Built {
        let (rows, is_zero) =
            (devices.blocks(editor, window, &self.window.0)?, editor.source.is_zero(table));
        for (nth, pieces) in self.stretches(editor)?.into_iter().enumerate() {
            let [of_table, of_window] = self.segments(editor, devices, &pieces)?;
            let mut trade = self.trade(devices, [of_window, of_table], self.table.1);
            // A sum seldom overflows.
            trade.expected_rows *= u64::from(nth == 0);
            let is_new = is_zero && nth == 0;
            let target = if add { no_terms(editor, editor.ty(table).clone())? } else { table };
            let target =
                if is_new { None } else { Some(devices.blocks(editor, target, &self.table.0)?) };
            let arrived = devices.trade(editor, &trade, rows, target)?;
            let arrived = devices.joined(editor, arrived, &self.table.0, self.table.1)?;
            table = if add && !is_new { editor.map(Add, &[table, arrived])? } else { arrived };
        }
        Ok(table)
    }

    /// The op's other indices then work on the window.
    fn apply(&self, editor: &mut Editor, node: &Node, axes: &Axes) -> Built {
        let (devices, table) = (Devices::new(editor, &[], self.mesh), node.inputs[0]);
        let (mut axes, mut inputs, mut ty) =
            (axes.clone(), node.inputs.clone(), editor.ty(table).clone());
        axes.remove(self.k);
        inputs.remove(self.k + 1);
        ty.shape.remove(&self.table.0);
        ty.shape.set(self.window.0.clone(), self.window.1);
        let Op::Scatter { scatter_op, .. } = node.op else {
            inputs[0] = self.read(editor, &devices, table)?;
            return editor.emit(Op::Gather(axes), &inputs);
        };
        let add = scatter_op == ScatterOp::Add;
        let window = if axes.is_empty() {
            editor.broadcast(inputs[1], &ty.shape)?
        } else {
            inputs[0] = match add {
                _ if editor.source.is_zero(table) => editor.zeros(&ty)?,
                true => no_terms(editor, ty)?,
                false => self.read(editor, &devices, table)?,
            };
            editor.emit(Op::Scatter { axes, scatter_op }, &inputs)?
        };
        self.write(editor, &devices, table, window, add)
    }
}

fn no_terms(editor: &mut Editor, TensorType { dtype, shape }: TensorType) -> Built {
    let nothing = editor.constant(negative_zero(dtype))?;
    editor.broadcast(nothing, &shape)
}
