//! Hardware counters for clients: what there is to count, sets of it, and the two services.

mod catalog;
mod config;
mod device;
mod dispatch;
mod info;

use crate::contexts::Context;
use crate::status::{Result, require};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::counting::Device;
use std::sync::OnceLock;

/// A context counts dispatches or whole devices, and never both.
#[derive(Default)]
pub(crate) struct Counting {
    dispatches: OnceLock<&'static dispatch::Service>,
    devices: device::Services,
}

/// A GPU, by a client's handle for it.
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
    fn is_configured(&self) -> bool {
        self.dispatches.get().is_some() || !self.devices.is_empty()
    }

    /// A GPU has one set of counters, so whoever would reprogram them under another must wait.
    pub(crate) fn require_free_counters(&self) -> Result {
        let clashes = |other: &Self| match other.dispatches.get().or(self.dispatches.get()) {
            Some(_) => other.is_configured(),
            None => self.devices.share_an_agent(&other.devices),
        };
        let mut started = Context::all().filter(|context| context.core.is_started());
        let is_free = !self.is_configured()
            || !rocprof_source_hsa::counting::is_tracer_counting()
                && !started.any(|other| clashes(&other.counting));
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
        self.dispatches.get().inspect(|service| service.close());
    }
}

/// For those that were started before the runtime.
pub(crate) fn begin_where_started() {
    let started = Context::all().filter(|context| context.core.is_started());
    started.for_each(|context| _ = context.counting.begin(context));
}
