//! The elementwise operations, for every dtype that takes them.

mod complex;
mod half;
mod integer;

use crate::ir::{Builder, Elem, Value};
use crate::math;
use axloom_core::{DType, Elementwise, Scalar};
use complex::Complex;

/// An element of any dtype, or a vector of them. A complex one is two reals.
#[derive(Clone, Copy)]
pub struct Number<'b> {
    pub re: Value<'b>,
    im: Option<Value<'b>>,
}

impl<'b> From<Value<'b>> for Number<'b> {
    fn from(re: Value<'b>) -> Number<'b> {
        Number { re, im: None }
    }
}

impl<'b> Number<'b> {
    /// Asks `part` for the real part (0), and if the dtype has one for the imaginary part (1).
    pub fn build(dtype: DType, mut part: impl FnMut(usize) -> Value<'b>) -> Number<'b> {
        Number { re: part(0), im: dtype.is_complex().then(|| part(1)) }
    }

    pub fn constant(b: &'b Builder, value: Scalar) -> Number<'b> {
        let (elem, (re, im)) = (Elem::of(value.dtype()), value.parts());
        Number::build(value.dtype(), |part| match value.as_int() {
            Some(integer) => b.int(elem, integer as i64),
            None if let Elem::Half(precision) = elem => b.int(elem, precision.encode(re) as i64),
            None => b.float(elem, [re, im][part]),
        })
    }

    pub fn parts(self) -> impl Iterator<Item = Value<'b>> {
        [self.re].into_iter().chain(self.im)
    }

    pub fn map(self, mut change: impl FnMut(Value<'b>) -> Value<'b>) -> Number<'b> {
        Number { re: change(self.re), im: self.im.map(change) }
    }

    /// `self` where `condition` holds, and else `otherwise`.
    pub fn only_if(self, condition: Value<'b>, otherwise: Number<'b>) -> Number<'b> {
        let im = self.im.zip(otherwise.im).map(|(a, b)| condition.select(a, b));
        Number { re: condition.select(self.re, otherwise.re), im }
    }

    pub fn cast(self, to: DType) -> Number<'b> {
        let elem = Elem::of(to);
        if self.re.elem() == elem && !to.is_complex() {
            return self.re.into();
        }
        Number::build(to, |part| match self.parts().nth(part).map(half::widened) {
            Some(value) if let Elem::Half(precision) = elem => half::narrowed(value, precision),
            Some(value) if value.elem().is_float() && !elem.is_float() => saturate(value, to),
            Some(value) => value.to(elem),
            None => self.re.builder.int(elem, 0),
        })
    }

    fn complex(self) -> Option<Complex<'b>> {
        self.im.map(|im| Complex { re: self.re, im })
    }
}

/// Applies an operation to operands that [`Elementwise::result`] admits.
pub fn apply<'b>(op: Elementwise, args: &[Number<'b>]) -> Number<'b> {
    match (op, args) {
        (Elementwise::Cast(to), [x]) => x.cast(to),
        (Elementwise::Bitcast(to), [x]) => x.re.reinterpret(Elem::of(to)).into(),
        (Elementwise::Select, &[condition, then, otherwise]) => {
            then.only_if(condition.re, otherwise)
        }
        (Elementwise::Complex, [re, im]) => Number { re: re.re, im: Some(im.re) },
        (Elementwise::Threefry(word), [k0, k1, x0, x1]) => {
            integer::threefry([k0.re, k1.re], [x0.re, x1.re])[usize::from(word)].into()
        }
        // The planner's own steps may still compare 16-bit floats, or add one to zero.
        (_, [first, ..]) if let Elem::Half(precision) = first.re.elem() => {
            let result = apply(op, &Vec::from_iter(args.iter().map(|arg| arg.map(half::widened))));
            result.map(|it| if it.elem().is_float() { half::narrowed(it, precision) } else { it })
        }
        (_, [x]) => x.complex().map_or_else(|| unary(op, x.re).into(), |z| complex::unary(op, z)),
        (_, [x, y]) => match (x.complex(), y.complex()) {
            (Some(z), Some(w)) => complex::binary(op, z, w),
            _ => x.map(|part| binary(op, part, y.re)),
        },
        _ => unreachable!("`{op}` of {} operands in a verified kernel", args.len()),
    }
}

fn unary(op: Elementwise, x: Value<'_>) -> Value<'_> {
    match op {
        Elementwise::Neg => -x,
        Elementwise::Not => !x,
        Elementwise::Abs => x.abs(),
        Elementwise::Sign => x.unless(x.eq(0), 0).unless(x.gt(0), 1).unless(x.lt(0), -1),
        Elementwise::Floor => x.unary("math.floor"),
        Elementwise::Ceil => x.unary("math.ceil"),
        Elementwise::Round => x.unary("math.roundeven"),
        Elementwise::Sqrt => x.sqrt(),
        Elementwise::Rsqrt => math::rsqrt(x),
        Elementwise::Exp => math::exp(x),
        Elementwise::Expm1 => math::expm1(x),
        Elementwise::Log => math::log(x),
        Elementwise::Log1p => math::log1p(x),
        Elementwise::Sin => math::sin(x),
        Elementwise::Cos => math::cos(x),
        Elementwise::Tanh => math::tanh(x),
        Elementwise::Sech2 => math::sech2(x),
        Elementwise::Erf => math::erf(x),
        Elementwise::ErfInv => math::erfinv(x),
        Elementwise::RoughErfInv => math::rough_erfinv(x),
        Elementwise::Cbrt => math::cbrt(x),
        Elementwise::Exp2 => math::exp2(x),
        Elementwise::Log2 => math::log2(x),
        Elementwise::Log10 => math::log10(x),
        Elementwise::Tan => math::tan(x),
        Elementwise::Asin => math::asin(x),
        Elementwise::Acos => math::acos(x),
        Elementwise::Atan => math::atan(x),
        Elementwise::Sinh => math::sinh(x),
        Elementwise::Cosh => math::cosh(x),
        Elementwise::Asinh => math::asinh(x),
        Elementwise::Acosh => math::acosh(x),
        Elementwise::Atanh => math::atanh(x),
        Elementwise::Erfc => math::erfc(x),
        Elementwise::Lgamma => math::lgamma(x),
        Elementwise::Digamma => math::digamma(x),
        Elementwise::Trunc => x.unary("math.trunc"),
        Elementwise::CountOnes => x.unary("math.ctpop"),
        Elementwise::LeadingZeros => x.unary("math.ctlz"),
        _ => unreachable!("`{op}` of one real in a verified kernel"),
    }
}

fn binary<'b>(op: Elementwise, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let float = x.elem().is_float();
    let passing_nan = |picked: Value<'b>| if float { picked.unless(x.is_nan(), x) } else { picked };
    let count = || y & i64::from(x.elem().bits() - 1);
    match op {
        Elementwise::Add => x + y,
        Elementwise::Sub => x - y,
        Elementwise::Mul => x * y,
        Elementwise::Div if float => x / y,
        Elementwise::Div => integer::div(x, y),
        Elementwise::Rem if float => math::rem(x, y),
        Elementwise::Rem => integer::rem(x, y),
        Elementwise::RemEuclid if float => never_negative(math::rem(x, y), y),
        Elementwise::RemEuclid => integer::rem_euclid(x, y),
        Elementwise::Pow if float => math::pow(x, y),
        Elementwise::Pow => integer::pow(x, y),
        Elementwise::Atan2 => math::atan2(x, y),
        Elementwise::Hypot => Complex { re: x, im: y }.abs(),
        Elementwise::Maximum => passing_nan(y.at_least(x)),
        Elementwise::Minimum => passing_nan(y.at_most(x)),
        Elementwise::And => x & y,
        Elementwise::Or => x | y,
        Elementwise::Xor => x ^ y,
        Elementwise::Shl => x << count(),
        Elementwise::Shr => x >> count(),
        Elementwise::Eq => x.eq(y),
        Elementwise::Ne => x.ne(y),
        Elementwise::Lt => x.lt(y),
        Elementwise::Le => x.le(y),
        _ => unreachable!("`{op}` of two reals in a verified kernel"),
    }
}

/// The Euclidean remainder, from the truncating one.
fn never_negative<'b>(rest: Value<'b>, divisor: Value<'b>) -> Value<'b> {
    rest.unless(rest.lt(0), rest + divisor.abs())
}

/// Rust's `as` from a float to an integer. LLVM's own saturating conversion goes lane by lane.
fn saturate(x: Value<'_>, to: DType) -> Value<'_> {
    let (least, most) = to.integer_range().expect("an integer dtype");
    let truncated = x.to(Elem::of(to));
    let low = x.is_nan().select(truncated.lit(0), least as i64);
    x.gt(least as f64).select(truncated, low).unless(x.ge((most + 1) as f64), most as i64)
}
