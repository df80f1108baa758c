//! What cosine and sine transforms do not share with the other Fourier transforms.

use super::Fft;
use crate::diagnostic::Result;
use crate::{Axis, Builder, Op, Reindex, Value};
use axloom_core::Elementwise::*;
use axloom_core::plan::{FftKind, Trig};
use axloom_core::{DType, Elementwise};
use std::f64::consts::PI;

/// Multiplies or divides by half of the weights.
fn weigh(
    build: &mut Builder,
    op: Elementwise,
    trig: Trig,
    axis: &Axis,
    mut a: Value,
) -> Result<Value> {
    let len = build.size(a, axis);
    for end in trig.single_ends(len) {
        let positions = build.positions(axis, len)?;
        let (is_end, weighed) =
            (build.with_int(Eq, positions, end)?, build.with_float(op, a, 0.5)?);
        a = build.select(is_end, weighed, a)?;
    }
    Ok(a)
}

pub fn transpose(build: &mut Builder, trig: Trig, axis: &Axis, g: Value) -> Result<Value> {
    let g = weigh(build, Div, trig.partner(), axis, g)?;
    let fft =
        Fft { axis: axis.clone(), kind: FftKind::Trig(trig.partner()), len: build.size(g, axis) };
    let back = build.emit(Op::fft(fft), &[g])?;
    weigh(build, Mul, trig, axis, back)
}

/// As an FFT of a whole period, whose other points are zeros. Whole offsets are shifts, and halves are turns.
pub fn by_fft(build: &mut Builder, trig: Trig, axis: &Axis, input: Value) -> Result<Value> {
    let (len, dtype) = (build.size(input, axis), build.dtype(input));
    let (half, [a, b]) = (trig.half_period(len), trig.doubled_offsets());
    let turn = |build: &mut Builder, value: Value, offset: f64| {
        let positions = build.positions(axis, len)?;
        let positions = build.cast(positions, DType::F64)?;
        let moved = build.with_float(Add, positions, offset)?;
        let angle = build.with_float(Mul, moved, -PI / (2 * half) as f64)?;
        let [cos, sin] = [build.unary(Cos, angle)?, build.unary(Sin, angle)?];
        let factor = build.binary(Complex, cos, sin)?;
        let factor = build.cast(factor, dtype.complex())?;
        build.binary(Mul, value, factor)
    };
    let weighed = weigh(build, Mul, trig, axis, input)?;
    let mut value = build.with_float(Mul, weighed, 2.0 * trig.scale(len))?;
    if b == 1 {
        value = turn(build, value, (a / 2) as f64)?;
    }
    let padded = build.window(value, vec![Reindex::run(axis, -((a / 2) as i64), 2 * half)])?;
    let kind = if b == 1 { FftKind::Forward } else { FftKind::RealForward };
    let modes = build.emit(Op::fft(Fft { axis: axis.clone(), kind, len: 2 * half }), &[padded])?;
    value = build.window(modes, vec![Reindex::run(axis, (b / 2) as i64, len)])?;
    if a == 1 {
        value = turn(build, value, b as f64 / 2.0)?;
    }
    if !trig.sine {
        return build.unary(Real, value);
    }
    let part = build.unary(Imag, value)?;
    build.unary(Neg, part)
}
