//! The runner for `--backend mpi` and `cuda-mpi`. With no launcher it runs in one process.

use std::process::ExitCode;

fn main() -> ExitCode {
    axloom_runner::built::main(axloom_runner::WORLD)
}
