//! Files that appear under their names only when all of them are complete.

mod destination;
mod lock;
#[cfg(test)]
mod tests;

pub use destination::is_same_file;

use destination::Destination;
use lock::FolderLock;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every hidden file of this process. A commit holds the mutex while it renames, so that
/// [`abandon_all`] finds it either done or not begun.
static HIDDEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn hidden_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    HIDDEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes this process's hidden files, and lets it make no others while `end` ends it.
pub fn abandon_all(end: impl FnOnce()) {
    let files = hidden_files();
    files.iter().for_each(|path| drop(fs::remove_file(path)));
    end();
}

/// The message for a failure to write `path`.
pub fn cannot_write(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

fn hidden_name(folder: &Path) -> PathBuf {
    let unique = RandomState::new().hash_one(std::process::id());
    folder.join(format!(".axloom-{unique:016x}.partial"))
}

/// Files that are being written under hidden names. Dropping it removes them.
#[derive(Default)]
pub struct Staging {
    drafts: Vec<StagedFile>,
}

struct StagedFile {
    hidden: PathBuf,
    /// The path as the user gave it.
    name: PathBuf,
    destination: Destination,
}

impl Staging {
    /// An empty file, which [`Staging::commit`] will name `path`.
    pub fn create(&mut self, path: &Path) -> io::Result<File> {
        Ok(self.create_shared(path)?.0)
    }

    /// As [`Staging::create`], with the hidden name under which other processes may write it too.
    pub fn create_shared(&mut self, path: &Path) -> io::Result<(File, PathBuf)> {
        let destination = Destination::of(path)?;
        if destination.file().is_some_and(|file| self.files().any(|(_, other)| other == file)) {
            return Err(io::Error::other("another output has the same name"));
        }
        let (hidden, mut registry) = (hidden_name(destination.draft_folder()), hidden_files());
        // If it were open for reading too, NFS could write whole pages back over others' bytes.
        let file = File::options().write(true).create_new(true).open(&hidden)?;
        registry.insert(hidden.clone());
        drop(registry);
        if let Some(earlier) = destination.file().and_then(|file| file.metadata().ok()) {
            // Only root may give a file away, and some file systems have no owners or modes.
            let _ = fchown(&file, None, Some(earlier.gid()));
            let _ = fchown(&file, Some(earlier.uid()), None);
            let _ = file.set_permissions(earlier.permissions());
        }
        self.drafts.push(StagedFile { hidden: hidden.clone(), name: path.to_owned(), destination });
        Ok((file, hidden))
    }

    /// Stages a whole file at once.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let mut file = self.create(path)?;
        file.write_all(contents).and_then(|()| file.sync_data())
    }

    /// Gives every file its name, replacing what had it. If one fails, all stay as they were.
    pub fn commit(self) -> Result<(), String> {
        for StagedFile { hidden, name, destination } in &self.drafts {
            if destination.file().is_none() {
                destination::pour(hidden, name).map_err(|error| cannot_write(name, error))?;
            }
        }
        // Runs that share a folder take turns, in one order of folders so that none waits for ever.
        let is_one_rename = self.files().count() == 1;
        let folders = self.files().filter(|_| !is_one_rename).filter_map(|(_, file)| file.parent());
        let _locks = Vec::from_iter(BTreeSet::from_iter(folders).into_iter().map(FolderLock::take));
        let _registry = hidden_files();
        let mut done = Vec::new();
        let renamed = self.files().try_for_each(|(draft, file)| {
            let replaced = (|| {
                if !is_one_rename {
                    done.push(Replacement::prepare(file)?);
                }
                fs::rename(&draft.hidden, file)
            })();
            replaced.map_err(|error| cannot_write(&draft.name, error))
        });
        done.into_iter().for_each(|it| if renamed.is_ok() { it.keep() } else { it.undo() });
        renamed
    }

    /// The drafts of regular files, each with the file's own path.
    fn files(&self) -> impl Iterator<Item = (&StagedFile, &Path)> {
        self.drafts.iter().filter_map(|draft| Some((draft, draft.destination.file()?)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut registry = hidden_files();
        for draft in &self.drafts {
            // It is gone if it was renamed, and otherwise another error is the one to report.
            let _ = fs::remove_file(&draft.hidden);
            registry.remove(&draft.hidden);
        }
    }
}

/// A name that is about to get a new file, and the way back.
struct Replacement<'a> {
    file: &'a Path,
    backup: Option<PathBuf>,
}

impl Replacement<'_> {
    fn prepare(file: &Path) -> io::Result<Replacement<'_>> {
        let backup = file.parent().filter(|_| file.is_file()).map(hidden_name);
        if let Some(backup) = &backup {
            // A link leaves the earlier file readable meanwhile, but not every file system has links.
            fs::hard_link(file, backup).or_else(|_| fs::rename(file, backup))?;
        }
        Ok(Replacement { file, backup })
    }

    fn keep(self) {
        self.backup.inspect(|backup| drop(fs::remove_file(backup)));
    }

    fn undo(self) {
        match &self.backup {
            // A backup that can't go back is the only copy, so it stays.
            Some(backup) if fs::rename(backup, self.file).is_err() => {}
            // A rename between two links to one file leaves both.
            Some(_) => self.keep(),
            None => drop(fs::remove_file(self.file)),
        }
    }
}
