//! An `ompt_data_t` of their own for the tracer, the second tool and each client.
//!
//! The runtime has one word for a region or a task, and copies it about. So once anybody but the
//! tracer needs one, the word of each new object names a set of cells. An older object stays the
//! tracer's, and the others get a cell that is always zero.

use super::pool::{Cells, Local};
use crate::abi::Data;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The parties, by their cells. Each client with OMPT callbacks has one from `FIRST_CLIENT` on.
pub(crate) const TRACER: usize = 0;
pub(crate) const GUEST: usize = 1;
pub const FIRST_CLIENT: usize = 2;
pub const MAX_TOOLS: usize = 14;

static IS_SHARING: AtomicBool = AtomicBool::new(false);

pub(crate) fn begin_sharing() {
    IS_SHARING.store(true, SeqCst);
}

#[inline(always)]
fn local() -> Option<&'static Local> {
    if IS_SHARING.load(Relaxed) { Local::get() } else { None }
}

/// Where each party finds one object's data.
#[derive(Clone, Copy)]
pub(crate) struct View {
    /// The runtime's, or null.
    word: *const Data,
    /// The one party that uses that word itself.
    keeper: usize,
    cells: Option<&'static Cells>,
}

impl View {
    const NOBODY: usize = usize::MAX;

    #[inline(always)]
    fn shared(word: Option<&Data>, cells: &'static Cells) -> Self {
        Self::kept_by(Self::NOBODY, word, Some(cells))
    }

    #[inline(always)]
    fn kept_by(keeper: usize, word: Option<&Data>, cells: Option<&'static Cells>) -> Self {
        Self {
            word: word.map_or(std::ptr::null(), std::ptr::from_ref),
            keeper,
            cells: word.and(cells),
        }
    }

    /// Null if the runtime gave null. The party is below [`MAX_TOOLS`].
    #[inline(always)]
    pub(crate) fn of(self, party: usize) -> *const Data {
        match self.cells {
            Some(cells) if party != self.keeper => cells.data.as_ptr().wrapping_add(party),
            _ => self.word,
        }
    }

    /// No client keeps the runtime's word.
    #[inline(always)]
    pub(crate) fn of_client(self, party: usize) -> *const Data {
        self.cells.map_or(std::ptr::null(), |cells| cells.data.as_ptr().wrapping_add(party))
    }
}

#[inline(always)]
fn blank() -> Option<&'static Cells> {
    IS_SHARING.load(Relaxed).then(Local::blank)
}

/// By what the word holds. The tracer must never see a name, even of cells that were used again.
#[inline(always)]
fn named(word: Option<&Data>, value: u64, keeper: usize) -> View {
    match Cells::named_by(value) {
        Some(cells) => View::shared(word, cells),
        None if Cells::is_name(value) => View::shared(word, Local::blank()),
        None => View::kept_by(keeper, word, word.and_then(|_| blank())),
    }
}

/// A task that the runtime names again.
#[inline(always)]
pub(crate) fn task(word: Option<&Data>) -> View {
    let value = word.map_or(0, Data::get);
    if value != 0 {
        return named(word, value, TRACER);
    }
    match Local::peek().and_then(|local| local.task_without_word(word)) {
        Some(cells) => View::kept_by(TRACER, word, Some(cells)),
        None => named(word, value, TRACER),
    }
}

/// Only a `nowait` region has one that was ever created. Any other is the second tool's, which
/// may store a value there that only looks like a name.
#[inline(always)]
pub(crate) fn target_task(word: Option<&Data>) -> View {
    let value = word.map(Data::get).filter(|&value| Cells::is_true_name(value));
    named(word, value.unwrap_or(0), GUEST)
}

#[inline(always)]
pub(crate) fn known_region(word: Option<&Data>) -> View {
    named(word, word.map_or(0, load), TRACER)
}

/// Several threads may name a region at once.
#[inline(always)]
fn atomic(word: &Data) -> &AtomicU64 {
    // SAFETY: it is an aligned word, which others only read or copy while it may be written here.
    unsafe { AtomicU64::from_ptr(word.as_ptr()) }
}

#[inline(always)]
fn load(word: &Data) -> u64 {
    atomic(word).load(Acquire)
}

/// The region around an initial task has no beginning, and gets its cells when it is first named.
#[inline(always)]
pub(crate) fn region(word: Option<&Data>) -> View {
    #[cold]
    fn adopt(word: &Data, local: &Local) {
        if let Some(cells) = local.take()
            && atomic(word).compare_exchange(0, cells.name(), AcqRel, Acquire).is_err()
        {
            local.release(cells);
        }
    }

    if let Some(word) = word.filter(|word| load(word) == 0)
        && let Some(local) = local()
    {
        adopt(word, local);
    }
    known_region(word)
}

/// A region or an explicit task that begins.
#[inline(always)]
pub(crate) fn new(word: Option<&Data>) -> View {
    match word.and_then(|word| Some((word, local()?.take()?))) {
        Some((own, cells)) => {
            own.set(cells.name());
            View::shared(word, cells)
        }
        None => View::kept_by(TRACER, word, blank()),
    }
}

/// The object is over. It may still be named for a while.
#[inline(always)]
pub(crate) fn release(view: View) {
    if let Some((cells, local)) =
        view.cells.filter(|_| view.keeper == View::NOBODY).zip(Local::peek())
    {
        local.release(cells);
    }
}

#[inline(always)]
pub(crate) fn begin_implicit_task(word: Option<&Data>) -> View {
    let view = new(word);
    if let Some((cells, local)) =
        view.cells.filter(|_| view.keeper == View::NOBODY).zip(Local::peek())
    {
        local.implicit_tasks.push(cells);
    }
    view
}

#[inline(always)]
pub(crate) fn end_implicit_task() {
    Local::peek().inspect(|local| _ = local.implicit_tasks.pop().map(|cells| local.release(cells)));
}

/// At a region's last barrier libomp copies a worker's word to where a `taskwait depend` has its
/// own, and aborts if one then finds that in use. So from here the task goes without.
#[inline(always)]
pub(crate) fn reach_last_barrier(task: View) {
    // SAFETY: it is the runtime's word, or null.
    let task = unsafe { task.word.as_ref() };
    let innermost = Local::peek().and_then(|local| local.implicit_tasks.top());
    task.filter(|word| innermost.is_some_and(|cells| cells.name() == word.get()))
        .inspect(|word| word.set(0));
}

/// For the same reason its word stays zero.
#[cold]
pub(crate) fn begin_taskwait(word: Option<&Data>) -> View {
    let cells =
        local().and_then(|local| local.take().inspect(|cells| local.begin_taskwait(word, cells)));
    View::kept_by(TRACER, word, cells.or_else(blank))
}

#[cold]
pub(crate) fn end_taskwait() {
    Local::peek().inspect(|local| _ = local.taskwaits.pop().map(|cells| local.release(cells)));
}

/// What belongs to a thread needs no name. The tracer has no use for these words, and a runtime
/// that traces its devices reads them, so the second tool keeps them.
#[inline(always)]
pub(crate) fn of_thread(word: Option<&Data>, cells: fn(&Local) -> &Cells, is_new: bool) -> View {
    let cells = local().map(|local| if is_new { cells(local).cleared() } else { cells(local) });
    View::kept_by(GUEST, word, cells.or_else(blank))
}
