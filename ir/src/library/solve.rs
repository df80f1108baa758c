//! Dense linear systems, by LU with row pivoting.

use super::{AxisRole, Member, pick, square_size, system_dtype};
use crate::complex::divide;
use crate::diagnostic::Result;
use crate::interpret::{Tensor, ops, walk};
use crate::op::joint_shape;
use crate::{Axis, Builder, Library, Node, Op, TensorType, Types, Value};
use axloom_core::Elementwise::*;
use axloom_core::plan::{Routine, System, Work};
use axloom_core::{DType, ReduceOp};
use num_complex::Complex64;

/// It takes a matrix, and right sides that have the axis of its rows. The solutions have that of its columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Solve {
    /// Those of the rows and of the columns.
    pub axes: [Axis; 2],
}

impl Solve {
    pub fn op(rows: &Axis, columns: &Axis) -> Op {
        Op::Library(Library::Solve(Solve { axes: [rows.clone(), columns.clone()] }))
    }
}

impl Member for Solve {
    fn name(&self) -> &'static str {
        "solve"
    }

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let ([matrix, sides], [i, j]) = (inputs, &self.axes) else { return Ok(None) };
        let fits =
            square_size(matrix, &self.axes)?.is_some() && sides.shape.has(i) && !sides.shape.has(j);
        let mut shape = joint_shape(inputs)?;
        shape.remove(i);
        Ok(system_dtype(inputs).filter(|_| fits).map(|dtype| [TensorType { dtype, shape }].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, inputs: &[&TensorType]) -> Work {
        let (matrix, size) = (&inputs[0].shape, inputs[0].shape.size(&self.axes[0]).unwrap_or(0));
        let sides = joint_shape(inputs).map_or(1, |all| all.elements() / matrix.elements().max(1));
        Work::Operations(8 + (size / sides.max(1)) as u32)
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        let [rows, columns] = self.axes.each_ref().map(dimension);
        Routine::System(System::Solve { rows, columns })
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        let (matrix, sides, out, [i, j]) = (inputs[0], inputs[1], &mut outputs[0], &self.axes);
        let mut batch = out.ty.shape.clone();
        let n = batch.remove(j).unwrap_or(0) as usize;
        walk(&batch, &ops::strides_of(out, inputs, &batch), |at| {
            let element = |row: usize, column: usize| match column < n {
                true => matrix.get(at[1] + row * matrix.stride(i) + column * matrix.stride(j)),
                false => sides.get(at[2] + row * sides.stride(i)),
            };
            let row = |row| Vec::from_iter((0..=n).map(|column| element(row, column).complex()));
            let mut rows = Vec::from_iter((0..n).map(row));
            for k in 0..n {
                let size = |row: usize| rows[row][k].norm();
                let best = (k..n).rev().max_by(|&a, &b| size(a).total_cmp(&size(b))).unwrap_or(k);
                rows.swap(k, best);
                let (above, below) = rows.split_at_mut(k + 1);
                for row in below {
                    let factor = divide(row[k], above[k][k]);
                    row.iter_mut()
                        .zip(&above[k])
                        .skip(k)
                        .for_each(|(own, pivot)| *own -= factor * pivot);
                }
            }
            for k in (0..n).rev() {
                let known: Complex64 =
                    (k + 1..n).map(|later| rows[k][later] * rows[later][n]).sum();
                rows[k][n] = divide(rows[k][n] - known, rows[k][k]);
                out.set_complex(at[0] + k * out.stride(j), rows[k][n]);
            }
        });
        Ok(())
    }

    /// Each step of a loop eliminates one column of every system, and then finds one unknown.
    fn decomposed(&self, build: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        let ([i, j], n) = (&self.axes, build.size(inputs[0], &self.axes[0]));
        let mut shape = build.shape(inputs[0]).union(&build.shape(inputs[1]))?;
        shape.remove(j);
        let starts = [inputs[0], build.broadcast(inputs[1], &shape)?];
        let reduced = build.repeat(n, &starts, |build, k, carried| {
            let (rows, column) = (build.iota(i, n, DType::I32)?, pick(build, carried[0], j, k)?);
            let (is_done, size) = (build.binary(Lt, rows, k)?, build.unary(Abs, column)?);
            let size = build.replace_where(is_done, -1, size)?;
            let largest = build.reduce(ReduceOp::Max, size, [i.clone()][..].into())?;
            let (is_largest, last) =
                (build.binary(Eq, size, largest)?, build.int(DType::I32, n.max(1) - 1)?);
            let candidates = build.select(is_largest, rows, last)?;
            let best = build.reduce(ReduceOp::Min, candidates, [i.clone()][..].into())?;
            let (is_best, is_own) = (build.binary(Eq, rows, best)?, build.binary(Eq, rows, k)?);
            let swapped = |build: &mut Builder, all: Value| {
                let (pivot, own) = (pick(build, all, i, best)?, pick(build, all, i, k)?);
                build.select(is_best, own, all).map(|all| (pivot, all))
            };
            let (pivot, column) = swapped(build, column)?;
            let factors = build.binary(Div, column, pivot)?;
            let eliminated = carried.iter().map(|&old| {
                let (pivot, all) = swapped(build, old)?;
                let below = build.minus_product(all, factors, pivot)?;
                let new = build.select(is_own, pivot, below)?;
                build.select(is_done, old, new)
            });
            eliminated.collect()
        })?;
        let solved = build.repeat(n, &reduced[1..], |build, step, carried| {
            let (rows, last) =
                (build.iota(i, n, DType::I32)?, build.int(DType::I32, n.max(1) - 1)?);
            let k = build.binary(Sub, last, step)?;
            let column = pick(build, reduced[0], j, k)?;
            let (side, pivot) = (pick(build, carried[0], i, k)?, pick(build, column, i, k)?);
            let unknown = build.binary(Div, side, pivot)?;
            let above = build.minus_product(carried[0], column, unknown)?;
            let (is_above, is_own) = (build.binary(Lt, rows, k)?, build.binary(Eq, rows, k)?);
            let rest = build.select(is_own, unknown, carried[0])?;
            Ok(vec![build.select(is_above, above, rest)?])
        })?;
        build.rename(solved[0], vec![(i.clone(), j.clone())]).map(Some)
    }

    fn is_linear_in(&self, k: usize) -> bool {
        k == 1
    }

    fn transpose(&self, build: &mut Builder, node: &Node, _: usize, g: Value) -> Result<Value> {
        let adjoint = build.unary(Conj, node.inputs[0])?;
        let part = build.emit(Solve::op(&self.axes[1], &self.axes[0]), &[adjoint, g])?;
        build.masked(part)
    }

    fn tangents(
        &self,
        build: &mut Builder,
        node: &Node,
        _: usize,
        t: Value,
    ) -> Result<Vec<Option<Value>>> {
        let away = build.unary(Neg, node.outputs[0])?;
        let sides = build.emit(Op::product([self.axes[1].clone()][..].into()), &[t, away])?;
        Ok(vec![Some(build.emit(node.op.clone(), &[node.inputs[0], sides])?)])
    }
}
