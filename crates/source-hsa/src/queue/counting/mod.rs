//! Hardware counters around kernels.
//!
//! Counters belong to the whole GPU, so while a [`CounterClient`] is at work its kernels take turns.
//! That needs packets around each kernel, so such a process gets intercept queues, with a handler
//! of their own. Other processes pay nothing.

mod device;
mod gpu;
mod handler;
mod power;
mod turns;

pub use device::Device;
pub use gpu::Gpu;
pub(super) use handler::{MOST_PACKETS_FOR_ONE, on_packets};
pub(crate) use turns::QueueHandle;
pub use turns::set_timeout;

use rocprof_core::{Context, Pending, Thread};
use rocprof_os::List;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

static COUNTERS: List<&'static dyn CounterClient> = List::new();

/// A vendor's packet with no header and no signal.
pub type VendorPacket = [u64; 8];

/// What the GPU runs to count one set of events. It serves one kernel at a time.
pub struct Program {
    pub start: VendorPacket,
    pub read: VendorPacket,
    pub stop: VendorPacket,
    /// What `read` writes. With none, the packets are not run.
    pub samples: Vec<&'static AtomicU64>,
}

impl Program {
    fn read_samples(&self) -> impl ExactSizeIterator<Item = u64> {
        self.samples.iter().map(|sample| sample.load(Acquire))
    }
}

/// A counter's wish for one kernel.
#[derive(Clone, Copy)]
pub struct CountRequest {
    pub program: &'static Program,
    /// The counter's own name for it, which comes back with the values.
    pub group: u64,
}

/// One context's counting. It must select kernels, and only one may count dispatches at a time.
pub trait CounterClient: Sync {
    fn context(&self) -> Context;

    /// The program has made a queue on that GPU. The answer is a packet for it to run first.
    fn prepare(&self, gpu: &'static Gpu) -> Option<VendorPacket>;

    /// Whether it may count a kernel there.
    fn covers(&self, gpu: &'static Gpu) -> bool;

    /// Runs in the queue's handler, after the listeners, for each kernel that its context gets.
    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest>;

    /// The words that [`CounterClient::deliver`] writes to the thread's ring for so many values.
    fn words_for(&self, _values: usize) -> usize {
        0
    }

    /// Runs just before the kernel is recorded, and must not wait. Without values, the loss has
    /// been counted.
    fn deliver(&self, thread: &mut Thread, dispatch_id: u64, group: u64, values: Option<&[u64]>);
}

/// It serves the queues that are made from now on. Returns false if there are older ones.
pub fn add_counter(counter: &'static dyn CounterClient) -> bool {
    COUNTERS.push(counter);
    crate::Session::current().is_none_or(|session| session.queues.all_can_count())
}

pub(super) fn has_counters() -> bool {
    counters().next().is_some()
}

fn counters() -> impl Iterator<Item = &'static dyn CounterClient> {
    COUNTERS.iter().copied()
}

static IS_TRACER_COUNTING: std::sync::atomic::AtomicBool =
    std::sync::atomic::AtomicBool::new(false);

/// Notes that the built-in tracer counts, which keeps plugins from doing so.
pub fn reserve_for_tracer() {
    IS_TRACER_COUNTING.store(true, std::sync::atomic::Ordering::SeqCst);
}

/// Returns whether the built-in tracer is counting. If so, plugins cannot.
pub fn is_tracer_counting() -> bool {
    IS_TRACER_COUNTING.load(std::sync::atomic::Ordering::SeqCst)
}
