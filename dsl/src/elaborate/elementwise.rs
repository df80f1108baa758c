//! Operators and elementwise functions, on statics, tensors and structs.

use super::Elaborator;
use super::value::Val;
use crate::ConstKind;
use crate::diagnostic::{Error, Result, bail, fault};
use crate::statics::{self, Static};
use crate::syntax::ast::Operator;
use axloom_core::DType;
use axloom_core::Elementwise::{self, *};
use axloom_core::plan::CheckKind;
use axloom_ir::{Op, Value};
use std::ops::RangeInclusive;

/// The exponents for which plain products of floats stay within 3 ulp.
const FEW_FACTORS: RangeInclusive<i128> = -1..=4;

impl<'p> Elaborator<'p> {
    pub fn operate(
        &mut self,
        operator: Operator,
        left: Val<'p>,
        right: Val<'p>,
    ) -> Result<Val<'p>> {
        let Operator { symbol, op } = operator;
        let operands = if matches!(symbol, ">" | ">=") { [right, left] } else { [left, right] };
        let result = self.elementwise(op, symbol, &operands)?;
        if matches!(symbol, "&&" | "||")
            && result.leaves().iter().any(|leaf| self.leaf_dtype(leaf) != Some(DType::Bool))
        {
            return Err(self.refusal(op, symbol, &operands));
        }
        Ok(result)
    }

    /// That of a tensor, or the default one of a static.
    pub fn leaf_dtype(&self, leaf: &Val) -> Option<DType> {
        match leaf {
            Val::Static(value) => Some(value.kind().dtype()),
            other => other.tensor().map(|value| self.build.dtype(value)),
        }
    }

    /// Applies `apply` to the operands, or field by field if there are structs among them.
    pub fn by_field(
        &mut self,
        operands: &[Val<'p>],
        mut apply: impl FnMut(&mut Self, &[Val<'p>]) -> Result<Val<'p>>,
    ) -> Result<Val<'p>> {
        self.by_nested_field(operands, &mut apply)
    }

    fn by_nested_field(
        &mut self,
        operands: &[Val<'p>],
        apply: &mut impl FnMut(&mut Self, &[Val<'p>]) -> Result<Val<'p>>,
    ) -> Result<Val<'p>> {
        let Some(first @ Val::Struct(def, _)) =
            operands.iter().find(|operand| matches!(operand, Val::Struct(..)))
        else {
            return apply(self, operands);
        };
        if let Some(other) =
            operands.iter().find(|other| other.parts().is_some() && !other.is_built_like(first))
        {
            bail!("{} cannot meet {}", self.describe(first), self.describe(other));
        }
        let fields = def.fields.iter().enumerate().map(|(position, field)| {
            let part = |operand: &Val<'p>| {
                operand.parts().map_or(operand, |fields| &fields[position]).clone()
            };
            let result =
                self.by_nested_field(&operands.iter().map(part).collect::<Vec<_>>(), apply);
            result.map_err(|error| {
                error.map(|fault| fault.note(format!("in the field `{}`", field.name)))
            })
        });
        Ok(Val::Struct(def, fields.collect::<Result<_>>()?))
    }

    /// `label` is how the program spells `op`.
    pub fn elementwise(
        &mut self,
        op: Elementwise,
        label: &str,
        operands: &[Val<'p>],
    ) -> Result<Val<'p>> {
        self.by_field(operands, |this, operands| {
            let known =
                |operand: &Val| if let Val::Static(value) = operand { Some(*value) } else { None };
            let result = match (op, &operands.iter().map(known).collect::<Option<Vec<_>>>()) {
                _ if operands.iter().any(|operand| operand.parts().is_some()) => None,
                (Cast(dtype), Some(values)) => match op.result(&[values[0].kind().dtype()]) {
                    Some(_) => Some(Val::Tensor(this.build.constant(values[0].cast(dtype))?)),
                    None => None,
                },
                (_, Some(values)) => {
                    if statics::promotes(op, values) {
                        values.iter().for_each(|&value| this.warn_of_truncation(value));
                    }
                    statics::apply(op, values)?.map(Val::Static)
                }
                (_, None) => this.on_tensors(op, operands)?.map(Val::Tensor),
            };
            result.ok_or_else(|| this.refusal(op, label, operands))
        })
    }

    pub fn refusal(&self, op: Elementwise, label: &str, operands: &[Val]) -> Error {
        let found: Vec<String> = operands.iter().map(|operand| self.describe(operand)).collect();
        let fault = fault!("`{label}` does not take {}", found.join(" and "));
        let dtypes: Vec<DType> =
            operands.iter().filter_map(|operand| self.leaf_dtype(operand)).collect();
        match (op, &dtypes[..]) {
            (Cast(DType::Bool), _) => fault.help("compare it, as in `t != 0`"),
            (Bitcast(_), _) => {
                fault.note("both dtypes must be integers or real floats of one width")
            }
            (CountOnes | LeadingZeros, _) => {
                fault.help("it takes integers; `bitcast::<u32>(t)` gives the bits of an `f32`")
            }
            (Complex, [a, b]) if a == b && a.is_half() => {
                fault.help("convert both parts with `as f32`")
            }
            (Cast(_), [_]) => fault.help("take `real`, `imag` or `abs` of it first"),
            (Select, [condition, ..]) if *condition != DType::Bool => {
                fault.note("its first argument must be `bool`")
            }
            (Xor, [a, ..]) if a.is_inexact() => fault.help("write a power as `pow(t, 2)`"),
            (_, [.., a, b]) if a != b => {
                fault.help("nothing is promoted: convert one side with `as`")
            }
            (_, [a, ..]) if !a.is_inexact() && !matches!(op, And | Or) => {
                fault.help("convert it with `as`, as in `t as f32`")
            }
            _ => fault,
        }
        .into()
    }

    /// The operands as tensors, with statics in the dtype that they meet.
    pub fn meeting(&mut self, operands: &[Val]) -> Result<Vec<Value>> {
        let met = operands.iter().find_map(Val::tensor).map(|value| self.build.dtype(value));
        let kind = |operand: &Val| {
            if let Val::Static(value) = operand { Some(value.kind()) } else { None }
        };
        let dtype = met.or(operands.iter().filter_map(kind).max().map(ConstKind::dtype));
        let tensors = operands.iter().map(|operand| match kind(operand) {
            Some(ConstKind::Complex) => self.tensor_of(operand, dtype.map(DType::complex)),
            _ => self.tensor_of(operand, dtype.map(DType::real)),
        });
        tensors.collect()
    }

    /// The values in one dtype, if they differ at most as a real and its complex type do.
    pub fn unified(&mut self, values: &[Value]) -> Result<Option<Vec<Value>>> {
        let dtypes = values.iter().map(|&value| self.build.dtype(value));
        match dtypes.clone().max() {
            Some(widest) if dtypes.clone().all(|dtype| dtype.real() == widest.real()) => values
                .iter()
                .map(|&value| self.build.cast(value, widest))
                .collect::<Result<_>>()
                .map(Some),
            _ => Ok(None),
        }
    }

    /// `None` if the operation does not take these dtypes.
    fn on_tensors(&mut self, op: Elementwise, operands: &[Val]) -> Result<Option<Value>> {
        if let (Pow, [Val::Tensor(base), Val::Static(exponent)]) = (op, operands)
            && let Some(power) = self.small_power(*base, *exponent)?
        {
            return Ok(Some(power));
        }
        let (condition, operands) = operands.split_at(usize::from(op == Select));
        let (condition, mut values) = (self.meeting(condition)?, self.meeting(operands)?);
        let dtype = self.build.dtype(values[0]);
        match (op, &values[..]) {
            // A 16-bit float may have extra precision, which a cast to its own dtype takes away.
            (Cast(_), _) if dtype.is_half() => {}
            (_, &[a]) if op.keeps(dtype) => return Ok(Some(a)),
            (Imag, &[a]) if dtype.is_float() => {
                return self.build.zeros(&self.build.ty(a)).map(Some);
            }
            (Shl | Shr, &[_, count])
                if dtype.is_integer() && self.build.dtype(count).is_integer() =>
            {
                values[1] = self.build.cast(count, dtype)?;
            }
            (Mul | Div, &[a, b])
                if dtype.is_inexact() && dtype.real() == self.build.dtype(b).real() =>
            {
                return self.build.binary(op, a, b).map(Some);
            }
            _ => {}
        }
        let Some(values) = self.unified(&values)? else { return Ok(None) };
        let mut inputs = [condition, values].concat();
        let dtypes: Vec<DType> = inputs.iter().map(|&input| self.build.dtype(input)).collect();
        match op {
            _ if op.result(&dtypes).is_none() => return Ok(None),
            Div | Rem | RemEuclid if dtype.is_integer() => {
                inputs[1] = self.build.check(CheckKind::Divisor, inputs[1])?
            }
            Pow if dtype.is_signed_integer() => {
                inputs[1] = self.build.check(CheckKind::Exponent, inputs[1])?
            }
            _ => {}
        }
        self.build.emit(Op::Map(op), &inputs).map(Some)
    }

    /// A power as a few products, where those are exact or as accurate.
    fn small_power(&mut self, base: Value, exponent: Static) -> Result<Option<Value>> {
        let dtype = self.build.dtype(base);
        if dtype.is_inexact() {
            self.warn_of_truncation(exponent);
        }
        let exponent = match exponent {
            Static::Int(exponent, _) if dtype != DType::Bool => exponent,
            Static::Float(exponent) if dtype.is_inexact() && exponent.fract() == 0.0 => {
                exponent as i128
            }
            _ => return Ok(None),
        };
        let small = match dtype {
            _ if dtype.is_integer() => 0..=64,
            _ if dtype.is_float() => FEW_FACTORS,
            _ => -64..=64,
        };
        if !small.contains(&exponent) {
            return Ok(None);
        }
        let Some(top) = exponent.unsigned_abs().checked_ilog2() else {
            let one = self.build.int(dtype, 1)?;
            return self.build.broadcast(one, &self.build.shape(base)).map(Some);
        };
        // A long chain magnifies its errors, so a `cf32` one is worked out in double precision.
        let is_long = dtype.is_complex() && !FEW_FACTORS.contains(&exponent);
        let mut base = if is_long { self.build.cast(base, DType::Cf64)? } else { base };
        // The reciprocal comes first, since the power may overflow where its reciprocal is representable.
        if exponent < 0 {
            let one = self.build.int(self.build.dtype(base), 1)?;
            base = self.build.binary(Div, one, base)?;
        }
        let mut power = base;
        for bit in (0..top).rev() {
            power = self.build.binary(Mul, power, power)?;
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                power = self.build.binary(Mul, power, base)?;
            }
        }
        self.build.cast(power, dtype).map(Some)
    }
}
