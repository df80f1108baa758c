//! `axloom build`.

use crate::flags::JobFlags;
use crate::job::{Request, failure};
use axloom_compiler::Target;
use axloom_io::{Staging, cannot_write};
use axloom_runner::{Backend, Result, payload};
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub fn build(flags: &JobFlags, output: &Path, cpu: &Target, runners: Option<&Path>) -> Result<()> {
    if flags.call.backend == Backend::Reference {
        return Err("the reference back end interprets, and has nothing to build"
            .to_owned()
            .into());
    }
    let request = Request::to_compile(flags, Some(output))?;
    let job = request.job()?;
    let (path, runner) = runner(flags.call.backend, runners)?;
    axloom_runner::refuse_to_replace(output, [&path])?;
    let executable = request.compile(&job, Some(cpu)).map_err(failure)?;
    let binary = payload::attach(&runner, &executable.to_bytes())
        .ok_or_else(|| unusable(&path, "it is not a 64-bit ELF file"))?;
    let mut staging = Staging::default();
    let written = staging.create(output).and_then(|mut file| {
        // Whoever may read it, by the umask, may run it.
        let mode = file.metadata()?.permissions().mode();
        file.set_permissions(fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
        file.write_all(&binary).and_then(|()| file.sync_data())
    });
    written.map_err(|error| cannot_write(output, error))?;
    Ok(staging.commit()?)
}

/// The path and the bytes of the binary that gets the program.
pub fn runner(backend: Backend, folder: Option<&Path>) -> Result<(PathBuf, Vec<u8>)> {
    let name = if backend.is_mpi() { "axloom-runner-mpi" } else { "axloom-runner" };
    let own_path = || std::env::current_exe().map_err(|why| format!("cannot find axloom: {why}"));
    let path = match folder {
        Some(folder) => folder.join(name),
        None => own_path()?.with_file_name(name),
    };
    let bytes = fs::read(&path).map_err(|why| unusable(&path, &why.to_string()))?;
    Ok((path, bytes))
}

fn unusable(runner: &Path, why: &str) -> String {
    format!("`axloom build` needs {}, which is installed with axloom: {why}", runner.display())
}
