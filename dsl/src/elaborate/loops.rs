//! `for` and `while`. They stay loops; a mapped one runs until every index is done.

use super::Elaborator;
use super::value::Val;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{Body, Expr, For};
use axloom_core::Elementwise::*;
use axloom_core::plan::CheckKind;
use axloom_core::{DType, ReduceOp};
use axloom_ir::{Checkpoint, Op, Shape, TripCount, Value};

impl<'p> Elaborator<'p> {
    pub fn for_loop(&mut self, each: &'p For) -> Result<()> {
        self.cite(each.body.span);
        let (from, to) = (self.expr(&each.from)?, self.expr(&each.to)?);
        let (first, last) = (self.bound(&from, &each.from)?, self.bound(&to, &each.to)?);
        let step = |this: &mut Self, counter: Value| {
            let declared = this.frame.declared.len();
            this.bind(&each.counter, &Val::Tensor(counter), false)?;
            let result = this.step(&each.body);
            this.frame.forget(declared);
            result
        };
        let checkpoint = match &each.slots {
            Some(slots) if from.tensor().or(to.tensor()).is_some() => {
                bail!(slots.span => "only a `for` loop with static bounds takes `slots`")
            }
            Some(slots) => match self.count(slots, "the number of `slots`")? {
                0 => bail!(slots.span => "`slots` must be at least 1, for the loop's start"),
                count => Checkpoint::Slots(count),
            },
            None if each.checkpoint => Checkpoint::Steps,
            None => Checkpoint::None,
        };
        if let (Val::Static(Static::Int(from, _)), Val::Static(Static::Int(to, _))) = (from, to) {
            let trip_count =
                TripCount::Fixed((to - from + i128::from(each.inclusive)).max(0) as u64);
            let outputs = self.carry(&each.body, trip_count, &[first], |this, own| {
                step(this, own[0])?;
                Ok(vec![this.build.with_int(Add, own[0], 1)?])
            })?;
            self.build.attributes_mut(outputs[0]).checkpoint =
                self.checkpoints.for_loop(checkpoint);
            return Ok(());
        }
        let holds = self.build.binary(if each.inclusive { Le } else { Lt }, first, last)?;
        self.repeat(&each.body, holds, first, step, |this, counter| {
            // Comparing before the increment ends `..=` at the greatest `i32` too.
            let reached =
                if each.inclusive { counter } else { this.build.with_int(Add, counter, 1)? };
            this.build.binary(Lt, reached, last)
        })
    }

    /// A bound as an `i32` scalar.
    fn bound(&mut self, val: &Val<'p>, expr: &Expr) -> Result<Value> {
        let value = self.tensor_of(val, Some(DType::I32));
        let value =
            value.and_then(|value| self.integers(&Val::Tensor(value), true, "a loop's bound"));
        let mut value = value.map_err(|error| error.at(expr.span))?;
        if self.build.dtype(value) != DType::I32 {
            value = self
                .build
                .check(CheckKind::Bounded { lo: i32::MIN.into(), hi: i32::MAX.into() }, value)?;
        }
        self.build.cast(value, DType::I32)
    }

    pub fn while_loop(&mut self, condition: &'p Expr, body: &'p Body) -> Result<()> {
        self.cite(body.span);
        let test = |this: &mut Self, _| {
            this.condition(condition).and_then(|val| this.tensor_of(&val, None))
        };
        let counter = self.build.int(DType::I32, 0)?;
        let holds = test(self, counter)?;
        self.repeat(body, holds, counter, |this, _| this.step(body), test)
    }

    /// Runs a body once, which must keep the types of what it assigns.
    fn step(&mut self, body: &'p Body) -> Result<()> {
        let names = self.mutables(&body.assigned);
        let before = self.snapshot(&names)?;
        let val = self.block(&body.block)?;
        self.discard(&val, body.block.tail.as_ref().map_or(body.span, |tail| tail.span))?;
        self.cite(body.span);
        let after = self.snapshot(&names)?;
        let variables =
            before.parts().into_iter().flatten().zip(after.parts().into_iter().flatten());
        for (name, (old, new)) in names.iter().zip(variables) {
            let mut pairs = old.tensors().into_iter().zip(new.tensors());
            if let Some((old, new)) = pairs.find(|&(old, new)| !self.look_alike(old, new)) {
                let [from, to] = [old, new].map(|value| self.build.function.ty(value).dtype);
                let start = match from == to {
                    true => format!("the full one, as in `zeros::<{to}>(x)`"),
                    false => format!("`as {to}`; a plain number is an `i32` or an `f64`"),
                };
                let (old, new) = (self.spell(old), self.spell(new));
                let fault = fault!("`{name}` is {old} before this loop's body, but {new} after it");
                let help = format!("what a loop assigns keeps its type: start with {start}");
                self.restore(&names, &before);
                return Err(fault.help(help).into());
            }
        }
        Ok(())
    }

    /// Takes steps while a condition holds: `holds` at first, and then what `test` gives.
    /// Both closures get a counter that starts at `counter`.
    fn repeat(
        &mut self,
        body: &'p Body,
        holds: Value,
        counter: Value,
        step: impl Fn(&mut Self, Value) -> Result<()>,
        test: impl Fn(&mut Self, Value) -> Result<Value>,
    ) -> Result<()> {
        let names = self.mutables(&body.assigned);
        let state = |this: &mut Self, holds: Value, counter: Value| {
            // An index that does not count must not keep the loop running.
            let mask = this.build.mask_of(holds)?;
            let running = mask.map_or(Ok(holds), |mask| this.build.binary(And, mask, holds))?;
            Ok(vec![
                this.build.reduce_to(ReduceOp::Or, running, &Shape::default())?,
                running,
                counter,
            ])
        };
        let first: Result<Vec<Value>> = state(self, holds, counter);
        self.carry(body, TripCount::While, &first?, |this, own| {
            let (running, counter) = (own[1], own[2]);
            let holds = if this.mapped(running).rank() == 0 {
                step(this, counter)?;
                test(this, counter)?
            } else {
                let before = this.snapshot(&names)?;
                this.masked(running, |this| step(this, counter))?;
                let pairs = this.snapshot(&names)?.tensors().into_iter().zip(before.tensors());
                let kept = pairs.map(|(new, old)| {
                    if new == old { Ok(old) } else { this.build.select(running, new, old) }
                });
                let after = before.with_tensors(&kept.collect::<Result<Vec<_>>>()?)?;
                this.restore(&names, &after);
                let holds = this.masked(running, |this| test(this, counter))?;
                this.build.binary(And, running, holds)?
            };
            let counter = this.build.with_int(Add, counter, 1)?;
            state(this, holds, counter)
        })
        .map(drop)
    }

    /// Gives variables the values that a loop carries, which reports then know by their names.
    fn hand_over(&mut self, names: &[&str], carried: &Val<'p>) {
        self.restore(names, carried);
        for (name, val) in names.iter().zip(carried.parts().into_iter().flatten()) {
            for value in val.tensors() {
                self.build.function.values[value.0 as usize].name = Some((*name).to_owned());
            }
        }
    }

    /// Emits a loop that carries `own`, then what the body assigns, and gives its outputs.
    /// `step` takes and gives the former.
    fn carry(
        &mut self,
        body: &'p Body,
        trip_count: TripCount,
        own: &[Value],
        step: impl Fn(&mut Self, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        self.check_control_depth()?;
        let names = self.mutables(&body.assigned);
        let variables = self.snapshot(&names)?;
        let mut carried = names.iter().zip(variables.parts().unwrap_or_default());
        if let Some((name, _)) = carried.find(|(_, val)| val.has_function()) {
            bail!("a loop cannot carry the function `{name}`, as calls are inlined");
        }
        let mut inputs = [own, &variables.tensors()].concat();
        let block = loop {
            let params = self.build.enter_with(&inputs)?;
            self.hand_over(&names, &variables.with_tensors(&params[own.len()..])?);
            let results =
                [step(self, &params[..own.len()])?, self.snapshot(&names)?.tensors()].concat();
            let results = results
                .iter()
                .zip(&params)
                .map(|(&result, &param)| self.build.broadcast(result, &self.build.shape(param)));
            let results = results.collect::<Result<_>>()?;
            let block = self.build.close(results);
            // A variable that comes to differ between mapped indices needs their axes from the start.
            let widened = inputs
                .iter()
                .zip(&block.results)
                .map(|(&input, &result)| self.build.broadcast(input, &self.mapped(result)));
            let widened: Vec<Value> = widened.collect::<Result<_>>()?;
            if std::mem::replace(&mut inputs, widened) == inputs {
                break block;
            }
        };
        let outputs = self.build.control(Op::Loop(trip_count), &inputs, vec![block])?;
        self.build.attributes_mut(outputs[0]).checkpoint =
            self.checkpoints.for_loop(Checkpoint::None);
        self.hand_over(&names, &variables.with_tensors(&outputs[own.len()..])?);
        Ok(outputs)
    }
}
