//! What the Python package needs beyond the public interface. It may change in any release.

use crate::placement::Placement;
use crate::{AnyArray, EntryPoint, Error, Mesh, Options, Result, call};
use axloom_core::DType;
use axloom_runtime::{self as runtime, ArrayType, Host, Loaded, Ranks};
use std::sync::Arc;

pub fn devices(mesh: &Mesh) -> &runtime::Mesh {
    mesh.runtime()
}

pub fn mesh_on(ranks: &Ranks, axes: Vec<(String, usize)>) -> Result<Mesh> {
    Mesh::on_ranks(ranks, axes)
}

pub fn wrap(mesh: &Mesh, array: runtime::Array) -> AnyArray {
    AnyArray::new(mesh, array)
}

pub fn untyped(array: &AnyArray) -> &runtime::Array {
    &array.untyped
}

pub fn error(error: runtime::Error) -> Error {
    Error::of(error)
}

/// The names in a text such as `x @ a, y`.
pub fn axis_names(mesh: &Mesh, axes: &str) -> Result<Vec<String>> {
    Ok(Placement::parse(axes, mesh.shape())?.names().map(str::to_owned).collect())
}

pub fn array_type(mesh: &Mesh, dtype: DType, axes: &str, shape: &[u64]) -> Result<ArrayType> {
    Placement::parse(axes, mesh.shape())?.with_shape(dtype, shape)
}

pub fn hosted_by(mut options: Options, host: &'static dyn Host) -> Options {
    options.hooks.host = Some(host);
    options
}

/// Compiles a call before its arguments are on the mesh, so that they can go straight to their places.
/// The sizes are those of each axis of each parameter.
pub fn prepare(
    entry_point: &EntryPoint,
    mesh: &Mesh,
    options: &Options,
    sizes: Vec<u64>,
) -> Result<Arc<Loaded>> {
    call::prepare(entry_point, mesh, options, sizes)
}
