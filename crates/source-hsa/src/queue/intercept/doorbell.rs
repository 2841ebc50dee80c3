//! Rings an intercept queue's doorbell, and works around two ways in which ROCr handles it.
//!
//! Ringing submits every packet that is ready, whoever wrote it. HIP's streams share a few queues,
//! so one thread's call would get another's kernels. On HIP's queues, a thread therefore writes its
//! packets only once the doorbell has been rung for those before them.
//!
//! ROCm 7.2 copies packets that wrap around the ring into a buffer of 256, however many they are.
//! So a longer run is rung in two parts.

use crate::packet::Packet;
use crate::ring::Ring;
use crate::runtime::Runtime;
use crate::sync::{lock_keeping_errno, try_lock};
use rocprof_os::fast_local;
use rocprof_os::{lock, transparently, wait_until};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

const STAGING_PACKETS: u64 = 256;
/// How long a thread waits for one that has reserved a slot and does not ring, as HIP's never do.
const ORDER_TIMEOUT: Duration = Duration::from_secs(1);
/// After so many timeouts, the threads of a queue are no longer kept in order.
const MOST_TIMEOUTS: u8 = 3;
const YIELDS: usize = 200;

fast_local!(fn is_ringing() -> &Cell<bool>);

pub(in crate::queue) struct Doorbell {
    proxy: Ring,
    splits_long_runs: bool,
    /// The lock that keeps one thread from hiding a packet that another is submitting.
    ringing: Mutex<()>,
    /// The doorbell has been rung for the packets before this index.
    rung_until: AtomicU64,
    timeouts: AtomicU8,
}

impl Doorbell {
    pub(super) fn new(runtime: &Runtime, proxy: Ring) -> Self {
        let splits_long_runs = runtime.batches_packets() && proxy.size() > STAGING_PACKETS;
        let (ringing, timeouts) = Default::default();
        Self { proxy, splits_long_runs, ringing, rung_until: proxy.write_index().into(), timeouts }
    }

    /// Rings for the packets before `end`. `store` is the program's own call.
    pub(in crate::queue) fn ring(&self, end: u64, store: impl Fn()) {
        // A client's callback may ring from inside a handler, which the runtime puts off.
        if is_ringing().replace(true) {
            self.rung_until.fetch_max(end, Release);
            return store();
        }
        let ringing = lock_keeping_errno(&self.ringing);
        self.ring_in_parts(store);
        self.rung_until.fetch_max(end, Release);
        drop(ringing);
        is_ringing().set(false);
    }

    fn ring_in_parts(&self, store: impl Fn()) {
        let proxy = self.proxy;
        let (read, write) = (proxy.read_index(), proxy.write_index());
        let wrap = (read | (proxy.size() - 1)) + 1;
        if self.splits_long_runs
            && write > read + STAGING_PACKETS
            && write > wrap
            && wrap - read < proxy.size()
        {
            let header = proxy.header(wrap);
            let hidden = header.load(Acquire);
            if Packet::is_valid_header(hidden) {
                header.store(Packet::INVALID_HEADER, Release);
                store();
                header.store(hidden, Release);
                // If the run stopped sooner, the producer of that packet has yet to ring.
                if proxy.read_index() < wrap {
                    return;
                }
            }
        }
        store();
    }

    /// Returns when the doorbell has been rung for the packets before that index.
    pub(in crate::queue) fn wait_for_earlier_packets(&self, index: u64) {
        let may_go = || self.rung_until.load(Acquire) >= index;
        // A client's callback may launch from inside this thread's own ring.
        if may_go() || is_ringing().get() || self.timeouts.load(Relaxed) >= MOST_TIMEOUTS {
            return;
        }
        transparently(|| {
            for _ in 0..YIELDS {
                if may_go() {
                    return;
                }
                std::thread::yield_now();
            }
            // A ring takes long if the GPU is behind. This thread's would have waited for it too.
            let mut seen = self.rung_until.load(Acquire);
            while !wait_until(ORDER_TIMEOUT, may_go) {
                let rung = self.rung_until.load(Acquire);
                if std::mem::replace(&mut seen, rung) == rung && try_lock(&self.ringing).is_some() {
                    self.timeouts.fetch_add(1, Relaxed);
                    return;
                }
            }
        });
    }

    /// Returns when no thread is ringing.
    pub(in crate::queue) fn wait_until_quiet(&self) {
        drop(lock(&self.ringing));
    }
}
