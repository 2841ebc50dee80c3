//! What contexts ask of single threads: to be muted, or to carry an external correlation ID.
//!
//! Any thread may ask for any other, even before that one's first event, so the requests are kept
//! by thread ID under a lock. A signal handler may ask too, so signals are blocked while the lock is
//! held. A thread that has recorded reaches its own external IDs through its seat, with no lock.

use super::external_ids::ExternalIds;
use super::range_filter::confined;
use super::{ThreadShared, entry};
use crate::context::held;
use crate::process::Process;
use crate::{Context, clock};
use rocprof_os::PerProcess;
use rocprof_os::{lock, without_signals};
use rocprof_record::{ContextSet, Tid};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, fence};

/// The contexts whose records carry tags.
static TAG_USERS: AtomicU32 = AtomicU32::new(0);
static BOOK: PerProcess<Book> = PerProcess::new();

#[derive(Default)]
struct Book {
    threads: Mutex<Threads>,
    /// A thread with no external ID of its own uses the main thread's.
    main_thread: ExternalIds,
}

#[derive(Default)]
struct Threads {
    requests: FxHashMap<Tid, Requests>,
    /// Those of threads that have exited. They are never freed, as seats point to them.
    spare: Vec<&'static ExternalIds>,
}

#[derive(Clone, Copy, Default)]
struct Requests {
    muted: ContextSet,
    external: Option<&'static ExternalIds>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct ThreadOverrides {
    /// Some context is muted here, or is confined or held.
    may_hide: AtomicBool,
    /// None is, and the clock is the TSC.
    has_short_way: AtomicBool,
    muted: AtomicU32,
    external: AtomicPtr<ExternalIds>,
}

impl ThreadOverrides {
    #[inline(always)]
    pub(super) fn may_hide(&self) -> bool {
        self.may_hide.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn has_short_way(&self) -> bool {
        self.has_short_way.load(Relaxed)
    }

    fn set_may_hide(&self, may_hide: bool) {
        self.may_hide.store(may_hide, Relaxed);
        self.has_short_way.store(!may_hide && clock::is_tsc(), Relaxed);
    }

    /// Those of a thread that no context has asked anything of.
    pub(super) fn usual() -> Self {
        Self { has_short_way: clock::is_tsc().into(), ..Self::default() }
    }

    pub(super) fn muted(&self) -> ContextSet {
        ContextSet(self.muted.load(Relaxed))
    }

    fn external(&self) -> Option<&'static ExternalIds> {
        // SAFETY: the pointer is null or comes from a `'static` reference.
        unsafe { self.external.load(Acquire).as_ref() }
    }

    fn mirror(&self, requests: Requests) {
        let external = requests.external.map_or(std::ptr::null(), std::ptr::from_ref);
        self.external.store(external.cast_mut(), Release);
        self.muted.store(requests.muted.0, Relaxed);
        self.set_may_hide(!(requests.muted | confined() | held()).is_empty());
    }
}

impl Book {
    fn with_threads<R>(&self, work: impl FnOnce(&mut Threads) -> R) -> R {
        without_signals(|| work(&mut lock(&self.threads)))
    }
}

/// `edit` also gets the spare external IDs.
fn change<R>(tid: Tid, edit: impl FnOnce(&mut Requests, &mut Vec<&'static ExternalIds>) -> R) -> R {
    BOOK.get().with_threads(|threads| {
        let requests = threads.requests.entry(tid).or_default();
        let result = edit(requests, &mut threads.spare);
        // Pairs with `adopt`: either that finds the book, or this finds the seat.
        fence(SeqCst);
        let mut seats = Process::current().into_iter().flat_map(|process| process.seats.iter());
        if let Some(seat) = seats.find(|seat| seat.occupant() == tid) {
            seat.preferences.mirror(*requests);
        }
        result
    })
}

pub(crate) fn mute(context: Context, tid: Tid, muted: bool) {
    change(tid, |requests, _| {
        let others = requests.muted - context.as_set();
        requests.muted = if muted { others | context.as_set() } else { others };
    });
}

/// Returns false if the context did already.
pub(crate) fn use_client_data(context: Context) -> bool {
    !have_tags(context.as_set())
        && TAG_USERS.fetch_or(context.as_set().0, SeqCst) & context.as_set().0 == 0
}

fn with_external_ids<R>(tid: Tid, work: impl FnOnce(&ExternalIds) -> R) -> R {
    let own_seat = entry::own_seat().filter(|seat| seat.occupant() == tid);
    if let Some(own) = own_seat.and_then(|seat| seat.preferences.external()) {
        return work(own);
    }
    change(tid, |requests, spare| {
        work(requests.external.get_or_insert_with(|| match tid.0 == std::process::id() {
            true => &BOOK.get().main_thread,
            false => spare.pop().unwrap_or_else(|| Box::leak(Box::default())),
        }))
    })
}

pub(crate) fn push_external(context: Context, tid: Tid, id: u64) {
    context.use_client_data();
    with_external_ids(tid, |ids| ids.push(context.index(), id));
}

pub(crate) fn pop_external(context: Context, tid: Tid) -> Option<u64> {
    with_external_ids(tid, |ids| ids.pop(context.index()))
}

pub(super) fn adopt(seat: &ThreadShared, tid: Tid) {
    if !(confined() | held()).is_empty() {
        seat.preferences.set_may_hide(true);
    }
    fence(SeqCst);
    if let Some(book) = BOOK.peek() {
        book.with_threads(|threads| {
            seat.preferences.mirror(threads.requests.get(&tid).copied().unwrap_or_default())
        });
    }
}

/// The kernel will give the occupant's ID to another thread.
pub(super) fn forget(seat: &ThreadShared) {
    let Some(book) = BOOK.peek() else { return };
    book.with_threads(|threads| {
        let ids = threads.requests.remove(&seat.occupant()).and_then(|requests| requests.external);
        let ids = ids.filter(|&ids| !std::ptr::eq(ids, &book.main_thread));
        threads.spare.extend(ids.inspect(|ids| ids.clear()));
    });
}

#[inline(always)]
pub(crate) fn have_tags(contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(TAG_USERS.load(Relaxed)))
}

/// The external ID that a context has set for the seat's thread, or zero.
pub(super) fn external(seat: &ThreadShared, context: usize) -> u64 {
    let of_main_thread = || BOOK.peek()?.main_thread.top(context);
    seat.preferences
        .external()
        .and_then(|own| own.top(context))
        .or_else(of_main_thread)
        .unwrap_or(0)
}
