//! The two words behind a [`crate::CallbackGuard`].
//!
//! A thread says whose code it is about to run, and then looks whether their door is open. A client
//! shuts its door, and then looks who may be running its code. One of the two sees the other.

use rocprof_record::ContextSet;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, Ordering};

/// An atomic word. The model has one of loom's.
pub(crate) trait Word {
    fn load(&self, order: Ordering) -> u32;
    fn store(&self, value: u32, order: Ordering);
    fn and(&self, mask: u32, order: Ordering);
}

impl Word for AtomicU32 {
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

/// The contexts whose code one thread may be running.
#[derive(Default)]
pub(crate) struct InCallback<W = AtomicU32>(W);

/// The contexts that may still be called.
pub(crate) struct OpenContexts<W = AtomicU32>(W);

impl<W: Word> InCallback<W> {
    /// Returns what to give to [`InCallback::leave`].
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

    /// From another thread.
    pub(crate) fn is_in(&self, contexts: ContextSet) -> bool {
        contexts.intersects(ContextSet(self.0.load(SeqCst)))
    }
}

impl OpenContexts {
    pub(crate) const fn new(open_to: ContextSet) -> Self {
        Self(AtomicU32::new(open_to.0))
    }
}

impl<W: Word> OpenContexts<W> {
    #[inline(always)]
    pub(crate) fn open_to(&self) -> ContextSet {
        ContextSet(self.0.load(SeqCst))
    }

    pub(crate) fn shut(&self, contexts: ContextSet) {
        self.0.and(!contexts.0, SeqCst);
    }
}

#[cfg(test)]
mod model {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::{AtomicU32, fence};

    /// loom takes a `SeqCst` access for a weaker one, and a `SeqCst` fence for what it is.
    fn order_after(order: Ordering) {
        if order == SeqCst {
            fence(SeqCst);
        }
    }

    impl Word for AtomicU32 {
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

    struct World {
        door: OpenContexts<AtomicU32>,
        thread: InCallback<AtomicU32>,
        /// The client's own. loom fails a use that is not ordered with the finalizer's.
        is_finalized: UnsafeCell<bool>,
    }

    impl World {
        /// The callback makes a traced call, which the other client hears.
        fn call(&self) {
            let outer = self.thread.enter(ENDING);
            if self.door.open_to().intersects(ENDING) {
                let inner = self.thread.enter(OTHER);
                assert!(self.door.open_to().intersects(OTHER));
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
            let world = Arc::new(World {
                door: OpenContexts(AtomicU32::new((ENDING | OTHER).0)),
                thread: InCallback::default(),
                is_finalized: UnsafeCell::new(false),
            });
            let theirs = Arc::clone(&world);
            let caller = loom::thread::spawn(move || (0..2).for_each(|_| theirs.call()));
            world.door.shut(ENDING);
            // The real one asks until the answer is no, which is this at some later moment.
            if !world.thread.is_in(ENDING) {
                // SAFETY: loom checks the access.
                world.is_finalized.with_mut(|flag| unsafe { *flag = true });
            }
            caller.join().unwrap();
            assert!(!world.thread.is_in(ENDING));
        });
    }
}
