//! The program's queues, on which we see each kernel before the GPU does.
//!
//! A queue is normally [`held`]: it stays the real one, and the GPU learns of a packet only when we
//! have looked at it. Only counters need an [`intercept`] queue. A queue is never both.

pub mod counting;
pub(crate) mod creation;
pub(crate) mod held;
mod intercept;
mod packet;
mod ring;
mod submitter;

pub use creation::force_intercept_queues;
pub use held::GraphLaunch;
pub(crate) use held::submit_deferred_packet;

use crate::agents::Agent;
use crate::calls::real;
use crate::completion;
use crate::session::Session;
use crate::signal::Signal;
use crate::sync::lock_keeping_errno;
use counting::{Gpu, QueueHandle};
use held::{Hold, Publisher};
use hsa_sys::*;
use intercept::Interception;
use ring::Ring;
use rocprof_core::{Polled, Thread};
use rocprof_os::lock;
use rocprof_os::{HandleMap, PerProcess};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use submitter::Submitter;

/// The doorbell is the key because several handles can share a ring, as those of a counted queue
/// do. A forked child cannot use its parent's queues, and finds none.
static BY_DOORBELL: PerProcess<Doorbells> = PerProcess::new();

struct Doorbells(HandleMap<AtomicPtr<Queue>, 1024>);

impl Default for Doorbells {
    fn default() -> Self {
        Self(HandleMap::new())
    }
}

struct Queue {
    session: &'static Session,
    /// The ring that the program writes to.
    ring: Ring,
    id: u64,
    doorbell: hsa_signal_t,
    agent: &'static Agent,
    /// It is set if the queue's kernels may be counted.
    lane: Option<QueueHandle>,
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
#[derive(Default)]
pub(crate) struct Queues {
    open: Mutex<Vec<Arc<Queue>>>,
    /// It is set once all the hooks that holding needs are in place.
    are_followed: AtomicBool,
    /// It is set once no thread can still be inside a function that those hooks have replaced.
    may_hold_older: AtomicBool,
    gpus: OnceLock<Vec<Gpu>>,
}

impl Queues {
    /// Looks after the queues for the drain: their clocks, and any that has stalled.
    pub(crate) fn poll(&self) -> Polled {
        let mut polled = Polled::default();
        for queue in lock(&self.open).iter() {
            queue.session.clock_of(queue.agent).refresh(queue.session);
            polled.in_flight |= queue.watch_for_stall();
        }
        polled
    }

    /// Begins to follow queues, now that the hooks are in place. If that `is_late`, other threads
    /// may be using queues already.
    pub(crate) fn follow(&self, session: &Session, is_late: bool) {
        self.are_followed.store(true, Release);
        if !is_late || held::wait_for_other_threads() {
            self.may_hold_older.store(true, Release);
        } else {
            session.report_gap(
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
        self.gpus.get().into_iter().flatten().for_each(Gpu::close);
    }

    fn all_can_count(&self) -> bool {
        lock(&self.open).iter().all(|queue| queue.lane.is_some())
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
        // SAFETY: a queue is freed only after the program has destroyed it, and so stopped using it.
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

    /// Begins to follow a queue that has just been made, or with no `agent` one that we find in use.
    /// Returns `None` for a queue that runs no kernels, or whose kernels we cannot see.
    ///
    /// # Safety
    /// `handle` is a queue.
    #[cold]
    unsafe fn adopt(handle: *mut hsa_queue_t, agent: Option<hsa_agent_t>) -> Option<&'static Self> {
        let session =
            Session::current().filter(|session| session.queues.are_followed.load(Acquire))?;
        // SAFETY: the caller's promise, and a queue keeps its doorbell.
        unsafe {
            if let Some(known) = Self::of(handle) {
                return Some(known);
            }
            let doorbell = Signal::of((*handle).doorbell_signal)?;
            match (doorbell.is_hardware_doorbell(), agent) {
                (true, _) => {
                    Self::adopt_hardware(session, handle, Ring::new(doorbell.queue())?, agent)
                }
                (false, Some(agent)) => Self::intercept(session, Ring::new(handle)?, agent),
                // It is a queue that the host serves, or an intercept queue that we did not see made.
                (false, None) => {
                    if (*handle).features & HSA_QUEUE_FEATURE_KERNEL_DISPATCH != 0 {
                        session.report_gap("kernels on another tool's queue, made before tracing began, are not traced");
                    }
                    None
                }
            }
        }
    }

    /// # Safety
    /// `handle` is a queue, and `ring` is its ring.
    unsafe fn adopt_hardware(
        session: &'static Session,
        handle: *mut hsa_queue_t,
        ring: Ring,
        maker: Option<hsa_agent_t>,
    ) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        let (owner, takes_packets) = unsafe { creation::describe(session, handle, maker) };
        let first_gpu = session.agents.gpus().next()?;
        let agent = owner.unwrap_or(first_gpu);
        let is_guessed = owner.is_none() && session.agents.gpus().count() > 1;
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
            static GAP: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
                let setting = rocprof_settings::vars::INTERCEPT_QUEUES;
                format!(
                    "kernels on a cooperative, counted or older queue are not traced with {setting}"
                )
            });
            session.report_gap(&GAP);
        } else if runs_kernels && counting::has_counters() {
            session.report_gap(
                "kernels on a cooperative, counted or older queue are traced, but not counted",
            );
        }
        let publisher = if may_hold { Publisher::new(is_new) } else { Publisher::given_back() };
        let queue = Self::new(session, ring, (agent, is_guessed), publisher, None, None);
        Some(session.queues.add(Arc::new(queue), is_new))
    }

    /// Registers our handler with a new intercept queue.
    fn intercept(
        session: &'static Session,
        proxy: Ring,
        agent: hsa_agent_t,
    ) -> Option<&'static Self> {
        let agent = session.agents.find(agent).filter(|agent| agent.is_gpu)?;
        let lane = QueueHandle::open(|| {
            Gpu::all_of(session).iter().find(|gpu| gpu.handle == agent.handle.handle)
        });
        let interception = Some(Interception::new(session, proxy));
        let queue = Arc::new(Self::new(
            session,
            proxy,
            (agent, false),
            Publisher::given_back(),
            lane,
            interception,
        ));
        let handler = if lane.is_some() { counting::on_packets } else { intercept::on_packets };
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        // SAFETY: nobody else has the queue yet, and `queue` is kept until it is destroyed.
        let status = unsafe {
            real::hsa_amd_profiling_set_profiler_enabled(proxy.handle(), 1);
            real::hsa_amd_queue_intercept_register(proxy.handle(), Some(handler), data)
        };
        if status != HSA_STATUS_SUCCESS {
            queue.finish(true);
            session.report_gap("a queue could not be intercepted, so its kernels are not traced");
            return None;
        }
        Some(session.queues.add(queue, true))
    }

    fn new(
        session: &'static Session,
        ring: Ring,
        (agent, is_guessed): (&'static Agent, bool),
        publisher: Publisher,
        lane: Option<QueueHandle>,
        interception: Option<Interception>,
    ) -> Self {
        let (id, doorbell) = (ring.facts().id, ring.facts().doorbell_signal);
        let submitter = Submitter::new(session, (agent, is_guessed), (id, ring.size()), lane);
        let (hold, state) = (Hold::default(), Mutex::new(State { submitter, publisher }));
        Self { session, ring, id, doorbell, agent, lane, interception, hold, state }
    }

    /// Whether it is a queue of the runtime that is open, and not a parent process's.
    fn is_current(&self) -> bool {
        Session::current().is_some_and(|session| std::ptr::eq(session, self.session))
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
        self.lane.inspect(|lane| lane.give_up());
        lock(&self.state).submitter.close(is_destroyed);
        completion::close(self.session, Some(self.id));
        self.lane.inspect(|lane| lane.close(is_destroyed));
    }
}
