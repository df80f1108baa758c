//! The `axloom` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    axloom_cli::main(std::env::args_os(), None).into()
}
