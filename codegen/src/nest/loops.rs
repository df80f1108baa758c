//! The loops of each [`Shape`].

use super::schedule::Shape;
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::Number;
use axloom_core::kernel::Effect;

/// How many cache lines of a transposed operand are in use at once.
const TILE_WIDTH: usize = 128;

/// What a loop carries: each reduction's accumulator, or nothing.
pub type Accumulators<'b> = Vec<Number<'b>>;
pub type Body<'a, 'b> = &'a dyn Fn(&Point<'b>, Accumulators<'b>) -> Accumulators<'b>;

impl<'b> Nest<'b> {
    pub(super) fn run(&self) {
        let index = vec![self.b.index(0); self.kernel.dims.len()];
        let origin = Point { index, lanes: 1, active: None, is_interior: false, is_widened: false };
        if !self.schedule.thin_rows {
            return self.vectorised(&origin);
        }
        let thin = self.whole_run().1.lt(3);
        self.b.when(!thin, || self.vectorised(&origin));
        self.b.when(thin, || {
            let dims =
                Vec::from_iter(self.schedule.vector.into_iter().chain(self.schedule.outer.clone()));
            self.scalar_loops(&dims, false, &origin, Vec::new(), &|at, _| self.step(at, &[]));
        });
    }

    fn vectorised(&self, origin: &Point<'b>) {
        let (outer, count) = (&self.schedule.outer, self.schedule.rows_at_once);
        if let (Some((&dim, outer)), 2..) = (outer.split_last(), count) {
            let (extent, each) = (self.extent(dim), |at: &Point<'b>, row| self.moved(at, dim, row));
            let full = extent & -(count as i64);
            self.scalar_loops(outer, false, origin, Vec::new(), &|at, nothing| {
                // The rows are far apart, so that each is followed by the next in one long stream.
                let apart = full >> i64::from(count.ilog2());
                self.b.repeat(apart, 1, |first| {
                    let rows = (0..count as i64).map(|row| each(at, first + apart * row));
                    self.rows(&Vec::from_iter(rows))
                });
                self.b.repeat(extent - full, 1, |row| self.rows(&[each(at, full + row)]));
                nothing
            });
            return;
        }
        if self.watches_subnormals() {
            let (last, outer) = (outer.last().copied(), &outer[..outer.len().saturating_sub(1)]);
            self.scalar_loops(outer, false, origin, Vec::new(), &|at, nothing| {
                self.watched_rows(last, at, &|at| self.columns(at));
                nothing
            });
            return;
        }
        self.scalar_loops(outer, false, origin, Vec::new(), &|at, nothing| {
            match self.schedule.shape {
                Shape::Rows if self.kernel.reduces_rows() => self.sweeps(at),
                Shape::Rows => self.rows(std::slice::from_ref(at)),
                Shape::Columns => self.columns(at),
                Shape::Strips => self.strips(at),
                Shape::Tiles => self.tiles(at),
            }
            nothing
        });
    }

    fn columns(&self, at: &Point<'b>) {
        self.vector_loop(self.aligned_run(at), at, Vec::new(), &|at, nothing| {
            self.finish(at, &self.down_column(at));
            nothing
        });
    }

    /// The rest of a row, after running the points before its first aligned store. A stencil's rows
    /// start one element in, and vectors that straddle cache lines would halve its speed.
    fn aligned_run(&self, at: &Point<'b>) -> (Value<'b>, Value<'b>) {
        let (run, lanes) = (self.whole_run(), self.schedule.lanes);
        let (true, Some(dim), Some(&Effect::Store { operand, .. })) =
            (self.schedule.thin_rows, self.schedule.vector, self.kernel.effects.last())
        else {
            return run;
        };
        let width = self.kernel.operands[operand].dtype.bytes().ilog2();
        let element = self.argument(self.slots.pointer(operand)) >> i64::from(width);
        let head = ((run.0 - element) & (lanes as i64 - 1)).unless(run.1.lt(4 * lanes as i64), 0);
        self.b.when(head.gt(0), || {
            let active = Some(head.to(Elem::I32));
            self.step(&Point { lanes, active, ..self.moved(at, dim, run.0) }, &[]);
        });
        (head, run.1 - head)
    }

    fn tiles(&self, at: &Point<'b>) {
        let (_, extent) = self.whole_run();
        self.b.repeat(extent, TILE_WIDTH, |first| {
            let run = (first, (extent - first).at_most(TILE_WIDTH as i64));
            self.inner_loops(at, Vec::new(), &|at, nothing| {
                self.vector_loop(run, at, nothing, &|at, _| self.step(at, &[]))
            });
        });
    }

    pub(super) fn identities(&self) -> Accumulators<'b> {
        self.reductions.iter().map(|reduction| reduction.identity(self)).collect()
    }

    pub(super) fn finish(&self, at: &Point<'b>, state: &[Number<'b>]) {
        self.reductions
            .iter()
            .zip(state)
            .for_each(|(reduction, &total)| reduction.finish(self, at, total));
    }

    /// The first index and the length of the vectorised dimension.
    pub(super) fn whole_run(&self) -> (Value<'b>, Value<'b>) {
        (self.b.index(0), self.schedule.vector.map_or(self.b.index(1), |dim| self.extent(dim)))
    }

    /// `at`, moved to where a dimension's loop stands after `count` points.
    pub(super) fn moved(&self, at: &Point<'b>, dim: usize, count: Value<'b>) -> Point<'b> {
        let mut moved = at.clone();
        let reversed = self.schedule.reversed == Some(dim);
        moved.index[dim] = if reversed { self.extent(dim) - 1 - count } else { count };
        moved
    }

    pub(super) fn inner_loops(
        &self,
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: Body<'_, 'b>,
    ) -> Accumulators<'b> {
        self.scalar_loops(&self.schedule.inner, self.schedule.unroll_inner, at, state, body)
    }

    pub(super) fn scalar_loops(
        &self,
        dims: &[usize],
        unroll: bool,
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: Body<'_, 'b>,
    ) -> Accumulators<'b> {
        let Some((&dim, rest)) = dims.split_first() else { return body(at, state) };
        let iteration = |count, state| {
            self.scalar_loops(rest, unroll, &self.moved(at, dim, count), state, body)
        };
        match self.extent(dim).as_int().filter(|_| unroll) {
            Some(extent) => {
                (0..extent).fold(state, |state, count| iteration(self.b.index(count), state))
            }
            None => self.carry((self.extent(dim), 1), &state, iteration),
        }
    }

    /// Runs over a part of the vectorised dimension. If the extent is fixed, the part begins at a
    /// multiple of the lanes, and ends at one or at the extent.
    pub(super) fn vector_loop(
        &self,
        (first, length): (Value<'b>, Value<'b>),
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: Body<'_, 'b>,
    ) -> Accumulators<'b> {
        let Some(dim) = self.schedule.vector else { return body(at, state) };
        let (lanes, width) = (self.schedule.lanes, self.schedule.lanes as i64);
        let vector = |count, active: Option<Value<'b>>, is_interior, state| {
            let active = active.map(|active| active.to(Elem::I32));
            body(&Point { lanes, active, is_interior, ..self.moved(at, dim, first + count) }, state)
        };
        let is_even = self.extent(dim).as_int().is_some_and(|extent| extent % width == 0);
        let masked = |from: Value<'b>, to: Value<'b>, state: &[Number<'b>]| {
            self.carry((to - from, lanes), state, |count, state| {
                let active = (!is_even).then(|| (to - from - count).at_most(width));
                vector(from + count, active, false, state)
            })
        };
        if let Some((low, high)) = self.interior().filter(|_| self.schedule.peels) {
            let origin = self.start(dim) + first;
            let head =
                ((self.b.index(low + width - 1) - origin) & -width).at_least(0).at_most(length);
            let inside =
                ((self.b.index(high) - origin).at_most(length) - head).at_least(0) & -width;
            let state = if low > 0 { masked(length.lit(0), head, &state) } else { state };
            let state = self.carry((inside, lanes), &state, |count, state| {
                vector(head + count, None, true, state)
            });
            return masked(head + inside, length, &state);
        }
        if is_even || self.schedule.always_masked {
            return masked(length.lit(0), length, &state);
        }
        let full = length & -width;
        let state =
            self.carry((full, lanes), &state, |count, state| vector(count, None, false, state));
        let tail = || flatten(&vector(full, Some(length - full), false, state.clone()));
        unflatten(&state, self.b.update_if(full.lt(length), &flatten(&state), tail))
    }

    pub(super) fn carry(
        &self,
        (length, step): (Value<'b>, usize),
        state: &[Number<'b>],
        iteration: impl FnOnce(Value<'b>, Accumulators<'b>) -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        let next = |count, parts| flatten(&iteration(count, unflatten(state, parts)));
        unflatten(state, self.b.fold((length.lit(0), length, step), &flatten(state), next))
    }
}

/// Numbers with these parts, each as complex as its like.
pub fn unflatten<'b>(likes: &[Number<'b>], parts: Vec<Value<'b>>) -> Accumulators<'b> {
    let mut parts = parts.into_iter();
    likes
        .iter()
        .map(|like| like.map(|_| parts.next().expect("each part of each accumulator")))
        .collect()
}

pub fn flatten<'b>(state: &[Number<'b>]) -> Vec<Value<'b>> {
    state.iter().flat_map(|number| number.parts()).collect()
}
