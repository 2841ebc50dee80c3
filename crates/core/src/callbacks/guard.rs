//! A thread's side of the [handshake](crate::handshake) that lets a client end while other threads
//! are calling it.

use crate::context::Context;
use crate::interest::closed;
use crate::thread::{Process, Thread, ThreadShared, current_shared};
use rocprof_os::stop_exceptions;
use rocprof_record::ContextSet;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

/// Keeps some contexts' clients from ending while this thread calls them. It also restores `errno`
/// afterwards, so that the program does not see what they did to it.
pub struct CallbackGuard {
    shared: &'static ThreadShared,
    outer: ContextSet,
    errno: c_int,
    on_this_thread: PhantomData<*const ()>,
}

impl CallbackGuard {
    #[inline(always)]
    pub(super) fn enter(shared: &'static ThreadShared, contexts: ContextSet) -> Self {
        let outer = shared.in_callback.enter(contexts);
        // SAFETY: it is this thread's own `errno`.
        let errno = unsafe { *shared.errno.load(Relaxed) };
        Self { shared, outer, errno, on_this_thread: PhantomData }
    }

    /// Runs a context's code outside any event. Returns `None` if the context has closed.
    pub fn run<R>(context: Context, call: impl FnOnce() -> R) -> Option<R> {
        let shared = current_shared().or_else(|| Thread::with_own(|thread| thread.shared));
        let _guard = shared.map(|shared| Self::enter(shared, context.as_set()));
        (!closed().contains(context.index())).then(|| stop_exceptions(call))
    }
}

impl Drop for CallbackGuard {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: a guard stays on its thread.
        unsafe { *self.shared.errno.load(Relaxed) = self.errno };
        self.shared.in_callback.leave(self.outer);
    }
}

/// Returns whether another thread may be running the code of any of `contexts`.
pub(crate) fn is_called_elsewhere(contexts: ContextSet) -> bool {
    let is_own =
        |shared: &ThreadShared| current_shared().is_some_and(|own| std::ptr::eq(own, shared));
    let mut threads = Process::current().into_iter().flat_map(|process| process.threads.iter());
    threads.any(|shared| !is_own(shared) && shared.in_callback.is_in(contexts))
}
