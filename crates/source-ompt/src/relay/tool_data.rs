//! Gives the tracer, the second tool and each client an `ompt_data_t` of their own.
//!
//! OpenMP gives each region or task one `ompt_data_t`, and copies it about. Once any tool but the
//! tracer needs one, we store in that of each new object a handle to cells, with one for each tool.
//! An older object stays the tracer's, and the other tools get a cell that is always zero.

use super::pool::{ThreadCells, ToolCells};
use crate::abi::Data;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The index of the tracer's cell.
pub(crate) const TRACER: usize = 0;
/// The index of the second OMPT tool's cell.
pub(crate) const SECOND_TOOL: usize = 1;
/// The index of the first client's cell. Each client with OMPT callbacks has one.
pub const FIRST_CLIENT: usize = 2;
/// The number of cells for each object.
pub const MAX_TOOLS: usize = 14;

static IS_SHARING: AtomicBool = AtomicBool::new(false);

pub(crate) fn begin_sharing() {
    IS_SHARING.store(true, SeqCst);
}

#[inline(always)]
fn local() -> Option<&'static ThreadCells> {
    if IS_SHARING.load(Relaxed) { ThreadCells::get() } else { None }
}

/// Says where each tool finds its data for one object.
#[derive(Clone, Copy)]
pub(crate) struct DataView {
    /// The runtime's own `ompt_data_t`, or null.
    data: *const Data,
    /// The one tool that uses `data` itself, in place of a cell.
    owner: usize,
    cells: Option<&'static ToolCells>,
}

impl DataView {
    const NOBODY: usize = usize::MAX;

    #[inline(always)]
    fn shared(data: Option<&Data>, cells: &'static ToolCells) -> Self {
        Self::owned_by(Self::NOBODY, data, Some(cells))
    }

    #[inline(always)]
    fn owned_by(owner: usize, data: Option<&Data>, cells: Option<&'static ToolCells>) -> Self {
        Self {
            data: data.map_or(std::ptr::null(), std::ptr::from_ref),
            owner,
            cells: data.and(cells),
        }
    }

    /// Returns a tool's data, or null if the runtime gave null. `tool` is below [`MAX_TOOLS`].
    #[inline(always)]
    pub(crate) fn of(self, tool: usize) -> *const Data {
        match self.cells {
            Some(cells) if tool != self.owner => cells.data.as_ptr().wrapping_add(tool),
            _ => self.data,
        }
    }

    /// Does the same as [`DataView::of`] for a client, which never owns the runtime's data.
    #[inline(always)]
    pub(crate) fn of_client(self, tool: usize) -> *const Data {
        self.cells.map_or(std::ptr::null(), |cells| cells.data.as_ptr().wrapping_add(tool))
    }
}

#[inline(always)]
fn blank() -> Option<&'static ToolCells> {
    IS_SHARING.load(Relaxed).then(ThreadCells::blank)
}

/// Returns the view for an `ompt_data_t` that holds `value`. The tracer must never see a handle,
/// even one to cells that have been reused.
#[inline(always)]
fn view_by_value(data: Option<&Data>, value: u64, owner: usize) -> DataView {
    match ToolCells::from_handle(value) {
        Some(cells) => DataView::shared(data, cells),
        None if ToolCells::is_handle(value) => DataView::shared(data, ThreadCells::blank()),
        None => DataView::owned_by(owner, data, data.and_then(|_| blank())),
    }
}

/// Returns the view of a task that has begun earlier.
#[inline(always)]
pub(crate) fn task(data: Option<&Data>) -> DataView {
    let value = data.map_or(0, Data::get);
    if value != 0 {
        return view_by_value(data, value, TRACER);
    }
    match ThreadCells::peek().and_then(|local| local.task_with_zero_data(data)) {
        Some(cells) => DataView::owned_by(TRACER, data, Some(cells)),
        None => view_by_value(data, value, TRACER),
    }
}

/// Returns the view of a target task. Only a `nowait` region has one that was ever created. Any
/// other is the second tool's, which may store a value there that only looks like a handle.
#[inline(always)]
pub(crate) fn target_task(data: Option<&Data>) -> DataView {
    let value = data.map(Data::get).filter(|&value| ToolCells::is_valid_handle(value));
    view_by_value(data, value.unwrap_or(0), SECOND_TOOL)
}

#[inline(always)]
pub(crate) fn known_region(data: Option<&Data>) -> DataView {
    view_by_value(data, data.map_or(0, load), TRACER)
}

/// Returns a region's data as an atomic, since several threads may give it a handle at once.
#[inline(always)]
fn atomic(data: &Data) -> &AtomicU64 {
    // SAFETY: it is an aligned word, which others only read or copy while it may be written here.
    unsafe { AtomicU64::from_ptr(data.as_ptr()) }
}

#[inline(always)]
fn load(data: &Data) -> u64 {
    atomic(data).load(Acquire)
}

/// Returns the view of a region. The one around an initial task has no begin event, and gets its
/// cells here.
#[inline(always)]
pub(crate) fn region(data: Option<&Data>) -> DataView {
    #[cold]
    fn adopt(data: &Data, local: &ThreadCells) {
        if let Some(cells) = local.take()
            && atomic(data).compare_exchange(0, cells.handle(), AcqRel, Acquire).is_err()
        {
            local.release(cells);
        }
    }

    if let Some(data) = data.filter(|data| load(data) == 0)
        && let Some(local) = local()
    {
        adopt(data, local);
    }
    known_region(data)
}

/// Gives cells to a region or an explicit task that begins.
#[inline(always)]
pub(crate) fn new(data: Option<&Data>) -> DataView {
    match data.and_then(|data| Some((data, local()?.take()?))) {
        Some((own, cells)) => {
            own.set(cells.handle());
            DataView::shared(data, cells)
        }
        None => DataView::owned_by(TRACER, data, blank()),
    }
}

/// Releases the cells of an object that is over. The runtime may still name it for a while.
#[inline(always)]
pub(crate) fn release(view: DataView) {
    if let Some((cells, local)) =
        view.cells.filter(|_| view.owner == DataView::NOBODY).zip(ThreadCells::peek())
    {
        local.release(cells);
    }
}

#[inline(always)]
pub(crate) fn begin_implicit_task(data: Option<&Data>) -> DataView {
    let view = new(data);
    if let Some((cells, local)) =
        view.cells.filter(|_| view.owner == DataView::NOBODY).zip(ThreadCells::peek())
    {
        local.implicit_tasks.push(cells);
    }
    view
}

#[inline(always)]
pub(crate) fn end_implicit_task() {
    if let Some(local) = ThreadCells::peek()
        && let Some(cells) = local.implicit_tasks.pop()
    {
        local.release(cells);
    }
}

/// Zeroes the data of an implicit task at its region's last barrier.
///
/// There libomp copies a worker's `ompt_data_t` to where a `taskwait depend` has its own, and
/// aborts if one then finds that in use.
#[inline(always)]
pub(crate) fn reach_last_barrier(task: DataView) {
    // SAFETY: it is the runtime's data, or null.
    let task = unsafe { task.data.as_ref() };
    let innermost = ThreadCells::peek().and_then(|local| local.implicit_tasks.top());
    if let Some(data) = task
        && innermost.is_some_and(|cells| cells.handle() == data.get())
    {
        data.set(0);
    }
}

/// Gives cells to a `taskwait depend`. Its `ompt_data_t` stays zero, or libomp would abort at a
/// nested one.
#[cold]
pub(crate) fn begin_taskwait(data: Option<&Data>) -> DataView {
    let cells = local().and_then(|local| {
        let cells = local.take()?;
        local.begin_taskwait(data, cells);
        Some(cells)
    });
    DataView::owned_by(TRACER, data, cells.or_else(blank))
}

#[cold]
pub(crate) fn end_taskwait() {
    if let Some(local) = ThreadCells::peek()
        && let Some(cells) = local.taskwaits.pop()
    {
        local.release(cells);
    }
}

/// Returns the view of data that belongs to a thread, and so needs no handle. The tracer has no use
/// for such data, and a runtime that traces its devices reads it, so the second tool owns it.
#[inline(always)]
pub(crate) fn of_thread(
    data: Option<&Data>,
    cells: fn(&ThreadCells) -> &ToolCells,
    is_new: bool,
) -> DataView {
    let cells = local().map(|local| if is_new { cells(local).cleared() } else { cells(local) });
    DataView::owned_by(SECOND_TOOL, data, cells.or_else(blank))
}
