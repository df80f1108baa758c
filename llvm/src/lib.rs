//! Looks for LLVM and MLIR as the build scripts of MLIR's bindings will, which can't be told where
//! Debian keeps them. This crate's own build script and `axloom doctor` report what it finds.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `mlir-sys` reads the first, and `tblgen` the second. Without its own, each searches `PATH`.
pub const VARIABLES: [&str; 2] = ["MLIR_SYS_220_PREFIX", "TABLEGEN_220_PREFIX"];
const MAJOR: &str = "22";
const DEBIAN_PREFIX: &str = "/usr/lib/llvm-22";
const DEBIAN_PACKAGES: &str =
    "g++ libclang-22-dev libmlir-22-dev libpolly-22-dev libzstd-dev llvm-22-dev zlib1g-dev";

/// The version that cargo would build with, or what is wrong and how to mend it.
pub fn for_cargo() -> Result<String, String> {
    let [for_mlir, for_tablegen] = VARIABLES.map(|variable| match env::var_os(variable) {
        Some(prefix) => {
            inspect(&config_in(prefix)).map_err(|why| format!("{why} (from {variable})"))
        }
        None => inspect(Path::new("llvm-config")),
    });
    for_tablegen.and(for_mlir).map_err(|why| {
        let found = installed();
        let prefix = found.as_deref().map_or(DEBIAN_PREFIX.to_owned(), shell_word);
        let export = VARIABLES.map(|variable| format!("{variable}={prefix}")).join(" ");
        let first = match found {
            Some(_) => "They are installed, so run:".to_owned(),
            None => format!("On Debian, run:\n    sudo apt-get install {DEBIAN_PACKAGES}"),
        };
        format!(
            "axloom needs LLVM and MLIR {MAJOR}, but {why}.\n{first}\n    export {export}\n\
             To keep both variables, put them under [env] in ~/.cargo/config.toml."
        )
    })
}

/// The prefix of a complete installation that is off the search path.
fn installed() -> Option<String> {
    let versioned = PathBuf::from(format!("llvm-config-{MAJOR}"));
    let usable = [versioned, "llvm-config".into()].into_iter().find(|it| inspect(it).is_ok());
    ask(&usable?, "--prefix").ok()
}

fn config_in(prefix: impl Into<PathBuf>) -> PathBuf {
    prefix.into().join("bin/llvm-config")
}

/// The version of a complete installation.
fn inspect(config: &Path) -> Result<String, String> {
    let version = ask(config, "--version")?;
    if version.split('.').next() != Some(MAJOR) {
        return Err(format!("`{}` is of version {version}", config.display()));
    }
    let header = Path::new(&ask(config, "--includedir")?).join("mlir-c/IR.h");
    let libraries = PathBuf::from(ask(config, "--libdir")?);
    // Debian lists Polly among LLVM's libraries, but packages it apart.
    let listed = ask(config, "--link-static --libnames").unwrap_or_default();
    let mut needed = listed.split_whitespace().map(|name| libraries.join(name)).chain([header]);
    needed
        .find(|file| !file.exists())
        .map_or(Ok(version), |file| Err(format!("{} is missing", file.display())))
}

fn ask(config: &Path, flags: &str) -> Result<String, String> {
    let name = config.display();
    match Command::new(config).args(flags.split(' ')).output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        }
        Ok(output) => Err(format!(
            "`{name} {flags}` fails: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )),
        Err(error) => Err(format!("`{name}` doesn't start: {error}")),
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/.-_@+".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
