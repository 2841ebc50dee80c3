//! One thread's external correlation IDs: a stack for each context.
//!
//! The stacks take no lock, so a signal handler may use them in the middle of a push, and any thread
//! may read the main thread's.

use crate::exact_set::CONTEXT_INDICES;
use rocprof_os::{AtomicStack, Link};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static SPARE_ENTRIES: AtomicStack = AtomicStack::new();

/// Holds one pushed ID. It is never freed, as a thread may still be reading one that has been
/// popped.
#[derive(Default)]
#[repr(C, align(16))]
struct Entry {
    link: Link,
    id: AtomicU64,
}

impl Entry {
    fn at(link: NonNull<Link>) -> &'static Self {
        // SAFETY: the stacks of this module hold only entries.
        unsafe { link.cast().as_ref() }
    }
}

pub(crate) struct ExternalIds([AtomicStack; CONTEXT_INDICES]);

impl Default for ExternalIds {
    fn default() -> Self {
        Self([const { AtomicStack::new() }; _])
    }
}

impl ExternalIds {
    pub(crate) fn push(&self, context: usize, id: u64) {
        let entry = SPARE_ENTRIES.pop().map_or_else(|| &*Box::leak(Box::default()), Entry::at);
        entry.id.store(id, Relaxed);
        // SAFETY: the entry is on no stack, is aligned, and is never freed.
        unsafe { self.0[context].push(NonNull::from(entry).cast()) };
    }

    pub(crate) fn pop(&self, context: usize) -> Option<u64> {
        let link = self.0[context].pop()?;
        let id = Entry::at(link).id.load(Relaxed);
        // SAFETY: as in `push`.
        unsafe { SPARE_ENTRIES.push(link) };
        Some(id)
    }

    #[inline(always)]
    pub(super) fn top(&self, context: usize) -> Option<u64> {
        self.0[context].peek(|link| Entry::at(link).id.load(Relaxed))
    }

    pub(super) fn clear(&self) {
        for context in 0..CONTEXT_INDICES {
            while self.pop(context).is_some() {}
        }
    }
}
