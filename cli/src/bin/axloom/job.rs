//! From the flags to an entry point with its sizes bound.

use crate::flags::JobFlags;
use axloom_cli::{Assignment, Backend, Failure, Inputs, Parameter, Result, tell, with_status};
use axloom_compiler::{Compiled, Options};
use axloom_core::{Executable, MeshShape};
use axloom_dsl::{Bindings, Diagnostics, Entry, Instance, Program};
use axloom_ir as ir;
use axloom_runtime::Loaded;
use std::collections::BTreeMap;
use std::path::Path;

pub struct Job {
    pub instance: Instance,
    pub options: Options,
    pub inputs: Inputs,
    bindings: Bindings,
}

/// A job that may yet be put on any mesh.
pub struct Unbound {
    pub program: Program,
    function: String,
    pub options: Options,
    inputs: Inputs,
    pub bindings: Bindings,
}

impl Unbound {
    /// `output` is a file that the command will write, beside those of `flags`.
    pub fn new(
        flags: &JobFlags,
        output: Option<&Path>,
        accept: fn(Inputs) -> Result<Inputs>,
    ) -> Result<Unbound> {
        flags.call.backend.available()?;
        let program = load(&flags.file)?;
        let entry = entry(&program, flags)?;
        let ports = entry.params.iter().flat_map(|item| &item.ports);
        let parameters = ports.map(|(name, tensor)| Parameter {
            name: name.clone(),
            dtype: tensor.dtype,
            axes: tensor.axes.clone(),
        });
        let inputs = accept(Inputs::open(&entry.name, parameters.collect(), &flags.call.inputs)?)?;
        for output in flags.call.reports().map(AsRef::as_ref).chain(output) {
            let sources = program.included_files().iter().chain([&flags.file]);
            axloom_cli::refuse_to_replace(output, sources.chain(inputs.files()))?;
        }
        let consts = unique("--const", &flags.consts)?.into_iter().map(|(name, given)| {
            let kind = program.consts().iter().find(|it| it.name == name).map(|it| it.kind);
            (name, given.for_kind(kind))
        });
        let bindings = Bindings {
            mesh: mesh(&program, flags)?,
            sizes: unique("--size", &flags.sizes)?,
            consts: consts.collect(),
            shapes: inputs.shapes(),
        };
        let (bandwidth, latency) = (flags.bandwidth.clone(), flags.latency.clone());
        let gpu = flags.call.backend.is_gpu();
        let options = Options { bandwidth, latency, memory_limit: flags.memory_limit, gpu };
        Ok(Unbound { function: entry.name.clone(), program, options, inputs, bindings })
    }

    pub fn instance(&self, mesh: MeshShape) -> Result<Instance> {
        let bindings = Bindings { mesh, ..self.bindings.clone() };
        self.program.instantiate(&self.function, &bindings).map_err(rendered)
    }

    /// Takes the mesh of the flags.
    fn bind(self) -> Result<Job> {
        let instance = self.instance(self.bindings.mesh.clone())?;
        let Unbound { options, inputs, bindings, .. } = self;
        Ok(Job { instance, options, inputs, bindings })
    }
}

impl Job {
    /// Inputs only give sizes, so any may be left out.
    pub fn to_compile(flags: &JobFlags, output: Option<&Path>) -> Result<Job> {
        Unbound::new(flags, output, Ok)?.bind()
    }

    pub fn to_call(flags: &JobFlags) -> Result<Job> {
        axloom_cli::join(flags.call.backend, axloom_cli::world)?;
        for (flag, path) in [("--stats", &flags.call.stats), ("--trace", &flags.call.trace)] {
            if path.is_some() && flags.call.backend == Backend::Reference {
                let why = "the reference back end has no devices to measure";
                return Err(format!("{why}; leave out `{flag}`").into());
            }
        }
        Unbound::new(flags, None, Inputs::complete)?.bind()
    }

    /// Starts the devices, and compiles for them: under MPI, on rank 0.
    pub fn load(&self) -> Result<Loaded> {
        let Job { instance, options, bindings: Bindings { sizes, consts, shapes, .. }, .. } = self;
        let mesh = axloom_cli::mesh(&instance.function.mesh, options.gpu)?;
        let describe = || {
            let sizes = sizes.iter().map(|(axis, size)| format!(", {axis} = {size}"));
            let shapes = shapes.iter().map(|(name, shape)| format!(", `{name}` of {shape:?}"));
            let given: String = sizes.chain(shapes).collect();
            let rest = format!("{}{consts:?}{options:?}", instance.function);
            (format!("`{}`{given}", instance.function.name), rest)
        };
        let executable = mesh.ranks().compile(describe, || {
            let compiled =
                compiling(instance, || axloom_compiler::compile_for_host(instance, options));
            Ok(warn(compiled.map_err(Failure::from)?))
        })?;
        Ok(Loaded::new(&mesh, &executable)?)
    }

    pub fn to_interpret(&self) -> Result<&ir::Function> {
        axloom_compiler::verify(&self.instance)?;
        self.instance.warnings.iter().for_each(|warning| tell(&warning.to_string()));
        Ok(&self.instance.function)
    }
}

pub fn load(file: &Path) -> Result<Program> {
    Program::load(file).map_err(rendered)
}

pub fn compiling<T>(instance: &Instance, work: impl FnOnce() -> T) -> T {
    with_status(&format!("compiling `{}`", instance.function.name), None, work)
}

/// Prints the compiler's warnings.
pub fn warn(compiled: Compiled) -> Executable {
    compiled.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    compiled.executable
}

fn rendered(diagnostics: Diagnostics) -> Failure {
    Failure(diagnostics.to_string())
}

fn entry<'a>(program: &'a Program, flags: &JobFlags) -> Result<&'a Entry> {
    let (entries, file) = (program.entries(), flags.file.display());
    let names = quoted(entries.iter().map(|entry| entry.name.as_str()));
    let entry = match (&flags.function, entries) {
        (_, []) => Err(format!("{file} has no entry point; mark a function with `pub`")),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!("{file} has several entry points; give `--fn` one of {names}")),
        (Some(name), _) => (program.entry(name))
            .ok_or_else(|| format!("{file} has no entry point `{name}`; it has {names}")),
    };
    Ok(entry?)
}

/// An axis that the program lacks would only repeat the work, so it is taken for a slip.
fn mesh(program: &Program, flags: &JobFlags) -> Result<MeshShape> {
    let declared = program.mesh_axes();
    if let Some((name, _)) = flags.mesh.iter().find(|(name, _)| !declared.contains(name)) {
        let (file, declared) = (flags.file.display(), quoted(declared.iter().map(String::as_str)));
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
