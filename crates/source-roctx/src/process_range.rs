//! Start and stop: ranges that any thread may end.
//!
//! A traced range waits in an entry of a table. Its ID holds the entry's number below the range's
//! correlation ID, so a stop finds it at once, and a stale or invented ID matches nothing.

use crate::filter;
use crate::message::Message;
use crate::unmatched::note_unmatched;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, Correlation, Event, Pending, Phase, SharedPayload, Thread,
};
use rocprof_core::{clock, has_callbacks, interest, lose};
use rocprof_os::{PerProcess, fast_local, lock, transparently};
use rocprof_record::{ContextSet, Loss, Op, Ticks};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

const NUMBER_BITS: u32 = 16;
const ENTRIES_PER_BLOCK: usize = 64;
/// Entries are numbered from 1, since 0 marks an untraced range.
const BLOCKS: usize = (1 << NUMBER_BITS) / ENTRIES_PER_BLOCK - 1;
const FREE: u64 = 0;

static OPEN_RANGES: PerProcess<OpenRanges> = PerProcess::new();

#[repr(align(64))]
struct Entry {
    range_id: AtomicU64,
    passes_filter: AtomicBool,
    pending: UnsafeCell<Pending>,
}

// SAFETY: `pending` belongs to whoever has the entry's number from a free list, or has swapped
// `range_id` for `FREE`.
unsafe impl Sync for Entry {}

struct OpenRanges {
    blocks: Vec<OnceLock<Vec<Entry>>>,
    free: Mutex<Vec<u16>>,
}

impl Default for OpenRanges {
    fn default() -> Self {
        Self { blocks: (0..BLOCKS).map(|_| OnceLock::new()).collect(), free: Mutex::default() }
    }
}

impl OpenRanges {
    #[inline(always)]
    fn entry(&self, number: u16) -> Option<&Entry> {
        let index = usize::from(number).checked_sub(1)?;
        self.blocks.get(index / ENTRIES_PER_BLOCK)?.get()?.get(index % ENTRIES_PER_BLOCK)
    }

    /// Returns the range's record if the range is open. Its entry is then the caller's alone.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    fn claim(&self, range_id: u64) -> Option<&mut Pending> {
        let entry = self.entry(range_id as u16)?;
        entry.range_id.compare_exchange(range_id, FREE, Acquire, Relaxed).ok()?;
        // SAFETY: this thread swapped the ID out.
        Some(unsafe { &mut *entry.pending.get() })
    }

    #[cold]
    fn take_free(&self, thread: &mut Thread) -> Option<u16> {
        let mut free = lock(&self.free);
        if free.is_empty() {
            let block = self.blocks.iter().position(|block| block.get().is_none())?;
            let entry = |pending| Entry {
                range_id: AtomicU64::new(FREE),
                passes_filter: AtomicBool::new(false),
                pending: UnsafeCell::new(pending),
            };
            let entries: Vec<Entry> = thread.new_pending(ENTRIES_PER_BLOCK).map(entry).collect();
            free.extend(
                (1..=entries.len()).map(|index| (block * ENTRIES_PER_BLOCK + index) as u16),
            );
            self.blocks[block].get_or_init(|| entries);
        }
        free.pop()
    }
}

/// Holds the free entries that this thread keeps, so that it needs no lock.
struct Spares {
    count: Cell<usize>,
    numbers: [Cell<u16>; 12],
}

fast_local!(fn spare_range_entries() -> &Spares);

impl Spares {
    #[inline(always)]
    fn take(&self) -> Option<u16> {
        self.count.set(self.count.get().checked_sub(1)?);
        Some(self.numbers[self.count.get()].get())
    }

    #[inline(always)]
    fn put(&self, number: u16, table: &OpenRanges) {
        if let Some(spare) = self.numbers.get(self.count.get()) {
            spare.set(number);
            self.count.set(self.count.get() + 1);
        } else {
            transparently(|| {
                lock(&table.free).extend(std::iter::from_fn(|| self.take()).chain([number]))
            });
        }
    }
}

/// Gives this thread's free entries back.
pub(crate) fn thread_exits() {
    if let Some(table) = OPEN_RANGES.peek() {
        lock(&table.free).extend(std::iter::from_fn(|| spare_range_entries().take()));
    }
}

pub(crate) fn forked() {
    spare_range_entries().count.set(0);
}

/// Opens a range. Returns its ID, which is never zero.
#[inline(always)]
pub fn start(message: Message) -> u64 {
    static UNTRACED: AtomicU64 = AtomicU64::new(1 << NUMBER_BITS);
    let contexts = interest(Op::PROCESS_RANGE);
    Thread::notice_request(contexts);
    let traced = if filter::is_set() && filter::matches(message) {
        start_matching(message, contexts)
    } else if contexts.is_empty() {
        None
    } else {
        start_traced(message, contexts)
    };
    traced.unwrap_or_else(|| UNTRACED.fetch_add(1 << NUMBER_BITS, Relaxed))
}

/// Starts a range that passes the filter. It takes an entry even if it makes no record, because its
/// stop must be recognized.
#[cold]
#[inline(never)]
fn start_matching(message: Message, contexts: ContextSet) -> Option<u64> {
    filter::process_range_started();
    let range_id = if has_callbacks(Op::PROCESS_RANGE, contexts) {
        start_with_callbacks(message, contexts)
    } else {
        Thread::with(contexts, |thread, contexts| {
            let event = message.event_or_placeholder(Op::PROCESS_RANGE, thread, contexts);
            open(thread, event).map(Opened::publish)
        })
        .flatten()
    };
    match range_id.and_then(|range_id| OPEN_RANGES.peek()?.entry(range_id as u16)) {
        Some(entry) => entry.passes_filter.store(true, Relaxed),
        None => filter::process_range_stopped(),
    }
    range_id
}

#[inline(never)]
fn start_traced(message: Message, contexts: ContextSet) -> Option<u64> {
    if has_callbacks(Op::PROCESS_RANGE, contexts) {
        return start_with_callbacks(message, contexts);
    }
    Thread::with(contexts, |thread, contexts| {
        let event = message.event(Op::PROCESS_RANGE, thread, contexts)?;
        open(thread, event).map(Opened::publish)
    })?
}

#[inline(never)]
fn start_with_callbacks(message: Message, contexts: ContextSet) -> Option<u64> {
    let (storage, mut payload, mut opened) =
        (&mut ClientDataStorage::new(), message.payload(), None);
    let begun = CallbackEvent::begin(Op::PROCESS_RANGE, contexts, storage, |thread, recording| {
        let event = message.event_or_placeholder(Op::PROCESS_RANGE, thread, recording);
        opened = open(thread, event);
        opened.as_ref().map(|opened| opened.correlation)
    });
    let ((callbacks, _guard), opened) = begun.zip(opened)?;
    // SAFETY: it is the payload of a range, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Enter, shared);
    // SAFETY: the entry is this thread's until it is published.
    callbacks
        .suspend_in(unsafe { &mut *opened.entry.pending.get() }, Some(message.callback_text()));
    Some(opened.publish())
}

/// Holds a range that no stop can find yet.
struct Opened {
    number: u16,
    entry: &'static Entry,
    correlation: Correlation,
}

#[inline(always)]
fn open(thread: &mut Thread, event: Event<1>) -> Option<Opened> {
    let number = spare_range_entries()
        .take()
        .or_else(|| transparently(|| OPEN_RANGES.get().take_free(thread))?);
    let Some((number, entry)) =
        number.and_then(|number| Some((number, OPEN_RANGES.peek()?.entry(number)?)))
    else {
        lose(event.contexts, Loss::NoRoom);
        return None;
    };
    let correlation = thread.correlation();
    // SAFETY: the entry came from a free list.
    thread.open(unsafe { &mut *entry.pending.get() }, event, correlation, clock::now().0);
    Some(Opened { number, entry, correlation })
}

impl Opened {
    #[inline(always)]
    fn publish(self) -> u64 {
        let range_id = self.correlation.id.0 << NUMBER_BITS | u64::from(self.number);
        self.entry.range_id.store(range_id, Release);
        range_id
    }
}

/// Closes the range with this ID, on any thread.
#[inline(always)]
pub fn stop(range_id: u64) {
    if range_id as u16 != 0 {
        stop_traced(range_id);
    }
}

#[inline(never)]
extern "C-unwind" fn stop_traced(range_id: u64) {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    let Some(table) = OPEN_RANGES.peek() else { return };
    // A range that cannot be closed here stays in the trace as open, so nothing is lost.
    let is_known = if has_callbacks(Op::PROCESS_RANGE, ContextSet::ALL) {
        stop_with_callbacks(table, range_id)
    } else {
        Thread::with_own(|thread| {
            close(thread, table, range_id, table.claim(range_id)?, clock::now());
            Some(())
        })
    };
    if is_known == Some(None) {
        note_unmatched(
            &IS_NOTED,
            Op::PROCESS_RANGE,
            "roctxRangeStop was called for a range that was not open",
        );
    }
}

#[inline(never)]
fn stop_with_callbacks(table: &'static OpenRanges, range_id: u64) -> Option<Option<()>> {
    let claimed = Thread::with_own(|thread| {
        table.claim(range_id).map(|pending| {
            (CallbackEvent::resume_from(Op::PROCESS_RANGE, thread, pending), pending)
        })
    })?;
    Some(claimed.map(|((callbacks, text), pending)| {
        let (end, _guard, mut payload) =
            (callbacks.now(), callbacks.guard(), Message(text).payload());
        // SAFETY: it is the payload of a range, and outlives the callbacks.
        let shared = unsafe { SharedPayload::new(&raw mut payload) };
        callbacks.invoke(Phase::Exit, shared);
        Thread::with_own(|thread| close(thread, table, range_id, pending, end));
    }))
}

#[inline(always)]
fn close(
    thread: &mut Thread,
    table: &OpenRanges,
    range_id: u64,
    pending: &mut Pending,
    end: Ticks,
) {
    let start = pending.slot().start();
    thread.close::<1>(pending, start.0, end.0);
    if filter::has_process_ranges()
        && table.entry(range_id as u16).is_some_and(|it| it.passes_filter.swap(false, Relaxed))
    {
        filter::process_range_stopped();
    }
    spare_range_entries().put(range_id as u16, table);
}
