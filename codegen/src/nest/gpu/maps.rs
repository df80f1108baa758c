//! Kernels with no reduction: elementwise operations, stencils, gathers, scatters and transposes.

use super::schedule::TILE_PITCH;
use super::{NARROW, Thread, low_bits};
use crate::ir::{Elem, Value};
use crate::nest::Point;
use axloom_core::gpu::{BLOCK_SHIFT, WARP_SHIFT, Word};
use axloom_core::kernel::{Effect, Operand, Stride};

impl<'b> Thread<'b> {
    /// A type that can count the box's points. They are few if each has an element of a small operand, as it
    /// does if that moves along every dimension: no access of a plan's comes to an element twice.
    fn counter(&self) -> Elem {
        let bounds =
            |it: &Operand| it.small && !it.optional && !it.strides.contains(&Stride::Fixed(0));
        if self.nest.kernel.operands.iter().any(bounds) { NARROW } else { Elem::I64 }
    }

    /// A group of threads takes a stretch of a row, and each of them `points` points, in runs of
    /// `lanes`. The `wide` operands move a run at a time.
    pub fn map(&self, points: u32, lanes: u32, wide: &[(usize, u32)]) {
        let (b, nest, lanes) = (self.nest.b, &self.nest, i64::from(lanes));
        let dims = Vec::from_iter(0..nest.kernel.dims.len());
        let Some((&last, outer)) = dims.split_last() else {
            let at = self.origin();
            return b.when(b.thread().eq(0), || self.act_all(&at, &self.evaluate(&at, |_| None)));
        };
        let counted = |value: Value<'b>| value.to(self.counter());
        let [group, items, extent, thread] =
            [self.word(Word::GroupShift), self.word(Word::Items), nest.extent(last), b.thread()]
                .map(counted);
        let [rows, stretch] = self.digit(self.block.to(NARROW), last).map(counted);
        let row = (rows << (group.lit(i64::from(BLOCK_SHIFT)) - group)) + (thread >> group);
        let runs = i64::from(points) / lanes;
        let is_wide = |operand: usize| wide.iter().any(|wide| wide.0 == operand);

        b.when(row.lt(items), || {
            let row = self.decoded(&self.origin(), outer, row);
            let run = |run: i64| {
                let start =
                    (((stretch * runs + run) << group) + (thread & low_bits(group))) * lanes;
                let at = |lane: i64| {
                    let mut at = row.clone();
                    at.index[last] = (start.at_most(extent - lanes) + lane).to(Elem::I64);
                    at
                };
                let whole = |operand| nest.locate(operand, &[], &at(0)).readable();
                let point = |lane: i64| {
                    let load = |operand| whole(operand).load(lanes as usize, true)[lane as usize];
                    (at(lane), self.evaluate(&at(lane), |it| is_wide(it).then(|| load(it))))
                };
                (start.lt(extent), (0..lanes).map(point).collect::<Vec<_>>())
            };
            // Every load comes before the first store, which might otherwise hold it back.
            for (is_inside, run) in (0..runs).map(run).collect::<Vec<_>>() {
                let act = |effect: &Effect| match *effect {
                    Effect::Store { operand, value } if is_wide(operand) => {
                        let values = run.iter().map(|(_, values)| values[value as usize]);
                        nest.locate(operand, &[], &run[0].0).write(&Vec::from_iter(values));
                    }
                    _ => run.iter().for_each(|(at, values)| self.act(effect, at, values)),
                };
                b.when(is_inside, || nest.kernel.effects.iter().for_each(act));
            }
        });
    }

    /// A block takes a square of the last dimension and another. Its threads lie along the other
    /// while they read the `staged` operands, and along the last for all else.
    pub fn tiles(&self, staged: &[usize]) {
        let (b, nest, side) = (self.nest.b, &self.nest, 1i64 << WARP_SHIFT);
        let (last, across) = (nest.kernel.dims.len() - 1, self.word(Word::Across));
        let tile = self.decoded(&self.origin(), &Vec::from_iter(0..=last), self.block.to(NARROW));
        let counted = |value: Value<'b>| value.to(self.counter());
        let point = |along_across: Value<'b>, along_last: Value<'b>| {
            let (mut at, mut is_inside): (Point<'b>, _) = (tile.clone(), b.bool(true));
            for (dim, index) in at.index.iter_mut().enumerate() {
                let [first, extent] = [*index, nest.extent(dim)].map(counted);
                let moved = match dim == last {
                    true => first * side + counted(along_last),
                    false => {
                        first.unless(across.eq(dim as i64), first * side + counted(along_across))
                    }
                };
                is_inside = is_inside & moved.lt(extent);
                *index = moved.at_most(extent - 1).to(Elem::I64);
            }
            (at, is_inside)
        };
        let (lane, warp) = (b.thread() & (side - 1), b.thread() >> i64::from(WARP_SHIFT));
        let warps = 1 << (BLOCK_SHIFT - WARP_SHIFT);
        let squares: Vec<_> = (staged.iter())
            .map(|&at| self.shared(nest.kernel.operands[at].dtype, TILE_PITCH << WARP_SHIFT))
            .collect();
        for (&operand, square) in staged.iter().zip(&squares) {
            let rows = (0..side).step_by(warps).map(|first| warp + first);
            let read =
                |row| nest.locate(operand, &[], &point(lane, row).0).readable().load(1, true);
            for (row, value) in rows.map(|row| (row, read(row))).collect::<Vec<_>>() {
                square.moved(row * TILE_PITCH as i64 + lane).store(&value);
            }
        }
        b.barrier();
        b.repeat(b.index(side), warps, |first| {
            let (at, is_inside) = point(warp + first, lane);
            let from_square = |operand| {
                let square = squares[staged.iter().position(|&it| it == operand)?];
                Some(square.moved(lane * TILE_PITCH as i64 + warp + first).get())
            };
            b.when(is_inside, || self.act_all(&at, &self.evaluate(&at, from_square)));
        });
    }
}
