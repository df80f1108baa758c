//! Reductions and scans. Each runs in an order that depends on the kernel and the target alone.

use super::schedule::{Schedule, Shape};
use super::{Nest, Point};
use crate::ir::Elem;
use crate::ops::{self, Number};
use axloom_core::abi::Slots;
use axloom_core::kernel::{Effect, Instr, Kernel, Reg};
use axloom_core::{DType, Elementwise, ReduceOp};

/// The most terms that one lane adds in `f32`. NumPy's pairwise sum has runs of this length too.
const NARROW_TERMS: u64 = 16;

/// The factors of a product in `f32`, if one of them is stored in a narrow dtype.
pub fn narrow_product(kernel: &Kernel, value: Reg) -> Option<[Reg; 2]> {
    let applied = |reg: Reg, wanted| match kernel.body[reg as usize] {
        Instr::Apply { op, ref args } if op == wanted => Some(&args[..]),
        _ => None,
    };
    let is_narrow = |&factor: &Reg| {
        applied(factor, Elementwise::Cast(DType::F32)).is_some_and(|stored| {
            matches!(kernel.body[stored[0] as usize],
                Instr::Load { operand, .. } if kernel.operands[operand].dtype.is_narrow())
        })
    };
    let factors = applied(value, Elementwise::Mul).filter(|it| it.iter().any(is_narrow))?;
    factors.try_into().ok()
}

#[derive(Clone, Copy)]
pub enum Kind {
    Reduce,
    Scan { start: Option<Reg> },
}

#[derive(Clone)]
pub struct Reduction {
    pub kind: Kind,
    pub operand: usize,
    pub value: Reg,
    reduce_op: ReduceOp,
    pub dtype: DType,
    pub accumulator: DType,
    /// Whether short runs of its terms are summed before they are widened.
    pub has_runs: bool,
    /// Those of a [`narrow_product`], which is summed as matrix products are: by fused multiply-adds.
    pub factors: Option<[Reg; 2]>,
}

impl Reduction {
    pub fn new(effect: &Effect, kernel: &Kernel, schedule: &Schedule) -> Option<Reduction> {
        let (kind, operand, value, reduce_op) = match *effect {
            Effect::Reduce { operand, value, reduce_op } => {
                (Kind::Reduce, operand, value, reduce_op)
            }
            Effect::Scan { operand, value, start, reduce_op, .. } => {
                (Kind::Scan { start }, operand, value, reduce_op)
            }
            _ => return None,
        };
        let plain =
            Reduction::of(kernel, value, reduce_op, kernel.operands[operand].dtype, schedule);
        // The factors in some lanes may leave the range of `f32`, though no running product does.
        let is_running = reduce_op == ReduceOp::Product && matches!(kind, Kind::Scan { .. });
        Some(Reduction {
            kind,
            accumulator: if is_running { plain.dtype.widened() } else { plain.accumulator },
            operand,
            has_runs: plain.has_runs && matches!(kind, Kind::Reduce),
            ..plain
        })
    }

    /// A reduction that has no operand of its own.
    pub fn of(
        kernel: &Kernel,
        value: Reg,
        reduce_op: ReduceOp,
        dtype: DType,
        schedule: &Schedule,
    ) -> Reduction {
        let long_sum =
            reduce_op == ReduceOp::Sum && schedule.terms.is_none_or(|n| n > NARROW_TERMS);
        let accumulator = if long_sum { dtype.widened() } else { dtype };
        // Computed terms have been rounded already. Stored ones may be exact, and cost only their loads.
        let has_runs = accumulator != dtype
            && matches!(kernel.body[value as usize], Instr::Apply { op, .. } if op != Elementwise::Select);
        Reduction {
            kind: Kind::Reduce,
            operand: usize::MAX,
            value,
            reduce_op,
            dtype,
            accumulator,
            has_runs,
            factors: narrow_product(kernel, value).filter(|_| has_runs && dtype == DType::F32),
        }
    }

    pub fn join<'b>(&self, term: Number<'b>, total: Number<'b>) -> Number<'b> {
        let dtype =
            if total.re.elem() == Elem::of(self.dtype) { self.dtype } else { self.accumulator };
        ops::apply(self.reduce_op.elementwise(), &[term.cast(dtype), total])
    }

    /// The accumulator with which a run starts, if it has runs.
    pub(super) fn run_start<'b>(&self, nest: &Nest<'b>) -> Option<Number<'b>> {
        let zero = || Number::constant(nest.b, self.reduce_op.identity(self.dtype));
        self.has_runs.then(|| zero().map(|part| part.splat(nest.schedule.lanes)))
    }

    fn nothing<'b>(&self, nest: &Nest<'b>) -> Number<'b> {
        Number::constant(nest.b, self.reduce_op.identity(self.accumulator))
    }

    /// The first accumulator. A scan along the lanes carries one sum, and all else one a lane.
    pub(super) fn identity<'b>(&self, nest: &Nest<'b>) -> Number<'b> {
        match (self.kind, nest.schedule.shape) {
            (Kind::Scan { .. }, Shape::Rows) => self.nothing(nest),
            _ => self.nothing(nest).map(|part| part.splat(nest.schedule.lanes)),
        }
    }

    /// Takes in the point's value, and gives the next accumulator.
    pub(super) fn step<'b>(
        &self,
        nest: &Nest<'b>,
        at: &Point<'b>,
        get: impl Fn(Reg) -> Number<'b>,
        total: Number<'b>,
    ) -> Number<'b> {
        let (term, along_lanes) = (get(self.value), nest.schedule.shape == Shape::Rows);
        let Kind::Scan { start } = self.kind else {
            let next = match self.factors.filter(|_| total.re.elem() == Elem::F32) {
                Some([one, other]) => total.map(|sum| get(one).re.mul_add(get(other).re, sum)),
                None => self.join(term, total),
            };
            // Otherwise the lanes outside the box belong to elements that are never stored.
            return at
                .mask()
                .filter(|_| along_lanes)
                .map_or(next, |mask| next.only_if(mask, total));
        };
        let (sums, next) = if along_lanes {
            // A lane depends only on earlier ones, and nothing follows a vector that is cut short.
            let prefix = self.prefixes(nest, term, at.lanes);
            let last = prefix.map(|part| part.lane(nest.b.index(at.lanes as i64 - 1)));
            (self.join(prefix, total), self.join(last, total))
        } else {
            (self.join(term, total), self.join(term, total))
        };
        let sums = start.map_or(sums, |start| self.join(get(start), sums));
        nest.locate(self.operand, &[], at).store(sums.cast(self.dtype));
        next
    }

    fn prefixes<'b>(&self, nest: &Nest<'b>, terms: Number<'b>, lanes: usize) -> Number<'b> {
        let terms = terms.cast(self.accumulator).map(|part| part.splat(lanes));
        (0..lanes.ilog2()).fold(terms, |sums, round| {
            let picks = lanes - (1 << round)..2 * lanes - (1 << round);
            let mut nothing = self.nothing(nest).parts().map(|part| part.splat(lanes));
            let earlier =
                |part| nothing.next().expect("as many parts").shuffle(part, picks.clone());
            self.join(sums.map(earlier), sums)
        })
    }

    /// Joins the lanes of an accumulator, until there are so many.
    pub(super) fn narrowed<'b>(&self, mut total: Number<'b>, lanes: usize) -> Number<'b> {
        while total.re.ty.lanes > lanes {
            let half = |which: usize| total.map(|part| part.halves()[which]);
            total = self.join(half(1), half(0));
        }
        total
    }

    /// Stores a reduction's result.
    pub(super) fn finish<'b>(&self, nest: &Nest<'b>, at: &Point<'b>, total: Number<'b>) {
        if let Kind::Scan { .. } = self.kind {
            return;
        }
        let total = self.narrowed(total, at.lanes);
        let elements = nest.locate(self.operand, &[], at);
        let first = nest.argument(Slots::FIRST).ne(0);
        let earlier = elements.only_if(!first).load();
        elements.store(total.only_if(first, self.join(earlier, total)).cast(self.dtype));
    }
}
