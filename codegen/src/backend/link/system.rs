//! Links with the system's C compiler, on the architectures whose relocations we don't know.

use std::process::Command;
use std::{env, fs, io};

pub fn link(objects: &[Vec<u8>]) -> Result<Vec<u8>, String> {
    let scratch_error = |error: io::Error| {
        format!("cannot link the kernels in {}: {error}", env::temp_dir().display())
    };
    let directory = tempfile::tempdir().map_err(scratch_error)?;
    let output = directory.path().join("kernels.so");

    // As in make, `CC` may hold a wrapper or flags.
    let compiler = env::var("CC").ok().filter(|cc| !cc.trim().is_empty());
    let compiler = compiler.as_deref().unwrap_or("cc");
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or(compiler));
    command.args(words).args(["-shared", "-nostdlib", "-o"]).arg(&output);
    for (index, object) in objects.iter().enumerate() {
        let path = directory.path().join(format!("kernels{index}.o"));
        fs::write(&path, object).map_err(scratch_error)?;
        command.arg(path);
    }
    let run = command.arg("-lm").output().map_err(|error| {
        format!(
            "cannot run the linker `{compiler}`: {error}; install a C compiler, or name one in CC"
        )
    })?;
    if !run.status.success() {
        let said = String::from_utf8_lossy(&run.stderr);
        return Err(format!("the linker `{compiler}` failed ({}): {}", run.status, said.trim()));
    }
    fs::read(&output).map_err(|error| format!("the linker `{compiler}` left no output: {error}"))
}
