//! The gradient of a loop from a few stored copies of what it carries, by Griewank's binomial schedule.
//!
//! With `s` copies, and each step run at most `r` times, `β(s, r) = (s + r)! / (s! r!)` steps can be
//! reversed. The schedule is worked out as it runs, so its code doesn't grow with the steps, and their
//! number may be known only then.

use super::control::{Progress, progress};
use super::replay::{Copies, captured, replay};
use super::reverse::Backward;
use crate::diagnostic::Result;
use crate::{Axes, Block, Builder, Checkpoint, Node, Op, Shape, TripCount, Value};
use axloom_core::DType::I64;
use axloom_core::Elementwise::*;
use axloom_core::ScatterOp;
use axloom_core::plan::Tally;
use std::collections::HashSet;

/// The copies for a loop whose length is not static. They reverse 153 steps with two runs of each, and 4,845 with four.
const SLOTS_OF_A_WHILE: u64 = 16;

/// A loop as it was before its gradient.
struct Steps {
    body: Block,
    starts: Vec<Value>,
    progress: Vec<Option<Progress>>,
    /// Along which the copies lie, and how many there is room for.
    slot: (Axes, u64),
    /// The number of steps, if it is static.
    count: Option<u64>,
}

impl Backward<'_> {
    /// Makes the loop count its steps, and gives the nodes to put before it. `active` are positions among what it carries.
    pub fn through_while(&mut self, node: &mut Node, active: &[usize]) -> Result<Vec<Node>> {
        let room = match self.build.attributes(node.outputs[0]).checkpoint {
            Checkpoint::Slots(room) => room.min(SLOTS_OF_A_WHILE),
            _ => SLOTS_OF_A_WHILE,
        };
        let steps = Steps::of(self.build, node, room, None);
        self.build.enter(Block::default());
        node.inputs.push(self.build.int(I64, 0)?);
        let before = self.build.close(Vec::new()).nodes;
        let [taken, count] =
            [(); 2].map(|()| self.build.values_like(&node.inputs[node.inputs.len() - 1..]));
        let (taken, count, mut body) = (taken?[0], count?[0], std::mem::take(&mut node.blocks[0]));
        let mut results = std::mem::take(&mut body.results);
        body.params.push(taken);
        self.build.enter(body);
        results.push(self.build.with_int(Add, taken, 1)?);
        node.blocks[0] = self.build.close(results);
        node.outputs.push(count);
        self.reverse_steps(node, &steps, active, count).map(|()| before)
    }

    pub fn through_few_slots(
        &mut self,
        node: &Node,
        active: &[usize],
        count: u64,
        room: u64,
    ) -> Result<()> {
        let (steps, count) =
            (Steps::of(self.build, node, room, Some(count)), self.build.int(I64, count)?);
        self.reverse_steps(node, &steps, active, count)
    }

    fn reverse_steps(
        &mut self,
        node: &Node,
        steps: &Steps,
        active: &[usize],
        count: Value,
    ) -> Result<()> {
        let captured = captured(std::slice::from_ref(&steps.body), self.active);
        let (last, zero) = (self.build.with_int(Sub, count, 1)?, self.build.int(I64, 0)?);
        // The stack is the number of its top slot, the step that each slot starts, and the copies.
        let mut inputs = vec![self.build.binary(Le, zero, last)?, last, zero];
        let slots = Shape::from_iter([(steps.slot.0[0].clone(), steps.slot.1)]);
        for start in [zero].into_iter().chain(steps.stored(&steps.starts)) {
            let name = self.build.function.values[start.0 as usize].name.clone();
            inputs.push(self.build.broadcast(start, &slots)?);
            self.build.function.values[inputs[inputs.len() - 1].0 as usize].name =
                name.map(|name| format!("{name} in each slot"));
        }
        let own = inputs.len();
        for value in active.iter().map(|&slot| node.outputs[slot]).chain(captured.iter().copied()) {
            inputs.push(self.cotangent_or_zeros(value)?);
        }

        let params = self.build.enter_with(&inputs)?;
        let (step, (carried, running)) = (params[1], params[own..].split_at(active.len()));
        let (stack, state) = steps.reach(self.build, step, &params[2..own])?;
        let mut replayed = steps.replay(self.build, self.active, step, &state)?;
        let seeds = Vec::from_iter(active.iter().copied().zip(carried.iter().copied()));
        let known = captured.iter().copied().zip(running.iter().copied()).collect();
        let wanted =
            active.iter().map(|&slot| replayed.params[slot]).chain(captured.iter().copied());
        let wanted = Vec::from_iter(wanted);
        self.build.enter(Block::default());
        let cotangents = self.reverse(&mut replayed, known, &seeds, &wanted)?;
        let backward = self.build.close(Vec::new()).nodes;
        self.build.nodes().extend(replayed.nodes.into_iter().chain(backward));
        let next = [self.build.binary(Lt, zero, step)?, self.build.with_int(Sub, step, 1)?];
        let body = self.build.close([&next[..], &stack, &cotangents].concat());

        let trip_count = steps.count.map_or(TripCount::While, TripCount::Fixed);
        let outputs = self.build.control(Op::Loop(trip_count), &inputs, vec![body])?;
        self.build.attributes_mut(outputs[0]).checkpoint = Checkpoint::Slots(steps.slot.1);
        let (carried, running) = outputs[own..].split_at(active.len());
        self.cotangents.extend(captured.into_iter().zip(running.iter().copied()));
        active
            .iter()
            .zip(carried)
            .try_for_each(|(&slot, &it)| self.accumulate(node.inputs[slot], it))
    }
}

impl Steps {
    fn of(build: &Builder, node: &Node, room: u64, count: Option<u64>) -> Steps {
        let (body, slot) = (node.blocks[0].clone(), Axes::from_iter([build.fresh_axis("slot")]));
        Steps {
            progress: progress(build, &body),
            body,
            starts: node.inputs.to_vec(),
            slot: (slot, room),
            count,
        }
    }

    /// Those of the carried values that don't follow from a step's number.
    fn stored(&self, carried: &[Value]) -> Vec<Value> {
        carried.iter().zip(&self.progress).filter(|it| it.1.is_none()).map(|it| *it.0).collect()
    }

    /// A copy of the body, whose parameters have been defined for a step. Its nodes are still to be appended.
    fn replay(
        &self,
        build: &mut Builder,
        active: &mut HashSet<Value>,
        step: Value,
        state: &[Value],
    ) -> Result<Block> {
        let (replayed, mut state) =
            (replay(build, active, &self.body, &mut Copies::new())?, state.iter());
        for ((&start, &param), progress) in
            self.starts.iter().zip(&replayed.params).zip(&self.progress)
        {
            let value = match progress {
                Some(progress) => progress.at(build, start, step)?,
                None => *state.next().unwrap_or(&start),
            };
            build.push(Op::Rename(Vec::new()), &[value], &[param], Vec::new());
        }
        Ok(replayed)
    }

    /// Works out what `target` starts with from the stack's top, and stores more on the way. It gives
    /// the new stack and that state.
    fn reach(
        &self,
        build: &mut Builder,
        target: Value,
        stack: &[Value],
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        let ((axes, room), mut inputs) = (&self.slot, stack.to_vec());
        let top_step = build.gather(stack[1], axes, &stack[..1])?;
        let is_spent = build.binary(Lt, target, top_step)?;
        let spent = build.cast(is_spent, I64)?;
        inputs[0] = build.binary(Sub, stack[0], spent)?;
        // After the stack come the step that has been reached, and its state.
        for &copies in &stack[1..] {
            inputs.push(build.gather(copies, axes, &inputs[..1])?);
        }
        // Each step but the first is the end of one stretch.
        let tally = self.count.map(|count| Tally { entries: count, iterations: count - 1 });
        let mut ends =
            repeat_below(build, tally, (stack.len(), target), &inputs, |build, carried| {
                let (top, (copies, reached)) = (carried[0], carried[1..].split_at(stack.len() - 1));
                let (left, room) = (build.binary(Sub, target, reached[0])?, build.int(I64, *room)?);
                let (left, free) = (build.with_int(Add, left, 1)?, build.binary(Sub, room, top)?);
                let length = first_stretch(build, left, free)?;
                let end = build.binary(Add, reached[0], length)?;
                let reached = self.advance(build, reached, end)?;
                let (is_kept, above) =
                    (build.binary(Lt, end, target)?, build.with_int(Add, top, 1)?);
                // A store out of range writes nothing.
                let slot = build.select(is_kept, above, room)?;
                let mut results = vec![build.select(is_kept, above, top)?];
                for (&copies, &value) in copies.iter().zip(&reached) {
                    results.push(build.scatter(copies, axes, &[slot], value, ScatterOp::Store)?);
                }
                Ok([results, reached].concat())
            })?;
        let state = ends.split_off(stack.len()).split_off(1);
        Ok((ends, state))
    }

    /// From a step's number and its state to those of `end`.
    fn advance(&self, build: &mut Builder, reached: &[Value], end: Value) -> Result<Vec<Value>> {
        let tally =
            |count: u64| Tally { entries: count - 1, iterations: advances(count, self.slot.1) };
        repeat_below(build, self.count.map(tally), (0, end), reached, |build, carried| {
            let replayed = self.replay(build, &mut HashSet::new(), carried[0], &carried[1..])?;
            build.nodes().extend(replayed.nodes);
            Ok([vec![build.with_int(Add, carried[0], 1)?], self.stored(&replayed.results)].concat())
        })
    }
}

/// Appends a loop that goes on while the carried value at `position` is below `bound`.
fn repeat_below(
    build: &mut Builder,
    tally: Option<Tally>,
    (position, bound): (usize, Value),
    starts: &[Value],
    step: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let inputs = [&[build.binary(Lt, starts[position], bound)?], starts].concat();
    let params = build.enter_with(&inputs)?;
    let mut results = step(build, &params[1..])?;
    results.insert(0, build.binary(Lt, results[position], bound)?);
    let (body, trip_count) =
        (build.close(results), tally.map_or(TripCount::While, TripCount::Counted));
    Ok(build.control(Op::Loop(trip_count), &inputs, vec![body])?.split_off(1))
}

/// How far to go before the next copy, with at least 2 steps left to reverse and so many slots for them.
///
/// For the least `r` that suffices, it is `min(β(s, r - 1), left - β(s - 1, r - 1))`.
fn first_stretch(build: &mut Builder, left: Value, slots: Value) -> Result<Value> {
    let (zero, one) = (build.int(I64, 0)?, build.int(I64, 1)?);
    // It carries `β(s, r)`, `β(s, r - 1)`, `β(s, r - 2)` and `r`.
    let ends = repeat_below(build, None, (0, left), &[one, zero, zero, zero], |build, carried| {
        let runs = build.with_int(Add, carried[3], 1)?;
        let factor = build.binary(Add, slots, runs)?;
        let product = build.binary(Mul, carried[0], factor)?;
        Ok(vec![build.binary(Div, product, runs)?, carried[0], carried[1], runs])
    })?;
    let with_fewer = build.binary(Sub, ends[1], ends[2])?;
    let rest = build.binary(Sub, left, with_fewer)?;
    build.binary(Minimum, ends[1], rest)
}

/// How many steps the schedule runs forwards: `r · steps - β(s + 1, r - 1)`.
fn advances(steps: u64, slots: u64) -> u64 {
    let (mut reach, mut runs, mut total) = (1, 0, 0);
    while reach < steps {
        (total, runs) = (total + (steps - reach), runs + 1);
        reach = reach * (slots + runs) / runs;
    }
    total
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_number_of_advances_is_the_least_possible() {
        let mut least = [[0u64; 6]; 40];
        for steps in 2..40 {
            least[steps][1] = (steps * (steps - 1) / 2) as u64;
            for slots in 2..6 {
                let split = |first: usize| {
                    first as u64 + least[first][slots] + least[steps - first][slots - 1]
                };
                least[steps][slots] = (1..steps).map(split).min().unwrap();
            }
            let counted = [1, 2, 3, 4, 5].map(|slots| super::advances(steps as u64, slots));
            assert_eq!(counted, least[steps][1..]);
        }
    }
}
