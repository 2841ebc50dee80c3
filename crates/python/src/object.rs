//! Reads fields, strings and bytes from CPython's memory.

/// The most characters that are read of a name or a path.
const MAX_CHARS: usize = 4096;

/// The offset of `ob_type` in every object.
pub(crate) const TYPE: usize = 8;
/// The offset of the length in a string and in bytes.
const LENGTH: usize = 16;
/// The offset of `ob_sval` in bytes.
const BYTES_CONTENT: usize = 32;
/// The offset of a string's `state`, which has the flags below and the width of a character.
const STRING_STATE: usize = 32;
const IS_COMPACT: u8 = 1 << 5;
const IS_ASCII: u8 = 1 << 6;

/// Holds the sizes of `PyASCIIObject` and `PyCompactUnicodeObject`.
#[derive(Clone, Copy)]
pub(crate) struct StringHeaders {
    pub(crate) ascii: usize,
    pub(crate) compact: usize,
}

/// Returns the field at that offset of a structure.
///
/// # Safety
/// The structure is alive, and has a `T` there.
#[inline(always)]
pub(crate) unsafe fn field<T: Copy>(structure: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(structure + offset).read_volatile() }
}

/// Returns the content of a `bytes` object.
///
/// # Safety
/// It is such an object, and outlives the result.
pub(crate) unsafe fn bytes<'a>(object: usize) -> &'a [u8] {
    let content = std::ptr::with_exposed_provenance(object + BYTES_CONTENT);
    // SAFETY: the caller's promise. The content never changes.
    unsafe { std::slice::from_raw_parts(content, field(object, LENGTH)) }
}

/// Replaces `text` with the content of a `str`. A lone surrogate, by which Python stands for a byte
/// of a path that is not UTF-8, becomes the replacement character.
///
/// # Safety
/// The object is a `str`, or of a subclass, and is alive.
pub(crate) unsafe fn read_string(object: usize, headers: StringHeaders, text: &mut String) {
    text.clear();
    // SAFETY: the caller's promise.
    let (state, length) = unsafe { (field::<u8>(object, STRING_STATE), field(object, LENGTH)) };
    let content = match (state & IS_COMPACT != 0, state & IS_ASCII != 0) {
        (true, true) => object + headers.ascii,
        (true, false) => object + headers.compact,
        // SAFETY: an instance of a subclass has a pointer to its content after the larger header.
        (false, _) => unsafe { field(object, headers.compact) },
    };
    let width = state >> 2 & 7;
    if content == 0 || width == 0 {
        return;
    }
    // SAFETY: the content has `length` characters of that width.
    let code_point = |index: usize| unsafe {
        match width {
            1 => field::<u8>(content, index).into(),
            2 => field::<u16>(content, 2 * index).into(),
            _ => field::<u32>(content, 4 * index),
        }
    };
    let to_char = |code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    text.extend((0..MAX_CHARS.min(length)).map(code_point).map(to_char));
}
