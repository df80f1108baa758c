//! Identities of linear maps. A side whose types don't fit is never added, which is what keeps a real
//! transform from passing a complex one or a complex factor.

use super::graph::{Contents, Graph, Head, Term, apply, apply_op};
use axloom_core::Elementwise::{Add, Div, Mul, Neg, Sub};
use axloom_core::ScatterOp;
use axloom_core::plan::{FftKind, Trig};
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Op};
use egg::Id;
use std::slice::from_ref;

fn as_fft(term: &Term) -> Option<&Fft> {
    term.op()?.as_fft()
}

/// The terms of a class that pass a test.
fn terms(graph: &Graph, class: Id, test: impl Fn(&Term) -> bool) -> Vec<Term> {
    graph[class].iter().filter(|term| test(term)).cloned().collect()
}

/// `ifft(fft(t))` and `irfft(rfft(t))` are `t`. But `rfft(irfft(s))` drops what is not Hermitian in `s`.
pub fn cancel_inverse(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let Some(fft) = as_fft(outer) else { return Vec::new() };
    let kind = match fft.kind {
        FftKind::Forward => FftKind::Inverse,
        FftKind::Inverse => FftKind::Forward,
        FftKind::RealInverse => FftKind::RealForward,
        FftKind::Trig(trig) => FftKind::Trig(Trig { inverse: !trig.inverse, ..trig }),
        FftKind::RealForward => return Vec::new(),
    };
    let undone = Fft { kind, ..fft.clone() };
    let inners = graph[outer.children[0]].iter().filter(|inner| as_fft(inner) == Some(&undone));
    inners.map(|inner| inner.children[0]).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum LinearMap {
    Transform,
    Slice,
    Sum,
}

/// What a term does to each line along some axes, if it leaves the others alone.
fn as_linear_map<'t>(graph: &Graph, term: &'t Term) -> Option<(LinearMap, &'t [Axis])> {
    match &term.head {
        Head::Splice(splice) => Some((LinearMap::Slice, from_ref(&splice.axis))),
        // A shift keeps the size, so moving it would save nothing.
        Head::Op(Op::Window(reads))
            if graph[term.children[0]].data.ty.shape.size(&reads[0].axis) != reads[0].size =>
        {
            Some((LinearMap::Slice, from_ref(&reads[0].axis)))
        }
        Head::Op(Op::Reduce { axes, .. }) => Some((LinearMap::Sum, axes)),
        _ => as_fft(term).map(|fft| (LinearMap::Transform, from_ref(&fft.axis))),
    }
}

/// `f(g(t))` is `g(f(t))`, for maps along distinct axes whose kinds pass a test.
fn commute(graph: &mut Graph, outer: &Term, test: fn([LinearMap; 2]) -> bool) -> Vec<Id> {
    let Some((kind, axes)) = as_linear_map(graph, outer) else { return Vec::new() };
    let inners = terms(graph, outer.children[0], |inner| {
        as_linear_map(graph, inner).is_some_and(|(other, own)| {
            test([kind, other]) && own.iter().all(|axis| !axes.contains(axis))
        })
    });
    let swapped = |inner: &Term| {
        let first = apply(graph, &outer.head, &inner.children)?;
        apply(graph, &inner.head, &[first])
    };
    inners.iter().filter_map(swapped).collect()
}

pub fn swap_transforms(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    commute(graph, outer, |kinds| kinds == [LinearMap::Transform; 2])
}

pub fn commute_with_slices(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    commute(graph, outer, |kinds| kinds.contains(&LinearMap::Slice))
}

/// A sum may have weights, if they lack the transform's axis.
pub fn commute_with_sums(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let is_product = outer.op().is_some_and(|op| op.as_product().is_some());
    let mut equal = commute(graph, outer, |kinds| kinds == [LinearMap::Sum, LinearMap::Transform]);
    equal.extend((0..2).filter(|_| is_product).flat_map(|k| before_transforms(graph, outer, k)));
    equal
}

/// An op that is linear in its operand `k`, done before each transform that gives this operand.
fn before_transforms(graph: &mut Graph, outer: &Term, k: usize) -> Vec<Id> {
    let passes = |fft: &Fft| factor_lacks(graph, outer, k, from_ref(&fft.axis));
    let inners = terms(graph, outer.children[k], |inner| as_fft(inner).is_some_and(passes));
    let swapped = |inner: &Term| {
        let first = with_operand(graph, outer, k, inner.children[0])?;
        apply(graph, &inner.head, &[first])
    };
    inners.iter().filter_map(swapped).collect()
}

/// The positions of the operands in which a term is linear, if it scales them by the other.
fn scaled_operands(term: &Term) -> &'static [usize] {
    match term.op() {
        Some(Op::Map(Mul)) => &[0, 1],
        Some(Op::Map(Div | Neg)) => &[0],
        _ => &[],
    }
}

/// Whether the other operand of a scaling, if it has one, has none of some axes.
fn factor_lacks(graph: &Graph, scaling: &Term, k: usize, axes: &[Axis]) -> bool {
    let factor = scaling.children.get(1 - k);
    factor.is_none_or(|&factor| axes.iter().all(|axis| !graph[factor].data.ty.shape.has(axis)))
}

fn with_operand(graph: &mut Graph, term: &Term, k: usize, operand: Id) -> Option<Id> {
    let mut children = term.children.clone();
    children[k] = operand;
    apply(graph, &term.head, &children)
}

/// `fft(t · c, x)` is `fft(t, x) · c`, if `c` lacks `x`.
pub fn commute_with_factors(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let mut equal = Vec::new();
    if let Some(Fft { axis, .. }) = as_fft(outer) {
        for inner in graph[outer.children[0]].nodes.clone() {
            for &k in scaled_operands(&inner) {
                if factor_lacks(graph, &inner, k, from_ref(axis))
                    && let Some(first) = apply(graph, &outer.head, &[inner.children[k]])
                {
                    equal.extend(with_operand(graph, &inner, k, first));
                }
            }
        }
    }
    equal.extend(scaled_operands(outer).iter().flat_map(|&k| before_transforms(graph, outer, k)));
    equal
}

fn is_sum(term: &Term) -> bool {
    matches!(term.op(), Some(Op::Map(Add | Sub)))
}

/// `fft(t) + fft(u)` is `fft(t + u)`, also in `v + fft(t) + fft(u)`.
pub fn transform_sums_once(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let mut equal = Vec::new();
    let rights = outer.children.last().filter(|_| is_sum(outer));
    for right in rights.map_or(Vec::new(), |&it| terms(graph, it, |term| as_fft(term).is_some())) {
        // The transforms of the sums of this one's input and those of its like in a class.
        let joined = |graph: &mut Graph, class: Id, op: &Head| {
            let lefts = terms(graph, class, |left| left.head == right.head);
            let join = |left: &Term| {
                let sum = apply(graph, op, &[left.children[0], right.children[0]])?;
                apply(graph, &right.head, &[sum])
            };
            Vec::from_iter(lefts.iter().filter_map(join))
        };
        equal.extend(joined(graph, outer.children[0], &outer.head));
        for inner in terms(graph, outer.children[0], is_sum) {
            for k in 0..2 {
                let is_negated = k == 1 && inner.op() == Some(&Op::Map(Sub));
                let op = if is_negated == (outer.op() == Some(&Op::Map(Sub))) { Add } else { Sub };
                let both = joined(graph, inner.children[k], &Head::Op(Op::Map(op)));
                equal.extend(
                    both.into_iter().filter_map(|both| with_operand(graph, &inner, k, both)),
                );
            }
        }
    }
    equal
}

/// The other way round, where a term has a transform that this one might cancel.
pub fn transform_each_term(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let Some(Fft { axis, .. }) = as_fft(outer) else { return Vec::new() };
    let may_cancel = |&class: &Id| graph[class].data.transformed.contains(axis);
    let sums =
        terms(graph, outer.children[0], |sum| is_sum(sum) && sum.children.iter().all(may_cancel));
    let distributed = |sum: &Term| {
        let [left, right] = [0, 1].map(|k| apply(graph, &outer.head, &[sum.children[k]]));
        apply(graph, &sum.head, &[left?, right?])
    };
    sums.iter().filter_map(distributed).collect()
}

/// The additions in a class into zeros, or into other such additions. With more updates than elements,
/// the dense sum costs little, and is more accurate.
fn sparse_scatters(graph: &Graph, class: Id) -> Vec<Term> {
    terms(graph, class, |term| {
        let Some(Op::Scatter { axes, scatter_op: ScatterOp::Add }) = term.op() else {
            return false;
        };
        let operands = &term.children[..term.children.len() - 1];
        let types = Vec::from_iter(operands.iter().map(|&it| &graph[it].data.ty));
        let updates = Op::Gather(axes.clone()).result(&types);
        graph[operands[0]].data.is_sparse
            && updates.is_ok_and(|updates| updates.shape.elements() <= types[0].shape.elements())
    })
}

/// `t − r · scatter(zeros, i, u)` is `scatter(t, i, −r · u)`.
pub fn scatter_in_place(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let sides: &[usize] = match outer.op() {
        Some(Op::Map(Add)) => &[0, 1],
        Some(Op::Map(Sub)) => &[1],
        _ => scaled_operands(outer),
    };
    let mut equal = Vec::new();
    for &k in sides {
        let scatters = sparse_scatters(graph, outer.children[k]);
        equal.extend(
            scatters.into_iter().filter_map(|scatter| before_scatter(graph, outer, k, scatter)),
        );
    }
    equal
}

/// A sum or a scaling of its operand `k`, done before the scatter that gives this operand.
fn before_scatter(graph: &mut Graph, outer: &Term, k: usize, mut scatter: Term) -> Option<Id> {
    let (Op::Scatter { axes, .. }, last) = (scatter.op()?, scatter.children.len() - 1) else {
        return None;
    };
    let (table, update) = (scatter.children[0], scatter.children[last]);
    let is_zero = graph[table].data.contents == Contents::Zeros;
    // An axis of an index would capture the other operand's axis of the same name.
    let shape = &graph[table].data.ty.shape;
    let is_within = |&it: &Id| graph[it].data.ty.shape.names().all(|axis| shape.has(axis));
    let passes = is_sum(outer) || factor_lacks(graph, outer, k, axes);
    (passes && outer.children.iter().all(is_within)).then_some(())?;
    scatter.children[0] = match is_zero {
        true if is_sum(outer) => outer.children[1 - k],
        true => table,
        false => with_operand(graph, outer, k, table)?,
    };
    scatter.children[last] = match outer.op()? {
        Op::Map(Add) => update,
        Op::Map(Sub) => apply_op(graph, Op::Map(Neg), &[update])?,
        _ => with_operand(graph, outer, k, update)?,
    };
    apply(graph, &scatter.head, &scatter.children)
}
