//! Which texts a thread's ring has carried. Both tables are fixed, and both go by content.

use super::Output;
use crate::TEXT_LIFETIME;
use rocprof_record::definition::Text;
use rocprof_record::{TextId, TextRole};
use std::ffi::c_char;

const KNOWN_BITS: u32 = 10;
const RECENT_BITS: u32 = 7;

/// It starts as all zeros.
pub(super) struct Texts {
    /// Comparing with a copy is cheaper than measuring and hashing. The text's address only
    /// suggests which copy.
    recent: [Recent; 1 << RECENT_BITS],
    known: [TextId; 1 << KNOWN_BITS],
    /// How many texts the ring has carried since the tables were last emptied.
    carried: usize,
}

#[derive(Clone, Copy)]
#[repr(C, align(128))]
struct Recent {
    /// A C string.
    copy: [u8; 120],
    id: TextId,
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
            output.emit_text(text).then(|| self.known[index] = text.id)?;
            self.carried += 1;
        }
        Some(text.id)
    }

    /// So that a trace of only the last records need not keep every text that there ever was.
    #[cold]
    fn forget(&mut self) {
        self.recent.iter_mut().for_each(|recent| recent.id = TextId::NONE);
        self.known.fill(TextId::NONE);
        self.carried = 0;
    }

    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub(super) unsafe fn intern_message(
        &mut self,
        message: *const c_char,
        output: &mut Output,
    ) -> Option<TextId> {
        let index =
            ((message.addr() as u32).wrapping_mul(0x9e37_79b1) >> (32 - RECENT_BITS)) as usize;
        let recent = &self.recent[index];
        // SAFETY: both are C strings.
        unsafe {
            if libc::strcmp(message, recent.copy.as_ptr().cast()) == 0 && recent.id != TextId::NONE
            {
                return Some(recent.id);
            }
            self.learn(message, index, output)
        }
    }

    #[inline(never)]
    unsafe fn learn(
        &mut self,
        message: *const c_char,
        index: usize,
        output: &mut Output,
    ) -> Option<TextId> {
        // SAFETY: the caller's promise. One byte past what is kept tells that there is more.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                message.cast(),
                libc::strnlen(message, TextRole::Message.max_bytes() + 1),
            )
        };
        let id = self.intern(bytes, TextRole::Message, output)?;
        let recent = &mut self.recent[index];
        if let Some((terminator, copy)) =
            recent.copy.get_mut(..=bytes.len()).and_then(<[u8]>::split_last_mut)
        {
            copy.copy_from_slice(bytes);
            (*terminator, recent.id) = (0, id);
        }
        Some(id)
    }
}
