//! Finds the array that a path stands for: `FILE.npy`, a member of an `.npz` or safetensors file, or a
//! field in a folder of results.

use crate::foreign;
use crate::header::Header;
use crate::npz::{self, Npz};
use crate::reader::{Contents, NpyReader, cannot_read, open_regular};
use crate::safetensors::Safetensors;
use axloom_core::DType;
use axloom_runtime::Result;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How many of a file's names a message lists.
const LISTED_NAMES: usize = 8;

/// What an array is read for, which picks the member where the path doesn't.
#[derive(Clone, Copy, Default)]
pub struct Purpose<'a> {
    pub parameter: Option<&'a str>,
    /// Of a struct that the path stands for as a whole.
    pub field: Option<&'a str>,
}

impl NpyReader {
    /// Opens `FILE` or `FILE:MEMBER`, whose elements convert to `dtype`.
    pub fn open(path: &Path, dtype: DType) -> Result<NpyReader> {
        NpyReader::open_for(Purpose::default(), path, dtype)
    }

    pub fn open_for(purpose: Purpose, path: &Path, dtype: DType) -> Result<NpyReader> {
        let (path, member) = split(path, purpose.field.is_some());
        if purpose.field.is_some() && path.is_dir() {
            let file = purpose.choose_in(path, member).map_err(|why| {
                cannot_read(path.display(), &foreign::explain(path).unwrap_or(why))
            })?;
            return NpyReader::open(&file, dtype);
        }
        let opened = NpyReader::open_member(purpose, path, member, dtype);
        let mut reader = opened.map_err(|error| {
            foreign::explain(path).map_or(error, |why| cannot_read(path.display(), &why))
        })?;
        reader.files.push(path.to_owned());
        Ok(reader)
    }

    fn open_member(
        purpose: Purpose,
        path: &Path,
        member: Option<&str>,
        dtype: DType,
    ) -> Result<NpyReader> {
        let refuse = |why: String| cannot_read(path.display(), &why);
        if has_extension(path, "safetensors") || has_extension(path, "json") {
            let file = Safetensors::open(path)?;
            let stacked = |why| {
                purpose.wanted(member).into_iter().find(|it| !file.layers(it).is_empty()).ok_or(why)
            };
            let name =
                purpose.choose(member, file.names().collect()).or_else(stacked).map_err(refuse)?;
            return file.tensor(&name, dtype, None);
        }
        let ((mut file, length), mut magic) = (open_regular(path).map_err(refuse)?, [0; 2]);
        if file.read_exact_at(&mut magic, 0).is_ok() && magic == *npz::MAGIC {
            let archive = Npz::open(file, length).map_err(refuse)?;
            let name = purpose.choose(member, archive.names().collect()).map_err(refuse)?;
            let source = format!("{name:?} in {}", path.display());
            let refuse = |why: String| cannot_read(&source, &why);
            let member = archive.into_member(&name).map_err(refuse)?;
            let header = Header::read(&mut member.stream(), member.size).map_err(refuse)?;
            return NpyReader::new(source, Contents::Zipped(member), header, dtype);
        }
        let header = Header::read(&mut file, length).map_err(refuse)?;
        if member.or(purpose.field).is_some() {
            return Err(refuse(
                "it holds one array, where an .npz file holds several by name".into(),
            ));
        }
        NpyReader::new(path.display().to_string(), Contents::Plain(Arc::new(file)), header, dtype)
    }
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// A colon starts a member's name only after the name of a file that exists, or of a folder if one will do.
fn split(path: &Path, takes_folder: bool) -> (&Path, Option<&str>) {
    let bytes = path.as_os_str().as_bytes();
    let mut colons = (0..bytes.len()).rev().filter(|&at| bytes[at] == b':' && !path.exists());
    let parts = colons.find_map(|at| {
        let file = Path::new(OsStr::from_bytes(&bytes[..at]));
        (file.is_file() || (takes_folder && file.is_dir()))
            .then_some((file, Some(str::from_utf8(&bytes[at + 1..]).ok()?)))
    });
    parts.unwrap_or((path, None))
}

impl Purpose<'_> {
    /// The file of a field in a folder, where a struct result has left `NAME.FIELD.npy`.
    fn choose_in(self, folder: &Path, member: Option<&str>) -> Result<PathBuf, String> {
        let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let files =
            entries.map_err(|error| error.to_string())?.into_iter().map(|entry| entry.file_name());
        let mut names = Vec::from_iter(
            files.filter_map(|file| Some(file.to_str()?.strip_suffix(".npy")?.to_owned())),
        );
        names.sort();
        let name = self.choose(member, names.iter().map(String::as_str).collect())?;
        Ok(folder.join(name + ".npy"))
    }

    /// The names that it may have, the best first.
    fn wanted(self, member: Option<&str>) -> Vec<String> {
        match (member, self.field) {
            (_, None) => member.or(self.parameter).into_iter().map(str::to_owned).collect(),
            (Some(member), Some(field)) => vec![format!("{member}.{field}")],
            (None, Some(field)) => {
                let qualified = self.parameter.map(|parameter| format!("{parameter}.{field}"));
                qualified.into_iter().chain([field.to_owned()]).collect()
            }
        }
    }

    fn choose(self, member: Option<&str>, names: Vec<&str>) -> Result<String, String> {
        if let (None, None, [only]) = (member, self.field, &names[..]) {
            return Ok((*only).to_owned());
        }
        let wanted = self.wanted(member);
        if let Some(found) = wanted.iter().find(|name| names.contains(&name.as_str())) {
            return Ok(found.clone());
        }
        // A result may have another name than the parameter that takes it back.
        let ending = self.field.filter(|_| member.is_none()).map(|field| format!(".{field}"));
        if let [only] = Vec::from_iter(
            names.iter().filter(|name| ending.as_ref().is_some_and(|it| name.ends_with(it))),
        )[..]
        {
            return Ok((*only).to_owned());
        }
        let listed = &names[..names.len().min(LISTED_NAMES)];
        let mut message = match names.len() - listed.len() {
            0 => format!("it holds the arrays {listed:?}"),
            more => format!("it holds the arrays {listed:?} and {more} more"),
        };
        if let Some(name) = wanted.last() {
            message += &format!(", but no {name:?}");
        }
        Err(message + "; name one as FILE:NAME")
    }
}
