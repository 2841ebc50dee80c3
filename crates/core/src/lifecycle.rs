//! Joins the parts of the core, and takes them through a process's life: installation, the first
//! event, forks and the end.
//!
//! A forked child abandons its parent's state, in which any lock may be held for ever, and builds
//! its own. It keeps its contexts, and the open ranges of the thread that forked.

use crate::sink::{Store, WhenFull};
use crate::source::{self, Source};
use crate::storage::Storage;
use crate::thread::{self, Process, Thread, ThreadSetup};
use crate::{buffers, clock, context, drain, interest, loss, wakeup};
use rocprof_os::List;
use std::sync::OnceLock;

static OPEN_STORE: OnceLock<fn() -> Option<Store>> = OnceLock::new();
static FIRST_EVENT_HOOKS: List<fn()> = List::new();

/// Holds what [`install`] plugs into the core: sources at one end, and the store at the other.
pub struct Setup {
    /// The size to which a busy thread's ring grows, both halves together.
    pub ring_bytes: usize,
    /// What a thread does when its ring is full.
    pub when_full: WhenFull,
    /// The sources of events.
    pub sources: &'static [&'static dyn Source],
    /// Opens the store. It runs once in each process, at the first event. With `None`, records go
    /// only to clients' buffers.
    pub open_store: fn() -> Option<Store>,
}

/// Sets the core up. Call it before any context is started. A second call does nothing.
///
/// It starts no thread and opens no store: those wait for the first event.
pub fn install(setup: Setup) {
    if OPEN_STORE.set(setup.open_store).is_err() {
        return;
    }
    rocprof_os::on_panic(interest::shut_down);
    clock::choose();
    rocprof_os::prepare_for_threads();
    source::register(setup.sources);
    thread::install(ThreadSetup {
        ring_bytes: setup.ring_bytes,
        when_full: setup.when_full,
        start_process,
        program_thread_attached,
        program_thread_detached: drain::thread_detached,
        store_offers: drain::store_offers,
        sweep_without_drain: drain::sweep_on_standby,
        describe_process,
        thread_exits,
    });
    register_fork_handlers();
}

/// Registers a function to run at the first event of this process, and of each forked child.
///
/// It runs on that event's thread, after the store is opened. It may suspend a context, which then
/// misses that event too. It must not record.
pub fn on_first_event(hook: fn()) {
    FIRST_EVENT_HOOKS.push(hook);
}

/// Shuts every context down, delivers all that was recorded and closes the sink. Call it only when
/// the process exits, since the sink's writer thread then never ends.
///
/// Other threads may go on calling in, and find no context interested. If the calling thread gets
/// stuck, the drain thread runs `if_it_hangs`.
pub fn finish(if_it_hangs: fn()) {
    interest::shut_down();
    // `exit` from a signal handler may have interrupted this very thread's start of the process.
    if !thread::is_attaching() {
        Process::prevent_start();
    }
    drain::close(if_it_hangs);
}

fn start_process() -> Storage {
    let store = OPEN_STORE.get().and_then(|open_store| open_store());
    for hook in FIRST_EVENT_HOOKS.iter() {
        hook();
    }
    let storage = Storage::new(store.as_ref());
    drain::create(store);
    storage
}

fn program_thread_attached() {
    drain::thread_attached();
    buffers::start_callback_threads();
}

fn describe_process(thread: &mut Thread) {
    for source in source::all() {
        source.describe(thread);
    }
}

fn thread_exits() {
    for source in source::all() {
        source.thread_exits();
    }
}

fn register_fork_handlers() {
    extern "C" fn before() {
        thread::before_fork();
    }

    extern "C" fn in_parent() {
        thread::after_fork_in_parent();
    }

    extern "C" fn in_child() {
        rocprof_os::abandon_parent_state();
        wakeup::forked();
        loss::forked(context::bits_in_use());
        interest::forked(context::bits_in_use());
        thread::forked();
        for source in source::all() {
            source.forked();
        }
    }

    // SAFETY: the handlers take no lock and allocate nothing, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
