//! A mesh, on which Python's threads take turns.

use crate::array::{Array, dtype_named};
use crate::error::{Result, agree, refusal};
use crate::host::{self, detached};
use crate::process::Threaded;
use crate::report::{StatsRow, stats_row};
use crate::source::Source;
use axloom::binding;
use axloom_runtime::Ranks;
use parking_lot::Mutex;
use pyo3::prelude::*;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A callback that keeps a thread from its mesh for this long is taken to be waiting for that thread.
const LONGEST_CALLBACK: Duration = Duration::from_secs(10);

type Axes = Vec<(String, usize)>;

#[pyclass(frozen)]
pub struct Mesh {
    mesh: Threaded<axloom::Mesh>,
    /// The runtime has a lock of its own, but a wait for that can't be interrupted.
    turn: Mutex<()>,
    /// When the `on_emit` of the running call began, if that has not returned.
    pub emitting_since: Arc<Mutex<Option<Instant>>>,
}

impl Mesh {
    fn made(py: Python<'_>, make: impl FnOnce() -> Result<axloom::Mesh> + Send) -> Result<Mesh> {
        Ok(Mesh {
            mesh: Threaded::new(detached(py, make)?),
            turn: Mutex::new(()),
            emitting_since: Arc::default(),
        })
    }

    pub fn get(&self) -> Result<&axloom::Mesh> {
        self.mesh.get()
    }

    /// Has the devices to itself for some work, without the GIL.
    pub fn in_turn<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&axloom::Mesh) -> Result<T> + Send,
    ) -> Result<T> {
        let mesh = self.get()?;
        detached(py, || {
            let (mut turn, mut waiting_since) = (self.turn.try_lock(), None);
            while turn.is_none() {
                // The call that holds the mesh may be waiting for this very thread.
                if host::is_in_callback() {
                    return Err(refusal(
                        "the mesh is busy with a call, so a callback or a signal's handler cannot compute on it",
                    ));
                }
                let waiting_since = *waiting_since.get_or_insert_with(Instant::now);
                if self
                    .emitting_since
                    .lock()
                    .is_some_and(|it| it.max(waiting_since).elapsed() > LONGEST_CALLBACK)
                {
                    return Err(refusal(format!(
                        "the mesh is busy with a call whose `on_emit` has not returned for {LONGEST_CALLBACK:?}, \
                         and may be waiting for this thread"
                    )));
                }
                host::look()?;
                turn = self.turn.try_lock_for(host::BETWEEN_LOOKS);
            }
            work(mesh)
        })
    }
}

#[pymethods]
impl Mesh {
    #[new]
    fn new(py: Python<'_>, axes: Axes) -> Result<Mesh> {
        Mesh::made(py, || Ok(axloom::Mesh::new(axes)?))
    }

    #[staticmethod]
    fn on_threads(py: Python<'_>, axes: Axes) -> Result<Mesh> {
        Mesh::made(py, || Ok(binding::mesh_on(&Ranks::default(), axes)?))
    }

    #[cfg(feature = "cuda")]
    #[staticmethod]
    fn on_gpus(py: Python<'_>, axes: Axes) -> Result<Mesh> {
        Mesh::made(py, || Ok(axloom::Mesh::on_gpus(axes)?))
    }

    #[cfg(not(feature = "cuda"))]
    #[staticmethod]
    fn on_gpus(_axes: Axes) -> Result<Mesh> {
        Err(refusal("this axloom was built without its `cuda` feature"))
    }

    #[cfg(feature = "mpi")]
    #[staticmethod]
    fn on_communicator(py: Python<'_>, handle: i32, axes: Axes) -> Result<Mesh> {
        Mesh::made(py, || {
            // SAFETY: the package passes only the handles of mpi4py's live intra-communicators.
            let ranks = unsafe { Ranks::of_fortran_handle(handle) }?;
            Ok(binding::mesh_on(&ranks, axes)?)
        })
    }

    #[getter]
    fn axes(&self) -> Vec<(&str, usize)> {
        self.mesh.to_read().axes().collect()
    }

    #[getter]
    fn rank(&self) -> usize {
        self.mesh.to_read().rank()
    }

    #[getter]
    fn ranks(&self) -> usize {
        binding::devices(self.mesh.to_read()).ranks().count()
    }

    fn last_stats(&self) -> Result<Option<StatsRow>> {
        Ok(self.get()?.last_stats().as_ref().map(stats_row))
    }

    fn axis_names(&self, axes: &str) -> Result<Vec<String>> {
        Ok(binding::axis_names(self.get()?, axes)?)
    }

    fn array(&self, source: &Bound<'_, PyAny>, dtype: &str, axes: &str) -> Result<Array> {
        let (mesh, dtype) = (self.get()?, dtype_named(dtype)?);
        let (py, source) = (source.py(), Source::of(source, dtype, &|| "the array".to_owned()));
        let source = source.as_ref().map_err(|raised| raised.0.clone_ref(py));
        detached(py, || {
            let read = || {
                let source = source?;
                let ty = binding::array_type(mesh, dtype, axes, source.shape())?;
                source.to_array(mesh, ty, &|| "the array".to_owned())
            };
            agree(binding::devices(mesh).ranks(), "reading an array", read()).map(Array::new)
        })
    }

    /// Calls a function on every rank, and raises on all if it does on one.
    fn together(&self, doing: &str, work: &Bound<'_, PyAny>) -> Result<()> {
        let (mesh, outcome) = (self.get()?, work.call0().map(drop));
        detached(work.py(), || {
            agree(binding::devices(mesh).ranks(), doing, outcome.map_err(Into::into))
        })
    }
}
