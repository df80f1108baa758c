//! Programs and their entry points.

use crate::array::Array;
use crate::call::{self, Options, Parameter};
use crate::error::Result;
use crate::host::detached;
use crate::mesh::Mesh;
use crate::report::Report;
use axloom_dsl::{ConstKind, Item};
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::path::PathBuf;

/// A parameter's or a result's name, and the name, the dtype and the axes of each of its tensors.
type ItemRow = (String, Vec<(String, &'static str, Vec<String>)>);

#[pyclass(frozen)]
pub struct Program(axloom::Program);

#[pymethods]
impl Program {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Program> {
        detached(py, || Ok(Program(axloom::Program::load(path)?)))
    }

    #[staticmethod]
    fn parse(py: Python<'_>, file_name: &str, text: &str) -> Result<Program> {
        detached(py, || Ok(Program(axloom::Program::parse(file_name, text)?)))
    }

    #[getter]
    fn mesh_axes(&self) -> Vec<&str> {
        self.0.mesh_axes().collect()
    }

    #[getter]
    fn integer_consts(&self) -> Vec<&str> {
        let consts = self.0.__checked().consts().iter();
        consts.filter(|it| it.kind == ConstKind::Int).map(|it| it.name.as_str()).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().collect()
    }

    fn entry_points(&self) -> Vec<EntryPoint> {
        let pairs = self.0.entry_points().iter().zip(self.0.__checked().entries());
        let described = pairs.map(|(entry_point, signature)| EntryPoint {
            entry_point: entry_point.clone(),
            name: signature.name.clone(),
            docs: signature.docs.clone(),
            parameters: signature.params.iter().map(item_row).collect(),
            results: signature.results.iter().map(item_row).collect(),
            tensors: signature.params.iter().flat_map(Parameter::all_of).collect(),
        });
        described.collect()
    }
}

fn item_row(item: &Item) -> ItemRow {
    let ports =
        item.ports.iter().map(|(name, it)| (name.clone(), it.dtype.name(), it.axes.clone()));
    (item.name.clone(), ports.collect())
}

#[pyclass(frozen)]
pub struct EntryPoint {
    entry_point: axloom::EntryPoint,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    docs: Vec<String>,
    #[pyo3(get)]
    parameters: Vec<ItemRow>,
    #[pyo3(get)]
    results: Vec<ItemRow>,
    tensors: Vec<Parameter>,
}

#[pymethods]
impl EntryPoint {
    fn call(
        &self,
        mesh: &Mesh,
        options: &Options,
        on_emit: Option<Py<PyAny>>,
        arguments: &Bound<'_, PyList>,
    ) -> Result<Vec<Array>> {
        call::call((&self.entry_point, &self.tensors), mesh, (options, on_emit), arguments)
    }

    fn explain(&self, py: Python<'_>, mesh: &Mesh, options: &Options) -> Result<Report> {
        let mesh = mesh.get()?;
        detached(py, || Ok(Report(self.entry_point.explain(mesh, &options.0)?)))
    }

    fn explain_devices(&self, py: Python<'_>, devices: usize, options: &Options) -> Result<Report> {
        detached(py, || Ok(Report(self.entry_point.explain_devices(devices, &options.0)?)))
    }
}
