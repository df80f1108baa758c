//! From the global IR to one SPMD program: planning, fusion and buffer assignment.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod cost;
mod fold;
mod generated;
mod lower;
mod memory;
mod misses;
mod names;
mod options;
mod order;
mod placed;
mod placement;
mod ranges;
mod rewrite;
mod routes;
mod schedule;
mod search;
mod simplify;
mod solver;
mod target;
#[cfg(test)]
mod tests;
mod walk;
mod window;

pub use memory::is_over_the_limit;
pub use options::Options;
pub use target::{Link, Target};

use axloom_core::kernel::Kernel;
use axloom_core::plan::Plan;
use axloom_ir::Function;
use placement::MemoryPolicy;
use rewrite::{Form, REWRITES};
use search::Planner;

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
    let is_known = |name: &&String| REWRITES.iter().any(|rule| rule.name == **name);
    if let Some(name) = options.without.iter().find(|name| !is_known(name)) {
        return Err(format!("there is no rewrite named `{name}`"));
    }
    let decomposed;
    let function = if options.target.routines {
        function
    } else {
        decomposed = axloom_ir::decompose(function.clone())
            .map_err(|error| error.into_iter().map(|fault| fault.message).collect::<String>())?;
        &decomposed
    };
    let written = Form::written(function).map_err(search::fault("simplified"))?;
    let attempt = |policy| {
        let best = Planner { options, policy, stage }.cheapest(&written)?;
        Ok((best.planned, best.text))
    };
    match options.memory_limit {
        Some(limit) => memory::within_limit(limit, &function.mesh, &options.target, attempt),
        None => attempt(MemoryPolicy::default()),
    }
}
