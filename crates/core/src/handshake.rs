//! The two atomic sets that let a client end while other threads may be calling it.
//!
//! A thread first publishes the contexts whose code it is about to run, and then checks whether
//! they are open. A client first closes its contexts, and then checks which threads may be running
//! their code. At least one of the two sees the other's store, so no callback follows a finalizer,
//! and a callback takes no lock.

use rocprof_record::ContextSet;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, Ordering};

/// Abstracts an `AtomicU32`, so that the tests can use loom's.
pub(crate) trait AtomicBits {
    fn load(&self, order: Ordering) -> u32;
    fn store(&self, value: u32, order: Ordering);
    fn and(&self, mask: u32, order: Ordering);
}

impl AtomicBits for AtomicU32 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u32 {
        AtomicU32::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u32, order: Ordering) {
        AtomicU32::store(self, value, order);
    }

    fn and(&self, mask: u32, order: Ordering) {
        self.fetch_and(mask, order);
    }
}

/// Holds the contexts whose code one thread may be running.
#[derive(Default)]
pub(crate) struct InCallback<W = AtomicU32>(W);

/// Holds the contexts that may still be called.
pub(crate) struct OpenContexts<W = AtomicU32>(W);

impl<W: AtomicBits> InCallback<W> {
    /// Adds `contexts`, and returns the former set for [`InCallback::leave`].
    #[inline(always)]
    pub(crate) fn enter(&self, contexts: ContextSet) -> ContextSet {
        let outer = ContextSet(self.0.load(Relaxed));
        self.0.store((outer | contexts).0, SeqCst);
        outer
    }

    #[inline(always)]
    pub(crate) fn leave(&self, outer: ContextSet) {
        self.0.store(outer.0, Release);
    }

    /// Returns whether the thread may be running any of `contexts`. Other threads call it.
    pub(crate) fn is_in(&self, contexts: ContextSet) -> bool {
        contexts.intersects(ContextSet(self.0.load(SeqCst)))
    }
}

impl OpenContexts {
    pub(crate) const fn new(get: ContextSet) -> Self {
        Self(AtomicU32::new(get.0))
    }
}

impl<W: AtomicBits> OpenContexts<W> {
    #[inline(always)]
    pub(crate) fn get(&self) -> ContextSet {
        ContextSet(self.0.load(SeqCst))
    }

    pub(crate) fn close(&self, contexts: ContextSet) {
        self.0.and(!contexts.0, SeqCst);
    }
}

#[cfg(test)]
mod model {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::{AtomicU32, fence};

    /// Adds a fence after a `SeqCst` access. loom models such an access as a weaker one, but a
    /// `SeqCst` fence faithfully.
    fn order_after(order: Ordering) {
        if order == SeqCst {
            fence(SeqCst);
        }
    }

    impl AtomicBits for AtomicU32 {
        fn load(&self, order: Ordering) -> u32 {
            AtomicU32::load(self, order)
        }

        fn store(&self, value: u32, order: Ordering) {
            AtomicU32::store(self, value, order);
            order_after(order);
        }

        fn and(&self, mask: u32, order: Ordering) {
            self.fetch_and(mask, order);
            order_after(order);
        }
    }

    const ENDING: ContextSet = ContextSet::only(0);
    const OTHER: ContextSet = ContextSet::only(1);

    struct Model {
        open_contexts: OpenContexts<AtomicU32>,
        thread: InCallback<AtomicU32>,
        /// Stands for the client's data. loom fails a use that is not ordered with the finalizer's.
        is_finalized: UnsafeCell<bool>,
    }

    impl Model {
        /// Runs a callback that makes a traced call, for which the other client has a callback.
        fn call(&self) {
            let outer = self.thread.enter(ENDING);
            if self.open_contexts.get().intersects(ENDING) {
                let inner = self.thread.enter(OTHER);
                assert!(self.open_contexts.get().intersects(OTHER));
                self.thread.leave(inner);
                // SAFETY: loom checks the access.
                assert!(!self.is_finalized.with(|flag| unsafe { *flag }));
            }
            self.thread.leave(outer);
        }
    }

    #[test]
    fn no_callback_runs_during_or_after_its_finalizer() {
        loom::model(|| {
            let model = Arc::new(Model {
                open_contexts: OpenContexts(AtomicU32::new((ENDING | OTHER).0)),
                thread: InCallback::default(),
                is_finalized: UnsafeCell::new(false),
            });
            let theirs = Arc::clone(&model);
            let caller = loom::thread::spawn(move || (0..2).for_each(|_| theirs.call()));
            model.open_contexts.close(ENDING);
            // The real client polls until the answer is no, which equals this check at some later
            // moment.
            if !model.thread.is_in(ENDING) {
                // SAFETY: loom checks the access.
                model.is_finalized.with_mut(|flag| unsafe { *flag = true });
            }
            caller.join().unwrap();
            assert!(!model.thread.is_in(ENDING));
        });
    }
}
