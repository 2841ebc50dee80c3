//! The stream and graph of the GPU work that a thread is submitting.
//!
//! HSA knows neither. HIP's source sets them around each call, and the queue hooks read them.

use rocprof_os::fast_local;
use std::cell::Cell;

/// Says where in HIP a piece of GPU work comes from. A number is zero if there is none.
#[derive(Clone, Copy, Default)]
pub struct LaunchSite {
    pub stream: u32,
    pub graph: u32,
    /// The kernel's position in this launch of the graph, counted from 1.
    pub graph_node: u32,
    /// Whether the work is that of a HIP call.
    pub is_hip: bool,
}

fast_local!(fn launch_site() -> &Cell<LaunchSite>);

impl LaunchSite {
    #[inline(always)]
    pub fn current() -> Self {
        launch_site().get()
    }

    /// Makes this the calling thread's site, and returns the one that it replaces.
    #[inline(always)]
    pub fn make_current(self) -> Self {
        launch_site().replace(self)
    }

    /// Returns the site of the next kernel, and counts that kernel if a graph is being launched.
    #[inline(always)]
    pub fn of_next_kernel() -> Self {
        let mut site = Self::current();
        if site.graph != 0 {
            site.graph_node = site.graph_node.wrapping_add(1);
            site.make_current();
        }
        site
    }
}
