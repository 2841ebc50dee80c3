//! Reads the program headers and the build ID of a loaded object, without the dynamic loader.
//!
//! The caller supplies the function that copies memory, which fails where a load would fault.

use libc::{Elf64_Ehdr, Elf64_Phdr};
use std::ops::Range;

const ELF64_MAGIC: &[u8] = b"\x7fELF\x02";
const MAX_NOTE_BYTES: usize = 4096;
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

/// Holds an address, and a copy of the bytes there.
type Copied = (usize, Vec<u8>);

/// Holds the program headers of a loaded program or library.
pub struct LoadedImage {
    /// How far the object is from the addresses that its headers give.
    bias: usize,
    headers: Vec<Elf64_Phdr>,
}

impl LoadedImage {
    /// Reads the object whose file starts at the address `base`. Returns also the address and the
    /// bytes of its program headers.
    pub fn read(
        base: usize,
        copy: impl Fn(usize, usize) -> Option<Vec<u8>>,
    ) -> Option<(Self, Copied)> {
        let header = Elf64_Ehdr::from_prefix(&copy(base, size_of::<Elf64_Ehdr>())?)
            .filter(|header| header.e_ident.starts_with(ELF64_MAGIC))?;
        let address = base.wrapping_add(header.e_phoff as usize);
        let table = copy(address, usize::from(header.e_phnum) * size_of::<Elf64_Phdr>())?;
        let headers = table.chunks(size_of::<Elf64_Phdr>()).filter_map(Elf64_Phdr::from_prefix);
        let headers = Vec::from_iter(headers);
        let first = headers.iter().find(|it| it.p_type == libc::PT_LOAD && it.p_offset == 0)?;
        let bias = base.wrapping_sub(first.p_vaddr as usize);
        Some((Self { bias, headers }, (address, table)))
    }

    /// Returns the segments of a type, each with the addresses that its part of the file has.
    pub fn segments(&self, r#type: u32) -> impl Iterator<Item = (Range<usize>, &Elf64_Phdr)> {
        self.headers.iter().filter(move |header| header.p_type == r#type).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start.saturating_add(header.p_filesz as usize), header)
        })
    }

    /// Returns the address and the bytes of the build ID, which identifies the code that runs
    /// whatever has become of the object's file.
    pub fn build_id(&self, copy: impl Fn(usize, usize) -> Option<Vec<u8>>) -> Option<Copied> {
        self.segments(libc::PT_NOTE).find_map(|(addresses, header)| {
            let notes = copy(addresses.start, addresses.len().min(MAX_NOTE_BYTES))?;
            let id = find_build_id(&notes, if header.p_align == 8 { 8 } else { 4 })?;
            Some((addresses.start + id.start, notes.get(id)?.to_vec()))
        })
    }

    /// Returns a build ID in hexadecimal.
    pub fn hex(build_id: &[u8]) -> String {
        build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn find_build_id(notes: &[u8], alignment: usize) -> Option<Range<usize>> {
    let mut next = 0;
    loop {
        let (header, name) =
            (NoteHeader::from_prefix(notes.get(next..)?)?, next + size_of::<NoteHeader>());
        let name = name..name + header.name_bytes as usize;
        let start = name.end.next_multiple_of(alignment);
        let end = start + header.content_bytes as usize;
        if header.r#type == NT_GNU_BUILD_ID && notes.get(name)? == b"GNU\0" {
            return Some(start..end);
        }
        next = end.next_multiple_of(alignment);
    }
}
