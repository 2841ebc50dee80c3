//! A seat is a ring with its stacks. A thread takes one at its first event and leaves it to the
//! next thread when it exits, so memory is bounded by the threads alive at once.

use super::preferences::{self, ThreadOverrides};
use super::rings::Rings;
use super::{IDS_PER_BLOCK, Output, RangeRef, Stack, StackKind, Thread};
use crate::handshake::InCallback;
use crate::process::Process;
use crate::storage;
use rocprof_os::Wakeup;
use rocprof_record::{ContextSet, Tid};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};

const FIRST_STACK_DEPTH: usize = 15;
const VACANT: u32 = 0;

/// Field by field, as a whole [`Thread`] is too large for a small stack. Its texts stay zero.
macro_rules! write_thread {
    ($place:expr, { $($field:ident: $value:expr,)* }) => {
        let _lacks_no_field = |Thread { $($field: _,)* texts: _ }: Thread| ();
        $((&raw mut (*$place).$field).write($value);)*
    };
}

/// One allocation, so that a thread finds its seat without a load.
#[repr(C)]
struct Place(ThreadShared, Thread);

/// The part that other threads use too.
#[repr(C, align(128))]
pub(crate) struct ThreadShared {
    pub(super) preferences: ThreadOverrides,
    pub(super) process: &'static Process,
    pub(super) calling: InCallback,
    /// The occupant's.
    pub(super) errno: AtomicPtr<c_int>,
    occupant: AtomicU32,
    thread: NonNull<Thread>,
    older: AtomicPtr<ThreadShared>,
    pub(crate) rings: Rings,
    /// Rung when the drain has released words of the ring.
    pub(crate) room: Wakeup,
}

// SAFETY: `thread` is handed only to the one occupant; the rest is made to be shared.
unsafe impl Sync for ThreadShared {}

/// Seats are only ever added.
#[derive(Default)]
pub(crate) struct Seats {
    newest: AtomicPtr<ThreadShared>,
}

impl Seats {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static ThreadShared> {
        // SAFETY: a listed seat is complete, and is never freed.
        let follow = |link: &AtomicPtr<ThreadShared>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&self.newest), move |seat: &&'static ThreadShared| {
            follow(&seat.older)
        })
    }

    fn add(&self, seat: &'static ThreadShared) {
        let _ = self.newest.fetch_update(AcqRel, Acquire, |newest| {
            seat.older.store(newest, Release);
            Some(std::ptr::from_ref(seat).cast_mut())
        });
    }
}

impl ThreadShared {
    pub(super) fn take(process: &'static Process, tid: Tid) -> Option<NonNull<Thread>> {
        let claim = |seat: &&ThreadShared| {
            seat.occupant.compare_exchange(VACANT, tid.0, SeqCst, SeqCst).is_ok()
        };
        let seat = process.seats.iter().find(claim).or_else(|| Self::build(process, tid))?;
        // SAFETY: the claim makes this thread the only user.
        let thread = unsafe { &mut *seat.thread.as_ptr() };
        (thread.tid, thread.inherited_range) = (tid, RangeRef::NONE);
        // SAFETY: the call only returns an address.
        seat.errno.store(unsafe { libc::__errno_location() }, Release);
        preferences::adopt(seat, tid);
        Some(seat.thread)
    }

    /// # Safety
    /// The pointer is from [`ThreadShared::take`].
    #[inline(always)]
    pub(super) unsafe fn of(thread: NonNull<Thread>) -> &'static Self {
        // SAFETY: both are in one place, which is never freed.
        unsafe { thread.byte_sub(std::mem::offset_of!(Place, 1)).cast().as_ref() }
    }

    pub(super) fn leave(&self) {
        preferences::forget(self);
        self.calling.leave(ContextSet::NONE);
        self.occupant.store(VACANT, SeqCst);
    }

    pub(super) fn occupant(&self) -> Tid {
        Tid(self.occupant.load(SeqCst))
    }

    /// Uses no `malloc`: the thread may be in a signal handler that interrupted it.
    #[inline(never)]
    fn build(process: &'static Process, tid: Tid) -> Option<&'static Self> {
        let pages = storage::anonymous(size_of::<Place>().div_ceil(8))?;
        let place = pages.as_ptr().cast::<Place>().cast_mut();
        let (producer, rings) = Rings::new(process)?;
        let slots = process.storage.slots(StackKind::ALL.len() * FIRST_STACK_DEPTH)?;
        let stack = |index| Stack::new(&slots[index * FIRST_STACK_DEPTH..][..FIRST_STACK_DEPTH]);
        // SAFETY: the pages are new, zeroed and never freed, and they are large enough and aligned
        // for both structures.
        unsafe {
            (&raw mut (*place).0).write(Self {
                preferences: ThreadOverrides::usual(),
                process,
                calling: InCallback::default(),
                errno: AtomicPtr::default(),
                occupant: AtomicU32::new(tid.0),
                thread: NonNull::new_unchecked(&raw mut (*place).1),
                older: AtomicPtr::default(),
                rings,
                room: Wakeup::default(),
            });
            let seat = &(*place).0;
            write_thread!(seat.thread.as_ptr(), {
                output: Output::new(producer, seat),
                stacks: std::array::from_fn(stack),
                last_id: IDS_PER_BLOCK - 1,
                tid: tid,
                seat: seat,
                inherited_range: RangeRef::NONE,
                tags: Default::default(),
                forked_ranges: Default::default(),
            });
            process.seats.add(seat);
            Some(seat)
        }
    }
}
