//! Jobs under `mpirun`, and how they fail.

use crate::{Folder, RAMP, assert_fails, finish};
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const AXLOOM: &str = env!("CARGO_BIN_EXE_axloom");
const LOOPBACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/loopback");
const PROMPT: Duration = Duration::from_secs(10);

/// Each iteration needs both neighbours, and only the holder of the last cell can fail.
const WALK: &str = "\
mesh a;
const TRIPS = 2000000000;

#[axis_resources(x = a)]
pub fn walk(bad: i32[]) -> (values: f64[x]) {
    let mut values = index(x) as f64;
    axis pair = 2;
    let table = index(pair) as f64;
    for trip in 0..TRIPS {
        let strays = shard((values == size(x) - 1) & (trip == bad), x @ a);
        let least = minimum(roll(values, x = 1), roll(values, x = -1));
        values = shard(maximum(values, least) + table[pair = 7 * (strays as i32)], x @ a);
    }
    values
}
";

impl Folder {
    /// Each rank runs a shell script, in which `$0` is axloom and `$RANK` is the rank.
    pub fn job(&self, ranks: usize, script: &str) -> Command {
        let mut command = self.command(LOOPBACK, &format!("mpirun --quiet -n {ranks} sh -c"));
        command.args([&format!("RANK=$OMPI_COMM_WORLD_RANK; {script}"), AXLOOM]);
        command.stdin(Stdio::null());
        command
    }

    fn with_walk() -> Folder {
        let folder = Folder::new();
        fs::write(folder.path("walk.axl"), WALK).unwrap();
        folder
    }

    /// Leaves an output in `ramp`, and gives a check that nothing has taken its place.
    fn earlier_output(&self) -> impl Fn() {
        self.succeeds(RAMP);
        || assert_eq!(self.values("ramp/values.npy"), [10.0, 11.0, 12.0, 13.0, 14.0])
    }
}

#[track_caller]
fn assert_one_error(command: &mut Command, status: i32, words: &[&str]) {
    let (_, message) = finish(command, status);
    assert_eq!(message.matches("error:").count(), 1, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_built_binary_reads_on_ranks_what_another_mesh_wrote() {
    let folder = Folder::new();
    finish(&mut folder.job(3, &format!("exec $0 {RAMP} --mesh a=3")), 0);
    assert_eq!(folder.values("ramp/total.npy"), [60.0]);
    let build = "build p.axl --fn double --mesh b=2 --size x=5";
    folder.succeeds(&format!("{build} -o ranks --backend mpi"));
    let mut job = folder.job(2, "exec ./ranks --in t=ramp/values.npy --out twice");
    let (_, notes) = finish(job.env("OMPI_MCA_btl", "self,tcp"), 0);
    assert_eq!(notes.matches("which is read as f32").count(), 1, "{notes}");
    assert_eq!(folder.values("twice/out0.npy"), [20.0, 22.0, 24.0, 26.0, 28.0]);

    folder.succeeds(&format!("{build} -o threads"));
    let libraries = |binary| finish(&mut folder.command("ldd", binary), 0).0;
    assert!(libraries("ranks").contains("libmpi") && !libraries("threads").contains("libmpi"));
    assert_one_error(&mut folder.job(2, "exec ./threads --out no"), 1, &["with `--backend mpi`"]);
}

#[test]
fn ranks_that_differ_are_stopped_at_the_start() {
    let folder = Folder::new();
    let is_intact = folder.earlier_output();
    let ramp = "exec $0 run p.axl --fn ramp --out ramp";
    let total = "exec $0 run p.axl --fn total --out ramp --mesh a=2";
    fs::copy(folder.path("ramp/values.npy"), folder.path("only0.npy")).unwrap();
    #[rustfmt::skip]
    let jobs: [(&str, &str, &[&str]); 7] = [
        (ramp, "--in start=0 --size x=5 --mesh a=3", &["(a = 3", "the job has 2"]),
        (ramp, "--in start=0 --size x=5 --mesh a=$((2 - RANK)),b=$((1 + RANK))", &["disagree", "b = 2"]),
        (ramp, "--in start=0 --size x=$((5 + RANK)) --mesh a=2", &["disagree", "x = 5", "x = 6"]),
        (ramp, "--in start=0 --size x=5 --mesh a=2 --const STEP=$RANK", &["disagree", "program"]),
        (ramp, "--in start=$RANK --size x=5 --mesh a=2", &["disagree", "`start`"]),
        (total, "--in t=only$RANK.npy", &["on rank 1", "only1.npy", "rank 1 is on the host"]),
        (total, "--in t=none.npy", &["none.npy"]),
    ];
    for (command, flags, words) in jobs {
        assert_one_error(&mut folder.job(2, &format!("{command} {flags}")), 1, words);
    }
    assert_one_error(&mut folder.job(2, &format!("{ramp} --sise x=5")), 2, &["--sise"]);
    is_intact();
}

#[test]
fn an_error_on_one_rank_ends_an_endless_run() {
    let folder = Folder::with_walk();
    let script = "exec $0 run walk.axl --mesh a=4 --size x=8 --in bad=3 --out ramp";
    assert_one_error(&mut folder.job(4, script), 1, &["on rank 3", "walk.axl:", "7"]);
    assert!(folder.files_in("ramp").is_empty());
}

/// Starts an endless run, sends rank 1 a signal, and gives the job's status and its complaints.
fn signalled(flags: &str, signal: &str) -> (Option<i32>, String) {
    let folder = Folder::with_walk();
    let is_intact = folder.earlier_output();
    let run = "run walk.axl --mesh a=2 --size x=8 --in bad=-1 --out ramp";
    let script = format!("echo $$ > pid$RANK; exec $0 {run} {flags}");
    let mut job = folder.job(2, &script).stderr(Stdio::piped()).spawn().unwrap();
    let running = || {
        let pid = fs::read_to_string(folder.path("pid1")).ok()?.trim().to_owned();
        let has_kernels =
            fs::read_to_string(format!("/proc/{pid}/maps")).ok()?.contains("memfd:axloom");
        has_kernels.then_some(pid)
    };
    let pid = loop {
        assert_eq!(job.try_wait().unwrap(), None);
        let found = running();
        std::thread::sleep(Duration::from_millis(200));
        if let Some(pid) = found {
            break pid;
        }
    };
    finish(folder.command("sh", "-c").arg(format!("kill -{signal} {pid}")), 0);
    let output = job.wait_with_output().unwrap();
    is_intact();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_rank_that_is_killed_in_a_run_ends_the_job() {
    assert_eq!(signalled("", "KILL").0, Some(128 + 9));
}

#[test]
fn a_rank_that_is_stopped_is_named_at_the_timeout() {
    let (status, message) = signalled("--timeout 5", "STOP");
    assert!(status == Some(1) && message.contains("error: rank 0 on"), "{message}");
    assert!(
        message.contains("cut off: rank 1 on") && message.contains("timeout is 5 s"),
        "{message}"
    );
}

/// `./x cluster` holds these variables to those of the real launchers.
#[test]
fn a_launcher_is_known_by_its_variables() {
    let folder = Folder::new();
    let with = |words: &str, variables: &str| {
        let mut command = folder.axloom(words);
        command.envs(variables.split(' ').flat_map(|it| it.split_once('=')));
        command
    };
    let (run, step) = (&format!("{RAMP} --mesh a=4"), "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0");
    let shell = &format!("{step} SLURM_PTY_PORT=1");
    for (words, variables, status, told) in [
        (run, "SLURM_NTASKS=4", 0, "has given the job 4 tasks"),
        (run, shell, 0, "has given the job 4 tasks"),
        (&format!("{run} --backend mpi"), shell, 1, "would wait for ever"),
        (run, step, 1, "`srun --mpi=pmix`"),
        (&format!("{run} --timeout 0"), "", 2, "not a positive number of seconds"),
        (run, "OMPI_COMM_WORLD_SIZE=4 AXLOOM_TIMEOUT=soon", 1, "AXLOOM_TIMEOUT is `soon`"),
    ] {
        assert_fails(&mut with(words, variables), status, told);
    }
    assert_eq!(finish(&mut with("--version", step), 0).0, folder.succeeds("--version"));
    assert_eq!(
        finish(&mut with("--help", "SLURM_STEP_NUM_TASKS=1 PMI_SIZE=4 PMI_RANK=2"), 0).0,
        ""
    );
}

#[test]
fn the_total_has_the_staging_of_ranks() {
    let folder = Folder::new();
    let program = "mesh a; pub fn turn() -> f64[] { \
        max(abs(fft(shard(sin((index(x) * index(y)) as f64), x @ a, y @ ()) as cf64, y, x)), x, y) }";
    fs::write(folder.path("turn.axl"), program).unwrap();
    let words = "turn.axl --mesh a=2 --size x=2048,y=2048 --backend mpi";
    finish(&mut folder.job(2, &format!("exec $0 run {words} --out out --stats stats.json")), 0);
    let texts = [
        folder.succeeds(&format!("explain {words} --json")),
        fs::read_to_string(folder.path("stats.json")).unwrap(),
    ];
    let [forecast, measured] = texts.map(|text| {
        let usage: serde_json::Value = serde_json::from_str(&text).unwrap();
        usage["total_bytes"].as_f64().unwrap() - usage["peak_bytes"].as_f64().unwrap()
    });
    assert!(measured > 4e6 && (0.5..2.0).contains(&(forecast / measured)), "{forecast} {measured}");
}

/// A limit on the size of files stops rank 1 halfway through its block: by a signal that kills it,
/// or else as a full disk does. Shared memory is a file too, hence TCP.
#[test]
fn a_rank_that_cannot_finish_its_write_leaves_the_earlier_file() {
    let folder = Folder::new();
    let is_intact = folder.earlier_output();
    let job = |trap: &str| {
        let mut job = folder.job(
            2,
            &format!(
                "if [ $RANK = 1 ]; then {trap} ulimit -c 0; ulimit -f {}; fi; \
             exec $0 run p.axl --fn ramp --size x={} --in start=0 --mesh a=2 --out ramp",
                (6 << 20) / 512,
                1 << 20
            ),
        );
        job.env("OMPI_MCA_btl", "self,tcp");
        job
    };
    assert_one_error(&mut job("trap '' XFSZ;"), 1, &["on rank 1", "cannot write ramp/values.npy"]);
    assert_eq!(folder.files_in("ramp").len(), 2);
    is_intact();

    let started = Instant::now();
    finish(&mut job(""), 128 + 25);
    assert!(started.elapsed() < PROMPT);
    is_intact();
}
