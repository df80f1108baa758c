//! What the planner makes of programs. Their values are checked where they can be run.

mod collectives;
mod fusion;
mod indices;
mod library;
mod memory;
mod narrow;
mod products;
mod routed;
mod rules;
mod schedule;
mod search;
mod stencils;
mod windows;

use crate::{Link, Options, Planned, Target};
use axloom_core::MeshShape;
use axloom_core::plan::{Pattern, Routine, Step};
use axloom_dsl::{Bindings, Program};
use axloom_ir::Function;

/// The function `f` of `source`, on the mesh `(a, b)`.
fn function(source: &str, [a, b]: [usize; 2], sizes: &[(&str, u64)]) -> Function {
    let program = Program::from_source("test.axl", &format!("mesh a, b;\n{source}"));
    let bindings = Bindings {
        mesh: MeshShape::new(vec![("a".into(), a), ("b".into(), b)]).unwrap(),
        sizes: sizes.iter().map(|&(name, size)| (name.to_owned(), size)).collect(),
        ..Bindings::default()
    };
    let instance = program.and_then(|program| program.instantiate("f", &bindings));
    instance.unwrap_or_else(|errors| panic!("{errors}")).function
}

/// Under these the fastest plan is the one that moves least.
fn slow_links() -> Options {
    with_links(vec![Link { bandwidth: 1e6, latency: 0.0 }; 2])
}

fn with_links(links: Vec<Link>) -> Options {
    Options { target: Target { links, ..Target::cpu() }, ..Options::default() }
}

fn planned(source: &str, mesh: [usize; 2], sizes: &[(&str, u64)]) -> Planned {
    crate::plan(&function(source, mesh, sizes), &slow_links()).unwrap()
}

fn patterns(planned: &Planned) -> Vec<Pattern> {
    planned.plan.exchanges.iter().map(|exchange| exchange.pattern).collect()
}

fn received(planned: &Planned) -> u64 {
    axloom_core::forecast(&planned.plan).bytes_received
}

fn peak(planned: &Planned) -> u64 {
    axloom_core::forecast(&planned.plan).peak_bytes
}

fn count(steps: &[Step], is_counted: fn(&Step) -> bool) -> usize {
    let within = |step: &Step| step.bodies().map(|body| count(body, is_counted)).sum::<usize>();
    steps.iter().map(|step| usize::from(is_counted(step)) + within(step)).sum()
}

const PENCIL_FFT: &str = "
    #[axis_resources(x = a, y = b, kz = a, kx = b)]
    pub fn f(field: cf32[x, y, z]) -> cf32[kz, kx, ky] { fft(field, x -> kx, y -> ky, z -> kz) }";

fn cube(side: u64) -> [(&'static str, u64); 3] {
    [("x", side), ("y", side), ("z", side)]
}
