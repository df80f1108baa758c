//! Special functions, order, cosine transforms, linear systems and tables.

use super::axes::{self, Axes, Axis, elements, replaced};
use super::operands::{damping, is_number, is_ordered, is_wide};
use super::{Generator, Var};
use crate::case::{Fill, list};
use axloom_core::DType;

/// Each keeps a real `A` near 1, and stays away from its function's poles. `B` is another operand.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "tan(sin(A))", "asin(0.8 * sin(A))", "acos(0.8 * sin(A))", "atan(A)", "sinh(sin(A))",
    "cosh(sin(A))", "asinh(A)", "acosh(2.5 + sin(A))", "atanh(0.8 * sin(A))", "exp2(sin(A))",
    "log2(1.5 + sin(A))", "log10(1.5 + sin(A))", "cbrt(1.5 + sin(A))", "erfc(A)",
    "erfinv(0.8 * sin(A))", "silu(A)", "softplus(A)", "atan2(A, 1.5 + sin(B))",
    "atan2(1.5 + sin(B), A)", "hypot(sin(A), 1.5 + sin(B))", "lgamma(1.5 + sin(A))",
];

impl Generator {
    pub(super) fn functions(&mut self) -> Option<Var> {
        let var = self.operand(DType::is_float);
        let other = self.partner(var.dtype, &var.axes);
        let mut value = format!("{var} + {other}");
        for _ in 0..self.rng.usize(1..=6) {
            let form = self.one_of(FUNCTIONS);
            // It has no second derivative, and only this point is sure to be outside all inner gradients.
            if !form.starts_with("lgamma") || self.depth == 0 {
                value = form.replace('B', &other.name).replace('A', &value);
            }
        }
        Some(self.bind(value, var.dtype, &var.axes | &other.axes, false))
    }

    pub(super) fn running(&mut self) -> Option<Var> {
        let var = self.operand(is_number);
        let axis = self.axis_of(&var, axes::any)?;
        let (value, exact) = match self.one_of(&["cumprod", "cummax", "cummin"]) {
            name if name != "cumprod" && is_ordered(var.dtype) => {
                (format!("{name}({var}, {axis})"), var.exact)
            }
            _ if var.dtype.is_integer() => (format!("cumprod({var} | 1, {axis})"), true),
            _ if axis.size <= 3 => (format!("cumprod({var}, {axis})"), false),
            _ => (format!("cumprod(1.0 + {var} / {}, {axis})", 2 * axis.size), false),
        };
        Some(self.bind(value, var.dtype, var.axes, exact))
    }

    /// A variable whose order no rounding decides.
    fn exact_operand(&mut self) -> Var {
        let var = self.operand(is_ordered);
        if var.exact { var } else { self.param(var.dtype, var.axes, Fill::Plain) }
    }

    pub(super) fn top_k(&mut self) -> Option<Var> {
        let var = self.exact_operand();
        let axis = self.axis_of(&var, axes::any)?;
        let most = if self.chance(0.7) { axis.size.div_ceil(8) } else { axis.size };
        let count = self.rng.u64(axis.size.min(1)..=most);
        let rank = self.axis_of_size(count, &var.axes);
        let (part, dtype) = self.one_of(&[(0, var.dtype), (0, var.dtype), (1, DType::I32)]);
        let value = format!("top_k({var}, {axis} -> {rank}).{part}");
        Some(self.bind(value, dtype, replaced(&var, &[axis], &[rank]), true))
    }

    pub(super) fn search(&mut self) -> Option<Var> {
        let table = self.exact_operand();
        let axis = self.axis_of(&table, axes::any)?;
        let rest = replaced(&table, &[axis], &[]);
        let mut own = self.widened(&rest);
        own.remove(&axis);
        let sought = self.param(table.dtype, own, Fill::Plain);
        let value = format!("searchsorted(sort({table}, {axis}), {sought}, {axis})");
        Some(self.bind(value, DType::I32, sought.axes, true))
    }

    pub(super) fn trig(&mut self) -> Option<Var> {
        let var = self.operand(|dtype| dtype.is_float() && is_wide(dtype));
        let along = self.several(&var.axes, |axis| (2..=300).contains(&axis.size))?;
        let (name, kind) = (self.one_of(&["dct", "idct", "dst", "idst"]), self.rng.u8(1..=4));
        let terms = elements(&along) << along.len();
        let scale = (terms as f64).powf(if name.starts_with('i') { 0.5 } else { -0.5 });
        let (mut over, mut axes) = (list(&along), var.axes.clone());
        if let Some(&last) = along.last().filter(|_| self.chance(0.2)) {
            let new = self.axis_of_size(last.size, &var.axes);
            (over, axes) = (format!("{over} -> {new}"), replaced(&var, &[last], &[new]));
        }
        let value = format!("{name}::<{kind}>({var}, {over}) * {scale:.4}");
        Some(self.bind(value, var.dtype, axes, false))
    }

    /// A matrix whose largest elements are `shift` below the diagonal, and outweigh the others.
    fn dominant(&mut self, dtype: DType, axes: Axes, [i, j]: [Axis; 2], shift: u64) -> String {
        let (n, real) = (i.size, dtype.real());
        let noise = self.param(dtype, axes, Fill::Plain);
        format!("{noise} / {} + (index({i}) == (index({j}) + {shift}) % {n}) as {real}", 4 * n)
    }

    pub(super) fn dense_system(&mut self) -> Option<Var> {
        let sides = self.operand(|dtype| dtype.is_inexact() && is_wide(dtype));
        let i = self.axis_of(&sides, axes::filled)?;
        let j = self.axis_of_size(i.size, &sides.axes);
        let mut axes = self.subset(&sides.axes, 0.5);
        axes.extend([i, j]);
        if !self.fits(&axes) {
            return None;
        }
        let value = if self.rng.bool() {
            let shift = self.rng.u64(..i.size);
            let matrix = self.dominant(sides.dtype, axes, [i, j], shift);
            format!("solve({matrix}, {sides}, {i}, {j})")
        } else {
            let matrix = self.dominant(sides.dtype, axes, [i, j], 0);
            format!("dot(cholesky({matrix}, {i}, {j}), {sides}, {i})")
        };
        Some(self.bind(value, sides.dtype, replaced(&sides, &[i], &[j]), false))
    }

    pub(super) fn tridiagonal(&mut self) -> Option<Var> {
        let sides = self.operand(|dtype| dtype.is_inexact() && is_wide(dtype));
        let axis = self.axis_of(&sides, axes::any)?;
        let [lower, diagonal, upper] = [-0.4, 2.0, 0.3].map(|middle| match self.chance(0.3) {
            true => format!("{middle:.1}"),
            false => {
                format!("{middle:.1} + 0.3 * sin({})", self.within(sides.dtype.real(), &sides.axes))
            }
        });
        let value = format!("tridiagonal({lower}, {diagonal}, {upper}, {sides}, {axis})");
        Some(self.bind(value, sides.dtype, sides.axes, false))
    }

    /// Nested lists of small statics.
    fn elements_of(&mut self, axes: &[Axis], fraction: &str) -> String {
        match axes.split_first() {
            None => format!("{}{fraction}", self.rng.i8(-2..=2)),
            Some((axis, inner)) => {
                format!("[{}]", list((0..axis.size).map(|_| self.elements_of(inner, fraction))))
            }
        }
    }

    fn constant_table(&mut self, dtype: DType, axes: &[Axis]) -> Var {
        let name = self.name("t");
        let elements = self.elements_of(axes, if dtype.is_integer() { "" } else { ".25" });
        self.lines.push(format!("let {name}: {dtype}[{}] = {elements};", list(axes)));
        Var { name, dtype, axes: axes.iter().copied().collect(), exact: true }
    }

    /// Weights from a table, or shifts by one as in a lattice's streaming step.
    pub(super) fn table(&mut self) -> Option<Var> {
        let var = self.operand(DType::is_inexact);
        let own = self.several(&var.axes, |axis| axis.size > 0 && !axis.is_mesh())?;
        if elements(&own) > 600 {
            return None;
        }
        if let Some(axis) = self.axis_of(&var, axes::filled).filter(|axis| !own.contains(axis)) {
            let (shifts, edge) =
                (self.constant_table(DType::I32, &own), self.one_of(&["wrap", "drop"]));
            let value = format!("{var}[{axis} = {edge}(index({axis}) - {shifts})]");
            return self.moved(value, &var, var.axes.clone());
        }
        let weights = self.constant_table(var.dtype, &own);
        let value = format!("dot({var}, {weights}, {}){}", own[0], damping(var.dtype, own[0].size));
        Some(self.bind(value, var.dtype, replaced(&var, &own[..1], &[]), false))
    }

    /// The prelude's helpers for models.
    pub(super) fn layer(&mut self) -> Option<Var> {
        let var = self.operand(DType::is_float);
        let axis = self.axis_of(&var, axes::filled)?;
        let rows = replaced(&var, &[axis], &[]);
        let key = self.within(DType::U64, &rows);
        let value = match self.rng.u8(..3) {
            0 if !var.dtype.is_half() || var.exact => {
                format!("{var} - {var}[{axis} = categorical({key}, {var}, {axis})]")
            }
            1 => format!("select(bernoulli({key}, 0.7, {axis}), {var}, 0.0)"),
            _ => format!("rms_norm(2.0 + sin({var}), {axis})"),
        };
        Some(self.bind(value, var.dtype, var.axes, false))
    }

    /// A product whose factors are stored narrower than it sums.
    pub(super) fn widening_product(&mut self) -> Option<Var> {
        let stored =
            self.one_of(&[DType::F16, DType::Bf16, DType::I8, DType::U8, DType::I16, DType::U16]);
        let wide = if stored.is_integer() && !self.differentiable && self.chance(0.3) {
            DType::I32
        } else {
            self.dtype(|dtype| dtype.is_float() && is_wide(dtype))
        };
        let left = self.any_operand();
        let summed = self.axis_of(&left, axes::any)?;
        let size = self.size();
        let column = self.axis_of_size(size, &left.axes);
        let (own, axes) = (Axes::from([summed, column]), replaced(&left, &[summed], &[column]));
        if !self.fits(&own) || !self.fits(&axes) {
            return None;
        }
        let (left, right) =
            (self.convert(&left, wide), self.param(stored, own, Fill::Between(0, 3)));
        let value =
            format!("dot({left}, {right} as {wide}, {summed}){}", damping(wide, summed.size));
        Some(self.bind(value, wide, axes, false))
    }
}
