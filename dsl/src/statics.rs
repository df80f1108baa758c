//! Values that are worked out at compile time.

use crate::diagnostic::{Result, bail, fault};
use crate::{ConstKind, ConstValue, Span};
use axloom_core::Elementwise::{self, *};
use axloom_core::{DType, Encoding, Scalar};
use axloom_ir::{complex, real};
use num_complex::Complex64;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Static {
    Bool(bool),
    /// With the place of a division that dropped a remainder on the way to it.
    Int(i128, Option<Span>),
    Float(f64),
    Complex(Complex64),
    /// A value that is known only once sizes and consts are bound.
    Unknown(ConstKind),
}

impl From<ConstValue> for Static {
    fn from(value: ConstValue) -> Static {
        match value {
            ConstValue::Bool(value) => Static::Bool(value),
            ConstValue::Int(value) => Static::Int(value, None),
            ConstValue::Float(value) => Static::Float(value),
        }
    }
}

impl fmt::Display for Static {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Static::Bool(value) => write!(f, "the bool `{value}`"),
            Static::Int(value, _) => write!(f, "the integer {value}"),
            Static::Float(value) => write!(f, "the float {value:?}"),
            Static::Complex(value) => write!(f, "the complex number {value}"),
            Static::Unknown(kind) => write!(f, "a static {kind}"),
        }
    }
}

impl fmt::Display for ConstKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["bool", "integer", "float", "complex number"][*self as usize])
    }
}

impl ConstKind {
    pub(crate) fn of(dtype: DType) -> ConstKind {
        match dtype.encoding() {
            Encoding::Truth => ConstKind::Bool,
            Encoding::Signed(_) | Encoding::Unsigned(_) => ConstKind::Int,
            Encoding::Float(_) => ConstKind::Float,
            Encoding::Complex(_) => ConstKind::Complex,
        }
    }

    /// What a value becomes if it meets no tensor.
    pub(crate) fn dtype(self) -> DType {
        [DType::Bool, DType::I32, DType::F64, DType::Cf64][self as usize]
    }

    /// The kind that values of both kinds convert to.
    pub(crate) fn join(self, other: ConstKind) -> Option<ConstKind> {
        ((self == ConstKind::Bool) == (other == ConstKind::Bool)).then_some(self.max(other))
    }
}

impl Static {
    pub fn kind(self) -> ConstKind {
        match self {
            Static::Bool(_) => ConstKind::Bool,
            Static::Int(_, _) => ConstKind::Int,
            Static::Float(_) => ConstKind::Float,
            Static::Complex(_) => ConstKind::Complex,
            Static::Unknown(kind) => kind,
        }
    }

    /// The same value as a kind that holds it.
    pub fn widened(self, kind: ConstKind) -> Option<Static> {
        (self.kind().join(kind) == Some(kind)).then(|| match (self, kind) {
            (Static::Unknown(_), _) => Static::Unknown(kind),
            (Static::Int(value, _), ConstKind::Float) => Static::Float(value as f64),
            (Static::Int(value, _), ConstKind::Complex) => Static::Complex((value as f64).into()),
            (Static::Float(value), ConstKind::Complex) => Static::Complex(value.into()),
            _ => self,
        })
    }

    /// `self as dtype`, for a conversion that exists.
    pub fn cast(self, dtype: DType) -> Scalar {
        match self {
            Static::Bool(value) => Scalar::int(dtype, value.into()),
            Static::Int(value, _) => Scalar::int(dtype, value),
            Static::Float(value) => Scalar::float(dtype, value),
            Static::Complex(value) => Scalar::complex(dtype, value.re, value.im),
            Static::Unknown(_) => Scalar::int(dtype, 1),
        }
    }

    /// The value in the dtype of a tensor that it meets, which it must fit.
    pub fn fitted(self, dtype: DType) -> Result<Scalar> {
        if self.widened(ConstKind::of(dtype)).is_none() {
            let fault = fault!("{self} cannot become `{dtype}`, the dtype that it meets");
            return Err(fault.help("nothing is promoted: convert one side with `as`").into());
        }
        let scalar = self.cast(dtype);
        let finite = |(re, im): (f64, f64)| re.is_finite() && im.is_finite();
        let fits = match self {
            Static::Int(value, _) if dtype.is_integer() => scalar.as_int() == Some(value),
            _ => finite(scalar.parts()) == finite(self.cast(DType::Cf64).parts()),
        };
        if !fits {
            bail!("{self} does not fit in `{dtype}`");
        }
        Ok(scalar)
    }
}

/// Applies `op`. It is `None` if the operation does not take values of these kinds.
pub fn apply(op: Elementwise, operands: &[Static]) -> Result<Option<Static>> {
    let (condition, operands) = operands.split_at(usize::from(op == Select));
    let joined = operands.iter().try_fold(operands[0].kind(), |kind, next| kind.join(next.kind()));
    let Some(least) = joined else { return Ok(None) };
    if op.keeps(least.dtype()) {
        return Ok(Some(operands[0]));
    }
    let result_in = |kind: ConstKind| {
        let dtypes = condition.iter().map(|value| value.kind().dtype());
        let dtypes: Vec<DType> = dtypes.chain(operands.iter().map(|_| kind.dtype())).collect();
        Some((kind, op.result(&dtypes)?)).filter(|_| least.join(kind) == Some(kind))
    };
    let kinds = [least, ConstKind::Float, ConstKind::Complex];
    let Some((kind, dtype)) = kinds.into_iter().find_map(result_in) else { return Ok(None) };
    let values: Vec<Static> = operands.iter().filter_map(|value| value.widened(kind)).collect();
    Ok(Some(match (condition, values[0], values[values.len() - 1]) {
        ([Static::Bool(holds)], a, b) => {
            if *holds {
                a
            } else {
                b
            }
        }
        ([], Static::Bool(a), Static::Bool(b)) if op == Not => Static::Bool(!(a && b)),
        ([], Static::Bool(a), Static::Bool(b)) => match integer(op, a.into(), b.into())? {
            Static::Int(bit, _) => Static::Bool(bit != 0),
            compared => compared,
        },
        ([], Static::Int(a, first), Static::Int(b, second)) => match integer(op, a, b)? {
            Static::Int(value, _) => Static::Int(value, first.or(second)),
            compared => compared,
        },
        ([], Static::Float(a), Static::Float(b)) => float(op, a, b),
        ([], Static::Complex(a), Static::Complex(b)) => complex(op, a, b),
        _ => Static::Unknown(ConstKind::of(dtype)),
    }))
}

/// Whether `op` takes the integers among these operands for floats.
pub fn promotes(op: Elementwise, operands: &[Static]) -> bool {
    let dtypes = Vec::from_iter(operands.iter().map(|value| value.kind().dtype()));
    !op.keeps(dtypes[0])
        && (dtypes.iter().any(|it| it.is_inexact()) || op.result(&dtypes).is_none())
}

fn compare<T: PartialOrd>(op: Elementwise, a: T, b: T) -> Static {
    Static::Bool(match op {
        Eq => a == b,
        Ne => a != b,
        Lt => a < b,
        _ => a <= b,
    })
}

/// A function of one operand gets it twice, here and below.
fn integer(op: Elementwise, a: i128, b: i128) -> Result<Static> {
    let count = u32::try_from(b).ok();
    let value = match op {
        Div | Rem | RemEuclid if b == 0 => bail!("the static integer {a} is divided by zero"),
        Pow if b < 0 => bail!("the static integer {a} is raised to the negative power {b}"),
        Shl | Shr if !(0..128).contains(&b) => bail!("a static shift by {b} is outside 0..128"),
        Neg => a.checked_neg(),
        Not => Some(!a),
        Abs => a.checked_abs(),
        Sign => Some(a.signum()),
        CountOnes | LeadingZeros => {
            let Ok(a) = i32::try_from(a) else {
                bail!("`{op}` takes the static {a} for an `i32`, which it does not fit")
            };
            Some(if op == CountOnes { a.count_ones() } else { a.leading_zeros() }.into())
        }
        Add => a.checked_add(b),
        Sub => a.checked_sub(b),
        Mul => a.checked_mul(b),
        Div => a.checked_div(b),
        Rem => a.checked_rem(b),
        RemEuclid => a.checked_rem_euclid(b),
        Pow => count.and_then(|count| a.checked_pow(count)),
        Maximum => Some(a.max(b)),
        Minimum => Some(a.min(b)),
        And => Some(a & b),
        Or => Some(a | b),
        Xor => Some(a ^ b),
        Shl => Some(a << b).filter(|shifted| shifted >> b == a),
        Shr => Some(a >> b),
        _ => return Ok(compare(op, a, b)),
    };
    value
        .map(|value| Static::Int(value, None))
        .ok_or_else(|| fault!("this static integer does not fit in 128 bits").into())
}

fn float(op: Elementwise, a: f64, b: f64) -> Static {
    Static::Float(match op {
        Sign if a == 0.0 => a,
        _ if let Some(value) = real::unary(op, a) => value,
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Rem => a % b,
        RemEuclid => a.rem_euclid(b),
        Pow => libm::pow(a, b),
        Atan2 => libm::atan2(a, b),
        Hypot => libm::hypot(a, b),
        Maximum | Minimum if a.is_nan() || b.is_nan() => f64::NAN,
        Maximum => a.max(b),
        Minimum => a.min(b),
        Complex => return Static::Complex(Complex64::new(a, b)),
        _ => return compare(op, a, b),
    })
}

fn complex(op: Elementwise, a: Complex64, b: Complex64) -> Static {
    match (op, complex::unary(op, a).or_else(|| complex::binary(op, a, b))) {
        (_, Some(value)) => Static::Complex(value),
        (Abs, _) => Static::Float(a.norm()),
        (Real, _) => Static::Float(a.re),
        (Imag, _) => Static::Float(a.im),
        _ => Static::Bool((a == b) == (op == Eq)),
    }
}
