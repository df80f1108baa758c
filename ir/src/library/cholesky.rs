//! The Cholesky factor of the Hermitian part of a matrix.

use super::{AxisRole, Member, Solve, pick, square_size, system_dtype};
use crate::diagnostic::Result;
use crate::interpret::{Tensor, walk};
use crate::{Axis, Builder, Node, Op, TensorType, Types, Value};
use axloom_core::DType;
use axloom_core::Elementwise::*;
use axloom_core::plan::{Routine, System, Work};
use num_complex::Complex64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cholesky {
    /// Those of the rows and of the columns.
    pub axes: [Axis; 2],
}

impl Cholesky {
    fn hermitian_part(&self, build: &mut Builder, a: Value) -> Result<Value> {
        let ([i, j], half) = (self.axes.clone(), build.with_float(Mul, a, 0.5)?);
        let turned = build.rename(half, vec![(i.clone(), j.clone()), (j, i)])?;
        let adjoint = build.unary(Conj, turned)?;
        build.binary(Add, half, adjoint)
    }
}

impl Member for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let &[matrix] = inputs else { return Ok(None) };
        Ok(square_size(matrix, &self.axes)?
            .and(system_dtype(inputs))
            .map(|_| [matrix.clone()].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, inputs: &[&TensorType]) -> Work {
        Work::Operations(8 + (inputs[0].shape.size(&self.axes[0]).unwrap_or(0) / 2) as u32)
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        let [rows, columns] = self.axes.each_ref().map(dimension);
        Routine::System(System::Cholesky { rows, columns })
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        let (matrix, out, [i, j]) = (inputs[0], &mut outputs[0], &self.axes);
        let mut batch = matrix.ty.shape.clone();
        let n = batch.remove(i).and(batch.remove(j)).unwrap_or(0) as usize;
        walk(&batch, &[matrix.strides(&batch)], |first| {
            let at = |row: usize, column: usize| {
                first[0] + row * matrix.stride(i) + column * matrix.stride(j)
            };
            for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
                let factor = |row, column| out.get(at(row, column)).complex();
                let known: Complex64 =
                    (0..column).map(|k| factor(row, k) * factor(column, k).conj()).sum();
                let [own, mirrored] =
                    [at(row, column), at(column, row)].map(|it| matrix.get(it).complex() / 2.0);
                let rest = own + mirrored.conj() - known;
                let value = match row == column {
                    true if rest.re > 0.0 => rest.re.sqrt().into(),
                    true => f64::NAN.into(),
                    false => rest / factor(column, column).re,
                };
                out.set_complex(at(row, column), value);
            }
        });
        Ok(())
    }

    /// Each step of a loop finishes one column, and takes its square from those after it.
    fn decomposed(&self, build: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        let ([i, j], n) = (&self.axes, build.size(inputs[0], &self.axes[0]));
        let start = self.hermitian_part(build, inputs[0])?;
        let factor = build.repeat(n, &[start], |build, k, carried| {
            let (rows, columns) = (build.iota(i, n, DType::I32)?, build.iota(j, n, DType::I32)?);
            let column = pick(build, carried[0], j, k)?;
            let pivot = pick(build, column, i, k)?;
            let pivot = build.unary(Real, pivot)?;
            let root = build.unary(Sqrt, pivot)?;
            let (scaled, is_above) = (build.binary(Div, column, root)?, build.binary(Lt, rows, k)?);
            let column = build.replace_where(is_above, 0, scaled)?;
            let row = build.rename(column, vec![(i.clone(), j.clone())])?;
            let row = build.unary(Conj, row)?;
            let later = build.minus_product(carried[0], column, row)?;
            let (is_done, is_own) = (build.binary(Lt, columns, k)?, build.binary(Eq, columns, k)?);
            let new = build.select(is_own, column, later)?;
            Ok(vec![build.select(is_done, carried[0], new)?])
        })?;
        Ok(Some(factor[0]))
    }

    /// With `S` for the Hermitian part of `t`, it is `L` times the lower half of `L⁻¹ S L⁻ᴴ`.
    fn tangents(
        &self,
        build: &mut Builder,
        node: &Node,
        _: usize,
        t: Value,
    ) -> Result<Vec<Option<Value>>> {
        let ([i, j], factor) = (&self.axes, node.outputs[0]);
        let (k, n) = (build.fresh_axis("inner"), build.size(factor, i));
        let renamed = |build: &mut Builder, a, from: &Axis, to: &Axis| {
            build.rename(a, vec![(from.clone(), to.clone())])
        };
        let (part, left) = (self.hermitian_part(build, t)?, renamed(build, factor, j, &k)?);
        let once = build.emit(Solve::op(i, &k), &[left, part])?;
        let (once, right) = (renamed(build, once, j, i)?, build.unary(Conj, factor)?);
        let twice = build.emit(Solve::op(i, j), &[right, once])?;
        let (rows, columns) = (build.positions(&k, n)?, build.positions(j, n)?);
        let (is_below, is_on) =
            (build.binary(Lt, columns, rows)?, build.binary(Eq, columns, rows)?);
        let half = build.with_float(Mul, twice, 0.5)?;
        let diagonal = build.only_where(is_on, half)?;
        let lower = build.select(is_below, twice, diagonal)?;
        Ok(vec![Some(build.emit(Op::product([k][..].into()), &[left, lower])?)])
    }
}
