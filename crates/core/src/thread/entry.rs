//! How a thread finds its [`Thread`]: attached at its first event, detached when it exits.

use super::{RangeRef, StackKind, Thread, ThreadShared};
use crate::process::Process;
use crate::{clock, lose, setup};
use rocprof_os::fast_local;
use rocprof_os::{catch_panic, is_internal_thread, transparently, without_signals};
use rocprof_record::definition::ThreadName;
use rocprof_record::{ContextSet, Loss, Tid, Wait};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, without_provenance};
use std::sync::OnceLock;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

struct Local {
    /// Taken out while it is in use, so a signal handler that interrupts a record finds nothing.
    idle: Cell<Option<NonNull<Thread>>>,
    attached: Cell<Option<NonNull<Thread>>>,
    /// That of `attached`, which a signal handler may read while the rest is in use.
    seat: Cell<Option<&'static ThreadShared>>,
    /// This thread's state in the process that forked this one.
    before_fork: Cell<Option<NonNull<Thread>>>,
    /// What was in `idle` when a fork began.
    set_aside: Cell<Option<NonNull<Thread>>>,
    is_forking: Cell<bool>,
    is_attaching: Cell<bool>,
    /// There was no memory for it. Trying at every event would use up what is left.
    has_failed: Cell<bool>,
    /// The drain counts it among the program's threads.
    is_counted: Cell<bool>,
}

fast_local!(fn thread_entry() -> &Local);

impl Thread {
    /// Runs `work` with the calling thread's state, and with those of `contexts` from which the
    /// thread is not hidden. If it cannot, each of `contexts` loses one record.
    #[inline(always)]
    pub fn with<R>(
        contexts: ContextSet,
        work: impl FnOnce(&mut Self, ContextSet) -> R,
    ) -> Option<R> {
        Self::enter(contexts, move |thread| {
            let contexts = thread.shown_to(contexts);
            work(thread, contexts)
        })
    }

    /// [`Thread::with`] for work that may first [inherit](Thread::inherit_range) a range.
    #[inline(always)]
    pub fn with_range<R>(
        contexts: ContextSet,
        range: Option<RangeRef>,
        work: impl FnOnce(&mut Self, ContextSet) -> R,
    ) -> Option<R> {
        Self::enter(contexts, move |thread| {
            range.inspect(|&range| _ = thread.inherit_range(range));
            let contexts = thread.shown_to(contexts);
            work(thread, contexts)
        })
    }

    /// For work that begins no record, and so loses none if it cannot run.
    #[inline(always)]
    pub fn with_own<R>(work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        Self::enter(ContextSet::NONE, work)
    }

    #[inline(always)]
    pub(super) fn enter<R>(contexts: ContextSet, work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let pointer = match thread_entry().idle.get() {
            Some(pointer) => pointer,
            None => attach(contexts)?,
        };
        occupy(pointer, work)
    }
}

/// Runs `work` unless the thread has yet to attach, is in the middle of a record, or has only the
/// long way.
#[inline(always)]
pub(super) fn if_short_way<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    let pointer = thread_entry().idle.get()?;
    // SAFETY: it is from `take_seat`.
    unsafe { ThreadShared::of(pointer) }.preferences.has_short_way().then_some(())?;
    occupy(pointer, work)?
}

#[inline(always)]
fn occupy<R>(mut pointer: NonNull<Thread>, work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    let local = thread_entry();
    local.idle.set(None);
    compiler_fence(SeqCst);
    // SAFETY: only this thread has the pointer, and it is out of `idle` until `work` is done.
    let result = catch_panic(
        #[inline(always)]
        move || work(unsafe { pointer.as_mut() }),
    );
    compiler_fence(SeqCst);
    local.idle.set(local.attached.get());
    result
}

pub fn current_tid() -> Tid {
    Tid(rocprof_os::gettid())
}

#[cold]
#[inline(never)]
fn attach(contexts: ContextSet) -> Option<NonNull<Thread>> {
    let local = thread_entry();
    if local.attached.get().is_some() || local.is_forking.get() || local.is_attaching.replace(true)
    {
        lose(contexts, Loss::Reentered);
        return None;
    }
    let thread = if local.has_failed.get() {
        None
    } else {
        transparently(|| without_signals(take_seat)).flatten()
    };
    local.has_failed.set(thread.is_none());
    local.attached.set(thread);
    local.is_attaching.set(false);
    if thread.is_none() {
        lose(contexts, Loss::NoRoom);
    }
    thread
}

fn take_seat() -> Option<NonNull<Thread>> {
    let start = Process::current().is_none().then(clock::boottime);
    let (process, is_first) = Process::current_or_start()?;
    start.inspect(|&start| process.storage.count_wait_since(Wait::SetUp, start));
    let tid = current_tid();
    let mut pointer = ThreadShared::take(process, tid)?;
    // SAFETY: the seat is this thread's now, and nothing else has the pointer yet.
    let thread = unsafe { pointer.as_mut() };
    thread_entry().seat.set(Some(thread.seat));
    if !is_internal_thread() {
        thread_entry().is_counted.set(true);
        process.drain.thread_attached(process);
        crate::client::start_callback_threads();
        let name = thread.symbol(kernel_thread_name(&mut [0; 16]));
        thread.define(ThreadName { tid, name, given: false });
    }
    if let Some(parent) = thread_entry().before_fork.take() {
        // SAFETY: the parent's state is in private memory, which nothing uses in this process.
        thread.inherit_ranges(unsafe { &parent.as_ref().forked_ranges });
    }
    if is_first {
        setup::sources().iter().for_each(|source| source.describe(thread));
    }
    call_at_thread_exit(FIRST_ROUND);
    Some(pointer)
}

fn kernel_thread_name(buffer: &mut [u8; 16]) -> &[u8] {
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, buffer.as_mut_ptr()) };
    CStr::from_bytes_until_nul(buffer).map_or(&[], CStr::to_bytes)
}

const FIRST_ROUND: usize = 1;
const SECOND_ROUND: usize = 2;

static EXIT_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub(crate) fn create_exit_key() {
    let mut key = 0;
    // SAFETY: the library is never unloaded, so the destructor stays.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0 {
        let _ = EXIT_KEY.set(key);
    }
}

fn call_at_thread_exit(round: usize) {
    if let Some(&key) = EXIT_KEY.get() {
        // SAFETY: the key exists, and the value is never dereferenced.
        unsafe { libc::pthread_setspecific(key, without_provenance(round)) };
    }
}

/// Sits out the first round of key destructors, in which the program's may still end ranges.
extern "C" fn at_thread_exit(round: *mut c_void) {
    if round.addr() == FIRST_ROUND {
        return call_at_thread_exit(SECOND_ROUND);
    }
    let local = thread_entry();
    transparently(|| {
        without_signals(|| {
            let Some(mut pointer) = local.attached.get() else { return };
            local.idle.set(None);
            // SAFETY: the thread is exiting, so no record of its own is in progress any more.
            detach(unsafe { pointer.as_mut() });
            local.attached.set(None);
        })
    });
}

fn detach(thread: &mut Thread) {
    let now = clock::now();
    for kind in StackKind::ALL {
        while thread.stack(kind).depth() > 0 {
            thread.end_any(kind, now);
        }
    }
    setup::sources().iter().for_each(|source| source.thread_exits());
    let process = thread.process();
    thread_entry().seat.set(None);
    thread.seat.leave();
    if thread_entry().is_counted.take() {
        process.drain.thread_detached();
    }
}

/// `None` for a thread that is not attached, or is in the middle of a fork.
pub(super) fn own_seat() -> Option<&'static ThreadShared> {
    let local = thread_entry();
    local.seat.get().filter(|_| !local.is_forking.get())
}

/// Returns whether the drain counts the calling thread among the program's.
pub(crate) fn is_counted() -> bool {
    thread_entry().is_counted.get()
}

pub(crate) fn is_attaching() -> bool {
    thread_entry().is_attaching.get()
}

/// Other libraries' fork handlers run between this and ours in the child, where the thread's ring
/// would still be the parent's. So until then the thread records nothing.
pub(crate) fn before_fork() {
    let local = thread_entry();
    if local.idle.get().is_some() {
        Thread::with_own(|thread| thread.bequeath_ranges());
    }
    local.is_forking.set(true);
    local.set_aside.set(local.idle.take());
}

pub(crate) fn after_fork_in_parent() {
    let local = thread_entry();
    local.idle.set(local.set_aside.take());
    local.is_forking.set(false);
}

pub(crate) fn forked() {
    let local = thread_entry();
    local.attached.set(None);
    local.seat.set(None);
    local.has_failed.set(false);
    if let Some(thread) = local.set_aside.take() {
        local.before_fork.set(Some(thread));
    }
    local.is_forking.set(false);
}
