//! Errors and warnings, shown as rustc shows them.

use std::fmt;

/// A longer name gets no suggestion, as comparing it would take long.
const LONGEST_NAME: usize = 120;

/// A range of bytes in one of a program's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this one to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end.max(self.end), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// One thing that is wrong with a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// In a macro, the front end turns it into the span of the user's token.
    pub span: Option<Span>,
    /// Each starts with `note: ` or `help: `.
    pub notes: Vec<String>,
    /// The file, line and column, then the underlined source.
    pub excerpt: Option<(String, Box<[String; 3]>)>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        let (severity, message) = (Severity::Error, message.into());
        Diagnostic { severity, message, span: None, notes: Vec::new(), excerpt: None }
    }

    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }
    }

    /// Gives it a place, unless it has one.
    pub fn at(mut self, span: Span) -> Diagnostic {
        self.span.get_or_insert(span);
        self
    }

    pub fn note(mut self, note: impl fmt::Display) -> Diagnostic {
        self.notes.push(format!("note: {note}"));
        self
    }

    /// Notes a call that led to it, unless it has enough notes, or that one.
    pub fn in_call(self, note: String) -> Diagnostic {
        let has_enough = self.notes.len() > 5 || self.notes.iter().any(|old| old.ends_with(&note));
        if has_enough { self } else { self.note(note) }
    }

    pub fn help(mut self, help: impl fmt::Display) -> Diagnostic {
        self.notes.push(format!("help: {help}"));
        self
    }

    /// Suggests the known name that is nearest to `name`, if one is near.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let length = name.chars().count();
        let near = known
            .into_iter()
            .filter(|other| length <= LONGEST_NAME && other.len().abs_diff(name.len()) <= length)
            .map(|other| (strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()), other))
            .filter(|&(distance, other)| other != name && distance <= (length + 1) / 3);
        match near.min() {
            Some((_, other)) => self.help(format!("did you mean `{other}`?")),
            None => self,
        }
    }

    /// `FILE:LINE:COLUMN`, for a fault that has no token of a macro to point at.
    pub fn location(&self) -> Option<&str> {
        self.excerpt.as_ref().map(|(location, _)| location.as_str())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{severity}: {}", self.message)?;
        let mut margin = " ".to_owned();
        if let Some((location, lines)) = &self.excerpt {
            let [number, text, marks] = &**lines;
            margin = " ".repeat(number.len());
            write!(
                f,
                "\n{margin}--> {location}\n{margin} |\n{number} | {text}\n{margin} | {marks}"
            )?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{margin} = {note}"))
    }
}

/// Why a step of compilation stopped. It is empty if the cause has been reported already.
#[derive(Debug, Default)]
pub struct Error(Option<Box<Diagnostic>>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn map(self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Error {
        Error(self.0.map(|diagnostic| Box::new(change(*diagnostic))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn at(self, span: Span) -> Error {
        self.map(|diagnostic| diagnostic.at(span))
    }
}

impl IntoIterator for Error {
    type Item = Diagnostic;
    type IntoIter = std::option::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.map(|diagnostic| *diagnostic).into_iter()
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error(Some(Box::new(diagnostic)))
    }
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Diagnostic::error(message).into()
    }
}

/// A [`Diagnostic`] with a formatted message, at a span if one comes first.
#[macro_export]
macro_rules! fault {
    ($span:expr => $($message:tt)+) => { $crate::diagnostic::fault!($($message)+).at($span) };
    ($($message:tt)+) => { $crate::diagnostic::Diagnostic::error(format!($($message)+)) };
}

/// Returns the error that [`fault`] makes.
#[macro_export]
macro_rules! bail {
    ($($fault:tt)+) => { return Err($crate::diagnostic::fault!($($fault)+).into()) };
}

pub use {bail, fault};
