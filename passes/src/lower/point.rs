//! A point of a tensor, in terms of a step's dimensions.

use crate::ranges::Affine;
use axloom_core::plan::Coord;
use axloom_ir::{Axis, Op, Shape};
use smallvec::SmallVec;

/// `offset + Σ factor · dimension`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    pub terms: SmallVec<[(usize, i64); 1]>,
    pub offset: i64,
}

impl Index {
    pub fn along(dim: usize) -> Index {
        Index { terms: [(dim, 1)].into(), offset: 0 }
    }

    pub fn fixed(offset: u64) -> Index {
        Index { offset: offset as i64, ..Index::default() }
    }

    /// `self · factor + other`. It can wrap only on an axis of one element, where no term counts.
    pub fn scaled_onto(&self, factor: i64, mut other: Index) -> Index {
        let terms = self.terms.iter().map(|&(dim, own)| (dim, own.wrapping_mul(factor)));
        for (dim, factor) in terms {
            match other.terms.iter_mut().find(|term| term.0 == dim) {
                Some(term) => term.1 = term.1.wrapping_add(factor),
                None => other.terms.push((dim, factor)),
            }
        }
        other.terms.retain(|term| term.1 != 0);
        other.offset = other.offset.wrapping_add(self.offset.wrapping_mul(factor));
        other
    }

    pub fn coord(&self, wrap: bool) -> Coord {
        Coord::Affine { terms: self.terms.clone(), offset: self.offset, wrap }
    }
}

/// An index for each of some axes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Point(SmallVec<[(Axis, Index); 4]>);

impl Point {
    pub fn at(&self, axis: &Axis) -> &Index {
        let found = self.0.iter().find(|(name, _)| name == axis);
        &found.expect("a point has every axis of the values that it is asked for").1
    }

    pub fn set(&mut self, axis: &Axis, index: Index) {
        self.0.retain(|(name, _)| name != axis);
        self.0.push((axis.clone(), index));
    }

    /// Its indices along the axes of `shape` alone.
    pub fn within(&self, shape: &Shape) -> Point {
        Point(shape.names().map(|axis| (axis.clone(), self.at(axis).clone())).collect())
    }

    /// This point with every combination of positions along some axes, in row-major order.
    pub fn across(&self, axes: &[(Axis, u64)]) -> Vec<Point> {
        axes.iter().fold(vec![self.clone()], |points, (axis, size)| {
            let moved = |point: &Point, position| {
                let mut point = point.clone();
                point.set(axis, Index::fixed(position));
                point
            };
            points.iter().flat_map(|point| (0..*size).map(move |i| moved(point, i))).collect()
        })
    }

    /// The point of an op's input that this point of its output comes from.
    pub fn before(&self, op: &Op) -> Point {
        let mut point = self.clone();
        match op {
            Op::Rename(pairs) => {
                pairs.iter().for_each(|(from, to)| point.set(from, self.at(to).clone()));
            }
            Op::Window(reads) => {
                for read in reads {
                    let start = Index { offset: read.start, ..Index::default() };
                    let index = match read.size {
                        Some(_) => self.at(&read.axis).scaled_onto(read.step, start),
                        None => start,
                    };
                    point.set(&read.axis, index);
                }
            }
            Op::Split { axis, outer, inner } => {
                point.set(axis, self.joined(&outer.0, &inner.0, inner.1))
            }
            _ => {}
        }
        point
    }

    /// The point of a table that some indices pick, one along each of `axes`.
    pub fn picked(&self, axes: &[Axis], indices: &[Affine]) -> Point {
        let mut point = self.clone();
        for (axis, Affine { terms, offset }) in axes.iter().zip(indices) {
            let start = Index { offset: *offset, ..Index::default() };
            point.set(
                axis,
                terms
                    .iter()
                    .fold(start, |sum, (own, factor)| self.at(own).scaled_onto(*factor, sum)),
            );
        }
        point
    }

    /// The row-major position along two axes together.
    pub fn joined(&self, outer: &Axis, inner: &Axis, inner_size: u64) -> Index {
        self.at(outer).scaled_onto(inner_size as i64, self.at(inner).clone())
    }
}
