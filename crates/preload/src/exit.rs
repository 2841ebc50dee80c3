//! Finishes the trace when the process exits.
//!
//! Our work comes when the program's `exit` has nothing left to do but the system call: after every
//! exit handler and destructor, and after the streams are flushed. Up to there the program is left
//! alone, so it ends or crashes as it would have, and the trace has its last events. From there on
//! an untraced process would be gone, so nothing of the program's may have an effect any more.

mod last_step;
mod program;

use program::EndedProgram;
use rocprof_core::is_tracing;
use rocprof_os::{transparently, warn};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

unsafe extern "C" {
    pub(crate) fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    /// In glibc this is exactly what `exit` does with the streams.
    fn fcloseall() -> c_int;
}

/// The ID of the process that our memory belongs to, or zero if there is no tracer. In the child of
/// a `vfork`, it is the parent's.
static OWNER: AtomicU32 = AtomicU32::new(0);
static HAS_DESTRUCTOR_RUN: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicI32 = AtomicI32::new(0);

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

/// Registers the handlers that finish the trace at exit.
pub(crate) fn register() {
    extern "C" fn forked() {
        OWNER.store(std::process::id(), SeqCst);
    }

    OWNER.store(std::process::id(), SeqCst);
    last_step::prepare(finish);
    register_handler();
    // SAFETY: the library is never unloaded, so the handler stays.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
}

/// Registers [`at_exit`]. Returns false if `exit` has run all its handlers, and takes no more.
fn register_handler() -> bool {
    // SAFETY: the library is never unloaded, so the handler stays.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) == 0 }
}

/// Registers the handler again, so that it runs after all the destructors. If the library was
/// opened late, its first handler has run before the program's, and one of those may have called
/// `exit` with another status.
extern "C" fn destructor() {
    if OWNER.load(SeqCst) != 0 {
        HAS_DESTRUCTOR_RUN.store(true, SeqCst);
        register_handler();
    }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if OWNER.load(SeqCst) == std::process::id() {
        STATUS.store(status, SeqCst);
        last_step::request();
    } else if HAS_DESTRUCTOR_RUN.load(SeqCst) {
        // The child of a `vfork` has called `exit`, and is using up its parent's list of handlers.
        // The trace is the parent's, so the child ends here and leaves it a handler.
        register_handler();
        // SAFETY: this is the rest of `exit`.
        unsafe { fcloseall() };
        exit_group(status);
    }
}

fn finish() {
    transparently(|| {
        let has_trace = is_tracing() && !rocprof_client_tracer::is_idle_on_standby();
        let program = (has_trace || rocprof_client_tracer::has_had_children()).then(|| {
            rocprof_client_tracer::note_exit();
            EndedProgram::take_over()
        });
        rocprof_core::finish(exit_now);
        rocprof_client_tracer::fold_dead_processes();
        if let Some(names) = rocprof_source_roctx::unmatched_names().filter(|_| has_trace) {
            warn(format_args!(
                "warning: no range matched {}={names}, so nothing is traced",
                rocprof_settings::vars::RANGE
            ));
        }
        if let Some(program) = &program {
            program.stop_all_threads();
        }
        rocprof_client_tracer::report();
    });
}

/// Ends the process with the program's status. The live file keeps what the trace file lacks.
fn exit_now() {
    program::die_if_a_flush_failed();
    exit_group(STATUS.load(SeqCst));
}

fn exit_group(status: c_int) {
    // SAFETY: the call takes a plain number.
    unsafe { libc::syscall(libc::SYS_exit_group, status) };
}
