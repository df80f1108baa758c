//! An entry point as `program!` describes it.

mod variant;

pub use variant::{Code, Variant};

use crate::call::{self, Callable, Devices, Results, Sizes};
use crate::{Array, Element, Error, Mesh, Options, Report, Result, Scalar};
use axloom_runtime::Loaded;
use std::sync::Weak;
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
        Argument(array.any.untyped)
    }

    pub fn scalar<T: Element>(mesh: &Mesh, value: impl Scalar<T>) -> Result<Argument> {
        value.into_array(mesh).map(Argument::array)
    }
}

impl Function {
    pub fn call<const N: usize>(
        &'static self,
        mesh: &Mesh,
        options: &Options,
        arguments: [Argument; N],
    ) -> Result<Results> {
        call::call(self, mesh, options, arguments.into_iter().map(|argument| argument.0).collect())
    }

    pub fn explain(&self, mesh: &Mesh, options: &Options) -> Result<Report> {
        call::explain(self, Devices::of(mesh), options)
    }

    pub fn explain_devices(&self, devices: usize, options: &Options) -> Result<Report> {
        call::explain_devices(self, devices, options)
    }

    /// The same function in a program that is loaded at run time, for what no variant fits.
    #[cfg(feature = "jit")]
    fn entry_point(&self) -> Result<crate::EntryPoint> {
        crate::Program::from_files(self.sources)?.entry_point(self.name)
    }
}

impl Callable for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn mesh_axes(&self) -> impl Iterator<Item = &str> {
        self.mesh_axes.iter().copied()
    }

    fn parameters(&self) -> impl Iterator<Item = (&str, &[impl AsRef<str>])> {
        self.parameters.iter().map(|parameter| (parameter.name, parameter.axes))
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn owner(&self) -> Option<Weak<dyn Send + Sync>> {
        None
    }

    fn load(&self, mesh: &Mesh, options: &Options, sizes: Sizes) -> Result<Loaded> {
        let request = Request::new(self, Devices::of(mesh), options, sizes)?;
        match request.compiled_ahead()? {
            Some(code) => Loaded::new(mesh.runtime(), &code.executable()?).map_err(Error::of),
            #[cfg(feature = "jit")]
            None => self.entry_point()?.load(mesh, options, request.sizes),
            #[cfg(not(feature = "jit"))]
            None => Err(request.not_compiled()),
        }
    }

    fn report(
        &self,
        devices: Devices,
        options: &Options,
        sizes: Sizes,
    ) -> Result<axloom_report::Report> {
        let request = Request::new(self, devices, options, sizes)?;
        match request.compiled_ahead()? {
            Some(code) => code.report(),
            #[cfg(feature = "jit")]
            None => self.entry_point()?.report(devices, options, request.sizes),
            #[cfg(not(feature = "jit"))]
            None => Err(request.not_compiled()),
        }
    }
}
