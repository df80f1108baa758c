//! What the executor needs of a device, and what it tells one.

use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::transport::{Arrival, Channel, Halt, Spot};
use crate::{Error, Result};
use axloom_core::geometry::{Footprint, Source, Stretches, Subdomain};
use axloom_core::plan::{Access, BufferId, Plan, Scratch, Step, Tiled};
use smallvec::SmallVec;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Something that holds blocks and computes on them.
pub(crate) trait Device: Send + Sync {
    /// Storage whose contents are arbitrary.
    fn allocate(&self, bytes: usize) -> Result<Storage>;

    fn duplicate(&self, storage: &Storage) -> Result<Storage>;

    /// The value of a `bool` scalar.
    fn truth(&self, storage: &Storage) -> Result<bool, Halt>;

    /// A copy of some storage, once all earlier steps are done.
    fn contents(&self, storage: &Storage) -> Result<Vec<u8>>;

    /// # Safety
    /// The bytes must lie in this device's storage, and no other thread may touch them.
    unsafe fn clear(&self, start: *mut u8, bytes: usize) -> Result<()>;

    /// Lets a device that only queues its tasks report their failures. It is called before each
    /// iteration of a `for`, and at the end of a call, when all must be done.
    fn catch_up(&self, _is_end: bool) -> Result<(), Halt> {
        Ok(())
    }

    /// Works out, once, all that a step which computes needs.
    fn prepare(&self, step: &Step, map: &Map) -> Result<Box<dyn Task>>;

    /// The same for several parts of a kernel's box, which may run in any order.
    fn prepare_parts(
        &self,
        step: &Step,
        map: &Map,
        parts: &[Subdomain],
    ) -> Result<Vec<Box<dyn Task>>> {
        parts.iter().map(|subdomain| self.prepare(step, &Map { subdomain, ..*map })).collect()
    }

    /// Times a call that starts at `origin`.
    fn stopwatch(&self, origin: Instant) -> Box<dyn Stopwatch> {
        Box::new(origin)
    }

    /// Whether a step may be more tasks here than on another device.
    fn may_divide(&self, _step: &Step) -> bool {
        true
    }

    /// The passes of a skewed step, unless this device's tiles would go through one iteration at a time.
    fn wavefront(&self, _tiled: &Tiled, _map: &Map) -> Result<Option<Box<dyn Wavefront>>> {
        Ok(None)
    }
}

/// Tells when a device got to some points of a call.
pub(crate) trait Stopwatch: Send {
    /// Names the moment at which all earlier tasks are done.
    fn mark(&mut self) -> u64;

    /// From the start of the call, which must have ended.
    fn time(&self, mark: u64) -> Result<Duration>;
}

impl Stopwatch for Instant {
    fn mark(&mut self) -> u64 {
        self.elapsed().as_nanos() as u64
    }

    fn time(&self, mark: u64) -> Result<Duration> {
        Ok(Duration::from_nanos(mark))
    }
}

/// One run of a kernel over the fields of a skewed step.
pub(crate) struct Pass {
    /// The kernel's position in the step's body.
    pub step: usize,
    pub bases: Bases,
}

/// The kernels of a skewed step, prepared to run in batches.
pub(crate) trait Wavefront: Send {
    /// How many iterations a batch should have.
    fn depth(&self) -> u64;

    /// # Safety
    /// Each pass's bases must be as [`Task::run`] needs them, but for their windows.
    unsafe fn run_inside(&self, passes: &[Pass]) -> Result<()>;

    /// Runs some of what `run_inside` left of a pass. The `n`th has the layers `0..=n`, counted
    /// inward, and only layer 0 reads other devices' elements.
    ///
    /// # Safety
    /// As for [`Task::run`], and the earlier passes must be complete.
    unsafe fn run_boundary(&self, layers: Range<usize>, pass: &Pass) -> Result<()>;
}

/// A step, prepared for one device.
pub(crate) trait Task: Send {
    /// The memory that it needs while it runs, which other tasks may use in their turn.
    fn work_bytes(&self) -> usize;

    /// The memory that it keeps to itself.
    fn kept_bytes(&self) -> usize {
        0
    }

    /// # Safety
    /// `bases` must be laid out as the [`Map`] said, with the step's slots filled and its exchanges
    /// fetched, and no other thread may touch what it writes.
    unsafe fn run(&self, bases: &Bases) -> Result<()>;
}

/// The addresses that change from call to call: null, then each slot's, then each window's.
#[derive(Clone, Default)]
pub(crate) struct Bases(pub Vec<*mut u8>);

// SAFETY: it is a table of numbers, and whoever follows one answers for that.
unsafe impl Send for Bases {}
// SAFETY: as above.
unsafe impl Sync for Bases {}

impl Bases {
    pub const NULL: usize = 0;

    pub fn of_slot(buffer: BufferId) -> usize {
        1 + buffer
    }

    pub fn set_slot(&mut self, buffer: BufferId, address: *mut u8) {
        self.0[Bases::of_slot(buffer)] = address;
    }

    pub fn slot(&self, buffer: BufferId) -> *mut u8 {
        self.0[Bases::of_slot(buffer)]
    }

    pub fn set_slots(&mut self, buffers: &[BufferId], addresses: &[*mut u8]) {
        buffers
            .iter()
            .zip(addresses)
            .for_each(|(&buffer, &address)| self.set_slot(buffer, address));
    }

    /// Takes another's windows, which come after so many slots.
    pub fn take_windows(&mut self, other: &Bases, slots: usize) {
        self.0[Bases::of_slot(slots)..].copy_from_slice(&other.0[Bases::of_slot(slots)..]);
    }

    /// `offset` is in bytes.
    pub fn at(&self, base: usize, offset: i64) -> *mut u8 {
        self.0[base].wrapping_offset(offset as isize)
    }
}

/// The strided memory that an access touches in a box of its domain. Distances are in bytes.
#[derive(Clone, Debug)]
pub(crate) struct StridedView {
    /// A position in [`Bases`].
    pub base: usize,
    /// Of the element at the box's first point.
    pub offset: i64,
    /// One for each dimension of the domain.
    pub strides: SmallVec<[i64; 4]>,
}

impl StridedView {
    /// The offset of the element this many points into the box.
    pub fn offset_at(&self, point: &[u64]) -> i64 {
        let steps = self.strides.iter().zip(point).map(|(stride, &along)| stride * along as i64);
        self.offset + steps.sum::<i64>()
    }

    pub fn address(&self, bases: &Bases, point: &[u64]) -> *mut u8 {
        bases.at(self.base, self.offset_at(point))
    }
}

/// One tile of a step with no skew. The slots of its scratch buffers point at its elements alone.
#[derive(Clone)]
pub(crate) struct Slab<'a> {
    pub scratch: &'a [Scratch],
    /// One for each dimension of the tiles, counted from the start of the block.
    pub ranges: SmallVec<[Range<u64>; 3]>,
    /// Whether the step adds to what it has left for the slabs before this one.
    pub adds: bool,
}

/// Tells one device where the elements of a plan will be in its memory.
pub(crate) struct Map<'a> {
    pub plan: &'a Plan,
    pub device: usize,
    pub kernels: &'a Kernels,
    /// The part of its box on which a copy, a kernel or a transform is to work.
    pub subdomain: &'a Subdomain,
    /// The slice of a sliced exchange that this part reads.
    pub slice: usize,
    pub slab: Option<&'a Slab<'a>>,
    pub channels: &'a [Box<dyn Channel>],
    /// For each exchange, the position in [`Bases`] of its first window.
    pub first_windows: &'a [usize],
}

impl<'a> Map<'a> {
    /// The map for a step in a tile.
    pub fn within(&self, subdomain: &'a Subdomain, slab: &'a Slab) -> Map<'a> {
        Map { subdomain, slab: Some(slab), ..*self }
    }

    /// Whether a position in [`Bases`] points at a slab, which lies in a cache.
    pub fn is_staged_at(&self, base: usize) -> bool {
        self.slab
            .is_some_and(|slab| slab.scratch.iter().any(|it| Bases::of_slot(it.buffer) == base))
    }

    /// The position in [`Bases`] of the memory that holds a source, and where in that it is.
    pub fn locate(&self, access: &Access, source: &Source) -> Result<(usize, Spot)> {
        let layout = &self.plan.buffers[access.buffer].layout;
        let Some(exchange) = access.exchange.filter(|_| source.region.device != self.device) else {
            let stretch = self.slab.and_then(|slab| {
                let own = slab.scratch.iter().find(|scratch| scratch.buffer == access.buffer)?;
                Some(Stretches::from_iter(own.axes.iter().copied().zip(slab.ranges.clone())))
            });
            let spot =
                Spot::in_stretch(layout, &self.plan.mesh, source, &stretch.unwrap_or_default());
            return Ok((Bases::of_slot(access.buffer), spot));
        };
        let channel = &self.channels[exchange];
        let slice = if let Arrival::Sliced(_) = channel.arrival() { self.slice } else { 0 };
        match channel.locate(self.plan, exchange, slice, source) {
            Some((window, spot)) => Ok((self.first_windows[exchange] + window, spot)),
            // Only a table with no elements is read without being received.
            None if source.region.elements() == 0 => {
                self.locate(&Access { exchange: None, ..access.clone() }, source)
            }
            None => Err(self.malformed(access.buffer, "isn't received")),
        }
    }

    /// The pieces of a box within which no track starts a new run: none where its elements are
    /// absent, and several where they have parts.
    pub fn pieces(
        &self,
        access: &Access,
        footprint: &Footprint,
        point: &[u64],
        extents: &[u64],
    ) -> Result<SmallVec<[(StridedView, Spot); 1]>> {
        let width = self.plan.buffers[access.buffer].dtype.bytes() as i64;
        let view = |source: &Source| {
            let (base, spot) = self.locate(access, source)?;
            let mut strides = SmallVec::<[i64; 4]>::from_elem(0, extents.len());
            for (track, stride) in footprint.tracks.iter().zip(&spot.strides) {
                for &(dim, factor) in &track.terms {
                    // It can overflow only where no step is taken.
                    strides[dim] = strides[dim].wrapping_add(factor.wrapping_mul(stride * width));
                }
            }
            Ok((StridedView { base, offset: spot.offset * width, strides }, spot))
        };
        footprint.sources(point, extents).iter().map(view).collect()
    }

    /// The one piece of a box whose elements must all be there.
    pub fn view(
        &self,
        access: &Access,
        footprint: &Footprint,
        point: &[u64],
        extents: &[u64],
    ) -> Result<StridedView> {
        let found = self.pieces(access, footprint, point, extents)?.pop();
        Ok(found.ok_or_else(|| self.malformed(access.buffer, "is used beyond what is held"))?.0)
    }

    pub fn malformed(&self, buffer: BufferId, why: &str) -> Error {
        let (name, device) = (&self.plan.name, self.device);
        Error::internal(format!(
            "the plan of `{name}` is malformed: b{buffer} {why} on device {device}"
        ))
    }
}
