//! Gives a chain of steps its scratch and the size of its slabs, and says whether they pay.

use super::price;
use crate::Target;
use axloom_core::plan::{
    BufferId, MOST_TILES, Mode, Plan, Routine, Scratch, Step, Tiled, TilingGain,
};
use std::collections::{BTreeMap, BTreeSet};

/// With fewer slabs, threads could not share them evenly.
const LEAST_SLABS: u64 = 8;
/// A slab along an innermost axis, or across a product, keeps this many neighbours together.
const GRAIN: u64 = 16;
/// A slab's share of the cache, as the operands that stream past need room too. If it can't be that
/// thin, it may spill into the next cache by the second factor.
const CACHE_SHARE: f64 = 9.0 / 32.0;
const MOST_CACHES: f64 = 2.25;
/// The extents that are tried for the slabs of products, which pack a factor again for each.
const PRODUCT_ROWS: [u64; 5] = [32, 64, 128, 256, 512];
/// Each thread holds a slab, so one grows past the thinnest only up to so many caches.
const MOST_PRODUCT_CACHES: u64 = 32;
/// What spills costs this share of what it would in memory, if it fits a core's share of the next cache.
const SPILL_PRICE: f64 = 0.5;
const NEXT_CACHES: f64 = 6.0;
/// Starting on a new stretch of memory, before the prefetcher follows, costs as much as these bytes.
const RESTART_BYTES: f64 = 512.0;
/// Tiles must be this much faster, to pay for preparing each of them.
const LEAST_GAIN: f64 = 1.02;
/// Not storing an intermediate that is this many times all the operands is worth as much as so many
/// passes over it: such buffers are what makes a program run out of memory.
const BULKY: f64 = 2.0;
const BULKY_PASSES: f64 = 8.0;

pub struct Sizer<'s> {
    pub plan: &'s Plan,
    pub target: &'s Target,
    /// For each buffer, how many steps use it.
    pub uses: Vec<u32>,
}

/// A chain with its sizes, its price, and what it is worth in seconds.
pub struct Sized {
    pub tiled: Tiled,
    pub gain: TilingGain,
    pub worth: f64,
}

pub fn touches(step: &Step, buffer: BufferId) -> bool {
    step.accesses().iter().any(|access| access.buffer == buffer)
}

pub fn is_product(step: &Step) -> bool {
    matches!(step, Step::Library(call) if matches!(call.routine, Routine::Product | Routine::GroupedProduct))
}

impl Sizer<'_> {
    pub fn is_large(&self, buffer: BufferId) -> bool {
        price::bytes(self.plan, buffer) >= self.target.cache_bytes as f64
    }

    pub fn sized(&self, mut tiled: Tiled) -> Result<Sized, String> {
        let (plan, device) = (self.plan, self.plan.mesh.devices() - 1);
        tiled.scratch = self.scratch(&tiled);
        let touched =
            BTreeSet::from_iter(tiled.body.iter().flat_map(Step::accesses).map(|it| it.buffer));
        let (mut cached, points) = (
            tiled.regions(plan, device, GRAIN).iter().sum::<u64>() as f64 / GRAIN as f64,
            price::points(plan, &tiled.domain),
        );
        let has_product = tiled.body.iter().any(is_product);
        tiled.grain = if has_product { GRAIN } else { 1 };
        for &buffer in &touched {
            let Some(axes) = tiled.slab_axes(plan, buffer) else { continue };
            if tiled.body.iter().filter(|step| touches(step, buffer)).count() > 1
                && !tiled.is_scratch(buffer)
            {
                cached += price::bytes(plan, buffer) / points;
            }
            let innermost =
                axes.iter().position(|axis| axis + 1 == plan.buffers[buffer].axes.len());
            match innermost.filter(|_| self.is_large(buffer)) {
                Some(dim) if dim + 1 < axes.len() => {
                    return Err("a slab would take single elements of a row".to_owned());
                }
                Some(_) => tiled.grain = GRAIN,
                None => {}
            }
        }
        tiled.point_bytes = (cached.ceil() as u64).max(1);
        let share = (self.target.cache_bytes as f64 * CACHE_SHARE).ceil() as u64;
        let thicker = PRODUCT_ROWS.map(|rows| rows.saturating_mul(tiled.point_bytes).max(share));
        let mut sizes = if has_product { thicker.to_vec() } else { vec![share] };
        sizes.retain(|&bytes| {
            bytes <= thicker[0].max(MOST_PRODUCT_CACHES * self.target.cache_bytes)
        });
        sizes.dedup();
        let outcomes =
            sizes.into_iter().map(|tile_bytes| self.priced(Tiled { tile_bytes, ..tiled.clone() }));
        let better = |best: Result<Sized, String>, next: Result<Sized, String>| match (&best, &next)
        {
            (Ok(best), Ok(other)) if other.worth > best.worth => next,
            (Err(_), Ok(_)) => next,
            _ => best,
        };
        outcomes.reduce(better).expect("a size is tried")
    }

    fn priced(&self, tiled: Tiled) -> Result<Sized, String> {
        let (plan, target, device) = (self.plan, self.target, self.plan.mesh.devices() - 1);
        let extents = tiled.extents(plan, device);
        let shape = tiled.shape(&extents, 1);
        let count = extents
            .iter()
            .zip(&shape.extents)
            .fold(1u64, |count, (all, own)| count.saturating_mul(all.div_ceil(*own)));
        let extent = shape.extents[extents.len() - 1];
        let (bytes, cache) =
            (extent.saturating_mul(tiled.point_bytes) as f64, target.cache_bytes as f64);
        if bytes > MOST_CACHES * cache && !tiled.body.iter().any(is_product) {
            return Err(format!("the thinnest slab has {bytes} bytes, and the cache has {cache}"));
        } else if count < LEAST_SLABS {
            return Err(format!("there would be only {count} slabs for the threads to share"));
        } else if count > MOST_TILES {
            return Err(format!("there would be {count} slabs, and the limit is {MOST_TILES}"));
        }
        let moved = tiled.body.iter().flat_map(|step| price::traffic(plan, step));
        let handed_on: f64 = moved.filter(|it| tiled.is_scratch(it.0)).map(|it| it.1).sum();
        let spilled = if tiled.body.iter().any(is_product) {
            (1.0 - 0.5 * cache / bytes).max(0.0)
        } else {
            0.0
        };
        let price = if bytes > NEXT_CACHES * cache { 1.0 } else { SPILL_PRICE };
        let spilling = handed_on * spilled * price * target.byte_seconds;
        let gain = TilingGain {
            scratch_bytes: tiled.regions(plan, device, extent).iter().sum(),
            tile: shape.extents.to_vec(),
            depth: 1,
            seconds: price::tiled_seconds(plan, target, &tiled)
                + self.restarts(&tiled, extent)
                + spilling,
            untiled_seconds: price::seconds(plan, target, &tiled.body),
        };
        let touched =
            BTreeSet::from_iter(tiled.body.iter().flat_map(Step::accesses).map(|it| it.buffer));
        let (unstored, stored): (Vec<_>, Vec<_>) =
            touched.into_iter().partition(|&it| tiled.is_scratch(it));
        let operands: f64 = stored.into_iter().map(|it| price::bytes(plan, it)).sum();
        let bulk: f64 = unstored
            .into_iter()
            .map(|it| price::bytes(plan, it))
            .filter(|&it| it > BULKY * operands)
            .sum();
        let worth = gain.untiled_seconds - gain.seconds + bulk * BULKY_PASSES * target.byte_seconds;
        match worth > (LEAST_GAIN - 1.0) * gain.seconds {
            true => Ok(Sized { tiled, gain, worth }),
            false => Err("tiles would save too little time".to_owned()),
        }
    }

    /// The time lost where slabs leave a kernel only short stretches of a buffer in memory.
    fn restarts(&self, tiled: &Tiled, extent: u64) -> f64 {
        let (plan, mut stretches) = (self.plan, BTreeMap::new());
        for (_, step, dims) in
            tiled.members().filter(|(_, step, _)| matches!(step, Step::Kernel(_)))
        {
            for access in step
                .accesses()
                .iter()
                .filter(|it| !tiled.is_scratch(it.buffer) && self.is_large(it.buffer))
            {
                let is_cut = |coord: &axloom_core::plan::Coord| {
                    dims.iter().any(|&dim| coord.depends_on(dim))
                };
                let Some(axis) = access.coords.iter().rposition(is_cut) else { continue };
                let outer =
                    price::points(plan, &plan.buffers[access.buffer].layout.shardings[..=axis]);
                let together =
                    if access.coords[axis].depends_on(dims[dims.len() - 1]) { extent } else { 1 };
                stretches.insert(access.buffer, outer / together as f64);
            }
        }
        stretches.values().sum::<f64>() * RESTART_BYTES * self.target.byte_seconds
    }

    /// The buffers that only the chain uses, each in the first region that is free when it is written.
    fn scratch(&self, tiled: &Tiled) -> Vec<Scratch> {
        // For each region, the buffer that it last held.
        let (mut scratch, mut held) = (Vec::<Scratch>::new(), Vec::<Scratch>::new());
        for (position, step) in tiled.body.iter().enumerate() {
            let later = &tiled.body[position + 1..];
            for buffer in step.written() {
                let Some(axes) = tiled.slab_axes(self.plan, buffer) else { continue };
                let fits = |step: &Step| {
                    let mut own = step.accesses().iter().filter(|it| it.buffer == buffer);
                    own.all(|access| Tiled::fits_scratch(step, access, &axes))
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
                        && old.axes == axes
                        && self.plan.may_overwrite(step, buffer, old.buffer);
                    !later.iter().any(|step| touches(step, old.buffer))
                        && (in_place || !touches(step, old.buffer))
                };
                let region = held.iter().position(is_free).unwrap_or(held.len());
                let own = Scratch { buffer, axes, region };
                held.resize(held.len().max(region + 1), own.clone());
                held[region] = own.clone();
                scratch.push(own);
            }
        }
        scratch
    }
}
