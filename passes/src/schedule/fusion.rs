//! Decides which values reach memory. Every other one is computed inside the kernels that use it.

use crate::order::{MANY_READS, through};
use crate::placed::{Block, Kind, Node, Placed};
use crate::walk::{self, PerValue};
use crate::{cost, window};
use axloom_core::{AxisSharding, Elementwise};
use axloom_ir::{Axis, Library, Op, Reindex, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

/// How many copies of a kernel's body its unrolled axes may make.
pub const MOST_UNROLLED: u64 = 32;
/// How many places may compute one value, and how long a chain one kernel may hold. They bound the
/// size of the code, and the stack that builds it.
const MOST_READERS: usize = 12;
const LONGEST_CHAIN: u32 = 96;
/// A shared value that takes more operations than this is expected to be stored.
const CHEAP_WORK: f64 = 16.0;
/// A gather is sparse if its table has this many elements for each that it reads.
pub const SPARSE: f64 = 64.0;

pub struct Fusion<'p> {
    pub definitions: PerValue<Option<&'p Node>>,
    pub is_stored: PerValue<bool>,
    /// Whether just one place in one kernel computes it.
    pub is_computed_once: PerValue<bool>,
    pub uses: PerValue<u32>,
}

/// One place in one kernel that needs a value.
#[derive(Clone, PartialEq)]
struct Reader {
    root: Value,
    block: usize,
    /// The kernel's iterations.
    points: f64,
    /// Tells apart the slices through which the kernel gets here.
    path: u64,
    /// Whether the kernel's box must not be cut where a window wraps.
    in_order: bool,
}

#[derive(Clone, Default)]
struct Demand {
    readers: SmallVec<[Reader; 1]>,
    /// The most nodes between it and a kernel's root.
    chain: u32,
    /// Whether a library reads it, which takes any strides but computes nothing.
    as_view: bool,
}

/// What it takes to compute all of a value from stored ones.
#[derive(Clone, Copy, Default)]
struct Recomputation {
    operations: f64,
    bytes: f64,
}

/// The sizes of the longer axes that are best unrolled too, since the program picks most of their positions
/// one by one, or chooses by them as a stack does.
pub fn component_sizes(placed: &Placed) -> Vec<u64> {
    let mut positions = BTreeMap::<u64, BTreeSet<i128>>::new();
    let mut simple = FxHashMap::default();
    for node in placed.body.all_nodes() {
        let Kind::Op(op) = &node.kind else { continue };
        simple.insert(node.outputs[0], op);
        match (op, &Vec::from_iter(node.inputs.iter().map(|input| simple.get(input)))[..]) {
            (Op::Window(reads), _) => {
                for read in reads.iter().filter(|read| read.size.is_none()) {
                    let size = placed.ty(node.inputs[0]).shape.size(&read.axis).unwrap_or(0);
                    positions.entry(size).or_default().insert(read.start.into());
                }
            }
            (
                Op::Map(Elementwise::Eq | Elementwise::Lt),
                [Some(Op::Iota { size, .. }), Some(Op::Const(position))],
            ) => {
                positions.entry(*size).or_default().extend(position.as_int());
            }
            _ => {}
        }
    }
    let is_component = |(&size, picked): (&u64, &BTreeSet<i128>)| {
        (size > cost::SHORT_AXIS && size <= MOST_UNROLLED && picked.len() as u64 + 1 >= size)
            .then_some(size)
    };
    positions.iter().filter_map(is_component).collect()
}

impl Placed {
    pub fn is_short(&self, sharding: &AxisSharding) -> bool {
        sharding.is_whole()
            && ((1..=cost::SHORT_AXIS).contains(&sharding.size)
                || self.components.contains(&sharding.size))
    }

    fn work(&self, node: &Node, op: &Op) -> u32 {
        let output = node.outputs[0];
        if self.strided.contains_key(&output) { 0 } else { cost::work(op, self.ty(output).dtype) }
    }

    /// The elements along an axis on the fullest device, near enough.
    pub fn extent(&self, sharding: &AxisSharding) -> u64 {
        sharding.size.div_ceil(self.mesh.extent(&sharding.mesh) as u64)
    }

    /// The readings of a window that look into other devices' blocks.
    pub fn remote_reads<'r>(&self, node: &Node, reads: &'r [Reindex]) -> Vec<&'r Reindex> {
        let stays = |read: &Reindex| {
            let to = read.size.map(|_| self.sharding(node.outputs[0], &read.axis));
            let from = self.sharding(node.inputs[0], &read.axis);
            to.as_ref().is_none_or(|to| to.halo.is_none())
                && window::stays_on_device(read, &from, to.as_ref(), &self.mesh)
        };
        reads.iter().filter(|read| !stays(read)).collect()
    }

    /// Whether a node is a window that wraps, pads or leaves the device, and so has to load.
    pub fn reaches(&self, node: &Node) -> bool {
        let Kind::Op(Op::Window(reads)) = &node.kind else { return false };
        !window::all_inside(reads, &self.ty(node.inputs[0]).shape)
            || !self.remote_reads(node, reads).is_empty()
    }

    pub fn library_call<'n>(&self, node: &'n Node) -> Option<&'n Library> {
        let Kind::Op(op) = &node.kind else { return None };
        walk::library_call(op, &self.input_types(node))
    }

    /// Whether a node's output is a strided view of its input.
    fn is_view(&self, node: &Node) -> bool {
        match &node.kind {
            Kind::Op(Op::Rename(_) | Op::Shard(_)) => true,
            Kind::Op(Op::Window(reads)) => reads.iter().all(|r| r.step > 0) && !self.reaches(node),
            Kind::Op(Op::Gather(_)) => {
                let output = node.outputs[0];
                self.target.product_views
                    && (self.ty(output).dtype.is_float() || self.ty(output).dtype.is_narrow())
                    && self.strided.contains_key(&output)
            }
            _ => false,
        }
    }

    /// Whether an element of a node's output is a short expression of its inputs' elements.
    fn is_pointwise(&self, node: &Node) -> bool {
        let Kind::Op(op) = &node.kind else { return false };
        match op {
            _ if self.library_call(node).is_some() => false,
            _ if let Some(axes) = op.reduced_axes() => {
                let domain = self.domain_shape(node);
                let sharding =
                    |axis: &Axis| &node.domain[domain.position(axis).unwrap_or_default()];
                let terms =
                    axes.iter().map(|axis| sharding(axis).size).fold(1, u64::saturating_mul);
                let all_short = axes.iter().all(|axis| self.is_short(sharding(axis)));
                all_short && terms <= MOST_UNROLLED
            }
            Op::Merge { .. } | Op::Scan { .. } | Op::Scatter { .. } => false,
            Op::Loop(_) | Op::Branch => false,
            _ => true,
        }
    }

    fn elements(&self, shardings: &[AxisSharding]) -> f64 {
        shardings.iter().map(|sharding| self.extent(sharding) as f64).product()
    }

    /// The iterations of a kernel over some axes, once the short ones are unrolled.
    fn points(&self, shardings: &[AxisSharding]) -> f64 {
        shardings
            .iter()
            .filter(|sharding| !self.is_short(sharding))
            .map(|sharding| self.extent(sharding) as f64)
            .product()
    }
}

struct Planner<'p> {
    placed: &'p Placed,
    fusion: Fusion<'p>,
    demands: PerValue<Demand>,
    recomputations: PerValue<Recomputation>,
    is_scattered_into: PerValue<bool>,
    blocks: usize,
}

impl<'p> Fusion<'p> {
    pub fn new(placed: &'p Placed) -> Fusion<'p> {
        let count = placed.tensors.len();
        let (definitions, is_stored) = (PerValue::new(count, None), PerValue::new(count, false));
        let is_computed_once = PerValue::new(count, false);
        let mut planner = Planner {
            placed,
            fusion: Fusion { definitions, is_stored, is_computed_once, uses: placed.use_counts() },
            demands: PerValue::new(count, Demand::default()),
            recomputations: PerValue::new(count, Recomputation::default()),
            is_scattered_into: PerValue::new(count, false),
            blocks: 0,
        };
        placed.body.all_nodes().into_iter().for_each(|node| planner.estimate(node));
        planner.block(&placed.body);
        planner.fusion
    }
}

impl<'p> Planner<'p> {
    fn stored_bytes(&self, value: Value) -> f64 {
        let tensor = self.placed.tensor(value);
        let elements = tensor
            .placement
            .as_ref()
            .map_or(0.0, |placement| self.placed.elements(&placement.layout.shardings));
        elements * tensor.ty.dtype.bytes() as f64
    }

    fn estimate(&mut self, node: &'p Node) {
        let (placed, output) = (self.placed, node.outputs[0]);
        self.fusion.definitions[output] = Some(node);
        let Kind::Op(op) = &node.kind else { return };
        if matches!(op, Op::Scatter { .. }) {
            self.is_scattered_into[node.inputs[0]] = true;
        }
        if !placed.is_pointwise(node) {
            return;
        }
        let elements = placed.elements(&node.domain);
        let work = f64::from(placed.work(node, op));
        let mut cost = Recomputation { operations: elements * work, bytes: 0.0 };
        for (k, &input) in node.inputs.iter().enumerate() {
            let (own, bytes) = (self.recomputations[input], self.stored_bytes(input));
            let per_element = own.operations * placed.ty(input).dtype.bytes() as f64 / bytes;
            let is_loaded = self.loads(node, k)
                || self.fusion.definitions[input].is_none_or(|node| !placed.is_pointwise(node))
                || (self.fusion.uses[input] > 1 && per_element > CHEAP_WORK);
            let own = if is_loaded { Recomputation { operations: 0.0, bytes } } else { own };
            // A slice needs only its share of what lies before it.
            let is_slice = matches!(op, Op::Window(_) | Op::Gather(_)) && k == 0;
            let share = if is_slice { (self.stored_bytes(output) / bytes).min(1.0) } else { 1.0 };
            if !node.inputs[..k].contains(&input) {
                cost.operations += share * own.operations;
                cost.bytes += share * own.bytes;
            }
        }
        self.recomputations[output] = cost;
    }

    /// Whether input `k` has to be in memory.
    fn loads(&self, node: &Node, k: usize) -> bool {
        match &node.kind {
            Kind::Generate => false,
            Kind::Move(_) | Kind::Transform(_) | Kind::Grouped { .. } => true,
            // One view serves for a reshape that takes several splits.
            Kind::Op(Op::Split { .. }) => !self.fusion.definitions[node.inputs[k]]
                .is_some_and(|before| matches!(before.kind, Kind::Op(Op::Split { .. }))),
            Kind::Op(Op::Window(_)) => self.placed.reaches(node),
            Kind::Op(op) => walk::reads_memory(op, &self.placed.input_types(node), k),
        }
    }

    fn store(&mut self, value: Value) {
        self.fusion.is_stored[value] = self.placed.tensor(value).placement.is_some();
    }

    fn block(&mut self, block: &'p Block) {
        self.blocks += 1;
        let id = self.blocks;
        block.params.iter().chain(&block.results).for_each(|&value| self.store(value));
        for node in block.nodes.iter().rev() {
            node.blocks.iter().for_each(|inner| self.block(inner));
            if self.placed.tensor(node.outputs[0]).placement.is_some() {
                self.node(node, id);
            }
        }
    }

    fn node(&mut self, node: &'p Node, block: usize) {
        let (placed, output) = (self.placed, node.outputs[0]);
        let mut demand = std::mem::take(&mut self.demands[output]);
        let is_unused = self.fusion.uses[output] == 0 && !self.fusion.is_stored[output];
        if is_unused && matches!(node.kind, Kind::Op(Op::Gather(_) | Op::Window(_) | Op::Map(_))) {
            return;
        }
        if self.fusion.is_stored[output] || self.must_store(node, &demand, block) {
            node.outputs.iter().for_each(|&output| self.store(output));
            let in_order = node.runs_in_order();
            let points = placed.points(&node.domain);
            let reader = Reader { root: output, block, points, path: 0, in_order };
            demand = Demand { readers: [reader].into(), ..Demand::default() };
        }
        self.fusion.is_computed_once[output] = demand.readers.len() == 1;
        if let Kind::Op(Op::Window(reads)) = &node.kind {
            let reread =
                |reader: &mut Reader| reader.path = FxBuildHasher.hash_one((reader.path, reads));
            demand.readers.iter_mut().for_each(reread);
        }
        for (k, &input) in node.inputs.iter().enumerate() {
            if k > 0 && placed.strided.contains_key(&output) {
                continue;
            } else if matches!(
                placed.library_call(node),
                Some(Library::Ragged(_) | Library::Output(_))
            ) {
                self.store(input);
            } else if placed.library_call(node).is_some()
                || (matches!(node.kind, Kind::Grouped { .. }) && k != 1)
            {
                self.demands[input].as_view = true;
            } else if self.loads(node, k) {
                self.store(input);
            } else {
                let own = &mut self.demands[input];
                own.chain = own.chain.max(demand.chain + 1);
                own.as_view |= demand.as_view;
                for reader in &demand.readers {
                    if own.readers.len() <= MOST_READERS && !own.readers.contains(reader) {
                        own.readers.push(reader.clone());
                    }
                }
            }
        }
    }

    fn must_store(&self, node: &Node, demand: &Demand, block: usize) -> bool {
        let (placed, output, readers) = (self.placed, node.outputs[0], &demand.readers);
        let Kind::Op(op) = &node.kind else { return true };
        // What is made of positions and constants has no memory to view.
        let is_view = placed.is_view(node) && placed.tensor(node.inputs[0]).placement.is_some();
        if !placed.is_pointwise(node) || (demand.as_view && !is_view) {
            return true;
        }
        if demand.chain >= LONGEST_CHAIN {
            return true;
        }
        // Reading narrow numbers again is cheaper than reading a wide copy, even in a loop.
        if node.inputs.first().is_some_and(|&it| walk::widens(op, placed.ty(it).dtype)) {
            return false;
        }
        let is_elsewhere = readers.iter().any(|reader| reader.block != block);
        if placed.reaches(node) {
            return is_elsewhere || readers.iter().any(|reader| reader.in_order);
        }
        // The order that suits a much-read value would be lost if its readers went back to its input.
        let own = &placed.placement(output).order;
        let is_reordered = |&input: &Value| {
            let from =
                placed.tensor(input).placement.as_ref().map(|it| through(op, &it.order, true));
            from.is_some_and(|from| from.len() == own.len() && from.last() != own.last())
        };
        if self.evaluations(output, readers) >= MANY_READS && node.inputs.iter().any(is_reordered) {
            return true;
        }
        if placed.work(node, op) == 0 {
            return false;
        }
        // Reading a table inside the kernel that writes it would force a copy of the table.
        let reads_target = matches!(op, Op::Gather(_))
            && self.is_scattered_into[node.inputs[0]]
            && self.stored_bytes(output) < self.stored_bytes(node.inputs[0]);
        let shardings = &placed.placement(output).layout.shardings;
        let copies = shardings
            .iter()
            .filter(|sharding| placed.is_short(sharding))
            .map(|sharding| sharding.size)
            .product::<u64>();
        let is_bulky = op.reduced_axes().is_some() && copies > MOST_UNROLLED;
        // A few picks from a large intermediate are best made while its tiles are at hand.
        let is_sparse = matches!(op, Op::Gather(_))
            && self.fusion.definitions[node.inputs[0]].is_some()
            && placed.ty(output).shape.rank() > 0
            && self.stored_bytes(node.inputs[0])
                > (placed.target.cache_bytes as f64).max(SPARSE * self.stored_bytes(output));
        if is_elsewhere || reads_target || is_sparse || is_bulky || readers.len() > MOST_READERS {
            return true;
        }
        self.is_cheaper_stored(output, readers)
    }

    /// How often the readers would compute each element.
    fn evaluations(&self, value: Value, readers: &[Reader]) -> f64 {
        let shardings = &self.placed.placement(value).layout.shardings;
        let own_points = self.placed.points(shardings);
        // A kernel computes what doesn't depend on its loops only once.
        let times =
            |reader: &Reader| if own_points <= 1.0 { 1.0 } else { reader.points / own_points };
        readers.iter().map(times).sum()
    }

    fn is_cheaper_stored(&self, value: Value, readers: &[Reader]) -> bool {
        let shardings = &self.placed.placement(value).layout.shardings;
        let evaluations = self.evaluations(value, readers);
        let mut roots: SmallVec<[Value; 4]> = readers.iter().map(|reader| reader.root).collect();
        roots.sort();
        roots.dedup();
        let (cost, kernels) = (self.recomputations[value], roots.len() as f64);
        let again = (evaluations - 1.0) * cost.operations * self.placed.target.operation_seconds
            + (kernels.min(evaluations) - 1.0).max(0.0)
                * cost.bytes
                * self.placed.target.byte_seconds;
        // Code that is repeated costs time to compile, however few elements it runs on.
        let is_long = cost.operations > 4.0 * CHEAP_WORK * self.placed.elements(shardings);
        let storing = self.placed.target.launch_seconds
            + (1.0 + kernels) * self.stored_bytes(value) * self.placed.target.byte_seconds;
        again > storing || (is_long && kernels > 1.0)
    }
}
