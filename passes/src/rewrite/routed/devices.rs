//! Tensors with an axis of devices, and the exchanges between those.

use super::Pin;
use crate::rewrite::editor::{Built, Editor};
use axloom_core::Elementwise::{Add, And, Le, Rem, Select, Shr, Sub};
use axloom_core::{DType, MeshAxes};
use axloom_ir::library::Ragged;
use axloom_ir::{Axis, Library, Op, Reindex, Shape, TensorType, TripCount, Value};

pub struct Devices {
    pub axis: Axis,
    pub count: u64,
    /// The mesh axes along which they exchange, and how many devices that joins.
    pub mesh: MeshAxes,
    pub peers: u64,
    /// The axis of a device's rows.
    pub slot: Axis,
    /// The axis of its lists, whose entry `k` is for peer `k % peers`.
    pub peer: Axis,
}

/// The segments of an exchange on one side, as lists.
#[derive(Clone, Copy)]
pub struct Segments {
    pub starts: Value,
    pub lengths: Value,
}

/// All of an exchange but its data.
#[derive(Clone)]
pub struct Trade {
    pub sent: Segments,
    pub received: Segments,
    /// The target's.
    pub rows: u64,
    /// The rows that come from other devices.
    pub expected_rows: u64,
    pub expected_rounds: Option<u64>,
    pub reason: String,
}

impl Devices {
    /// Those along `apart` and `mesh`.
    pub fn new(editor: &mut Editor, apart: &[u8], mesh: &MeshAxes) -> Devices {
        let number = editor.fresh_number();
        let [axis, slot, peer] =
            ["device", "slot", "peer"].map(|name| Axis::new(&format!("{name}'{number}")));
        let (all, shape) =
            (MeshAxes::from_iter(apart.iter().chain(mesh).copied()), &editor.source.function.mesh);
        let (count, peers) = (shape.extent(&all) as u64, shape.extent(mesh) as u64);
        editor.pins.insert(axis.clone(), Pin { mesh: all, halo: None });
        Devices { axis, count, mesh: mesh.clone(), peers, slot, peer }
    }

    /// The rows that each device has of an axis, which is padded to fill them all.
    pub fn block(&self, size: u64) -> u64 {
        size.div_ceil(self.count)
    }

    /// The share of so many rows that comes from other devices, if they spread evenly.
    pub fn remote(&self, rows: u64) -> u64 {
        rows - rows / self.peers
    }

    pub fn shape(&self, axis: &Axis, size: u64) -> Shape {
        Shape::from_iter([(self.axis.clone(), self.count), (axis.clone(), size)])
    }

    /// A value with an axis cut into each device's slots, and padded with zeros.
    pub fn blocks(&self, editor: &mut Editor, value: Value, axis: &Axis) -> Built {
        let Some(size) = editor.shape(value).size(axis) else { return Ok(value) };
        let padded = editor.read(value, Reindex::run(axis, 0, self.block(size) * self.count))?;
        let (outer, inner) =
            ((self.axis.clone(), self.count), (self.slot.clone(), self.block(size)));
        editor.emit(Op::Split { axis: axis.clone(), outer, inner }, &[padded])
    }

    /// The inverse of [`Devices::blocks`], for an axis of this size.
    pub fn joined(&self, editor: &mut Editor, value: Value, axis: &Axis, size: u64) -> Built {
        let merge =
            Op::Merge { outer: self.axis.clone(), inner: self.slot.clone(), axis: axis.clone() };
        let padded = editor.emit(merge, &[value])?;
        editor.read(padded, Reindex::run(axis, 0, size))
    }

    /// Each device's position among its peers.
    pub fn rank(&self, editor: &mut Editor, dtype: DType) -> Built {
        let position = editor.iota(&self.axis, self.count, dtype)?;
        if self.count == self.peers {
            Ok(position)
        } else {
            editor.with_int(Rem, position, self.peers.into())
        }
    }

    /// Segments of these lengths, one after another.
    pub fn packed(&self, editor: &mut Editor, lengths: Value) -> Built<Segments> {
        Ok(Segments { starts: editor.sums_before(lengths, &self.peer)?, lengths })
    }

    /// The rows that arrive from a source, in a target or else among zeros.
    pub fn trade(
        &self,
        editor: &mut Editor,
        trade: &Trade,
        source: Value,
        target: Option<Value>,
    ) -> Built {
        let Trade { sent, received, rows, expected_rows, expected_rounds, reason } = trade.clone();
        let entries = editor.shape(sent.lengths).size(&self.peer).unwrap_or(self.peers);
        let mut inputs = vec![source];
        for list in [sent.starts, sent.lengths, received.starts, received.lengths] {
            let list = editor.cast(list, DType::I64)?;
            inputs.push(editor.broadcast(list, &self.shape(&self.peer, entries))?);
        }
        inputs.extend(target);
        let (device, axes) = (self.axis.clone(), [self.slot.clone(), self.peer.clone()]);
        let (mesh, peers) = (self.mesh.clone(), self.peers);
        let ragged =
            Ragged { device, axes, rows, mesh, peers, expected_rows, expected_rounds, reason };
        editor.emit(Op::Library(Library::Ragged(ragged.into())), &inputs)
    }

    /// Sends each entry of a list to its peer, and gives the list of those that arrive.
    pub fn transposed(&self, editor: &mut Editor, list: Value, reason: &str) -> Built {
        let rows = editor.shape(list).size(&self.peer).unwrap_or(0);
        let (starts, one) =
            (editor.iota(&self.peer, rows, DType::I64)?, editor.int(DType::I64, 1)?);
        let each =
            Segments { starts, lengths: editor.broadcast(one, &self.shape(&self.peer, rows))? };
        let (expected_rows, reason) = (self.remote(rows), reason.to_owned());
        let trade = Trade {
            sent: each,
            received: each,
            rows,
            expected_rows,
            expected_rounds: None,
            reason,
        };
        let source = editor.rename(list, &self.peer, &self.slot)?;
        let arrived = self.trade(editor, &trade, source, None)?;
        editor.rename(arrived, &self.slot, &self.peer)
    }

    /// For each edge between peers, the outer two included, how many of each line's sorted slots are before it.
    pub fn count_before(
        &self,
        editor: &mut Editor,
        sorted: Value,
        is_before: impl FnOnce(&mut Editor, Value) -> Built,
    ) -> Built {
        let mut shape = editor.shape(sorted).clone();
        let slots = shape.remove(&self.slot).unwrap_or(1);
        shape.set(self.peer.clone(), self.peers + 1);
        let starts = [
            editor.zeros(&TensorType { dtype: DType::I32, shape })?,
            editor.int(DType::I32, 1 << slots.ilog2())?,
        ];
        let found = editor.repeat(
            TripCount::Fixed((slots.ilog2() + 1).into()),
            &starts,
            |editor, carried| {
                let (count, step) = (carried[0], carried[1]);
                let more = editor.map(Add, &[count, step])?;
                let (last, exists) =
                    (editor.with_int(Sub, more, 1)?, editor.with_int(Le, more, slots.into())?);
                let element = editor
                    .emit(Op::Gather([self.slot.clone()].into_iter().collect()), &[sorted, last])?;
                let is_before = is_before(editor, element)?;
                let counts = editor.map(And, &[exists, is_before])?;
                Ok(vec![
                    editor.map(Select, &[counts, more, count])?,
                    editor.with_int(Shr, step, 1)?,
                ])
            },
        )?;
        Ok(found[0])
    }

    /// The segments between such edges.
    pub fn between(&self, editor: &mut Editor, edges: Value) -> Built<Segments> {
        let starts = editor.read(edges, Reindex::run(&self.peer, 0, self.peers))?;
        let ends = editor.read(edges, Reindex::run(&self.peer, 1, self.peers))?;
        Ok(Segments { starts, lengths: editor.map(Sub, &[ends, starts])? })
    }
}
