//! What the compiler and the runtime share: dtypes, meshes, layouts, kernels and the executable.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

pub mod abi;
mod dtype;
mod elementwise;
mod executable;
mod forecast;
pub mod geometry;
pub mod gpu;
pub mod kernel;
mod layout;
pub mod limits;
pub mod memory;
mod mesh;
mod number;
pub mod plan;
mod platform;
mod precision;
mod scalar;
mod tensor;

pub use dtype::{DType, Encoding};
pub use elementwise::{Elementwise, ReduceOp, ScatterOp};
pub use executable::{Code, Executable, MachineCode};
pub use forecast::{
    Collective, Forecast, forecast, forecast_quickly, peak_bytes, sampled_devices,
    staged_peak_bytes, total_bytes,
};
pub use layout::{AxisSharding, BlockBounds, Halo, Held, Layout, Partial};
pub use mesh::{MeshAxes, MeshShape};
pub use number::Number;
pub use platform::{Platform, RANK_SLICE_BYTES};
pub use precision::Precision;
pub use scalar::Scalar;
pub use tensor::HostTensor;
