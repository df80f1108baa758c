//! Brings products with matrices that indices pick, and their gradients, to the form that grouped products take.

use super::{Inputs, Simpler, Simplifier};
use crate::walk::{self, LEAST_ROWS};
use axloom_core::{ReduceOp, Scalar, ScatterOp};
use axloom_ir::{Axes, Axis, Op, Shape, Value};

impl Simplifier<'_> {
    /// A sum over the rows of picked matrices and over the picks is a product for each pick, and then a sum.
    pub(super) fn sum_picks_later(&mut self, axes: &Axes, picked: Value, rows: Value) -> Simpler {
        let Some((Op::Gather(indexed), inputs)) = self.definition(picked) else { return Ok(None) };
        let (table, other) = (self.shape(inputs[0]), self.shape(rows));
        let is_passed = |axis: &Axis| table.has(axis) && !indexed.contains(axis);
        let (inner, outer): (Axes, Axes) = axes.iter().cloned().partition(is_passed);
        let size = |keep: &dyn Fn(&Axis) -> bool| {
            Shape::from_iter(
                table.axes().iter().filter(|it| is_passed(&it.0) && keep(&it.0)).cloned(),
            )
            .elements()
        };
        let is_data = |&index: &Value| self.range(index).is_none_or(|it| it.as_affine().is_none());
        let fits = !outer.is_empty()
            && inputs[1..].iter().all(is_data)
            && inner.iter().all(|axis| other.has(axis))
            && walk::is_matrix([size(&|it| inner.contains(it)), size(&|it| !other.has(it))]);
        if !fits {
            return Ok(None);
        }
        let each = self.emit(Op::product(inner), &[rows, picked])?;
        self.emit(Op::Reduce { reduce_op: ReduceOp::Sum, axes: outer }, &[each]).map(Some)
    }

    /// The axes with their indices: the scalar ones, and then the one by which many picks are made among matrices.
    fn layer_and_picks(&self, axes: &Axes, inputs: &[Value]) -> Option<[(Axes, Inputs); 2]> {
        let with = |is_scalar: bool| -> (Axes, Inputs) {
            let pairs = axes.iter().cloned().zip(inputs[1..].iter().copied());
            pairs.filter(|(_, index)| (self.shape(*index).rank() == 0) == is_scalar).unzip()
        };
        let (layer, picks, table) = (with(true), with(false), self.shape(inputs[0]));
        let (([axis], &[index]), false) = ((&picks.0[..], &picks.1[..]), layer.0.is_empty()) else {
            return None;
        };
        let sides =
            Vec::from_iter(table.axes().iter().filter(|it| !axes.contains(&it.0)).map(|it| it.1));
        let fits = walk::is_matrix([
            *sides.first()?,
            sides[1..].iter().fold(1, |all: u64, it| all.saturating_mul(*it)),
        ]) && self.shape(index).elements() / LEAST_ROWS >= table.size(axis)?
            && !self.shape(index).names().any(|it| table.has(it));
        fits.then_some([layer, picks])
    }

    /// `w[layer = i, expert = e]` picks the layer first.
    pub(super) fn gather_from_layer(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        let Some(steps) = self.layer_and_picks(axes, inputs) else { return Ok(None) };
        let gather = |table, (axes, indices): (Axes, Inputs)| {
            self.emit(Op::Gather(axes), &[&[table], &indices[..]].concat())
        };
        steps.into_iter().try_fold(inputs[0], gather).map(Some)
    }

    /// Its gradient adds up the layer first.
    pub(super) fn add_to_layer(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        let Some([layer, picks]) = self.layer_and_picks(axes, inputs) else { return Ok(None) };
        let (table, dtype) = (inputs[0], self.out.ty(inputs[0]).dtype);
        let shape = self
            .shape(table)
            .axes()
            .iter()
            .filter(|it| !layer.0.contains(&it.0))
            .cloned()
            .collect();
        let zero = self.emit(Op::Const(Scalar::zero(dtype)), &[])?;
        let zeros = self.emit(Op::Broadcast(shape), &[zero])?;
        let add = |update, (table, (axes, indices)): (Value, (Axes, Inputs))| {
            self.emit(
                Op::Scatter { axes, scatter_op: ScatterOp::Add },
                &[&[table], &indices[..], &[update]].concat(),
            )
        };
        [(zeros, picks), (table, layer)].into_iter().try_fold(inputs[axes.len() + 1], add).map(Some)
    }
}
