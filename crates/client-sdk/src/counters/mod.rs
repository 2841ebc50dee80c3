//! Offers hardware counters to clients: the catalog, configs, and the dispatch and device counting
//! services.

mod catalog;
mod config;
mod device;
mod dispatch;
mod info;

use crate::contexts::Context;
use crate::status::{Result, require};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::counting::Device;

/// Holds a context's counting services. It counts dispatches or whole devices, and never both.
#[derive(Default)]
pub(crate) struct Counting {
    dispatches: dispatch::Services,
    devices: device::Services,
}

/// A GPU, with the handle that clients have for it.
#[derive(Clone, Copy)]
struct Agent {
    id: rocprofiler_agent_id_t,
    node: u32,
    device: &'static Device,
}

impl Agent {
    fn find(id: rocprofiler_agent_id_t) -> Result<Self> {
        let node = crate::agents::node_of(id).ok_or(ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND)?;
        let device =
            Device::of_node(node).ok_or(ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED)?;
        Ok(Self { id, node, device })
    }
}

impl Counting {
    pub(crate) fn is_configured(&self) -> bool {
        !self.dispatches.is_empty() || !self.devices.is_empty()
    }

    /// Fails if starting this context would reprogram counters that the tracer or another context
    /// is using.
    pub(crate) fn require_free_counters(&self) -> Result {
        if !self.is_configured() {
            return Ok(());
        }
        let counts_dispatches = !self.dispatches.is_empty();
        self.require_no_other(|other| {
            counts_dispatches || self.devices.share_an_agent(&other.devices)
        })
    }

    /// Fails if the tracer counts, or another started context counts dispatches or `clashes`.
    fn require_no_other(&self, clashes: impl Fn(&Self) -> bool) -> Result {
        let started = Context::all().filter(|context| context.core.is_started());
        let mut others = started
            .map(|context| &context.counting)
            .filter(|&other| !std::ptr::eq(other, self) && other.is_configured());
        let is_free = !rocprof_source_hsa::counting::is_tracer_counting()
            && !others.any(|other| !other.dispatches.is_empty() || clashes(other));
        require(is_free, ROCPROFILER_STATUS_ERROR_CONTEXT_CONFLICT)
    }

    /// Starts the devices' counters, if HSA is there and they are not running.
    pub(crate) fn begin(&self, context: &Context) -> Result {
        self.devices.begin(context)
    }

    pub(crate) fn end(&self) {
        self.devices.end();
    }

    pub(crate) fn close(&self) {
        self.end();
        self.dispatches.close();
    }
}

/// Starts the device counters of the contexts that were started before the HSA runtime was.
pub(crate) fn begin_where_started() {
    let started = Context::all().filter(|context| context.core.is_started());
    for context in started {
        _ = rocprof_os::stop_exceptions(|| context.counting.begin(context));
    }
}
