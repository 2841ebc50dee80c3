//! A forked child abandons its parent's state, in which any lock may be held for ever, and
//! builds its own. It keeps its contexts and the open ranges of the thread that forked.

use crate::{context, drain, setup, thread};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A static that each process makes afresh on first use.
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Sync + 'static> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default + Sync + 'static> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    fn current(pointer: *mut (u32, T)) -> Option<&'static T> {
        // SAFETY: a stored pointer comes from a box that is never freed.
        let (generation, value) = unsafe { pointer.as_ref() }?;
        (*generation == GENERATION.load(Relaxed)).then_some(value)
    }

    /// The value, if this process has used it.
    #[inline]
    pub fn peek(&self) -> Option<&'static T> {
        Self::current(self.0.load(Acquire))
    }

    #[inline]
    pub fn get(&self) -> &'static T {
        self.peek().unwrap_or_else(|| self.make())
    }

    #[cold]
    fn make(&self) -> &'static T {
        // The loser of a race leaks its value, which is small and empty.
        let fresh = Box::into_raw(Box::new((GENERATION.load(Relaxed), T::default())));
        let _ = self
            .0
            .fetch_update(AcqRel, Acquire, |old| Self::current(old).is_none().then_some(fresh));
        self.get()
    }
}

pub(crate) fn register_handlers() {
    extern "C" fn before() {
        thread::before_fork();
    }

    extern "C" fn in_parent() {
        thread::after_fork_in_parent();
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        drain::forked();
        context::forked();
        thread::forked();
        setup::sources().iter().for_each(|source| source.forked());
    }

    // SAFETY: the handlers take no lock and allocate nothing, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
