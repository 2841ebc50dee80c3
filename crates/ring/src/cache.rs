//! Gets words that have been read out of the consumer's cache.
//!
//! Otherwise the producer must take each line back from that core when it comes round again.
//! Between the dies of an EPYC that costs it twice as much as all the rest of an entry, and no
//! prefetch hides it. A line that nobody holds comes from memory, ahead of need.

use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const LINE_BYTES: usize = 64;

/// Asks once, as a virtual machine traps the question, and with no lock for a fork to inherit.
fn can_evict() -> bool {
    const UNKNOWN: u32 = u32::MAX;
    const CLFLUSHOPT: u32 = 1 << 23;
    static FEATURE: AtomicU32 = AtomicU32::new(UNKNOWN);
    if FEATURE.load(Relaxed) == UNKNOWN {
        FEATURE.store(__cpuid_count(7, 0).ebx & CLFLUSHOPT, Relaxed);
    }
    FEATURE.load(Relaxed) != 0
}

pub(crate) fn evict<T>(words: &[T]) {
    if !can_evict() {
        return;
    }
    let bytes = words.as_ptr_range();
    // The producer may still be writing to the last line, so that one waits for next time.
    for line in bytes.start.addr() / LINE_BYTES..bytes.end.addr() / LINE_BYTES {
        // SAFETY: the line holds part of `words`, and evicting it changes no value.
        unsafe {
            std::arch::asm!("clflushopt [{}]", in(reg) line * LINE_BYTES, options(readonly, nostack, preserves_flags))
        };
    }
}
