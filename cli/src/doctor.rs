//! `axloom doctor`.

use crate::build::runner;
use axloom_compiler::{Options, Target};
use axloom_core::{HostTensor, MeshShape};
use axloom_dsl::{Bindings, Instance, Program};
use axloom_io::Staging;
use axloom_runner::{Backend, Failure, Result, print};
use axloom_runtime::Loaded;
use std::path::Path;
use std::process::Command;

/// It needs a kernel, and on two devices an exchange.
const PROBE: &str = "\
mesh a;
#[axis_resources(x = a)]
#[axis_sizes(x = 100)]
pub fn probe() -> (i32[x], i32[]) {
    let t = shard(index(x) * index(x), x @ a);
    (t, sum(t, x))
}";
const SUM_OF_SQUARES: i32 = 99 * 100 * 199 / 6;

/// Only a CPU back end that doesn't work is a failure: the rest is optional.
pub fn doctor(runners: Option<&Path>) -> Result<()> {
    let cpu = cpu();
    let works = cpu.is_ok();
    let findings = [
        ("cpu", cpu),
        ("reference", reference()),
        ("mpi", mpi()),
        ("cuda", cuda()),
        ("axloom build", build(runners)),
        ("cache", cache()),
        ("cargo build", llvm()),
    ];
    print(concat!("axloom ", env!("CARGO_PKG_VERSION")))?;
    for (subject, finding) in findings {
        let (verdict, text) = match &finding {
            Ok(text) => ("ok", text.as_str()),
            Err(Failure(text)) => ("NO", text.trim_start_matches("error: ")),
        };
        print(&format!("{verdict}  {subject:<14}{}", text.replace('\n', &format!("\n{:18}", ""))))?;
    }
    if works { Ok(()) } else { Err("the `cpu` back end doesn't work".to_owned().into()) }
}

fn probe(devices: usize) -> Result<Instance> {
    let mesh = MeshShape::new(vec![("a".to_owned(), devices)])?;
    let program = Program::from_source("probe.axl", PROBE).map_err(|why| why.to_string())?;
    let instance = program.instantiate("probe", &Bindings { mesh, ..Bindings::default() });
    Ok(instance.map_err(|why| why.to_string())?)
}

fn check(sum: &HostTensor) -> Result<()> {
    let wrong = || format!("a test program gave the bytes {:?} for {SUM_OF_SQUARES}", sum.bytes);
    if sum.bytes == SUM_OF_SQUARES.to_ne_bytes() { Ok(()) } else { Err(wrong().into()) }
}

/// It leaves out the cache, which could hide a compiler that fails here.
fn compile_and_run(devices: usize, gpu: bool) -> Result<()> {
    let instance = probe(devices)?;
    let mesh = axloom_runner::mesh(&instance.function.mesh, gpu)?;
    let options = Options { gpu, ..Options::default() };
    let compiled = axloom_compiler::compile(&instance, &options, &Target::host())?;
    check(&Loaded::new(&mesh, &compiled.executable)?.call(Vec::new())?.results[1].to_host()?)
}

fn cpu() -> Result<String> {
    compile_and_run(2, false)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(format!("compiled a test program for {}, and ran it; cores: {cores}", Target::host().cpu()))
}

fn reference() -> Result<String> {
    check(&axloom_ir::interpret::run(&probe(1)?.function, &[])?[1])?;
    Ok("interpreted the test program".to_owned())
}

fn cuda() -> Result<String> {
    Backend::Cuda.available()?;
    compile_and_run(1, true)?;
    let ran = "ran the test program on one GPU";
    #[cfg(feature = "cuda")]
    if let missing @ [_, ..] = &axloom_runtime::missing_gpu_libraries()[..] {
        let lines: String = missing.iter().map(|why| format!("\n{why}")).collect();
        return Err(format!("{ran}, but for some programs{lines}").into());
    }
    Ok(format!("{ran}, and found cuFFT, cuBLAS and NCCL"))
}

fn mpi() -> Result<String> {
    Backend::Mpi.available()?;
    let version = |launcher| {
        let output = Command::new(launcher).arg("--version").output().ok()?;
        let first = String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned();
        output.status.success().then_some(first)
    };
    match ["mpirun", "srun"].into_iter().find_map(version) {
        Some(version) => Ok(format!("linked, and there is {version}; no job was started")),
        None => Err("there is no `mpirun` or `srun`; on Debian: sudo apt-get install openmpi-bin"
            .to_owned()
            .into()),
    }
}

fn build(runners: Option<&Path>) -> Result<String> {
    let backends = [Backend::Cpu, Backend::Mpi].into_iter().filter(|it| it.available().is_ok());
    let paths = backends.map(|backend| Ok(runner(backend, runners)?.0.display().to_string()));
    Ok(paths.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn cache() -> Result<String> {
    let Some(folder) = axloom_compiler::cache_folder() else { return Ok("turned off".to_owned()) };
    // The first compilation makes it.
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(".".as_ref());
    let name = folder.display();
    match Staging::default().create(&existing.join("probe")) {
        Ok(_) => Ok(name.to_string()),
        Err(why) => {
            Err(format!("cannot write {name}: {why}; set AXLOOM_CACHE_DIR to another").into())
        }
    }
}

/// This binary has its own copy, but a crate that uses `program!` needs the system's.
fn llvm() -> Result<String> {
    Ok(format!("a crate that uses axloom finds LLVM and MLIR {}", axloom_llvm::for_cargo()?))
}
