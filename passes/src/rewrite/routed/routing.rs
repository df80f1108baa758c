//! Bins the elements of each device by their owners, and puts values in that order and back.

use super::devices::{Devices, Segments};
use super::regions::Regions;
use super::seeds::{Key, Owner};
use super::{Pin, Survey};
use crate::rewrite::editor::{Built, Editor};
use axloom_core::Elementwise::*;
use axloom_core::plan::CheckKind;
use axloom_core::{DType, Halo, MeshAxes, ReduceOp, ScatterOp};
use axloom_ir::library::Sort;
use axloom_ir::{Axes, Axis, Library, Op, Shape, Value};

pub struct Routing {
    pub devices: Devices,
    /// The elements' axes, by their roles.
    axes: Vec<(Axis, u64)>,
    /// The role of the axis that is cut into blocks. The others follow it within a device's slots.
    lead: usize,
    pub slots: u64,
    /// For each slot in the order of the owners, the slot that it came from.
    order: Value,
    /// Each device's elements for each peer, and how many it gets from each.
    pub sent: Segments,
    pub arriving: Value,
    /// For each owner, where a table's axis lies.
    pub pins: Vec<Pin>,
}

/// The mesh axes of the tables.
fn mesh_of(key: &Key) -> MeshAxes {
    key.owners.iter().flat_map(|owner| &owner.mesh).copied().collect()
}

impl Routing {
    /// Whether an `i32` can count a device's slots.
    pub fn fits(survey: &Survey, key: &Key) -> bool {
        let (lead, sizes) = (Routing::lead(survey, key), key.elements.0.iter().map(|it| it.1));
        let peers = survey.form.function.mesh.extent(&mesh_of(key)) as u64;
        let slots = sizes
            .enumerate()
            .map(|(role, size)| if role == lead { size.div_ceil(peers) } else { size });
        slots.fold(1, u64::saturating_mul) < 1 << 30
    }

    fn lead(survey: &Survey, key: &Key) -> usize {
        let axes = key.elements.0.iter().enumerate();
        let lead = match key.in_order {
            true => axes.min_by_key(|(_, (_, size))| *size == 1),
            false => axes.max_by_key(|(_, (name, size))| {
                (survey.named(name).is_some_and(|it| !it.is_empty()), *size)
            }),
        };
        lead.map_or(0, |(role, _)| role)
    }

    /// `checks` are those that must still be made where the elements come from.
    pub fn new(editor: &mut Editor, regions: &Regions, checks: &[Value]) -> Built<Routing> {
        let (Regions { survey, key, .. }, number) = (regions, editor.fresh_number());
        let (lead, mesh) = (Routing::lead(survey, key), mesh_of(key));
        // Along its other mesh axes, each replica of the table takes its own elements. All must see every store.
        let named = survey.named(&key.elements.0[lead].0).filter(|_| !key.in_order);
        let apart =
            Vec::from_iter(named.into_iter().flatten().copied().filter(|it| !mesh.contains(it)));
        let devices = Devices::new(editor, &apart, &mesh);
        let axes = key
            .elements
            .0
            .iter()
            .enumerate()
            .map(|(role, (name, size))| (Axis::new(&format!("{name}'{number}.{role}")), *size));
        let none = editor.int(DType::I32, 0)?;
        let sent = Segments { starts: none, lengths: none };
        let mut routing = Routing {
            devices,
            axes: axes.collect(),
            lead,
            slots: 0,
            order: none,
            sent,
            arriving: none,
            pins: Vec::new(),
        };
        let owners = routing.owners(editor, regions, checks)?;
        routing.bin(editor, owners)?;
        Ok(routing)
    }

    /// For each element, the peer that it goes to.
    fn owners(&mut self, editor: &mut Editor, regions: &Regions, checks: &[Value]) -> Built {
        let mut peer = editor.int(DType::I32, 0)?;
        for (nth, owner) in regions.key.owners.iter().enumerate() {
            let spreads = || regions.seeds.values().map(|seed| seed.spreads[nth]);
            let (lo, hi) = spreads()
                .map(|it| it.offsets)
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .unwrap_or_default();
            let halo = (hi > lo).then_some(Halo { lo: 0, hi: (hi - lo) as i64, wrap: owner.wraps });
            self.pins.push(Pin { mesh: owner.mesh.clone(), halo });
            let mut base = self.renamed(editor, regions, owner.base)?;
            let (least, most) = editor.ty(base).dtype.integer_range().unwrap_or_default();
            if hi > lo && spreads().any(|it| it.minds_overflow) {
                let kind = CheckKind::Neighbours { lo: least - lo.min(0), hi: most - hi.max(0) };
                base = editor.emit(Op::Check(kind), &[base])?;
            }
            let lowest = editor.with_int(Add, base, lo)?;
            let (block, blocks) = block_of(editor, owner, lowest)?;
            let outer = editor.with_int(Mul, peer, blocks.into())?;
            peer = editor.map(Add, &[outer, block])?;
        }
        // A check counts only as far as its result is used, so the binning uses each in a condition that never holds.
        for &check in checks {
            let checked = self.renamed(editor, regions, check)?;
            let least = editor.ty(checked).dtype.integer_range().unwrap_or_default().0;
            let never = editor.with_int(Lt, checked, least)?;
            let others = Axes::from_iter(
                editor
                    .shape(never)
                    .names()
                    .filter(|it| self.axes.iter().all(|own| own.0 != **it))
                    .cloned(),
            );
            let choice =
                [editor.reduce(ReduceOp::Or, never, others)?, editor.int(DType::I32, 0)?, peer];
            peer = editor.map(Select, &choice)?;
        }
        editor.broadcast(peer, &self.axes.iter().cloned().collect())
    }

    fn bin(&mut self, editor: &mut Editor, owners: Value) -> Built<()> {
        let (devices, nobody) = (&self.devices, i128::from(self.devices.peers));
        let (axis, size) = &self.axes[self.lead];
        // The padding goes to no peer.
        let padding = if size.is_multiple_of(devices.count) { 0 } else { nobody };
        let owners = editor.with_int(Sub, owners, padding)?;
        let owners = devices.blocks(editor, owners, axis)?;
        let mut owners = editor.with_int(Add, owners, padding)?;
        for (inner, _) in self.inner_axes() {
            let (outer, axis) = (devices.slot.clone(), devices.slot.clone());
            owners = editor.emit(Op::Merge { outer, inner: inner.clone(), axis }, &[owners])?;
        }
        let bits = Some((nobody - 1).max(padding).ilog2() + 1);
        let sort = Sort { bits, ..Sort::along(&devices.slot, false) };
        let sorted = editor.emit_all(Op::Library(Library::Sort(sort)), &[owners])?;
        let edges = devices.count_before(editor, sorted[0], |editor, owner| {
            let edge = editor.iota(&devices.peer, devices.peers + 1, DType::I32)?;
            editor.map(Lt, &[owner, edge])
        })?;
        let sent = devices.between(editor, edges)?;
        let arriving = devices.transposed(
            editor,
            sent.lengths,
            "each device says how many elements it has for each other",
        )?;
        (self.slots, self.order) =
            (editor.shape(owners).size(&devices.slot).unwrap_or(0), sorted[1]);
        self.sent = Segments {
            starts: editor.cast(sent.starts, DType::I64)?,
            lengths: editor.cast(sent.lengths, DType::I64)?,
        };
        self.arriving = editor.cast(arriving, DType::I64)?;
        Ok(())
    }

    fn inner_axes(&self) -> impl DoubleEndedIterator<Item = &(Axis, u64)> {
        self.axes.iter().enumerate().filter(|(role, _)| *role != self.lead).map(|(_, axis)| axis)
    }

    /// The names of a value's axes that have roles, each with this routing's name for it.
    fn names(&self, regions: &Regions, value: Value) -> Vec<(Axis, Axis)> {
        let roles = regions.key.elements.roles(regions.survey, value).into_iter();
        roles.map(|(axis, role)| (axis, self.axes[role].0.clone())).collect()
    }

    fn renamed(&self, editor: &mut Editor, regions: &Regions, value: Value) -> Built {
        editor.emit(Op::Rename(self.names(regions, value)), &[value])
    }

    /// A value's rows, in the order of their owners.
    pub fn packed(&self, editor: &mut Editor, regions: &Regions, value: Value) -> Built {
        let value = self.renamed(editor, regions, value)?;
        let blocks = self.devices.blocks(editor, value, &self.axes[self.lead].0)?;
        let (mut picks, mut outer) = (Vec::new(), self.order);
        for (axis, size) in self.inner_axes().rev() {
            picks.push((axis.clone(), editor.with_int(Rem, outer, (*size).into())?));
            outer = editor.with_int(Div, outer, (*size).into())?;
        }
        picks.push((self.devices.slot.clone(), outer));
        picks.retain(|(axis, _)| editor.shape(blocks).has(axis));
        let (axes, indices): (Axes, Vec<Value>) = picks.into_iter().unzip();
        editor.emit(Op::Gather(axes), &[&[blocks], &indices[..]].concat())
    }

    /// The inverse of [`Routing::packed`], with the axes of `like`.
    pub fn unpacked(
        &self,
        editor: &mut Editor,
        regions: &Regions,
        rows: Value,
        like: Value,
    ) -> Built {
        let (slot, mut slots) = (&self.devices.slot, self.slots);
        let along = Axes::from_iter([slot.clone()]);
        let inputs = [
            editor.zeros(&editor.ty(self.order).clone())?,
            self.order,
            editor.iota(slot, slots, DType::I32)?,
        ];
        // No two have one place, and additions may run in any order, where stores may not.
        let mut places = editor
            .emit(Op::Scatter { axes: along.clone(), scatter_op: ScatterOp::Add }, &inputs)?;
        for inner in self.inner_axes().rev() {
            slots /= inner.1;
            places = editor.emit(
                Op::Split {
                    axis: slot.clone(),
                    outer: (slot.clone(), slots),
                    inner: inner.clone(),
                },
                &[places],
            )?;
        }
        let (blocks, (axis, size)) =
            (editor.emit(Op::Gather(along), &[rows, places])?, &self.axes[self.lead]);
        let whole = self.devices.joined(editor, blocks, axis, *size)?;
        editor.emit(
            Op::Rename(
                self.names(regions, like).into_iter().map(|(own, ours)| (ours, own)).collect(),
            ),
            &[whole],
        )
    }

    /// The shape of a value with so many slots in place of its elements.
    pub fn in_slots(&self, regions: &Regions, value: Value, slots: u64) -> Built<Shape> {
        let mut shape = regions.source.function.ty(value).shape.clone();
        self.names(regions, value).iter().for_each(|(axis, _)| _ = shape.remove(axis));
        shape.union(&self.devices.shape(&self.devices.slot, slots))
    }
}

/// The block that an index falls in, as an `i32`, and the number of blocks. One out of range gets the nearest.
fn block_of(editor: &mut Editor, owner: &Owner, mut index: Value) -> Built<(Value, u64)> {
    let (blocks, size) =
        (editor.source.function.mesh.extent(&owner.mesh) as u64, i128::from(owner.size));
    if editor.ty(index).dtype.integer_range().is_some_and(|(_, most)| most < size) {
        index = editor.cast(index, DType::I64)?;
    }
    let last = editor.int(editor.ty(index).dtype, size - 1)?;
    let inside = if owner.wraps {
        editor.with_int(RemEuclid, index, size)?
    } else {
        editor.at_most(index, last)?
    };
    let block = if owner.size.is_multiple_of(blocks) {
        editor.with_int(Div, inside, size / i128::from(blocks))?
    } else {
        // Block `i` starts at `⌊i · size / blocks⌋`.
        let inside = editor.cast(
            inside,
            if size * i128::from(blocks) < 1 << 31 { DType::I32 } else { DType::I64 },
        )?;
        let scaled = editor.with_int(Mul, inside, blocks.into())?;
        let scaled = editor.with_int(Add, scaled, i128::from(blocks) - 1)?;
        editor.with_int(Div, scaled, size)?
    };
    Ok((editor.cast(block, DType::I32)?, blocks))
}
