//! The loops of each [`Shape`].

use super::schedule::Shape;
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::Number;
use axloom_core::kernel::Effect;

/// The room for a strip's accumulators, which should stay in the first cache beside its rows.
const STRIP_BYTES: usize = 16 << 10;
/// How many cache lines of a transposed operand are in use at once.
const TILE_WIDTH: usize = 128;

/// What a loop carries: each reduction's accumulator, or nothing.
pub type Accumulators<'b> = Vec<Number<'b>>;
type Body<'a, 'b> = &'a dyn Fn(&Point<'b>, Accumulators<'b>) -> Accumulators<'b>;

impl<'b> Nest<'b> {
    pub(super) fn run(&self) {
        let index = vec![self.b.index(0); self.kernel.dims.len()];
        let origin = Point { index, lanes: 1, active: None };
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
        self.scalar_loops(&self.schedule.outer, false, origin, Vec::new(), &|at, nothing| {
            match self.schedule.shape {
                Shape::Rows if self.kernel.reduces_rows() => self.sweeps(at),
                Shape::Rows => self.rows(at),
                Shape::Columns => self.columns(at),
                Shape::Strips => self.strips(at),
                Shape::Tiles => self.tiles(at),
            }
            nothing
        });
    }

    fn rows(&self, at: &Point<'b>) {
        let state = self.inner_loops(at, self.identities(), &|at, state| {
            self.vector_loop(self.whole_run(), at, state, &|at, state| self.step(at, &state))
        });
        self.finish(at, &state);
    }

    fn columns(&self, at: &Point<'b>) {
        self.vector_loop(self.aligned_run(at), at, Vec::new(), &|at, nothing| {
            let state = self.inner_loops(at, self.identities(), &|at, state| self.step(at, &state));
            self.finish(at, &state);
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

    fn strips(&self, at: &Point<'b>) {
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
                self.unflatten(loaded.collect())
            };
            b.repeat(run.1, lanes, |offset| save(offset, &identities));
            self.inner_loops(at, Vec::new(), &|at, nothing| {
                self.vector_loop(run, at, nothing, &|at, nothing| {
                    let offset = at.index[dim] - first;
                    save(offset, &self.step(at, &restore(offset)));
                    nothing
                })
            });
            self.vector_loop(run, at, Vec::new(), &|at, nothing| {
                self.finish(at, &restore(at.index[dim] - first));
                nothing
            });
        });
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
    fn moved(&self, at: &Point<'b>, dim: usize, count: Value<'b>) -> Point<'b> {
        let mut moved = at.clone();
        let reversed = self.schedule.reversed == Some(dim);
        moved.index[dim] = if reversed { self.extent(dim) - 1 - count } else { count };
        moved
    }

    fn inner_loops(
        &self,
        at: &Point<'b>,
        state: Accumulators<'b>,
        body: Body<'_, 'b>,
    ) -> Accumulators<'b> {
        self.scalar_loops(&self.schedule.inner, self.schedule.unroll_inner, at, state, body)
    }

    fn scalar_loops(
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
        let vector = |count, active: Option<Value<'b>>, state| {
            let active = active.map(|active| active.to(Elem::I32));
            body(&Point { lanes, active, ..self.moved(at, dim, first + count) }, state)
        };
        if self.extent(dim).as_int().is_some_and(|extent| extent % width == 0) {
            return self.carry((length, lanes), &state, |count, state| vector(count, None, state));
        }
        if self.schedule.always_masked {
            return self.carry((length, lanes), &state, |count, state| {
                vector(count, Some((length - count).at_most(width)), state)
            });
        }
        let full = length & -width;
        let state = self.carry((full, lanes), &state, |count, state| vector(count, None, state));
        let tail = || flatten(&vector(full, Some(length - full), state.clone()));
        self.unflatten(self.b.update_if(full.lt(length), &flatten(&state), tail))
    }

    pub(super) fn carry(
        &self,
        (length, step): (Value<'b>, usize),
        state: &[Number<'b>],
        iteration: impl FnOnce(Value<'b>, Accumulators<'b>) -> Accumulators<'b>,
    ) -> Accumulators<'b> {
        self.unflatten(self.b.fold(
            (length.lit(0), length, step),
            &flatten(state),
            |count, parts| flatten(&iteration(count, self.unflatten(parts))),
        ))
    }

    pub(super) fn unflatten(&self, parts: Vec<Value<'b>>) -> Accumulators<'b> {
        let reductions = if parts.is_empty() { &[] } else { &self.reductions[..] };
        let mut parts = parts.into_iter();
        let mut next = |_| parts.next().expect("each part of each accumulator");
        reductions.iter().map(|reduction| Number::build(reduction.accumulator, &mut next)).collect()
    }
}

pub fn flatten<'b>(state: &[Number<'b>]) -> Vec<Value<'b>> {
    state.iter().flat_map(|number| number.parts()).collect()
}
