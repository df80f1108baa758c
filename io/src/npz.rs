//! `.npz` files: zip archives of `.npy` files, stored or deflated.

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, RangeReader, ZipArchive, ZipArchiveEntryWayfinder};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

pub const MAGIC: &[u8; 2] = b"PK";
/// No byte of a deflated stream stands for more than this many.
const GREATEST_RATIO: u64 = 1032;

/// An open archive.
pub struct Npz {
    archive: ZipArchive<FileReader>,
    length: u64,
    /// By name, without `.npy`. As in NumPy, the last of two equal names holds.
    entries: BTreeMap<String, ZipEntry>,
}

struct ZipEntry {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    checksum: u32,
}

impl Npz {
    pub fn open(file: File, length: u64) -> Result<Npz, String> {
        let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
        let archive = ZipArchive::from_file(file, &mut buffer).map_err(damaged)?;
        let (mut listed, mut entries) = (archive.entries(&mut buffer), BTreeMap::new());
        while let Some(record) = listed.next_entry().map_err(damaged)? {
            let name = String::from_utf8_lossy(record.file_path().as_bytes());
            let entry = ZipEntry {
                place: record.wayfinder(),
                method: record.compression_method(),
                is_encrypted: record.flags().is_encrypted(),
                checksum: record.crc32(),
            };
            entries.insert(name.strip_suffix(".npy").unwrap_or(&name).to_owned(), entry);
        }
        Ok(Npz { archive, length, entries })
    }

    /// In sorted order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Takes one of [`Npz::names`].
    pub fn into_member(self, name: &str) -> Result<Member, String> {
        let ZipEntry { place, method, is_encrypted, checksum } = self.entries[name];
        let is_deflated = match method {
            _ if is_encrypted => return Err("it is encrypted".to_owned()),
            CompressionMethod::STORE => false,
            CompressionMethod::DEFLATE => true,
            _ => return Err(format!("its compression is {method}, which NumPy doesn't write")),
        };
        let (packed, size) = (place.compressed_size_hint(), place.uncompressed_size_hint());
        let most = packed.saturating_mul(if is_deflated { GREATEST_RATIO } else { 1 });
        if packed > self.length || size > most {
            return Err(damaged(format!("it can't hold {size} bytes in {packed}")));
        }
        let (start, end) = self.archive.get_entry(place).map_err(damaged)?.compressed_data_range();
        Ok(Member {
            file: self.archive.into_inner(),
            range: start..end,
            is_deflated,
            size,
            checksum,
        })
    }
}

fn damaged(cause: impl Display) -> String {
    format!("the zip archive is truncated or damaged: {cause}")
}

/// A `.npy` file in an archive, which can be read only from its start.
#[derive(Debug)]
pub struct Member {
    file: FileReader,
    range: Range<u64>,
    is_deflated: bool,
    pub size: u64,
    checksum: u32,
}

impl Member {
    pub fn stream(&self) -> Stream<'_> {
        let packed = RangeReader::new(&self.file, self.range.clone());
        let bytes: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(packed)) } else { Box::new(packed) };
        Stream { member: self, bytes: CrcReader::new(bytes), position: 0 }
    }
}

pub struct Stream<'a> {
    member: &'a Member,
    bytes: CrcReader<Box<dyn Read + 'a>>,
    position: u64,
}

impl Stream<'_> {
    /// `start` lies after all that has been read.
    pub fn read_at(&mut self, out: &mut [u8], start: u64) -> Result<(), String> {
        let gap = start - self.position;
        io::copy(&mut self.take(gap), &mut io::sink()).map_err(damaged)?;
        self.read_exact(out).map_err(damaged)
    }

    /// Reads the rest, as only the whole has a checksum.
    pub fn finish(mut self) -> Result<(), String> {
        let Member { size, checksum, .. } = *self.member;
        self.read_at(&mut [], size)?;
        let is_sound = self.position == size && self.bytes.crc().sum() == checksum;
        if is_sound { Ok(()) } else { Err(damaged("the array's checksum is wrong")) }
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(out).inspect(|&count| self.position += count as u64)
    }
}
