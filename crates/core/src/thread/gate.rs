//! Lets a client end while other threads are calling it, by the [handshake](crate::handshake).

use super::{Thread, ThreadShared, entry};
use crate::context::closed;
use crate::process::Process;
use rocprof_record::ContextSet;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

/// While it lasts, this thread may call those contexts that are not closed. It also keeps what
/// they do to `errno` from the program.
pub struct CallbackGuard {
    seat: &'static ThreadShared,
    outer: ContextSet,
    errno: c_int,
    on_this_thread: PhantomData<*const ()>,
}

impl CallbackGuard {
    #[inline(always)]
    pub(super) fn enter(seat: &'static ThreadShared, contexts: ContextSet) -> Self {
        let outer = seat.calling.enter(contexts);
        // SAFETY: it is this thread's own.
        let errno = unsafe { *seat.errno.load(Relaxed) };
        Self { seat, outer, errno, on_this_thread: PhantomData }
    }

    /// Runs a context's code outside any event. `None` if the context has closed.
    pub fn run<R>(contexts: ContextSet, call: impl FnOnce() -> R) -> Option<R> {
        let seat = entry::own_seat().or_else(|| Thread::with_own(|thread| thread.seat));
        let _guard = seat.map(|seat| Self::enter(seat, contexts));
        (!closed().intersects(contexts)).then(call)
    }
}

impl Drop for CallbackGuard {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: a gate stays on its thread.
        unsafe { *self.seat.errno.load(Relaxed) = self.errno };
        self.seat.calling.leave(self.outer);
    }
}

/// Whether another thread may be running the code of any of the contexts.
pub(crate) fn is_called_elsewhere(contexts: ContextSet) -> bool {
    let is_own = |seat: &ThreadShared| entry::own_seat().is_some_and(|own| std::ptr::eq(own, seat));
    let mut seats = Process::current().into_iter().flat_map(|process| process.seats.iter());
    seats.any(|seat| !is_own(seat) && seat.calling.is_in(contexts))
}
