//! Start and stop: ranges that any thread may end.
//!
//! A traced range waits in a place of a table. Its ID holds the place's number below the range's
//! correlation ID, so a stop finds it at once, and a stale or invented ID matches nothing.

use crate::{Message, chosen, note_unmatched};
use rocprof_core::{
    CallbackEvent, ClientDataStorage, Correlation, Event, Pending, Phase, SharedPayload, Thread,
};
use rocprof_core::{clock, has_callbacks, interest, lose};
use rocprof_os::PerProcess;
use rocprof_os::fast_local;
use rocprof_os::{lock, transparently};
use rocprof_record::{ContextSet, Loss, Op, Ticks};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

const NUMBER_BITS: u32 = 16;
const PLACES_PER_BLOCK: usize = 64;
/// Numbers count from 1; 0 is the mark of an untraced range.
const BLOCKS: usize = (1 << NUMBER_BITS) / PLACES_PER_BLOCK - 1;
const FREE: u64 = 0;

static TABLE: PerProcess<Table> = PerProcess::new();

#[repr(align(64))]
struct Place {
    range_id: AtomicU64,
    is_chosen: AtomicBool,
    pending: UnsafeCell<Pending>,
}

// SAFETY: `pending` belongs to whoever has the place's number from a free list, or has swapped
// `range_id` for `FREE`.
unsafe impl Sync for Place {}

struct Table {
    blocks: Vec<OnceLock<Vec<Place>>>,
    free: Mutex<Vec<u16>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { blocks: (0..BLOCKS).map(|_| OnceLock::new()).collect(), free: Mutex::default() }
    }
}

impl Table {
    #[inline(always)]
    fn place(&self, number: u16) -> Option<&Place> {
        let index = usize::from(number).checked_sub(1)?;
        self.blocks.get(index / PLACES_PER_BLOCK)?.get()?.get(index % PLACES_PER_BLOCK)
    }

    /// `None` unless the range is open. Its place is then the caller's alone.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    fn claim(&self, range_id: u64) -> Option<&mut Pending> {
        let place = self.place(range_id as u16)?;
        place.range_id.compare_exchange(range_id, FREE, Acquire, Relaxed).ok()?;
        // SAFETY: this thread swapped the ID out.
        Some(unsafe { &mut *place.pending.get() })
    }

    #[cold]
    fn take_free(&self, thread: &mut Thread) -> Option<u16> {
        let mut free = lock(&self.free);
        if free.is_empty() {
            let block = self.blocks.iter().position(|block| block.get().is_none())?;
            let place = |pending| Place {
                range_id: AtomicU64::new(FREE),
                is_chosen: AtomicBool::new(false),
                pending: UnsafeCell::new(pending),
            };
            let places: Vec<Place> = thread.new_pending(PLACES_PER_BLOCK).map(place).collect();
            free.extend((1..=places.len()).map(|index| (block * PLACES_PER_BLOCK + index) as u16));
            self.blocks[block].get_or_init(|| places);
        }
        free.pop()
    }
}

/// Free places that this thread keeps, so that it needs no lock.
struct Spares {
    count: Cell<usize>,
    numbers: [Cell<u16>; 12],
}

fast_local!(fn spare_places() -> &Spares);

impl Spares {
    #[inline(always)]
    fn take(&self) -> Option<u16> {
        self.count.set(self.count.get().checked_sub(1)?);
        Some(self.numbers[self.count.get()].get())
    }

    #[inline(always)]
    fn put(&self, number: u16, table: &Table) {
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

/// Gives this thread's free places back.
pub(crate) fn thread_exits() {
    if let Some(table) = TABLE.peek() {
        lock(&table.free).extend(std::iter::from_fn(|| spare_places().take()));
    }
}

pub(crate) fn forked() {
    spare_places().count.set(0);
}

/// Opens a range. Returns its ID, which is never zero.
#[inline(always)]
pub fn start(message: Message) -> u64 {
    static UNTRACED: AtomicU64 = AtomicU64::new(1 << NUMBER_BITS);
    let contexts = interest(Op::PROCESS_RANGE);
    let traced = if contexts.is_empty() { None } else { start_traced(message, contexts) };
    traced.unwrap_or_else(|| UNTRACED.fetch_add(1 << NUMBER_BITS, Relaxed))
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
    let (room, mut payload, mut opened) = (&mut ClientDataStorage::new(), message.payload(), None);
    let is_chosen = chosen::starting(message);
    let heard = CallbackEvent::begin(Op::PROCESS_RANGE, contexts, room, |thread, keeping| {
        let event = message.heard_event(Op::PROCESS_RANGE, thread, keeping);
        opened = open(thread, event);
        opened.as_ref().map(|opened| opened.correlation)
    });
    let Some(((callbacks, _guard), opened)) = heard.zip(opened) else {
        chosen::stopped(is_chosen);
        return None;
    };
    opened.place.is_chosen.store(is_chosen, Relaxed);
    // SAFETY: it is the payload of a range, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Enter, shared);
    // SAFETY: the place is this thread's until it is published.
    callbacks.suspend_in(unsafe { &mut *opened.place.pending.get() }, Some(message.kept_text()));
    Some(opened.publish())
}

/// A range that no stop can find yet.
struct Opened {
    number: u16,
    place: &'static Place,
    correlation: Correlation,
}

#[inline(always)]
fn open(thread: &mut Thread, event: Event<1>) -> Option<Opened> {
    let number = spare_places().take().or_else(|| transparently(|| TABLE.get().take_free(thread))?);
    let Some((number, place)) =
        number.and_then(|number| Some((number, TABLE.peek()?.place(number)?)))
    else {
        lose(event.contexts, Loss::NoRoom);
        return None;
    };
    let correlation = thread.correlation();
    // SAFETY: the place came from a free list.
    thread.open(unsafe { &mut *place.pending.get() }, event, correlation, clock::now().0);
    Some(Opened { number, place, correlation })
}

impl Opened {
    #[inline(always)]
    fn publish(self) -> u64 {
        let range_id = self.correlation.id.0 << NUMBER_BITS | u64::from(self.number);
        self.place.range_id.store(range_id, Release);
        range_id
    }
}

#[inline(always)]
pub fn stop(range_id: u64) {
    if range_id as u16 != 0 {
        stop_traced(range_id);
    }
}

#[inline(never)]
extern "C-unwind" fn stop_traced(range_id: u64) {
    static SAID: AtomicBool = AtomicBool::new(false);
    let Some(table) = TABLE.peek() else { return };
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
            &SAID,
            Op::PROCESS_RANGE,
            "roctxRangeStop was called for a range that was not open",
        );
    }
}

#[inline(never)]
fn stop_with_callbacks(table: &'static Table, range_id: u64) -> Option<Option<()>> {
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
        chosen::stopped(table.place(range_id as u16).is_some_and(|it| it.is_chosen.load(Relaxed)));
        Thread::with_own(|thread| close(thread, table, range_id, pending, end));
    }))
}

#[inline(always)]
fn close(thread: &mut Thread, table: &Table, range_id: u64, pending: &mut Pending, end: Ticks) {
    let start = pending.slot().start();
    thread.close::<1>(pending, start.0, end.0);
    spare_places().put(range_id as u16, table);
}
