//! The error function and its inverse.

use super::coefficients::{ERF_FAR, ERF_NEAR, ERFC, ERFINV_CENTRE, ERFINV_FAR, ERFINV_TAIL};
use super::exact_product;
use super::exp::{exp_in_range, exp_of_sum};
use super::log::Split;
use crate::ir::Value;

pub fn erf(x: Value<'_>) -> Value<'_> {
    let near = x.mul_add(ERF_NEAR.at(x * x), x);
    let far = x.lit(1) - exp_in_range(ERF_FAR.at(x.abs().at_most(6) - 1));
    x.abs().lt(1).select(near, far.copysign(x))
}

/// With the change of variable of M. Shepherd and J. Laframboise (1981), which makes the whole tail one polynomial.
pub fn erfc(x: Value<'_>) -> Value<'_> {
    let size = x.abs().at_most(28);
    let (square, error) = exact_product(size, size);
    let ratio = (ERFC.at((size - 2) / (size + 2)) + 1) / size.mul_add(2, 1);
    let tail = exp_of_sum(-square, -error) * ratio.unless(x.eq(0), 1);
    tail.unless(x.lt(0), x.lit(2) - tail)
}

pub fn erfinv(x: Value<'_>) -> Value<'_> {
    inverse(x, (x.lit(1) - x) * (x + 1))
}

/// Rounding the square costs digits next to ±1, but normal numbers are to be JAX's, which does.
pub fn rough_erfinv(x: Value<'_>) -> Value<'_> {
    inverse(x, x.lit(1) - x * x)
}

/// With the change of variable in M. Giles, "Approximating the erfinv function" (2011). `gap` is `1 - x²`.
fn inverse<'b>(x: Value<'b>, gap: Value<'b>) -> Value<'b> {
    let w = -Split::normal(gap).log(None);
    // One uniform number in 300 lies in the tails.
    let ratio = ERFINV_CENTRE.at(w - 2.5).patch(!gap.gt((-5f64).exp()), || {
        let root = w.sqrt();
        let mut ratio = ERFINV_TAIL.at(root - 3);
        if super::by_precision(x, false, true) {
            ratio = ratio.unless(root.gt(4), ERFINV_FAR.at(root - 5));
        }
        gap.gt(0).select(ratio, gap.eq(0).select(x.lit(f64::INFINITY), f64::NAN))
    });
    x * ratio
}
