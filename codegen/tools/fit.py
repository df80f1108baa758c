"""Fits the polynomials of the math functions. It needs mpmath.

python codegen/tools/fit.py > codegen/src/math/coefficients.rs && cargo fmt -p axloom-codegen
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.dps = 60
NODES = 160
Real = Any


@dataclass
class Fit:
    """`function` of t on `lo..hi`, as a polynomial in `t - centre`.

    `weight` turns the polynomial's error into the relative error of the function that it serves.
    """

    name: str
    doc: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    lo: float
    hi: float
    centre: float = 0.0


def coefficients(fit: Fit, tolerance: float) -> list[float]:
    """Weighted least squares on Chebyshev nodes, at the least degree that meets the tolerance."""
    middle, half = mp.mpf(fit.hi + fit.lo) / 2, mp.mpf(fit.hi - fit.lo) / 2
    nodes = [middle + half * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    shifted = [t - fit.centre for t in nodes]
    # The floor keeps the fit sane where its error hardly matters.
    weights = [max(abs(fit.weight(t)), 100 * tolerance) for t in nodes]
    residual = [w * fit.function(t) for w, t in zip(weights, nodes)]
    # Each orthogonal polynomial is its weighted values, followed by its coefficients.
    basis: list[list[Real]] = []
    candidate = weights + [mp.mpf(1)] + [mp.mpf(0)] * 40
    result = [mp.mpf(0)] * 41
    while max(map(abs, residual)) > tolerance:
        for earlier in basis[-2:]:
            overlap = mp.fdot(candidate[:NODES], earlier[:NODES])
            candidate = [c - overlap * e for c, e in zip(candidate, earlier)]
        norm = mp.norm(candidate[:NODES])
        unit = [c / norm for c in candidate]
        basis.append(unit)
        share = mp.fdot(residual, unit[:NODES])
        residual = [r - share * u for r, u in zip(residual, unit)]
        result = [r + share * u for r, u in zip(result, unit[NODES:])]
        candidate = [t * u for t, u in zip(shifted, unit)] + [mp.mpf(0)] + unit[NODES:-1]
    return [float(c) for c in result[: len(basis)]]


def log_series(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def scaled_erfc(t: Real) -> Real:
    x = 2 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def digamma_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


FITS = [
    Fit(
        "EXP",
        "`(exp(r) - 1 - r) / r²`, for `|r| <= ln(2) / 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r,
        -0.347,
        0.347,
    ),
    Fit(
        "LOG",
        "`(2 atanh(s) / s - 2) / s²` in `s²`, for `|s| <= 3 - √8`.",
        log_series,
        lambda z: z / 2,
        0,
        0.0295,
    ),
    Fit(
        "LOG_REST",
        "[`LOG`] without its leading 2/3, over `s²`, to ten more bits.",
        lambda z: (log_series(z) - mp.mpf(2) / 3) / z,
        lambda z: 512 * z**2,
        0,
        0.0295,
    ),
    Fit(
        "SIN",
        "`(sin(r) / r - 1) / r²` in `r²`, for `|r| <= π/4`.",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        0,
        0.62,
    ),
    Fit(
        "COS",
        "`(cos(r) - 1) / r²` in `r²`, for `|r| <= π/4`.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: 2 * z,
        0,
        0.62,
    ),
    Fit(
        "ATAN",
        "`(atan(t) / t - 1) / t²` in `t²`, for `|t| <= 1/2`.",
        lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z,
        0,
        0.25,
    ),
    Fit(
        "ERF_NEAR",
        "`erf(x) / x - 1` in `x²`, for `|x| <= 1`.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: 1,
        0,
        1,
    ),
    Fit(
        "ERF_FAR",
        "`ln(erfc(x))` in `x - 1`, for `1 <= x <= 6`.",
        lambda x: mp.log(mp.erfc(x)),
        mp.erfc,
        1,
        6,
        1,
    ),
    Fit(
        "ERFINV_CENTRE",
        "`erfinv(x) / x` in `w - 2.5`, for `w = -ln(1 - x²) <= 5`.",
        erfinv_ratio,
        lambda w: 1 / erfinv_ratio(w),
        0,
        5,
        2.5,
    ),
    Fit(
        "ERFINV_TAIL",
        "`erfinv(x) / x` in `√w - 3`, for `5 <= w <= 16`.",
        lambda s: erfinv_ratio(s * s),
        lambda s: 1 / s,
        2.23,
        4,
        3,
    ),
    Fit(
        "ERFINV_FAR",
        "`erfinv(x) / x` in `√w - 5`, for `w >= 16`, which no `f32` reaches.",
        lambda s: erfinv_ratio(s * s),
        lambda s: 1 / s,
        4,
        6.01,
        5,
    ),
    Fit(
        "ASIN",
        "`(asin(s) / s - 1) / s²` in `s²`, for `|s| <= 1/2`.",
        lambda z: (mp.asin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: 2 * z,
        0,
        0.25,
    ),
    Fit(
        "ERFC",
        "`(1 + 2x) exp(x²) erfc(x) - 1` in `(x - 2) / (x + 2)`, for `0 <= x <= 28`.",
        scaled_erfc,
        lambda t: 1,
        -1,
        0.867,
    ),
    Fit(
        "LGAMMA_NEAR",
        "`ln(Γ(2 + u)) / u`, for `|u| <= 1/2`.",
        lambda u: mp.loggamma(2 + u) / u,
        lambda u: 4,
        -0.5,
        0.5,
    ),
    Fit(
        "LGAMMA_FAR",
        "`x` times what Stirling's formula leaves of `ln(Γ(x))`, in `1 / x²`, for `x >= 8`.",
        stirling_rest,
        lambda z: mp.sqrt(z) / 8,
        0,
        1 / 64,
    ),
    Fit(
        "DIGAMMA_FAR",
        "`x² (ln(x) - 1 / 2x - ψ(x))` in `1 / x²`, for `x >= 8`.",
        digamma_rest,
        lambda z: z,
        0,
        1 / 64,
    ),
]


def bits(values: list[float]) -> str:
    return ", ".join(f"{struct.unpack('Q', struct.pack('d', v))[0]:#018x}" for v in values)


def main() -> None:
    print("//! Written by `codegen/tools/fit.py`.\n\nuse super::Polynomial;")
    for fit in FITS:
        single, double = (bits(coefficients(fit, 2.0**-precision)) for precision in (25, 55))
        print(f"\n/// {fit.doc}\npub const {fit.name}: Polynomial =")
        print(f"Polynomial {{ single: &[{single}], double: &[{double}] }};")


if __name__ == "__main__":
    main()
