//! The commands for each kind of step, from the same pieces of memory as on the CPU.

use super::commands::{Command, Commands};
use super::{contract, transform};
use crate::cells::{Cells, Copied, Point, extents_of, outputs};
use crate::device::{Bases, Map, Piece};
use crate::{Error, Result};
use axloom_core::abi::Slots;
use axloom_core::geometry::held_sides;
use axloom_core::gpu::Helper;
use axloom_core::kernel::Role;
use axloom_core::plan::{Access, BufferId, Launch, Routine, Step};

pub(super) fn record(commands: &mut Commands, step: &Step, map: &Map) -> Result<()> {
    match step {
        Step::Clear(buffer) => {
            clear(commands, map, *buffer);
            Ok(())
        }
        Step::Copy { source, target } => copy(commands, map, source, *target),
        Step::Kernel(launch) => kernel(commands, map, launch),
        Step::Library(call) if call.transform().is_some() => transform::record(commands, map, call),
        Step::Library(call) if call.routine == Routine::Product => {
            contract::record(commands, map, call)
        }
        _ => Err(Error::internal("a GPU was given a step that it has no commands for")),
    }
}

pub(super) fn clear(commands: &mut Commands, map: &Map, buffer: BufferId) {
    let bytes = map.plan.buffers[buffer].bytes(&map.plan.mesh, map.device) as usize;
    commands.list.extend((bytes > 0).then_some(Command::Clear((Bases::of_slot(buffer), 0), bytes)));
}

fn copy(commands: &mut Commands, map: &Map, source: &Access, target: BufferId) -> Result<()> {
    let copy = Copied::new(map, source, target)?;
    let (dtype, combine) = (copy.dtype, copy.combine);
    if !copy.is_covered {
        clear(commands, map, target);
    }
    for (cell, (to, parts)) in copy.grid.cells().zip(&copy.cells) {
        let Some((first, others)) = parts.split_first() else {
            commands.help(Helper::Fill { dtype, combine }, &cell.extents, &[to])?;
            continue;
        };
        commands.copy(dtype, &cell.extents, first, to)?;
        // One more dimension runs over the pieces of an element.
        let fold = Helper::fold(dtype, combine);
        let (width, mut extents): (_, Point) = (fold.dtype().bytes(), cell.extents);
        extents.push((dtype.bytes() / width) as u64);
        let finer = |piece: &Piece| {
            let strides = piece.strides.iter().copied().chain([width as i64]).collect();
            Piece { strides, ..*piece }
        };
        for part in others {
            commands.help(fold, &extents, &[&finer(to), &finer(part)])?;
        }
    }
    Ok(())
}

fn kernel(commands: &mut Commands, map: &Map, launch: &Launch) -> Result<()> {
    commands.checks = (!launch.checks.is_empty()).then(|| launch.checks[..].into());
    let sides = map.portion.of(held_sides(&launch.domain, &map.plan.mesh, map.device));
    if extents_of(&sides).contains(&0) {
        return outputs(map, launch, &sides)?.0.iter().try_for_each(|output| {
            let fill = Helper::Fill { dtype: output.dtype, combine: output.combine };
            output.pieces.iter().try_for_each(|(to, extents)| commands.help(fill, extents, &[to]))
        });
    }
    let Cells { grid, slots, mut words, bases } = Cells::new(map, launch, &sides)?;
    let operands = launch.accesses.len();
    for (nth, (cell, words)) in grid.cells().zip(words.chunks_mut(slots.words())).enumerate() {
        let mut starts = launch.roles.iter().zip(&cell.start);
        words[Slots::FIRST] = starts.all(|(&role, &at)| role != Role::Reduced || at == 0).into();
        for (dim, side) in sides.iter().enumerate() {
            words[slots.start(dim)] = (side.start + cell.start[dim]) as i64;
            words[slots.extent(dim)] = cell.extents[dim] as i64;
        }
        commands.launch(launch.kernel, words, &bases[nth * operands..][..operands])?;
    }
    Ok(())
}
