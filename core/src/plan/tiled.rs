//! The tiled step, which takes each tile of a domain through several steps while it is in a cache.

use super::{Access, BufferId, Coord, Domain, Mode, Plan, Site, Step, TripCount};
use crate::geometry::{held_sides, may_cut};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A number for each dimension of a domain.
pub type Extents = SmallVec<[u64; 4]>;

/// Each slab is prepared on its own when a plan is loaded.
const MOST_SLABS: u64 = 2048;
/// More passes than this gain little more.
const MOST_PASSES: u64 = 16;
/// One call of a kernel should cover about this many points.
pub const CALL_POINTS: u64 = 1 << 12;

/// A parallel loop over tiles. It gives the results that its steps would give one after another.
///
/// Without a skew its domain has one dimension, a tile is a slab across that, and its body has only
/// kernels and library calls. With one, its body is that of a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tiled {
    pub domain: Domain,
    pub body: Vec<Step>,
    /// One for each step of the body.
    pub phases: Vec<Phase>,
    pub scratch: Vec<Scratch>,
    pub skew: Option<Skew>,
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
    Tile(SmallVec<[usize; 4]>),
    /// In its turn, once the tiles of a batch are done. Of a field it reads only boundary layers.
    After,
}

/// A buffer that is never allocated. Each thread keeps one slab of it at a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scratch {
    pub buffer: BufferId,
    /// The axis that slabs are cut across.
    pub axis: usize,
    /// Buffers with one number take turns in the same memory.
    pub region: usize,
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

    /// How many slabs to cut a box into, without a skew. The threads have no say, as they would then
    /// change the bits of a product.
    pub fn slabs(&self, extent: u64) -> u64 {
        let wanted = extent.saturating_mul(self.point_bytes).div_ceil(self.tile_bytes);
        wanted.min(extent / self.grain).clamp(1, MOST_SLABS)
    }

    /// The tiles for a box, which is not empty, that so many threads share.
    pub fn shape(&self, extents: &[u64], threads: u64) -> TileShape {
        let mut tile = Extents::from(extents);
        let Some(Skew { lag, seams, .. }) = &self.skew else {
            tile[0] = extents[0].div_ceil(self.slabs(extents[0]));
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
        for &Scratch { buffer, axis, region } in &self.scratch {
            let buffer = &plan.buffers[buffer];
            let whole = buffer.layout.shardings[axis].held(&plan.mesh, device).len.max(1);
            let bytes = buffer.bytes(&plan.mesh, device) / whole * extent;
            regions[region] = regions[region].max(bytes.next_multiple_of(64));
        }
        regions
    }

    /// The axis of a buffer along which every step that touches it stays within its own slab.
    pub fn slab_axis(&self, plan: &Plan, buffer: BufferId) -> Option<usize> {
        let mut axes = self.members().flat_map(|(_, step, dims)| {
            let own = step.accesses().iter().filter(move |access| access.buffer == buffer);
            own.map(move |access| access.axis_along(plan, dims[0], &self.domain[0]))
        });
        let first = axes.next()??;
        axes.all(|axis| axis == Some(first)).then_some(first)
    }

    /// Whether a step's code still fits a buffer whose slabs across `axis` lie densely in scratch. A
    /// kernel is compiled for the strides along its last dimension, which change outside that axis.
    pub fn fits_scratch(step: &Step, access: &Access, axis: usize) -> bool {
        let Step::Kernel(launch) = step else { return true };
        let keeps_stride = |coord: &Coord| !coord.depends_on(launch.domain.len() - 1);
        access.coords[..axis].iter().all(keeps_stride) && !access.coords.contains(&Coord::Indexed)
    }

    /// Checks that slabs are independent. Each step has been checked on its own.
    pub(super) fn verify_slabs(&self, plan: &Plan) -> Result<(), String> {
        require!(
            self.domain.len() == 1 && self.members().count() == self.body.len(),
            "a slab has no axis"
        );
        for (_, step, dims) in self.members() {
            let domain =
                step.domain().filter(|_| step.is_regular(plan)).ok_or("a step can't be tiled")?;
            let is_level = dims.len() == 1 && domain.get(dims[0]) == Some(&self.domain[0]);
            require!(is_level && may_cut(step, dims[0]), "a step can't be cut as the tiles are");
            for access in step.accesses().iter().filter(|access| access.mode != Mode::Read) {
                let buffer = access.buffer;
                require!(self.slab_axis(plan, buffer).is_some(), "b{buffer} is used beyond a slab");
            }
        }
        // For each region, the buffer that it holds.
        let mut held = vec![None; self.scratch.len()];
        for step in &self.body {
            let own = |access: &Access| self.scratch.iter().find(|it| it.buffer == access.buffer);
            let mut accesses =
                Vec::from_iter(step.accesses().iter().filter_map(|it| Some((it, own(it)?))));
            accesses.sort_by_key(|(access, _)| access.mode != Mode::Read);
            for (access, &Scratch { buffer, axis, region }) in accesses {
                let fits = self.slab_axis(plan, buffer) == Some(axis)
                    && Tiled::fits_scratch(step, access, axis);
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
