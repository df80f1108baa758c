//! Lets one process at a time rename files in a folder.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A lock on a file, since NFS would show a lock on the folder itself to no other host.
pub struct FolderLock {
    path: PathBuf,
    _held: Option<File>,
}

impl FolderLock {
    /// Waits for its turn. On a file system without locks it goes on without one.
    pub fn take(folder: &Path) -> FolderLock {
        let path = folder.join(".axloom.lock");
        loop {
            let file = File::options().append(true).create(true).open(&path);
            let Ok(file) = file.and_then(|file| file.lock().map(|()| file)) else {
                return FolderLock { path, _held: None };
            };
            // The last holder removes the file, and a lock on a removed file keeps nobody out.
            let [held, named] =
                [file.metadata(), path.metadata()].map(|it| it.map(|it| it.ino()).ok());
            if held == named {
                return FolderLock { path, _held: Some(file) };
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
