//! The loops of reductions. Several rows share a loop, and a sum of computed terms goes in short runs.

use super::loops::{Accumulators, Body, flatten, unflatten};
use super::{Nest, Point};
use crate::ir::Value;
use crate::ops::Number;

/// The room for a strip's accumulators, which should stay in the first cache beside its rows.
const STRIP_BYTES: usize = 16 << 10;
/// The terms of a run, and the rows that a strip takes between loading an accumulator and saving it.
const RUN: usize = 8;
/// The same for products with a narrow factor, where widening more often would cost more than the loads.
const NARROW_RUN: usize = 64;

impl<'b> Nest<'b> {
    /// Reduces the rows at some points side by side, so that they share loads and hide each other's latency.
    pub(super) fn rows(&self, rows: &[Point<'b>]) {
        let count = self.reductions.len();
        let beside = |at: &Point<'b>, row: &Point<'b>| {
            let mut at = at.clone();
            self.schedule.outer.iter().for_each(|&dim| at.index[dim] = row.index[dim]);
            at
        };
        let state =
            self.inner_loops(&rows[0], self.identities().repeat(rows.len()), &|at, state| {
                self.along_row(at, state, &|at, state| {
                    rows.iter()
                        .zip(state.chunks(count))
                        .flat_map(|(row, state)| self.step(&beside(at, row), state))
                        .collect()
                })
            });
        rows.iter().zip(state.chunks(count)).for_each(|(row, state)| self.finish(row, state));
    }

    /// Takes in the whole of the vectorised dimension.
    pub(super) fn along_row(
        &self,
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: Body<'_, 'b>,
    ) -> Accumulators<'b> {
        let (first, length) = self.whole_run();
        if !self.reductions.iter().any(|reduction| reduction.has_runs) {
            return self.vector_loop((first, length), at, state, body);
        }
        let is_narrow = self.reductions.iter().all(|reduction| reduction.factors.is_some());
        let step = if is_narrow { NARROW_RUN } else { RUN } * self.schedule.lanes;
        self.carry((length, step), &state, |first, state| {
            self.in_one_run(state, |state| {
                self.vector_loop((first, (length - first).at_most(step as i64)), at, state, body)
            })
        })
    }

    /// Lets `run` add a few terms in their own dtype, and widens only their sums.
    fn in_one_run(
        &self,
        totals: Accumulators<'b>,
        run: impl FnOnce(Accumulators<'b>) -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        let pairs = || self.reductions.iter().cycle().zip(&totals);
        let sums = run(pairs()
            .map(|(reduction, &total)| reduction.run_start(self).unwrap_or(total))
            .collect());
        let joined = pairs()
            .zip(sums)
            .map(|((it, &total), sum)| if it.has_runs { it.join(sum, total) } else { sum });
        joined.collect()
    }

    /// Takes in the reduced dimensions for one vector, whose accumulators stay in registers.
    pub(super) fn down_column(&self, at: &Point<'b>) -> Accumulators<'b> {
        let has_runs = self.reductions.iter().any(|reduction| reduction.has_runs);
        if !has_runs || self.schedule.inner.is_empty() {
            return self.inner_loops(at, self.identities(), &|at, state| self.step(at, &state));
        }
        self.blocks_of_rows(at, self.identities(), &|at, block, state| {
            self.block_of_rows(at, block, state)
        })
    }

    /// Visits the inner loops, with the last of them in blocks of a few rows: the first, and their number.
    fn blocks_of_rows(
        &self,
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: &dyn Fn(&Point<'b>, [Value<'b>; 2], Accumulators<'b>) -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        let (&last, outer) = self.schedule.inner.split_last().expect("a reduced dimension");
        let extent = self.extent(last);
        self.scalar_loops(outer, false, at, state, &|at, state| {
            self.carry((extent, RUN), &state, |first, state| {
                body(at, [first, (extent - first).at_most(RUN as i64)], state)
            })
        })
    }

    fn block_of_rows(
        &self,
        at: &Point<'b>,
        [first, count]: [Value<'b>; 2],
        state: Accumulators<'b>,
    ) -> Accumulators<'b> {
        let last = self.schedule.inner[self.schedule.inner.len() - 1];
        self.in_one_run(state, |state| {
            self.carry((count, 1), &state, |row, state| {
                self.step(&self.moved(at, last, first + row), &state)
            })
        })
    }

    pub(super) fn strips(&self, at: &Point<'b>) {
        let (b, lanes, (_, extent)) = (self.b, self.schedule.lanes, self.whole_run());
        let dim = self.schedule.vector.expect("a dimension to cut into strips");
        let identities = self.identities();
        let parts = flatten(&identities);
        let bytes: usize = parts.iter().map(|part| part.elem().stored().bits() as usize / 8).sum();
        let width = (STRIP_BYTES / bytes).next_multiple_of(lanes).max(lanes);
        let arrays: Vec<_> = parts.iter().map(|part| b.stack_array(part.elem(), width)).collect();

        b.repeat(extent, width, |first| {
            let run = (first, (extent - first).at_most(width as i64));
            let elements = |offset| {
                arrays
                    .iter()
                    .zip(&parts)
                    .map(move |(array, part)| array.offset(part.elem(), offset))
            };
            let save = |offset, state: &[Number<'b>]| {
                elements(offset)
                    .zip(flatten(state))
                    .for_each(|(element, part)| element.store(part, None));
            };
            let restore = |offset| {
                let loaded =
                    elements(offset).zip(&parts).map(|(element, part)| element.load(part.ty, None));
                unflatten(&identities, loaded.collect())
            };
            b.repeat(run.1, lanes, |offset| save(offset, &identities));
            self.blocks_of_rows(at, Vec::new(), &|at, block, nothing| {
                self.vector_loop(run, at, nothing, &|at, nothing| {
                    let offset = at.index[dim] - first;
                    save(offset, &self.block_of_rows(at, block, restore(offset)));
                    nothing
                })
            });
            self.vector_loop(run, at, Vec::new(), &|at, nothing| {
                self.finish(at, &restore(at.index[dim] - first));
                nothing
            });
        });
    }
}
