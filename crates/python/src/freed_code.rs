//! Notices when a code object that has been in a stack is freed.
//!
//! A stack's key is made of addresses in code objects. Python's allocator gives a freed address to
//! the very next object of that size, so code that is compiled, freed and compiled again has the
//! same addresses, and so have its name and its line table. We therefore put a function of ours
//! before the code type's `tp_dealloc`. When code that we have read is freed, it begins a new
//! *epoch*, and the epoch is part of every key.

use crate::layout::TYPE_DEALLOC;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const FILTER_BITS: u32 = 12;

/// A Bloom filter of the code objects that have been read in this epoch. A false hit only begins an
/// epoch for nothing.
static READ: [AtomicU64; 1 << FILTER_BITS] = [const { AtomicU64::new(0) }; _];
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// The code type's own `tp_dealloc`.
static DEALLOCATE: AtomicUsize = AtomicUsize::new(0);

type Deallocate = unsafe extern "C-unwind" fn(usize);

#[inline(always)]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(SeqCst)
}

/// Returns the word of the filter that stands for a code object, and its bits in that word.
fn place_of(code: usize) -> (&'static AtomicU64, u64) {
    let hash = (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bit = |shift: u32| 1 << (hash >> shift & 63);
    (&READ[(hash >> (64 - FILTER_BITS)) as usize], bit(46) | bit(40) | bit(34))
}

/// Makes the freeing of this code object end the epoch.
pub(crate) fn watch(code: usize) {
    let (word, bits) = place_of(code);
    if word.load(SeqCst) & bits != bits {
        word.fetch_or(bits, SeqCst);
    }
}

/// Puts our function in the code type, unless it is there already.
///
/// # Safety
/// `code_type` is the address of `PyCode_Type`, which stays loaded.
pub(crate) unsafe fn hook(code_type: usize) {
    let slot = std::ptr::with_exposed_provenance_mut(code_type + TYPE_DEALLOC);
    // SAFETY: the type is in writable memory, and other threads only read this word of it.
    let slot = unsafe { AtomicUsize::from_ptr(slot) };
    let _ = DEALLOCATE.compare_exchange(0, slot.load(SeqCst), SeqCst, SeqCst);
    let ours = deallocate as Deallocate as usize;
    let _ = slot.compare_exchange(DEALLOCATE.load(SeqCst), ours, SeqCst, SeqCst);
}

unsafe extern "C-unwind" fn deallocate(code: usize) {
    let (word, bits) = place_of(code);
    if word.load(SeqCst) & bits == bits {
        // The filter is emptied first, so that it keeps all that is read in the new epoch.
        READ.iter().for_each(|word| word.store(0, Relaxed));
        EPOCH.fetch_add(1, SeqCst);
    }
    // SAFETY: it is the function that ours replaced, and gets the same argument.
    unsafe { std::mem::transmute::<usize, Deallocate>(DEALLOCATE.load(SeqCst))(code) }
}
