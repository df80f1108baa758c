//! Parses expressions, with Rust's precedence.

use super::ast::*;
use super::hints::{SLICE_HINT, index_hint, name_hint};
use super::lexer::Kind;
use super::parser::Parser;
use crate::diagnostic::{Error, Result, fault};
use crate::limits;
use crate::statics::Static;
use axloom_core::Elementwise::{self, *};

const COMPARISON: u8 = 3;

/// `>` and `>=` are `<` and `<=` of their operands the other way round.
const BINARY: [(&str, Elementwise, u8); 18] = [
    ("||", Or, 1),
    ("&&", And, 2),
    ("==", Eq, COMPARISON),
    ("!=", Ne, COMPARISON),
    ("<", Lt, COMPARISON),
    ("<=", Le, COMPARISON),
    (">", Lt, COMPARISON),
    (">=", Le, COMPARISON),
    ("|", Or, 4),
    ("^", Xor, 5),
    ("&", And, 6),
    ("<<", Shl, 7),
    (">>", Shr, 7),
    ("+", Add, 8),
    ("-", Sub, 8),
    ("*", Mul, 9),
    ("/", Div, 9),
    ("%", Rem, 9),
];

/// The operator with this symbol, and how tightly it binds.
pub fn binary_operator(symbol: &str) -> Option<(Operator, u8)> {
    let &(symbol, op, precedence) = BINARY.iter().find(|(known, ..)| *known == symbol)?;
    Some((Operator { symbol, op }, precedence))
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.chain(0)
    }

    /// An operand, and the operators that bind more tightly than `floor`.
    fn chain(&mut self, floor: u8) -> Result<Expr> {
        self.nested(|parser| {
            let first = parser.cast()?;
            let (mut rest, mut last) = (Vec::new(), 0);
            while let Some((operator, precedence)) = binary_operator(parser.peek().text)
                && precedence > floor
            {
                let span = parser.take().span;
                if precedence == COMPARISON && last == COMPARISON {
                    let fault = fault!(span => "comparisons cannot be chained");
                    return Err(fault
                        .help("write `a < b && b < c`, and a dtype as `zeros::<f32>(x)`")
                        .into());
                }
                rest.push((operator, span, parser.chain(precedence)?));
                last = precedence;
            }
            let span = parser.since(first.span);
            Ok(if rest.is_empty() {
                first
            } else {
                Expr { kind: ExprKind::Chain(Box::new(first), rest), span }
            })
        })
    }

    fn cast(&mut self) -> Result<Expr> {
        let deepest = std::mem::replace(&mut self.deepest, self.depth);
        let mut value = self.unary()?;
        while self.eat("as") {
            let dtype = self.label("a dtype")?;
            value = self.wrapped(value, |value| ExprKind::Cast(value, dtype))?;
        }
        self.deepest = self.deepest.max(deepest);
        Ok(value)
    }

    /// Puts what has been read under a new node, which makes all of it deeper.
    fn wrapped(&mut self, inner: Expr, outer: impl FnOnce(Box<Expr>) -> ExprKind) -> Result<Expr> {
        self.reach(self.deepest + 1)?;
        Ok(Expr { span: self.since(inner.span), kind: outer(Box::new(inner)) })
    }

    fn unary(&mut self) -> Result<Expr> {
        let operator = match self.peek().text {
            "-" => Operator { symbol: "-", op: Neg },
            "!" => Operator { symbol: "!", op: Not },
            _ => return self.postfix(),
        };
        let start = self.take().span;
        let operand = self.nested(Self::unary)?;
        let kind = match operand.kind {
            // The least integer of a type is a literal, though its magnitude does not fit.
            ExprKind::Literal(Static::Int(value, _), Some(dtype))
                if operator.op == Neg && dtype.is_integer() =>
            {
                ExprKind::Literal(Static::Int(-value, None), Some(dtype))
            }
            _ => ExprKind::Unary(operator, Box::new(operand)),
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn postfix(&mut self) -> Result<Expr> {
        let mut value = self.primary()?;
        loop {
            value = if self.sees("[") {
                let subscripts = self.list("[", Self::subscript)?;
                self.wrapped(value, |value| ExprKind::Index(value, subscripts))?
            } else if self.eat(".") {
                let numbered = matches!(self.peek().kind, Kind::Number(..));
                let field = if numbered { self.take() } else { self.label("a field's name")? };
                if self.sees("(") {
                    return Err(method_call(&value, &field));
                }
                self.wrapped(value, |value| ExprKind::Field(value, field))?
            } else {
                return Ok(value);
            };
        }
    }

    pub fn primary(&mut self) -> Result<Expr> {
        let start = self.peek().span;
        let kind = if let Kind::Number(value, dtype) = self.peek().kind {
            self.at += 1;
            ExprKind::Literal(value, dtype)
        } else if self.sees("true") || self.sees("false") {
            ExprKind::Literal(Static::Bool(self.take().text == "true"), None)
        } else if self.sees("(") {
            let tuple = |parts, span| Expr { kind: ExprKind::Tuple(parts), span };
            self.parenthesised(Self::expression, tuple)?.kind
        } else if self.sees("[") {
            ExprKind::List(self.list_of(limits::TABLE_ELEMENTS, "[", Self::expression)?)
        } else if self.sees("{") {
            ExprKind::Block(self.block()?)
        } else if self.sees("|")
            || self.sees("||")
            || (self.ahead(1).text == "|" && self.eat("move"))
        {
            ExprKind::Closure(Box::new(self.closure()?))
        } else if self.sees_name() && self.ahead(1).text == "!" && self.ahead(2).text == "(" {
            ExprKind::Output(Box::new(self.output()?))
        } else if self.eat("if") {
            let condition = self.condition()?;
            let (sides, assigned) =
                self.assigning(|parser| Ok([parser.block()?, parser.otherwise()?]))?;
            ExprKind::If(Box::new(If { condition, sides, assigned }))
        } else {
            let name = self.name("an expression")?;
            if self.sees("(") || self.sees("::") {
                ExprKind::Call(Box::new(self.call(name)?))
            } else if self.sees("{") && !self.before_block {
                ExprKind::Struct(Box::new(self.struct_literal(name)?))
            } else {
                ExprKind::Variable(name)
            }
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn closure(&mut self) -> Result<Closure> {
        let mut params = Vec::new();
        if self.take().text == "|" {
            while !self.sees("|") && params.len() < limits::LIST_ITEMS {
                params.push((self.pattern()?, self.eat(":").then(|| self.ty()).transpose()?));
                if !self.eat(",") {
                    break;
                }
            }
            self.expect("|")?;
        }
        Ok(Closure { params, body: self.expression()? })
    }

    fn otherwise(&mut self) -> Result<Block> {
        let tail = match self.eat("else") {
            true if !self.sees("if") => return self.block(),
            true => Some(Box::new(self.nested(Self::primary)?)),
            false => None,
        };
        let span = tail.as_ref().map_or(self.tokens[self.at - 1].span, |tail| tail.span);
        Ok(Block { statements: Vec::new(), tail, span })
    }

    fn call(&mut self, name: Name) -> Result<Call> {
        let generics = if self.eat("::") { self.generics(true)? } else { Vec::new() };
        let args = self.list("(", Self::argument)?;
        let sources = [("grad", 1, 1), ("vjp", 2, 1), ("jvp", 1, 2)];
        if let Some((_, first, step)) = sources.into_iter().find(|it| it.0 == name.text) {
            for arg in args.iter().skip(first).step_by(step) {
                if let Arg::Plain(source) = arg {
                    self.sources.extend(source.roots().into_iter().map(|root| root.text.clone()));
                }
            }
        }
        Ok(Call { name, generics, args })
    }

    fn argument(&mut self) -> Result<Arg> {
        if matches!(self.ahead(1).text, "=" | "@") {
            let axis = self.name("an axis name")?;
            return Ok(match self.take().text.as_str() {
                "=" => Arg::Named(axis, self.expression()?),
                _ => Arg::Placed(axis, self.placement()?),
            });
        }
        let value = self.expression()?;
        Ok(if self.eat("->") { Arg::Arrow(value, self.expression()?) } else { Arg::Plain(value) })
    }

    fn subscript(&mut self) -> Result<Subscript> {
        if self.ahead(1).text != "=" {
            let fault =
                fault!(self.peek().span => "axes have no order, so an index must name its axis");
            let indexed = self.tokens[self.at.saturating_sub(2)].text;
            return Err(fault
                .help(index_hint([indexed, self.peek().text, self.ahead(1).text]))
                .into());
        }
        let axis = self.name("an axis name")?;
        self.at += 1;
        let from =
            (!self.sees("..") && !self.sees("..=")).then(|| self.expression()).transpose()?;
        let inclusive = self.eat("..=");
        let is_slice = inclusive || self.eat("..");
        let selection = match from {
            Some(_) if !is_slice && self.sees(":") => {
                return Err(self.unexpected("`..`").map(|fault| fault.help(SLICE_HINT)));
            }
            Some(point) if !is_slice => Selection::Point(point),
            from => {
                let open = !inclusive && (self.at_end() || self.sees(",") || self.sees(";"));
                let to = (!open).then(|| self.expression()).transpose()?;
                let step = self.eat(";").then(|| self.expression()).transpose()?;
                Selection::Slice(Box::new(Slice { from, to, inclusive, step }))
            }
        };
        Ok(Subscript { span: self.since(axis.span), axis, selection })
    }

    fn struct_literal(&mut self, name: Name) -> Result<StructLiteral> {
        let mut literal = StructLiteral { name, fields: Vec::new(), rest: None };
        self.list("{", |parser| {
            if literal.rest.is_some() {
                return Err(parser.unexpected("`}`"));
            } else if parser.eat("..") {
                literal.rest = Some(parser.expression()?);
            } else {
                let field = parser.label("a field's name")?;
                let itself = Expr { kind: ExprKind::Variable(field.clone()), span: field.span };
                literal
                    .fields
                    .push((field, if parser.eat(":") { parser.expression()? } else { itself }));
            }
            Ok(())
        })?;
        Ok(literal)
    }
}

fn method_call(receiver: &Expr, method: &Name) -> Error {
    let prefix = receiver.roots().first().and_then(|root| name_hint(&root.text));
    let help = match name_hint(&method.text).or(prefix) {
        Some(hint) => hint.to_owned(),
        None => format!("write a call of a function, as in `{method}(t, …)`"),
    };
    fault!(method.span => "there are no methods or modules").help(help).into()
}
