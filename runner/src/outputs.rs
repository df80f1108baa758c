//! The files of `--out`, `--stats` and `--trace`, which appear together or not at all.

use crate::frames::Frames;
use crate::{CallFlags, Result, ranks, with_status};
use axloom_core::plan::Plan;
use axloom_core::{DType, HostTensor};
use axloom_io::{Staging, cannot_write, is_same_file};
use axloom_report::Usage;
use axloom_runtime::{Array, Emitted, Hooks, Loaded, Outcome, Receiver, Stats};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Outputs<'a> {
    out: &'a Path,
    /// Whether `out` is a safetensors file, and not a folder.
    is_one_file: bool,
    /// Where emitted values go, unless the command keeps none.
    frames: Option<Arc<Mutex<Frames>>>,
    stats: Option<&'a Path>,
    trace: Option<&'a Path>,
    staging: Staging,
}

impl<'a> Outputs<'a> {
    /// Makes the folder, and tries it, so that a bad path is known before a long run.
    pub fn new(out: &'a Path, flags: &'a CallFlags) -> Result<Outputs<'a>> {
        let names_folder = out.is_dir() || out.as_os_str().as_encoded_bytes().ends_with(b"/");
        let is_one_file = axloom_io::has_extension(out, "safetensors") && !names_folder;
        let folder = if is_one_file { &Path::new(".").join(out).with_file_name("") } else { out };
        axloom_io::prepare_folder(&ranks(), folder)?;
        let frames = Some(Arc::new(Mutex::new(Frames::new(folder))));
        Outputs::for_reports(flags).map(|outputs| Outputs { out, is_one_file, frames, ..outputs })
    }

    /// For a command that keeps no results.
    pub fn for_reports(flags: &'a CallFlags) -> Result<Outputs<'a>> {
        let (stats, trace) =
            (flags.stats.as_deref().filter(|_| ranks().rank() == 0), flags.trace.as_deref());
        let mut trial = Staging::default();
        for path in flags.reports().filter(|_| ranks().rank() == 0) {
            trial.create(path).map_err(|error| cannot_write(path, error))?;
        }
        Ok(Outputs {
            out: Path::new(""),
            is_one_file: false,
            frames: None,
            stats,
            trace,
            staging: Staging::default(),
        })
    }

    /// Makes a call, and stages its trace if one is wanted.
    pub fn call(&mut self, loaded: &Loaded, arguments: Vec<Array>) -> Result<Outcome> {
        let receiver = self.frames.clone().map(|frames| -> Receiver {
            Arc::new(move |Emitted { name, array, is_last, .. }| {
                let save = |staging: &mut _, path: &_| axloom_io::save_array(staging, path, &array);
                lock(&frames).add(array.mesh().ranks(), (&name, is_last), save)
            })
        });
        let hooks =
            Hooks { is_quiet: receiver.is_none(), receiver, only_writes: true, ..Hooks::default() };
        let Some(path) = self.trace else { return Ok(loaded.call_with(arguments, &hooks)?) };
        let (outcome, trace) = loaded.call_traced(arguments, &hooks)?;
        axloom_io::save_trace(&mut self.staging, path, trace)?;
        Ok(outcome)
    }

    /// Writes a value that the interpreter has emitted.
    pub fn emitted(&self, name: &str, tensor: &HostTensor, is_last: bool) -> Result<()> {
        let save = |staging: &mut _, path: &_| axloom_io::save_host(staging, path, tensor);
        Ok(self
            .frames
            .iter()
            .try_for_each(|frames| lock(frames).add(&ranks(), (name, is_last), save))?)
    }

    /// Refuses, before a call, results that its file couldn't hold.
    pub fn check<'r>(&self, results: impl Iterator<Item = (&'r str, DType)>) -> Result<()> {
        if self.is_one_file {
            axloom_io::check_safetensors(self.out, results)?;
        }
        Ok(())
    }

    pub fn arrays(&mut self, results: &[(String, Array)]) -> Result<()> {
        if self.is_one_file {
            let save =
                || axloom_io::save_safetensors(&ranks(), &mut self.staging, self.out, results);
            return Ok(with_status("writing the results", None, save)?);
        }
        for (name, array) in results {
            let path = self.path(name);
            with_status(&format!("writing `{name}`"), None, || {
                axloom_io::save_array(&mut self.staging, &path, array)
            })?;
        }
        Ok(())
    }

    pub fn host_tensors(&mut self, results: &[(String, HostTensor)]) -> Result<()> {
        if self.is_one_file {
            return Ok(axloom_io::save_host_safetensors(&mut self.staging, self.out, results)?);
        }
        for (name, tensor) in results {
            let path = self.path(name);
            axloom_io::save_host(&mut self.staging, &path, tensor)?;
        }
        Ok(())
    }

    pub fn stats(&mut self, plan: &Plan, stats: &Stats) -> Result<()> {
        let Some(path) = self.stats else { return Ok(()) };
        let memory = [stats.peak_bytes, stats.total_bytes];
        let usage = Usage::new(plan, stats.bytes_received, memory, &stats.collectives);
        let written = self.staging.write(path, (json(&usage) + "\n").as_bytes());
        Ok(written.map_err(|error| cannot_write(path, error))?)
    }

    pub fn commit(self) -> Result<()> {
        self.frames.iter().for_each(|frames| lock(frames).tell_of_older());
        Ok(axloom_io::commit(&ranks(), self.staging)?)
    }

    fn path(&self, result: &str) -> PathBuf {
        self.out.join(format!("{result}.npy"))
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

fn lock(frames: &Mutex<Frames>) -> MutexGuard<'_, Frames> {
    frames.lock().unwrap_or_else(PoisonError::into_inner)
}
