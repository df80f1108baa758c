//! Operations that combine the elements along an axis.

use super::axes::{self, Axes, Axis, elements, replaced};
use super::operands::{damping, is_number, is_ordered, is_wide};
use super::{Generator, Var};
use crate::case::{Fill, list};
use axloom_core::DType;

impl Generator {
    pub(super) fn reduction(&mut self) -> Option<Var> {
        let var = self.any_operand();
        let folded = self.several(&var.axes, axes::any)?;
        let (dtype, count, over) = (var.dtype, elements(&folded), list(&folded));
        let (value, exact) = match self.rng.u8(..8) {
            _ if dtype == DType::Bool => {
                (format!("{}({var}, {over})", self.one_of(&["any", "all"])), true)
            }
            0..=2 if dtype.is_integer() || (dtype.is_float() && count > 0) => {
                (format!("{}({var}, {over})", self.one_of(&["max", "min"])), var.exact)
            }
            3 if dtype.is_inexact() && count > 0 => (format!("mean({var}, {over})"), false),
            4 if dtype.is_integer() => (format!("prod({var} | 1, {over})"), true),
            4 if count <= 3 => (format!("prod({var}, {over})"), false),
            4 if dtype.is_float() && count <= 100 => {
                (format!("prod(1.0 + sin({var}) / {count}, {over})"), false)
            }
            _ => (format!("sum({var}, {over}){}", damping(dtype, count)), false),
        };
        Some(self.bind(value, dtype, replaced(&var, &folded, &[]), exact))
    }

    pub(super) fn arg_extreme(&mut self) -> Option<Var> {
        let var = self.operand(is_ordered);
        let axis = self.axis_of(&var, axes::filled).filter(|_| var.exact)?;
        let value = format!("{}({var}, {axis})", self.one_of(&["argmax", "argmin"]));
        Some(self.bind(value, DType::I32, replaced(&var, &[axis], &[]), true))
    }

    /// Holds a rounded value against an element that is picked from it. One of them is equal, however
    /// the value rounds.
    pub(super) fn against_own_element(&mut self) -> Option<Var> {
        let var = self.operand(DType::is_float);
        let axis = self.axis_of(&var, axes::filled)?;
        let other = self.partner(var.dtype, &var.axes);
        // The last term parts the ties between different elements, which rounding would decide.
        let value = format!("{var} + {other} + sin(1.7 * index({axis}) as {})", var.dtype);
        let var = self.bind(value, var.dtype, &var.axes | &other.axes, false);
        let position = self.rng.u64(..axis.size);
        let picked = match self.rng.u8(..6) {
            0 => format!("{var}[{axis} = {position}]"),
            1 => format!("sum(select(index({axis}) == {position}, {var}, 0.0), {axis})"),
            _ => format!("{}({var}, {axis})", self.one_of(&["max", "min"])),
        };
        // In `f32`, two elements would too often be within rounding of each other.
        let value = match !self.floats.contains(&DType::F32) && self.rng.bool() {
            true => {
                let test = self.one_of(&["==", "<", ">", "<=", ">="]);
                format!("select({var} {test} {picked}, {var}, -0.5 * {var})")
            }
            false => format!("0.5 * ({var} - {picked})"),
        };
        Some(self.bind(value, var.dtype, var.axes, false))
    }

    pub(super) fn cumsum(&mut self) -> Option<Var> {
        let var = self.operand(is_number);
        let axis = self.axis_of(&var, axes::any)?;
        let value = format!("cumsum({var}, {axis}){}", damping(var.dtype, axis.size));
        Some(self.bind(value, var.dtype, var.axes, false))
    }

    /// Only exact values are sorted, as rounding would decide the order of others.
    pub(super) fn sort(&mut self) -> Option<Var> {
        let var = self.operand(is_ordered);
        let axis = self.axis_of(&var, axes::any).filter(|_| var.exact)?;
        let (name, dtype) = self.one_of(&[("sort", var.dtype), ("argsort", DType::I32)]);
        Some(self.bind(format!("{name}({var}, {axis})"), dtype, var.axes, true))
    }

    pub(super) fn dot(&mut self) -> Option<Var> {
        let left = self.operand(is_number);
        let right = self.partner(left.dtype, &left.axes);
        let summed = self.several(&(&left.axes | &right.axes), axes::any)?;
        self.contract(&left, &right, &summed)
    }

    /// Its operands and its result fit the budget, though their product need not.
    pub(super) fn matrix_product(&mut self) -> Option<Var> {
        let left = self.operand(DType::is_inexact);
        let summed =
            self.several(&left.axes, axes::any).filter(|all| all.len() < left.axes.len())?;
        let size = self.size();
        let column = self.axis_of_size(size, &left.axes);
        let mut axes = self.subset(&left.axes, 0.2);
        axes.extend(summed.iter().chain([&column]));
        if !self.fits(&axes) || !self.fits(&replaced(&left, &summed, &[column])) {
            return None;
        }
        let right = self.param(left.dtype, axes, Fill::Plain);
        self.contract(&left, &right, &summed)
    }

    fn contract(&mut self, left: &Var, right: &Var, summed: &[Axis]) -> Option<Var> {
        let (over, damping) = (list(summed), damping(left.dtype, elements(summed)));
        let value = match self.rng.u8(..3) {
            0 => format!("sum({left} * {right}, {over}){damping}"),
            1 => format!("dot({right}, {left}, {over}){damping}"),
            _ => format!("dot({left}, {right}, {over}){damping}"),
        };
        let axes = &(&left.axes | &right.axes) - &summed.iter().copied().collect::<Axes>();
        Some(self.bind(value, left.dtype, axes, false))
    }

    pub(super) fn fourier(&mut self) -> Option<Var> {
        let var = self.operand(|dtype| dtype.is_inexact() && is_wide(dtype));
        // The interpreter would be slow on longer ones.
        let along = self.several(&var.axes, |axis| (1..=300).contains(&axis.size))?;
        let (&last, over, count) = (along.last()?, list(&along), elements(&along));
        let (down, up) = (damping(var.dtype, count), format!(" * {:.2}", (count as f64).sqrt()));
        let (complex, mut axes) = (var.dtype.complex(), var.axes.clone());
        let mut renamed = |generator: &mut Self, size| {
            let new = generator.axis_of_size(size, &var.axes);
            axes = replaced(&var, &[last], &[new]);
            format!("{var}, {over} -> {new}")
        };
        let (value, dtype) = match self.rng.u8(..8) {
            0..=2 if !last.is_mesh() && var.dtype.is_float() => {
                (format!("rfft({}){down}", renamed(self, last.size / 2 + 1)), complex)
            }
            0..=2 if !last.is_mesh() => {
                let size = (2 * last.size - self.rng.u64(1..=2)).max(1);
                (format!("irfft({}){up}", renamed(self, size)), var.dtype.real())
            }
            3 | 4 if !last.is_mesh() && var.dtype.is_float() => {
                let filter = format!("cos(rfreq({last}) as {})", var.dtype);
                (format!("irfft(rfft({var}, {over}) * {filter}, {over})"), var.dtype)
            }
            3 | 4 => {
                let filter = self.within(complex, &var.axes);
                (format!("ifft(fft({var}, {over}) * {filter}, {over})"), complex)
            }
            5 if var.dtype.is_complex() => (format!("ifft({var}, {over}){up}"), complex),
            6 => (format!("fft({}){down}", renamed(self, last.size)), complex),
            _ => (format!("fft({var}, {over}){down}"), complex),
        };
        self.fits(&axes).then(|| self.bind(value, dtype, axes, false))
    }
}
