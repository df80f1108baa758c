//! Tiles a chain of steps by slabs, so that what they hand on stays in a thread's cache.

use super::{Freedom, changed_by, declined, each_list, price, use_counts, used_by};
use crate::Target;
use axloom_core::geometry::may_cut;
use axloom_core::plan::{
    BufferId, Mode, Phase, Plan, Scratch, Step, Tiled, TilingDecision, TilingGain,
};
use std::collections::{BTreeMap, BTreeSet};

/// Longer chains gain little more, and take longer to search.
const MOST_STEPS: usize = 12;
/// With fewer slabs, threads could not share them evenly.
const LEAST_SLABS: u64 = 8;
/// A slab along an innermost axis keeps this many neighbours together.
const GRAIN: u64 = 16;
/// A slab's share of the cache, as the operands that stream past need room too. If it can't be that
/// thin, it may spill into the next cache by the second factor.
const CACHE_SHARE: f64 = 9.0 / 32.0;
const MOST_CACHES: f64 = 2.25;
/// Starting on a new stretch of memory, before the prefetcher follows, costs as much as these bytes.
const RESTART_BYTES: f64 = 512.0;
/// Tiles must be this much faster, to pay for preparing each of them.
const LEAST_GAIN: f64 = 1.02;

struct Tiler<'t> {
    plan: &'t Plan,
    target: &'t Target,
    freedom: Freedom,
    uses: Vec<u32>,
    decisions: Vec<TilingDecision>,
}

pub fn tile_chains(plan: &mut Plan, target: &Target, freedom: Freedom) {
    let (uses, mut steps) = (use_counts(plan), std::mem::take(&mut plan.steps));
    let mut tiler = Tiler { plan, target, freedom, uses, decisions: Vec::new() };
    if target.tiled_steps {
        each_list(&mut steps, &mut |list| *list = tiler.list(list));
    }
    (plan.tilings, plan.steps) = (tiler.decisions, steps);
}

/// Some steps of a list, and how they would be tiled.
struct Chain {
    /// How many of the list's steps it stands for.
    length: usize,
    /// Those among them that run before the tiles instead.
    hoisted: Vec<Step>,
    tiled: Tiled,
    gain: TilingGain,
}

impl Chain {
    fn saving(&self) -> f64 {
        self.gain.untiled_seconds - self.gain.seconds
    }
}

impl Tiler<'_> {
    fn list(&mut self, mut rest: &[Step]) -> Vec<Step> {
        let mut list = Vec::new();
        while let Some(first) = rest.first() {
            let mut length = 1;
            match self.best_chain(rest) {
                Ok(chain) => {
                    let (site, step) = (chain.tiled.site.clone(), Step::Tiled(chain.tiled));
                    let steps = self.describe(step.parts());
                    self.decisions.push(TilingDecision { steps, site, outcome: Ok(chain.gain) });
                    list.extend(chain.hoisted.into_iter().chain([step]));
                    length = chain.length;
                }
                Err(reason) => {
                    self.note(first, &rest[1..], reason);
                    list.push(first.clone());
                }
            }
            rest = &rest[length..];
        }
        list
    }

    fn describe(&self, steps: &[Step]) -> String {
        Vec::from_iter(steps.iter().filter_map(|step| Some(self.plan.summary(step)?.what)))
            .join(", ")
    }

    fn is_large(&self, buffer: BufferId) -> bool {
        price::bytes(self.plan, buffer) >= self.target.cache_bytes as f64
    }

    /// Records why a large result goes through memory to the step that follows.
    fn note(&mut self, step: &Step, rest: &[Step], reason: String) {
        let Some((site, next)) = self.plan.summary(step).and_then(|it| it.site).zip(rest.first())
        else {
            return;
        };
        let is_handed_on =
            |buffer: &BufferId| self.is_large(*buffer) && used_by(next).contains(buffer);
        if next.domain().is_some() && step.written().iter().any(is_handed_on) {
            self.decisions.push(declined(
                self.describe(&[step.clone(), next.clone()]),
                site,
                reason,
            ));
        }
    }

    /// The chain from the first of some steps that saves most, or the main reason why there is none.
    fn best_chain(&self, steps: &[Step]) -> Result<Chain, String> {
        let first = &steps[0];
        let domain = first.domain().filter(|_| first.is_regular(self.plan)).ok_or(IRREGULAR)?;
        if !first.accesses().iter().any(|access| self.is_large(access.buffer)) {
            return Err("it fits the cache as it is".to_owned());
        }
        if self.freedom == Freedom::None {
            return Err("the tiles would keep more buffers alive at once".to_owned());
        }
        let (mut best, mut reason) = (None::<Chain>, None);
        for dim in (0..domain.len()).filter(|&dim| may_cut(first, dim)) {
            match self.chain_along(steps, dim) {
                // Of chains that are about as good, the outermost has the longest stretches of memory.
                Ok(chain)
                    if best.as_ref().is_none_or(|best| chain.saving() > 1.1 * best.saving()) =>
                {
                    best = Some(chain)
                }
                Ok(_) => {}
                Err(why) if reason.as_ref().is_none_or(|reason| reason == NO_AXIS) => {
                    reason = Some(why)
                }
                Err(_) => {}
            }
        }
        best.ok_or_else(|| reason.unwrap_or(NO_AXIS.to_owned()))
    }

    fn chain_along(&self, steps: &[Step], dim: usize) -> Result<Chain, String> {
        let first = &steps[0];
        let mut tiled = Tiled {
            domain: first.domain().into_iter().map(|domain| domain[dim].clone()).collect(),
            body: vec![first.clone()],
            phases: vec![Phase::Tile([dim][..].into())],
            scratch: Vec::new(),
            skew: None,
            point_bytes: 0,
            tile_bytes: (self.target.cache_bytes as f64 * CACHE_SHARE).ceil() as u64,
            grain: 1,
            site: self.plan.summary(first).and_then(|it| it.site.cloned()).unwrap_or_default(),
        };
        let (mut best, mut hoisted) = (Err::<Chain, String>(NO_AXIS.to_owned()), Vec::new());
        for (position, step) in steps.iter().enumerate().take(4 * MOST_STEPS).skip(1) {
            let made = Vec::from_iter(tiled.body.iter().flat_map(Step::written));
            if self.may_hoist(step, &made) {
                hoisted.push(step.clone());
                continue;
            }
            let extended = self.extend(&mut tiled, step, &made);
            let is_last = extended.is_err() || tiled.body.len() == MOST_STEPS;
            let chain = extended.and_then(|()| self.priced(tiled.clone()));
            match chain.map(|(tiled, gain)| Chain {
                length: position + 1,
                hoisted: hoisted.clone(),
                tiled,
                gain,
            }) {
                Ok(chain) if !best.as_ref().is_ok_and(|best| best.saving() >= chain.saving()) => {
                    best = Ok(chain)
                }
                Err(why) if best.as_ref().is_err_and(|earlier| earlier == NO_AXIS) => {
                    best = Err(why)
                }
                _ => {}
            }
            if is_last {
                break;
            }
        }
        best
    }

    /// Whether a step is small, can't fail, and needs nothing that the chain has `made`.
    fn may_hoist(&self, step: &Step, made: &[BufferId]) -> bool {
        let is_small =
            |buffer: BufferId| price::bytes(self.plan, buffer) <= self.target.l1_bytes as f64;
        matches!(step, Step::Kernel(_))
            && step.is_regular(self.plan)
            && step.accesses().iter().all(|it| it.exchange.is_none() && is_small(it.buffer))
            && !used_by(step).iter().chain(&changed_by(step)).any(|buffer| made.contains(buffer))
    }

    /// Adds a step that shares a buffer with the chain, and stays within its slab of all that is `made`.
    fn extend(&self, tiled: &mut Tiled, step: &Step, made: &[BufferId]) -> Result<(), String> {
        let domain = step.domain().filter(|_| step.is_regular(self.plan)).ok_or(IRREGULAR)?;
        if step.accesses().iter().any(|it| it.exchange.is_some() && made.contains(&it.buffer)) {
            return Err("the later step reads elements from other devices".to_owned());
        }
        let shared = step
            .accesses()
            .iter()
            .filter_map(|it| Some((it, tiled.slab_axis(self.plan, it.buffer)?)));
        let mut dims = shared.filter_map(|(access, axis)| access.coords[axis].dimension());
        let dim = dims
            .find(|&dim| domain[dim] == tiled.domain[0] && may_cut(step, dim))
            .ok_or(NO_AXIS)?;
        tiled.body.push(step.clone());
        tiled.phases.push(Phase::Tile([dim][..].into()));
        let has_exchange =
            tiled.body.iter().flat_map(Step::accesses).any(|it| it.exchange.is_some());
        if has_exchange
            && tiled
                .body
                .iter()
                .any(|it| matches!(it, Step::Library(it) if !it.traits().is_exact_in_parts))
        {
            return Err("the slices of an exchange would change a product's last bits".to_owned());
        }
        let mut written = made.iter().copied().chain(step.written());
        written
            .all(|buffer| tiled.slab_axis(self.plan, buffer).is_some())
            .then_some(())
            .ok_or(NO_AXIS.to_owned())
    }

    /// Gives a chain its scratch and its sizes, if tiles pay.
    fn priced(&self, mut tiled: Tiled) -> Result<(Tiled, TilingGain), String> {
        let (plan, device) = (self.plan, self.plan.mesh.devices() - 1);
        tiled.scratch = self.scratch(&tiled);
        let extent = tiled.extents(plan, device)[0];
        let touched =
            BTreeSet::from_iter(tiled.body.iter().flat_map(Step::accesses).map(|it| it.buffer));
        let mut cached = tiled.regions(plan, device, extent).iter().sum::<u64>() as f64;
        for &buffer in &touched {
            let Some(axis) = tiled.slab_axis(plan, buffer) else { continue };
            let users = tiled
                .body
                .iter()
                .filter(|step| step.accesses().iter().any(|it| it.buffer == buffer));
            if users.count() > 1 && !tiled.is_scratch(buffer) {
                cached += price::bytes(plan, buffer);
            }
            if axis + 1 == plan.buffers[buffer].axes.len() && self.is_large(buffer) {
                tiled.grain = GRAIN;
            }
        }
        tiled.point_bytes = (cached / extent as f64).ceil() as u64;
        let (count, shape) = (tiled.slabs(extent), tiled.shape(&[extent], 1));
        let (bytes, cache) =
            (shape.extents[0].saturating_mul(tiled.point_bytes), self.target.cache_bytes);
        if bytes as f64 > MOST_CACHES * cache as f64 {
            return Err(format!("the thinnest slab has {bytes} bytes, and the cache has {cache}"));
        }
        let gain = TilingGain {
            scratch_bytes: tiled.regions(plan, device, shape.extents[0]).iter().sum(),
            tile: shape.extents.to_vec(),
            depth: 1,
            seconds: price::tiled_seconds(plan, self.target, &tiled)
                + self.restarts(&tiled, shape.extents[0]),
            untiled_seconds: price::seconds(plan, self.target, &tiled.body),
        };
        match count {
            ..LEAST_SLABS => {
                Err(format!("there would be only {count} slabs for the threads to share"))
            }
            _ if gain.seconds * LEAST_GAIN > gain.untiled_seconds => {
                Err("tiles would save too little time".to_owned())
            }
            _ => Ok((tiled, gain)),
        }
    }

    /// The time lost where slabs leave a kernel only short stretches of a buffer in memory.
    fn restarts(&self, tiled: &Tiled, extent: u64) -> f64 {
        let (plan, mut stretches) = (self.plan, BTreeMap::new());
        for (_, step, dims) in
            tiled.members().filter(|(_, step, _)| matches!(step, Step::Kernel(_)))
        {
            for access in step.accesses().iter().filter(|it| !tiled.is_scratch(it.buffer)) {
                let buffer = &plan.buffers[access.buffer];
                let Some(axis) = access.coords.iter().position(|it| it.depends_on(dims[0])) else {
                    continue;
                };
                let outer = price::points(plan, &buffer.layout.shardings[..=axis]);
                if self.is_large(access.buffer) {
                    stretches.insert(access.buffer, outer / extent as f64);
                }
            }
        }
        stretches.values().sum::<f64>() * RESTART_BYTES * self.target.byte_seconds
    }

    /// The buffers that only the chain uses, each in the first region that is free when it is written.
    fn scratch(&self, tiled: &Tiled) -> Vec<Scratch> {
        let touches = |step: &Step, buffer| step.accesses().iter().any(|it| it.buffer == buffer);
        // For each region, the buffer that it last held.
        let (mut scratch, mut held) = (Vec::<Scratch>::new(), Vec::<Scratch>::new());
        for (position, step) in tiled.body.iter().enumerate() {
            let later = &tiled.body[position + 1..];
            for buffer in step.written() {
                let Some(axis) = tiled.slab_axis(self.plan, buffer) else { continue };
                let fits = |step: &Step| {
                    let mut own = step.accesses().iter().filter(|it| it.buffer == buffer);
                    own.all(|access| Tiled::fits_scratch(step, access, axis))
                };
                let readers = later.iter().filter(|step| touches(step, buffer)).count();
                if readers == 0
                    || readers != self.uses[buffer] as usize
                    || !tiled.body.iter().all(fits)
                {
                    continue;
                }
                let is_free = |old: &Scratch| {
                    let is_read = step
                        .accesses()
                        .iter()
                        .any(|it| it.buffer == old.buffer && it.mode == Mode::Read);
                    let in_place = is_read
                        && old.axis == axis
                        && self.plan.may_overwrite(step, buffer, old.buffer);
                    !later.iter().any(|step| touches(step, old.buffer))
                        && (in_place || !touches(step, old.buffer))
                };
                let region = held.iter().position(is_free).unwrap_or(held.len());
                let own = Scratch { buffer, axis, region };
                held.resize(held.len().max(region + 1), own);
                held[region] = own;
                scratch.push(own);
            }
        }
        scratch
    }
}

const NO_AXIS: &str = "along every axis, one of the steps needs elements from beyond its slab";
const IRREGULAR: &str = "a step scatters, has a run-time check, or has a halo or an empty block";
