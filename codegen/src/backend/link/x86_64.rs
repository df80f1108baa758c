//! Links in this process, so that compiling needs no toolchain.
//!
//! Kernels ask little of a linker. They refer only to their own object and to functions of the C
//! library, always by a 32-bit distance, and all their data are constants or zeros.

use super::shared_object::{Image, PAGE};
use object::elf::{R_X86_64_PC32, R_X86_64_PLT32};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use object::{RelocationFlags, RelocationTarget, SectionKind};
use std::collections::HashMap;
use std::error::Error;

/// `jmp [rip + distance]`, by which a call reaches the address that the loader finds.
const STUB: [u8; 8] = [0xff, 0x25, 0, 0, 0, 0, 0xcc, 0xcc];

/// An offset in one of the parts of an [`Image`].
#[derive(Clone, Copy)]
enum Place {
    Text(u64),
    Zeros(u64),
    Import(usize),
}

/// Four bytes of the text, which get the distance from themselves to a place.
struct Fixup {
    at: u64,
    target: Place,
    addend: i64,
}

#[derive(Default)]
struct Linker<'a> {
    image: Image<'a>,
    fixups: Vec<Fixup>,
    stubs: HashMap<&'a [u8], u64>,
}

pub fn link(objects: &[Vec<u8>]) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut linker = Linker::default();
    for object in objects {
        linker.add(&ElfFile64::parse(&object[..])?)?;
    }
    let Linker { mut image, fixups, .. } = linker;
    let layout = image.layout();
    for Fixup { at, target, addend } in fixups {
        let target = match target {
            Place::Text(offset) => offset,
            Place::Zeros(offset) => layout.zeros + offset,
            Place::Import(nth) => layout.address_of_import(nth),
        };
        let distance = i32::try_from(target as i64 + addend - at as i64)?;
        image.text[at as usize..][..4].copy_from_slice(&distance.to_le_bytes());
    }
    Ok(image.write()?)
}

impl<'a> Linker<'a> {
    fn add(&mut self, object: &ElfFile64<'a, LittleEndian>) -> Result<(), Box<dyn Error>> {
        let mut starts = HashMap::new();
        // Kernels never unwind, so the tables for that are left out.
        for section in object.sections().filter(|it| it.name() != Ok(".eh_frame")) {
            let align = Some(section.align().max(1)).filter(|&align| align <= PAGE);
            let align = align.ok_or("a section is aligned to more than a page")?;
            let start = match section.kind() {
                SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => {
                    Place::Text(self.append(section.data()?, align))
                }
                SectionKind::UninitializedData => {
                    let start = self.image.zeros.next_multiple_of(align);
                    self.image.zeros = start + section.size();
                    Place::Zeros(start)
                }
                _ => continue,
            };
            starts.insert(section.index(), start);
        }

        let place_of = |symbol: &object::read::elf::ElfSymbol64<'a, '_, LittleEndian>| match starts
            .get(&symbol.section_index()?)?
        {
            Place::Text(start) => Some(Place::Text(start + symbol.address())),
            Place::Zeros(start) => Some(Place::Zeros(start + symbol.address())),
            Place::Import(_) => None,
        };
        for symbol in object.symbols().filter(ObjectSymbol::is_global) {
            if let Some(Place::Text(offset)) = place_of(&symbol) {
                self.image.exports.push((symbol.name_bytes()?, offset..offset + symbol.size()));
            }
        }
        for section in object.sections() {
            let Some(&Place::Text(start)) = starts.get(&section.index()) else { continue };
            for (offset, relocation) in section.relocations() {
                let (
                    RelocationFlags::Elf { r_type: R_X86_64_PC32 | R_X86_64_PLT32 },
                    RelocationTarget::Symbol(index),
                ) = (relocation.flags(), relocation.target())
                else {
                    return Err(format!("it has no rule for {relocation:?}").into());
                };
                let symbol = object.symbol_by_index(index)?;
                let target = match symbol.is_undefined() {
                    true => Place::Text(self.stub(symbol.name_bytes()?)),
                    false => place_of(&symbol).ok_or("a kernel refers to writable data")?,
                };
                self.fixups.push(Fixup { at: start + offset, target, addend: relocation.addend() });
            }
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8], align: u64) -> u64 {
        let text = &mut self.image.text;
        let start = text.len().next_multiple_of(align as usize);
        text.resize(start, 0);
        text.extend(bytes);
        start as u64
    }

    fn stub(&mut self, function: &'a [u8]) -> u64 {
        if let Some(&known) = self.stubs.get(function) {
            return known;
        }
        let (start, target) = (self.append(&STUB, 8), Place::Import(self.image.imports.len()));
        self.image.imports.push(function);
        self.fixups.push(Fixup { at: start + 2, target, addend: -4 });
        self.stubs.insert(function, start);
        start
    }
}
