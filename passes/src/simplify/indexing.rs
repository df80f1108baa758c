//! Rules for gathers and scatters.

use super::{Inputs, LOOKBACK, Simpler, Simplifier, negative_zero};
use axloom_core::{Elementwise, Scalar, ScatterOp};
use axloom_ir::{Axes, Axis, Op, Reindex, Value};

/// Along a shorter axis, a gather leaves too much of its table to be worth computing that again.
const LEAST_PICKED_FROM: u64 = 64;

impl Simplifier<'_> {
    pub(super) fn gather(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        if axes.is_empty() {
            return Ok(Some(inputs[0]));
        }
        if let Some(value) = self.sink_broadcasts(Op::Gather(axes.clone()), inputs, 1)? {
            return Ok(Some(value));
        }
        for (position, axis) in axes.iter().enumerate() {
            let size = self.shape(inputs[0]).size(axis).unwrap_or(0);
            let index = self.constant(inputs[position + 1]).and_then(Scalar::as_int);
            if let Some(index) = index.filter(|index| (0..size.into()).contains(index)) {
                let (axis, start) = (axis.clone(), index as i64);
                let read = Reindex { axis, start, step: 1, size: None, wrap: false };
                let (mut axes, mut inputs) = (axes.clone(), Inputs::from(inputs));
                inputs[0] = self.emit(Op::Window(vec![read]), &[inputs[0]])?;
                axes.remove(position);
                inputs.remove(position + 1);
                return self.emit(Op::Gather(axes), &inputs).map(Some);
            }
        }
        if let Some(value) = self.gather_from_layer(axes, inputs)? {
            return Ok(Some(value));
        }
        match self.gather_as_window(axes, inputs)? {
            None => self.gather_before_maps(axes, inputs),
            window => Ok(window),
        }
    }

    /// A few elements of a formula are that formula of a few elements, so that the whole need not be stored.
    fn gather_before_maps(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        let table = self.shape(inputs[0]);
        let is_inside = |(axis, &index): (&Axis, &Value)| {
            let picks_in_rows =
                self.shape(index).names().all(|own| table.has(own) && !axes.contains(own));
            picks_in_rows
                && table.size(axis).is_some_and(|size| {
                    size >= LEAST_PICKED_FROM && self.is_within(index, 0, i128::from(size) - 1)
                })
        };
        let has_rows = inputs[1..].iter().any(|&index| self.shape(index).rank() > 0);
        if !has_rows || !axes.iter().zip(&inputs[1..]).all(is_inside) {
            return Ok(None);
        }
        match self.definition(inputs[0]) {
            Some((op @ Op::Map(_), args)) => {
                let mut picked = Inputs::new();
                for arg in args {
                    let had = axes.iter().zip(&inputs[1..]).filter(|it| self.shape(arg).has(it.0));
                    let (axes, indices): (Axes, Inputs) =
                        had.map(|(axis, &index)| (axis.clone(), index)).unzip();
                    picked.push(self.emit(Op::Gather(axes), &[&[arg], &indices[..]].concat())?);
                }
                self.emit(op, &picked).map(Some)
            }
            Some((Op::Rename(pairs), args)) => {
                let back =
                    Vec::from_iter(pairs.iter().map(|(from, to)| (to.clone(), from.clone())));
                let before = |axis: &Axis| {
                    back.iter().find(|pair| pair.0 == *axis).map_or(axis, |pair| &pair.1).clone()
                };
                let mut operands = args;
                for &index in &inputs[1..] {
                    operands.push(self.renamed(&back, index)?);
                }
                let picked = self.emit(Op::Gather(axes.iter().map(before).collect()), &operands)?;
                self.renamed(&pairs, picked).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A value with those of some axes renamed that it has.
    pub(super) fn renamed(
        &mut self,
        pairs: &[(Axis, Axis)],
        value: Value,
    ) -> Result<Value, String> {
        let own = pairs.iter().filter(|pair| self.shape(value).has(&pair.0)).cloned().collect();
        self.emit(Op::Rename(own), &[value])
    }

    /// A gather by multiples of positions is a slice, a roll or a flip, whose elements are known.
    pub(super) fn gather_as_window(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        let table = self.shape(inputs[0]);
        let (mut reads, mut names) = (Vec::new(), Vec::<(Axis, Axis)>::new());
        for (axis, &index) in axes.iter().zip(&inputs[1..]) {
            let range = self.range(index).filter(|_| self.cannot_fail(index, LOOKBACK));
            let read = range.and_then(|range| range.as_reading(table.size(axis)?));
            let is_new = |read: &Reindex| {
                (axes.contains(&read.axis) || !table.has(&read.axis))
                    && names.iter().all(|(_, taken)| *taken != read.axis)
            };
            let Some(read) = read.filter(is_new) else { return Ok(None) };
            names.push((axis.clone(), read.axis.clone()));
            reads.push(Reindex { axis: axis.clone(), ..read });
        }
        let window = self.emit(Op::Window(reads), &[inputs[0]])?;
        self.emit(Op::Rename(names), &[window]).map(Some)
    }

    /// Whether a value is made of positions and constants with no check, so that it may be dropped.
    pub(super) fn cannot_fail(&self, value: Value, depth: usize) -> bool {
        match self.definition(value) {
            Some((Op::Const(_) | Op::Iota { .. } | Op::Map(_), inputs)) if depth > 0 => {
                inputs.iter().all(|&input| self.cannot_fail(input, depth - 1))
            }
            _ => false,
        }
    }

    /// A choice between versions of one table writes only where they differ. So a store under a
    /// mapped condition doesn't pass over the whole table.
    pub(super) fn select_of_scatters(&mut self, inputs: &[Value]) -> Simpler {
        let condition = inputs[0];
        let versions = [1, 2].map(|side| self.versions(inputs[side], condition));
        let shared = versions[0].iter().find(|version| versions[1].contains(version));
        let Some(side) = shared.and_then(|&shared| (1..3).find(|&side| inputs[side] != shared))
        else {
            return Ok(None);
        };
        let Some((Op::Scatter { axes, scatter_op }, mut operands)) = self.definition(inputs[side])
        else {
            return Ok(None);
        };
        let select = |this: &mut Self, taken: Value, otherwise: Value| {
            let mut choice = [condition, otherwise, otherwise];
            choice[side] = taken;
            this.emit(Op::Map(Elementwise::Select), &choice)
        };
        operands[0] = select(self, operands[0], inputs[3 - side])?;
        let (last, dtype) = (operands.len() - 1, self.out.ty(operands[0]).dtype);
        let idle = match scatter_op {
            ScatterOp::Add => self.emit(Op::Const(negative_zero(dtype)), &[]),
            _ => self.emit(Op::Gather(axes.clone()), &operands[..last]),
        }?;
        operands[last] = select(self, operands[last], idle)?;
        self.emit(Op::Scatter { axes, scatter_op }, &operands).map(Some)
    }

    /// A table, and those from which it came by scatters that pass all the axes of `condition`.
    fn versions(&self, table: Value, condition: Value) -> Vec<Value> {
        let earlier = |&table: &Value| {
            let (Op::Scatter { axes, .. }, inputs) = self.definition(table)? else { return None };
            let is_passed = |axis: &Axis| self.shape(table).has(axis) && !axes.contains(axis);
            self.shape(condition).names().all(is_passed).then_some(inputs[0])
        };
        std::iter::successors(Some(table), earlier).take(LOOKBACK).collect()
    }

    pub(super) fn scatter(&mut self, op: &Op, inputs: &[Value]) -> Simpler {
        if let Some(value) = self.sink_broadcasts(op.clone(), inputs, inputs.len() - 1)? {
            return Ok(Some(value));
        }
        match op {
            Op::Scatter { axes, scatter_op: ScatterOp::Add }
                if let Some(value) = self.add_to_layer(axes, inputs)? =>
            {
                Ok(Some(value))
            }
            Op::Scatter { axes, scatter_op: ScatterOp::Add } if self.is_cropped => {
                self.scatter_as_select(axes, inputs)
            }
            Op::Scatter { axes, scatter_op: ScatterOp::Add } => {
                match self.scatter_as_product(axes, inputs, &[])? {
                    None => self.scatter_as_select(axes, inputs),
                    product => Ok(product),
                }
            }
            _ => Ok(None),
        }
    }

    /// Zeros with one element set in each row are a formula of positions, which fuses with what uses it.
    fn scatter_as_select(&mut self, axes: &Axes, inputs: &[Value]) -> Simpler {
        let (&[table, index, update], [axis]) = (inputs, &axes[..]) else { return Ok(None) };
        let (shape, dtype) = (self.shape(table), self.out.ty(index).dtype);
        let size = shape.size(axis).unwrap_or(0);
        let is_per_row = self.shape(index).rank() > 0
            && self.shape(index).names().all(|own| shape.has(own) && own != axis);
        let is_zero = self.constant(self.unbroadcast(table)).is_some_and(Scalar::is_zero);
        if !is_per_row
            || !is_zero
            || dtype.integer_range().is_none_or(|range| range.1 < size.into())
        {
            return Ok(None);
        }
        let (position, zero) = (
            self.emit(Op::Iota { axis: axis.clone(), size, dtype }, &[])?,
            self.unbroadcast(table),
        );
        let is_set = self.emit(Op::Map(Elementwise::Eq), &[position, index])?;
        let sum = self.emit(Op::Map(Elementwise::Add), &[zero, update])?;
        self.emit(Op::Map(Elementwise::Select), &[is_set, sum, zero]).map(Some)
    }
}
