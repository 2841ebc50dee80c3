//! The build ID of a loaded object: that of the code that runs, whatever has become of its file.

use std::fs::File;
use std::os::unix::fs::FileExt;

const HEADER_BYTES: usize = 64;
const SEGMENT_BYTES: usize = 56;
const MAX_NOTE_BYTES: u64 = 4096;
const NT_GNU_BUILD_ID: u64 = 3;

/// A little-endian field.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let field = bytes.get(offset..offset + size)?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// In hexadecimal. `memory` is `/proc/self/mem`, where a library that is unloaded meanwhile gives
/// an error and not a fault. `base` is where the start of the file is mapped.
pub(super) fn read(memory: &File, base: u64) -> Option<String> {
    let read = |address: u64, length: usize| {
        let mut bytes = vec![0; length];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let header = read(base, HEADER_BYTES).filter(|header| header.starts_with(b"\x7fELF\x02"))?;
    let (table, count) = (number(&header, 32, 8)?, number(&header, 56, 2)?);
    let table = read(base.wrapping_add(table), count as usize * SEGMENT_BYTES)?;
    let of_type = |wanted: u32| {
        let is_wanted = move |segment: &&[u8]| number(segment, 0, 4) == Some(wanted.into());
        table.chunks(SEGMENT_BYTES).filter(is_wanted)
    };
    let first = of_type(libc::PT_LOAD).next()?;
    let bias = base.wrapping_add(number(first, 8, 8)?).wrapping_sub(number(first, 16, 8)?);
    of_type(libc::PT_NOTE).find_map(|segment| {
        let [address, size, alignment] = [16, 32, 48].map(|offset| number(segment, offset, 8));
        let notes = read(bias.wrapping_add(address?), size?.min(MAX_NOTE_BYTES) as usize)?;
        let id = find_in_notes(&notes, if alignment? == 8 { 8 } else { 4 })?;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    })
}

/// A note is the sizes of its name and its content, its type, and then those two, each padded.
fn find_in_notes(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    loop {
        let name_end = 12 + number(notes, 0, 4)? as usize;
        let start = name_end.next_multiple_of(alignment);
        let end = start + number(notes, 4, 4)? as usize;
        if number(notes, 8, 4)? == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(alignment)..)?;
    }
}
