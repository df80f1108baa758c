//! The JIT's cache.

use crate::{Folder, PROGRAM, RAMP, finish};
use std::fs;
use std::os::unix::fs::MetadataExt;

#[test]
fn only_the_very_same_compilation_is_reused() {
    let folder = Folder::new();
    // A compilation would put a new file in the entry's place.
    let inode_after_a_run = || {
        folder.succeeds(RAMP);
        fs::metadata(&folder.files_in("cache")[0]).unwrap().ino()
    };
    assert_eq!(inode_after_a_run(), inode_after_a_run());
    let changes = ["--const STEP=2", "--mesh a=2", "--bandwidth 1e3", "--memory-limit 1e6"];
    for (change, entries) in changes.into_iter().zip(2..) {
        folder.succeeds(&format!("{RAMP} {change}"));
        assert_eq!(folder.files_in("cache").len(), entries, "{change}");
    }
    fs::write(folder.path("p.axl"), PROGRAM.replace("start +", "start -")).unwrap();
    folder.succeeds(RAMP);
    assert_eq!(folder.values("ramp/total.npy"), [40.0]);
}

#[test]
fn another_build_of_the_compiler_gets_no_stale_entry() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    // A process of its own writes the copy, so that no child of this one inherits it open.
    finish(folder.command("cp", "").args([env!("CARGO_BIN_EXE_axloom"), "rebuilt"]), 0);
    finish(&mut folder.command(folder.path("rebuilt").to_str().unwrap(), RAMP), 0);
    assert_eq!(folder.files_in("cache").len(), 2);
}

#[test]
fn a_damaged_or_unwritable_cache_is_harmless() {
    let folder = Folder::new();
    folder.succeeds(RAMP);
    let entry = folder.files_in("cache").remove(0);
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for bad in [&flipped[..], &good[..good.len() / 2], &[]] {
        fs::write(&entry, bad).unwrap();
        folder.succeeds(RAMP);
        assert!(fs::read(&entry).unwrap() == good);
    }
    let (_, complaints) = finish(folder.axloom(RAMP).env("AXLOOM_CACHE_DIR", "p.axl/cache"), 0);
    assert_eq!((complaints.as_str(), folder.values("ramp/total.npy")), ("", vec![60.0]));
}
