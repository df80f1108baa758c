//! A loop inside each point of a kernel.

use super::loops::flatten;
use super::{Nest, Point};
use crate::ir::Value;
use crate::ops::Number;
use axloom_core::kernel::{Instr, Recurrence, Reg, Stride};

impl<'b> Nest<'b> {
    /// The values of a kernel's instructions once its loop has ended. Only the carried ones are right.
    pub(super) fn recur(
        &self,
        recurrence: &Recurrence,
        at: &Point<'b>,
        load: &impl Fn(usize, &[Number<'b>]) -> Number<'b>,
    ) -> Vec<Number<'b>> {
        let Recurrence { iterations, condition, carried } = recurrence;
        let before = self.kernel.body.iter().map(|instr| {
            let Instr::Load { operand, indices } = instr else { return None };
            // What is the same at every point stays a scalar, so that a condition is tested at once.
            let is_uniform =
                self.kernel.operands[*operand].strides.iter().all(|it| *it == Stride::Fixed(0));
            let widened = |part: Value<'b>| if is_uniform { part } else { part.splat(at.lanes) };
            indices.is_empty().then(|| load(*operand, &[]).map(widened))
        });
        let before = Vec::from_iter(before);
        let first = Vec::from_iter(carried.iter().filter_map(|it| before[it.0 as usize]));
        // The loop's own values are its counter, and then the parts of what it carries.
        let with = |state: &[Value<'b>]| {
            let (mut known, mut parts) = (before.clone(), state[1..].iter());
            for &(reg, _) in carried {
                known[reg as usize] = Some(Number::build(self.dtypes[reg as usize], |_| {
                    *parts.next().expect("each part")
                }));
            }
            known
        };
        let holds = |state: &[Value<'b>]| {
            let own = condition.and_then(|reg: Reg| with(state)[reg as usize]);
            own.into_iter().fold(state[0].lt(*iterations as i64), |holds, own| {
                holds & if own.re.is_scalar() { own.re } else { at.inside(own.re).any() }
            })
        };
        let start = [vec![self.b.index(0)], flatten(&first)].concat();
        let end = self.b.fold_while(&start, holds, |state| {
            let mut values = Vec::<Number<'b>>::new();
            for (own, known) in with(&state).into_iter().enumerate() {
                values.push(known.unwrap_or_else(|| {
                    self.instruction(own, at, |reg| values[reg as usize], load)
                }));
            }
            let next = Vec::from_iter(carried.iter().map(|it| values[it.1 as usize]));
            [vec![state[0] + 1], flatten(&next)].concat()
        });
        with(&end).into_iter().map(|value| value.unwrap_or(first[0])).collect()
    }
}
