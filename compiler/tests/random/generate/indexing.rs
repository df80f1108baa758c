//! Gathers, scatters and stores, and the run-time errors.

use super::axes::{self, Axes, Axis, elements, replaced};
use super::operands::{INTEGERS, NARROW_INTEGERS, is_number, is_ordered};
use super::{Generator, Theme, Var};
use crate::case::{Fill, list};
use axloom_core::DType;

impl Generator {
    /// An expression for integers in `low..=high`, whose axes are added to `axes`.
    fn integers(&mut self, dtype: DType, (low, high): (i64, i64), axes: &mut Axes) -> String {
        if self.mapped.is_none() && self.chance(0.5) {
            let all = self.widened(axes);
            let own = self.subset(&all, 0.75);
            axes.extend(&own);
            return self.param(dtype, own, Fill::Between(low, high)).name;
        }
        let var = self.partner(dtype, axes);
        axes.extend(&var.axes);
        match self.rng.bool() {
            true => format!("clamp({var}, {low}, {high})"),
            false => format!("(rem_euclid({var}, {}) + {low})", high - low + 1),
        }
    }

    /// A valid index into `axis`, whose axes are added to `axes`.
    fn index(&mut self, axis: Axis, axes: &mut Axes) -> String {
        let is_narrow = self.theme == Theme::Narrow && axis.size < 128;
        let dtype = self.one_of(if is_narrow { &NARROW_INTEGERS } else { &INTEGERS });
        let edge = self.one_of(&["wrap", "wrap", "wrap", "clip", "clip", "drop"]);
        match self.rng.u8(..12) {
            0 | 1 => self.integers(dtype, (0, axis.size as i64 - 1), axes),
            2 | 3 => {
                let var = self.partner(dtype, axes);
                axes.extend(&var.axes);
                format!("{edge}({var})")
            }
            4 => {
                let bent = self.one_of(&[
                    "-index(@)",
                    "index(@) ^ 2",
                    "index(@) | 1",
                    "index(@) & -3",
                    "abs(index(@) - 2)",
                ]);
                format!(
                    "{edge}({})",
                    self.near(axis, format!("({})", bent.replace('@', &axis.to_string())), axes)
                )
            }
            5..=7 => format!("{edge}({})", self.near(axis, format!("index({axis})"), axes)),
            _ => {
                let factor = self.rng.u64(2..=3);
                let (size, scaled) = match self.rng.u8(..6) {
                    0 => (axis.size * factor, format!("/ {factor}")),
                    2 => (axis.size * 2 - 1, "- 1 >> 1".to_owned()),
                    3 => (axis.size.saturating_sub(factor).max(1), "+ 1".to_owned()),
                    4 => (axis.size + factor, "- 1".to_owned()),
                    1 => (axis.size.div_ceil(factor), format!("* {factor}")),
                    _ => {
                        let size = self.size().max(1);
                        (size, format!("* {} / {size}", axis.size))
                    }
                };
                let grid = self.axis_of_size(size, axes);
                format!("{edge}({})", self.near(grid, format!("(index({grid}) {scaled})"), axes))
            }
        }
    }

    /// A position within a few cells of `diagonal`, which runs along `grid`.
    fn near(&mut self, grid: Axis, diagonal: String, axes: &mut Axes) -> String {
        axes.insert(grid);
        let (low, high) = (self.rng.i64(-3..=0), self.rng.i64(0..=3));
        if !self.fits(axes) || self.chance(0.15) {
            return format!("{diagonal} + {}", low + high);
        }
        if let Some(offset) = self.guarded.clone().filter(|_| self.chance(0.7)) {
            return format!("{diagonal} + {offset}");
        }
        if self.chance(0.25) {
            // Whole numbers, so that rounding can't change the index.
            let steps = self.integers(DType::I32, (-5, 5), axes);
            let step = match self.rng.bool() {
                true => format!("floor(clamp({steps} as f32, {low}.0, {high}.5))"),
                false => format!("-sign({steps} as f64)"),
            };
            return format!("{diagonal} + {step} as i32");
        }
        let offset = self.integers(DType::I32, (low, high), axes);
        format!("{diagonal} + bounded({offset}, {low}, {high})")
    }

    /// Indices into some axes of `table`, and the axes of what they select.
    fn selection(&mut self, table: &Var) -> Option<(String, Axes)> {
        let indexed = self.several(&table.axes, axes::filled)?;
        let mut axes = replaced(table, &indexed, &[]);
        let mut indices = Vec::new();
        for axis in indexed {
            indices.push(format!("{axis} = {}", self.index(axis, &mut axes)));
            if !self.fits(&axes) {
                return None;
            }
        }
        Some((list(indices), axes))
    }

    pub(super) fn gather(&mut self) -> Option<Var> {
        let table = self.any_operand();
        let (indices, axes) = self.selection(&table)?;
        self.moved(format!("{table}[{indices}]"), &table, axes)
    }

    pub(super) fn scatter(&mut self) -> Option<Var> {
        let mut table = self.operand(is_number);
        let (indices, axes) = self.selection(&table)?;
        let narrow = self.narrow(&table, &axes);
        let mut update = format!("{narrow} * {}", self.within(table.dtype, &axes));
        let crowd = elements(&axes) / elements(&table.axes).max(1);
        update += &super::operands::damping(table.dtype, crowd);
        if self.chance(0.5) {
            table.name = format!("zeros::<{}>({})", table.dtype, list(&table.axes));
        }
        let (target, sign) = (self.mutable(&table), self.one_of(&["+=", "+=", "-="]));
        self.lines.push(format!("{target}[{indices}] {sign} {update};"));
        Some(self.define(target))
    }

    pub(super) fn extreme_scatter(&mut self) -> Option<Var> {
        let table = self.operand(is_ordered);
        let (indices, axes) = self.selection(&table)?;
        let (update, name) =
            (self.within(table.dtype, &axes), self.one_of(&["scatter_max", "scatter_min"]));
        let value = format!("{name}({table}, {update}, {indices})");
        Some(self.bind(value, table.dtype, table.axes, table.exact && update.exact))
    }

    /// A write that reaches no cell twice.
    pub(super) fn store(&mut self) -> Option<Var> {
        let table = self.any_operand();
        let axis = self.axis_of(&table, axes::filled)?;
        let mut axes = replaced(&table, &[axis], &[]);
        let index = match self.rng.u8(..5) {
            _ if let Some(shift) = self.guarded.clone().filter(|_| self.chance(0.8)) => {
                let length = axis.size - self.rng.u64(..=axis.size / 4);
                let along = self.axis_of_size(length, &axes);
                axes.insert(along);
                format!("{axis} = wrap(index({along}) + {shift})")
            }
            0 => format!("{axis} = {}", self.rng.u64(..axis.size)),
            1 => format!("{axis} = {}", self.small_scalar(axis.size)),
            2 if !axis.is_mesh() => self.range(axis).0,
            _ => {
                let shift = self.within(DType::I32, &axes);
                let length = self.rng.u64(1..=axis.size);
                let along = self.axis_of_size(length, &axes);
                axes.insert(along);
                format!("{axis} = wrap({shift} % 4 {} index({along}))", self.one_of(&["+", "-"]))
            }
        };
        let update = self.within(table.dtype, &axes);
        let adds = is_number(table.dtype) && self.chance(0.25);
        let target = self.mutable(&table);
        self.lines.push(format!("{target}[{index}] {} {update};", if adds { "+=" } else { "=" }));
        Some(self.define(target))
    }

    /// A value whose computation fails for some arguments, and that only a result may use.
    pub(super) fn failure(&mut self) -> Option<Var> {
        let table = self.operand(is_number);
        let axis = self.axis_of(&table, axes::any)?;
        let (axes, size) = (self.some_axes(2), axis.size as i64);
        let selected = &replaced(&table, &[axis], &[]) | &axes;
        if elements(&selected) == 0 || size == 0 || !self.fits(&selected) {
            return None;
        }
        let low = self.rng.i64(-1..=0);
        let bad = self.param(DType::I32, axes.clone(), Fill::Between(low, size + low));
        let value = match self.rng.u8(..6) {
            0 | 1 => return self.moved(format!("{table}[{axis} = {bad}]"), &table, selected),
            2 => {
                let target = self.mutable(&table);
                self.lines.push(format!("{target}[{axis} = {bad}] += 1;"));
                return Some(self.define(target));
            }
            3 => format!("bounded({bad}, 0, {})", size - 1),
            4 => format!("100 {} {bad}", self.one_of(&["/", "%"])),
            _ => format!("pow(3, {bad})"),
        };
        Some(self.bind(value, DType::I32, axes, true))
    }

    /// A division by zero that a branch keeps from happening.
    pub(super) fn guarded_failure(&mut self) -> Option<Var> {
        let var = self.operand(DType::is_integer);
        let divisor = self.small_scalar(2);
        let quotient = format!("{var} / {divisor} as {}", var.dtype);
        let value = format!("if {divisor} != 0 {{ {quotient} }} else {{ !{var} }}");
        self.moved(value, &var, var.axes.clone())
    }
}
