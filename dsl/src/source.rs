//! A program's text, and places in it.

use axloom_core::plan::Site;
pub use axloom_ir::diagnostic::Span;
use std::sync::Arc;

/// One file of a program. A macro's text keeps the lines and columns of its tokens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

/// All of a program's text: its first file, then everything that it includes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sources {
    pub files: Vec<SourceFile>,
}

/// Finds the lines of spans.
#[derive(Clone, Debug, Default)]
pub(crate) struct SourceMap {
    pub sources: Sources,
    /// For each file, its name and where its lines start.
    lines: Vec<(Arc<str>, Vec<u32>)>,
}

impl SourceMap {
    /// Adds a file, and gives its number.
    pub fn add(&mut self, name: &str, text: &str) -> u32 {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let breaks = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        self.lines.push((name.into(), std::iter::once(0).chain(breaks).collect()));
        self.sources.files.push(SourceFile { name: name.to_owned(), text: text.to_owned() });
        self.lines.len() as u32 - 1
    }

    pub fn file(&self, file: u32) -> &SourceFile {
        &self.sources.files[file as usize]
    }

    pub fn site(&self, span: Span) -> Site {
        let (name, starts) = &self.lines[span.file as usize];
        let line = starts.partition_point(|&start| start <= span.start) as u32;
        Site { file: name.clone(), line }
    }

    /// The first line of a span, in three parts: before it, in it and after it.
    pub fn line(&self, span: Span) -> [&str; 3] {
        let (before, rest) = self.file(span.file).text.split_at(span.start as usize);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let rest = rest.lines().next().unwrap_or_default();
        let (inside, after) = rest.split_at(rest.len().min((span.end - span.start) as usize));
        [before, inside, after]
    }
}
