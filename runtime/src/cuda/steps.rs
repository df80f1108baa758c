//! The commands for each kind of step, from the same pieces of memory as on the CPU.

use super::commands::{Command, Commands};
use super::{contract, transform};
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Copied, LaunchBoxes, Point, extents_of, outputs};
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
    let (dtype, reduce_op) = (copy.dtype, copy.reduce_op);
    if !copy.is_covered {
        clear(commands, map, target);
    }
    for (sub_box, (to, parts)) in copy.grid.sub_boxes().zip(&copy.sub_boxes) {
        let Some((first, others)) = parts.split_first() else {
            commands.help(Helper::Fill { dtype, reduce_op }, &sub_box.extents, &[to])?;
            continue;
        };
        commands.copy(dtype, &sub_box.extents, first, to)?;
        // One more dimension runs over the pieces of an element.
        let fold = Helper::fold(dtype, reduce_op);
        let (width, mut extents): (_, Point) = (fold.dtype().bytes(), sub_box.extents);
        extents.push((dtype.bytes() / width) as u64);
        let finer = |view: &StridedView| {
            let strides = view.strides.iter().copied().chain([width as i64]).collect();
            StridedView { strides, ..*view }
        };
        for part in others {
            commands.help(fold, &extents, &[&finer(to), &finer(part)])?;
        }
    }
    Ok(())
}

fn kernel(commands: &mut Commands, map: &Map, launch: &Launch) -> Result<()> {
    commands.checks = (!launch.checks.is_empty()).then(|| launch.checks[..].into());
    let sides = map.subdomain.of(held_sides(&launch.domain, &map.plan.mesh, map.device));
    if extents_of(&sides).contains(&0) {
        return outputs(map, launch, &sides)?.0.iter().try_for_each(|output| {
            let fill = Helper::Fill { dtype: output.dtype, reduce_op: output.reduce_op };
            output.pieces.iter().try_for_each(|(to, extents)| commands.help(fill, extents, &[to]))
        });
    }
    let LaunchBoxes { grid, slots, mut words, bases } = LaunchBoxes::new(map, launch, &sides)?;
    let operands = launch.accesses.len();
    for (nth, (sub_box, words)) in grid.sub_boxes().zip(words.chunks_mut(slots.words())).enumerate()
    {
        let mut starts = launch.roles.iter().zip(&sub_box.start);
        words[Slots::FIRST] = starts.all(|(&role, &at)| role != Role::Reduced || at == 0).into();
        for (dim, side) in sides.iter().enumerate() {
            words[slots.start(dim)] = (side.start + sub_box.start[dim]) as i64;
            words[slots.extent(dim)] = sub_box.extents[dim] as i64;
        }
        commands.launch(launch.kernel, words, &bases[nth * operands..][..operands])?;
    }
    Ok(())
}
