//! Reads the build ID of a loaded object. It identifies the code that runs, whatever has become of
//! the object's file.

use libc::{Elf64_Ehdr, Elf64_Phdr};
use std::fs::File;
use std::os::unix::fs::FileExt;

const ELF64_MAGIC: &[u8] = b"\x7fELF\x02";
const MAX_NOTE_BYTES: u64 = 4096;
const NT_GNU_BUILD_ID: u32 = 3;

/// Is ELF's `Elf64_Nhdr`, which the `libc` crate lacks. The name and the content follow, each padded.
#[repr(C)]
struct NoteHeader {
    name_bytes: u32,
    content_bytes: u32,
    r#type: u32,
}

/// Marks a structure that has only integers, so that any bytes are a valid value of it.
trait PlainData: Sized {
    fn from_prefix(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..size_of::<Self>())?;
        // SAFETY: there are enough bytes, and the three types below are valid with any.
        Some(unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

impl PlainData for Elf64_Ehdr {}
impl PlainData for Elf64_Phdr {}
impl PlainData for NoteHeader {}

/// Returns the build ID, in hexadecimal, of the object whose file starts at the address `base`.
///
/// `memory` is `/proc/self/mem`, where a library that is unloaded meanwhile gives an error and not
/// a fault.
pub(super) fn read(memory: &File, base: u64) -> Option<String> {
    let read = |address: u64, length: usize| {
        let mut bytes = vec![0; length];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let header = Elf64_Ehdr::from_prefix(&read(base, size_of::<Elf64_Ehdr>())?)
        .filter(|header| header.e_ident.starts_with(ELF64_MAGIC))?;
    let table_bytes = usize::from(header.e_phnum) * size_of::<Elf64_Phdr>();
    let table = read(base.wrapping_add(header.e_phoff), table_bytes)?;
    let segments = || table.chunks(size_of::<Elf64_Phdr>()).filter_map(Elf64_Phdr::from_prefix);

    let first = segments().find(|segment| segment.p_type == libc::PT_LOAD)?;
    let bias = base.wrapping_add(first.p_offset).wrapping_sub(first.p_vaddr);
    segments().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|segment| {
        let length = segment.p_filesz.min(MAX_NOTE_BYTES) as usize;
        let notes = read(bias.wrapping_add(segment.p_vaddr), length)?;
        let id = find_in_notes(&notes, if segment.p_align == 8 { 8 } else { 4 })?;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    })
}

fn find_in_notes(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    loop {
        let header = NoteHeader::from_prefix(notes)?;
        let name = size_of::<NoteHeader>()..size_of::<NoteHeader>() + header.name_bytes as usize;
        let start = name.end.next_multiple_of(alignment);
        let end = start + header.content_bytes as usize;
        if header.r#type == NT_GNU_BUILD_ID && notes.get(name)? == b"GNU\0" {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(alignment)..)?;
    }
}
