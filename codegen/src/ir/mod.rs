//! A typed layer over melior, in which generated code reads like arithmetic.
//!
//! An operation with no side effect is built once, in the outermost loop where its operands exist.
//! Scalars stay scalar until they meet a vector.

mod builder;
mod control;
#[cfg(feature = "cuda")]
mod gpu;
mod lanes;
mod memory;
mod types;
mod value;

pub use builder::{Builder, Op};
#[cfg(feature = "cuda")]
pub use gpu::{CHIP, PTX_VERSION, Symbol};
pub use memory::ZERO_ROW_BYTES;
pub use types::{Elem, Ty};
pub use value::Value;
