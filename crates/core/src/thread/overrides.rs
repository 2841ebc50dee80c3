//! What contexts set for single threads: being muted, and external correlation IDs.
//!
//! Any thread may set them for any other, even before that one's first event, so they are kept by
//! thread ID under a lock. A signal handler may set them too, so signals are blocked while the lock
//! is held. A thread that has recorded has a copy in its [`ThreadOverrides`], which it reads with
//! no lock.

use super::external_ids::ExternalIds;
use super::visibility::is_every_thread_filtered;
use super::{Process, ThreadShared, attach};
use crate::clock;
use rocprof_os::PerProcess;
use rocprof_os::{lock, without_signals};
use rocprof_record::{ContextSet, Tid};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, fence};

static REGISTRY: PerProcess<Registry> = PerProcess::new();

#[derive(Default)]
struct Registry {
    threads: Mutex<ByThread>,
    /// A thread with no external ID of its own uses the main thread's.
    main_thread: ExternalIds,
}

#[derive(Default)]
struct ByThread {
    requests: FxHashMap<Tid, Requests>,
    /// The stacks of threads that have exited. They are never freed, as a thread's state may still
    /// point to them.
    spare: Vec<&'static ExternalIds>,
}

#[derive(Clone, Copy, Default)]
struct Requests {
    muted: ContextSet,
    external: Option<&'static ExternalIds>,
}

/// Holds one thread's copy of what the contexts have set for it.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ThreadOverrides {
    /// Whether some context is muted here, is suspended or has a range filter.
    is_filtered: AtomicBool,
    /// Whether the thread is not filtered, and the clock is the TSC.
    has_fast_path: AtomicBool,
    muted: AtomicU32,
    external: AtomicPtr<ExternalIds>,
}

impl ThreadOverrides {
    #[inline(always)]
    pub(super) fn is_filtered(&self) -> bool {
        self.is_filtered.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn has_fast_path(&self) -> bool {
        self.has_fast_path.load(Relaxed)
    }

    fn set_filtered(&self, is_filtered: bool) {
        self.is_filtered.store(is_filtered, Relaxed);
        self.has_fast_path.store(!is_filtered && clock::is_tsc(), Relaxed);
    }

    /// Returns the overrides of a thread for which no context has set anything.
    pub(super) fn unfiltered() -> Self {
        Self { has_fast_path: clock::is_tsc().into(), ..Self::default() }
    }

    pub(super) fn muted(&self) -> ContextSet {
        ContextSet(self.muted.load(Relaxed))
    }

    fn external(&self) -> Option<&'static ExternalIds> {
        // SAFETY: the pointer is null or comes from a `'static` reference.
        unsafe { self.external.load(Acquire).as_ref() }
    }

    fn apply(&self, requests: Requests) {
        let external = requests.external.map_or(std::ptr::null(), std::ptr::from_ref);
        self.external.store(external.cast_mut(), Release);
        self.muted.store(requests.muted.0, Relaxed);
        self.set_filtered(!requests.muted.is_empty() || is_every_thread_filtered());
    }
}

impl Registry {
    fn with_threads<R>(&self, work: impl FnOnce(&mut ByThread) -> R) -> R {
        without_signals(|| work(&mut lock(&self.threads)))
    }
}

/// Edits what is set for `tid`, and updates that thread's copy. `edit` also gets the spare stacks
/// of external IDs.
fn change<R>(tid: Tid, edit: impl FnOnce(&mut Requests, &mut Vec<&'static ExternalIds>) -> R) -> R {
    REGISTRY.get().with_threads(|threads| {
        let requests = threads.requests.entry(tid).or_default();
        let result = edit(requests, &mut threads.spare);
        // Pairs with `apply_pending`: either that finds the registry, or this finds the thread.
        fence(SeqCst);
        let mut threads = Process::current().into_iter().flat_map(|process| process.threads.iter());
        if let Some(shared) = threads.find(|shared| shared.owner() == tid) {
            shared.overrides.apply(*requests);
        }
        result
    })
}

/// Brings every thread's copy up to date, after a change that applies to all threads.
pub(crate) fn renew_all() {
    REGISTRY.get().with_threads(|threads| {
        // Pairs with `apply_pending`, as in `change`.
        fence(SeqCst);
        for shared in Process::current().into_iter().flat_map(|process| process.threads.iter()) {
            shared
                .overrides
                .apply(threads.requests.get(&shared.owner()).copied().unwrap_or_default());
        }
    });
}

pub(crate) fn mute(context: ContextSet, tid: Tid, muted: bool) {
    change(tid, |requests, _| {
        let others = requests.muted - context;
        requests.muted = if muted { others | context } else { others };
    });
}

pub(crate) fn with_external_ids<R>(tid: Tid, work: impl FnOnce(&ExternalIds) -> R) -> R {
    let current_shared = attach::current_shared().filter(|shared| shared.owner() == tid);
    if let Some(own) = current_shared.and_then(|shared| shared.overrides.external()) {
        return work(own);
    }
    change(tid, |requests, spare| {
        work(requests.external.get_or_insert_with(|| {
            if tid.0 == std::process::id() {
                &REGISTRY.get().main_thread
            } else {
                spare.pop().unwrap_or_else(|| Box::leak(Box::default()))
            }
        }))
    })
}

/// Gives a thread that attaches what was set for it before.
pub(super) fn apply_pending(shared: &ThreadShared, tid: Tid) {
    if is_every_thread_filtered() {
        shared.overrides.set_filtered(true);
    }
    fence(SeqCst);
    if let Some(registry) = REGISTRY.peek() {
        registry.with_threads(|threads| {
            shared.overrides.apply(threads.requests.get(&tid).copied().unwrap_or_default())
        });
    }
}

/// Removes what was set for a thread that exits. The kernel will give its ID to another thread.
pub(super) fn forget(shared: &ThreadShared) {
    let Some(registry) = REGISTRY.peek() else { return };
    registry.with_threads(|threads| {
        let ids = threads.requests.remove(&shared.owner()).and_then(|requests| requests.external);
        if let Some(ids) = ids
            && !std::ptr::eq(ids, &registry.main_thread)
        {
            ids.clear();
            threads.spare.push(ids);
        }
    });
}

/// Returns the external ID that a context has set for the thread, or zero.
pub(crate) fn external_id(shared: &ThreadShared, context: usize) -> u64 {
    let of_main_thread = || REGISTRY.peek()?.main_thread.top(context);
    shared
        .overrides
        .external()
        .and_then(|own| own.top(context))
        .or_else(of_main_thread)
        .unwrap_or(0)
}
