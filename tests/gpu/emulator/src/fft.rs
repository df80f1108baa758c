//! cuFFT, by the definition of the transform.

use crate::driver::{Format, State, given};
use crate::order::Use;
use crate::require;
use num_complex::Complex64;
use std::f64::consts::TAU;

// The numbers of `cufft.h`, for single precision.
const C2C: u32 = 0x29;
const R2C: u32 = 0x2a;
const C2R: u32 = 0x2c;
const DOUBLE: u32 = 0x40;

#[derive(Clone, Default)]
pub struct Plan {
    ty: u32,
    lengths: Vec<i64>,
    batch: i64,
    sides: [Side; 2],
    stream: usize,
    work: u64,
    work_bytes: usize,
}

/// The input or the output.
#[derive(Clone, Default, PartialEq)]
struct Side {
    extents: Vec<i64>,
    embedding: Vec<i64>,
    stride: i64,
    distance: i64,
}

/// The coordinates of a row-major cell.
fn coordinates(mut cell: i64, extents: &[i64]) -> Vec<i64> {
    let mut at = vec![0; extents.len()];
    for (at, extent) in at.iter_mut().zip(extents).rev() {
        (*at, cell) = (cell % extent, cell / extent);
    }
    at
}

impl Side {
    fn new(lengths: &[i64], halved: bool, embed: *const i64, stride: i64, distance: i64) -> Side {
        let mut extents = lengths.to_vec();
        extents.iter_mut().rev().take(halved.into()).for_each(|last| *last = *last / 2 + 1);
        match embed.is_null() {
            true => Side {
                embedding: extents.clone(),
                stride: 1,
                distance: extents.iter().product(),
                extents,
            },
            false => {
                Side { embedding: given(embed, lengths.len()).to_vec(), stride, distance, extents }
            }
        }
    }

    /// `None` for a mode that symmetry leaves out.
    fn index(&self, nth: i64, at: &[i64]) -> Option<i64> {
        let flat = at.iter().zip(&self.embedding).fold(0, |flat, (at, extent)| flat * extent + at);
        (at.last() < self.extents.last()).then_some(nth * self.distance + flat * self.stride)
    }
}

fn transform(mut values: Vec<Complex64>, lengths: &[i64], sign: i32) -> Vec<Complex64> {
    let mut step = values.len();
    for n in lengths.iter().map(|&n| n as usize) {
        step /= n;
        let root = |k: usize| Complex64::cis(f64::from(sign) * TAU * k as f64 / n as f64);
        let roots: Vec<_> = (0..n).map(root).collect();
        let mode = |cell: usize| {
            let k = cell / step % n;
            (0..n).map(|j| values[cell - k * step + j * step] * roots[j * k % n]).sum()
        };
        values = (0..values.len()).map(mode).collect();
    }
    values
}

fn execute(
    state: &mut State,
    plan: i32,
    ty: u32,
    [from, to]: [u64; 2],
    sign: i32,
) -> Result<(), String> {
    let Plan { lengths, batch, sides: [input, output], stream, work, work_bytes, .. } =
        state.plans[plan as usize].clone();
    require(
        state.plans[plan as usize].ty == ty && sign.abs() == 1,
        "the plan is for another type",
    )?;
    let (kind, double) = (ty & !DOUBLE, ty & DOUBLE != 0);
    let task = &state.order.queue(stream)?;
    state.bytes(task, Use::Write, work, work_bytes)?.fill(0xff);
    require(kind == C2C || from != to, "a real transform in place needs padding")?;
    require(from != to || input == output, "a transform in place must keep its layout")?;
    require((from | to).is_multiple_of(if double { 16 } else { 8 }), "reals are misaligned")?;
    let [read, written] = [R2C, C2R].map(|real| Format { double, complex: kind != real });
    for (side, first, kind, format) in
        [(&input, from, Use::Read, read), (&output, to, Use::Write, written)]
    {
        let last = side.index(batch - 1, &Vec::from_iter(side.extents.iter().map(|it| it - 1)));
        state.bytes(task, kind, first, (last.unwrap_or(0) as usize + 1) * format.bytes())?;
    }
    if !crate::computes() {
        return Ok(());
    }
    let cells: Vec<_> =
        (0..lengths.iter().product()).map(|cell| coordinates(cell, &lengths)).collect();
    for nth in 0..batch {
        let mut values: Vec<Complex64> = Vec::new();
        for at in &cells {
            let opposite =
                Vec::from_iter(at.iter().zip(&lengths).map(|(at, len)| (len - at) % len));
            let get = |state: &mut State, at| {
                input.index(nth, at).map(|it| state.get(task, from, it, read)).transpose()
            };
            let mirrored =
                if kind == C2R { get(state, &opposite)?.map(|it| it.conj()) } else { None };
            let own = get(state, at)?;
            let differ = |(one, other): (Complex64, Complex64)| {
                one != other && one.is_finite() && other.is_finite()
            };
            require(!own.zip(mirrored).is_some_and(differ), "the modes must be symmetric")?;
            values.extend(own.or(mirrored));
        }
        for index in cells.iter().filter(|_| kind == C2R).flat_map(|at| input.index(nth, at)) {
            state.set(task, from, index, read, f64::NAN.into())?;
        }
        for (at, value) in cells.iter().zip(transform(values, &lengths, sign)) {
            output
                .index(nth, at)
                .map_or(Ok(()), |index| state.set(task, to, index, written, value))?;
        }
    }
    Ok(())
}

exports! {
    fn cufftCreate(state, plan: &mut i32) {
        *plan = state.plans.len() as i32;
        state.plans.push(Plan::default());
    }
    fn cufftDestroy(state, plan: i32) { state.plans[plan as usize] = Plan::default() }
    fn cufftSetAutoAllocation(_, _: i32, automatic: i32) { require(automatic == 0, "it can't")? }
    fn cufftSetStream(state, plan: i32, stream: usize) { state.plans[plan as usize].stream = stream }
    fn cufftSetWorkArea(state, plan: i32, work: u64) { state.plans[plan as usize].work = work }
    fn cufftMakePlanMany64(
        state, plan: i32, rank: i32, lengths: *const i64,
        in_embed: *const i64, in_stride: i64, in_distance: i64,
        out_embed: *const i64, out_stride: i64, out_distance: i64,
        ty: u32, batch: i64, work_bytes: &mut usize,
    ) {
        require((1..=3).contains(&rank) && batch > 0, "the rank or the batch is out of range")?;
        let lengths = given(lengths, rank as usize).to_vec();
        require(lengths.iter().all(|&length| length > 0), "a length is 0")?;
        let sides = [
            Side::new(&lengths, ty & !DOUBLE == C2R, in_embed, in_stride, in_distance),
            Side::new(&lengths, ty & !DOUBLE == R2C, out_embed, out_stride, out_distance),
        ];
        crate::note(format_args!("- {batch} of {lengths:?} with strides {} and {}", sides[0].stride, sides[1].stride));
        // cuFFT commonly asks for as much as the modes take.
        let modes = sides.iter().map(|side| side.extents.iter().product::<i64>()).min().unwrap_or(0);
        *work_bytes = (modes * batch) as usize * Format { double: ty & DOUBLE != 0, complex: true }.bytes();
        state.plans[plan as usize] = Plan { ty, lengths, batch, sides, work_bytes: *work_bytes, ..Plan::default() };
    }
    fn cufftExecC2C(state, plan: i32, from: u64, to: u64, sign: i32) { execute(state, plan, C2C, [from, to], sign)? }
    fn cufftExecZ2Z(state, plan: i32, from: u64, to: u64, sign: i32) {
        execute(state, plan, C2C | DOUBLE, [from, to], sign)?
    }
    fn cufftExecR2C(state, plan: i32, from: u64, to: u64) { execute(state, plan, R2C, [from, to], -1)? }
    fn cufftExecD2Z(state, plan: i32, from: u64, to: u64) { execute(state, plan, R2C | DOUBLE, [from, to], -1)? }
    fn cufftExecC2R(state, plan: i32, from: u64, to: u64) { execute(state, plan, C2R, [from, to], 1)? }
    fn cufftExecZ2D(state, plan: i32, from: u64, to: u64) { execute(state, plan, C2R | DOUBLE, [from, to], 1)? }
}
