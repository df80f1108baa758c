//! Indexing: reads, and stores to a `let mut`.

use super::Elaborator;
use super::types::distinct;
use super::value::Val;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{Arg, Expr, ExprKind, Name, Operator, Selection, Slice, Subscript};
use crate::{ConstKind, Span};
use axloom_core::Elementwise::*;
use axloom_core::plan::CheckKind;
use axloom_core::{DType, ScatterOp};
use axloom_ir::{Axes, Op, Reindex, TensorType, Value};

/// Up to this size, a store to a static index is a selection, which fuses with its neighbours.
const SHORT_AXIS: u64 = 8;

/// What an index past an end means.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Fail,
    Wrap,
    Clip,
    Drop,
}

/// A subscript with its expressions evaluated. A static that is not known yet counts as absent.
#[derive(Clone, Copy)]
enum Pick {
    Slice { from: Option<i128>, to: Option<i128>, step: i128 },
    Static(i128, Edge),
    Tensor(Value, Edge),
}

/// The elements of one table that some subscripts name: a window, and then a gather.
#[derive(Default)]
struct Region {
    reads: Vec<Reindex>,
    axes: Axes,
    indices: Vec<Value>,
}

impl<'p> Elaborator<'p> {
    pub fn index(&mut self, table: &'p Expr, subscripts: &'p [Subscript]) -> Result<Val<'p>> {
        let table = self.expr(table)?;
        let picks = self.picks(&table, subscripts)?;
        self.by_field(&[table], |this, operands| {
            let table = this.tensor_of(&operands[0], None)?;
            let region = this.region(table, &picks)?;
            let window = this.build.window(table, region.reads)?;
            this.build.gather(window, &region.axes, &region.indices).map(Val::Tensor)
        })
    }

    /// The table after `table[subscripts] operator= val`.
    pub fn store(
        &mut self,
        table: &Val<'p>,
        subscripts: &'p [Subscript],
        operator: Option<Operator>,
        val: Val<'p>,
    ) -> Result<Val<'p>> {
        let picks = self.picks(table, subscripts)?;
        self.by_field(&[table.clone(), val], |this, operands| {
            let table = this.tensor_of(&operands[0], None)?;
            let region = this.region(table, &picks)?;
            let window = this.build.window(table, region.reads.clone())?;
            let old = this.build.gather(window, &region.axes, &region.indices)?;
            let mut update = operands[1].clone();
            // Repeated indices accumulate, which reading and then storing would not do.
            let add = operator.is_some_and(|operator| matches!(operator.op, Add | Sub));
            if let Some(operator) = operator {
                let combined = this.operate(operator, Val::Tensor(old), update.clone())?;
                update = if add { update } else { combined };
            }
            let mut update = this.update_for(old, &update)?;
            if operator.is_some_and(|operator| operator.op == Sub) {
                update = this.build.unary(Neg, update)?;
            }
            let mut table = table;
            for value in [old, update] {
                table = this.build.broadcast(table, &this.mapped(value))?;
            }
            let (dtype, new) = (this.build.dtype(table), this.write(table, region, update, add)?);
            // A store rounds, even where it is only a selection.
            if dtype.is_half() { this.build.emit(Op::Map(Cast(dtype)), &[new]) } else { Ok(new) }
                .map(Val::Tensor)
        })
    }

    /// The table with each element that some indices name raised or lowered to `update`.
    pub fn scatter_extremes(
        &mut self,
        mut table: Value,
        indices: &[(&'p Name, &'p Expr)],
        update: &Val<'p>,
        scatter_op: ScatterOp,
    ) -> Result<Value> {
        let mut region = Region::default();
        for &(name, index) in indices {
            let axis = self.axis_of(table, name)?;
            let pick = self.point(index).map_err(|error| error.at(index.span))?;
            self.narrow(&mut region, self.build.size(table, &axis), name, index.span, pick)?;
        }
        self.index_points(table, &mut region)?;
        let old = self.build.gather(table, &region.axes, &region.indices)?;
        let update = self.update_for(old, update)?;
        for value in [old, update] {
            table = self.build.broadcast(table, &self.mapped(value))?;
        }
        self.build.scatter(table, &region.axes, &region.indices, update, scatter_op)
    }

    /// Turns a region's static indices into tensors.
    fn index_points(&mut self, table: Value, region: &mut Region) -> Result<()> {
        for read in region.reads.extract_if(.., |read| read.size.is_none()) {
            let dtype = axloom_ir::index_dtype(self.build.size(table, &read.axis));
            region.indices.push(self.build.int(dtype, read.start)?);
            region.axes.push(read.axis);
        }
        Ok(())
    }

    /// A value that broadcasts to the type of `old`.
    fn update_for(&mut self, old: Value, update: &Val<'p>) -> Result<Value> {
        let TensorType { dtype, shape } = self.build.ty(old);
        let update = self.tensor_of(update, Some(dtype))?;
        if ![dtype, dtype.real()].contains(&self.build.dtype(update)) {
            let fault = fault!("{} cannot be stored in {}", self.spell(update), self.spell(old));
            return Err(fault
                .help(format!("nothing is promoted: convert it with `as {dtype}`"))
                .into());
        }
        if let Some(axis) = self.visible(update).names().find(|axis| !shape.has(axis)) {
            bail!(
                "{} has an axis `{axis}` that its place, {}, lacks",
                self.spell(update),
                self.spell(old)
            );
        }
        shape.union(&self.build.shape(update))?;
        self.build.cast(update, dtype)
    }

    fn write(
        &mut self,
        table: Value,
        mut region: Region,
        mut update: Value,
        mut add: bool,
    ) -> Result<Value> {
        let shape = self.build.shape(table);
        let long =
            |read: &Reindex| read.size.is_none() && shape.size(&read.axis) > Some(SHORT_AXIS);
        if !region.axes.is_empty() || region.reads.iter().any(long) {
            self.index_points(table, &mut region)?;
            let window = self.build.window(table, region.reads.clone())?;
            let scatter_op = if add { ScatterOp::Add } else { ScatterOp::Store };
            update =
                self.build.scatter(window, &region.axes, &region.indices, update, scatter_op)?;
            add = false;
        }
        region.reads.retain(|read| read.size != shape.size(&read.axis));
        let mut new = self.build.unwindow(update, &region.reads, &shape)?;
        if add {
            new = self.build.binary(Add, table, new)?;
        }
        let mut inside = None;
        for read in &region.reads {
            let covered = self.build.covered(read, self.build.size(table, &read.axis))?;
            inside =
                Some(inside.map_or(Ok(covered), |inside| self.build.binary(And, inside, covered))?);
        }
        match inside {
            Some(inside) => self.build.select(inside, new, table),
            None => self.build.broadcast(new, &shape),
        }
    }

    fn picks(
        &mut self,
        table: &Val<'p>,
        subscripts: &'p [Subscript],
    ) -> Result<Vec<(&'p Subscript, Pick)>> {
        let tensors = table.tensors();
        if tensors.is_empty() || matches!(table, Val::Tuple(_)) {
            bail!("{} cannot be indexed", self.describe(table));
        }
        distinct(subscripts.iter().map(|subscript| &subscript.axis), "axis")?;
        let picks = subscripts.iter().map(|subscript| {
            tensors.iter().try_for_each(|&value| self.axis_of(value, &subscript.axis).map(drop))?;
            let pick = match &subscript.selection {
                Selection::Point(index) => self.point(index),
                Selection::Slice(slice) => self.slice(slice),
            };
            Ok((subscript, pick.map_err(|error| error.at(subscript.span))?))
        });
        picks.collect()
    }

    fn point(&mut self, index: &'p Expr) -> Result<Pick> {
        let (index, edge) = match &index.kind {
            ExprKind::Call(call) if self.module.functions.get(&call.name.text).is_none() => {
                match (call.name.text.as_str(), &call.args[..]) {
                    ("wrap", [Arg::Plain(inner)]) => (inner, Edge::Wrap),
                    ("clip", [Arg::Plain(inner)]) => (inner, Edge::Clip),
                    ("drop", [Arg::Plain(inner)]) => (inner, Edge::Drop),
                    _ => (index, Edge::Fail),
                }
            }
            _ => (index, Edge::Fail),
        };
        Ok(match self.expr(index)? {
            Val::Static(Static::Int(position, _)) => Pick::Static(position, edge),
            Val::Static(Static::Unknown(ConstKind::Int)) => Pick::Static(0, edge),
            other => Pick::Tensor(self.integers(&other, false, "an index")?, edge),
        })
    }

    fn slice(&mut self, slice: &'p Slice) -> Result<Pick> {
        let mut part = |expr: &'p Option<Expr>, what| {
            expr.as_ref().map_or(Ok(None), |expr| self.static_int(expr, what))
        };
        let (from, to) =
            (part(&slice.from, "the start of a slice")?, part(&slice.to, "the end of a slice")?);
        let step = part(&slice.step, "the step of a slice")?.unwrap_or(1);
        if step < 1 {
            let fault = fault!("the step of a slice must be at least 1, but is {step}");
            return Err(fault.help("`flip(t, x)` reverses an axis").into());
        }
        Ok(Pick::Slice { from, to: to.map(|to| to.saturating_add(slice.inclusive.into())), step })
    }

    fn region(&mut self, table: Value, picks: &[(&'p Subscript, Pick)]) -> Result<Region> {
        let mut region = Region::default();
        for &(Subscript { axis: name, span, .. }, pick) in picks {
            self.narrow(&mut region, self.build.size(table, &name.axis()), name, *span, pick)?;
        }
        Ok(region)
    }

    /// Narrows a region along an axis of this size.
    fn narrow(
        &mut self,
        region: &mut Region,
        size: u64,
        name: &Name,
        span: Span,
        pick: Pick,
    ) -> Result<()> {
        let axis = name.axis();
        match pick {
            Pick::Tensor(index, edge) => {
                self.cite(span);
                region.indices.push(self.in_range(index, edge, name, size)?);
                region.axes.push(axis);
            }
            Pick::Static(position, Edge::Drop) if !(0..size.into()).contains(&position) => {
                region.indices.push(self.build.int(DType::I32, -1)?);
                region.axes.push(axis);
            }
            Pick::Static(position, edge) => {
                let position = match edge {
                    Edge::Wrap if size > 0 => position.rem_euclid(size.into()),
                    Edge::Clip if size > 0 => position.clamp(0, i128::from(size) - 1),
                    _ => position,
                };
                self.within(
                    name,
                    size,
                    position,
                    position.saturating_add(1),
                    &format!("index {position}"),
                    span,
                )?;
                region
                    .reads
                    .push(Reindex::point(&axis, if self.sized() { position as i64 } else { 0 }));
            }
            Pick::Slice { from, to, step } => {
                let (from, to) = (from.unwrap_or(0), to.unwrap_or(size.into()));
                self.within(name, size, from, to, &format!("the slice {from}..{to}"), span)?;
                if self.sized() {
                    let count = ((to - from) as u128).div_ceil(step as u128) as u64;
                    let step = if count > 1 { step as i64 } else { 1 };
                    region.reads.push(Reindex { step, ..Reindex::run(&axis, from as i64, count) });
                }
            }
        }
        Ok(())
    }

    /// Requires `from..to` to lie in an axis.
    fn within(
        &self,
        name: &Name,
        size: u64,
        from: i128,
        to: i128,
        what: &str,
        span: Span,
    ) -> Result<()> {
        let fault = match self.sized() {
            true if from < 0 || from > to || to > size.into() => {
                fault!(span => "{what} is out of range for axis `{}` of size {size}", self.frame.original(&name.axis()))
            }
            false if from.min(to) < 0 => {
                fault!(span => "the position {} is out of range for axis `{name}`", from.min(to))
            }
            _ => return Ok(()),
        };
        let help =
            format!("an index never counts from the end: write `size({name}) - 1`, or `wrap(-1)`");
        Err(if from.min(to) < 0 { fault.help(help) } else { fault }.into())
    }

    /// An index that lies in `0..size`, fails, or is to be dropped.
    fn in_range(&mut self, index: Value, edge: Edge, name: &Name, size: u64) -> Result<Value> {
        // The planner and the kernels compare indices with sizes in 32 bits or more.
        let index = if self.build.dtype(index).is_narrow() {
            self.build.cast(index, DType::I32)?
        } else {
            index
        };
        let most = self.build.dtype(index).integer_range().map_or(0, |(_, most)| most);
        if edge == Edge::Drop {
            Ok(index)
        } else if edge == Edge::Fail || size == 0 {
            let axis = self.frame.original(&name.axis()).to_string();
            self.build.check(CheckKind::Index { axis, size }, index)
        } else if edge == Edge::Wrap {
            let wide = if i128::from(size) > most {
                self.build.emit(Op::Map(Cast(DType::I64)), &[index])?
            } else {
                index
            };
            self.build.with_int(RemEuclid, wide, size)
        } else {
            let raised = self.build.with_int(Maximum, index, 0)?;
            self.build.with_int(Minimum, raised, most.min(i128::from(size) - 1))
        }
    }
}
