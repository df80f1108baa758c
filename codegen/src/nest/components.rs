//! Gathers the components of a vector field together: one short load for each lane, and then a transpose.

use super::elements::Spread;
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::Number;
use axloom_core::kernel::Component;

/// Shuffles within groups of this many lanes are the cheap ones.
const GROUP: usize = 4;

impl<'b> Nest<'b> {
    /// The elements of an operand that nothing changes.
    pub(super) fn read(
        &self,
        operand: usize,
        indices: &[Number<'b>],
        at: &Point<'b>,
    ) -> Number<'b> {
        let component = self.kernel.operands[operand]
            .component
            .filter(|_| at.lanes >= GROUP && at.lanes.is_power_of_two());
        let together = component.and_then(|component| self.read_together(component, indices, at));
        together.map_or_else(|| self.locate(operand, indices, at).read(), Number::from)
    }

    /// The builder shares equal operations, so the other components take only their last shuffle.
    fn read_together(
        &self,
        component: Component,
        indices: &[Number<'b>],
        at: &Point<'b>,
    ) -> Option<Value<'b>> {
        let (b, Component { first, position, count }) = (self.b, component);
        let elements = self.locate(first, indices, at);
        matches!(elements.spread, Spread::Scattered { .. }).then_some(())?;
        let (offsets, held) = elements.offsets();
        // Lanes that have no element read the first, or zeros if there is none.
        let (elem, wanted) = (Elem::of(elements.dtype), held & elements.present);
        let (start, offsets) =
            (elements.present.select(elements.first, b.zeros()), wanted.select(offsets, 0));
        let load = |lane: usize| {
            let address = start.offset(elem, offsets.lane(b.index(lane as i64)).to(Elem::I64));
            let all = address.read(elem.times(count), None);
            all.shuffle(all, (0..GROUP).map(|at| at.min(count - 1)))
        };
        // Row `j` has the components of the lanes `j`, `j + 4` and so on.
        let rows = [0, 1, 2, 3].map(|row| {
            let mut parts = Vec::from_iter((row..at.lanes).step_by(GROUP).map(load));
            while let [_, _, ..] = parts[..] {
                parts = parts
                    .chunks(2)
                    .map(|pair| pair[0].shuffle(pair[1], 0..2 * pair[0].ty.lanes))
                    .collect();
            }
            parts[0]
        });
        let within_groups = |[left, right]: [Value<'b>; 2], picks: [(usize, usize); GROUP]| {
            let pick = |lane: usize| {
                picks[lane % GROUP].0 * at.lanes + lane / GROUP * GROUP + picks[lane % GROUP].1
            };
            left.shuffle(right, (0..at.lanes).map(pick))
        };
        let (pair, within) = (position / 2 * 2, position % 2 * 2);
        let halves = [0, 2].map(|row| {
            within_groups(
                [rows[row], rows[row + 1]],
                [(0, pair), (1, pair), (0, pair + 1), (1, pair + 1)],
            )
        });
        let values =
            within_groups(halves, [(0, within), (0, within + 1), (1, within), (1, within + 1)]);
        Some(wanted.select(values, 0))
    }
}
