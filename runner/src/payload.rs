//! The executable inside a built binary.
//!
//! It is appended to the runner as an ELF section, because `strip` drops bytes that are in none.

use std::ops::Range;

const NAME: &[u8] = b".axloom\0";
/// ELF, 64 bits, little-endian.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";

// Fields of the file's header.
const TABLE_OFFSET: Range<usize> = 0x28..0x30;
const SECTION_COUNT: Range<usize> = 0x3c..0x3e;
const NAMES_SECTION: Range<usize> = 0x3e..0x40;

// Fields of a section's header.
const NAME_OFFSET: Range<usize> = 0..4;
const KIND: Range<usize> = 4..8;
const OFFSET: Range<usize> = 24..32;
const SIZE: Range<usize> = 32..40;
const ALIGNMENT: Range<usize> = 48..56;
const HEADER_BYTES: usize = 64;
const PROGRAM_DATA: usize = 1;

/// The runner with the payload in it, or `None` if the runner is no ELF file.
pub fn attach(runner: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
    let (mut table, mut binary) = (section_table(runner)?.to_vec(), runner.to_vec());
    let mut append = |header: &mut [u8], parts: &[&[u8]]| {
        set(header, OFFSET, binary.len());
        set(header, SIZE, parts.iter().map(|part| part.len()).sum());
        binary.extend(parts.concat());
    };
    let names_header = table.chunks_exact_mut(HEADER_BYTES).nth(get(runner, NAMES_SECTION)?)?;
    let names = contents(runner, names_header)?;
    append(names_header, &[names, NAME]);

    let mut header = [0; HEADER_BYTES];
    set(&mut header, NAME_OFFSET, names.len());
    set(&mut header, KIND, PROGRAM_DATA);
    set(&mut header, ALIGNMENT, 1);
    append(&mut header, &[payload]);
    table.extend(header);

    let table_offset = binary.len().next_multiple_of(8);
    binary.resize(table_offset, 0);
    set(&mut binary, TABLE_OFFSET, table_offset);
    set(&mut binary, SECTION_COUNT, table.len() / HEADER_BYTES);
    binary.extend(table);
    Some(binary)
}

/// What [`attach`] put in.
pub fn find(binary: &[u8]) -> Option<&[u8]> {
    let mut headers = section_table(binary)?.chunks_exact(HEADER_BYTES);
    let names = contents(binary, headers.clone().nth(get(binary, NAMES_SECTION)?)?)?;
    let name = |header| names.get(get(header, NAME_OFFSET)?..);
    contents(binary, headers.find(|header| name(header).is_some_and(|it| it.starts_with(NAME)))?)
}

fn section_table(file: &[u8]) -> Option<&[u8]> {
    let table = file.get(get(file, TABLE_OFFSET)?..).filter(|_| file.starts_with(MAGIC))?;
    table.get(..get(file, SECTION_COUNT)? * HEADER_BYTES)
}

fn contents<'a>(file: &'a [u8], header: &[u8]) -> Option<&'a [u8]> {
    file.get(get(header, OFFSET)?..)?.get(..get(header, SIZE)?)
}

fn get(header: &[u8], field: Range<usize>) -> Option<usize> {
    Some(header.get(field)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn set(header: &mut [u8], field: Range<usize>, value: usize) {
    header[field.clone()].copy_from_slice(&value.to_le_bytes()[..field.len()]);
}
