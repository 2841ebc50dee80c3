//! The traits through which the core stores records, without knowing the format or the files.

use rocprof_record::{Anchor, ContextSet, WaitCounters};
use rocprof_ring::Position;
use std::any::Any;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// A new record refers only to a text that is among this many last ones in its ring.
pub const TEXT_LIFETIME: usize = 4096;
/// A new record refers only to a stack that is among the last ones in its ring, up to this sum of
/// their [weights](stack_weight).
pub const STACK_LIFETIME: usize = 16384;

/// Returns for how many stacks one with a text of that length counts, which bounds their memory.
pub fn stack_weight(bytes: usize) -> usize {
    bytes.div_ceil(2048)
}

/// Says what happens to a record for which a ring or a buffer has no space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// The writer waits for space, for a bounded time.
    Wait,
    /// The record is dropped and counted.
    Drop,
}

/// Holds the sink of one process, and the optional services that come with it.
pub struct Store {
    /// Takes the records.
    pub sink: Box<dyn Sink>,
    /// Provides the memory of rings and slots. Without it they are in anonymous pages.
    pub memory: Option<&'static dyn SharedMemory>,
    /// The thread that writes for the sink, if it has one.
    pub writer: Option<&'static dyn WriterThread>,
    /// The counters of the time for which the program's threads wait for the profiler.
    pub waits: Option<&'static WaitCounters>,
    /// Makes a packer for a thread. Without it, the sink gets all records as words.
    pub new_packer: Option<NewPacker>,
}

impl Store {
    /// Returns a store that is only a sink.
    pub fn of(sink: impl Sink + 'static) -> Self {
        Self { sink: Box::new(sink), memory: None, writer: None, waits: None, new_packer: None }
    }
}

/// Identifies a ring to the sink, and to whoever reads the shared memory later. A ring keeps its ID
/// when it grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingId(pub u32);

impl RingId {
    /// Stands for the ring of records that came through none.
    pub const NONE: Self = Self(u32::MAX);
}

/// Provides memory that outlives the process. The memory is zeroed, aligned to 128 bytes, and never
/// taken back.
pub trait SharedMemory: Sync {
    /// Returns memory for a ring. `is_first` is false for memory that a ring grows into, which
    /// matters less when space is short.
    fn ring(&self, ring: RingId, words: usize, is_first: bool) -> Option<&'static [AtomicU64]>;
    /// Returns memory for slots.
    fn slots(&self, words: usize) -> Option<&'static [AtomicU64]>;
    /// Notes that the process still ran at that moment. Only the drain calls it.
    fn note_heartbeat(&self, now: Anchor);
}

/// Controls the thread that writes what the sink has accepted. That thread runs only while the
/// drain does, so neither keeps a process alive. Only in a process that is exiting does it stay.
pub trait WriterThread: Sync {
    /// Runs on a thread of the program, before a drain thread starts.
    fn drain_starts(&'static self);
    /// Runs once for each call of [`WriterThread::drain_starts`], unless the process is exiting.
    fn drain_ends(&self);
}

/// Holds records in a form that only the store knows.
pub type Packed = Box<dyn Any + Send>;

/// Makes a [`Packer`].
pub type NewPacker = fn() -> Box<dyn Packer>;

/// Does the part of a sink's work that needs no shared state, on the thread that made the records.
///
/// It may run in a signal handler and on a small stack, so it takes no lock and does not recurse.
pub trait Packer: Send {
    /// Packs the words up to `end` of a ring. `spare` is an earlier result, whose memory it reuses.
    fn pack(&mut self, ring: RingId, words: &[u64], end: Position, spare: Option<Packed>)
    -> Packed;
}

/// Takes every record straight from the rings, on the drain.
///
/// Only [`Sink::flush`] and [`Sink::finish`] may wait for storage.
pub trait Sink: Send {
    /// Takes the words up to `end` of a ring. The ring reuses them afterwards.
    fn accept(&mut self, ring: RingId, words: &[u64], end: Position);

    /// Takes the next records of a ring from a [`Packer`] of the sink's store, in place of their
    /// words.
    fn accept_packed(&mut self, _ring: RingId, _packed: &Packed) {}

    /// Returns whether a thread of the program may call [`Sink::accept_packed`] with these records
    /// now. That needs the call to be brief, to use little stack, and to write no file.
    fn accepts_quickly(&self, _packed: &Packed) -> bool {
        false
    }

    /// Returns whether records come faster than the sink can write them, so that more would be lost.
    fn is_falling_behind(&self) -> bool {
        false
    }

    /// Runs after each sweep of the rings.
    fn end_sweep(&mut self) {}

    /// Returns whether [`Sink::accept_open_records`] is to follow the coming sweep.
    fn wants_open_records(&mut self) -> bool {
        false
    }

    /// Takes the records that were in their slots before the sweep.
    ///
    /// Every record has then been accepted, is among these, or began after
    /// [`Sink::wants_open_records`]. So the sink can tell which texts are still needed.
    fn accept_open_records(&mut self, _open: &[u64]) {}

    /// Returns the time within which the next sweep must come, even if nothing is recorded.
    fn next_sweep_within(&self) -> Option<Duration> {
        None
    }

    /// Returns whether [`Sink::end_capture`] is to follow the sweep that has just ended.
    /// `has_gpu_work` tells whether some contexts have a kernel or a copy in flight.
    fn wants_to_end_capture(&mut self, _has_gpu_work: &dyn Fn(ContextSet) -> bool) -> bool {
        false
    }

    /// Does for one capture what [`Sink::close`] does for the process.
    fn end_capture(&mut self, _open: &[u64]) {}

    /// Waits a bounded time until all that was accepted is stored.
    fn flush(&mut self) {}

    /// Runs after the last sweep. `open` has the records that were still in their slots.
    fn close(&mut self, open: &[u64]);

    /// Runs after [`Sink::close`], and waits a bounded time until the trace is complete.
    fn finish(self: Box<Self>) {}
}
