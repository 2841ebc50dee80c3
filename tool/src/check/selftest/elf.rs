//! Wraps one kernel in the shared object that ROCr's loader expects.
//!
//! Each part's offset in the file is its address too. The descriptor and the code have fixed
//! offsets, since the descriptor holds the distance between them.

use object::Endianness;
use object::elf::*;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};

const PAGE: u64 = 0x1000;
pub(super) const DESCRIPTOR: u64 = 0x400;
pub(super) const CODE: u64 = PAGE;
/// The size of the code. The GPU fetches instructions well past the one that it runs.
pub(super) const CODE_BYTES: u64 = PAGE;

/// `ELFOSABI_AMDGPU_HSA`, which `object` has no name for.
const AMDGPU_HSA: OsAbi = OsAbi(64);
/// The ABI version of a code object of version 4.
const CODE_OBJECT_V4: u8 = 2;
/// An `NT_AMDGPU_METADATA` note, whose MessagePack content has only a version. The loader reads no
/// metadata, but it does look for notes.
const NOTE: &[u8] = b"\x07\0\0\0\x13\0\0\0\x20\0\0\0AMDGPU\0\0\x81\xaeamdhsa.version\x92\x01\x01\0";
const DYNAMIC_ENTRIES: usize = 6;

/// Returns the file. `flags` names the processor, and `symbol` is the descriptor's name.
pub(super) fn file(
    flags: u32,
    symbol: &[u8],
    descriptor: &[u8],
    code: &[u8],
) -> object::write::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut elf = Writer::new(Endianness::Little, true, &mut file);
    let names = [".note", ".rodata", ".text"].map(|name| elf.add_section_name(name.as_bytes()));
    let (name, dynamic_name) = (elf.add_string(symbol), elf.add_dynamic_string(symbol));

    // The writer first lays everything out, and then writes it in the same order.
    let _note_section = elf.reserve_section_index();
    elf.reserve_dynsym_section_index();
    elf.reserve_hash_section_index();
    elf.reserve_dynstr_section_index();
    elf.reserve_dynamic_section_index();
    let descriptor_section = elf.reserve_section_index();
    let _code_section = elf.reserve_section_index();
    // ROCr reads this table of symbols, unless it is told to read the dynamic one.
    elf.reserve_symtab_section_index();
    elf.reserve_strtab_section_index();
    elf.reserve_shstrtab_section_index();
    elf.reserve_dynamic_symbol_index();
    elf.reserve_symbol_index(Some(descriptor_section));

    elf.reserve_file_header();
    elf.reserve_program_headers(3);
    let note = elf.reserve(NOTE.len() as u64, 4);
    let (symbols, hash) = (elf.reserve_dynsym(), elf.reserve_hash(1, 2));
    let (strings, dynamic) = (elf.reserve_dynstr()?, elf.reserve_dynamic(DYNAMIC_ENTRIES));
    elf.reserve_until(CODE + CODE_BYTES);
    elf.reserve_symtab();
    elf.reserve_strtab()?;
    elf.reserve_shstrtab()?;
    elf.reserve_section_headers();

    elf.write_file_header(&FileHeader {
        os_abi: AMDGPU_HSA,
        abi_version: CODE_OBJECT_V4,
        e_type: ET_DYN,
        e_machine: EM_AMDGPU,
        e_entry: 0,
        e_flags: FileFlags(flags),
    })?;
    elf.write_align_program_headers();
    let dynamic_bytes = (DYNAMIC_ENTRIES * size_of::<Dyn64<Endianness>>()) as u64;
    for (p_type, p_flags, start, bytes, p_align) in [
        (PT_LOAD, PF_R, 0, DESCRIPTOR + descriptor.len() as u64, PAGE),
        (PT_LOAD, PF_R | PF_X, CODE, CODE_BYTES, PAGE),
        (PT_DYNAMIC, PF_R, dynamic, dynamic_bytes, 8),
    ] {
        elf.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: bytes,
            p_memsz: bytes,
            p_align,
        });
    }
    let descriptor_symbol = |st_name| Sym {
        section: Some(descriptor_section.0),
        st_name,
        st_info: SymbolInfo::new(STB_GLOBAL, STT_OBJECT),
        st_other: STV_PROTECTED.into(),
        st_shndx: SHN_UNDEF,
        st_value: DESCRIPTOR,
        st_size: descriptor.len() as u64,
    };
    elf.write(NOTE);
    elf.write_null_dynamic_symbol();
    elf.write_dynamic_symbol(&descriptor_symbol(elf.dynamic_string_offset(Some(dynamic_name))));
    elf.write_hash(1, 2, |index| (index == 1).then(|| object::elf::hash(symbol)));
    elf.write_dynstr();
    elf.write_align_dynamic();
    let entries: [_; DYNAMIC_ENTRIES] = [
        (DT_HASH, hash),
        (DT_STRTAB, strings),
        (DT_SYMTAB, symbols),
        (DT_STRSZ, elf.dynstr_len().into()),
        (DT_SYMENT, size_of::<Sym64<Endianness>>() as u64),
        (DT_NULL, 0),
    ];
    for (tag, value) in entries {
        elf.write_dynamic(tag, value)?;
    }
    for (start, content) in [(DESCRIPTOR, descriptor), (CODE, code)] {
        elf.pad_until(start);
        elf.write(content);
    }
    elf.write_null_symbol();
    elf.write_symbol(&descriptor_symbol(elf.string_offset(Some(name))));
    elf.write_strtab();
    elf.write_shstrtab();

    let [note_name, data_name, code_name] = names.map(|id| elf.section_name_offset(Some(id)));
    let section = |sh_name, sh_type, sh_flags, start, content: &[u8]| SectionHeader {
        sh_name,
        sh_type,
        sh_flags,
        sh_addr: start,
        sh_offset: start,
        sh_size: content.len() as u64,
        sh_addralign: 4,
        ..SectionHeader::default()
    };
    elf.write_null_section_header();
    elf.write_section_header(&section(note_name, SHT_NOTE, SHF_ALLOC, note, NOTE));
    elf.write_dynsym_section_header(symbols, 1);
    elf.write_hash_section_header(hash);
    elf.write_dynstr_section_header(strings);
    elf.write_dynamic_section_header(dynamic);
    elf.write_section_header(&section(data_name, SHT_PROGBITS, SHF_ALLOC, DESCRIPTOR, descriptor));
    let executable = SHF_ALLOC | SHF_EXECINSTR;
    elf.write_section_header(&section(code_name, SHT_PROGBITS, executable, CODE, code));
    elf.write_symtab_section_header(1);
    elf.write_strtab_section_header();
    elf.write_shstrtab_section_header();
    Ok(file)
}
