//! Identities of linear maps. A side whose types don't fit is never added, which is what keeps a real
//! transform from passing a complex one or a complex factor.

use super::graph::{Contents, Graph, Head, Term, apply, apply_op};
use axloom_core::Elementwise::{Add, Div, Mul, Neg, Sub};
use axloom_core::plan::FftKind;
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

pub fn commute_with_sums(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    commute(graph, outer, |kinds| kinds == [LinearMap::Sum, LinearMap::Transform])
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
    for &k in scaled_operands(outer) {
        let passes = |fft: &Fft| factor_lacks(graph, outer, k, from_ref(&fft.axis));
        for inner in terms(graph, outer.children[k], |inner| as_fft(inner).is_some_and(passes)) {
            let first = with_operand(graph, outer, k, inner.children[0]);
            equal.extend(first.and_then(|first| apply(graph, &inner.head, &[first])));
        }
    }
    equal
}

fn is_sum(term: &Term) -> bool {
    matches!(term.op(), Some(Op::Map(Add | Sub)))
}

/// `fft(t) + fft(u)` is `fft(t + u)`.
pub fn transform_sums_once(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let mut equal = Vec::new();
    if is_sum(outer) {
        for left in terms(graph, outer.children[0], |left| as_fft(left).is_some()) {
            for right in terms(graph, outer.children[1], |right| right.head == left.head) {
                let sum = apply(graph, &outer.head, &[left.children[0], right.children[0]]);
                equal.extend(sum.and_then(|sum| apply(graph, &left.head, &[sum])));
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

/// The additions into zeros in a class. With more updates than elements, the dense sum costs little,
/// and is more accurate.
fn sparse_scatters(graph: &Graph, class: Id) -> Vec<Term> {
    terms(graph, class, |term| {
        let Some(Op::Scatter { axes, add: true }) = term.op() else { return false };
        let operands = &term.children[..term.children.len() - 1];
        let types = Vec::from_iter(operands.iter().map(|&it| &graph[it].data.ty));
        let updates = Op::Gather(axes.clone()).result(&types);
        graph[operands[0]].data.contents == Contents::Zeros
            && updates.is_ok_and(|updates| updates.shape.elements() <= types[0].shape.elements())
    })
}

/// `t − r · scatter(zeros, i, u)` is `scatter(t, i, −r · u)`.
pub fn scatter_in_place(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let mut equal = Vec::new();
    for &k in scaled_operands(outer) {
        for scatter in sparse_scatters(graph, outer.children[k]) {
            let (Some(Op::Scatter { axes, .. }), last) = (scatter.op(), scatter.children.len() - 1)
            else {
                continue;
            };
            // An axis of an index would capture a factor's axis of the same name.
            let table = &graph[scatter.children[0]].data.ty.shape;
            let is_within =
                |&factor: &Id| graph[factor].data.ty.shape.names().all(|it| table.has(it));
            if factor_lacks(graph, outer, k, axes) && outer.children.iter().all(is_within) {
                let update = with_operand(graph, outer, k, scatter.children[last]);
                equal.extend(update.and_then(|update| with_operand(graph, &scatter, last, update)));
            }
        }
    }
    let sides: &[usize] = match outer.op() {
        Some(Op::Map(Add)) => &[0, 1],
        Some(Op::Map(Sub)) => &[1],
        _ => &[],
    };
    for &k in sides {
        for mut scatter in sparse_scatters(graph, outer.children[k]) {
            let (table, last) = (outer.children[1 - k], scatter.children.len() - 1);
            let mut update = Some(scatter.children[last]);
            if outer.op() == Some(&Op::Map(Sub)) {
                update = apply_op(graph, Op::Map(Neg), &[scatter.children[last]]);
            }
            if graph[table].data.ty == graph[scatter.children[0]].data.ty {
                scatter.children[0] = table;
                equal.extend(update.and_then(|update| with_operand(graph, &scatter, last, update)));
            }
        }
    }
    equal
}
