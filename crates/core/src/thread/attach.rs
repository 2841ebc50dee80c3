//! Gives each thread its [`Thread`]. It is attached at the thread's first event, and detached when
//! the thread exits.

use super::{Process, RangeRef, StackKind, Thread, ThreadShared};
use crate::clock;
use crate::loss::lose;
use rocprof_os::fast_local;
use rocprof_os::{catch_panic, is_internal_thread, transparently, without_signals};
use rocprof_record::definition::ThreadName;
use rocprof_record::{ContextSet, Loss, Tid, Wait};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, without_provenance};
use std::sync::OnceLock;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// Holds a thread's pointers to its state. It starts as all zeros.
struct AttachState {
    /// The state, except while it is in use. So a signal handler that interrupts a record finds
    /// nothing.
    idle: Cell<Option<NonNull<Thread>>>,
    /// The state, in use or not.
    attached: Cell<Option<NonNull<Thread>>>,
    /// The shared part of `attached`, which a signal handler may read while the rest is in use.
    shared: Cell<Option<&'static ThreadShared>>,
    /// This thread's state in the process that forked this one.
    before_fork: Cell<Option<NonNull<Thread>>>,
    /// The value that `idle` had when a fork began.
    set_aside: Cell<Option<NonNull<Thread>>>,
    is_forking: Cell<bool>,
    is_attaching: Cell<bool>,
    /// Whether there was no memory to attach. Trying at every event would use up what is left.
    has_failed: Cell<bool>,
    /// Whether the drain counts this thread among the program's.
    is_counted: Cell<bool>,
}

fast_local!(fn attach_state() -> &AttachState);

impl Thread {
    /// Runs `work` with the calling thread's state, and with those of `contexts` from which the
    /// thread is not hidden. This is the slow path.
    ///
    /// Returns `None` if the thread is in the middle of another record or cannot attach, and then
    /// counts a dropped record for each of `contexts`. A panic in `work` gives `None` too.
    #[inline(always)]
    pub fn with<R>(
        contexts: ContextSet,
        work: impl FnOnce(&mut Self, ContextSet) -> R,
    ) -> Option<R> {
        Self::enter(contexts, move |thread| {
            let contexts = thread.visible_to(contexts);
            work(thread, contexts)
        })
    }

    /// Does the same as [`Thread::with`], after [inheriting](Thread::inherit_range) `range` if
    /// there is one.
    #[inline(always)]
    pub fn with_range<R>(
        contexts: ContextSet,
        range: Option<RangeRef>,
        work: impl FnOnce(&mut Self, ContextSet) -> R,
    ) -> Option<R> {
        Self::enter(contexts, move |thread| {
            if let Some(range) = range {
                thread.inherit_range(range);
            }
            let contexts = thread.visible_to(contexts);
            work(thread, contexts)
        })
    }

    /// Runs `work` with the calling thread's state. It is for work that begins no record, and so
    /// loses none if it cannot run.
    #[inline(always)]
    pub fn with_own<R>(work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        Self::enter(ContextSet::NONE, work)
    }

    #[inline(always)]
    pub(crate) fn enter<R>(contexts: ContextSet, work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let pointer = match attach_state().idle.get() {
            Some(pointer) => pointer,
            None => attach(contexts)?,
        };
        borrow_thread(pointer, work)
    }
}

/// Runs `work`, unless the thread has yet to attach, is in the middle of a record, or must take the
/// slow path.
#[inline(always)]
pub(super) fn with_fast_path<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    let pointer = attach_state().idle.get()?;
    // SAFETY: it is from `set_up_thread`.
    if !unsafe { ThreadShared::of(pointer) }.overrides.has_fast_path() {
        return None;
    }
    borrow_thread(pointer, work)?
}

#[inline(always)]
fn borrow_thread<R>(
    mut pointer: NonNull<Thread>,
    work: impl FnOnce(&mut Thread) -> R,
) -> Option<R> {
    let local = attach_state();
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

/// Returns the kernel's ID of the calling thread. It makes a system call.
pub fn current_tid() -> Tid {
    Tid(rocprof_os::gettid())
}

#[cold]
#[inline(never)]
fn attach(contexts: ContextSet) -> Option<NonNull<Thread>> {
    let local = attach_state();
    if local.attached.get().is_some() || local.is_forking.get() || local.is_attaching.replace(true)
    {
        lose(contexts, Loss::Reentered);
        return None;
    }
    let thread = if local.has_failed.get() {
        None
    } else {
        transparently(|| without_signals(set_up_thread)).flatten()
    };
    local.has_failed.set(thread.is_none());
    local.attached.set(thread);
    local.is_attaching.set(false);
    if thread.is_none() {
        lose(contexts, Loss::NoRoom);
    }
    thread
}

fn set_up_thread() -> Option<NonNull<Thread>> {
    let start = Process::current().is_none().then(clock::boottime);
    let (process, is_first) = Process::current_or_start()?;
    if let Some(start) = start {
        process.storage.count_wait_since(Wait::SetUp, start);
    }
    let tid = current_tid();
    let mut pointer = ThreadShared::take(process, tid)?;
    // SAFETY: the state is this thread's now, and nothing else has the pointer yet.
    let thread = unsafe { pointer.as_mut() };
    attach_state().shared.set(Some(thread.shared));
    if !is_internal_thread() {
        attach_state().is_counted.set(true);
        (process.setup.program_thread_attached)();
        let name = thread.symbol(kernel_thread_name(&mut [0; 16]));
        thread.define(ThreadName { tid, name, given: false });
    }
    if let Some(parent) = attach_state().before_fork.take() {
        // SAFETY: the parent's state is in private memory, which nothing uses in this process.
        thread.inherit_ranges(unsafe { &parent.as_ref().forked_ranges });
    }
    if is_first {
        (process.setup.describe_process)(thread);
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

pub(super) fn create_exit_key() {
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

/// Detaches the thread in the second round of key destructors. In the first, the program's
/// destructors may still end ranges.
extern "C" fn at_thread_exit(round: *mut c_void) {
    if round.addr() == FIRST_ROUND {
        return call_at_thread_exit(SECOND_ROUND);
    }
    let local = attach_state();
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
    let setup = thread.process().setup;
    (setup.thread_exits)();
    attach_state().shared.set(None);
    thread.shared.leave();
    if attach_state().is_counted.take() {
        (setup.program_thread_detached)();
    }
}

/// Returns the calling thread's shared part, or `None` if it is not attached or is in the middle of
/// a fork.
pub(crate) fn current_shared() -> Option<&'static ThreadShared> {
    let local = attach_state();
    local.shared.get().filter(|_| !local.is_forking.get())
}

/// Returns whether the drain counts the calling thread among the program's.
pub(crate) fn is_counted() -> bool {
    attach_state().is_counted.get()
}

pub(crate) fn is_attaching() -> bool {
    attach_state().is_attaching.get()
}

/// Stops the thread from recording until the fork is over.
///
/// Other libraries' fork handlers run before ours in the child, where the thread's ring would still
/// be the parent's.
pub(crate) fn before_fork() {
    let local = attach_state();
    if local.idle.get().is_some() {
        Thread::with_own(|thread| thread.save_ranges_for_fork());
    }
    local.is_forking.set(true);
    local.set_aside.set(local.idle.take());
}

pub(crate) fn after_fork_in_parent() {
    let local = attach_state();
    local.idle.set(local.set_aside.take());
    local.is_forking.set(false);
}

pub(crate) fn forked() {
    let local = attach_state();
    local.attached.set(None);
    local.shared.set(None);
    local.has_failed.set(false);
    local.is_counted.set(false);
    if let Some(thread) = local.set_aside.take() {
        local.before_fork.set(Some(thread));
    }
    local.is_forking.set(false);
}
