//! Finds the gathers that need not be done: those whose indices are strides, and those that pick a factor.
//! Nor need the casts of a product's narrow factors.

use crate::placed::{Block, Kind, Node, Placed};
use crate::ranges::{Affine, Range};
use crate::walk::{self, LEAST_ROWS, PerValue};
use axloom_core::{AxisSharding, DType, Elementwise, ScatterOp};
use axloom_ir::library::Product;
use axloom_ir::{Axis, Library, Op, Value};
use rustc_hash::FxHashMap;

pub fn find_views(placed: &mut Placed) {
    narrow_factors(placed);
    placed.strided = strided_gathers(placed);
    let (nodes, uses) = (placed.body.all_nodes(), placed.use_counts());
    let definitions = FxHashMap::from_iter(nodes.iter().map(|&node| (node.outputs[0], node)));
    let changed = nodes.iter().filter_map(|node| {
        let padding = || {
            padded_into_halo(
                placed,
                definitions.get(node.inputs.first()?).filter(|it| uses[it.outputs[0]] == 1)?,
                node,
            )
        };
        Some((
            node.outputs[0],
            with_views(placed, &definitions, node)
                .or_else(|| grouped_sum(placed, &definitions, node))
                .or_else(padding)?,
        ))
    });
    let mut changed = FxHashMap::from_iter(changed);
    replace(&mut placed.body, &mut changed);
}

/// Lets each matrix product read narrow factors where they lie, in place of their casts to `f32`.
fn narrow_factors(placed: &mut Placed) {
    let nodes = placed.body.all_nodes();
    let definitions = FxHashMap::from_iter(nodes.iter().map(|&node| (node.outputs[0], node)));
    let narrow = |wide: Value| {
        let cast = untransposed(placed, &definitions, wide)?;
        let (Kind::Op(op), &[source]) = (&cast.kind, &cast.inputs[..]) else { return None };
        (walk::widens(op, placed.ty(source).dtype) && is_finished(placed, source)).then_some(source)
    };
    let changed = nodes.iter().filter_map(|&node| {
        let Library::Product(product) = placed.library_call(node)? else { return None };
        (placed.ty(node.outputs[0]).dtype == DType::F32).then_some(())?;
        let kind =
            Kind::Op(Op::Library(Library::Product(Product { widens: true, ..product.clone() })));
        let inputs = [0, 1].map(|k| narrow(node.inputs[k]).unwrap_or(node.inputs[k]));
        let dtypes = inputs.map(|it| placed.ty(it).dtype);
        let fits = placed.target.mixed_products || (dtypes[0] == dtypes[1] && dtypes[0].is_half());
        (fits && inputs[..] != node.inputs[..])
            .then(|| (node.outputs[0], Node { kind, inputs: inputs[..].into(), ..node.clone() }))
    });
    let mut changed = FxHashMap::from_iter(changed);
    if !changed.is_empty() {
        replace(&mut placed.body, &mut changed);
    }
}

/// A padding that fills its halo itself, in place of a move that would copy it and send its zeros too.
fn padded_into_halo(placed: &Placed, window: &Node, moved: &Node) -> Option<Node> {
    let (Kind::Op(Op::Window(reads)), Kind::Move(Some(_))) = (&window.kind, &moved.kind) else {
        return None;
    };
    let (from, to) = (
        &placed.tensor(window.outputs[0]).placement.as_ref()?.layout,
        &placed.placement(moved.outputs[0]).layout,
    );
    let axes =
        placed.ty(moved.outputs[0]).shape.names().zip(from.shardings.iter().zip(&to.shardings));
    let fits = |(axis, (from, to)): (&Axis, (&AxisSharding, &AxisSharding))| match to.halo {
        Some(halo) => {
            !halo.wrap
                && from.mesh == to.mesh
                && reads.iter().any(|read| read.axis == *axis && read.step == 1)
        }
        None => from == to,
    };
    let is_plain = from.partial.is_none() && to.partial.is_none() && placed.reaches(window);
    let has_halo = to.shardings.iter().any(|sharding| sharding.halo.is_some());
    (is_plain && has_halo && axes.into_iter().all(fits)).then(|| Node {
        outputs: moved.outputs.clone(),
        domain: to.shardings.clone(),
        ..window.clone()
    })
}

fn replace(block: &mut Block, changed: &mut FxHashMap<Value, Node>) {
    for node in &mut block.nodes {
        node.blocks.iter_mut().for_each(|inner| replace(inner, changed));
        if let Some(new) = changed.remove(&node.outputs[0]) {
            *node = new;
        }
    }
    // A gather that nothing uses is never computed, but a move would be.
    let mut used = block.results.clone();
    let mut kept = Vec::new();
    let inner = block.all_nodes().into_iter().flat_map(|node| {
        node.inputs.iter().chain(node.blocks.iter().flat_map(|block| &block.results))
    });
    used.extend(inner);
    used.sort_unstable();
    for node in std::mem::take(&mut block.nodes) {
        if !matches!(node.kind, Kind::Move(None)) || used.binary_search(&node.outputs[0]).is_ok() {
            kept.push(node);
        }
    }
    block.nodes = kept;
}

/// The gathers whose indices are sums of multiples of positions, within what each device holds.
fn strided_gathers(placed: &Placed) -> FxHashMap<Value, Vec<Affine>> {
    let (mut ranges, mut found) = (PerValue::new(placed.tensors.len(), None), FxHashMap::default());
    for node in placed.body.all_nodes() {
        let (Kind::Op(op), output) = (&node.kind, node.outputs[0]) else { continue };
        let known = Vec::from_iter(node.inputs.iter().map(|&input| ranges[input].as_ref()));
        if let Op::Gather(axes) = op {
            let index = |(axis, range): (&Axis, &Option<&Range>)| {
                range.and_then(Range::as_affine).filter(|index| is_held(placed, node, axis, index))
            };
            let indices = axes.iter().zip(&known[1..]).map(index).collect::<Option<Vec<_>>>();
            found.extend(indices.map(|indices| (output, indices)));
        } else if placed.tensor(output).placement.is_none()
            && !matches!(op, Op::Check(_))
            && known.iter().all(Option::is_some)
        {
            ranges[output] = Range::of(op, &known, &placed.input_types(node), placed.ty(output));
        }
    }
    found
}

fn is_held(placed: &Placed, gather: &Node, axis: &Axis, index: &Affine) -> bool {
    let (table, mesh) = (placed.sharding(gather.inputs[0], axis), &placed.mesh);
    let output = gather.outputs[0];
    let along = Vec::from_iter(
        index.terms.iter().map(|(axis, factor)| (placed.sharding(output, axis), *factor)),
    );
    let is_plain = along.iter().all(|it| it.0.halo.is_none())
        && placed.placement(output).layout.partial.is_none();
    let is_split = !table.is_whole() || along.iter().any(|it| !it.0.is_whole());
    let holds = |device| {
        let (mut least, mut most) = (i128::from(index.offset), i128::from(index.offset));
        for (sharding, factor) in &along {
            let block = sharding.block(mesh, device);
            if block.is_empty() {
                return true;
            }
            let ends =
                [block.start, block.end - 1].map(|end| i128::from(end) * i128::from(*factor));
            (least, most) = (least + ends[0].min(ends[1]), most + ends[0].max(ends[1]));
        }
        let held = table.held(mesh, device);
        i128::from(held.origin) <= least
            && most < i128::from((held.origin + held.len).min(table.size))
    };
    is_plain && (0..if is_split { mesh.devices() } else { 1 }).all(holds)
}

/// The node that gives a value, before any transposed copies. A routine takes any strides, so it has no use for those.
fn untransposed<'n>(
    placed: &Placed,
    definitions: &FxHashMap<Value, &'n Node>,
    value: Value,
) -> Option<&'n Node> {
    let node = *definitions.get(&value)?;
    let layout = |value| placed.tensor(value).placement.as_ref().map(|it| &it.layout);
    match node.kind {
        Kind::Move(None) if layout(node.inputs[0]) == layout(value) => {
            untransposed(placed, definitions, node.inputs[0])
        }
        _ => Some(node),
    }
}

fn is_finished(placed: &Placed, value: Value) -> bool {
    placed.tensor(value).placement.as_ref().is_some_and(|it| it.layout.partial.is_none())
}

/// A scatter of outer products, as one product for each matrix that its indices pick.
fn grouped_sum(
    placed: &Placed,
    definitions: &FxHashMap<Value, &Node>,
    node: &Node,
) -> Option<Node> {
    let (Kind::Op(Op::Scatter { axes, scatter_op: ScatterOp::Add }), &[table, index, update]) =
        (&node.kind, &node.inputs[..])
    else {
        return None;
    };
    let product = untransposed(placed, definitions, update)?;
    let (Kind::Op(Op::Map(Elementwise::Mul)), &[left, right]) =
        (&product.kind, &product.inputs[..])
    else {
        return None;
    };
    let fits = placed.target.product_views
        && walk::adds_outer_products(&axes[0], [table, index, left, right].map(|it| placed.ty(it)))
        && [index, left, right].into_iter().all(|it| is_finished(placed, it))
        && placed
            .placement(table)
            .layout
            .shardings
            .iter()
            .chain(&node.domain)
            .all(|it| it.halo.is_none());
    let kind =
        Kind::Grouped { axis: axes[0].clone(), domain: placed.domain_shape(node), adds: true };
    fits.then(|| Node { kind, inputs: [left, table, index, right][..].into(), ..node.clone() })
}

/// A real product that reads its gathered factors from their tables.
fn with_views(placed: &Placed, definitions: &FxHashMap<Value, &Node>, node: &Node) -> Option<Node> {
    let Kind::Op(op) = &node.kind else { return None };
    let summed = op
        .as_product()
        .filter(|_| placed.target.product_views && placed.ty(node.outputs[0]).dtype.is_float())?;
    let gather = |value: Value| {
        let before = untransposed(placed, definitions, value)?;
        if let Kind::Op(Op::Gather(axes)) = &before.kind { Some((before, axes)) } else { None }
    };
    let mut changed = node.clone();
    let is_call = placed.library_call(node).is_some();
    for input in changed.inputs.iter_mut().filter(|_| is_call) {
        let source = gather(*input).map(|it| it.0.outputs[0]);
        *input = source.filter(|source| placed.strided.contains_key(source)).unwrap_or(*input);
    }
    let domain = placed.domain_shape(node);
    let grouped = |side: usize| {
        let ((gather, axes), rows) = (gather(node.inputs[side])?, changed.inputs[1 - side]);
        let ([table, index], [axis]) = (&gather.inputs[..], &axes[..]) else { return None };
        let [left, right, picks] = [rows, *table, *index].map(|value| &placed.ty(value).shape);
        let in_table = |own: &Axis| right.has(own) && own != axis;
        let size = |keep: &dyn Fn(&Axis) -> bool| {
            domain
                .axes()
                .iter()
                .filter(|it| keep(&it.0))
                .fold(1u64, |size, it| size.saturating_mul(it.1))
        };
        let (depth, columns) =
            (size(&|it| summed.contains(it)), size(&|it| in_table(it) && !left.has(it)));
        let is_worthwhile = match picks.rank() {
            0 => is_call,
            _ => {
                walk::is_matrix([depth, columns])
                    && size(&|it| !in_table(it)) / LEAST_ROWS >= right.size(axis)?
            }
        };
        let fits =
            [rows, *table, *index, gather.outputs[0]].into_iter().all(|it| is_finished(placed, it))
                && placed.sharding(*table, axis).halo.is_none()
                && !placed.strided.contains_key(&gather.outputs[0])
                && node.domain.iter().all(|sharding| sharding.halo.is_none())
                && summed.iter().all(|it| left.has(it) && in_table(it))
                && picks.names().all(|it| !in_table(it));
        let kind = Kind::Grouped { axis: axis.clone(), domain: domain.clone(), adds: false };
        (fits && is_worthwhile).then(|| Node {
            kind,
            inputs: [rows, *table, *index].into(),
            ..node.clone()
        })
    };
    grouped(1)
        .or_else(|| grouped(0))
        .or_else(|| (changed.inputs != node.inputs).then(|| changed.clone()))
}
