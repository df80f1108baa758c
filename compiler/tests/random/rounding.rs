//! How far rounding may move a program's results.
//!
//! The interpreter runs the program again with an error of a few ulps put into every operation that
//! rounds. A result that this leaves unchanged must match exactly. A gradient's copy of an operation
//! gets the error of the original, so that a result which needs them to agree counts as a fault and
//! not as ill conditioned.

use crate::tensors::{floats, integers};
use axloom_core::{DType, Elementwise, HostTensor, ReduceOp, Scalar, ScatterOp};
use axloom_ir::interpret;
use axloom_ir::{Block, Function, Library, Node, Op, TensorType, Value};
use fastrand::Rng;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The most that is put into one operation.
const ULPS: f64 = 4.0;
/// How many times the effect of that a result may be off.
const MARGIN: f64 = 8.0;
/// A tolerance above this share of a result's magnitude would let faults through.
const LOOSEST: f64 = 2e-3;
/// The same where inexact values round to 16 bits. Such a program shows only misplaced elements.
const LOOSEST_NARROW: f64 = 0.25;

/// The seed of the run whose errors all have one sign, as those of the others may cancel by chance.
const ONE_SIDED: u64 = 2;

/// An absolute tolerance for each result, or `None` if the program is ill conditioned.
pub fn tolerances(
    function: &Function,
    arguments: &[HostTensor],
    results: &[HostTensor],
) -> Option<Vec<f64>> {
    let mut tolerances = vec![0.0f64; results.len()];
    for seed in 0..=ONE_SIDED {
        let mut noise = Noise { seed, ..Noise::default() };
        let moved = noise.run(function, arguments)?;
        for ((tolerance, result), moved) in tolerances.iter_mut().zip(results).zip(&moved) {
            if result.bytes == moved.bytes {
                continue;
            } else if !result.dtype.is_inexact() {
                return None;
            }
            let (result, moved, ulp) =
                (floats(result), floats(moved), ulp(result.dtype).min(ulp(DType::F32)));
            let shift =
                result.iter().zip(&moved).map(|(a, b)| distance(*a, *b)).fold(0.0, f64::max);
            let finite = result.iter().filter(|value| value.is_finite());
            let magnitude = finite.fold(1.0, |most, value| value.abs().max(most));
            *tolerance = tolerance.max(MARGIN * (shift + ULPS * ulp * magnitude));
            if *tolerance > if noise.is_coarse { LOOSEST_NARROW } else { LOOSEST } * magnitude {
                return None;
            }
        }
    }
    Some(tolerances)
}

/// Where a result moves once each copy of a sum rounds in its own way, as under another plan.
pub fn needs_equal_bits(
    function: &Function,
    arguments: &[HostTensor],
    tolerances: &[f64],
) -> Option<String> {
    // Only the gradients of loops and branches make copies.
    function.body.nodes.iter().find(|node| !node.blocks.is_empty())?;
    let run = |regrouping| Noise { regrouping, ..Noise::default() }.run(function, arguments);
    let (alike, apart) = (run(None)?, run(Some(Rng::with_seed(0)))?);
    tolerances.iter().enumerate().find_map(|(position, &tolerance)| {
        let why = mismatch(&alike[position], &apart[position], tolerance)?;
        Some(format!("result {position}: {why}"))
    })
}

/// Where `found` is further than `tolerance` from `expected`, in words.
pub fn mismatch(expected: &HostTensor, found: &HostTensor, tolerance: f64) -> Option<String> {
    let ty = |tensor: &HostTensor| format!("{}{:?}", tensor.dtype, tensor.shape);
    if ty(expected) != ty(found) {
        return Some(format!("is {}, not {}", ty(found), ty(expected)));
    }
    let wrong = match expected.dtype.is_inexact() {
        true => differences(floats(expected), floats(found), |a, b| distance(a, b) > tolerance),
        false => differences(integers(expected), integers(found), |a, b| a != b),
    };
    wrong.map(|wrong| format!("{}, with a tolerance of {tolerance:.1e}, has {wrong}", ty(found)))
}

fn differences<T: Copy + std::fmt::Debug>(
    expected: Vec<T>,
    found: Vec<T>,
    differ: impl Fn(T, T) -> bool,
) -> Option<String> {
    let wrong: Vec<usize> =
        (0..found.len()).filter(|&at| differ(expected[at], found[at])).collect();
    let shown =
        wrong.iter().take(4).map(|&at| format!("{:?} for {:?} at {at}", found[at], expected[at]));
    let shown = crate::case::list(shown);
    (!wrong.is_empty())
        .then(|| format!("{} of {} numbers wrong: {shown}", wrong.len(), found.len()))
}

/// Never NaN.
fn distance(a: f64, b: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (true, false) | (false, true) => f64::INFINITY,
        _ => 0.0,
    }
}

fn ulp(dtype: DType) -> f64 {
    0.5f64.powi(dtype.precision().map_or(0, |it| it.fraction_bits()) as i32)
}

/// How many terms each element of a node's output sums, or `None` if it doesn't round.
fn terms(function: &Function, node: &Node) -> Option<u64> {
    use Elementwise::*;
    let input = |position: usize| function.ty(node.inputs[position]);
    let output = function.ty(*node.outputs.first()?);
    let size = |axis| node.inputs.iter().find_map(|value| function.ty(*value).shape.size(axis));
    match &node.op {
        _ if !output.dtype.is_inexact() => None,
        Op::Map(Abs) => input(0).dtype.is_complex().then_some(1),
        Op::Map(
            Neg | Sign | Floor | Ceil | Round | Trunc | Bitcast(_) | Real | Imag | Conj | Cast(_)
            | Rem | RemEuclid | Maximum | Minimum | Complex | Select,
        ) => None,
        Op::Map(_) => Some(1),
        Op::Reduce { reduce_op: ReduceOp::Sum | ReduceOp::Product, axes } => {
            axes.iter().map(size).product()
        }
        Op::Scan { axis, reduce_op: ReduceOp::Sum | ReduceOp::Product, .. } => size(axis),
        Op::Library(Library::Sort(_) | Library::TopK(_) | Library::Lookup(_)) => None,
        Op::Library(member) => member.axes().iter().map(size).product(),
        Op::Scatter { scatter_op: ScatterOp::Add, .. } => {
            let most =
                node.inputs.iter().map(|value| function.ty(*value).shape.elements()).max()?;
            Some(most / output.shape.elements().max(1))
        }
        _ => None,
    }
}

/// The errors that one run puts in.
#[derive(Default)]
struct Noise {
    seed: u64,
    /// Draws a further error for each sum and addition, which its copies don't share.
    regrouping: Option<Rng>,
    /// The values that an error may have reached.
    inexact: HashSet<Value>,
    /// Whether one of them is rounded to 16 bits, where it may fall to either side.
    is_coarse: bool,
}

impl Noise {
    fn run(&mut self, function: &Function, arguments: &[HostTensor]) -> Option<Vec<HostTensor>> {
        let mut noisy = function.clone();
        noisy.body = disturbed(&mut noisy, &function.body, self);
        interpret::run(&noisy, arguments).ok()
    }

    /// A generator that is the same for a node and its copies.
    fn shared(&self, function: &Function, node: &Node) -> Rng {
        let types: Vec<_> = node.inputs.iter().map(|&input| function.ty(input)).collect();
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Rng::with_seed(hasher.hash_one((self.seed, node.site.line, &node.op, types)))
    }

    /// In ulps.
    fn own(&mut self, op: &Op) -> f64 {
        use Elementwise::{Add, Sub};
        let is_sum = matches!(op, Op::Map(Add | Sub)) || !matches!(op, Op::Map(_));
        self.regrouping.as_mut().filter(|_| is_sum).map_or(0.0, |rng| rng.i8(-2..=2).into())
    }
}

/// The block, with each rounded value scaled and shifted a little. The shift stands for
/// cancellation among terms near 1.
fn disturbed(function: &mut Function, block: &Block, noise: &mut Noise) -> Block {
    let mut nodes = Vec::new();
    for node in &block.nodes {
        noise.inexact.extend(node.blocks.iter().flat_map(|inner| &inner.params));
        let blocks = node.blocks.iter().map(|inner| disturbed(function, inner, noise)).collect();
        nodes.push(Node { blocks, ..node.clone() });
        let is_inexact = node.inputs.iter().any(|input| noise.inexact.contains(input));
        if is_inexact || !node.blocks.is_empty() || terms(function, node).is_some() {
            noise
                .inexact
                .extend(node.outputs.iter().filter(|&&it| function.ty(it).dtype.is_inexact()));
        }
        if let Op::Map(Elementwise::Cast(half)) = node.op
            && half.is_half()
            && is_inexact
        {
            noise.is_coarse = true;
            let (mut rng, ty) = (noise.shared(function, node), function.ty(node.inputs[0]).clone());
            let sign = if rng.bool() || noise.seed == ONE_SIDED { 1.0 } else { -1.0 };
            let scale = Scalar::float(ty.dtype, 1.0 + sign * ulp(half) * (0.25 + 0.25 * rng.f64()));
            let (factor, scaled) =
                (function.new_value(TensorType::scalar(ty.dtype)), function.new_value(ty));
            nodes.pop();
            nodes.extend([
                beside(node, Op::Const(scale), &[], factor),
                beside(node, Op::Map(Elementwise::Mul), &[node.inputs[0], factor], scaled),
                beside(node, node.op.clone(), &[scaled], node.outputs[0]),
            ]);
        }
        let Some(terms) = terms(function, node) else { continue };
        let (output, ty) = (node.outputs[0], function.ty(node.outputs[0]).clone());
        let (mut rng, is_one_sided) = (noise.shared(function, node), noise.seed == ONE_SIDED);
        let mut error = || {
            let size = ULPS * ulp(ty.dtype) * (0.5 + 0.5 * rng.f64());
            if rng.bool() || is_one_sided { size } else { -size }
        };
        let own = noise.own(&node.op) * ulp(ty.dtype);
        let scale = Scalar::float(ty.dtype.real(), 1.0 + error() + own);
        let spread = (terms as f64).sqrt();
        let shift = Scalar::complex(ty.dtype, spread * error(), spread * error());
        let [rounded, scaled] = [(); 2].map(|()| function.new_value(ty.clone()));
        let [factor, term] =
            [scale, shift].map(|value| function.new_value(TensorType::scalar(value.dtype())));
        nodes.last_mut().expect("it was just pushed").outputs[0] = rounded;
        let new = |op, inputs: &[Value], output| beside(node, op, inputs, output);
        nodes.extend([
            new(Op::Const(scale), &[], factor),
            new(Op::Const(shift), &[], term),
            new(Op::Map(Elementwise::Mul), &[rounded, factor], scaled),
            new(Op::Map(Elementwise::Add), &[scaled, term], output),
        ]);
    }
    Block { nodes, params: block.params.clone(), results: block.results.clone() }
}

fn beside(node: &Node, op: Op, inputs: &[Value], output: Value) -> Node {
    Node { op, inputs: inputs.into(), outputs: [output].into(), ..node.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Case;
    use crate::{check, tensors};

    /// The result of a function of `p: f32[x]`, and its tolerance.
    fn judged(body: &str) -> Option<(HostTensor, f64)> {
        let source = format!("#[axis_sizes(x = 50)] pub fn main(p: f32[x]) -> f32[x] {{ {body} }}");
        let function = check::instantiate(&source, &Case::default()).unwrap().function;
        let arguments = tensors::arguments(&Case::default(), &function);
        let mut results = interpret::run(&function, &arguments).unwrap();
        let tolerance = tolerances(&function, &arguments, &results)?[0];
        Some((results.remove(0), tolerance))
    }

    #[test]
    fn a_small_error_in_one_element_is_seen() {
        let (result, tolerance) = judged("sin(p) * p + mean(p, x)").unwrap();
        let mut last = [0.0; 50];
        last[49] = 1.0;
        let off_by = |step| mismatch(&result, &tensors::displaced(&result, &last, step), tolerance);
        assert!(off_by(1e-4).is_some_and(|why| why.contains("1 of 50")));
        assert_eq!(off_by(1e-6), None);
    }

    #[test]
    fn what_does_not_round_has_no_tolerance() {
        assert_eq!(judged("maximum(flip(p, x), -p)").unwrap().1, 0.0);
    }

    #[test]
    fn ill_conditioning_is_seen() {
        assert_eq!(judged("sin(p * 1e5)"), None);
    }
}
