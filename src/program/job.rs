//! An entry point on its way to code. The command line uses this too, for what only it offers.

use super::{EntryPoint, refusal};
use crate::call::{Devices, Sizes};
use crate::{Constant, Error, Options, Result};
use axloom_compiler::{Compiled, Stage, Target};
use axloom_core::{Executable, MeshShape};
use axloom_dsl::{Bindings, ConstValue, Instance};
use axloom_runtime::{self as runtime, Loaded};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// An entry point with its mesh, sizes, consts and limits.
pub struct Job {
    entry_point: EntryPoint,
    bindings: Bindings,
    options: axloom_compiler::Options,
    instance: OnceCell<Instance>,
}

impl Job {
    /// `shapes` has those of the arguments that are at hand, by parameter.
    pub fn new(
        entry_point: &EntryPoint,
        mesh: MeshShape,
        gpu: bool,
        options: &Options,
        shapes: BTreeMap<String, Vec<u64>>,
    ) -> Job {
        let Options { sizes, consts, memory_limit, bandwidth, latency, trace: _, hooks: _ } =
            options.clone();
        let consts = consts.into_iter().map(|(name, value)| match value {
            Constant::Bool(value) => (name, ConstValue::Bool(value)),
            Constant::Int(value) => (name, ConstValue::Int(value)),
            Constant::Float(value) => (name, ConstValue::Float(value)),
        });
        let (bandwidth, latency) = (bandwidth.into_iter().collect(), latency.into_iter().collect());
        Job {
            entry_point: entry_point.clone(),
            bindings: Bindings { mesh, sizes, consts: consts.collect(), shapes },
            options: axloom_compiler::Options { bandwidth, latency, memory_limit, gpu },
            instance: OnceCell::new(),
        }
    }

    pub(crate) fn sized(
        entry_point: &EntryPoint,
        devices: Devices,
        options: &Options,
        sizes: Sizes,
    ) -> Job {
        let mut job = Job::new(
            entry_point,
            devices.shape.clone(),
            devices.are_gpus,
            options,
            BTreeMap::new(),
        );
        job.bindings.sizes =
            sizes.into_iter().map(|(axis, size)| (axis.to_owned(), size)).collect();
        job
    }

    fn program(&self) -> &axloom_dsl::Program {
        &self.entry_point.0.program
    }

    /// Its global IR, and the warnings that go with that.
    pub fn instance(&self) -> Result<&Instance> {
        if let Some(instance) = self.instance.get() {
            return Ok(instance);
        }
        let instance =
            self.program().instantiate(self.entry_point.name(), &self.bindings).map_err(refusal)?;
        axloom_compiler::verify(&instance).map_err(refusal)?;
        Ok(self.instance.get_or_init(|| instance))
    }

    pub fn explain(&self) -> Result<axloom_report::Report> {
        axloom_compiler::explain(self.instance()?, &self.options).map_err(refusal)
    }

    pub fn dump(&self, stage: Stage, cpu: &Target) -> Result<String> {
        let (program, name) = (self.program(), self.entry_point.name());
        axloom_compiler::dump(program, name, &self.bindings, &self.options, cpu, stage)
            .map_err(refusal)
    }

    /// Without a CPU it compiles for this machine's, through the cache.
    pub fn compile(&self, cpu: Option<&Target>) -> Result<Compiled> {
        let compiled = match cpu {
            Some(cpu) => axloom_compiler::compile(self.instance()?, &self.options, cpu),
            None => axloom_compiler::compile_for_host(self.instance()?, &self.options),
        };
        compiled.map_err(refusal)
    }

    /// Loads what `compile` gives. Under MPI only rank 0 calls that, once all agree on the job.
    pub fn load(
        &self,
        mesh: &runtime::Mesh,
        compile: impl FnOnce(&Job) -> Result<Executable>,
    ) -> Result<Loaded> {
        let describe = || {
            let Bindings { sizes, consts, shapes, .. } = &self.bindings;
            let sizes = sizes.iter().map(|(axis, size)| format!(", {axis} = {size}"));
            let shapes = shapes.iter().map(|(name, shape)| format!(", `{name}` of {shape:?}"));
            let given: String = sizes.chain(shapes).collect();
            // Ranks may find the same files under other names.
            let texts =
                Vec::from_iter(self.program().sources().files.into_iter().map(|file| file.text));
            (
                format!("`{}`{given}", self.entry_point.name()),
                format!("{texts:?}{consts:?}{:?}", self.options),
            )
        };
        let shared =
            |error: Error| runtime::Error::new(runtime::ErrorKind::Compile, error.to_string());
        let executable = mesh.ranks().compile(describe, || compile(self).map_err(shared));
        executable.and_then(|executable| Loaded::new(mesh, &executable)).map_err(Error::of)
    }

    /// Writes the warnings that depend on sizes to the host, or else to standard error. The others were known before.
    pub(crate) fn tell_new_warnings(&self, host: Option<&dyn runtime::Host>) -> Result<()> {
        let known = self.program().warnings();
        let new = self
            .instance()?
            .warnings
            .iter()
            .filter(|it| known.iter().all(|old| old.span != it.span));
        new.for_each(|warning| match host {
            Some(host) => host.warn(&warning.to_string()),
            None => drop(writeln!(io::stderr(), "{warning}")),
        });
        Ok(())
    }
}
