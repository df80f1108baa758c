//! The commands for each kind of step, from the same pieces of memory as on the CPU.

use super::commands::{Command, Commands};
use super::launch::{Arguments, Operands};
use super::{contract, transform};
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Copied, LaunchBoxes, extents_of, outputs};
use crate::{Error, Result};
use axloom_core::abi::Slots;
use axloom_core::geometry::{Subdomain, held_sides};
use axloom_core::gpu::Helper;
use axloom_core::kernel::Role;
use axloom_core::plan::{Access, BufferId, Launch, Plan, Routine, Step};
use std::collections::BTreeMap;

/// Only a kernel has its boxes in several `parts` launched together.
pub(super) fn record(
    commands: &mut Commands,
    step: &Step,
    map: &Map,
    parts: &[Subdomain],
) -> Result<()> {
    let mut maps = parts.iter().map(|subdomain| Map { subdomain, ..*map });
    match step {
        Step::Clear(buffer) => {
            clear(commands, map, *buffer);
            Ok(())
        }
        Step::Copy { source, target } => {
            maps.try_for_each(|map| copy(commands, &map, source, *target))
        }
        Step::Kernel(launch) => {
            commands.checks = (!launch.checks.is_empty()).then(|| launch.checks[..].into());
            let mut boxes = Vec::new();
            maps.try_for_each(|map| add_boxes(commands, &map, launch, &mut boxes))?;
            commands.launch(launch.kernel, &boxes)
        }
        Step::Library(call) if call.transform().is_some() => {
            maps.try_for_each(|map| transform::record(commands, &map, call))
        }
        Step::Library(call) if call.routine == Routine::Product => {
            maps.try_for_each(|map| contract::record(commands, &map, call))
        }
        _ => Err(Error::internal("a GPU was given a step that it has no commands for")),
    }
}

/// What a step does, and its line.
pub(super) fn purpose(plan: &Plan, step: &Step) -> String {
    let Some(summary) = plan.summary(step) else { return String::new() };
    let place = plan.site_of(step).map(|site| format!(" at {site}")).unwrap_or_default();
    format!("the {}{place}", summary.what)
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
    let (mut copies, most) = (Vec::new(), Helper::parts_at_once(map.plan, source.buffer));
    // The boxes of each helper in each round. Every round but the first goes on from the target.
    let mut rounds = BTreeMap::<(usize, Helper), Vec<Operands>>::new();
    for (sub_box, (to, parts)) in copy.grid.sub_boxes().zip(&copy.sub_boxes) {
        let mut add =
            |round, helper, operands| rounds.entry((round, helper)).or_default().push(operands);
        let (mut total, mut rest) = match &parts[..] {
            [] => {
                add(0, Helper::Fill { dtype, reduce_op }, (sub_box.extents, vec![to.clone()]));
                continue;
            }
            [only] => {
                copies.push((sub_box.extents, vec![to.clone(), only.clone()]));
                continue;
            }
            [first, rest @ ..] => (first, rest),
        };
        // One more dimension runs over the pieces of an element.
        let (width, mut extents) =
            (Helper::fold(dtype, reduce_op, 2).dtype().bytes(), sub_box.extents);
        extents.push((dtype.bytes() / width) as u64);
        let finer = |view: &StridedView| {
            let strides = view.strides.iter().copied().chain([width as i64]).collect();
            StridedView { strides, ..*view }
        };
        for round in 0.. {
            let count = if 1 + rest.len() >= most { most } else { 2 };
            let Some(next) = rest.split_off(..count - 1) else { break };
            let operands = [to, total].into_iter().chain(next).map(finer).collect();
            add(round, Helper::fold(dtype, reduce_op, count), (extents.clone(), operands));
            total = to;
        }
    }
    commands.copy_all(dtype, &copies)?;
    rounds.iter().try_for_each(|(&(_, helper), boxes)| commands.help(helper, boxes))
}

fn add_boxes(
    commands: &mut Commands,
    map: &Map,
    launch: &Launch,
    boxes: &mut Vec<Arguments>,
) -> Result<()> {
    let sides = map.subdomain.of(held_sides(&launch.domain, &map.plan.mesh, map.device));
    if extents_of(&sides).contains(&0) {
        return outputs(map, launch, &sides)?.0.into_iter().try_for_each(|output| {
            let fill = Helper::Fill { dtype: output.dtype, reduce_op: output.reduce_op };
            let pieces = output.pieces.into_iter().map(|(to, extents)| (extents, vec![to]));
            commands.help(fill, &Vec::from_iter(pieces))
        });
    }
    let LaunchBoxes { grid, slots, words, bases } = LaunchBoxes::new(map, launch, &sides)?;
    let operands = launch.accesses.len();
    for (nth, (sub_box, words)) in grid.sub_boxes().zip(words.chunks(slots.words())).enumerate() {
        let (mut words, mut starts) = (words.to_vec(), launch.roles.iter().zip(&sub_box.start));
        words[Slots::FIRST] = starts.all(|(&role, &at)| role != Role::Reduced || at == 0).into();
        for (dim, side) in sides.iter().enumerate() {
            words[slots.start(dim)] = (side.start + sub_box.start[dim]) as i64;
            words[slots.extent(dim)] = sub_box.extents[dim] as i64;
        }
        boxes.push(Arguments { words, bases: bases[nth * operands..][..operands].to_vec() });
    }
    Ok(())
}
