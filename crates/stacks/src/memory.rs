//! Reads memory that may not be mapped, without a fault.

use std::arch::asm;
use std::ops::Range;

const PAGE_BYTES: usize = 4096;
const WORD_BYTES: usize = size_of::<usize>();

/// Asks the kernel whether the word at an address can be read.
///
/// The call compares the word with zero, and then wakes and moves no waiter. Unlike
/// `process_vm_readv`, it is one that no sandbox refuses.
pub(crate) fn is_readable(address: usize) -> bool {
    let result: isize;
    // SAFETY: the call changes nothing, and leaves `errno` alone since libc does not make it.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") libc::SYS_futex as isize => result,
            in("rdi") address & !3,
            in("rsi") (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize,
            in("rdx") 0usize,
            in("r10") 0usize,
            in("r8") address & !3,
            in("r9") 0usize,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack, readonly),
        );
    }
    result == 0 || result == -libc::EAGAIN as isize
}

/// Copies bytes of a loaded object, if they can all be read.
pub(crate) fn copy(address: usize, length: usize) -> Option<Vec<u8>> {
    let pages = address / PAGE_BYTES..address.checked_add(length)?.div_ceil(PAGE_BYTES);
    let is_mapped = address != 0 && pages.into_iter().all(|page| is_readable(page * PAGE_BYTES));
    // SAFETY: each page has just been found readable.
    is_mapped.then(|| unsafe { bytes_at(&(address..address + length)) }.to_vec())
}

/// # Safety
/// The addresses can be read for as long as the result is used.
pub(crate) unsafe fn bytes_at<'a>(addresses: &Range<usize>) -> &'a [u8] {
    let start = std::ptr::with_exposed_provenance(addresses.start);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start, addresses.len()) }
}

/// Loads a word of a stack. Rust may not read other functions' frames, and the processor may.
///
/// # Safety
/// The word can be read.
#[inline(always)]
pub(crate) unsafe fn load(address: usize) -> usize {
    let word;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "mov {}, [{}]",
            lateout(reg) word,
            in(reg) address,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    word
}

/// Reads the stack above one stack pointer.
pub(crate) struct StackReader {
    /// The addresses from the stack pointer on that are known to be readable.
    pub(crate) known: Range<usize>,
    /// The last page beyond those that was found readable.
    other_page: usize,
    /// How often the kernel has been asked.
    pub(crate) probes: u32,
}

impl StackReader {
    /// Returns a reader that trusts the thread's `own` stack if the stack pointer is in it, and
    /// otherwise only the page that it points to.
    #[inline(always)]
    pub(crate) fn new(stack_pointer: usize, own: &Range<usize>) -> Self {
        let end_of_page = (stack_pointer | (PAGE_BYTES - 1)) + 1;
        let end = if own.contains(&stack_pointer) { own.end } else { end_of_page };
        Self { known: stack_pointer..end, other_page: usize::MAX, probes: 0 }
    }

    /// Returns a word, unless it is misaligned, below the stack pointer or unreadable.
    #[inline(never)]
    pub(crate) fn read(&mut self, address: usize) -> Option<usize> {
        if address < self.known.start || !address.is_multiple_of(WORD_BYTES) {
            return None;
        }
        let page = address / PAGE_BYTES;
        if address >= self.known.end && page != self.other_page {
            self.probes += 1;
            if !is_readable(address) {
                return None;
            } else if page * PAGE_BYTES == self.known.end {
                self.known.end += PAGE_BYTES;
            } else {
                self.other_page = page;
            }
        }
        // SAFETY: its page is known to be readable, and an aligned word lies in one page.
        Some(unsafe { load(address) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_page_and_a_hole_are_refused_and_what_lies_beyond_them_is_read() {
        let (access, flags) = (libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: only the new mapping is changed.
        let start = unsafe {
            let pages = libc::mmap(std::ptr::null_mut(), 4 * PAGE_BYTES, access, flags, -1, 0);
            libc::mprotect(pages.byte_add(2 * PAGE_BYTES), PAGE_BYTES, libc::PROT_NONE);
            pages.expose_provenance()
        };
        let mut reader = StackReader::new(start + 8, &(0..0));
        let words = [1, 3, 2, 1].map(|page| reader.read(start + page * PAGE_BYTES));
        assert_eq!((words, reader.probes), ([Some(0), Some(0), None, Some(0)], 3));
        assert_eq!([start, start + 9, usize::MAX - 7].map(|it| reader.read(it)), [None; 3]);
        assert_eq!((copy(start + PAGE_BYTES, PAGE_BYTES + 1), copy(8, 1)), (None, None));
    }
}
