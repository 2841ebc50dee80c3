//! Moves cache lines between the two sides.
//!
//! The consumer evicts what it has read, or the producer would have to take each line back from it.
//! Between the dies of an EPYC that costs it twice as much as all the rest of an entry, and no
//! prefetch hides it. A line that nobody holds comes from memory, ahead of need.

use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const LINE_BYTES: usize = 64;

/// Starts fetching a line that is soon to be written. A store that misses costs little by itself,
/// but the next atomic instruction waits for it.
#[inline(always)]
pub fn prepare_to_write<T>(address: *const T) {
    prepare_to_write_ahead::<0, T>(address);
}

/// Starts fetching each cache line of a value that begins on one.
#[inline(always)]
pub fn prepare_to_write_all<T>(value: &T) {
    let start = std::ptr::from_ref(value);
    for line in 0..size_of::<T>().div_ceil(LINE_BYTES) {
        prepare_to_write(start.wrapping_byte_add(line * LINE_BYTES));
    }
}

#[inline(always)]
pub(crate) fn prepare_to_write_ahead<const BYTES: usize, T>(address: *const T) {
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{} + {}]", in(reg) address, const BYTES, options(readonly, nostack, preserves_flags))
    };
}

/// Returns whether the processor has `clflushopt`. It asks once, as a virtual machine traps
/// `cpuid`, and with no lock for a fork to inherit.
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
