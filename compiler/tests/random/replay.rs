//! Saves a case, so that the command line can run it.

use crate::case::Case;
use crate::{check, tensors};
use axloom_io::Staging;
use std::error::Error;
use std::path::Path;

/// The program, and the command that runs it.
pub fn describe(case: &Case, seed: u64) -> String {
    let command = save(case, &seed.to_string()).unwrap_or_else(|why| why.to_string());
    let plan =
        if case.random_plan.is_some() { ", and a random plan that it can't make" } else { "" };
    format!("{}{command}\n(with {} threads on each device{plan})\n", case.source(), case.threads)
}

/// Writes the program and its arguments, and gives the command that runs them.
fn save(case: &Case, name: &str) -> Result<String, Box<dyn Error>> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random").join(name);
    std::fs::create_dir_all(&folder)?;
    let source = case.source();
    std::fs::write(folder.join("random.axl"), &source)?;
    let mut command = format!("cd {} && axloom run random.axl --out out", folder.display());
    command.extend(case.options.gpu.then_some(" --backend cuda"));
    if !case.mesh.is_empty() {
        let sizes = case.mesh.iter().map(|(axis, size)| format!("{axis}={size}"));
        command += &format!(" --mesh {}", sizes.collect::<Vec<_>>().join(","));
    }
    for (flag, values) in
        [("bandwidth", &case.options.bandwidth), ("latency", &case.options.latency)]
    {
        for (axis, value) in values {
            let axis = axis.as_ref().map(|axis| format!("{axis}=")).unwrap_or_default();
            command += &format!(" --{flag} {axis}{value:e}");
        }
    }
    // What panicked once will again, and the command is of use without the rest.
    let prepared = std::panic::catch_unwind(|| {
        let instance = check::instantiate(&source, case).ok()?;
        let limit = check::options(case, &instance).ok().and_then(|options| options.memory_limit);
        Some((instance.function, limit))
    });
    let Ok(Some((function, limit))) = prepared else { return Ok(command) };
    command.extend(limit.map(|limit| format!(" --memory-limit {limit}")));
    let mut staging = Staging::default();
    for (port, tensor) in function.params.iter().zip(tensors::arguments(case, &function)) {
        let file = format!("{}.npy", port.name);
        axloom_io::save_host(&mut staging, &folder.join(&file), &tensor)?;
        command += &format!(" --in {}={file}", port.name);
    }
    staging.commit()?;
    Ok(command)
}
