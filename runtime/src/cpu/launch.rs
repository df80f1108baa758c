//! Calls a kernel on each sub-box of a device's box, tile by tile.

use super::tiling::{Stripes, tiling};
use super::{Job, SharedPointer};
use crate::device::{Bases, Map};
use crate::partition::{
    Grid, LaunchBoxes, Output, Point, SubBox, Tiling, extents_of, failed_check, outputs, table,
};
use crate::strided::{Move, fill};
use crate::threads::ThreadPool;
use crate::{Error, Result, lock};
use axloom_core::Scalar;
use axloom_core::abi::{Fault, KernelFn, Slots};
use axloom_core::geometry::held_sides;
use axloom_core::kernel::Role;
use axloom_core::plan::{Check, Launch};
use smallvec::SmallVec;
use std::sync::Mutex;

/// A launch with nothing to reduce.
struct Identities(Vec<Output>);

impl Job for Identities {
    unsafe fn run(&self, bases: &Bases, _: &mut ThreadPool, _: SharedPointer) -> Result<()> {
        for output in &self.0 {
            for (view, extents) in &output.pieces {
                let to = (view.address(bases, &[]), &view.strides[..]);
                // SAFETY: the geometry keeps the piece in its block.
                unsafe { fill(output.reduce_op.identity(output.dtype), to, extents) };
            }
        }
        Ok(())
    }
}

pub(super) struct Calls {
    kernel: KernelFn,
    slots: Slots,
    /// The global position of the box's first point.
    origin: Point,
    /// The dimensions along which chunks are cut.
    reduced: SmallVec<[usize; 4]>,
    only_adds: bool,
    widths: Vec<i64>,
    grid: Grid,
    tiling: Tiling,
    /// If there are any, they take the place of the tiles.
    stripes: Option<Stripes>,
    /// For each sub-box, the kernel's arguments, with an offset in the place of each address.
    words: Vec<i64>,
    /// For each sub-box, each operand's position in [`Bases`].
    bases: Vec<usize>,
    outputs: Vec<Output>,
    output_bytes: usize,
    checks: Vec<Check>,
}

pub(super) fn prepare(map: &Map, launch: &Launch) -> Result<Box<dyn Job>> {
    let sides = map.subdomain.of(held_sides(&launch.domain, &map.plan.mesh, map.device));
    if extents_of(&sides).contains(&0) {
        let outputs = if launch.only_adds { Vec::new() } else { outputs(map, launch, &sides)?.0 };
        return Ok(Box::new(Identities(outputs)));
    }
    Ok(Box::new(Calls::new(map, launch)?))
}

impl Calls {
    /// For a device whose box isn't empty.
    pub fn new(map: &Map, launch: &Launch) -> Result<Calls> {
        let (plan, accesses) = (map.plan, &launch.accesses);
        let lacking =
            || Error::executable(format!("the executable has no kernel {}", launch.kernel));
        let kernel = *map.kernels.functions.get(launch.kernel).ok_or_else(lacking)?;
        let held = held_sides(&launch.domain, &plan.mesh, map.device);
        let (whole, sides) = (extents_of(&held), map.subdomain.of(held));
        let (dims, extents) = (sides.len(), extents_of(&sides));
        let (outputs, output_bytes) =
            if launch.only_adds { table(map, launch) } else { outputs(map, launch, &sides)? };
        let LaunchBoxes { grid, slots, words, bases } = LaunchBoxes::new(map, launch, &sides)?;
        let stripes = Stripes::new(launch, [&whole, &extents]);
        Ok(Calls {
            kernel,
            slots,
            origin: sides.iter().map(|side| side.start).collect(),
            reduced: (0..dims).filter(|&dim| launch.roles[dim] != Role::Parallel).collect(),
            only_adds: launch.only_adds,
            widths: accesses
                .iter()
                .map(|access| plan.buffers[access.buffer].dtype.bytes() as i64)
                .collect(),
            tiling: match stripes {
                Some(_) => Tiling::whole(&extents),
                None => tiling(launch, &grid, [&whole, &extents], output_bytes as u64),
            },
            stripes,
            grid,
            words,
            bases,
            outputs,
            output_bytes,
            checks: launch.checks.clone(),
        })
    }

    fn chunks(&self) -> usize {
        self.reduced.iter().map(|&dim| self.tiling.count(dim) as usize).product()
    }

    /// The block into which a chunk other than the first reduces an output.
    fn chunk_block(&self, scratch: SharedPointer, chunk: usize, output: &Output) -> *mut u8 {
        scratch.at((chunk - 1) * self.output_bytes + output.scratch_offset)
    }

    unsafe fn run_tile(&self, index: usize, bases: &Bases, scratch: SharedPointer) -> Fault {
        let tile = self.tiling.tile(index);
        let position = |dim: usize| tile.start[dim] / self.tiling.sizes[dim];
        let chunk = self
            .reduced
            .iter()
            .fold(0, |chunk, &dim| chunk * self.tiling.count(dim) + position(dim));
        // SAFETY: the caller vouches for the bases and the scratch.
        unsafe { self.run_chunk(&tile, chunk, bases, scratch) }
    }

    /// For a kernel that neither reduces nor checks.
    pub unsafe fn run_box(&self, tile: &SubBox, bases: &Bases) {
        // SAFETY: the caller vouches for the bases, and the first chunk needs no scratch.
        unsafe { self.run_chunk(tile, 0, bases, SharedPointer(std::ptr::null_mut())) };
    }

    unsafe fn run_chunk(
        &self,
        tile: &SubBox,
        chunk: u64,
        bases: &Bases,
        scratch: SharedPointer,
    ) -> Fault {
        let (slots, mut fault) = (&self.slots, Fault::default());
        let mut words = SmallVec::<[i64; 256]>::new();
        self.grid.overlaps(tile, |sub_box, part, skipped| {
            words.clear();
            words.extend_from_slice(&self.words[sub_box * slots.words()..][..slots.words()]);
            let words = &mut words[..];
            words[Slots::FIRST] =
                self.reduced.iter().all(|&dim| part.start[dim] == tile.start[dim]).into();
            for (dim, origin) in self.origin.iter().enumerate() {
                words[slots.start(dim)] = (origin + part.start[dim]) as i64;
                words[slots.extent(dim)] = part.extents[dim] as i64;
            }
            for (operand, width) in self.widths.iter().enumerate() {
                let strides = words[slots.pointer(operand) + 1..].iter().zip(skipped);
                let steps: i64 = strides.map(|(stride, &skipped)| stride * skipped as i64).sum();
                let base = self.bases[sub_box * self.widths.len() + operand];
                let is_diverted = |output: &&Output| {
                    chunk > 0 && output.operands.contains(&operand) && base != Bases::NULL
                };
                let block = match self.outputs.iter().find(is_diverted) {
                    Some(output) => self.chunk_block(scratch, chunk as usize, output),
                    None => bases.at(base, 0),
                };
                words[slots.pointer(operand)] += block.expose_provenance() as i64 + steps * width;
            }
            // SAFETY: the geometry keeps each piece in its block, and tiles write different elements.
            unsafe { (self.kernel)(words.as_ptr(), &mut fault) };
        });
        fault
    }
}

impl Job for Calls {
    fn scratch_bytes(&self) -> usize {
        (self.chunks() - 1) * self.output_bytes
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        if self.only_adds {
            workers.share(self.chunks() - 1, &|_, chunk| {
                let (table, bytes) = (&self.outputs[0], self.output_bytes as u64);
                // Adding -0.0 changes nothing, not even the sign of a zero.
                let nothing = if table.dtype.is_inexact() {
                    Scalar::float(table.dtype.real(), -0.0)
                } else {
                    Scalar::zero(table.dtype)
                };
                let (block, width) =
                    (self.chunk_block(scratch, chunk + 1, table), nothing.dtype().bytes());
                // SAFETY: each chunk has this much of the scratch.
                unsafe { fill(nothing, (block, &[width as i64]), &[bytes / width as u64]) }
            })?;
        }
        let earliest = Mutex::new(None);
        let report = |index: usize, fault: Fault| {
            if fault.check != 0 {
                let mut earliest = lock(&earliest);
                *earliest =
                    Some(earliest.filter(|&(tile, _)| tile < index).unwrap_or((index, fault)));
            }
        };
        match &self.stripes {
            Some(stripes) => (0..2).try_for_each(|parity| {
                workers.share(stripes.count / 2, &|_, pair| {
                    let nth = 2 * pair + parity;
                    // SAFETY: the caller vouches for the bases. These stripes add to different elements,
                    // unless a check fails. The kernel then stays in the table, which nothing reads again.
                    report(nth, unsafe { self.run_chunk(&stripes.stripe(nth), 0, bases, scratch) });
                })
            }),
            None => workers.share(self.tiling.len(), &|_, index| {
                // SAFETY: the caller vouches for the bases and the scratch.
                report(index, unsafe { self.run_tile(index, bases, scratch) });
            }),
        }?;
        if let Some((_, fault)) = *lock(&earliest) {
            return Err(failed_check(&self.checks, fault));
        }
        // Pairwise, so that rounding grows with the logarithm of the number of chunks.
        let chunks = self.chunks();
        for gap in (0..chunks.next_power_of_two().ilog2()).map(|level| 1 << level) {
            for (into, output) in (0..chunks - gap)
                .step_by(2 * gap)
                .flat_map(|into| self.outputs.iter().map(move |o| (into, o)))
            {
                for (view, extents) in &output.pieces {
                    let sub_boxes = |chunk| match chunk {
                        0 => view.address(bases, &[]),
                        _ => self
                            .chunk_block(scratch, chunk, output)
                            .wrapping_offset(view.offset as isize),
                    };
                    let fold = Move::new(
                        (sub_boxes(into + gap), &view.strides),
                        (sub_boxes(into), &view.strides),
                        extents,
                    );
                    // SAFETY: each chunk has written these elements of a block of its own.
                    unsafe { fold.fold(output.dtype, output.reduce_op) };
                }
            }
        }
        Ok(())
    }
}
