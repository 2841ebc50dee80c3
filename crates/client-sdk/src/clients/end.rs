//! Finalizes a client when it asks for that, or else at exit.
//!
//! The order at exit is rocprofiler-sdk's, on which clients depend. Its handler is registered before
//! the clients are configured, so it runs after the handlers that they register. If they start from
//! a library's constructor, it also runs after their libraries' destructors.
//!
//! A client's statics may be gone by then. So a second handler, which runs before those of the
//! clients, delivers what has been recorded so far. It also reports the code objects as unloaded,
//! since Tracy erases them from a static map.

use super::{CLIENTS, Client, Stage, notifications};
use crate::services::code_objects;
use rocprof_core::current_tid;
use rocprof_os::{object_containing, stop_exceptions, transparently, wait_until, warn};
use rocprof_sdk_sys::rocprofiler_client_id_t;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// How long the exit waits for a finalizer that another thread is running.
const TIMEOUT: Duration = Duration::from_secs(30);

static HAS_EXIT_BEGUN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// Stands for this library. Its exit handlers run no later than its destructors.
    static __dso_handle: c_void;

    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
    fn __cxa_thread_atexit_impl(
        destructor: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

pub(super) fn has_exit_begun() -> bool {
    HAS_EXIT_BEGUN.load(SeqCst)
}

/// Returns whether there have been clients, and none is running any more.
pub(super) fn have_all_ended() -> bool {
    let any = |stage| CLIENTS.iter().any(|client| client.is(stage));
    !any(Stage::Running) && (any(Stage::Finalizing) || any(Stage::Finalized))
}

/// Returns what `rocprofiler_is_finalized` reports: -1 while a client ends, 1 when all have, and
/// otherwise 0.
pub(super) fn finalization_status() -> c_int {
    if CLIENTS.iter().any(|client| client.is(Stage::Finalizing)) {
        -1
    } else {
        have_all_ended().into()
    }
}

/// Holds the clients that were started together, and that end together in the same order. A group
/// that started later ends earlier, as its exit handler does.
#[derive(Default)]
pub(super) struct Group(OnceLock<Vec<&'static Client>>);

impl Group {
    /// Registers the exit handler of clients that are about to be configured.
    pub(super) fn finalized_at_exit() -> &'static Self {
        extern "C" fn finalize(group: *mut c_void) {
            HAS_EXIT_BEGUN.store(true, SeqCst);
            Group::for_each_at(group, Client::finalize);
            let is_done = || !CLIENTS.iter().any(Client::is_finalizing_elsewhere);
            transparently(|| wait_until(TIMEOUT, is_done));
        }

        let group: &Self = Box::leak(Box::default());
        // SAFETY: the library is never unloaded, and the group is never freed.
        unsafe { __cxa_atexit(finalize, group.address(), &raw const __dso_handle) };
        group
    }

    /// Names the clients, once they have been initialized. If one calls `exit` before that, none
    /// is finalized.
    pub(super) fn complete(&'static self, clients: &[&'static Client]) {
        extern "C" fn flush(group: *mut c_void) {
            Group::for_each_at(group, |client| client.core.flush_buffers());
        }

        extern "C" fn flush_and_unload(group: *mut c_void) {
            Group::for_each_at(group, |client| {
                // No kernel may be reported after its code object has been unloaded.
                client.core.finish_gpu_work();
                code_objects::unload_for(client.core.contexts());
            });
        }

        extern "C" fn forget_code_objects(group: *mut c_void) {
            Group::for_each_at(group, |client| code_objects::forget_for(client.core.contexts()));
        }

        if !self.0.get_or_init(|| clients.into()).iter().any(|client| client.takes_part()) {
            return;
        }
        // SAFETY: the library is never unloaded, and the group is never freed.
        unsafe {
            let (group, library) = (self.address(), &raw const __dso_handle);
            if is_loading_program() {
                // A handler that is registered this early runs after the clients' destructors, too
                // late to report anything. The main thread's thread-local destructors run before
                // all of those, but also before the program's last kernels.
                __cxa_thread_atexit_impl(flush, group, library);
                __cxa_atexit(forget_code_objects, group, library);
            } else {
                __cxa_atexit(flush_and_unload, group, library);
            }
        }
    }

    fn address(&'static self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// Runs `work` for each of a group's clients that has yet to end.
    fn for_each_at(address: *mut c_void, work: fn(&'static Client)) {
        // SAFETY: the handlers are registered with the result of `Group::address`.
        let clients = unsafe { &*address.cast::<Self>() }.0.get().into_iter().flatten();
        transparently(|| {
            clients.copied().filter(|client| client.is(Stage::Running)).for_each(work)
        });
    }
}

/// Returns whether the loader is still running the constructors of the program's libraries.
fn is_loading_program() -> bool {
    if current_tid().0 != std::process::id() {
        return false;
    }
    let mut frames = [std::ptr::null_mut(); 256];
    // SAFETY: there is room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let outermost =
        frames[..count as usize].last().and_then(|frame| object_containing(frame.addr()));
    outermost.is_some_and(|path| path.windows(8).any(|part| part == b"ld-linux"))
}

pub(super) extern "C" fn finalize_early(id: rocprofiler_client_id_t) {
    transparently(|| {
        CLIENTS.iter().find(|client| client.handle == id.handle).map(Client::finalize)
    });
}

impl Client {
    fn finalize(&'static self) {
        if !self.advance(Stage::Running, Stage::Finalizing) {
            return;
        }
        self.finalizing_thread.store(current_tid().0, SeqCst);
        self.core.stop_and_flush();
        code_objects::unload_for(self.core.contexts());
        self.core.close();
        self.is_closed_to_calls.store(true, SeqCst);
        notifications::wait();

        let dropped = self.core.dropped();
        if dropped > self.drops_reported.load(SeqCst) {
            warn(format_args!("{dropped} records of the client {} were dropped", self.name()));
        }
        if let Some((finalize, data)) =
            self.tool.get().and_then(|tool| Some((tool.finalize?, tool.tool_data)))
        {
            // SAFETY: the client's own function, with its own data.
            stop_exceptions(|| unsafe { finalize(data) });
        }
        self.advance(Stage::Finalizing, Stage::Finalized);
    }

    /// Returns whether another thread is running the finalizer. In a forked child, that thread may
    /// not exist.
    fn is_finalizing_elsewhere(&self) -> bool {
        let thread = self.finalizing_thread.load(SeqCst);
        // SAFETY: signal zero only asks whether the thread is there.
        let probe = || unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) };
        self.is(Stage::Finalizing) && thread != current_tid().0 && (thread == 0 || probe() == 0)
    }
}
