//! Shows the launches of one library's kernels to the source of that library's records.

use rocprof_core::Thread;
use rocprof_record::{ContextSet, Ticks};
use std::sync::OnceLock;

static OBSERVER: OnceLock<&dyn KernelObserver> = OnceLock::new();

/// Follows the kernels of a library that is built on HIP.
pub trait KernelObserver: Sync {
    /// Returns whether a kernel that is being loaded is the library's. The address of its host
    /// function is zero if it is not known.
    fn wants(&self, symbol: &[u8], host_function: u64) -> bool;

    /// Runs on the submitting thread before the GPU can start such a kernel, with the queue locked.
    fn launched(&self, thread: &mut Thread, kernel: KernelLaunch);
}

/// Describes a kernel that is being submitted.
#[derive(Clone, Copy)]
pub struct KernelLaunch {
    /// The contexts that trace the launching thread's kernels at this moment.
    pub contexts: ContextSet,
    /// The ID in the kernel's record, or zero if a filter leaves the kernel out.
    pub dispatch_id: u64,
    /// When the packet was submitted.
    pub launched: Ticks,
    pub(crate) arguments: usize,
}

impl KernelLaunch {
    /// Returns the first word of the kernel's arguments. It is slow if they are in the GPU's memory.
    pub fn first_word(&self) -> Option<u64> {
        let word = std::ptr::with_exposed_provenance::<u64>(self.arguments);
        // SAFETY: the host has just written the arguments, which are aligned to 16 bytes.
        (!word.is_null()).then(|| unsafe { word.read_volatile() })
    }

    #[inline(never)]
    pub(crate) fn report(self, thread: &mut Thread) {
        OBSERVER.get().inspect(|observer| observer.launched(thread, self));
    }
}

/// Sets the one observer, which gets the kernels that are loaded from now on.
pub fn observe_kernels(observer: &'static dyn KernelObserver) {
    let _ = OBSERVER.set(observer);
}

pub(crate) fn is_observed(symbol: &[u8], host_function: u64) -> bool {
    OBSERVER.get().is_some_and(|observer| observer.wants(symbol, host_function))
}
