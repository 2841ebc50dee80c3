//! Allocates the cells that hold each tool's `ompt_data_t`. They are never freed, so a late read is
//! harmless.

use super::tool_data::MAX_TOOLS;
use crate::abi::Data;
use rocprof_os::{List, PerProcess, fast_local};
use rocprof_os::{lock, transparently};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};

/// Released cells are not reused until this many more have been released on that thread. A task
/// that is over may still be named, as a predecessor or an ancestor.
const QUARANTINE_LENGTH: usize = 256;
const BATCH: usize = 256;

/// Marks a handle. No value of the tracer's has this bit.
const HANDLE_BIT: u64 = 1 << 63;
const USE_SHIFT: u32 = 47;

/// The cells that threads which finish tasks have to spare, for the threads that create tasks.
static SPARE_BATCHES: PerProcess<Mutex<Vec<Vec<&'static ToolCells>>>> = PerProcess::new();
static ALL_BATCHES: List<&'static [ToolCells]> = List::new();
static SPARE_THREAD_CELLS: PerProcess<Mutex<Vec<&'static ThreadCells>>> = PerProcess::new();

/// Holds one `ompt_data_t` for each tool, for one region or task.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct ToolCells {
    /// How often the cells have been taken, so that an old handle does not find a new object's
    /// data.
    uses: AtomicU16,
    is_live: AtomicBool,
    next: Cell<Option<&'static ToolCells>>,
    pub(super) data: [Data; MAX_TOOLS],
}

// SAFETY: `next` is used by one thread at a time, and the data as the runtime's own `ompt_data_t`
// would be.
unsafe impl Sync for ToolCells {}

impl ToolCells {
    /// Returns the value that refers to these cells from the runtime's `ompt_data_t`.
    #[inline(always)]
    pub(super) fn handle(&self) -> u64 {
        let address = std::ptr::from_ref(self).expose_provenance() as u64;
        HANDLE_BIT | u64::from(self.uses.load(Relaxed)) << USE_SHIFT | address
    }

    #[inline(always)]
    pub(super) fn is_handle(value: u64) -> bool {
        value & HANDLE_BIT != 0
    }

    /// Does the same as [`ToolCells::is_handle`], for a value that anybody may have written.
    pub(super) fn is_valid_handle(value: u64) -> bool {
        let address = value as usize % (1 << USE_SHIFT);
        let holds = |batch: &&[Self]| {
            let offset = address.wrapping_sub(batch.as_ptr().addr());
            offset < size_of_val(*batch) && offset.is_multiple_of(size_of::<Self>())
        };
        Self::is_handle(value) && ALL_BATCHES.iter().any(holds)
    }

    #[inline(always)]
    pub(super) fn from_handle(value: u64) -> Option<&'static Self> {
        let address = Self::is_handle(value).then_some(value as usize % (1 << USE_SHIFT))?;
        // SAFETY: only `handle` makes such a value.
        let cells = unsafe { &*std::ptr::with_exposed_provenance::<Self>(address) };
        (cells.uses.load(Relaxed) == (value >> USE_SHIFT) as u16).then_some(cells)
    }

    #[inline(always)]
    pub(super) fn cleared(&self) -> &Self {
        for data in &self.data {
            data.set(0);
        }
        self
    }
}

#[derive(Default)]
pub(super) struct CellStack(Cell<Option<&'static ToolCells>>);

impl CellStack {
    #[inline(always)]
    pub(super) fn top(&self) -> Option<&'static ToolCells> {
        self.0.get()
    }

    #[inline(always)]
    pub(super) fn push(&self, cells: &'static ToolCells) {
        cells.next.set(self.0.replace(Some(cells)));
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<&'static ToolCells> {
        let top = self.top()?;
        self.0.set(top.next.get());
        Some(top)
    }
}

/// Holds the cells that belong to one thread, and its supply of free ones.
pub(crate) struct ThreadCells {
    pub(super) thread: ToolCells,
    pub(super) target: ToolCells,
    pub(super) target_operation: ToolCells,
    blank: ToolCells,
    pub(super) implicit_tasks: CellStack,
    pub(super) taskwaits: CellStack,
    taskwait_data: Cell<*const Data>,
    free: CellStack,
    free_count: Cell<usize>,
    quarantine: [Cell<Option<&'static ToolCells>>; QUARANTINE_LENGTH],
    next_in_quarantine: Cell<usize>,
}

// SAFETY: one thread has it at a time.
unsafe impl Sync for ThreadCells {}

fast_local!(fn thread_cells() -> &Cell<Option<&'static ThreadCells>>);

impl ThreadCells {
    #[inline(always)]
    pub(super) fn peek() -> Option<&'static Self> {
        thread_cells().get()
    }

    #[inline(always)]
    pub(super) fn get() -> Option<&'static Self> {
        Self::peek().or_else(Self::make)
    }

    #[cold]
    fn make() -> Option<&'static Self> {
        let new = || Self {
            thread: ToolCells::default(),
            target: ToolCells::default(),
            target_operation: ToolCells::default(),
            blank: ToolCells::default(),
            implicit_tasks: CellStack::default(),
            taskwaits: CellStack::default(),
            taskwait_data: Cell::new(std::ptr::null()),
            free: CellStack::default(),
            free_count: Cell::new(0),
            quarantine: [const { Cell::new(None) }; _],
            next_in_quarantine: Cell::new(0),
        };
        let spare = || lock(SPARE_THREAD_CELLS.get()).pop();
        thread_cells().set(transparently(|| spare().unwrap_or_else(|| Box::leak(Box::new(new())))));
        Self::peek()
    }

    /// Leaves the thread's cells to the next thread.
    pub(super) fn thread_ends() {
        if let Some(local) = thread_cells().take() {
            while let Some(cells) = local.implicit_tasks.pop().or_else(|| local.taskwaits.pop()) {
                local.release(cells);
            }
            transparently(|| lock(SPARE_THREAD_CELLS.get()).push(local));
        }
    }

    /// Returns cells that read as zero. It allocates nothing: a tool may ask from a signal handler.
    #[cold]
    pub(super) fn blank() -> &'static ToolCells {
        // SAFETY: zeros are no links, and no data.
        static COMMON: ToolCells = unsafe { std::mem::zeroed() };
        Self::peek().map_or(&COMMON, |local| &local.blank).cleared()
    }

    #[inline(always)]
    pub(super) fn take(&self) -> Option<&'static ToolCells> {
        let cells = self.free.pop().or_else(|| self.refill())?;
        self.free_count.update(|count| count - 1);
        cells.uses.store(cells.uses.load(Relaxed).wrapping_add(1), Relaxed);
        cells.is_live.store(true, Relaxed);
        Some(cells.cleared())
    }

    #[cold]
    fn refill(&self) -> Option<&'static ToolCells> {
        let new = || {
            let batch = Vec::leak((0..BATCH).map(|_| ToolCells::default()).collect());
            ALL_BATCHES.push(batch).iter().collect()
        };
        let batch = transparently(|| lock(SPARE_BATCHES.get()).pop().unwrap_or_else(new))?;
        self.free_count.set(batch.len());
        for cells in batch {
            self.free.push(cells);
        }
        self.free.pop()
    }

    /// Gives cells back. It does nothing for cells that are released already, or were never taken.
    #[inline(always)]
    pub(super) fn release(&self, cells: &'static ToolCells) {
        // A cancelled task that is detached ends twice, perhaps on two threads at once.
        if !cells.is_live.swap(false, Relaxed) {
            return;
        }
        let index = self.next_in_quarantine.replace(self.next_in_quarantine.get().wrapping_add(1))
            % QUARANTINE_LENGTH;
        if let Some(expired) = self.quarantine[index].replace(Some(cells)) {
            self.free.push(expired);
            self.free_count.update(|count| count + 1);
            if self.free_count.get() >= 2 * BATCH {
                self.share_batch();
            }
        }
    }

    #[cold]
    fn share_batch(&self) {
        self.free_count.update(|count| count - BATCH);
        transparently(|| {
            lock(SPARE_BATCHES.get()).push((0..BATCH).filter_map(|_| self.free.pop()).collect())
        });
    }

    pub(super) fn begin_taskwait(&self, data: Option<&Data>, cells: &'static ToolCells) {
        self.taskwait_data.set(data.map_or(std::ptr::null(), std::ptr::from_ref));
        self.taskwaits.push(cells);
    }

    /// Returns the cells of a task whose `ompt_data_t` must stay zero: a `taskwait depend`, or an
    /// implicit task at its last barrier.
    #[inline(always)]
    pub(super) fn task_with_zero_data(&self, data: Option<&Data>) -> Option<&'static ToolCells> {
        let is_taskwait = data.is_some_and(|data| std::ptr::eq(data, self.taskwait_data.get()));
        self.taskwaits.top().filter(|_| is_taskwait).or(self.implicit_tasks.top())
    }
}
