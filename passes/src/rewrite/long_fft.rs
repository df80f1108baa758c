//! One long transform as many short ones, which devices and threads can share.

use super::editor::{Built, Editor};
use super::graph::{Graph, Head, Term, apply, apply_op};
use axloom_core::Elementwise::{self, Cast, Mul};
use axloom_core::plan::FftKind::{Forward, Inverse, RealForward, RealInverse, Trig};
use axloom_core::{DType, Scalar};
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Op, Reindex, TensorType, index_dtype};
use egg::Id;
use std::f64::consts::TAU;

/// Neither factor of the length may be smaller.
const LEAST_SIDE: u64 = 8;
/// With this many lines for each device, the other axes can take the split.
const ENOUGH_LINES: u64 = 4;
/// These end the names of the two axes.
const HIGH: &str = "'high";
const LOW: &str = "'low";

/// Weights that come from positions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Formula {
    /// `exp(∓2πi · j · k / n)`, for positions along two axes whose sizes multiply to `n`.
    Twiddles { axes: [(Axis, u64); 2], is_forward: bool, dtype: DType },
    /// How many modes of a real signal of `len` points each mode of its half spectrum stands for.
    Multiplicity { axis: Axis, len: u64, dtype: DType },
}

impl Formula {
    pub fn result(&self) -> TensorType {
        match self {
            Formula::Twiddles { axes, dtype, .. } => {
                TensorType { dtype: *dtype, shape: axes.iter().cloned().collect() }
            }
            Formula::Multiplicity { axis, len, dtype } => TensorType {
                dtype: *dtype,
                shape: [(axis.clone(), len / 2 + 1)].into_iter().collect(),
            },
        }
    }

    pub fn instantiate(&self, editor: &mut Editor) -> Built {
        use Elementwise::{Complex, Cos, Eq, Lt, Or, Select, Sin, Sub};
        match self {
            Formula::Twiddles { axes: [high, low], is_forward, dtype } => {
                let (len, real) = (high.1 * low.1, dtype.real());
                let [j, k] =
                    [high, low].map(|(axis, size)| editor.iota(axis, *size, index_dtype(len)));
                let steps = editor.map(Mul, &[j?, k?])?;
                // The shorter way round the circle halves the angle, and so its rounding error.
                let is_near = editor.with_int(Lt, steps, (len / 2).into())?;
                let back = editor.with_int(Sub, steps, len.into())?;
                let steps = editor.map(Select, &[is_near, steps, back])?;
                let step = Scalar::float(real, if *is_forward { -TAU } else { TAU } / len as f64);
                let factors = [editor.map(Cast(real), &[steps])?, editor.constant(step)?];
                let angle = editor.map(Mul, &factors)?;
                let parts = [editor.map(Cos, &[angle])?, editor.map(Sin, &[angle])?];
                editor.map(Complex, &parts)
            }
            Formula::Multiplicity { axis, len, dtype } => {
                let modes = editor.iota(axis, len / 2 + 1, index_dtype(*len))?;
                let doubled = editor.with_int(Mul, modes, 2)?;
                let ends =
                    [editor.with_int(Eq, modes, 0)?, editor.with_int(Eq, doubled, (*len).into())?];
                let is_single = editor.map(Or, &ends)?;
                let [one, two] = [1.0, 2.0].map(|it| editor.constant(Scalar::float(*dtype, it)));
                editor.map(Select, &[is_single, one?, two?])
            }
        }
    }
}

/// A transform whose lines are too few to share, and the shorter side of the matrix that a line would be.
fn as_long<'t>(graph: &Graph, term: &'t Term) -> Option<(&'t Fft, u64)> {
    let (fft, machine) = (term.op()?.as_fft()?, &graph.analysis);
    let shape = &graph[term.children[0]].data.ty.shape;
    let lines = shape.elements().checked_div(shape.size(&fft.axis)?)?;
    let is_gathered = machine.devices > 1 && lines < ENOUGH_LINES * machine.devices;
    let is_serial = !machine.shares_lines && fft.is_serial(lines);
    let is_part = [HIGH, LOW].iter().any(|end| fft.axis.as_str().ends_with(end));
    ((is_gathered || is_serial) && lines > 0 && !is_part).then_some(())?;
    let sides = (LEAST_SIDE..=fft.len.isqrt()).filter(|&side| fft.len.is_multiple_of(side));
    let is_even = |side: u64| [side, fft.len / side].map(|it| it.is_multiple_of(machine.devices));
    // Even blocks are worth a less square matrix, but not a much longer side.
    let square = sides.clone().next_back()?;
    let side =
        sides.filter(|&side| 4 * side >= square).max_by_key(|&side| (is_even(side), side))?;
    Some((fft, side))
}

/// As a matrix: transform the columns, turn each element by a twiddle factor, and transform the rows.
pub fn in_four_steps(graph: &mut Graph, term: &Term) -> Vec<Id> {
    let long = as_long(graph, term);
    let steps = |(Fft { axis, kind, len }, side): (&Fft, u64)| {
        // An inverse takes its input in the shape that a forward transform leaves, so their transposes can cancel.
        let rows = match kind {
            Forward => side,
            Inverse => len / side,
            RealForward | RealInverse | Trig(_) => return None,
        };
        let [high, low] = [(HIGH, rows), (LOW, len / rows)]
            .map(|(end, size)| (Axis::new(&format!("{axis}{end}")), size));
        let along =
            |(axis, len): &(Axis, u64)| Op::fft(Fft { axis: axis.clone(), kind: *kind, len: *len });
        let split = Op::Split { axis: axis.clone(), outer: high.clone(), inner: low.clone() };
        let matrix = apply_op(graph, split, &term.children)?;
        let columns = apply_op(graph, along(&high), &[matrix])?;
        let (axes, dtype) = ([high.clone(), low.clone()], graph[matrix].data.ty.dtype);
        let twiddles = Formula::Twiddles { axes, is_forward: *kind == Forward, dtype };
        let twiddles = apply(graph, &Head::Formula(twiddles), &[])?;
        let turned = apply_op(graph, Op::Map(Mul), &[columns, twiddles])?;
        let rows = apply_op(graph, along(&low), &[turned])?;
        apply_op(graph, Op::Merge { outer: low.0, inner: high.0, axis: axis.clone() }, &[rows])
    };
    Vec::from_iter(long.and_then(steps))
}

/// Twice the arithmetic, in a form that can be shared.
pub fn as_complex(graph: &mut Graph, term: &Term) -> Vec<Id> {
    let Some((Fft { axis, kind, len }, _)) = as_long(graph, term) else { return Vec::new() };
    let (input, dtype) = (term.children[0], graph[term.children[0]].data.ty.dtype);
    let along = |kind| Op::fft(Fft { axis: axis.clone(), kind, len: *len });
    let resized = |size| Op::Window(vec![Reindex::run(axis, 0, size)]);
    let (start, ops) = match kind {
        RealForward => {
            (Some(input), [Op::Map(Cast(dtype.complex())), along(Forward), resized(len / 2 + 1)])
        }
        RealInverse => {
            let weights =
                Formula::Multiplicity { axis: axis.clone(), len: *len, dtype: dtype.real() };
            let weights = apply(graph, &Head::Formula(weights), &[]);
            let weighted =
                weights.and_then(|weights| apply_op(graph, Op::Map(Mul), &[input, weights]));
            (weighted, [resized(*len), along(Inverse), Op::Map(Elementwise::Real)])
        }
        Forward | Inverse | Trig(_) => return Vec::new(),
    };
    Vec::from_iter(ops.into_iter().fold(start, |class, op| apply_op(graph, op, &[class?])))
}
