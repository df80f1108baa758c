//! Indices that stay near a multiple of their own position, and what they need of a table.

use super::{Ends, Range, Term};
use axloom_core::{AxisSharding, BlockBounds, Halo, MeshShape};
use axloom_ir::Axis;

/// At position `i` the index is `⌊(scale · i + offset) / divisor⌋`, for an offset in `lo..=hi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Near {
    scale: u64,
    divisor: u64,
    lo: i64,
    hi: i64,
    wrap: bool,
    /// The table's.
    size: u64,
}

/// Keeps every sum within an `i64`.
const MOST_REACH: i128 = 1 << 58;

impl Range {
    /// Whether this, as an index into `size` elements, is affine or stays near an axis.
    pub fn is_orderly(&self, size: u64) -> bool {
        self.as_affine().is_some() || self.near(size, |_| true).is_some()
    }

    /// The axis, of those that `usable` admits, that this follows as an index into `size` elements.
    pub fn near(&self, size: u64, usable: impl Fn(&Axis) -> bool) -> Option<(Axis, Near)> {
        let wrap = match self.ends {
            Ends::Open => false,
            Ends::Wrapped(modulus) if modulus == size.into() => true,
            Ends::Clamped(least, most) if least <= 0 && most >= i128::from(size) - 1 => false,
            _ => return None,
        };
        let reach = self.divisor.checked_mul(size.into()).filter(|&reach| reach <= MOST_REACH)?;
        let span = |term: &Term| term.factor.saturating_mul(term.size.into());
        // The table may have a margin, as a padded one does, but its blocks must stay about even.
        let spans = |term: &&Term| (reach / 2 + 1..2 * reach).contains(&span(term));
        let followed = self.terms.iter().filter(spans).filter(|term| usable(&term.axis));
        let term = followed.max_by_key(|term| (-(span(term) - reach).abs(), term.size))?;
        let others = self.terms.iter().filter(|other| *other != term).cloned().collect();
        let (lo, hi) = Range { terms: others, divisor: 1, ends: Ends::Open, ..*self }.bounds();
        // An index that can be anywhere gains nothing from a halo.
        if hi.checked_sub(lo)? > 2 * reach + term.factor || lo.unsigned_abs() > 2 * reach as u128 {
            return None;
        }
        let (scale, divisor) = (term.factor as u64, self.divisor as u64);
        Some((term.axis.clone(), Near { scale, divisor, lo: lo as i64, hi: hi as i64, wrap, size }))
    }
}

impl Range {
    /// An axis that this follows as an index into `size` elements, and the greatest distance along it,
    /// the shorter way round, between two positions that can have one index.
    pub fn conflicts(&self, size: u64) -> Option<(Axis, u64)> {
        let (axis, Near { scale, divisor, lo, hi, .. }) = self.near(size, |_| true)?;
        let positions = self.terms.iter().find(|term| term.axis == axis)?.size;
        let ends_meet = scale.checked_mul(positions) == divisor.checked_mul(size);
        // Clamping brings together all the positions that a shift takes past an end.
        let spread = hi.max(0).abs_diff(lo.min(0)) + divisor - 1;
        (self.ends == Ends::Open || ends_meet).then_some((axis, spread / scale))
    }
}

impl Near {
    /// The positions around a block whose indices may fall in it, if the index has `size` positions, as the table does.
    pub fn sources(&self, size: u64) -> Option<Halo> {
        let halo = Halo { lo: -self.hi.max(0), hi: -self.lo.min(0), wrap: self.wrap };
        ((self.scale, self.divisor, self.size) == (1, 1, size)).then_some(halo)
    }

    /// The table's blocks that lie with those of the index, and what each needs around it.
    pub fn table(&self, index: &AxisSharding, mesh: &MeshShape) -> Option<(AxisSharding, Halo)> {
        let (scaled, scale, wrap) = (index.scaled(self.scale)?, self.scale as i64, self.wrap);
        if (scaled.size, self.divisor) == (self.size, 1) {
            return Some((scaled, Halo { lo: self.lo, hi: self.hi - scale + 1, wrap }));
        }
        let bounds =
            scaled.bounds.unwrap_or(BlockBounds { of: scaled.size, mul: 1, add: 0, div: 1 });
        let bounds = Some(BlockBounds { div: bounds.div.checked_mul(self.divisor)?, ..bounds });
        let table = AxisSharding { size: self.size, bounds, ..scaled };
        let (blocks, mut halo) = (mesh.extent(&index.mesh), None::<Halo>);
        for block in 0..blocks {
            let ends = |sharding: &AxisSharding| {
                [block, block + 1].map(|edge| sharding.edge(edge, blocks) as i64)
            };
            let ([start, end], [first, past]) = (ends(index), ends(&table));
            if start == end {
                continue;
            }
            // An empty block has no halo.
            (first < past).then_some(())?;
            let element =
                |at: i64, offset: i64| (scale * at + offset).div_euclid(self.divisor as i64);
            let (lo, hi) =
                (element(start, self.lo) - first, element(end - 1, self.hi) - (past - 1));
            let wider = |old: Halo| Halo { lo: old.lo.min(lo), hi: old.hi.max(hi), wrap };
            halo = Some(halo.map_or(Halo { lo, hi, wrap }, wider));
        }
        Some((table, halo?))
    }
}
