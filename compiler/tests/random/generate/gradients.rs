//! `grad`, `vjp` and `jvp`.

use super::axes::{Axes, elements};
use super::operands::damping;
use super::{Generator, Mode, Var};
use crate::case::{Fill, Item, list};
use axloom_core::DType;

/// A scalar near 1 that every element of `value` adds to.
pub fn total(value: &str, dtype: DType, axes: &Axes) -> String {
    match axes.is_empty() {
        true => value.to_owned(),
        false => format!("sum({value}, {}){}", list(axes), damping(dtype, elements(axes).min(30))),
    }
}

impl Generator {
    /// A real scalar that depends on each element of `var` in another way.
    fn loss(&mut self, var: &Var) -> String {
        let dtype = if var.dtype.is_inexact() { var.dtype } else { self.floats[0] };
        let var = self.convert(var, dtype);
        let weight = self.param(dtype, var.axes.clone(), Fill::Plain);
        let term = match dtype.is_complex() {
            true => format!("sin(real({var} * {weight}))"),
            false => format!("{weight} * {}({var})", self.one_of(&["", "sin", "tanh"])),
        };
        total(&term, dtype, &var.axes)
    }

    /// The gradient of a few new steps, for a copy of a variable.
    pub(super) fn gradient(&mut self) -> Option<Var> {
        self.may_nest()?;
        let from = self.operand(DType::is_inexact);
        let around = std::mem::replace(&mut self.differentiable, true);
        let value = self.nested(|this| {
            let source = this.bind(from.name.clone(), from.dtype, from.axes.clone(), from.exact);
            let mut output = this.steps(3);
            if this.mode == Mode::Values && this.chance(0.15) {
                let value = format!("{output} * stop_gradient({output})");
                output = this.bind(value, output.dtype, output.axes, false);
            }
            if this.chance(0.3) {
                let cotangent = this.param(output.dtype, output.axes.clone(), Fill::Plain);
                return format!("vjp({output}, {cotangent}, {source})");
            }
            format!("grad({}, {source})", this.loss(&output))
        });
        self.differentiable = around;
        // A small source gathers many terms.
        let value = if from.dtype.is_float() { format!("tanh(0.25 * {value})") } else { value };
        Some(self.bind(value, from.dtype, from.axes, false))
    }

    /// The derivative of a few new steps along a direction, for a copy of a variable.
    pub(super) fn tangent(&mut self) -> Option<Var> {
        self.may_nest()?;
        let from = self.operand(DType::is_inexact);
        let direction = self.param(from.dtype, from.axes.clone(), Fill::Plain);
        let around = std::mem::replace(&mut self.differentiable, true);
        let (value, output) = self.nested(|this| {
            let source = this.bind(from.name.clone(), from.dtype, from.axes.clone(), from.exact);
            let output = this.steps(3);
            (format!("jvp({output}, {source}, {direction})"), output)
        });
        self.differentiable = around;
        Some(self.bind(value, output.dtype, output.axes, false))
    }

    /// Makes the results a loss, its gradients `d_NAME` for a few parameters, and its `slope` along `along` for the first.
    pub(super) fn loss_and_gradients(&mut self, outputs: &[Var]) {
        let mut sources = self.params.clone();
        let terms: Vec<String> = outputs.iter().map(|output| self.loss(output)).collect();
        let loss = self.bind(terms.join(" + "), DType::F64, Axes::new(), false);
        self.case.results = vec![self.item(&loss)];
        self.case.prune();
        sources.retain(|var| var.dtype.is_inexact());
        let with_item = |var: Var| {
            let item = self.case.params.iter().find(|param| param.name == var.name)?;
            Some((var, item.clone()))
        };
        for (source, param) in sources.into_iter().filter_map(with_item).take(3).collect::<Vec<_>>()
        {
            if self.case.results.len() == 1 {
                self.case.params.push(Item { name: "along".into(), ..param.clone() });
                self.lines.push(format!("let slope = jvp({loss}, {source}, along);"));
                let slope = self.define(Var { name: "slope".into(), ..loss.clone() });
                let item = self.item(&slope);
                self.case.results.push(item);
            }
            let name = format!("d_{source}");
            self.lines.push(format!("let {name} = grad({loss}, {source});"));
            let gradient = self.define(Var { name, ..source });
            // The parameter's own type, so that their elements come in the same order.
            self.case.results.push(Item { name: gradient.name, ..param });
        }
    }
}
