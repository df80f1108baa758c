//! Cuts a kernel's box into the tasks that threads share.

use crate::partition::{Grid, Point, SubBox, Tiling};
use axloom_core::kernel::Role;
use axloom_core::plan::Launch;

/// The operations in a tile: enough to pay for handing it to another thread.
const TILE_WORK: u64 = 1 << 18;
/// With this many, threads end at about the same time.
const MANY_TILES: u64 = 512;
/// How many times as much work a tile of a large box may have.
const MOST_GROWTH: u64 = 16;
/// The points in a tile whose rows are cut, so that its thin sub-boxes find their lines in the cache.
const CACHED_POINTS: u64 = 1 << 14;
/// A row is cut only at multiples of this.
const ROW: u64 = 256;
/// A long reduction goes in at most this many chunks, whose outputs take at most so many bytes.
const MOST_CHUNKS: u64 = 64;
const CHUNK_BYTES: u64 = 1 << 20;
/// The chunks of a scatter add into at most so many tables of their own, of so many bytes in all. Each
/// takes this many points for each of its bytes, to pay for clearing it and adding it up.
const MOST_TABLES: u64 = 16;
const TABLE_BYTES: u64 = 8 << 20;
const POINTS_PER_BYTE: u64 = 1;
/// A kernel that reduces rows takes this many at once.
const ROWS_AT_ONCE: u64 = 4;

/// The tiles of a subdomain of a device's `whole` box. The chunks of a reduction depend on that box
/// alone, so that neither the threads nor the slices of an exchange can change a result.
pub fn tiling(
    launch: &Launch,
    grid: &Grid,
    [whole, subdomain]: [&[u64]; 2],
    output_bytes: u64,
) -> Tiling {
    let dims = whole.len();
    let grain = |role: Role| {
        move |dim: usize| {
            let may_cut = launch.roles[dim] == role && !launch.uncut[dim];
            let holds_rows =
                dim + 2 == dims && role == Role::Parallel && launch.roles[dim + 1] == Role::Reduced;
            let rows = if holds_rows && whole[dim] >= MOST_CHUNKS { ROWS_AT_ONCE } else { 1 };
            may_cut.then_some(if dim + 1 == dims { ROW } else { rows })
        }
    };
    let points_of = |keep: &dyn Fn(usize) -> bool| -> u64 {
        (0..dims).filter(|&dim| keep(dim)).fold(1, |points, dim| points.saturating_mul(whole[dim]))
    };
    let mut tiling = Tiling::whole(whole);
    if let Some(tile) = &launch.tile {
        tiling.sizes = tile.iter().copied().collect();
        return tiling.within(subdomain);
    }
    let mut points = TILE_WORK / u64::from(launch.work.max(1));
    let outer_cells = points_of(&|dim| dim + 1 < dims && grain(Role::Parallel)(dim).is_some());
    if output_bytes > 0 && outer_cells < MOST_CHUNKS && !launch.roles.contains(&Role::Serial) {
        let reduced = points_of(&|dim| launch.roles[dim] == Role::Reduced);
        let chunks = MOST_CHUNKS.min(CHUNK_BYTES / output_bytes).min(reduced / 64).max(1);
        let chunk = points.saturating_mul(outer_cells).max(tiling.points().div_ceil(chunks));
        tiling = tiling.shrunk(chunk, grain(Role::Reduced));
        if tiling.len() >= 8 {
            // That is enough to share, so rows stay whole.
            points = tiling.points() / outer_cells;
        }
    }
    if launch.only_adds && outer_cells < MOST_TABLES {
        let updates = points_of(&|dim| launch.roles[dim] == Role::Serial);
        let worthwhile =
            tiling.points() / output_bytes.saturating_mul(POINTS_PER_BYTE).max(points).max(1);
        let tables =
            MOST_TABLES.min(TABLE_BYTES / output_bytes.max(1)).min(worthwhile).min(updates);
        tiling = tiling
            .clone()
            .shrunk(tiling.points().div_ceil(1 << tables.max(1).ilog2()), grain(Role::Serial));
        points = if tables > 1 { tiling.points() / outer_cells } else { points };
    }
    if !launch.roles.contains(&Role::Serial) {
        // Each call starts its streams of memory anew, so a large box takes larger tiles.
        let larger = (tiling.points() / MANY_TILES).min(points.saturating_mul(MOST_GROWTH));
        points = points.max(larger);
    }
    if (1..dims).any(|dim| grid.is_cut(dim)) {
        points = points.min(CACHED_POINTS);
    }
    tiling.within(subdomain).shrunk(points.max(1), grain(Role::Parallel))
}

/// Slabs of a scatter's box. Only neighbours can add to the same element, so all the even ones may run
/// at once, and then all the odd ones. They depend on the box alone, and so does the result.
pub struct Stripes {
    extents: Point,
    dim: usize,
    /// It is even, as the last may wrap round to the first.
    pub count: usize,
}

impl Stripes {
    /// For a subdomain of a device's `whole` box.
    pub fn new(launch: &Launch, [whole, subdomain]: [&[u64]; 2]) -> Option<Stripes> {
        let (dim, distance) = launch.conflicts.filter(|it| subdomain[it.0] == whole[it.0])?;
        let work = whole.iter().fold(u64::from(launch.work), |all, &it| all.saturating_mul(it));
        let count = (whole[dim] / distance.max(1)).min(work / TILE_WORK).min(MOST_CHUNKS) & !1;
        (count >= 4).then(|| Stripes { extents: subdomain.into(), dim, count: count as usize })
    }

    pub fn stripe(&self, nth: usize) -> SubBox {
        let edge = |nth: usize| self.extents[self.dim] * nth as u64 / self.count as u64;
        let (mut start, mut extents) =
            (Point::from_elem(0, self.extents.len()), self.extents.clone());
        (start[self.dim], extents[self.dim]) = (edge(nth), edge(nth + 1) - edge(nth));
        SubBox { start, extents }
    }
}
