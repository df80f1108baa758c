//! Takes the elements to their owners in rounds, each of which fits a fixed number of slots on every device.
//!
//! All devices go on for as many rounds as the fullest needs. So a skewed load takes longer, and no more memory.

use super::devices::{Segments, Trade};
use super::regions::{Regions, Trip};
use super::routing::Routing;
use crate::rewrite::editor::{Built, Editor};
use crate::walk;
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp};
use axloom_ir::{Axes, Axis, Op, Shape, TensorType, TripCount, Value};
use rustc_hash::FxHashMap;

/// An even load takes up to this many rounds, so that one more for a slight skew costs little.
const MOST_EVEN_ROUNDS: u64 = 16;
/// A round should move this many bytes, to hide its latency.
const ROUND_BYTES: f64 = 262_144.0;
/// It should bring this many rows for each matrix that it multiplies by.
const ROWS_PER_MATRIX: u64 = 256;

/// How much one round takes.
struct Pace {
    /// A device gets this many elements, and a few more where shares are rounded.
    room: u64,
    slots: u64,
    even_rounds: u64,
}

impl Routing {
    fn pace(&self, regions: &Regions, trip: &Trip) -> Pace {
        let (function, nodes) = (regions.source.function, &regions.block.nodes);
        let bytes: f64 =
            trip.payloads.iter().chain(&trip.answers).map(|&it| regions.bytes(it)).sum();
        let mut even_rounds =
            ((bytes * self.slots as f64 / ROUND_BYTES) as u64).min(MOST_EVEN_ROUNDS);
        let multiplies = |&at: &usize| {
            walk::is_matrix_product(&nodes[at].op, &walk::input_types(function, &nodes[at]))
        };
        if trip.nodes.iter().any(multiplies) {
            let matrices = regions
                .key
                .owners
                .iter()
                .map(|it| it.size)
                .product::<u64>()
                .div_ceil(self.devices.peers);
            even_rounds = even_rounds.min(self.slots / ROWS_PER_MATRIX / matrices);
        }
        // In order, the first devices would send while the others waited.
        even_rounds = if regions.key.in_order { 1 } else { even_rounds.max(1) };
        // Random owners give a device a little more than its share.
        let margin = 4 * self.slots.isqrt() + if even_rounds <= 2 { self.slots / 8 } else { 0 };
        let room = match regions.survey.options.random_plan {
            Some(_) => self.slots.div_ceil(2),
            None => (self.slots + margin).div_ceil(even_rounds),
        };
        let slots = room + if regions.key.in_order { 0 } else { self.devices.peers - 1 };
        Pace { room, slots: slots.min(self.slots * self.devices.peers), even_rounds }
    }

    /// A table, with its routed axes under names that pin them.
    fn held(&self, editor: &mut Editor, regions: &Regions, at: usize) -> Vec<(Axis, Axis)> {
        let (Op::Gather(axes) | Op::Scatter { axes, .. }) = &regions.block.nodes[at].op else {
            return Vec::new();
        };
        let pinned = |(nth, (spread, pin)): (usize, (&super::seeds::Spread, &super::Pin))| {
            let axis = &axes[spread.k];
            let held = Axis::new(&format!("{}'{}.{nth}", axis.written(), self.devices.axis));
            editor.pins.insert(held.clone(), pin.clone());
            (axis.clone(), held)
        };
        regions.seeds[&at].spreads.iter().zip(&self.pins).enumerate().map(pinned).collect()
    }

    /// The dtype in which a trip's scatters add to a table.
    fn sum_dtype(regions: &Regions, [first, last]: [Value; 2]) -> DType {
        let function = regions.source.function;
        let versions = std::iter::successors(Some(last), |it| {
            Some(regions.source.definitions[*it]?.inputs[0])
        });
        let scatters =
            versions.take_while(|it| *it != first).filter_map(|it| regions.source.definitions[it]);
        let dtypes =
            scatters.filter(|node| matches!(node.op, Op::Scatter { add: true, .. })).map(|node| {
                let domain = walk::domain_shape(
                    &node.op,
                    &walk::input_types(function, node),
                    function.ty(first),
                );
                walk::sum_dtype(function.ty(first), &domain)
            });
        dtypes.max_by_key(|dtype| dtype.bytes()).unwrap_or(function.ty(first).dtype)
    }

    /// Adds a trip, and defines its outputs.
    pub fn run(&self, editor: &mut Editor, regions: &Regions, trip: &Trip) -> Built<()> {
        let (devices, pace) = (&self.devices, self.pace(regions, trip));
        let packed = trip
            .payloads
            .iter()
            .map(|&it| self.packed(editor, regions, it))
            .collect::<Built<Vec<_>>>()?;
        let total = editor.reduce(ReduceOp::Sum, self.arriving, [devices.peer.clone()])?;
        let rounds = editor.with_int(Add, total, (pace.room - 1).into())?;
        let rounds = editor.with_int(Div, rounds, pace.room.into())?;
        let rounds = editor.cast(rounds, DType::I32)?;
        let rounds = editor.reduce(ReduceOp::Max, rounds, [devices.axis.clone()])?;
        let rounds = editor.cast(rounds, DType::I64)?;
        let mut queued = [None; 2];
        if regions.key.in_order {
            let before = editor.sums_before(self.arriving, &devices.peer)?;
            let narrow = editor.cast(
                before,
                if self.slots * devices.peers < 1 << 31 { DType::I32 } else { DType::I64 },
            )?;
            let own = devices.transposed(
                editor,
                narrow,
                "each device learns its place in each other's queue, as stores keep their order",
            )?;
            queued = [Some(editor.cast(own, DType::I64)?), Some(before)];
        }

        let first = editor.int(DType::I64, 0)?;
        let mut starts = vec![editor.map(Lt, &[first, rounds])?, first];
        let mut names = Vec::new();
        for &table in &trip.tables {
            names.push(self.held(editor, regions, regions.positions[&table[1]]));
            let wide = editor.cast(table[0], Routing::sum_dtype(regions, table))?;
            starts.push(editor.emit(Op::Rename(names[names.len() - 1].clone()), &[wide])?);
        }
        for &answer in &trip.answers {
            let ty = TensorType {
                dtype: editor.ty(answer).dtype,
                shape: self.in_slots(regions, answer, self.slots)?,
            };
            starts.push(editor.zeros(&ty)?);
        }
        let ends = editor.repeat(TripCount::While, &starts, |editor, carried| {
            let (next, (tables, answers)) =
                (editor.with_int(Add, carried[1], 1)?, carried[2..].split_at(trip.tables.len()));
            // What has gone of each list's elements before this round, and how many go in it.
            let mut share = |count: Value, queued: Option<Value>| {
                let [gone, after] = [carried[1], next].map(|round| match queued {
                    Some(before) => {
                        let taken = editor.with_int(Mul, round, pace.room.into())?;
                        let own = editor.map(Sub, &[taken, before])?;
                        editor.at_most(own, count)
                    }
                    None => editor
                        .map(Mul, &[count, round])
                        .and_then(|it| editor.map(Div, &[it, rounds])),
                });
                Built::Ok((gone.clone()?, editor.map(Sub, &[after?, gone?])?))
            };
            let ((gone, lengths), (_, arriving)) =
                (share(self.sent.lengths, queued[0])?, share(self.arriving, queued[1])?);
            let here = Segments { starts: editor.map(Add, &[self.sent.starts, gone])?, lengths };
            let there = devices.packed(editor, arriving)?;
            let trade = |sent, received, rows, reason: &str| Trade {
                sent,
                received,
                rows,
                expected_rows: devices.remote(self.slots).div_ceil(pace.even_rounds),
                expected_rounds: Some(pace.even_rounds),
                reason: format!("{reason}; the bytes are those of an even spread"),
            };
            let out = trade(
                here,
                there,
                pace.slots,
                "each element goes to the device that holds what it indexes",
            );
            let back = trade(there, here, self.slots, "each element's answer comes back");
            let mut values = FxHashMap::default();
            for (&payload, &rows) in trip.payloads.iter().zip(&packed) {
                values.insert(payload, devices.trade(editor, &out, rows, None)?);
            }
            let count = editor.reduce(ReduceOp::Sum, arriving, [devices.peer.clone()])?;
            let slots = [
                editor.iota(&devices.slot, pace.slots, DType::I32)?,
                editor.cast(count, DType::I32)?,
            ];
            let (is_filled, site) = (editor.map(Lt, &slots)?, editor.site.clone());
            let mut tables = Vec::from_iter(
                trip.tables.iter().map(|table| table[1]).zip(tables.iter().copied()),
            );
            for &at in &trip.nodes {
                self.travel(editor, regions, at, (&mut values, &mut tables), is_filled)?;
            }
            editor.site = site;
            let mut results = vec![editor.map(Lt, &[next, rounds])?, next];
            results.extend(tables.iter().map(|table| table.1));
            for (answer, &earlier) in trip.answers.iter().zip(answers) {
                results.push(devices.trade(editor, &back, values[answer], Some(earlier))?);
            }
            Ok(results)
        })?;

        let (tables, answers) = ends[2..].split_at(trip.tables.len());
        for ((&[_, old], &table), names) in trip.tables.iter().zip(tables).zip(names) {
            let table = editor.emit(
                Op::Rename(names.into_iter().map(|(own, held)| (held, own)).collect()),
                &[table],
            )?;
            let table = editor.cast(table, editor.ty(old).dtype)?;
            editor.define(old, table)?;
        }
        trip.answers.iter().zip(answers).try_for_each(|(&old, &rows)| {
            let answer = self.unpacked(editor, regions, rows, old)?;
            editor.define(old, answer)
        })
    }

    /// Adds a node's work on the slots of a round. Each table is known by its last version in the program.
    fn travel(
        &self,
        editor: &mut Editor,
        regions: &Regions,
        at: usize,
        (values, tables): (&mut FxHashMap<Value, Value>, &mut [(Value, Value)]),
        is_filled: Value,
    ) -> Built<()> {
        let (node, slots) = (&regions.block.nodes[at], editor.shape(is_filled).clone());
        let mut inputs = Vec::from_iter(node.inputs.iter().map(|it| *values.get(it).unwrap_or(it)));
        let (output, mut op) = (node.outputs[0], node.op.clone());
        editor.site = node.site.clone();
        let new = match &mut op {
            Op::Gather(axes) | Op::Scatter { axes, .. }
                if let Some(seed) = regions.seeds.get(&at) =>
            {
                let names = self.held(editor, regions, at);
                *axes = Axes::from_iter(
                    axes.iter().map(|axis| crate::rewrite::editor::after(&names, axis)),
                );
                // An empty slot has an index that no table has.
                let index = &mut inputs[seed.spreads[0].k + 1];
                if editor.ty(*index).dtype == DType::U32 {
                    *index = editor.cast(*index, DType::I64)?;
                }
                let choice = [is_filled, *index, editor.int(editor.ty(*index).dtype, -1)?];
                *index = editor.map(Select, &choice)?;
                let is_chain = |last: Value| {
                    let earlier = |it: &Value| {
                        regions
                            .chained(regions.positions[it])
                            .map(|at| regions.block.nodes[at].outputs[0])
                    };
                    std::iter::successors(Some(last), earlier).any(|it| it == output)
                };
                let Some(table) = tables.iter_mut().find(|table| is_chain(table.0)) else {
                    inputs[0] = editor.emit(Op::Rename(names), &node.inputs[..1])?;
                    values.insert(output, editor.emit(op, &inputs)?);
                    return Ok(());
                };
                let last = inputs.len() - 1;
                (inputs[0], inputs[last]) =
                    (table.1, editor.cast(inputs[last], editor.ty(table.1).dtype)?);
                table.1 = editor.emit(op, &inputs)?;
                return Ok(());
            }
            Op::Check(_) => inputs[0],
            Op::Broadcast(_) => {
                let shape: Shape =
                    self.in_slots(regions, output, slots.size(&self.devices.slot).unwrap_or(0))?;
                editor.broadcast(inputs[0], &shape)?
            }
            Op::Rename(pairs) => {
                pairs.retain(|(from, _)| editor.shape(inputs[0]).has(from));
                editor.emit(op, &inputs)?
            }
            _ => editor.emit(op, &inputs)?,
        };
        values.insert(output, new);
        Ok(())
    }
}
