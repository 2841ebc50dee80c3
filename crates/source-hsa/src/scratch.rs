//! Traces the scratch memory that the runtime gives to queues. From ROCm 6.1 the runtime reports
//! each step through a table of callbacks.

use crate::payloads;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_core::{
    CallbackEvent, Event, SharedPayload, StackKind::Calls, Thread, interest, is_kind_selected,
};
use rocprof_os::{PerProcess, lock, transparently, warn};
use rocprof_record::{Kind, Op};
use rocprof_sdk_sys::rocprofiler_callback_tracing_scratch_memory_data_t as Payload;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

type Report = unsafe extern "C-unwind" fn(hsa_amd_tool_event_t) -> hsa_status_t;

/// The callbacks for the start and the end of each of [`Op::SCRATCH`].
const HOOKS: [Report; 6] = [hook::<0>, hook::<1>, hook::<2>, hook::<3>, hook::<4>, hook::<5>];
const FLAGS_ARG: usize = 2;
const BYTES_ARG: usize = 3;

/// What another tool had put in each slot.
static DISPLACED: [AtomicPtr<()>; HOOKS.len()] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
static MAY_BE_MISSING: AtomicBool = AtomicBool::new(false);
/// Each queue's owner, by its address. An event may come after ROCm 7 has freed the queue.
static QUEUES: PerProcess<Mutex<FxHashMap<usize, Owner>>> = PerProcess::new();

/// Says whose scratch memory an event is about. It is all zeros for a queue that we do not know.
#[derive(Clone, Copy, Default)]
struct Owner {
    agent_index: u64,
    queue_id: u64,
}

pub(crate) fn is_wanted() -> bool {
    is_kind_selected(Kind::Scratch)
}

/// Leaves out the warning that the runtime is too old. The tracer selects scratch memory as a part
/// of `all` too, and the launcher explains a kind that was named and has no record.
pub fn tolerate_missing_scratch_events() {
    MAY_BE_MISSING.store(true, Release);
}

/// Puts our callbacks in the runtime's table, if it has one.
pub(crate) fn hook_into(slots: &[AtomicPtr<()>]) {
    for ((slot, hook), displaced) in slots.iter().zip(HOOKS).zip(&DISPLACED) {
        displaced.store(slot.swap(hook as *mut (), AcqRel), Release);
    }
    if slots.len() < HOOKS.len() && !MAY_BE_MISSING.load(Acquire) {
        warn("a client asked for scratch memory, which HSA reports only from ROCm 6.1");
    }
}

/// # Safety
/// `queue` is one that has just been created.
pub(crate) unsafe fn remember_owner(queue: *const hsa_queue_t, agent: hsa_agent_t) {
    if let Some(agent) =
        Runtime::current().filter(|_| is_wanted()).and_then(|runtime| runtime.agents.find(agent))
    {
        // SAFETY: the caller's promise.
        let owner = Owner { agent_index: agent.index.0.into(), queue_id: unsafe { (*queue).id } };
        transparently(|| lock(QUEUES.get()).insert(queue.addr(), owner));
    }
}

unsafe extern "C-unwind" fn hook<const SLOT: usize>(event: hsa_amd_tool_event_t) -> hsa_status_t {
    // SAFETY: the runtime passes an event of the slot's kind, and the other tool's function is one
    // for this slot.
    unsafe {
        let queue = (*event.scratch_free_start).queue.addr();
        let owner = transparently(|| lock(QUEUES.get()).get(&queue).copied());
        let owner = owner.flatten().unwrap_or_default();
        let (op, payload) = (Op::SCRATCH[SLOT / 2], &mut describe(event, owner));
        if SLOT.is_multiple_of(2) {
            start(op, owner, payload)
        } else {
            end(op, payload)
        }
        let displaced: Option<Report> = std::mem::transmute(DISPLACED[SLOT].load(Acquire));
        displaced.map_or(HSA_STATUS_SUCCESS, |displaced| displaced(event))
    }
}

/// # Safety
/// `event` is a scratch event.
unsafe fn describe(event: hsa_amd_tool_event_t, owner: Owner) -> Payload {
    // SAFETY: every kind begins as the shortest does, and the payload is plain data.
    unsafe {
        let common = &*event.scratch_free_start;
        let mut payload: Payload = std::mem::zeroed();
        payload.size = size_of::<Payload>() as u64;
        (payload.flags, payload.args_kind) = (common.flags, common.kind);
        payload.agent_id = payloads::scratch_agent_id(owner.agent_index);
        payload.queue_id.handle = owner.queue_id;
        if common.kind == HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_START {
            payload.args.alloc_start.dispatch_id = (*event.scratch_alloc_start).dispatch_id;
        } else if common.kind == HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END {
            let (from, to) = (&*event.scratch_alloc_end, &mut payload.args.alloc_end);
            (to.dispatch_id, to.size, to.num_slots) = (from.dispatch_id, from.size, from.num_slots);
        }
        payload
    }
}

fn start(op: Op, owner: Owner, payload: &mut Payload) {
    let contexts = interest(op);
    if !contexts.is_empty() {
        let args = [owner.agent_index, owner.queue_id, payload.flags.into(), 0];
        let describe = |_: &mut Thread, keeping| (Event::new(op, keeping, args), 0);
        // SAFETY: it is the payload of a scratch event, and outlives the callbacks.
        let shared = unsafe { SharedPayload::new(payload) };
        CallbackEvent::open(op, Calls, contexts, (shared, None), describe);
    }
}

fn end(op: Op, payload: &mut Payload) {
    // SAFETY: the arguments are plain data, and zero where the event has none.
    let (bytes, flags) = (unsafe { payload.args.alloc_end.size }, payload.flags);
    let resume = |thread: &mut Thread| {
        let slot = Some(thread.stack(Calls).top()).filter(|slot| slot.header().op() == op)?;
        // The runtime decides on an allocation's flags only while it allocates.
        slot.set_arg(FLAGS_ARG, flags.into());
        slot.set_arg(BYTES_ARG, bytes as u64);
        Some(CallbackEvent::resume(op, thread, Calls).0)
    };
    if let Some(callbacks) = rocprof_core::is_tracing().then(|| Thread::with_own(resume)?).flatten()
    {
        // SAFETY: it is the payload of a scratch event, and outlives the callbacks.
        let shared = unsafe { SharedPayload::new(payload) };
        callbacks.close::<4>(Calls, shared, |_| ());
    }
}
