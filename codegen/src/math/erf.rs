//! The error function and its inverse.

use super::coefficients::{ERF_FAR, ERF_NEAR, ERFINV_CENTRE, ERFINV_FAR, ERFINV_TAIL};
use super::exp::exp_in_range;
use super::log::Split;
use crate::ir::Value;

pub fn erf(x: Value<'_>) -> Value<'_> {
    let near = x.mul_add(ERF_NEAR.at(x * x), x);
    let far = x.lit(1) - exp_in_range(ERF_FAR.at(x.abs().at_most(6) - 1));
    x.abs().lt(1).select(near, far.copysign(x))
}

/// With the change of variable in M. Giles, "Approximating the erfinv function" (2011).
pub fn erfinv(x: Value<'_>) -> Value<'_> {
    // Rounding the square costs digits next to ±1, but normal numbers are to be JAX's, which does.
    let gap = x.lit(1) - x * x;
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
