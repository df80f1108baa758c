//! Operations across the lanes of a vector. Each takes a scalar as a vector of one lane.

use super::{Builder, Elem, Op, Value};

impl Builder {
    /// `0, 1, …` up to `lanes`.
    pub fn iota(&self, elem: Elem, lanes: usize) -> Value<'_> {
        self.ints(elem, &(0..lanes as i64).collect::<Vec<_>>())
    }
}

impl<'b> Value<'b> {
    pub fn is_scalar(self) -> bool {
        self.ty.lanes == 1
    }

    /// A scalar in each of `lanes`; a vector as it is.
    pub fn splat(self, lanes: usize) -> Value<'b> {
        if !self.is_scalar() || lanes == 1 {
            return self;
        }
        self.builder.pure(Op::new("vector.broadcast", &[self.elem().times(lanes)]), &[self])
    }

    /// The given lanes of `self` followed by `other`, which has the same type.
    pub fn shuffle(self, other: Value<'b>, picks: impl IntoIterator<Item = usize>) -> Value<'b> {
        let (lanes, picks) = (self.ty.lanes, Vec::from_iter(picks));
        if picks.iter().copied().eq(0..lanes) {
            return self;
        }
        if let [pick] = picks[..] {
            let source = if pick < lanes { self } else { other };
            return source.lane(self.builder.index((pick % lanes) as i64));
        }
        let list: Vec<_> = picks.iter().map(usize::to_string).collect();
        let op = Op::new("vector.shuffle", &[self.elem().times(picks.len())]);
        self.builder
            .pure(op.with("mask", format!("array<i64: {}>", list.join(", "))), &[self, other])
    }

    /// Lane `at`, which is an `i64`.
    pub fn lane(self, at: Value<'b>) -> Value<'b> {
        if self.is_scalar() {
            return self;
        }
        self.builder.pure(Op::new("llvm.extractelement", &[self.elem().times(1)]), &[self, at])
    }

    /// The lanes of a `bool` vector as the bits of an integer, the first lowest.
    pub fn bitmask(self) -> Value<'b> {
        if self.is_scalar() {
            return self;
        }
        let ty = Elem::Unsigned(self.ty.lanes as u32).times(1);
        self.builder.pure(Op::new("llvm.bitcast", &[ty]), &[self])
    }

    pub fn any(self) -> Value<'b> {
        if self.is_scalar() { self } else { self.bitmask().ne(0) }
    }

    /// The position of the first lane that holds.
    pub fn first_set(self) -> Value<'b> {
        self.bitmask().to(Elem::I64).unary("math.cttz")
    }

    /// The first and the second half of a vector.
    pub fn halves(self) -> [Value<'b>; 2] {
        let half = self.ty.lanes / 2;
        [self.shuffle(self, 0..half), self.shuffle(self, half..2 * half)]
    }

    /// `1 / sqrt(self)` to 14 bits, for an `f32` with AVX-512, where every CPU gives the same bits.
    pub fn rsqrt_estimate(self) -> Option<Value<'b>> {
        Value::avx512("rsqrt14", &[self], &[])
    }

    /// `self · 2^exponent`, rounded once, for an `f32` with AVX-512.
    pub fn scaled_by(self, exponent: Value<'b>) -> Option<Value<'b>> {
        const CURRENT_ROUNDING: i64 = 4;
        Value::avx512(
            "mask.scalef",
            &[self, exponent],
            &[self.builder.int(Elem::I32, CURRENT_ROUNDING)],
        )
    }

    /// Applies an instruction that takes whole registers of `f32` to any number of lanes.
    fn avx512(name: &str, operands: &[Value<'b>], flags: &[Value<'b>]) -> Option<Value<'b>> {
        let (b, lanes) = (operands[0].builder, operands.iter().map(|it| it.ty.lanes).max()?);
        (b.target.has_masks() && operands[0].elem() == Elem::F32).then_some(())?;
        let operands = operands.iter().map(|operand| operand.splat(lanes));
        if lanes > 16 {
            let half = |which: usize| {
                Value::avx512(
                    name,
                    &Vec::from_iter(operands.clone().map(|it| it.halves()[which])),
                    flags,
                )
            };
            return Some(half(0)?.shuffle(half(1)?, 0..lanes));
        }
        let filled = |it: Value<'b>| {
            if lanes == 1 { it.splat(16) } else { it.shuffle(it, (0..16).map(|lane| lane % lanes)) }
        };
        let mut arguments = Vec::from_iter(operands.map(filled));
        arguments.extend([arguments[0], b.int(Elem::Unsigned(16), -1)].iter().chain(flags));
        let call = Op::intrinsic(
            &format!("x86.avx512.{name}.ps.512"),
            arguments.len(),
            &[arguments[0].ty],
        );
        let results = b.pure(call, &arguments);
        Some(results.shuffle(results, 0..lanes))
    }

    /// A vector of these scalars.
    pub fn assembled(lanes: &[Value<'b>]) -> Value<'b> {
        let (b, first) = (lanes[0].builder, lanes[0].splat(lanes.len()));
        (1..).zip(&lanes[1..]).fold(first, |vector, (at, &lane)| {
            b.pure(Op::new("llvm.insertelement", &[vector.ty]), &[vector, lane, b.index(at)])
        })
    }

    /// Applies `scalar` to each lane of `operands` in a loop, for what has no vector form.
    pub fn lane_by_lane(
        operands: &[Value<'b>],
        scalar: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Value<'b> {
        let b = operands[0].builder;
        let Some(&vector) = operands.iter().find(|operand| !operand.is_scalar()) else {
            return scalar(operands);
        };
        b.fold((b.index(0), b.index(vector.ty.lanes as i64), 1), &[vector], |at, results| {
            let result = scalar(&operands.iter().map(|v| v.lane(at)).collect::<Vec<_>>());
            vec![b.pure(Op::new("llvm.insertelement", &[vector.ty]), &[results[0], result, at])]
        })[0]
    }
}
