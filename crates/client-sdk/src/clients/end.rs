//! Finalizes a client when it asks for that, or else at exit, before its statics are destroyed.

use super::{CLIENTS, Client, Stage, notifications};
use crate::services::code_objects;
use rocprof_core::current_tid;
use rocprof_os::{object_containing, transparently, wait_until, warn};
use rocprof_sdk_sys::rocprofiler_client_id_t;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// How long the exit waits for a finalizer that another thread is running.
const TIMEOUT: Duration = Duration::from_secs(30);

static HAS_EXIT_BEGUN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(
        destructor: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

pub(super) fn has_exit_begun() -> bool {
    HAS_EXIT_BEGUN.load(SeqCst)
}

/// Returns what `rocprofiler_is_finalized` reports: 0 while some client runs, -1 while the last
/// ones end, and then 1.
pub(super) fn finalization_status() -> c_int {
    let any = |stage| CLIENTS.iter().any(|client| client.is(stage));
    if any(Stage::Running) {
        -c_int::from(has_exit_begun())
    } else if any(Stage::Finalizing) {
        -1
    } else {
        any(Stage::Finalized).into()
    }
}

/// Registers the exit handler. Called after the clients' initializers, it runs before the
/// destructors of whatever they made.
pub(super) fn finalize_at_exit() {
    extern "C" fn at_exit() {
        transparently(finalize_all);
    }

    extern "C" fn as_exit_begins(_: *mut c_void) {
        at_exit();
    }

    // SAFETY: the library is never unloaded, so both functions stay.
    unsafe {
        libc::atexit(at_exit);
        // A handler that is registered this early runs after the libraries' destructors, including
        // the client's. The main thread's thread-local destructors run before all of those.
        if is_loading_program() {
            __cxa_thread_atexit_impl(
                as_exit_begins,
                std::ptr::null_mut(),
                (&raw const HAS_EXIT_BEGUN).cast(),
            );
        }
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

fn finalize_all() {
    HAS_EXIT_BEGUN.store(true, SeqCst);
    CLIENTS.iter().for_each(Client::finalize);
    wait_until(TIMEOUT, || !CLIENTS.iter().any(Client::is_finalizing_elsewhere));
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
            unsafe { finalize(data) };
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
