//! Tiles a chain of steps by slabs, so that what they hand on stays in a thread's cache.

use super::scratch::{Sized, Sizer, is_product, touches};
use super::{Freedom, changed_by, declined, each_stretch, price, use_counts, used_by, variant};
use crate::Target;
use axloom_core::geometry::may_cut;
use axloom_core::kernel::{Kernel, Role};
use axloom_core::plan::{BufferId, Coord, Dims, Phase, Plan, Step, Tiled, TilingDecision};
use std::collections::VecDeque;

/// Longer chains gain little more, and take longer to search.
const MOST_STEPS: usize = 16;
/// How many steps a chain may pass that aren't its own.
const MOST_PASSED: usize = 24;

const NO_AXIS: &str = "along every axis, one of the steps needs elements from beyond its slab";
const IRREGULAR: &str = "a step scatters, or has a halo or an empty block";

struct Tiler<'t> {
    plan: &'t Plan,
    sizer: Sizer<'t>,
    freedom: Freedom,
    decisions: Vec<TilingDecision>,
}

pub fn tile_chains(plan: &mut Plan, kernels: &mut Vec<Kernel>, target: &Target, freedom: Freedom) {
    let (uses, mut steps) = (use_counts(plan), std::mem::take(&mut plan.steps));
    let mut tiler =
        Tiler { plan, sizer: Sizer { plan, target, uses }, freedom, decisions: Vec::new() };
    if target.tiled_steps {
        each_stretch(&mut steps, &mut |list| *list = tiler.list(std::mem::take(list)));
    }
    (plan.tilings, plan.steps) = (tiler.decisions, steps);
    for launch in plan.launches_mut() {
        if launch.uncut[..] == [false] && kernels[launch.kernel].dims[0].fixed.is_some() {
            variant(launch, kernels, |kernel| kernel.dims[0].fixed = None);
        }
    }
}

/// The first steps of a list: some in tiles, and the others before or after those.
#[derive(Clone)]
struct Chain {
    before: Vec<Step>,
    tiled: Tiled,
    after: Vec<Step>,
}

impl Chain {
    fn len(&self) -> usize {
        self.before.len() + self.tiled.body.len() + self.after.len()
    }
}

/// Whether a step must come after some others.
fn follows(step: &Step, earlier: &[Step]) -> bool {
    let (used, changed) = (used_by(step), changed_by(step));
    earlier.iter().any(|other| {
        changed_by(other).iter().any(|it| used.contains(it) || changed.contains(it))
            || used_by(other).iter().any(|it| changed.contains(it))
    })
}

impl Tiler<'_> {
    fn list(&mut self, steps: Vec<Step>) -> Vec<Step> {
        let (mut list, mut waiting) = (Vec::new(), VecDeque::from(steps));
        while let rest @ [_, ..] = waiting.make_contiguous() {
            match self.best_chain(rest) {
                Ok((chain, Sized { tiled, gain, .. })) => {
                    let (site, steps) = (tiled.site.clone(), self.describe(&tiled.body));
                    self.decisions.push(TilingDecision { steps, site, outcome: Ok(gain) });
                    waiting.drain(..chain.len());
                    chain.after.into_iter().rev().for_each(|step| waiting.push_front(step));
                    // What runs before may be a chain of its own.
                    let before = self.list(chain.before);
                    list.extend(before.into_iter().chain([Step::Tiled(tiled)]));
                }
                Err(reason) => {
                    self.note(&rest[0], &rest[1..], reason);
                    list.extend(waiting.pop_front());
                }
            }
        }
        list
    }

    fn describe(&self, steps: &[Step]) -> String {
        Vec::from_iter(steps.iter().filter_map(|step| Some(self.plan.summary(step)?.what)))
            .join(", ")
    }

    /// Records why a large result goes through memory to the step that follows.
    fn note(&mut self, step: &Step, rest: &[Step], reason: String) {
        let Some((site, next)) = self.plan.summary(step).and_then(|it| it.site).zip(rest.first())
        else {
            return;
        };
        let is_handed_on =
            |buffer: &BufferId| self.sizer.is_large(*buffer) && used_by(next).contains(buffer);
        if next.domain().is_some() && step.written().iter().any(is_handed_on) {
            self.decisions.push(declined(
                self.describe(&[step.clone(), next.clone()]),
                site,
                reason,
            ));
        }
    }

    /// The chain from the first of some steps that is worth most, or the main reason why there is none.
    fn best_chain(&self, steps: &[Step]) -> Result<(Chain, Sized), String> {
        let first = &steps[0];
        first.domain().filter(|_| first.is_regular(self.plan)).ok_or(IRREGULAR)?;
        if !first.accesses().iter().any(|access| self.sizer.is_large(access.buffer)) {
            return Err("it fits the cache as it is".to_owned());
        }
        if self.freedom == Freedom::None {
            return Err("the tiles would keep more buffers alive at once".to_owned());
        }
        let (mut best, mut reason) = (None::<(Chain, Sized)>, None);
        for dims in self.cuts(first) {
            match self.chain_along(steps, dims) {
                // Of chains that are about as good, the outermost has the longest stretches of memory.
                Ok(found)
                    if best.as_ref().is_none_or(|best| found.1.worth > 1.05 * best.1.worth) =>
                {
                    best = Some(found)
                }
                Err(why) if reason.as_ref().is_none_or(|reason| reason == NO_AXIS) => {
                    reason = Some(why)
                }
                _ => {}
            }
        }
        best.ok_or_else(|| reason.unwrap_or(NO_AXIS.to_owned()))
    }

    /// The dimensions of a step that tiles may have: each alone, and each at one point of a batch.
    fn cuts(&self, step: &Step) -> Vec<Dims> {
        let Some(result) = step.accesses().iter().rfind(|it| step.written().contains(&it.buffer))
        else {
            return Vec::new();
        };
        let dims = Dims::from_iter(
            result.coords.iter().filter_map(Coord::dimension).filter(|&dim| may_cut(step, dim)),
        );
        let is_batch = |dim: &usize| {
            step.accesses().iter().all(|it| it.coords.iter().any(|coord| coord.depends_on(*dim)))
        };
        let mut cuts = Vec::from_iter(dims.iter().map(|&dim| Dims::from_elem(dim, 1)));
        for (position, &dim) in dims.iter().enumerate() {
            let outer =
                dims[..position].iter().copied().filter(|dim| !is_product(step) || is_batch(dim));
            let batched = Dims::from_iter(outer.chain([dim]));
            match batched.len() {
                1 => {}
                // A slab of a whole batch would keep no matrix near.
                _ if is_product(step) => cuts.insert(0, batched),
                _ => cuts.push(batched),
            }
        }
        cuts
    }

    fn chain_along(&self, steps: &[Step], dims: Dims) -> Result<(Chain, Sized), String> {
        let first = &steps[0];
        let tiled = Tiled {
            domain: dims.iter().filter_map(|&dim| Some(first.domain()?[dim].clone())).collect(),
            body: vec![first.clone()],
            phases: vec![Phase::Tile(dims.clone())],
            scratch: Vec::new(),
            skew: None,
            band: None,
            point_bytes: 0,
            tile_bytes: 1,
            grain: 1,
            site: self.plan.summary(first).and_then(|it| it.site.cloned()).unwrap_or_default(),
        };
        let mut best = Err::<(Chain, Sized), String>(NO_AXIS.to_owned());
        if !tiled.keeps_to_tiles(self.plan, first, &dims) {
            return best;
        }
        let mut chain = Chain { before: Vec::new(), tiled, after: Vec::new() };
        for step in steps[1..].iter().take_while(|step| step.bodies().next().is_none()) {
            let outcome = self.extended(&chain, step).map(|longer| {
                chain = longer;
                self.sizer.sized(chain.tiled.clone())
            });
            let has_joined = outcome.is_ok();
            match outcome.flatten() {
                Ok(sized) if !best.as_ref().is_ok_and(|best| best.1.worth >= sized.worth) => {
                    best = Ok((chain.clone(), sized))
                }
                Err(why) if best.as_ref().is_err_and(|earlier| earlier == NO_AXIS) => {
                    best = Err(why)
                }
                _ => {}
            }
            if !has_joined && !self.pass(&mut chain, step) {
                break;
            }
            if chain.tiled.body.len() >= MOST_STEPS
                || chain.len() - chain.tiled.body.len() > MOST_PASSED
            {
                break;
            }
        }
        best
    }

    /// Puts a step that is no member before or after the tiles, if the schedule may.
    fn pass(&self, chain: &mut Chain, step: &Step) -> bool {
        let is_small =
            |buffer: BufferId| price::bytes(self.plan, buffer) <= self.sizer.target.l1_bytes as f64;
        let is_light =
            step.domain().is_some() && step.accesses().iter().all(|it| is_small(it.buffer));
        // An exchange stays where it is, since its readers share one fetch.
        let is_local = step.accesses().iter().all(|access| access.exchange.is_none());
        if !is_local || !(is_light || self.freedom == Freedom::Kernels) {
            return false;
        }
        let waits = follows(step, &chain.tiled.body) || follows(step, &chain.after);
        (if waits { &mut chain.after } else { &mut chain.before }).push(step.clone());
        true
    }

    /// The chain with one more step, and with those before it that make large operands for that step alone.
    fn extended(&self, chain: &Chain, step: &Step) -> Result<Chain, String> {
        if follows(step, &chain.after) {
            return Err(NO_AXIS.to_owned());
        }
        let mut chain = chain.clone();
        let place = chain.tiled.body.len();
        self.insert(&mut chain.tiled, place, step)?;
        for position in (0..chain.before.len()).rev() {
            let (maker, members) = (&chain.before[position], &chain.tiled.body);
            let is_handed_on = |&buffer: &BufferId| {
                self.sizer.is_large(buffer)
                    && members[place..].iter().any(|step| touches(step, buffer))
                    && chain.tiled.slab_axes(self.plan, buffer).is_some()
            };
            let mut passed = chain.before[position + 1..].iter().chain(&members[..place]);
            if maker.written().iter().any(is_handed_on)
                && !passed.any(|it| follows(it, std::slice::from_ref(maker)))
            {
                let mut tiled = chain.tiled.clone();
                if self.insert(&mut tiled, place, maker).is_ok() {
                    chain.tiled = tiled;
                    chain.before.remove(position);
                }
            }
        }
        Ok(chain)
    }

    /// Adds a step that shares a buffer with the chain, if all then stay within their slabs of what is made.
    fn insert(&self, tiled: &mut Tiled, place: usize, step: &Step) -> Result<(), String> {
        let domain = step.domain().filter(|_| step.is_regular(self.plan)).ok_or(IRREGULAR)?;
        let made = Vec::from_iter(tiled.body.iter().flat_map(Step::written));
        if step.accesses().iter().any(|it| it.exchange.is_some() && made.contains(&it.buffer)) {
            return Err("the later step reads elements from other devices".to_owned());
        }
        let mut shared = step.accesses().iter().filter_map(|access| {
            let axes = tiled.slab_axes(self.plan, access.buffer)?;
            axes.iter().map(|&axis| access.coords[axis].dimension()).collect::<Option<Dims>>()
        });
        let is_distinct = |dims: &Dims| (0..dims.len()).all(|it| !dims[..it].contains(&dims[it]));
        let dims = shared
            .find(|dims| {
                is_distinct(dims) && dims.iter().map(|&dim| &domain[dim]).eq(&tiled.domain)
            })
            .ok_or(NO_AXIS)?;
        tiled.body.insert(place, step.clone());
        // A map with one element for each row gains more from the tiles than from knowing its extent.
        if let Step::Kernel(launch) = &mut tiled.body[place]
            && launch.roles[..] == [Role::Parallel]
        {
            launch.uncut[0] = false;
        }
        tiled.phases.insert(place, Phase::Tile(dims));
        let has_exchange =
            tiled.body.iter().flat_map(Step::accesses).any(|it| it.exchange.is_some());
        if has_exchange && tiled.body.iter().any(is_product) {
            return Err("the slices of an exchange would change a product's last bits".to_owned());
        }
        let stays =
            tiled.members().all(|(_, step, dims)| tiled.keeps_to_tiles(self.plan, step, dims));
        stays.then_some(()).ok_or(NO_AXIS.to_owned())
    }
}
