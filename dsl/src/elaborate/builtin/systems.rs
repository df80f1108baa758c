//! Linear systems.

use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail, fault};
use crate::elaborate::types::distinct;
use axloom_core::Elementwise::*;
use axloom_ir::library::{Cholesky, Solve, Tridiagonal};
use axloom_ir::{Axis, Library, Op, Reindex, Value};

impl<'p> Elaborator<'p> {
    /// So many operands, as floats of one precision.
    fn coefficients(&mut self, args: &mut Args<'p>, count: usize) -> Result<Vec<Value>> {
        let operands = self.operands(args, count)?;
        let values = self.meeting(&operands)?;
        values.iter().try_for_each(|&value| self.require_wide_float(args, value))?;
        if values
            .iter()
            .any(|&it| self.build.dtype(it).real() != self.build.dtype(values[0]).real())
        {
            let dtypes = axloom_ir::list(values.iter().map(|&it| self.spell(it)));
            let fault =
                fault!("`{}` needs floats of one precision, but is given {dtypes}", args.name());
            return Err(fault.help("nothing is promoted: convert them with `as`").into());
        }
        Ok(values)
    }

    /// Those of a matrix's rows and columns.
    fn matrix_axes(&mut self, args: &mut Args<'p>, matrix: Value) -> Result<[Axis; 2]> {
        let (rows, columns) = (args.axis()?, args.axis()?);
        distinct([rows, columns], "axis")?;
        Ok([self.axis_of(matrix, rows)?, self.axis_of(matrix, columns)?])
    }

    /// Applies an op whose last input is its right sides. A real system takes complex ones as pairs of reals.
    fn solved(&mut self, op: Op, mut values: Vec<Value>) -> Result<Val<'p>> {
        let (build, last) = (&mut self.build, values.len() - 1);
        let complex = values.iter().position(|&it| build.dtype(it).is_complex());
        if complex != Some(last) {
            let dtype = build.dtype(values[complex.unwrap_or(0)]);
            let inputs =
                values.iter().map(|&it| build.cast(it, dtype)).collect::<Result<Vec<_>>>()?;
            return build.emit(op, &inputs).map(Val::Tensor);
        }
        let (part, re, im) = (
            build.fresh_axis("part"),
            build.unary(Real, values[last])?,
            build.unary(Imag, values[last])?,
        );
        let is_real = build.at_position(&part, 2, 0)?;
        values[last] = build.select(is_real, re, im)?;
        let both = build.emit(op, &values)?;
        let [re, im] = [0, 1].map(|nth| {
            build.window(both, vec![Reindex::point(&part, if build.sizeless { 0 } else { nth })])
        });
        build.binary(Complex, re?, im?).map(Val::Tensor)
    }

    pub(super) fn solve(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let values = self.coefficients(args, 2)?;
        let [rows, columns] = self.matrix_axes(args, values[0])?;
        if !self.build.has(values[1], &rows) || self.build.has(values[1], &columns) {
            bail!(
                "the right side of `solve` must have `{rows}` and not `{columns}`, but is {}",
                self.spell(values[1])
            );
        }
        self.solved(Solve::op(&rows, &columns), values)
    }

    pub(super) fn cholesky(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let values = self.coefficients(args, 1)?;
        let axes = self.matrix_axes(args, values[0])?;
        self.build.emit(Op::Library(Library::Cholesky(Cholesky { axes })), &values).map(Val::Tensor)
    }

    pub(super) fn tridiagonal(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let values = self.coefficients(args, 4)?;
        let axis = self.axis_of(values[3], args.axis()?)?;
        self.solved(Op::Library(Library::Tridiagonal(Tridiagonal { axis })), values)
    }
}
