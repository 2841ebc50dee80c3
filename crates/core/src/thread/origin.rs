//! Where the GPU work that a thread submits comes from, in a runtime above HSA.

use rocprof_os::fast_local;
use std::cell::Cell;

/// Each is zero for none.
#[derive(Clone, Copy, Default)]
pub struct LaunchSite {
    pub stream: u32,
    pub graph: u32,
    /// A kernel's place among those of one launch of the graph, from 1.
    pub graph_node: u32,
    /// Whether the work is that of a HIP call.
    pub is_hip: bool,
}

fast_local!(fn work_origin() -> &Cell<LaunchSite>);

impl LaunchSite {
    #[inline(always)]
    pub fn current() -> Self {
        work_origin().get()
    }

    /// Returns the one that it replaces.
    #[inline(always)]
    pub fn make_current(self) -> Self {
        work_origin().replace(self)
    }

    /// Counts a kernel of the current graph, if there is one.
    #[inline(always)]
    pub fn of_next_kernel() -> Self {
        let mut origin = Self::current();
        if origin.graph != 0 {
            origin.graph_node = origin.graph_node.wrapping_add(1);
            origin.make_current();
        }
        origin
    }
}
