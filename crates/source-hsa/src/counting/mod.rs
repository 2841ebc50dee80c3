//! Collects hardware counters around kernels.
//!
//! Counters belong to the whole GPU, so while a [`CounterClient`] is active, kernels are
//! serialized. That needs packets around each kernel, so a process that may count gets intercept
//! queues with a handler of their own. Other processes pay nothing.

mod device;
mod gpu;
mod power;
mod serializer;

pub use device::Device;
pub use gpu::Gpu;
pub use serializer::set_timeout;
pub(crate) use serializer::{CountedKernel, QueueHandle};

use rocprof_core::{Context, Pending, Thread};
use rocprof_os::List;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

static CLIENTS: List<&'static dyn CounterClient> = List::new();
static IS_CLIENT_EXPECTED: AtomicBool = AtomicBool::new(false);

/// A vendor's packet with no header and no signal.
pub type VendorPacket = [u64; 8];

/// What the GPU runs to count one set of events. It serves one kernel at a time.
pub struct Program {
    pub start: VendorPacket,
    pub read: VendorPacket,
    pub stop: VendorPacket,
    /// Returns how many words [`CounterClient::deliver`] writes to the ring for so many values.
    pub samples: Vec<&'static AtomicU64>,
}

impl Program {
    fn read_samples(&self) -> impl ExactSizeIterator<Item = u64> {
        self.samples.iter().map(|sample| sample.load(Acquire))
    }
}

/// What a client wants counted for one kernel.
#[derive(Clone, Copy)]
pub struct CountRequest {
    pub program: &'static Program,
    /// The client's own name for this set of counters, which comes back with the values.
    pub group: u64,
}

/// A client of the counters. Its context must select kernels, and only one client at a time may
/// count dispatches.
pub trait CounterClient: Sync {
    fn context(&self) -> Context;

    /// Is called once for each queue on that GPU. Returns a packet for it to run before its next
    /// kernel.
    fn prepare(&self, gpu: &'static Gpu) -> Option<VendorPacket>;

    /// Returns whether the client may count a kernel on that GPU.
    fn covers(&self, gpu: &'static Gpu) -> bool;

    /// Returns what to count for a kernel. It runs in the queue's handler, after plugins'
    /// callbacks.
    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest>;

    /// The words that [`CounterClient::deliver`] writes to the thread's ring for so many values.
    fn words_for(&self, _values: usize) -> usize {
        0
    }

    /// Takes a kernel's values, just before the kernel is recorded. It must not wait. If there are
    /// no values, their loss has been counted.
    fn deliver(&self, thread: &mut Thread, dispatch_id: u64, group: u64, values: Option<&[u64]>);
}

pub(crate) fn add_client(client: &'static dyn CounterClient) {
    CLIENTS.push(client);
}

/// Makes new queues able to count, for a client that may be added later.
pub fn expect_client() {
    IS_CLIENT_EXPECTED.store(true, SeqCst);
}

pub(crate) fn may_count() -> bool {
    has_clients() || IS_CLIENT_EXPECTED.load(SeqCst)
}

pub(crate) fn has_clients() -> bool {
    clients().next().is_some()
}

pub(crate) fn clients() -> impl Iterator<Item = &'static dyn CounterClient> {
    CLIENTS.iter().copied()
}

static IS_TRACER_COUNTING: AtomicBool = AtomicBool::new(false);

/// Notes that the built-in tracer counts, which keeps plugins from doing so.
pub fn reserve_for_tracer() {
    IS_TRACER_COUNTING.store(true, SeqCst);
}

/// Returns whether the built-in tracer is counting. If so, plugins cannot.
pub fn is_tracer_counting() -> bool {
    IS_TRACER_COUNTING.load(SeqCst)
}
