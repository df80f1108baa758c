//! Fourier transforms by cuFFT, a chunk of the batch at a time, so that the scratch stays small.
//!
//! cuFFT gets dense memory with the transformed axes innermost, or one complex axis with its batch
//! inside. Whatever lies otherwise is transposed into the scratch first.

use super::api::FftLayout;
use super::commands::{Command, Commands, SCRATCH, dense_strides};
use super::steps::clear;
use crate::Result;
use crate::device::{Map, StridedView};
use crate::partition::{Grid, Point, Tiling, extents_of, own_access};
use axloom_core::geometry::{Footprint, Sides, Subdomain, held_sides};
use axloom_core::gpu::{Helper, TRANSFORM_BYTES};
use axloom_core::plan::{Access, FftKind, LibraryCall, Transform};
use axloom_core::{DType, ReduceOp};
use std::cmp::Reverse;

/// The most axes in one of cuFFT's plans.
const MOST_AXES: usize = 3;

/// Stages that one plan does. A real one's axis is the first.
struct Group {
    kind: FftKind,
    axes: Vec<usize>,
}

fn groups(transform: &Transform, extents: &[u64]) -> Vec<Group> {
    use FftKind::{Forward, Inverse, RealForward, RealInverse};
    let mut groups: Vec<Group> = Vec::new();
    for &(axis, kind) in &transform.stages {
        let joins = |group: &&mut Group| {
            let is_alike = group.kind == kind
                || matches!((group.kind, kind), (RealForward, Forward) | (Inverse, RealInverse));
            is_alike && group.axes.len() < MOST_AXES && extents[axis] > 1
        };
        match groups.last_mut().filter(joins) {
            _ if extents[axis] == 1 && matches!(kind, Forward | Inverse) => {}
            Some(group) if kind == RealInverse => {
                group.kind = kind;
                group.axes.insert(0, axis);
            }
            Some(group) => group.axes.push(axis),
            None => groups.push(Group { kind, axes: vec![axis] }),
        }
    }
    groups
}

/// The dimensions of a plan's batch and of its transform, each from the outermost.
struct Order {
    batch: Vec<usize>,
    axes: Vec<usize>,
    may_interleave: bool,
}

impl Order {
    fn dense(&self) -> Vec<usize> {
        [&self.batch[..], &self.axes].concat()
    }
}

/// Memory that cuFFT can take, with its stride if the batch is inside.
type Laid = (StridedView, Option<i64>);

/// A box, and the pieces in which it lies: where each starts, its extents and its memory.
struct Operand {
    dtype: DType,
    extents: Point,
    pieces: Vec<(Point, Point, StridedView)>,
}

impl Operand {
    fn new(map: &Map, access: &Access, sides: &Sides) -> Result<Operand> {
        let (footprint, extents) =
            (Footprint::new(map.plan, access, sides, map.device), extents_of(sides));
        let mut pieces = Vec::new();
        for sub_box in Grid::new(&[&footprint], &extents)?.sub_boxes() {
            let view = map.view(access, &footprint, &sub_box.start, &sub_box.extents)?;
            pieces.push((sub_box.start, sub_box.extents, view));
        }
        Ok(Operand { dtype: map.plan.buffers[access.buffer].dtype, extents, pieces })
    }

    fn whole(dtype: DType, extents: &[u64], view: StridedView) -> Operand {
        let pieces = vec![(Point::from_elem(0, extents.len()), extents.into(), view)];
        Operand { dtype, extents: extents.into(), pieces }
    }

    fn laid(&self, order: &Order) -> Option<Laid> {
        let [(_, _, view)] = &self.pieces[..] else { return None };
        let is_dense = |dims: &[usize]| {
            let strides = dense_strides(self.dtype, &self.extents, dims);
            dims.iter().all(|&dim| self.extents[dim] == 1 || view.strides[dim] == strides[dim])
        };
        if view.offset % self.dtype.complex().bytes() as i64 != 0 {
            return None;
        } else if is_dense(&order.dense()) {
            return Some((view.clone(), None));
        }
        let batch: u64 = order.batch.iter().map(|&dim| self.extents[dim]).product();
        let stride = view.strides[order.axes[0]] / self.dtype.bytes() as i64;
        let fits = order.may_interleave && is_dense(&order.batch) && stride >= batch as i64;
        fits.then(|| (view.clone(), Some(stride)))
    }

    fn copy_to(&self, commands: &mut Commands, to: &StridedView) -> Result<()> {
        let boxes = self.pieces.iter().filter_map(|(start, extents, from)| {
            let to = StridedView { offset: to.offset_at(start), ..to.clone() };
            let is_there = (from.base, from.offset) == (to.base, to.offset);
            (!is_there).then(|| (extents.clone(), vec![to, from.clone()]))
        });
        commands.copy_all(self.dtype, &Vec::from_iter(boxes))
    }
}

impl Group {
    fn is_real(&self) -> bool {
        matches!(self.kind, FftKind::RealForward | FftKind::RealInverse)
    }

    /// That of the target or of the source, whichever spares more copies.
    fn order(&self, source: &Operand, target: &Operand) -> Order {
        let of = |side: &Operand| {
            let counts = |dim: &usize| source.extents[*dim] > 1 || self.axes.contains(dim);
            let mut dims = Vec::from_iter((0..source.extents.len()).filter(counts));
            let is_real = |dim| self.is_real() && dim == self.axes[0];
            dims.sort_by_key(|&dim| (is_real(dim), Reverse(side.pieces[0].2.strides[dim])));
            let (axes, batch) = dims.iter().partition(|dim| self.axes.contains(dim));
            Order { batch, axes, may_interleave: self.axes.len() == 1 && !self.is_real() }
        };
        let spared = |order: &Order| [source, target].iter().flat_map(|it| it.laid(order)).count();
        let (of_source, of_target) = (of(source), of(target));
        if spared(&of_source) > spared(&of_target) { of_source } else { of_target }
    }

    /// Gives the result, which is in the target if that suits, and else in the scratch.
    fn record(
        &self,
        commands: &mut Commands,
        source: &Operand,
        target: &Operand,
    ) -> Result<Operand> {
        let (order, axis, real) = (self.order(source, target), self.axes[0], source.dtype.real());
        let (mut extents, mut lengths) = (source.extents.clone(), source.extents.clone());
        extents[axis] = if self.is_real() { target.extents[axis] } else { extents[axis] };
        let destroys = self.kind == FftKind::RealInverse;
        lengths[axis] = if destroys { extents[axis] } else { lengths[axis] };
        let dtype = if destroys { real } else { real.complex() };
        let in_target =
            target.laid(&order).filter(|_| (dtype, &extents) == (target.dtype, &target.extents));
        let new = |commands: &mut Commands, dtype, extents: &[u64]| {
            (commands.reserve_box(dtype, extents, &order.dense()), None)
        };

        let from = match source.laid(&order).filter(|it| !destroys || it.0.base == SCRATCH) {
            Some(laid) => laid,
            None => {
                let room = in_target.clone().filter(|_| !self.is_real());
                let room = room.unwrap_or_else(|| new(commands, source.dtype, &source.extents));
                source.copy_to(commands, &room.0).map(|()| room)?
            }
        };
        let to = match in_target {
            Some(laid) => laid,
            None if from.0.base == SCRATCH && !self.is_real() => from.clone(),
            None => new(commands, dtype, &extents),
        };
        if destroys {
            commands.borrowing_scratch(|it| {
                self.symmetrize(it, source.dtype, &from.0, &lengths, &order)
            })?;
        }
        let fft = commands.context.fft(FftLayout {
            kind: self.kind,
            precision: real.precision().expect("the verifier admits no exact FFT"),
            lengths: order.axes.iter().map(|&dim| lengths[dim] as i64).collect(),
            batch: order.batch.iter().map(|&dim| lengths[dim] as i64).product(),
            strides: [from.1, to.1],
        })?;
        commands.borrowing_scratch(|commands| {
            let work = (SCRATCH, commands.reserve(fft.work_bytes));
            let [from, to] = [&from.0, &to.0].map(|view| (view.base, view.offset));
            commands.list.push(Command::Fft(fft, [from, to, work]));
            Ok(())
        })?;
        Ok(Operand::whole(dtype, &extents, to.0))
    }

    /// NumPy ignores what symmetry rules out of the first and the middle modes along the real axis,
    /// and cuFFT doesn't. So each becomes its mean with the conjugate of its opposite.
    fn symmetrize(
        &self,
        commands: &mut Commands,
        dtype: DType,
        modes: &StridedView,
        lengths: &[u64],
        order: &Order,
    ) -> Result<()> {
        let (axis, others) = (self.axes[0], &self.axes[1..]);
        let (mut ends, mut extents) = (modes.clone(), Point::from(lengths));
        ends.strides[axis] *= lengths[axis] as i64 / 2;
        extents[axis] = 2 - lengths[axis] % 2;
        if others.is_empty() {
            ends.offset += dtype.real().bytes() as i64;
            let fill = Helper::Fill { dtype: dtype.real(), reduce_op: ReduceOp::Sum };
            return commands.help(fill, &[(extents, vec![ends])]);
        }
        let copy = commands.reserve_box(dtype, &extents, &order.dense());
        commands.copy(dtype, &extents, &ends, &copy)?;
        // Along each axis, mode 0 is its own opposite, and the others have theirs in reverse.
        let mut boxes = vec![(extents, vec![ends, copy.clone(), copy])];
        for &dim in others {
            let mut rests = boxes.clone();
            boxes.iter_mut().for_each(|(extents, _)| extents[dim] = 1);
            for (extents, views) in &mut rests {
                extents[dim] -= 1;
                let steps = views.iter_mut().zip([1, 1, extents[dim] as i64]);
                steps.for_each(|(view, steps)| view.offset += steps * view.strides[dim]);
                views[2].strides[dim] *= -1;
            }
            boxes.extend(rests);
        }
        commands.help(Helper::Symmetrize { dtype }, &boxes)
    }
}

pub(super) fn record(commands: &mut Commands, map: &Map, call: &LibraryCall) -> Result<()> {
    let transform = &call.transform().expect("a verified FFT has a source and a target");
    let buffers = [transform.source.buffer, transform.target].map(|it| &map.plan.buffers[it]);
    let [read, written] = [&call.domain[..], &buffers[1].layout.shardings]
        .map(|shardings| map.subdomain.of(held_sides(shardings, &map.plan.mesh, map.device)));
    if extents_of(&read).contains(&0) {
        clear(commands, map, transform.target);
        return Ok(());
    }
    let bytes = commands.context.settings.slice_bytes.unwrap_or(TRANSFORM_BYTES);
    let chunks = Tiling::whole(&extents_of(&read))
        .shrunk(bytes / buffers[0].dtype.bytes() as u64, |dim| call.may_cut(dim).then_some(1));
    for chunk in (0..chunks.len()).map(|nth| chunks.tile(nth)) {
        let stretch = |dim: usize| (dim, chunk.start[dim]..chunk.start[dim] + chunk.extents[dim]);
        let chunk = Subdomain::Stretches(
            (0..read.len()).filter(|&dim| call.may_cut(dim)).map(stretch).collect(),
        );
        let mut value = Operand::new(map, &transform.source, &chunk.of(read.clone()))?;
        let (target, block) = target_of(map, transform, &chunk.of(written.clone()))?;
        commands.borrowing_scratch(|commands| {
            for group in groups(transform, &target.extents) {
                value = group.record(commands, &value, &target)?;
            }
            value.copy_to(commands, &block)
        })?;
    }
    let Some(scale) = Helper::scale(map.plan, transform) else { return Ok(()) };
    let (Operand { dtype, mut extents, .. }, mut reals) = target_of(map, transform, &written)?;
    // One more dimension runs over the parts of a complex number.
    extents.push((dtype.bytes() / scale.dtype().bytes()) as u64);
    reals.strides.push(scale.dtype().bytes() as i64);
    commands.help(scale, &[(extents, vec![reals])])
}

/// A box of the target, and its one piece of memory.
fn target_of(map: &Map, transform: &Transform, sides: &Sides) -> Result<(Operand, StridedView)> {
    let target = Operand::new(map, &own_access(map, transform.target), sides)?;
    let [(_, _, block)] = &target.pieces[..] else {
        return Err(map.malformed(transform.target, "is written in several pieces"));
    };
    let block = block.clone();
    Ok((target, block))
}
