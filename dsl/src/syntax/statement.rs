//! Parses blocks and statements.

use super::ast::*;
use super::expression::binary_operator;
use super::parser::Parser;
use crate::diagnostic::{Result, bail};
use crate::{Span, limits};
use std::collections::BTreeSet;

impl Parser<'_> {
    pub fn block(&mut self) -> Result<Block> {
        let start = self.peek().span;
        let (statements, tail) = self.within("{", |parser| Ok(parser.statements()))?;
        Ok(Block { statements, tail, span: self.since(start) })
    }

    /// After an error it goes on at the next statement.
    fn statements(&mut self) -> (Vec<Statement>, Option<Box<Expr>>) {
        let mut statements = Vec::new();
        while !self.at_end() {
            if self.eat(";") {
                continue;
            }
            match self.statement() {
                Ok(Statement::Expr(tail)) if self.at_end() => {
                    return (statements, Some(Box::new(tail)));
                }
                Ok(statement) => statements.push(statement),
                Err(error) => {
                    self.report(error);
                    while !self.at_end() && (self.errors.len() >= limits::ERRORS || !self.eat(";"))
                    {
                        self.skip();
                    }
                }
            }
        }
        (statements, None)
    }

    /// It leaves the `;` unread.
    fn statement(&mut self) -> Result<Statement> {
        let (checkpoint, mut slots) = (self.eat("#"), None);
        if checkpoint {
            slots = self.within("[", Self::checkpoint)?;
        }
        let span = self.peek().span;
        if self.eat("for") {
            return self.nested(|parser| parser.for_loop((checkpoint, slots), span));
        }
        if let Some(slots) = slots {
            bail!(slots.span => "only a `for` loop with static bounds takes `slots`");
        } else if checkpoint && !self.sees("while") {
            bail!(span => "`#[checkpoint]` stands only before a loop or a function");
        }
        if self.eat("while") {
            let condition = self.condition()?;
            let body = self.nested(|parser| parser.body(span))?;
            return Ok(Statement::While { condition, body });
        }
        if self.sees("if") || self.sees("{") {
            return self.nested(Self::primary).map(Statement::Expr);
        }
        let statement = if self.eat("let") {
            let pattern = self.pattern()?;
            let ty = self.eat(":").then(|| self.ty()).transpose()?;
            self.expect("=")?;
            Statement::Let { pattern, ty, value: self.expression()? }
        } else if self.sees("axis") && self.ahead(2).text == "=" {
            self.at += 1;
            let name = self.name("an axis name")?;
            self.at += 1;
            Statement::Axis { name, size: self.expression()? }
        } else {
            self.assignment()?
        };
        if !self.sees(";") && !self.at_end() {
            return Err(self.unexpected("`;`"));
        }
        Ok(statement)
    }

    /// Gives the number of slots, if one is written.
    fn checkpoint(&mut self) -> Result<Option<Expr>> {
        self.expect("checkpoint")?;
        let slots = |parser: &mut Self| {
            parser.expect("slots")?;
            parser.expect("=")?;
            parser.expression()
        };
        self.sees("(").then(|| self.within("(", slots)).transpose()
    }

    /// An assignment, or else the expression that it would have started with.
    fn assignment(&mut self) -> Result<Statement> {
        let place = self.expression()?;
        let operator = match self.peek().text.strip_suffix('=') {
            Some("") => None,
            Some(symbol) if binary_operator(symbol).is_some() => {
                binary_operator(symbol).map(|found| found.0)
            }
            _ => return Ok(Statement::Expr(place)),
        };
        let span = self.take().span;
        self.assigned.extend(place.roots().into_iter().map(|name| name.text.clone()));
        Ok(Statement::Assign { place, operator, span, value: self.expression()? })
    }

    pub fn pattern(&mut self) -> Result<Pattern> {
        if self.sees("(") {
            return self.nested(|parser| parser.parenthesised(Self::pattern, Pattern::Tuple));
        }
        let mutable = self.eat("mut");
        Ok(Pattern::Variable { name: self.variable()?, mutable })
    }

    fn variable(&mut self) -> Result<Name> {
        if self.sees("_") { Ok(self.take()) } else { self.label("a variable's name") }
    }

    fn for_loop(
        &mut self,
        (checkpoint, slots): (bool, Option<Expr>),
        span: Span,
    ) -> Result<Statement> {
        let counter = self.variable()?;
        self.expect("in")?;
        let from = self.condition()?;
        let inclusive = self.eat("..=");
        if !inclusive && !self.eat("..") {
            return Err(self.unexpected("`..`").map(|fault| fault.help("write `for i in 0..n`")));
        }
        let (to, body) = (self.condition()?, self.body(span)?);
        Ok(Statement::For(Box::new(For { counter, from, to, inclusive, checkpoint, slots, body })))
    }

    fn body(&mut self, span: Span) -> Result<Body> {
        let (block, assigned) = self.assigning(Self::block)?;
        Ok(Body { block, assigned, span })
    }

    /// Reads something, and gives the variables that it assigns too.
    pub fn assigning<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, BTreeSet<String>)> {
        let start = self.assigned.len();
        let result = read(self)?;
        let assigned: BTreeSet<String> = self.assigned.drain(start..).collect();
        self.assigned.extend(assigned.iter().cloned());
        Ok((result, assigned))
    }

    /// An expression that a block follows.
    pub fn condition(&mut self) -> Result<Expr> {
        let before_block = std::mem::replace(&mut self.before_block, true);
        let condition = self.expression();
        self.before_block = before_block;
        condition
    }
}
