//! The operations on single elements, in `i128` and `f64`.

use crate::{complex, real};
use axloom_core::{DType, Elementwise, ReduceOp, Scalar};
use num_complex::Complex64;

/// An element, widened. A `bool` is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
    Complex(Complex64),
}

impl Number {
    pub fn holds(self) -> bool {
        self != Number::Int(0)
    }

    /// Truncates and saturates a float.
    pub fn int(self) -> i128 {
        match self {
            Number::Int(value) => value,
            other => other.complex().re as i128,
        }
    }

    pub fn complex(self) -> Complex64 {
        match self {
            Number::Int(value) => (value as f64).into(),
            Number::Float(value) => value.into(),
            Number::Complex(value) => value,
        }
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Number {
        let (re, im) = scalar.parts();
        match scalar.as_int() {
            Some(value) => Number::Int(value),
            None if scalar.dtype().is_complex() => Number::Complex(Complex64::new(re, im)),
            None => Number::Float(re),
        }
    }
}

/// What reducing nothing gives.
pub fn identity(reduce_op: ReduceOp, dtype: DType) -> Number {
    let value = match reduce_op {
        ReduceOp::Sum | ReduceOp::Or => Number::Int(0),
        ReduceOp::Product => Number::Int(1),
        ReduceOp::And => Number::Int(-1),
        ReduceOp::Max => Number::Float(f64::NEG_INFINITY),
        ReduceOp::Min => Number::Float(f64::INFINITY),
    };
    cast(value, dtype)
}

/// Applies `op` to operands that it takes. The result has yet to be wrapped or rounded to `result`.
#[inline]
pub fn apply(op: Elementwise, result: DType, operands: &[Number]) -> Number {
    use Number::{Complex, Float, Int};
    match (op, operands) {
        (Elementwise::Cast(to), &[value]) => cast(value, to),
        (Elementwise::Eq, [a, b]) => Int((a == b).into()),
        (Elementwise::Ne, [a, b]) => Int((a != b).into()),
        (Elementwise::Select, &[condition, yes, no]) => *if condition.holds() { &yes } else { &no },
        (Elementwise::Threefry(word), words) => {
            let word_at = |at: usize| words[at].int() as u32;
            let output = threefry([word_at(0), word_at(1)], [word_at(2), word_at(3)]);
            Int(output[usize::from(word)].into())
        }
        (_, &[Int(a)]) => Int(integer_unary(op, a, result)),
        (_, &[Int(a), Int(b)]) => Int(integer_binary(op, a, b, 8 * result.bytes() as i128)),
        (_, &[Float(a)]) => Float(real::unary(op, a).unwrap_or_else(|| ill_typed(op))),
        (_, &[Float(a), Float(b)]) => float_binary(op, a, b),
        (_, &[Complex(a)]) => complex_unary(op, a),
        (_, &[Complex(a), Complex(b)]) => {
            Complex(complex::binary(op, a, b).unwrap_or_else(|| ill_typed(op)))
        }
        (Elementwise::Mul, &[Complex(a), Float(b)]) => Complex(a * b),
        (Elementwise::Div, &[Complex(a), Float(b)]) => Complex(a / b),
        _ => ill_typed(op),
    }
}

fn ill_typed(op: Elementwise) -> ! {
    unreachable!("the verifier let `{op}` through with operands that it does not take")
}

fn cast(value: Number, to: DType) -> Number {
    match (value, to.integer_range()) {
        (Number::Int(_), Some(_)) => value,
        (_, Some((least, most))) => Number::Int(value.int().clamp(least, most)),
        (Number::Int(int), None) if let Some(precision) = to.precision() => {
            cast(Number::Float(precision.round_integer(int)), to)
        }
        _ if to.is_complex() => Number::Complex(value.complex()),
        _ => Number::Float(value.complex().re),
    }
}

/// The number of dtype `to` that has the bits of one of dtype `from`.
pub fn bitcast(value: Number, from: DType, to: DType) -> Number {
    let bits = from.precision().map_or(value.int() as u64, |it| it.encode(value.complex().re));
    let bits = from.unsigned().wrap(bits);
    to.precision().map_or(Number::Int(bits.into()), |it| Number::Float(it.decode(bits)))
}

fn integer_unary(op: Elementwise, a: i128, dtype: DType) -> i128 {
    let bits = dtype.unsigned().wrap(a as u64);
    match op {
        Elementwise::CountOnes => bits.count_ones().into(),
        Elementwise::LeadingZeros => {
            i128::from(bits.leading_zeros()) - 64 + 8 * dtype.bytes() as i128
        }
        Elementwise::Neg => -a,
        Elementwise::Not => !a,
        Elementwise::Abs => a.abs(),
        Elementwise::Sign => a.signum(),
        _ => ill_typed(op),
    }
}

fn integer_binary(op: Elementwise, a: i128, b: i128, bits: i128) -> i128 {
    use Elementwise::*;
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div => a.checked_div(b).unwrap_or(0),
        Rem => a.checked_rem(b).unwrap_or(0),
        RemEuclid => a.checked_rem_euclid(b).unwrap_or(0),
        Pow if b < 0 => 0,
        Pow => (0..128 - b.leading_zeros()).rev().fold(1, |power: i128, bit| {
            power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
        }),
        Maximum => a.max(b),
        Minimum => a.min(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << (b & (bits - 1)),
        Shr => a >> (b & (bits - 1)),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        _ => ill_typed(op),
    }
}

fn float_binary(op: Elementwise, a: f64, b: f64) -> Number {
    use Elementwise::*;
    Number::Float(match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Rem => a % b,
        RemEuclid => a.rem_euclid(b),
        Pow => a.powf(b),
        Atan2 => a.atan2(b),
        Hypot => a.hypot(b),
        Maximum | Minimum if a.is_nan() || b.is_nan() => f64::NAN,
        Maximum => std::cmp::max_by(a, b, f64::total_cmp),
        Minimum => std::cmp::min_by(a, b, f64::total_cmp),
        Lt => return Number::Int((a < b).into()),
        Le => return Number::Int((a <= b).into()),
        Complex => return Number::Complex(Complex64::new(a, b)),
        _ => ill_typed(op),
    })
}

fn complex_unary(op: Elementwise, a: Complex64) -> Number {
    match op {
        Elementwise::Abs => Number::Float(a.norm()),
        Elementwise::Real => Number::Float(a.re),
        Elementwise::Imag => Number::Float(a.im),
        _ => Number::Complex(complex::unary(op, a).unwrap_or_else(|| ill_typed(op))),
    }
}

/// Threefry-2x32 with 20 rounds.
fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    let schedule = [key[0], key[1], key[0] ^ key[1] ^ 0x1BD1_1BDA];
    let (mut a, mut b) = (counter[0].wrapping_add(key[0]), counter[1].wrapping_add(key[1]));
    for round in 0..20 {
        a = a.wrapping_add(b);
        b = b.rotate_left(ROTATIONS[round % 8]) ^ a;
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            a = a.wrapping_add(schedule[injection % 3]);
            b = b.wrapping_add(schedule[(injection + 1) % 3]).wrapping_add(injection as u32);
        }
    }
    [a, b]
}
