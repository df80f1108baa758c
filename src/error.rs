//! What can go wrong.

use axloom_runtime as runtime;
use std::fmt;

/// The result of anything in axloom that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. Its message names the axes, sizes, values and files involved.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An array, a mesh or an option isn't what was asked for.
    Argument,
    /// The program doesn't compile for these sizes, consts and limits.
    Compile,
    /// No compiled variant fits the call or this machine's CPU.
    NotCompiled,
    /// The program failed on its data, as with an index out of range.
    Run,
    /// The machine has too little memory, or too few threads.
    Resources,
    /// A file can't be read or written.
    File,
    /// A bug in axloom.
    Internal,
    /// The flag of [`Options::cancel`](crate::Options::cancel) was set.
    Cancelled,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    pub(crate) fn argument(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Argument, message)
    }

    /// Not a `From`, which would make the runtime's type public.
    pub(crate) fn of(error: runtime::Error) -> Error {
        let kind = match error.kind {
            runtime::ErrorKind::Argument => ErrorKind::Argument,
            runtime::ErrorKind::Compile => ErrorKind::Compile,
            runtime::ErrorKind::Executable => ErrorKind::NotCompiled,
            runtime::ErrorKind::Check => ErrorKind::Run,
            runtime::ErrorKind::Resources => ErrorKind::Resources,
            runtime::ErrorKind::File => ErrorKind::File,
            runtime::ErrorKind::Internal => ErrorKind::Internal,
            runtime::ErrorKind::Cancelled => ErrorKind::Cancelled,
        };
        Error::new(kind, error.message)
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the message as it is, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
