//! The elementwise operations in plain Rust, on `i128`, `f64` and `Complex64`.

use axloom_core::Elementwise::{self, *};
use axloom_core::{DType, Scalar};
use num_complex::Complex64;

pub fn complex(value: Scalar) -> Complex64 {
    Complex64::new(value.parts().0, value.parts().1)
}

pub fn apply(op: Elementwise, args: &[Scalar]) -> Scalar {
    let dtype = op.result(&args.iter().map(|arg| arg.dtype()).collect::<Vec<_>>()).unwrap();
    let (x, y) = (args[0], args[args.len() - 1]);
    let ((a, a_im), (b, _)) = (x.parts(), y.parts());
    match (op, x.as_int().zip(y.as_int())) {
        (Select, _) => args[if x.is_zero() { 2 } else { 1 }],
        (Cast(_), Some((a, _))) => Scalar::int(dtype, a),
        (Cast(_), None) if dtype.is_integer() => Scalar::float(dtype, a),
        (Cast(_), None) => Scalar::complex(dtype, a, a_im),
        (Bitcast(_), _) => Scalar::from_bytes(dtype, &x.to_bytes()),
        (Complex, _) => Scalar::complex(dtype, a, b),
        (Not, _) if dtype == DType::Bool => Scalar::bool(x.is_zero()),
        (_, Some((a, b))) => Scalar::int(dtype, integer(op, a, b, 8 * dtype.bytes() as i128)),
        (Eq | Ne, None) => Scalar::bool((x.parts() == y.parts()) == (op == Eq)),
        (Lt | Le, None) => Scalar::bool(a < b || (op == Le && a == b)),
        (Mul | Div, None) if !y.dtype().is_complex() => {
            Scalar::complex(dtype, real(op, a, b), real(op, a_im, b))
        }
        _ if x.dtype().is_complex() => {
            let z = of_complex(op, complex(x), complex(y));
            Scalar::complex(dtype, z.re, z.im)
        }
        _ => Scalar::float(dtype, real(op, a, b)),
    }
}

fn integer(op: Elementwise, a: i128, b: i128, width: i128) -> i128 {
    match op {
        Neg => -a,
        Not => !a,
        Abs => a.abs(),
        Sign => a.signum(),
        CountOnes => (0..width).map(|bit| a >> bit & 1).sum(),
        LeadingZeros => (0..width).rev().take_while(|bit| a >> bit & 1 == 0).count() as i128,
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div => a.checked_div(b).unwrap_or(0),
        Rem => a.checked_rem(b).unwrap_or(0),
        RemEuclid => a.checked_rem_euclid(b).unwrap_or(0),
        Pow if b < 0 => 0,
        Pow => {
            let high = a.wrapping_pow((b >> 32) as u32).wrapping_pow(1 << 16).wrapping_pow(1 << 16);
            high.wrapping_mul(a.wrapping_pow(b as u32))
        }
        Maximum => a.max(b),
        Minimum => a.min(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << b.rem_euclid(width),
        Shr => a >> b.rem_euclid(width),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        _ => panic!("no reference for {op} on integers"),
    }
}

pub fn real(op: Elementwise, a: f64, b: f64) -> f64 {
    match op {
        Neg => -a,
        Abs => a.abs(),
        Sign if a == 0.0 => 0.0,
        Sign => a.signum(),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Round => a.round_ties_even(),
        Sqrt => a.sqrt(),
        Rsqrt => 1.0 / a.sqrt(),
        Exp => a.exp(),
        Expm1 => a.exp_m1(),
        Log => a.ln(),
        Log1p => a.ln_1p(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tanh => a.tanh(),
        Sech2 => a.cosh().recip().powi(2),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        Trunc => a.trunc(),
        Cbrt => libm::cbrt(a),
        Exp2 => a.exp2(),
        Log2 => a.log2(),
        Log10 => a.log10(),
        Tan => a.tan(),
        Asin => a.asin(),
        Acos => a.acos(),
        Atan => a.atan(),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Asinh => libm::asinh(a),
        Acosh if a < 1.0 => f64::NAN,
        Acosh => libm::acosh(a),
        Atanh => libm::atanh(a),
        Lgamma => libm::lgamma(a),
        Digamma => digamma(a),
        Atan2 => a.atan2(b),
        Hypot => a.hypot(b),
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Rem => a % b,
        RemEuclid => a.rem_euclid(b),
        Pow => a.powf(b),
        Maximum | Minimum if a.is_nan() || b.is_nan() => f64::NAN,
        Maximum | Minimum if a == b => b,
        Maximum => a.max(b),
        Minimum => a.min(b),
        _ => panic!("no reference for {op} on floats"),
    }
}

/// By the reflection formula, the recurrence, and the series in Bernoulli's numbers.
fn digamma(x: f64) -> f64 {
    use std::f64::consts::PI;
    if x < 0.0 {
        let part = x - x.round();
        return if part == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / (PI * part).tan() };
    }
    if x < 12.0 {
        return digamma(x + 1.0) - 1.0 / x;
    }
    let numbers = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];
    let terms = (1..).zip(numbers).map(|(k, number)| number / f64::from(2 * k) / x.powi(2 * k));
    x.ln() - (0.5 / x + terms.sum::<f64>())
}

/// By bisection on the bits of the result. JAX's is the rough one, which rounds `x²` to a dtype.
pub fn erfinv(rough: Option<DType>, signed: f64) -> f64 {
    let x = signed.abs();
    let rest = rough.map_or(1.0 - x, |it| (1.0 - Scalar::float(it, x * x).parts().0) / (1.0 + x));
    if !(0.0..1.0).contains(&x) {
        return if x == 1.0 { signed * f64::INFINITY } else { f64::NAN };
    }
    let reaches = |y| if x < 0.5 { libm::erf(y) >= x } else { libm::erfc(y) <= rest };
    let (mut low, mut high) = (0, 6f64.to_bits());
    while low < high {
        let middle = u64::midpoint(low, high);
        if reaches(f64::from_bits(middle)) { high = middle } else { low = middle + 1 }
    }
    f64::from_bits(low).copysign(signed)
}

fn of_complex(op: Elementwise, z: Complex64, w: Complex64) -> Complex64 {
    match op {
        Neg => -z,
        Abs => z.norm().into(),
        Real => z.re.into(),
        Imag => z.im.into(),
        Conj => z.conj(),
        Sqrt => z.sqrt(),
        Exp => z.exp(),
        Log => z.ln(),
        Sin => z.sin(),
        Cos => z.cos(),
        Tan => z.sin() / z.cos(),
        Sinh => z.sinh(),
        Cosh => z.cosh(),
        Tanh => z.sinh() / z.cosh(),
        Sech2 => z.cosh().inv().powu(2),
        Add => z + w,
        Sub => z - w,
        Mul => z * w,
        Div => z / w,
        Pow => z.powc(w),
        _ => panic!("no reference for {op} on complex values"),
    }
}

/// Whether the bits are the same, with all NaNs alike.
pub fn same(a: Scalar, b: Scalar) -> bool {
    let alike = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    a.as_int() == b.as_int() && alike(a.parts().0, b.parts().0) && alike(a.parts().1, b.parts().1)
}

/// Values at which something is apt to go wrong.
pub fn edges(dtype: DType) -> Vec<Scalar> {
    if let Some((least, most)) = dtype.integer_range() {
        let values =
            [0, 1, 2, 3, 7, 31, 32, 33, 64, 1000, (1 << 24) + 1, (1 << 53) + 1, most, least + 2];
        return (values.iter().chain(&[2049, 65520, (257 << 22) + 1, (257 << 54) + 1]))
            .flat_map(|&v| [v, -v, v - 2])
            .map(|v| Scalar::int(dtype, v))
            .collect();
    }
    let (least, most, epsilon) = match dtype.real() {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into(), f32::EPSILON.into()),
        DType::F16 => (2f64.powi(-14), 65504.0, 2f64.powi(-10)),
        DType::Bf16 => (2f64.powi(-126), 255.0 * 2f64.powi(120), 2f64.powi(-7)),
        _ => (f64::MIN_POSITIVE, f64::MAX, f64::EPSILON),
    };
    let limits = [0.0, least * epsilon, least / 3.0, least, most, f64::INFINITY, f64::NAN];
    let plain =
        [0.1, 0.5, 1.0 - epsilon / 2.0, 1.0, 1.0 + epsilon, 1.5, 2.0, 2.5, 3.0, 100.0, 1e10];
    let powers = [31, 32, 63, 64].map(|exponent| 2f64.powi(exponent));
    // These are ties for 16-bit floats, or just past one, where rounding twice would show.
    let ties = [257.0, 259.0, 2049.0, 2051.0, 65520.0, 2f64.powi(-25), 2f64.powi(-134)];
    let near_ties = [1.0 - epsilon, 1.0, 1.0 + epsilon].map(|by| ties.map(|tie| tie * by)).concat();
    let all =
        [&limits[..], &plain, &near_ties, &powers, &powers.map(|power| power * (1.0 - epsilon))]
            .concat();
    all.iter().flat_map(|&v| [v, -v]).map(|v| Scalar::float(dtype, v)).collect()
}

/// One column for each list, which together hold every combination.
pub fn combinations(lists: &[Vec<Scalar>]) -> Vec<Vec<Scalar>> {
    let count: usize = lists.iter().map(Vec::len).product();
    let mut period = 1;
    let column = |list: &Vec<Scalar>| {
        let column = (0..count).map(|row| list[row / period % list.len()]).collect();
        period *= list.len();
        column
    };
    lists.iter().map(column).collect()
}
