//! Finds the gathers and scatters that can be routed, and what decides where each of their elements goes.

use super::Survey;
use super::elements::Elements;
use super::routable_axes;
use super::shifts::counts_up;
use crate::rewrite::editor::Source;
use axloom_core::Elementwise::*;
use axloom_core::MeshAxes;
use axloom_core::ScatterOp;
use axloom_core::plan::CheckKind;
use axloom_ir::{Axis, Node, Op, Reindex, Value};

/// An index may lie this far from its base, as the corners of a particle's cloud do.
const MOST_SPREAD: i128 = 8;
/// How far back two bases are compared.
const LOOKBACK: usize = 16;

/// A split axis of a table, and the value that says which block an element needs.
#[derive(Clone)]
pub struct Owner {
    pub size: u64,
    pub mesh: MeshAxes,
    pub base: Value,
    pub wraps: bool,
}

/// Ops with one key share a routing.
#[derive(Clone)]
pub struct Key {
    pub owners: Vec<Owner>,
    pub elements: Elements,
    /// Whether the elements must arrive in their order, as those of a store do.
    pub in_order: bool,
}

/// How the index along one of those axes comes from its base.
#[derive(Clone, Copy)]
pub struct Spread {
    /// Among the indexed axes.
    pub k: usize,
    /// The least and the greatest number that is added.
    pub offsets: (i128, i128),
    /// Whether a sum that overflowed could still be an index of the table.
    pub minds_overflow: bool,
}

/// The last kind of op that is taken off an index.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Edges,
    Renamings,
    Offsets,
}

pub struct Seed {
    pub key: Key,
    /// One for each owner.
    pub spreads: Vec<Spread>,
}

impl Seed {
    pub fn of(source: &Source, survey: &Survey, node: &Node) -> Option<Seed> {
        let axes = routable_axes(&node.op)?;
        node.inputs.iter().all(|&it| survey.is_free(it)).then_some(())?;
        let (table, indices) = (node.inputs[0], &node.inputs[1..=axes.len()]);
        let (shape, in_order) = (
            &source.function.ty(table).shape,
            matches!(node.op, Op::Scatter { scatter_op: ScatterOp::Store, .. }),
        );
        let (mut found, mut path) = (Vec::new(), Vec::new());
        for (k, mesh) in splits(survey, node, axes) {
            let (size, range) = (shape.size(&axes[k])?, survey.ranges[indices[k]].as_ref());
            // A halo serves these better.
            range.is_none_or(|it| !it.is_orderly(size)).then_some(())?;
            let peeled = |depth| {
                let (mut owner, mut own) = (
                    Owner { size, mesh: mesh.clone(), base: indices[k], wraps: false },
                    Vec::new(),
                );
                let spread = owner.peel(source, survey, k, depth, &mut own);
                let may_overflow = spread.minds_overflow
                    && spread.offsets != (0, 0)
                    && owner.may_be_extreme(source, survey);
                // Only the axes of the small numbers may have taken other names on the way.
                let names = Elements::of(survey, &[owner.base]);
                let keeps_names =
                    own.iter().all(|it| names.0.is_empty() || names.are_kept_apart(survey, it));
                (keeps_names && !may_overflow).then_some((owner, spread, own))
            };
            let depths = [Depth::Offsets, Depth::Renamings, Depth::Edges]
                .into_iter()
                .skip(usize::from(in_order));
            let (owner, spread, own) = depths.filter_map(peeled).next()?;
            path.extend(own);
            // A shift needs no counts, and isn't spread evenly.
            (!counts_up(source, owner.base)).then_some(())?;
            found.push((owner, spread));
        }
        found.sort_by(|one, other| one.0.mesh.cmp(&other.0.mesh));
        let (owners, spreads): (Vec<Owner>, Vec<Spread>) = found.into_iter().unzip();
        let bases = Vec::from_iter(owners.iter().map(|owner| owner.base));
        let elements = Elements::of(survey, if in_order { indices } else { &bases });
        // All operands must mean the same by the elements' axes.
        let result = node.outputs.iter().filter(|_| matches!(node.op, Op::Gather(_)));
        let roles = elements
            .joint_roles(survey, &Vec::from_iter(node.inputs[1..].iter().chain(result).copied()))?;
        let is_passed = |axis: &Axis| shape.has(axis) && !axes.contains(axis);
        let is_followed = |it: &&Node| {
            elements.are_kept_apart(survey, it) || elements.roles(survey, it.outputs[0]).is_empty()
        };
        // A store goes through its axes in the order of their names.
        let is_ordered = !in_order || roles.is_sorted_by_key(|role| role.0.clone());
        // Owners that all have every index pick their own, with no counts. That won't do for a product's matrices.
        let is_elsewhere =
            |mesh: &MeshAxes| !owners.iter().flat_map(|it| &it.mesh).any(|it| mesh.contains(it));
        let is_at_hand =
            elements.0.iter().all(|(name, _)| survey.named(name).is_some_and(is_elsewhere))
                && shape.rank() - axes.len() < 2;
        let fits = !owners.is_empty()
            && !is_at_hand
            && !roles.is_empty()
            && roles.len() == elements.0.len()
            && is_ordered
            && !roles.iter().any(|role| is_passed(&role.0))
            && bases.iter().all(|&it| {
                elements
                    .joint_roles(survey, &[it])
                    .is_some_and(|own| own.len() == source.function.ty(it).shape.rank())
            })
            && path.iter().all(is_followed)
            && elements.0.iter().map(|it| it.1).product::<u64>() > 1;
        fits.then_some(Seed { key: Key { owners, elements, in_order }, spreads })
    }
}

impl Key {
    /// Whether another key has the same owners, though perhaps from other calls of a helper.
    pub fn is_like(&self, other: &Key, source: &Source, survey: &Survey) -> bool {
        let agree = |(one, other): (&Owner, &Owner)| {
            (one.size, &one.mesh, one.wraps) == (other.size, &other.mesh, other.wraps)
                && are_equal(source, survey, [one.base, other.base], LOOKBACK)
        };
        (&self.elements, self.in_order, self.owners.len())
            == (&other.elements, other.in_order, other.owners.len())
            && self.owners.iter().zip(&other.owners).all(agree)
    }
}

/// Whether two values come from the same ones by the same ops, but for the names that helpers give their axes.
fn are_equal(source: &Source, survey: &Survey, values: [Value; 2], depth: usize) -> bool {
    let [one, other] = values;
    let names = |value: Value| Elements::of(survey, &[value]);
    let is_plain = |value: Value| names(value).0.len() == source.function.ty(value).shape.rank();
    if one == other
        || depth == 0
        || names(one) != names(other)
        || !is_plain(one)
        || !is_plain(other)
    {
        return one == other;
    }
    let nodes = values.map(|it| {
        source.definitions[it]
            .filter(|node| names(it).0.is_empty() || names(it).are_kept_apart(survey, node))
    });
    let equal = |pair| are_equal(source, survey, pair, depth - 1);
    match nodes {
        [Some(Node { op: Op::Rename(_), inputs, .. }), _] => equal([inputs[0], other]),
        [_, Some(Node { op: Op::Rename(_), inputs, .. })] => equal([one, inputs[0]]),
        [Some(left), Some(right)] => {
            let is_alike = match (&left.op, &right.op) {
                (Op::Window(own), Op::Window(theirs)) => {
                    let named = |node: &Node, read: &Reindex| Reindex {
                        axis: Axis::new(survey.name(node.inputs[0], &read.axis)),
                        ..read.clone()
                    };
                    own.iter()
                        .map(|it| named(left, it))
                        .eq(theirs.iter().map(|it| named(right, it)))
                }
                (own, theirs) => own == theirs && matches!(own, Op::Map(_) | Op::Const(_)),
            };
            is_alike
                && left.inputs.iter().zip(&right.inputs).all(|(&own, &theirs)| equal([own, theirs]))
        }
        _ => false,
    }
}

/// The mesh axes of the indexed axes that are split. If the program doesn't place them, they take those of the indices, one each.
fn splits(survey: &Survey, node: &Node, axes: &[Axis]) -> Vec<(usize, MeshAxes)> {
    let (table, ty) = (node.inputs[0], |value| survey.form.function.ty(value));
    let mut splits: Vec<MeshAxes> = Vec::new();
    for axis in axes {
        let is_free = |mesh: &&MeshAxes| !splits.iter().flatten().any(|it| mesh.contains(it));
        splits.push(survey.split(table, axis).filter(is_free).cloned().unwrap_or_default());
    }
    if axes.iter().all(|axis| survey.place(table, axis).is_none()) {
        let indices = node.inputs[1..=axes.len()].iter();
        let own = indices.flat_map(|&index| {
            ty(index).shape.names().filter_map(move |it| survey.split(index, it))
        });
        let mut mesh = Vec::from_iter(own.flatten().copied());
        mesh.sort_unstable();
        mesh.dedup();
        for (nth, axis) in mesh.into_iter().enumerate() {
            // A table of three axes keeps one whole, as an FFT wants it.
            splits[nth.min(axes.len().saturating_sub(2))].push(axis);
        }
    }
    let has_blocks = |(k, mesh): &(usize, MeshAxes)| {
        let is_placed = survey.place(table, &axes[*k]).is_some();
        !mesh.is_empty()
            && (is_placed
                || ty(table).shape.size(&axes[*k])
                    >= Some(survey.form.function.mesh.extent(mesh) as u64))
    };
    splits.into_iter().enumerate().filter(has_blocks).collect()
}

impl Owner {
    /// Whether a sound program may have a base near the ends of its dtype, as with a hash. A coordinate is there only if it has blown up.
    fn may_be_extreme(&self, source: &Source, survey: &Survey) -> bool {
        let ty = |value| source.function.ty(value);
        let is_coordinate =
            |it: &Node| matches!(it.op, Op::Map(Cast(_))) && ty(it.inputs[0]).dtype.is_float();
        let (least, most) = ty(self.base).dtype.integer_range().unwrap_or_default();
        let bounds = survey.ranges[self.base].as_ref().map(|range| range.bounds());
        let whole = |it: &&Node| {
            source.definitions[it.inputs[0]]
                .filter(|_| matches!(it.op, Op::Window(_) | Op::Rename(_)))
        };
        let is_made = |it: &&Node| !it.inputs.is_empty();
        !std::iter::successors(source.definitions[self.base].filter(is_made), |it| {
            whole(it).filter(is_made)
        })
        .any(is_coordinate)
            && bounds.is_none_or(|(lo, hi)| lo < least / 2 || hi > most / 2)
    }

    /// Takes off its base any check, wrap or clip, and then the small numbers that were added. `path` gets those nodes.
    fn peel<'f>(
        &mut self,
        source: &Source<'f>,
        survey: &Survey,
        k: usize,
        depth: Depth,
        path: &mut Vec<&'f Node>,
    ) -> Spread {
        let is = |value, number: u64| {
            source.constant(value).and_then(|it| it.as_int()) == Some(number.into())
        };
        let small = |value: Value| {
            let bounds = survey.ranges[value].as_ref().map(|range| range.bounds());
            bounds.filter(|(lo, hi)| -MOST_SPREAD <= *lo && *hi <= MOST_SPREAD)
        };
        let (mut offsets, mut is_outside, mut clips) = ((0, 0), true, false);
        while let Some(node) = source.definitions[self.base] {
            let is_signed =
                source.function.ty(self.base).dtype.integer_range().is_some_and(|it| it.0 < 0);
            let mut add = |(lo, hi): (i128, i128)| offsets = (offsets.0 + lo, offsets.1 + hi);
            self.base = match (&node.op, &node.inputs[..]) {
                (Op::Rename(_), _) if depth == Depth::Edges => break,
                (Op::Rename(_) | Op::Check(CheckKind::Index { .. }), &[inner]) => {
                    path.push(node);
                    self.base = inner;
                    continue;
                }
                (Op::Map(RemEuclid), &[inner, size]) if is_outside && is(size, self.size) => {
                    self.wraps = true;
                    inner
                }
                (Op::Map(Minimum), &[raised, last])
                    if is_outside
                        && is(last, self.size - 1)
                        && let Some(lower @ Node { op: Op::Map(Maximum), inputs, .. }) =
                            source.definitions[raised]
                        && is(inputs[1], 0) =>
                {
                    path.push(lower);
                    clips = true;
                    inputs[0]
                }
                (Op::Map(Add), &[inner, other] | &[other, inner])
                    if depth == Depth::Offsets
                        && is_signed
                        && small(inner).is_none()
                        && let Some(bounds) = small(other) =>
                {
                    add(bounds);
                    inner
                }
                (Op::Map(Sub), &[inner, other])
                    if depth == Depth::Offsets
                        && is_signed
                        && let Some((lo, hi)) = small(other) =>
                {
                    add((-hi, -lo));
                    inner
                }
                _ => break,
            };
            path.push(node);
            is_outside = false;
        }
        let is_huge = source
            .function
            .ty(self.base)
            .dtype
            .integer_range()
            .is_some_and(|it| it.1 / 2 < self.size.into());
        Spread {
            k,
            offsets,
            minds_overflow: clips || is_huge || (self.wraps && !self.size.is_power_of_two()),
        }
    }
}
