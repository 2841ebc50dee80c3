//! How deep a thread is in its pushed ranges. Push and pop return this depth, traced or not.

use rocprof_os::fast_local;
use std::cell::Cell;

pub(crate) struct Nesting {
    /// How many ranges are open.
    pub(crate) depth: Cell<u32>,
    /// The depth inside the innermost traced range, or zero. Each traced range keeps its own depth
    /// as its slot's source data.
    pub(crate) traced_depth: Cell<u32>,
    /// The depth inside the outermost range that passed the filter, or zero. A pop does not reset
    /// it: it is stale while it is above `depth`, and the next push replaces it.
    pub(crate) filter_depth: Cell<u32>,
    /// How often the filter had been changed when `filter_depth` was set.
    pub(crate) filter_changes: Cell<u32>,
    /// The depth of the range for which the filter counts this thread as collecting, or zero.
    pub(crate) counted_depth: Cell<u32>,
}

fast_local!(pub(crate) fn range_nesting() -> &Nesting);
