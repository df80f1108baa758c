//! An array, until it is donated.

use crate::error::{Result, agree, refusal};
use crate::host::detached;
use crate::memory::{BlockBytes, Buffer};
use crate::mesh::Mesh;
use crate::process::Threaded;
use crate::source::converted;
use axloom::{AnyArray, binding};
use axloom_core::DType;
use parking_lot::Mutex;
use pyo3::prelude::*;
use std::path::PathBuf;

/// A device, the start and the end of its block along each axis, whether it is the first with those, and its bytes.
type BlockRow = (usize, Vec<(u64, u64)>, bool, BlockBytes);

/// After its donation it holds the name of the entry point that took it.
#[pyclass(frozen)]
pub struct Array(Threaded<Mutex<std::result::Result<AnyArray, String>>>);

pub fn dtype_named(name: &str) -> Result<DType> {
    DType::from_name(name).ok_or_else(|| refusal(format!("there is no dtype `{name}`")))
}

impl Array {
    pub fn new(array: AnyArray) -> Array {
        Array(Threaded::new(Mutex::new(Ok(array))))
    }

    pub fn get(&self) -> Result<AnyArray> {
        self.0.get()?;
        self.described()
    }

    /// From now on it raises, and the storage is left to the clones that have been taken.
    pub fn donate(&self, receiver: &str) {
        *self.0.to_read().lock() = Err(receiver.to_owned());
    }

    fn described(&self) -> Result<AnyArray> {
        self.0.to_read().lock().clone().map_err(|receiver| {
            refusal(format!(
                "this array was donated to `{receiver}`, and is gone; use that call's result, or \
                 pass `array.copy()` to keep it"
            ))
        })
    }

    /// A forked child may still read what lies in its own memory.
    fn readable(&self) -> Result<AnyArray> {
        let array = self.described()?;
        let devices = binding::devices(array.mesh());
        if devices.is_on_gpus() || devices.ranks().count() > 1 { self.get() } else { Ok(array) }
    }
}

#[pymethods]
impl Array {
    #[getter]
    fn dtype(&self) -> Result<&'static str> {
        Ok(self.described()?.dtype())
    }

    #[getter]
    fn axes(&self) -> Result<Vec<String>> {
        Ok(binding::untyped(&self.described()?).axes().to_vec())
    }

    #[getter]
    fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.described()?.shape())
    }

    #[getter]
    fn placement(&self) -> Result<String> {
        Ok(self.described()?.placement())
    }

    fn describe(&self) -> String {
        match &*self.0.to_read().lock() {
            Ok(array) => format!("{array:?}"),
            Err(receiver) => format!("donated to `{receiver}`"),
        }
    }

    fn rename(&self, pairs: Vec<(String, String)>) -> Result<Array> {
        Ok(Array::new(self.get()?.rename(pairs.iter().map(|(from, to)| (&from[..], &to[..])))?))
    }

    fn reshard(&self, py: Python<'_>, mesh: &Mesh, axes: &str) -> Result<Array> {
        let array = self.get()?;
        mesh.in_turn(py, |_| Ok(Array::new(array.reshard(axes)?)))
    }

    fn astype(&self, py: Python<'_>, dtype: &str) -> Result<Array> {
        let (array, dtype) = (self.get()?, dtype_named(dtype)?);
        detached(py, || {
            let outcome = converted(&array, dtype, &|| "the array".to_owned());
            agree(binding::devices(array.mesh()).ranks(), "converting an array", outcome)
                .map(Array::new)
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        let array = self.readable()?;
        detached(py, || Ok(array.save(path)?))
    }

    fn read_into(&self, mesh: &Mesh, target: &Bound<'_, PyAny>) -> Result<()> {
        let (array, mut buffer) = (self.readable()?, Buffer::of(target)?);
        let (array, bytes) = (binding::untyped(&array), buffer.bytes_mut()?);
        let is_split = array.layout().shardings.iter().any(|it| !it.is_whole());
        match is_split && array.mesh().ranks().count() > 1 {
            true => mesh.in_turn(target.py(), |_| Ok(array.read_into(bytes)?)),
            false => detached(target.py(), || Ok(array.read_into(bytes)?)),
        }
    }

    fn blocks(&self, py: Python<'_>) -> Result<Vec<BlockRow>> {
        let array = self.readable()?;
        let on_host = detached(py, || Ok(binding::untyped(&array).on_host()?.into_owned()))?;
        let rows = on_host.blocks().enumerate().map(|(nth, (block, _))| {
            let ranges = block.ranges.iter().map(|range| (range.start, range.end)).collect();
            (
                block.device,
                ranges,
                block.is_first_copy,
                BlockBytes { array: Threaded::new(on_host.clone()), nth },
            )
        });
        Ok(rows.collect())
    }
}
