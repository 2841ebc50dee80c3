//! What the runtime plugs into the core: sources at one end, the store at the other.

use crate::{Thread, clock, context, fork, thread};
use rocprof_record::WaitCounters;
use rocprof_ring::Position;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

/// A thread names no text in a new record that is not among the last so many in its ring.
pub const TEXT_LIFETIME: usize = 4096;

pub struct Setup {
    /// The size to which a busy thread's ring grows, both halves together.
    pub ring_bytes: usize,
    pub when_full: WhenFull,
    pub sources: &'static [&'static dyn Source],
    /// Runs once in each process, at its first event.
    pub open_store: fn() -> Option<Store>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Wait,
    Drop,
}

/// A source of events.
pub trait Source: Sync {
    /// A context has selected more operations: see [`crate::is_selected`].
    fn selection_changed(&self) {}

    /// The process's first event is about to be recorded. Says what was learnt before it.
    fn describe(&self, _thread: &mut Thread) {}

    /// Records the work that has finished elsewhere. Must not wait for the drain.
    fn poll(&self) -> Polled {
        Polled::default()
    }

    /// Runs on a thread that has recorded, as it exits.
    fn thread_exits(&self) {}

    /// Runs in a forked child, on its only thread.
    fn forked(&self) {}
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Polled {
    /// Some work has yet to finish, so polling must go on.
    pub in_flight: bool,
    /// Finished work was left, for want of room in the ring.
    pub more: bool,
    /// What was found, as a share of what should gather between two polls.
    pub load: f64,
}

impl Polled {
    pub fn merge(self, other: Self) -> Self {
        Self {
            in_flight: self.in_flight || other.in_flight,
            more: self.more || other.more,
            load: self.load.max(other.load),
        }
    }
}

pub struct Store {
    pub sink: Box<dyn Sink>,
    pub memory: Option<&'static dyn SharedMemory>,
    pub writer: Option<&'static dyn WriterThread>,
    /// Where to count the time for which the program's threads wait for us.
    pub waits: Option<&'static WaitCounters>,
}

impl Store {
    /// Returns a store that is only a sink.
    pub fn of(sink: impl Sink + 'static) -> Self {
        Self { sink: Box::new(sink), memory: None, writer: None, waits: None }
    }
}

/// Names a ring to the sink, and to whoever reads the shared memory later.
/// A ring keeps its name when it grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingId(pub u32);

/// Memory that outlives the process. It comes zeroed, aligned to 128 bytes, and for good.
pub trait SharedMemory: Sync {
    /// `is_first` is false for memory that a ring grows into, which matters less when room is short.
    fn ring(&self, ring: RingId, words: usize, is_first: bool) -> Option<&'static [AtomicU64]>;
    fn slots(&self, words: usize) -> Option<&'static [AtomicU64]>;
}

/// The thread that writes what the sink has accepted. It runs for as long as a drain does, so it
/// never keeps a process alive either.
pub trait WriterThread: Sync {
    /// Runs on a thread of the program, before a drain thread starts.
    fn drain_starts(&'static self);
    /// Runs once for each call of [`WriterThread::drain_starts`].
    fn drain_ends(&self);
}

/// Takes every record straight from the rings, on the drain.
///
/// Only [`Sink::flush`] and [`Sink::finish`] may wait for storage.
pub trait Sink: Send {
    /// Takes the words up to `end` of a ring. The ring reuses them afterwards.
    fn accept(&mut self, ring: RingId, words: &[u64], end: Position);

    /// Runs after each sweep of the rings.
    fn end_sweep(&mut self) {}

    /// Asked before each sweep: whether [`Sink::accept_open_records`] is to follow it.
    fn wants_open_records(&mut self) -> bool {
        false
    }

    /// `open` has the records that were in their slots before the sweep. So every record has
    /// been accepted, is among those, or began after the question.
    fn accept_open_records(&mut self, _open: &[u64]) {}

    /// Waits a bounded time until all that was accepted is stored.
    fn flush(&mut self) {}

    /// Follows the last sweep. `open` has the records that were still in their slots.
    fn close(&mut self, open: &[u64]);

    /// Follows [`Sink::close`], and waits a bounded time until the trace is complete.
    fn finish(self: Box<Self>) {}
}

static SETUP: OnceLock<Setup> = OnceLock::new();

/// Call it once, before any context is started.
pub fn install(setup: Setup) {
    if SETUP.set(setup).is_ok() {
        rocprof_os::on_panic(context::stop_all_for_good);
        clock::choose();
        rocprof_os::prepare_for_threads();
        thread::create_exit_key();
        fork::register_handlers();
    }
}

pub(crate) fn setup() -> Option<&'static Setup> {
    SETUP.get()
}

pub(crate) fn sources() -> &'static [&'static dyn Source] {
    setup().map_or(&[], |setup| setup.sources)
}
