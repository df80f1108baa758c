//! The Rust types of elements, and the casts between them and the runtime's bytes.

use axloom_core::DType;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::fmt::{Debug, Display};

/// What an [`Array`](crate::Array) can hold: `bool`, the integers of 8 to 64 bits, [`struct@f16`], [`bf16`], `f32`, `f64`,
/// [`Complex32`] (a program's `cf32`) and [`Complex64`] (`cf64`). No other type can implement it.
pub trait Element: Copy + Default + Debug + Display + Send + Sync + 'static + Sealed {}

/// Its types have no padding, take all-zero bytes, and are laid out as the runtime lays out `DTYPE`.
pub trait Sealed {
    #[doc(hidden)]
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {}
        impl Sealed for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64, Complex32 => Cf32,
    Complex64 => Cf64
);

/// The elements of a block of an array.
pub(crate) fn elements_of<T: Element>(bytes: &[u8]) -> &[T] {
    assert!(T::DTYPE != DType::Bool || bytes.iter().all(|&byte| byte <= 1));
    // SAFETY: every bit pattern is a number, and those of a `bool` were just checked.
    let (before, elements, after) = unsafe { bytes.align_to() };
    assert!(before.is_empty() && after.is_empty(), "the runtime aligns its blocks");
    elements
}

/// A new block, set to zeros.
pub(crate) fn zeroed_elements<T: Element>(bytes: &mut [u8]) -> &mut [T] {
    bytes.fill(0);
    // SAFETY: zeros are a valid element, and an element has no padding to leave in the bytes.
    let (before, elements, after) = unsafe { bytes.align_to_mut() };
    assert!(before.is_empty() && after.is_empty(), "the runtime aligns its blocks");
    elements
}

/// Has an array fill `elements` with all of its own.
pub(crate) fn read_into<T: Element>(
    array: &axloom_runtime::Array,
    elements: &mut [T],
) -> axloom_runtime::Result<()> {
    assert_eq!(array.dtype(), T::DTYPE);
    // SAFETY: elements have no padding, and an array of their dtype writes only valid ones.
    let (_, bytes, _) = unsafe { elements.align_to_mut::<u8>() };
    array.read_into(bytes)
}
