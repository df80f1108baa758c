//! `--backend cuda`, with the emulator in the place of NVIDIA's libraries.

mod exchanges;
mod failures;
mod launches;
mod memory;

use crate::{Folder, assert_fails, finish};
use std::fs;
use std::process::Command;

const AXLOOM: &str = env!("CARGO_BIN_EXE_axloom");

const PROGRAM: &str = "\
mesh a, b;

/// Has an all-to-all, halos, a gather and a sum, as well as a transform and a product.
#[axis_resources(x = a, y = b)]
pub fn mix() -> (turned: f64[y @ a, x @ ()], rolled: f64[x, y], whole: f64[x @ (), k], total: f64[]) {
    let ramp = (7 * index(x) + index(y)) as f64;
    let t = shard(sin(ramp), x @ a, y @ b);
    let turned = irfft(rfft(shard(cos(ramp), x @ a, y @ ()), y) * (2 + rfreq(y)) as f64, y);
    let whole = dot(shard(sqrt(ramp), x @ a, y @ ()), cos((index(y) * index(k)) as f64), y);
    (turned, roll(t, x = 1) - roll(t, y = -2), whole, sum(t * t, x, y))
}

/// Only the holder of the last cell can fail.
#[axis_resources(x = a)]
pub fn walk(bad: i32[]) -> (values: f64[x]) {
    let mut values = index(x) as f64;
    axis pair = 2;
    let table = index(pair) as f64;
    for trip in 0..2000000000 {
        let strays = (index(x) == size(x) - 1) & (trip == bad);
        values = roll(shard(values, x @ a), x = 1) + table[pair = 7 * (strays as i32)];
    }
    values
}

/// It wraps or pads along every axis, and across a corner.
#[axis_resources(x = a)]
pub fn smooth() -> (values: f64[x, y, z]) {
    let mut u = sin((index(x) + 3 * index(y) * index(z)) as f64);
    for step in 0..2 {
        u = roll(u, x = 1) + roll(u, y = -1) - roll(u, x = -1, z = 2) + pad(u, z = (1, 0))[z = 0..size(z)];
    }
    u
}
";

/// With a GPU's latency, the planner would do such small work on every device.
const MIX: &str = "gpu.axl --fn mix --size k=41 --latency 0 --bandwidth 1e6";
const SMOOTH: &str = "gpu.axl --fn smooth --size x=16,y=5,z=6 --latency 0 --bandwidth 1e13";
const WALK: &str = "gpu.axl --fn walk --mesh a=2 --size x=8 --in bad=3 --latency 0 --bandwidth 1e6";
/// Each makes its own argument, so that no file need be large, and then has it to itself.
const SPECTRAL: &str = "\
mesh a, b;

fn solve(rho: f32[x, y, z]) -> f32[x, y, z] {
    let k2 = (pow(freq(x), 2) + pow(freq(y), 2) + pow(rfreq(z), 2)) as f32;
    irfft(rfft(rho, x, y, z) * select(k2 > 0.0, -1.0 / k2, 0.0), x, y, z)
}

pub fn donated_poisson(#[donate] rho: f32[x @ a, y @ b, z]) -> f32[x @ a, y @ b, z] {
    solve(rho)
}

pub fn poisson() -> f32[x @ a, y @ b] {
    let rho = shard(sin((index(x) + index(y) * index(z)) as f32), x @ a, y @ b, z @ ());
    max(abs(shard(solve(rho), x @ a, y @ b, z @ ())), z)
}

pub fn donated_fft3d(#[donate] u: cf32[x @ a, y @ b, z]) -> cf32[x, y @ a, z @ b] {
    fft(u, x, y, z)
}

pub fn fft3d() -> f32[y @ a, z @ b] {
    let u = shard(sin((index(x) + index(y) * index(z)) as f32) as cf32, x @ a, y @ b, z @ ());
    max(abs(shard(fft(u, x, y, z), x @ (), y @ a, z @ b)), x)
}
";
const RAMP: &str = "p.axl --fn ramp --size x=5 --mesh a=2";

impl Folder {
    fn with_gpus(missing: &[&str]) -> Folder {
        let folder = Folder::new();
        axloom_emulator::install(&folder.path("libraries"), missing);
        fs::write(folder.path("gpu.axl"), PROGRAM).unwrap();
        fs::write(folder.path("spectral.axl"), SPECTRAL).unwrap();
        folder
    }

    /// It starts a new journal.
    fn on_gpus(&self, gpus: usize, binary: &str, words: &str) -> Command {
        _ = fs::remove_dir_all(self.path("journal"));
        fs::create_dir(self.path("journal")).unwrap();
        let mut command = self.command(binary, words);
        command.env("LD_LIBRARY_PATH", self.path("libraries")).env("TMPDIR", self.path("."));
        command.env("AXLOOM_EMULATED_GPUS", gpus.to_string()).env_remove("AXLOOM_NCCL");
        command.env("AXLOOM_EMULATOR_JOURNAL", self.path("journal"));
        command
    }

    fn run_on(&self, gpus: usize, words: &str) -> Command {
        self.on_gpus(gpus, AXLOOM, &format!("run {words} --backend cuda --out gpu"))
    }

    /// With no arithmetic, on GPUs of so many bytes.
    fn dry_run(&self, gpus: usize, bytes: u64, words: &str) -> Command {
        let mut run = self.run_on(gpus, words);
        run.env("AXLOOM_EMULATOR_ARITHMETIC", "0").env("AXLOOM_EMULATOR_MEMORY", bytes.to_string());
        run
    }

    /// `$0` in the command is axloom.
    #[cfg(feature = "mpi")]
    fn on_ranks(&self, ranks: usize, command: &str) -> Command {
        let loopback = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/loopback");
        let mut job = self.on_gpus(ranks, loopback, &format!("mpirun --quiet -n {ranks} sh -c"));
        job.args([command, AXLOOM]).stdin(std::process::Stdio::null());
        job
    }

    /// The calls of each process.
    fn journals(&self) -> Vec<String> {
        self.files_in("journal").iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    /// Holds some results in the folder `gpu` to the interpreter's.
    fn assert_right(&self, words: &str, names: &[&str]) {
        self.succeeds(&format!("run {words} --backend reference --out reference"));
        for name in names {
            let [got, wanted] =
                ["gpu", "reference"].map(|it| self.values(&format!("{it}/{name}.npy")));
            let is_near =
                |(got, wanted): (&f64, &f64)| (got - wanted).abs() < 1e-9 * (1.0 + wanted.abs());
            assert!(
                got.len() == wanted.len() && got.iter().zip(&wanted).all(is_near),
                "{name}: {got:?}"
            );
        }
    }
}

#[test]
fn the_host_waits_for_no_kernel_and_a_second_call_allocates_nothing() {
    let folder = Folder::with_gpus(&[]);
    let bench = format!("bench {MIX} --size x=7,y=5 --backend cuda --repeat 1");
    finish(&mut folder.on_gpus(1, AXLOOM, &bench), 0);
    let journal = &folder.journals()[0];
    let stretches = journal.split("cuStreamSynchronize\n");
    let calls: Vec<_> = stretches.filter(|stretch| stretch.contains("cuLaunchKernel")).collect();
    assert_eq!(calls.len(), 2, "{journal}");
    assert!(calls[1].contains("cufftExec") && calls[1].contains("cublasGemm"), "{journal}");
    assert!(calls[0].contains("cuMemAlloc") && !calls[1].contains("cuMemAlloc"), "{journal}");
}

#[test]
fn a_stencil_on_whole_axes_is_one_launch() {
    let folder = Folder::with_gpus(&[]);
    finish(&mut folder.run_on(1, SMOOTH), 0);
    folder.assert_right(SMOOTH, &["values"]);
    assert_eq!(folder.journals()[0].matches("cuLaunchKernel").count(), 1 + 2);
}

#[test]
fn a_trace_has_the_times_of_the_gpu() {
    let folder = Folder::with_gpus(&[]);
    finish(&mut folder.run_on(1, &format!("{SMOOTH} --trace trace.json")), 0);
    let trace: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path("trace.json")).unwrap()).unwrap();
    let kernels =
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "compute");
    // In the emulator, a launch and an event take a millisecond each.
    assert_eq!(Vec::from_iter(kernels.map(|it| it["dur"].as_f64().unwrap().round())), [2000.0; 3]);
}

#[test]
fn a_built_binary_holds_its_ptx() {
    let folder = Folder::with_gpus(&[]);
    folder.succeeds(&format!("build {RAMP} --backend cuda -o ramp"));
    let run = |flags| folder.on_gpus(1, "./ramp", &format!("--in start=10 --out gpu {flags}"));
    assert!(finish(&mut run("--repeat 3"), 0).0.contains("\"calls\": 3"));
    assert_eq!(folder.values("gpu/values.npy"), [10.0, 11.0, 12.0, 13.0, 14.0]);
    assert_fails(&mut run("--backend cpu"), 1, "built for `--backend cuda`");
    let libraries = finish(&mut folder.command("ldd", "ramp"), 0).0;
    assert!(!libraries.contains("libcu") && !libraries.contains("libmpi"), "{libraries}");
}
