//! `axloom build`, and the binaries that it makes.

use crate::{Folder, PROGRAM, RAMP, assert_fails, finish};
use std::fs;

#[test]
fn a_built_binary_runs_stripped_and_with_no_toolchain() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    folder.succeeds("build p.axl --fn double --mesh b=2 --size x=5 -o double");
    let binary = folder.path("double");
    let run = |words: &str| {
        let mut command = folder.command(binary.to_str().unwrap(), words);
        command.env_clear();
        command
    };
    for out in ["whole", "stripped"] {
        finish(&mut run(&format!("--in t=ramp/values.npy --out {out} --stats s.json")), 0);
        assert_eq!(folder.values(&format!("{out}/out0.npy")), [20.0, 22.0, 24.0, 26.0, 28.0]);
        finish(&mut folder.command("strip", "double"), 0);
    }
    let bytes = fs::read(&binary).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("LLVM ERROR"));

    folder.succeeds("run p.axl --fn ramp --size x=6 --in start=0 --out six");
    assert_fails(&mut run("--in t=six/values.npy --out no"), 1, "built for `x` = 5");
    assert_fails(&mut run("--out no --backend reference"), 1, "built for `--backend cpu`");
    assert_fails(&mut run("--out no --mesh b=4"), 2, "--mesh");
    assert!(folder.files_in("no").is_empty());
}

#[test]
fn bad_builds_are_refused() {
    let folder = Folder::new();
    let build = |flags: &str| folder.axloom(&format!("build p.axl --fn double --size x=5 {flags}"));
    assert_fails(&mut build("-o double --cpu abacus"), 1, "abacus");
    assert_fails(&mut build("-o p.axl"), 1, "would replace");
    assert_eq!(folder.files_in("."), [folder.path("./p.axl")]);
    assert_eq!(fs::read_to_string(folder.path("p.axl")).unwrap(), PROGRAM);
    let mut bare = folder.command(env!("CARGO_BIN_EXE_axloom-runner"), "--out out");
    assert_fails(&mut bare, 1, "holds no program");
}
