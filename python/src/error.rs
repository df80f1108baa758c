//! axloom's errors as the package's exceptions.

use axloom::{ErrorKind, binding};
use axloom_runtime::{self as runtime, Ranks};
use pyo3::{PyErr, import_exception};

import_exception!(axloom._errors, ArgumentError);
import_exception!(axloom._errors, CompileError);
import_exception!(axloom._errors, CompileWarning);
import_exception!(axloom._errors, FileError);
import_exception!(axloom._errors, InternalError);
import_exception!(axloom._errors, ResourceError);
import_exception!(axloom._errors, RunError);

/// An exception on its way to Python. Making one doesn't take the GIL.
pub struct Raised(pub PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

pub fn refusal(message: impl Into<String>) -> Raised {
    Raised(ArgumentError::new_err(message.into()))
}

/// Fails on all ranks if it has on one, which keeps its own exception.
pub fn agree<T>(ranks: &Ranks, doing: &str, outcome: Result<T>) -> Result<T> {
    if ranks.count() == 1 {
        return outcome;
    }
    let shared = |Raised(error): &Raised| {
        runtime::Error::new(runtime::ErrorKind::Argument, error.to_string())
    };
    let agreed = ranks.agree(doing, outcome.as_ref().map(drop).map_err(shared));
    outcome.and_then(|value| Ok(agreed.map(|()| value)?))
}

impl From<axloom::Error> for Raised {
    fn from(error: axloom::Error) -> Raised {
        let message = error.to_string();
        Raised(match error.kind() {
            ErrorKind::Argument => ArgumentError::new_err(message),
            ErrorKind::Compile | ErrorKind::NotCompiled => CompileError::new_err(message),
            ErrorKind::Run | ErrorKind::Cancelled => RunError::new_err(message),
            ErrorKind::Resources => ResourceError::new_err(message),
            ErrorKind::File => FileError::new_err(message),
            _ => InternalError::new_err(message),
        })
    }
}

impl From<runtime::Error> for Raised {
    fn from(error: runtime::Error) -> Raised {
        binding::error(error).into()
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Raised {
        Raised(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> PyErr {
        error
    }
}
