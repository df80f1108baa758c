//! Reduces one box of parts into another.

use super::Move;
use axloom_core::{DType, ReduceOp};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// Passes NaN on, and takes 0 to be above -0.
macro_rules! extreme {
    ($float:ty, $wins:ident) => {
        |a: $float, b: $float| {
            if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).$wins()) { a } else { b }
        }
    };
}

impl Move {
    /// Sets each element of the target to its reduction with the source's.
    ///
    /// # Safety
    /// Both boxes must be valid and aligned for `dtype`, and disjoint.
    pub unsafe fn fold(self, dtype: DType, reduce_op: ReduceOp) {
        use {DType::*, ReduceOp::*};
        macro_rules! integers {
            ($integer:ty) => {
                match reduce_op {
                    Sum => self.reduce_as(<$integer>::wrapping_add),
                    Product => self.reduce_as(<$integer>::wrapping_mul),
                    Max => self.reduce_as(<$integer>::max),
                    Min => self.reduce_as(<$integer>::min),
                    And => self.reduce_as(|a: $integer, b| a & b),
                    Or => self.reduce_as(|a: $integer, b| a | b),
                }
            };
        }
        // SAFETY: each arm's type has the size and alignment of the dtype.
        unsafe {
            match (reduce_op, dtype) {
                (Sum | Max | Or, Bool) => self.reduce_as(|a: u8, b| a | b),
                (Product | Min | And, Bool) => self.reduce_as(|a: u8, b| a & b),
                (_, I8) => integers!(i8),
                (_, I16) => integers!(i16),
                (_, I32) => integers!(i32),
                (_, I64) => integers!(i64),
                (_, U8) => integers!(u8),
                (_, U16) | (Or, F16 | Bf16) => integers!(u16),
                (_, U32) | (Or, F32) => integers!(u32),
                (_, U64) | (Or, F64) => integers!(u64),
                (Or, Cf32) => self.reduce_as(|a: [u32; 2], b| [a[0] | b[0], a[1] | b[1]]),
                (Or, Cf64) => self.reduce_as(|a: [u64; 2], b| [a[0] | b[0], a[1] | b[1]]),
                // Real sums of these are done in `f32`, so at most one of the parts is not zero.
                (Sum, F16) => self.reduce_as(|a: f16, b| a + b),
                (Sum, Bf16) => self.reduce_as(|a: bf16, b| a + b),
                (Sum, F32) => self.reduce_as(|a: f32, b| a + b),
                (Sum, F64) => self.reduce_as(|a: f64, b| a + b),
                (Sum, Cf32) => self.reduce_as(|a: Complex32, b| a + b),
                (Sum, Cf64) => self.reduce_as(|a: Complex64, b| a + b),
                (Product, F32) => self.reduce_as(|a: f32, b| a * b),
                (Product, F64) => self.reduce_as(|a: f64, b| a * b),
                (Product, Cf32) => self.reduce_as(|a: Complex32, b| a * b),
                (Product, Cf64) => self.reduce_as(|a: Complex64, b| a * b),
                (Max, F32) => self.reduce_as(extreme!(f32, is_ge)),
                (Max, F64) => self.reduce_as(extreme!(f64, is_ge)),
                (Min, F32) => self.reduce_as(extreme!(f32, is_le)),
                (Min, F64) => self.reduce_as(extreme!(f64, is_le)),
                (_, F16 | Bf16) | (And, F32 | F64) | (And | Max | Min, Cf32 | Cf64) => {
                    unreachable!("no plan has the {reduce_op} of {dtype}")
                }
            }
        }
    }

    unsafe fn reduce_as<T: Copy>(self, fold: impl Fn(T, T) -> T) {
        let width = size_of::<T>() as isize;
        // SAFETY: the caller vouches for each row.
        self.rows(|from, to, row| unsafe {
            let (from, to) = (from.cast::<T>(), to.cast::<T>());
            if (row.from, row.to) == (width, width) {
                let parts = std::slice::from_raw_parts(from, row.len);
                let elements = std::slice::from_raw_parts_mut(to, row.len);
                return elements
                    .iter_mut()
                    .zip(parts)
                    .for_each(|(element, part)| *element = fold(*element, *part));
            }
            for i in 0..row.len as isize {
                let element = to.byte_offset(i * row.to);
                *element = fold(*element, *from.byte_offset(i * row.from));
            }
        });
    }
}
