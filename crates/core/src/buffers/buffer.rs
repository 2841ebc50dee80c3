//! A client's buffer, in two halves: the drain fills one while the client reads the other.

use super::CallbackThread;
use super::sync::{Condvar, Mutex, MutexGuard, lock, wait_while};
use crate::context::Context;
use crate::exact_set::AtomicExactSet;
use crate::sink::WhenFull;
use crate::{loss, wakeup};
use rocprof_os::{List, PerProcess, warn};
use rocprof_record::{ContextSet, Op};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::Duration;

static ALL: List<&'static Buffer> = List::new();

/// Holds a buffer's size and policies.
#[derive(Clone, Copy)]
pub struct BufferSettings {
    /// The size of each half. A half grows for a series of records that is larger.
    pub bytes: usize,
    /// A half is delivered once it holds this much.
    pub watermark_bytes: usize,
    /// What the drain does when both halves are full.
    pub when_full: WhenFull,
    /// How long one callback may hold everyone else up before its buffer drops records.
    pub timeout: Duration,
}

/// Holds one half of a buffer, as its callback gets it.
pub struct Delivery<'a> {
    /// The buffer that is being delivered.
    pub buffer: &'a Buffer,
    /// The records as the routes encoded them, one after another.
    pub words: &'a mut [MaybeUninit<u64>],
    /// The number of records in `words`.
    pub records: usize,
    /// How many records were dropped so far, at this buffer or before the drain.
    pub dropped: u64,
}

/// Holds the contexts and buffers of one client.
#[derive(Default)]
pub(crate) struct BufferOwner {
    pub(crate) contexts: AtomicExactSet,
    pub(crate) buffers: List<Buffer>,
    /// Each client has a thread of its own, so that another's slow callback does not hold it up.
    pub(crate) thread: CallbackThread,
}

/// Collects a client's records, and delivers them to its callback in batches.
pub struct Buffer {
    client: &'static BufferOwner,
    settings: BufferSettings,
    callback: Box<dyn Fn(Delivery) + Send + Sync>,
    thread: AtomicPtr<CallbackThread>,
    contexts: AtomicU32,
    has_retirements: AtomicBool,
    is_flush_requested: AtomicBool,
    is_closed: AtomicBool,
    state: PerProcess<(Mutex<Halves>, Condvar)>,
}

#[derive(Default)]
pub(super) struct Half {
    words: Vec<MaybeUninit<u64>>,
    records: usize,
}

#[derive(Default)]
struct Halves {
    filling: Half,
    other: OtherHalf,
    /// How many times a half has come back from the client.
    returns: u64,
    /// Whether the filling half is to go out as soon as the other is back.
    is_due: bool,
    dropped: u64,
}

enum OtherHalf {
    Spare(Half),
    WithClient,
    /// The client has kept the half beyond the timeout, or is ending from inside the callback.
    Stalled,
}

impl Default for OtherHalf {
    fn default() -> Self {
        Self::Spare(Half::default())
    }
}

/// Keeps a buffer locked for a run of records.
pub(crate) struct LockedBuffer {
    pub(crate) buffer: &'static Buffer,
    halves: MutexGuard<'static, Halves>,
}

/// Marks the moment at which a buffer has delivered all that it held at an earlier one.
pub(crate) struct FlushPoint {
    buffer: &'static Buffer,
    returns: u64,
}

impl Buffer {
    pub(crate) fn new(
        client: &'static BufferOwner,
        settings: BufferSettings,
        callback: Box<dyn Fn(Delivery) + Send + Sync>,
    ) -> Self {
        Self {
            client,
            settings,
            callback,
            thread: AtomicPtr::new(std::ptr::from_ref(&client.thread).cast_mut()),
            contexts: AtomicU32::new(0),
            has_retirements: AtomicBool::new(false),
            is_flush_requested: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            state: PerProcess::new(),
        }
    }

    pub(crate) fn register(&'static self) -> &'static Self {
        ALL.push(self)
    }

    /// Makes `thread` deliver this buffer from now on.
    pub fn assign(&self, thread: &'static CallbackThread) {
        self.thread.store(std::ptr::from_ref(thread).cast_mut(), SeqCst);
    }

    fn thread(&self) -> &'static CallbackThread {
        // SAFETY: the pointer comes from a `'static` reference.
        unsafe { &*self.thread.load(SeqCst) }
    }

    pub(crate) fn client(&self) -> &'static BufferOwner {
        self.client
    }

    pub(super) fn add_route(&self, context: Context, op: Op) {
        self.contexts.fetch_or(context.as_set().0, Relaxed);
        self.has_retirements.fetch_or(op == Op::RETIREMENT, Relaxed);
    }

    /// Waits until all that the buffer holds now is delivered. Returns false if the client stalls.
    pub(crate) fn deliver_all(&'static self) -> bool {
        let awaited = self.send_all().returns;
        let mut halves = self.halves();
        while halves.returns < awaited && matches!(halves.other, OtherHalf::WithClient) {
            halves = self.await_return(halves);
        }
        halves.returns >= awaited || !matches!(halves.other, OtherHalf::Stalled) || self.is_closed()
    }

    /// Asks the drain to send the buffer's records after its next sweep.
    pub(crate) fn request_flush(&self) {
        self.is_flush_requested.store(true, SeqCst);
        wakeup::wake_drain();
    }

    /// Closes the buffer. No callback begins afterwards, and one that is running on another thread
    /// is waited for.
    pub fn close(&'static self) {
        self.is_closed.store(true, SeqCst);
        let mut halves = self.halves();
        halves.dropped += std::mem::take(&mut halves.filling).records as u64;
        while matches!(halves.other, OtherHalf::WithClient) && !rocprof_os::is_internal_thread() {
            halves = self.await_return(halves);
        }
        if let OtherHalf::Spare(spare) = &mut halves.other {
            *spare = Half::default();
        }
    }

    /// Returns whether the buffer has been closed.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.halves().dropped
    }

    /// Returns whether a half is with the client, or on its way there.
    pub fn is_busy(&self) -> bool {
        !matches!(self.halves().other, OtherHalf::Spare(_))
    }

    /// Adds a record that belongs to no thread's ring.
    pub fn push<T: Copy>(&'static self, record: T) {
        const { assert!(size_of::<T>().is_multiple_of(8) && align_of::<T>() <= 8) };
        // SAFETY: the destination has the size and the alignment of a `T`.
        let write = |destination: &mut [MaybeUninit<u64>]| unsafe {
            destination.as_mut_ptr().cast::<T>().write(record)
        };
        let may_wait = !rocprof_os::is_internal_thread();
        self.lock().push(size_of::<T>() / 8, may_wait, write);
    }

    pub(crate) fn lock(&'static self) -> LockedBuffer {
        LockedBuffer { buffer: self, halves: self.halves() }
    }

    fn halves(&self) -> MutexGuard<'static, Halves> {
        lock(&self.state.get().0)
    }

    /// Sends what the buffer holds to its thread, without waiting.
    pub(crate) fn send_all(&'static self) -> FlushPoint {
        let mut halves = self.halves();
        let pending = u64::from(!matches!(halves.other, OtherHalf::Spare(_)))
            + u64::from(halves.filling.records > 0);
        let returns = halves.returns + pending;
        self.send_when_possible(&mut halves);
        FlushPoint { buffer: self, returns }
    }

    #[cold]
    fn send_when_possible(&'static self, halves: &mut Halves) {
        halves.is_due = halves.filling.records > 0;
        if let OtherHalf::Spare(spare) = &mut halves.other
            && halves.is_due
        {
            let full = std::mem::replace(&mut halves.filling, std::mem::take(spare));
            (halves.other, halves.is_due) = (OtherHalf::WithClient, false);
            if let Err(refused) = self.thread().send(self, full) {
                halves.dropped += refused.records as u64;
                halves.take_back(refused);
            }
        }
    }

    fn await_return(&self, halves: MutexGuard<'static, Halves>) -> MutexGuard<'static, Halves> {
        let before = halves.returns;
        let is_out = |halves: &Halves| {
            halves.returns == before && matches!(halves.other, OtherHalf::WithClient)
        };
        let (mut halves, is_back) =
            wait_while(&self.state.get().1, halves, self.settings.timeout, is_out);
        if !is_back {
            halves.other = OtherHalf::Stalled;
            self.state.get().1.notify_all();
            warn(
                "a client's callback does not return; its records are dropped and counted until it does",
            );
        }
        halves
    }

    /// Returns the deliveries that must come before this buffer's next one.
    ///
    /// A client frees what it knows of an ID when that retires. So retirements wait for what the
    /// client's other buffers hold.
    pub(super) fn prerequisites(&self) -> Vec<FlushPoint> {
        let has_retirements = |buffer: &Buffer| buffer.has_retirements.load(Relaxed);
        let others = self.client.buffers.iter().filter(|other| !has_retirements(other));
        if has_retirements(self) { others.map(Self::send_all).collect() } else { Vec::new() }
    }

    /// Runs the client's callback, on the callback thread.
    pub(super) fn deliver(&'static self, mut half: Half) {
        let dropped = loss::undelivered(ContextSet(self.contexts.load(Relaxed))) + self.dropped();
        let is_closed = self.is_closed();
        if !is_closed {
            (self.callback)(Delivery {
                buffer: self,
                words: &mut half.words,
                records: half.records,
                dropped,
            });
        }
        let mut halves = self.halves();
        halves.dropped += if is_closed { half.records as u64 } else { 0 };
        halves.take_back(half);
        if halves.is_due {
            self.send_when_possible(&mut halves);
        }
        self.state.get().1.notify_all();
    }

    /// Releases those who wait for the running callback. It is called from inside that callback.
    pub(super) fn abandon_delivery(&self) {
        self.halves().other = OtherHalf::Stalled;
        self.state.get().1.notify_all();
    }
}

impl Halves {
    fn take_back(&mut self, mut half: Half) {
        half.words.clear();
        (self.other, self.returns) =
            (OtherHalf::Spare(Half { records: 0, ..half }), self.returns + 1);
    }
}

impl FlushPoint {
    pub(super) fn is_settled(&self) -> bool {
        let halves = self.buffer.halves();
        halves.returns >= self.returns || !matches!(halves.other, OtherHalf::WithClient)
    }
}

impl LockedBuffer {
    /// Takes a record of that many words, or counts it as dropped.
    #[inline(always)]
    pub(crate) fn push(
        self,
        words: usize,
        may_wait: bool,
        write: impl FnOnce(&mut [MaybeUninit<u64>]),
    ) -> Self {
        self.push_together((words, 1), may_wait, write)
    }

    /// Takes records that are to be delivered in one batch, or counts them all as dropped.
    #[inline(always)]
    pub(crate) fn push_together(
        mut self,
        (words, records): (usize, usize),
        may_wait: bool,
        write: impl FnOnce(&mut [MaybeUninit<u64>]),
    ) -> Self {
        if self.halves.filling.words.spare_capacity_mut().len() < words {
            self = self.make_space(words, may_wait);
        }
        let half = &mut self.halves.filling;
        let Some(destination) = half.words.spare_capacity_mut().get_mut(..words) else {
            self.halves.dropped += records as u64;
            return self;
        };
        // SAFETY: a word that may be uninitialized needs no initializing.
        write(unsafe { destination.assume_init_mut() });
        // SAFETY: as above, and the words are within the capacity.
        unsafe { half.words.set_len(half.words.len() + words) };
        half.records += records;
        if half.words.len() * 8 >= self.buffer.settings.watermark_bytes && !self.halves.is_due {
            self.buffer.send_when_possible(&mut self.halves);
        }
        self
    }

    /// Gives `fill` the space that is left below the watermark. `fill` returns how many words and
    /// how many records it has put there.
    #[inline(always)]
    pub(crate) fn extend(&mut self, fill: impl FnOnce(&mut [MaybeUninit<u64>]) -> (usize, usize)) {
        let is_due = self.halves.is_due;
        let limit = if is_due {
            usize::MAX
        } else {
            self.buffer.settings.watermark_bytes.saturating_sub(1) / 8
        };
        let half = &mut self.halves.filling;
        let space = limit.min(half.words.capacity()).saturating_sub(half.words.len());
        // SAFETY: a word that may be uninitialized needs no initializing.
        let (words, records) =
            fill(unsafe { half.words.spare_capacity_mut()[..space].assume_init_mut() });
        // SAFETY: as above, and the words are within the capacity.
        unsafe { half.words.set_len(half.words.len() + words.min(space)) };
        half.records += records;
    }

    pub(crate) fn count_as_dropped(mut self) -> Self {
        self.halves.dropped += 1;
        self
    }

    #[cold]
    fn make_space(self, words: usize, may_wait: bool) -> Self {
        let Self { buffer, mut halves } = self;
        let may_wait = may_wait && buffer.settings.when_full == WhenFull::Wait;
        while halves.filling.records > 0 && halves.filling.words.spare_capacity_mut().len() < words
        {
            buffer.send_when_possible(&mut halves);
            if !(halves.is_due && may_wait && matches!(halves.other, OtherHalf::WithClient)) {
                break;
            }
            halves = buffer.await_return(halves);
        }
        if halves.filling.records == 0 && !buffer.is_closed() {
            // Without the memory, the record is dropped.
            let _ = halves.filling.words.try_reserve_exact(words.max(buffer.settings.bytes / 8));
        }
        Self { buffer, halves }
    }
}

/// Starts the callback threads that the open buffers lack, on a thread that has just attached.
pub(crate) fn start_callback_threads() {
    for buffer in ALL.iter().filter(|buffer| !buffer.is_closed()) {
        buffer.thread().start();
    }
}

/// Returns the buffers whose flush an internal thread has asked for since the last call.
pub(crate) fn take_requested_flushes() -> Vec<&'static Buffer> {
    let is_requested = |buffer: &&Buffer| {
        buffer.is_flush_requested.load(Relaxed) && buffer.is_flush_requested.swap(false, SeqCst)
    };
    ALL.iter().copied().filter(is_requested).collect()
}
