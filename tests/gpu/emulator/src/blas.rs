//! cuBLAS's batched product.

use crate::driver::{Format, decode, given};
use crate::order::Use;
use crate::require;
use half::{bf16, f16};
use num_complex::Complex64;

const F16: u32 = 2;
const BF16: u32 = 14;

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
        let task = &state.order.queue(state.blas_streams[handle])?;
        require([a_stride, b_stride, c_stride].iter().all(|&it| it > 0), "a batch stride isn't positive")?;
        // The numbers of `library_types.h` and `cublas_api.h`.
        let format = match (c_type, compute) {
            (0 | 4, 68) | (1 | 5, 70) if [a_type, b_type] == [c_type; 2] => {
                Format { double: compute == 70, complex: c_type >= 4 }
            }
            (0, 68) if a_type == b_type && matches!(a_type, F16 | BF16) => Format { double: false, complex: false },
            _ => return Err("the types don't go together".to_owned()),
        };
        let steps = |op: u32, leading: i64, rows: i64, columns: i64| match op {
            0 if leading >= rows.max(1) => Ok((1, leading)),
            1 if leading >= columns.max(1) => Ok((leading, 1)),
            _ => Err("a leading dimension is too small"),
        };
        let (a_steps, b_steps) = (steps(a_op, a_leading, m, k)?, steps(b_op, b_leading, k, n)?);
        steps(0, c_leading, m, n)?;
        let width = 4 << (u32::from(format.double) + u32::from(format.complex));
        let [alpha, beta] = [alpha, beta].map(|scalar| decode(given(scalar, width), format));
        require((alpha, beta) == (Complex64::ONE, Complex64::ZERO), "it only multiplies")?;
        for cell in 0..batch * n * m {
            let (nth, column, row, mut sum) = (cell / m / n, cell / m % n, cell % m, Complex64::ZERO);
            for along in 0..k {
                let mut factor = |first: u64, index: i64| {
                    if a_type == c_type {
                        return state.get(task, first, index, format);
                    }
                    require(first.is_multiple_of(2), "an address is misaligned")?;
                    let bytes = state.bytes(task, Use::Read, first.wrapping_add_signed(2 * index), 2)?;
                    let bytes = [bytes[0], bytes[1]];
                    let value = if a_type == F16 { f16::from_ne_bytes(bytes).to_f64() } else { bf16::from_ne_bytes(bytes).to_f64() };
                    Ok(value.into())
                };
                let left = factor(a, nth * a_stride + row * a_steps.0 + along * a_steps.1)?;
                let right = factor(b, nth * b_stride + along * b_steps.0 + column * b_steps.1)?;
                sum += if format.complex { left * right } else { (left.re * right.re).into() };
            }
            state.set(task, c, nth * c_stride + row + column * c_leading, format, sum)?;
        }
    }
}
