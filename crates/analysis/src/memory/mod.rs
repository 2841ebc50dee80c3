//! Follows the runtime's memory: what is allocated, its peak, what is never freed, and whether
//! copies use pinned memory.

mod allocations;
mod host_copies;
mod launch_times;

pub(crate) use allocations::{AllocationFields, AllocationScan, Allocations};
pub(crate) use host_copies::{HostCopies, HostMemoryFields};
