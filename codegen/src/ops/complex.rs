//! Complex arithmetic and functions.

use super::Number;
use crate::ir::{Elem, Value};
use crate::math::{self, by_precision};
use axloom_core::Elementwise;

#[derive(Clone, Copy)]
pub struct Complex<'b> {
    pub re: Value<'b>,
    pub im: Value<'b>,
}

impl<'b> From<Complex<'b>> for Number<'b> {
    fn from(z: Complex<'b>) -> Number<'b> {
        Number { re: z.re, im: Some(z.im) }
    }
}

pub fn unary(op: Elementwise, z: Complex<'_>) -> Number<'_> {
    match op {
        Elementwise::Real => z.re.into(),
        Elementwise::Imag => z.im.into(),
        Elementwise::Abs => z.abs().into(),
        Elementwise::Neg => z.map(|part| -part).into(),
        Elementwise::Conj => Complex { im: -z.im, ..z }.into(),
        Elementwise::Sqrt => z.sqrt().into(),
        Elementwise::Rsqrt => z.real(1).div(z.sqrt()).into(),
        Elementwise::Exp => z.exp().into(),
        Elementwise::Expm1 => z.expm1().into(),
        Elementwise::Log => z.log().into(),
        Elementwise::Log1p => z.log1p().into(),
        Elementwise::Sin => z.sin().into(),
        Elementwise::Cos => z.cos().into(),
        Elementwise::Tan => z.swapped().tanh().swapped().into(),
        Elementwise::Sinh => z.swapped().sin().swapped().into(),
        Elementwise::Cosh => Complex { re: -z.im, im: z.re }.cos().into(),
        Elementwise::Tanh => z.tanh().into(),
        Elementwise::Sech2 => z.sech2().into(),
        _ => unreachable!("`{op}` of one complex value in a verified kernel"),
    }
}

pub fn binary<'b>(op: Elementwise, z: Complex<'b>, w: Complex<'b>) -> Number<'b> {
    match op {
        Elementwise::Add => Complex { re: z.re + w.re, im: z.im + w.im }.into(),
        Elementwise::Sub => Complex { re: z.re - w.re, im: z.im - w.im }.into(),
        Elementwise::Mul => z.mul(w).into(),
        Elementwise::Div => z.div(w).into(),
        Elementwise::Pow => z.pow(w).into(),
        Elementwise::Eq => (z.re.eq(w.re) & z.im.eq(w.im)).into(),
        Elementwise::Ne => (z.re.ne(w.re) | z.im.ne(w.im)).into(),
        _ => unreachable!("`{op}` of two complex values in a verified kernel"),
    }
}

/// A product in which a zero `factor` outweighs an overflow of `large`.
fn times<'b>(factor: Value<'b>, large: Value<'b>) -> Value<'b> {
    factor * large.unless(factor.eq(0), large.lit(1).copysign(large))
}

/// Whether `exp(x)` may overflow, although its product with a sine or a cosine need not.
fn is_vast(x: Value<'_>) -> Value<'_> {
    x.gt(by_precision(x, 88, 709))
}

impl<'b> Complex<'b> {
    fn map(self, change: impl Fn(Value<'b>) -> Value<'b>) -> Complex<'b> {
        Complex { re: change(self.re), im: change(self.im) }
    }

    fn unless(self, condition: Value<'b>, other: Complex<'b>) -> Complex<'b> {
        Complex { re: self.re.unless(condition, other.re), im: self.im.unless(condition, other.im) }
    }

    fn real(self, value: i64) -> Complex<'b> {
        Complex { re: self.re.lit(value), im: self.re.lit(0) }
    }

    fn is_zero(self) -> Value<'b> {
        self.re.eq(0) & self.im.eq(0)
    }

    fn larger_part(self) -> Value<'b> {
        self.re.abs().at_least(self.im.abs())
    }

    fn mul(self, w: Complex<'b>) -> Complex<'b> {
        Complex { re: self.re * w.re - self.im * w.im, im: self.re * w.im + self.im * w.re }
    }

    /// Smith's method, which squares nothing.
    fn div(self, w: Complex<'b>) -> Complex<'b> {
        let restore = self.headroom(f64::recip) * w.headroom(|factor| factor);
        let [z, w] = [self, w].map(|z| z.map(|part| part * z.headroom(|factor| factor)));
        // Turning both by a quarter makes the divisor's real part the larger.
        let steep = w.re.abs().lt(w.im.abs());
        let [z, w] = [z, w].map(|z| z.unless(steep, Complex { re: z.im, im: -z.re }));
        let ratio = (w.im / w.re).unless(w.im.eq(0), 0);
        let numerator = Complex { re: z.re + times(ratio, z.im), im: z.im - times(ratio, z.re) };
        numerator.map(|part| part / (w.re + w.im * ratio) * restore)
    }

    /// `pick` of the power of two by which to multiply both parts, so that their sum is finite and
    /// a subnormal term of it is negligible.
    fn headroom(self, pick: fn(f64) -> f64) -> Value<'b> {
        let (larger, (top, bottom)) =
            (self.larger_part(), by_precision(self.re, (126, -100), (1022, -960)));
        let option = |exponent| larger.lit(pick(2f64.powi(exponent)));
        let small = option(0).unless(larger.lt(2f64.powi(bottom)), option(64));
        small.unless(larger.gt(2f64.powi(top)), option(-2))
    }

    /// `pick` of the power of four by which to divide both parts, so that their squares are normal.
    fn scale(self, pick: fn(f64) -> f64) -> Value<'b> {
        let (larger, (edge, step)) =
            (self.larger_part(), by_precision(self.re, (50, 90), (450, 600)));
        let option = |exponent| larger.lit(pick(2f64.powi(exponent)));
        let small = option(0).unless(larger.lt(2f64.powi(-edge)), option(-step));
        small.unless(larger.gt(2f64.powi(edge)), option(step))
    }

    /// The modulus, divided by the scale.
    fn scaled_abs(self) -> Value<'b> {
        let z = self.map(|part| part * self.scale(f64::recip));
        let infinite = self.re.abs().eq(f64::INFINITY) | self.im.abs().eq(f64::INFINITY);
        z.re.mul_add(z.re, z.im * z.im).sqrt().unless(infinite, f64::INFINITY)
    }

    pub fn abs(self) -> Value<'b> {
        self.scaled_abs() * self.scale(|scale| scale)
    }

    fn sqrt(self) -> Complex<'b> {
        let mean = (self.re.abs() * self.scale(f64::recip) + self.scaled_abs()) * 0.5;
        let larger = mean.sqrt() * self.scale(f64::sqrt);
        let smaller = (self.im.abs() / (larger + larger)).unless(larger.eq(0), 0);
        let left = self.re.lt(0);
        let im = left.select(larger, smaller).copysign(self.im);
        let unbounded = Complex { re: self.re.lit(f64::INFINITY), ..self };
        Complex { re: left.select(smaller, larger), im }
            .unless(self.im.abs().eq(f64::INFINITY), unbounded)
    }

    fn exp(self) -> Complex<'b> {
        let direction = Complex { re: math::cos(self.im), im: math::sin(self.im) };
        let vast = is_vast(self.re);
        let first = math::exp(self.re.unless(vast, self.re * 0.5));
        direction.map(|part| times(times(part, first), vast.select(first, 1)))
    }

    fn log(self) -> Complex<'b> {
        let (larger, smaller) = (self.larger_part(), self.re.abs().at_most(self.im.abs()));
        // Near the unit circle, the modulus rounds away what the logarithm needs.
        let near = math::log1p(smaller.mul_add(smaller, (larger - 1) * (larger + 1))) * 0.5;
        let far = math::log(self.scaled_abs()) + self.scale(f64::ln);
        let circle = self.abs().gt(0.75) & self.abs().lt(2);
        Complex { re: circle.select(near, far), im: math::atan2(self.im, self.re) }
    }

    fn expm1(self) -> Complex<'b> {
        let (whole, half_sine) = (self.exp(), math::sin(self.im * 0.5));
        let near = math::expm1(self.re) * math::cos(self.im) - half_sine * half_sine * 2;
        Complex { re: self.re.abs().lt(1).select(near, whole.re - 1), ..whole }
    }

    fn log1p(self) -> Complex<'b> {
        let whole = Complex { re: self.re + 1, ..self }.log();
        let near = math::log1p(self.im.mul_add(self.im, self.re * (self.re + 2))) * 0.5;
        Complex { re: self.larger_part().lt(0.5).select(near, whole.re), ..whole }
    }

    /// Continues a sinusoid off the real axis, from its value and slope at the real part.
    fn stretch(self, value: Value<'b>, slope: Value<'b>) -> Complex<'b> {
        let vast = is_vast(self.im.abs());
        let (sinh, cosh) = math::sinh_cosh(self.im.unless(vast, self.im * 0.5));
        // That far out, doubling the argument multiplies both functions by `2 cosh`.
        let rest = vast.select(cosh + cosh, 1);
        Complex { re: times(value, cosh), im: times(slope, sinh) }.map(|part| times(part, rest))
    }

    fn sin(self) -> Complex<'b> {
        self.stretch(math::sin(self.re), math::cos(self.re))
    }

    fn cos(self) -> Complex<'b> {
        self.stretch(math::cos(self.re), -math::sin(self.re))
    }

    /// Between two swaps of the parts, an odd circular function is the hyperbolic one, and the reverse.
    fn swapped(self) -> Complex<'b> {
        Complex { re: self.im, im: self.re }
    }

    fn tanh(self) -> Complex<'b> {
        let limit = by_precision(self.re, 44.0, 354.0);
        let (sinh, cosh) = math::sinh_cosh(self.re.at_most(limit).at_least(-limit));
        let (sin, cos) = (math::sin(self.im), math::cos(self.im));
        let divisor = sinh.mul_add(sinh, cos * cos);
        let im = (sin * cos / divisor).unless(self.re.abs().gt(limit), 0);
        Complex { re: sinh * cosh / divisor, im }
    }

    fn sech2(self) -> Complex<'b> {
        // Beyond the limit, the result rounds to zero.
        let limit = by_precision(self.re, 60.0, 400.0);
        let (sinh, cosh) = math::sinh_cosh(self.re.at_most(limit).at_least(-limit));
        let divisor = Complex { re: cosh * math::cos(self.im), im: sinh * math::sin(self.im) };
        let sech = self.real(1).div(divisor);
        sech.mul(sech)
    }

    fn pow(self, w: Complex<'b>) -> Complex<'b> {
        // A power magnifies the errors on its way, so it gets all the bits there are.
        let [z, wide] = [self, w].map(|z| z.map(|part| part.to(Elem::F64)));
        let constant = w.re.as_float().filter(|_| w.im.as_float() == Some(0.0));
        let power = match constant.filter(|re| re.fract() == 0.0 && re.abs() <= 100.0) {
            Some(0.0) => z.real(1),
            Some(whole) => {
                let base = if whole < 0.0 { z.real(1).div(z) } else { z };
                math::by_squaring(base, whole.abs() as u64, Complex::mul)
            }
            None => (wide.mul(z.log()).exp())
                .unless(self.is_zero() & w.re.gt(0), z.real(0))
                .unless(w.is_zero(), z.real(1)),
        };
        power.map(|part| part.to(self.re.elem()))
    }
}
