//! Says whether the host's end of a HIP copy is pinned or pageable.
//!
//! HSA cannot tell, because HIP pins pageable memory for the copy, or passes it through a pinned
//! buffer of its own. So HIP's source looks at the program's pointers before each call that copies.

use crate::memory::is_allocated;
use crate::owners::pointer_info;
use crate::runtime::Runtime;
use hsa_sys::{HSA_EXT_POINTER_TYPE_LOCKED, hsa_amd_pointer_info_t};
use rocprof_core::interest;
use rocprof_os::{fast_local, lock, transparently};
use rocprof_record::{HostMemory, Op};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

fast_local!(fn of_thread() -> &Cell<HostMemory>);

/// Holds the bytes of each piece of memory that the program has registered with HIP, by its address.
#[derive(Default)]
struct Registered(Mutex<BTreeMap<u64, u64>>);

impl Registered {
    fn has(runtime: &Runtime, address: u64) -> bool {
        let all = lock(&runtime.state(Self::default).0);
        all.range(..=address).next_back().is_some_and(|(start, &bytes)| address - start < bytes)
    }
}

/// Notes that the program has registered that many bytes, or with `None` that it has unregistered
/// them.
pub fn set_registered(address: u64, bytes: Option<u64>) {
    let Some(runtime) = Runtime::current() else { return };
    transparently(|| {
        let mut all = lock(&runtime.state(Registered::default).0);
        match bytes {
            Some(bytes) => all.insert(address, bytes),
            None => all.remove(&address),
        }
    });
}

/// Describes the copies that this thread submits, until it is dropped.
pub struct CopyCall(HostMemory);

impl CopyCall {
    /// Begins a call that copies between those pointers. Leave out one that is known to be a GPU's.
    #[inline(never)]
    pub fn begin(pointers: [Option<u64>; 2]) -> Option<Self> {
        let ops = [Op::KERNEL, Op::COPY_HOST_TO_DEVICE, Op::COPY_DEVICE_TO_HOST];
        if pointers == [None; 2] || ops.into_iter().all(|op| interest(op).is_empty()) {
            return None;
        }
        let runtime = Runtime::current()?;
        let is_pinned = |address| {
            // The runtime is asked last, since its answer can wait for another thread's allocation.
            // Memory that is locked and not registered is still locked for an earlier copy.
            let is_runtimes =
                |info: hsa_amd_pointer_info_t| info.type_ != HSA_EXT_POINTER_TYPE_LOCKED;
            is_allocated(runtime, address)
                || Registered::has(runtime, address)
                || pointer_info(address as usize).is_some_and(is_runtimes)
        };
        let pinned = transparently(|| pointers.into_iter().flatten().all(is_pinned))?;
        Some(Self(of_thread().replace(HostMemory { pinned, pageable: !pinned })))
    }
}

impl Drop for CopyCall {
    #[inline(always)]
    fn drop(&mut self) {
        of_thread().set(self.0);
    }
}

/// Describes a copy that this thread submits now, given whether each of its ends is on a GPU.
pub(crate) fn of_copy(is_on_gpu: [bool; 2]) -> HostMemory {
    if is_on_gpu[0] == is_on_gpu[1] { HostMemory::default() } else { of_thread().get() }
}
