//! How elements get from one device to another.

#[cfg(any(feature = "cuda", feature = "mpi"))]
pub(crate) mod message;
mod segments;
mod threads;

pub(crate) use segments::{Segment, Segments};
pub(crate) use threads::Threads;

use crate::kernels::Kernels;
use crate::{Error, Result};
use axloom_core::geometry::{Slicing, Source};
use axloom_core::plan::{ExchangeId, Plan};
use axloom_core::{Layout, MeshShape};
use smallvec::SmallVec;
use std::ops::Range;

/// Counts a device's steps in a call. All devices take the same steps, so they count alike.
pub(crate) type Clock = u64;

/// Why a device ends a call early.
#[derive(Debug)]
pub(crate) enum Halt {
    Failed(Error),
    /// Another device failed.
    Interrupted,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

/// Where some elements lie in a piece of memory, in elements.
pub(crate) struct Spot {
    /// Of the first element.
    pub offset: i64,
    /// One for each of the buffer's axes.
    pub strides: SmallVec<[i64; 4]>,
}

impl Spot {
    /// In the block of the device that holds them.
    pub fn in_block(layout: &Layout, mesh: &MeshShape, source: &Source) -> Spot {
        Spot::in_stretch(layout, mesh, source, &[])
    }

    /// In a dense copy of that block, or of stretches of some of its axes.
    pub fn in_stretch(
        layout: &Layout,
        mesh: &MeshShape,
        source: &Source,
        stretches: &[(usize, Range<u64>)],
    ) -> Spot {
        let mut strides = SmallVec::from_elem(0, layout.shardings.len());
        let (mut offset, mut stride) = (0, 1);
        for (axis, sharding) in layout.shardings.iter().enumerate().rev() {
            strides[axis] = stride;
            let elements = match stretches.iter().find(|it| it.0 == axis) {
                Some((_, elements)) => elements.clone(),
                None => 0..sharding.held(mesh, source.region.device).len,
            };
            offset += (source.first[axis] - elements.start) as i64 * stride;
            stride *= (elements.end - elements.start) as i64;
        }
        Spot { offset, strides }
    }
}

/// Joins the devices of a mesh.
pub(crate) trait Transport: Send + Sync {
    /// For each local device, its end of each of the plan's exchanges.
    fn connect(&self, plan: &Plan, kernels: &Kernels) -> Result<Vec<Vec<Box<dyn Channel>>>>;

    /// Does one device's part in a ragged exchange, and returns once its source may change.
    ///
    /// # Safety
    /// The segments must lie in the device's memory, and those that it receives must be its alone. That
    /// must hold until this returns, or after a failure until the transport has recovered.
    unsafe fn trade(&self, device: usize, segments: &Segments, now: Clock) -> Result<(), Halt>;

    /// Clears up after a failed call, once no device is running, and before any memory is freed.
    fn recover(&self);

    /// Tells all devices that one failed at this step, so that they go no further than that.
    fn interrupt(&self, at: Clock);

    /// The earliest step at which a device is known to have failed, or `Clock::MAX`.
    fn failed_at(&self) -> Clock;
}

/// How the elements of an exchange come.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    not(any(feature = "cuda", feature = "mpi")),
    expect(dead_code, reason = "threads have all elements at once")
)]
pub(crate) enum Arrival {
    /// Together, as slice 0.
    Prompt,
    /// Likewise, but late enough that the reader had better start with the elements that it has. It
    /// should take those in so many pieces, and let the others [advance](Channel::advance) after each.
    Slow { pieces: u64 },
    /// In the order of the slices of their one reader. Each may take the memory of those before it.
    Sliced(Slicing),
}

/// One device's end of one exchange. Others' elements appear in its windows, which are peers' blocks
/// or staging memory.
pub(crate) trait Channel: Send {
    fn windows(&self) -> usize;

    fn arrival(&self) -> Arrival {
        Arrival::Prompt
    }

    /// The memory that it holds from a fetch to the release.
    fn staging_bytes(&self) -> usize {
        0
    }

    /// The window in which some elements of another device will be, and where in it.
    fn locate(
        &self,
        plan: &Plan,
        exchange: ExchangeId,
        slice: usize,
        source: &Source,
    ) -> Option<(usize, Spot)>;

    /// Offers the block at `own` to its readers, and sets the address of each window. Gives the
    /// bytes that it receives.
    fn fetch(&mut self, own: *mut u8, windows: &mut [*mut u8], now: Clock) -> Result<u64, Halt>;

    /// Returns once a slice can be read, if that isn't so from the fetch on.
    fn wait(&mut self, _slice: usize, _now: Clock) -> Result<(), Halt> {
        Ok(())
    }

    /// Lets the elements that are on their way go on.
    fn advance(&mut self) {}

    /// Gives up the windows, and returns once the device's own block may change.
    fn release(&mut self, now: Clock) -> Result<(), Halt>;

    /// Makes it as new after a failed call, when no device is running.
    fn reset(&mut self);
}
