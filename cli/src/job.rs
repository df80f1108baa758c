//! From the flags to a job for `axloom::Program`.

use crate::flags::JobFlags;
use axloom::__private::Job;
use axloom::{EntryPoint, Options, Program};
use axloom_compiler::Target;
use axloom_core::{DType, Executable, MeshShape};
use axloom_runner::{Assignment, Backend, Failure, Inputs, Parameter, Result, tell, with_status};
use axloom_runtime::Loaded;
use std::collections::BTreeMap;
use std::path::Path;

/// What the flags ask for, on their mesh or on any other.
pub struct Request {
    pub program: Program,
    pub entry_point: EntryPoint,
    pub inputs: Inputs,
    pub mesh: MeshShape,
    options: Options,
    gpu: bool,
}

impl Request {
    /// Inputs only give sizes, so any may be left out. `output` is a file that the command will write,
    /// beside those of `flags`.
    pub fn to_compile(flags: &JobFlags, output: Option<&Path>) -> Result<Request> {
        Request::new(flags, output, Ok)
    }

    pub fn to_call(flags: &JobFlags) -> Result<Request> {
        axloom_runner::join(&flags.call, axloom_runner::WORLD)?;
        for (flag, path) in [("--stats", &flags.call.stats), ("--trace", &flags.call.trace)] {
            if path.is_some() && flags.call.backend == Backend::Reference {
                let why = "the reference back end has no devices to measure";
                return Err(format!("{why}; leave out `{flag}`").into());
            }
        }
        Request::new(flags, None, Inputs::complete)
    }

    fn new(
        flags: &JobFlags,
        output: Option<&Path>,
        accept: fn(Inputs) -> Result<Inputs>,
    ) -> Result<Request> {
        flags.call.backend.available()?;
        let program = Program::load(&flags.file).map_err(failure)?;
        let entry_point = entry_point(&program, flags)?;
        let parameters = entry_point.parameters().into_iter().map(|port| Parameter {
            name: port.name,
            dtype: DType::from_name(port.dtype).expect("a port has the name of a dtype"),
            axes: port.axes,
        });
        let inputs =
            accept(Inputs::open(entry_point.name(), parameters.collect(), &flags.call.inputs)?)?;
        for output in flags.call.reports().map(AsRef::as_ref).chain(output) {
            let sources = program.__checked().included_files().iter().chain([&flags.file]);
            axloom_runner::refuse_to_replace(output, sources.chain(inputs.files()))?;
        }
        let (options, mesh) = (options(&program, flags)?, mesh(&program, flags)?);
        Ok(Request {
            program,
            entry_point,
            inputs,
            mesh,
            options,
            gpu: flags.call.backend.is_gpu(),
        })
    }

    pub fn job_on(&self, mesh: MeshShape) -> Job {
        Job::new(&self.entry_point, mesh, self.gpu, &self.options, self.inputs.shapes())
    }

    /// The job on the mesh of the flags, if the program can be expanded for that.
    pub fn job(&self) -> Result<Job> {
        let job = self.job_on(self.mesh.clone());
        job.instance().map_err(failure)?;
        Ok(job)
    }

    /// Starts the devices, and compiles for them: under MPI, on rank 0.
    pub fn load(&self, job: &Job) -> Result<Loaded> {
        let mesh = axloom_runner::mesh(&job.instance().map_err(failure)?.function.mesh, self.gpu)?;
        job.load(&mesh, |job| self.compile(job, None)).map_err(failure)
    }

    /// It prints the compiler's warnings.
    pub fn compile(&self, job: &Job, cpu: Option<&Target>) -> axloom::Result<Executable> {
        let compiled = self.while_compiling(|| job.compile(cpu))?;
        compiled.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
        Ok(compiled.executable)
    }

    pub fn while_compiling<T>(&self, work: impl FnOnce() -> T) -> T {
        with_status(&format!("compiling `{}`", self.entry_point.name()), None, work)
    }
}

/// The function for the reference interpreter. It prints the compiler's warnings.
pub fn to_interpret(job: &Job) -> Result<&axloom_ir::Function> {
    let instance = job.instance().map_err(failure)?;
    instance.warnings.iter().for_each(|warning| tell(&warning.to_string()));
    Ok(&instance.function)
}

pub fn failure(error: axloom::Error) -> Failure {
    error.to_string().into()
}

fn options(program: &Program, flags: &JobFlags) -> Result<Options> {
    let mut options = Options::new();
    for (name, given) in unique("--const", &flags.consts)? {
        let kind = program.__checked().consts().iter().find(|it| it.name == name).map(|it| it.kind);
        options = options.constant(name, given.for_kind(kind));
    }
    for (axis, size) in unique("--size", &flags.sizes)? {
        options = options.size(axis, size as usize);
    }
    for (axis, value) in &flags.bandwidth {
        options = match axis {
            Some(axis) => options.bandwidth_along(axis, *value),
            None => options.bandwidth(*value),
        };
    }
    for (axis, value) in &flags.latency {
        options = match axis {
            Some(axis) => options.latency_along(axis, *value),
            None => options.latency(*value),
        };
    }
    Ok(flags.memory_limit.into_iter().fold(options, Options::memory_limit))
}

fn entry_point(program: &Program, flags: &JobFlags) -> Result<EntryPoint> {
    let (entries, file) = (program.entry_points(), flags.file.display());
    let names = quoted(entries.iter().map(EntryPoint::name));
    let entry = match (&flags.function, entries) {
        (_, []) => Err(format!("{file} has no entry point; mark a function with `pub`")),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(format!("{file} has several entry points; give `--fn` one of {names}")),
        (Some(name), _) => (program.entry_point(name))
            .map_err(|_| format!("{file} has no entry point `{name}`; it has {names}")),
    };
    Ok(entry?)
}

/// An axis that the program lacks would only repeat the work, so it is taken for a slip.
fn mesh(program: &Program, flags: &JobFlags) -> Result<MeshShape> {
    if let Some((name, _)) =
        flags.mesh.iter().find(|(name, _)| program.mesh_axes().all(|it| it != name))
    {
        let (file, declared) = (flags.file.display(), quoted(program.mesh_axes()));
        return Err(format!("{file} has no mesh axis `{name}`; it declares {declared}").into());
    }
    let axes = flags.mesh.iter().map(|(name, size)| (name.clone(), *size as usize));
    Ok(MeshShape::new(axes.collect())?)
}

fn unique<T: Copy>(flag: &str, given: &[Assignment<T>]) -> Result<BTreeMap<String, T>> {
    let mut values = BTreeMap::new();
    for (name, value) in given {
        if values.insert(name.clone(), *value).is_some() {
            return Err(format!("`{flag}` gives `{name}` twice").into());
        }
    }
    Ok(values)
}

fn quoted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
