//! Hooks for the twelve functions that read or change a queue's write index.

use super::reservation::own_reservation;
use super::{ANY_PRODUCERS, HIP_PRODUCERS};
use crate::calls::real;
use crate::launch_site::LaunchSite;
use crate::queue::Queue;
use crate::sync::lock_keeping_errno;
use hsa_sys::hsa_queue_t;
use rocprof_os::transparently;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// What a function does to the index.
#[derive(Clone, Copy)]
enum Change {
    Add(u64),
    Swap { expected: u64, new: u64 },
    Store(u64),
}

impl Change {
    #[inline(always)]
    fn applied_to(self, index: u64) -> u64 {
        match self {
            Self::Add(count) => index.wrapping_add(count),
            Self::Swap { expected, .. } if expected != index => index,
            Self::Swap { new, .. } | Self::Store(new) => new,
        }
    }
}

impl Queue {
    /// Returns the program's index, or `None` if the queue is not held. That is also the answer if
    /// the real index has passed ours, which a producer that goes round the runtime does.
    #[inline(always)]
    fn held_index(&self) -> Option<u64> {
        // The real index is read first, since ours only ever runs ahead of it.
        let real = self.ring.write_index();
        // With the bit for "not held", ours is negative.
        Some(self.hold.reserved.load(Acquire)).filter(|&ours| real as i64 <= ours as i64)
    }

    /// Changes the program's index and returns its old value, unless the real one must be changed.
    #[inline(always)]
    fn try_change(&self, change: Change) -> Option<u64> {
        loop {
            let old = self.held_index()?;
            let new = Some(change.applied_to(old)).filter(|&new| new as i64 >= old as i64)?;
            if new == old {
                return Some(old);
            }
            if self.hold.reserved.compare_exchange_weak(old, new, AcqRel, Relaxed).is_ok() {
                own_reservation().set(self, old..new);
                self.note_producer();
                return Some(old);
            }
        }
    }

    #[inline(always)]
    fn note_producer(&self) {
        if self.hold.producers.load(Relaxed) == ANY_PRODUCERS && LaunchSite::current().is_hip {
            let _ = self.hold.producers.compare_exchange(
                ANY_PRODUCERS,
                HIP_PRODUCERS,
                Relaxed,
                Relaxed,
            );
        }
    }
}

/// Makes a change, and returns the index before it. `pass_on` makes it to the real index.
///
/// # Safety
/// `handle` is a queue.
#[inline(always)]
unsafe fn change(handle: *const hsa_queue_t, change: Change, pass_on: impl FnOnce() -> u64) -> u64 {
    // A store or a failed swap may only repeat the reservation that the thread has already.
    if matches!(change, Change::Add(_)) {
        own_reservation().finish();
    } else {
        super::submit_deferred_packet();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match Queue::of(handle).and_then(|queue| queue.try_change(change)) {
            Some(index) => index,
            None => change_slowly(handle, change, pass_on),
        }
    }
}

/// # Safety
/// `handle` is a queue.
#[cold]
#[inline(never)]
unsafe fn change_slowly(
    handle: *const hsa_queue_t,
    change: Change,
    pass_on: impl FnOnce() -> u64,
) -> u64 {
    // SAFETY: the caller's promise.
    let queue = unsafe {
        Queue::of(handle).or_else(|| transparently(|| Queue::adopt(handle.cast_mut(), None))?)
    };
    let Some(queue) = queue else { return pass_on() };
    if let Some(interception) = &queue.interception {
        let index = pass_on();
        queue.note_producer();
        if matches!(change, Change::Add(_)) && queue.hold.producers.load(Relaxed) == HIP_PRODUCERS {
            interception.doorbell.wait_for_earlier_packets(index);
        }
        return index;
    }
    // Under the lock, no call to the real function can be in progress when holding begins.
    let publisher = &mut lock_keeping_errno(&queue.state).publisher;
    if transparently(|| queue.begin_to_hold(publisher)) == Some(true) {
        if let Some(index) = queue.try_change(change) {
            return index;
        }
        transparently(|| queue.give_back(publisher));
    }
    pass_on()
}

macro_rules! hooks {
    (load: $($load:ident)*; store: $($store:ident)*; swap: $($swap:ident)*; add: $($add:ident)*;) => {
        $(pub(crate) unsafe extern "C-unwind" fn $load(handle: *const hsa_queue_t) -> u64 {
            // SAFETY: the program's own call, answered or passed on.
            unsafe { Queue::of(handle).and_then(Queue::held_index).unwrap_or_else(|| real::$load(handle)) }
        })*

        $(pub(crate) unsafe extern "C-unwind" fn $store(handle: *const hsa_queue_t, value: u64) {
            // SAFETY: the program's own call, carried out or passed on.
            unsafe {
                change(handle, Change::Store(value), move || {
                    real::$store(handle, value);
                    0
                })
            };
        })*

        $(pub(crate) unsafe extern "C-unwind" fn $swap(handle: *const hsa_queue_t, expected: u64, new: u64) -> u64 {
            // SAFETY: the program's own call, carried out or passed on.
            unsafe { change(handle, Change::Swap { expected, new }, move || real::$swap(handle, expected, new)) }
        })*

        $(pub(crate) unsafe extern "C-unwind" fn $add(handle: *const hsa_queue_t, count: u64) -> u64 {
            // SAFETY: the program's own call, carried out or passed on.
            unsafe { change(handle, Change::Add(count), move || real::$add(handle, count)) }
        })*
    };
}

hooks! {
    load: hsa_queue_load_write_index_scacquire hsa_queue_load_write_index_relaxed;
    store: hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease;
    swap: hsa_queue_cas_write_index_scacq_screl hsa_queue_cas_write_index_scacquire
        hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_screlease;
    add: hsa_queue_add_write_index_scacq_screl hsa_queue_add_write_index_scacquire
        hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_screlease;
}
