//! Quotes the source in errors and warnings.

use crate::source::SourceMap;
pub use axloom_ir::diagnostic::{Diagnostic, Severity};
pub(crate) use axloom_ir::diagnostic::{Error, Result, bail, fault};
use std::fmt;

/// How many characters of a long line are shown on each side of a fault, and of the fault itself.
const CONTEXT: usize = 120;

/// Errors, or warnings, in the order of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn new(mut all: Vec<Diagnostic>, map: &SourceMap) -> Diagnostics {
        all.sort_by_key(|diagnostic| diagnostic.span);
        all.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        all.truncate(crate::limits::ERRORS);
        all.iter_mut().for_each(|diagnostic| quote(diagnostic, map));
        Diagnostics(all)
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}

fn quote(diagnostic: &mut Diagnostic, map: &SourceMap) {
    let Some(span) = diagnostic.span else { return };
    let (site, [before, inside, after]) = (map.site(span), map.line(span));
    let column = before.chars().count();
    let before = shown(before.chars().skip(column.saturating_sub(CONTEXT)));
    let [inside, after] = [inside, after].map(|part| shown(part.chars().take(CONTEXT)));
    let width = |text: &str| unicode_width::UnicodeWidthStr::width(text);
    let marks = " ".repeat(width(&before)) + &"^".repeat(width(&inside).max(1));
    let lines = [site.line.to_string(), before + &inside + &after, marks];
    diagnostic.excerpt = Some((format!("{site}:{}", column + 1), Box::new(lines)));
}

/// Source text that is safe to send to a terminal.
fn shown(text: impl Iterator<Item = char>) -> String {
    let safe =
        text.map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c });
    safe.collect::<String>().replace('\t', "    ")
}
