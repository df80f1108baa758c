//! The cells of a kernel's launch, and its arguments on each.

use super::{Grid, Patch, Point, extents_of};
use crate::device::{Bases, Map, Piece};
use crate::{Error, ErrorKind, Result};
use axloom_core::abi::{Fault, Slots};
use axloom_core::geometry::{Footprint, Side};
use axloom_core::plan::{Access, Check, Coord, Launch};
use axloom_core::{Combine, DType};

/// Cells of an operand that is reduced into.
pub(crate) struct Output {
    pub operand: usize,
    pub dtype: DType,
    pub combine: Combine,
    /// Where a chunk keeps its own version of the operand's block.
    pub scratch_offset: usize,
    pub pieces: Vec<(Piece, Point)>,
}

/// The outputs of a launch, and the bytes of all their blocks.
pub(crate) fn outputs(map: &Map, launch: &Launch, sides: &[Side]) -> Result<(Vec<Output>, usize)> {
    let (mut outputs, mut bytes) = (Vec::new(), 0);
    for (operand, combine) in launch.reductions() {
        let access = &launch.accesses[operand];
        let buffer = &map.plan.buffers[access.buffer];
        let footprint = Footprint::new(map.plan, access, sides, map.device);
        let is_used =
            |dim| footprint.tracks.iter().flat_map(|track| &track.terms).any(|term| term.0 == dim);
        let extents: Point =
            (0..sides.len()).map(|dim| if is_used(dim) { sides[dim].len } else { 1 }).collect();
        let mut pieces = Vec::new();
        for cell in Grid::new(&[&footprint], &extents)?.cells() {
            let found = map.pieces(access, &footprint, &cell.start, &cell.extents)?.pop();
            pieces.extend(found.map(|(piece, _)| (piece, cell.extents)));
        }
        outputs.push(Output {
            operand,
            dtype: buffer.dtype,
            combine,
            scratch_offset: bytes,
            pieces,
        });
        bytes += (buffer.bytes(&map.plan.mesh, map.device) as usize).next_multiple_of(64);
    }
    Ok((outputs, bytes))
}

/// Replicas must fold in the same order, and so cut their box alike, even where each finds other
/// cells in its own halo.
fn footprints_of_replicas<'a>(
    map: &Map<'a>,
    launch: &Launch,
    sides: &[Side],
) -> Vec<Footprint<'a>> {
    let (plan, mut footprints) = (map.plan, Vec::new());
    for access in launch.accesses.iter().filter(|access| access.exchange.is_some()) {
        let widened =
            plan.buffers[access.buffer].layout.cuts.iter().filter(|cut| cut.halo.is_some());
        let mut axes: Vec<u8> = widened.flat_map(|cut| cut.mesh.iter().copied()).collect();
        axes.retain(|axis| launch.domain.iter().all(|cut| !cut.mesh.contains(axis)));
        let replicas =
            (0..plan.mesh.extent(&axes)).map(|rank| plan.mesh.moved(map.device, &axes, rank));
        let others = replicas.filter(|&replica| replica != map.device);
        footprints.extend(others.map(|replica| Footprint::new(plan, access, sides, replica)));
    }
    footprints
}

/// A device's box of a launch, cut into cells in which every operand is strided.
pub(crate) struct Cells {
    pub grid: Grid,
    pub slots: Slots,
    /// For each cell, the kernel's arguments but for its box, with an offset for each address.
    pub words: Vec<i64>,
    /// For each cell, each operand's position in [`Bases`].
    pub bases: Vec<usize>,
}

impl Cells {
    /// The box must not be empty.
    pub fn new(map: &Map, launch: &Launch, sides: &[Side]) -> Result<Cells> {
        let (accesses, extents) = (&launch.accesses, extents_of(sides));
        let footprint = |access| Footprint::new(map.plan, access, sides, map.device);
        let footprints: Vec<_> = accesses.iter().map(footprint).collect();
        let of_replicas = footprints_of_replicas(map, launch, sides);
        let grid = Grid::new(&footprints.iter().chain(&of_replicas).collect::<Vec<_>>(), &extents)?;
        if let Some(dim) = (0..sides.len()).find(|&dim| launch.uncut[dim] && grid.is_cut(dim)) {
            let why = format!("is in a launch whose uncut dimension {dim} has several pieces");
            return Err(map.malformed(accesses[0].buffer, &why));
        }
        let indexed = |access: &Access| {
            access.coords.iter().filter(|coord| **coord == Coord::Indexed).count()
        };
        let slots = Slots::new(sides.len(), accesses.iter().map(indexed));
        let mut cells = Cells { grid: grid.clone(), slots, words: Vec::new(), bases: Vec::new() };
        grid.cells().try_for_each(|cell| cells.add(map, accesses, &footprints, &cell))?;
        Ok(cells)
    }

    fn add(
        &mut self,
        map: &Map,
        accesses: &[Access],
        footprints: &[Footprint],
        cell: &Patch,
    ) -> Result<()> {
        let slots = &self.slots;
        let mut words = vec![0; slots.words()];
        for (operand, (access, footprint)) in accesses.iter().zip(footprints).enumerate() {
            let found = map.pieces(access, footprint, &cell.start, &cell.extents)?.pop();
            self.bases.push(found.as_ref().map_or(Bases::NULL, |(piece, _)| piece.base));
            let Some((piece, spot)) = found else { continue };
            let width = map.plan.buffers[access.buffer].dtype.bytes() as i64;
            words[slots.pointer(operand)] = piece.offset;
            for (dim, stride) in piece.strides.iter().enumerate() {
                words[slots.stride(operand, dim)] = stride / width;
            }
            let axes = footprint.tracks.iter().zip(spot.strides);
            let indexed = axes.filter_map(|(track, stride)| Some((track.indexed?, stride)));
            for (axis, (held, stride)) in indexed.enumerate() {
                words[slots.indexed_origin(operand, axis)] = held.origin as i64;
                words[slots.indexed_len(operand, axis)] = held.len as i64;
                words[slots.indexed_stride(operand, axis)] = stride;
            }
        }
        self.words.extend(words);
        Ok(())
    }
}

/// The error for what a kernel with these checks has reported.
pub(crate) fn failed_check(checks: &[Check], fault: Fault) -> Error {
    let Some(check) = checks.get(fault.check as usize - 1) else {
        return Error::executable(format!("a kernel reports the unknown check {}", fault.check));
    };
    let value =
        if check.dtype == DType::U64 { (fault.value as u64).into() } else { fault.value.into() };
    Error::new(ErrorKind::Check, check.kind.message(value, &check.site))
}
