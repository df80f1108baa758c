//! The functions that put elements in order.

use super::arguments::axis_name;
use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail};
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp, ScatterOp};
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

    pub(super) fn extremes(
        &mut self,
        args: &mut Args<'p>,
        scatter_op: ScatterOp,
    ) -> Result<Val<'p>> {
        let (table, update) = (self.tensor(args.value()?)?, self.expr(args.value()?)?);
        self.require_reducible(args, table, ReduceOp::Max)?;
        self.scatter_extremes(table, &args.settings()?, &update, scatter_op).map(Val::Tensor)
    }

    /// A bisection with no branches, whose steps fuse into one kernel.
    pub(super) fn searchsorted(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (operands, name) = (self.operands(args, 2)?, args.axis()?);
        let values = self.meeting(&operands)?;
        let (table, wanted) = (values[0], values[1]);
        if Lt.result(&[table, wanted].map(|it| self.build.dtype(it))).is_none() {
            return Err(self.refusal(Lt, args.name(), &operands));
        }
        let (axis, build) = (self.axis_of(table, name)?, &self.build);
        let (mut left, mut shape) = (build.size(table, &axis), build.shape(table));
        if build.has(wanted, &axis) {
            bail!(name.span => "the values to search for must lack the table's axis `{name}`, but are {}", self.spell(wanted));
        } else if left > i32::MAX as u64 {
            bail!("`searchsorted` has no `i32` answer along axis `{name}`, of size {left}");
        }
        shape.remove(&axis);
        let (shape, build) = (shape.union(&build.shape(wanted))?, &mut self.build);
        let mut count = build.int(DType::I32, 0)?;
        while left > 0 {
            let step = (left / 2).max(1);
            let probe = build.with_int(Add, count, step - 1)?;
            let element = build.gather(table, &[axis.clone()][..].into(), &[probe])?;
            // A NaN is less than nothing, and every number is less than a NaN.
            let (is_reached, is_number) =
                (build.binary(Le, wanted, element)?, build.binary(Eq, element, element)?);
            let is_short = build.unary(Not, is_reached)?;
            let (is_less, stride) =
                (build.binary(And, is_short, is_number)?, build.int(DType::I32, step)?);
            let passed = build.only_where(is_less, stride)?;
            (count, left) = (build.binary(Add, count, passed)?, left - step);
        }
        build.broadcast(count, &shape).map(Val::Tensor)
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
