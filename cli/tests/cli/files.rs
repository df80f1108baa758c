//! Outputs that must damage nothing.

use super::*;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;

#[test]
fn no_output_replaces_a_file_that_is_read() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    fs::write(folder.path("main.axl"), "include \"p.axl\";").unwrap();
    symlink("ramp/values.npy", folder.path("link")).unwrap();
    let job = "main.axl --fn total --in t=ramp/values.npy";
    folder.succeeds(&format!("build {job} -o built"));
    for file in ["p.axl", "main.axl", "ramp/values.npy", "link"] {
        let before = fs::read(folder.path(file)).unwrap();
        for (command, flag) in
            [("run --out o", "stats"), ("bench", "trace"), ("build", "output"), ("explain", "svg")]
        {
            assert_fails(
                &mut folder.axloom(&format!("{command} {job} --{flag} {file}")),
                1,
                "would replace",
            );
        }
        assert_eq!(fs::read(folder.path(file)).unwrap(), before);
    }
    let words = "--in t=ramp/values.npy --out o --stats link";
    assert_fails(
        &mut folder.command(folder.path("built").to_str().unwrap(), words),
        1,
        "would replace",
    );
}

#[test]
fn a_report_to_standard_output_joins_the_log() {
    let folder = Folder::new();
    symlink("/proc/self/fd/1", folder.path("stdout")).unwrap();
    let script =
        format!("(echo before; $0 {RAMP} --stats stdout --trace stdout; echo after) > log");
    finish(folder.command("sh", "-c").args([&script, env!("CARGO_BIN_EXE_axloom")]), 0);
    let log = fs::read_to_string(folder.path("log")).unwrap();
    assert!(log.starts_with("before\n{") && log.ends_with("}\nafter\n"), "{log}");
    assert!(log.contains("peak_bytes") && log.contains("traceEvents"), "{log}");
}

#[test]
fn a_signal_leaves_no_hidden_file() {
    let folder = Folder::new();
    // The run stops at this pipe, which nobody reads, with both results staged.
    finish(&mut folder.command("mkfifo", "pipe"), 0);
    let mut run = folder.axloom(&format!("{RAMP} --stats pipe")).spawn().unwrap();
    while folder.files_in("ramp").len() < 2 {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    finish(folder.command("sh", "-c").arg(format!("kill -TERM {}", run.id())), 0);
    assert_eq!(run.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(folder.files_in("ramp"), Vec::<PathBuf>::new());
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_with_short_rows_exchange_them_on_the_way_to_a_file_and_from_it() {
    let folder = Folder::new();
    let program = "mesh a, b;
        pub fn count() -> (t: f64[x, y @ a]) { (index(x) * size(y) + index(y)) as f64 }
        pub fn again(t: f64[x, y @ b]) -> (t: f64[x @ a, y @ b]) { t }";
    fs::write(folder.path("f.axl"), program).unwrap();
    let run = "$0 run f.axl --mesh a=2,b=2";
    let count = format!("{run} --fn count --size x=130001,y=5 --out o");
    // The shell counts the write calls of the children that it has waited for.
    let (calls, _) = finish(&mut folder.job(4, &format!("{count} && grep syscw /proc/$$/io")), 0);
    let calls =
        Vec::from_iter(calls.split_whitespace().filter_map(|word| word.parse::<u64>().ok()));
    assert!(calls.len() == 4 && calls.iter().all(|&count| count < 2000), "{calls:?}");
    finish(&mut folder.job(4, &format!("exec {run} --fn again --in t=o/t.npy --out p")), 0);
    for file in ["o/t.npy", "p/t.npy"] {
        assert!(folder.values(file).into_iter().eq((0..130_001 * 5).map(f64::from)), "{file}");
    }
}

#[test]
fn a_result_that_safetensors_cannot_hold_is_refused_before_the_run() {
    let folder = Folder::new();
    let program = "pub fn f(i: i32[]) -> (z: cf64[]) { (1 / i) as cf64 }";
    fs::write(folder.path("f.axl"), program).unwrap();
    fs::write(folder.path("old.safetensors"), "old").unwrap();
    for backend in ["cpu", "reference"] {
        let words = format!("run f.axl --in i=0 --backend {backend} --out old.safetensors");
        assert_fails(&mut folder.axloom(&words), 1, "\"z\" is cf64");
        assert_eq!(fs::read(folder.path("old.safetensors")).unwrap(), b"old");
    }
}

#[test]
fn a_struct_result_is_read_back_under_another_name() {
    let folder = Folder::new();
    let program = "struct S { u: f64[], v: f64[] }
        pub fn start() -> (state: S) { S { u: 1.0, v: 2.0 } }
        pub fn both() -> (one: S, two: S) { (S { u: 1.0, v: 2.0 }, S { u: 3.0, v: 5.0 }) }
        pub fn next(s: S) -> (total: f64[]) { 10.0 * s.u + s.v }";
    fs::write(folder.path("f.axl"), program).unwrap();
    folder.succeeds("run f.axl --fn start --out start");
    folder.succeeds("run f.axl --fn both --out both");
    for (source, total) in [("start", 12.0), ("both:two", 35.0)] {
        folder.succeeds(&format!("run f.axl --fn next --in s={source} --out o"));
        assert_eq!(folder.values("o/total.npy"), [total]);
    }
    assert_fails(&mut folder.axloom("run f.axl --fn next --in s=both --out o"), 1, "\"two.u\"");
}
