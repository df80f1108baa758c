//! The sub-boxes of a kernel's launch, and its arguments on each.

use super::{Grid, Point, SubBox, extents_of};
use crate::device::{Bases, Map, StridedView};
use crate::{Error, ErrorKind, Result};
use axloom_core::abi::{Fault, Slots};
use axloom_core::geometry::{Footprint, Side};
use axloom_core::plan::{Access, Check, Launch, Mode};
use axloom_core::{DType, ReduceOp};
use smallvec::SmallVec;

/// Elements of a buffer that is reduced or added into.
pub(crate) struct Output {
    pub operands: SmallVec<[usize; 1]>,
    pub dtype: DType,
    pub reduce_op: ReduceOp,
    /// Where a chunk keeps its own version of the operand's block.
    pub scratch_offset: usize,
    pub pieces: Vec<(StridedView, Point)>,
}

/// The outputs of a launch, and the bytes of all their blocks.
pub(crate) fn outputs(map: &Map, launch: &Launch, sides: &[Side]) -> Result<(Vec<Output>, usize)> {
    let (mut outputs, mut bytes) = (Vec::new(), 0);
    for (operand, reduce_op) in launch.reductions() {
        let access = &launch.accesses[operand];
        let buffer = &map.plan.buffers[access.buffer];
        let footprint = Footprint::new(map.plan, access, sides, map.device);
        let is_used =
            |dim| footprint.tracks.iter().flat_map(|track| &track.terms).any(|term| term.0 == dim);
        let extents: Point =
            (0..sides.len()).map(|dim| if is_used(dim) { sides[dim].len } else { 1 }).collect();
        let mut pieces = Vec::new();
        for sub_box in Grid::new(&[&footprint], &extents)?.sub_boxes() {
            let found = map.pieces(access, &footprint, &sub_box.start, &sub_box.extents)?.pop();
            pieces.extend(found.map(|(view, _)| (view, sub_box.extents)));
        }
        outputs.push(Output {
            operands: [operand].into(),
            dtype: buffer.dtype,
            reduce_op,
            scratch_offset: bytes,
            pieces,
        });
        bytes += (buffer.bytes(&map.plan.mesh, map.device) as usize).next_multiple_of(64);
    }
    Ok((outputs, bytes))
}

/// The whole block of the table that a launch only adds to, and its bytes.
pub(crate) fn table(map: &Map, launch: &Launch) -> (Vec<Output>, usize) {
    let updates = launch.accesses.iter().enumerate().filter(|it| it.1.mode == Mode::Update);
    let operands = SmallVec::<[usize; 1]>::from_iter(updates.map(|it| it.0));
    let id = launch.accesses[operands[0]].buffer;
    let (dtype, bytes) =
        (map.plan.buffers[id].dtype, map.plan.buffers[id].bytes(&map.plan.mesh, map.device));
    let view = StridedView {
        base: Bases::of_slot(id),
        offset: 0,
        strides: [dtype.bytes() as i64][..].into(),
    };
    let pieces = vec![(view, Point::from_elem(bytes / dtype.bytes() as u64, 1))];
    let output = Output { operands, dtype, reduce_op: ReduceOp::Sum, scratch_offset: 0, pieces };
    (vec![output], (bytes as usize).next_multiple_of(64))
}

/// Replicas must reduce in the same order, and so cut their box alike, even where each finds other
/// elements in its own halo.
fn footprints_of_replicas<'a>(
    map: &Map<'a>,
    launch: &Launch,
    sides: &[Side],
) -> Vec<Footprint<'a>> {
    let (plan, mut footprints) = (map.plan, Vec::new());
    for access in launch.accesses.iter().filter(|access| access.exchange.is_some()) {
        let widened = plan.buffers[access.buffer]
            .layout
            .shardings
            .iter()
            .filter(|sharding| sharding.halo.is_some());
        let mut axes: Vec<u8> =
            widened.flat_map(|sharding| sharding.mesh.iter().copied()).collect();
        axes.retain(|axis| launch.domain.iter().all(|sharding| !sharding.mesh.contains(axis)));
        let replicas =
            (0..plan.mesh.extent(&axes)).map(|rank| plan.mesh.moved(map.device, &axes, rank));
        let others = replicas.filter(|&replica| replica != map.device);
        footprints.extend(others.map(|replica| Footprint::new(plan, access, sides, replica)));
    }
    footprints
}

/// A device's box of a launch, cut into sub-boxes in which every operand is strided.
pub(crate) struct LaunchBoxes {
    pub grid: Grid,
    pub slots: Slots,
    /// For each sub-box, the kernel's arguments but for its box, with an offset for each address.
    pub words: Vec<i64>,
    /// For each sub-box, each operand's position in [`Bases`].
    pub bases: Vec<usize>,
}

impl LaunchBoxes {
    /// The box must not be empty.
    pub fn new(map: &Map, launch: &Launch, sides: &[Side]) -> Result<LaunchBoxes> {
        let (accesses, extents) = (&launch.accesses, extents_of(sides));
        let footprint = |access| Footprint::new(map.plan, access, sides, map.device);
        let footprints: Vec<_> = accesses.iter().map(footprint).collect();
        let of_replicas = footprints_of_replicas(map, launch, sides);
        let grid = Grid::new(&footprints.iter().chain(&of_replicas).collect::<Vec<_>>(), &extents)?;
        if let Some(dim) = (0..sides.len()).find(|&dim| launch.uncut[dim] && grid.is_cut(dim)) {
            let why = format!("is in a launch whose uncut dimension {dim} has several pieces");
            return Err(map.malformed(accesses[0].buffer, &why));
        }
        let indexed =
            |access: &Access| access.coords.iter().filter(|coord| coord.is_indexed()).count();
        let slots = Slots::new(sides.len(), accesses.iter().map(indexed));
        let mut sub_boxes =
            LaunchBoxes { grid: grid.clone(), slots, words: Vec::new(), bases: Vec::new() };
        grid.sub_boxes()
            .try_for_each(|sub_box| sub_boxes.add(map, accesses, &footprints, &sub_box))?;
        Ok(sub_boxes)
    }

    fn add(
        &mut self,
        map: &Map,
        accesses: &[Access],
        footprints: &[Footprint],
        sub_box: &SubBox,
    ) -> Result<()> {
        let slots = &self.slots;
        let mut words = vec![0; slots.words()];
        for (operand, (access, footprint)) in accesses.iter().zip(footprints).enumerate() {
            let found = map.pieces(access, footprint, &sub_box.start, &sub_box.extents)?.pop();
            self.bases.push(found.as_ref().map_or(Bases::NULL, |(view, _)| view.base));
            let Some((view, spot)) = found else { continue };
            let width = map.plan.buffers[access.buffer].dtype.bytes() as i64;
            words[slots.pointer(operand)] = view.offset;
            for (dim, stride) in view.strides.iter().enumerate() {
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
