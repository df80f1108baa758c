//! The driver: from an entry point with its sizes bound, to an executable.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod cache;
#[cfg_attr(not(feature = "cuda"), path = "no_gpu.rs")]
mod gpu;
mod options;
mod recompute;

pub use axloom_codegen::Target;
pub use cache::{cache_folder, compile_for_host};
pub use options::{Options, PerAxis};

use axloom_core::plan::Plan;
use axloom_core::{Code, Executable, Platform, total_bytes};
use axloom_dsl::{Bindings, Instance, Program};
use axloom_passes::{Planned, is_over_the_limit};
use axloom_report::Report;

/// An executable, and what a [`Report`] says beyond its plan.
pub struct Compiled {
    pub executable: Executable,
    /// The planner's estimate for one call.
    pub seconds: f64,
    pub warnings: Vec<String>,
}

/// Runs every pass. Code for GPUs doesn't depend on the CPU.
pub fn compile(instance: &Instance, options: &Options, cpu: &Target) -> Result<Compiled, String> {
    let Planned { plan, kernels, seconds } = plan(instance, options)?;
    let code = match options.gpu {
        true => Code::Gpu(gpu::compile(&plan, &kernels)?),
        false => Code::Cpu(axloom_codegen::compile(&kernels, cpu)?),
    };
    let warnings = warnings(instance, options, &plan);
    Ok(Compiled { executable: Executable { plan, code }, seconds, warnings })
}

/// Plans, but generates no code.
pub fn explain(instance: &Instance, options: &Options) -> Result<Report, String> {
    let Planned { plan, seconds, .. } = plan(instance, options)?;
    let platform = if options.gpu { Platform::Gpus } else { Platform::Threads };
    Ok(Report::new(&plan, platform, seconds, warnings(instance, options, &plan)))
}

/// Checks the front end's work, which everything after it relies on.
pub fn verify(instance: &Instance) -> Result<(), String> {
    let fault = |why| format!("internal error: the global form of the program is malformed: {why}");
    instance.function.verify().map_err(fault)
}

fn plan(instance: &Instance, options: &Options) -> Result<Planned, String> {
    verify(instance)?;
    let options = options.for_planner(&instance.function.mesh)?;
    match axloom_passes::plan(&instance.function, &options) {
        Err(refusal) if is_over_the_limit(&refusal) && instance.origin.is_some() => {
            recompute::until_it_fits(instance, &options, refusal)
        }
        other => other,
    }
}

fn warnings(instance: &Instance, options: &Options, plan: &Plan) -> Vec<String> {
    let spelled = instance.warnings.iter().map(|warning| match warning.location() {
        Some(location) => format!("{}, at {location}", warning.message),
        None => warning.message.clone(),
    });
    let over_the_limit = options.memory_limit.filter(|_| options.gpu).and_then(|limit| {
        let (name, total) = (&plan.name, total_bytes(plan, Platform::Gpus));
        (total > limit).then(|| {
            format!(
                "the tensors of `{name}` fit the memory limit of {limit} bytes, but with staging \
                 and work areas a GPU needs about {total}"
            )
        })
    });
    spelled.chain(over_the_limit).collect()
}

/// A form that a program takes on its way through the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Elaborated,
    Global,
    Egraph,
    Placed,
    Local,
    Mlir,
    Llvm,
    Ptx,
}

impl Stage {
    /// In the order of the passes, with their names.
    pub const ALL: [(&str, Stage); 8] = [
        ("elaborated", Stage::Elaborated),
        ("global", Stage::Global),
        ("egraph", Stage::Egraph),
        ("placed", Stage::Placed),
        ("local", Stage::Local),
        ("mlir", Stage::Mlir),
        ("llvm", Stage::Llvm),
        ("ptx", Stage::Ptx),
    ];
}

/// Runs the passes up to a stage, and gives its text.
pub fn dump(
    program: &Program,
    name: &str,
    bindings: &Bindings,
    options: &Options,
    cpu: &Target,
    stage: Stage,
) -> Result<String, String> {
    let global = || {
        let instance = program.instantiate(name, bindings).map_err(|errors| errors.to_string())?;
        verify(&instance).map(|()| instance)
    };
    let of_planner = |stage| {
        let function = global()?.function;
        axloom_passes::dump(&function, &options.for_planner(&function.mesh)?, stage)
    };
    match stage {
        Stage::Elaborated => {
            program.elaborated(name, bindings).map_err(|errors| errors.to_string())
        }
        Stage::Global => Ok(global()?.function.to_string()),
        Stage::Egraph => of_planner(axloom_passes::Stage::Egraph),
        Stage::Placed => of_planner(axloom_passes::Stage::Placed),
        Stage::Local => of_planner(axloom_passes::Stage::Local),
        Stage::Ptx => {
            gpu::dump(&plan(&global()?, &Options { gpu: true, ..options.clone() })?, stage)
        }
        Stage::Mlir | Stage::Llvm if options.gpu => gpu::dump(&plan(&global()?, options)?, stage),
        Stage::Mlir => axloom_codegen::mlir(&plan(&global()?, options)?.kernels, cpu),
        Stage::Llvm => axloom_codegen::llvm(&plan(&global()?, options)?.kernels, cpu),
    }
}
