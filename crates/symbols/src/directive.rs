//! Finds the source location of an OpenMP directive, as the compiled code passes it to the runtime.
//!
//! In optimized code, clang's line table has no line, or another directive's, for the calls that
//! launch a kernel or create a `nowait` region's task. But the first argument of each is an
//! `ident_t`, which with `-g` points to the text `;FILE;FUNCTION;LINE;COLUMN;;`.

use crate::argument::first_argument;
use iced_x86::{Decoder, DecoderOptions};
use object::{Object, ObjectSegment};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ffi::CStr;
use std::ops::Range;

/// The offset in an `ident_t` of the pointer to the text.
const TEXT_OFFSET: u64 = 16;

#[derive(Debug, PartialEq)]
pub(crate) struct Directive<'a> {
    /// The path as the compiler was given it, so it may be relative.
    pub(crate) file: &'a str,
    /// The function's name, already demangled. It may be empty.
    pub(crate) function: &'a str,
    pub(crate) line: u32,
}

impl<'a> Directive<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';').skip(1);
        let line = parts.next()?.parse().ok().filter(|&line| line != 0)?;
        Some(Self { line, function: parts.next()?, file: parts.next()? })
    }
}

/// The code and data of a program or library.
pub(crate) struct Image {
    file: memmap2::Mmap,
    /// The value of each pointer that the loader fills in, by its address.
    relocated: OnceCell<FxHashMap<u64, u64>>,
}

/// Returns the bytes from that address to the end of its segment.
fn bytes_at<'a>(object: &object::File<'a>, address: u64) -> Option<&'a [u8]> {
    object.segments().find_map(|segment| {
        let offset = usize::try_from(address.checked_sub(segment.address())?).ok()?;
        segment.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
    })
}

impl Image {
    pub(crate) fn new(file: memmap2::Mmap) -> Self {
        Self { file, relocated: OnceCell::new() }
    }

    /// Returns the directive that the call at `address` names. `function` is the extent of the
    /// calling function.
    pub(crate) fn directive(&self, function: Range<u64>, address: u64) -> Option<Directive<'_>> {
        let object = object::File::parse(&*self.file).ok()?;
        let code = bytes_at(&object, function.start)?;
        let decoder = Decoder::with_ip(64, code, function.start, DecoderOptions::NONE);
        let instructions: Vec<_> =
            decoder.into_iter().take_while(|next| function.contains(&next.ip())).collect();
        let ident = first_argument(&instructions, address)?;
        // A size may pass for an address. An `ident_t` begins with a zero, and a relocation does not.
        bytes_at(&object, ident)?.first_chunk().filter(|&&reserved| reserved == [0u8; 4])?;
        let text = bytes_at(&object, self.pointer_at(&object, ident.checked_add(TEXT_OFFSET)?)?)?;
        Directive::parse(CStr::from_bytes_until_nul(text).ok()?.to_str().ok()?)
    }

    fn pointer_at(&self, object: &object::File, address: u64) -> Option<u64> {
        let stored = u64::from_le_bytes(*bytes_at(object, address)?.first_chunk()?);
        if stored != 0 {
            return Some(stored);
        }
        // lld leaves the value to the relocation.
        let relocated = self.relocated.get_or_init(|| {
            let relocations = object.dynamic_relocations().into_iter().flatten();
            relocations.map(|(at, relocation)| (at, relocation.addend() as u64)).collect()
        });
        relocated.get(&address).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_with_a_line_is_a_directive() {
        let directive = Directive { file: "a;b.cpp", function: "Mesh<int>::solve", line: 12 };
        assert_eq!(Directive::parse(";a;b.cpp;Mesh<int>::solve;12;1;;"), Some(directive));
        for text in [";unknown;unknown;0;0;;", ";12;1;;", "a lock's data", ""] {
            assert_eq!(Directive::parse(text), None);
        }
    }
}
