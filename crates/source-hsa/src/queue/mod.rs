//! The program's queues, on which we see each kernel before the GPU does.
//!
//! A queue is normally [`held`]: it stays the real one, and the GPU learns of a packet only when we
//! have looked at it. Only counters need an [`intercept`] queue. A queue is never both.

mod counting_handler;
pub(crate) mod creation;
pub(crate) mod held;
mod intercept;
mod submitter;

pub use creation::force_intercept_queues;
pub use held::GraphLaunch;
pub(crate) use held::submit_deferred_packet;

use crate::agents::Agent;
use crate::calls::real;
use crate::completion::{self, GpuClock};
use crate::counting::{self, CounterClient, Gpu, QueueHandle};
use crate::ring::Ring;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::sync::lock_keeping_errno;
use held::{Hold, Publisher};
use hsa_sys::*;
use intercept::Interception;
use rocprof_core::{Polled, Thread};
use rocprof_os::lock;
use rocprof_os::{HandleMap, PerProcess};
use rocprof_settings::vars;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, MutexGuard};
use submitter::Submitter;

/// The queues, by their doorbells. Several handles can share a ring and its doorbell, as those of a
/// counted queue do. A forked child cannot use its parent's queues, and finds none.
static BY_DOORBELL: PerProcess<Doorbells> = PerProcess::new();

struct Doorbells(HandleMap<AtomicPtr<Queue>, 1024>);

impl Default for Doorbells {
    fn default() -> Self {
        Self(HandleMap::new())
    }
}

/// A queue of the program's that we follow.
struct Queue {
    runtime: &'static Runtime,
    /// The ring that the program writes to.
    ring: Ring,
    id: u64,
    doorbell: hsa_signal_t,
    agent: &'static Agent,
    /// The queue's entry in its GPU's serializer, if its kernels may be counted.
    serialized: Option<QueueHandle>,
    interception: Option<Interception>,
    hold: Hold,
    /// The drain never waits for this lock, and takes it only to release a queue that has stalled.
    state: Mutex<State>,
}

struct State {
    submitter: Submitter,
    publisher: Publisher,
}

/// The queues of one runtime.
pub(crate) struct Queues {
    runtime: &'static Runtime,
    open: Mutex<Vec<Arc<Queue>>>,
    /// Whether all the hooks that holding needs are in place.
    are_followed: AtomicBool,
    /// Whether every thread has left the functions that those hooks have replaced.
    may_hold_older: AtomicBool,
}

/// Adds a client of the counters, and returns false if there are queues on which it cannot count.
/// Those were made when no client was there or expected.
pub fn add_counter_client(client: &'static dyn CounterClient) -> bool {
    counting::add_client(client);
    Runtime::current().is_none_or(|runtime| Queues::of(runtime).all_can_count())
}

impl Queues {
    pub(crate) fn of(runtime: &'static Runtime) -> &'static Self {
        runtime.state(|| {
            let (open, are_followed, may_hold_older) = Default::default();
            Self { runtime, open, are_followed, may_hold_older }
        })
    }

    /// Looks after the queues for the drain: their clocks, and any that has stalled.
    pub(crate) fn poll(&self) -> Polled {
        let mut polled = Polled::default();
        for queue in lock(&self.open).iter() {
            GpuClock::of(queue.runtime, queue.agent).refresh(queue.runtime);
            polled.in_flight |= queue.watch_for_stall();
        }
        polled
    }

    /// Begins to follow queues, now that the hooks are in place. If that `is_late`, other threads
    /// may be using queues already.
    pub(crate) fn follow(&self, is_late: bool) {
        self.are_followed.store(true, Release);
        if !is_late || held::wait_for_other_threads() {
            self.may_hold_older.store(true, Release);
        } else {
            self.runtime.report_gap(
                "kernels on the queues that were made before tracing began are not traced",
            );
        }
    }

    /// Records what is left on every queue, since the runtime is shutting down.
    pub(crate) fn close_all(&self) {
        self.are_followed.store(false, Release);
        let open = std::mem::take(&mut *lock(&self.open));
        for queue in open {
            queue.withdraw();
            queue.finish(false);
            // The runtime keeps an intercept queue's handler, and other threads may be in a hook.
            std::mem::forget(queue);
        }
        Gpu::close_all(self.runtime);
    }

    fn all_can_count(&self) -> bool {
        lock(&self.open).iter().all(|queue| queue.serialized.is_some())
    }

    /// Makes a queue known, unless it is already.
    ///
    /// A cooperative or counted queue is freed by the runtime when its last user has gone, which we
    /// do not see. Its entry is replaced here, when a later queue gets the same doorbell.
    fn add(&self, queue: Arc<Queue>, is_new: bool) -> &'static Queue {
        let mut open = lock(&self.open);
        let older = open.iter().position(|it| it.doorbell.handle == queue.doorbell.handle);
        let (kept, dropped) = match older {
            Some(index) if open[index].id == queue.id => (Arc::as_ptr(&open[index]), Some(queue)),
            _ => {
                let (kept, replaced) =
                    (Arc::as_ptr(&queue), older.map(|index| open.swap_remove(index)));
                BY_DOORBELL.get().0.insert(queue.doorbell.handle).store(kept.cast_mut(), Release);
                open.push(queue);
                // Another user of this queue may be looking at the old entry.
                std::mem::forget(replaced.clone().filter(|_| !is_new));
                (kept, replaced)
            }
        };
        drop(open);
        match dropped {
            // SAFETY: `kept` is in the list.
            Some(twin) if twin.id == unsafe { &*kept }.id => {
                lock(&twin.state).submitter.close(true)
            }
            Some(replaced) => replaced.finish(true),
            None => {}
        }
        // SAFETY: it stays in the list until the program destroys the queue.
        unsafe { &*kept }
    }

    fn remove(&self, queue: &Queue) -> Option<Arc<Queue>> {
        let mut open = lock(&self.open);
        let index = open.iter().position(|it| std::ptr::eq(&**it, queue))?;
        Some(open.swap_remove(index))
    }
}

impl Queue {
    /// Returns the queue that has, or last had, that doorbell.
    #[inline(always)]
    fn with_doorbell(doorbell: hsa_signal_t) -> Option<&'static Self> {
        // SAFETY: a queue is freed only after the program has destroyed it, and so stopped using
        // it.
        unsafe { BY_DOORBELL.peek()?.0.get(doorbell.handle)?.load(Acquire).as_ref() }
    }

    /// # Safety
    /// `handle` is null or a queue.
    #[inline(always)]
    unsafe fn of(handle: *const hsa_queue_t) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        let facts = unsafe { handle.as_ref() }?;
        Self::with_doorbell(facts.doorbell_signal).filter(|queue| queue.id == facts.id)
    }

    /// Begins to follow a queue that has just been made, or with no `agent` one that we find in
    /// use. Returns `None` for a queue that runs no kernels, or whose kernels we cannot see.
    ///
    /// # Safety
    /// `handle` is a queue.
    #[cold]
    unsafe fn adopt(handle: *mut hsa_queue_t, agent: Option<hsa_agent_t>) -> Option<&'static Self> {
        let runtime = creation::following()?;
        // SAFETY: the caller's promise, and a queue keeps its doorbell.
        unsafe {
            if let Some(known) = Self::of(handle) {
                return Some(known);
            }
            let doorbell = Signal::of((*handle).doorbell_signal)?;
            match (doorbell.is_hardware_doorbell(), agent) {
                (true, _) => {
                    Self::adopt_hardware(runtime, handle, Ring::new(doorbell.queue())?, agent)
                }
                (false, Some(agent)) => Self::intercept(runtime, Ring::new(handle)?, agent),
                // It is a queue that the host serves, or an intercept queue that we did not see
                // made.
                (false, None) => {
                    if (*handle).features & HSA_QUEUE_FEATURE_KERNEL_DISPATCH != 0 {
                        runtime.report_gap("kernels on another tool's queue, made before tracing began, are not traced");
                    }
                    None
                }
            }
        }
    }

    /// # Safety
    /// `handle` is a queue, and `ring` is its ring.
    unsafe fn adopt_hardware(
        runtime: &'static Runtime,
        handle: *mut hsa_queue_t,
        ring: Ring,
        maker: Option<hsa_agent_t>,
    ) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        let (owner, takes_packets) = unsafe { creation::describe(runtime, handle, maker) };
        let first_gpu = runtime.agents.gpus().next()?;
        let agent = owner.unwrap_or(first_gpu);
        let is_guessed = owner.is_none() && runtime.agents.gpus().count() > 1;
        // The runtime hands one cooperative queue to every caller, so it may be in use already.
        let is_new = maker.is_some() && ring.facts().type_ != HSA_QUEUE_TYPE_COOPERATIVE;
        let runs_kernels = agent.is_gpu && takes_packets;
        let may_hold = runs_kernels && !creation::are_intercept_queues_forced();
        if may_hold {
            // The firmware may read this bit only when it maps the queue, so it cannot wait.
            // SAFETY: the caller's promise.
            unsafe { real::hsa_amd_profiling_set_profiler_enabled(handle, 1) };
        }
        if runs_kernels && !may_hold {
            runtime.report_gap(&format!(
                "kernels on a cooperative, counted or older queue are not traced with {}",
                vars::INTERCEPT_QUEUES
            ));
        } else if runs_kernels && counting::has_clients() {
            runtime.report_gap(
                "kernels on a cooperative, counted or older queue are traced, but not counted",
            );
        }
        let publisher = if may_hold { Publisher::new(is_new) } else { Publisher::given_back() };
        let queue = Self::new(runtime, ring, (agent, is_guessed), publisher, None, None);
        Some(Queues::of(runtime).add(Arc::new(queue), is_new))
    }

    /// Registers our handler with a new intercept queue.
    fn intercept(
        runtime: &'static Runtime,
        proxy: Ring,
        agent: hsa_agent_t,
    ) -> Option<&'static Self> {
        let agent = runtime.agents.find(agent).filter(|agent| agent.is_gpu)?;
        let serialized = QueueHandle::open(|| {
            Gpu::all_of(runtime).iter().find(|gpu| gpu.handle == agent.handle.handle)
        });
        let interception = Some(Interception::new(runtime, proxy));
        let queue = Arc::new(Self::new(
            runtime,
            proxy,
            (agent, false),
            Publisher::given_back(),
            serialized,
            interception,
        ));
        let handler =
            if serialized.is_some() { counting_handler::on_packets } else { intercept::on_packets };
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        // SAFETY: nobody else has the queue yet, and `queue` is kept until it is destroyed.
        let status = unsafe {
            real::hsa_amd_profiling_set_profiler_enabled(proxy.handle(), 1);
            real::hsa_amd_queue_intercept_register(proxy.handle(), Some(handler), data)
        };
        if status != HSA_STATUS_SUCCESS {
            queue.finish(true);
            runtime.report_gap("a queue could not be intercepted, so its kernels are not traced");
            return None;
        }
        Some(Queues::of(runtime).add(queue, true))
    }

    fn new(
        runtime: &'static Runtime,
        ring: Ring,
        (agent, is_guessed): (&'static Agent, bool),
        publisher: Publisher,
        serialized: Option<QueueHandle>,
        interception: Option<Interception>,
    ) -> Self {
        let (id, doorbell) = (ring.facts().id, ring.facts().doorbell_signal);
        let submitter = Submitter::new(runtime, (agent, is_guessed), (id, ring.size()), serialized);
        let (hold, state) = (Hold::default(), Mutex::new(State { submitter, publisher }));
        Self { runtime, ring, id, doorbell, agent, serialized, interception, hold, state }
    }

    /// Returns whether it is a queue of the runtime that is open, and not a parent process's.
    fn is_current(&self) -> bool {
        Runtime::current().is_some_and(|runtime| std::ptr::eq(runtime, self.runtime))
    }

    /// Locks the state, for work that may record. A thread's first record can start threads and so
    /// run plugins' hooks, which must not happen under the lock.
    #[inline(always)]
    fn lock_to_trace(&self) -> MutexGuard<'_, State> {
        Thread::with_own(|_| ());
        lock_keeping_errno(&self.state)
    }

    /// Takes it out of the hooks' sight, and stops writing to its ring.
    fn withdraw(&self) {
        BY_DOORBELL.get().0.insert(self.doorbell.handle).store(null_mut(), Release);
        if let Some(interception) = &self.interception {
            interception.close();
        }
    }

    /// Returns when no thread is in the middle of a ring. A thread can see a kernel complete, and
    /// destroy the queue, before the ring that submitted the kernel has returned.
    fn wait_until_quiet(&self) {
        if let Some(interception) = &self.interception {
            interception.doorbell.wait_until_quiet();
        }
        drop(lock(&self.state));
    }

    /// Records what is left on a queue that runs no more.
    fn finish(&self, is_destroyed: bool) {
        if let Some(serialized) = self.serialized {
            serialized.give_up();
        }
        lock(&self.state).submitter.close(is_destroyed);
        completion::close(self.runtime, Some(self.id));
        if let Some(serialized) = self.serialized {
            serialized.close(is_destroyed);
        }
    }
}
