//! Fourier transforms of any length: radix 2, and Bluestein's convolution for the rest.

use super::arithmetic::Number;
use super::tensor::{Tensor, walk, zeroed};
use crate::{Axis, TensorType};
use axloom_core::plan::{FftKind, Trig};
use num_complex::Complex64;
use std::f64::consts::PI;

/// Transforms every line of `input` along `axis`, into `out`, which holds zeros.
pub fn transform(
    kind: FftKind,
    axis: &Axis,
    len: u64,
    input: &Tensor,
    out: &mut Tensor,
) -> Result<(), String> {
    if len == 0 || out.ty.shape.elements() == 0 {
        return Ok(());
    } else if let FftKind::Trig(trig) = kind {
        return trig_transform(trig, axis, len, input, out);
    }
    let mut lines = out.ty.shape.clone();
    let written = lines.remove(axis).unwrap_or(1) as usize;
    let (from, to) = (input.stride(axis), out.stride(axis));
    let inverse = matches!(kind, FftKind::Inverse | FftKind::RealInverse);
    let mut dft = Dft::new(len as usize, &input.ty)?;
    let mut line: Vec<Complex64> = zeroed(len, &input.ty)?;
    let len = len as usize;
    walk(&lines, &[input.strides(&lines), out.strides(&lines)], |at| {
        let read = |index: usize| input.get(at[0] + index * from).complex();
        for (index, element) in line.iter_mut().enumerate() {
            let value = match kind {
                FftKind::RealInverse if index == 0 || 2 * index == len => read(index).re.into(),
                FftKind::RealInverse if 2 * index > len => read(len - index).conj(),
                _ => read(index),
            };
            *element = if inverse { value.conj() } else { value };
        }
        dft.forward(&mut line);
        for (index, &element) in line[..written].iter().enumerate() {
            let value = match kind {
                FftKind::RealInverse => Number::Float(element.re / len as f64),
                FftKind::Inverse => Number::Complex(element.conj() / len as f64),
                _ => Number::Complex(element),
            };
            out.set(at[1] + index * to, value);
        }
    });
    Ok(())
}

/// A cosine or a sine is a part of an exponential, whose offsets turn each input and each mode.
fn trig_transform(
    trig: Trig,
    axis: &Axis,
    len: u64,
    input: &Tensor,
    out: &mut Tensor,
) -> Result<(), String> {
    let (half, [a, b], ends) =
        (trig.half_period(len), trig.doubled_offsets(), trig.single_ends(len));
    let turn = |quarters: u64| Complex64::cis(-PI * quarters as f64 / (4 * half) as f64);
    let (mut dft, mut line) =
        (Dft::new(2 * half as usize, &input.ty)?, zeroed(2 * half, &input.ty)?);
    let (mut lines, stride) = (input.ty.shape.clone(), input.stride(axis));
    lines.remove(axis);
    walk(&lines, &[input.strides(&lines)], |at| {
        let element = |index: u64| at[0] + index as usize * stride;
        line.fill(Complex64::ZERO);
        for j in 0..len {
            let weight = trig.scale(len) * if ends.contains(&j) { 1.0 } else { 2.0 };
            line[j as usize] = turn(2 * j * b) * weight * input.get(element(j)).complex().re;
        }
        dft.forward(&mut line);
        for k in 0..len {
            let sum = line[k as usize] * turn(a * (2 * k + b));
            out.set(element(k), Number::Float(if trig.sine { -sum.im } else { sum.re }));
        }
    });
    Ok(())
}

/// The tables for forward transforms of one length. The last three are empty for a power of two.
#[derive(Default)]
struct Dft {
    /// The first half of the roots of unity of the radix-2 length.
    roots: Vec<Complex64>,
    /// `exp(-πi·k²/n)`.
    chirp: Vec<Complex64>,
    /// The spectrum of the conjugate chirp.
    filter: Vec<Complex64>,
    padded: Vec<Complex64>,
}

impl Dft {
    fn new(len: usize, ty: &TensorType) -> Result<Dft, String> {
        let table = |count: usize| zeroed::<Complex64>(count as u64, ty);
        let size = if len.is_power_of_two() { len } else { (2 * len - 1).next_power_of_two() };
        let mut roots = table(size / 2)?;
        for (k, root) in roots.iter_mut().enumerate() {
            *root = Complex64::cis(-2.0 * PI * k as f64 / size as f64);
        }
        if size == len {
            return Ok(Dft { roots, ..Dft::default() });
        }
        let (mut chirp, mut filter) = (table(len)?, table(size)?);
        for (k, value) in chirp.iter_mut().enumerate() {
            // Reduced exactly, because a large angle would lose digits.
            let square = (k as u128).pow(2) % (2 * len as u128);
            *value = Complex64::cis(-PI * square as f64 / len as f64);
            filter[k] = value.conj();
            filter[(size - k) % size] = value.conj();
        }
        radix2(&roots, &mut filter);
        Ok(Dft { roots, chirp, filter, padded: table(size)? })
    }

    fn forward(&mut self, line: &mut [Complex64]) {
        let Dft { roots, chirp, filter, padded } = self;
        if chirp.is_empty() {
            return radix2(roots, line);
        }
        padded.fill(Complex64::ZERO);
        (0..line.len()).for_each(|k| padded[k] = line[k] * chirp[k]);
        radix2(roots, padded);
        padded
            .iter_mut()
            .zip(filter)
            .for_each(|(element, gain)| *element = (*element * *gain).conj());
        radix2(roots, padded);
        (0..line.len()).for_each(|k| line[k] = padded[k].conj() * chirp[k] / padded.len() as f64);
    }
}

fn radix2(roots: &[Complex64], line: &mut [Complex64]) {
    let len = line.len();
    for index in 1..len {
        let mirror = index.reverse_bits() >> (usize::BITS - len.ilog2());
        if index < mirror {
            line.swap(index, mirror);
        }
    }
    for half in (0..len.ilog2()).map(|level| 1 << level) {
        let step = len / (2 * half);
        for group in line.chunks_exact_mut(2 * half) {
            for k in 0..half {
                let (even, odd) = (group[k], group[k + half] * roots[k * step]);
                (group[k], group[k + half]) = (even + odd, even - odd);
            }
        }
    }
}
