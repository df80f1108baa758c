//! `run`, `bench`, `explain` and `check`.

use crate::{Folder, RAMP, assert_fails, finish};
use serde_json::Value;
use std::fs;
use std::path::Path;

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn both_back_ends_write_each_result() {
    let folder = Folder::new();
    for backend in ["cpu", "reference"] {
        let mut run = folder.axloom(&format!("{RAMP} --const STEP=-2 --backend {backend}"));
        finish(run.args(["--mesh", "a = 2, b = 3"]), 0);
        assert_eq!(folder.values("ramp/values.npy"), [10.0, 8.0, 6.0, 4.0, 2.0]);
        assert_eq!(folder.values("ramp/total.npy"), [30.0]);
        assert_eq!(folder.files_in("ramp").len(), 2);
        fs::remove_dir_all(folder.path("ramp")).unwrap();
    }
}

#[test]
fn a_wider_file_is_narrowed_with_a_note() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    let words = "run p.axl --fn double --mesh b=4 --in t=ramp/values.npy --out doubled";
    let (_, note) = finish(&mut folder.axloom(words), 0);
    assert_eq!(note, "note: ramp/values.npy holds float64, which is read as f32\n");
    assert_eq!(folder.values("doubled/out0.npy"), [20.0, 22.0, 24.0, 26.0, 28.0]);
}

#[test]
fn an_archive_fills_parameters_and_whole_structs() {
    let folder = Folder::new();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../io/src/samples");
    fs::copy(samples.join("deflated.npz"), folder.path("d.npz")).unwrap();
    let program = "mesh a; struct W { é: f64[x, y @ a, z], scalar: f64[] }
        pub fn f(w: W, count: f64[x, y, z], t: f64[x, y, z]) -> f64[] {
            sum(w.é + count + t, x, y, z) * w.scalar
        }";
    fs::write(folder.path("f.axl"), program).unwrap();
    let run = "run f.axl --mesh a=3 --out o --in w=d.npz --in count=d.npz";
    folder.succeeds(&format!("{run} --in t=d.npz:count"));
    // Each array counts from 0 to 59.
    assert_eq!(folder.values("o/out0.npy"), [3.0 * 1770.0 * 2.5]);
    assert_fails(folder.axloom(run).args(["--in", "t=d.npz"]), 1, "but no \"t\"");
    assert_fails(
        folder.axloom(run).args(["--in", "w.scalar=1"]),
        1,
        "`--in w.scalar` is given twice",
    );
}

#[test]
fn a_failed_run_leaves_earlier_results_as_they_were() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    let pick = |i: i32| format!("run p.axl --fn pick --in t=ramp/values.npy --in i={i} --out out");
    folder.succeeds(&pick(1));
    assert_fails(&mut folder.axloom(&pick(5)), 1, "axis `x` of size 5, at p.axl:16");
    assert_fails(folder.axloom(&pick(2)).args(["--stats", "no/stats.json"]), 1, "no/stats.json");
    assert_eq!(folder.values("out/one.npy"), [11.0]);

    // The first result is complete by the time that the second turns out to be unwritable.
    fs::remove_dir_all(folder.path("out")).unwrap();
    fs::create_dir_all(folder.path("out/one.npy")).unwrap();
    assert_fails(&mut folder.axloom(&pick(2)), 1, "cannot write out/one.npy");
    assert_eq!(folder.files_in("out"), [folder.path("out/one.npy")]);
}

#[test]
fn mistakes_exit_with_1_and_bad_flags_with_2() {
    let folder = Folder::new();
    let cases = [
        ("", 1, "several entry points"),
        ("--fn rump", 1, "it has `ramp`, `double`, `pick`"),
        ("--fn ramp --size x=2", 1, "--in start=NUMBER"),
        ("--fn ramp --in start=1", 1, "`x`"),
        ("--fn ramp --in begin=1", 1, "no parameter `begin`"),
        ("--fn ramp --in start=1 --in start=2", 1, "twice"),
        ("--fn ramp --in start=1e999", 1, "doesn't fit f64"),
        ("--fn ramp --in start=1 --size x=1,x=2", 1, "twice"),
        ("--fn ramp --in start=1 --size x=1 --mesh c=2", 1, "no mesh axis `c`"),
        ("--fn ramp --in start=1 --size x=1 --mesh a=0", 1, "size 0"),
        ("--fn ramp --in start=1 --size x=1 --latency c=0", 1, "`c`"),
        ("--fn double --in t=3", 1, "takes a .npy file"),
        ("--fn double --in t=p.axl", 1, "cannot read p.axl: it is not a .npy file"),
        ("--fn pick --in i=3000000000", 1, "doesn't fit i32"),
        ("--backend tpu", 2, "tpu"),
        ("--mesh a", 2, "NAME=VALUE"),
        ("--size x=-1", 2, "-1"),
        ("--bandwidth 0", 2, "positive"),
        ("--const STEP=one", 2, "one"),
    ];
    for (flags, status, words) in cases {
        assert_fails(&mut folder.axloom(&format!("run p.axl --out out {flags}")), status, words);
        assert!(folder.files_in("out").is_empty(), "{flags}");
    }
}

#[test]
fn explain_predicts_what_stats_measures() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    folder.succeeds(
        "run p.axl --fn total --in t=ramp/values.npy --mesh a=2 --out o --stats stats.json",
    );
    let measured = json(&fs::read_to_string(folder.path("stats.json")).unwrap());
    let explain = "explain p.axl --fn total --size x=5 --mesh a=2";
    let predicted = json(&folder.succeeds(&format!("{explain} --json")));
    // Each device needs the other's partial sum, which is one f64.
    assert_eq!(measured["bytes_received"], 8);
    assert_eq!(measured["collectives"][0]["mesh_axes"], json(r#"["a"]"#));
    for key in ["bytes_received", "collectives"] {
        assert_eq!(predicted[key], measured[key]);
    }
    assert!(folder.succeeds(explain).contains("p.axl:20: "));
    let donation = folder.succeeds("explain p.axl --fn double --size x=64");
    assert!(donation.contains("result `out0` reuses the storage of `t`"), "{donation}");
}

#[test]
fn bench_gives_each_call_a_copy_to_donate() {
    let folder = Folder::new();
    folder.succeeds("run p.axl --fn ramp --size x=1024 --in start=0 --out ramp");
    let bench = "bench p.axl --fn double --in t=ramp/values.npy --repeat 3 --json --stats s.json";
    let timing = json(&folder.succeeds(bench));
    assert!(timing["median_seconds"].as_f64().unwrap() > 0.0 && timing["calls"] == 3);
    let stats = json(&fs::read_to_string(folder.path("s.json")).unwrap());
    assert_eq!(stats["peak_bytes"], 4096);
}

#[test]
fn check_needs_no_sizes_and_shows_the_line_at_fault() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("check p.axl"), "");
    fs::write(folder.path("bad.axl"), "\npub fn f(t: f32[x]) -> f32[] { sum(t, y) }").unwrap();
    assert_fails(&mut folder.axloom("check bad.axl"), 1, "bad.axl:2:39");
    assert_fails(&mut folder.axloom("check none.axl"), 1, "none.axl");
}

#[test]
fn a_factor_that_keeps_a_sum_finite_stays_inside_it() {
    let folder = Folder::new();
    let program = "mesh a; pub fn f(huge: f32[], scale: f32[]) -> f32[] {
        sum(shard(huge + index(x) as f32, x @ a) * scale, x)
    }";
    fs::write(folder.path("sum.axl"), program).unwrap();
    folder.succeeds("run sum.axl --mesh a=2 --size x=6 --in huge=2e38 --in scale=0.25 --out sum");
    assert_eq!(folder.values("sum/out0.npy"), [f64::from(2e38f32 * 1.5)]);
}

#[test]
fn no_output_takes_the_place_of_another() {
    let folder = Folder::new();
    for flags in ["--stats z.json --trace ./z.json", "--stats ramp/total.npy"] {
        assert_fails(
            &mut folder.axloom(&format!("{RAMP} {flags}")),
            1,
            "another output has the same",
        );
        assert!(folder.files_in("ramp").is_empty() && !folder.path("z.json").exists());
    }
}

#[test]
fn a_number_means_the_same_in_every_flag() {
    let folder = Folder::new();
    let program = "mesh a; const N = 1; const DT = 0.5;
        pub fn f(i: i64[], z: cf64[]) -> f64[x @ a] { (i + N) as f64 + DT * imag(z) + index(x) as f64 }";
    fs::write(folder.path("f.axl"), program).unwrap();
    folder.succeeds(
        "run f.axl --in i=1e3 --in z=(1+2j) --const N=2e3,DT=0x2A --size x=0_2 --mesh a=0x2 \
         --memory-limit 4G --bandwidth 10GB/s --latency 1_0e-7 --out o",
    );
    assert_eq!(folder.values("o/out0.npy"), [3084.0, 3085.0]);
    let fraction = "run f.axl --in i=1 --in z=1 --size x=1 --out o --const N=2.5";
    assert_fails(&mut folder.axloom(fraction), 1, "is a static integer");
}

#[test]
fn a_warning_comes_from_check_and_from_a_cached_program_too() {
    let folder = Folder::new();
    fs::write(folder.path("f.axl"), "pub fn f(u: f32[]) -> f32[] {\n u * (1 / 6) }").unwrap();
    for words in ["check f.axl", "run f.axl --in u=1 --out o", "run f.axl --in u=1 --out o"] {
        let (_, message) = finish(&mut folder.axloom(words), 0);
        assert!(message.contains("drops a remainder") && message.contains("f.axl:2:"), "{message}");
    }
}
