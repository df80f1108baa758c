//! The slopes of elementwise operations.

use super::Backward;
use crate::build::Builder;
use crate::diagnostic::{Result, bail};
use crate::ir::{Node, Reindex, Value};
use axloom_core::Elementwise::{self, *};

impl Backward<'_> {
    pub fn through_map(&mut self, op: Elementwise, node: &Node) -> Result<()> {
        let (output, g) = (node.outputs[0], self.cotangents[&node.outputs[0]]);
        match (op, &node.inputs[..]) {
            (Floor | Ceil | Round | Sign, _) => Ok(()),
            (Real | Cast(_), &[a]) => self.accumulate(a, g),
            (Neg | Conj, &[a]) => self.send(a, |build| build.unary(op, g)),
            (Imag, &[a]) => self.send(a, |build| {
                let zero = build.int(build.dtype(g), 0)?;
                build.binary(Complex, zero, g)
            }),
            (Add, &[a, b]) => self.accumulate(a, g).and_then(|()| self.accumulate(b, g)),
            (Sub, &[a, b]) => {
                self.accumulate(a, g).and_then(|()| self.send(b, |build| build.unary(Neg, g)))
            }
            (Complex, &[re, im]) => {
                self.accumulate(re, g).and_then(|()| self.send(im, |build| build.unary(Imag, g)))
            }
            (Select, &[condition, a, b]) => {
                self.send(a, |build| match build.marks(condition).position.clone() {
                    // A part of a `stack` is read back, which is cheaper than summing it among zeros.
                    Some((axis, position)) if !build.has(a, &axis) => {
                        build.window(g, vec![Reindex::point(&axis, position)])
                    }
                    _ => build.only_where(condition, g),
                })?;
                self.send(b, |build| build.replace_where(condition, 0, g))
            }
            (_, &[a]) => self.send_masked(a, |build| unary(build, op, a, output, g)),
            (_, &[a, b]) => {
                self.send_masked(a, |build| first(build, op, [a, b], g))?;
                self.send_masked(b, |build| second(build, op, [a, b], output, g))
            }
            _ => bail!("`{op}` has no gradient"),
        }
    }
}

/// `g op conj(slope)`
pub fn chain(build: &mut Builder, op: Elementwise, g: Value, slope: Value) -> Result<Value> {
    let slope = build.unary(Conj, slope)?;
    build.binary(op, g, slope)
}

fn unary(build: &mut Builder, op: Elementwise, a: Value, output: Value, g: Value) -> Result<Value> {
    let (scale, slope) = match op {
        Abs if build.dtype(a).is_complex() => {
            let at_zero = build.with_int(Eq, output, 0)?;
            let length = build.replace_where(at_zero, 1, output)?;
            let direction = build.binary(Div, a, length)?;
            let direction = build.replace_where(at_zero, 1, direction)?;
            return build.binary(Mul, direction, g);
        }
        Abs => {
            let (negative, opposite) = (build.with_int(Lt, a, 0)?, build.unary(Neg, g)?);
            return build.select(negative, opposite, g);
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
        Erf => {
            let square = build.binary(Mul, a, a)?;
            let exponent = build.unary(Neg, square)?;
            let bell = build.unary(Exp, exponent)?;
            (Mul, build.with_float(Mul, bell, std::f64::consts::FRAC_2_SQRT_PI)?)
        }
        _ => bail!("`{op}` has no gradient"),
    };
    chain(build, scale, g, slope)
}

/// The cotangent's part for `a`.
fn first(build: &mut Builder, op: Elementwise, [a, b]: [Value; 2], g: Value) -> Result<Value> {
    match op {
        Mul | Div => chain(build, op, g, b),
        Rem | RemEuclid => Ok(g),
        Pow => {
            // `a⁰` is flat even at 0, where `0 · a⁻¹` would be NaN.
            let (b_zero, a_zero) = (build.with_int(Eq, b, 0)?, build.with_int(Eq, a, 0)?);
            let constant = build.marks(b).constant.is_some();
            let flat = if constant { b_zero } else { build.binary(And, b_zero, a_zero)? };
            let lower = build.with_int(Sub, b, 1)?;
            let lower = build.replace_where(flat, 0, lower)?;
            let power = build.binary(Pow, a, lower)?;
            let slope = build.binary(Mul, b, power)?;
            chain(build, Mul, g, slope)
        }
        Maximum | Minimum => {
            let wins =
                if op == Maximum { build.binary(Lt, b, a)? } else { build.binary(Lt, a, b)? };
            let (tie, half) = (build.binary(Eq, a, b)?, build.with_float(Mul, g, 0.5)?);
            let outright = build.only_where(wins, g)?;
            build.select(tie, half, outright)
        }
        _ => bail!("`{op}` has no gradient"),
    }
}

/// The cotangent's part for `b`.
fn second(
    build: &mut Builder,
    op: Elementwise,
    [a, b]: [Value; 2],
    output: Value,
    g: Value,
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
        _ => return first(build, op, [b, a], g),
    };
    chain(build, Mul, g, slope)
}
