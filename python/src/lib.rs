//! `axloom._native`, on which the Python package is built. Only that package is public.

mod array;
mod call;
mod error;
mod host;
mod memory;
mod mesh;
mod process;
mod program;
mod report;
mod source;

use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

/// Runs the `axloom` command, which shares this library's copy of LLVM.
#[pyfunction]
fn command_line(py: Python<'_>, words: Vec<OsString>, runners: PathBuf) -> u8 {
    py.detach(|| axloom_cli::main(words, Some(&runners)))
}

#[pyfunction]
fn parse_bytes(text: &str) -> Option<u64> {
    axloom_core::Number::bytes(text)
}

#[pyfunction]
fn is_launched() -> bool {
    axloom_runtime::is_launched()
}

// The handling of `fork` counts on the GIL.
#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        array::Array, call::Options, command_line, is_launched, memory::relabel_dlpack, mesh::Mesh,
        parse_bytes, process::after_fork, process::before_exit, process::set_main_thread,
        program::EntryPoint, program::Program, report::Report,
    };

    #[pymodule_export]
    const HAS_MPI: bool = cfg!(feature = "mpi");

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
