//! A snapshot of every stage of the examples.

use crate::Folder;
use std::fs;
use std::path::Path;

/// The file under `examples/`, an entry point, and its flags.
const EXAMPLES: &[(&str, &str, &str)] = &[
    ("pfft3d.rs", "pnormal", "--mesh nx=2,ny=4 --size x=256,y=256,z=256"),
    ("pfft3d.rs", "pfft3d", "--mesh nx=2,ny=4 --size x=256,y=256,z=256"),
    ("pfft3d.rs", "pfft3d_by_hand", "--mesh nx=2,ny=4 --size x=256,y=256,z=256"),
    ("pfft3d.rs", "pifft3d_by_hand", "--mesh nx=2,ny=4 --size kx=256,ky=256,kz=256"),
];

/// These are about placement and storage, so their snapshots end at the local plan.
const PLANNED_EXAMPLES: &[(&str, &str, &str)] = &[
    ("local_gather.rs", "local_rows", "--mesh device=4 --size row=5,column=2,n=3"),
    ("donation.rs", "swing", "--mesh a=4 --size x=4096"),
    ("all_gather.rs", "gather_stacked", "--mesh r=4 --size col=2"),
    ("all_gather.rs", "gather_joined", "--mesh r=4 --size col=2"),
    ("all_gather.rs", "gather_restored", "--mesh r=4 --size row=4,col=2"),
];

/// An `.axl` file, or the inside of a Rust file's `program!`.
fn program(file: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(file);
    let text = fs::read_to_string(path).unwrap();
    match text.split_once("axloom::program! {\n") {
        Some((_, rest)) => rest.split_once("\n}\n").unwrap().0.to_owned(),
        None => text,
    }
}

#[test]
fn every_stage_of_the_examples() {
    let mut stages = vec!["elaborated", "global", "egraph", "placed", "local"];
    if cfg!(target_arch = "x86_64") {
        // These are for x86-64-v3, the default there.
        stages.extend(["mlir", "llvm"]);
    }
    assert_snapshots(EXAMPLES, &stages);
}

#[test]
fn the_plans_of_the_small_examples() {
    assert_snapshots(PLANNED_EXAMPLES, &["global", "placed", "local"]);
}

fn assert_snapshots(examples: &[(&str, &str, &str)], stages: &[&str]) {
    let folder = Folder::new();
    for (file, function, flags) in examples {
        fs::write(folder.path(file), program(file)).unwrap();
        for stage in stages {
            let text =
                folder.succeeds(&format!("dump {file} --fn {function} {flags} --stage {stage}"));
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(format!("{function}.{stage}"), text);
            });
        }
    }
}
