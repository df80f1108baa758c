//! The header of a safetensors file: its length in 8 bytes, then JSON that says where each tensor is.

use crate::element::Stored;
use crate::header::Header;
use axloom_core::DType;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

const PREFIX: u64 = 8;
/// The format's own limit on the JSON.
const LONGEST: u64 = 100_000_000;
/// The one key that names no tensor.
const METADATA: &str = "__metadata__";

/// What the JSON says of one tensor.
#[derive(Debug, Deserialize, Serialize)]
pub struct TensorEntry {
    dtype: String,
    pub shape: Vec<u64>,
    data_offsets: [u64; 2],
}

/// The tensors of a file, which fill it exactly.
#[derive(Debug)]
pub struct Index {
    pub entries: BTreeMap<String, TensorEntry>,
    /// Where the elements start.
    start: u64,
}

impl Index {
    /// Reads the header of a file of `length` bytes, which must hold exactly what it promises.
    pub fn read(file: &mut impl Read, length: u64) -> Result<Index, String> {
        let mut prefix = [0; PREFIX as usize];
        if length < PREFIX {
            return Err(format!("it has {length} bytes, too few for a safetensors file"));
        }
        file.read_exact(&mut prefix).map_err(|error| error.to_string())?;
        let size = u64::from_le_bytes(prefix);
        if size > LONGEST {
            return Err(format!(
                "it is not a safetensors file: its header would have {size} bytes, and the limit \
                 is {LONGEST}"
            ));
        }
        if PREFIX + size > length {
            return Err("it is truncated: it ends inside its header".into());
        }
        let mut text = vec![0; size as usize];
        file.read_exact(&mut text).map_err(|error| error.to_string())?;
        let mut json = serde_json::Deserializer::from_slice(&text);
        let entries = json.deserialize_map(Entries).and_then(|all| json.end().map(|()| all));
        let entries = entries.map_err(|error| format!("its header is malformed: {error}"))?;
        let index = Index { entries, start: PREFIX + size };
        index.check(length - index.start)?;
        Ok(index)
    }

    fn check(&self, held: u64) -> Result<(), String> {
        let mut in_order: Vec<_> = self.entries.iter().collect();
        in_order.sort_by_key(|(_, entry)| entry.data_offsets);
        let mut filled = 0;
        for (name, entry) in in_order {
            let [start, end] = entry.data_offsets;
            if start != filled || end < start {
                return Err(format!(
                    "its header puts {name:?} at bytes {start}..{end}, and the tensors before it \
                     end at {filled}"
                ));
            }
            filled = end;
            // A dtype that we don't know is an error only for whoever loads that tensor.
            if let Ok(header) = self.header(entry) {
                header.check_size(end - start).map_err(|why| format!("tensor {name:?}: {why}"))?;
            }
        }
        if filled == held {
            return Ok(());
        }
        let fault = if held < filled { "it is truncated" } else { "it is too long" };
        Err(format!("{fault}: its header promises {filled} bytes of tensors, and it holds {held}"))
    }

    /// Of all tensors together.
    pub fn data_bytes(&self) -> u64 {
        self.entries.values().map(|entry| entry.data_offsets[1]).max().unwrap_or(0)
    }

    pub fn header(&self, entry: &TensorEntry) -> Result<Header, String> {
        let known = Stored::SAFETENSORS.iter().find(|(name, _)| *name == entry.dtype);
        let unknown = || format!("its dtype {:?} is not one that axloom reads", entry.dtype);
        Ok(Header {
            element: known.ok_or_else(unknown)?.1,
            fortran_order: false,
            shape: entry.shape.clone(),
            offset: self.start.saturating_add(entry.data_offsets[0]),
        })
    }

    /// The header that we write for some tensors, and its bytes.
    pub fn for_tensors(mut all: Vec<(&str, DType, Vec<u64>)>) -> Result<(Index, Vec<u8>), String> {
        // The widest come first, so each is aligned for a reader that maps the file.
        all.sort_by_key(|&(name, dtype, _)| (std::cmp::Reverse(dtype.bytes()), name));
        let (mut entries, mut filled) = (BTreeMap::new(), 0);
        for (name, dtype, shape) in all {
            let known = Stored::SAFETENSORS.iter().find(|(_, it)| *it == Stored::native(dtype));
            let unknown = || format!("{name:?} is {dtype}, which safetensors has no dtype for");
            let start = filled;
            filled += shape.iter().product::<u64>() * dtype.bytes() as u64;
            let dtype = known.ok_or_else(unknown)?.0.to_owned();
            if name == METADATA {
                return Err(format!("the format reserves the name {name:?}"));
            }
            let entry = TensorEntry { dtype, shape, data_offsets: [start, filled] };
            if entries.insert(name.to_owned(), entry).is_some() {
                return Err(format!("two tensors are named {name:?}"));
            }
        }
        let mut text = serde_json::to_vec(&entries).map_err(|error| error.to_string())?;
        text.resize(text.len().next_multiple_of(PREFIX as usize), b' ');
        let size = text.len() as u64;
        if size > LONGEST {
            return Err(format!("its header would have {size} bytes, and the limit is {LONGEST}"));
        }
        Ok((Index { entries, start: PREFIX + size }, [&size.to_le_bytes(), &text[..]].concat()))
    }
}

/// Reads the JSON's object. A plain map would let the last of two equal names win.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = BTreeMap<String, TensorEntry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(name) = object.next_key::<String>()? {
            if name == METADATA {
                object.next_value::<IgnoredAny>()?;
            } else if entries.insert(name.clone(), object.next_value()?).is_some() {
                return Err(serde::de::Error::custom(format!("two tensors are named {name:?}")));
            }
        }
        Ok(entries)
    }
}
