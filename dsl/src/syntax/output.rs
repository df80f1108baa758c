//! Parses `println!`, `assert!` and `emit!`, and their format strings.

use super::ast::{Expr, ExprKind, Message, Name, Output, Type};
use super::lexer::{Kind, starts_word, word_length};
use super::parser::Parser;
use crate::Span;
use crate::diagnostic::{Result, bail, fault};
use axloom_core::plan::{Piece, Style};

/// No float has more digits than this after its point.
const MOST_DIGITS: usize = 1074;

impl Parser<'_> {
    pub fn output(&mut self) -> Result<Output> {
        let name = self.take();
        self.at += 1;
        match name.text.as_str() {
            "println" => self.within("(", |parser| parser.message(&name).map(Output::Print)),
            "assert" => self.within("(", |parser| {
                let condition = parser.expression()?;
                if !parser.at_end() {
                    parser.expect(",")?;
                }
                Ok(Output::Assert(condition, parser.message(&name)?))
            }),
            "emit" => self.list("(", Self::emitted).map(Output::Emit),
            _ => {
                let fault = fault!(name.span => "there is no `{name}!`");
                Err(fault.note("a program has `println!`, `assert!` and `emit!`").into())
            }
        }
    }

    fn emitted(&mut self) -> Result<(Name, Option<Type>, Expr)> {
        let help = "write `emit!(u = value)`";
        let name = self.label("a name for the value").map_err(|it| it.map(|it| it.help(help)))?;
        let ty = self.eat(":").then(|| self.ty()).transpose()?;
        if self.at_end() || self.sees(",") {
            return Ok((name.clone(), ty, variable(name)));
        }
        self.expect("=").map_err(|error| error.map(|fault| fault.help(help)))?;
        Ok((name, ty, self.expression()?))
    }

    /// A format string and its arguments, or nothing.
    fn message(&mut self, statement: &Name) -> Result<Message> {
        let mut arguments = Arguments { span: self.peek().span, all: Vec::new(), next: 0 };
        let text = match &self.peek().kind {
            Kind::Text(text) => text,
            _ if self.at_end() => return Ok(Message { pieces: Vec::new(), values: Vec::new() }),
            _ => {
                let fault = fault!(arguments.span => "`{statement}!` needs a format string here");
                return Err(fault.help("write `\"{}\"` before a value").into());
            }
        };
        self.at += 1;
        while self.eat(",") && !self.at_end() {
            let name = (self.ahead(1).text == "=").then(|| self.label("a name")).transpose()?;
            self.at += usize::from(name.is_some());
            let (name, value) = (name.map(|it| it.text), self.expression()?);
            arguments.all.push(Argument { name, value, is_used: false });
        }
        let pieces = arguments.pieces(text).map_err(|error| {
            error.map(|fault| {
                fault.at(arguments.span).note(format!("in the format of `{statement}!`"))
            })
        })?;
        if let Some(unused) = arguments.all.iter().find(|argument| !argument.is_used) {
            bail!(unused.value.span => "the format of `{statement}!` has no `{{}}` for this value");
        }
        Ok(Message { pieces, values: arguments.all.into_iter().map(|it| it.value).collect() })
    }
}

fn variable(name: Name) -> Expr {
    Expr { span: name.span, kind: ExprKind::Variable(name) }
}

struct Argument {
    name: Option<String>,
    value: Expr,
    is_used: bool,
}

struct Arguments {
    /// That of the format string.
    span: Span,
    /// Those that are written, and then the variables that the string names.
    all: Vec<Argument>,
    /// The one that the next `{}` takes.
    next: usize,
}

impl Arguments {
    fn pieces(&mut self, mut rest: &str) -> Result<Vec<Piece>> {
        let (mut pieces, written) = (Vec::new(), self.all.len());
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                pieces.push(Piece::Text(rest[..=at].to_owned()));
                rest = after;
                continue;
            }
            let Some((inside, after)) = after.split_once('}').filter(|_| brace == "{") else {
                bail!("a `{brace}` has no partner; write `{brace}{brace}` for the brace itself");
            };
            let (name, style) = inside.split_once(':').unwrap_or((inside, ""));
            let value = Piece::Value(self.position(name.trim(), written)?, parse_style(style)?);
            pieces.extend([Piece::Text(rest[..at].to_owned()), value]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(pieces)
    }

    fn position(&mut self, name: &str, written: usize) -> Result<usize> {
        let position = if starts_word(name) && word_length(name) == name.len() {
            self.all.iter().position(|it| it.name.as_deref() == Some(name)).unwrap_or_else(|| {
                let value = variable(Name { text: name.to_owned(), span: self.span });
                self.all.push(Argument { name: Some(name.to_owned()), value, is_used: true });
                self.all.len() - 1
            })
        } else {
            self.next += usize::from(name.is_empty());
            match if name.is_empty() { Ok(self.next - 1) } else { name.parse() } {
                Ok(position) if position < written => position,
                Ok(position) => bail!("it needs {} values, but is given {written}", position + 1),
                Err(_) => {
                    let fault = fault!("{name:?} is not a variable's name");
                    return Err(fault.help("write `{}`, and the value after the string").into());
                }
            }
        };
        self.all[position].is_used = true;
        Ok(position)
    }
}

fn parse_style(text: &str) -> Result<Style> {
    let (rest, exponent) = text.strip_suffix('e').map_or((text, false), |rest| (rest, true));
    let (width, digits) = rest.split_once('.').map_or((rest, None), |(a, b)| (a, Some(b)));
    let number = |text: &str| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse().ok().filter(|&number| is_plain && number <= MOST_DIGITS)
    };
    let zeros = width.starts_with('0');
    match (if width.is_empty() { Some(0) } else { number(width) }, digits.map(number)) {
        (Some(width), digits) if digits != Some(None) => {
            Ok(Style { width, zeros, digits: digits.flatten(), exponent })
        }
        _ => {
            let fault = fault!("{:?} is not a format for a number", format!("{{:{text}}}"));
            let help = format!(
                "write `{{:.3}}`, `{{:8.3e}}` or `{{:04}}`, with numbers up to {MOST_DIGITS}"
            );
            Err(fault.help(help).into())
        }
    }
}
