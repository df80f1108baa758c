//! Decides what shares a pass over memory, and what overlaps with an exchange.
//!
//! The passes for transforms, views and fusion work on the placed program. The others work on its steps, whose accesses are
//! affine in their loops, so that whether two steps can share a loop or a tile is a comparison.

mod band;
mod conflicts;
mod fusion;
mod hoist;
mod merge;
mod overlap;
mod price;
mod recurrence;
mod scratch;
mod skew;
mod slabs;
mod timeline;
mod traffic;
mod transforms;
mod views;

pub use conflicts::find_conflicts;
pub use fusion::{Fusion, MOST_UNROLLED, component_sizes};
pub use timeline::price_call;
pub use transforms::join_transforms;
pub use views::find_views;

use crate::Options;
use crate::lower::{self, Lowered};
use crate::rewrite::HALO_ONCE;
use axloom_core::kernel::Kernel;
use axloom_core::peak_bytes;
use axloom_core::plan::{BufferId, Launch, Plan, Site, Step, TilingDecision};
use rustc_hash::FxHashMap;

/// How far the schedule may move steps. Each move may lengthen the life of a buffer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Freedom {
    /// Steps stay as they were lowered, and only loops are skewed.
    None,
    /// Neighbours may be joined.
    Neighbours,
    /// A kernel may also move past other kernels to join one.
    Kernels,
}

/// The boldest schedule that holds no more memory than the plain one, but for a small margin.
pub fn schedule(lowered: &Lowered, options: &Options) -> (Plan, Vec<Kernel>) {
    let peak = |plan: &Plan| peak_bytes(plan, plan.mesh.devices() - 1);
    let plain = apply(lowered.clone(), options, Freedom::None);
    let least = peak(&plain.0);
    let most = least.saturating_add(if options.memory_limit.is_some() { 0 } else { least / 64 });
    let bolder = [Freedom::Kernels, Freedom::Neighbours].into_iter();
    let mut bolder = bolder.map(|freedom| apply(lowered.clone(), options, freedom));
    bolder.find(|(plan, _)| peak(plan) <= most).unwrap_or(plain)
}

fn apply(mut lowered: Lowered, options: &Options, freedom: Freedom) -> (Plan, Vec<Kernel>) {
    let target = &options.target;
    if freedom > Freedom::None {
        merge::merge_kernels(&mut lowered, target, freedom);
        recurrence::move_loops_into_kernels(&mut lowered, target);
    }
    let (mut plan, mut kernels) = lowered.finish();
    slabs::tile_chains(&mut plan, &mut kernels, target, freedom);
    band::skip_masked_columns(&mut plan, &mut kernels);
    traffic::block_stencils(&mut plan, target);
    lower::add_fetches_and_allocations(&mut plan);
    if options.allows(HALO_ONCE) {
        hoist::fetch_before_loops(&mut plan);
    }
    lower::add_frees(&mut plan);
    skew::tile_loops(&mut plan, target, &kernels);
    traffic::stream_results(&mut plan, &mut kernels, target);
    overlap::plan_overlap(&mut plan, target);
    let kernels = number_kernels(&mut plan, &kernels);
    (plan, kernels)
}

/// Gives a launch a changed copy of its kernel.
fn variant(launch: &mut Launch, kernels: &mut Vec<Kernel>, change: impl FnOnce(&mut Kernel)) {
    let mut kernel = kernels[launch.kernel].clone();
    change(&mut kernel);
    launch.kernel = kernels.len();
    kernels.push(kernel);
}

/// The kernels that are launched. Equal ones get one number, so that they are compiled once.
fn number_kernels(plan: &mut Plan, kernels: &[Kernel]) -> Vec<Kernel> {
    let (mut used, mut numbers) = (Vec::new(), FxHashMap::default());
    for launch in plan.launches_mut() {
        launch.kernel = *numbers.entry(&kernels[launch.kernel]).or_insert_with_key(|&kernel| {
            used.push(kernel.clone());
            used.len() - 1
        });
    }
    used
}

/// Changes each list of a plan's steps, the inner ones first. The plan has no steps meanwhile.
fn each_list(steps: &mut Vec<Step>, change: &mut impl FnMut(&mut Vec<Step>)) {
    steps.iter_mut().flat_map(Step::bodies_mut).for_each(|body| each_list(body, change));
    change(steps);
}

/// As [`each_list`], for the stretches between outputs. A step that moved before one might fail too early.
fn each_stretch(steps: &mut Vec<Step>, change: &mut impl FnMut(&mut Vec<Step>)) {
    each_list(steps, &mut |list| {
        let mut stretch = Vec::new();
        for step in std::mem::take(list) {
            if step.has_output() {
                change(&mut stretch);
                list.append(&mut stretch);
                list.push(step);
            } else {
                stretch.push(step);
            }
        }
        change(&mut stretch);
        list.append(&mut stretch);
    });
}

/// The buffers that a step, or one inside it, fills or changes.
fn changed_by(step: &Step) -> Vec<BufferId> {
    let of = |step: &Step| match *step {
        Step::Share { to: buffer, .. } | Step::Own(buffer) => [buffer][..].into(),
        _ => step.written(),
    };
    step.all().into_iter().flat_map(of).collect()
}

/// The buffers whose contents a step, or one inside it, may use.
fn used_by(step: &Step) -> Vec<BufferId> {
    let of = |step: &Step| {
        let reads = step.accesses().iter().filter(|it| !step.written().contains(&it.buffer));
        let other = match *step {
            Step::Share { from: buffer, .. }
            | Step::Own(buffer)
            | Step::Branch { condition: buffer, .. } => Some(buffer),
            Step::Loop { trip_count: axloom_core::plan::TripCount::While(condition), .. } => {
                Some(condition)
            }
            _ => None,
        };
        Vec::from_iter(reads.map(|access| access.buffer).chain(other))
    };
    step.all().into_iter().flat_map(of).collect()
}

/// For each buffer, how many steps use it, where a result counts as one.
fn use_counts(plan: &Plan) -> Vec<u32> {
    let mut counts = vec![0; plan.buffers.len()];
    let steps = plan.steps.iter().flat_map(Step::all);
    for step in steps.filter(|step| !matches!(step, Step::Loop { .. })) {
        let mut used = if let Step::Branch { condition, .. } = *step {
            vec![condition]
        } else {
            used_by(step)
        };
        used.sort_unstable();
        used.dedup();
        used.into_iter().for_each(|buffer| counts[buffer] += 1);
    }
    plan.results.iter().for_each(|port| counts[port.buffer] += 1);
    counts
}

fn declined(steps: String, site: &Site, reason: impl Into<String>) -> TilingDecision {
    TilingDecision { steps, site: site.clone(), outcome: Err(reason.into()) }
}
