//! Remembers which texts a thread's ring has carried, so that a record needs only a text's ID.
//!
//! Both tables have a fixed size. Both compare content, since a program may reuse an address for
//! another text.

use super::{Output, Thread};
use crate::sink::TEXT_LIFETIME;
use rocprof_record::definition::Text;
use rocprof_record::{TextId, TextRole};
use std::arch::asm;
use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
use std::ffi::c_char;

const KNOWN_BITS: u32 = 10;
const RECENT_BITS: u32 = 7;
const BLOCKS: usize = 6;
const BLOCK_BYTES: usize = size_of::<__m128i>();

/// Holds the two tables. It starts as all zeros.
pub(super) struct Texts {
    /// Copies of recent messages. Comparing with a copy is cheaper than measuring and hashing. A
    /// message's address only suggests which copy.
    recent: [Recent; 1 << RECENT_BITS],
    /// The IDs of texts that the ring has carried, by hash.
    known: [TextId; 1 << KNOWN_BITS],
    /// How many texts the ring has carried since the tables were last emptied.
    carried: usize,
    /// The table of the stacks that the ring has carried, which a later crate makes and owns.
    stack_cache: *mut (),
}

impl Thread {
    /// Returns the pointer from [`Thread::set_stack_cache`], or null.
    #[inline(always)]
    pub fn stack_cache(&self) -> *mut () {
        self.texts.stack_cache
    }

    /// Keeps a pointer for the code that finds call stacks. It stays with this ring, so it passes to
    /// another thread when this one ends, and a forked child does not inherit it.
    pub fn set_stack_cache(&mut self, cache: *mut ()) {
        self.texts.stack_cache = cache;
    }

    /// Stores a text, for a caller that itself remembers having done so. Returns false if the ring
    /// is full.
    pub fn store_text(&mut self, text: Text) -> bool {
        self.output.emit_text(text)
    }
}

/// Holds a C string in the aligned blocks that it lay in. Reading such a block never crosses a
/// page.
#[repr(C, align(128))]
struct Recent {
    blocks: [__m128i; BLOCKS],
    /// Which bytes of each block are the text's, its terminator among them.
    masks: [u16; BLOCKS],
    address: usize,
    id: TextId,
}

impl Recent {
    /// Returns whether `message` is this text, at the same address.
    ///
    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    unsafe fn is(&self, message: *const c_char) -> bool {
        if self.address != message.addr() {
            return false;
        }
        let first = message.map_addr(|address| address & !(BLOCK_BYTES - 1)).cast::<__m128i>();
        for (index, (&copy, &mask)) in self.blocks.iter().zip(&self.masks).enumerate() {
            if index > 0 && mask == 0 {
                break;
            }
            // SAFETY: the message has had no terminator so far, so the block has a byte of it. Rust
            // may not read the bytes around it, and the processor may.
            let equal = unsafe {
                let block;
                asm!(
                    "movdqa {}, [{}]",
                    out(xmm_reg) block,
                    in(reg) first.wrapping_add(index),
                    options(pure, readonly, nostack, preserves_flags),
                );
                _mm_movemask_epi8(_mm_cmpeq_epi8(block, copy)) as u16
            };
            if !equal & mask != 0 {
                return false;
            }
        }
        true
    }

    /// Keeps a copy of `text`, unless it is too long.
    fn set(&mut self, text: &[u8], id: TextId) {
        let start = text.as_ptr().addr() % BLOCK_BYTES;
        let mut bytes = [0; BLOCKS * BLOCK_BYTES];
        if start + text.len() < bytes.len() {
            bytes[start..][..text.len()].copy_from_slice(text);
            let mask = ((2u128 << text.len()) - 1) << start;
            self.masks = std::array::from_fn(|index| (mask >> (BLOCK_BYTES * index)) as u16);
            // SAFETY: any bytes are blocks.
            self.blocks = unsafe { std::mem::transmute::<[u8; _], [__m128i; BLOCKS]>(bytes) };
            (self.address, self.id) = (text.as_ptr().addr(), id);
        }
    }
}

#[inline(always)]
fn index_of(message: *const c_char) -> usize {
    ((message.addr() as u32).wrapping_mul(0x9e37_79b1) >> (32 - RECENT_BITS)) as usize
}

impl Texts {
    pub(super) fn intern(
        &mut self,
        bytes: &[u8],
        role: TextRole,
        output: &mut Output,
    ) -> Option<TextId> {
        let text = Text::new(bytes, role);
        let index = (text.id.0 >> (64 - KNOWN_BITS)) as usize;
        if self.known[index] != text.id {
            if self.carried == TEXT_LIFETIME {
                self.forget();
            }
            if !output.emit_text(text) {
                return None;
            }
            self.known[index] = text.id;
            self.carried += 1;
        }
        Some(text.id)
    }

    /// Empties the tables, so that a trace of only the last records need not keep every text that
    /// there ever was.
    #[cold]
    fn forget(&mut self) {
        for recent in &mut self.recent {
            recent.address = 0;
        }
        self.known.fill(TextId::NONE);
        self.carried = 0;
    }

    /// Returns the ID of a message that is in the table of recent ones.
    ///
    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub(super) unsafe fn find_recent(&self, message: *const c_char) -> Option<TextId> {
        let recent = &self.recent[index_of(message)];
        // SAFETY: the caller's promise.
        unsafe { recent.is(message) }.then_some(recent.id)
    }

    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub(super) unsafe fn intern_message(
        &mut self,
        message: *const c_char,
        output: &mut Output,
    ) -> Option<TextId> {
        // SAFETY: the caller's promise.
        unsafe { self.find_recent(message).or_else(|| self.learn(message, output)) }
    }

    #[inline(never)]
    unsafe fn learn(&mut self, message: *const c_char, output: &mut Output) -> Option<TextId> {
        // SAFETY: the caller's promise. One byte past what is kept tells that there is more.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                message.cast(),
                libc::strnlen(message, TextRole::Message.max_bytes() + 1),
            )
        };
        let id = self.intern(bytes, TextRole::Message, output)?;
        self.recent[index_of(message)].set(bytes, id);
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_recalled_at_any_alignment_until_a_byte_of_it_changes() {
        #[repr(align(16))]
        struct Buffer([u8; 128]);

        for (start, length) in (0..16).flat_map(|start| (0..100).map(move |it| (start, it))) {
            let buffer = &mut Buffer([b'x'; _]).0;
            buffer[start + length] = 0;
            // SAFETY: it is plain data.
            let mut recent: Recent = unsafe { std::mem::zeroed() };
            recent.set(&buffer[start..][..length], TextId(1));
            let fits = start + length < BLOCKS * BLOCK_BYTES;
            for changed in 0..127 {
                let mut is_found = |flip: u8| {
                    (buffer[changed], buffer[127]) = (buffer[changed] ^ flip, 0);
                    // SAFETY: the buffer ends with a terminator.
                    unsafe { recent.is(buffer[start..].as_ptr().cast()) }
                };
                let is_outside = !(start..=start + length).contains(&changed);
                assert_eq!([is_found(1), is_found(1)], [fits && is_outside, fits]);
            }
        }
    }
}
