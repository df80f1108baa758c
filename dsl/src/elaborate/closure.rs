//! Functions as values: closures, and helpers that are passed by name. Each call is inlined.

use super::call::Given;
use super::frame::Frame;
use super::generic::Renaming;
use super::value::Val;
use super::{Elaborator, builtin};
use crate::Span;
use crate::diagnostic::{Result, bail};
use crate::syntax::ast::{Arg, Call, Closure, FnDef};
use std::fmt;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum Code<'p> {
    Helper(&'p FnDef),
    Closure(&'p Closure, Span),
}

#[derive(Clone)]
pub struct Function<'p> {
    code: Code<'p>,
    /// That of the place where it was written, as it was then.
    frame: Rc<Frame<'p>>,
    /// How the axes have been renamed on its way from there.
    renamings: Vec<Renaming>,
}

impl<'p> Function<'p> {
    pub fn span(&self) -> Span {
        match self.code {
            Code::Helper(helper) => helper.name.span,
            Code::Closure(_, span) => span,
        }
    }

    /// The same function, for code with other names for the axes.
    pub fn across(&self, renaming: &Renaming) -> Val<'p> {
        let mut function = self.clone();
        function.renamings.push(renaming.clone());
        Val::Function(Rc::new(function))
    }
}

impl fmt::Display for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Code::Helper(helper) => write!(f, "the function `{}`", helper.name),
            Code::Closure(..) => f.write_str("a closure"),
        }
    }
}

impl<'p> Elaborator<'p> {
    pub fn function_value(&mut self, code: Code<'p>) -> Val<'p> {
        self.steps += self.frame.variables.len();
        let frame = Rc::new(self.frame.captured());
        Val::Function(Rc::new(Function { code, frame, renamings: Vec::new() }))
    }

    pub fn call_value(&mut self, function: &Function<'p>, call: &'p Call) -> Result<Val<'p>> {
        self.check_call_depth(&call.name)?;
        let mut frame = Frame::clone(&function.frame);
        self.steps += frame.variables.len() + function.renamings.len();
        (frame.level, frame.around) = (self.frame.level + 1, self.frame.around.clone());
        let mut result = match function.code {
            Code::Helper(helper) => {
                let mut invocation = self.invocation(helper, call)?;
                self.take_back(function, &mut invocation.args)?;
                // Its errors are those of this call, and not of the place where it was named.
                let outer = std::mem::replace(&mut self.frame, frame);
                let result = self.invoke(&invocation);
                self.frame = outer;
                result?
            }
            Code::Closure(closure, span) => {
                let mut args = self.closure_arguments(closure, span, call)?;
                self.take_back(function, &mut args)?;
                (frame.call, frame.is_closure) = (Some(call.name.span), true);
                self.in_frame(frame, |this| this.run_closure(closure, &args))?
            }
        };
        for renaming in &function.renamings {
            result = self.with_axes_renamed(&result, renaming)?;
        }
        Ok(result)
    }

    fn closure_arguments(
        &mut self,
        closure: &Closure,
        written: Span,
        call: &'p Call,
    ) -> Result<Vec<(Given<'p>, Span)>> {
        let (name, wanted) = (&call.name, closure.params.len());
        if call.args.len() != wanted {
            let site = self.map.site(written);
            bail!(name.span => "`{name}` is the closure at {site}, which takes {wanted} arguments, but is given {}", call.args.len());
        } else if let Some(dtype) = call.generics.first() {
            bail!(dtype.span => "a closure takes no dtypes");
        }
        let values = call.args.iter().map(|arg| match arg {
            Arg::Plain(expr) => Ok((Given::Value(self.expr(expr)?), expr.span)),
            _ => Err(builtin::misplaced(arg, "a plain argument")),
        });
        values.collect()
    }

    /// Gives arguments the names that their axes have where the function was written.
    fn take_back(&mut self, function: &Function<'p>, args: &mut [(Given<'p>, Span)]) -> Result<()> {
        for renaming in function.renamings.iter().rev() {
            let back = Renaming::from_iter(renaming.iter().cloned().map(|(from, to)| (to, from)));
            for (given, span) in &mut *args {
                match given {
                    Given::Value(val) => {
                        *val = self.with_axes_renamed(val, &back).map_err(|it| it.at(*span))?
                    }
                    Given::Axis(axis) => {
                        *axis = back
                            .iter()
                            .find(|(from, _)| from == axis)
                            .map_or(&*axis, |it| &it.1)
                            .clone();
                    }
                }
            }
        }
        Ok(())
    }

    fn run_closure(&mut self, closure: &'p Closure, args: &[(Given<'p>, Span)]) -> Result<Val<'p>> {
        for ((pattern, ty), (given, span)) in closure.params.iter().zip(args) {
            let Given::Value(val) = given else { continue };
            let val = match ty {
                Some(ty) => self.check_type(ty, true).and_then(|()| self.conform(val, ty, false)),
                None => Ok(val.clone()),
            };
            val.and_then(|val| self.destructure(pattern, &val)).map_err(|error| error.at(*span))?;
        }
        self.expr(&closure.body)
    }
}
