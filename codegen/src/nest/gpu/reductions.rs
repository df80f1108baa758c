//! Reductions and scans. They use no atomics, so their order depends on sizes alone.
//!
//! With few elements to reduce, each is cut into chunks, and the entry point is launched twice: first
//! to spill each chunk's accumulators, and then to use them. Between those, a scan with many chunks adds them up in sections.

use super::{Array, Thread, divide, low_bits};
use crate::ir::{Elem, Value};
use crate::nest::Point;
use crate::nest::loops::{Accumulators, flatten, unflatten};
use crate::nest::reduction::{Kind, Reduction};
use crate::ops::Number;
use axloom_core::DType;
use axloom_core::gpu::{BLOCK_SHIFT, BLOCK_THREADS, PARTIAL_BYTES, WARP_SHIFT, Word};
use axloom_core::kernel::Effect;

impl<'b> Thread<'b> {
    fn joined(&self, terms: &[Number<'b>], totals: &[Number<'b>]) -> Accumulators<'b> {
        let reductions = self.nest.reductions.iter().zip(terms).zip(totals);
        reductions.map(|((reduction, &term), &total)| reduction.join(term, total)).collect()
    }

    fn terms(&self, values: &[Number<'b>]) -> Accumulators<'b> {
        let reductions = self.nest.reductions.iter();
        reductions
            .map(|reduction| values[reduction.value as usize].cast(reduction.accumulator))
            .collect()
    }

    fn update_if(
        &self,
        condition: Value<'b>,
        state: &[Number<'b>],
        then: impl FnOnce() -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        unflatten(state, self.nest.b.update_if(condition, &flatten(state), || flatten(&then())))
    }

    /// Runs over the numbers below `end`, from `first` on, in steps of `1 << shift`.
    fn strided(
        &self,
        (first, end, shift): (Value<'b>, Value<'b>, Value<'b>),
        state: &[Number<'b>],
        step: impl FnOnce(Value<'b>, Accumulators<'b>) -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        let trip_count = (end - first + low_bits(shift)) >> shift;
        self.nest.carry((trip_count, 1), state, |iteration, state| {
            step(first + (iteration << shift), state)
        })
    }

    /// Where a chunk of an item spills each accumulator.
    fn spills(&self, item: Value<'b>, chunk: Value<'b>) -> Vec<Array<'b>> {
        let (reductions, scratch) = (&self.nest.reductions, self.word(Word::Scratch).to_pointer());
        let first = (chunk * self.word(Word::Items) + item) * reductions.len() as i64;
        let element = |at: i64| scratch.offset(Elem::U8, (first + at) * PARTIAL_BYTES as i64);
        (0..)
            .zip(reductions)
            .map(|(at, reduction)| Array { dtype: reduction.accumulator, first: element(at) })
            .collect()
    }

    /// Adds to `totals` a member's share of what some chunks of an item have spilled.
    fn spilled(
        &self,
        (item, member): (Value<'b>, Value<'b>),
        [first, end]: [Value<'b>; 2],
        totals: &[Number<'b>],
    ) -> Accumulators<'b> {
        self.strided((first + member, end, self.word(Word::GroupShift)), totals, |chunk, totals| {
            self.joined(&get_all(&self.spills(item, chunk)), &totals)
        })
    }

    /// Reduces the totals of the threads of a warp whose numbers differ only in the bits of `members`.
    fn across_warp(&self, members: Value<'b>, totals: Accumulators<'b>) -> Accumulators<'b> {
        (0..WARP_SHIFT).fold(totals, |totals, bit| {
            let bit = members.lit(1 << bit);
            self.update_if((members & bit).ne(0), &totals, || {
                self.joined(&of_lane(&totals, "xor", bit), &totals)
            })
        })
    }

    /// As [`Thread::across_warp`], between warps. Only a group's first thread gets the result.
    fn across_block(&self, members: Value<'b>, totals: Accumulators<'b>) -> Accumulators<'b> {
        let (b, warp) = (self.nest.b, 1i64 << WARP_SHIFT);
        let reductions = self.nest.reductions.iter().zip(totals);
        let room = self.shared(DType::Cf64, BLOCK_THREADS as usize).first;
        let across = |(reduction, total): (&Reduction, Number<'b>)| {
            let element =
                |thread| Array { dtype: reduction.accumulator, first: room }.moved(thread);
            element(b.thread()).store(&[total]);
            b.barrier();
            let others = (warp..BLOCK_THREADS.into()).step_by(warp as usize);
            let total = others.fold(total, |total, bits| {
                let joined = reduction.join(element(b.thread() | bits).get(), total);
                joined.only_if((members & bits).eq(bits), total)
            });
            b.barrier();
            total
        };
        reductions.map(across).collect()
    }

    pub fn reduce(&self) {
        let (b, nest) = (self.nest.b, &self.nest);
        let (reduced, kept) = self.described.reduced_and_kept();
        let (group, chunks) = (self.word(Word::GroupShift), self.word(Word::ChunkShift));
        let others = group.lit(i64::from(BLOCK_SHIFT)) - group;
        // Neighbouring threads lie along the last dimension.
        let (members, member, local) = match reduced.last() > kept.last() {
            true => (low_bits(group), b.thread() & low_bits(group), b.thread() >> group),
            false => {
                (low_bits(group) << others, b.thread() >> others, b.thread() & low_bits(others))
            }
        };
        let (item, chunk) = ((b.block() >> chunks << others) + local, b.block() & low_bits(chunks));
        let is_inside = item.lt(self.word(Word::Items));
        let element = self.decoded(&self.origin(), &kept, item);

        let totals = self.update_if(is_inside, &nest.identities(), || {
            let totals = self.spilled(
                (item, member),
                [b.index(0), self.word(Word::Spilled)],
                &nest.identities(),
            );
            let (worker, in_row) = ((chunk << group) + member, self.word(Word::RowShift));
            let rows = (worker >> in_row, self.word(Word::Steps), group + chunks - in_row);
            self.strided(rows, &totals, |row, totals| {
                let (last, outer) = reduced.split_last().unzip();
                let mut at = self.decoded(&element, outer.unwrap_or(&[]), row);
                let extent = last.map_or(b.index(1), |&last| nest.extent(last));
                self.strided(
                    (worker & low_bits(in_row), extent, in_row),
                    &totals,
                    |along, totals| {
                        last.into_iter().for_each(|&last| at.index[last] = along);
                        let values = self.evaluate(&at, |_| None);
                        self.act_all(&at, &values);
                        self.joined(&self.terms(&values), &totals)
                    },
                )
            })
        });
        let totals = self.across_warp(members, totals);
        let spans_warps = members.ge(1 << WARP_SHIFT);
        let totals =
            self.update_if(spans_warps, &totals, || self.across_block(members, totals.clone()));
        b.when(is_inside & member.eq(0), || {
            self.conclude(&element, (item, chunk), &totals, b.bool(true))
        });
    }

    /// Spills the totals if this launch is to, and else stores the reductions if they are `whole`.
    fn conclude(
        &self,
        element: &Point<'b>,
        (item, chunk): (Value<'b>, Value<'b>),
        totals: &[Number<'b>],
        whole: Value<'b>,
    ) {
        let (b, spills) = (self.nest.b, self.word(Word::Spills).ne(0));
        b.when(spills, || {
            self.spills(item, chunk).iter().zip(totals).for_each(|(to, &total)| to.store(&[total]));
        });
        b.when(!spills & whole, || self.nest.finish(element, totals));
    }

    /// The total of what comes before a chunk of a line, or else that of a section's chunks.
    fn earlier(
        &self,
        (line, member): (Value<'b>, Value<'b>),
        chunk: Value<'b>,
    ) -> Accumulators<'b> {
        let (b, shift, spilled) =
            (self.nest.b, self.word(Word::RowShift), self.word(Word::Spilled));
        let adds_sections = self.word(Word::Sections).ne(0);
        let section = (chunk.at_most(spilled) >> shift).unless(adds_sections, b.index(0));
        let first = section.unless(adds_sections, chunk) << shift;
        let end = chunk.at_most(spilled).unless(adds_sections, (chunk + 1) << shift);
        let totals =
            self.spilled((line, member), [spilled, spilled + section], &self.nest.identities());
        let totals = self.spilled((line, member), [first, end], &totals);
        self.across_warp(low_bits(self.word(Word::GroupShift)), totals)
    }

    /// Each member's term, after those of the members before it.
    fn along_group(&self, member: Value<'b>, terms: Accumulators<'b>) -> Accumulators<'b> {
        (0..WARP_SHIFT).fold(terms, |sums, bit| {
            self.update_if(self.word(Word::GroupShift).gt(i64::from(bit)), &sums, || {
                let below = of_lane(&sums, "up", self.nest.b.index(1 << bit));
                only_if(member.ge(1 << bit), &self.joined(&sums, &below), &sums)
            })
        })
    }

    /// A thread starts the loads of `points` steps at once, as each step must wait for the one before.
    pub fn scan(&self, points: u32) {
        let (b, nest) = (self.nest.b, &self.nest);
        let (reduced, kept) = self.described.reduced_and_kept();
        let (dim, extent) = (reduced[0], nest.extent(reduced[0]));
        let reverse = |effect: &Effect| matches!(effect, Effect::Scan { reverse: true, .. });
        let is_reversed = nest.kernel.effects.iter().any(reverse);
        let (group, steps) = (self.word(Word::GroupShift), self.word(Word::Steps));
        let thread = (b.block() << i64::from(BLOCK_SHIFT)) + b.thread();
        let (member, lines) = (thread & low_bits(group), self.word(Word::Items));
        let [chunk, line] = divide(thread >> group, lines, self.word(Word::ItemsReciprocal));
        let last_chunk = low_bits(self.word(Word::ChunkShift));
        let first = self.decoded(&self.origin(), &kept, line);

        let load = |step: Value<'b>| {
            let count = ((chunk * steps + step) << group) + member;
            let (is_inside, count) = (count.lt(extent), count.at_most(extent - 1));
            let mut at = first.clone();
            at.index[dim] = if is_reversed { extent - 1 - count } else { count };
            (step, is_inside, self.evaluate(&at, |_| None), at)
        };
        let earlier = self.earlier((line, member), chunk.at_most(last_chunk));
        let totals = nest.carry((steps, points as usize), &earlier, |step, earlier| {
            let loaded = Vec::from_iter((0..i64::from(points)).map(|nth| load(step + nth)));
            loaded.into_iter().fold(earlier, |earlier, (step, is_inside, values, at)| {
                self.update_if(step.lt(steps), &earlier, || {
                    let terms = only_if(is_inside, &self.terms(&values), &nest.identities());
                    let sums = self.joined(&self.along_group(member, terms), &earlier);
                    let stores = is_inside & self.word(Word::Spills).eq(0);
                    b.when(stores, || self.store_scans(&at, &values, &sums));
                    let last_member = (b.thread() | low_bits(group)) & ((1 << WARP_SHIFT) - 1);
                    self.update_if(group.gt(0), &sums, || of_lane(&sums, "idx", last_member))
                })
            })
        });
        // Only the launch that adds up sections spills after another has.
        let spill = chunk + self.word(Word::Spilled);
        b.when(member.eq(0) & chunk.le(last_chunk), || {
            self.conclude(&first, (line, spill), &totals, chunk.eq(last_chunk));
        });
    }

    fn store_scans(&self, at: &Point<'b>, values: &[Number<'b>], sums: &[Number<'b>]) {
        self.act_all(at, values);
        for (reduction, &sum) in self.nest.reductions.iter().zip(sums) {
            let Kind::Scan { start } = reduction.kind else { continue };
            let sum = start.map_or(sum, |start| reduction.join(values[start as usize], sum));
            self.nest.locate(reduction.operand, &[], at).write(&[sum.cast(reduction.dtype)]);
        }
    }
}

fn get_all<'b>(elements: &[Array<'b>]) -> Accumulators<'b> {
    elements.iter().map(|element| element.get()).collect()
}

fn of_lane<'b>(state: &[Number<'b>], mode: &str, lane: Value<'b>) -> Accumulators<'b> {
    state.iter().map(|number| number.map(|part| part.of_lane(mode, lane))).collect()
}

fn only_if<'b>(
    condition: Value<'b>,
    then: &[Number<'b>],
    otherwise: &[Number<'b>],
) -> Accumulators<'b> {
    then.iter()
        .zip(otherwise)
        .map(|(then, &otherwise)| then.only_if(condition, otherwise))
        .collect()
}
