//! Finds the source line of an instruction in a code object's `co_linetable`.
//!
//! `PyCode_Addr2Line` would do the same, but recent versions of it also read the code's monitoring
//! data, which another thread may be setting up. The table itself never changes.

/// Returns the line of the instruction at `index` in a table of CPython 3.10.
///
/// The table has pairs of bytes: how many bytes of code follow, and the change of the line.
pub(crate) fn line_in_pairs(table: &[u8], first_line: i32, index: usize) -> Option<i32> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, first_line);
    for &[bytes, change] in table.as_chunks().0 {
        let change = Some(change as i8).filter(|&change| change != NO_LINE);
        line = line.wrapping_add(change.unwrap_or(0).into());
        end += usize::from(bytes);
        if 2 * index < end {
            return change.map(|_| line);
        }
    }
    None
}

/// Returns the line of the instruction at `index` in a table of CPython 3.11 or later.
///
/// Only the first byte of an entry has its top bit set. Its next four bits give the entry's form,
/// and its last three one less than the number of instructions that the entry covers.
pub(crate) fn line_in_locations(table: &[u8], first_line: i32, index: usize) -> Option<i32> {
    const NO_LINE: u8 = 15;
    let (mut end, mut line) = (0, first_line);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line = line.wrapping_add(match form {
            10..=12 => i32::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        });
        end += usize::from(entry[0] & 7) + 1;
        if index < end {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Reads a number of six bits a byte, lowest first, whose lowest bit is its sign. The seventh bit
/// of a byte says that another follows.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0u32;
    for (shift, &byte) in (0..u32::BITS).step_by(6).zip(bytes) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let size = (number >> 1) as i32;
    if number & 1 == 0 { size } else { -size }
}
