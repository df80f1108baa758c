//! Shorthands for constants, elementwise operations, reductions and checks.

use super::Builder;
use crate::diagnostic::Result;
use crate::{Axes, Axis, Op, Shape, TensorType, Value};
use axloom_core::Elementwise::{self, *};
use axloom_core::plan::CheckKind;
use axloom_core::{DType, ReduceOp, Scalar};

impl Builder {
    pub fn constant(&mut self, value: Scalar) -> Result<Value> {
        self.emit(Op::Const(value), &[])
    }

    pub fn int(&mut self, dtype: DType, value: impl Into<i128>) -> Result<Value> {
        self.constant(Scalar::int(dtype, value.into()))
    }

    pub fn zeros(&mut self, ty: &TensorType) -> Result<Value> {
        let zero = self.int(ty.dtype, 0)?;
        self.broadcast(zero, &ty.shape)
    }

    pub fn iota(&mut self, axis: &Axis, size: u64, dtype: DType) -> Result<Value> {
        self.emit(Op::Iota { axis: axis.clone(), size, dtype }, &[])
    }

    /// The positions along an axis, in a type that holds the sum of any two.
    pub fn positions(&mut self, axis: &Axis, size: u64) -> Result<Value> {
        self.iota(axis, size, index_dtype(size))
    }

    pub fn unary(&mut self, op: Elementwise, a: Value) -> Result<Value> {
        if op.keeps(self.dtype(a)) { Ok(a) } else { self.emit(Op::Map(op), &[a]) }
    }

    pub fn cast(&mut self, a: Value, dtype: DType) -> Result<Value> {
        self.unary(Cast(dtype), a)
    }

    /// A real operand may meet a complex one of its own precision.
    pub fn binary(&mut self, op: Elementwise, a: Value, b: Value) -> Result<Value> {
        let (left, right) = (self.dtype(a), self.dtype(b));
        let inputs = match op {
            _ if left == right => [a, b],
            Mul | Div if left.is_complex() => [a, b],
            Mul => [b, a],
            _ => [self.cast(a, left.complex())?, self.cast(b, right.complex())?],
        };
        self.emit(Op::Map(op), &inputs)
    }

    /// `a op number`
    pub fn with_int(
        &mut self,
        op: Elementwise,
        a: Value,
        number: impl Into<i128>,
    ) -> Result<Value> {
        let b = self.int(self.dtype(a).real(), number)?;
        self.binary(op, a, b)
    }

    /// `a op number`
    pub fn with_float(&mut self, op: Elementwise, a: Value, number: f64) -> Result<Value> {
        let b = self.constant(Scalar::float(self.dtype(a).real(), number))?;
        self.binary(op, a, b)
    }

    /// `number op a`
    pub fn float_with(&mut self, op: Elementwise, number: f64, a: Value) -> Result<Value> {
        let first = self.constant(Scalar::float(self.dtype(a).real(), number))?;
        self.binary(op, first, a)
    }

    /// `a - b · c`
    pub fn minus_product(&mut self, a: Value, b: Value, c: Value) -> Result<Value> {
        let product = self.binary(Mul, b, c)?;
        self.binary(Sub, a, product)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Result<Value> {
        self.emit(Op::Map(Select), &[condition, a, b])
    }

    /// `a` where the condition holds, and zero elsewhere.
    pub fn only_where(&mut self, condition: Value, a: Value) -> Result<Value> {
        let zero = self.int(self.dtype(a), 0)?;
        self.select(condition, a, zero)
    }

    /// `number` where the condition holds, and `a` elsewhere.
    pub fn replace_where(&mut self, condition: Value, number: i32, a: Value) -> Result<Value> {
        let replacement = self.int(self.dtype(a), number)?;
        self.select(condition, replacement, a)
    }

    pub fn reduce(&mut self, reduce_op: ReduceOp, a: Value, axes: Axes) -> Result<Value> {
        if axes.is_empty() { Ok(a) } else { self.emit(Op::Reduce { reduce_op, axes }, &[a]) }
    }

    /// Reduces away the axes that `shape` lacks.
    pub fn reduce_to(&mut self, reduce_op: ReduceOp, a: Value, shape: &Shape) -> Result<Value> {
        let axes = self.shape(a).names().filter(|axis| !shape.has(axis)).cloned().collect();
        self.reduce(reduce_op, a, axes)
    }

    /// Where the elements of `a` count, on the axes that it has; `None` if all of them do.
    pub fn mask_of(&mut self, a: Value) -> Result<Option<Value>> {
        self.mask.map(|mask| self.reduce_to(ReduceOp::Or, mask, &self.shape(a))).transpose()
    }

    /// `a`, with zeros at the mapped indices that do not count, where it may be NaN.
    pub fn masked(&mut self, a: Value) -> Result<Value> {
        self.mask_of(a)?.map_or(Ok(a), |mask| self.only_where(mask, a))
    }

    /// `a`, with a run-time error if an element that counts fails the check.
    pub fn check(&mut self, kind: CheckKind, a: Value) -> Result<Value> {
        let passes =
            |value: i128| kind.range().map_or(value != 0, |(lo, hi)| (lo..=hi).contains(&value));
        if self.attributes(a).constant.and_then(Scalar::as_int).is_some_and(passes) {
            return Ok(a);
        }
        let Some(mask) = self.mask_of(a)? else { return self.emit(Op::Check(kind), &[a]) };
        let checked = self.emit(Op::Check(kind.clone()), &[a, mask])?;
        let CheckKind::Bounded { lo, hi } = kind else { return Ok(checked) };
        // The check proves nothing where it is switched off, and a halo needs the bounds everywhere.
        let raised = self.with_int(Maximum, checked, lo)?;
        self.with_int(Minimum, raised, hi)
    }
}

/// The narrowest signed type that holds the sum of two numbers up to `size`.
pub fn index_dtype(size: u64) -> DType {
    if size < 1 << 30 { DType::I32 } else { DType::I64 }
}
