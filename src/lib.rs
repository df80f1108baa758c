//! Tensor programs over named axes, compiled for a mesh of devices.
//!
//! Write the program in [`program!`], which turns each `pub fn` into a Rust function. Make a
//! [`Mesh`], put [`Array`]s on it, and call. The planner places everything between the arguments
//! and the results, and finds the collectives.
//!
//! ```
//! use axloom::{Array, Mesh, ndarray::array};
//!
//! axloom::program! {
//!     mesh a;
//!
//!     #[axis_resources(row = a)]
//!     #[aot(mesh(a = 2), sizes(row = 3, col = 2))]
//!     pub fn column_sums(table: f32[row, col], scale: f32[]) -> f32[col] {
//!         scale * sum(table, row)
//!     }
//! }
//!
//! let mesh = Mesh::new([("a", 2)])?;
//! let table = Array::from_ndarray(&mesh, "row @ a, col", &array![[1., 2.], [3., 4.], [5., 6.]])?;
//! let sums = column_sums(&mesh, &table, 10.0)?;
//! assert_eq!(sums.to_ndarray()?, array![90., 120.].into_dyn());
//! # Ok::<(), axloom::Error>(())
//! ```
//!
//! # Features
//!
//! - `aot` (the default) compiles each `#[aot(…)]` variant during `cargo build`. The binary holds
//!   no compiler.
//! - `cuda` runs on NVIDIA GPUs; see `Mesh::on_gpus`. The binary loads their driver and libraries
//!   when it needs them.
//! - `jit` compiles for any other sizes and mesh at the first call, and caches the result. It
//!   also brings `Program`, which loads a program from a file or from text. The binary holds LLVM.
//! - `mpi` puts a device on each rank under `mpirun` or `srun`; see [`Mesh`]. The binary links the
//!   system's MPI.

#![deny(missing_docs)]

mod any_array;
mod array;
#[cfg(feature = "compiler")]
#[doc(hidden)]
pub mod binding;
mod block;
#[doc(hidden)]
mod call;
mod element;
mod error;
#[doc(hidden)]
mod function;
mod hooks;
mod mesh;
mod options;
mod placement;
#[cfg(feature = "compiler")]
mod program;
mod report;
mod safetensors;

pub use any_array::AnyArray;
pub use array::{Array, Scalar};
pub use block::{Block, BlockMut};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use hooks::Emitted;
pub use mesh::Mesh;
#[cfg(feature = "mpi")]
pub use mpi;
pub use options::{Constant, Options};
#[cfg(feature = "compiler")]
pub use program::{EntryPoint, Port, Program};
pub use report::{Collective, Report, Stats};
pub use safetensors::{Safetensors, Tensors};
pub use {half, ndarray, num_complex};

/// Checks a program, and gives each of its entry points a typed Rust function.
///
/// A wrong axis name or dtype is a compile error on the token at fault. For
/// `pub fn f(…) -> …` it defines:
///
/// | Item | Use |
/// |---|---|
/// | `f(&mesh, …)` | Calls it. |
/// | `f::with(&mesh, &options, …)` | Calls it with [`Options`]: sizes, consts and limits. |
/// | `f::explain(&mesh, &options)` | Gives the plan's [`Report`], and runs nothing. |
/// | `f::explain_devices(8, &options)` | Ranks the meshes of 8 devices that [`Mesh::new`] could make, and gives the fastest one's report. |
///
/// | In the program | In Rust |
/// |---|---|
/// | `t: f32[x, y]` | `&Array<f32>`, in any axis order and placement |
/// | `s: f32[]` | `impl Scalar<f32>`: a number, or an [`Array`] with no axes |
/// | `#[donate] t: f32[x]` | `Array<f32>`, by value |
/// | `struct Mlp { w: f32[d] }` | `struct Mlp { pub w: Array<f32> }`, passed as an array is |
/// | one result, or several | an [`Array`] or a struct, or a tuple of them |
///
/// # Ahead of time
///
/// Each `#[aot(…)]` on an entry point compiles one variant of it. Every part is optional:
///
/// ```text
/// #[aot(mesh(a = 2, b = 4), sizes(x = 256), consts(STEPS = 10), backend = cpu, cpu = "znver4",
///       memory_limit = 1_000_000_000, bandwidth = 1e10, latency(a = 2e-6))]
/// ```
///
/// A call runs the variant that has its mesh, sizes and consts. A size that neither the arguments
/// nor the options give comes from the variant. If there is no such variant, the call compiles one
/// under the `jit` feature, and else fails with [`ErrorKind::NotCompiled`].
pub use axloom_macros::program;

/// What [`program!`] expands to, and what the command line needs. It is no part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::Results;
    pub use crate::function::{Argument, Code, Function, Parameter, Variant};
    #[cfg(feature = "compiler")]
    pub use crate::program::Job;
    pub use crate::safetensors::{Fields, Named};
}
