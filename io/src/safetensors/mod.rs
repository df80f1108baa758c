//! safetensors files, which hold many tensors by name.

mod index;
mod stack;
#[cfg(test)]
mod tests;

use crate::draft::write_together;
use crate::header::Header;
use crate::open::has_extension;
use crate::reader::{Contents, NpyReader, cannot_read, open_regular};
use crate::writer::write_array;
use crate::{Staging, file_error};
use axloom_core::DType;
use axloom_core::HostTensor;
use axloom_runtime::{Array, Ranks, Result};
use index::{Index, TensorEntry};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An open safetensors file, or all the files of a sharded checkpoint.
#[derive(Debug)]
pub struct Safetensors {
    path: PathBuf,
    shards: Vec<Shard>,
    /// For each tensor, the shard that has it.
    homes: BTreeMap<String, usize>,
}

/// One file, whose header and length agree.
#[derive(Debug)]
struct Shard {
    path: PathBuf,
    file: Arc<File>,
    index: Index,
}

impl Shard {
    fn open(path: &Path) -> Result<Shard> {
        let opened = open_regular(path).and_then(|(mut file, length)| {
            let index = Index::read(&mut file, length)?;
            Ok(Shard { path: path.to_owned(), file: Arc::new(file), index })
        });
        opened.map_err(|cause| cannot_read(path.display(), &cause))
    }
}

/// The name of each tensor's file, from the `index.json` of a sharded checkpoint.
fn weight_map(path: &Path) -> Result<BTreeMap<String, String>, String> {
    #[derive(serde::Deserialize)]
    struct Checkpoint {
        weight_map: BTreeMap<String, String>,
    }
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut text = BufReader::new(open_regular(path)?.0);
    if text.fill_buf().is_ok_and(|start| start.starts_with(BYTE_ORDER_MARK)) {
        text.consume(BYTE_ORDER_MARK.len());
    }
    let checkpoint = serde_json::from_reader(text).map(|it: Checkpoint| it.weight_map);
    checkpoint.map_err(|why| format!("it is not the index of a sharded checkpoint: {why}"))
}

impl Safetensors {
    /// A path that ends in `.json` is the index of a sharded checkpoint.
    pub fn open(path: &Path) -> Result<Safetensors> {
        if !has_extension(path, "json") {
            let shard = Shard::open(path)?;
            let homes = shard.index.entries.keys().map(|name| (name.clone(), 0)).collect();
            return Ok(Safetensors { path: path.to_owned(), shards: vec![shard], homes });
        }
        let refuse = |why: String| cannot_read(path.display(), &why);
        let files = weight_map(path).map_err(refuse)?;
        let distinct = Vec::from_iter(BTreeSet::from_iter(files.values()));
        let shards = distinct.iter().map(|file| Shard::open(&path.with_file_name(file)));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let homes = files.iter().map(|(name, file)| {
            let home = distinct.partition_point(|other| *other < file);
            match shards[home].index.entries.contains_key(name) {
                true => Ok((name.clone(), home)),
                false => Err(refuse(format!("it puts {name:?} in {file:?}, which lacks it"))),
            }
        });
        Ok(Safetensors { path: path.to_owned(), homes: homes.collect::<Result<_>>()?, shards })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In sorted order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.homes.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[u64]> {
        self.find(name).map(|(_, entry)| &entry.shape[..])
    }

    fn find(&self, name: &str) -> Option<(&Shard, &TensorEntry)> {
        let shard = &self.shards[*self.homes.get(name)?];
        Some((shard, shard.index.entries.get(name)?))
    }

    /// One tensor or a stack of layers, whose elements convert to `dtype`. `shape` may regroup them.
    pub fn tensor(&self, name: &str, dtype: DType, shape: Option<&[u64]>) -> Result<NpyReader> {
        let source = format!("{name:?} in {}", self.path.display());
        let refuse = |cause: String| cannot_read(&source, &cause);
        let found = match self.find(name) {
            Some((shard, entry)) => {
                shard.index.header(entry).map(|it| (Contents::Plain(shard.file.clone()), it))
            }
            None => self.stacked(name),
        };
        let (contents, header) = found.map_err(refuse)?;
        let header = Safetensors::regrouped(header, shape).map_err(refuse)?;
        let mut reader = NpyReader::new(source, contents, header, dtype)?;
        reader.files.extend(self.shards.iter().map(|shard| shard.path.clone()));
        Ok(reader)
    }

    fn regrouped(header: Header, shape: Option<&[u64]>) -> Result<Header, String> {
        let Some(shape) = shape else { return Ok(header) };
        let regrouped = Header { shape: shape.to_vec(), ..header };
        match regrouped.check_size(header.data_bytes()) {
            Ok(()) => Ok(regrouped),
            Err(_) => Err(format!("its shape {:?} can't be read as {shape:?}", header.shape)),
        }
    }

    /// Names the tensors that sort nearest, which is where a misspelt ending is found.
    fn lacks(&self, name: &str) -> String {
        const SHOWN: usize = 4;
        let before = self.names().take_while(|other| *other < name).count();
        let near: Vec<&str> =
            self.names().skip(before.saturating_sub(SHOWN / 2)).take(SHOWN).collect();
        format!("there is no such tensor among the file's {}, such as {near:?}", self.names().len())
    }
}

/// Stages arrays under their names, each with its axes in their memory order.
pub fn save_safetensors(
    ranks: &Ranks,
    staging: &mut Staging,
    path: &Path,
    arrays: &[(String, Array)],
) -> Result<()> {
    let types = arrays.iter().map(|(name, array)| (name.as_str(), array.dtype(), array.shape()));
    let (index, start) = index_for(path, types.collect())?;
    write_together(ranks, staging, path, (&start, index.data_bytes()), |file| {
        arrays.iter().try_for_each(|(name, array)| {
            let header = index.header(&index.entries[name]).map_err(std::io::Error::other)?;
            write_array(file, &header, array)
        })
    })
}

/// Stages whole tensors that this process holds.
pub fn save_host_safetensors(
    staging: &mut Staging,
    path: &Path,
    tensors: &[(String, HostTensor)],
) -> Result<()> {
    let types =
        tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.dtype, tensor.shape.clone()));
    let (index, start) = index_for(path, types.collect())?;
    write_together(&Ranks::default(), staging, path, (&start, index.data_bytes()), |file| {
        tensors.iter().try_for_each(|(name, tensor)| {
            let header = index.header(&index.entries[name]).map_err(std::io::Error::other)?;
            file.write_all_at(&tensor.bytes, header.offset)
        })
    })
}

/// Refuses names and dtypes that no safetensors file can hold.
pub fn check_safetensors<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (&'a str, DType)>,
) -> Result<()> {
    index_for(path, tensors.map(|(name, dtype)| (name, dtype, Vec::new())).collect()).map(drop)
}

fn index_for(path: &Path, tensors: Vec<(&str, DType, Vec<u64>)>) -> Result<(Index, Vec<u8>)> {
    Index::for_tensors(tensors)
        .map_err(|cause| file_error(format!("cannot write {}: {cause}", path.display())))
}
