//! What a path stands for when something is written to it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub enum Destination {
    /// The canonical path of a regular file, which need not exist yet. A rename replaces it.
    File(PathBuf),
    /// A device, a pipe or an open descriptor, which gets a copy of a draft in this folder.
    Stream(PathBuf),
}

impl Destination {
    /// Follows links, even to a file that doesn't exist, and refuses what `open` would refuse.
    pub fn of(path: &Path) -> io::Result<Destination> {
        // This also refuses a loop of links, and a name that is too long.
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder || existing.as_ref().is_some_and(Metadata::is_dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let (mut folder, mut file) = in_canonical_folder(path)?;
        // Ranks share the folder that the user named, but the system's are no place for a draft.
        let is_system = folder.starts_with("/dev") || folder.starts_with("/proc");
        let stream =
            Destination::Stream(if is_system { std::env::temp_dir() } else { folder.clone() });
        if existing.is_some_and(|existing| !existing.is_file()) {
            return Ok(stream);
        }
        while let Ok(target) = fs::read_link(&file) {
            // Such a link stands for an open descriptor, whose file may have no name.
            if folder.starts_with("/proc") {
                return Ok(stream);
            }
            (folder, file) = in_canonical_folder(&folder.join(target))?;
        }
        // A rename would get round the file's own protection.
        match File::options().append(true).open(&file) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
            _ => Ok(Destination::File(file)),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Destination::File(path) => Some(path),
            Destination::Stream(_) => None,
        }
    }

    pub fn draft_folder(&self) -> &Path {
        match self {
            Destination::File(path) => path.parent().expect("a canonical file has a folder"),
            Destination::Stream(folder) => folder,
        }
    }
}

fn in_canonical_folder(path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
    let folder = fs::canonicalize(Path::new(".").join(parent))?;
    Ok((folder.clone(), folder.join(name)))
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Whether two paths lead to one regular file.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    let of = |path: &Path| path.metadata().ok().filter(Metadata::is_file).map(|it| identity(&it));
    of(first).is_some_and(|first| Some(first) == of(second))
}

/// Copies a draft into a stream, after whatever that has been given already.
pub fn pour(draft: &Path, stream: &Path) -> io::Result<()> {
    // A standard stream is not opened again, as the shell's later writes must follow ours.
    let wanted = identity(&stream.metadata()?);
    let standard = [io::stdout().as_fd(), io::stderr().as_fd()].map(|it| it.try_clone_to_owned());
    let mut standard = standard.into_iter().flatten().map(File::from);
    let shared = standard.find(|file| file.metadata().is_ok_and(|it| identity(&it) == wanted));
    let mut stream = shared.map_or_else(|| File::options().append(true).open(stream), Ok)?;
    io::copy(&mut File::open(draft)?, &mut stream).map(drop)
}
