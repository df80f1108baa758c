//! Rules for sums over a stencil's taps: along the axes that shift the indices of a gather.

use super::{Inputs, LOOKBACK, Simpler, Simplifier};
use crate::walk;
use axloom_core::Elementwise;
use axloom_ir::{Axes, Axis, Op, Reindex, Value};

/// A sum over more taps than this stays a loop.
const MOST_TAPS: u64 = 64;
/// A longer sum of stored terms is promised double precision.
const MOST_PLAIN_TAPS: u64 = 16;
/// Over fewer positions than this, shifts would only take longer to compile.
const LEAST_POSITIONS: u64 = 256;

impl Simplifier<'_> {
    /// The sum over `axes` of a gather, times any weights, in a form whose reads the planner knows.
    pub(super) fn sum_of_taps(
        &mut self,
        axes: &Axes,
        gathered: Value,
        weights: Option<Value>,
    ) -> Simpler {
        let Some((Op::Gather(along), inputs)) = self.definition(gathered) else { return Ok(None) };
        let (shape, table) = (self.shape(gathered).clone(), self.shape(inputs[0]));
        let is_static = inputs[1..].iter().all(|&index| self.cannot_fail(index, 4 * LOOKBACK));
        let count =
            axes.iter().map(|axis| shape.size(axis).unwrap_or(0)).fold(1, u64::saturating_mul);
        if !is_static || count < 2 || shape.elements() / count < LEAST_POSITIONS {
            return Ok(None);
        }
        let product = Op::product(axes.clone());
        let is_matrix = weights.is_some_and(|it| {
            walk::is_matrix_product(&product, &[self.out.ty(gathered), self.out.ty(it)])
        });
        if is_matrix
            || count > if weights.is_some() { MOST_TAPS } else { MOST_PLAIN_TAPS }
            || axes.iter().any(|axis| table.has(axis))
        {
            let (Some(weights), Some(view)) = (weights, self.without_wraps(&along, &inputs)?)
            else {
                return Ok(None);
            };
            // An axis along which no index moves is summed too.
            let view = self.broadcast_to(view, &shape)?;
            return self.emit(product, &[view, weights]).map(Some);
        }
        let mut terms = Vec::new();
        for mut tap in 0..count {
            let mut picks = Vec::new();
            for axis in axes.iter().rev() {
                let size = shape.size(axis).unwrap_or(1);
                picks.push(Reindex {
                    axis: axis.clone(),
                    start: (tap % size) as i64,
                    step: 1,
                    size: None,
                    wrap: false,
                });
                tap /= size;
            }
            let mut picked = Inputs::from_elem(inputs[0], 1);
            for &index in &inputs[1..] {
                picked.push(self.window_what_it_has(&picks, index)?);
            }
            let Some(shifted) = self.gather_as_window(&along, &picked)? else { return Ok(None) };
            terms.push(match weights {
                Some(weights) => {
                    let weight = self.window_what_it_has(&picks, weights)?;
                    self.emit(Op::Map(Elementwise::Mul), &[shifted, weight])?
                }
                None => shifted,
            });
        }
        // In pairs, so that no partial sum takes many terms.
        while terms.len() > 1 {
            let pairs = terms.chunks(2).map(|pair| match pair {
                [only] => Ok(*only),
                _ => self.emit(Op::Map(Elementwise::Add), pair),
            });
            terms = pairs.collect::<Result<_, _>>()?;
        }
        Ok(terms.pop())
    }

    /// A gather whose indices go round, as one from a table that has been padded with its other ends.
    fn without_wraps(&mut self, along: &[Axis], inputs: &[Value]) -> Simpler {
        let (mut pads, mut operands) = (Vec::new(), Inputs::from(inputs));
        for (axis, index) in along.iter().zip(&mut operands[1..]) {
            let size = self.shape(inputs[0]).size(axis).unwrap_or(0);
            let Some(sum) = self.range(*index).and_then(|range| range.as_wrapped(size)) else {
                continue;
            };
            let shape = self.shape(*index).clone();
            let (least, most) = sum.spans(&shape);
            let wide = most.abs_diff(least) + 1;
            if wide > size.saturating_mul(2).min(1 << 30) {
                return Ok(None);
            }
            pads.push(Reindex {
                axis: axis.clone(),
                start: sum.offset + least,
                step: 1,
                size: Some(wide),
                wrap: true,
            });
            *index = self.positions(&sum.terms, -least, &shape)?;
        }
        if pads.is_empty() {
            return Ok(None);
        }
        operands[0] = self.emit(Op::Window(pads), &inputs[..1])?;
        self.emit(Op::Gather(along.into()), &operands).map(Some)
    }
}
