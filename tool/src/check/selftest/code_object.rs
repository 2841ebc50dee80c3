//! A code object whose one kernel ends at once, made at run time for the GPU at hand.
//!
//! LLVM's "User Guide for AMDGPU Backend" has the format: version 4, which every ROCm from 4.1 loads.

use std::ffi::CStr;

pub(super) const KERNEL: &str = "rocprof_rs_selftest";
pub(super) const SYMBOL: &CStr = c"rocprof_rs_selftest.kd";

/// The ELF flags of each: its number, and that any mode of XNACK (0x100) and ECC (0x400) will do.
#[rustfmt::skip]
const PROCESSORS: [(&str, u32); 34] = [
    ("gfx803", 0x2a), ("gfx900", 0x12c), ("gfx902", 0x12d), ("gfx904", 0x12e), ("gfx906", 0x52f),
    ("gfx908", 0x530), ("gfx909", 0x131), ("gfx90a", 0x53f), ("gfx90c", 0x132), ("gfx940", 0x540),
    ("gfx941", 0x54b), ("gfx942", 0x54c), ("gfx950", 0x54f), ("gfx1010", 0x133), ("gfx1011", 0x134),
    ("gfx1012", 0x135), ("gfx1013", 0x142), ("gfx1030", 0x36), ("gfx1031", 0x37), ("gfx1032", 0x38),
    ("gfx1033", 0x39), ("gfx1034", 0x3e), ("gfx1035", 0x3d), ("gfx1036", 0x45), ("gfx1100", 0x41),
    ("gfx1101", 0x46), ("gfx1102", 0x47), ("gfx1103", 0x44), ("gfx1150", 0x43), ("gfx1151", 0x4a),
    ("gfx1152", 0x55), ("gfx1153", 0x58), ("gfx1200", 0x48), ("gfx1201", 0x4e),
];

// Each part's place in the file, which is its address too.
const NOTE: u64 = 0x100;
const SYMBOLS: u64 = 0x140;
const HASH: u64 = 0x180;
const NAMES: u64 = 0x1a0;
const DYNAMIC: u64 = 0x240;
const DESCRIPTOR: u64 = 0x2c0;
const CODE: u64 = 0x1000;
/// The GPU fetches instructions well past the one that it runs.
const CODE_BYTES: u64 = 0x1000;
const SECTIONS: u64 = CODE + CODE_BYTES;

const SYMBOL_BYTES: u64 = 24;
const DESCRIPTOR_BYTES: u64 = 64;
const NAMES_SECTION: u32 = 4;
const DESCRIPTOR_SECTION: u16 = 6;

macro_rules! bytes {
    ($($field:expr),* $(,)?) => { [$(&$field.to_le_bytes()[..]),*].concat() };
}

/// `None` for a processor that is newer than this release.
pub(super) fn for_processor(name: &str) -> Option<Vec<u8>> {
    let &(_, flags) = PROCESSORS.iter().find(|known| known.0 == name)?;
    let generation = name[3..name.len() - 2].parse().ok()?;
    let end_program: u32 = if generation < 11 { 0xbf81_0000 } else { 0xbfb0_0000 };
    let code = end_program.to_le_bytes().repeat(CODE_BYTES as usize / 4);
    Some(elf_file(flags, descriptor(generation), code))
}

/// The fewest registers, and otherwise the assembler's defaults.
fn descriptor(generation: u32) -> Vec<u8> {
    const KEEP_DENORMALS: u32 = 3 << 18;
    const CLAMP_AND_IEEE: u32 = 1 << 21 | 1 << 23;
    const WGP_AND_ORDERED: u32 = 1 << 29 | 1 << 30;
    const TWO_USER_REGISTERS_AND_GROUP_X: u32 = 2 << 1 | 1 << 7;
    const HAS_ARGUMENTS: u16 = 1 << 3;
    const WAVE_32: u16 = 1 << 10;

    let (modes, properties) = match generation {
        ..10 => (CLAMP_AND_IEEE, HAS_ARGUMENTS),
        10 | 11 => (CLAMP_AND_IEEE | WGP_AND_ORDERED, HAS_ARGUMENTS | WAVE_32),
        _ => (WGP_AND_ORDERED, HAS_ARGUMENTS | WAVE_32),
    };
    let (group_bytes, private_bytes, argument_bytes) = (0u32, 0u32, 8u64);
    [
        bytes![group_bytes, private_bytes, argument_bytes, CODE - DESCRIPTOR],
        vec![0; 24],
        bytes![KEEP_DENORMALS | modes, TWO_USER_REGISTERS_AND_GROUP_X, u64::from(properties)],
    ]
    .concat()
}

fn elf_file(flags: u32, descriptor: Vec<u8>, code: Vec<u8>) -> Vec<u8> {
    let names = [
        b"\0",
        SYMBOL.to_bytes_with_nul(),
        b".note\0.dynsym\0.hash\0.dynstr\0.dynamic\0.rodata\0.text\0.symtab\0",
    ]
    .concat();
    let place_of = |name: &str| names.windows(name.len()).position(|it| it == name.as_bytes());

    // The loader reads no metadata, but looks for notes. This is MessagePack.
    let (metadata, metadata_type) = (b"\x81\xaeamdhsa.version\x92\x01\x01", 32u32);
    let sizes = bytes![7u32, metadata.len() as u32, metadata_type];
    let note = [&sizes[..], b"AMDGPU\0\0", metadata, b"\0"].concat();
    let (global_object, protected) = (0x11u8, 3u8);
    let symbol = bytes![1u32, global_object, protected, DESCRIPTOR_SECTION];
    let symbols =
        [vec![0; SYMBOL_BYTES as usize], symbol, bytes![DESCRIPTOR, DESCRIPTOR_BYTES]].concat();
    let one_bucket = bytes![1u32, 2u32, 1u32, 0u32, 0u32];
    let tags = [(4, HASH), (5, NAMES), (6, SYMBOLS), (10, names.len() as u64), (11, SYMBOL_BYTES)];
    let dynamic = tags.iter().chain(&[(0u64, 0)]).flat_map(|(tag, value)| bytes![tag, value]);
    let dynamic: Vec<u8> = dynamic.collect();

    // The name, place, content, type, flags, linked section and size of an entry.
    let sections: [(&str, u64, &[u8], u32, u64, u32, u64); 8] = [
        (".note", NOTE, &note, 7, 2, 0, 0),
        (".dynsym", SYMBOLS, &symbols, 11, 2, NAMES_SECTION, SYMBOL_BYTES),
        (".hash", HASH, &one_bucket, 5, 2, 2, 4),
        (".dynstr", NAMES, &names, 3, 2, 0, 0),
        (".dynamic", DYNAMIC, &dynamic, 6, 2, NAMES_SECTION, 16),
        (".rodata", DESCRIPTOR, &descriptor, 1, 2, 0, 0),
        (".text", CODE, &code, 1, 6, 0, 0),
        // ROCr reads this one, unless it is told to read the other.
        (".symtab", SYMBOLS, &symbols, 2, 0, NAMES_SECTION, SYMBOL_BYTES),
    ];
    // The type, permissions, place, size and alignment.
    let segments: [(u32, u32, u64, u64, u64); 3] = [
        (1, 4, 0, DESCRIPTOR + DESCRIPTOR_BYTES, 0x1000),
        (1, 5, CODE, CODE_BYTES, 0x1000),
        (2, 4, DYNAMIC, dynamic.len() as u64, 8),
    ];

    let (shared_object, amdgpu) = (3u16, 224u16);
    let mut file = b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0".to_vec();
    file.extend(bytes![shared_object, amdgpu, 1u32, 0u64, 64u64, SECTIONS, flags, 64u16]);
    file.extend(bytes![56u16, segments.len() as u16, 64u16, sections.len() as u16 + 1]);
    file.extend(bytes![NAMES_SECTION as u16]);
    for (kind, permissions, place, size, alignment) in segments {
        file.extend(bytes![kind, permissions, place, place, place, size, size, alignment]);
    }
    // The first section is null.
    file.resize(SECTIONS as usize + 64, 0);
    for (name, place, content, kind, flags, link, entry_bytes) in sections {
        file[place as usize..][..content.len()].copy_from_slice(content);
        let (name, first_global) = (place_of(name).unwrap_or(0), entry_bytes == SYMBOL_BYTES);
        file.extend(bytes![name as u32, kind, flags, place, place, content.len() as u64]);
        file.extend(bytes![link, u32::from(first_global), 4u64, entry_bytes]);
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;
    use object::read::elf::ElfFile64;
    use object::{Object, ObjectSection};
    use std::process::Command;

    /// LLVM 19 does not know them. Each is assembled as its elder, and differs only in its number.
    const NEWER: [(&str, &str); 2] = [("gfx950", "gfx942"), ("gfx1153", "gfx1152")];

    fn assembled(processor: &str) -> Vec<u8> {
        let has_split = processor == "gfx90a" || processor.starts_with("gfx94");
        let split = if has_split { ".amdhsa_accum_offset 4" } else { "" };
        let text = format!(
            ".text\n.globl k\nk: s_endpgm\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n\
             .amdhsa_next_free_sgpr 1\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n\
             .amdhsa_kernarg_size 8\n{split}\n.end_amdhsa_kernel\n"
        );
        let source = tempfile::Builder::new().suffix(".s").tempfile().unwrap();
        std::fs::write(&source, text).unwrap();
        let output = Command::new("clang-19")
            .args(["-target", "amdgcn-amd-amdhsa", "-mcode-object-version=4", "-c", "-o", "-"])
            .arg(format!("-mcpu={processor}"))
            .arg(source.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Without the kernel's address, which only a linker fills in.
    fn essence(file: &[u8]) -> (Vec<u8>, [u8; 4], Vec<u8>, Vec<u8>) {
        let elf: ElfFile64 = ElfFile64::parse(file).unwrap();
        let section = |name| elf.section_by_name(name).unwrap().data().unwrap();
        let (descriptor, flags) = (section(".rodata"), file[48..52].try_into().unwrap());
        let descriptor = [&descriptor[..16], &descriptor[24..]].concat();
        (file[..16].to_vec(), flags, descriptor, section(".text")[..4].to_vec())
    }

    #[test]
    fn each_processor_gets_what_llvm_assembles_for_it() {
        for (processor, flags) in PROCESSORS {
            let elder = NEWER.iter().find(|newer| newer.0 == processor).map(|newer| newer.1);
            let mut expected = essence(&assembled(elder.unwrap_or(processor)));
            if elder.is_some() {
                expected.1[0] = flags as u8;
            }
            assert_eq!(essence(&for_processor(processor).unwrap()), expected, "{processor}");
        }
        assert!(for_processor("gfx1300").is_none());
    }
}
