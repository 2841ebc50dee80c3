//! Opens a kernel's record, and chooses the signal that a packet is to complete.
//!
//! Held queues and intercept queues both come here, with the queue's state locked.

use super::Queue;
use crate::agents::Agent;
use crate::captured_ranges::LastReplay;
use crate::code_objects::{CodeObjects, Kernel, KernelCache};
use crate::completion::{self, Claim, Collector, GpuClock, Outcome, PoolProducer, QueueFacts};
use crate::completion::{return_record, take_record};
use crate::counting::QueueHandle;
use crate::interval::Interval;
use crate::kernel_observer::KernelLaunch;
use crate::launch_site::LaunchSite;
use crate::packet::Packet;
use crate::payloads;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::sync::lock_keeping_errno;
use hsa_sys::hsa_signal_t;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, Event, Pending, Phase, SharedPayload, Thread,
};
use rocprof_core::{clock, has_callbacks, interest, lose};
use rocprof_os::transparently;
use rocprof_record::{ContextSet, KernelArgs, Loss, Op, StackId};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LAST_DISPATCH_ID: AtomicU64 = AtomicU64::new(0);

/// The argument of a kernel's record that holds both its agent and its queue.
const QUEUE_ARG: usize = KernelArgs::arg_of("queue");
const _: () = assert!(KernelArgs::arg_of("agent") == QUEUE_ARG);

fn pack_agent_and_queue(agent: &Agent, id: u64) -> u64 {
    KernelArgs { agent: agent.index.0, queue: id as u32, ..KernelArgs::default() }.pack()[QUEUE_ARG]
}

fn sizes_of(packet: &Packet) -> [u32; 6] {
    let KernelArgs { grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z, .. } =
        packet.kernel_args();
    [grid_x, grid_y, grid_z, workgroup_x.into(), workgroup_y.into(), workgroup_z.into()]
}

/// Returns whether packets must be read, given the contexts that want kernels.
#[inline(always)]
pub(super) fn must_look(contexts: ContextSet) -> bool {
    !contexts.is_empty() || completion::may_have_work() || !interest(Op::GRAPH_LAUNCH).is_empty()
}

pub(super) struct Submitter {
    runtime: &'static Runtime,
    facts: QueueFacts,
    /// The index of the queue's GPU.
    agent: u32,
    /// The argument [`QUEUE_ARG`] with the agent and the queue, packed once for all launches.
    agent_and_queue: u64,
    /// Whether the agent is a guess. An old runtime does not say whose a queue is, and we then
    /// learn that from the address of its first kernel.
    is_agent_guessed: bool,
    code_objects: &'static CodeObjects,
    kernels: KernelCache,
    last_replay: LastReplay,
    pool: PoolProducer,
}

/// A kernel's record before it has a slot, and what it copies or fills if it is one of HIP's own.
struct Launch {
    event: Event<{ KernelArgs::WORDS }>,
    bytes: u64,
}

/// A kernel whose record is open, and that has no signal yet.
pub(super) struct Opened {
    pub(super) record: Pending,
    bytes: u64,
}

impl Submitter {
    pub(super) fn new(
        runtime: &'static Runtime,
        (agent, is_agent_guessed): (&Agent, bool),
        (id, ring_size): (u64, u64),
        serialized: Option<QueueHandle>,
    ) -> Self {
        Self {
            runtime,
            facts: QueueFacts { id, clock: GpuClock::of(runtime, agent), serialized },
            agent: agent.index.0,
            agent_and_queue: pack_agent_and_queue(agent, id),
            is_agent_guessed,
            code_objects: CodeObjects::of(runtime),
            kernels: KernelCache::new(),
            last_replay: LastReplay::default(),
            pool: PoolProducer::new(ring_size),
        }
    }

    /// Traces a packet for contexts that have no callbacks. Returns the signal that it is to
    /// complete, or `None` if it goes on as it is.
    #[inline(always)]
    pub(super) fn trace(&mut self, contexts: ContextSet, packet: &Packet) -> Option<hsa_signal_t> {
        let traced = if !packet.is_kernel() {
            None
        } else if contexts.is_empty() {
            self.count_untraced(packet.kernel_object());
            None
        } else {
            Thread::with(
                contexts,
                #[inline(always)]
                |thread, contexts| {
                    let Launch { event, bytes } = self.describe(thread, contexts, packet)?;
                    let signal = self.launch(thread, packet, bytes, |thread, record| {
                        let correlation = thread.correlation_of_call();
                        thread.open(record, event, correlation, 0);
                    });
                    if signal.is_none() {
                        lose(event.contexts, Loss::NoRoom);
                    }
                    signal
                },
            )
            .flatten()
        };
        traced.or_else(|| self.pass(*packet))
    }

    /// Handles a packet that gets no record. It needs a proxy signal if traced work has its signal.
    #[inline(never)]
    fn pass(&mut self, packet: Packet) -> Option<hsa_signal_t> {
        if packet.is_unknown() {
            self.runtime
                .report_gap("packets of a format that is newer than this release may be kernels");
        }
        let has_signal = !packet.is_unknown() && !packet.is_marker();
        // SAFETY: the program keeps a packet's signal until the packet is complete.
        let programs = unsafe { Signal::of(packet.completion_signal()) }.filter(|_| has_signal)?;
        if !completion::is_watched(programs) {
            return None;
        }
        Thread::with_own(|thread| {
            let claim = Claim::new(self.runtime, thread, programs, Some(self.facts), false)?;
            let signal = claim.signal();
            claim.submit();
            Some(signal)
        })?
    }

    /// Returns `None` if no context wants this launch.
    #[inline(always)]
    fn describe(
        &mut self,
        thread: &mut Thread,
        contexts: ContextSet,
        packet: &Packet,
    ) -> Option<Launch> {
        // A graph's kernel may have been captured in a range that the range filter accepts.
        if contexts.is_empty() && LaunchSite::current().graph == 0 {
            return None;
        }
        let launched = clock::now();
        let (kernel, site) = self.identify(packet.kernel_object());
        let (mut contexts, mut range) = (contexts, thread.range_of_work());
        let mut stack = StackId::NONE;
        if site.graph != 0 {
            let sizes = kernel.blit.is_none().then(|| sizes_of(packet));
            (contexts, range, stack) =
                self.last_replay.apply(thread, (site, sizes), (contexts, range));
        }
        let observed = |dispatch_id| KernelLaunch {
            contexts,
            dispatch_id,
            launched,
            arguments: packet.arguments(),
        };
        if contexts.is_empty() {
            if kernel.is_observed {
                observed(0).report(thread);
            }
            return None;
        }
        // A kernel has the ID that it would have with no filter.
        let dispatch_id = LAST_DISPATCH_ID.fetch_add(1, Relaxed) + 1;
        let accepted = match kernel.verdict {
            None => Some((contexts, kernel.name)),
            Some(verdict) => verdict.apply(thread, contexts, [kernel.name, range.text]),
        };
        if kernel.is_observed {
            let is_filtered = accepted.is_none_or(|accepted| accepted.0 != contexts);
            observed(if is_filtered { 0 } else { dispatch_id }).report(thread);
        }
        let (contexts, name) = accepted?;
        let (variant, bytes) = match kernel.blit {
            None => (0, 0),
            // SAFETY: they are the arguments of a launch of that kernel, which has yet to run.
            Some(blit) => unsafe { blit.describe(self.runtime, packet.arguments(), packet.grid()) },
        };
        if stack == StackId::NONE {
            stack = rocprof_stacks::of_work_in(thread, contexts);
        }
        let args = KernelArgs {
            kernel: name,
            dispatch_id,
            launched,
            range_id: range.id,
            range: range.text,
            kernel_id: kernel.id,
            stream: site.stream,
            graph: site.graph,
            graph_node: site.graph_node,
            stack,
            ..packet.kernel_args()
        };
        let mut args = args.pack();
        args[QUEUE_ARG] |= self.agent_and_queue;
        Some(Launch { event: Event::new(Op::KERNEL, contexts, args).variant(variant), bytes })
    }

    /// Returns the kernel that is being launched, and where in HIP it comes from.
    #[inline(always)]
    fn identify(&mut self, kernel_object: u64) -> (Kernel, LaunchSite) {
        if self.is_agent_guessed {
            self.learn_agent(kernel_object);
        }
        let kernel = self.kernels.find(kernel_object, self.code_objects);
        let site = if kernel.is_one_off {
            LaunchSite { stream: LaunchSite::current().stream, ..LaunchSite::default() }
        } else {
            LaunchSite::of_next_kernel(self.agent)
        };
        (kernel, site)
    }

    /// Counts a kernel that gets no record, if it is one of a graph.
    #[inline(never)]
    fn count_untraced(&mut self, kernel_object: u64) {
        if LaunchSite::current().graph != 0 {
            self.identify(kernel_object);
        }
    }

    #[cold]
    fn learn_agent(&mut self, kernel_object: u64) {
        self.is_agent_guessed = false;
        let owner = transparently(|| self.runtime.owner_of(kernel_object as usize));
        if let Some(agent) = owner.flatten().filter(|agent| agent.is_gpu) {
            self.facts.clock = GpuClock::of(self.runtime, agent);
            self.agent = agent.index.0;
            self.agent_and_queue = pack_agent_and_queue(agent, self.facts.id);
        }
    }

    /// Finds a signal and a free record for a kernel, and has `open` fill the record. Returns the
    /// signal, or `None` if there is none to be had.
    #[inline(always)]
    fn launch(
        &mut self,
        thread: &mut Thread,
        packet: &Packet,
        bytes: u64,
        open: impl FnOnce(&mut Thread, &mut Pending),
    ) -> Option<hsa_signal_t> {
        // SAFETY: the program keeps a packet's signal until the packet is complete.
        let Some(programs) = (unsafe { Signal::of(packet.completion_signal()) }) else {
            let entry = self.pool.next(self.runtime, thread, &self.facts)?;
            open(thread, &mut entry.record);
            // Writing the same value would take the line from the collector's core.
            if entry.bytes != bytes {
                entry.bytes = bytes;
            }
            let signal = entry.signal.handle();
            self.pool.commit();
            return Some(signal);
        };
        let mut claim = Claim::new(self.runtime, thread, programs, Some(self.facts), true)?;
        let Some(record) = claim.work.add_record(thread) else {
            claim.withdraw();
            return None;
        };
        open(thread, record);
        claim.work.bytes = bytes;
        let signal = claim.signal();
        claim.submit();
        Some(signal)
    }

    /// Gives a kernel that has been through [`Queue::open_with_callbacks`] its signal.
    pub(super) fn launch_opened(
        &mut self,
        opened: Option<Opened>,
        packet: &Packet,
    ) -> Option<hsa_signal_t> {
        let Some(mut opened) = opened else { return self.pass(*packet) };
        let signal = Thread::with_own(|thread| {
            self.launch(thread, packet, opened.bytes, |_, free| {
                std::mem::swap(free, &mut opened.record)
            })
        });
        opened.close_if_open(self.runtime);
        signal?
    }

    /// Records the kernels that are left on a queue that runs no more.
    pub(super) fn close(&mut self, is_destroyed: bool) {
        self.pool.close(self.runtime, is_destroyed);
    }
}

impl Opened {
    /// Ends the record with no times if the kernel got no signal, since plugins have seen it begin.
    pub(super) fn close_if_open(mut self, runtime: &'static Runtime) {
        if !self.record.slot().is_free() {
            Thread::with_own(|thread| {
                Collector::for_program(runtime, thread).record(
                    &mut self.record,
                    None,
                    self.bytes,
                    Outcome::Untimed,
                );
            });
        }
        transparently(|| return_record(self.record));
    }
}

impl Queue {
    /// Returns the packet that the GPU is to run in place of one from an intercept queue.
    pub(super) fn prepare(&self, packet: &Packet) -> Packet {
        let contexts = interest(Op::KERNEL);
        let signal = if packet.is_kernel() && has_callbacks(Op::KERNEL, contexts) {
            self.launch_opened(self.open_with_callbacks(contexts, packet), packet)
        } else if must_look(contexts) {
            self.lock_to_trace().submitter.trace(contexts, packet)
        } else {
            None
        };
        signal.map_or(*packet, |signal| packet.with_completion_signal(signal))
    }

    /// Opens a kernel's record, and calls the clients. The queue must not be locked, since they
    /// may launch kernels themselves.
    #[inline(never)]
    pub(super) fn open_with_callbacks(
        &self,
        contexts: ContextSet,
        packet: &Packet,
    ) -> Option<Opened> {
        rocprof_os::stop_exceptions(|| self.open_and_invoke(contexts, packet))
    }

    #[inline(always)]
    fn open_and_invoke(&self, contexts: ContextSet, packet: &Packet) -> Option<Opened> {
        let (room, mut opened) = (&mut ClientDataStorage::new(), None);
        let (callbacks, _guard) =
            CallbackEvent::begin(Op::KERNEL, contexts, room, |thread, keeping| {
                let Launch { event, bytes } =
                    lock_keeping_errno(&self.state).submitter.describe(thread, keeping, packet)?;
                let Some(mut record) = take_record(thread) else {
                    lose(event.contexts, Loss::NoRoom);
                    return None;
                };
                let correlation = thread.correlation_of_call();
                thread.open(&mut record, event, correlation, 0);
                opened = Some(Opened { record, bytes });
                Some(correlation)
            })?;
        let mut opened = opened?;
        let mut payload = payloads::dispatch(&opened.record.slot().args(), Interval::default());
        // SAFETY: it is the payload of a kernel, and outlives the callbacks.
        let shared = unsafe { SharedPayload::new(&raw mut payload) };
        callbacks.invoke(Phase::Enter, shared);
        callbacks.invoke(Phase::Exit, shared);
        callbacks.suspend_in(&mut opened.record, None);
        Some(opened)
    }

    pub(super) fn launch_opened(
        &self,
        opened: Option<Opened>,
        packet: &Packet,
    ) -> Option<hsa_signal_t> {
        self.lock_to_trace().submitter.launch_opened(opened, packet)
    }
}
