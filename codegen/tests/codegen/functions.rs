//! The bounds of `docs/numerics.md`. With `--nocapture`, these tests print the worst errors.

use crate::harness::{Loaded, Machine, pointwise, scaled, targets};
use crate::reference::{combinations, edges, erfinv, real};
use axloom_codegen::Target;
use axloom_core::DType::{self, F32, F64};
use axloom_core::Elementwise::{self, *};
use axloom_core::Scalar;
use fastrand::Rng;

/// The error in units of the last place. Zeros, infinities and NaN must be just right.
/// The unit is no less than that of `floor`.
fn ulps(got: Scalar, expected: f64, floor: f64) -> f64 {
    let (rounded, _) = Scalar::float(got.dtype(), expected).parts();
    let (digits, least) = if got.dtype() == F32 { (23, -126) } else { (52, -1022) };
    let got = got.parts().0;
    if rounded.is_nan() && got.is_nan() || got.to_bits() == rounded.to_bits() && !got.is_normal() {
        return 0.0;
    }
    if floor == 0.0 && (expected == 0.0 || got.is_sign_negative() != expected.is_sign_negative()) {
        return f64::INFINITY;
    }
    let exponent = libm::ilogb(expected.abs().max(floor)).max(least);
    let error = (got - expected).abs() / libm::scalbn(1.0, exponent - digits);
    if error.is_nan() { f64::INFINITY } else { error }
}

fn any_bits(random: &mut Rng, dtype: DType) -> f64 {
    if dtype == F32 {
        f32::from_bits(random.u32(..)).into()
    } else {
        f64::from_bits(random.u64(..))
    }
}

fn between(random: &mut Rng, limit: f64) -> f64 {
    (2.0 * random.f64() - 1.0) * limit
}

/// Edge values, then samples of every magnitude, and more where the functions bend or cancel.
fn arguments(dtype: DType, rounds: usize) -> Vec<Scalar> {
    let random = &mut Rng::with_seed(2);
    let mut values = edges(dtype);
    for _ in 0..rounds {
        let near_one = 1.0 + between(random, 1.0) * 0.5f64.powi(random.i32(0..54));
        let quarter_turns = f64::from(random.i32(0..1 << 21) >> random.i32(0..20));
        let special = [
            any_bits(random, dtype),
            near_one,
            -near_one,
            quarter_turns * std::f64::consts::FRAC_PI_2,
        ];
        let spread = [0.5, 1.0, 7.0, 110.0, 760.0, 3e6].map(|limit| between(random, limit));
        values.extend(special.into_iter().chain(spread).map(|value| Scalar::float(dtype, value)));
    }
    values
}

fn assert_within(bound: f64, op: Elementwise, columns: &[Vec<Scalar>], constant: Option<Scalar>) {
    let dtype = columns[0][0].dtype();
    let operands = |row: usize| {
        (columns[0][row].parts().0, constant.unwrap_or(columns[columns.len() - 1][row]).parts().0)
    };
    let reference = |(x, y)| match op {
        ErfInv | RoughErfInv => erfinv((op == RoughErfInv).then_some(dtype), x),
        _ => real(op, x, y),
    };
    // Next to their roots, these are differences of terms that are about this large.
    let floor = |row: usize| match (op, operands(row).0) {
        (Lgamma, x) if x < 0.0 => libm::lgamma(1.0 - x).max(1.0),
        (Digamma, x) => (2.0 + x.abs()).ln().max(1.0),
        _ => 0.0,
    };
    let expected: Vec<_> = (0..columns[0].len()).map(operands).map(reference).collect();
    for target in targets() {
        let loaded = Loaded::new(&[pointwise(op, &vec![dtype; columns.len()], constant)], &target);
        let got = loaded.map(0, columns, dtype);
        let errors = (0..got.len()).map(|row| ulps(got[row], expected[row], floor(row)));
        let (row, worst) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        let report = format!("{op} {dtype} {target:?}: {worst:.2} ulp at {:?}", operands(row));
        println!("{report}");
        assert!(worst <= bound, "{report}: {} for {}", got[row], expected[row]);
    }
}

#[test]
fn functions_of_one_real_keep_their_bounds() {
    let bounds = [
        (Exp, 1.5),
        (Expm1, 2.5),
        (Log, 1.5),
        (Log1p, 1.5),
        (Sin, 2.5),
        (Cos, 2.5),
        (Tanh, 4.0),
        (Sech2, 6.0),
        (Erf, 2.0),
        (RoughErfInv, 5.0),
        (ErfInv, 5.0),
        (Erfc, 6.0),
        (Cbrt, 1.5),
        (Exp2, 1.5),
        (Log2, 1.5),
        (Log10, 2.5),
        (Tan, 4.0),
        (Asin, 3.0),
        (Acos, 2.0),
        (Atan, 3.0),
        (Sinh, 3.0),
        (Cosh, 3.0),
        (Asinh, 3.0),
        (Acosh, 3.0),
        (Atanh, 3.0),
        (Lgamma, 8.0),
        (Digamma, 12.0),
        (Rsqrt, 1.5),
    ];
    for dtype in [F32, F64] {
        let columns = [arguments(dtype, scaled(5000))];
        bounds.iter().for_each(|&(op, bound)| assert_within(bound, op, &columns, None));
    }
}

#[test]
fn atan2_and_hypot_keep_their_bounds() {
    for dtype in [F32, F64] {
        let mut columns = combinations(&[edges(dtype), edges(dtype)]);
        let mut values = arguments(dtype, scaled(5000));
        for column in &mut columns {
            Rng::with_seed(4).shuffle(&mut values);
            column.extend(&values);
        }
        assert_within(3.0, Atan2, &columns, None);
        assert_within(1.5, Hypot, &columns, None);
    }
}

#[test]
fn pow_keeps_its_bound() {
    let random = &mut Rng::with_seed(3);
    for (dtype, reach) in [(F32, 105.0), (F64, 750.0)] {
        let mut columns = combinations(&[edges(dtype), edges(dtype)]);
        for x in arguments(dtype, scaled(5000)) {
            let y = between(random, reach) / x.parts().0.abs().ln();
            columns[0].push(x);
            columns[1].push(Scalar::float(dtype, if random.bool() { y } else { y.round() }));
        }
        assert_within(1.0, Pow, &columns, None);
    }
}

#[test]
fn pow_with_a_constant_exponent_keeps_its_bound() {
    for dtype in [F32, F64] {
        let columns = [arguments(dtype, 300)];
        for exponent in [0.0, 0.5, 2.0, 3.0, 4.0, -1.0, -2.0, -7.0, 1.5] {
            assert_within(3.0, Pow, &columns, Some(Scalar::float(dtype, exponent)));
        }
    }
}

#[test]
fn representable_powers_are_exact() {
    for (dtype, digits) in [(F32, 24), (F64, 53)] {
        let pairs = (-2000i128..2000).flat_map(|base| (0..54u32).map(move |power| (base, power)));
        let fits = |&(base, power): &(i128, u32)| base.abs().saturating_pow(power) < 1 << digits;
        let (bases, powers) = (pairs.filter(fits))
            .map(|(base, power)| {
                (Scalar::float(dtype, base as f64 / 4.0), Scalar::int(dtype, power.into()))
            })
            .unzip();
        assert_within(0.0, Pow, &[bases, powers], None);
    }
}

/// From `jax.lax.erf_inv`. The first two are where it is furthest from the true function.
#[test]
fn the_rough_erfinv_gives_the_values_of_jax() {
    for (dtype, x, expected) in [
        (F32, 0.99983, 2.6586241722106934),
        (F64, 0.999999993, 4.0948020506540725),
        (F64, -0.3, -0.2724627147267544),
    ] {
        let loaded =
            Loaded::new(&[pointwise(RoughErfInv, &[dtype], None)], &Machine::Cpu(Target::host()));
        let got = loaded.map(0, &[vec![Scalar::float(dtype, x)]], dtype)[0];
        assert!(ulps(got, expected, 0.0) <= 5.0, "{got} for {expected}");
    }
}
