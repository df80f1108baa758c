//! Writes linked code as an ELF shared object, with only what the dynamic loader and a profiler read.

use object::write::elf::{FileHeader, ProgramHeader, Rel, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use std::ops::Range;

pub const PAGE: u64 = 4096;
const ADDRESS_BYTES: u64 = 8;
const DYNAMIC_ENTRIES: usize = 10;
const DYNAMIC_BYTES: u64 = 16 * DYNAMIC_ENTRIES as u64;
const SYMBOL_BYTES: u64 = 24;
const RELOCATION_BYTES: u64 = 24;

/// What a shared object holds.
#[derive(Default)]
pub struct Image<'a> {
    /// The code and its constants.
    pub text: Vec<u8>,
    /// How many bytes start as zeros.
    pub zeros: u64,
    /// The functions that it defines, each with its place in the text.
    pub exports: Vec<(&'a [u8], Range<u64>)>,
    /// The functions whose addresses the loader fills in.
    pub imports: Vec<&'a [u8]>,
}

/// Where the writable parts will be, counted from the start of the text.
pub struct Layout {
    dynamic: u64,
    pub zeros: u64,
}

impl Layout {
    pub fn address_of_import(&self, nth: usize) -> u64 {
        self.dynamic + DYNAMIC_BYTES + ADDRESS_BYTES * nth as u64
    }
}

impl Image<'_> {
    pub fn layout(&self) -> Layout {
        let dynamic = (self.text.len() as u64).next_multiple_of(PAGE);
        let end = Layout { dynamic, zeros: 0 }.address_of_import(self.imports.len());
        Layout { dynamic, zeros: end.next_multiple_of(PAGE) }
    }

    /// Every byte's address is its offset in the file.
    pub fn write(&self) -> object::write::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut file = Writer::new(Endianness::Little, true, &mut bytes);
        let exported = self.exports.iter().map(|(name, _)| *name);
        let names = Vec::from_iter(self.imports.iter().copied().chain(exported));
        let symbols = 1 + names.len() as u32;

        file.reserve_file_header();
        file.reserve_program_headers(4);
        let (text_name, text_section) =
            (file.add_section_name(b".text"), file.reserve_section_index());
        file.reserve_hash_section_index();
        file.reserve_dynsym_section_index();
        file.reserve_dynstr_section_index();
        file.reserve_shstrtab_section_index();
        let libm = file.add_dynamic_string(b"libm.so.6");
        let ids = Vec::from_iter(names.iter().map(|name| file.add_dynamic_string(name)));
        names.iter().for_each(|_| _ = file.reserve_dynamic_symbol_index());
        let hash_table = file.reserve_hash(symbols, symbols);
        let (symbol_table, strings) = (file.reserve_dynsym(), file.reserve_dynstr()?);
        let relocations = file.reserve_relocations(self.imports.len(), true);
        let (text, layout) = (file.reserve(self.text.len() as u64, PAGE), self.layout());
        let dynamic = text + layout.dynamic;
        file.reserve_until(dynamic);
        file.reserve_dynamic(DYNAMIC_ENTRIES);
        let end = text + layout.address_of_import(self.imports.len());
        file.reserve_until(end);
        file.reserve_shstrtab()?;
        file.reserve_section_headers();

        file.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_DYN,
            e_machine: elf::EM_X86_64,
            e_entry: 0,
            e_flags: Default::default(),
        })?;
        let (code, data) = (elf::PF_R | elf::PF_X, elf::PF_R | elf::PF_W);
        let code_end = text + self.text.len() as u64;
        file.write_align_program_headers();
        for (p_type, p_flags, start, end_in_file, end_in_memory) in [
            (elf::PT_LOAD, code, 0, code_end, code_end),
            (elf::PT_LOAD, data, dynamic, end, text + layout.zeros + self.zeros),
            (elf::PT_DYNAMIC, data, dynamic, dynamic + DYNAMIC_BYTES, dynamic + DYNAMIC_BYTES),
            // Without this the loader would make every stack executable.
            (elf::PT_GNU_STACK, data, 0, 0, 0),
        ] {
            file.write_program_header(&ProgramHeader {
                p_type,
                p_flags,
                p_offset: start,
                p_vaddr: start,
                p_paddr: start,
                p_filesz: end_in_file - start,
                p_memsz: end_in_memory - start,
                p_align: PAGE,
            });
        }

        file.write_hash(symbols, symbols, |nth| {
            Some(elf::hash(names[nth.checked_sub(1)? as usize]))
        });
        file.write_null_dynamic_symbol();
        let places =
            self.imports.iter().map(|_| None).chain(self.exports.iter().map(|it| Some(&it.1)));
        for (id, place) in ids.into_iter().zip(places) {
            file.write_dynamic_symbol(&Sym {
                section: place.map(|_| text_section.0),
                st_name: file.dynamic_string_offset(Some(id)),
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_other: Default::default(),
                st_shndx: elf::SHN_UNDEF,
                st_value: place.map_or(0, |place| text + place.start),
                st_size: place.map_or(0, |place| place.end - place.start),
            });
        }
        file.write_dynstr();
        for nth in 0..self.imports.len() {
            let (r_offset, r_sym) = (text + layout.address_of_import(nth), 1 + nth as u32);
            file.write_align_relocation();
            file.write_relocation(
                true,
                &Rel { r_offset, r_sym, r_type: elf::R_X86_64_GLOB_DAT, r_addend: 0 },
            );
        }
        file.pad_until(text);
        file.write(&self.text);

        file.pad_until(dynamic);
        file.write_dynamic_string(elf::DT_NEEDED, libm)?;
        let entries: [_; DYNAMIC_ENTRIES - 1] = [
            (elf::DT_HASH, hash_table),
            (elf::DT_SYMTAB, symbol_table),
            (elf::DT_SYMENT, SYMBOL_BYTES),
            (elf::DT_STRTAB, strings),
            (elf::DT_STRSZ, file.dynstr_len().into()),
            (elf::DT_RELA, relocations),
            (elf::DT_RELASZ, RELOCATION_BYTES * self.imports.len() as u64),
            (elf::DT_RELAENT, RELOCATION_BYTES),
            (elf::DT_NULL, 0),
        ];
        entries.into_iter().try_for_each(|(tag, value)| file.write_dynamic(tag, value))?;
        file.pad_until(end);

        file.write_shstrtab();
        file.write_null_section_header();
        file.write_section_header(&SectionHeader {
            sh_name: file.section_name_offset(Some(text_name)),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            sh_addr: text,
            sh_offset: text,
            sh_size: self.text.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: PAGE,
            sh_entsize: 0,
        });
        file.write_hash_section_header(hash_table);
        file.write_dynsym_section_header(symbol_table, 1);
        file.write_dynstr_section_header(strings);
        file.write_shstrtab_section_header();
        Ok(bytes)
    }
}
