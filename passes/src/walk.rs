//! Questions about the global IR that several passes ask.

use crate::window;
use axloom_core::{DType, Elementwise};
use axloom_ir::{Axis, Block, Function, Library, Node, Op, Shape, TensorType, TripCount, Value};
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// How often a loop whose length the data decide is taken to run.
pub const ASSUMED_ITERATIONS: f64 = 16.0;

/// Something for each value.
#[derive(Clone, Debug)]
pub struct PerValue<T>(Vec<T>);

impl<T: Clone> PerValue<T> {
    pub fn new(values: usize, fill: T) -> PerValue<T> {
        PerValue(vec![fill; values])
    }
}

impl<T> Index<Value> for PerValue<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.0[value.0 as usize]
    }
}

impl<T> IndexMut<Value> for PerValue<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.0 as usize]
    }
}

/// Every node, each before those in its blocks, with how often one call is expected to run it.
pub fn nodes(function: &Function) -> Vec<(&Node, f64)> {
    fn collect<'f>(block: &'f Block, runs: f64, found: &mut Vec<(&'f Node, f64)>) {
        for node in &block.nodes {
            found.push((node, runs));
            node.blocks.iter().for_each(|inner| collect(inner, inner_runs(node, runs), found));
        }
    }
    let mut found = Vec::new();
    collect(&function.body, 1.0, &mut found);
    found
}

/// How often the blocks of a node run, if it runs `runs` times.
pub fn inner_runs(node: &Node, runs: f64) -> f64 {
    let mut inner = node.blocks.iter().flat_map(|block| &block.nodes);
    let rounds = inner.find_map(|it| it.op.as_ragged()?.expected_rounds);
    // Costs further apart than this would lose the smaller one to rounding.
    (runs * rounds.map_or(trip_count(&node.op), |rounds| rounds as f64)).min(1e9)
}

/// How often one run of an op is expected to run its blocks.
pub fn trip_count(op: &Op) -> f64 {
    match *op {
        Op::Loop(TripCount::Fixed(trip_count)) => trip_count.max(1) as f64,
        Op::Loop(TripCount::While) => ASSUMED_ITERATIONS,
        Op::Loop(TripCount::Counted(tally)) => {
            tally.iterations.max(1) as f64 / tally.entries.max(1) as f64
        }
        _ => 1.0,
    }
}

/// The node that gives each value, unless it is a parameter.
pub fn definitions(function: &Function) -> PerValue<Option<&Node>> {
    let mut definitions = PerValue::new(function.values.len(), None);
    for (node, _) in nodes(function) {
        node.outputs.iter().for_each(|&output| definitions[output] = Some(node));
    }
    definitions
}

/// How many inputs and block results each value is.
pub fn use_counts(function: &Function) -> PerValue<u32> {
    let mut counts = PerValue::new(function.values.len(), 0);
    let inner = nodes(function).into_iter().flat_map(|(node, _)| {
        node.inputs.iter().chain(node.blocks.iter().flat_map(|block| &block.results))
    });
    inner.chain(&function.body.results).for_each(|&value| counts[value] += 1);
    counts
}

pub fn input_types<'f>(function: &'f Function, node: &Node) -> SmallVec<[&'f TensorType; 3]> {
    node.inputs.iter().map(|&input| function.ty(input)).collect()
}

/// The axes that an op loops over.
pub fn domain_shape(op: &Op, inputs: &[&TensorType], output: &TensorType) -> Shape {
    let joint = |types: &[&TensorType]| -> Shape {
        types.iter().flat_map(|ty| ty.shape.axes()).cloned().collect()
    };
    match op {
        Op::Reduce { .. } | Op::Merge { .. } => joint(inputs),
        Op::Library(_) => joint(&[inputs, &[output]].concat()),
        Op::Scatter { axes, .. } => {
            let passed = inputs[0].shape.axes().iter().filter(|(axis, _)| !axes.contains(axis));
            passed.chain(joint(&inputs[1..]).axes()).cloned().collect()
        }
        _ => output.shape.clone(),
    }
}

/// With fewer rows than this for each matrix that indices pick, a kernel is faster than a grouped product.
pub const LEAST_ROWS: u64 = 2;

/// Whether picked matrices with these sides are large enough for a grouped product.
pub fn is_matrix([rows, columns]: [u64; 2]) -> bool {
    rows.min(columns) >= 4 && rows.saturating_mul(columns) >= 256
}

/// Whether `table[axis = index] += left · right` is best done as a product for each matrix of the table.
pub fn adds_outer_products(axis: &Axis, [table, index, left, right]: [&TensorType; 4]) -> bool {
    let sides = || table.shape.axes().iter().filter(|it| it.0 != *axis);
    let side = |own: &TensorType, other: &TensorType| {
        sides()
            .filter(|it| own.shape.has(&it.0) && !other.shape.has(&it.0))
            .fold(1u64, |size, it| size.saturating_mul(it.1))
    };
    table.dtype.is_float()
        && sides().all(|(axis, _)| {
            !index.shape.has(axis) && (left.shape.has(axis) || right.shape.has(axis))
        })
        && is_matrix([side(left, right), side(right, left)])
        && Some(index.shape.elements() / LEAST_ROWS) >= table.shape.size(axis)
}

/// The dtype in which a scatter over a domain adds to a table. Global sizes decide, so that the accuracy is the same on every mesh.
pub fn sum_dtype(table: &TensorType, domain: &Shape) -> DType {
    /// With more terms than this for each element, two more passes over the table cost little.
    const NARROW_TERMS: u64 = 8;
    if domain.elements() > NARROW_TERMS * table.shape.elements() {
        table.dtype.widened()
    } else {
        table.dtype
    }
}

/// The member of the library whose routine runs an op, if a kernel doesn't.
pub fn library_call<'o>(op: &'o Op, inputs: &[&TensorType]) -> Option<&'o Library> {
    if let Op::Library(member) = op
        && member.is_worth_a_call(inputs)
    {
        Some(member)
    } else {
        None
    }
}

/// Whether an op casts a narrow number of this dtype to 32 bits or more.
pub fn widens(op: &Op, from: DType) -> bool {
    from.is_narrow() && matches!(op, Op::Map(Elementwise::Cast(to)) if to.bytes() >= 4)
}

pub fn is_matrix_product(op: &Op, inputs: &[&TensorType]) -> bool {
    matches!(library_call(op, inputs), Some(Library::Product(_)))
}

/// Whether an op reads input `k` from memory, rather than element by element in a kernel.
pub fn reads_memory(op: &Op, inputs: &[&TensorType], k: usize) -> bool {
    match op {
        Op::Loop(_) | Op::Branch => true,
        Op::Gather(_) | Op::Scatter { .. } => k == 0,
        Op::Window(reads) => !window::all_inside(reads, &inputs[0].shape),
        _ => library_call(op, inputs).is_some(),
    }
}
