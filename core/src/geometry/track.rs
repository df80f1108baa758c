//! Follows one coordinate of an access along its axis.

use super::{Side, Span};
use crate::plan::Coord;
use crate::{AxisSharding, Held, MeshShape};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// A block that holds a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The block's position along the axis's mesh axes.
    pub rank: usize,
    /// The index of the run's first element among those that the block holds.
    pub first: u64,
}

type Holders = SmallVec<[Holder; 1]>;

/// Consecutive points of a dimension whose elements lie evenly spaced in the same blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Counted from the start of the device's box.
    pub start: u64,
    pub len: u64,
    /// None if the elements are absent, and several if they have parts in halos.
    pub holders: Holders,
}

/// How an access moves along one axis of its buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Track {
    /// Each dimension that it depends on, with a factor that isn't 0.
    pub terms: SmallVec<[(usize, i64); 1]>,
    /// With one term they cover that dimension, in order. Otherwise there is just one.
    pub runs: SmallVec<[Run; 2]>,
    /// The elements that the kernel may pick from, if it computes the position.
    pub indexed: Option<Held>,
}

impl Track {
    /// The dimension that its runs cut.
    pub fn dimension(&self) -> Option<usize> {
        if let [(dim, _)] = self.terms[..] { Some(dim) } else { None }
    }

    /// The run that has `point`, and how many elements lie between its first and the point's.
    pub(super) fn run_at(&self, point: &[u64]) -> (&Run, i64) {
        let along = self.dimension().map_or(0, |dim| point[dim]);
        let run = &self.runs[self.runs.partition_point(|run| run.start <= along) - 1];
        let steps =
            self.terms.iter().map(|&(dim, factor)| (point[dim] - run.start) as i64 * factor);
        (run, steps.sum())
    }

    /// The elements that a box touches, given the one at its first point.
    pub(super) fn span(&self, first: u64, extents: &[u64]) -> Span {
        if let Some(held) = self.indexed {
            return Span { first: 0, step: 1, count: held.len };
        }
        let (mut lowest, mut reach, mut step) = (first, 0, 1);
        for &(dim, factor) in &self.terms {
            let distance = (extents[dim] - 1) * factor.unsigned_abs();
            lowest = lowest.saturating_sub(if factor < 0 { distance } else { 0 });
            reach += distance;
            if self.terms.len() == 1 && distance > 0 {
                step = factor.unsigned_abs();
            }
        }
        Span { first: lowest, step, count: reach / step + 1 }
    }
}

/// Whose elements an access may touch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Own,
    /// Its own where it holds them, and else their owner's.
    Owners,
    /// Those in halos too, which are parts.
    EveryCopy,
}

/// An axis of a buffer, seen from one device.
#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    pub sharding: &'a AxisSharding,
    pub mesh: &'a MeshShape,
    pub device: usize,
}

/// The positions `first + factor · i`, for `i` below `count`.
#[derive(Clone, Copy)]
struct Walk {
    first: i128,
    factor: i64,
    count: u64,
    wrap: bool,
}

impl Axis<'_> {
    pub fn track(self, coord: &Coord, sides: &[Side], reach: Reach) -> Track {
        let own = self.mesh.rank_along(self.device, &self.sharding.mesh);
        let Coord::Affine { terms, offset, wrap } = coord else {
            let run = Run { start: 0, len: 1, holders: smallvec![Holder { rank: own, first: 0 }] };
            return Track {
                terms: smallvec![],
                runs: smallvec![run],
                indexed: Some(self.held(own)),
            };
        };
        let terms: SmallVec<[_; 1]> = terms.iter().copied().filter(|term| term.1 != 0).collect();
        let starts = terms.iter().map(|&(dim, by)| i128::from(sides[dim].start) * i128::from(by));
        let first = i128::from(*offset) + starts.sum::<i128>();
        let walk = match terms[..] {
            [(dim, factor)] => {
                Walk { first, factor, count: sides[dim].len, wrap: *wrap || sides[dim].round }
            }
            _ => Walk { first, factor: 1, count: 1, wrap: *wrap },
        };
        let runs = match reach {
            Reach::EveryCopy if self.sharding.halo.is_some() => {
                let ranks = self.ranks_near(walk);
                self.runs(walk, |position, alike| {
                    ranks.iter().filter_map(|&rank| self.holder(rank, position, alike)).collect()
                })
            }
            Reach::Own => {
                self.runs(walk, |at, alike| self.holder(own, at, alike).into_iter().collect())
            }
            _ => self.runs(walk, |position, alike| {
                let held = self.holder(own, position, alike);
                let owned = || self.holder(self.owner(position, alike), position, alike);
                held.or_else(owned).into_iter().collect()
            }),
        };
        Track { terms, runs, indexed: None }
    }

    fn held(self, rank: usize) -> Held {
        self.sharding.held(self.mesh, self.mesh.moved(self.device, &self.sharding.mesh, rank))
    }

    /// Looks for `position` in a block, and narrows `alike` to the neighbours that fare the same.
    fn holder(self, rank: usize, position: u64, alike: &mut Range<u64>) -> Option<Holder> {
        let (held, size) = (self.held(rank), self.sharding.size);
        let index = (position + size - held.origin) % size;
        let stretch = if index < held.len { 0..held.len } else { held.len..size };
        alike.start = alike.start.max(position.saturating_sub(index - stretch.start));
        alike.end = alike.end.min(position + stretch.end - index);
        (index < held.len).then_some(Holder { rank, first: index })
    }

    /// The block that owns `position`, to which it narrows `alike`.
    fn owner(self, position: u64, alike: &mut Range<u64>) -> usize {
        let blocks = self.mesh.extent(&self.sharding.mesh);
        let (mut rank, mut beyond) = (0, blocks);
        while beyond - rank > 1 {
            let middle = (rank + beyond) / 2;
            *(if self.sharding.edge(middle, blocks) <= position {
                &mut rank
            } else {
                &mut beyond
            }) = middle;
        }
        alike.start = alike.start.max(self.sharding.edge(rank, blocks));
        alike.end = alike.end.min(self.sharding.edge(rank + 1, blocks));
        rank
    }

    /// The blocks whose halos may reach the elements of a walk with factor 1.
    fn ranks_near(self, walk: Walk) -> SmallVec<[usize; 4]> {
        let width =
            self.sharding.halo.map_or(0, |halo| halo.lo.unsigned_abs().max(halo.hi.unsigned_abs()));
        let width = width.min(self.sharding.size);
        let (first, count) = (walk.first - i128::from(width), walk.count + 2 * width);
        let owners = self.runs(Walk { first, factor: 1, count, wrap: true }, |position, alike| {
            smallvec![Holder { rank: self.owner(position, alike), first: 0 }]
        });
        let holders = owners.iter().flat_map(|run| &run.holders);
        let mut ranks: SmallVec<[usize; 4]> = holders.map(|holder| holder.rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }

    /// Cuts a walk wherever `find` says that the holders change.
    fn runs(
        self,
        walk: Walk,
        mut find: impl FnMut(u64, &mut Range<u64>) -> Holders,
    ) -> SmallVec<[Run; 2]> {
        let (size, factor) = (i128::from(self.sharding.size), i128::from(walk.factor));
        let mut runs = SmallVec::<[Run; 2]>::new();
        let mut start = 0;
        while start < walk.count {
            let mut position = walk.first + factor * i128::from(start);
            if walk.wrap && size > 0 && !(0..size).contains(&position) {
                position = position.rem_euclid(size);
            }
            let (holders, alike) = if position < 0 {
                (Holders::new(), i128::MIN / 2..0)
            } else if position >= size {
                (Holders::new(), size..i128::MAX / 2)
            } else {
                let mut alike = 0..self.sharding.size;
                (find(position as u64, &mut alike), alike.start.into()..alike.end.into())
            };
            let room = if factor > 0 { alike.end - 1 - position } else { position - alike.start };
            let len = (room / factor.abs() + 1).min((walk.count - start).into()) as u64;
            match runs.last_mut() {
                Some(last) if last.leads_to(&holders, walk.factor) => last.len += len,
                _ => runs.push(Run { start, len, holders }),
            }
            start += len;
        }
        runs
    }
}

impl Run {
    /// Whether one more step along it comes to `next`.
    fn leads_to(&self, next: &[Holder], factor: i64) -> bool {
        let distance = (self.len as i64).saturating_mul(factor);
        let advance = |holder: &Holder| (holder.rank, holder.first.checked_add_signed(distance));
        self.holders.iter().map(advance).eq(next.iter().map(|next| (next.rank, Some(next.first))))
    }
}
