//! Sorts a split axis, with no device holding more than its block of it.
//!
//! Each device sorts its block. Together they then find, bit by bit, the key at each edge between blocks, and share out
//! its ties in their order. So each receives exactly its block, as one sorted run from each peer, and sorts that.

use super::devices::{Devices, Trade};
use super::{Lines, Pin, Survey};
use crate::rewrite::editor::{Built, Editor};
use crate::rewrite::top_k::used_prefix;
use axloom_core::Elementwise::*;
use axloom_core::{DType, MeshAxes, ReduceOp, Scalar};
use axloom_ir::library::Sort;
use axloom_ir::{Axis, Library, Op, Reindex, Shape, TensorType, TripCount, Value};

/// Each line is a message for each peer. With more lines, the devices had better share those out.
const MOST_LINES: u64 = 256;

pub fn sort_blocks(editor: &mut Editor, survey: &Survey, lines: &mut Lines) -> Built<()> {
    editor.replace_all(|editor, node| {
        let (Op::Library(Library::Sort(sort)), &[input]) = (&node.op, &node.inputs[..]) else {
            return Ok(None);
        };
        let mesh =
            &survey.place(input, &sort.axis).cloned().unwrap_or_else(|| survey.spare_mesh(input));
        if mesh.is_empty() || !survey.is_free(input) {
            return Ok(None);
        }
        let (shape, count) = (editor.shape(input), survey.form.function.mesh.extent(mesh) as u64);
        let size = shape.size(&sort.axis).unwrap_or(0);
        let first = used_prefix(&survey.form.function, node, &sort.axis)
            .filter(|first| first.saturating_mul(count) <= size / 2);
        let fits = (count..(1 << 31) - count).contains(&size)
            && (first.is_some() || shape.elements() / size <= MOST_LINES);
        if !fits || !lines.takes(&node.site) {
            return Ok(None);
        }
        editor.fire();
        let sorter = Sorter {
            devices: Devices::new(editor, &[], mesh),
            sort,
            size,
            name: survey.name(input, &sort.axis),
        };
        let blocks = sorter.sort_each_block(editor, input, first)?;
        match first {
            Some(first) => sorter.sort_candidates(editor, blocks, first),
            None => sorter.share_out(editor, blocks),
        }
        .map(Some)
    })
}

/// An unsigned integer that has the order in which a sort puts a value.
pub fn key(editor: &mut Editor, value: Value, descending: bool) -> Built {
    let dtype = editor.ty(value).dtype;
    let (unsigned, sign) = (key_dtype(dtype), 1 << (8 * key_dtype(dtype).bytes() - 1));
    let ascending = if dtype.is_float() {
        let (bits, zero) =
            (editor.map(Bitcast(unsigned), &[value])?, editor.constant(Scalar::zero(dtype))?);
        let choice = [
            editor.map(Lt, &[value, zero])?,
            editor.map(Not, &[bits])?,
            editor.with_int(Or, bits, sign)?,
        ];
        let choice = [
            editor.map(Ne, &[value, value])?,
            editor.int(unsigned, -1)?,
            editor.map(Select, &choice)?,
        ];
        editor.map(Select, &choice)?
    } else {
        let (bits, is_signed) =
            (editor.cast(value, unsigned)?, dtype.integer_range().is_some_and(|it| it.0 < 0));
        editor.with_int(Xor, bits, if is_signed { sign } else { 0 })?
    };
    if descending { editor.map(Not, &[ascending]) } else { Ok(ascending) }
}

fn key_dtype(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U32 } else { dtype.unsigned() }
}

struct Sorter<'a> {
    devices: Devices,
    sort: &'a Sort,
    size: u64,
    name: &'a str,
}

impl Sorter<'_> {
    /// Sorts elements, and their positions with them.
    fn sort_along(
        &self,
        editor: &mut Editor,
        axis: &Axis,
        [elements, positions]: [Value; 2],
    ) -> Built<[Value; 2]> {
        let sort = Sort::along(axis, self.sort.descending);
        let gather = Op::Gather([sort.axis.clone()].into_iter().collect());
        let outputs = editor.emit_all(Op::Library(Library::Sort(sort)), &[elements])?;
        Ok([outputs[0], editor.emit(gather, &[positions, outputs[1]])?])
    }

    /// It keeps only the `first` of each, if that is given. The padding ties with the last key, and so stays behind every element.
    fn sort_each_block(
        &self,
        editor: &mut Editor,
        mut input: Value,
        first: Option<u64>,
    ) -> Built<[Value; 2]> {
        let (Sorter { devices, sort, size, .. }, dtype) = (self, editor.ty(input).dtype);
        let padded = devices.block(*size) * devices.count;
        if padded > *size {
            let last = match sort.descending {
                true => ReduceOp::Max.identity(dtype),
                false if dtype.is_float() => Scalar::float(dtype, f64::NAN),
                false => ReduceOp::Min.identity(dtype),
            };
            let last = if dtype == DType::Bool { Scalar::bool(!sort.descending) } else { last };
            let positions = editor.iota(&sort.axis, padded, DType::I32)?;
            let is_element = editor.with_int(Lt, positions, (*size).into())?;
            let choice = [
                is_element,
                editor.read(input, Reindex::run(&sort.axis, 0, padded))?,
                editor.constant(last)?,
            ];
            input = editor.map(Select, &choice)?;
        }
        let blocks = devices.blocks(editor, input, &sort.axis)?;
        let each = Sort::along(&devices.slot, sort.descending);
        let mut outputs = editor.emit_all(Op::Library(Library::Sort(each)), &[blocks])?;
        for output in &mut outputs {
            *output = editor.read(
                *output,
                Reindex::run(&devices.slot, 0, first.unwrap_or(devices.block(*size))),
            )?;
        }
        let rank = devices.rank(editor, DType::I32)?;
        let start = editor.with_int(Mul, rank, devices.block(*size).into())?;
        Ok([outputs[0], editor.map(Add, &[outputs[1], start])?])
    }

    /// The `first` of all are among the `first` of each block.
    fn sort_candidates(
        &self,
        editor: &mut Editor,
        blocks: [Value; 2],
        first: u64,
    ) -> Built<Vec<Value>> {
        let (axis, count) =
            (&Axis::new(&format!("candidate'{}", self.devices.axis)), first * self.devices.count);
        editor.pins.insert(axis.clone(), Pin { mesh: MeshAxes::new(), halo: None });
        let [elements, positions] = blocks.map(|own| self.devices.joined(editor, own, axis, count));
        let sorted = self.sort_along(editor, axis, [elements?, positions?])?;
        let restore = |sorted| {
            let named = editor.rename(sorted, axis, &self.sort.axis)?;
            editor.read(named, Reindex::run(&self.sort.axis, 0, self.size))
        };
        sorted.into_iter().map(restore).collect()
    }

    /// For each edge between blocks, how many of a device's sorted elements go before it.
    fn edges(&self, editor: &mut Editor, sorted: Value, lines: &Shape) -> Built {
        let Sorter { devices, sort, size, .. } = self;
        let count = |editor: &mut Editor, comparison, bound| {
            devices.count_before(editor, sorted, |editor, element| {
                let key = key(editor, element, sort.descending)?;
                editor.map(comparison, &[key, bound])
            })
        };
        let total =
            |editor: &mut Editor, own| editor.reduce(ReduceOp::Sum, own, [devices.axis.clone()]);
        let edges = editor.iota(&devices.peer, devices.peers + 1, DType::I32)?;
        let wanted = editor.with_int(Mul, edges, devices.block(*size).into())?;
        let (dtype, shape) =
            (key_dtype(editor.ty(sorted).dtype), lines.union(editor.shape(edges))?);
        let bits = 8 * dtype.bytes() as u64;
        let starts =
            [editor.zeros(&TensorType { dtype, shape })?, editor.int(dtype, 1 << (bits - 1))?];
        // This is the greatest key with no more elements below it than the edge has.
        let bound = editor.repeat(TripCount::Fixed(bits), &starts, |editor, carried| {
            let higher = editor.map(Or, carried)?;
            let own = count(editor, Lt, higher)?;
            let below = total(editor, own)?;
            let fits = editor.map(Le, &[below, wanted])?;
            Ok(vec![
                editor.map(Select, &[fits, higher, carried[0]])?,
                editor.with_int(Shr, carried[1], 1)?,
            ])
        })?[0];
        let (less, at_most) = (count(editor, Lt, bound)?, count(editor, Le, bound)?);
        let (ties, below) = (editor.map(Sub, &[at_most, less])?, total(editor, less)?);
        let (lacking, earlier) =
            (editor.map(Sub, &[wanted, below])?, editor.sums_before(ties, &devices.axis)?);
        let left = editor.map(Sub, &[lacking, earlier])?;
        let taken = editor.at_most(left, ties)?;
        editor.map(Add, &[less, taken])
    }

    fn share_out(&self, editor: &mut Editor, blocks: [Value; 2]) -> Built<Vec<Value>> {
        let (Sorter { devices, name, .. }, mut lines) = (self, editor.shape(blocks[0]).clone());
        let block = lines.remove(&devices.slot).unwrap_or(0);
        lines.remove(&devices.axis);
        // A device's lines lie one after another, and so do their lists.
        let flat = |editor: &mut Editor, value, inner: &Axis| {
            lines.names().rev().try_fold(value, |value, outer| {
                editor.emit(
                    Op::Merge { outer: outer.clone(), inner: inner.clone(), axis: inner.clone() },
                    &[value],
                )
            })
        };
        let edges = self.edges(editor, blocks[0], &lines)?;
        let sent = devices.between(editor, edges)?.lengths;
        let sent = flat(editor, sent, &devices.peer)?;
        let received = devices.transposed(
            editor,
            sent,
            "each device says how many sorted elements it has for each other",
        )?;
        let rows = block * lines.elements();
        let trade = Trade {
            sent: devices.packed(editor, sent)?,
            received: devices.packed(editor, received)?,
            rows,
            expected_rows: devices.remote(rows),
            expected_rounds: None,
            reason: format!(
                "a sort along `{name}` sends each element to its block; the bytes are those of shuffled data"
            ),
        };
        let [elements, positions] = blocks.map(|own| {
            let (own, mut rows) = (flat(editor, own, &devices.slot)?, rows);
            let arrived = devices.trade(editor, &trade, own, None)?;
            lines.axes().iter().try_fold(arrived, |value, outer| {
                rows /= outer.1;
                let (axis, inner) = (devices.slot.clone(), (devices.slot.clone(), rows));
                editor.emit(Op::Split { axis, outer: outer.clone(), inner }, &[value])
            })
        });
        let sorted = self.sort_along(editor, &devices.slot, [elements?, positions?])?;
        sorted
            .into_iter()
            .map(|it| devices.joined(editor, it, &self.sort.axis, self.size))
            .collect()
    }
}
