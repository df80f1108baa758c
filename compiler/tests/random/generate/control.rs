//! Loops, branches and helpers.

use super::axes::{self, Axes};
use super::{Generator, Theme, Var};
use crate::case::{Fill, list};
use axloom_core::DType;

const MOST_DEPTH: usize = 3;

impl Generator {
    pub(super) fn may_nest(&mut self) -> Option<()> {
        (self.rng.usize(..MOST_DEPTH) >= self.depth).then_some(())
    }

    /// A body that gives new values to the `carried` variables, which can't grow without bound.
    fn update(&mut self, carried: &[Var], counter: Option<Var>) {
        self.nested(|this| {
            this.scope.extend(counter.into_iter().chain(carried.iter().cloned()));
            for target in carried {
                let value = this.steps(2);
                let value = this.conform(&value, target);
                let forms: &[&str] = match target.dtype {
                    DType::Bool => &["T = T ^ V;", "T = V;"],
                    dtype if dtype.is_integer() => {
                        &["T += V;", "T = V;", "T = 3 * T - V;", "T *= V;"]
                    }
                    dtype if dtype.is_float() => {
                        &["T += sin(V);", "T = tanh(V);", "T *= cos(V);", "T /= 1.0 + V * V;"]
                    }
                    _ => &["T -= V / (1.0 + real(V * conj(V)));", "T = 0.25 * (T + V);"],
                };
                let form = this.one_of(forms);
                this.lines.push(form.replace('T', &target.name).replace('V', &value.name));
            }
            if let [first, second] = carried
                && (first.dtype, &first.axes) == (second.dtype, &second.axes)
            {
                let old = this.name("v");
                this.lines
                    .push(format!("let {old} = {first}; {first} = {second}; {second} = {old};"));
            }
        });
    }

    /// One or two mutable variables, in a statement that [`Generator::finish`] ends.
    fn carried(&mut self) -> Vec<Var> {
        let mut starts = vec![self.any_operand()];
        if self.chance(0.35) {
            let first = starts[0].clone();
            starts.push(if self.rng.bool() {
                self.partner(first.dtype, &first.axes)
            } else {
                first
            });
        }
        starts.iter().map(|start| self.mutable(start)).collect()
    }

    fn finish(&mut self, mut carried: Vec<Var>) -> Var {
        self.lines.push("}".into());
        let last = carried.pop().expect("something is carried");
        match carried.pop().filter(|_| self.chance(0.8)) {
            Some(first) => {
                let join = if last.dtype == DType::Bool { "^" } else { "-" };
                self.bind(
                    format!("{first} {join} {last}"),
                    last.dtype,
                    &first.axes | &last.axes,
                    false,
                )
            }
            None => self.define(last),
        }
    }

    fn counter(&mut self) -> Var {
        Var { name: self.name("i"), dtype: DType::I32, axes: Axes::new(), exact: true }
    }

    pub(super) fn for_loop(&mut self) -> Option<Var> {
        self.may_nest()?;
        let start = self.rng.i64(-1..=2);
        let range = match self.rng.u8(..4) {
            0 => format!("{start}..{}", self.hidden_scalar(4)),
            1 => format!("{start}..={}", start + self.rng.i64(0..=2)),
            _ => format!("{start}..{}", start + self.one_of(&[0, 1, 2, 2, 3, 3, 4])),
        };
        let (carried, counter) = (self.carried(), self.counter());
        if self.differentiable && self.chance(0.5) {
            let is_static = !range.contains('v');
            self.lines.push(match self.rng.u8(..4) {
                slots @ 1..=2 if is_static => format!("#[checkpoint(slots = {slots})]"),
                _ => "#[checkpoint]".into(),
            });
        }
        self.lines.push(format!("for {counter} in {range} {{"));
        self.update(&carried, Some(counter));
        Some(self.finish(carried))
    }

    /// A loop of stencils, perhaps with a run-time bound, or with a probe that is read in each step.
    pub(super) fn time_loop(&mut self) -> Option<Var> {
        self.may_nest().filter(|()| self.mapped.is_none())?;
        let from = self.operand(DType::is_float);
        let axes = Vec::from_iter(from.axes.iter().copied().filter(|axis| axis.size > 0));
        (!axes.is_empty() && axes.len() == from.axes.len()).then_some(())?;
        let steps = match self.rng.u64(2..12) {
            most if !self.differentiable && self.chance(0.3) => self.hidden_scalar(most).name,
            count => count.to_string(),
        };
        let (field, counter, probe) = (self.mutable(&from), self.name("i"), self.name("m"));
        self.lines.push(format!("let mut {probe} = 0.0 as {};", from.dtype));
        self.lines.push(format!("for {counter} in 0..{steps} {{"));
        for _ in 0..self.rng.usize(1..=2) {
            let mut neighbour = || {
                let (axis, shift) = (self.one_of(&axes), self.one_of(&[-1, 1, 1, -2, 0]));
                let start = 2 + shift;
                match axis.is_mesh() || self.chance(0.6) {
                    true => format!("roll({field}, {axis} = {shift})"),
                    false => format!(
                        "pad({field}, {axis} = (2, 2))[{axis} = {start}..size({axis}) + {start}]"
                    ),
                }
            };
            let (one, other) = (neighbour(), neighbour());
            let forcing = self
                .one_of(&[
                    "0.0",
                    &format!("0.1 * {from}"),
                    &format!("0.01 * {counter} as {}", from.dtype),
                ])
                .to_owned();
            self.lines.push(format!(
                "{field} = 0.5 * {field} + 0.3 * {one} + 0.2 * {other} + {forcing};"
            ));
            if self.chance(0.25) {
                let point =
                    list(axes.iter().map(|axis| format!("{axis} = {}", self.rng.u64(..axis.size))));
                self.lines.push(format!("{probe} += 0.1 * {field}[{point}];"));
            }
        }
        self.lines.push("}".into());
        Some(self.bind(format!("{field} + {probe}"), from.dtype, from.axes, false))
    }

    pub(super) fn while_loop(&mut self) -> Option<Var> {
        self.may_nest()?;
        let trip_count = self.hidden_scalar(4);
        let carried = self.carried();
        let left = self.mutable(&trip_count);
        self.lines.push(format!("while {left} > 0 {{"));
        self.update(&carried, Some(left.clone()));
        self.lines.push(format!("{left} -= 1;"));
        Some(self.finish(carried))
    }

    /// Emits a variable, perhaps in a loop, a branch or a gradient, and hands it on.
    pub(super) fn output(&mut self) -> Option<Var> {
        // Where 16-bit floats round, an emitted value may be too far off to compare.
        (self.mapped.is_none() && self.theme != Theme::Narrow).then_some(())?;
        let var = self.any_operand();
        let (name, order) = (self.rng.u8(..2), list(self.shuffled(&var.axes)));
        self.lines.push(format!("emit!(e{name}: {}[{order}] = {var});", var.dtype));
        self.moved(var.name.clone(), &var, var.axes.clone())
    }

    /// A small scalar that doesn't break the chain of operands.
    fn hidden_scalar(&mut self, count: u64) -> Var {
        let visible = self.scope.len();
        let scalar = self.small_scalar(count);
        self.scope.truncate(visible);
        scalar
    }

    pub(super) fn branch(&mut self) -> Option<Var> {
        self.may_nest()?;
        let condition = match self.rng.u8(..8) {
            0 => format!("{} > 1", self.rng.u8(..4)),
            _ => format!("{} == 1", self.hidden_scalar(2)),
        };
        if self.rng.bool() {
            let carried = self.carried();
            self.lines.push(format!("if {condition} {{"));
            self.update(&carried, None);
            if self.rng.bool() {
                self.lines.push("} else {".into());
                self.update(&carried[..1], None);
            }
            return Some(self.finish(carried));
        }
        let name = self.name("v");
        self.lines.push(format!("let {name} = if {condition} {{"));
        let first = self.nested(|this| this.steps(2));
        self.lines.extend([first.name.clone(), "} else {".into()]);
        let second = self.nested(|this| {
            let value = if this.chance(0.3) { this.any_operand() } else { this.steps(2) };
            this.conform(&value, &first)
        });
        self.lines.extend([second.name, "};".into()]);
        Some(self.define(Var { name, exact: first.exact && second.exact, ..first }))
    }

    /// Defines a helper, and calls it mapped over some axes of its arguments.
    pub(super) fn helper(&mut self) -> Option<Var> {
        self.may_nest()?;
        let mut arguments = vec![self.any_operand()];
        let mut all = arguments[0].axes.clone();
        for _ in 0..self.rng.usize(..=2) {
            let dtype = self.any_dtype();
            let argument = self.partner(dtype, &all);
            all.extend(&argument.axes);
            arguments.insert(0, argument);
        }
        let mapped = self.subset(&all, 0.5);
        self.call(&arguments, &mapped, |this, _| this.steps(3))
    }

    /// A mapped helper with an `if`, whose side is wrong for the indices that don't take it: a bound
    /// fails there, and a logarithm is NaN.
    pub(super) fn guarded_helper(&mut self) -> Option<Var> {
        self.may_nest().filter(|()| self.mapped.is_none())?;
        let table = self.any_operand();
        let lane = self.axis_of(&table, axes::filled).filter(|_| table.axes.len() > 1)?;
        let mapped = Axes::from([lane]);
        let offset = self.param(DType::I32, mapped.clone(), Fill::Between(-9, 9));
        self.scope.pop();
        self.call(&[offset, table], &mapped, |this, params| {
            let (offset, low, high) = (&params[0], this.rng.i64(-3..=0), this.rng.i64(0..=3));
            let target = this.mutable(&params[1]);
            this.lines.push(format!("if {offset} >= {low} && {offset} <= {high} {{"));
            this.guarded = Some(format!("bounded({offset}, {low}, {high})"));
            this.nested(|this| {
                this.scope.push(target.clone());
                let value = this.steps(2);
                let mut value = this.conform(&value, &target).name;
                if target.dtype.is_float() && this.chance(0.2) {
                    value += &format!(" * log(({high} - {offset}) as {} + 0.5)", target.dtype);
                }
                this.lines.push(format!("{target} = {value};"));
            });
            this.finish(vec![target])
        })
    }

    /// Defines a helper, whose `body` gets its parameters, and calls it mapped over some axes.
    fn call(
        &mut self,
        arguments: &[Var],
        mapped: &Axes,
        body: impl FnOnce(&mut Self, &[Var]) -> Var,
    ) -> Option<Var> {
        let inner = |argument: &Var| Var {
            name: self.name("q"),
            axes: &argument.axes - mapped,
            ..argument.clone()
        };
        let params: Vec<Var> = arguments.iter().map(inner).collect();

        let hidden = self.mapped.iter().flatten().chain(mapped).copied().collect();
        let around = (self.mapped.replace(hidden), self.guarded.take());
        let outer_lines = std::mem::take(&mut self.lines);
        let outer_scope = std::mem::replace(&mut self.scope, params.clone());
        let result = self.nested(|this| {
            let value = body(this, &params);
            this.narrow(&value, &(&value.axes - mapped))
        });
        let body = std::mem::replace(&mut self.lines, outer_lines);
        (self.scope, (self.mapped, self.guarded)) = (outer_scope, around);

        let name = self.name("f");
        let ty = |var: &Var| format!("{}[{}]", var.dtype, list(&var.axes));
        let params = list(params.iter().map(|param| format!("{param}: {}", ty(param))));
        let checkpoint =
            if self.differentiable && self.chance(0.25) { "#[checkpoint] " } else { "" };
        let head = format!("{checkpoint}fn {name}({params}) -> {} {{", ty(&result));
        let lines = [vec![head], body, vec![result.name.clone(), "}".into()]].concat();
        self.case.definitions.push((name.clone(), lines));
        self.moved(format!("{name}({})", list(arguments)), &result, &result.axes | mapped)
    }
}
