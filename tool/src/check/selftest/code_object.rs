//! Makes a code object for the GPU at hand, whose one kernel ends at once.
//!
//! LLVM's "User Guide for AMDGPU Backend" has the format. This is version 4, for ROCm 5.2's sake.

use super::elf::{self, CODE, CODE_BYTES, DESCRIPTOR};
use std::ffi::CStr;

pub(super) const KERNEL: &str = "rocprof_rs_selftest";
pub(super) const SYMBOL: &CStr = c"rocprof_rs_selftest.kd";

/// Lists each processor with its ELF flags: its number, and bits that allow any mode of XNACK
/// (0x100) and of ECC (0x400).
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

/// Returns the code object, or `None` for a processor that is newer than this release.
pub(super) fn for_processor(name: &str) -> Option<Vec<u8>> {
    let &(_, flags) = PROCESSORS.iter().find(|known| known.0 == name)?;
    let generation = name[3..name.len() - 2].parse().ok()?;
    let end_program: u32 = if generation < 11 { 0xbf81_0000 } else { 0xbfb0_0000 };
    let code = end_program.to_le_bytes().repeat(CODE_BYTES as usize / 4);
    let file = elf::file(flags, SYMBOL.to_bytes(), &descriptor(generation), &code);
    Some(file.expect("the file is small, and its names have no zero byte"))
}

/// Packs numbers into little-endian bytes.
macro_rules! bytes {
    ($($field:expr),*) => { [$(&$field.to_le_bytes()[..]),*].concat() };
}

/// Returns a kernel descriptor with the fewest registers, and otherwise the assembler's defaults.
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

#[cfg(test)]
mod tests {
    use super::*;
    use object::read::elf::ElfFile64;
    use object::{Object, ObjectSection};
    use std::process::Command;

    /// LLVM 19 lacks these. Each is assembled as its predecessor, and differs only in its number.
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

    /// Returns the parts to compare, without the kernel's address, which only a linker fills in.
    fn comparable_parts(file: &[u8]) -> (Vec<u8>, [u8; 4], Vec<u8>, Vec<u8>) {
        let elf: ElfFile64 = ElfFile64::parse(file).unwrap();
        let section = |name| elf.section_by_name(name).unwrap().data().unwrap();
        let (descriptor, flags) = (section(".rodata"), file[48..52].try_into().unwrap());
        let descriptor = [&descriptor[..16], &descriptor[24..]].concat();
        (file[..16].to_vec(), flags, descriptor, section(".text")[..4].to_vec())
    }

    #[test]
    fn readelf_finds_no_fault_and_the_kernel_in_both_tables() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, for_processor("gfx942").unwrap()).unwrap();
        let output = Command::new("readelf").arg("-aW").arg(file.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let text = String::from_utf8_lossy(&output.stdout);
        assert_eq!(text.matches(&format!("PROTECTED    6 {KERNEL}.kd")).count(), 2, "{text}");
    }

    #[test]
    fn each_processor_gets_what_llvm_assembles_for_it() {
        for (processor, flags) in PROCESSORS {
            let predecessor = NEWER.iter().find(|newer| newer.0 == processor).map(|newer| newer.1);
            let mut expected = comparable_parts(&assembled(predecessor.unwrap_or(processor)));
            if predecessor.is_some() {
                expected.1[0] = flags as u8;
            }
            assert_eq!(
                comparable_parts(&for_processor(processor).unwrap()),
                expected,
                "{processor}"
            );
        }
        assert!(for_processor("gfx1300").is_none());
    }
}
