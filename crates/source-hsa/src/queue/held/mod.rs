//! Holds back a real queue's write index, so that we see each packet before the GPU can.
//!
//! The command processor fetches packets up to a limit with two sources: the last value of the
//! doorbell, and the write index, which it reads whenever the driver maps the queue again. Editing
//! a packet is a race unless both stop short of it. So the program reserves slots from an index of
//! ours ([`index`]), and at its doorbell we look at the packets, and only then raise the real index
//! and ring ([`doorbell`]). No packet is added, and only a kernel's completion signal is changed.
//!
//! A queue is held from its first reservation. If a producer turns out to go round the runtime's
//! functions, the queue is given back for good, and the summary names the gap.

pub(crate) mod doorbell;
mod grace;
pub(crate) mod index;
mod publisher;
mod reservation;

pub(in crate::queue) use grace::wait_for_other_threads;
pub(in crate::queue) use publisher::Publisher;
pub use reservation::GraphLaunch;
pub(crate) use reservation::submit_deferred_packet;

use crate::sync::CachePadded;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

/// This bit of [`Hold::reserved`] says that the real write index is the one in use.
const NOT_HELD: u64 = 1 << 63;

/// The queue's producers are not known. Whoever rings handles every packet that is ready.
const ANY_PRODUCERS: u8 = 0;
/// HIP fills the queue. Its threads ring for all that they reserve, so each handles only its own
/// packets, and a kernel is tied to the call that launched it.
const HIP_PRODUCERS: u8 = 1;
/// A thread has reserved slots and not rung for them, so the producers cannot be treated as HIP's.
const IRREGULAR_PRODUCERS: u8 = 2;

/// The part of a queue's holding that is used without its lock.
pub(in crate::queue) struct Hold {
    /// The write index as the program sees it.
    reserved: CachePadded<AtomicU64>,
    producers: AtomicU8,
    /// Whether the doorbell has been rung for a packet that the GPU has not been told of.
    is_stalled: AtomicBool,
}

impl Default for Hold {
    fn default() -> Self {
        Self {
            reserved: CachePadded(NOT_HELD.into()),
            producers: ANY_PRODUCERS.into(),
            is_stalled: false.into(),
        }
    }
}
