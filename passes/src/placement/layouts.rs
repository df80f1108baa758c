//! Numbers the layouts that the search meets, and prices the moves between them.
//!
//! Prices come from a fixed sample of devices, so planning takes no longer on a larger mesh.

use crate::Target;
use axloom_core::plan::Pattern;
use axloom_core::{AxisSharding, Held, Layout, MeshAxes, MeshShape, ReduceOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::rc::Rc;

const SAMPLES: usize = 12;

/// Its cuts are in the order of the tensor's sorted axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LayoutId(u32);

/// A cut, as the sampled devices have it.
pub struct Spans {
    pub blocks: Vec<Range<u64>>,
    held: Vec<Held>,
    pub longest: u64,
}

struct Interned {
    layout: Layout,
    spans: SmallVec<[Rc<Spans>; 4]>,
    /// The layouts to try a reduce-scatter into, once they are asked for.
    scattered: Option<Rc<[LayoutId]>>,
}

#[derive(Default)]
pub struct Layouts {
    pub mesh: MeshShape,
    pub target: Target,
    /// The price of holding a byte.
    pub memory_weight: f64,
    samples: Vec<usize>,
    shardings: FxHashMap<AxisSharding, (AxisSharding, Rc<Spans>)>,
    ids: FxHashMap<Layout, LayoutId>,
    entries: Vec<Interned>,
    direct: FxHashMap<(LayoutId, LayoutId, usize), f64>,
}

impl Layouts {
    pub fn new(mesh: &MeshShape, target: &Target, memory_weight: f64) -> Layouts {
        let devices = mesh.devices();
        // The two ends, and others spread by the golden ratio so that they share no coordinate.
        let spread =
            (1..SAMPLES - 1).map(|k| ((k as f64 * 0.618_034).fract() * devices as f64) as _);
        let samples = match devices <= SAMPLES {
            true => (0..devices).collect(),
            false => spread.chain([0, devices - 1]).collect(),
        };
        let (mesh, target) = (mesh.clone(), target.clone());
        let (shardings, ids, entries, direct) = Default::default();
        Layouts { mesh, target, memory_weight, samples, shardings, ids, entries, direct }
    }

    /// The same blocks, by the plain block rule if that gives them.
    pub fn canonical(&mut self, sharding: AxisSharding) -> (AxisSharding, Rc<Spans>) {
        let (mesh, samples) = (&self.mesh, &self.samples);
        let entry = self.shardings.entry(sharding).or_insert_with_key(|sharding| {
            let plain = AxisSharding { bounds: None, ..sharding.clone() };
            let count = mesh.extent(&sharding.mesh);
            let same = |index| sharding.edge(index, count) == plain.edge(index, count);
            let sharding = if sharding.bounds.is_none() || (1..count).all(same) {
                plain
            } else {
                sharding.clone()
            };
            let blocks = samples.iter().map(|&device| sharding.block(mesh, device)).collect();
            let held: Vec<Held> =
                samples.iter().map(|&device| sharding.held(mesh, device)).collect();
            let even = sharding.size.div_ceil(count as u64);
            let longest = held.iter().map(|held| held.len).fold(even, u64::max);
            (sharding, Rc::new(Spans { blocks, held, longest }))
        });
        entry.clone()
    }

    pub fn intern(&mut self, mut layout: Layout) -> LayoutId {
        let mut spans = SmallVec::new();
        for sharding in &mut layout.shardings {
            let (canonical, sampled) = self.canonical(sharding.clone());
            *sharding = canonical;
            spans.push(sampled);
        }
        *self.ids.entry(layout).or_insert_with_key(|layout| {
            self.entries.push(Interned { layout: layout.clone(), spans, scattered: None });
            LayoutId(self.entries.len() as u32 - 1)
        })
    }

    pub fn get(&self, id: LayoutId) -> &Layout {
        &self.entries[id.0 as usize].layout
    }

    pub fn spans(&self, id: LayoutId) -> &[Rc<Spans>] {
        &self.entries[id.0 as usize].spans
    }

    pub fn sample_count(&self) -> usize {
        self.samples.len()
    }

    /// On the fullest device.
    pub fn elements(&self, id: LayoutId) -> f64 {
        self.spans(id).iter().map(|spans| spans.longest as f64).product()
    }

    /// The same blocks, finished and without halos.
    pub fn plain(&mut self, id: LayoutId) -> LayoutId {
        let shardings = self
            .get(id)
            .shardings
            .iter()
            .map(|sharding| AxisSharding { halo: None, ..sharding.clone() })
            .collect();
        self.intern(Layout { shardings, partial: None })
    }

    /// The time to receive `bytes` over some mesh axes.
    pub fn transfer(&self, axes: &[u8], bytes: f64) -> f64 {
        self.target.transfer(&self.mesh, axes, bytes)
    }

    /// The mesh axes along which a direct move takes data from other devices.
    pub fn crossed_axes(&self, from: LayoutId, to: LayoutId) -> MeshAxes {
        if from == to {
            return MeshAxes::new();
        }
        let (from, to) = (self.get(from), self.get(to));
        let mut axes = from.partial.as_ref().map(|parts| parts.mesh.clone()).unwrap_or_default();
        for (from, to) in from.shardings.iter().zip(&to.shardings) {
            let nested = from.bounds == to.bounds
                && from.halo.is_none()
                && (to.halo.is_none() || from.is_whole());
            let common = from.mesh.iter().zip(&to.mesh).take_while(|(own, new)| own == new);
            axes.extend_from_slice(&from.mesh[if nested { common.count() } else { 0 }..]);
        }
        axes.sort();
        axes
    }

    /// The collective that a direct move amounts to; `None` if it stays on each device.
    pub fn pattern(&self, from: LayoutId, to: LayoutId) -> Option<Pattern> {
        let crossed = self.crossed_axes(from, to);
        let (from, to) = (self.get(from), self.get(to));
        let has_halo =
            |layout: &Layout| layout.shardings.iter().any(|sharding| sharding.halo.is_some());
        let splits = |axis: &u8| to.shardings.iter().any(|sharding| sharding.mesh.contains(axis));
        let mut shardings = from.shardings.iter().zip(&to.shardings);
        Some(match &from.partial {
            _ if crossed.is_empty() || to.partial.is_some() => return None,
            Some(_) if has_halo(from) => Pattern::HaloReduce,
            Some(parts) if parts.mesh.iter().all(splits) => Pattern::ReduceScatter,
            Some(_) => Pattern::AllReduce,
            None if has_halo(to) => Pattern::Halo,
            None if !crossed.iter().all(splits) => Pattern::AllGather,
            None if shardings
                .all(|(a, b)| self.mesh.extent(&a.mesh) == self.mesh.extent(&b.mesh)) =>
            {
                Pattern::Permute
            }
            None => Pattern::AllToAll,
        })
    }

    /// The time of one step between two layouts of elements of `bytes`; infinite if there is none.
    pub fn direct(&mut self, from: LayoutId, to: LayoutId, bytes: usize) -> f64 {
        if from == to {
            return 0.0;
        }
        if let Some(&known) = self.direct.get(&(from, to, bytes)) {
            return known;
        }
        let is_possible = match (&self.get(from).partial, &self.get(to).partial) {
            (Some(_), None) => true,
            (None, None) => self.get(from).shardings.iter().all(|sharding| sharding.halo.is_none()),
            (_, Some(parts)) => parts.reduce_op == ReduceOp::Sum && self.plain(to) == from,
        };
        let seconds = if is_possible { self.price(from, to, bytes as f64) } else { f64::INFINITY };
        self.direct.insert((from, to, bytes), seconds);
        seconds
    }

    fn price(&self, from: LayoutId, to: LayoutId, bytes: f64) -> f64 {
        let source = self.get(from);
        let copies =
            source.partial.as_ref().map_or(1, |parts| self.mesh.extent(&parts.mesh)) as f64;
        let mut received = 0.0f64;
        for sample in 0..self.samples.len() {
            let (mut needed, mut own) = (copies, 1.0);
            for ((from, to), sharding) in
                self.spans(from).iter().zip(self.spans(to)).zip(&source.shardings)
            {
                let (block, wanted) = (&from.blocks[sample], to.held[sample]);
                // Neighbours hold about as much of this block in their halos as it does of theirs.
                let spread = from.held[sample].len.max(1) as f64;
                needed *= wanted.len as f64 * spread / (block.end - block.start).max(1) as f64;
                own *= overlap(wanted, block, sharding.size) as f64;
            }
            received = received.max(needed - own);
        }
        let crossed = self.crossed_axes(from, to);
        let moving = if self.get(to).partial.is_some() { &[] } else { &crossed[..] };
        let held = self.elements(to) * bytes;
        let copying = self.target.launch_seconds
            + held * ((copies + 1.0) * self.target.byte_seconds + self.memory_weight);
        copying + self.transfer(moving, received * bytes)
    }

    /// The layouts worth stopping at on the way from `from` to a finished value.
    pub fn scattered(&mut self, from: LayoutId) -> Rc<[LayoutId]> {
        if let Some(known) = &self.entries[from.0 as usize].scattered {
            return known.clone();
        }
        let mut stops = Vec::new();
        if let Some(parts) = self.get(from).partial.clone() {
            let plain = self.plain(from);
            let mut spread = self.get(plain).clone();
            for axis in 0..spread.shardings.len() {
                let mut along_one = self.get(plain).clone();
                along_one.shardings[axis].mesh.extend_from_slice(&parts.mesh);
                stops.push(self.intern(along_one));
            }
            for &mesh_axis in &parts.mesh {
                let block = |sharding: &&mut AxisSharding| {
                    sharding.size / self.mesh.extent(&sharding.mesh) as u64
                };
                if let Some(longest) = spread.shardings.iter_mut().max_by_key(block) {
                    longest.mesh.push(mesh_axis);
                }
            }
            stops.push(self.intern(spread));
            stops.sort();
            stops.dedup();
        }
        self.entries[from.0 as usize].scattered.insert(stops.into()).clone()
    }

    /// The time of the quickest way between two layouts.
    pub fn distance(&mut self, from: LayoutId, to: LayoutId, bytes: usize) -> f64 {
        if from != to && self.get(to).partial.is_some() {
            let plain = self.plain(to);
            return self.distance(from, plain, bytes) + self.direct(plain, to, bytes);
        }
        let mut best = self.direct(from, to, bytes);
        for &stop in self.scattered(from).iter() {
            best = best.min(self.direct(from, stop, bytes) + self.direct(stop, to, bytes));
        }
        best
    }
}

/// The elements that `held`, on an axis of `size`, shares with `block`.
fn overlap(held: Held, block: &Range<u64>, size: u64) -> u64 {
    let shared = |start: u64, end: u64| end.min(block.end).saturating_sub(start.max(block.start));
    let end = held.origin + held.len;
    shared(held.origin, end) + shared(0, end.saturating_sub(size))
}
