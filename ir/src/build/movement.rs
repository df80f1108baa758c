//! Shorthands for the operations that only move elements.

use super::Builder;
use crate::diagnostic::Result;
use crate::{Axes, Axis, Op, Reindex, Shape, Value};
use axloom_core::Elementwise::*;
use axloom_core::{DType, Scalar, ScatterOp};

impl Reindex {
    /// `size` neighbouring elements from `start` on, with zeros past the ends.
    pub fn run(axis: &Axis, start: i64, size: u64) -> Reindex {
        Reindex { axis: axis.clone(), start, step: 1, size: Some(size), wrap: false }
    }

    /// The one element at `position`, without its axis.
    pub fn point(axis: &Axis, position: i64) -> Reindex {
        Reindex { size: None, ..Reindex::run(axis, position, 1) }
    }
}

impl Builder {
    /// The same elements as a value of its own.
    pub fn copy(&mut self, a: Value) -> Result<Value> {
        self.emit(Op::Rename(Vec::new()), &[a])
    }

    /// Adds the axes of `shape` that `a` lacks.
    pub fn broadcast(&mut self, a: Value, shape: &Shape) -> Result<Value> {
        let added: Shape =
            shape.axes().iter().filter(|(axis, _)| !self.has(a, axis)).cloned().collect();
        if added.rank() == 0 { Ok(a) } else { self.emit(Op::Broadcast(added), &[a]) }
    }

    pub fn rename(&mut self, a: Value, mut pairs: Vec<(Axis, Axis)>) -> Result<Value> {
        pairs.retain(|(from, to)| from != to);
        if pairs.is_empty() { Ok(a) } else { self.emit(Op::Rename(pairs), &[a]) }
    }

    pub fn window(&mut self, a: Value, mut reads: Vec<Reindex>) -> Result<Value> {
        reads.retain(|read| {
            (read.start, read.step, read.size) != (0, 1, Some(self.size(a, &read.axis)))
        });
        if reads.is_empty() { Ok(a) } else { self.emit(Op::Window(reads), &[a]) }
    }

    /// Each element's neighbour so far along an axis, or zero past its ends. A value that lacks it stays.
    pub fn shifted(&mut self, a: Value, axis: &Axis, distance: i64) -> Result<Value> {
        if !self.has(a, axis) {
            return Ok(a);
        }
        self.window(a, vec![Reindex::run(axis, distance, self.size(a, axis))])
    }

    /// The one of some constants that each position names, as selections that fold where it is known.
    pub fn one_of(&mut self, values: &[Scalar], first: usize, position: Value) -> Result<Value> {
        if values.iter().all(|it| *it == values[0]) {
            return self.constant(values[0]);
        }
        let half = values.len() / 2;
        let is_early = self.with_int(Lt, position, (first + half) as u64)?;
        let early = self.one_of(&values[..half], first, position)?;
        let late = self.one_of(&values[half..], first + half, position)?;
        self.select(is_early, early, late)
    }

    /// Holds at one position of an axis.
    pub fn at_position(&mut self, axis: &Axis, size: u64, position: i64) -> Result<Value> {
        let positions = self.positions(axis, size)?;
        let holds = self.with_int(Eq, positions, position)?;
        self.attributes_mut(holds).position = Some((axis.clone(), position));
        Ok(holds)
    }

    /// Puts the elements of a window back where they were read, among zeros, on axes that have the
    /// sizes of `whole`. An axis that `a` lacks stays away.
    pub fn unwindow(&mut self, mut a: Value, reads: &[Reindex], whole: &Shape) -> Result<Value> {
        let mut back = Vec::new();
        for read in reads {
            let (axis, size) = (&read.axis, whole.size(&read.axis));
            if read.size.is_none() || !self.has(a, axis) {
                continue;
            }
            if read.step.abs() > 1 {
                let gap = self.fresh_axis("gap");
                let first = self.at_position(&gap, read.step.unsigned_abs(), 0)?;
                let spaced = self.only_where(first, a)?;
                a = self.emit(
                    Op::Merge { outer: axis.clone(), inner: gap, axis: axis.clone() },
                    &[spaced],
                )?;
            }
            let step = read.step.signum();
            back.push(Reindex { start: -read.start * step, step, size, ..read.clone() });
        }
        self.window(a, back)
    }

    /// Holds at the positions that an index or a slice reads, on an axis of `size` elements.
    pub fn covered(&mut self, read: &Reindex, size: u64) -> Result<Value> {
        let Some(count) = read.size else { return self.at_position(&read.axis, size, read.start) };
        let positions = self.positions(&read.axis, size)?;
        let end = (read.start + read.step * count as i64).min(size as i64);
        let early = self.with_int(Lt, positions, read.start)?;
        let (started, before_end) = (self.unary(Not, early)?, self.with_int(Lt, positions, end)?);
        let inside = self.binary(And, started, before_end)?;
        if read.step == 1 {
            return Ok(inside);
        }
        let phase = self.with_int(Rem, positions, read.step)?;
        let in_step = self.with_int(Eq, phase, read.start % read.step)?;
        self.binary(And, inside, in_step)
    }

    /// Each element's position in the row-major order of these axes.
    pub fn row_major(&mut self, axes: &[(Axis, u64)], dtype: DType) -> Result<Value> {
        let mut position = None;
        for (axis, size) in axes {
            let mut here = self.iota(axis, *size, dtype)?;
            if let Some(outer) = position {
                let start = self.with_int(Mul, outer, *size)?;
                here = self.binary(Add, start, here)?;
            }
            position = Some(here);
        }
        position.map_or_else(|| self.int(dtype, 0), Ok)
    }

    pub fn gather(&mut self, table: Value, axes: &Axes, indices: &[Value]) -> Result<Value> {
        if axes.is_empty() {
            return Ok(table);
        }
        self.emit(Op::Gather(axes.clone()), &[&[table], indices].concat())
    }

    pub fn scatter(
        &mut self,
        table: Value,
        axes: &Axes,
        indices: &[Value],
        update: Value,
        scatter_op: ScatterOp,
    ) -> Result<Value> {
        self.emit(
            Op::Scatter { axes: axes.clone(), scatter_op },
            &[&[table], indices, &[update]].concat(),
        )
    }
}
