//! Expressions and blocks.

use super::Elaborator;
use super::closure::Code;
use super::structs::field_position;
use super::value::Val;
use crate::diagnostic::{Error, Result, bail, fault};
use crate::limits;
use crate::statics::Static;
use crate::syntax::ast::*;
use axloom_core::{DType, Elementwise};

impl<'p> Elaborator<'p> {
    pub fn expr(&mut self, expr: &'p Expr) -> Result<Val<'p>> {
        if self.depth >= limits::EXPRESSION_DEPTH {
            bail!(expr.span => "expressions and calls are nested deeper than the limit of {}", self.depth);
        }
        let site = self.build.site.clone();
        self.cite(expr.span);
        self.depth += 1;
        let result = self.evaluate(expr);
        self.depth -= 1;
        self.build.site = site;
        result.and_then(|val| self.counted(val)).map_err(|error| error.at(expr.span))
    }

    /// Counts a value towards the limit on work.
    fn counted(&mut self, val: Val<'p>) -> Result<Val<'p>> {
        self.steps += val.weight();
        if self.steps > limits::EXPRESSIONS {
            let fault =
                fault!("the program expands past the limit of {} expressions", limits::EXPRESSIONS);
            return Err(fault.help("helpers are inlined, while a `for` loop stays a loop").into());
        }
        Ok(val)
    }

    fn evaluate(&mut self, expr: &'p Expr) -> Result<Val<'p>> {
        match &expr.kind {
            ExprKind::Literal(value, dtype) => self.literal(*value, *dtype),
            ExprKind::Variable(name) => self.lookup(name),
            ExprKind::Unary(operator, operand) => self
                .expr(operand)
                .and_then(|operand| self.elementwise(operator.op, operator.symbol, &[operand])),
            ExprKind::Chain(first, rest) => self.chain(first, rest),
            ExprKind::Cast(operand, dtype) => self.cast(operand, dtype),
            ExprKind::Call(call) => self.call(call).and_then(|val| self.keeping_mesh_sizes(val)),
            ExprKind::Index(table, subscripts) => {
                self.index(table, subscripts).and_then(|val| self.keeping_mesh_sizes(val))
            }
            ExprKind::Field(base, name) => self.field(base, name),
            ExprKind::Tuple(parts) => self.tuple(parts),
            ExprKind::List(_) => {
                let help = "write `let w: f32[x] = [1, 2];`, or for tensors `stack(a, b, …, x)`";
                Err(fault!("a table stands only after a `let` or a `const` that gives its type")
                    .help(help)
                    .into())
            }
            ExprKind::Struct(literal) => self.struct_literal(literal),
            ExprKind::If(branch) => self.branch(branch),
            ExprKind::Block(block) => self.block(block),
            ExprKind::Closure(closure) => {
                Ok(self.function_value(Code::Closure(closure, expr.span)))
            }
            ExprKind::Output(output) => self.output(output).map(|()| Val::Tuple(Vec::new())),
        }
    }

    fn literal(&mut self, value: Static, dtype: Option<DType>) -> Result<Val<'p>> {
        if dtype.is_none() {
            return Ok(Val::Static(value));
        }
        self.tensor_of(&Val::Static(value), dtype).map(Val::Tensor)
    }

    fn chain(
        &mut self,
        first: &'p Expr,
        rest: &'p [(Operator, crate::Span, Expr)],
    ) -> Result<Val<'p>> {
        let mut left = self.expr(first)?;
        for (operator, span, right) in rest {
            let right = self.expr(right)?;
            self.cite(*span);
            let truncates = match (&left, &right) {
                (Val::Static(Static::Int(a, _)), Val::Static(Static::Int(b, _))) => {
                    operator.op == Elementwise::Div && a.checked_rem(*b) != Some(0)
                }
                _ => false,
            };
            left = self.operate(*operator, left, right).map_err(|error| error.at(*span))?;
            if let (true, Val::Static(Static::Int(_, division))) = (truncates, &mut left) {
                *division = Some(*span);
            }
        }
        Ok(left)
    }

    fn cast(&mut self, operand: &'p Expr, dtype: &Name) -> Result<Val<'p>> {
        let (span, operand, dtype) = (operand.span, self.expr(operand)?, self.dtype(dtype)?);
        if dtype.is_inexact() && self.sized() {
            let integers =
                operand.tensors().into_iter().filter(|&it| self.build.dtype(it).is_integer());
            self.integer_casts.extend(integers.map(|value| (value, span)));
        }
        self.elementwise(Elementwise::Cast(dtype), &format!("as {dtype}"), &[operand])
    }

    fn field(&mut self, base: &'p Expr, name: &Name) -> Result<Val<'p>> {
        let mut base = self.expr(base)?;
        self.field_of(&mut base, name).cloned()
    }

    pub fn field_of<'v>(&self, val: &'v mut Val<'p>, name: &Name) -> Result<&'v mut Val<'p>> {
        let fault = fault!(name.span => "{} has no field `{name}`", self.describe(val));
        match val {
            Val::Struct(def, fields) => {
                field_position(def, name).map(|position| &mut fields[position])
            }
            Val::Tuple(parts) => name
                .text
                .parse()
                .ok()
                .and_then(|position: usize| parts.get_mut(position))
                .ok_or(fault.into()),
            _ => Err(match name.text.as_str() {
                "T" => fault.help("axes have no order, so nothing needs to be transposed"),
                "real" | "imag" => fault.help(format!("write `{name}(t)`")),
                "shape" | "size" => fault.help("write `size(t, x)`"),
                _ => fault,
            }
            .into()),
        }
    }

    fn tuple(&mut self, parts: &'p [Expr]) -> Result<Val<'p>> {
        let tuple = Val::Tuple(parts.iter().map(|part| self.expr(part)).collect::<Result<_>>()?);
        if tuple.weight() > limits::TUPLE_PARTS {
            bail!(
                "this tuple is over the limit of {} parts, nested ones included",
                limits::TUPLE_PARTS
            );
        }
        Ok(tuple)
    }

    pub fn block(&mut self, block: &'p Block) -> Result<Val<'p>> {
        let sizes = self.frame.sizes.clone();
        let result = self.scope(block);
        self.frame.sizes = sizes;
        result
    }

    /// A block whose `axis` statements outlast it, as those of a function's body do.
    pub fn scope(&mut self, block: &'p Block) -> Result<Val<'p>> {
        let declared = self.frame.declared.len();
        let result = block.statements.iter().try_for_each(|statement| self.recovering(statement));
        let result = result.and_then(|()| {
            block.tail.as_ref().map_or(Ok(Val::Tuple(Vec::new())), |tail| self.expr(tail))
        });
        self.frame.forget(declared);
        result
    }

    /// Runs a statement. While checking, an error in it does not hide those of the next ones.
    fn recovering(&mut self, statement: &'p Statement) -> Result<()> {
        let (open, mask, declared) =
            (self.build.open.len(), self.build.mask, self.frame.declared.len());
        match self.statement(statement) {
            Err(error) if self.recovers => self.report(error),
            result => return result,
        }
        self.build.open.truncate(open);
        self.build.mask = mask;
        self.frame.forget(declared);
        if let Statement::Let { pattern, .. } = statement {
            self.poison(pattern);
        }
        if self.exhausted() || self.build.is_full() { Err(Error::default()) } else { Ok(()) }
    }

    fn poison(&mut self, pattern: &'p Pattern) {
        match pattern {
            Pattern::Variable { name, mutable } => self.frame.declare(name, None, *mutable),
            Pattern::Tuple(parts, _) => parts.iter().for_each(|part| self.poison(part)),
        }
    }

    fn statement(&mut self, statement: &'p Statement) -> Result<()> {
        match statement {
            Statement::Let { pattern, ty, value } => {
                self.define(pattern, ty.as_ref(), value).map_err(|error| error.at(value.span))
            }
            Statement::Assign { place, operator, span, value } => {
                let val = self.expr(value)?;
                self.cite(*span);
                self.assign(place, *operator, val).map_err(|error| error.at(*span))
            }
            Statement::Axis { name, size } => self.declare_axis(name, size),
            Statement::For(each) => self.for_loop(each).map_err(|error| error.at(each.body.span)),
            Statement::While { condition, body } => {
                self.while_loop(condition, body).map_err(|error| error.at(body.span))
            }
            Statement::Expr(expr) => self.expr(expr).and_then(|val| self.discard(&val, expr.span)),
        }
    }

    /// A value that is thrown away is a mistake, as only output statements have effects.
    pub fn discard(&self, val: &Val, span: crate::Span) -> Result<()> {
        if val.leaves().is_empty() {
            return Ok(());
        }
        let fault = fault!(span => "this value, {}, is thrown away", self.describe(val));
        Err(fault.help("keep it with `let` or `=`; a function's result has no `;` after it").into())
    }
}
