//! Kernel dispatches. Each queue that the program creates is an intercept queue, whose doorbell
//! runs our handler. A queue cannot become one later, so this holds while tracing is stopped too.

mod backlog;
mod collector;
pub mod counting;
pub(crate) mod doorbell;
pub(crate) mod hooks;
mod packet;
mod ring;
mod submitter;

use crate::calls::real;
use crate::scratch;
use crate::session::Session;
use backlog::Backlog;
use collector::Collector;
use counting::{Gpu, Lane};
use hsa_sys::*;
use ring::Ring;
use rocprof_core::os::{guarded, lock};
use rocprof_core::{Polled, Thread, clock};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use submitter::{Hardware, KERNELS_PER_POLL, PROBES_PER_BATCH, Submitter};

/// Keeps a field off the cache lines of its neighbours, which another thread writes.
#[repr(align(128))]
struct Apart<T>(T);

impl<T> std::ops::Deref for Apart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

struct Queue {
    session: &'static Session,
    /// What the program writes to.
    proxy: Ring,
    /// As a kernel's record has them.
    agent_and_id: u64,
    submitter: UnsafeCell<Submitter>,
    backlog: Arc<Backlog>,
    /// Set if its kernels may be counted.
    lane: Option<Lane>,
    collector: Apart<Mutex<Collector>>,
}

// SAFETY: the submitter is used by the handler, under the runtime's lock, and otherwise only
// before the program has the queue and after it has given it up.
unsafe impl Sync for Queue {}

#[derive(Default)]
pub(crate) struct Queues {
    open: Mutex<Vec<Arc<Queue>>>,
    has_unseen: AtomicBool,
    gpus: OnceLock<Vec<Gpu>>,
}

impl Queues {
    pub(crate) fn poll(&self) -> Polled {
        let mut polled = Polled::default();
        for queue in lock(&self.open).iter() {
            let mut collector = lock(&queue.collector);
            if collector.has_work()
                && let Some(collected) =
                    Thread::with_own(|thread| collector.collect(queue.session, thread))
            {
                polled = polled.merge(Polled {
                    in_flight: collector.has_work(),
                    more: collected.is_cut_short,
                    load: collected.count as f64 / KERNELS_PER_POLL as f64,
                });
            }
        }
        polled
    }

    /// Whether the program has a queue whose packets we do not see.
    pub(crate) fn has_unseen(&self) -> bool {
        self.has_unseen.load(Relaxed)
    }

    /// The runtime is shutting down with these still open.
    pub(crate) fn close_all(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        for queue in open {
            queue.stop_writing();
            queue.finish(false);
            // The runtime keeps the handler.
            std::mem::forget(queue);
        }
        self.gpus.get().into_iter().flatten().for_each(Gpu::close);
    }

    fn all_can_count(&self) -> bool {
        lock(&self.open).iter().all(|queue| queue.lane.is_some())
    }

    fn is_ours(&self, handle: *mut hsa_queue_t) -> bool {
        lock(&self.open).iter().any(|queue| queue.proxy.handle() == handle)
    }

    fn remove(&self, handle: *mut hsa_queue_t) -> Option<Arc<Queue>> {
        let mut open = lock(&self.open);
        let index = open.iter().position(|queue| queue.proxy.handle() == handle)?;
        Some(open.swap_remove(index))
    }
}

pub(crate) fn report_unseen(gap: &'static str) {
    if let Some(session) = Session::current() {
        session.queues.has_unseen.store(true, Relaxed);
        guarded(|| session.report_gap(gap));
    }
}

impl Queue {
    /// Takes over a new intercept queue.
    fn watch(session: &'static Session, agent: hsa_agent_t, proxy: Ring) -> Option<()> {
        // SAFETY: it is a queue.
        unsafe { scratch::remember_owner(proxy.handle(), agent) };
        let hardware = match session.has_marker_packets() {
            true => Hardware::NotAskedFor,
            false => proxy.find_hardware_of_rocm5().map_or(Hardware::Hidden, Hardware::Found),
        };
        let lane =
            Lane::open(|| Gpu::all_of(session).iter().find(|gpu| gpu.handle == agent.handle));
        // Twice the ring may be outstanding when a whole ring more comes, or after counting, four times.
        let rings = if lane.is_some() { 5 } else { 3 };
        let most_in_flight = rings * proxy.size() as usize + 2 * PROBES_PER_BATCH;
        let (to_idle, idle) = rtrb::RingBuffer::new(most_in_flight);
        let (to_launched, launched) = rtrb::RingBuffer::new(most_in_flight);
        let queue = Arc::new(Self {
            session,
            proxy,
            agent_and_id: u64::from(session.agents.find(agent)?.index.0 as u8)
                | proxy.facts().id << 8,
            submitter: UnsafeCell::new(Submitter::new(idle, to_launched, hardware)),
            backlog: Arc::default(),
            lane,
            collector: Apart(Mutex::new(Collector::new(agent, lane, launched, to_idle))),
        });
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        // SAFETY: nobody else has the queue yet, and `queue` is kept until it is destroyed.
        unsafe {
            real::hsa_amd_profiling_set_profiler_enabled(proxy.handle(), 1);
            if real::hsa_amd_queue_intercept_register(
                proxy.handle(),
                Some(if lane.is_some() { counting::on_packets } else { submitter::on_packets }),
                data,
            ) != HSA_STATUS_SUCCESS
            {
                return None;
            }
            Thread::with_own(|thread| (*queue.submitter.get()).add_probes(&queue, thread));
        }
        if session.batches_packets() {
            doorbell::watch(proxy);
        }
        lock(&session.queues.open).push(queue);
        Some(())
    }

    /// With those that we add.
    fn most_packets_for_one(&self) -> u64 {
        if self.lane.is_some() { counting::MOST_PACKETS_FOR_ONE } else { 2 }
    }

    fn stop_writing(&self) {
        self.backlog.close();
        doorbell::forget(self.proxy);
    }

    /// Records what is left, and gives up the signals.
    fn finish(&self, is_destroyed: bool) {
        self.lane.inspect(|lane| lane.give_up());
        let rest = lock(&self.collector).take_rest();
        let now = clock::boottime().0;
        for (mut dispatch, times) in rest {
            let record = |thread: &mut Thread| {
                self.lane.inspect(|lane| lane.deliver(thread, dispatch.id()));
                dispatch.record(self.session, thread, times, now)
            };
            match Thread::with_own(record) {
                Some(()) if is_destroyed || times.is_some() => dispatch.probe.destroy(),
                Some(()) => dispatch.probe.abandon(),
                // Its slot stays open, so the trace still has it.
                None => {}
            }
        }
        self.lane.inspect(|lane| lane.close(is_destroyed));
        // SAFETY: the program has given the queue up.
        unsafe { (*self.submitter.get()).destroy_idle_probes() };
    }
}
