//! Reductions, running sums and contractions.

use super::{Args, Elaborator, Val};
use crate::diagnostic::{Error, Result, bail, fault};
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp};
use axloom_ir::{Axes, Op, Value};

impl<'p> Elaborator<'p> {
    /// The error for a tensor whose dtype a function does not take.
    pub(super) fn wrong_dtype(&self, args: &Args, value: Value, help: &str) -> Error {
        fault!("`{}` does not take {}", args.name(), self.spell(value)).help(help).into()
    }

    /// Refuses a tensor that is no float or complex number of 32 bits or more.
    pub(super) fn require_wide_float(&self, args: &Args, value: Value) -> Result<()> {
        match self.build.dtype(value) {
            dtype if dtype.is_inexact() && !dtype.is_half() => Ok(()),
            _ => Err(self.wrong_dtype(args, value, "convert it first, as in `t as f32`")),
        }
    }

    /// Refuses a tensor whose elements can't be reduced in this way.
    pub(super) fn require_reducible(
        &self,
        args: &Args,
        value: Value,
        reduce_op: ReduceOp,
    ) -> Result<()> {
        let help = match self.build.dtype(value) {
            dtype if reduce_op.takes(dtype) => return Ok(()),
            DType::Bool => "convert it first, as in `t as i32`",
            _ => "complex numbers have no order: take `abs` first",
        };
        Err(self.wrong_dtype(args, value, help))
    }

    /// Reads a tensor or a struct and some axes, and reduces those.
    fn reduced(
        &mut self,
        args: &mut Args<'p>,
        reduce: impl Fn(&mut Self, &Args, Value, Axes) -> Result<Value>,
    ) -> Result<Val<'p>> {
        let (val, name) = (self.tensor_or_struct(args.value()?)?, args.name());
        let advise = |error: Error| match name {
            "max" | "min" => error.map(|fault| {
                fault.note(format!(
                    "`{name}` reduces axes, and `{name}imum(a, b)` compares two values"
                ))
            }),
            _ => error,
        };
        let names = args.axes().map_err(advise)?;
        self.on_axes(&val, &names, |this, value, has| {
            let axes = names.iter().filter(|it| has(it)).map(|name| this.axis_of(value, name));
            let axes = axes.collect::<Result<_>>().map_err(advise)?;
            reduce(this, args, value, axes)
        })
    }

    pub(super) fn reduction(
        &mut self,
        args: &mut Args<'p>,
        reduce_op: ReduceOp,
    ) -> Result<Val<'p>> {
        self.reduced(args, |this, args, value, axes| this.reduce(args, reduce_op, value, axes))
    }

    pub(super) fn sum_all(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let fields = self.tensor_or_struct(args.value()?)?.tensors();
        let dtype = self.build.dtype(fields[0]);
        if let Some(other) = fields.iter().map(|&it| self.build.dtype(it)).find(|&it| it != dtype) {
            let fault = fault!(
                "`sum_all` adds fields of one dtype, but these have `{dtype}` and `{other}`"
            );
            return Err(fault.help("convert the struct first, as in `s as f32`").into());
        }
        let mut total = None;
        for field in fields {
            let axes = self.visible(field).names().cloned().collect();
            let sum = self.reduce(args, ReduceOp::Sum, field, axes)?;
            total = Some(total.map_or(Ok(sum), |total| self.build.binary(Add, total, sum))?);
        }
        total.map(Val::Tensor).ok_or_else(Error::default)
    }

    fn reduce(
        &mut self,
        args: &Args,
        reduce_op: ReduceOp,
        value: Value,
        axes: Axes,
    ) -> Result<Value> {
        let help = match (reduce_op, self.build.dtype(value)) {
            (ReduceOp::And | ReduceOp::Or, DType::Bool) => None,
            (ReduceOp::And | ReduceOp::Or, _) => {
                Some("it takes `bool`: compare first, as in `t != 0`")
            }
            (_, DType::Bool) => Some("use `any` or `all`, or count with `sum(t as i32, x)`"),
            (ReduceOp::Max | ReduceOp::Min, dtype) if dtype.is_complex() => {
                Some("complex numbers have no order: take `abs` first")
            }
            _ => None,
        };
        match help {
            Some(help) => Err(self.wrong_dtype(args, value, help)),
            None => self.build.reduce(reduce_op, value, axes),
        }
    }

    pub(super) fn mean(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        self.reduced(args, Self::mean_of)
    }

    fn mean_of(&mut self, args: &Args, value: Value, axes: Axes) -> Result<Value> {
        if !self.build.dtype(value).is_inexact() {
            return Err(self.wrong_dtype(args, value, "convert it first, as in `t as f32`"));
        }
        let count: u64 = axes.iter().map(|axis| self.build.size(value, axis)).product();
        // A 16-bit float may hold neither the sum nor the count.
        let dtype = self.build.dtype(value);
        let terms = self.build.cast(value, if dtype.is_half() { DType::F32 } else { dtype })?;
        let total = self.build.reduce(ReduceOp::Sum, terms, axes)?;
        let mean = self.build.with_int(Div, total, count)?;
        self.build.cast(mean, dtype)
    }

    /// The first position that holds the extreme. That is NaN if any element is.
    pub(super) fn extreme_position(
        &mut self,
        args: &mut Args<'p>,
        reduce_op: ReduceOp,
    ) -> Result<Val<'p>> {
        let (mut value, name) = (self.tensor(args.value()?)?, args.axis()?);
        let axis = self.axis_of(value, name)?;
        let size = self.build.size(value, &axis);
        if size == 0 || size - 1 > i32::MAX as u64 {
            bail!("`{}` has no `i32` answer along axis `{name}`, of size {size}", args.name());
        }
        match self.build.dtype(value) {
            DType::Bool => value = self.build.cast(value, DType::I32)?,
            dtype if dtype.is_complex() => {
                return Err(self.wrong_dtype(args, value, "take `abs` first"));
            }
            _ => {}
        }
        let axes = Axes::from_iter([axis.clone()]);
        let extreme = self.build.reduce(reduce_op, value, axes.clone())?;
        let mut hit = self.build.binary(Eq, value, extreme)?;
        if self.build.dtype(value).is_float() {
            let is_nan = self.build.binary(Ne, value, value)?;
            hit = self.build.binary(Or, hit, is_nan)?;
        }
        let (positions, last) =
            (self.build.iota(&axis, size, DType::I32)?, self.build.int(DType::I32, size - 1)?);
        let candidates = self.build.select(hit, positions, last)?;
        self.build.reduce(ReduceOp::Min, candidates, axes).map(Val::Tensor)
    }

    pub(super) fn running(&mut self, args: &mut Args<'p>, reduce_op: ReduceOp) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let axis = self.axis_of(value, args.axis()?)?;
        self.require_reducible(args, value, reduce_op)?;
        self.build.emit(Op::Scan { axis, reduce_op, reverse: false }, &[value]).map(Val::Tensor)
    }

    pub(super) fn dot(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let operands = self.operands(args, 2)?;
        let values = self.meeting(&operands)?;
        let Some(values) =
            self.unified(&values)?.filter(|values| self.build.dtype(values[0]) != DType::Bool)
        else {
            return Err(self.refusal(Mul, args.name(), &operands));
        };
        let product = self.build.binary(Mul, values[0], values[1])?;
        let axes =
            args.axes()?.iter().map(|name| self.axis_of(product, name)).collect::<Result<_>>()?;
        self.build.emit(Op::product(axes), &values).map(Val::Tensor)
    }
}
