//! Values, and arithmetic on them. Integers wrap, and floats are never contracted or reordered.

use super::{Builder, Elem, Op, Ty};
use std::ops;

/// A scalar or a vector in the function being built.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub builder: &'b Builder,
    pub(super) id: usize,
    pub ty: Ty,
    /// A scalar constant's integer, or the bits of its `f64`.
    pub(super) known: Option<i64>,
}

/// A value, or a literal that takes the type of the value it meets.
pub trait Term<'b> {
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Term<'b> for Value<'b> {
    fn beside(self, _: Value<'b>) -> Value<'b> {
        self
    }
}

impl<'b> Term<'b> for i64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.int(other.ty.elem, self)
    }
}

impl<'b> Term<'b> for f64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.float(other.ty.elem, self)
    }
}

impl<'b> Value<'b> {
    /// A scalar of this value's element type.
    pub fn lit(self, literal: impl Term<'b>) -> Value<'b> {
        literal.beside(self)
    }

    pub fn elem(self) -> Elem {
        self.ty.elem
    }

    /// The value of an integer constant; a `u64` may come out negative.
    pub fn as_int(self) -> Option<i64> {
        self.known.filter(|_| !self.elem().is_float())
    }

    pub fn as_float(self) -> Option<f64> {
        self.known.filter(|_| self.elem().is_float()).map(|bits| f64::from_bits(bits as u64))
    }

    /// Applies an operation lane by lane, broadcasting scalars if any operand is a vector.
    fn map(name: &'static str, elem: Elem, operands: &[Value<'b>]) -> Value<'b> {
        #[cfg(feature = "cuda")]
        if let Some(value) = Value::gpu_intrinsic(name, operands) {
            return value;
        }
        Value::map_with(operands, |lanes| Op::new(name, &[elem.times(lanes)]))
    }

    fn map_with(operands: &[Value<'b>], op: impl FnOnce(usize) -> Op) -> Value<'b> {
        let lanes = operands.iter().map(|operand| operand.ty.lanes).fold(1, usize::max);
        let operands: Vec<_> = operands.iter().map(|operand| operand.splat(lanes)).collect();
        operands[0].builder.pure(op(lanes), &operands)
    }

    pub fn unary(self, name: &'static str) -> Value<'b> {
        Value::map(name, self.elem(), &[self])
    }

    pub fn binary(self, name: &'static str, other: impl Term<'b>) -> Value<'b> {
        Value::map(name, self.elem(), &[self, self.lit(other)])
    }

    /// Picks among the forms of something for floats, signed and unsigned integers.
    pub(super) fn by_kind<T>(self, [float, signed, unsigned]: [T; 3]) -> T {
        match self.elem() {
            Elem::Float(_) => float,
            Elem::Signed(_) => signed,
            _ => unsigned,
        }
    }

    /// `predicates` are `arith`'s numbers for them.
    fn compare(self, predicates: [u8; 3], other: impl Term<'b>) -> Value<'b> {
        let name = self.by_kind(["arith.cmpf", "arith.cmpi", "arith.cmpi"]);
        let predicate = format!("{} : i64", self.by_kind(predicates));
        Value::map_with(&[self, self.lit(other)], |lanes| {
            Op::new(name, &[Elem::BOOL.times(lanes)]).with("predicate", predicate)
        })
    }

    pub fn eq(self, other: impl Term<'b>) -> Value<'b> {
        self.compare([1, 0, 0], other)
    }

    /// The only comparison that holds of NaN.
    pub fn ne(self, other: impl Term<'b>) -> Value<'b> {
        self.compare([13, 1, 1], other)
    }

    pub fn lt(self, other: impl Term<'b>) -> Value<'b> {
        let other = self.lit(other);
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) if self.elem().is_signed() => self.builder.bool(a < b),
            _ => self.compare([4, 2, 6], other),
        }
    }

    pub fn le(self, other: impl Term<'b>) -> Value<'b> {
        self.compare([5, 3, 7], other)
    }

    pub fn gt(self, other: impl Term<'b>) -> Value<'b> {
        self.lit(other).lt(self)
    }

    pub fn ge(self, other: impl Term<'b>) -> Value<'b> {
        self.lit(other).le(self)
    }

    pub fn is_nan(self) -> Value<'b> {
        self.ne(self)
    }

    pub fn select(self, then: Value<'b>, otherwise: impl Term<'b>) -> Value<'b> {
        let otherwise = then.lit(otherwise);
        match self.known {
            Some(0) => otherwise,
            Some(_) => then,
            None => Value::map("arith.select", then.elem(), &[self, then, otherwise]),
        }
    }

    /// `replacement` where `condition` holds.
    pub fn unless(self, condition: Value<'b>, replacement: impl Term<'b>) -> Value<'b> {
        condition.select(self.lit(replacement), self)
    }

    /// The lesser of the two; `self` if either is NaN.
    pub fn at_most(self, limit: impl Term<'b>) -> Value<'b> {
        let limit = self.lit(limit);
        self.unless(limit.lt(self), limit)
    }

    /// The greater of the two; `self` if either is NaN.
    pub fn at_least(self, limit: impl Term<'b>) -> Value<'b> {
        let limit = self.lit(limit);
        self.unless(limit.gt(self), limit)
    }

    pub fn abs(self) -> Value<'b> {
        match self.elem() {
            Elem::Float(_) => self.unary("math.absf"),
            Elem::Signed(_) => self.unless(self.lt(0), -self),
            _ => self,
        }
    }

    pub fn sqrt(self) -> Value<'b> {
        self.unary("math.sqrt")
    }

    pub fn copysign(self, sign: Value<'b>) -> Value<'b> {
        self.binary("math.copysign", sign)
    }

    /// `self * factor + term`, rounded once if the target can.
    pub fn mul_add(self, factor: impl Term<'b>, term: impl Term<'b>) -> Value<'b> {
        if self.builder.target.has_fma() {
            Value::map("math.fma", self.elem(), &[self, self.lit(factor), self.lit(term)])
        } else {
            self * factor + term
        }
    }

    /// A numeric conversion. A float that is out of an integer's range gives poison.
    pub fn to(self, elem: Elem) -> Value<'b> {
        let (from, grows) = (self.elem(), elem.bits() > self.elem().bits());
        let name = match (from.is_float(), elem.is_float()) {
            _ if from == elem => return self,
            (true, true) => match self.as_float() {
                Some(known) => return self.builder.float(elem, known),
                None if grows => "arith.extf",
                None => "arith.truncf",
            },
            (true, false) if elem.is_signed() => "arith.fptosi",
            (true, false) => "arith.fptoui",
            (false, true) if from.is_signed() => "arith.sitofp",
            (false, true) => "arith.uitofp",
            (false, false) => match self.known {
                Some(known) => return self.builder.int(elem, known),
                None if elem.bits() == from.bits() => return self.reinterpret(elem),
                None if grows => self.by_kind(["", "arith.extsi", "arith.extui"]),
                None => "arith.trunci",
            },
        };
        Value::map(name, elem, &[self])
    }

    /// The same bits, as another type of the same width.
    pub fn reinterpret(self, elem: Elem) -> Value<'b> {
        if elem.is_float() == self.elem().is_float() {
            Value { ty: elem.times(self.ty.lanes), known: None, ..self }
        } else {
            Value::map("arith.bitcast", elem, &[self])
        }
    }

    /// A float's bits, as a signed integer.
    pub fn bits(self) -> Value<'b> {
        self.reinterpret(Elem::Signed(self.elem().bits()))
    }

    pub fn unsigned(self) -> Value<'b> {
        self.to(Elem::Unsigned(self.elem().bits()))
    }

    pub fn rotate_left(self, count: i64) -> Value<'b> {
        Value::map("llvm.intr.fshl", self.elem(), &[self, self, self.lit(count)])
    }

    /// A commutative operation, folded where integer constants allow.
    fn fold(
        self,
        name: &'static str,
        other: Value<'b>,
        (identity, absorbing): (i64, Option<i64>),
        exact: fn(i64, i64) -> i64,
    ) -> Value<'b> {
        let spare = 64 - self.elem().bits();
        let same = |a: i64, b: i64| (a ^ b) << spare == 0;
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => self.lit(exact(a, b)),
            (Some(_), None) => other.fold(name, self, (identity, absorbing), exact),
            (None, Some(b)) if same(b, identity) => self,
            (None, Some(b)) if absorbing.is_some_and(|absorbing| same(b, absorbing)) => other,
            _ => self.binary(name, other),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'b, T: Term<'b>> ops::$trait<T> for Value<'b> {
            type Output = Value<'b>;

            fn $method(self, other: T) -> Value<'b> {
                let ($a, $b) = (self, self.lit(other));
                $body
            }
        }
    )*};
}

operators! {
    Add add |a, b| {
        let name = a.by_kind(["arith.addf", "arith.addi", "arith.addi"]);
        a.fold(name, b, (0, None), i64::wrapping_add)
    };
    Sub sub |a, b| match b.as_int() {
        Some(known) => ops::Add::add(a, known.wrapping_neg()),
        None => a.binary(a.by_kind(["arith.subf", "arith.subi", "arith.subi"]), b),
    };
    Mul mul |a, b| {
        let name = a.by_kind(["arith.mulf", "arith.muli", "arith.muli"]);
        a.fold(name, b, (1, Some(0)), i64::wrapping_mul)
    };
    Div div |a, b| a.binary(a.by_kind(["arith.divf", "arith.divsi", "arith.divui"]), b);
    Rem rem |a, b| a.binary(a.by_kind(["arith.remf", "arith.remsi", "arith.remui"]), b);
    BitAnd bitand |a, b| a.fold("arith.andi", b, (-1, Some(0)), ops::BitAnd::bitand);
    BitOr bitor |a, b| a.fold("arith.ori", b, (0, Some(-1)), ops::BitOr::bitor);
    BitXor bitxor |a, b| a.fold("arith.xori", b, (0, None), ops::BitXor::bitxor);
    Shl shl |a, b| a.binary("arith.shli", b);
    Shr shr |a, b| a.binary(a.by_kind(["", "arith.shrsi", "arith.shrui"]), b);
}

impl<'b> ops::Neg for Value<'b> {
    type Output = Value<'b>;

    fn neg(self) -> Value<'b> {
        if self.elem().is_float() { self.unary("arith.negf") } else { self.lit(0) - self }
    }
}

impl<'b> ops::Not for Value<'b> {
    type Output = Value<'b>;

    fn not(self) -> Value<'b> {
        self ^ -1
    }
}
