//! One staged file, of which each rank writes a part.

use crate::{Staging, cannot_write, file_error};
use axloom_runtime::{Ranks, Result, Trace};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Stages a file in the `staging` of rank 0, which writes `header` and leaves room for
/// `data_bytes`. Then each rank has `fill` write its own part, at its offsets. It succeeds only
/// once all parts are on the disk.
pub fn write_together(
    ranks: &Ranks,
    staging: &mut Staging,
    path: &Path,
    (header, data_bytes): (&[u8], u64),
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    let refusal = |error| file_error(cannot_write(path, error));
    let doing = format!("writing {}", path.display());
    let mut created = None;
    let begin = |mut file: &File| {
        // The length comes first, or NFS pads the header's page with zeros and later writes them
        // over other hosts' elements.
        file.set_len(header.len() as u64 + data_bytes)?;
        file.write_all(header)?;
        if ranks.count() > 1 { file.sync_data() } else { Ok(()) }
    };
    let hidden = ranks.from_first(&doing, || {
        let (file, hidden) = staging.create_shared(path).map_err(refusal)?;
        begin(created.insert(file)).map_err(refusal)?;
        Ok(hidden.into_os_string().into_vec())
    })?;
    let file = created.map_or_else(|| join(Path::new(OsStr::from_bytes(&hidden))), Ok);
    let file = ranks.agree(&doing, file.map_err(refusal))?;
    // A network file system reports that it is full no sooner than it is synced.
    let written = fill(&file).and_then(|()| file.sync_data());
    ranks.conclude(&doing, written.map_err(refusal))
}

fn join(hidden: &Path) -> io::Result<File> {
    File::options().write(true).open(hidden).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder isn't shared by all ranks"),
        _ => error,
    })
}

/// Stages one file with the events of all ranks.
pub fn save_trace(staging: &mut Staging, path: &Path, trace: Trace) -> Result<()> {
    let ranks = trace.ranks().clone();
    let part = trace.into_part()?;
    write_together(&ranks, staging, path, (&[], part.total), |file| {
        file.write_all_at(part.text.as_bytes(), part.start)
    })
}

/// Makes a folder and tries it from all ranks, so that a bad one is known before a long run.
pub fn prepare_folder(ranks: &Ranks, folder: &Path) -> Result<()> {
    let probe = folder.join(".probe");
    let tried = std::fs::create_dir_all(folder).and_then(|()| Staging::default().create(&probe));
    tried.map_err(|error| file_error(cannot_write(folder, error)))?;
    match ranks.count() {
        1 => Ok(()),
        _ => write_together(ranks, &mut Staging::default(), &probe, (&[], 0), |_| Ok(())),
    }
}

/// Gives the staged files their names. Every rank can read them once it returns.
pub fn commit(ranks: &Ranks, staging: Staging) -> Result<()> {
    let doing = "naming its files";
    ranks.agree(doing, Ok(()))?;
    ranks.agree(doing, staging.commit().map_err(file_error))
}
