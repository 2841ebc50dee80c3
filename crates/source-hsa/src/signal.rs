//! A view of an HSA signal's memory: its value, and the times that the GPU writes there.

use crate::calls::real;
use crate::interval::Interval;
use hsa_sys::*;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

const KIND: usize = offset_of!(amd_signal_t, kind);
const VALUE: usize = offset_of!(amd_signal_t, __bindgen_anon_1);
const START: usize = offset_of!(amd_signal_t, start_ts);
const END: usize = offset_of!(amd_signal_t, end_ts);
const QUEUE: usize = offset_of!(amd_signal_t, __bindgen_anon_2);
/// An SDMA engine writes its end time after the public part. The place is the same in every ROCr.
const SDMA_END: usize = 96;

/// Says whom a signal of ours wakes when the GPU completes it.
#[derive(Clone, Copy)]
pub(crate) enum Wakes {
    /// The signal takes none of the driver's 4096 events, and raises no interrupt.
    Nobody,
    Handler,
}

/// A signal that is read and written in place, with no call to the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signal(u64);

impl Signal {
    pub(crate) fn create(value: i64, wakes: Wakes) -> Option<Self> {
        let attributes = match wakes {
            Wakes::Nobody => HSA_AMD_SIGNAL_AMD_GPU_ONLY.into(),
            Wakes::Handler => 0,
        };
        let mut signal = hsa_signal_t::default();
        // SAFETY: no consumers are listed, and `signal` is valid for writing.
        let status = unsafe {
            real::hsa_amd_signal_create(value, 0, std::ptr::null(), attributes, &mut signal)
        };
        (status == HSA_STATUS_SUCCESS).then_some(Self(signal.handle))
    }

    /// Returns `None` for the null handle.
    ///
    /// # Safety
    /// The handle is null, or a signal that is not destroyed while its memory is accessed.
    #[inline(always)]
    pub(crate) unsafe fn of(signal: hsa_signal_t) -> Option<Self> {
        (signal.handle != 0).then_some(Self(signal.handle))
    }

    #[inline(always)]
    pub(crate) fn handle(self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0 }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        let address = std::ptr::with_exposed_provenance_mut(self.0 as usize + offset);
        // SAFETY: a handle is the address of the signal's 128 bytes, whose words are aligned.
        unsafe { AtomicU64::from_ptr(address) }
    }

    #[inline(always)]
    fn value(&self) -> &AtomicI64 {
        // SAFETY: the two atomic types have one layout.
        unsafe { AtomicI64::from_ptr(self.word(VALUE).as_ptr().cast()) }
    }

    /// Returns whether it is an ordinary signal, and not a doorbell.
    #[inline(always)]
    pub(crate) fn is_ordinary(self) -> bool {
        const USER: u64 = 1;
        self.word(KIND).load(Relaxed) == USER
    }

    /// Returns whether it is the doorbell of a queue that the hardware reads. An intercept queue's
    /// is not.
    #[inline(always)]
    pub(crate) fn is_hardware_doorbell(self) -> bool {
        (self.word(KIND).load(Relaxed) as i64) < 0
    }

    /// Returns the descriptor of a hardware doorbell's queue.
    pub(crate) fn queue(self) -> *mut hsa_queue_t {
        std::ptr::with_exposed_provenance_mut(self.word(QUEUE).load(Relaxed) as usize)
    }

    #[inline(always)]
    pub(crate) fn get(self) -> i64 {
        self.value().load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn set(self, value: i64) {
        self.value().store(value, Release);
    }

    /// Returns whether the work that got it with the value 1 has lowered it.
    #[inline(always)]
    pub(crate) fn is_complete(self) -> bool {
        self.get() < 1
    }

    /// Returns a packet's start and end in GPU ticks, or `None` if the GPU wrote none.
    #[inline(always)]
    pub(crate) fn ticks(self) -> Option<Interval> {
        let end = self.word(END).load(Acquire);
        let start = self.word(START).load(Relaxed);
        (start != 0 && end != 0).then_some(Interval { start, end })
    }

    /// Returns a word that is zero until a packet or a copy has ended, and changes with each.
    #[inline(always)]
    pub(crate) fn end_stamp(self) -> u64 {
        self.word(END).load(Acquire).wrapping_add(self.word(SDMA_END).load(Acquire))
    }

    /// Erases the times of earlier work. Neither the GPU nor a store of a new value does that.
    #[inline(always)]
    pub(crate) fn clear_times(self) {
        for offset in [START, END, SDMA_END] {
            self.word(offset).store(0, Relaxed);
        }
    }

    /// Makes a signal that only kernels complete ready for the next one.
    #[inline(always)]
    pub(crate) fn rearm(self) {
        self.word(END).store(0, Relaxed);
        self.set(1);
    }

    /// Fetches the cache line that the GPU has written.
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        rocprof_core::prepare_to_write(self.word(VALUE).as_ptr());
    }

    /// Destroys a signal of ours. The runtime must be open, and no device may touch it any more.
    pub(crate) fn destroy(self) {
        // SAFETY: the signal is ours, and this is its last use.
        unsafe { real::hsa_signal_destroy(self.handle()) };
    }
}
