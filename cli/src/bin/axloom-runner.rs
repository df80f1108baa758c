//! The runner for `--backend cpu` and `cuda`. It never names MPI, so it needs no MPI library.

use std::process::ExitCode;

fn main() -> ExitCode {
    axloom_runner::built::main(|| {
        let why = "this binary is built for one process; to run on ranks, build it again with \
                   `--backend mpi`, or for GPUs with `--backend cuda-mpi`";
        Err(why.to_owned().into())
    })
}
