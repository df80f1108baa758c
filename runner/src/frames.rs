//! The files of emitted values.

use crate::{signals, tell};
use axloom_io::Staging;
use axloom_runtime::{Ranks, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Frames {
    folder: PathBuf,
    /// The files so far of the current statement, so that a stop leaves no part of a snapshot.
    staging: Staging,
    /// How many values of each name have come.
    counts: BTreeMap<String, u64>,
}

impl Frames {
    pub fn new(folder: &Path) -> Frames {
        Frames { folder: folder.to_owned(), staging: Staging::default(), counts: BTreeMap::new() }
    }

    /// Has `save` stage a value. The last of a statement gives all its files their names.
    pub fn add(
        &mut self,
        ranks: &Ranks,
        (name, is_last): (&str, bool),
        save: impl FnOnce(&mut Staging, &Path) -> Result<()>,
    ) -> Result<()> {
        let path = self.next_path(name);
        *self.counts.entry(name.to_owned()).or_default() += 1;
        signals::unbroken(|| {
            save(&mut self.staging, &path)?;
            if is_last {
                axloom_io::commit(ranks, std::mem::take(&mut self.staging))
            } else {
                Ok(())
            }
        })
    }

    fn next_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.{:06}.npy", self.counts.get(name).unwrap_or(&0)))
    }

    /// Says if the files of a longer run follow ours, as a reader would take them for part of this one.
    pub fn tell_of_older(&self) {
        if let Some(path) =
            self.counts.keys().map(|name| self.next_path(name)).find(|path| path.is_file())
        {
            tell(&format!(
                "note: {} and any frames after it are from an earlier run",
                path.display()
            ));
        }
    }
}
