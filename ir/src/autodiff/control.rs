//! Gradients of branches and loops. Both replay their forward code inside the backward pass; a loop
//! then reads from storage whatever it should not work out again.

use super::agreement;
use super::replay::{Copies, captured, replay};
use super::reverse::Backward;
use crate::diagnostic::{Result, fault};
use crate::{Axes, Block, Checkpoint, Library, Node, Op, TripCount, Value};
use crate::{Builder, liveness};
use axloom_core::DType;
use axloom_core::Elementwise::*;
use axloom_core::ScatterOp;
use std::collections::{HashMap, HashSet};

/// How a carried value changes, if it can be had for any step without being stored.
#[derive(Clone, Copy)]
pub enum Progress {
    Unchanged,
    /// It is an integer that grows by this constant.
    Counts(i128),
}

impl Backward<'_> {
    pub fn through_branch(&mut self, node: &Node) -> Result<()> {
        let captured = captured(&node.blocks, self.active);
        let outputs = node.outputs.iter().enumerate();
        let seeds: Vec<(usize, Value)> = outputs
            .filter_map(|(slot, output)| Some((slot, *self.cotangents.get(output)?)))
            .collect();
        let known: HashMap<Value, Value> = captured
            .iter()
            .filter_map(|value| Some((*value, *self.cotangents.get(value)?)))
            .collect();
        let mut sides = Vec::new();
        for side in &node.blocks {
            let mut replayed = replay(self.build, self.active, side, &mut Copies::new())?;
            self.build.enter(Block::default());
            let results = self.reverse(&mut replayed, known.clone(), &seeds, &captured)?;
            self.build.nodes().splice(..0, replayed.nodes);
            sides.push(self.build.close(results));
        }
        let totals = self.build.control(Op::Branch, &node.inputs, sides)?;
        self.cotangents.extend(captured.into_iter().zip(totals));
        Ok(())
    }

    /// Makes the loop store what its backward pass reads, and gives the nodes to put before it.
    pub fn through_loop(
        &mut self,
        node: &mut Node,
        trip_count: TripCount,
        checkpoint: Checkpoint,
    ) -> Result<Vec<Node>> {
        let body = &node.blocks[0];
        let slots: Vec<usize> = (0..body.params.len())
            .filter(|&slot| self.active.contains(&body.params[slot]))
            .collect();
        if slots.is_empty() {
            return Ok(Vec::new());
        }
        let TripCount::Fixed(steps) = trip_count else { return self.through_while(node, &slots) };
        if steps > i32::MAX as u64 {
            let fault = fault!(
                "a gradient passes through a loop of {steps} steps, and the limit is {}",
                i32::MAX
            );
            return Err(fault.note(format!("the loop is at {}", node.site)).into());
        }
        if steps == 0 {
            for (&input, output) in node.inputs.iter().zip(&node.outputs) {
                self.cotangents
                    .get(output)
                    .copied()
                    .map_or(Ok(()), |cotangent| self.accumulate(input, cotangent))?;
            }
            return Ok(Vec::new());
        }

        if let Checkpoint::Slots(room) = checkpoint
            && room < steps
        {
            return self.through_few_slots(node, &slots, steps, room).map(|()| Vec::new());
        }
        // It carries the step's number, then the cotangents of the carried and the captured values.
        let captured = captured(&node.blocks, self.active);
        let mut inputs = vec![self.build.int(DType::I32, steps - 1)?];
        for value in slots.iter().map(|&slot| node.outputs[slot]).chain(captured.iter().copied()) {
            inputs.push(self.cotangent_or_zeros(value)?);
        }
        let params = self.build.enter_with(&inputs)?;
        let (step, (carried, running)) = (params[0], params[1..].split_at(slots.len()));
        let mut copies = Copies::new();
        let mut replayed = replay(self.build, self.active, body, &mut copies)?;
        let seeds: Vec<(usize, Value)> =
            slots.iter().copied().zip(carried.iter().copied()).collect();
        let known = captured.iter().copied().zip(running.iter().copied()).collect();
        let wanted: Vec<Value> = slots
            .iter()
            .map(|&slot| replayed.params[slot])
            .chain(captured.iter().copied())
            .collect();
        let results = [
            vec![self.build.with_int(Sub, step, 1)?],
            self.reverse(&mut replayed, known, &seeds, &wanted)?,
        ]
        .concat();
        let mut backward = self.build.close(results);

        let progress = progress(self.build, body);
        let mut stored = if checkpoint != Checkpoint::None {
            Vec::new()
        } else {
            worth_storing(self.build, body, &progress)
        };
        stored.extend(
            body.params
                .iter()
                .zip(&progress)
                .filter(|(_, progress)| progress.is_none())
                .map(|(param, _)| param),
        );
        let mut read: HashSet<Value> = stored.iter().map(|value| copies[value]).collect();
        let nodes = replayed.nodes.iter().chain(&backward.nodes);
        agreement::forget_stale(self.build, nodes, &backward.results, &mut read);
        stored.retain(|value| read.contains(&copies[value]));
        replayed.nodes.retain(|node| !node.outputs.iter().any(|output| read.contains(output)));
        backward.nodes.splice(..0, replayed.nodes);
        let live = prune(self.build, &mut backward);
        stored.retain(|value| live.contains(&copies[value]));

        self.build.enter(Block::default());
        let stacks = store_steps(self.build, node, &stored, steps)?;
        let before = self.build.close(Vec::new()).nodes;
        let rest = std::mem::take(&mut backward.nodes);
        let results = std::mem::take(&mut backward.results);
        self.build.enter(backward);
        for (value, (stack, axes)) in stored.iter().zip(stacks) {
            self.build.push(Op::Gather(axes), &[stack, step], &[copies[value]], Vec::new());
        }
        for ((&start, &twin), progress) in node.inputs.iter().zip(&replayed.params).zip(progress) {
            let Some(progress) = progress else { continue };
            let value = progress.at(self.build, start, step)?;
            self.build.push(Op::Rename(Vec::new()), &[value], &[twin], Vec::new());
        }
        self.build.nodes().extend(rest);
        let backward = self.build.close(results);

        let outputs = self.build.control(Op::Loop(trip_count), &inputs, vec![backward])?;
        self.build.attributes_mut(outputs[0]).checkpoint = checkpoint;
        self.cotangents
            .extend(captured.iter().copied().zip(outputs[1 + slots.len()..].iter().copied()));
        slots
            .iter()
            .zip(&outputs[1..])
            .try_for_each(|(&slot, &cotangent)| self.accumulate(node.inputs[slot], cotangent))?;
        Ok(before)
    }
}

/// One for each carried value.
pub fn progress(build: &Builder, body: &Block) -> Vec<Option<Progress>> {
    let definitions: HashMap<Value, &Node> =
        body.nodes.iter().filter_map(|node| Some((*node.outputs.first()?, node))).collect();
    let of_slot = |(&param, result): (&Value, &Value)| {
        if param == *result {
            return Some(Progress::Unchanged);
        }
        let node = definitions.get(result)?;
        let (Op::Map(op @ (Add | Sub)), &[counter, stride]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let stride = build.attributes(stride).constant?.as_int().filter(|_| counter == param)?;
        Some(Progress::Counts(if *op == Add { stride } else { -stride }))
    };
    body.params.iter().zip(&body.results).map(of_slot).collect()
}

impl Progress {
    /// The value that a step starts with.
    pub fn at(self, build: &mut Builder, start: Value, step: Value) -> Result<Value> {
        match self {
            Progress::Unchanged => Ok(start),
            Progress::Counts(stride) => counter_at(build, start, stride, step),
        }
    }
}

fn counter_at(build: &mut Builder, start: Value, stride: i128, step: Value) -> Result<Value> {
    let mut distance = build.cast(step, build.dtype(start))?;
    if stride != 1 {
        distance = build.with_int(Mul, distance, stride)?;
    }
    if build.attributes(start).constant.is_some_and(|start| start.is_zero()) {
        Ok(distance)
    } else {
        build.binary(Add, distance, start)
    }
}

/// The values of a step that cost more to work out again than to store. Those that follow from
/// counters and unchanged values alone are never among them, nor are inner loops and branches.
fn worth_storing(build: &Builder, body: &Block, progress: &[Option<Progress>]) -> Vec<Value> {
    let carried = body.params.iter().zip(progress).filter(|(_, progress)| progress.is_none());
    let mut changing: HashSet<Value> = carried.map(|(param, _)| *param).collect();
    let elements = |value: Value| build.function.ty(value).shape.elements();
    let mut stored = Vec::new();
    for node in &body.nodes {
        if node.blocks.is_empty() && !node.inputs.iter().any(|input| changing.contains(input)) {
            continue;
        }
        changing.extend(&node.outputs);
        let store = match node.op {
            Op::Library(Library::Output(_)) => false,
            Op::Reduce { .. } | Op::Scan { .. } | Op::Library(_) | Op::Scatter { .. } => true,
            // The body behind a rule is apt to be a solver.
            Op::Rule(_) => true,
            // Reading a small part again would need the whole table of each step.
            Op::Gather(_) | Op::Window(_) => {
                changing.contains(&node.inputs[0])
                    && 4 * elements(node.outputs[0]) < elements(node.inputs[0])
            }
            _ => false,
        };
        stored.extend(node.outputs.iter().filter(|_| store));
    }
    stored
}

/// Removes what the results do not need, and gives what they do. Masks stay, for outer gradients.
fn prune(build: &Builder, block: &mut Block) -> HashSet<Value> {
    let mut live = block.results.iter().copied().collect();
    liveness::trace(&block.nodes, &mut live, &|node, live| {
        live.extend(node.inputs.iter().copied().chain(build.attributes(node.outputs[0]).mask));
    });
    liveness::sweep(&mut block.nodes, &live);
    live
}

/// Makes a loop stack some values of its body along a new axis. It gives each stack and that axis.
fn store_steps(
    build: &mut Builder,
    node: &mut Node,
    values: &[Value],
    steps: u64,
) -> Result<Vec<(Value, Axes)>> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    let axes = Axes::from_iter([build.fresh_axis("step")]);
    let mut inputs = vec![build.int(DType::I32, 0)?];
    for &value in values {
        let mut ty = build.ty(value);
        ty.shape.set(axes[0].clone(), steps);
        inputs.push(build.zeros(&ty)?);
    }
    let params = build.values_like(&inputs)?;
    let mut body = std::mem::take(&mut node.blocks[0]);
    let mut results = std::mem::take(&mut body.results);
    body.params.extend(&params);
    build.enter(body);
    results.push(build.with_int(Add, params[0], 1)?);
    for (&stack, &value) in params[1..].iter().zip(values) {
        results.push(build.scatter(stack, &axes, &params[..1], value, ScatterOp::Store)?);
    }
    node.blocks[0] = build.close(results);
    let outputs = build.values_like(&inputs)?;
    for (value, stack) in values.iter().zip(&outputs[1..]) {
        let name = &build.function.values[value.0 as usize].name;
        build.function.values[stack.0 as usize].name =
            name.as_ref().map(|name| format!("{name} of each step"));
    }
    node.inputs.extend(inputs);
    node.outputs.extend(outputs.iter().copied());
    Ok(outputs[1..].iter().map(|&stack| (stack, axes.clone())).collect())
}
