//! Decides which entry points a kernel gets.

use crate::nest::schedule::{HEAVY, arithmetic};
use axloom_core::ScatterOp;
use axloom_core::gpu::{GpuKernel, Schedule, WARP_SHIFT};
use axloom_core::kernel::{Effect, Instr, Kernel, Role, Stride};

/// The points that a thread of a light kernel takes, so that several loads are under way at once.
const POINTS: u32 = 4;
/// The widest access.
const WIDE_BYTES: usize = 16;
/// The shared memory that a block may declare.
const SHARED_BYTES: usize = 48 << 10;
/// The parameters that an entry point may have, less the fault's address.
const PARAMETER_BYTES: usize = 32_764 - 8;
/// A tile's rows are one longer than it is wide, so that a column is spread over all the banks.
pub const TILE_PITCH: usize = (1 << WARP_SHIFT) + 1;

/// Refuses a kernel that is malformed, or too large for a GPU.
pub fn describe(kernel: &Kernel, module: usize, meets_boxes: bool) -> Result<GpuKernel, String> {
    kernel.verify().map_err(|why| format!("is malformed: {why}"))?;
    if kernel.reduces_rows() {
        return Err("reduces rows, which is for CPUs only".to_owned());
    }
    let count = |is: fn(&Effect) -> bool| kernel.effects.iter().filter(|it| is(it)).count() as u32;
    let scans = count(|effect| matches!(effect, Effect::Scan { .. }));
    let reductions = scans + count(|effect| matches!(effect, Effect::Reduce { .. }));
    let schedule = match (scans, reductions) {
        (_, 0) => map(kernel),
        (0, _) => Schedule::Reduce { reductions },
        _ => Schedule::Scan { reductions, points: points(kernel) },
    };
    // The boxes of any other kernel must take turns.
    let is_free = matches!(&schedule, Schedule::Map { contested, .. } if contested.is_empty());
    let described = GpuKernel {
        module,
        roles: kernel.dims.iter().map(|dim| dim.role).collect(),
        indexed: kernel.operands.iter().map(|operand| operand.indexed.len()).collect(),
        schedule,
        takes_boxes: meets_boxes && is_free && !kernel.dims.is_empty(),
    };
    match 8 * described.words().count() {
        ..=PARAMETER_BYTES => Ok(described),
        bytes => Err(format!(
            "has {} operands, whose arguments take {bytes} bytes, and a GPU's limit is \
             {PARAMETER_BYTES}",
            kernel.operands.len()
        )),
    }
}

fn points(kernel: &Kernel) -> u32 {
    if arithmetic(kernel) < HEAVY && !kernel.dims.is_empty() { POINTS } else { 1 }
}

fn map(kernel: &Kernel) -> Schedule {
    let points = points(kernel);
    let bytes = |operand: usize| kernel.operands[operand].dtype.bytes();
    let plain = || (0..kernel.operands.len()).filter(|&at| kernel.operands[at].indexed.is_empty());
    let step = |operand: usize| kernel.operands[operand].strides.last().copied();

    let wide: Vec<_> = plain().filter(|&at| step(at) == Some(Stride::Fixed(1))).collect();
    let is_dense = plain().all(|at| matches!(step(at), Some(Stride::Fixed(0 | 1))));
    // Elements at computed positions are taken one by one, so neighbouring threads should keep to
    // neighbouring points.
    let picks = kernel.operands.iter().any(|operand| !operand.indexed.is_empty());
    let widest = wide.iter().map(|&at| bytes(at)).max().filter(|_| is_dense && !picks);
    let lanes = widest.map_or(1, |widest| points.min((WIDE_BYTES / widest) as u32));

    let is_loaded = |at: usize| {
        kernel
            .body
            .iter()
            .any(|instr| matches!(instr, Instr::Load { operand, .. } if *operand == at))
    };
    let is_written = |at: usize| {
        kernel
            .effects
            .iter()
            .any(|it| matches!(it, Effect::Store { operand, .. } if *operand == at))
    };
    let is_apart =
        |at: usize| kernel.dims.len() > 1 && !matches!(step(at), Some(Stride::Fixed(-4..=4)));
    let mut used = 0;
    let staged = plain().filter(|&at| is_loaded(at) && !is_written(at) && is_apart(at));
    let staged = staged.take_while(|&at| {
        used += (TILE_PITCH * bytes(at)) << WARP_SHIFT;
        used <= SHARED_BYTES
    });
    Schedule::Map {
        points,
        lanes,
        wide: wide.into_iter().map(|at| (at, bytes(at) as u32)).collect(),
        staged: staged.collect(),
        contested: contested(kernel),
    }
}

fn contested(kernel: &Kernel) -> Vec<usize> {
    let repeats = kernel.dims.iter().any(|dim| dim.role == Role::Serial);
    let is_stored = |at: &usize| {
        let stores = |it: &Effect| matches!(it, Effect::Scatter { operand, scatter_op: ScatterOp::Store, .. } if operand == at);
        repeats && kernel.effects.iter().any(stores)
    };
    (0..kernel.operands.len()).filter(is_stored).collect()
}
