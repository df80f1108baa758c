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
    Sqrt,
    Rsqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    /// The slope of `Tanh`, which `1 - tanh²` would lose in the tails.
    Sech2,
    Erf,
    /// The inverse of `Erf`, which shapes normal random numbers.
    ErfInv,
    Real,
    Imag,
    Conj,
    /// Rust's `as`. It also takes `bool` to a float, and any number to a complex type.
    Cast(DType),
    /// The bits of a float, as an unsigned integer of its width.
    Bits,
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
            Floor | Ceil | Round => dtype.is_integer(),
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
            Threefry(_) | Pow | Erf | ErfInv => 40,
            Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Sech2 => 20,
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
            (Floor | Ceil | Round | Erf | ErfInv, &[t]) => t.is_float().then_some(t),
            (Sqrt | Rsqrt | Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Sech2, &[t]) => {
                t.is_inexact().then_some(t)
            }
            (Real | Imag, &[t]) => t.is_complex().then_some(t.real()),
            (Conj, &[t]) => t.is_complex().then_some(t),
            (Cast(to), &[t]) => {
                (t == to || (number(to) && (to.is_complex() || !t.is_complex()))).then_some(to)
            }
            (Bits, [DType::F32]) => Some(DType::U32),
            (Bits, [DType::F64]) => Some(DType::U64),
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
                Complex => t.is_float().then_some(t.complex()),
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
            Elementwise::RemEuclid => f.write_str("rem_euclid"),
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

impl fmt::Display for ReduceOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
