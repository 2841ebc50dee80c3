//! The ELF file around one kernel. Each part has a fixed place, which is its address too.

use std::ffi::CStr;

const NOTE: u64 = 0x100;
const SYMBOLS: u64 = 0x140;
const HASH: u64 = 0x180;
const NAMES: u64 = 0x1a0;
const DYNAMIC: u64 = 0x240;
pub(super) const DESCRIPTOR: u64 = 0x2c0;
pub(super) const CODE: u64 = PAGE;
/// The GPU fetches instructions well past the one that it runs.
pub(super) const CODE_BYTES: u64 = PAGE;
const SECTION_HEADERS: u64 = CODE + CODE_BYTES;

const PAGE: u64 = 0x1000;
const SYMBOL_BYTES: u64 = 24;
/// 64 bits, little-endian, for AMD's HSA, code object version 4.
const IDENTITY: &[u8; 16] = b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0";

// The indices of some sections.
const SYMBOLS_SECTION: u32 = 2;
const NAMES_SECTION: u32 = 4;
const DESCRIPTOR_SECTION: u16 = 6;

/// Its fields, packed.
macro_rules! bytes {
    ($($field:expr),* $(,)?) => { [$(&$field.to_le_bytes()[..]),*].concat() };
}
pub(super) use bytes;

#[derive(Clone, Copy)]
enum Section {
    Bits = 1,
    Symbols = 2,
    Strings = 3,
    Hash = 5,
    Dynamic = 6,
    Note = 7,
    DynamicSymbols = 11,
}

impl Section {
    fn header(self, name: u32, place: u64, size: u64) -> Vec<u8> {
        let (allocated, executable) = (2u64, 4);
        let flags = match self {
            Self::Symbols => 0,
            _ if place == CODE => allocated | executable,
            _ => allocated,
        };
        let (link, first_global, entry_bytes) = match self {
            Self::Symbols | Self::DynamicSymbols => (NAMES_SECTION, 1u32, SYMBOL_BYTES),
            Self::Hash => (SYMBOLS_SECTION, 0, 4),
            Self::Dynamic => (NAMES_SECTION, 0, 16),
            Self::Bits | Self::Strings | Self::Note => (0, 0, 0),
        };
        bytes![name, self as u32, flags, place, place, size, link, first_global, 4u64, entry_bytes]
    }
}

/// The loader reads no metadata, but it looks for notes. The content is MessagePack.
fn note() -> Vec<u8> {
    let (owner, kind, content) = (b"AMDGPU\0", 32u32, b"\x81\xaeamdhsa.version\x92\x01\x01");
    let sizes = bytes![owner.len() as u32, content.len() as u32, kind];
    [&sizes[..], owner, b"\0", content, b"\0"].concat()
}

/// The null one, and the descriptor's, whose name is the first.
fn symbols(descriptor_bytes: u64) -> Vec<u8> {
    let (name, global_object, protected) = (1u32, 0x11u8, 3u8);
    let ours =
        bytes![name, global_object, protected, DESCRIPTOR_SECTION, DESCRIPTOR, descriptor_bytes];
    [vec![0; SYMBOL_BYTES as usize], ours].concat()
}

fn dynamic(names_bytes: u64) -> Vec<u8> {
    let [hash, names, symbols, names_size, symbol_size, end] = [4u64, 5, 6, 10, 11, 0];
    let tables = bytes![hash, HASH, names, NAMES, symbols, SYMBOLS];
    [tables, bytes![names_size, names_bytes, symbol_size, SYMBOL_BYTES, end, end]].concat()
}

fn segment_headers(descriptor_bytes: u64, dynamic_bytes: u64) -> [Vec<u8>; 3] {
    let header = |kind: u32, permissions: u32, place: u64, size: u64, alignment: u64| {
        bytes![kind, permissions, place, place, place, size, size, alignment]
    };
    let (loaded, dynamic, readable, executable) = (1, 2, 4, 1);
    [
        header(loaded, readable, 0, DESCRIPTOR + descriptor_bytes, PAGE),
        header(loaded, readable | executable, CODE, CODE_BYTES, PAGE),
        header(dynamic, readable, DYNAMIC, dynamic_bytes, 8),
    ]
}

pub(super) fn file(flags: u32, symbol: &CStr, descriptor: &[u8], code: &[u8]) -> Vec<u8> {
    let of_sections = b".note\0.dynsym\0.hash\0.dynstr\0.dynamic\0.rodata\0.text\0.symtab\0";
    let names = [b"\0", symbol.to_bytes_with_nul(), of_sections].concat();
    let (symbols, dynamic) = (symbols(descriptor.len() as u64), dynamic(names.len() as u64));
    let one_bucket = bytes![1u32, 2u32, 1u32, 0u32, 0u32];
    let sections: [(Section, u64, &[u8]); 8] = [
        (Section::Note, NOTE, &note()),
        (Section::DynamicSymbols, SYMBOLS, &symbols),
        (Section::Hash, HASH, &one_bucket),
        (Section::Strings, NAMES, &names),
        (Section::Dynamic, DYNAMIC, &dynamic),
        (Section::Bits, DESCRIPTOR, descriptor),
        (Section::Bits, CODE, code),
        // ROCr reads this one, unless it is told to read the other.
        (Section::Symbols, SYMBOLS, &symbols),
    ];
    let segments = segment_headers(descriptor.len() as u64, dynamic.len() as u64);

    let (shared_object, amdgpu, version, entry, header_bytes) = (3u16, 224u16, 1u32, 0u64, 64u16);
    let mut file = [
        IDENTITY.to_vec(),
        bytes![shared_object, amdgpu, version, entry, u64::from(header_bytes), SECTION_HEADERS],
        bytes![flags, header_bytes, segments[0].len() as u16, segments.len() as u16],
        bytes![header_bytes, sections.len() as u16 + 1, NAMES_SECTION as u16],
        segments.concat(),
    ]
    .concat();
    // The first section's header is all zeros.
    file.resize(SECTION_HEADERS as usize + usize::from(header_bytes), 0);
    let starts_of_names = (1..names.len() as u32).filter(|&at| names[at as usize - 1] == 0).skip(1);
    for ((section, place, content), name) in sections.into_iter().zip(starts_of_names) {
        file[place as usize..][..content.len()].copy_from_slice(content);
        file.extend(section.header(name, place, content.len() as u64));
    }
    file
}
