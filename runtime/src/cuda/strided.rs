//! A box of some strided operands, cut into parts that a helper kernel can take.

use crate::Result;
use crate::device::StridedView;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// A part keeps the alignment of so many elements, which wide accesses and tiles count on.
const GRAIN: u64 = 32;

/// An extent of at least 2, with each operand's stride in bytes.
type Axis = (u64, SmallVec<[i64; 2]>);

#[derive(Clone)]
pub(super) struct Strided {
    /// Of each operand's first element.
    pub offsets: SmallVec<[i64; 2]>,
    pub axes: Vec<Axis>,
}

impl Strided {
    /// In as few dimensions as may be, ordered by the first operand's strides.
    pub fn new(extents: &[u64], operands: &[StridedView]) -> Strided {
        let axis = |dim: usize| (extents[dim], operands.iter().map(|it| it.strides[dim]).collect());
        let mut axes: Vec<Axis> =
            (0..extents.len()).filter(|&dim| extents[dim] > 1).map(axis).collect();
        axes.sort_by_key(|axis| Reverse(axis.1[0].abs()));
        axes.dedup_by(|inner, outer| {
            let spans =
                inner.1.iter().map(|stride| stride * inner.0 as i64).eq(outer.1.iter().copied());
            if spans {
                *outer = (outer.0 * inner.0, inner.1.clone());
            }
            spans
        });
        Strided { offsets: operands.iter().map(|it| it.offset).collect(), axes }
    }

    /// Whether all operands are contiguous along the last dimension.
    pub fn is_dense(&self, width: i64) -> bool {
        self.axes.last().is_some_and(|axis| axis.1.iter().all(|&stride| stride == width))
    }

    /// The dimension that takes an operand furthest, if all of them take it `limit` bytes or more.
    fn too_long(&self, operand: usize, limit: i64) -> Option<usize> {
        let reach = |dim: &usize| (self.axes[*dim].0 as i64 - 1) * self.axes[*dim].1[operand].abs();
        let dims = 0..self.axes.len();
        let total: i64 = dims.clone().map(|dim| reach(&dim)).sum();
        dims.max_by_key(reach).filter(|_| total >= limit)
    }

    /// Halves it until no part has over `dims` dimensions, or elements `limit` bytes apart.
    pub fn split(
        &self,
        dims: usize,
        limit: i64,
        visit: &mut dyn FnMut(&Strided) -> Result<()>,
    ) -> Result<()> {
        let too_long = || (0..self.offsets.len()).find_map(|operand| self.too_long(operand, limit));
        let Some(dim) = (self.axes.len() > dims).then_some(0).or_else(too_long) else {
            return visit(self);
        };
        let (extent, strides) = &self.axes[dim];
        let half =
            if *extent > 2 * GRAIN { (extent / 2).next_multiple_of(GRAIN) } else { extent / 2 };
        [(0, half), (half, extent - half)].into_iter().try_for_each(|(start, len)| {
            let mut part = self.clone();
            part.offsets.iter_mut().zip(strides).for_each(|(at, by)| *at += by * start as i64);
            part.axes[dim].0 = len;
            part.axes.retain(|axis| axis.0 > 1);
            part.split(dims, limit, visit)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::partition::each_point;

    fn elements(strided: &Strided) -> Vec<[i64; 2]> {
        let (mut elements, extents) =
            (Vec::new(), Vec::from_iter(strided.axes.iter().map(|it| it.0)));
        each_point(&extents, |point| {
            elements.push([0, 1].map(|nth| {
                let steps = strided.axes.iter().zip(point).map(|(it, &at)| it.1[nth] * at as i64);
                strided.offsets[nth] + steps.sum::<i64>()
            }));
        });
        elements
    }

    #[test]
    fn the_parts_keep_to_the_limits_and_have_each_pair_of_cells_once() {
        let view = |offset, strides: [i64; 3]| StridedView {
            base: 0,
            offset,
            strides: strides[..].into(),
        };
        let whole = Strided::new(&[3, 5, 70], &[view(0, [350, 70, 1]), view(9, [-1, 3, 15])]);
        for (dims, limit, parts) in
            [(3, 1050, 1..2), (2, 1050, 3..4), (3, 300, 4..64), (1, 1, 1050..1051)]
        {
            let (mut found, mut count) = (Vec::new(), 0);
            let visit = &mut |part: &Strided| {
                let is_near = |element: &[i64; 2]| {
                    (0..2).all(|it| (element[it] - part.offsets[it]).abs() < limit)
                };
                assert!(part.axes.len() <= dims && elements(part).iter().all(is_near));
                found.extend(elements(part));
                count += 1;
                Ok(())
            };
            whole.split(dims, limit, visit).unwrap();
            found.sort_unstable();
            assert!(found == elements(&whole) && parts.contains(&count), "{dims} {limit}: {count}");
        }
    }
}
