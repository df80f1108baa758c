//! An entry point as `program!` describes it, and the way from a call to its loaded code.

#[cfg(feature = "jit")]
mod jit;
mod variant;

pub use variant::{Code, Variant};

use crate::{Array, Element, Error, Mesh, Options, Report, Result, Scalar, Stats};
use axloom_core::MeshShape;
use axloom_core::report::{self, Meshes, Usage};
use axloom_io::Staging;
use axloom_runtime::{Loaded, Outcome};
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use variant::Request;

/// A `pub fn`. It is a `static`, and its address is its identity.
pub struct Function {
    pub name: &'static str,
    pub mesh_axes: &'static [&'static str],
    pub float_consts: &'static [&'static str],
    /// One for each tensor; a struct has several.
    pub parameters: &'static [Parameter],
    pub variants: &'static [Variant],
    /// The name and the text of each of the program's files.
    pub sources: &'static [(&'static str, &'static str)],
}

pub struct Parameter {
    pub name: &'static str,
    pub axes: &'static [&'static str],
}

/// A tensor on its way into a call.
pub struct Argument(axloom_runtime::Array);

impl Argument {
    /// Takes a donated array, or a clone of any other.
    pub fn array<T: Element>(array: Array<T>) -> Argument {
        Argument(array.untyped)
    }

    pub fn scalar<T: Element>(mesh: &Mesh, value: impl Scalar<T>) -> Result<Argument> {
        value.into_array(mesh).map(Argument::array)
    }
}

/// A call's tensors, in the order of the signature.
pub struct Results<'a> {
    mesh: &'a Mesh,
    arrays: std::vec::IntoIter<axloom_runtime::Array>,
}

impl Results<'_> {
    pub fn take<T: Element>(&mut self) -> Array<T> {
        Array::new(self.mesh, self.arrays.next().expect("the plan has the signature's results"))
    }
}

impl Function {
    pub fn call<'a, const N: usize>(
        &'static self,
        mesh: &'a Mesh,
        options: &Options,
        arguments: [Argument; N],
    ) -> Result<Results<'a>> {
        // A trace changes no code.
        let untraced = options.trace.as_ref().map(|_| Options { trace: None, ..options.clone() });
        let (trace, options) = (options.trace.as_deref(), untraced.as_ref().unwrap_or(options));
        let key = (std::ptr::from_ref(self).addr(), self.argument_sizes(&arguments)?);
        let loaded = match mesh.calls().find(&key, options) {
            Some(loaded) => loaded,
            None => {
                let request = Request::new(self, target(mesh), options, Some(&key.1))?;
                let executable = request.executable(mesh.runtime().ranks())?;
                let loaded = Arc::new(Loaded::new(mesh.runtime(), &executable).map_err(Error::of)?);
                let mut all = lock(&mesh.calls().loaded);
                all.entry(key).or_default().push((options.clone(), loaded.clone()));
                loaded
            }
        };
        let arrays = arguments.into_iter().map(|argument| argument.0).collect();
        let outcome = match trace {
            None => loaded.call(arrays),
            Some(path) => call_traced(&loaded, arrays, path),
        };
        let outcome = outcome.map_err(Error::of)?;
        *lock(&mesh.calls().last) = Some((loaded, outcome.stats));
        Ok(Results { mesh, arrays: outcome.results.into_iter() })
    }

    pub fn explain(&self, mesh: &Mesh, options: &Options) -> Result<Report> {
        Request::new(self, target(mesh), options, None)?.report().map(Report)
    }

    pub fn explain_devices(&self, devices: usize, options: &Options) -> Result<Report> {
        let axes: Vec<_> = self.mesh_axes.iter().map(|&axis| (axis, None)).collect();
        let meshes = Meshes::new(&axes, devices).map_err(Error::argument)?;
        let gpu = crate::mesh::is_for_gpus()?;
        let on = |mesh| Request::new(self, (&mesh, gpu), options, None)?.report();
        report::Report::of_best_mesh(meshes, on).map(Report)
    }

    /// The size of each axis of each parameter, in the order of the signature.
    fn argument_sizes(&self, arguments: &[Argument]) -> Result<Vec<u64>> {
        let mut sizes = Vec::new();
        for (Parameter { name, axes }, argument) in self.parameters.iter().zip(arguments) {
            let (function, ty) = (self.name, argument.0.ty());
            let start = sizes.len();
            sizes.extend(
                axes.iter().filter_map(|axis| Some(ty.layout.cuts[ty.position(axis)?].size)),
            );
            if sizes.len() - start != axes.len() || ty.axes.len() != axes.len() {
                return Err(Error::argument(format!(
                    "`{function}` takes `{name}: {}[{}]`, and was given {}; axes match by name, \
                     which `Array::rename` changes",
                    ty.dtype,
                    axes.join(", "),
                    ty.spell()
                )));
            }
        }
        Ok(sizes)
    }
}

fn call_traced(
    loaded: &Loaded,
    arrays: Vec<axloom_runtime::Array>,
    path: &Path,
) -> axloom_runtime::Result<Outcome> {
    let ((outcome, trace), mut staging) = (loaded.call_traced(arrays)?, Staging::default());
    axloom_io::save_trace(&mut staging, path, trace)?;
    axloom_io::commit(loaded.mesh().ranks(), staging).map(|()| outcome)
}

/// A mesh's shape, and whether its devices are GPUs.
fn target(mesh: &Mesh) -> (&MeshShape, bool) {
    (mesh.shape(), mesh.runtime().is_on_gpus())
}

/// A function's address, and its arguments' sizes.
type Key = (usize, Vec<u64>);
type ByOptions = Vec<(Options, Arc<Loaded>)>;

/// What a mesh remembers of its calls.
#[derive(Default)]
pub struct Calls {
    loaded: Mutex<HashMap<Key, ByOptions>>,
    last: Mutex<Option<(Arc<Loaded>, axloom_runtime::Stats)>>,
}

impl Calls {
    fn find(&self, key: &Key, options: &Options) -> Option<Arc<Loaded>> {
        let all = lock(&self.loaded);
        all.get(key)?.iter().find(|(known, _)| known == options).map(|(_, loaded)| loaded.clone())
    }

    pub fn last_stats(&self) -> Option<Stats> {
        lock(&self.last).as_ref().map(|(loaded, stats)| {
            let (received, peak) = (stats.bytes_received, stats.peak_bytes);
            Stats(Usage::new(loaded.plan(), received, peak, &stats.collectives))
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
