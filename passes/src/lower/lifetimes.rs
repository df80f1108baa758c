//! Allocates each buffer for its first write and frees it after its last use, opens each exchange
//! around its readers, and lets a step write over an input that it uses last.

use axloom_core::plan::{BufferId, Mode, Plan, Step, TripCount};
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeMap, BTreeSet};

type Live = BTreeSet<BufferId>;

/// The buffers that a step fills or uses, other than those that live only in its tiles.
fn outside<'s>(
    step: &'s Step,
    buffers: impl Iterator<Item = BufferId> + 's,
) -> impl Iterator<Item = BufferId> + 's {
    buffers.filter(move |&buffer| !matches!(step, Step::Tiled(tiled) if tiled.is_scratch(buffer)))
}

/// Puts before each step a `Fetch` of the exchanges that it is the first to read through, and then an
/// `Allocate` of what it fills. An exchange's `Release` follows its last reader.
fn with_fetches_and_allocations(steps: Vec<Step>) -> Vec<Step> {
    let exchanges = |step: &Step| -> BTreeSet<_> {
        step.parts().iter().flat_map(Step::accesses).filter_map(|access| access.exchange).collect()
    };
    let mut last = BTreeMap::new();
    for (position, step) in steps.iter().enumerate() {
        last.extend(exchanges(step).into_iter().map(|id| (id, position)));
    }
    let (mut fetched, mut all) = (BTreeSet::new(), Vec::new());
    for (position, mut step) in steps.into_iter().enumerate() {
        if !matches!(step, Step::Tiled(_)) {
            step.bodies_mut()
                .for_each(|body| *body = with_fetches_and_allocations(std::mem::take(body)));
        }
        let used = exchanges(&step);
        all.extend(used.iter().copied().filter(|&id| fetched.insert(id)).map(Step::Fetch));
        let is_updated = |buffer| {
            step.accesses().iter().any(|it| it.buffer == buffer && it.mode == Mode::Update)
        };
        let filled = outside(&step, step.parts().iter().flat_map(Step::written))
            .filter(|&it| !is_updated(it));
        all.extend(filled.map(|buffer| Step::Allocate { buffer, reuse: None }));
        all.push(step);
        all.extend(used.into_iter().filter(|id| last[id] == position).map(Step::Release));
    }
    all
}

pub fn add_fetches_and_allocations(plan: &mut Plan) {
    plan.steps = with_fetches_and_allocations(std::mem::take(&mut plan.steps));
}

pub fn add_frees(plan: &mut Plan) {
    let steps = std::mem::take(&mut plan.steps);
    let params = plan.params.iter().map(|port| port.buffer).collect();
    let results: Live = plan.results.iter().map(|port| port.buffer).collect();
    let (steps, needed) = Lifetimes { plan }.list(steps, results);
    plan.steps = freeing(&params, &needed, steps);
}

/// Some steps, after freeing what is `filled` but not `needed` by them.
fn freeing(filled: &Live, needed: &Live, steps: Vec<Step>) -> Vec<Step> {
    filled.difference(needed).map(|&buffer| Step::Free(buffer)).chain(steps).collect()
}

struct Lifetimes<'p> {
    plan: &'p Plan,
}

impl Lifetimes<'_> {
    /// The slot that a step fills, and those that it needs filled; the steps inside it aside.
    fn touched(&self, step: &Step) -> (Option<BufferId>, SmallVec<[BufferId; 4]>) {
        let accessed = step.parts().iter().flat_map(Step::accesses).map(|access| access.buffer);
        let mut used: SmallVec<_> = outside(step, accessed).collect();
        match *step {
            Step::Allocate { buffer, .. } => return (Some(buffer), used),
            Step::Share { from, to } => return (Some(to), smallvec![from]),
            Step::Own(buffer) | Step::Clear(buffer) | Step::Copy { target: buffer, .. } => {
                used.push(buffer)
            }
            Step::Fetch(id) | Step::Release(id) => used.push(self.plan.exchanges[id].buffer),
            Step::Loop { trip_count: TripCount::While(condition), .. }
            | Step::Branch { condition, .. } => {
                used.push(condition);
            }
            _ => {}
        }
        (None, used)
    }

    /// Adds to `needed` the slots that some steps use before they fill them.
    fn add_needs(&self, steps: &[Step], filled: &mut Live, needed: &mut Live) {
        for step in steps {
            let (fills, used) = self.touched(step);
            needed.extend(used.into_iter().filter(|buffer| !filled.contains(buffer)));
            // What a block fills is its own, carried, or filled by both sides of a branch.
            step.bodies()
                .filter(|_| !matches!(step, Step::Tiled(_)))
                .for_each(|body| self.add_needs(body, filled, needed));
            filled.extend(fills);
        }
    }

    /// The steps with their frees, given what is `live` after them, and what they need before.
    fn list(&self, steps: Vec<Step>, mut live: Live) -> (Vec<Step>, Live) {
        let mut reversed: Vec<Step> = Vec::new();
        // The last step that was no `Allocate`, and what dies in it that no output has taken yet.
        let (mut writer, mut dying) = (0, Vec::<BufferId>::new());
        for mut step in steps.into_iter().rev() {
            let (fills, used) = self.touched(&step);
            match &mut step {
                Step::Allocate { buffer, reuse } => {
                    *reuse = self.reusable(&reversed[writer], *buffer, &dying);
                    dying.retain(|&other| Some(other) != *reuse);
                }
                Step::Loop { body, .. } => {
                    let mut round = live.clone();
                    round.extend(used.iter().copied());
                    self.add_needs(body, &mut Live::new(), &mut round);
                    let (steps, needed) = self.list(std::mem::take(body), round.clone());
                    *body = freeing(&round, &needed, steps);
                    reversed.extend(round.difference(&live).map(|&buffer| Step::Free(buffer)));
                    live = round;
                }
                Step::Branch { then, otherwise, .. } => {
                    let sides = [&mut *then, &mut *otherwise]
                        .map(|side| self.list(std::mem::take(side), live.clone()));
                    live =
                        sides.iter().flat_map(|(_, needed)| needed).chain(&used).copied().collect();
                    [*then, *otherwise] =
                        sides.map(|(steps, needed)| freeing(&live, &needed, steps));
                }
                _ => {}
            }
            reversed.extend(fills.filter(|buffer| !live.remove(buffer)).map(Step::Free));
            if !matches!(step, Step::Allocate { .. }) {
                dying = used.into_iter().filter(|&buffer| live.insert(buffer)).collect();
                reversed.extend(dying.iter().map(|&buffer| Step::Free(buffer)));
                writer = reversed.len();
            }
            reversed.push(step);
        }
        reversed.reverse();
        (reversed, live)
    }

    /// One of the `dying` buffers that `step` reads only where it then writes `target`.
    fn reusable(&self, step: &Step, target: BufferId, dying: &[BufferId]) -> Option<BufferId> {
        let fits = |&&source: &&BufferId| self.plan.may_overwrite(step, target, source);
        // A parameter that isn't donated still belongs to the caller.
        let port = |buffer: BufferId| self.plan.params.iter().find(|port| port.buffer == buffer);
        // Of several outputs, each should keep its own variable's storage.
        let name = |buffer: BufferId| &self.plan.buffers[buffer].label;
        let owned = dying
            .iter()
            .filter(fits)
            .filter(|&&buffer| port(buffer).is_none_or(|port| port.donated));
        owned.copied().min_by_key(|&buffer| (port(buffer).is_none(), name(buffer) != name(target)))
    }
}
