//! The library's own allocator, which maps its pages itself and takes no lock.
//!
//! No `malloc` will do. The program's may serve one thread only, be gone when the trace closes, or
//! be locked by the code that a signal interrupted or by a thread that a fork left behind. tcmalloc
//! and mimalloc replace even `__libc_malloc`, and glibc's reserves 64 MiB of addresses for each
//! thread that calls it.
//!
//! A small block has a size that is a power of two, and is kept for reuse when it is freed. A large
//! one is a mapping of its own. Rust aborts when an allocation fails, so a reserve is used when
//! nothing can be mapped. The reserve must cover what the end of the trace needs, which grows with
//! the heap. So a heap that outgrows the small reserve maps a large one, and if it cannot, memory
//! counts as exhausted while the small one is still enough.

use crate::atomic_stack::AtomicStack;
use crate::stderr::print_without_allocating;
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{NonNull, null_mut, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};

const SMALL_RESERVE_BYTES: usize = 2 << 20;
const LARGE_RESERVE_BYTES: usize = 16 << 20;
/// The small reserve is enough for a heap of this size.
const SMALL_HEAP_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 4096;
const SMALLEST: usize = 16;
const LARGEST_SMALL: usize = 32 << 10;
/// A small block is aligned to its size, up to this.
const SMALL_ALIGNMENT: usize = 128;
/// Small blocks are cut from mappings of this size.
const CHUNK_BYTES: usize = 128 << 10;
const ADDRESS_BITS: u32 = 47;

/// The free small blocks, by the logarithm of their size.
static FREE: [AtomicStack; LARGEST_SMALL.ilog2() as usize + 1] = [const { AtomicStack::new() }; _];
/// The unused end of the newest chunk: its address, and above that its size in smallest blocks.
static UNUSED: AtomicUsize = AtomicUsize::new(0);
/// The bytes that the heap has mapped, without the reserves.
static MAPPED: AtomicUsize = AtomicUsize::new(0);
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);
static mut SMALL_RESERVE_MEMORY: [u8; SMALL_RESERVE_BYTES] = [0; _];
static RESERVES: [Reserve; 2] = [
    Reserve::new((&raw mut SMALL_RESERVE_MEMORY).cast(), SMALL_RESERVE_BYTES),
    Reserve::new(null_mut(), LARGE_RESERVE_BYTES),
];

/// Memory that is set aside. Blocks are taken from its start, and only the last can be given back.
struct Reserve {
    /// The start of the memory, or null until it has been mapped.
    base: AtomicPtr<u8>,
    bytes: usize,
    used: AtomicUsize,
}

impl Reserve {
    const fn new(base: *mut u8, bytes: usize) -> Self {
        Self { base: AtomicPtr::new(base), bytes, used: AtomicUsize::new(0) }
    }

    fn take(&self, bytes: usize, alignment: usize) -> Option<*mut u8> {
        let base = NonNull::new(self.base.load(SeqCst))?.as_ptr();
        let start = |used: usize| (base.addr() + used).next_multiple_of(alignment) - base.addr();
        let end = |used| start(used).checked_add(bytes).filter(|&end| end <= self.bytes);
        self.used.fetch_update(SeqCst, SeqCst, end).ok().map(|used| base.wrapping_add(start(used)))
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        let base = NonNull::new(self.base.load(SeqCst))?.addr().get();
        Some(block.addr().wrapping_sub(base)).filter(|&offset| offset < self.bytes)
    }

    fn give_back(&self, offset: usize, bytes: usize) {
        let _ = self.used.compare_exchange(offset + bytes, offset, SeqCst, SeqCst);
    }
}

/// Returns the reserve that a block is in, and where.
fn in_reserve(block: *mut u8) -> Option<(&'static Reserve, usize)> {
    RESERVES.iter().find_map(|reserve| Some((reserve, reserve.offset_of(block)?)))
}

/// The library's global allocator. It serves alignments up to a page.
pub struct Heap;

/// Returns whether whatever accumulates memory must stop, to leave the rest of the reserve for the
/// exit.
pub fn is_memory_exhausted() -> bool {
    IS_EXHAUSTED.load(SeqCst)
}

/// Warns that there is no memory, once in a process. It allocates nothing.
pub fn warn_of_no_memory() {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, SeqCst) {
        print_without_allocating(
            "rocprof-rs: cannot get memory; records may be dropped and counted, \
             and a crash may lose the last 100 ms\n",
        );
    }
}

/// Returns the size of the small block that serves a layout, or `None` if it needs a mapping.
fn small_size(layout: Layout) -> Option<usize> {
    (layout.size() <= LARGEST_SMALL && layout.align() <= SMALL_ALIGNMENT)
        .then(|| layout.size().max(layout.align()).max(SMALLEST).next_power_of_two())
}

fn map_pages(bytes: usize) -> Option<*mut u8> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping overlaps nothing.
    let pages = unsafe { libc::mmap(null_mut(), bytes, access, flags, -1, 0) };
    (pages != libc::MAP_FAILED).then(|| pages.cast())
}

fn map(bytes: usize) -> Option<*mut u8> {
    let pages = map_pages(bytes)?;
    note_growth(bytes);
    Some(pages)
}

fn note_growth(bytes: usize) {
    static HAS_OUTGROWN: AtomicBool = AtomicBool::new(false);
    if MAPPED.fetch_add(bytes, SeqCst) + bytes > SMALL_HEAP_BYTES
        && !HAS_OUTGROWN.swap(true, SeqCst)
    {
        match map_pages(LARGE_RESERVE_BYTES) {
            Some(pages) => RESERVES[1].base.store(pages, SeqCst),
            None => note_exhaustion(),
        }
    }
}

fn note_exhaustion() {
    IS_EXHAUSTED.store(true, SeqCst);
    warn_of_no_memory();
}

#[cold]
fn from_reserve(bytes: usize, alignment: usize) -> Option<*mut u8> {
    let block = RESERVES.iter().rev().find_map(|reserve| reserve.take(bytes, alignment))?;
    warn_of_no_memory();
    if RESERVES.iter().any(|reserve| reserve.used.load(SeqCst) > reserve.bytes / 8) {
        note_exhaustion();
    }
    Some(block)
}

/// Cuts a small block that has never been used.
fn cut(bytes: usize) -> Option<*mut u8> {
    let alignment = bytes.min(SMALL_ALIGNMENT);
    let pack = |start: usize, end: usize| start | ((end - start) / SMALLEST) << ADDRESS_BITS;
    let start_in = |unused: usize| (unused % (1 << ADDRESS_BITS)).next_multiple_of(alignment);
    let rest = |unused: usize| {
        let end = unused % (1 << ADDRESS_BITS) + (unused >> ADDRESS_BITS) * SMALLEST;
        Some(start_in(unused) + bytes).filter(|&next| next <= end).map(|next| pack(next, end))
    };
    if let Ok(unused) = UNUSED.fetch_update(SeqCst, SeqCst, rest) {
        return Some(with_exposed_provenance_mut(start_in(unused)));
    }
    let Some(chunk) = map(CHUNK_BYTES) else { return from_reserve(bytes, alignment) };
    let start = chunk.expose_provenance();
    valgrind::request(valgrind::NO_ACCESS, [start, CHUNK_BYTES, 0]);
    // Of two threads that map at once, one leaves most of its chunk untouched.
    UNUSED.store(pack(start + bytes, start + CHUNK_BYTES), SeqCst);
    Some(chunk)
}

fn small_block(bytes: usize, layout: Layout) -> Option<*mut u8> {
    let reused = FREE[bytes.ilog2() as usize].pop().map(|block| block.as_ptr().cast());
    let block = reused.or_else(|| cut(bytes))?;
    valgrind::request(valgrind::ALLOCATED, [block.addr(), layout.size().max(8), 0]);
    Some(block)
}

// SAFETY: each block has its layout's size and alignment, and goes back to where it came from.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = match small_size(layout) {
            Some(bytes) => small_block(bytes, layout),
            None if layout.align() > PAGE_BYTES => None,
            None => map(layout.size()).or_else(|| from_reserve(layout.size(), layout.align())),
        };
        block.unwrap_or_default()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a block that is not null has that many bytes.
        unsafe {
            let block = self.alloc(layout);
            let is_new_mapping = small_size(layout).is_none() && in_reserve(block).is_none();
            if !block.is_null() && !is_new_mapping {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match (small_size(layout), in_reserve(block)) {
            (Some(bytes), _) => {
                valgrind::request(valgrind::FREED, [block.addr(), 0, 0]);
                valgrind::request(valgrind::DEFINED, [block.addr(), 8, 0]);
                // SAFETY: it is a small block, and neither a chunk nor the reserve is ever unmapped.
                unsafe { FREE[bytes.ilog2() as usize].push(NonNull::new_unchecked(block).cast()) };
            }
            (None, Some((reserve, offset))) => reserve.give_back(offset, layout.size()),
            (None, None) => {
                MAPPED.fetch_sub(layout.size(), SeqCst);
                // SAFETY: it is a mapping of that size.
                unsafe { libc::munmap(block.cast(), layout.size()) };
            }
        }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promises about `old` and `bytes`. A failure leaves `old` as it was.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(bytes, layout.align());
            if small_size(layout).or(small_size(new_layout)).is_none()
                && in_reserve(old).is_none()
                && let new = libc::mremap(old.cast(), layout.size(), bytes, libc::MREMAP_MAYMOVE)
                && new != libc::MAP_FAILED
            {
                MAPPED.fetch_sub(layout.size(), SeqCst);
                note_growth(bytes);
                return new.cast();
            }
            let new = self.alloc(new_layout);
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, layout.size().min(bytes));
                self.dealloc(old, layout);
            }
            new
        }
    }
}

/// Tells memcheck where our blocks begin and end, so that it can check them as it does `malloc`'s.
mod valgrind {
    pub(super) const ALLOCATED: usize = 0x1301;
    pub(super) const FREED: usize = 0x1302;
    pub(super) const NO_ACCESS: usize = 0x4d43_0000;
    pub(super) const DEFINED: usize = 0x4d43_0002;

    pub(super) fn request(code: usize, [a, b, c]: [usize; 3]) {
        let request = [code, a, b, c, 0, 0];
        // SAFETY: the rotations add up to two full turns, so a processor changes nothing.
        unsafe {
            std::arch::asm!(
                "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
                in("rax") &request,
                inout("rdx") 0usize => _,
                options(nostack),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_alignment_and_its_content_as_it_grows_and_shrinks() {
        for alignment in [1, 16, 32, 128, 256, 4096] {
            let layout = |bytes| Layout::from_size_align(bytes, alignment).unwrap();
            // SAFETY: each block is used within its size, and freed once.
            unsafe {
                let (mut block, mut size) = (Heap.alloc_zeroed(layout(2)), 2);
                block.write(7);
                for bytes in [100, LARGEST_SMALL, LARGEST_SMALL + 1, 1_000_000, 2] {
                    block = Heap.realloc(block, layout(std::mem::replace(&mut size, bytes)), bytes);
                    assert_eq!((block.addr() % alignment, *block.cast::<[u8; 2]>()), (0, [7, 0]));
                }
                Heap.dealloc(block, layout(size));
            }
        }
    }

    #[test]
    fn threads_that_allocate_and_free_at_once_never_share_a_block() {
        let churn = |mark: u8| {
            let mut held = std::collections::VecDeque::new();
            for round in 0..200_000usize {
                let layout = Layout::array::<u8>(1 + round * 7919 % 300).unwrap();
                // SAFETY: each block is used within its size, and freed once.
                unsafe {
                    held.push_back((Heap.alloc(layout), layout));
                    held[held.len() - 1].0.write_bytes(mark, layout.size());
                    if held.len() > 50 {
                        let (block, layout) = held.pop_front().unwrap();
                        assert_eq!([*block, *block.add(layout.size() - 1)], [mark; 2]);
                        Heap.dealloc(block, layout);
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            for mark in 1..=4 {
                scope.spawn(move || churn(mark));
            }
        });
    }

    #[test]
    fn the_reserve_gives_aligned_blocks_that_do_not_overlap_until_it_is_used_up() {
        let mut memory = [0; 1024];
        let reserve = Reserve::new(memory.as_mut_ptr(), memory.len());
        let (first, second) = (reserve.take(3, 1).unwrap(), reserve.take(500, 128).unwrap());
        assert!(second.addr() % 128 == 0 && second.addr() >= first.addr() + 3);
        assert_eq!(reserve.take(600, 1), None);
        reserve.give_back(reserve.offset_of(second).unwrap(), 500);
        assert_eq!(reserve.take(600, 1), Some(second));
        assert_eq!(reserve.offset_of(first.wrapping_add(1024)), None);
    }
}
