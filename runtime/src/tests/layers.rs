//! The crate's modules use one another in one direction.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The top-level modules that a file, or a folder's files, name. Tests may name any.
fn used_by(path: &Path) -> BTreeSet<String> {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return BTreeSet::new();
    } else if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .flat_map(|entry| used_by(&entry.unwrap().path()))
            .collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let paths = text.split("crate::").skip(1);
    paths.map(|rest| rest.chars().take_while(|&c| c.is_lowercase() || c == '_').collect()).collect()
}

#[test]
fn the_executor_the_devices_and_the_transports_form_no_cycle() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap();
    let mut left = BTreeMap::from_iter(sources.map(|entry| {
        let path = entry.unwrap().path();
        (path.file_stem().unwrap().to_str().unwrap().to_owned(), used_by(&path))
    }));
    assert!(left["executor"].contains("transport") && left["cpu"].contains("device"));
    let is_lowest = |(name, used): (&String, &BTreeSet<String>), left: &BTreeMap<String, _>| {
        used.iter().all(|other| other == name || !left.contains_key(other))
    };
    while let Some((lowest, _)) = left.iter().find(|&module| is_lowest(module, &left)) {
        left.remove(&lowest.clone());
    }
    assert!(left.is_empty(), "these are in a cycle, or use one: {left:?}");
}
