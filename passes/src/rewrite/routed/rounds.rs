//! Takes the elements to their owners in rounds, each of which fits a fixed number of slots on every device.
//!
//! All devices go on for as many rounds as the fullest needs. So a skewed load takes longer, and no more memory.

use super::devices::{Segments, Trade};
use super::regions::{Regions, Trip};
use super::routing::Routing;
use super::work::Work;
use crate::rewrite::editor::{Built, Editor};
use crate::routes::BOUNDED_HINT;
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp};
use axloom_ir::{TensorType, TripCount, Value};

/// An even load takes up to this many rounds, so that one more for a slight skew costs little.
const MOST_EVEN_ROUNDS: u64 = 16;
/// A round should move this many bytes, to hide its latency.
const ROUND_BYTES: f64 = 262_144.0;
/// It should bring this many rows for each matrix of this many bytes that it multiplies by.
const MATRIX_BYTES: f64 = 4096.0;
const ROWS_PER_MATRIX: u64 = 256;

/// How much one round takes.
struct Pace {
    /// A device gets this many elements, and a few more where shares are rounded.
    room: u64,
    slots: u64,
    even_rounds: u64,
}

/// Whose elements a device takes in which round.
#[derive(Clone, Copy)]
enum Turns {
    /// In each of so many rounds, an equal share of each peer's.
    Shares(Value),
    /// Those of one peer after another, with these [`Routing::queues`].
    InOrder([Value; 2]),
}

impl Routing {
    fn pace(&self, regions: &Regions, trip: &Trip) -> Pace {
        let nodes = &regions.block.nodes;
        let bytes: f64 =
            trip.payloads.iter().chain(&trip.answers).map(|&it| regions.bytes(it)).sum();
        let mut even_rounds =
            ((bytes * self.slots as f64 / ROUND_BYTES) as u64).min(MOST_EVEN_ROUNDS);
        let is_matrix = |&value: &Value| regions.bytes(value) >= MATRIX_BYTES;
        let multiplies = |&at: &usize| {
            nodes[at].op.as_product().is_some() && nodes[at].inputs.iter().any(is_matrix)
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

    /// How many rounds the fullest device needs.
    fn rounds(&self, editor: &mut Editor, pace: &Pace) -> Built {
        let total = editor.reduce(ReduceOp::Sum, self.arriving, [self.devices.peer.clone()])?;
        let padded = editor.with_int(Add, total, (pace.room - 1).into())?;
        let own = editor.with_int(Div, padded, pace.room.into())?;
        let own = editor.cast(own, DType::I32)?;
        let most = editor.reduce(ReduceOp::Max, own, [self.devices.axis.clone()])?;
        editor.cast(most, DType::I64)
    }

    /// How many elements are ahead of those that a device sends to each peer, and of those that it gets from each.
    fn queues(&self, editor: &mut Editor) -> Built<[Value; 2]> {
        let ahead = editor.sums_before(self.arriving, &self.devices.peer)?;
        let narrow = editor.cast(
            ahead,
            if self.slots * self.devices.peers < 1 << 31 { DType::I32 } else { DType::I64 },
        )?;
        let reason =
            "each device learns its place in each other's queue, as stores keep their order";
        let own = self.devices.transposed(editor, narrow, reason)?;
        Ok([editor.cast(own, DType::I64)?, ahead])
    }

    /// A round's segments among the packed elements, and among the slots of their owners.
    fn segments(
        &self,
        editor: &mut Editor,
        pace: &Pace,
        turns: Turns,
        round: Value,
    ) -> Built<[Segments; 2]> {
        let next = editor.with_int(Add, round, 1)?;
        let mut gone = |side: usize, round: Value| {
            let count = [self.sent.lengths, self.arriving][side];
            match turns {
                Turns::InOrder(ahead) => {
                    let taken = editor.with_int(Mul, round, pace.room.into())?;
                    let own = editor.map(Sub, &[taken, ahead[side]])?;
                    editor.at_most(own, count)
                }
                Turns::Shares(rounds) => {
                    editor.map(Mul, &[count, round]).and_then(|it| editor.map(Div, &[it, rounds]))
                }
            }
        };
        let (sent, received) =
            ([gone(0, next)?, gone(0, round)?], [gone(1, next)?, gone(1, round)?]);
        let here = Segments {
            starts: editor.map(Add, &[self.sent.starts, sent[1]])?,
            lengths: editor.map(Sub, &sent)?,
        };
        let arriving = editor.map(Sub, &received)?;
        Ok([here, self.devices.packed(editor, arriving)?])
    }

    /// Adds a trip, and defines its outputs.
    pub fn run(&self, editor: &mut Editor, regions: &Regions, trip: &Trip) -> Built<()> {
        let (devices, pace) = (&self.devices, self.pace(regions, trip));
        let packed = trip
            .payloads
            .iter()
            .map(|&it| self.packed(editor, regions, it))
            .collect::<Built<Vec<_>>>()?;
        let rounds = self.rounds(editor, &pace)?;
        let turns = if regions.key.in_order {
            Turns::InOrder(self.queues(editor)?)
        } else {
            Turns::Shares(rounds)
        };
        let trade = |[sent, received]: [Segments; 2], rows, reason: &str| Trade {
            sent,
            received,
            rows,
            expected_rows: devices.remote(self.slots).div_ceil(pace.even_rounds),
            expected_rounds: Some(pace.even_rounds),
            reason: format!("{reason}; the bytes are those of an even spread"),
        };
        let mut going = "each element goes to the device that holds what it indexes".to_owned();
        if trip.nodes.iter().any(|&at| regions.indexes_own_axis(at)) {
            going += &format!(" ({BOUNDED_HINT})");
        }
        let (work, first) = (Work::new(editor, self, regions, trip)?, editor.int(DType::I64, 0)?);
        let mut starts = vec![editor.map(Lt, &[first, rounds])?, first];
        starts.extend(work.updated_tables());
        for &answer in &trip.answers {
            let (dtype, shape) =
                (editor.ty(answer).dtype, self.in_slots(regions, answer, self.slots)?);
            starts.push(editor.zeros(&TensorType { dtype, shape })?);
        }
        let ends = editor.repeat(TripCount::While, &starts, |editor, carried| {
            let (tables, returned) = carried[2..].split_at(trip.updates.len());
            let [here, there] = self.segments(editor, &pace, turns, carried[1])?;
            let out = trade([here, there], pace.slots, &going);
            let back = trade([there, here], self.slots, "each element's answer comes back");
            let arrived = packed
                .iter()
                .map(|&rows| devices.trade(editor, &out, rows, None))
                .collect::<Built<_>>()?;
            let count = editor.reduce(ReduceOp::Sum, there.lengths, [devices.peer.clone()])?;
            let slots = [
                editor.iota(&devices.slot, pace.slots, DType::I32)?,
                editor.cast(count, DType::I32)?,
            ];
            let is_filled = editor.map(Lt, &slots)?;
            let [tables, answers] = work.on_slots(editor, arrived, tables, is_filled)?;
            let next = editor.with_int(Add, carried[1], 1)?;
            let mut results = [vec![editor.map(Lt, &[next, rounds])?, next], tables].concat();
            for (answer, &earlier) in answers.into_iter().zip(returned) {
                results.push(devices.trade(editor, &back, answer, Some(earlier))?);
            }
            Ok(results)
        })?;
        let (tables, answers) = ends[2..].split_at(trip.updates.len());
        work.finish(editor, tables)?;
        trip.answers.iter().zip(answers).try_for_each(|(&old, &rows)| {
            let answer = self.unpacked(editor, regions, rows, old)?;
            editor.define(old, answer)
        })
    }
}
