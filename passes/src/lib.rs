//! From the global IR to one SPMD program: planning, fusion and buffer assignment.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod algebra;
mod cost;
mod egraph;
mod fold;
mod generated;
mod lower;
mod memory;
mod options;
mod order;
mod placed;
mod placement;
mod ranges;
mod schedule;
mod simplify;
mod solver;
mod target;
mod term;
#[cfg(test)]
mod tests;
mod walk;
mod window;

pub use options::Options;
pub use target::{Link, Target};

use axloom_core::kernel::Kernel;
use axloom_core::plan::Plan;
use axloom_ir::Function;
use egraph::PlanGraph;
use placement::{MemoryPolicy, Search};

/// A program that is ready for the code generator.
#[derive(Clone, Debug)]
pub struct Planned {
    pub plan: Plan,
    pub kernels: Vec<Kernel>,
    /// The cost model's estimate for one call.
    pub seconds: f64,
}

/// A form that the program takes on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Egraph,
    Placed,
    Local,
}

pub fn plan(function: &Function, options: &Options) -> Result<Planned, String> {
    run(function, options, None).map(|(planned, _)| planned)
}

pub fn dump(function: &Function, options: &Options, stage: Stage) -> Result<String, String> {
    run(function, options, Some(stage)).map(|(_, text)| text)
}

/// The plan, and the text of `stage`.
fn run(
    function: &Function,
    options: &Options,
    stage: Option<Stage>,
) -> Result<(Planned, String), String> {
    let function = prepare(function, options)?;
    let attempt = |policy| place_and_lower(&function, options, policy, stage);
    match options.memory_limit {
        Some(limit) => memory::within_limit(limit, &function.mesh, &options.target, attempt),
        None => attempt(MemoryPolicy::default()),
    }
}

/// The passes that know nothing of devices.
fn prepare(function: &Function, options: &Options) -> Result<Function, String> {
    let is_known = |name: &&String| algebra::REWRITES.iter().any(|(known, _)| known == name);
    if let Some(name) = options.without.iter().find(|name| !is_known(name)) {
        return Err(format!("there is no rewrite named `{name}`"));
    }
    let mut function = simplify::simplify(function).map_err(fault("simplified"))?;
    algebra::reorder_contractions(&mut function, &options.without).map_err(fault("simplified"))?;
    simplify::remove_dead(&mut function);
    function.verify().map_err(fault("simplified"))?;
    Ok(function)
}

fn place_and_lower(
    function: &Function,
    options: &Options,
    policy: MemoryPolicy,
    stage: Option<Stage>,
) -> Result<(Planned, String), String> {
    let forms = algebra::transform_orders(function, &options.without);
    let generated = generated::generated_work(function);
    let solution = Search::new(function, &forms, &generated, options, policy).solve();
    let orders = order::memory_orders(function, &solution);

    let mut egraph = PlanGraph::new(function, solution, &orders, &generated, policy);
    egraph.verify().map_err(fault("egraph"))?;
    let extraction = egraph.extract();
    let mut placed = egraph.emit(&extraction).map_err(fault("egraph"))?;
    placed.verify().map_err(fault("placed"))?;
    schedule::join_transforms(&mut placed);
    schedule::find_conflicts(&mut placed);
    schedule::find_views(&mut placed);
    placed.components = schedule::component_sizes(&placed);
    placed.verify().map_err(fault("placed"))?;

    let lowered = lower::lower(&placed, &schedule::Fusion::new(&placed));
    let (plan, kernels) = schedule::schedule(&lowered, &options.target, options.memory_limit);
    plan.verify().map_err(fault("local"))?;
    kernels.iter().try_for_each(Kernel::verify).map_err(fault("local"))?;

    let text = match stage {
        Some(Stage::Egraph) => forms.print() + &egraph.print(&extraction),
        Some(Stage::Placed) => placed.to_string(),
        Some(Stage::Local) => {
            let listed =
                kernels.iter().enumerate().map(|(k, kernel)| format!("\nkernel {k} {kernel}"));
            plan.to_string() + &listed.collect::<String>()
        }
        None => String::new(),
    };
    let seconds = schedule::seconds(&plan, &options.target, &plan.steps);
    Ok((Planned { plan, kernels, seconds }, text))
}

/// Words a verifier's finding, which is no mistake of the user's.
fn fault(stage: &str) -> impl Fn(String) -> String {
    move |finding| {
        format!("internal error: the {stage} form of the program is malformed: {finding}")
    }
}
