//! `#[vjp(back)]`. A rule is elaborated only when a gradient reaches its call, as it may call its own helper.

use super::Elaborator;
use super::call::{Given, Invocation};
use super::frame::Frame;
use super::value::Val;
use crate::diagnostic::{Error, Result, bail, fault};
use crate::syntax::ast::{FnDef, Name, ParamKind};
use axloom_ir::{self as ir, Builder, Op, Value};

/// A rule that takes a gradient through its own helper would never end.
const MOST_OPEN_RULES: usize = 16;

/// A call of a helper that has a rule.
#[derive(Clone)]
pub struct RuledCall<'p> {
    function: &'p FnDef,
    frame: Frame<'p>,
    /// A tuple, with a part for each parameter but the `axis` ones.
    params: Val<'p>,
    result: Val<'p>,
}

impl<'p> Elaborator<'p> {
    pub fn check_rule_name(&self, function: &FnDef) -> Result<()> {
        let (helper, Some(name)) = (&function.name, &function.attributes.rule) else {
            return Ok(());
        };
        if let Some(param) =
            function.params.iter().find(|it| matches!(it.kind, ParamKind::Function))
        {
            let fault = fault!(param.name.span => "`{helper}` has a `#[vjp]`, so it cannot take a function");
            return Err(fault
                .note("the rule could give no gradient for what a closure captures")
                .into());
        }
        let Some(rule) = self.module.functions.get(&name.text) else {
            let fault = fault!(name.span => "there is no function `{name}`");
            return Err(fault.suggest(&name.text, self.module.functions.names()).into());
        };
        let (wanted, found) = (function.params.len() + 2, rule.params.len());
        if wanted != found {
            let fault = fault!(rule.name.span => "`{name}` takes {found} arguments, but as the rule of `{helper}` it is given {wanted}");
            return Err(fault
                .note("those are the helper's own, its result, and the result's cotangent")
                .into());
        }
        Ok(())
    }

    /// Gives the result of the current function, whose gradient then comes from its rule, if it has one.
    pub fn apply_rule(
        &mut self,
        function: &'p FnDef,
        params: &[Val<'p>],
        result: Val<'p>,
    ) -> Result<Val<'p>> {
        if function.attributes.rule.is_none() || result.tensors().is_empty() {
            return Ok(result);
        }
        let frame =
            Frame { variables: Default::default(), declared: Vec::new(), ..self.frame.clone() };
        let call = RuledCall { function, frame, params: Val::Tuple(params.to_vec()), result };
        if !self.sized() {
            self.unless_recursive(|this| this.cotangents(&call, &call.result))?;
            return Ok(call.result);
        }
        let mut inputs = call.params.tensors();
        let rule = ir::Rule {
            helper: function.name.text.clone(),
            call: self.ruled_calls.len(),
            arguments: inputs.len(),
        };
        for value in call.result.tensors() {
            // A rule need not be linear, so each mapped index needs a cotangent of its own.
            let value = self.build.broadcast(value, &self.frame.around)?;
            let stopped = self.build.copy(value)?;
            self.build.attributes_mut(stopped).stop = true;
            inputs.push(stopped);
        }
        let result = call.result.with_tensors(&self.build.emit_all(Op::Rule(rule), &inputs)?);
        self.ruled_calls.push(call);
        result
    }

    /// Calls a rule, in its helper's frame. It gives a cotangent for each tensor among the arguments,
    /// which is the tensor itself where that is no float.
    fn cotangents(&mut self, call: &RuledCall<'p>, seed: &Val<'p>) -> Result<Vec<Value>> {
        let (function, params) = (call.function, call.params.parts().unwrap_or_default());
        let name = function.attributes.rule.as_ref().ok_or_else(Error::default)?;
        let rule = self.helper(name).filter(|it| !self.unsound.contains(&it.name.span));
        let rule = rule.ok_or_else(Error::default)?;
        let mut values = params.iter().cloned().map(Given::Value);
        let given = function.params.iter().filter_map(|param| match param.kind {
            ParamKind::Axis => Some(Given::Axis(param.name.axis())),
            _ => values.next(),
        });
        let given = given.chain([&call.result, seed].map(|val| Given::Value(val.clone())));
        let spans = rule.params.iter().map(|param| param.name.span);
        let dtypes =
            rule.generics.iter().map(|it| self.frame.dtypes.get(it.text.as_str()).copied());
        let invocation = Invocation {
            function: rule,
            name: name.clone(),
            dtypes: dtypes.collect(),
            args: given.zip(spans).collect(),
        };
        let found =
            self.invoke(&invocation).and_then(|found| self.paired_with(params, &found, name));
        found.map_err(|error| {
            let note = format!("in `{name}`, the rule of `{}`", function.name);
            error.at(rule.result.span()).map(|fault| fault.in_call(note))
        })
    }

    fn paired_with(
        &mut self,
        params: &[Val<'p>],
        found: &Val<'p>,
        rule: &Name,
    ) -> Result<Vec<Value>> {
        let has_cotangent = |this: &Self, param: &Val| {
            matches!(param, Val::Struct(..))
                || param.tensors().iter().any(|&it| this.build.dtype(it).is_inexact())
        };
        let wanted = params.iter().filter(|param| has_cotangent(self, param)).count();
        let parts = match found {
            Val::Tuple(parts) if wanted != 1 => &parts[..],
            _ => std::slice::from_ref(found),
        };
        if parts.len() != wanted {
            let fault = fault!(
                "`{rule}` must give {wanted} cotangents, but gives {}",
                self.describe(found)
            );
            return Err(fault
                .note("each parameter that is a float tensor or a struct has one")
                .into());
        }
        let (mut parts, mut cotangents) = (parts.iter(), Vec::new());
        for param in params {
            let part =
                if has_cotangent(self, param) { parts.next().unwrap_or(param) } else { param };
            let clash = |this: &Self, part: &Val, param: &Val| {
                fault!(
                    "`{rule}` gives {} as the cotangent of {}",
                    this.describe(part),
                    this.describe(param)
                )
            };
            if !part.is_built_like(param) {
                return Err(clash(self, part, param).into());
            }
            for (part, param) in part.leaves().into_iter().zip(param.leaves()) {
                let Some(value) = param.tensor() else { continue };
                if !self.build.dtype(value).is_inexact() {
                    cotangents.push(value);
                    continue;
                }
                let cotangent = self.tensor_of(&part, Some(self.build.dtype(value)))?;
                let cotangent = self.build.broadcast(cotangent, &self.visible(value))?;
                if !self.look_alike(cotangent, value) {
                    return Err(clash(self, &part, &param).into());
                }
                let cotangent = self.build.broadcast(cotangent, &self.frame.around)?;
                cotangents.push(self.build.masked(cotangent)?);
            }
        }
        Ok(cotangents)
    }
}

impl ir::Rules for Elaborator<'_> {
    fn pull_back(
        &mut self,
        build: &mut Builder,
        rule: &ir::Rule,
        values: [&[Value]; 3],
    ) -> Result<Vec<Value>> {
        if self.open_rules == MOST_OPEN_RULES {
            bail!(
                "the rule of `{}` takes gradients through rules, deeper than the limit of {MOST_OPEN_RULES}",
                rule.helper
            );
        }
        let ([arguments, results, seeds], old) = (values, &self.ruled_calls[rule.call]);
        let (params, result) =
            (old.params.with_tensors(arguments)?, old.result.with_tensors(results)?);
        let call = RuledCall { params, result, ..old.clone() };
        let (seed, casts) = (call.result.with_tensors(seeds)?, self.integer_casts.len());
        let open = std::mem::replace(&mut build.open, vec![ir::Block::default()]);
        std::mem::swap(&mut self.build, build);
        let frame = std::mem::replace(&mut self.frame, call.frame.clone());
        let cotangents = self.cotangents(&call, &seed);
        self.frame = frame;
        std::mem::swap(&mut self.build, build);
        self.integer_casts.truncate(casts);
        let block = build.close(cotangents?);
        self.open_rules += 1;
        let block = ir::expand_block(build, block, self)?;
        self.open_rules -= 1;
        build.open = open;
        build.nodes().extend(block.nodes);
        Ok(block.results)
    }
}
