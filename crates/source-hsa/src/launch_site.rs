//! The stream and graph of the GPU work that a thread is submitting.
//!
//! HSA knows neither. HIP's source sets them around each call, and the queue hooks read them.

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_status_t};
use rocprof_os::fast_local;
use std::cell::Cell;

/// Says where in HIP a piece of GPU work comes from. A number is zero if there is none.
#[derive(Clone, Copy, Default)]
pub struct LaunchSite {
    pub stream: u32,
    pub graph: u32,
    /// The work's position among the kernels and copies of this launch of the graph, from 1.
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

    /// Returns the site of the next kernel or copy.
    #[inline(always)]
    pub(crate) fn of_next_work() -> Self {
        let mut site = Self::current();
        if site.graph != 0 {
            site.graph_node = site.graph_node.wrapping_add(1);
        }
        site
    }

    /// Returns the site of the next kernel, and counts that kernel if a graph is being launched.
    #[inline(always)]
    pub(crate) fn of_next_kernel(agent: u32) -> Self {
        let site = Self::of_next_work();
        if site.graph != 0 {
            site.make_current();
            let count = graph_kernels().get().count.wrapping_add(1);
            graph_kernels().set(GraphKernels { count, agent });
        }
        site
    }

    /// Counts a copy if a graph is being launched and the runtime has accepted the copy. HIP tries
    /// engines until one accepts.
    #[inline(always)]
    pub(crate) fn count_copy(status: hsa_status_t) {
        if status == HSA_STATUS_SUCCESS {
            Self::of_next_work().make_current();
        }
    }
}

/// The kernels that a thread has submitted for the graph that it is launching.
#[derive(Clone, Copy, Default)]
pub struct GraphKernels {
    pub count: u32,
    /// The index of the last one's GPU.
    pub agent: u32,
}

fast_local!(fn graph_kernels() -> &Cell<GraphKernels>);

impl GraphKernels {
    /// Runs `launch`, and returns the kernels that the calling thread has submitted in it.
    #[inline(always)]
    pub fn during(launch: impl FnOnce()) -> Self {
        let outer = graph_kernels().take();
        launch();
        graph_kernels().replace(outer)
    }
}
