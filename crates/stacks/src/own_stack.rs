//! Learns where a thread's own stack is, which stays mapped for as long as the thread runs.
//!
//! `pthread_getattr_np` would tell, but it takes a lock and calls `malloc`. The kernel's list of
//! mappings is slow to read, so a thread does without the answer until that has cost about as much.

use crate::maps::Maps;
use rocprof_record::Tid;
use std::arch::asm;
use std::ops::Range;

const PROBES_BEFORE_LOOKUP: u32 = 256;

/// Holds what is known of the stack of the thread that has a recording state.
#[derive(Default)]
pub(crate) struct OwnStack {
    /// The thread's ID and its thread pointer. A state passes to another thread when this one ends.
    owner: (Tid, usize),
    addresses: Range<usize>,
    probes: u32,
    /// How many lookups in a row have found the thread on a foreign stack.
    failures: u32,
}

#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the word that it points to.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(pure, nomem, nostack)) };
    pointer
}

impl OwnStack {
    /// Returns the addresses of the calling thread's stack, which are none until they are known.
    #[inline(always)]
    pub(crate) fn addresses(&mut self, tid: Tid) -> &Range<usize> {
        let owner = (tid, thread_pointer());
        if self.owner != owner {
            *self = Self { owner, ..Self::default() };
        }
        &self.addresses
    }

    /// Counts questions that the kernel was asked for lack of the answer, and in the end finds it.
    #[cold]
    pub(crate) fn count_probes(&mut self, probes: u32, stack_pointer: usize) {
        self.probes = self.probes.saturating_add(probes);
        if self.probes >> self.failures >= PROBES_BEFORE_LOOKUP {
            let found = rocprof_os::transparently(|| self.look_up(stack_pointer)).flatten();
            let is_new = found.as_ref().is_some_and(|found| *found != self.addresses);
            self.failures = if is_new { 0 } else { (self.failures + 1).min(u32::BITS - 1) };
            (self.addresses, self.probes) = (found.unwrap_or(self.addresses.clone()), 0);
        }
    }

    fn look_up(&self, stack_pointer: usize) -> Option<Range<usize>> {
        // The kernel puts its random bytes above the first thread's frames, and glibc puts the
        // thread pointer above those of any other.
        let top = if self.owner.0.0 == std::process::id() {
            // SAFETY: the call only reads the auxiliary vector.
            unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
        } else {
            self.owner.1
        };
        let mapping = Maps::read().iter().find(|it| it.addresses.contains(&top))?.addresses;
        Some(mapping.start..top & !7).filter(|stack| stack.contains(&stack_pointer))
    }
}
