//! The tiled step, which takes each tile of a domain through several steps while it is in a cache.

use super::{Access, BufferId, Coord, Domain, Mode, Plan, Routine, Site, Step, TripCount};
use crate::AxisSharding;
use crate::geometry::{held_sides, may_cut};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

/// A number for each dimension of a domain.
pub type Extents = SmallVec<[u64; 4]>;

/// A dimension or an axis for each dimension of the tiles.
pub type Dims = SmallVec<[usize; 4]>;

/// Each slab is prepared on its own when a plan is loaded.
const MOST_SLABS: u64 = 2048;
pub const MOST_TILES: u64 = 8 * MOST_SLABS;
const BAND_GRAIN: u64 = 16;
/// More passes than this gain little more.
const MOST_PASSES: u64 = 16;
/// One call of a kernel should cover about this many points.
pub const CALL_POINTS: u64 = 1 << 12;

/// A parallel loop over tiles. It gives the results that its steps would give one after another.
///
/// Without a skew, a tile is a slab across the last dimension of its domain, at one point of the others.
/// Its body then has only kernels and library calls. A product may sum over that last dimension: the
/// slabs then run in order, and each adds to its target. With a skew, its body is that of a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tiled {
    pub domain: Domain,
    pub body: Vec<Step>,
    /// One for each step of the body.
    pub phases: Vec<Phase>,
    pub scratch: Vec<Scratch>,
    pub skew: Option<Skew>,
    pub band: Option<Band>,
    /// What the steps keep in the cache for each point of the domain.
    pub point_bytes: u64,
    /// What a tile should keep there in all.
    pub tile_bytes: u64,
    /// The least extent of a slab, which keeps whole vectors and cache lines together.
    pub grain: u64,
    pub site: Site,
}

/// When a step of a tiled body runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// For a whole batch of iterations, before their tiles. It reads nothing that those write.
    Before,
    /// In each tile. For each dimension of the tiles, this is the step's own dimension along it.
    Tile(Dims),
    /// In its turn, once the tiles of a batch are done. Of a field it reads only boundary layers.
    After,
}

/// A buffer that is never allocated. Each thread keeps one slab of it at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scratch {
    pub buffer: BufferId,
    /// Its axis along each dimension of the tiles.
    pub axes: Dims,
    /// Buffers with one number take turns in the same memory.
    pub region: usize,
}

/// The columns of a slab that a mask of positions leaves. The steps leave out the others, where they
/// would add nothing to any result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    /// For each step, its dimension along the columns, if it has one. That is whole.
    pub dims: Vec<Option<usize>>,
    pub columns: u64,
    /// The least and the greatest distance from the global position of a row to a column that counts.
    pub distances: [i64; 2],
}

impl Band {
    /// The columns for some rows. There is always one, and they are cut between whole vectors.
    pub fn columns_of(&self, rows: Range<u64>) -> Range<u64> {
        let [least, greatest] = self.distances;
        let start = rows.start.saturating_add_signed(least).min(self.columns - 1);
        let end = rows.end.saturating_add_signed(greatest).clamp(start + 1, self.columns);
        start / BAND_GRAIN * BAND_GRAIN..end.next_multiple_of(BAND_GRAIN).min(self.columns)
    }
}

/// Lets each tile go through several iterations of a time loop.
///
/// A pass is one run of a kernel over the domain. Each pass lags behind the one before, so that what
/// it reads is done, and stops short of the ends of its slab by as much. The boundary layers that
/// this leaves are filled in afterwards, between the exchanges. Nothing is computed twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skew {
    pub trip_count: TripCount,
    /// How far each pass lags along each dimension.
    pub lag: Extents,
    /// Global positions along the first dimension at which a slab must start, so that steps of
    /// [`Phase::After`] find them in a boundary layer.
    pub seams: Vec<u64>,
    /// The buffers that the passes change. Those with one number have each element at the same point
    /// of the domain, so that one may be written over another that earlier passes still read.
    pub fields: Vec<(BufferId, usize)>,
}

/// The tiles that one device takes.
#[derive(Clone, Debug, PartialEq)]
pub struct TileShape {
    pub extents: Extents,
    /// The iterations that a tile goes through at once. If there is one, the loop runs as it is.
    pub depth: u64,
}

impl Tiled {
    /// The steps that run in tiles, each with its position in the body and its tiled dimensions.
    pub fn members(&self) -> impl Iterator<Item = (usize, &Step, &[usize])> {
        self.body.iter().zip(&self.phases).enumerate().filter_map(|(position, (step, phase))| {
            let Phase::Tile(dims) = phase else { return None };
            Some((position, step, &dims[..]))
        })
    }

    pub fn is_scratch(&self, buffer: BufferId) -> bool {
        self.scratch.iter().any(|scratch| scratch.buffer == buffer)
    }

    /// The extents of a device's box of the domain.
    pub fn extents(&self, plan: &Plan, device: usize) -> Extents {
        held_sides(&self.domain, &plan.mesh, device).iter().map(|side| side.len).collect()
    }

    /// The extent of the slabs of a box, without a skew. The threads have no say, as they would then
    /// change the bits of a product.
    pub fn slab_extent(&self, extent: u64) -> u64 {
        let wanted = extent.saturating_mul(self.point_bytes).div_ceil(self.tile_bytes);
        extent.div_ceil(wanted.clamp(1, MOST_SLABS)).next_multiple_of(self.grain).min(extent)
    }

    /// Whether a step of the body is a product that sums over the slabs.
    pub fn sums_over_slabs(step: &Step, dims: &[usize]) -> bool {
        matches!(step, Step::Library(call) if call.routine == Routine::Product && !call.may_cut(dims[dims.len() - 1]))
    }

    /// The tiles for a box, which is not empty, that so many threads share.
    pub fn shape(&self, extents: &[u64], threads: u64) -> TileShape {
        let mut tile = Extents::from(extents);
        let Some(Skew { lag, seams, .. }) = &self.skew else {
            let last = extents.len() - 1;
            tile.fill(1);
            tile[last] = self.slab_extent(extents[last]);
            return TileShape { extents: tile, depth: 1 };
        };
        // More passes share one pass over memory, but leave wider boundaries, which each make their own.
        let slabs = |dim| if dim == 0 { threads + seams.len() as u64 } else { 1 };
        let loss = (0..tile.len()).map(|dim| (lag[dim] * slabs(dim)) as f64 / extents[dim] as f64);
        let passes = (loss.sum::<f64>().sqrt().recip().ceil() as u64).min(MOST_PASSES);
        // Tiles stream along the first dimension. The second is cut too, unless it holds the rows.
        if let [_, across, rest @ ..] = extents
            && !rest.is_empty()
        {
            let row_bytes =
                ((passes + 1) * lag[0] + 1) * self.point_bytes * rest.iter().product::<u64>();
            tile[1] =
                (self.tile_bytes / row_bytes.max(1)).clamp((2 * lag[1]).clamp(1, *across), *across);
        }
        tile[0] =
            (CALL_POINTS.min(self.tile_bytes / 64) / tile[1..].iter().product::<u64>()).max(1);
        TileShape { extents: tile, depth: (passes / self.members().count() as u64).max(1) }
    }

    /// The bytes of each region of a thread's scratch, for slabs of this extent.
    pub fn regions(&self, plan: &Plan, device: usize, extent: u64) -> Vec<u64> {
        let count = self.scratch.iter().map(|scratch| scratch.region + 1).max().unwrap_or(0);
        let mut regions = vec![0; count];
        for Scratch { buffer, axes, region } in &self.scratch {
            let buffer = &plan.buffers[*buffer];
            let held = axes
                .iter()
                .map(|&axis| buffer.layout.shardings[axis].held(&plan.mesh, device).len.max(1));
            let bytes = buffer.bytes(&plan.mesh, device) / held.product::<u64>() * extent;
            regions[*region] = regions[*region].max(bytes.next_multiple_of(64));
        }
        regions
    }

    /// The axes of a buffer along which every step that touches it stays within its own tile.
    pub fn slab_axes(&self, plan: &Plan, buffer: BufferId) -> Option<Dims> {
        (0..self.domain.len()).map(|dim| self.axis_along(plan, buffer, dim)).collect()
    }

    fn axis_along(&self, plan: &Plan, buffer: BufferId, dim: usize) -> Option<usize> {
        let mut axes = self.members().flat_map(|(_, step, dims)| {
            let own = step.accesses().iter().filter(move |access| access.buffer == buffer);
            own.map(move |access| access.axis_along(plan, dims[dim], &self.domain[dim]))
        });
        let first = axes.next()??;
        axes.all(|axis| axis == Some(first)).then_some(first)
    }

    /// Whether each tile of a step needs only what that tile has written. The target of a sum over the
    /// slabs is complete only at the end, so no other step may touch it.
    pub fn keeps_to_tiles(&self, plan: &Plan, step: &Step, dims: &[usize]) -> bool {
        let (last, sums) = (self.domain.len() - 1, Tiled::sums_over_slabs(step, dims));
        let is_cut = dims[..last + usize::from(!sums)].iter().all(|&dim| may_cut(step, dim));
        is_cut
            && step.written().into_iter().all(|buffer| {
                let users =
                    || self.body.iter().flat_map(Step::accesses).filter(|it| it.buffer == buffer);
                let stays = |dim| self.axis_along(plan, buffer, dim).is_some();
                (0..last).all(stays) && if sums { users().count() == 1 } else { stays(last) }
            })
    }

    /// Whether a step's code still fits a buffer whose tiles along `axes` lie densely in scratch. A
    /// kernel is compiled for the strides along its last dimension and its indexed axes, which change
    /// outside those.
    pub fn fits_scratch(step: &Step, access: &Access, axes: &[usize]) -> bool {
        match step {
            Step::Kernel(launch) => {
                let is_compiled_in = |(axis, coord): (usize, &Coord)| {
                    let last = launch.domain.len() - 1;
                    let precedes_last = access
                        .coords
                        .get(axis + 1)
                        .is_some_and(|next| next.dimension() == Some(last));
                    let is_vector = coord.depends_on(last)
                        || coord.is_indexed()
                        || (precedes_last && launch.domain[last].size <= 4);
                    is_vector && axes.iter().any(|&cut| cut > axis)
                };
                !access.coords.iter().enumerate().any(is_compiled_in)
            }
            _ => !access.coords.contains(&Coord::Indexed),
        }
    }

    /// Checks that slabs are independent. Each step has been checked on its own.
    pub(super) fn verify_slabs(&self, plan: &Plan) -> Result<(), String> {
        require!(
            !self.domain.is_empty() && self.members().count() == self.body.len(),
            "a slab has no axis"
        );
        for (_, step, dims) in self.members() {
            let domain =
                step.domain().filter(|_| step.is_regular(plan)).ok_or("a step can't be tiled")?;
            let is_level = dims.iter().map(|&dim| domain.get(dim)).eq(self.domain.iter().map(Some));
            require!(is_level, "a step can't be cut as the tiles are");
        }
        for (_, step, dims) in self.members() {
            require!(
                self.keeps_to_tiles(plan, step, dims),
                "a step's result is used beyond its tile"
            );
        }
        if let Some(Band { dims, columns, .. }) = &self.band {
            let is_whole = |(step, dim): (&Step, &Option<usize>)| {
                dim.is_none_or(|dim| {
                    step.domain().and_then(|it| it.get(dim)) == Some(&AxisSharding::whole(*columns))
                })
            };
            let fits = dims.len() == self.body.len() && self.body.iter().zip(dims).all(is_whole);
            require!(fits && *columns > 0, "a band's columns are not those of its steps");
        }
        // For each region, the buffer that it holds.
        let mut held = vec![None; self.scratch.len()];
        for step in &self.body {
            let own = |access: &Access| self.scratch.iter().find(|it| it.buffer == access.buffer);
            let mut accesses =
                Vec::from_iter(step.accesses().iter().filter_map(|it| Some((it, own(it)?))));
            accesses.sort_by_key(|(access, _)| access.mode != Mode::Read);
            for (access, &Scratch { buffer, ref axes, region }) in accesses {
                let fits = self.slab_axes(plan, buffer).as_ref() == Some(axes)
                    && Tiled::fits_scratch(step, access, axes);
                require!(fits && region < held.len(), "b{buffer} doesn't fit scratch");
                let other = held[region].filter(|&other| other != buffer);
                if access.mode == Mode::Read {
                    require!(held[region] == Some(buffer), "b{buffer} is not in its scratch");
                } else if let Some(other) =
                    other.filter(|&it| step.accesses().iter().any(|a| a.buffer == it))
                {
                    require!(
                        plan.may_overwrite(step, buffer, other),
                        "b{buffer} overwrites b{other}"
                    );
                }
                held[region] = Some(buffer);
            }
        }
        Ok(())
    }

    /// Checks that no pass reads further than it lags, and that the other steps keep to the seams.
    pub(super) fn verify_skew(&self, plan: &Plan, skew: &Skew) -> Result<(), String> {
        let dims = self.domain.len();
        require!(
            dims > 0 && skew.lag.len() == dims && self.members().count() > 0,
            "a skew is empty"
        );
        for (step, phase) in self.body.iter().zip(&self.phases) {
            require!(step.bodies().next().is_none(), "a skewed loop has a loop or a branch inside");
            let is_field =
                |access: &&Access| skew.fields.iter().any(|field| field.0 == access.buffer);
            if let Phase::Tile(_) = phase {
                let is_pass = matches!(step, Step::Kernel(it) if it.domain == self.domain && it.checks.is_empty());
                require!(is_pass, "a pass is no kernel over the tiled domain");
            }
            for access in step.accesses().iter().filter(is_field) {
                let fits = match phase {
                    Phase::Tile(_) => access.reach(plan, &self.domain).is_some_and(|reach| {
                        let is_cut = |dim| self.is_cut(dim);
                        (0..dims).all(|dim| reach[dim] <= skew.lag[dim] || !is_cut(dim))
                    }),
                    Phase::After => {
                        let is_seam = |coord: &Coord| {
                            coord.constant().is_some_and(|at| skew.seams.contains(&at))
                        };
                        access.mode == Mode::Read
                            && skew.lag[0] > 0
                            && access.coords.iter().any(is_seam)
                    }
                    Phase::Before => false,
                };
                require!(fits, "b{} is used where the skew doesn't allow it", access.buffer);
            }
        }
        Ok(())
    }

    /// Whether skewed tiles, or the devices' blocks, have edges along a dimension.
    pub fn is_cut(&self, dim: usize) -> bool {
        dim == 0 || (dim == 1 && self.domain.len() > 2) || !self.domain[dim].is_whole()
    }
}

/// What the schedule made of some steps that could have shared their passes over memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TilingDecision {
    /// The steps, such as `fft x, kernel, ifft x` or `loop of 10 iterations`.
    pub steps: String,
    pub site: Site,
    /// The tiles, or why there are none.
    pub outcome: Result<TilingGain, String>,
}

/// The tiles of the fullest device, if it has one thread, and what one run of them is worth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TilingGain {
    pub tile: Vec<u64>,
    pub depth: u64,
    pub scratch_bytes: u64,
    pub seconds: f64,
    pub untiled_seconds: f64,
}
