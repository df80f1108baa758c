//! The functions that put elements in order.

use super::arguments::axis_name;
use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail};
use axloom_ir::library::Sort;
use axloom_ir::{Library, Op, Reindex, Value};

impl<'p> Elaborator<'p> {
    /// The sorted elements, and their positions.
    fn sorted(&mut self, args: &Args<'p>, value: Value, sort: Sort) -> Result<[Value; 2]> {
        if self.build.dtype(value).is_complex() {
            return Err(self.wrong_dtype(
                args,
                value,
                "complex numbers have no order: take `abs` first",
            ));
        }
        let outputs = self.build.emit_all(Op::Library(Library::Sort(sort)), &[value])?;
        Ok([outputs[0], outputs[1]])
    }

    /// Gives one of the outputs of a sort.
    pub(super) fn sort(&mut self, args: &mut Args<'p>, output: usize) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let axis = self.axis_of(value, args.axis()?)?;
        Ok(Val::Tensor(self.sorted(args, value, Sort::along(&axis, false))?[output]))
    }

    pub(super) fn top_k(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let (from, to) = args.arrow()?;
        let (from, to) = (axis_name(from)?, axis_name(to)?);
        let (axis, ranks) = (self.axis_of(value, from)?, self.new_axis(value, to)?);
        let (size, count) = (self.build.size(value, &axis), self.shape([to])?.elements());
        if self.sized() && count > size {
            bail!(to.span => "`top_k` can't take {count} elements for `{ranks}` from axis `{axis}` of size {size}");
        }
        let outputs = self.sorted(args, value, Sort::along(&axis, true))?;
        let first = |all| {
            let first = self.build.window(all, vec![Reindex::run(&axis, 0, count)])?;
            self.build.rename(first, vec![(axis.clone(), ranks.clone())]).map(Val::Tensor)
        };
        Ok(Val::Tuple(outputs.into_iter().map(first).collect::<Result<_>>()?))
    }
}
