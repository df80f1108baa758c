//! Finds or makes the variable that an operation needs.

use super::axes::{Axes, Axis, elements, replaced};
use super::{Generator, Mode, Theme, Var};
use crate::case::{Fill, list};
use axloom_core::DType;

pub const INTEGERS: [DType; 5] = [DType::I32, DType::I32, DType::I64, DType::U32, DType::U64];

pub const NARROW_INTEGERS: [DType; 4] = [DType::I8, DType::U8, DType::I16, DType::U16];

pub fn is_wide(dtype: DType) -> bool {
    !dtype.is_narrow()
}

pub fn is_number(dtype: DType) -> bool {
    dtype != DType::Bool
}

pub fn is_ordered(dtype: DType) -> bool {
    dtype.is_integer() || dtype.is_float()
}

/// The factor that brings a sum of so many terms back near 1.
pub fn damping(dtype: DType, terms: u64) -> String {
    match dtype.is_inexact() && terms > 4 {
        true => format!(" * {:.4}", (terms as f64).powf(-0.6)),
        false => String::new(),
    }
}

impl Generator {
    pub(super) fn any_dtype(&mut self) -> DType {
        let float = self.one_of(&self.floats.clone());
        match self.rng.u8(..20) {
            0 => DType::Bool,
            2..=6 if self.theme == Theme::Narrow => self.one_of(&NARROW_INTEGERS),
            1..=4 => self.one_of(&INTEGERS),
            5..=7 if float.is_half() => DType::Cf32,
            5..=7 => float.complex(),
            _ => float,
        }
    }

    pub(super) fn dtype(&mut self, suits: impl Fn(DType) -> bool) -> DType {
        std::iter::repeat_with(|| self.any_dtype())
            .find(|dtype| suits(*dtype))
            .expect("it is endless")
    }

    /// A new parameter. A helper can't have one, and computes something in its place.
    pub(super) fn param(&mut self, dtype: DType, axes: Axes, mut fill: Fill) -> Var {
        if self.mapped.is_some() {
            let pattern = self.pattern(&axes);
            return self.convert(&pattern, dtype);
        }
        if fill == Fill::Plain && self.mode == Mode::Values && self.chance(0.15) {
            fill = if dtype.is_integer() { Fill::Extreme } else { Fill::Grid };
        }
        let var = Var { name: self.name("p"), dtype, axes, exact: true };
        let item = self.item(&var);
        self.case.params.push(item);
        self.case.fills.insert(var.name.clone(), fill);
        self.params.push(var.clone());
        self.scope.push(var.clone());
        var
    }

    /// Integers that vary along all of these axes.
    fn pattern(&mut self, axes: &Axes) -> Var {
        let mut sum = format!("{}i32", self.rng.u8(..9));
        for axis in axes {
            sum += &format!(" + index({axis}) * {}", self.one_of(&[1, 2, 3, 4, 6]));
        }
        self.bind(sum, DType::I32, axes.clone(), true)
    }

    /// Most often the latest variable, so that chains form.
    pub(super) fn operand(&mut self, suits: impl Fn(DType) -> bool) -> Var {
        let latest = self.scope.last().expect("every function has a parameter").clone();
        let keeps_slope = self.differentiable && (suits(DType::F64) || suits(DType::Cf64));
        let suits = |dtype: DType| suits(dtype) && (dtype.is_inexact() || !keeps_slope);
        let share = if suits(latest.dtype) { 0.75 } else { 0.4 };
        if self.chance(if keeps_slope { 0.93 } else { share }) {
            let dtype = if suits(latest.dtype) { latest.dtype } else { self.dtype(suits) };
            // A chain of reductions would leave only scalars.
            if !latest.axes.is_empty() || self.chance(0.3) {
                return self.convert(&latest, dtype);
            }
            let axes = self.some_axes(3);
            let (latest, wide) =
                (self.convert(&latest, dtype), self.param(dtype, axes, Fill::Plain));
            let join = if is_number(dtype) { "+" } else { "^" };
            return self.bind(format!("{latest} {join} {wide}"), dtype, wide.axes, false);
        }
        let old = self.scope.clone().into_iter().filter(|var| suits(var.dtype));
        self.pick(old).filter(|_| self.chance(0.85)).unwrap_or_else(|| {
            let (dtype, axes) = (self.dtype(suits), self.some_axes(3));
            self.param(dtype, axes, Fill::Plain)
        })
    }

    pub(super) fn any_operand(&mut self) -> Var {
        self.operand(|_| true)
    }

    /// A variable that can meet one with these axes without growing too large.
    pub(super) fn partner(&mut self, dtype: DType, axes: &Axes) -> Var {
        let converts = self.chance(0.25);
        let suits = |var: &&Var| (converts || var.dtype == dtype) && self.fits(&(&var.axes | axes));
        let old: Vec<Var> = self.scope.iter().filter(suits).cloned().collect();
        if let Some(var) = self.pick(old).filter(|_| self.mapped.is_some() || self.chance(0.7)) {
            return self.convert(&var, dtype);
        }
        let all = if self.chance(0.3) { self.widened(axes) } else { axes.clone() };
        let own = self.subset(&all, 0.75);
        self.param(dtype, own, Fill::Plain)
    }

    /// A variable with no other axes than these.
    pub(super) fn within(&mut self, dtype: DType, axes: &Axes) -> Var {
        if self.mapped.is_none() && self.chance(0.35) {
            let own = self.subset(axes, 0.8);
            return self.param(dtype, own, Fill::Plain);
        }
        let old = self.pick(self.scope.clone()).expect("every function has a parameter");
        let converted = self.convert(&old, dtype);
        self.narrow(&converted, axes)
    }

    /// An `i32` scalar in `0..count`, which the data decide.
    pub(super) fn small_scalar(&mut self, count: u64) -> Var {
        let scalar = self.within(DType::I32, &Axes::new());
        self.bind(format!("rem_euclid({scalar}, {count})"), DType::I32, Axes::new(), true)
    }

    /// Something of another dtype with the same axes, made of `var` if that is well conditioned.
    pub(super) fn convert(&mut self, var: &Var, to: DType) -> Var {
        let from = var.dtype;
        let value = if from == to {
            return var.clone();
        } else if from.is_complex() && !to.is_complex() {
            let value = format!("{}({var})", self.one_of(&["real", "imag"]));
            let part = self.bind(value, from.real(), var.axes.clone(), var.exact);
            return self.convert(&part, to);
        } else if from.is_float() && !to.is_inexact() {
            // An odd threshold is safe from the rounding of `f64`, but not from that of `f32`.
            if !var.exact && self.floats.contains(&DType::F32) {
                let pattern = self.pattern(&var.axes);
                return self.convert(&pattern, to);
            }
            match (to, var.exact) {
                (DType::Bool, _) => format!("{var} > 0.1372913"),
                (_, true) => format!("{var} as {to}"),
                (_, false) => format!("(sin({var}) * 7.3190417 + 0.4137) as {to}"),
            }
        } else if to == DType::Bool {
            format!("{var} % 3 == 1")
        } else if from.is_integer() && to.is_inexact() {
            format!("(rem_euclid({var}, 5) as i32 - 2) as {to}")
        } else if from == DType::Bool && to.is_complex() {
            format!("{var} as {} as {to}", to.real())
        } else {
            format!("{var} as {to}")
        };
        self.bind(value, to, var.axes.clone(), var.exact)
    }

    /// Folds away the axes of `var` that are not among these.
    pub(super) fn narrow(&mut self, var: &Var, axes: &Axes) -> Var {
        let extra: Vec<Axis> = var.axes.difference(axes).copied().collect();
        if extra.is_empty() {
            return var.clone();
        }
        let kept = replaced(var, &extra, &[]);
        if elements(&extra) > 0 && self.chance(0.25) {
            let at =
                list(extra.iter().map(|axis| format!("{axis} = {}", self.rng.u64(..axis.size))));
            return self.bind(format!("{var}[{at}]"), var.dtype, kept, var.exact);
        }
        let value = match var.dtype {
            DType::Bool => format!("sum({var} as i32, {}) % 2 == 1", list(&extra)),
            dtype => format!("sum({var}, {}){}", list(&extra), damping(dtype, elements(&extra))),
        };
        self.bind(value, var.dtype, kept, false)
    }

    /// Something made of `var`, with exactly the type of `like`.
    pub(super) fn conform(&mut self, var: &Var, like: &Var) -> Var {
        let converted = self.convert(var, like.dtype);
        let narrow = self.narrow(&converted, &like.axes);
        if narrow.axes == like.axes {
            return narrow;
        }
        let value = format!("broadcast({narrow}, {})", list(like.axes.difference(&narrow.axes)));
        self.bind(value, like.dtype, like.axes.clone(), narrow.exact)
    }
}
