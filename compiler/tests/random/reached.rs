//! Names what a plan and its kernels are made of, so that a test can count what its programs reach.

use axloom_core::kernel::{Effect, Kernel, Role};
use axloom_core::plan::{Coord, Routine, Step, Tiled, TripCount};
use std::collections::BTreeSet;

/// The kinds of step, schedule, collective and outcome that a case has met.
pub type Reached = BTreeSet<String>;

pub fn list_steps(steps: &[Step], reached: &mut Reached) {
    for step in steps {
        if let Some((TripCount::While(_), _)) = step.as_loop() {
            reached.insert("while".into());
        }
        let name = match step {
            Step::Allocate { reuse: None, .. } => "allocate",
            Step::Allocate { .. } => "reuse",
            Step::Free(_) => "free",
            Step::Share { .. } => "share",
            Step::Own(_) => "own",
            Step::Clear(_) => "clear",
            Step::Fetch(_) => "fetch",
            Step::Release(_) => "release",
            Step::Copy { .. } => "copy",
            Step::Kernel(_) => "kernel",
            Step::Library(call) => match &call.routine {
                Routine::Fft(stages) => {
                    reached.extend(stages.iter().map(|(_, kind)| format!("{kind:?}")));
                    "transform"
                }
                Routine::Product => "contract",
                Routine::GroupedProduct => "grouped product",
                Routine::GroupedSum => "grouped sum",
                Routine::Sort(_) => "sort",
                Routine::TopK { .. } => "selection",
                Routine::System(_) => "systems",
                Routine::Lookup(_) => "lookup",
                Routine::Output(output) => output.name(),
                Routine::Ragged(ragged) if ragged.expected_rounds.is_some() => "routed rounds",
                Routine::Ragged(_) => "ragged exchange",
            },
            Step::Tiled(tiled) if tiled.skew.is_some() => "skewed tiles",
            Step::Tiled(_) => "slabs",
            Step::Loop { trip_count: TripCount::Fixed(_), .. } => "for",
            Step::Loop { .. } => "while",
            Step::Branch { .. } => "branch",
        };
        reached.insert(name.into());
        reached.extend(holding(&schedules(step)));
        step.bodies().for_each(|body| list_steps(body, reached));
    }
}

fn holding<'n>(names: &'n [(bool, &str)]) -> impl Iterator<Item = String> + 'n {
    names.iter().filter(|it| it.0).map(|it| it.1.to_owned())
}

fn schedules(step: &Step) -> Vec<(bool, &'static str)> {
    let coords = || step.accesses().iter().flat_map(|access| &access.coords);
    let has_windows =
        coords().any(|coord| matches!(coord, Coord::Affine { terms, .. } if terms.len() > 1));
    match step {
        Step::Tiled(tiled) if tiled.skew.is_none() => vec![
            (tiled.domain.len() > 1, "slabs of a batch"),
            (
                tiled.members().any(|(_, step, dims)| Tiled::sums_over_slabs(step, dims)),
                "sums over slabs",
            ),
            (tiled.band.is_some(), "band"),
        ],
        Step::Library(_) => vec![(has_windows, "windows in a product")],
        Step::Kernel(launch) => vec![
            (has_windows, "strided gather"),
            (coords().any(|coord| matches!(coord, Coord::Near { .. })), "edges in a kernel"),
            (launch.tile.is_some(), "blocked stencil"),
            (launch.only_adds, "additions to a table"),
            (launch.conflicts.is_some(), "stripes"),
        ],
        _ => Vec::new(),
    }
}

pub fn list_kernel(kernel: &Kernel, reached: &mut Reached) {
    let reduces = kernel.effects.iter().any(|effect| matches!(effect, Effect::Reduce { .. }));
    let ends_short = matches!(kernel.dims[..], [_, .., last] if last.role == Role::Parallel && matches!(last.fixed, Some(2..=4)));
    reached.extend(holding(&[
        (kernel.operands.iter().any(|operand| operand.streams), "streamed stores"),
        (
            kernel.operands.iter().any(|operand| operand.component.is_some()),
            "components in one load",
        ),
        (kernel.recurrence.is_some() && reduces, "loop for each vector"),
        (
            ends_short && kernel.operands.iter().any(|operand| !operand.indexed.is_empty()),
            "interleaved rows",
        ),
        (kernel.effects.len() >= 5 && kernel.dims.len() == 2, "unrolled components"),
    ]));
}
