//! Tells which of several communicators a kernel works for.
//!
//! A group launches a kernel for each of its communicators, in an order that differs between
//! releases, and perhaps all on one stream. But in every release a kernel's first argument begins
//! with the address of its communicator's state on the GPU, and the structure behind the
//! communicator's handle holds the same address. No header gives its offset. So we search for it
//! once, and only in a program that needs it.

use crate::functions::Pointer;
use crate::operation::Operation;
use rocprof_os::{copy_if_readable, transparently};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// The structure takes a few megabytes.
const MAX_OFFSET: usize = 16 << 20;
const PAGE_BYTES: usize = 4096;
/// A search fails for a kernel that has other arguments, and there may be many of those.
const MAX_SEARCHES: u32 = 8;

/// The offset of the address in the structure, or zero until it is known.
static OFFSET: AtomicUsize = AtomicUsize::new(0);
static SEARCHES: AtomicU32 = AtomicU32::new(0);

/// Returns the handle of the waiting operations for which a kernel with this first word works.
pub(crate) fn owner(operations: &[Operation], first_word: u64) -> Option<Pointer> {
    let waiting = || operations.iter().filter(|operation| operation.is_waiting);
    if OFFSET.load(Relaxed) == 0 {
        transparently(|| learn_offset(waiting().map(|it| it.handle).collect(), first_word));
    }
    let found = waiting().find(|operation| state_of(operation) == Some(first_word));
    found.map(|operation| operation.handle)
}

fn state_of(operation: &Operation) -> Option<u64> {
    let (known, offset) = (&operation.communicator.device_state, OFFSET.load(Relaxed));
    match known.load(Relaxed) {
        0 if offset == 0 => None,
        0 => {
            let mut word = [0; 8];
            transparently(|| copy_if_readable(operation.handle.wrapping_add(offset), &mut word));
            let state = u64::from_ne_bytes(word);
            // All unknown handles share one entry.
            if operation.args.communicator != 0 {
                known.store(state, Relaxed);
            }
            Some(state).filter(|&state| state != 0)
        }
        state => Some(state),
    }
}

#[cold]
fn learn_offset(mut handles: Vec<Pointer>, word: u64) {
    handles.sort_unstable();
    handles.dedup();
    if word != 0 && !handles.is_empty() && SEARCHES.load(Relaxed) < MAX_SEARCHES {
        SEARCHES.fetch_add(1, Relaxed);
        search(handles, word).inspect(|&offset| OFFSET.store(offset, Relaxed));
    }
}

/// Returns the lowest offset at which one of the structures has the word. They are read in step, a
/// page at a time, since whatever follows one structure may be another.
fn search(mut handles: Vec<Pointer>, word: u64) -> Option<usize> {
    let mut page = vec![0; PAGE_BYTES];
    for start in (0..MAX_OFFSET).step_by(PAGE_BYTES) {
        let mut found = None;
        handles.retain(|&handle| {
            let first = (handle & !(PAGE_BYTES - 1)).wrapping_add(start);
            let is_readable = copy_if_readable(first, &mut page);
            let addresses = (first..).step_by(8).zip(page.chunks_exact(8));
            let mut hits =
                addresses.filter(|&(_, bytes)| is_readable && bytes == word.to_ne_bytes());
            found = found.or(hits.find_map(|(address, _)| address.checked_sub(handle)));
            is_readable
        });
        if found.is_some() || handles.is_empty() {
            return found;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_word_in_its_own_structure_and_not_through_the_one_before() {
        const WORDS: usize = 5000;
        let mut memory = vec![0u64; 2 * WORDS];
        (memory[3000], memory[WORDS + 3000]) = (0xaaaa, 0xbbbb);
        let handles = [0, WORDS].map(|index| (&raw const memory[index]).expose_provenance());
        for word in [0xaaaa, 0xbbbb] {
            assert_eq!(search(handles.into(), word), Some(8 * 3000));
        }
        assert_eq!(search(vec![8, usize::MAX - (1 << 30)], 0xaaaa), None);
    }
}
