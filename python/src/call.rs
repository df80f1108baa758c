//! A call, from Python's arguments to its results.

use crate::array::Array;
use crate::error::{Result, agree, refusal};
use crate::host::{self, Interpreter};
use crate::mesh::Mesh;
use crate::process;
use crate::source::{Source, converted};
use axloom::{Constant, Emitted, EntryPoint, binding};
use axloom_dsl::{Item, Tensor};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

#[derive(FromPyObject)]
enum GivenConstant {
    Bool(bool),
    Int(i128),
    Float(f64),
}

/// By mesh axis, with `None` for all others.
type Links = Vec<(Option<String>, f64)>;

#[pyclass(frozen)]
pub struct Options(pub axloom::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        sizes: Vec<(String, usize)>,
        consts: Vec<(String, GivenConstant)>,
        memory_limit: Option<u64>,
        bandwidth: Links,
        latency: Links,
        trace: Option<PathBuf>,
    ) -> Options {
        use axloom::Options as Set;
        let set = binding::hosted_by(Set::new(), &Interpreter);
        let set = sizes.into_iter().fold(set, |set, (axis, size)| set.size(axis, size));
        let set = consts.into_iter().fold(set, |set, (name, value)| match value {
            GivenConstant::Bool(value) => set.constant(name, Constant::Bool(value)),
            GivenConstant::Int(value) => set.constant(name, Constant::Int(value)),
            GivenConstant::Float(value) => set.constant(name, Constant::Float(value)),
        });
        let set = bandwidth.into_iter().fold(set, |set, (axis, value)| match axis {
            Some(axis) => set.bandwidth_along(axis, value),
            None => set.bandwidth(value),
        });
        let set = latency.into_iter().fold(set, |set, (axis, value)| match axis {
            Some(axis) => set.latency_along(axis, value),
            None => set.latency(value),
        });
        let set = memory_limit.into_iter().fold(set, Set::memory_limit);
        Options(trace.into_iter().fold(set, Set::trace))
    }
}

/// One tensor that an entry point takes.
pub struct Parameter {
    name: String,
    tensor: Tensor,
    is_donated: bool,
}

impl Parameter {
    pub fn all_of(item: &Item) -> impl Iterator<Item = Parameter> {
        let ports = item.ports.iter().cloned();
        ports.map(|(name, tensor)| Parameter { name, tensor, is_donated: item.donated })
    }

    /// Appends the size of each of its axes, if the argument suits it and the mesh.
    fn measure(
        &self,
        argument: &Argument,
        mesh: &axloom::Mesh,
        sizes: &mut Vec<u64>,
    ) -> Result<()> {
        let axes = &self.tensor.axes;
        let why = match argument {
            Argument::Source(source) if source.shape().len() == axes.len() => {
                sizes.extend(source.shape());
                return Ok(());
            }
            Argument::Source(Source::Number(_)) => {
                "it has axes, so it takes an array, not a number".to_owned()
            }
            Argument::Source(source) => {
                format!("it was given an array of shape {:?}", source.shape())
            }
            Argument::Array(array) => {
                let array = array.get().get()?;
                let (given, own) = (binding::devices(array.mesh()), binding::devices(mesh));
                let before = sizes.len();
                sizes.extend(axes.iter().filter_map(|axis| Some(array.size(axis)? as u64)));
                if !given.is_like(own) || given.is_on_gpus() != own.is_on_gpus() {
                    format!(
                        "it was given {array:?}, which is on other devices than the call; move it with `mesh.array`"
                    )
                } else if sizes.len() - before == axes.len()
                    && binding::untyped(&array).axes().len() == axes.len()
                {
                    return Ok(());
                } else {
                    format!(
                        "it was given {array:?}; axes match by name, which `Array.rename` changes"
                    )
                }
            }
        };
        Err(refusal(format!("{self}: {why}")))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "parameter `{}: {}[{}]`",
            self.name,
            self.tensor.dtype,
            self.tensor.axes.join(", ")
        )
    }
}

enum Argument {
    Array(Py<Array>),
    Source(Source),
}

pub fn call(
    (entry_point, parameters): (&EntryPoint, &[Parameter]),
    mesh: &Mesh,
    (options, on_emit): (&Options, Option<Py<PyAny>>),
    objects: &Bound<'_, PyList>,
) -> Result<Vec<Array>> {
    let (devices, mut sizes) = (mesh.get()?, Vec::new());
    let arguments = parameters.iter().zip(objects).map(|(parameter, object)| {
        let argument = match object.cast::<Array>() {
            Ok(array) => Argument::Array(array.clone().unbind()),
            Err(_) => Argument::Source(Source::of(&object, parameter.tensor.dtype, &|| {
                parameter.to_string()
            })?),
        };
        parameter.measure(&argument, devices, &mut sizes).map(|()| argument)
    });
    let (arguments, unfit) = match arguments.collect::<Result<Vec<_>>>() {
        Ok(arguments) => (arguments, Ok(())),
        Err(raised) => (Vec::new(), Err(raised)),
    };
    let watched = on_emit.map(|on_emit| watched(mesh, &options.0, on_emit));
    let options = watched.as_ref().map_or(&options.0, |(options, _)| options);

    let outcome = mesh.in_turn(objects.py(), |mesh| {
        // A rank that goes on learns of another's failure at its next rendezvous.
        let shared =
            |raised| agree(binding::devices(mesh).ranks(), "reading arguments", Err(raised));
        unfit.or_else(shared)?;
        let loaded = binding::prepare(entry_point, mesh, options, sizes)?;
        let pairs = || parameters.iter().zip(&arguments);
        let placed = pairs().enumerate().map(|(nth, (parameter, argument))| {
            let (dtype, subject) = (parameter.tensor.dtype, || parameter.to_string());
            match argument {
                Argument::Source(source) => {
                    source.to_array(mesh, loaded.param_type(nth).clone(), &subject)
                }
                Argument::Array(array) => match array.get().get()? {
                    array if binding::untyped(&array).dtype() == dtype => Ok(array),
                    array => converted(&array, dtype, &subject),
                },
            }
        });
        let placed =
            host::pending().map_err(Into::into).and_then(|()| placed.collect::<Result<Vec<_>>>());
        let placed = placed.or_else(|raised| shared(raised).map(|()| Vec::new()))?;
        for (parameter, argument) in pairs() {
            if let (true, Argument::Array(array)) = (parameter.is_donated, argument) {
                array.get().donate(entry_point.name());
            }
        }
        Ok(entry_point.call(mesh, options, placed)?)
    });
    match watched.and_then(|(_, raised)| raised.lock().take()) {
        Some(raised) => Err(raised.into()),
        None => Ok(outcome?.into_iter().map(Array::new).collect()),
    }
}

/// The options with a callback for `emit!`, and the place where that leaves its exception.
fn watched(
    mesh: &Mesh,
    options: &axloom::Options,
    on_emit: Py<PyAny>,
) -> (axloom::Options, Arc<Mutex<Option<PyErr>>>) {
    let raised = Arc::new(Mutex::new(None));
    let (kept, since) = (Arc::clone(&raised), Arc::clone(&mesh.emitting_since));
    let deliver = move |Emitted { name, index, array, .. }| {
        *since.lock() = Some(Instant::now());
        let outcome = process::may_go_on().and_then(|()| {
            host::callback(|py| {
                let arguments = (name, index, Array::new(array)).into_pyobject(py)?;
                host::guarded(|| on_emit.bind(py).call1(&arguments)).map(drop)
            })
        });
        *since.lock() = None;
        outcome.map_err(|error| {
            *kept.lock() = Some(error);
            "`on_emit` raised an exception".into()
        })
    };
    (options.clone().on_emit(deliver), raised)
}
