//! What contexts ask of single threads: to be muted, or to carry an external correlation ID.
//!
//! Any thread may ask for any other, even before that one's first event, so the requests are kept
//! by thread ID under a lock. The hot path reads a copy in the thread's seat.

use super::Seat;
use super::confinement::confined;
use crate::context::held;
use crate::os::{lock, without_signals};
use crate::process::Process;
use crate::{Context, PerProcess, clock};
use rocprof_record::{ContextSet, MAX_CONTEXTS, Tid};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

/// The contexts whose records carry tags.
static TAG_USERS: AtomicU32 = AtomicU32::new(0);
static BOOK: PerProcess<Book> = PerProcess::new();

struct Book {
    requests: Mutex<FxHashMap<Tid, Requests>>,
    main_tid: Tid,
    /// A thread with no external ID of its own uses the main thread's.
    main_thread: Preferences,
}

impl Default for Book {
    fn default() -> Self {
        let main_tid = Tid(std::process::id());
        Self { requests: Mutex::default(), main_tid, main_thread: Preferences::default() }
    }
}

#[derive(Default)]
struct Requests {
    muted: ContextSet,
    externals: FxHashMap<usize, Vec<u64>>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Preferences {
    /// Some context is muted here, or is confined or held.
    may_hide: AtomicBool,
    /// None is, and the clock is the TSC.
    has_short_way: AtomicBool,
    muted: AtomicU32,
    with_external: AtomicU32,
    external: [AtomicU64; MAX_CONTEXTS],
}

impl Preferences {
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

    fn external(&self, context: usize) -> Option<u64> {
        let is_set =
            ContextSet(self.with_external.load(Acquire)).intersects(ContextSet::only(context));
        is_set.then(|| self.external[context].load(Relaxed))
    }

    fn mirror(&self, requests: &Requests) {
        let mut with_external = ContextSet::NONE;
        for (&context, stack) in &requests.externals {
            if let Some(&id) = stack.last() {
                self.external[context].store(id, Relaxed);
                with_external = with_external | ContextSet::only(context);
            }
        }
        self.with_external.store(with_external.0, Release);
        self.muted.store(requests.muted.0, Relaxed);
        self.set_may_hide(!(requests.muted | confined() | held()).is_empty());
    }
}

fn change<R>(tid: Tid, edit: impl FnOnce(&mut Requests) -> R) -> R {
    let book = BOOK.get();
    let mut all = lock(&book.requests);
    let requests = all.entry(tid).or_default();
    let result = edit(requests);
    // Pairs with `adopt`: either that finds the book, or this finds the seat.
    fence(SeqCst);
    let mut seats = Process::current().into_iter().flat_map(|process| process.seats.iter());
    if let Some(seat) = seats.find(|seat| seat.occupant() == tid) {
        seat.preferences.mirror(requests);
    }
    if tid == book.main_tid {
        book.main_thread.mirror(requests);
    }
    result
}

pub(crate) fn mute(context: Context, tid: Tid, muted: bool) {
    // A program may pause from a signal handler, which must not find the lock held.
    without_signals(|| {
        change(tid, |requests| {
            let others = requests.muted - context.as_set();
            requests.muted = if muted { others | context.as_set() } else { others };
        });
    });
}

/// Returns false if the context did already.
pub(crate) fn use_tags(context: Context) -> bool {
    !have_tags(context.as_set())
        && TAG_USERS.fetch_or(context.as_set().0, SeqCst) & context.as_set().0 == 0
}

pub(crate) fn push_external(context: Context, tid: Tid, id: u64) {
    context.use_tags();
    change(tid, |requests| requests.externals.entry(context.index()).or_default().push(id));
}

pub(crate) fn pop_external(context: Context, tid: Tid) -> Option<u64> {
    change(tid, |requests| requests.externals.get_mut(&context.index())?.pop())
}

pub(super) fn adopt(seat: &Seat, tid: Tid) {
    if !(confined() | held()).is_empty() {
        seat.preferences.set_may_hide(true);
    }
    fence(SeqCst);
    if let Some(book) = BOOK.peek() {
        seat.preferences.mirror(lock(&book.requests).get(&tid).unwrap_or(&Requests::default()));
    }
}

/// The kernel will give the occupant's ID to another thread.
pub(super) fn forget(seat: &Seat) {
    if let Some(book) = BOOK.peek() {
        lock(&book.requests).remove(&seat.occupant());
    }
}

#[inline(always)]
pub(crate) fn have_tags(contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(TAG_USERS.load(Relaxed)))
}

/// The external ID that a context has set for the seat's thread, or zero.
pub(super) fn external(seat: &Seat, context: usize) -> u64 {
    let of_main_thread = || BOOK.peek()?.main_thread.external(context);
    seat.preferences.external(context).or_else(of_main_thread).unwrap_or(0)
}
