//! The command line, run as a user runs it.

mod build;
mod cache;
mod commands;
mod doctor;
mod explain;
mod files;
#[cfg(feature = "cuda")]
mod gpu;
mod limits;
#[cfg(feature = "mpi")]
mod mpi;
mod output;
mod stages;
mod watch;

use axloom_core::DType;
use axloom_io::NpyReader;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;

const PROGRAM: &str = "\
mesh a, b;
const STEP = 1.0;

#[axis_resources(x = a)]
pub fn ramp(start: f64[]) -> (values: f64[x], total: f64[]) {
    let values = start + STEP * index(x) as f64;
    (values, sum(values, x))
}

#[axis_resources(x = b)]
pub fn double(#[donate] t: f32[x]) -> f32[x] {
    2.0 * t
}

pub fn pick(t: f64[x], i: i32[]) -> (copy: f64[x], one: f64[]) {
    (t, t[x = i])
}

pub fn total(t: f64[x @ a]) -> f64[] {
    sum(t, x)
}
";

/// Writes the values 10 to 14 to `ramp/values.npy`.
const RAMP: &str = "run p.axl --fn ramp --size x=5 --in start=10 --out ramp";

/// A folder that holds [`PROGRAM`] as `p.axl`, and a cache of its own.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::write(folder.path("p.axl"), PROGRAM).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, binary: &str, words: &str) -> Command {
        let mut command = Command::new(binary);
        command.current_dir(self.0.path()).env("AXLOOM_CACHE_DIR", self.path("cache"));
        command.args(words.split_whitespace());
        command
    }

    fn axloom(&self, words: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_axloom"), words)
    }

    /// Standard output.
    #[track_caller]
    fn succeeds(&self, words: &str) -> String {
        finish(&mut self.axloom(words), 0).0
    }

    fn values(&self, file: &str) -> Vec<f64> {
        let tensor = NpyReader::open(&self.path(file), DType::F64).unwrap().to_host().unwrap();
        tensor.bytes.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect()
    }

    fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path(folder)).into_iter().flatten();
        files.map(|file| file.unwrap().path()).collect()
    }
}

/// Standard output and standard error.
#[track_caller]
fn finish(command: &mut Command, expected_status: i32) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(expected_status), "{command:?}\n{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, words: &str) {
    let (_, message) = finish(command, status);
    assert!(message.contains(words), "{command:?}\n{message}");
}
