//! Merges kernels that run over one domain into a kernel with several outputs.
//!
//! What one stores and the next loads then stays in registers, and what both load is loaded once. If
//! the later one needs a reduction along the last dimension, each row is swept again while it is in the
//! first-level cache.

use super::fusion::SPARSE;
use super::{Freedom, changed_by, each_stretch, price, use_counts, used_by};
use crate::Target;
use crate::lower::{Draft, Lowered};
use axloom_core::kernel::Role;
use axloom_core::plan::{Access, BufferId, Coord, Launch, Mode, Plan, Step};

/// Each buffer is a stream that the processor has to follow, and each instruction takes time to compile.
const MOST_BUFFERS: usize = 24;
const MOST_INSTRUCTIONS: usize = 1500;
/// Shorter rows are better vectorised across each other.
const SHORTEST_ROW: u64 = 16;
/// How many steps back a kernel looks for a partner.
const FARTHEST: usize = 512;

struct Merger<'m> {
    plan: &'m Plan,
    target: &'m Target,
    freedom: Freedom,
    drafts: &'m mut Vec<Draft>,
    uses: Vec<u32>,
    /// For each buffer, whether it is large or is worked out from a large one.
    follows_fields: Vec<bool>,
}

pub fn merge_kernels(Lowered { plan, drafts }: &mut Lowered, target: &Target, freedom: Freedom) {
    let follows_fields = follows_fields(plan, target);
    let (uses, mut steps) = (use_counts(plan), std::mem::take(&mut plan.steps));
    let mut merger = Merger { plan, target, freedom, drafts, uses, follows_fields };
    each_stretch(&mut steps, &mut |list| {
        for step in std::mem::take(list) {
            merger.append(list, step);
        }
    });
    plan.steps = steps;
}

fn follows_fields(plan: &Plan, target: &Target) -> Vec<bool> {
    let is_large = |buffer| price::bytes(plan, buffer) > target.l1_bytes as f64;
    let mut follows = Vec::from_iter((0..plan.buffers.len()).map(is_large));
    let steps = Vec::from_iter(
        plan.steps.iter().flat_map(Step::all).filter(|it| it.bodies().next().is_none()),
    );
    // The second round follows what loops carry.
    for step in steps.iter().chain(&steps) {
        if used_by(step).iter().any(|&buffer| follows[buffer]) {
            changed_by(step).into_iter().for_each(|buffer| follows[buffer] = true);
        }
    }
    follows
}

fn is_mergeable(launch: &Launch) -> bool {
    launch.checks.is_empty() && launch.accesses.iter().all(|access| access.mode != Mode::Update)
}

fn is_same_element(one: &Access, other: &Access) -> bool {
    (one.buffer, &one.coords, one.exchange) == (other.buffer, &other.coords, other.exchange)
}

fn overlap(these: &[BufferId], those: &[BufferId]) -> bool {
    these.iter().any(|buffer| those.contains(buffer))
}

impl Merger<'_> {
    /// Adds a step to the end of a list, or to a kernel that is in it.
    fn append(&mut self, list: &mut Vec<Step>, step: Step) {
        let Step::Kernel(later) = &step else { return list.push(step) };
        let needed = used_by(&step);
        let mut may_rise = true;
        for position in (list.len().saturating_sub(FARTHEST)..list.len()).rev() {
            let Step::Kernel(earlier) = &list[position] else {
                // A renaming costs nothing to pass, unless it brings what the kernel needs.
                let Step::Share { to, .. } = list[position] else { break };
                may_rise &= !needed.contains(&to);
                continue;
            };
            let may_sink = || {
                let made = changed_by(&list[position]);
                list[position + 1..].iter().all(|other| !overlap(&made, &used_by(other)))
            };
            if self.gains(earlier, later)
                && (may_rise || may_sink())
                && let Some(merged) = self.merged(earlier, later)
            {
                let rest = list.split_off(position + 1);
                list.pop();
                // The merged kernel may now find another partner.
                if may_rise {
                    self.append(list, merged);
                    return list.extend(rest);
                }
                list.extend(rest);
                return self.append(list, merged);
            }
            let written = list[position].written();
            let is_small = written
                .iter()
                .all(|&it| price::bytes(self.plan, it) <= self.target.l1_bytes as f64);
            if !is_mergeable(earlier) || !(is_small || self.freedom == Freedom::Kernels) {
                break;
            }
            may_rise &= !overlap(&written, &needed);
        }
        list.push(step);
    }

    /// Whether one kernel for both would save more than it costs to compile.
    fn gains(&self, earlier: &Launch, later: &Launch) -> bool {
        let (longer, shorter) = (&earlier.domain, &later.domain);
        if !is_mergeable(earlier) || !is_mergeable(later) || !longer.starts_with(shorter) {
            return false;
        }
        // Picks from a large table may share its tiles, but a sum of them could not.
        let is_sparse = |access: &Access| {
            let least = (self.target.cache_bytes as f64)
                .max(SPARSE * price::footprint(self.plan, access, longer));
            access.coords.contains(&Coord::Indexed)
                && price::bytes(self.plan, access.buffer) > least
        };
        if later.roles.contains(&Role::Reduced) && earlier.accesses.iter().any(is_sparse) {
            return false;
        }
        let is_shared =
            |access: &&Access| earlier.accesses.iter().any(|it| is_same_element(it, access));
        let shared = later
            .accesses
            .iter()
            .filter(is_shared)
            .map(|it| price::footprint(self.plan, it, shorter));
        // Scalars merge whatever they read, since their whole cost is the launch. But a loop's counter
        // stays apart from a probe of its fields, so that tiles can run ahead of the probe.
        let follows =
            |launch: &Launch| launch.accesses.iter().any(|it| self.follows_fields[it.buffer]);
        match longer.is_empty() {
            true => follows(earlier) == follows(later),
            false => shared.sum::<f64>() > price::points(self.plan, shorter) / 2.0,
        }
    }

    fn merged(&mut self, earlier: &Launch, later: &Launch) -> Option<Step> {
        let [first, second] = [earlier, later].map(|launch| &self.drafts[launch.kernel]);
        let made = |access: &Access| {
            earlier.accesses.iter().find(|it| it.mode != Mode::Read && it.buffer == access.buffer)
        };
        let mut needs_totals = false;
        for access in &later.accesses {
            let Some(source) = made(access) else { continue };
            earlier
                .accesses
                .iter()
                .find(|it| it.mode != Mode::Read && is_same_element(it, access))?;
            needs_totals |= source.mode != Mode::Write;
        }
        let by_rows = needs_totals || first.reduces_rows() || second.reduces_rows();
        let roles = self.roles(earlier, later, by_rows)?;
        let loops = earlier.domain.iter().cloned().zip(roles).collect();
        let mut draft = Draft::joined(&[first, second], loops, by_rows)?;

        // What only the later kernel used needs no memory any more.
        let mut both = Vec::from_iter(
            later
                .accesses
                .iter()
                .filter(|it| earlier.accesses.iter().any(|own| own.buffer == it.buffer))
                .map(|it| it.buffer),
        );
        both.sort_unstable();
        both.dedup();
        let is_made = |buffer: BufferId| {
            earlier.accesses.iter().any(|it| it.buffer == buffer && it.mode != Mode::Read)
        };
        draft.keep_stores(|buffer| {
            !(both.contains(&buffer) && is_made(buffer) && self.uses[buffer] == 1)
        });

        let (kernel, launch) = draft.finish(self.plan, self.drafts.len());
        let mut buffers = Vec::from_iter(
            launch.accesses.iter().filter(|it| !it.coords.is_empty()).map(|it| it.buffer),
        );
        buffers.sort_unstable();
        buffers.dedup();
        if buffers.len() > MOST_BUFFERS
            || kernel.body.len() > MOST_INSTRUCTIONS
            || kernel.verify().is_err()
        {
            return None;
        }
        both.into_iter().for_each(|buffer| self.uses[buffer] -= 1);
        self.drafts.push(draft);
        Some(Step::Kernel(launch))
    }

    /// The roles of the merged kernel's dimensions, if the two kernels' agree.
    fn roles(&self, earlier: &Launch, later: &Launch, by_rows: bool) -> Option<Vec<Role>> {
        let is_map = |launch: &Launch| launch.roles.iter().all(|role| *role == Role::Parallel);
        if !by_rows {
            let roles = if is_map(earlier) { &later.roles } else { &earlier.roles };
            let agree = earlier.domain == later.domain && (is_map(later) || later.roles == *roles);
            return agree.then(|| roles.to_vec());
        }
        let (row, outer) = earlier.domain.split_last()?;
        let mut roles = vec![Role::Parallel; outer.len()];
        roles.push(Role::Reduced);
        let fits = |launch: &Launch| is_map(launch) || launch.roles[..] == roles;
        let is_row = self.target.row_kernels
            && row.size >= SHORTEST_ROW
            && later.domain.len() >= outer.len();
        (is_row && fits(earlier) && fits(later)).then_some(roles)
    }
}
