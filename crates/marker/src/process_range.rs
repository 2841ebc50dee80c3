//! Start and stop: ranges that any thread may end.
//!
//! A traced range waits in a place of a table. Its ID holds the place's number below the range's
//! correlation ID, so a stop finds it at once, and a stale or invented ID matches nothing.

use crate::{Message, note_unmatched};
use rocprof_core::os::{guarded, lock};
use rocprof_core::{Pending, PerProcess, Thread, clock, fast_local, interest, lose};
use rocprof_record::{ContextSet, Loss, Op};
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

    #[cold]
    fn take_free(&self, thread: &mut Thread) -> Option<u16> {
        let mut free = lock(&self.free);
        if free.is_empty() {
            let block = self.blocks.iter().position(|block| block.get().is_none())?;
            let place = |pending| Place {
                range_id: AtomicU64::new(FREE),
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
            guarded(|| {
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
    Thread::with(contexts, |thread, contexts| {
        let event = message.event(Op::PROCESS_RANGE, thread, contexts)?;
        let number = spare_places().take().or_else(|| guarded(|| TABLE.get().take_free(thread))?);
        let Some((number, place)) =
            number.and_then(|number| Some((number, TABLE.peek()?.place(number)?)))
        else {
            lose(contexts, Loss::NoRoom);
            return None;
        };
        let lineage = thread.lineage();
        // SAFETY: the place came from a free list.
        thread.open(unsafe { &mut *place.pending.get() }, event, lineage, clock::now().0);
        let range_id = lineage.id.0 << NUMBER_BITS | u64::from(number);
        place.range_id.store(range_id, Release);
        Some(range_id)
    })?
}

#[inline(always)]
pub fn stop(range_id: u64) {
    if range_id as u16 != 0 {
        stop_traced(range_id);
    }
}

#[inline(never)]
extern "C" fn stop_traced(range_id: u64) {
    static SAID: AtomicBool = AtomicBool::new(false);
    let Some(table) = TABLE.peek() else { return };
    let number = range_id as u16;
    // A range that cannot be closed here stays in the trace as open, so nothing is lost.
    let is_known = Thread::with_own(|thread| {
        let place = table.place(number)?;
        place.range_id.compare_exchange(range_id, FREE, Acquire, Relaxed).ok()?;
        // SAFETY: this thread swapped the ID out.
        let pending = unsafe { &mut *place.pending.get() };
        let start = pending.slot().start();
        thread.close::<1>(pending, start.0, clock::now().0);
        spare_places().put(number, table);
        Some(())
    });
    if is_known == Some(None) {
        note_unmatched(
            &SAID,
            Op::PROCESS_RANGE,
            "roctxRangeStop was called for a range that was not open",
        );
    }
}
