//! Where cells come from. They are never freed, so a late look at them is harmless.

use super::words::MAX_TOOLS;
use crate::abi::Data;
use rocprof_os::{List, PerProcess, fast_local};
use rocprof_os::{lock, transparently};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};

/// A task that is over may still be named, as a predecessor or an ancestor. So its cells rest
/// until this many more have been released on that thread.
const RESTING: usize = 256;
const BATCH: usize = 256;

/// No word of the tracer's has this bit.
const NAME_BIT: u64 = 1 << 63;
const USE_SHIFT: u32 = 47;

/// Threads that create tasks take from here what those that finish them have to spare.
static SPARE_BATCHES: PerProcess<Mutex<Vec<Vec<&'static Cells>>>> = PerProcess::new();
static ALL_BATCHES: List<&'static [Cells]> = List::new();
static SPARE_LOCALS: PerProcess<Mutex<Vec<&'static Local>>> = PerProcess::new();

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Cells {
    /// Counts its uses, so that an old name does not find a new object's data.
    uses: AtomicU16,
    is_live: AtomicBool,
    next: Cell<Option<&'static Cells>>,
    pub(super) data: [Data; MAX_TOOLS],
}

// SAFETY: `next` is used by one thread at a time, and the data as the runtime's own word would be.
unsafe impl Sync for Cells {}

impl Cells {
    #[inline(always)]
    pub(super) fn name(&self) -> u64 {
        let address = std::ptr::from_ref(self).expose_provenance() as u64;
        NAME_BIT | u64::from(self.uses.load(Relaxed)) << USE_SHIFT | address
    }

    #[inline(always)]
    pub(super) fn is_name(word: u64) -> bool {
        word & NAME_BIT != 0
    }

    /// Like [`Cells::is_name`], for a word that anybody may have written.
    pub(super) fn is_true_name(word: u64) -> bool {
        let address = word as usize % (1 << USE_SHIFT);
        let holds = |batch: &&[Self]| {
            let offset = address.wrapping_sub(batch.as_ptr().addr());
            offset < size_of_val(*batch) && offset.is_multiple_of(size_of::<Self>())
        };
        Self::is_name(word) && ALL_BATCHES.iter().any(holds)
    }

    #[inline(always)]
    pub(super) fn named_by(word: u64) -> Option<&'static Self> {
        let address = Self::is_name(word).then_some(word as usize % (1 << USE_SHIFT))?;
        // SAFETY: only `name` makes such a word.
        let cells = unsafe { &*std::ptr::with_exposed_provenance::<Self>(address) };
        (cells.uses.load(Relaxed) == (word >> USE_SHIFT) as u16).then_some(cells)
    }

    #[inline(always)]
    pub(super) fn cleared(&self) -> &Self {
        self.data.iter().for_each(|data| data.set(0));
        self
    }
}

#[derive(Default)]
pub(super) struct Stack(Cell<Option<&'static Cells>>);

impl Stack {
    #[inline(always)]
    pub(super) fn top(&self) -> Option<&'static Cells> {
        self.0.get()
    }

    #[inline(always)]
    pub(super) fn push(&self, cells: &'static Cells) {
        cells.next.set(self.0.replace(Some(cells)));
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<&'static Cells> {
        self.top().inspect(|top| self.0.set(top.next.get()))
    }
}

pub(crate) struct Local {
    pub(super) thread: Cells,
    pub(super) target: Cells,
    pub(super) target_operation: Cells,
    blank: Cells,
    pub(super) implicit_tasks: Stack,
    pub(super) taskwaits: Stack,
    taskwait_word: Cell<*const Data>,
    free: Stack,
    free_count: Cell<usize>,
    resting: [Cell<Option<&'static Cells>>; RESTING],
    next_to_wake: Cell<usize>,
}

// SAFETY: one thread has it at a time.
unsafe impl Sync for Local {}

fast_local!(fn shared_words() -> &Cell<Option<&'static Local>>);

impl Local {
    #[inline(always)]
    pub(super) fn peek() -> Option<&'static Self> {
        shared_words().get()
    }

    #[inline(always)]
    pub(super) fn get() -> Option<&'static Self> {
        Self::peek().or_else(Self::make)
    }

    #[cold]
    fn make() -> Option<&'static Self> {
        let new = || Self {
            thread: Cells::default(),
            target: Cells::default(),
            target_operation: Cells::default(),
            blank: Cells::default(),
            implicit_tasks: Stack::default(),
            taskwaits: Stack::default(),
            taskwait_word: Cell::new(std::ptr::null()),
            free: Stack::default(),
            free_count: Cell::new(0),
            resting: [const { Cell::new(None) }; _],
            next_to_wake: Cell::new(0),
        };
        let spare = || lock(SPARE_LOCALS.get()).pop();
        shared_words().set(transparently(|| spare().unwrap_or_else(|| Box::leak(Box::new(new())))));
        Self::peek()
    }

    /// Leaves the thread's cells to the next thread.
    pub(super) fn thread_ends() {
        if let Some(local) = shared_words().take() {
            while let Some(cells) = local.implicit_tasks.pop().or_else(|| local.taskwaits.pop()) {
                local.release(cells);
            }
            transparently(|| lock(SPARE_LOCALS.get()).push(local));
        }
    }

    /// Cells that read as zero. It allocates nothing: a tool may ask from a signal handler.
    #[cold]
    pub(super) fn blank() -> &'static Cells {
        // SAFETY: zeros are no links, and no data.
        static COMMON: Cells = unsafe { std::mem::zeroed() };
        Self::peek().map_or(&COMMON, |local| &local.blank).cleared()
    }

    #[inline(always)]
    pub(super) fn take(&self) -> Option<&'static Cells> {
        let cells = self.free.pop().or_else(|| self.refill())?;
        self.free_count.update(|count| count - 1);
        cells.uses.store(cells.uses.load(Relaxed).wrapping_add(1), Relaxed);
        cells.is_live.store(true, Relaxed);
        Some(cells.cleared())
    }

    #[cold]
    fn refill(&self) -> Option<&'static Cells> {
        let new = || {
            let batch = Vec::leak((0..BATCH).map(|_| Cells::default()).collect());
            ALL_BATCHES.push(batch).iter().collect()
        };
        let batch = transparently(|| lock(SPARE_BATCHES.get()).pop().unwrap_or_else(new))?;
        self.free_count.set(batch.len());
        batch.into_iter().for_each(|cells| self.free.push(cells));
        self.free.pop()
    }

    /// Does nothing for cells that are released already, or were never taken.
    #[inline(always)]
    pub(super) fn release(&self, cells: &'static Cells) {
        // A cancelled task that is detached ends twice, perhaps on two threads at once.
        if !cells.is_live.swap(false, Relaxed) {
            return;
        }
        let place = self.next_to_wake.replace(self.next_to_wake.get().wrapping_add(1)) % RESTING;
        if let Some(rested) = self.resting[place].replace(Some(cells)) {
            self.free.push(rested);
            self.free_count.update(|count| count + 1);
            if self.free_count.get() >= 2 * BATCH {
                self.give_up_batch();
            }
        }
    }

    #[cold]
    fn give_up_batch(&self) {
        self.free_count.update(|count| count - BATCH);
        transparently(|| {
            lock(SPARE_BATCHES.get()).push((0..BATCH).filter_map(|_| self.free.pop()).collect())
        });
    }

    pub(super) fn begin_taskwait(&self, word: Option<&Data>, cells: &'static Cells) {
        self.taskwait_word.set(word.map_or(std::ptr::null(), std::ptr::from_ref));
        self.taskwaits.push(cells);
    }

    /// A `taskwait depend`, or an implicit task at its last barrier.
    #[inline(always)]
    pub(super) fn task_without_word(&self, word: Option<&Data>) -> Option<&'static Cells> {
        let is_taskwait = word.is_some_and(|word| std::ptr::eq(word, self.taskwait_word.get()));
        self.taskwaits.top().filter(|_| is_taskwait).or(self.implicit_tasks.top())
    }
}
