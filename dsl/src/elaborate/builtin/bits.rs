//! The functions that look at how a number is held.

use super::{Args, Elaborator, Val};
use crate::diagnostic::Result;
use crate::statics::Static;
use axloom_core::Elementwise::*;

#[derive(Clone, Copy)]
pub enum Class {
    Nan,
    Infinite,
    Finite,
}

impl<'p> Elaborator<'p> {
    /// A complex value is NaN or infinite if either part is, and finite if both are.
    pub(super) fn classify(&mut self, args: &mut Args<'p>, class: Class) -> Result<Val<'p>> {
        let (operands, name) = (self.operands(args, 1)?, args.name());
        self.by_field(&operands, |this, operand| {
            let dtype = this.leaf_dtype(&operand[0]).filter(|it| it.is_inexact());
            let dtype = dtype.ok_or_else(|| this.refusal(Sqrt, name, operand))?;
            let mut test = |part| {
                let part = this.elementwise(part, name, operand)?;
                let size = this.elementwise(Abs, name, &[part])?;
                let infinity = Val::Static(Static::Float(f64::INFINITY));
                match class {
                    Class::Nan => this.elementwise(Ne, name, &[size.clone(), size]),
                    Class::Infinite => this.elementwise(Eq, name, &[size, infinity]),
                    Class::Finite => this.elementwise(Lt, name, &[size, infinity]),
                }
            };
            if dtype.is_float() {
                return test(Real);
            }
            let parts = [test(Real)?, test(Imag)?];
            this.elementwise(if let Class::Finite = class { And } else { Or }, name, &parts)
        })
    }

    pub(super) fn bitcast(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (dtype, val) = (self.dtype(args.required_dtype()?)?, self.expr(args.value()?)?);
        let operand = self.materialised(&val)?;
        self.elementwise(Bitcast(dtype), &format!("bitcast::<{dtype}>"), &[operand])
    }
}
