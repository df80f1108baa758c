//! cuBLAS's batched products.

use crate::driver::{Format, State, decode, given};
use crate::order::{Task, Use};
use crate::require;
use half::{bf16, f16};
use num_complex::Complex64;

const F16: u32 = 2;
const BF16: u32 = 14;

/// An operand's address, type, leading dimension, and batch stride unless the address is of a list.
type Operand = (u64, u32, i64, Option<i64>);

/// The address of a matrix, and the index of its first element from there.
fn matrix(
    state: &mut State,
    task: &Task,
    (first, _, _, stride): Operand,
    nth: i64,
) -> Result<(u64, i64), String> {
    if let Some(stride) = stride {
        return require(stride > 0, "a batch stride isn't positive")
            .map(|()| (first, nth * stride));
    }
    let address = u64::from_ne_bytes(
        state.bytes(task, Use::Read, first + 8 * nth as u64, 8)?.as_chunks().0[0],
    );
    require(address.is_multiple_of(16), "a listed address is misaligned").map(|()| (address, 0))
}

fn multiply(
    (state, handle): (&mut State, usize),
    [a_op, b_op, compute]: [u32; 3],
    [m, n, k, batch]: [i64; 4],
    scalars: [*const u8; 2],
    operands: [Operand; 3],
) -> Result<(), String> {
    let task = &state.order.queue(state.blas_streams[handle])?;
    let [(_, a_type, a_leading, _), (_, b_type, b_leading, _), (_, c_type, c_leading, _)] =
        operands;
    // The numbers of `library_types.h` and `cublas_api.h`.
    let format = match (c_type, compute) {
        (0 | 4, 68) | (1 | 5, 70) if [a_type, b_type] == [c_type; 2] => {
            Format { double: compute == 70, complex: c_type >= 4 }
        }
        (0, 68) if a_type == b_type && matches!(a_type, F16 | BF16) => {
            Format { double: false, complex: false }
        }
        _ => return Err("the types don't go together".to_owned()),
    };
    let steps = |op: u32, leading: i64, rows: i64, columns: i64| match op {
        0 if leading >= rows.max(1) => Ok((1, leading)),
        1 if leading >= columns.max(1) => Ok((leading, 1)),
        _ => Err("a leading dimension is too small"),
    };
    let (a_steps, b_steps) = (steps(a_op, a_leading, m, k)?, steps(b_op, b_leading, k, n)?);
    steps(0, c_leading, m, n)?;
    let [alpha, beta] = scalars.map(|scalar| decode(given(scalar, format.bytes()), format));
    require((alpha, beta) == (Complex64::ONE, Complex64::ZERO), "it only multiplies")?;
    let factor = |state: &mut State, (first, start): (u64, i64), index: i64| {
        if a_type == c_type {
            return state.get(task, first, start + index, format);
        }
        require(first.is_multiple_of(2), "an address is misaligned")?;
        let bytes =
            state.bytes(task, Use::Read, first.wrapping_add_signed(2 * (start + index)), 2)?;
        let bytes = [bytes[0], bytes[1]];
        let value = if a_type == F16 {
            f16::from_ne_bytes(bytes).to_f64()
        } else {
            bf16::from_ne_bytes(bytes).to_f64()
        };
        Ok(value.into())
    };
    for nth in (0..batch).filter(|_| crate::computes()) {
        let [a, b, c] = operands.map(|operand| matrix(state, task, operand, nth));
        let (a, b, c) = (a?, b?, c?);
        for cell in 0..n * m {
            let (column, row, mut sum) = (cell / m, cell % m, Complex64::ZERO);
            for along in 0..k {
                let left = factor(state, a, row * a_steps.0 + along * a_steps.1)?;
                let right = factor(state, b, along * b_steps.0 + column * b_steps.1)?;
                sum += if format.complex { left * right } else { (left.re * right.re).into() };
            }
            state.set(task, c.0, c.1 + row + column * c_leading, format, sum)?;
        }
    }
    Ok(())
}

exports! {
    fn cublasCreate_v2(state, handle: &mut usize) {
        *handle = state.blas_streams.len();
        state.blas_streams.push(0);
    }
    fn cublasSetStream_v2(state, handle: usize, stream: usize) { state.blas_streams[handle] = stream }
    fn cublasGemmStridedBatchedEx_64(
        state, handle: usize, a_op: u32, b_op: u32, m: i64, n: i64, k: i64,
        alpha: *const u8, a: u64, a_type: u32, a_leading: i64, a_stride: i64,
        b: u64, b_type: u32, b_leading: i64, b_stride: i64,
        beta: *const u8, c: u64, c_type: u32, c_leading: i64, c_stride: i64,
        batch: i64, compute: u32, _: i32,
    ) {
        let (a, b) = ((a, a_type, a_leading, Some(a_stride)), (b, b_type, b_leading, Some(b_stride)));
        let operands = [a, b, (c, c_type, c_leading, Some(c_stride))];
        multiply((state, handle), [a_op, b_op, compute], [m, n, k, batch], [alpha, beta], operands)?
    }
    fn cublasGemmBatchedEx_64(
        state, handle: usize, a_op: u32, b_op: u32, m: i64, n: i64, k: i64,
        alpha: *const u8, a: u64, a_type: u32, a_leading: i64, b: u64, b_type: u32, b_leading: i64,
        beta: *const u8, c: u64, c_type: u32, c_leading: i64, batch: i64, compute: u32, _: i32,
    ) {
        let operands = [(a, a_type, a_leading, None), (b, b_type, b_leading, None), (c, c_type, c_leading, None)];
        multiply((state, handle), [a_op, b_op, compute], [m, n, k, batch], [alpha, beta], operands)?
    }
}
