//! Our own memory, which the program's troubles with its own must not reach.
//!
//! It is glibc's, by the names that a program's allocator leaves alone. That allocator may serve one
//! thread only, be gone by the time that the trace closes, or hold its lock around a traced call.
//! And since Rust aborts when an allocation fails, a reserve stands in when glibc has nothing left.

use super::stderr::say_without_allocating;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Only addresses, until it is needed.
const RESERVE_BYTES: usize = 8 << 20;
const MALLOC_ALIGNMENT: usize = 16;

unsafe extern "C" {
    fn __libc_malloc(bytes: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, bytes: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, bytes: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

/// Blocks are taken from its start, and only the last can be given back.
struct Reserve<const BYTES: usize> {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: AtomicUsize,
}

// SAFETY: `used` gives each byte to one owner.
unsafe impl<const BYTES: usize> Sync for Reserve<BYTES> {}

impl<const BYTES: usize> Reserve<BYTES> {
    const fn new() -> Self {
        Self { bytes: UnsafeCell::new([0; BYTES]), used: AtomicUsize::new(0) }
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let start =
            |used: usize| (base.addr() + used).next_multiple_of(layout.align()) - base.addr();
        let end = |used| start(used).checked_add(layout.size()).filter(|&end| end <= BYTES);
        self.used.fetch_update(SeqCst, SeqCst, end).ok().map(|used| base.wrapping_add(start(used)))
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.bytes.get().addr())).filter(|&offset| offset < BYTES)
    }

    fn give_back(&self, offset: usize, bytes: usize) {
        let _ = self.used.compare_exchange(offset + bytes, offset, SeqCst, SeqCst);
    }
}

static RESERVE: Reserve<RESERVE_BYTES> = Reserve::new();

/// The library's global allocator.
pub struct Heap;

/// Whatever gathers memory must stop, to leave the rest of the reserve for the exit.
pub fn is_memory_exhausted() -> bool {
    RESERVE.used.load(SeqCst) > RESERVE_BYTES / 4
}

/// Once in a process.
pub fn warn_of_no_memory() {
    static SAID: AtomicBool = AtomicBool::new(false);
    if !SAID.swap(true, SeqCst) {
        say_without_allocating(
            "rocprof-rs: cannot get memory; records may be dropped and counted, \
             and a crash may lose the last 100 ms\n",
        );
    }
}

/// The word before the block leads back to what was allocated. `__libc_memalign` will not do: the
/// sanitizers replace it, and not `__libc_free`.
fn aligned(bytes: usize, alignment: usize) -> *mut c_void {
    // SAFETY: the block and that word are within what was allocated.
    unsafe {
        let whole = __libc_malloc(bytes + alignment);
        if whole.is_null() {
            return whole;
        }
        let block = whole.byte_add(alignment - whole.addr() % alignment);
        block.cast::<*mut c_void>().sub(1).write(whole);
        block
    }
}

#[cold]
fn from_reserve(layout: Layout) -> *mut u8 {
    RESERVE.take(layout).inspect(|_| warn_of_no_memory()).unwrap_or_default()
}

// SAFETY: each block has its layout's size and alignment, and goes back to where it came from.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the calls take plain numbers.
        let block = unsafe {
            match layout.align() {
                ..=MALLOC_ALIGNMENT => __libc_malloc(layout.size().max(layout.align())),
                alignment => aligned(layout.size(), alignment),
            }
        };
        if block.is_null() { from_reserve(layout) } else { block.cast() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a block that is not null has that many bytes.
        unsafe {
            if layout.align() <= MALLOC_ALIGNMENT
                && let block = __libc_calloc(1, layout.size().max(layout.align()))
                && !block.is_null()
            {
                return block.cast();
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match RESERVE.offset_of(block) {
            Some(offset) => RESERVE.give_back(offset, layout.size()),
            // SAFETY: it is glibc's.
            None if layout.align() <= MALLOC_ALIGNMENT => unsafe { __libc_free(block.cast()) },
            // SAFETY: it is from `aligned`.
            None => unsafe { __libc_free(block.cast::<*mut c_void>().sub(1).read()) },
        }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promises about `old` and `bytes`. A failure leaves `old` as it was.
        unsafe {
            if layout.align() <= MALLOC_ALIGNMENT
                && RESERVE.offset_of(old).is_none()
                && let new = __libc_realloc(old.cast(), bytes.max(layout.align()))
                && !new.is_null()
            {
                return new.cast();
            }
            let new = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, layout.size().min(bytes));
                self.dealloc(old, layout);
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_alignment_and_its_content_as_it_grows() {
        for alignment in [1, 16, 32, 4096] {
            let layout = |bytes| Layout::from_size_align(bytes, alignment).unwrap();
            // SAFETY: each block is used within its size, and freed once.
            unsafe {
                let small = Heap.alloc_zeroed(layout(2));
                small.write(7);
                let large = Heap.realloc(small, layout(2), 100_000);
                assert_eq!((large.addr() % alignment, large.cast::<[u8; 2]>().read()), (0, [7, 0]));
                Heap.dealloc(large, layout(100_000));
            }
        }
    }

    #[test]
    fn the_reserve_gives_aligned_blocks_that_do_not_overlap_until_it_is_used_up() {
        let reserve = Reserve::<1024>::new();
        let take = |bytes, align| reserve.take(Layout::from_size_align(bytes, align).unwrap());
        let (first, second) = (take(3, 1).unwrap(), take(500, 128).unwrap());
        assert!(second.addr() % 128 == 0 && second.addr() >= first.addr() + 3);
        assert_eq!(take(600, 1), None);
        reserve.give_back(reserve.offset_of(second).unwrap(), 500);
        assert_eq!(take(600, 1), Some(second));
        assert_eq!(reserve.offset_of(first.wrapping_add(1024)), None);
    }
}
