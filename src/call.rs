//! The way from a call to its loaded code, which `program!` and `Program` share.

use crate::hooks::Hooks;
use crate::{Array, Element, Error, Mesh, Options, Report, Result, Stats};
use axloom_core::MeshShape;
use axloom_io::Staging;
use axloom_report::{Meshes, Usage};
use axloom_runtime::{Loaded, Outcome};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The devices that code is wanted for.
#[derive(Clone, Copy)]
pub(crate) struct Devices<'a> {
    pub shape: &'a MeshShape,
    pub are_gpus: bool,
    pub are_ranks: bool,
}

impl<'a> Devices<'a> {
    pub fn of(mesh: &'a Mesh) -> Devices<'a> {
        let (are_gpus, are_ranks) =
            (mesh.runtime().is_on_gpus(), mesh.runtime().ranks().count() > 1);
        Devices { shape: mesh.shape(), are_gpus, are_ranks }
    }
}

/// The size of each axis that the options or the arguments give.
pub(crate) type Sizes<'a> = BTreeMap<&'a str, u64>;

/// An entry point.
pub(crate) trait Callable: Sized {
    fn name(&self) -> &str;

    fn mesh_axes(&self) -> impl Iterator<Item = &str>;

    /// The name and the axes of each tensor that it takes.
    fn parameters(&self) -> impl Iterator<Item = (&str, &[impl AsRef<str>])>;

    /// What tells it from all others.
    fn address(&self) -> usize;

    /// What keeps its address from being used again, unless it lasts as long as the process.
    fn owner(&self) -> Option<Weak<dyn Send + Sync>>;

    fn load(&self, mesh: &Mesh, options: &Options, sizes: Sizes) -> Result<Loaded>;

    fn report(
        &self,
        devices: Devices,
        options: &Options,
        sizes: Sizes,
    ) -> Result<axloom_report::Report>;
}

pub(crate) fn call(
    function: &impl Callable,
    mesh: &Mesh,
    options: &Options,
    arguments: Vec<axloom_runtime::Array>,
) -> Result<Results> {
    let loaded = prepare(function, mesh, options, argument_sizes(function, &arguments)?)?;
    let (trace, hooks) = (options.trace.as_deref(), options.hooks.on(mesh));
    let outcome = match trace {
        None => loaded.call_with(arguments, &hooks),
        Some(path) => call_traced(&loaded, arguments, &hooks, path),
    };
    let (outcome, mesh) = (outcome.map_err(Error::of)?, mesh.clone());
    *lock(&mesh.calls().last) = Some((loaded, outcome.stats));
    Ok(Results { mesh, arrays: outcome.results.into_iter() })
}

/// The code for arguments whose axes have these sizes, in the order of the signature.
pub(crate) fn prepare(
    function: &impl Callable,
    mesh: &Mesh,
    options: &Options,
    argument_sizes: Vec<u64>,
) -> Result<Arc<Loaded>> {
    let key = (function.address(), argument_sizes);
    if let Some(loaded) = mesh.calls().find(&key, options) {
        return Ok(loaded);
    }
    let sizes = given_sizes(function, mesh.shape(), options, &key.1)?;
    let loaded = Arc::new(function.load(mesh, options, sizes)?);
    // The mesh would keep a callback alive, with all that it holds.
    let options = Options { hooks: Hooks::default(), ..options.clone() };
    mesh.calls().keep(key, Kept { options, owner: function.owner(), loaded: loaded.clone() });
    Ok(loaded)
}

pub(crate) fn explain(
    function: &impl Callable,
    devices: Devices,
    options: &Options,
) -> Result<Report> {
    let sizes = given_sizes(function, devices.shape, options, &[])?;
    let report = function.report(devices, options, sizes)?;
    Ok(Report(if devices.are_ranks && !devices.are_gpus { report.on_ranks() } else { report }))
}

pub(crate) fn explain_devices(
    function: &impl Callable,
    count: usize,
    options: &Options,
) -> Result<Report> {
    let axes = Vec::from_iter(function.mesh_axes().map(|axis| (axis, None)));
    let meshes = Meshes::new(&axes, count).map_err(Error::argument)?;
    let (are_gpus, are_ranks) = (crate::mesh::is_for_gpus()?, axloom_runtime::is_launched());
    let on = |shape| {
        explain(function, Devices { shape: &shape, are_gpus, are_ranks }, options).map(|it| it.0)
    };
    axloom_report::Report::of_best_mesh(meshes, on).map(Report)
}

/// A call's tensors, in the order of the signature.
pub struct Results {
    mesh: Mesh,
    arrays: std::vec::IntoIter<axloom_runtime::Array>,
}

impl Results {
    pub fn take<T: Element>(&mut self) -> Array<T> {
        Array::new(&self.mesh, self.arrays.next().expect("the plan has the signature's results"))
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn into_vec(self) -> Vec<crate::AnyArray> {
        self.arrays.map(|array| crate::AnyArray::new(&self.mesh, array)).collect()
    }
}

/// The size of each axis of each parameter, in the order of the signature.
fn argument_sizes(
    function: &impl Callable,
    arguments: &[axloom_runtime::Array],
) -> Result<Vec<u64>> {
    let mut sizes = Vec::new();
    for ((name, axes), argument) in function.parameters().zip(arguments) {
        let (start, ty) = (sizes.len(), argument.ty());
        sizes.extend(
            axes.iter()
                .filter_map(|axis| Some(ty.layout.shardings[ty.position(axis.as_ref())?].size)),
        );
        if sizes.len() - start != axes.len() || ty.axes.len() != axes.len() {
            return Err(Error::argument(format!(
                "`{}` takes `{name}: {}[{}]`, and was given {}; axes match by name, which \
                 `Array::rename` changes",
                function.name(),
                ty.dtype,
                Vec::from_iter(axes.iter().map(AsRef::as_ref)).join(", "),
                ty.spell()
            )));
        }
    }
    Ok(sizes)
}

/// The sizes from the options and the arguments, which must agree, if the mesh suits the program.
fn given_sizes<'a>(
    function: &'a impl Callable,
    mesh: &MeshShape,
    options: &'a Options,
    argument_sizes: &[u64],
) -> Result<Sizes<'a>> {
    let name = function.name();
    if let Some(axis) = function.mesh_axes().find(|axis| mesh.position(axis).is_none()) {
        return Err(Error::argument(format!(
            "the program of `{name}` declares the mesh axis `{axis}`, which the mesh {mesh} \
             lacks; it may have size 1"
        )));
    }
    let mut sizes = BTreeMap::new();
    let chosen = options.sizes.iter().map(|(axis, size)| ((axis.as_str(), "Options"), size));
    let axes = function
        .parameters()
        .flat_map(|(giver, axes)| axes.iter().map(move |it| (it.as_ref(), giver)));
    for ((axis, giver), &size) in chosen.chain(axes.zip(argument_sizes)) {
        let (earlier, first_giver) = *sizes.entry(axis).or_insert((size, giver));
        if earlier != size {
            return Err(Error::argument(format!(
                "in a call of `{name}`, axis `{axis}` has size {earlier} in `{first_giver}` and \
                 {size} in `{giver}`"
            )));
        }
    }
    Ok(sizes.into_iter().map(|(axis, (size, _))| (axis, size)).collect())
}

fn call_traced(
    loaded: &Loaded,
    arrays: Vec<axloom_runtime::Array>,
    hooks: &axloom_runtime::Hooks,
    path: &Path,
) -> axloom_runtime::Result<Outcome> {
    let ((outcome, trace), mut staging) = (loaded.call_traced(arrays, hooks)?, Staging::default());
    axloom_io::save_trace(&mut staging, path, trace)?;
    axloom_io::commit(loaded.mesh().ranks(), staging).map(|()| outcome)
}

/// A function's address, and its arguments' sizes.
type Key = (usize, Vec<u64>);

struct Kept {
    options: Options,
    owner: Option<Weak<dyn Send + Sync>>,
    loaded: Arc<Loaded>,
}

/// What a mesh remembers of its calls.
#[derive(Default)]
pub(crate) struct Calls {
    loaded: Mutex<HashMap<Key, Vec<Kept>>>,
    last: Mutex<Option<(Arc<Loaded>, axloom_runtime::Stats)>>,
}

impl Calls {
    fn find(&self, key: &Key, options: &Options) -> Option<Arc<Loaded>> {
        let all = lock(&self.loaded);
        all.get(key)?
            .iter()
            .find(|kept| kept.options.compile_alike(options))
            .map(|kept| kept.loaded.clone())
    }

    /// It also lets go of the code of programs that have been dropped.
    fn keep(&self, key: Key, kept: Kept) {
        let mut all = lock(&self.loaded);
        all.retain(|_, kept| kept[0].owner.as_ref().is_none_or(|owner| owner.strong_count() > 0));
        all.entry(key).or_default().push(kept);
    }

    pub fn last_stats(&self) -> Option<Stats> {
        lock(&self.last).as_ref().map(|(loaded, stats)| {
            let memory = [stats.peak_bytes, stats.total_bytes];
            Stats(Usage::new(loaded.plan(), stats.bytes_received, memory, &stats.collectives))
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
