//! Finds the agent whose memory an address is in.

use crate::agents::{Agent, Agents};
use crate::calls::real;
use crate::sync::lock_keeping_errno;
use hsa_sys::*;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Mutex;

const CACHED: usize = 16;

/// The allocations that were asked about last. The runtime's own answer takes a lock that another
/// thread's allocation can hold for milliseconds.
#[derive(Default)]
pub(crate) struct Owners(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    entries: [(Range<usize>, Option<&'static Agent>); CACHED],
    next: usize,
}

/// Asks the runtime what it knows of an address.
pub(crate) fn pointer_info(address: usize) -> Option<hsa_amd_pointer_info_t> {
    let size = size_of::<hsa_amd_pointer_info_t>() as u32;
    let mut info = hsa_amd_pointer_info_t { size, ..Default::default() };
    let address = std::ptr::with_exposed_provenance(address);
    // SAFETY: it takes any address, and with no allocator it lists no agents.
    let status =
        unsafe { real::hsa_amd_pointer_info(address, &raw mut info, None, null_mut(), null_mut()) };
    (status == HSA_STATUS_SUCCESS && info.type_ != HSA_EXT_POINTER_TYPE_UNKNOWN).then_some(info)
}

impl Owners {
    /// Returns `None` if the runtime does not know the address, as for the host's pageable memory.
    pub(crate) fn find(&self, agents: &'static Agents, address: usize) -> Option<&'static Agent> {
        let cached = lock_keeping_errno(&self.0)
            .entries
            .iter()
            .find(|it| it.0.contains(&address))
            .map(|it| it.1);
        cached.unwrap_or_else(|| self.ask(agents, address))
    }

    fn ask(&self, agents: &'static Agents, address: usize) -> Option<&'static Agent> {
        let info = pointer_info(address)?;
        let named = agents.find(info.agentOwner);
        match info.type_ {
            HSA_EXT_POINTER_TYPE_LOCKED => agents.host(),
            // Only these are sure to go through a function that calls `forget`.
            HSA_EXT_POINTER_TYPE_HSA => {
                let (cache, start) =
                    (&mut *lock_keeping_errno(&self.0), info.agentBaseAddress.addr());
                cache.entries[cache.next] = (start..start + info.sizeInBytes, named);
                cache.next = (cache.next + 1) % CACHED;
                named
            }
            // Memory that is imported or mapped may be that of a GPU that this process cannot see.
            _ => named.or_else(|| agents.gpus().next()),
        }
    }

    /// Drops what is known of an allocation that is about to be freed.
    pub(crate) fn forget(&self, address: usize) {
        for entry in
            lock_keeping_errno(&self.0).entries.iter_mut().filter(|it| it.0.contains(&address))
        {
            *entry = Default::default();
        }
    }
}
