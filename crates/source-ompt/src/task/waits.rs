//! The words of the `taskwait depend`s in progress on this thread. libomp has one `ompt_data_t` for
//! them all, and aborts if it is not zero when one begins inside another.

use super::address;
use crate::abi::Data;
use rocprof_os::fast_local;
use std::cell::Cell;

pub(super) struct Waits {
    data_address: Cell<u64>,
    depth: Cell<usize>,
    /// Only the innermost are kept.
    words: [Cell<u64>; 4],
}

fast_local!(fn own_waits() -> &Waits);

#[inline(always)]
pub(super) fn waits() -> &'static Waits {
    own_waits()
}

impl Waits {
    fn innermost(&self) -> &Cell<u64> {
        &self.words[self.depth.get() % self.words.len()]
    }

    #[cold]
    pub(super) fn begin(&self, task: Option<&Data>, word: u64) {
        self.data_address.set(address(task));
        self.depth.update(|depth| depth.wrapping_add(1));
        self.innermost().set(word);
    }

    pub(super) fn end(&self) {
        self.innermost().set(0);
        self.depth.update(|depth| depth.wrapping_sub(1));
    }

    pub(super) fn word_of(&self, task: Option<&Data>) -> u64 {
        if address(task) == self.data_address.get() { self.innermost().get() } else { 0 }
    }
}
