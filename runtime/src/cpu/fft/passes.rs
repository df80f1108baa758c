//! Cuts a transform into passes through memory, regions, tiles and sweeps.

use super::lines::{Shape, Traffic};
use super::{Place, Region, Sweep, padded};
use crate::Result;
use crate::device::{Map, StridedView};
use crate::partition::{Grid, Point, SubBox, Tiling, extents_of, own_access};
use axloom_core::geometry::{Footprint, Sides, held_sides};
use axloom_core::plan::{Access, FftKind, Transform};
use smallvec::SmallVec;

/// A tile is about this large, unless its transformed dimensions alone are larger.
const TILE_BYTES: u64 = 256 << 10;
/// Stages that would need a larger tile together go in passes of their own.
const MOST_TILE_BYTES: u64 = 9 << 18;
/// A tile is a multiple of this long where lines are taken together.
const LINES: u64 = 16;
/// Fewer lines than this don't fill enough of a vector.
const FEW_LINES: u64 = 6;
/// A tensor is taken not to be in a cache if it is larger over all devices, or if its block is.
const COLD_BYTES: u64 = 16 << 20;
const COLD_BLOCK_BYTES: u64 = 3 << 19;

type Stage = (usize, FftKind);

/// A box of the source, counted from the start of its region, and its memory.
type Slab = (SubBox, StridedView);

pub(super) struct Planner<'a> {
    map: &'a Map<'a>,
    transform: &'a Transform,
    target: Access,
    /// The most scratch that any stage's lines need.
    pub work_bytes: usize,
    /// The most that a staged tile takes.
    pub staged_bytes: usize,
}

/// The dimension with the shortest stride, of those that are longer than 1.
fn innermost(strides: &[i64], extents: &[u64]) -> Option<usize> {
    (0..extents.len()).filter(|&dim| extents[dim] > 1).min_by_key(|&dim| strides[dim])
}

impl<'a> Planner<'a> {
    pub fn new(map: &'a Map<'a>, transform: &'a Transform) -> Planner<'a> {
        let target = own_access(map, transform.target);
        Planner { map, transform, target, work_bytes: 0, staged_bytes: 0 }
    }

    /// The bytes of an element between stages.
    fn staged_width(&self) -> u64 {
        let dtype = self.map.plan.buffers[self.transform.target].dtype;
        if self.transform.stages[0].1.is_trig() { dtype } else { dtype.complex() }.bytes() as u64
    }

    /// `sides` is the box over which the source is read.
    pub fn passes(&mut self, mut sides: Sides) -> Result<Vec<Vec<Region>>> {
        let (plan, mut stages) = (self.map.plan, &self.transform.stages[..]);
        let shardings = &plan.buffers[self.transform.target].layout.shardings;
        let written = self.map.subdomain.of(held_sides(shardings, &plan.mesh, self.map.device));
        let (mut source, mut passes) = (self.transform.source.clone(), Vec::new());
        // A real target has no room for what lies between passes.
        let is_one_pass = stages.last().is_some_and(|stage| stage.1 == FftKind::RealInverse);
        while !stages.is_empty() {
            let contiguous =
                [source.coords.last().and_then(|coord| coord.dimension()), Some(sides.len() - 1)];
            let fits = |count: &usize| {
                let least = |dim: usize| match stages[..*count].iter().any(|stage| stage.0 == dim) {
                    true => written[dim].len,
                    false if contiguous.contains(&Some(dim)) => LINES.min(written[dim].len),
                    false => 1,
                };
                is_one_pass
                    || (0..sides.len()).map(least).product::<u64>() * self.staged_width()
                        <= MOST_TILE_BYTES
            };
            let (now, later) = stages.split_at((2..=stages.len()).rfind(fits).unwrap_or(1));
            passes.push(self.pass(&source, [&sides, &written], now)?);
            (source, sides, stages) = (self.target.clone(), written.clone(), later);
        }
        Ok(passes)
    }

    fn pass(
        &mut self,
        source: &Access,
        [read, written]: [&Sides; 2],
        stages: &[Stage],
    ) -> Result<Vec<Region>> {
        let map = self.map;
        let from = Footprint::new(map.plan, source, read, map.device);
        let to = Footprint::new(map.plan, &self.target, written, map.device);
        let grid = Grid::new(&[&from], &extents_of(read))?;
        let is_transformed = |dim: usize| stages.iter().any(|stage| stage.0 == dim);
        let mut regions = Vec::new();
        for area in grid.clone().joined(is_transformed).sub_boxes() {
            let mut sub_boxes = Vec::new();
            grid.overlaps(&area, |_, sub_box, _| sub_boxes.push(sub_box.clone()));
            let slab = |mut sub_box: SubBox| {
                let view = map.view(source, &from, &sub_box.start, &sub_box.extents)?;
                sub_box
                    .start
                    .iter_mut()
                    .zip(&area.start)
                    .for_each(|(start, first)| *start -= first);
                Ok((sub_box, view))
            };
            let slabs = sub_boxes.into_iter().map(slab).collect::<Result<_>>()?;
            let mut extents = area.extents.clone();
            stages.iter().for_each(|&(axis, _)| extents[axis] = written[axis].len);
            let target = map.view(&self.target, &to, &area.start, &extents)?;
            let region = self.region(slabs, target, [area.extents, extents], stages)?;
            regions.push(Region { first_tile: super::tiles(&regions), ..region });
        }
        Ok(regions)
    }

    /// `read` and `written` are the extents before and after the stages.
    fn region(
        &mut self,
        mut slabs: Vec<Slab>,
        mut target: StridedView,
        [mut read, mut written]: [Point; 2],
        stages: &[Stage],
    ) -> Result<Region> {
        let is_batch = |dim: usize| stages.iter().all(|stage| stage.0 != dim);
        // One more dimension, of extent 1, gives even a lone line something to be taken along.
        for extents in [&mut read, &mut written] {
            extents.push(1);
        }
        target.strides.push(0);
        slabs.iter_mut().for_each(|(_, view)| view.strides.push(0));
        let dims = read.len();
        for (outer, inner) in
            (0..dims).flat_map(|outer| (outer + 1..dims).map(move |inner| (outer, inner)))
        {
            let mut pieces = slabs.iter().map(|(_, view)| view).chain([&target]);
            let spans = |view: &StridedView| {
                view.strides[outer] == view.strides[inner] * read[inner] as i64
            };
            if is_batch(outer) && is_batch(inner) && read[inner] > 1 && pieces.all(spans) {
                read[inner] *= std::mem::replace(&mut read[outer], 1);
                (written[inner], written[outer]) = (read[inner], 1);
            }
        }

        // Between stages, a real axis has the length of its half spectrum.
        let mut between = read.clone();
        between[stages[0].0] = written[stages[0].0];
        let source = slabs[0].1.strides.clone();
        let [first, last] = [stages[0], stages[stages.len() - 1]];
        let ends = [innermost(&source, &read), innermost(&target.strides, &written)];
        let lone = innermost(
            &source,
            &(0..dims).map(|dim| if dim == first.0 { 1 } else { read[dim] }).collect::<Point>(),
        );
        let grain = |dim| {
            is_batch(dim)
                .then(|| if ends.contains(&Some(dim)) || lone == Some(dim) { LINES } else { 1 })
        };
        let tiling = Tiling::whole(&between).shrunk(TILE_BYTES / self.staged_width(), grain);

        // Staged, the tile keeps the source's order, unless the first stage transposes it anyway.
        let order = if ends[0] == Some(first.0) { &target.strides } else { &source };
        let (staged, staged_bytes) = self.stage_strides(order, &tiling.sizes);
        let arrives = if stages.len() > 1 { innermost(&staged, &between) } else { ends[0] };
        let crosses = arrives != ends[1] && ![arrives, ends[1]].contains(&Some(last.0));
        let is_delivered = crosses && last.1 != FftKind::RealInverse;
        if is_delivered || stages.len() > 1 {
            self.staged_bytes = self.staged_bytes.max(staged_bytes);
        }

        let (staged, target) = (Place::Staged(staged), Place::Block(target));
        let mut sweeps = Vec::new();
        for (index, &(axis, kind)) in stages.iter().enumerate() {
            let is_last = index + 1 == stages.len();
            let to = if is_last && !is_delivered { &target } else { &staged };
            let mut whole =
                SubBox { start: Point::from_elem(0, dims), extents: tiling.sizes.clone() };
            whole.extents[axis] = written[axis];
            let shape = self.shape(kind, read[axis].max(written[axis]), written[axis]);
            if index > 0 {
                sweeps.push(self.sweep(
                    shape,
                    axis,
                    whole,
                    vec![(staged.clone(), between[axis])],
                    to,
                    stages,
                )?);
                continue;
            }
            for (corner, _) in slabs.iter().filter(|(sub_box, _)| sub_box.start[axis] == 0) {
                let mut part = whole.clone();
                for &(dim, _) in &stages[1..] {
                    (part.start[dim], part.extents[dim]) = (corner.start[dim], corner.extents[dim]);
                }
                let is_level = |(sub_box, _): &&Slab| {
                    stages[1..].iter().all(|&(dim, _)| sub_box.start[dim] == corner.start[dim])
                };
                let stretch =
                    |(sub_box, view): &Slab| (Place::Block(view.clone()), sub_box.extents[axis]);
                let from = slabs.iter().filter(is_level).map(stretch).collect();
                sweeps.push(self.sweep(shape, axis, part, from, to, stages)?);
            }
        }
        let delivery = is_delivered.then_some((target, self.staged_width() as usize));
        Ok(Region { first_tile: 0, tiling, sweeps, delivery })
    }

    fn shape(&self, kind: FftKind, longer: u64, written: u64) -> Shape {
        let len = if kind == FftKind::RealForward { longer } else { written } as usize;
        let precision = self.map.plan.buffers[self.transform.target].dtype.precision();
        Shape { kind, len, precision: precision.expect("the verifier admits no exact FFT") }
    }

    /// The strides of a staged tile whose dimensions lie as those of `order`, and its bytes.
    fn stage_strides(&self, order: &[i64], sizes: &[u64]) -> (SmallVec<[i64; 4]>, usize) {
        let mut dims: Vec<usize> = (0..sizes.len()).collect();
        dims.sort_by_key(|&dim| order[dim]);
        let mut strides = SmallVec::from_elem(0, sizes.len());
        let mut bytes = self.staged_width() as usize;
        for dim in dims {
            strides[dim] = bytes as i64;
            bytes *= sizes[dim] as usize;
            if bytes >= 512 {
                bytes = padded(bytes);
            }
        }
        (strides, bytes)
    }

    fn sweep(
        &mut self,
        shape: Shape,
        axis: usize,
        part: SubBox,
        from: Vec<(Place, u64)>,
        to: &Place,
        stages: &[Stage],
    ) -> Result<Sweep> {
        let merit = |&dim: &usize| {
            let nearest = from[0].0.strides()[dim].min(to.strides()[dim]);
            (part.extents[dim].min(FEW_LINES), -nearest, -from[0].0.strides()[dim])
        };
        let others = (0..part.extents.len()).filter(|&dim| dim != axis);
        let across = others.max_by_key(merit).expect("a dimension was added");
        let target = &self.map.plan.buffers[self.transform.target];
        // The target's block alone decides, as replicas must round alike whatever their pieces are.
        let sides = held_sides(&target.layout.shardings, &self.map.plan.mesh, self.map.device);
        let many = (0..sides.len()).any(|dim| dim != axis && sides[dim].len >= FEW_LINES);
        let is_cold = target.layout.shardings.iter().map(|sharding| sharding.size).product::<u64>()
            * target.dtype.bytes() as u64
            > COLD_BYTES
            || target.bytes(&self.map.plan.mesh, self.map.device) > COLD_BLOCK_BYTES;
        let is_cold = |place: &Place| match place {
            Place::Block(view) => is_cold && !self.map.is_staged_at(view.base),
            Place::Staged(_) => false,
        };
        let traffic = Traffic { cold_source: is_cold(&from[0].0), cold_target: is_cold(to) };
        let lines = shape.plan(many)?;
        self.work_bytes = self.work_bytes.max(lines.scratch_bytes());
        Ok(Sweep {
            lines,
            axis,
            across,
            transformed: stages.iter().map(|&(dim, _)| (dim, part.extents[dim])).collect(),
            traffic,
            from,
            to: to.clone(),
            start: part.start,
        })
    }
}
