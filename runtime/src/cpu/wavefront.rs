//! Runs the passes of a skewed [`Tiled`] step, tile by tile.
//!
//! Each pass covers a little less of a thread's slab than the one before, so that it needs nothing
//! from outside, and lags a little behind it, so that what it reads is done and what it overwrites
//! is no longer needed. No point is computed twice: the boundaries that this leaves are filled in after.

use super::Cores;
use super::launch::Calls;
use crate::device::{Map, Pass, Wavefront};
use crate::partition::{Point, SubBox, Tiling, each_point, extents_of};
use crate::{Result, lock};
use axloom_core::geometry::held_sides;
use axloom_core::plan::{CALL_POINTS, Step, TileShape, Tiled};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

struct Skewed {
    cores: Arc<Mutex<Cores>>,
    calls: BTreeMap<usize, Calls>,
    depth: u64,
    extents: Point,
    /// How much each pass loses at both ends of each dimension, and lags along it.
    lag: Point,
    tile: Point,
    /// The first dimension, cut at the seams and shared among the threads.
    slabs: Vec<Range<u64>>,
}

pub(super) fn prepare(
    map: &Map,
    tiled: &Tiled,
    cores: &Arc<Mutex<Cores>>,
) -> Result<Option<Box<dyn Wavefront>>> {
    let sides = held_sides(&tiled.domain, &map.plan.mesh, map.device);
    let extents = extents_of(&sides);
    let Some(skew) = tiled.skew.as_ref().filter(|_| !extents.contains(&0)) else { return Ok(None) };
    let threads = (lock(cores).workers.members() as u64).min(extents[0]);
    let TileShape { extents: tile, depth: depth @ 2.. } = tiled.shape(&extents, threads) else {
        return Ok(None);
    };
    let seams = skew.seams.iter().filter_map(|seam| seam.checked_sub(sides[0].start));
    let edges = (0..=threads).map(|thread| thread * extents[0] / threads).chain(seams);
    let edges = Vec::from_iter(BTreeSet::from_iter(edges.filter(|&edge| edge <= extents[0])));
    let calls = tiled.members().filter_map(|(position, step, _)| {
        let Step::Kernel(launch) = step else { return None };
        Some(Calls::new(map, launch).map(|calls| (position, calls)))
    });
    Ok(Some(Box::new(Skewed {
        cores: Arc::clone(cores),
        calls: calls.collect::<Result<_>>()?,
        slabs: edges.windows(2).map(|ends| ends[0]..ends[1]).collect(),
        depth,
        extents,
        lag: skew.lag.iter().copied().collect(),
        tile: tile.into_iter().collect(),
    })))
}

type Spans = smallvec::SmallVec<[Range<u64>; 4]>;

fn sub_box(spans: &[Range<u64>]) -> Option<SubBox> {
    let start = spans.iter().map(|span| span.start).collect();
    let extents = spans.iter().map(|span| span.end.saturating_sub(span.start)).collect();
    spans.iter().all(|span| !span.is_empty()).then_some(SubBox { start, extents })
}

impl Skewed {
    fn whole(&self, slab: usize) -> Spans {
        let others = self.extents[1..].iter().map(|&extent| 0..extent);
        std::iter::once(self.slabs[slab].clone()).chain(others).collect()
    }

    /// What the `nth` pass can compute of a slab from that slab alone.
    fn inside(&self, slab: usize, nth: usize) -> Spans {
        let shrunk = |(span, lag): (Range<u64>, &u64)| {
            let start = span.end.min(span.start + (nth as u64 + 1) * lag);
            start..span.end.saturating_sub((nth as u64 + 1) * lag).max(start)
        };
        self.whole(slab).into_iter().zip(&self.lag).map(shrunk).collect()
    }

    /// Some layers of the rest of a slab, as boxes.
    fn boundary(&self, slab: usize, layers: &Range<usize>) -> Vec<SubBox> {
        let outer = layers.start.checked_sub(1);
        let mut rest = outer.map_or_else(|| self.whole(slab), |nth| self.inside(slab, nth));
        let mut boxes = Vec::new();
        for (dim, inside) in self.inside(slab, layers.end - 1).into_iter().enumerate() {
            // An empty inside may lie anywhere.
            let inside = if inside.is_empty() { rest[dim].end..rest[dim].end } else { inside };
            for end in [rest[dim].start..inside.start, inside.end..rest[dim].end] {
                let mut spans = rest.clone();
                spans[dim] = end;
                boxes.extend(sub_box(&spans));
            }
            rest[dim] = inside;
        }
        boxes
    }

    unsafe fn run_slab(&self, slab: usize, passes: &[Pass]) {
        let whole = self.whole(slab);
        let insides: Vec<Spans> = (0..passes.len()).map(|nth| self.inside(slab, nth)).collect();
        // The first dimension goes fastest, as its neighbouring tiles share most.
        let counts = whole
            .iter()
            .zip(&self.tile)
            .map(|(span, tile)| (span.end - span.start).div_ceil(*tile));
        each_point(&counts.rev().collect::<Point>(), |place| {
            for (nth, (pass, inside)) in passes.iter().zip(&insides).enumerate() {
                let span = |(dim, &index): (usize, &u64)| {
                    let edge = |index: u64| {
                        (whole[dim].start + index * self.tile[dim])
                            .saturating_sub(nth as u64 * self.lag[dim])
                    };
                    edge(index).max(inside[dim].start)..edge(index + 1).min(inside[dim].end)
                };
                if let Some(tile) =
                    sub_box(&place.iter().rev().enumerate().map(span).collect::<Spans>())
                {
                    // SAFETY: inside its slab a pass reads no window, and no other thread's elements.
                    unsafe { self.calls[&pass.step].run_box(&tile, &pass.bases) };
                }
            }
        });
    }
}

impl Wavefront for Skewed {
    fn depth(&self) -> u64 {
        self.depth
    }

    unsafe fn run_inside(&self, passes: &[Pass]) -> Result<()> {
        // SAFETY: the caller vouches for the bases.
        let run = |_, slab| unsafe { self.run_slab(slab, passes) };
        lock(&self.cores).workers.share(self.slabs.len(), &run)
    }

    unsafe fn run_boundary(&self, layers: Range<usize>, pass: &Pass) -> Result<()> {
        lock(&self.cores).workers.share(self.slabs.len(), &|_, slab| {
            for boundary in self.boundary(slab, &layers) {
                let rows = |dim: usize| (dim + 1 < boundary.extents.len()).then_some(1);
                let tiling = Tiling::whole(&boundary.extents).shrunk(4 * CALL_POINTS, rows);
                for mut tile in (0..tiling.len()).map(|index| tiling.tile(index)) {
                    tile.start
                        .iter_mut()
                        .zip(&boundary.start)
                        .for_each(|(start, first)| *start += first);
                    // SAFETY: the caller vouches for the bases, and the slabs' boundaries are disjoint.
                    unsafe { self.calls[&pass.step].run_box(&tile, &pass.bases) };
                }
            }
        })
    }
}
