//! cuBLAS, through its 64-bit interface. Matrices are column-major, and distances in elements.
//!
//! From its manual and release notes, the runtime assumes that no batch stride may be 0, that the
//! product isn't read if β is 0, and that 16-bit factors with an `f32` product use the tensor cores.

use super::driver::runnable;
use super::library::{Library, call};
use super::{Gpu, Handle};
use crate::{Result, lock};
use axloom_core::DType;
use axloom_core::Encoding::*;
use axloom_core::Precision::{Brain, Double, Half, Single};
use axloom_core::gpu::Factor;
use cudarc::cublas::sys::{self, cublasComputeType_t as Compute, cudaDataType as Data};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

pub(super) static LIBRARY: Library = Library {
    name: "cuBLAS",
    files: || runnable(&["libcublas.so.13", "libcublas.so.12"]),
    newest: "cublasGemmStridedBatchedEx_64",
    // SAFETY: it gives a constant C string for any number.
    describe: |status| unsafe { LIBRARY.text_from("cublasGetStatusName", status) },
    opened: OnceLock::new(),
};

pub(super) type Blas = Handle<sys::cublasHandle_t>;

/// `c = a · b`, where `a` is `m` by `k` and `b` is `k` by `n`.
pub(in crate::cuda) struct Gemm {
    /// That of both factors. The product of 16-bit floats is an `f32`, and any other has their dtype.
    pub dtype: DType,
    /// `m`, `n`, `k` and the batch.
    pub sizes: [i64; 4],
    pub factors: [Factor; 3],
}

impl Gemm {
    /// Whether it takes lists of its matrices' addresses.
    pub fn is_listed(&self) -> bool {
        self.factors.iter().any(|factor| factor.batch_stride.is_none())
    }
}

impl Gpu {
    /// Loads cuBLAS, unless it is there.
    pub(in crate::cuda) fn prepare_blas(&self) -> Result<()> {
        let (mut blas, stream, mut handle) = (lock(&self.blas), self.enter()?, null_mut());
        if blas.is_none() {
            LIBRARY.load()?;
            // SAFETY: the handle is new, and the stream is never destroyed.
            unsafe {
                call!(cublasCreate_v2(&mut handle))?;
                call!(cublasSetStream_v2(handle, stream.cast()))?;
            }
            *blas = Some(Handle(handle));
        }
        Ok(())
    }

    /// `at` has the first matrix of each operand, or its list.
    ///
    /// # Safety
    /// The matrices and the lists must lie in this GPU's memory, and the product apart from its factors.
    pub(in crate::cuda) unsafe fn multiply(&self, gemm: &Gemm, at: [*mut u8; 3]) -> Result<()> {
        // A real is the first half of a complex number. These compute types don't ask for TF32.
        let single = (Compute::CUBLAS_COMPUTE_32F, [1f32, 0.0].map(f32::to_ne_bytes).concat());
        let double = (Compute::CUBLAS_COMPUTE_64F, [1f64, 0.0].map(f64::to_ne_bytes).concat());
        let (data, (compute, one)) = match gemm.dtype.encoding() {
            Float(Half) => (Data::CUDA_R_16F, single),
            Float(Brain) => (Data::CUDA_R_16BF, single),
            Float(Single) => (Data::CUDA_R_32F, single),
            Complex(Single) => (Data::CUDA_C_32F, single),
            Float(Double) => (Data::CUDA_R_64F, double),
            Complex(Double) => (Data::CUDA_C_64F, double),
            Truth | Signed(_) | Unsigned(_) | Complex(Half | Brain) => {
                unreachable!("a GPU's plan has no such product")
            }
        };
        let sums = if gemm.dtype.is_half() { Data::CUDA_R_32F } else { data };
        // As `u128`s, they are aligned as any complex number must be.
        let mut padded = [0; 16];
        padded[..one.len()].copy_from_slice(&one);
        let scalars = [u128::from_ne_bytes(padded), 0];
        let [one, zero] = scalars.each_ref().map(|it| std::ptr::from_ref(it).cast::<c_void>());
        let operation = |factor: Factor| match factor.transposed {
            true => sys::cublasOperation_t::CUBLAS_OP_T,
            false => sys::cublasOperation_t::CUBLAS_OP_N,
        };
        let ([m, n, k, batch], [a, b, c], blas) = (gemm.sizes, gemm.factors, lock(&self.blas));
        self.enter()?;
        let (blas, usual) =
            (blas.expect("it was prepared").0, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        // SAFETY: as the caller says. With a second scalar of zero, the product isn't read.
        #[rustfmt::skip]
        return unsafe {
            match gemm.factors.map(|factor| factor.batch_stride) {
                [Some(a_stride), Some(b_stride), Some(c_stride)] => call!(cublasGemmStridedBatchedEx_64(
                    blas, operation(a), operation(b), m, n, k,
                    one, at[0].cast(), data, a.leading, a_stride, at[1].cast(), data, b.leading, b_stride,
                    zero, at[2].cast(), sums, c.leading, c_stride, batch, compute, usual,
                )),
                _ => call!(cublasGemmBatchedEx_64(
                    blas, operation(a), operation(b), m, n, k,
                    one, at[0].cast(), data, a.leading, at[1].cast(), data, b.leading,
                    zero, at[2].cast(), sums, c.leading, batch, compute, usual,
                )),
            }
        };
    }
}
