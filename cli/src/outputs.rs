//! The files of `--out`, `--stats` and `--trace`, which appear together or not at all.

use crate::{CallFlags, Result, ranks};
use axloom_core::HostTensor;
use axloom_core::plan::Plan;
use axloom_io::{Staging, cannot_write, is_same_file};
use axloom_report::Usage;
use axloom_runtime::{Array, Loaded, Outcome, Stats};
use std::path::{Path, PathBuf};

pub struct Outputs<'a> {
    folder: &'a Path,
    stats: Option<&'a Path>,
    trace: Option<&'a Path>,
    staging: Staging,
}

impl<'a> Outputs<'a> {
    /// Makes the folder, and tries it, so that a bad path is known before a long run.
    pub fn new(folder: &'a Path, flags: &'a CallFlags) -> Result<Outputs<'a>> {
        axloom_io::prepare_folder(&ranks(), folder)?;
        Outputs::for_reports(flags).map(|outputs| Outputs { folder, ..outputs })
    }

    /// For a command that keeps no results.
    pub fn for_reports(flags: &'a CallFlags) -> Result<Outputs<'a>> {
        let (stats, trace) =
            (flags.stats.as_deref().filter(|_| ranks().rank() == 0), flags.trace.as_deref());
        let mut trial = Staging::default();
        for path in flags.reports().filter(|_| ranks().rank() == 0) {
            trial.create(path).map_err(|error| cannot_write(path, error))?;
        }
        Ok(Outputs { folder: Path::new(""), stats, trace, staging: Staging::default() })
    }

    /// Makes a call, and stages its trace if one is wanted.
    pub fn call(&mut self, loaded: &Loaded, arguments: Vec<Array>) -> Result<Outcome> {
        let Some(path) = self.trace else { return Ok(loaded.call(arguments)?) };
        let (outcome, trace) = loaded.call_traced(arguments)?;
        axloom_io::save_trace(&mut self.staging, path, trace)?;
        Ok(outcome)
    }

    pub fn array(&mut self, name: &str, array: &Array) -> Result<()> {
        let path = self.path(name);
        Ok(axloom_io::save_array(&mut self.staging, &path, array)?)
    }

    pub fn host_tensor(&mut self, name: &str, tensor: &HostTensor) -> Result<()> {
        let path = self.path(name);
        Ok(axloom_io::save_host(&mut self.staging, &path, tensor)?)
    }

    pub fn stats(&mut self, plan: &Plan, stats: &Stats) -> Result<()> {
        let Some(path) = self.stats else { return Ok(()) };
        let usage = Usage::new(plan, stats.bytes_received, stats.peak_bytes, &stats.collectives);
        let written = self.staging.write(path, (json(&usage) + "\n").as_bytes());
        Ok(written.map_err(|error| cannot_write(path, error))?)
    }

    pub fn commit(self) -> Result<()> {
        Ok(axloom_io::commit(&ranks(), self.staging)?)
    }

    fn path(&self, result: &str) -> PathBuf {
        self.folder.join(format!("{result}.npy"))
    }
}

/// Guards the files that a command reads against a slip in the name of an output.
pub fn refuse_to_replace<'a>(
    output: &Path,
    read: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let own = std::env::current_exe().ok().filter(|own| is_same_file(own, output));
    match read.into_iter().find(|file| is_same_file(file, output)).cloned().or(own) {
        Some(file) => Err(format!(
            "the output {} would replace {}, which this command reads",
            output.display(),
            file.display()
        )
        .into()),
        None => Ok(()),
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only strings for keys")
}
