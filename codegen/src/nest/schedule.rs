//! Decides the order of a kernel's loops, and which of them runs on vectors.

use super::edges::{Edged, edged_loads, ramps};
use super::reduction::narrow_product;
use crate::Target;
use axloom_core::DType;
use axloom_core::kernel::{Effect, Instr, Kernel, Operand, Role, Stride};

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
/// From this many on, so does a mask on every vector.
const LEAST_MASKED: u64 = 100;
/// From this many on, so do the masks at a row's edges, and a body is compiled just once.
const LEAST_UNPEELED: u64 = 500;
/// A vector's mask has to fit a word.
const MOST_LANES: u64 = 64;
/// How many light rows are reduced side by side. Memory is faster with several streams.
const ROWS_AT_ONCE: usize = 4;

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
    /// For each instruction, whether it loads along a row with edges.
    pub edged: Vec<Option<Edged>>,
    /// Whether the vectors at those edges get loops of their own.
    pub peels: bool,
    /// How many rows of the last outer dimension are reduced in one loop.
    pub rows_at_once: usize,
    pub has_one_gather: bool,
    /// Whether the offsets into a small operand are summed in 32 bits.
    pub narrow: bool,
    /// The dimension that runs backwards.
    pub reversed: Option<usize>,
    /// How many terms each lane of an accumulator takes, if that is known.
    pub terms: Option<u64>,
}

fn cost(instr: &Instr) -> u64 {
    match instr {
        Instr::Const(_) => 0,
        Instr::Apply { op, .. } => u64::from(op.work()),
        _ => 1,
    }
}

fn scatters(kernel: &Kernel) -> u64 {
    20 * kernel.effects.iter().filter(|effect| matches!(effect, Effect::Scatter { .. })).count()
        as u64
}

/// Roughly how many operations a point takes.
#[cfg(feature = "cuda")]
pub fn arithmetic(kernel: &Kernel) -> u64 {
    kernel.body.iter().map(cost).sum::<u64>() + scatters(kernel)
}

/// The operations for each vector of a CPU, and how many indices it gathers by.
fn work(kernel: &Kernel) -> (u64, u64) {
    let long = kernel.dims.iter().rposition(|dim| dim.fixed.is_none_or(|extent| extent > SHORT));
    let Some(first) = long.or(kernel.dims.len().checked_sub(1)) else {
        return (kernel.body.iter().map(cost).sum(), 0);
    };
    let (ramps, edged) = (ramps(kernel, first), edged_loads(kernel, first, 1));
    let varies = Vec::from_iter((first..kernel.dims.len()).map(|dim| kernel.varies_along(dim)));
    let varies = |reg: usize| kernel.recurrence.is_some() || varies.iter().any(|along| along[reg]);
    let (mut operations, mut gathers) = (scatters(kernel), 0);
    for (reg, instr) in
        kernel.body.iter().enumerate().filter(|it| varies(it.0) && ramps[it.0].is_none())
    {
        operations += cost(instr);
        if let (Instr::Load { indices, .. }, None) = (instr, edged[reg]) {
            gathers += indices.iter().filter(|&&index| varies(index as usize)).count() as u64;
        }
    }
    (operations + 5 * gathers, gathers + scatters(kernel))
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
            edged: Vec::new(),
            peels: false,
            rows_at_once: 1,
            has_one_gather: false,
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
        let (work, gathers) = work(kernel);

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

        let widths =
            dtypes.iter().filter(|&&it| it != DType::Bool).map(|it| it.real().bytes() as u64);
        // Narrow numbers fill a vector by themselves only if nothing wider stands beside them.
        let width = match (widths.clone().min(), widths.max()) {
            (_, Some(widest @ ..4)) => widest,
            (Some(..=4), _) => 4,
            _ => 8,
        };
        let mut lanes = target.vector_bytes() as u64 / width;
        let is_outer = |dim: &usize, inner: &[usize]| Some(*dim) != vector && !inner.contains(dim);
        let only_reduces = !kernel.reduces_rows()
            && kernel.effects.iter().all(|it| matches!(it, Effect::Reduce { .. }));
        let is_light = work < HEAVY / 2 && kernel.recurrence.is_none();
        let has_rows = (0..kernel.dims.len()).any(|dim| is_outer(&dim, &inner));
        let shares_loops =
            along_rows && is_light && only_reduces && has_rows && kernel.effects.len() <= 2;
        if reductions
            && is_light
            && !shares_loops
            && (along_rows || !at_most(&inner, STREAMS))
            && extent.is_none_or(|extent| extent >= 16 * lanes)
        {
            // A second register of accumulators hides the latency of the first.
            lanes *= 2;
        }
        // The rows of a filter overlap, so they are one stream however many there are.
        let overlaps = |operand: &Operand| {
            let is_near = |&dim: &usize| matches!(operand.strides[dim], Stride::Fixed(-4..=4));
            vector.is_some_and(|dim| operand.strides[dim] == Stride::Fixed(0))
                || inner.last().is_some_and(is_near)
        };
        let is_filter = !along_rows && only_reduces && is_light && gathers == 0 && !at_most(&inner, STREAMS)
            && kernel.body.iter().all(|it| !matches!(*it, Instr::Load { operand, .. } if !overlaps(&kernel.operands[operand])));
        if is_filter && !inner.is_empty() {
            lanes *= 2;
        }
        let is_long =
            extent.is_none_or(|extent| extent >= 16 * lanes) && kernel.recurrence.is_none();
        let is_one_chain = is_long && !is_light && (reductions || kernel.operands.len() <= 6);
        // The CPU has more units than one long chain of arithmetic can feed.
        if gathers == 0 && work >= HEAVY && target.vector_bytes() == 32 {
            lanes *= 2;
        }
        if gathers == 0
            && is_one_chain
            && (target.has_masks() || (target.vector_bytes() == 32 && work < LEAST_UNPEELED / 2))
        {
            lanes *= 2;
        }
        if kernel.recurrence.is_some() && work < HEAVY {
            // Each iteration waits for the last, so only more vectors at once keep the units busy.
            lanes *= if reductions { 2 } else { 4 };
        }
        let lanes = lanes.min(MOST_LANES);
        let lanes = extent.map_or(lanes, |extent| extent.min(lanes).next_power_of_two());

        let shape = if along_rows {
            Shape::Rows
        } else if let Some(dim) = transposed_dim(kernel).filter(|_| !reductions && inner.is_empty())
        {
            inner.push(dim);
            Shape::Tiles
        } else if is_filter
            || at_most(&inner, STREAMS)
            || extent.is_some_and(|extent| extent <= lanes)
        {
            Shape::Columns
        } else {
            Shape::Strips
        };
        let trip_count =
            if along_rows { extent.map(|extent| extent.div_ceil(lanes)) } else { Some(1) };
        let backwards = |effect: &Effect| matches!(effect, Effect::Scan { reverse: true, .. });
        let reversed = kernel.reduced_dims().find(|_| kernel.effects.iter().any(backwards));
        let forwards = vector.filter(|&dim| reversed != Some(dim) && lanes > 1);
        let edged = forwards.map_or(Vec::new(), |dim| edged_loads(kernel, dim, lanes as usize));
        let streams = kernel.operands.iter().any(|operand| operand.streams);
        Schedule {
            shape,
            outer: (0..kernel.dims.len()).filter(|dim| is_outer(dim, &inner)).collect(),
            unroll_inner: shape == Shape::Columns
                && at_most(&inner, UNROLLED_POINTS.min(UNROLLED_WORK / work.max(1))),
            vector,
            lanes: lanes as usize,
            always_masked: target.has_masks() && work >= LEAST_MASKED && !streams,
            thin_rows: shape == Shape::Columns
                && !reductions
                && extent.is_none()
                && kernel.dims.len() > 1
                && kernel.operands.len() > 3
                && kernel.recurrence.is_none()
                && edged.iter().all(Option::is_none)
                && work < HEAVY,
            peels: work < LEAST_UNPEELED || !target.has_masks(),
            edged,
            rows_at_once: match kernel.effects[..] {
                _ if !shares_loops => 1,
                // A narrow row is read faster than the wide factor that the rows share.
                [Effect::Reduce { value, .. }] if narrow_product(kernel, value).is_some() => {
                    2 * ROWS_AT_ONCE
                }
                _ => ROWS_AT_ONCE,
            },
            has_one_gather: gathers == 1,
            narrow: false,
            reversed,
            terms: points(&inner)
                .zip(trip_count)
                .map(|(points, trip_count)| points.saturating_mul(trip_count)),
            inner,
        }
    }
}
