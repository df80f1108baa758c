//! The arithmetic of static readings of an axis: slices, rolls, flips and padding.

use axloom_core::{AxisSharding, BlockBounds, MeshShape};
use axloom_ir::{Reindex, Shape};
use std::ops::Range;

/// Whether every position that it reads is within an axis of `size`, without wrapping.
pub fn is_inside(read: &Reindex, size: u64) -> bool {
    let count = read.size.unwrap_or(1);
    elements_within(read, 0..count, 0..i128::from(size)) == count
}

/// Whether it reads each element of an axis of `size` once, going round.
pub fn is_roll(read: &Reindex, size: u64) -> bool {
    read.wrap && read.step == 1 && read.size == Some(size)
}

pub fn is_flip(read: &Reindex, size: u64) -> bool {
    read.step == -1 && read.size == Some(size) && is_inside(read, size)
}

/// Whether a window on `input` neither wraps nor pads.
pub fn all_inside(reads: &[Reindex], input: &Shape) -> bool {
    reads.iter().all(|read| is_inside(read, input.size(&read.axis).unwrap_or(0)))
}

/// How many of the result's `elements` read a position in `source`, before any wrapping.
fn elements_within(read: &Reindex, elements: Range<u64>, source: Range<i128>) -> u64 {
    let (start, step) = (i128::from(read.start), i128::from(read.step));
    let (low, high) = match step > 0 {
        true => (source.start - start, source.end - 1 - start),
        false => (start - source.end + 1, start - source.start),
    };
    let first = (-(-low).div_euclid(step.abs())).max(elements.start.into());
    let end = (high.div_euclid(step.abs()) + 1).min(elements.end.into());
    (end - first).max(0) as u64
}

/// How many of the result's `elements` come from the elements `source` of an axis of `size`.
pub fn elements_from(read: &Reindex, elements: Range<u64>, source: Range<u64>, size: u64) -> u64 {
    // Only costs depend on this, so readings that go round many times need not be exact.
    let turns = if read.wrap { -2..=2 } else { 0..=0 };
    let shifted = |turn: i128| {
        let shift = turn * i128::from(size);
        i128::from(source.start) + shift..i128::from(source.end) + shift
    };
    turns.map(|turn| elements_within(read, elements.clone(), shifted(turn))).sum()
}

/// The block edges at which the result lies where the input, with `bounds`, does.
pub fn following_bounds(
    read: &Reindex,
    size: u64,
    bounds: Option<BlockBounds>,
) -> Option<BlockBounds> {
    if is_roll(read, size) {
        return bounds;
    }
    if read.wrap || read.step < 0 {
        return None;
    }
    let BlockBounds { of, mul, add, div } =
        bounds.unwrap_or(BlockBounds { of: size, mul: 1, add: 0, div: 1 });
    let add = add.checked_sub(read.start.checked_mul(div.try_into().ok()?)?)?;
    Some(BlockBounds { of, mul, add, div: div.checked_mul(read.step as u64)? })
}

/// Whether each device finds all that it reads in its own block. `to` is `None` for a dropped axis.
pub fn stays_on_device(
    read: &Reindex,
    from: &AxisSharding,
    to: Option<&AxisSharding>,
    mesh: &MeshShape,
) -> bool {
    if from.is_whole() {
        return true;
    }
    let Some(to) = to.filter(|to| to.mesh == from.mesh && !read.wrap) else { return false };
    let blocks = mesh.extent(&from.mesh);
    let block = |sharding: &AxisSharding, index: usize| {
        sharding.edge(index, blocks)..sharding.edge(index + 1, blocks)
    };
    (0..blocks).all(|index| {
        let present = elements_from(read, block(to, index), 0..from.size, from.size);
        elements_from(read, block(to, index), block(from, index), from.size) == present
    })
}

/// The same reading of an axis of `size` in its simplest form; `None` if it changes nothing.
pub fn normalised(mut read: Reindex, size: u64) -> Option<Reindex> {
    if read.wrap && size > 0 {
        // The shorter way round, so that opposite rolls cancel.
        let (size, start) = (size as i64, read.start.rem_euclid(size as i64));
        read.start = if 2 * start > size { start - size } else { start };
        if is_inside(&Reindex { start, ..read.clone() }, size as u64) {
            read.start = start;
        }
    }
    read.wrap &= size > 0 && !is_inside(&read, size);
    (read.start != 0 || read.step != 1 || read.size != Some(size)).then_some(read)
}

/// One reading that does `first`, of an axis of `size`, and then `second`.
pub fn composed(first: &Reindex, second: &Reindex, size: u64) -> Option<Reindex> {
    let between = first.size?;
    let both_roll = first.wrap && second.wrap && between == size;
    if !both_roll && !is_inside(second, between) {
        return None;
    }
    let mut start = first.start.checked_add(first.step.checked_mul(second.start)?)?;
    if first.wrap {
        start = start.checked_rem_euclid(size as i64)?;
    }
    let step = first.step.checked_mul(second.step)?;
    let read = Reindex { start, step, size: second.size, ..first.clone() };
    (read.size.is_some() || is_inside(&read, size)).then_some(read)
}
