//! From text to a syntax tree.

pub(crate) mod ast;
mod expression;
mod hints;
mod item;
mod lexer;
mod literal;
mod output;
mod parser;
mod statement;

pub(crate) use hints::{dtype_hint, is_misspelling, name_hint};

use crate::diagnostic::Diagnostic;

/// Adds the items of one file to `module`, or gives the file's syntax errors.
pub(crate) fn parse(file: u32, text: &str, module: &mut ast::Module) -> Vec<Diagnostic> {
    match lexer::lex(file, text) {
        Ok(tokens) => parser::Parser::new(text, &tokens).items(module),
        Err(error) => error.into_iter().collect(),
    }
}
