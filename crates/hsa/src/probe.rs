//! A signal of our own, which stands in for the program's while its work runs.

use crate::calls::real;
use hsa_sys::*;
use rocprof_core::os::lock;
use rocprof_core::{Pending, PerProcess, Thread};
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Slots outlive queues and runtimes, as their memory is never freed.
static SPARE: PerProcess<Mutex<Vec<Pending>>> = PerProcess::new();

#[derive(Clone, Copy)]
pub(crate) enum Wakes {
    /// It takes none of the driver's 4096 events, and raises no interrupt.
    Nobody,
    Handler,
}

/// All that one piece of GPU work needs to be traced. It is used again and again.
pub(crate) struct Probe {
    pub(crate) signal: hsa_signal_t,
    pub(crate) record: Pending,
}

impl Probe {
    /// Fewer, or none, if the runtime or the memory runs out. They come armed.
    pub(crate) fn create(thread: &mut Thread, count: usize, wakes: Wakes) -> Vec<Self> {
        let attributes = match wakes {
            Wakes::Nobody => HSA_AMD_SIGNAL_AMD_GPU_ONLY.into(),
            Wakes::Handler => 0,
        };
        let mut spare = lock(SPARE.get());
        if spare.len() < count {
            spare.extend(thread.new_pending(count));
        }
        let first = spare.len().saturating_sub(count);
        let probe = |record| {
            let mut signal = hsa_signal_t::default();
            // SAFETY: no consumers are listed, and `signal` is valid for writing.
            let status = unsafe {
                real::hsa_amd_signal_create(1, 0, std::ptr::null(), attributes, &mut signal)
            };
            (status == HSA_STATUS_SUCCESS).then_some(Self { signal, record })
        };
        spare.drain(first..).filter_map(probe).collect()
    }

    /// Only while the runtime is open, and once no device will touch the signal.
    pub(crate) fn destroy(self) {
        // SAFETY: the signal is ours, and this is its last use.
        unsafe { real::hsa_signal_destroy(self.signal) };
        self.abandon();
    }

    /// Leaves the signal to a device that may still complete it.
    pub(crate) fn abandon(self) {
        lock(SPARE.get()).push(self.record);
    }

    #[inline(always)]
    fn value(&self) -> &AtomicI64 {
        let signal =
            std::ptr::with_exposed_provenance_mut::<amd_signal_t>(self.signal.handle as usize);
        // SAFETY: a signal's handle is the address of its `amd_signal_t`, which lives until `destroy`.
        unsafe { AtomicI64::from_ptr(&raw mut (*signal).__bindgen_anon_1.value) }
    }

    #[inline(always)]
    pub(crate) fn is_complete(&self) -> bool {
        self.value().load(Acquire) < 1
    }

    #[inline(always)]
    pub(crate) fn arm(&self) {
        self.value().store(1, Relaxed);
    }
}
