//! Two ways to cut a device's box: where its memory breaks, and into tiles of work.

use crate::{Error, Result};
use axloom_core::geometry::{Footprint, Side};
use smallvec::SmallVec;

/// A number for each dimension.
pub(crate) type Point = SmallVec<[u64; 8]>;

/// Past this, the sub-boxes' own records would fill the memory.
const MOST_SUB_BOXES: usize = 1 << 22;

pub(crate) fn extents_of(sides: &[Side]) -> Point {
    sides.iter().map(|side| side.len).collect()
}

/// A part of a device's box, counted from its first point.
#[derive(Clone, Debug)]
pub(crate) struct SubBox {
    pub start: Point,
    pub extents: Point,
}

impl SubBox {
    fn of_rank(dims: usize) -> SubBox {
        SubBox { start: Point::from_elem(0, dims), extents: Point::from_elem(0, dims) }
    }
}

/// Visits every point below `extents`, in row-major order.
pub(crate) fn each_point(extents: &[u64], mut visit: impl FnMut(&[u64])) {
    let mut point = Point::from_elem(0, extents.len());
    let point = &mut point[..];
    while !extents.contains(&0) {
        visit(point);
        let Some(dim) = (0..extents.len()).rfind(|&dim| point[dim] + 1 < extents[dim]) else {
            return;
        };
        point[dim] += 1;
        point[dim + 1..].fill(0);
    }
}

/// Sub-boxes within each of which every access is strided. They are numbered in row-major order.
#[derive(Clone)]
pub(crate) struct Grid {
    /// For each dimension: 0, each place where it is cut, and its extent.
    edges: Vec<Vec<u64>>,
}

impl Grid {
    /// It has no sub-boxes if an extent is 0.
    pub fn new(footprints: &[&Footprint], extents: &[u64]) -> Result<Grid> {
        let mut edges: Vec<Vec<u64>> = extents.iter().map(|&extent| vec![0, extent]).collect();
        for track in footprints.iter().flat_map(|footprint| &footprint.tracks) {
            if let Some(dim) = track.dimension() {
                edges[dim].extend(track.runs.iter().map(|run| run.start));
            }
        }
        for edges in &mut edges {
            edges.sort_unstable();
            edges.dedup();
        }
        let grid = Grid { edges };
        if grid.len() > MOST_SUB_BOXES {
            let why =
                format!("a step's memory is in more than the limit of {MOST_SUB_BOXES} pieces");
            return Err(Error::resources(why));
        }
        Ok(grid)
    }

    /// The same grid, but with one sub-box along the dimensions that `whole` picks.
    pub fn joined(mut self, whole: impl Fn(usize) -> bool) -> Grid {
        for (_, edges) in self.edges.iter_mut().enumerate().filter(|(dim, _)| whole(*dim)) {
            edges.drain(1..edges.len().max(2) - 1);
        }
        self
    }

    pub fn is_cut(&self, dim: usize) -> bool {
        self.edges[dim].len() > 2
    }

    pub fn len(&self) -> usize {
        self.edges.iter().fold(1, |count, edges| count.saturating_mul(edges.len() - 1))
    }

    pub fn sub_boxes(&self) -> impl Iterator<Item = SubBox> {
        (0..self.len()).map(|mut index| {
            let mut sub_box = SubBox::of_rank(self.edges.len());
            for (dim, edges) in self.edges.iter().enumerate().rev() {
                let along = index % (edges.len() - 1);
                (sub_box.start[dim], sub_box.extents[dim]) =
                    (edges[along], edges[along + 1] - edges[along]);
                index /= edges.len() - 1;
            }
            sub_box
        })
    }

    /// Visits in order each sub-box that meets `tile`, with the part that does, and how far into the
    /// sub-box that starts.
    pub fn overlaps(&self, tile: &SubBox, mut visit: impl FnMut(usize, &SubBox, &[u64])) {
        let dims = self.edges.len();
        let (mut part, mut skipped) = (tile.clone(), Point::from_elem(0, dims));
        if self.len() == 1 {
            return visit(0, tile, &tile.start);
        }
        let (mut firsts, mut counts) = (skipped.clone(), skipped.clone());
        for (dim, edges) in self.edges.iter().enumerate() {
            let (start, end) = (tile.start[dim], tile.start[dim] + tile.extents[dim]);
            firsts[dim] = edges.partition_point(|&edge| edge <= start) as u64 - 1;
            counts[dim] = edges.partition_point(|&edge| edge < end) as u64 - firsts[dim];
        }
        each_point(&counts, |nth| {
            let mut index = 0;
            for (dim, edges) in self.edges.iter().enumerate() {
                let along = (firsts[dim] + nth[dim]) as usize;
                let start = edges[along].max(tile.start[dim]);
                let end = edges[along + 1].min(tile.start[dim] + tile.extents[dim]);
                (part.start[dim], part.extents[dim]) = (start, end - start);
                skipped[dim] = start - edges[along];
                index = index * (edges.len() - 1) + along;
            }
            visit(index, &part, &skipped);
        });
    }
}

/// Equal tiles, but for the last along each dimension. They are numbered in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    extents: Point,
    pub sizes: Point,
}

impl Tiling {
    /// One tile, or none if an extent is 0.
    pub fn whole(extents: &[u64]) -> Tiling {
        Tiling { extents: extents.into(), sizes: extents.iter().map(|&n| n.max(1)).collect() }
    }

    /// Cuts the outer dimensions first, until a tile has about `points`. `grain` gives what a
    /// tile's size along a dimension is to be a multiple of, or `None` to leave it as it is.
    pub fn shrunk(mut self, points: u64, grain: impl Fn(usize) -> Option<u64>) -> Tiling {
        for dim in 0..self.sizes.len() {
            let (Some(grain), size) = (grain(dim), self.sizes[dim]) else { continue };
            let fitting = (points / (self.points() / size).max(1)).max(1);
            let even = size.div_ceil(size.div_ceil(fitting));
            self.sizes[dim] = even.next_multiple_of(grain).min(size);
            if fitting > 1 && self.points() <= 2 * points {
                break;
            }
        }
        self
    }

    /// The same tiles, as far as they fit, over a smaller box.
    pub fn within(&self, extents: &[u64]) -> Tiling {
        let sizes = self.sizes.iter().zip(extents).map(|(&size, &n)| size.min(n.max(1)));
        Tiling { extents: extents.into(), sizes: sizes.collect() }
    }

    /// Of a full tile.
    pub fn points(&self) -> u64 {
        self.sizes.iter().fold(1, |points, &size| points.saturating_mul(size))
    }

    /// The number of tiles along a dimension.
    pub fn count(&self, dim: usize) -> u64 {
        self.extents[dim].div_ceil(self.sizes[dim])
    }

    pub fn len(&self) -> usize {
        (0..self.sizes.len()).map(|dim| self.count(dim) as usize).product()
    }

    pub fn tile(&self, index: usize) -> SubBox {
        let (mut tile, mut index) = (SubBox::of_rank(self.sizes.len()), index as u64);
        for (dim, &size) in self.sizes.iter().enumerate().rev() {
            if index > 0 {
                let count = self.count(dim);
                (tile.start[dim], index) = (index % count * size, index / count);
            }
            tile.extents[dim] = size.min(self.extents[dim] - tile.start[dim]);
        }
        tile
    }
}
