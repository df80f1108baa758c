//! The forward rules of the elementwise functions that are not linear.

use crate::diagnostic::{Result, bail};
use crate::{Builder, Node, Value};
use axloom_core::Elementwise::{self, *};
use axloom_core::Scalar;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

/// What the tangent `t` of input `k` adds to that of the output.
pub fn tangent(
    build: &mut Builder,
    op: Elementwise,
    node: &Node,
    k: usize,
    t: Value,
) -> Result<Value> {
    match (&node.inputs[..], k) {
        (&[a], _) => unary(build, op, a, node.outputs[0], t),
        (&[a, b], _) if op == Atan2 => {
            // Dividing twice by the distance squares nothing.
            let distance = build.binary(Hypot, a, b)?;
            let across = if k == 0 { b } else { build.unary(Neg, a)? };
            let direction = build.binary(Div, across, distance)?;
            let slope = build.binary(Div, direction, distance)?;
            build.binary(Mul, t, slope)
        }
        (_, _) if op == Hypot => {
            let at_zero = build.with_int(Eq, node.outputs[0], 0)?;
            let length = build.replace_where(at_zero, 1, node.outputs[0])?;
            let slope = build.binary(Div, node.inputs[k], length)?;
            build.binary(Mul, t, slope)
        }
        (&[a, b], 0) => first(build, op, [a, b], t),
        (&[a, b], _) => second(build, op, [a, b], node.outputs[0], t),
        _ => bail!("`{op}` has no derivative"),
    }
}

fn unary(build: &mut Builder, op: Elementwise, a: Value, output: Value, t: Value) -> Result<Value> {
    let (scale, slope) = match op {
        Abs if build.dtype(a).is_complex() => {
            let at_zero = build.with_int(Eq, output, 0)?;
            let length = build.replace_where(at_zero, 1, output)?;
            let direction = build.binary(Div, a, length)?;
            let direction = build.replace_where(at_zero, 1, direction)?;
            let mut along = |part| {
                let (t, direction) = (build.unary(part, t)?, build.unary(part, direction)?);
                build.binary(Mul, t, direction)
            };
            let (real, imaginary) = (along(Real)?, along(Imag)?);
            return build.binary(Add, real, imaginary);
        }
        Abs => {
            let (negative, one) = (build.with_int(Lt, a, 0)?, build.int(build.dtype(a), 1)?);
            (Mul, build.replace_where(negative, -1, one)?)
        }
        Sqrt => (Div, build.with_int(Mul, output, 2)?),
        Rsqrt => {
            let half = build.with_float(Mul, output, -0.5)?;
            (Mul, build.binary(Div, half, a)?)
        }
        Exp => (Mul, output),
        Expm1 => (Mul, build.unary(Exp, a)?),
        Log => (Div, a),
        Log1p => (Div, build.with_int(Add, a, 1)?),
        Sin => (Mul, build.unary(Cos, a)?),
        Cos => {
            let sine = build.unary(Sin, a)?;
            (Mul, build.unary(Neg, sine)?)
        }
        Tanh => (Mul, build.unary(Sech2, a)?),
        Sech2 => {
            let tanh = build.unary(Tanh, a)?;
            let factor = build.with_int(Mul, tanh, -2)?;
            (Mul, build.binary(Mul, factor, output)?)
        }
        Erf | Erfc => {
            let square = build.binary(Mul, a, a)?;
            let exponent = build.unary(Neg, square)?;
            let bell = build.unary(Exp, exponent)?;
            (
                Mul,
                build.with_float(
                    Mul,
                    bell,
                    if op == Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI },
                )?,
            )
        }
        ErfInv => {
            let square = build.binary(Mul, output, output)?;
            let growth = build.unary(Exp, square)?;
            (Mul, build.with_float(Div, growth, FRAC_2_SQRT_PI)?)
        }
        Lgamma => (Mul, build.unary(Digamma, a)?),
        Digamma => bail!("`lgamma` has no second derivative"),
        Cbrt => {
            let square = build.binary(Mul, output, output)?;
            (Div, build.with_int(Mul, square, 3)?)
        }
        Exp2 => (Mul, build.with_float(Mul, output, LN_2)?),
        Log2 | Log10 => (Div, build.with_float(Mul, a, if op == Log2 { LN_2 } else { LN_10 })?),
        Tan | Atan => {
            let tangent = if op == Tan { output } else { a };
            let square = build.binary(Mul, tangent, tangent)?;
            (if op == Tan { Mul } else { Div }, build.with_int(Add, square, 1)?)
        }
        Asin | Acos | Atanh => {
            let (below, above) = (build.float_with(Sub, 1.0, a)?, build.with_int(Add, a, 1)?);
            let gap = build.binary(Mul, below, above)?;
            let divisor = if op == Atanh { gap } else { build.unary(Sqrt, gap)? };
            (Div, if op == Acos { build.unary(Neg, divisor)? } else { divisor })
        }
        Sinh => (Mul, build.unary(Cosh, a)?),
        Cosh => (Mul, build.unary(Sinh, a)?),
        Asinh => (Div, build.with_int(Hypot, a, 1)?),
        Acosh => {
            let (below, above) = (build.with_int(Sub, a, 1)?, build.with_int(Add, a, 1)?);
            let (below, above) = (build.unary(Sqrt, below)?, build.unary(Sqrt, above)?);
            (Div, build.binary(Mul, below, above)?)
        }
        _ => bail!("`{op}` has no derivative"),
    };
    build.binary(scale, t, slope)
}

/// The part that comes from `a`.
fn first(build: &mut Builder, op: Elementwise, [a, b]: [Value; 2], t: Value) -> Result<Value> {
    match op {
        Rem | RemEuclid => Ok(t),
        Pow => {
            // `a⁰` is flat even at 0, where `0 · a⁻¹` would be NaN.
            let (b_zero, a_zero) = (build.with_int(Eq, b, 0)?, build.with_int(Eq, a, 0)?);
            let constant = build.attributes(b).constant.is_some();
            let flat = if constant { b_zero } else { build.binary(And, b_zero, a_zero)? };
            let lower = build.with_int(Sub, b, 1)?;
            let lower = build.replace_where(flat, 0, lower)?;
            let power = build.binary(Pow, a, lower)?;
            let slope = build.binary(Mul, b, power)?;
            build.binary(Mul, t, slope)
        }
        Maximum | Minimum => {
            let counts =
                if op == Maximum { build.binary(Le, b, a)? } else { build.binary(Le, a, b)? };
            let (tie, half) =
                (build.binary(Eq, a, b)?, build.constant(Scalar::float(build.dtype(a), 0.5))?);
            let whole = build.int(build.dtype(a), 1)?;
            let share = build.select(tie, half, whole)?;
            let shared = build.binary(Mul, t, share)?;
            build.only_where(counts, shared)
        }
        _ => bail!("`{op}` has no derivative"),
    }
}

/// The part that comes from `b`.
fn second(
    build: &mut Builder,
    op: Elementwise,
    [a, b]: [Value; 2],
    output: Value,
    t: Value,
) -> Result<Value> {
    let slope = match op {
        Div => {
            let ratio = build.binary(Div, output, b)?;
            build.unary(Neg, ratio)?
        }
        Rem | RemEuclid => {
            let multiple = build.binary(Sub, output, a)?;
            let quotient = build.binary(Div, multiple, b)?;
            build.unary(Round, quotient)?
        }
        Pow => {
            let at_zero = build.with_int(Eq, a, 0)?;
            let base = build.replace_where(at_zero, 1, a)?;
            let logarithm = build.unary(Log, base)?;
            build.binary(Mul, logarithm, output)?
        }
        _ => return first(build, op, [b, a], t),
    };
    build.binary(Mul, t, slope)
}
