//! The memory of a thread's recording state, and the part of it that other threads use.
//!
//! A thread claims a state at its first event, and leaves it to the next thread when it exits. So
//! memory is bounded by the number of threads that are alive at once.

use super::overrides::{self, ThreadOverrides};
use super::process_range::RangeSlots;
use super::rings::Rings;
use super::{IDS_PER_BLOCK, Output, Process, RangeRef, Stack, StackKind, Thread};
use crate::handshake::InCallback;
use crate::storage;
use rocprof_os::Wakeup;
use rocprof_record::{ContextSet, Tid};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};

const FIRST_STACK_DEPTH: usize = 15;
const UNOWNED: u32 = 0;

/// Initializes a [`Thread`] field by field, as a whole one is too large for a small stack. Its
/// `texts` stay zero.
macro_rules! write_thread {
    ($memory:expr, { $($field:ident: $value:expr,)* }) => {
        let _lacks_no_field = |Thread { $($field: _,)* texts: _ }: Thread| ();
        $((&raw mut (*$memory).$field).write($value);)*
    };
}

/// Keeps both parts in one allocation, so that a thread finds its shared part without a load.
#[repr(C)]
struct ThreadMemory(ThreadShared, Thread);

/// Holds the part of a thread's state that other threads use too.
#[repr(C, align(128))]
pub(crate) struct ThreadShared {
    pub(super) overrides: ThreadOverrides,
    pub(crate) process: &'static Process,
    pub(crate) in_callback: InCallback,
    /// The address of the owner's `errno`.
    pub(crate) errno: AtomicPtr<c_int>,
    owner: AtomicU32,
    thread: NonNull<Thread>,
    older: AtomicPtr<ThreadShared>,
    pub(super) range_slots: RangeSlots,
    pub(crate) rings: Rings,
    /// The drain notifies this when it has released words of the ring.
    pub(crate) space_freed: Wakeup,
}

// SAFETY: `thread` is handed only to the one owner; the rest is made to be shared.
unsafe impl Sync for ThreadShared {}

/// Lists the states of a process's threads, owned or not. None is ever removed.
#[derive(Default)]
pub(crate) struct ThreadList {
    newest: AtomicPtr<ThreadShared>,
}

impl ThreadList {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static ThreadShared> {
        // SAFETY: a listed state is complete, and is never freed.
        let follow = |link: &AtomicPtr<ThreadShared>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&self.newest), move |shared: &&'static ThreadShared| {
            follow(&shared.older)
        })
    }

    fn add(&self, shared: &'static ThreadShared) {
        let _ = self.newest.fetch_update(AcqRel, Acquire, |newest| {
            shared.older.store(newest, Release);
            Some(std::ptr::from_ref(shared).cast_mut())
        });
    }
}

impl ThreadShared {
    /// Claims a state that no thread owns, or builds a new one.
    pub(super) fn take(process: &'static Process, tid: Tid) -> Option<NonNull<Thread>> {
        let claim = |shared: &&ThreadShared| {
            shared.owner.compare_exchange(UNOWNED, tid.0, SeqCst, SeqCst).is_ok()
        };
        let shared = process.threads.iter().find(claim).or_else(|| Self::build(process, tid))?;
        // SAFETY: the claim makes this thread the only user.
        let thread = unsafe { &mut *shared.thread.as_ptr() };
        (thread.tid, thread.inherited_range) = (tid, RangeRef::NONE);
        (thread.is_main, thread.has_deferred_work) = (tid.0 == std::process::id(), false);
        // SAFETY: the call only returns an address.
        shared.errno.store(unsafe { libc::__errno_location() }, Release);
        overrides::apply_pending(shared, tid);
        Some(shared.thread)
    }

    /// Returns the shared part of a thread's state.
    ///
    /// # Safety
    /// The pointer is from [`ThreadShared::take`].
    #[inline(always)]
    pub(super) unsafe fn of(thread: NonNull<Thread>) -> &'static Self {
        // SAFETY: both are in one allocation, which is never freed.
        unsafe { thread.byte_sub(std::mem::offset_of!(ThreadMemory, 1)).cast().as_ref() }
    }

    pub(super) fn leave(&self) {
        overrides::forget(self);
        self.in_callback.leave(ContextSet::NONE);
        self.owner.store(UNOWNED, SeqCst);
    }

    pub(crate) fn owner(&self) -> Tid {
        Tid(self.owner.load(SeqCst))
    }

    /// Builds a new state. It uses no `malloc`: the thread may be in a signal handler that
    /// interrupted it.
    #[inline(never)]
    fn build(process: &'static Process, tid: Tid) -> Option<&'static Self> {
        let pages = storage::anonymous(size_of::<ThreadMemory>().div_ceil(8))?;
        let memory = pages.as_ptr().cast::<ThreadMemory>().cast_mut();
        let (producer, rings) = Rings::new(process)?;
        let slots = process.storage.slots(StackKind::ALL.len() * FIRST_STACK_DEPTH)?;
        let stack = |index| {
            let slots = &slots[index * FIRST_STACK_DEPTH..][..FIRST_STACK_DEPTH];
            Stack::new(StackKind::ALL[index], slots)
        };
        // SAFETY: the pages are new, zeroed and never freed, and they are large enough and aligned
        // for both structures.
        unsafe {
            (&raw mut (*memory).0).write(Self {
                overrides: ThreadOverrides::unfiltered(),
                process,
                in_callback: InCallback::default(),
                errno: AtomicPtr::default(),
                owner: AtomicU32::new(tid.0),
                thread: NonNull::new_unchecked(&raw mut (*memory).1),
                older: AtomicPtr::default(),
                range_slots: RangeSlots::default(),
                rings,
                space_freed: Wakeup::default(),
            });
            let shared = &(*memory).0;
            write_thread!(shared.thread.as_ptr(), {
                output: Output::new(producer, shared),
                stacks: std::array::from_fn(stack),
                last_id: IDS_PER_BLOCK - 1,
                tid: tid,
                shared: shared,
                inherited_range: RangeRef::NONE,
                is_main: false,
                has_deferred_work: false,
                client_data: Default::default(),
                forked_ranges: Default::default(),
            });
            process.threads.add(shared);
            Some(shared)
        }
    }
}
