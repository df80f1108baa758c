//! The runner for `--backend cpu` and `cuda`. It never names MPI, so it needs no MPI library.

use std::process::ExitCode;

fn main() -> ExitCode {
    axloom_runner::built::main(None)
}
