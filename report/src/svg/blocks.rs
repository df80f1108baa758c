//! Draws a tensor as a box of blocks, each in the colours of the devices that hold it.

use super::canvas::{Canvas, Point, clip};
use axloom_core::plan::{Buffer, Plan};
use axloom_core::{AxisSharding, MeshAxes, MeshShape};
use std::collections::BTreeSet;

/// Along an axis with more blocks, each one that is drawn stands for several.
const MOST_BLOCKS: usize = 16;
const MOST_STRIPES: usize = 8;
const STRIPE: usize = 5;
/// Where the third axis leads, for a box whose front has side 1.
const DEPTH: Point = (0.36, -0.3);

/// Hues that differ at a glance. Later rounds are paler, and shifted so that strides of 8 differ too.
pub fn colour(device: usize) -> String {
    const HUES: [u32; 8] =
        [0x3b75c4, 0xf0912e, 0x4aa860, 0xdb4f55, 0x9068c9, 0xe9cb3c, 0x3fbccb, 0xe88bc0];
    let round = device / HUES.len();
    let [_, channels @ ..] = HUES[(device + 3 * round + round / 8) % HUES.len()].to_be_bytes();
    let shade = |channel: u8| match round % 3 {
        0 => channel,
        1 => channel / 2 + 128,
        _ => channel / 5 * 3,
    };
    let [red, green, blue] = channels.map(shade);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub struct Painter<'a> {
    mesh: &'a MeshShape,
    /// All axes in the order of their first use, so that each keeps its direction from step to step.
    directions: Vec<String>,
    /// The groups of devices that share a block.
    stripes: BTreeSet<Vec<usize>>,
}

/// A block along one axis: its rank, and its ends as fractions of the axis.
type Stretch = (usize, [f64; 2]);

impl<'a> Painter<'a> {
    pub fn new(plan: &'a Plan) -> Painter<'a> {
        let mut seen = BTreeSet::new();
        let axes = plan.buffers.iter().flat_map(Buffer::written_axes);
        let directions = axes.filter(|axis| seen.insert(axis.clone())).collect();
        Painter { mesh: &plan.mesh, directions, stripes: BTreeSet::new() }
    }

    /// Up to three axes of a tensor that has these forms, the split ones first.
    pub fn axes_to_show(&self, forms: &[&Buffer]) -> Vec<String> {
        let all = forms
            .iter()
            .flat_map(|it| it.axes.iter().zip(it.written_axes()).zip(&it.layout.shardings));
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(_, sharding)| (sharding.is_whole(), std::cmp::Reverse(sharding.size)));
        let mut seen = BTreeSet::new();
        all.retain(|((axis, _), _)| seen.len() < 3 && seen.insert(*axis));
        all.sort_by_key(|((_, name), _)| self.directions.iter().position(|known| known == name));
        all.into_iter().map(|((axis, _), _)| axis.clone()).collect()
    }

    /// The axes run across, down and into the page.
    pub fn draw(
        &mut self,
        canvas: &mut Canvas,
        buffer: &Buffer,
        shown: &[String],
        centre: Point,
        side: f64,
    ) {
        let (names, shardings) = (buffer.written_axes(), &buffer.layout.shardings);
        let positions =
            shown.iter().filter_map(|axis| buffer.axes.iter().position(|own| own == axis));
        let axes: Vec<(String, &AxisSharding)> =
            positions.map(|at| (names[at].clone(), &shardings[at])).collect();
        let rank = axes.len();
        let extent = |direction| if direction < rank { side } else { side / 4.0 };
        let (width, height, depth) = (extent(0), extent(1), if rank == 3 { side } else { 0.0 });
        let left = centre.0 - (width + DEPTH.0 * depth) / 2.0;
        let top = centre.1 - (height + DEPTH.1 * depth) / 2.0;
        let project = |[across, down, deep]: [f64; 3]| {
            (
                left + across * width + deep * depth * DEPTH.0,
                top + down * height + deep * depth * DEPTH.1,
            )
        };

        let stretches = [0, 1, 2].map(|direction| match axes.get(direction) {
            Some((_, sharding)) => self.stretches(sharding),
            None => vec![(0, [0.0, 1.0])],
        });
        // The front, the top and the right: the two directions along each, the third, and its end.
        let faces = [(0, 1, 2, 0), (0, 2, 1, 0), (1, 2, 0, 1)];
        for (u, v, normal, end) in faces.into_iter().take(if rank == 3 { 3 } else { 1 }) {
            let outermost = stretches[normal][end * (stretches[normal].len() - 1)].0;
            let quad = |[u0, u1]: [f64; 2], [v0, v1]: [f64; 2]| {
                [(u0, v0), (u1, v0), (u1, v1), (u0, v1)].map(|(along_u, along_v)| {
                    let mut point = [end as f64; 3];
                    (point[u], point[v]) = (along_u, along_v);
                    project(point)
                })
            };
            for &(rank_u, ends_u) in &stretches[u] {
                for &(rank_v, ends_v) in &stretches[v] {
                    let mut ranks = [outermost; 3];
                    (ranks[u], ranks[v]) = (rank_u, rank_v);
                    let place =
                        |device, ((_, sharding), rank): (&(String, &AxisSharding), usize)| {
                            self.mesh.moved(device, &sharding.mesh, rank)
                        };
                    let first_holder = axes.iter().zip(ranks).fold(0, place);
                    let fill = self.fill(buffer, first_holder);
                    canvas
                        .polygon(&quad(ends_u, ends_v), &format!(r#"class="block" fill="{fill}""#));
                }
            }
            if normal != 2 {
                let class = if normal == 1 { r#"class="lit""# } else { r#"class="shaded""# };
                canvas.polygon(&quad([0.0, 1.0], [0.0, 1.0]), class);
            }
        }

        let back = project([1.0, 1.0, 0.6]);
        let places = [
            ((left + width / 2.0, top + height + 11.0), "axis middle"),
            ((left - 3.0, top + height / 2.0 + 3.0), "axis end"),
            ((back.0 + 4.0, back.1 + 10.0), "axis"),
        ];
        for ((name, _), (at, class)) in axes.iter().zip(places) {
            canvas.text(at, class, &clip(name, if side < 40.0 { 5 } else { 8 }));
        }
    }

    /// The blocks that aren't empty; an empty axis is drawn as one.
    fn stretches(&self, sharding: &AxisSharding) -> Vec<Stretch> {
        let blocks = self.mesh.extent(&sharding.mesh);
        let drawn = blocks.min(MOST_BLOCKS);
        let edge = |rank| sharding.edge(rank, blocks) as f64 / sharding.size as f64;
        let all = (0..drawn).map(|nth| [nth, nth + 1].map(|nth| nth * blocks / drawn));
        let filled: Vec<Stretch> =
            all.map(|ranks| (ranks[0], ranks.map(edge))).filter(|(_, [a, b])| a < b).collect();
        if filled.is_empty() { vec![(0, [0.0, 1.0])] } else { filled }
    }

    /// One device's colour, or stripes for all that hold a copy or a part of its block.
    fn fill(&mut self, buffer: &Buffer, first_holder: usize) -> String {
        let splits =
            |axis: &u8| buffer.layout.shardings.iter().any(|sharding| sharding.mesh.contains(axis));
        let others: MeshAxes = (0..self.mesh.axes().len() as u8).filter(|it| !splits(it)).collect();
        let ranks = 0..self.mesh.extent(&others).min(MOST_STRIPES);
        let holders: Vec<usize> =
            ranks.map(|rank| self.mesh.moved(first_holder, &others, rank)).collect();
        if let [only] = holders[..] {
            return colour(only);
        }
        let fill = format!("url(#{})", pattern_name(&holders));
        self.stripes.insert(holders);
        fill
    }

    pub fn has_stripes(&self) -> bool {
        !self.stripes.is_empty()
    }

    /// Defines the stripes that the drawings have used.
    pub fn define_stripes(&self, canvas: &mut Canvas) {
        for holders in &self.stripes {
            let (name, period) = (pattern_name(holders), STRIPE * holders.len());
            canvas.line(format!(
                r#"<pattern id="{name}" width="{period}" height="{period}" patternUnits="userSpaceOnUse" patternTransform="rotate(-35)">"#
            ));
            for (nth, &device) in holders.iter().enumerate() {
                let (at, size) = (((nth * STRIPE) as f64, 0.0), (STRIPE as f64, period as f64));
                canvas.rectangle(at, size, &format!(r#"fill="{}""#, colour(device)));
            }
            canvas.line("</pattern>".to_owned());
        }
    }
}

fn pattern_name(holders: &[usize]) -> String {
    holders.iter().fold("devices".to_owned(), |name, device| format!("{name}-{device}"))
}
