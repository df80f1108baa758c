//! Fourier transforms by cuFFT, which gets dense memory with the transformed axes at one end.
//! Whatever lies otherwise is transposed into the scratch first.

use super::api::{Fft, FftLayout};
use super::commands::{Command, Commands, SCRATCH, dense_strides};
use super::steps::clear;
use crate::Result;
use crate::device::{Map, StridedView};
use crate::partition::{Grid, Point, extents_of, own_access};
use axloom_core::geometry::{Footprint, held_sides};
use axloom_core::gpu::Helper;
use axloom_core::plan::{FftKind, LibraryCall, Transform};
use axloom_core::{DType, ReduceOp};
use std::cmp::Reverse;

/// The most axes in one of cuFFT's plans.
const MOST_AXES: usize = 3;

/// Stages that one plan does. A real one's axis is the first.
struct Group {
    kind: FftKind,
    axes: Vec<usize>,
}

/// cuFFT leaves an inverse real transform of several axes undefined for modes without symmetry, so
/// that stage stands alone.
fn groups(transform: &Transform, extents: &[u64]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for &(axis, kind) in &transform.stages {
        let joins = |group: &&mut Group| {
            let is_alike = group.kind == kind
                || (group.kind, kind) == (FftKind::RealForward, FftKind::Forward);
            is_alike && group.axes.len() < MOST_AXES
        };
        match groups.last_mut().filter(joins) {
            _ if extents[axis] == 1 && matches!(kind, FftKind::Forward | FftKind::Inverse) => {}
            Some(group) => group.axes.push(axis),
            None => groups.push(Group { kind, axes: vec![axis] }),
        }
    }
    groups
}

/// A box, and the pieces in which it lies: where each starts, its extents and its memory.
struct Operand {
    dtype: DType,
    extents: Point,
    pieces: Vec<(Point, Point, StridedView)>,
}

impl Operand {
    fn whole(dtype: DType, extents: &[u64], view: StridedView) -> Operand {
        let pieces = vec![(Point::from_elem(0, extents.len()), extents.into(), view)];
        Operand { dtype, extents: extents.into(), pieces }
    }

    /// Its memory, if that is dense in this order, and aligned as complex numbers are.
    fn dense(&self, order: &[usize]) -> Option<&StridedView> {
        let [(_, _, view)] = &self.pieces[..] else { return None };
        let strides = dense_strides(self.dtype, &self.extents, order);
        let agrees = |&dim: &usize| self.extents[dim] == 1 || view.strides[dim] == strides[dim];
        let is_aligned = view.offset % self.dtype.complex().bytes() as i64 == 0;
        (is_aligned && order.iter().all(agrees)).then_some(view)
    }

    fn copy_to(&self, commands: &mut Commands, to: &StridedView) -> Result<()> {
        self.pieces.iter().try_for_each(|(start, extents, from)| {
            let to = StridedView { offset: to.offset_at(start), ..to.clone() };
            let is_there = (from.base, from.offset) == (to.base, to.offset);
            if is_there { Ok(()) } else { commands.copy(self.dtype, extents, from, &to) }
        })
    }
}

impl Group {
    fn is_real(&self) -> bool {
        matches!(self.kind, FftKind::RealForward | FftKind::RealInverse)
    }

    /// Whether the batch comes last, if cuFFT can take this order at all.
    fn interleaving(&self, order: &[usize]) -> Option<bool> {
        let are_own = |dims: &[usize]| dims.iter().all(|dim| self.axes.contains(dim));
        let is_last = are_own(&order[order.len() - self.axes.len()..]);
        match self.is_real() {
            true => (is_last && order.last() == self.axes.first()).then_some(false),
            false => (is_last || are_own(&order[..self.axes.len()])).then_some(!is_last),
        }
    }

    /// An order of the dimensions that count, which spares a copy if any does.
    fn order(&self, source: &Operand, target: &Operand) -> Vec<usize> {
        let counts = |dim: &usize| source.extents[*dim] > 1 || self.axes.contains(dim);
        let of_target: Vec<usize> = (0..source.extents.len()).filter(counts).collect();
        let mut of_source = of_target.clone();
        of_source.sort_by_key(|&dim| Reverse(source.pieces[0].2.strides[dim]));
        let others = of_target.iter().filter(|dim| !self.axes.contains(dim));
        let last = others.chain(self.axes.iter().rev()).copied().collect();
        let mut sparing = [(source, of_source), (target, of_target)].into_iter();
        let suits = |(side, order): &(&Operand, Vec<usize>)| {
            side.dense(order).is_some() && self.interleaving(order).is_some()
        };
        sparing.find(suits).map_or(last, |(_, order)| order)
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
            target.dense(&order).filter(|_| (dtype, &extents) == (target.dtype, &target.extents));

        let from = match source.dense(&order).filter(|view| !destroys || view.base == SCRATCH) {
            Some(view) => view.clone(),
            None => {
                let room = in_target.filter(|_| !self.is_real()).cloned();
                let room = room
                    .unwrap_or_else(|| commands.reserve_box(source.dtype, &source.extents, &order));
                source.copy_to(commands, &room).map(|()| room)?
            }
        };
        let to = match in_target {
            Some(view) => view.clone(),
            None if from.base == SCRATCH && !self.is_real() => from.clone(),
            None => commands.reserve_box(dtype, &extents, &order),
        };
        if destroys {
            // cuFFT, unlike NumPy, doesn't ignore the imaginary parts that symmetry rules out.
            let mut ends =
                StridedView { offset: from.offset + real.bytes() as i64, ..from.clone() };
            let mut counts = source.extents.clone();
            ends.strides[axis] *= lengths[axis] as i64 / 2;
            counts[axis] = 2 - lengths[axis] % 2;
            commands.help(
                Helper::Fill { dtype: real, reduce_op: ReduceOp::Sum },
                &counts,
                &[&ends],
            )?;
        }
        let (own, others): (Vec<usize>, Vec<usize>) =
            order.iter().partition(|dim| self.axes.contains(dim));
        let layout = FftLayout {
            kind: self.kind,
            precision: real.precision().expect("the verifier admits no exact FFT"),
            lengths: own.iter().map(|&dim| lengths[dim] as i64).collect(),
            batch: others.iter().map(|&dim| lengths[dim] as i64).product(),
            interleaved: self.interleaving(&order) == Some(true),
        };
        let fft = Fft::new(commands.context.gpu, layout)?;
        let work = (SCRATCH, commands.reserve(fft.work_bytes));
        commands
            .list
            .push(Command::Fft(fft, [(from.base, from.offset), (to.base, to.offset), work]));
        Ok(Operand::whole(dtype, &extents, to))
    }
}

pub(super) fn record(commands: &mut Commands, map: &Map, call: &LibraryCall) -> Result<()> {
    let transform = &call.transform().expect("a verified FFT has a source and a target");
    let (plan, device, access) = (map.plan, map.device, &transform.source);
    let (sides, buffer) =
        (held_sides(&call.domain, &plan.mesh, device), &plan.buffers[transform.target]);
    let (extents, held) =
        (extents_of(&sides), held_sides(&buffer.layout.shardings, &plan.mesh, device));
    if extents.contains(&0) {
        clear(commands, map, transform.target);
        return Ok(());
    }
    let (read, mut pieces) = (Footprint::new(plan, access, &sides, device), Vec::new());
    for sub_box in Grid::new(&[&read], &extents)?.sub_boxes() {
        let view = map.view(access, &read, &sub_box.start, &sub_box.extents)?;
        pieces.push((sub_box.start, sub_box.extents, view));
    }
    let (own, origin) = (own_access(map, transform.target), Point::from_elem(0, held.len()));
    let written = Footprint::new(plan, &own, &held, device);
    let block = map.view(&own, &written, &origin, &extents_of(&held))?;
    let target = Operand::whole(buffer.dtype, &extents_of(&held), block.clone());

    let mut value = Operand { dtype: plan.buffers[access.buffer].dtype, extents, pieces };
    for group in groups(transform, &target.extents) {
        value = group.record(commands, &value, &target)?;
    }
    value.copy_to(commands, &block)?;
    let Some(scale) = Helper::scale(plan, transform) else { return Ok(()) };
    let width = scale.dtype().bytes() as u64;
    let reals = StridedView { strides: [width as i64].into_iter().collect(), ..block };
    commands.help(scale, &[buffer.bytes(&plan.mesh, device) / width], &[&reals])
}
