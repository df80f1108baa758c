//! Stands in for a GPU in axloom's tests.
//!
//! [`ptx`] interprets the PTX that the compiler emits. Built as a shared library, the crate also
//! has those functions of the driver, cuFFT, cuBLAS and NCCL that axloom calls, so that the real
//! back end runs on it. It keeps to what NVIDIA documents, and is as unkind as that allows: new
//! memory holds junk, the host can't follow a GPU's address, and a wrong call fails with a reason
//! on standard error. So does one that races with another stream. Its clock counts tasks, and shows nothing of speed.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `AXLOOM_EMULATED_GPUS` | The number of GPUs. |
//! | `AXLOOM_EMULATOR_ARITHMETIC` | With 0, memory has no contents and nothing is computed, so that any size can be tried. |
//! | `AXLOOM_EMULATOR_CUDA` | The driver's version of CUDA, such as 12010. |
//! | `AXLOOM_EMULATOR_FAILS` | A function that gives an unknown status, an entry point with a bad access, or `network`. |
//! | `AXLOOM_EMULATOR_JOURNAL` | A folder, in which each process lists its calls. |
//! | `AXLOOM_EMULATOR_MEMORY` | The bytes that each GPU has. The default is 1 GiB. |
//! | `AXLOOM_EMULATOR_PTX` | A folder that gets each module that is loaded. |

use std::fmt::Display;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

/// How long it waits for another process or thread.
const PATIENCE: Duration = Duration::from_secs(30);

/// Defines functions that give 0 if their bodies succeed. Those have the state to themselves.
macro_rules! exports {
    ($(fn $name:ident($state:pat_param $(, $argument:tt: $ty:ty)* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $ty),*) -> i32 {
            crate::status(stringify!($name), |$state| {
                $body;
                Ok(())
            })
        }
    )*};
}

mod blas;
mod driver;
mod fft;
mod install;
mod nccl;
mod order;
pub mod ptx;

pub use install::{in_child, install};

fn note(line: impl Display) {
    static JOURNAL: LazyLock<Option<fs::File>> = LazyLock::new(|| {
        let folder = env::var_os("AXLOOM_EMULATOR_JOURNAL")?;
        Some(fs::File::create(Path::new(&folder).join(std::process::id().to_string())).unwrap())
    });
    JOURNAL.iter().for_each(|mut file| writeln!(file, "{line}").unwrap());
}

fn keep_ptx(text: &str) -> Result<(), String> {
    let Some(folder) = env::var_os("AXLOOM_EMULATOR_PTX") else { return Ok(()) };
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    let path = Path::new(&folder).join(format!("{:016x}.ptx", hasher.finish()));
    fs::write(path, text).map_err(|why| why.to_string())
}

fn fails(part: &str) -> bool {
    static FAILING: LazyLock<String> =
        LazyLock::new(|| env::var("AXLOOM_EMULATOR_FAILS").unwrap_or_default());
    *FAILING == part
}

fn computes() -> bool {
    static COMPUTES: LazyLock<bool> =
        LazyLock::new(|| driver::setting("AXLOOM_EMULATOR_ARITHMETIC", 1) != 0);
    *COMPUTES
}

fn status(name: &str, body: impl FnOnce(&mut driver::State) -> Result<(), String>) -> i32 {
    let mut state = driver::STATE.lock().unwrap();
    note(name);
    if fails(name) {
        return 1234;
    }
    let outcome = body(&mut state);
    outcome.inspect_err(|why| eprintln!("emulator: {name}: {why}")).is_err().into()
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}
