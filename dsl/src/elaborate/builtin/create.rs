//! Sizes, and the tensors that are made from sizes alone.

use super::{Args, Elaborator, Val};
use crate::ConstKind;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use axloom_core::DType;
use axloom_core::Elementwise::*;
use axloom_ir::index_dtype;

#[derive(Clone, Copy, PartialEq)]
pub enum Sequence {
    Positions,
    Frequencies,
    HalfFrequencies,
}

impl<'p> Elaborator<'p> {
    pub(super) fn zeros_like(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        self.expr(args.value()?)?.try_map(&mut |leaf| {
            let value = self.tensor_of(leaf, None)?;
            self.build.zeros(&self.build.ty(value)).map(Val::Tensor)
        })
    }

    pub(super) fn size_of(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let size = if args.remaining() > 1 {
            let (val, name) = (self.expr(args.value()?)?, args.axis()?);
            let holder =
                val.tensors().into_iter().find(|&value| self.build.has(value, &name.axis()));
            let value = holder.map_or_else(|| self.tensor_of(&val, None), Ok)?;
            self.build.size(value, &self.axis_of(value, name)?)
        } else {
            self.size(args.axis()?)?
        };
        Ok(Val::Static(if self.sized() {
            Static::Int(size.into(), None)
        } else {
            Static::Unknown(ConstKind::Int)
        }))
    }

    pub(super) fn filled(&mut self, args: &mut Args<'p>, number: i32) -> Result<Val<'p>> {
        let shape = self.shape(args.axes_or_none()?)?;
        let element = self.build.int(self.dtype(args.required_dtype()?)?, number)?;
        self.build.broadcast(element, &shape).map(Val::Tensor)
    }

    pub(super) fn sequence(&mut self, args: &mut Args<'p>, sequence: Sequence) -> Result<Val<'p>> {
        let dtype = args.dtype().map_or(Ok(DType::I32), |name| self.dtype(name))?;
        let (name, (from, to)) = (args.name(), args.renaming()?);
        let full = self.size(from)?;
        let size = if sequence == Sequence::HalfFrequencies { full / 2 + 1 } else { full };
        let (least, most) = dtype.integer_range().unwrap_or((i128::MIN, i128::MAX));
        if dtype == DType::Bool || (sequence == Sequence::Frequencies && least == 0) {
            bail!("`{name}` cannot give `{dtype}`");
        }
        if i128::from(size) - 1 > most {
            let fault = fault!("axis `{from}` has size {full}, which is too long for `{dtype}`");
            return Err(fault.help(format!("write `{name}::<i64>({from})`")).into());
        }
        let mut values = self.build.iota(
            &to.axis(),
            size,
            if dtype.is_integer() { dtype } else { index_dtype(size) },
        )?;
        if sequence == Sequence::Frequencies {
            let positive = self.build.with_int(Lt, values, size.div_ceil(2))?;
            let negative = self.build.with_int(Sub, values, size)?;
            values = self.build.select(positive, values, negative)?;
        }
        self.build.cast(values, dtype).map(Val::Tensor)
    }
}
