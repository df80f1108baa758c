//! Range analysis: how far an integer tensor can be from a multiple of its own position.

mod arithmetic;
mod near;
mod reals;

pub use near::Near;

use crate::walk::{self, PerValue};
use crate::window;
use axloom_core::Elementwise;
use axloom_ir::{Axis, Function, Node, Op, Reindex, Shape, TensorType, TripCount, Value};
use smallvec::SmallVec;

/// What happens to a sum at the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ends {
    Open,
    Wrapped(i128),
    Clamped(i128, i128),
}

/// `factor` times the position along `axis`.
#[derive(Clone, Debug, PartialEq)]
struct Term {
    axis: Axis,
    size: u64,
    factor: i128,
}

/// Every element is the sum of `terms` and of something in `lo..=hi`, over `divisor` and rounded
/// down, and then treated as `ends` says. A float has no terms, and may also be NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    terms: SmallVec<[Term; 1]>,
    lo: i128,
    hi: i128,
    divisor: i128,
    ends: Ends,
}

/// `offset + Σ factor · position along an axis`.
#[derive(Clone, Debug)]
pub struct Affine {
    pub terms: Vec<(Axis, i64)>,
    pub offset: i64,
}

impl Affine {
    /// The least and the greatest sum of its terms along the axes of `shape`.
    pub fn spans(&self, shape: &Shape) -> (i64, i64) {
        let span = |(axis, factor): &(Axis, i64)| {
            factor.saturating_mul(shape.size(axis).unwrap_or(1).saturating_sub(1) as i64)
        };
        self.terms.iter().map(span).fold((0i64, 0i64), |(least, most), span| {
            (least.saturating_add(span.min(0)), most.saturating_add(span.max(0)))
        })
    }
}

/// The range of every value that has one.
pub fn analyse(function: &Function) -> PerValue<Option<Range>> {
    let mut ranges = PerValue::new(function.values.len(), None);
    for (node, _) in walk::nodes(function) {
        if node.blocks.is_empty() {
            let known: Vec<_> = node.inputs.iter().map(|&input| ranges[input].as_ref()).collect();
            let (types, output) = (walk::input_types(function, node), node.outputs[0]);
            ranges[output] = Range::of(&node.op, &known, &types, function.ty(output));
        } else if let Op::Loop(TripCount::Fixed(trip_count)) = node.op {
            for (k, &param) in node.blocks[0].params.iter().enumerate() {
                ranges[param] = counter(function, node, k, trip_count, &ranges);
            }
        }
    }
    ranges
}

/// The range of a loop's carried value `k`, if each iteration adds the same constant to it.
fn counter(
    function: &Function,
    node: &Node,
    k: usize,
    trip_count: u64,
    ranges: &PerValue<Option<Range>>,
) -> Option<Range> {
    let body = &node.blocks[0];
    let definition = |value: Value| body.nodes.iter().find(|node| node.outputs[0] == value);
    let start = ranges[node.inputs[k]].clone()?;
    let next =
        definition(body.results[k]).filter(|next| next.inputs.first() == Some(&body.params[k]))?;
    let sign = match next.op {
        Op::Map(Elementwise::Add) => 1,
        Op::Map(Elementwise::Sub) => -1,
        _ => return None,
    };
    let step = match definition(next.inputs[1]) {
        Some(Node { op: Op::Const(step), .. }) => step.as_int()?,
        _ => ranges[next.inputs[1]].as_ref()?.constant()?,
    };
    let range =
        start.plus(Range::between(0, trip_count.saturating_sub(1).into()).scaled(sign * step)?)?;
    range.fitting(function.ty(body.params[k]))
}

impl Range {
    fn between(lo: i128, hi: i128) -> Range {
        Range { terms: SmallVec::new(), lo, hi, divisor: 1, ends: Ends::Open }
    }

    /// The range of an op's output, if it says more than its dtype does.
    pub fn of(
        op: &Op,
        known: &[Option<&Range>],
        inputs: &[&TensorType],
        output: &TensorType,
    ) -> Option<Range> {
        if output.dtype.is_inexact() {
            return reals::of(op, known, inputs).filter(|_| output.dtype.is_float());
        }
        let input = |k: usize| {
            let whole = || inputs[k].dtype.integer_range().map(|(lo, hi)| Range::between(lo, hi));
            known[k].cloned().or_else(whole)
        };
        let range = match op {
            Op::Const(value) => Range::between(value.as_int()?, value.as_int()?),
            Op::Iota { axis, size, .. } => {
                let term = Term { axis: axis.clone(), size: *size, factor: 1 };
                Range { terms: SmallVec::from_elem(term, 1), ..Range::between(0, 0) }
            }
            // NaN becomes 0.
            Op::Map(Elementwise::Cast(_)) if inputs[0].dtype.is_float() => {
                input(0)?.either(Range::between(0, 0))
            }
            Op::Map(Elementwise::Sign) => Range::between(-1, 1),
            Op::Map(Elementwise::Abs) => input(0)?.magnitude()?,
            Op::Map(Elementwise::Select) => input(1)?.either(input(2)?),
            Op::Map(Elementwise::Cast(_)) | Op::Broadcast(_) | Op::Shard(_) => input(0)?,
            Op::Map(Elementwise::Neg) => input(0)?.scaled(-1)?,
            Op::Map(op) if inputs.len() == 2 => Range::binary(*op, input(0)?, input(1)?)?,
            // A check that is switched off in places promises nothing there.
            Op::Check(_) if inputs.len() > 1 => input(0)?,
            Op::Check(kind) => {
                let (own, (lo, hi)) = (input(0)?, kind.range()?);
                match own.terms.is_empty() {
                    true => Range::between(own.bounds().0.max(lo), own.bounds().1.min(hi)),
                    false if own.hi - own.lo <= hi - lo => own,
                    false => Range::between(lo, hi),
                }
            }
            Op::Rename(pairs) => {
                let mut range = input(0)?;
                for term in &mut range.terms {
                    if let Some((_, to)) = pairs.iter().find(|(from, _)| *from == term.axis) {
                        term.axis = to.clone();
                    }
                }
                range
            }
            Op::Window(reads) => reads.iter().try_fold(input(0)?, |range, read| {
                range.read(read, inputs[0].shape.size(&read.axis)?)
            })?,
            Op::Split { .. } | Op::Merge { .. } => input(0)?.flat(),
            Op::Gather(_) => input(0)?.either(Range::between(0, 0)),
            _ => return None,
        };
        range.fitting(output)
    }

    /// Itself, unless it passes the dtype's ends, where the arithmetic wraps.
    fn fitting(self, ty: &TensorType) -> Option<Range> {
        let ((lo, hi), (least, most)) = (self.bounds(), ty.dtype.integer_range()?);
        (least <= lo && lo <= hi && hi <= most).then_some(self)
    }

    /// The least and the greatest value.
    pub fn bounds(&self) -> (i128, i128) {
        let (mut lo, mut hi) = (self.lo, self.hi);
        for term in &self.terms {
            let span = term.factor.saturating_mul(term.size.saturating_sub(1).into());
            (lo, hi) = (lo.saturating_add(span.min(0)), hi.saturating_add(span.max(0)));
        }
        let (lo, hi) = (lo.div_euclid(self.divisor), hi.div_euclid(self.divisor));
        match self.ends {
            Ends::Open => (lo, hi),
            Ends::Wrapped(size) => (0, size - 1),
            Ends::Clamped(least, most) => (lo.clamp(least, most), hi.clamp(least, most)),
        }
    }

    /// The same index as a static reading of an axis of `size` elements, which is named after the
    /// index's own axis, if it is exactly one.
    pub fn as_reading(&self, size: u64) -> Option<Reindex> {
        let ([term], true) = (&self.terms[..], self.lo == self.hi && self.divisor == 1) else {
            return None;
        };
        let wrap = self.ends == Ends::Wrapped(size.into());
        let span = term.factor.checked_mul(term.size.into())?.unsigned_abs();
        // Each turn round the axis would be a piece of its own.
        let is_short = span.max(self.lo.unsigned_abs()) <= 2 * u128::from(size);
        ((wrap || self.ends == Ends::Open) && span > 0 && is_short).then(|| Reindex {
            axis: term.axis.clone(),
            start: self.lo as i64,
            step: term.factor as i64,
            size: Some(term.size),
            wrap,
        })
    }

    /// The same index as a sum of multiples of positions, if it is exactly one.
    pub fn as_affine(&self) -> Option<Affine> {
        (self.lo == self.hi && self.divisor == 1 && self.ends == Ends::Open).then_some(())?;
        let narrow = |number: i128| i32::try_from(number).ok().map(i64::from);
        let terms = self.terms.iter().filter(|term| term.factor != 0);
        let terms = terms.map(|term| Some((term.axis.clone(), narrow(term.factor)?)));
        Some(Affine { terms: terms.collect::<Option<_>>()?, offset: narrow(self.lo)? })
    }

    /// The sum that it wraps round an axis of `size`, if it is exactly that.
    pub fn as_wrapped(&self, size: u64) -> Option<Affine> {
        (self.ends == Ends::Wrapped(size.into()))
            .then(|| Range { ends: Ends::Open, ..self.clone() }.as_affine())?
    }

    fn constant(&self) -> Option<i128> {
        let (lo, hi) = self.bounds();
        (lo == hi).then_some(lo)
    }

    fn flat(&self) -> Range {
        let (lo, hi) = self.bounds();
        Range::between(lo, hi)
    }

    fn read(mut self, read: &Reindex, size: u64) -> Option<Range> {
        let inside = window::is_inside(read, size);
        if !inside && (!read.wrap || size == 0) {
            return Some(self.either(Range::between(0, 0)));
        }
        let Some(position) = self.terms.iter().position(|term| term.axis == read.axis) else {
            return Some(self);
        };
        if !inside {
            return Some(self.flat());
        }
        let term = self.terms.remove(position);
        let shift = term.factor.checked_mul(read.start.into())?;
        (self.lo, self.hi) = (self.lo.checked_add(shift)?, self.hi.checked_add(shift)?);
        let factor = term.factor.checked_mul(read.step.into())?;
        self.terms.extend(read.size.map(|size| Term { axis: term.axis, size, factor }));
        Some(self)
    }
}
