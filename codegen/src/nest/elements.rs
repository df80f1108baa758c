//! Reads and writes the elements that a point touches, as cheaply as their spacing allows.

use super::Point;
use crate::ir::{Elem, Ty, Value, ZERO_ROW_BYTES};
use crate::ops::{self, Number};
use axloom_core::{DType, ReduceOp};

/// The widest spacing, in reals, at which whole vectors and shuffles beat a gather.
const WIDEST_SHUFFLED: i64 = 4;
/// How many lanes of a scatter share an iteration.
const UNROLLED_LANES: usize = 8;

/// Where each lane's element lies from the first, in reals.
#[derive(Clone, Copy)]
pub enum Spread<'b> {
    /// All lanes have the same element.
    Uniform,
    Strided(i64),
    /// Two lanes may have the same element, and those outside `held` have none.
    Scattered {
        offsets: Value<'b>,
        held: Value<'b>,
    },
}

#[derive(Clone)]
pub struct Elements<'b> {
    pub dtype: DType,
    pub first: Value<'b>,
    /// A scalar. If it holds, `first` may be read; if not, every element is absent.
    pub present: Value<'b>,
    pub spread: Spread<'b>,
    pub offset_type: Elem,
    /// If it is set, only the lanes from the first of these `i32`s up to the second have elements.
    pub lanes: Option<[Value<'b>; 2]>,
    pub streams: bool,
    /// Whether scattered elements are loaded one by one.
    pub by_lanes: bool,
    pub(super) at: Point<'b>,
}

type Load<'b> = fn(Value<'b>, Ty, Option<Value<'b>>) -> Value<'b>;

/// The stretch of memory from the lowest to the highest of a vector's evenly spaced elements.
struct Span {
    stride: i64,
    parts: i64,
    lanes: i64,
}

impl Span {
    fn lowest(&self) -> i64 {
        (self.stride * (self.lanes - 1)).min(0)
    }

    fn end(&self) -> i64 {
        (self.stride * (self.lanes - 1)).max(0) + self.parts
    }

    /// Where each of the vectors that cover it begins.
    fn pieces(&self) -> impl Iterator<Item = i64> {
        (self.lowest()..self.end()).step_by(self.lanes as usize)
    }

    /// The lane and the part that each real of a piece belongs to.
    fn owners(&self, piece: i64) -> impl Iterator<Item = Option<(i64, i64)>> {
        (piece..piece + self.lanes).map(|offset| {
            let part = offset.rem_euclid(self.stride);
            let lane = (offset - part) / self.stride;
            (part < self.parts && (0..self.lanes).contains(&lane)).then_some((lane, part))
        })
    }
}

impl<'b> Elements<'b> {
    /// The same elements, all absent unless the scalar `condition` holds.
    pub fn only_if(&self, condition: Value<'b>) -> Elements<'b> {
        Elements { present: self.present & condition, ..self.clone() }
    }

    /// If they are absent, zeros in their place, as far as so many reals from the first. A row then pays
    /// once for that choice, and not for each vector.
    pub fn or_zeros(self, reals: i64) -> Elements<'b> {
        let b = self.first.builder;
        if reals.saturating_mul(self.dtype.real().bytes() as i64) > ZERO_ROW_BYTES {
            return self;
        }
        Elements {
            first: self.present.select(self.first, b.zeros()),
            present: b.bool(true),
            ..self
        }
    }

    pub fn moved_by(&self, reals: Value<'b>) -> Elements<'b> {
        Elements { first: self.first.offset(self.elem(), reals), ..self.clone() }
    }

    fn elem(&self) -> Elem {
        Elem::of(self.dtype)
    }

    fn moved(&self, pointer: Value<'b>, reals: i64) -> Value<'b> {
        pointer.offset(self.elem(), pointer.builder.index(reals))
    }

    /// The span of the elements, if they are close enough together to be moved in whole vectors.
    fn span(&self) -> Option<Span> {
        let Spread::Strided(stride) = self.spread else { return None };
        let parts = if self.dtype.is_complex() { 2 } else { 1 };
        let span = Span { stride, parts, lanes: self.at.lanes as i64 };
        (-WIDEST_SHUFFLED..=WIDEST_SHUFFLED).contains(&stride).then_some(span)
    }

    /// Which reals of a piece belong to lanes inside the box.
    fn piece_mask(&self, span: &Span, piece: i64) -> Value<'b> {
        let b = self.first.builder;
        let lanes = span.owners(piece).map(|owner| owner.map_or(span.lanes, |(lane, _)| lane));
        let active = self.at.active.unwrap_or(b.int(Elem::I32, span.lanes));
        let lanes = b.ints(Elem::I32, &lanes.collect::<Vec<_>>());
        match self.lanes {
            Some([from, to]) => lanes.ge(from) & lanes.lt(to.at_most(active)),
            None => lanes.lt(active),
        }
    }

    /// Each lane's offset, and whether it is inside the box and has an element.
    pub(super) fn offsets(&self) -> (Value<'b>, Value<'b>) {
        let b = self.first.builder;
        let evenly = |stride: i64| (b.iota(self.offset_type, self.at.lanes) * stride, b.bool(true));
        let (offsets, held) = match self.spread {
            Spread::Uniform => evenly(0),
            Spread::Strided(stride) => evenly(stride),
            Spread::Scattered { offsets, held } => (offsets, held),
        };
        (offsets.splat(self.at.lanes), self.at.inside(held))
    }

    /// The values, which nothing changes first. Absent elements are zero.
    pub fn read(&self) -> Number<'b> {
        self.fetch(Value::read)
    }

    /// As [`Elements::read`], for elements that the kernel changes.
    pub fn load(&self) -> Number<'b> {
        self.fetch(Value::load)
    }

    fn fetch(&self, load: Load<'b>) -> Number<'b> {
        let b = self.first.builder;
        let first = self.present.select(self.first, b.zeros());
        if let Spread::Uniform = self.spread {
            let part = |part| load(self.moved(first, part as i64), self.elem().times(1), None);
            return Number::build(self.dtype, part);
        }
        if let Some(span) = self.span() {
            return self.fetch_span(first, &span, load);
        }
        let ty = self.elem().times(self.at.lanes);
        let (offsets, wanted) = self.offsets();
        let wanted = wanted & self.present;
        Number::build(self.dtype, |part| {
            let first = self.moved(first, part as i64);
            if self.by_lanes {
                let offsets = wanted.select(offsets, 0);
                let lane = |lane| {
                    load(
                        first.offset(ty.elem, offsets.lane(b.index(lane)).to(Elem::I64)),
                        ty.elem.times(1),
                        None,
                    )
                };
                return wanted
                    .select(Value::assembled(&Vec::from_iter((0..ty.lanes as i64).map(lane))), 0);
            }
            if b.target.has_masks() && self.dtype.bytes() >= 4 {
                return load(first.offset(ty.elem, offsets), ty, Some(wanted));
            }
            // A mask would cost a branch for each lane, so unwanted lanes read the first element.
            let values = load(first.offset(ty.elem, wanted.select(offsets, 0)), ty, None);
            wanted.select(values, 0)
        })
    }

    fn fetch_span(&self, first: Value<'b>, span: &Span, load: Load<'b>) -> Number<'b> {
        let ty = self.elem().times(self.at.lanes);
        // The last piece overlaps the one before, so as not to leave the span.
        let starts = span.pieces().map(|piece| piece.min(span.end() - span.lanes));
        let fetch = |piece| {
            let mask = (self.at.active.is_some() || self.lanes.is_some())
                .then(|| self.piece_mask(span, piece));
            (piece, load(self.moved(first, piece), ty, mask))
        };
        let pieces: Vec<_> = starts.map(fetch).collect();
        Number::build(self.dtype, |part| {
            let within = |piece: i64, lane: usize| {
                let offset = lane as i64 * span.stride + part as i64 - piece;
                (0..span.lanes).contains(&offset).then_some(offset as usize)
            };
            let (piece, lowest) = pieces[0];
            let picks = (0..ty.lanes).map(|lane| within(piece, lane).unwrap_or(0));
            pieces[1..].iter().fold(lowest.shuffle(lowest, picks), |found, &(piece, values)| {
                let pick = |lane| within(piece, lane).map_or(lane, |offset| ty.lanes + offset);
                found.shuffle(values, (0..ty.lanes).map(pick))
            })
        })
    }

    /// Writes the elements that are present. Of lanes with the same element, the last wins.
    pub fn store(&self, value: Number<'b>) {
        let b = self.first.builder;
        let masks = b.target.has_masks();
        b.when(self.present, || {
            if matches!(self.spread, Spread::Uniform) && value.parts().all(Value::is_scalar) {
                return self.store_one(self.first, value);
            }
            let value = value.map(|part| part.splat(self.at.lanes));
            if let Some(span) = self.span().filter(|span| masks || span.stride.abs() == span.parts)
            {
                return self.store_span(&span, value);
            }
            if !masks || self.dtype.bytes() < 4 {
                return self.each_lane(value, |element, value| self.store_one(element, value));
            }
            let (offsets, wanted) = self.offsets();
            for (part, values) in (0..).zip(value.parts()) {
                self.moved(self.first, part)
                    .offset(self.elem(), offsets)
                    .store(values, Some(wanted));
            }
        });
    }

    fn store_one(&self, element: Value<'b>, value: Number<'b>) {
        (0..)
            .zip(value.parts())
            .for_each(|(part, value)| self.moved(element, part).store(value, None));
    }

    fn store_span(&self, span: &Span, value: Number<'b>) {
        let im = value.parts().nth(1).unwrap_or(value.re);
        for piece in span.pieces() {
            let pick = |(lane, part)| (part * span.lanes + lane) as usize;
            let values =
                value.re.shuffle(im, span.owners(piece).map(|owner| owner.map_or(0, pick)));
            let partial =
                self.at.active.is_some() || span.owners(piece).any(|owner| owner.is_none());
            match self.moved(self.first, piece) {
                first if self.streams && !partial => first.stream(values),
                first => first.store(values, partial.then(|| self.piece_mask(span, piece))),
            }
        }
    }

    /// Reduces into the elements that are present, in the order of the lanes.
    pub fn reduce(&self, reduce_op: ReduceOp, value: Number<'b>) {
        let sum = |elements: &Elements<'b>, value| {
            ops::apply(reduce_op.elementwise(), &[elements.load(), value])
        };
        let present = Elements { present: self.first.builder.bool(true), ..self.clone() };
        self.first.builder.when(self.present, || {
            if self.at.lanes == 1 || self.span().is_some() {
                return present.store(sum(&present, value));
            }
            self.each_lane(value, |first, value| {
                let element = Elements { first, spread: Spread::Uniform, ..present.clone() };
                self.store_one(first, sum(&element, value));
            });
        });
    }

    /// Visits the element and the value of each lane that has an element, in a scalar loop.
    fn each_lane(&self, value: Number<'b>, visit: impl Fn(Value<'b>, Number<'b>)) {
        let (b, lanes) = (self.first.builder, self.at.lanes);
        let spill = |vector: Value<'b>| {
            let array = b.stack_array(vector.elem(), lanes);
            array.store(vector.splat(lanes), None);
            move |lane| array.offset(vector.elem(), lane).load(vector.elem().times(1), None)
        };
        let (offsets, wanted) = self.offsets();
        let absent = i64::MIN >> (64 - self.offset_type.bits());
        let offsets = spill(wanted.select(offsets, absent));
        let parts: Vec<_> = value.parts().map(spill).collect();
        let visit = |lane, offset: Value<'b>| {
            let element = self.first.offset(self.elem(), offset.to(Elem::I64));
            visit(element, Number::build(self.dtype, |part| parts[part](lane)));
        };
        // Short vectors gain nothing by unrolling, and LLVM 22 would take both of two 32-bit offsets for the first.
        let has_gaps =
            if lanes < UNROLLED_LANES { b.bool(true) } else { (!wanted).splat(lanes).any() };
        b.when(!has_gaps, || {
            b.repeat(b.index(lanes as i64), UNROLLED_LANES, |first| {
                (0..UNROLLED_LANES as i64).for_each(|nth| visit(first + nth, offsets(first + nth)))
            })
        });
        b.when(has_gaps, || {
            b.repeat(b.index(lanes as i64), 1, |lane| {
                let offset = offsets(lane);
                b.when(offset.ne(absent), || visit(lane, offset));
            })
        });
    }
}
