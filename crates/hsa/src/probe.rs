//! A signal of our own, which stands in for the program's while its work runs.

use crate::calls::real;
use hsa_sys::*;
use rocprof_core::os::lock;
use rocprof_core::{Pending, PerProcess, Thread};
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Slots outlive queues and runtimes, as their memory is never freed.
static SPARE: PerProcess<Mutex<Vec<Pending>>> = PerProcess::new();

#[derive(Clone, Copy)]
pub(crate) enum Wakes {
    /// It takes none of the driver's 4096 events, and raises no interrupt.
    Nobody,
    Handler,
}

/// A signal of ours whose value we read and write in place, with no call to the runtime.
#[derive(Clone, Copy)]
pub(crate) struct Signal(hsa_signal_t);

impl Signal {
    fn create(value: i64, wakes: Wakes) -> Option<Self> {
        let attributes = match wakes {
            Wakes::Nobody => HSA_AMD_SIGNAL_AMD_GPU_ONLY.into(),
            Wakes::Handler => 0,
        };
        let mut signal = hsa_signal_t::default();
        // SAFETY: no consumers are listed, and `signal` is valid for writing.
        let status = unsafe {
            real::hsa_amd_signal_create(value, 0, std::ptr::null(), attributes, &mut signal)
        };
        (status == HSA_STATUS_SUCCESS).then_some(Self(signal))
    }

    pub(crate) fn for_gpu(value: i64) -> Option<Self> {
        Self::create(value, Wakes::Nobody)
    }

    pub(crate) fn handle(self) -> hsa_signal_t {
        self.0
    }

    #[inline(always)]
    fn value(&self) -> &AtomicI64 {
        let signal = std::ptr::with_exposed_provenance_mut::<amd_signal_t>(self.0.handle as usize);
        // SAFETY: a signal's handle is the address of its `amd_signal_t`, which lives until `destroy`.
        unsafe { AtomicI64::from_ptr(&raw mut (*signal).__bindgen_anon_1.value) }
    }

    #[inline(always)]
    pub(crate) fn get(self) -> i64 {
        self.value().load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn set(self, value: i64) {
        self.value().store(value, Release);
    }

    /// Only while the runtime is open, and once no device will touch it.
    pub(crate) fn destroy(self) {
        // SAFETY: the signal is ours, and this is its last use.
        unsafe { real::hsa_signal_destroy(self.0) };
    }
}

/// All that one piece of GPU work needs to be traced. It is used again and again.
pub(crate) struct Probe {
    pub(crate) signal: hsa_signal_t,
    pub(crate) record: Pending,
}

impl Probe {
    /// Fewer, or none, if the runtime or the memory runs out. They come armed.
    pub(crate) fn create(thread: &mut Thread, count: usize, wakes: Wakes) -> Vec<Self> {
        let mut spare = lock(SPARE.get());
        if spare.len() < count {
            spare.extend(thread.new_pending(count));
        }
        let first = spare.len().saturating_sub(count);
        let probe = |record| Some(Self { signal: Signal::create(1, wakes)?.0, record });
        spare.drain(first..).filter_map(probe).collect()
    }

    /// As [`Signal::destroy`].
    pub(crate) fn destroy(self) {
        Signal(self.signal).destroy();
        self.abandon();
    }

    /// Leaves the signal to a device that may still complete it.
    pub(crate) fn abandon(self) {
        lock(SPARE.get()).push(self.record);
    }

    #[inline(always)]
    pub(crate) fn is_complete(&self) -> bool {
        Signal(self.signal).get() < 1
    }

    #[inline(always)]
    pub(crate) fn arm(&self) {
        Signal(self.signal).set(1);
    }
}
