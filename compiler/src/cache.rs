//! The JIT's cache on disk. Any of it may be deleted, damaged or unwritable at any time.

use crate::{Compiled, Options, Target, compile};
use axloom_dsl::Instance;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{cmp, env};

/// Past either limit, the oldest entries go.
const MOST_ENTRIES: usize = 1024;
const MOST_BYTES: u64 = 512 << 20;
const EXTENSION: &str = "axloom";

/// Compiles for this machine's CPU, unless the cache has the result.
pub fn compile_for_host(instance: &Instance, options: &Options) -> Result<Compiled, String> {
    let cpu = Target::host();
    let entry = cache_folder().zip(own_build()).map(|(folder, build)| {
        // The passes see nothing but these.
        let key = digest(format!("{build}\n{instance:?}\n{options:?}\n{cpu:?}").as_bytes());
        CacheFile { path: folder.join(format!("{key:032x}.{EXTENSION}")), key }
    });
    if let Some(compiled) = entry.as_ref().and_then(CacheFile::load) {
        return Ok(compiled);
    }
    let compiled = compile(instance, options, &cpu)?;
    entry.and_then(|entry| entry.store(&compiled));
    Ok(compiled)
}

/// `None` turns the cache off. It holds machine code, so it never falls back on a shared folder.
pub fn cache_folder() -> Option<PathBuf> {
    if let Some(chosen) = env::var_os("AXLOOM_CACHE_DIR") {
        return (!chosen.is_empty()).then(|| chosen.into());
    }
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    Some(caches?.join("axloom"))
}

/// Tells this build of the compiler from all others, by the file that its code was loaded from.
/// A file that has been replaced since is listed as deleted, and so gives `None`.
fn own_build() -> Option<String> {
    let here = own_build as *const () as usize;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let path = maps.lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        (start?..end?).contains(&here).then(|| line.find('/').map(|at| &line[at..]))?
    })?;
    let file = fs::metadata(path).ok()?;
    Some(format!("{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

fn digest(bytes: &[u8]) -> u128 {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, bytes).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    half(0) << 64 | half(1)
}

/// A file that holds a checksum, and then a [`Compiled`].
struct CacheFile {
    path: PathBuf,
    key: u128,
}

impl CacheFile {
    /// It covers the key too, so a file under another entry's name fails it.
    fn checksum(&self, body: &[u8]) -> [u8; 16] {
        (digest(body) ^ self.key).to_le_bytes()
    }

    fn load(&self) -> Option<Compiled> {
        let bytes = fs::read(&self.path).ok()?;
        let (_, body) =
            bytes.split_first_chunk().filter(|(sum, body)| **sum == self.checksum(body))?;
        let (executable, seconds, warnings) = postcard::from_bytes(body).ok()?;
        Some(Compiled { executable, seconds, warnings })
    }

    fn store(&self, Compiled { executable, seconds, warnings }: &Compiled) -> Option<()> {
        let body = postcard::to_allocvec(&(executable, seconds, warnings)).ok()?;
        let folder = self.path.parent()?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        let draft = tempfile::NamedTempFile::new_in(folder).ok()?;
        fs::write(&draft, [&self.checksum(&body), &body[..]].concat()).ok()?;
        draft.persist(&self.path).ok()?;
        evict(folder)
    }
}

/// The folder may be one of the user's own, so only files that are named like entries count.
fn evict(folder: &Path) -> Option<()> {
    let files = fs::read_dir(folder).ok()?.flatten().filter_map(|file| {
        let name = file.file_name().into_string().ok()?;
        let key = name.strip_suffix(EXTENSION)?.strip_suffix('.').filter(|key| key.len() == 32)?;
        u128::from_str_radix(key, 16).ok()?;
        let metadata = file.metadata().ok()?;
        Some((cmp::Reverse(metadata.modified().ok()?), metadata.len(), file.path()))
    });
    let mut newest_first: Vec<_> = files.collect();
    newest_first.sort();
    let mut total = 0;
    for (newer, (_, bytes, path)) in newest_first.into_iter().enumerate() {
        total += bytes;
        if newer >= MOST_ENTRIES || total > MOST_BYTES {
            fs::remove_file(path).ok()?;
        }
    }
    Some(())
}
