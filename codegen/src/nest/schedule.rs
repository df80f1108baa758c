//! Decides the order of a kernel's loops, and which of them runs on vectors.

use crate::Target;
use axloom_core::DType;
use axloom_core::kernel::{Effect, Instr, Kernel, Role, Stride};

/// A last dimension this short would leave most lanes idle.
const SHORT: u64 = 4;
/// The most points that are unrolled inside the vector loop.
const UNROLLED_POINTS: u64 = 8;
/// The most operations that unrolling may produce.
const UNROLLED_WORK: u64 = 600;
/// The most rows that are read side by side, a vector at a time; prefetchers follow no more.
const STREAMS: u64 = 16;
/// From this many operations on, a loop's overhead and latency stop mattering.
pub const HEAVY: u64 = 40;

/// How the reduced dimensions lie to the vectorised one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// They end with it, so the lanes are reduced together at the end.
    Rows,
    /// They run inside it, on accumulators in registers. There may be none.
    Columns,
    /// They run around a strip of it, whose accumulators are on the stack.
    Strips,
    /// There are none, but an operand is transposed. Its contiguous dimension runs around a
    /// strip that is narrow enough for the gathered cache lines to stay until they are used up.
    Tiles,
}

#[derive(Clone)]
pub struct Schedule {
    pub shape: Shape,
    pub outer: Vec<usize>,
    /// The other scalar loops, which `shape` places.
    pub inner: Vec<usize>,
    pub unroll_inner: bool,
    /// `None` if the kernel has no dimensions.
    pub vector: Option<usize>,
    pub lanes: usize,
    /// Whether every vector is masked, which saves compiling the body again for the tail.
    pub always_masked: bool,
    /// Whether rows of one or two points get scalar loops of their own. A stencil has such boxes
    /// where its rows wrap round, and masked vectors would pull in twice the cache lines.
    pub thin_rows: bool,
    /// Whether the offsets into a small operand are summed in 32 bits.
    pub narrow: bool,
    /// The dimension that runs backwards.
    pub reversed: Option<usize>,
    /// How many terms each lane of an accumulator takes, if that is known.
    pub terms: Option<u64>,
}

/// Roughly how many operations a point takes.
pub fn arithmetic(kernel: &Kernel) -> u64 {
    let cost = |instr: &Instr| match instr {
        Instr::Const(_) => 0,
        Instr::Apply { op, .. } => u64::from(op.work()),
        _ => 1,
    };
    let scatters = kernel.effects.iter().filter(|effect| matches!(effect, Effect::Scatter { .. }));
    kernel.body.iter().map(cost).sum::<u64>() + 20 * scatters.count() as u64
}

/// As [`arithmetic`], with what it costs a CPU to gather a vector.
fn work(kernel: &Kernel) -> u64 {
    let loads = kernel.body.iter().filter(|instr| matches!(instr, Instr::Load { .. }));
    arithmetic(kernel) + 5 * loads.map(|load| load.inputs().len() as u64).sum::<u64>()
}

/// The contiguous dimension of an operand whose elements are far apart along the last one.
fn transposed_dim(kernel: &Kernel) -> Option<usize> {
    kernel.operands.iter().find_map(|operand| {
        let (last, outer) = operand.strides.split_last()?;
        let dim = outer.iter().position(|stride| matches!(stride, Stride::Fixed(1 | -1)))?;
        let apart = !matches!(last, Stride::Fixed(-4..=4));
        (apart && kernel.dims[dim].role == Role::Parallel).then_some(dim)
    })
}

impl Schedule {
    /// One point at a time, for a GPU's thread, which has loops of its own.
    #[cfg(feature = "cuda")]
    pub fn scalar(kernel: &Kernel) -> Schedule {
        Schedule {
            shape: Shape::Columns,
            outer: (0..kernel.dims.len()).collect(),
            inner: Vec::new(),
            unroll_inner: false,
            vector: None,
            lanes: 1,
            always_masked: false,
            thin_rows: false,
            narrow: true,
            reversed: None,
            terms: None,
        }
    }

    pub fn new(kernel: &Kernel, dtypes: &[DType], target: &Target) -> Schedule {
        let is_reduction =
            |effect: &Effect| matches!(effect, Effect::Reduce { .. } | Effect::Scan { .. });
        let reductions = kernel.effects.iter().any(is_reduction) || kernel.reduces_rows();
        let reduced: Vec<_> = kernel.reduced_dims().filter(|_| reductions).collect();
        let points = |dims: &[usize]| {
            dims.iter().try_fold(1u64, |points, &dim| points.checked_mul(kernel.dims[dim].fixed?))
        };
        let at_most = |dims: &[usize], limit| points(dims).is_some_and(|points| points <= limit);
        let work = work(kernel);

        // Short loops at the end move inside the one before them, which then fills the lanes.
        let last = kernel.dims.len().checked_sub(1);
        let short = match last {
            _ if kernel.reduces_rows() => Vec::new(),
            Some(last) if reduced.last() == Some(&last) && at_most(&[last], SHORT) => {
                reduced.clone()
            }
            Some(last) if !reductions && work >= HEAVY && at_most(&[last], SHORT) => vec![last],
            _ => Vec::new(),
        };
        let before = short.first().and_then(|first| first.checked_sub(1)).filter(|&dim| {
            kernel.dims[dim].role == Role::Parallel
                && !at_most(&[dim], SHORT)
                && at_most(&short, UNROLLED_POINTS)
        });
        let (vector, mut inner) = if before.is_some() { (before, short) } else { (last, reduced) };
        let extent = vector.map_or(Some(1), |dim| kernel.dims[dim].fixed);
        let along_rows = inner.pop_if(|dim| Some(*dim) == vector).is_some();

        let has_narrow = dtypes.iter().any(|dtype| dtype.real().bytes() == 4);
        let mut lanes = target.vector_bytes() as u64 / if has_narrow { 4 } else { 8 };
        if along_rows && work < HEAVY / 2 && extent.is_none_or(|extent| extent >= 16 * lanes) {
            // A second register of accumulators hides the latency of the first.
            lanes *= 2;
        }
        let gathers = kernel.operands.iter().any(|operand| !operand.indexed.is_empty());
        if work >= HEAVY && !gathers && target.vector_bytes() == 32 {
            // CPUs of this kind have more units than one long chain of arithmetic can feed.
            lanes *= 2;
        }
        if kernel.recurrence.is_some() && work < HEAVY {
            // Each iteration waits for the last, so only more vectors at once keep the units busy.
            lanes *= 4;
        }
        let lanes = extent.map_or(lanes, |extent| extent.min(lanes).next_power_of_two());

        let shape = if along_rows {
            Shape::Rows
        } else if let Some(dim) = transposed_dim(kernel).filter(|_| !reductions && inner.is_empty())
        {
            inner.push(dim);
            Shape::Tiles
        } else if at_most(&inner, STREAMS) || extent.is_some_and(|extent| extent <= lanes) {
            Shape::Columns
        } else {
            Shape::Strips
        };
        let trip_count =
            if along_rows { extent.map(|extent| extent.div_ceil(lanes)) } else { Some(1) };
        let backwards = |effect: &Effect| matches!(effect, Effect::Scan { reverse: true, .. });
        let is_outer = |dim: &usize| Some(*dim) != vector && !inner.contains(dim);
        Schedule {
            shape,
            outer: (0..kernel.dims.len()).filter(is_outer).collect(),
            unroll_inner: shape == Shape::Columns
                && at_most(&inner, UNROLLED_POINTS.min(UNROLLED_WORK / work.max(1))),
            vector,
            lanes: lanes as usize,
            always_masked: target.has_masks() && work >= HEAVY,
            thin_rows: shape == Shape::Columns
                && !reductions
                && extent.is_none()
                && kernel.dims.len() > 1
                && kernel.operands.len() > 3
                && kernel.recurrence.is_none()
                && work < HEAVY,
            narrow: false,
            reversed: kernel.reduced_dims().find(|_| kernel.effects.iter().any(backwards)),
            terms: points(&inner)
                .zip(trip_count)
                .map(|(points, trip_count)| points.saturating_mul(trip_count)),
            inner,
        }
    }
}
