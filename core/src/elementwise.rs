//! The operations on single elements, which the global IR and kernels share.

use crate::{DType, Scalar};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A total function of a few elements. What may fail at run time is guarded by a separate check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Elementwise {
    Neg,
    /// Bitwise on integers, logical on `bool`.
    Not,
    /// The modulus of a complex value, as a real. It wraps on the least signed integer.
    Abs,
    /// -1, 0 or 1; NaN stays NaN.
    Sign,
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    Trunc,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Tanh,
    /// The slope of `Tanh`, which `1 - tanh²` would lose in the tails.
    Sech2,
    Erf,
    Erfc,
    ErfInv,
    /// `ErfInv` as JAX computes it, which loses digits next to ±1. It shapes normal random numbers.
    RoughErfInv,
    /// The logarithm of the gamma function's magnitude.
    Lgamma,
    /// The slope of `Lgamma`.
    Digamma,
    CountOnes,
    LeadingZeros,
    Real,
    Imag,
    Conj,
    /// Rust's `as`. It also takes `bool` to a float, and any number to a complex type.
    Cast(DType),
    /// The same bits, as another integer or real float of their width.
    Bitcast(DType),
    Add,
    Sub,
    /// The second operand may be the real type of a complex first one.
    Mul,
    /// As `Mul`. Integers truncate and wrap, and give 0 for a zero divisor.
    Div,
    /// Has the sign of the dividend. Integers give 0 for a zero divisor.
    Rem,
    /// Never negative. Integers give 0 for a zero divisor.
    RemEuclid,
    /// Integers wrap, and give 0 for a negative exponent.
    Pow,
    /// The angle of a point, whose height comes first.
    Atan2,
    Hypot,
    /// Passes NaN on.
    Maximum,
    /// Passes NaN on.
    Minimum,
    And,
    Or,
    Xor,
    /// The count has the same dtype, and is taken modulo the width.
    Shl,
    /// As `Shl`; arithmetic on signed types.
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    /// From a real and an imaginary part.
    Complex,
    /// Of a `bool`, the value if it holds, and the value if it doesn't.
    Select,
    /// The given word (0 or 1) of Threefry-2x32-20, of two key words and two counter words.
    Threefry(u8),
}

impl Elementwise {
    /// Whether it leaves all values of a dtype as they are, so that generic code may apply it.
    pub fn keeps(self, dtype: DType) -> bool {
        use Elementwise::*;
        match self {
            Floor | Ceil | Round | Trunc => dtype.is_integer(),
            Real | Conj => dtype.is_integer() || dtype.is_float(),
            Cast(to) => to == dtype,
            _ => false,
        }
    }

    /// Roughly how many simple operations it takes on real operands. The planner and the code
    /// generator both go by this table.
    pub fn work(self) -> u32 {
        use Elementwise::*;
        match self {
            Lgamma | Digamma => 80,
            Threefry(_) | Pow | Erf | Erfc | ErfInv | RoughErfInv => 40,
            Tan | Atan2 | Sinh | Cosh | Asinh | Acosh | Atanh | Log2 | Log10 => 30,
            Exp | Exp2 | Expm1 | Log | Log1p | Sin | Cos | Tanh | Sech2 => 20,
            Asin | Acos | Atan | Cbrt | Hypot => 20,
            Div | Sqrt | Rsqrt | Rem | RemEuclid => 4,
            _ => 1,
        }
    }

    /// The dtype that it gives for these operands, or `None` if it doesn't take them.
    pub fn result(self, operands: &[DType]) -> Option<DType> {
        use Elementwise::*;
        let number = |t: DType| t != DType::Bool;
        let ordered = |t: DType| t.is_integer() || t.is_float();
        let bits = |t: DType| t.is_integer() || t == DType::Bool;
        match (self, operands) {
            (Neg, &[t]) => number(t).then_some(t),
            (Not, &[t]) => bits(t).then_some(t),
            (Abs, &[t]) => number(t).then_some(t.real()),
            (Sign, &[t]) => ordered(t).then_some(t),
            (CountOnes | LeadingZeros, &[t]) => t.is_integer().then_some(t),
            (Floor | Ceil | Round | Trunc | Cbrt | Exp2 | Log2 | Log10, &[t])
            | (Asin | Acos | Atan | Asinh | Acosh | Atanh, &[t])
            | (Erf | Erfc | ErfInv | RoughErfInv | Lgamma | Digamma, &[t]) => {
                t.is_float().then_some(t)
            }
            (Sqrt | Rsqrt | Exp | Expm1 | Log | Log1p | Sin | Cos | Tan, &[t])
            | (Sinh | Cosh | Tanh | Sech2, &[t]) => t.is_inexact().then_some(t),
            (Real | Imag, &[t]) => t.is_complex().then_some(t.real()),
            (Conj, &[t]) => t.is_complex().then_some(t),
            (Cast(to), &[t]) => {
                (t == to || (number(to) && (to.is_complex() || !t.is_complex()))).then_some(to)
            }
            (Bitcast(to), &[t]) => {
                (ordered(t) && ordered(to) && t.bytes() == to.bytes()).then_some(to)
            }
            (Mul | Div, &[t, u]) if t.is_complex() && u == t.real() => Some(t),
            (Select, &[DType::Bool, t, u]) => (t == u).then_some(t),
            (Threefry(0 | 1), [DType::U32, DType::U32, DType::U32, DType::U32]) => Some(DType::U32),
            (_, &[t, u]) if t == u => match self {
                Add | Sub | Mul | Div | Pow => number(t).then_some(t),
                Rem | RemEuclid | Maximum | Minimum => ordered(t).then_some(t),
                And | Or | Xor => bits(t).then_some(t),
                Shl | Shr => t.is_integer().then_some(t),
                Eq | Ne => Some(DType::Bool),
                Lt | Le => (!t.is_complex()).then_some(DType::Bool),
                Atan2 | Hypot => t.is_float().then_some(t),
                Complex => (t.is_float() && !t.is_half()).then_some(t.complex()),
                _ => None,
            },
            _ => None,
        }
    }
}

impl fmt::Display for Elementwise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Elementwise::Cast(to) => write!(f, "as_{to}"),
            Elementwise::Threefry(word) => write!(f, "threefry{word}"),
            Elementwise::Bitcast(to) => write!(f, "bitcast_{to}"),
            Elementwise::RemEuclid => f.write_str("rem_euclid"),
            Elementwise::CountOnes => f.write_str("count_ones"),
            Elementwise::LeadingZeros => f.write_str("leading_zeros"),
            Elementwise::RoughErfInv => f.write_str("rough_erfinv"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// How several values reduce into one, in a reduction or across devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ReduceOp {
    Sum,
    Product,
    /// Passes NaN on.
    Max,
    /// Passes NaN on.
    Min,
    And,
    /// Across devices it joins the bits of any dtype, so one owner's value arrives unchanged.
    Or,
}

impl ReduceOp {
    /// What reducing nothing gives.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            ReduceOp::Sum | ReduceOp::Or => Scalar::zero(dtype),
            ReduceOp::Product => Scalar::int(dtype, 1),
            ReduceOp::And => Scalar::int(dtype, -1),
            ReduceOp::Max => Scalar::float(dtype, f64::NEG_INFINITY),
            ReduceOp::Min => Scalar::float(dtype, f64::INFINITY),
        }
    }

    pub fn takes(self, dtype: DType) -> bool {
        self.elementwise().result(&[dtype; 2]).is_some()
    }

    /// What programs call its running form.
    pub fn running_name(self) -> String {
        if self == ReduceOp::Product { "cumprod".to_owned() } else { format!("cum{self}") }
    }

    /// The operation that reduces two values.
    pub fn elementwise(self) -> Elementwise {
        match self {
            ReduceOp::Sum => Elementwise::Add,
            ReduceOp::Product => Elementwise::Mul,
            ReduceOp::Max => Elementwise::Maximum,
            ReduceOp::Min => Elementwise::Minimum,
            ReduceOp::And => Elementwise::And,
            ReduceOp::Or => Elementwise::Or,
        }
    }
}

/// What a scatter does to each element that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScatterOp {
    /// Of several values for one element, the last stays.
    Store,
    Add,
    Max,
    Min,
}

impl ScatterOp {
    /// How an element takes in a value, unless that replaces it.
    pub fn reduction(self) -> Option<ReduceOp> {
        match self {
            ScatterOp::Store => None,
            ScatterOp::Add => Some(ReduceOp::Sum),
            ScatterOp::Max => Some(ReduceOp::Max),
            ScatterOp::Min => Some(ReduceOp::Min),
        }
    }

    /// Whether it keeps the greater or the lesser value, and so is not linear.
    pub fn is_extreme(self) -> bool {
        matches!(self, ScatterOp::Max | ScatterOp::Min)
    }

    pub fn takes(self, dtype: DType) -> bool {
        self.reduction().is_none_or(|it| it.takes(dtype))
    }
}

impl fmt::Display for ReduceOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
