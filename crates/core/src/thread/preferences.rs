//! What contexts ask of single threads: to be muted, or to carry an external correlation ID.
//!
//! Any thread may ask for any other, even before that one's first event, so the requests are kept
//! by thread ID under a lock. The hot path reads a copy in the thread's seat.

use super::Seat;
use crate::os::{lock, without_signals};
use crate::process::Process;
use crate::{Context, PerProcess};
use rocprof_record::{ContextSet, CorrelationId, MAX_CONTEXTS, Tid};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// The contexts that have ever pushed an external ID.
static EXTERNAL_USERS: AtomicU32 = AtomicU32::new(0);
static BOOK: PerProcess<Book> = PerProcess::new();

#[derive(Default)]
struct Book {
    requests: Mutex<FxHashMap<Tid, Requests>>,
    /// A thread with no external ID of its own uses the main thread's.
    main_thread: Preferences,
}

#[derive(Default)]
struct Requests {
    muted: ContextSet,
    externals: FxHashMap<usize, Vec<u64>>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Preferences {
    muted: AtomicU32,
    with_external: AtomicU32,
    external: [AtomicU64; MAX_CONTEXTS],
}

impl Preferences {
    #[inline(always)]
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
    if tid.0 == std::process::id() {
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

pub(crate) fn push_external(context: Context, tid: Tid, id: u64) {
    EXTERNAL_USERS.fetch_or(context.as_set().0, Relaxed);
    change(tid, |requests| requests.externals.entry(context.index()).or_default().push(id));
}

pub(crate) fn pop_external(context: Context, tid: Tid) -> Option<u64> {
    change(tid, |requests| requests.externals.get_mut(&context.index())?.pop())
}

pub(super) fn adopt(seat: &Seat, tid: Tid) {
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
pub(super) fn have_externals(contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(EXTERNAL_USERS.load(Relaxed)))
}

/// The external IDs that a record found when it began, one for each of its contexts.
#[derive(Default)]
pub(super) struct Externals {
    /// Tells them from those of an earlier record in the same place.
    owner: (CorrelationId, ContextSet),
    ids: Vec<u64>,
}

impl Externals {
    pub(super) const NONE: &Self =
        &Self { owner: (CorrelationId::NONE, ContextSet::NONE), ids: Vec::new() };

    #[inline(always)]
    pub(super) fn capture(&mut self, contexts: ContextSet, owner: CorrelationId, seat: &Seat) {
        if have_externals(contexts) {
            self.read(contexts, owner, seat);
        }
    }

    #[cold]
    fn read(&mut self, contexts: ContextSet, owner: CorrelationId, seat: &Seat) {
        let of_main_thread = |context| BOOK.peek()?.main_thread.external(context);
        let id = |context| seat.preferences.external(context).or_else(|| of_main_thread(context));
        self.owner = (owner, contexts);
        self.ids.clear();
        self.ids.extend(contexts.indices().map(|context| id(context).unwrap_or(0)));
    }

    pub(super) fn of(&self, id: CorrelationId, contexts: ContextSet) -> &[u64] {
        if self.owner == (id, contexts) { &self.ids } else { &[] }
    }
}
