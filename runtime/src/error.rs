//! What can go wrong.

use std::fmt;

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An array, a mesh or an argument isn't what was asked for.
    Argument,
    /// The compiler refused the program.
    Compile,
    /// The executable can't run here, or is malformed.
    Executable,
    /// A run-time check of the program failed.
    Check,
    /// The machine has too little memory, or too few threads.
    Resources,
    /// A file can't be read or written.
    File,
    /// A bug in axloom.
    Internal,
    /// The caller has asked for the call to end.
    Cancelled,
}

impl ErrorKind {
    /// In the order of their discriminants.
    pub(crate) const ALL: [ErrorKind; 8] = {
        use ErrorKind::*;
        [Argument, Compile, Executable, Check, Resources, File, Internal, Cancelled]
    };
}

/// An error, with a message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    pub(crate) fn argument(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Argument, message)
    }

    pub(crate) fn executable(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Executable, message)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Internal, message)
    }

    pub(crate) fn resources(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Resources, message)
    }
}

/// Runs `work`, and makes an error of a panic, so that no other thread waits for it in vain.
pub(crate) fn catching<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Error::internal(format!("internal error in the runtime: {text}"))
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
