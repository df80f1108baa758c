//! Programs that are loaded at run time.

#[doc(hidden)]
mod job;

pub use job::Job;

use crate::call::{self, Callable, Devices, Sizes};
use crate::{AnyArray, Error, ErrorKind, Mesh, Options, Report, Result};
use axloom_dsl::{self as dsl, SourceFile, Sources};
use axloom_runtime::Loaded;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

/// A checked program, from a file or from text. It needs the `jit` feature.
///
/// ```
/// use axloom::{Array, Mesh, Options, Program, ndarray::array};
///
/// let text = "mesh a; pub fn total(t: f64[x @ a]) -> f64[] { sum(t, x) }";
/// let total = Program::parse("total.axl", text)?.entry_point("total")?;
/// let mesh = Mesh::new([("a", 2)])?;
/// let t = Array::from_ndarray(&mesh, "x @ a", &array![1.0, 2.0, 4.0])?;
/// let results = total.call(&mesh, &Options::new(), [t.into()])?;
/// assert_eq!(results[0].downcast::<f64>()?.to_scalar()?, 7.0);
/// # Ok::<(), axloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    checked: Arc<dsl::Program>,
    entry_points: Arc<[EntryPoint]>,
}

impl Program {
    /// Reads a `.axl` file, and those that it includes.
    ///
    /// # Errors
    /// If a file can't be read, or the program has errors. The message quotes each of them.
    pub fn load(path: impl AsRef<Path>) -> Result<Program> {
        Program::new(dsl::Program::load(path.as_ref()))
    }

    /// Takes a program's text. Messages call it `file_name`, and its includes are relative to the
    /// folder in that name.
    ///
    /// # Errors
    /// As for [`Program::load`].
    pub fn parse(file_name: &str, text: &str) -> Result<Program> {
        Program::new(dsl::Program::from_source(file_name, text))
    }

    /// Takes the name and the text of each file of a macro's program.
    #[cfg_attr(
        not(feature = "jit"),
        expect(dead_code, reason = "the macro then compiles nothing late")
    )]
    pub(crate) fn from_files(files: &[(&str, &str)]) -> Result<Program> {
        let files =
            files.iter().map(|&(name, text)| SourceFile { name: name.into(), text: text.into() });
        Program::new(dsl::Program::from_sources(&Sources { files: files.collect() }))
    }

    fn new(checked: std::result::Result<dsl::Program, dsl::Diagnostics>) -> Result<Program> {
        let checked = Arc::new(checked.map_err(refusal)?);
        let entry_point =
            |position| EntryPoint(Arc::new(Selected { program: checked.clone(), position }));
        let entry_points = (0..checked.entries().len()).map(entry_point).collect();
        Ok(Program { checked, entry_points })
    }

    /// The axes that its `mesh` item declares, which a [`Mesh`] must have.
    pub fn mesh_axes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.checked.mesh_axes().iter().map(String::as_str)
    }

    /// Its `pub fn`s, in the order of the text.
    pub fn entry_points(&self) -> &[EntryPoint] {
        &self.entry_points
    }

    /// The `pub fn` of this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn entry_point(&self, name: &str) -> Result<EntryPoint> {
        self.entry_points.iter().find(|it| it.name() == name).cloned().ok_or_else(|| {
            let names = Vec::from_iter(self.entry_points.iter().map(EntryPoint::name)).join(", ");
            Error::argument(format!(
                "the program has no `pub fn {name}`; its entry points are [{names}]"
            ))
        })
    }

    /// The warnings that depend on no size, each with its source quoted. A call that compiles
    /// writes any others to standard error.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = String> {
        self.checked.warnings().iter().map(ToString::to_string)
    }

    #[doc(hidden)]
    pub fn __checked(&self) -> &dsl::Program {
        &self.checked
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.entry_points).finish()
    }
}

/// A `pub fn` of a [`Program`]. A mesh keeps its compiled code until both have been dropped.
#[derive(Clone)]
pub struct EntryPoint(Arc<Selected>);

struct Selected {
    program: Arc<dsl::Program>,
    position: usize,
}

impl Selected {
    fn signature(&self) -> &dsl::Entry {
        &self.program.entries()[self.position]
    }
}

/// A tensor that an entry point takes or gives. A struct has one for each field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// `NAME`, or `NAME.FIELD`.
    pub name: String,
    /// As programs spell it, such as `f32`.
    pub dtype: &'static str,
    /// In memory order.
    pub axes: Vec<String>,
}

impl EntryPoint {
    /// Its name in the program.
    pub fn name(&self) -> &str {
        &self.0.signature().name
    }

    /// What [`EntryPoint::call`] takes, in order.
    pub fn parameters(&self) -> Vec<Port> {
        ports(&self.0.signature().params)
    }

    /// What [`EntryPoint::call`] gives, in order.
    pub fn results(&self) -> Vec<Port> {
        ports(&self.0.signature().results)
    }

    /// Calls it with an array for each of its parameters. The first call with some sizes and options
    /// compiles it. A `#[donate]` parameter's array is written in place, unless it has a clone.
    ///
    /// # Errors
    /// If the arguments don't fit the signature, the program doesn't compile for their sizes, or it
    /// fails on its data.
    pub fn call(
        &self,
        mesh: &Mesh,
        options: &Options,
        arguments: impl IntoIterator<Item = AnyArray>,
    ) -> Result<Vec<AnyArray>> {
        let arguments = Vec::from_iter(arguments.into_iter().map(|argument| argument.untyped));
        let ports = || self.0.signature().params.iter().flat_map(|item| &item.ports);
        if !ports().map(|(_, tensor)| tensor.dtype).eq(arguments.iter().map(|it| it.dtype())) {
            let takes =
                ports().map(|(name, it)| format!("{name}: {}[{}]", it.dtype, it.axes.join(", ")));
            let given = arguments.iter().map(|argument| argument.ty().spell());
            let (takes, given) =
                (Vec::from_iter(takes).join(", "), Vec::from_iter(given).join(", "));
            return Err(Error::argument(format!(
                "`{}` takes ({takes}), and was given ({given})",
                self.name()
            )));
        }
        call::call(self, mesh, options, arguments).map(call::Results::into_vec)
    }

    /// Gives the plan's [`Report`] for the sizes in `options`, and runs nothing.
    ///
    /// # Errors
    /// If a size is missing, or the program doesn't compile.
    pub fn explain(&self, mesh: &Mesh, options: &Options) -> Result<Report> {
        call::explain(self, Devices::of(mesh), options)
    }

    /// Ranks the meshes of so many devices, and gives the fastest one's report.
    ///
    /// # Errors
    /// If none of them has a plan.
    pub fn explain_devices(&self, devices: usize, options: &Options) -> Result<Report> {
        call::explain_devices(self, devices, options)
    }
}

fn ports(items: &[dsl::Item]) -> Vec<Port> {
    let port = |(name, tensor): &(String, dsl::Tensor)| Port {
        name: name.clone(),
        dtype: tensor.dtype.name(),
        axes: tensor.axes.clone(),
    };
    items.iter().flat_map(|item| &item.ports).map(port).collect()
}

impl fmt::Debug for EntryPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pub fn {}", self.name())
    }
}

impl Callable for EntryPoint {
    fn name(&self) -> &str {
        self.name()
    }

    fn mesh_axes(&self) -> impl Iterator<Item = &str> {
        self.0.program.mesh_axes().iter().map(String::as_str)
    }

    fn parameters(&self) -> impl Iterator<Item = (&str, &[impl AsRef<str>])> {
        let ports = self.0.signature().params.iter().flat_map(|item| &item.ports);
        ports.map(|(name, tensor)| (name.as_str(), &tensor.axes[..]))
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn owner(&self) -> Option<Weak<dyn Send + Sync>> {
        Some(Arc::<Selected>::downgrade(&self.0))
    }

    fn load(&self, mesh: &Mesh, options: &Options, sizes: Sizes) -> Result<Loaded> {
        Job::sized(self, Devices::of(mesh), options, sizes).load(mesh.runtime(), |job| {
            job.tell_new_warnings(options.hooks.host)?;
            Ok(job.compile(None)?.executable)
        })
    }

    fn report(
        &self,
        devices: Devices,
        options: &Options,
        sizes: Sizes,
    ) -> Result<axloom_report::Report> {
        Job::sized(self, devices, options, sizes).explain()
    }
}

fn refusal(why: impl ToString) -> Error {
    let text = why.to_string();
    Error::new(ErrorKind::Compile, text.strip_prefix("error: ").unwrap_or(&text))
}
