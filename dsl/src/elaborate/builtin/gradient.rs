//! `grad`, `vjp`, `jvp` and `stop_gradient`.

use super::{Args, Elaborator, Val};
use crate::diagnostic::{Diagnostic, Result, bail, fault};
use crate::syntax::ast::{Expr, ExprKind};
use axloom_ir::{Derivative, Direction, Op, Value};

/// A variable or a field as the program spells it; `None` for any other expression.
fn source_name(expr: &Expr) -> Option<String> {
    match &expr.kind {
        ExprKind::Variable(name) => Some(name.text.clone()),
        ExprKind::Field(base, field) => Some(format!("{}.{field}", source_name(base)?)),
        _ => None,
    }
}

impl<'p> Elaborator<'p> {
    pub(super) fn stop_gradient(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        self.expr(args.value()?)?.try_map(&mut |leaf| {
            let Some(value) = leaf.tensor() else { return Ok(leaf.clone()) };
            let stopped = self.build.copy(value)?;
            self.build.attributes_mut(stopped).stop = true;
            Ok(Val::Tensor(stopped))
        })
    }

    pub(super) fn grad(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let expr = args.value()?;
        let loss = self.tensor(expr)?;
        if !self.build.dtype(loss).is_float() || self.visible(loss).rank() > 0 {
            let fault = fault!(expr.span => "`grad` needs a loss that is a real float scalar, but this is {}", self.spell(loss));
            return Err(fault.help("reduce it to one real number, or use `vjp(y, dy, w)`").into());
        }
        let one = self.build.int(self.build.dtype(loss), 1)?;
        self.pull_back(args, &[(loss, one)])
    }

    pub(super) fn vjp(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let operands = self.operands(args, 2)?;
        let (y, dy) = (self.materialised(&operands[0])?, &operands[1]);
        if dy.parts().is_some() && !dy.is_built_like(&y) {
            bail!("`vjp` cannot pair {} with {}", self.describe(&y), self.describe(dy));
        }
        let mut seeds = Vec::new();
        for (y, dy) in y.leaves().into_iter().zip(dy.leaves().into_iter().cycle()) {
            let pair = self.meeting(&[y.clone(), dy.clone()])?;
            let dtypes = [self.build.dtype(pair[0]), self.build.dtype(pair[1])];
            if !dtypes[0].is_inexact() || dtypes[0].real() != dtypes[1].real() {
                bail!(
                    "`vjp` needs floats of one precision, but is given {} and {}",
                    self.describe(&y),
                    self.describe(&dy)
                );
            }
            self.build.shape(pair[0]).union(&self.build.shape(pair[1]))?;
            seeds.push((pair[0], pair[1]));
        }
        self.pull_back(args, &seeds)
    }

    /// The gradient for each of the remaining arguments. A seed is a value and its cotangent.
    fn pull_back(&mut self, args: &mut Args<'p>, seeds: &[(Value, Value)]) -> Result<Val<'p>> {
        let exprs = args.all(Args::value)?;
        let sources =
            Val::Tuple(exprs.iter().map(|expr| self.source(expr)).collect::<Result<_>>()?);
        let gradients = self.derivative(args, Direction::Reverse, seeds, &sources)?;
        for (expr, gradient) in exprs.iter().zip(gradients.parts().into_iter().flatten()) {
            let name = source_name(expr).unwrap_or_default();
            let warning =
                format!("the gradient for `{name}` is zero, since the loss does not depend on it");
            self.warn_if_zero(gradient, Diagnostic::warning(warning).at(expr.span));
        }
        match gradients {
            Val::Tuple(mut parts) if parts.len() == 1 => Ok(parts.remove(0)),
            several => Ok(several),
        }
    }

    pub(super) fn jvp(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.expr(args.value()?)?;
        let value = self.materialised(&value)?;
        if let Some(leaf) = self.first_exact(&value) {
            bail!(
                "only float and complex tensors have derivatives, but `jvp` is given {}",
                self.describe(&leaf)
            );
        }
        let (exprs, mut seeds) = (args.all(Args::value)?, Vec::new());
        let (pairs, rest) = exprs.as_chunks();
        if let [last] = rest {
            let fault = fault!(last.span => "this source of `jvp` has no direction");
            return Err(fault.help("give them in pairs, as in `jvp(y, w, dw)`").into());
        }
        for &[source, direction] in pairs {
            let (w, dw) = (self.source(source)?, self.expr(direction)?);
            seeds.extend(self.directions(&w, &dw).map_err(|error| error.at(direction.span))?);
        }
        // Each mapped index has a direction of its own, even where the value is the same for all.
        let mapped = self.frame.mapped.clone();
        let value = value.try_map(&mut |leaf| {
            let leaf = self.tensor_of(leaf, None)?;
            self.build.broadcast(leaf, &mapped).map(Val::Tensor)
        })?;
        let tangents = self.derivative(args, Direction::Forward, &seeds, &value)?;
        let names = axloom_ir::list(
            pairs.iter().filter_map(|[it, _]| Some(format!("`{}`", source_name(it)?))),
        );
        let warning =
            format!("this derivative is zero, since the value does not depend on {names}");
        self.warn_if_zero(&tangents, Diagnostic::warning(warning).at(args.span()));
        Ok(tangents)
    }

    /// Pairs each tensor of a source with its direction.
    fn directions(&mut self, w: &Val<'p>, dw: &Val<'p>) -> Result<Vec<(Value, Value)>> {
        if dw.parts().is_some() && !dw.is_built_like(w) {
            bail!("`jvp` cannot pair {} with {}", self.describe(w), self.describe(dw));
        }
        let pairs = w.tensors().into_iter().zip(dw.leaves().into_iter().cycle());
        let checked = pairs.map(|(w, dw)| {
            let dw = self.tensor_of(&dw, Some(self.build.dtype(w)))?;
            let [source, direction] = [w, dw].map(|value| self.build.ty(value));
            if source.dtype != direction.dtype || source.shape.union(&direction.shape)? != source.shape {
                let (w, dw) = (self.spell(w), self.spell(dw));
                bail!("a direction has the dtype of its source, and no other axes, but this is {dw} for {w}");
            }
            Ok((w, dw))
        });
        checked.collect()
    }

    /// Appends a derivative from some seeds to `wanted`. A seed is a value and its tangent or cotangent.
    fn derivative(
        &mut self,
        args: &Args<'p>,
        direction: Direction,
        seeds: &[(Value, Value)],
        wanted: &Val<'p>,
    ) -> Result<Val<'p>> {
        let (seeded, seeds): (Vec<Value>, Vec<Value>) = seeds.iter().copied().unzip();
        let op = Op::Derivative(Derivative { direction, seeds: seeds.len(), span: args.span() });
        let outputs = self.build.emit_all(op, &[seeded, seeds, wanted.tensors()].concat())?;
        self.build.stand_ins += outputs.len();
        wanted.with_tensors(&outputs)
    }

    fn warn_if_zero(&mut self, derivative: &Val<'p>, warning: Diagnostic) {
        if self.sized() {
            self.derivatives.push((derivative.tensors(), warning));
        }
    }

    /// The first part of a value that is no float or complex tensor.
    fn first_exact(&self, val: &Val<'p>) -> Option<Val<'p>> {
        let is_inexact =
            |leaf: &Val| leaf.tensor().is_some_and(|it| self.build.dtype(it).is_inexact());
        val.leaves().into_iter().find(|leaf| !is_inexact(leaf))
    }

    fn source(&mut self, expr: &'p Expr) -> Result<Val<'p>> {
        let Some(name) = source_name(expr) else {
            let fault =
                fault!(expr.span => "the source of a gradient must be a variable or a field");
            return Err(fault.help("name it with `let` before the loss uses it").into());
        };
        let val = self.expr(expr)?;
        match self.first_exact(&val) {
            Some(leaf) => {
                bail!(expr.span => "only float and complex tensors have gradients, but `{name}` holds {}", self.describe(&leaf))
            }
            None => Ok(val),
        }
    }
}
