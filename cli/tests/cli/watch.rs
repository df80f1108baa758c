//! `--trace`, and the status line.

use crate::{Folder, assert_fails, finish};
use serde_json::Value;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

const PROGRAM: &str = "\
mesh a;
const TRIPS = 3;
#[axis_resources(x = a)]
#[axis_sizes(x = 8, y = 8)]
pub fn turn() -> cf32[x, y] {
    let mut t = shard((index(x) * index(y)) as cf32, x @ a);
    for trip in 0..TRIPS {
        t = fft(shard(t, x @ a), y);
        t = ifft(shard(t, y @ a), x);
    }
    t
}";

fn folder() -> Folder {
    let folder = Folder::new();
    fs::write(folder.path("t\"1.axl"), PROGRAM).unwrap();
    folder
}

/// Holds a trace of [`PROGRAM`] on two devices to its source, and to `--stats`.
fn check_trace(folder: &Folder) {
    let read =
        |name| serde_json::from_slice::<Value>(&fs::read(folder.path(name)).unwrap()).unwrap();
    let (trace, stats) = (read("trace.json"), read("stats.json"));
    let runs: u64 = stats["collectives"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["runs"].as_u64().unwrap())
        .sum();
    assert!(runs >= 6);
    for device in 0..2 {
        let all = trace["traceEvents"].as_array().unwrap().iter();
        let (names, spans): (Vec<_>, Vec<_>) =
            all.filter(|it| it["tid"] == device + 1).partition(|it| it["ph"] == "M");
        assert_eq!(names[0]["args"]["name"], format!("device {device}, a = {device}"));
        let named =
            |start| spans.iter().filter(move |it| it["name"].as_str().unwrap().starts_with(start));
        assert_eq!(named("fft y, t\"1.axl:8").count(), 3);
        assert_eq!(named("ifft x, t\"1.axl:9").count(), 3);
        assert_eq!((named("start ").count() as u64, named("end ").count() as u64), (runs, runs));

        // The format needs a thread's spans to nest.
        let ends = |span: &Value| {
            let [start, length] =
                ["ts", "dur"].map(|key| (span[key].as_f64().unwrap() * 1e3).round() as u64);
            (start, start + length)
        };
        for (a, b) in spans.iter().flat_map(|a| spans.iter().map(|b| (ends(a), ends(b)))) {
            assert!(!(a.0 < b.0 && b.0 < a.1 && a.1 < b.1), "{a:?} and {b:?} overlap");
        }
        let whole = ends(named("loop of 3 trips").next().unwrap());
        assert!(named("fft y").all(|it| whole.0 <= ends(it).0 && ends(it).1 <= whole.1));
    }
    fs::remove_file(folder.path("trace.json")).unwrap();
}

const TRACED: &str = "--trace trace.json --stats stats.json";

#[test]
fn a_trace_has_each_step_of_each_device_by_line() {
    let folder = folder();
    for command in ["run t\"1.axl --out o", "bench t\"1.axl"] {
        folder.succeeds(&format!("{command} --mesh a=2 {TRACED}"));
        check_trace(&folder);
    }
    folder.succeeds("build t\"1.axl --mesh a=2 -o turn");
    finish(
        &mut folder.command(folder.path("turn").to_str().unwrap(), &format!("--out o {TRACED}")),
        0,
    );
    check_trace(&folder);

    let refused = |flags: &str| folder.axloom(&format!("run t\"1.axl --out none {flags}"));
    assert_fails(&mut refused("--trace no/trace.json"), 1, "cannot write no/trace.json");
    assert_fails(&mut refused("--trace t.json --backend reference"), 1, "`--trace`");
    assert_fails(&mut refused("--trace t\"1.axl"), 1, "would replace");
    assert!(folder.files_in("none").is_empty());
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_write_one_trace() {
    let folder = folder();
    finish(&mut folder.job(2, &format!("exec $0 run 't\"1.axl' --out o --mesh a=2 {TRACED}")), 0);
    check_trace(&folder);
}

/// The end to read from, and the end for a process.
fn terminal() -> (File, OwnedFd) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: it fills in two new descriptors, which nothing else owns.
    unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    }
}

#[test]
fn a_long_run_shows_on_a_terminal_and_not_in_a_pipe() {
    let (folder, (mut screen, terminal)) = (folder(), terminal());
    let start = |stderr: std::process::Stdio| {
        let mut run = folder.axloom("run t\"1.axl --const TRIPS=2000000000 --out o");
        run.env("TERM", "xterm").stderr(stderr).spawn().unwrap()
    };
    let mut runs = [start(std::process::Stdio::piped()), start(terminal.into())];
    let mut shown = Vec::new();
    let wanted = "\r\x1b[Krunning `turn` [                    ] 0% of the steps, ";
    while !String::from_utf8_lossy(&shown).contains(wanted) {
        let mut byte = [0];
        if screen.read_exact(&mut byte).is_err() || shown.len() > 20_000 {
            break;
        }
        shown.extend(byte);
    }
    runs.iter_mut().for_each(|run| run.kill().unwrap());
    let [piped, _] = runs.map(|run| run.wait_with_output().unwrap());
    assert!(String::from_utf8_lossy(&shown).contains(wanted), "{}", shown.escape_ascii());
    assert_eq!(piped.stderr, b"");
}
