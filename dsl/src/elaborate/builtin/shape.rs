//! The functions that move elements.

use super::arguments::{axis_name, axis_names};
use super::{Args, Elaborator, Val};
use crate::ConstKind;
use crate::diagnostic::{Result, bail, fault};
use crate::elaborate::types::distinct;
use crate::statics::Static;
use crate::syntax::ast::{ExprKind, Name};
use axloom_core::DType;
use axloom_core::Elementwise::*;
use axloom_ir::{Axes, Axis, Op, Reindex, Value, list};

impl<'p> Elaborator<'p> {
    pub(super) fn rename(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let val = self.tensor_or_struct(args.value()?)?;
        let pairs = args.all(|args| {
            args.arrow().and_then(|(from, to)| Ok((axis_name(from)?, axis_name(to)?)))
        })?;
        let sources = Vec::from_iter(pairs.iter().map(|(from, _)| *from));
        self.on_axes(&val, &sources, |this, value, has| {
            this.renamed(
                value,
                &Vec::from_iter(pairs.iter().copied().filter(|(from, _)| has(from))),
            )
        })
    }

    pub(super) fn renamed(&mut self, value: Value, pairs: &[(&Name, &Name)]) -> Result<Value> {
        distinct(pairs.iter().map(|(from, _)| *from), "axis")?;
        distinct(pairs.iter().map(|(_, to)| *to), "axis")?;
        let axes = pairs.iter().map(|(from, to)| {
            let vacated = pairs.iter().any(|(other, _)| other.text == to.text);
            Ok((
                self.axis_of(value, from)?,
                if vacated { to.axis() } else { self.new_axis(value, to)? },
            ))
        });
        self.build.rename(value, axes.collect::<Result<_>>()?)
    }

    pub(super) fn broadcast(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (val, names) = (self.tensor_or_struct(args.value()?)?, args.axes()?);
        self.by_field(&[val], |this, field| {
            let value = this.tensor_of(&field[0], None)?;
            let added =
                this.shape(names.iter().copied().filter(|it| !this.build.has(value, &it.axis())))?;
            this.build.broadcast(value, &added).map(Val::Tensor)
        })
    }

    pub(super) fn split(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let mut val = self.tensor_or_struct(args.value()?)?;
        for (from, to) in args.all(Args::arrow)? {
            let (from, parts) = (axis_name(from)?, axis_names(to)?);
            val =
                self.on_axes(&val, &[from], |this, value, _| this.split_into(value, from, &parts))?;
        }
        Ok(val)
    }

    fn split_into(&mut self, mut value: Value, from: &Name, parts: &[&Name]) -> Result<Value> {
        let mut axis = self.axis_of(value, from)?;
        parts
            .iter()
            .filter(|part| part.text != from.text)
            .try_for_each(|part| self.new_axis(value, part).map(drop))?;
        let sizes = self.part_sizes(from, self.build.size(value, &axis), parts)?;
        if let [only] = parts[..] {
            value = self.build.rename(value, vec![(axis.clone(), only.axis())])?;
        }
        for next in 1..parts.len() {
            let rest = if next + 1 == parts.len() {
                parts[next].axis()
            } else {
                self.build.fresh_axis("rest")
            };
            let inner = (
                rest.clone(),
                sizes[next..].iter().fold(1, |size: u64, &part| size.saturating_mul(part)),
            );
            value = self.build.emit(
                Op::Split { axis, outer: (parts[next - 1].axis(), sizes[next - 1]), inner },
                &[value],
            )?;
            axis = rest;
        }
        Ok(value)
    }

    /// Infers the part that keeps the old name, or else the one that has no size.
    fn part_sizes(&self, from: &Name, whole: u64, parts: &[&Name]) -> Result<Vec<u64>> {
        let kept = parts.iter().position(|part| part.text == from.text);
        let inferred =
            kept.or_else(|| parts.iter().position(|part| self.known_size(&part.axis()).is_none()));
        let sizes = parts.iter().enumerate().map(|(position, part)| {
            if Some(position) == inferred { Ok(1) } else { self.size(part) }
        });
        let mut sizes: Vec<u64> = sizes.collect::<Result<_>>()?;
        let product = sizes.iter().fold(1, |product: u64, &size| product.saturating_mul(size));
        match inferred {
            Some(position) if product > 0 && whole.is_multiple_of(product) => {
                sizes[position] = whole / product
            }
            None if product == whole => {}
            _ => {
                let known = parts
                    .iter()
                    .zip(&sizes)
                    .enumerate()
                    .filter(|(position, _)| Some(*position) != inferred);
                let known = list(known.map(|(_, (part, size))| format!("`{part}` of size {size}")));
                bail!(
                    "axis `{from}` of size {whole} does not split evenly into parts with {known}"
                );
            }
        }
        Ok(sizes)
    }

    pub(super) fn merge(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let mut val = self.tensor_or_struct(args.value()?)?;
        for (from, to) in args.all(Args::arrow)? {
            let (parts, to) = (axis_names(from)?, axis_name(to)?);
            val = self.on_axes(&val, &parts, |this, value, has| {
                this.merged(value, &Vec::from_iter(parts.iter().copied().filter(|it| has(it))), to)
            })?;
        }
        Ok(val)
    }

    pub(super) fn merged(&mut self, mut value: Value, parts: &[&Name], to: &Name) -> Result<Value> {
        let axes: Vec<Axis> =
            parts.iter().map(|part| self.axis_of(value, part)).collect::<Result<_>>()?;
        let target = if axes.contains(&to.axis()) { to.axis() } else { self.new_axis(value, to)? };
        let mut outer = axes[0].clone();
        for (position, inner) in axes.iter().enumerate().skip(1) {
            let axis = if position + 1 == axes.len() { target.clone() } else { outer.clone() };
            value = self
                .build
                .emit(Op::Merge { outer, inner: inner.clone(), axis: axis.clone() }, &[value])?;
            outer = axis;
        }
        self.build.rename(value, vec![(outer, target)])
    }

    /// Values of one dtype, and the axis name after them.
    fn pieces(&mut self, args: &mut Args<'p>) -> Result<(Vec<Value>, &'p Name)> {
        let operands = self.operands(args, args.remaining().max(2) - 1)?;
        let values = self.meeting(&operands)?;
        let values =
            self.unified(&values)?.ok_or_else(|| self.refusal(Add, args.name(), &operands))?;
        Ok((values, args.axis()?))
    }

    pub(super) fn concat(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (values, name) = self.pieces(args)?;
        values.iter().try_for_each(|&value| self.axis_of(value, name).map(drop))?;
        let axis = name.axis();
        let total: u64 = values.iter().map(|&value| self.build.size(value, &axis)).sum();
        let positions = self.build.positions(&axis, total)?;
        let (mut joined, mut end) = (None, total as i64);
        for &value in values.iter().rev() {
            let start = end - self.build.size(value, &axis) as i64;
            let mut placed = self.build.window(value, vec![Reindex::run(&axis, -start, total)])?;
            if let Some(later) = joined {
                let here = self.build.with_int(Lt, positions, end)?;
                placed = self.build.select(here, placed, later)?;
            }
            (joined, end) = (Some(placed), start);
        }
        Ok(Val::Tensor(joined.unwrap_or(positions)))
    }

    pub(super) fn stack(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (values, name) = self.pieces(args)?;
        values.iter().try_for_each(|&value| self.new_axis(value, name).map(drop))?;
        let (axis, count) = (name.axis(), values.len());
        let mut stacked = values[count - 1];
        for (position, &value) in values.iter().enumerate().rev().skip(1) {
            let here = self.build.at_position(&axis, count as u64, position as i64)?;
            stacked = self.build.select(here, value, stacked)?;
        }
        self.build
            .broadcast(stacked, &[(axis, count as u64)].into_iter().collect())
            .map(Val::Tensor)
    }

    pub(super) fn pad(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let mut reads = Vec::new();
        for (name, widths) in args.settings()? {
            let axis = self.axis_of(value, name)?;
            let parts = if let ExprKind::Tuple(parts) = &widths.kind { &parts[..] } else { &[] };
            let [before, after] = parts else {
                return Err(args.with_example(
                    fault!(widths.span => "expected the two widths, in parentheses"),
                ));
            };
            let (before, after) = (self.count(before, "a width")?, self.count(after, "a width")?);
            reads.push(Reindex::run(
                &axis,
                -(before as i64),
                before + self.build.size(value, &axis) + after,
            ));
        }
        self.build.window(value, reads).map(Val::Tensor)
    }

    pub(super) fn flip(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let mut reads = Vec::new();
        for name in args.axes()? {
            let axis = self.axis_of(value, name)?;
            let size = self.build.size(value, &axis);
            reads.extend(
                (size > 1)
                    .then(|| Reindex { step: -1, ..Reindex::run(&axis, size as i64 - 1, size) }),
            );
        }
        self.build.window(value, reads).map(Val::Tensor)
    }

    pub(super) fn roll(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let (mut reads, mut axes, mut indices) = (Vec::new(), Axes::new(), Vec::new());
        for (name, shift) in args.settings()? {
            let axis = self.axis_of(value, name)?;
            let size = self.build.size(value, &axis);
            match self.expr(shift)? {
                Val::Static(Static::Unknown(ConstKind::Int)) => {}
                Val::Static(Static::Int(shift, _)) => {
                    // The shorter way round tells the planner how wide the halo is.
                    let forward = shift.rem_euclid(size.max(1).into()) as i64;
                    let start =
                        if forward as u64 > size / 2 { size as i64 - forward } else { -forward };
                    reads.push(Reindex { wrap: true, ..Reindex::run(&axis, start, size) });
                }
                other => {
                    let shift = self
                        .integers(&other, true, "a shift")
                        .map_err(|error| error.at(shift.span))?;
                    indices.push(self.rolled_positions(&axis, size, shift)?);
                    axes.push(axis);
                }
            }
        }
        let value = self.build.window(value, reads)?;
        self.build.gather(value, &axes, &indices).map(Val::Tensor)
    }

    /// `wrap(index(axis) - shift)`, with no overflow.
    fn rolled_positions(&mut self, axis: &Axis, size: u64, mut shift: Value) -> Result<Value> {
        if self.build.dtype(shift).bytes() == 8 {
            shift = self.build.with_int(RemEuclid, shift, size.max(1))?;
        }
        let (positions, shift) =
            (self.build.iota(axis, size, DType::I64)?, self.build.cast(shift, DType::I64)?);
        let moved = self.build.binary(Sub, positions, shift)?;
        self.build.with_int(RemEuclid, moved, size.max(1))
    }
}
