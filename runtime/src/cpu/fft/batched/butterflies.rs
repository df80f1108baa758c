//! The arithmetic of a transform whose every number is a vector, with a line in each lane.
//!
//! All of it is inlined into a function that enables the vector's instructions, so it uses loops
//! and no closures. Every function needs a CPU that has them.

use super::transfer::Lookahead;
use crate::cpu::fft::real;
use crate::strided::simd::Vector;
use num_complex::Complex;
use rustfft::FftNum;
use std::f64::consts::{FRAC_1_SQRT_2, TAU};

/// In the order in which they are tried.
const RADICES: [usize; 6] = [8, 4, 2, 3, 5, 7];

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair<V> {
    pub re: V,
    pub im: V,
}

/// Defines methods of [`Pair`] that only compute.
macro_rules! arithmetic {
    ($($(#[$doc:meta])* fn $name:ident($($arguments:tt)*) = $re:expr, $im:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        unsafe fn $name($($arguments)*) -> Self {
            // SAFETY: the caller vouches for the CPU.
            unsafe { Pair { re: $re, im: $im } }
        }
    )*};
}

impl<V: Vector> Pair<V> {
    arithmetic! {
        fn add(self, z: Self) = self.re.add(z.re), self.im.add(z.im);
        fn sub(self, z: Self) = self.re.sub(z.re), self.im.sub(z.im);
        /// `self + i·z`
        fn add_i(self, z: Self) = self.re.sub(z.im), self.im.add(z.re);
        /// `self - i·z`
        fn sub_i(self, z: Self) = self.re.add(z.im), self.im.sub(z.re);
        fn scaled(self, by: V) = self.re.mul(by), self.im.mul(by);
        fn add_scaled(self, z: Self, by: V) = self.re.add_product(z.re, by), self.im.add_product(z.im, by);
        fn times(self, w: Complex<V::Real>) =
            self.re.mul(V::splat(w.re)).sub_product(self.im, V::splat(w.im)),
            self.re.mul(V::splat(w.im)).add_product(self.im, V::splat(w.re));
    }
}

/// `exp(-2πi · k / n)`, exact at the quarter turns.
pub(super) fn root<T: FftNum>(k: usize, n: usize) -> Complex<T> {
    let (sin, cos) = (-TAU * k as f64 / n as f64).sin_cos();
    let exact = |part: f64| real(if (4 * k).is_multiple_of(n) { part.round() } else { part });
    Complex::new(exact(cos), exact(sin))
}

/// Splits each block of `radix · span` elements into `radix` blocks, by decimation in frequency.
pub(super) struct Round<T> {
    radix: usize,
    span: usize,
    /// The radix's own roots of unity.
    roots: Vec<Complex<T>>,
    /// For each position in a span, the factors of all outputs but the first.
    twiddles: Vec<Complex<T>>,
}

/// The rounds of a forward transform, unless `n` has a large prime factor.
pub(super) fn rounds<T: FftNum>(mut n: usize) -> Option<Vec<Round<T>>> {
    let mut rounds = Vec::new();
    while n > 1 {
        // Two rounds of 4 cost less than one of 8 and one of 2.
        let suits =
            |radix: &usize| n.is_multiple_of(*radix) && (*radix, n.trailing_zeros()) != (8, 4);
        let radix = RADICES.into_iter().find(suits)?;
        let span = n / radix;
        let twiddles = (0..span).flat_map(|j| (1..radix).map(move |q| root(j * q, n))).collect();
        rounds.push(Round {
            radix,
            span,
            roots: (0..radix).map(|k| root(k, radix)).collect(),
            twiddles,
        });
        n = span;
    }
    Some(rounds)
}

/// Where the rounds leave mode `k`.
pub(super) fn position<T>(rounds: &[Round<T>], mut k: usize) -> usize {
    let digits = rounds.iter().map(|round| {
        let digit = k % round.radix;
        k /= round.radix;
        digit * round.span
    });
    digits.sum()
}

/// Transforms the `n` elements at `line` in place, and leaves them as [`position`] says.
#[inline(always)]
pub(super) unsafe fn transform<V: Vector>(
    rounds: &[Round<V::Real>],
    line: *mut Pair<V>,
    n: usize,
    ahead: &mut Lookahead,
) {
    for round in rounds {
        // SAFETY: the caller vouches for the line.
        unsafe {
            match round.radix {
                8 => round.run::<V, 8>(line, n, ahead),
                4 => round.run::<V, 4>(line, n, ahead),
                2 => round.run::<V, 2>(line, n, ahead),
                3 => round.run::<V, 3>(line, n, ahead),
                5 => round.run::<V, 5>(line, n, ahead),
                _ => round.run::<V, 7>(line, n, ahead),
            }
        }
    }
}

impl<T: FftNum> Round<T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Real = T>, const R: usize>(
        &self,
        line: *mut Pair<V>,
        n: usize,
        ahead: &mut Lookahead,
    ) {
        let span = self.span;
        let roots: [Complex<T>; R] = std::array::from_fn(|k| self.roots[k]);
        for block in (0..n).step_by(R * span) {
            for (j, twiddles) in self.twiddles.chunks_exact(R - 1).enumerate() {
                ahead.advance(R);
                // SAFETY: the block's elements lie in the line.
                unsafe {
                    let first = line.add(block + j);
                    let mut x = [*first; R];
                    for (q, x) in x.iter_mut().enumerate() {
                        *x = *first.add(q * span);
                    }
                    butterfly(&mut x, &roots);
                    if j > 0 {
                        for q in 1..R {
                            x[q] = x[q].times(twiddles[q - 1]);
                        }
                    }
                    for (q, x) in x.iter().enumerate() {
                        *first.add(q * span) = *x;
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn four<V: Vector>(a: Pair<V>, b: Pair<V>, c: Pair<V>, d: Pair<V>) -> [Pair<V>; 4] {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        let (even, odd, near, far) = (a.add(c), b.add(d), a.sub(c), b.sub(d));
        [even.add(odd), near.sub_i(far), even.sub(odd), near.add_i(far)]
    }
}

/// A whole transform of length `R`.
#[inline(always)]
unsafe fn butterfly<V: Vector, const R: usize>(
    x: &mut [Pair<V>; R],
    roots: &[Complex<V::Real>; R],
) {
    let (input, x) = (*x, &mut x[..]);
    let y = &input[..];
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        match R {
            2 => (x[0], x[1]) = (y[0].add(y[1]), y[0].sub(y[1])),
            4 => [x[0], x[1], x[2], x[3]] = four(y[0], y[1], y[2], y[3]),
            8 => {
                let (even, odd) = (four(y[0], y[2], y[4], y[6]), four(y[1], y[3], y[5], y[7]));
                let (plus, minus) = (V::splat(real(FRAC_1_SQRT_2)), V::splat(real(-FRAC_1_SQRT_2)));
                let (first, third) = (odd[1].sub_i(odd[1]), odd[3].add_i(odd[3]));
                (x[0], x[4]) = (even[0].add(odd[0]), even[0].sub(odd[0]));
                (x[1], x[5]) = (even[1].add_scaled(first, plus), even[1].add_scaled(first, minus));
                (x[2], x[6]) = (even[2].sub_i(odd[2]), even[2].add_i(odd[2]));
                (x[3], x[7]) = (even[3].add_scaled(third, minus), even[3].add_scaled(third, plus));
            }
            // For an odd length, modes `k` and `R - k` share their cosine and their sine terms.
            _ => {
                for k in 1..R.div_ceil(2) {
                    x[0] = x[0].add(y[k].add(y[R - k]));
                    let mut cosines = y[0].add_scaled(y[1].add(y[R - 1]), V::splat(roots[k].re));
                    let mut sines = y[1].sub(y[R - 1]).scaled(V::splat(roots[k].im));
                    for q in 2..R.div_ceil(2) {
                        let root = roots[q * k % R];
                        cosines = cosines.add_scaled(y[q].add(y[R - q]), V::splat(root.re));
                        sines = sines.add_scaled(y[q].sub(y[R - q]), V::splat(root.im));
                    }
                    (x[k], x[R - k]) = (cosines.add_i(sines), cosines.sub_i(sines));
                }
            }
        }
    }
}

/// One step between the spectrum of `n` reals and that of the `n / 2` complex numbers that they
/// make in pairs, either way. It mixes a mode with its mirror image, and doubles both.
pub(super) struct Mirror<T> {
    pub mode: usize,
    /// Where the image is read, and where it is written.
    pub image: [usize; 2],
    pub twiddle: Complex<T>,
}

impl<T: FftNum> Mirror<T> {
    #[inline(always)]
    pub unsafe fn run<V: Vector<Real = T>>(&self, line: *mut Pair<V>) {
        // SAFETY: the caller vouches for the line, which has room for `n / 2 + 1` modes.
        unsafe {
            let (z, image) = (*line.add(self.mode), *line.add(self.image[0]));
            let even = Pair { re: z.re.add(image.re), im: z.im.sub(image.im) };
            let odd = Pair { re: z.re.sub(image.re), im: z.im.add(image.im) }.times(self.twiddle);
            *line.add(self.image[1]) = Pair { re: even.re.sub(odd.re), im: odd.im.sub(even.im) };
            *line.add(self.mode) = even.add(odd);
        }
    }
}
