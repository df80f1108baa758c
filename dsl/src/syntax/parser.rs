//! The parser's cursor, and the small pieces that all of its parts read.

use super::ast::{Name, NamedType, Placement, Type};
use super::hints::token_hint;
use super::lexer::{Kind, Token};
use crate::diagnostic::{Diagnostic, Error, Result, bail, fault};
use crate::{Span, limits};
use std::collections::BTreeSet;

const KEYWORDS: &[&str] = &[
    "_", "Self", "abstract", "as", "async", "await", "become", "box", "break", "const", "continue",
    "crate", "do", "dyn", "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if",
    "impl", "in", "let", "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub",
    "ref", "return", "self", "static", "struct", "super", "trait", "true", "try", "type", "typeof",
    "unsafe", "unsized", "use", "virtual", "where", "while", "yield",
];

pub struct Parser<'t> {
    pub text: &'t str,
    pub tokens: &'t [Token<'t>],
    pub at: usize,
    pub errors: Vec<Diagnostic>,
    /// How deep the current place is in the tree, and the deepest of the current operand.
    pub depth: usize,
    pub deepest: usize,
    /// Whether a `{` after a name starts a block, as it does after a condition.
    pub before_block: bool,
    /// The variables that have been assigned so far in this item.
    pub assigned: Vec<String>,
    pub sources: BTreeSet<String>,
    pub words: BTreeSet<String>,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str, tokens: &'t [Token<'t>]) -> Self {
        let (at, depth, deepest, before_block) = Default::default();
        let (errors, assigned, sources, words) = Default::default();
        Parser { text, tokens, at, errors, depth, deepest, before_block, assigned, sources, words }
    }

    pub fn peek(&self) -> &'t Token<'t> {
        self.ahead(0)
    }

    pub fn ahead(&self, count: usize) -> &'t Token<'t> {
        &self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    pub fn sees(&self, text: &str) -> bool {
        self.peek().text == text
    }

    /// Whether nothing is left inside the current brackets.
    pub fn at_end(&self) -> bool {
        matches!(self.peek().kind, Kind::Close | Kind::End)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    /// Steps over one token, or over brackets and what they hold.
    pub fn skip(&mut self) {
        self.at = if let Kind::Open(close) = self.peek().kind { close + 1 } else { self.at + 1 };
    }

    /// From `start` to the last token that was read.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at.saturating_sub(1)].span)
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the program".to_owned(),
            Kind::Text(_) => "a string".to_owned(),
            Kind::Word if KEYWORDS.contains(&token.text) => format!("the keyword `{}`", token.text),
            _ => format!("`{}`", token.text),
        };
        let before = self.at.checked_sub(1).map_or("", |at| self.tokens[at].text);
        let hint = token_hint(wanted, [before, token.text, self.ahead(1).text]);
        // A missing `;` belongs to the line that lacks it.
        let late = wanted == "`;`" && (hint.is_none() || token.text == "if");
        let span = if late { self.tokens[self.at - 1].span } else { token.span };
        hint.into_iter()
            .fold(fault!(span => "expected {wanted}, found {found}"), Diagnostic::help)
            .into()
    }

    pub fn report(&mut self, error: Error) {
        self.errors.extend(error);
    }

    pub fn sees_name(&self) -> bool {
        self.peek().kind == Kind::Word && !KEYWORDS.contains(&self.peek().text)
    }

    /// The next token as a name, whatever it is.
    pub fn take(&mut self) -> Name {
        let token = self.peek();
        self.at += 1;
        Name { text: token.text.to_owned(), span: token.span }
    }

    /// A name that does not count as a use of an axis.
    pub fn label(&mut self, wanted: &str) -> Result<Name> {
        if self.sees_name() { Ok(self.take()) } else { Err(self.unexpected(wanted)) }
    }

    pub fn name(&mut self, wanted: &str) -> Result<Name> {
        let name = self.label(wanted)?;
        if !self.words.contains(&name.text) {
            self.words.insert(name.text.clone());
        }
        Ok(name)
    }

    /// Reads something that makes the tree one level deeper.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach(self.depth + 1)?;
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn reach(&mut self, depth: usize) -> Result<()> {
        if depth > limits::NESTING {
            let fault =
                fault!("this is nested deeper than the limit of {} levels", limits::NESTING);
            return Err(fault
                .at(self.peek().span)
                .help("name some of its parts with `let`")
                .into());
        }
        self.deepest = self.deepest.max(depth);
        Ok(())
    }

    /// Reads what brackets hold. Even after an error, the cursor ends up behind them.
    pub fn within<T>(
        &mut self,
        open: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let close = match self.peek().kind {
            Kind::Open(close) if self.sees(open) => close,
            _ => return Err(self.unexpected(&format!("`{open}`"))),
        };
        self.at += 1;
        let before_block = std::mem::take(&mut self.before_block);
        let mut result = read(self);
        if result.is_ok() && self.at != close {
            result = Err(self.unexpected(&format!("`,` or `{}`", self.tokens[close].text)));
        }
        (self.at, self.before_block) = (close + 1, before_block);
        result
    }

    /// Items in brackets, with commas between them and perhaps after them.
    pub fn list<T>(
        &mut self,
        open: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.list_of(limits::LIST_ITEMS, open, item)
    }

    pub fn list_of<T>(
        &mut self,
        most: usize,
        open: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.within(open, |parser| {
            let mut items = Vec::new();
            while !parser.at_end() {
                if items.len() == most {
                    bail!(parser.peek().span => "this list is over the limit of {most} items");
                }
                items.push(item(parser)?);
                if !parser.eat(",") {
                    break;
                }
            }
            Ok(items)
        })
    }

    /// What parentheses hold: `tuple` of the parts, or the one part if no comma follows it.
    pub fn parenthesised<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
        tuple: impl FnOnce(Vec<T>, Span) -> T,
    ) -> Result<T> {
        let start = self.peek().span;
        let mut parts = self.list("(", item)?;
        let alone = parts.len() == 1 && self.tokens[self.at - 2].text != ",";
        Ok(if alone { parts.remove(0) } else { tuple(parts, self.since(start)) })
    }

    /// The names between `<` and `>`.
    /// In a call, the first may be a number, as in `dct::<2>`.
    pub fn generics(&mut self, in_call: bool) -> Result<Vec<Name>> {
        self.expect("<")?;
        let is_number = in_call && matches!(self.peek().kind, Kind::Number(..));
        let mut names = vec![if is_number { self.take() } else { self.label("a dtype")? }];
        while self.eat(",") && !self.sees(">") && names.len() < limits::LIST_ITEMS {
            names.push(self.label("a dtype")?);
        }
        self.expect(">")?;
        Ok(names)
    }

    pub fn ty(&mut self) -> Result<Type> {
        if self.sees("(") {
            self.nested(|parser| parser.parenthesised(Self::ty, Type::Tuple))
        } else if self.sees("_") {
            Ok(Type::Any(self.take().span))
        } else {
            self.named_type().map(Type::Named)
        }
    }

    pub fn named_type(&mut self) -> Result<NamedType> {
        let name = self.label("a type, such as `f32[x, y]`")?;
        let (mut axes, mut renames) = (Vec::new(), Vec::new());
        let axis = |parser: &mut Self| {
            if matches!(parser.peek().kind, Kind::Number(..)) {
                let help = "a type names its axes; sizes come from the arguments, or `#[axis_sizes(x = 64)]`";
                return Err(parser.unexpected("an axis name").map(|fault| fault.help(help)));
            }
            let axis = parser.name("an axis name")?;
            if parser.eat("->") {
                renames.push((axis, parser.name("an axis name")?));
            } else {
                axes.push((axis, parser.eat("@").then(|| parser.placement()).transpose()?));
            }
            Ok(())
        };
        if self.sees("[") {
            self.list("[", axis)?;
        }
        Ok(NamedType {
            span: self.since(name.span),
            name,
            axes,
            renames,
            fields: Default::default(),
        })
    }

    pub fn placement(&mut self) -> Result<Placement> {
        Ok(Placement(if self.eat("auto") {
            None
        } else if self.sees("(") {
            Some(self.list("(", |parser| parser.label("a mesh axis"))?)
        } else {
            Some(vec![self.label("a mesh axis, `()` or `auto`")?])
        }))
    }
}
