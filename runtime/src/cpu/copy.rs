//! Fills a block from one of any other order and layout, and reduces parts on the way.

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map};
use crate::partition::{Copied, Tiling};
use crate::strided::{Move, fill, simd};
use crate::threads::ThreadPool;
use axloom_core::plan::{Access, BufferId, Coord};

/// A tile stays in the cache while all its parts are reduced into it.
const TILE_BYTES: u64 = 128 << 10;
/// A tile is at least this long where either side is contiguous.
const RUN: u64 = 64;
const LONG_RUN: u64 = 1024;
/// No cache would keep a target of this size.
const STREAMED_BYTES: u64 = 15 << 20;

pub(super) struct Copy {
    copied: Copied,
    clear: Option<Clear>,
    tiling: Tiling,
    streams: bool,
}

impl Copy {
    pub fn new(map: &Map, source: &Access, target: BufferId) -> Result<Copy> {
        let copied = Copied::new(map, source, target)?;
        let rank = map.plan.buffers[target].axes.len();
        let contiguous = [source.coords.last().and_then(Coord::dimension), rank.checked_sub(1)];
        let is_large = map.plan.buffers[target].bytes(&map.plan.mesh, map.device) >= STREAMED_BYTES;
        let streams = is_large
            && contiguous[0] != contiguous[1]
            && map.plan.buffers[source.buffer].layout.partial.is_none();
        // Streamed stores need no neighbours, so the loads get the long runs.
        let run = |dim| {
            if streams && Some(dim) == contiguous[0] {
                LONG_RUN
            } else if streams {
                RUN / 2
            } else {
                RUN
            }
        };
        let grain = |dim| Some(if contiguous.contains(&Some(dim)) { run(dim) } else { 1 });
        let points = TILE_BYTES / copied.dtype.bytes() as u64;
        Ok(Copy {
            clear: (!copied.is_covered).then(|| Clear::new(map, target)),
            tiling: Tiling::whole(&copied.extents).shrunk(points, grain),
            copied,
            streams,
        })
    }
}

impl Job for Copy {
    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        if let Some(clear) = &self.clear {
            // SAFETY: it clears the same target.
            unsafe { clear.run(bases, workers, scratch) }?;
        }
        let Copied { dtype, reduce_op, ref grid, ref sub_boxes, .. } = self.copied;
        workers.share(self.tiling.len(), &|_, index| {
            grid.overlaps(&self.tiling.tile(index), |sub_box, part, skipped| {
                let (target, parts) = &sub_boxes[sub_box];
                let to = (target.address(bases, skipped), &target.strides[..]);
                let mut moves = (parts.iter()).map(|from| {
                    Move::new((from.address(bases, skipped), &from.strides), to, &part.extents)
                });
                // SAFETY: the geometry keeps each piece in its block, and tiles are disjoint.
                unsafe {
                    match moves.next() {
                        Some(first) => first.streaming(self.streams).copy(dtype.bytes()),
                        None => fill(reduce_op.identity(dtype), to, &part.extents),
                    }
                    moves.for_each(|next| next.fold(dtype, reduce_op));
                }
            });
            if self.streams {
                simd::fence();
            }
        })
    }
}
