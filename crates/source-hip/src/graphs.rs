//! Numbers executable graphs as they are instantiated, records their launches, and reports both to
//! plugins.

use crate::graph_observer::observer;
use crate::handle_numbers::HandleNumbers;
use crate::payload::Payload;
use crate::record::record;
use crate::role::Role;
use crate::signature::Signature;
use crate::{captures, deferred};
use rocprof_core::{CallbackEvent, Callee, ClientDataStorage, Event, Notification, Phase, Thread};
use rocprof_core::{clock, has_callbacks, interest};
use rocprof_os::transparently;
use rocprof_record::{ContextSet, GraphLaunchArgs, HipFunction, Op, Ticks};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{GraphKernels, GraphLaunch, LaunchSite};
use std::ptr::with_exposed_provenance;

const CREATION: Op = Op::HIP_GRAPH[0];
const DESTRUCTION: Op = Op::HIP_GRAPH[1];
const LAUNCH: Op = Op::HIP_GRAPH[2];

static GRAPHS: HandleNumbers = HandleNumbers::new();

/// An executable graph.
#[derive(Clone, Copy)]
struct Graph {
    number: u32,
    handle: u64,
}

impl Graph {
    /// Numbers a graph that has just been instantiated, or that is older than our wrappers.
    #[cold]
    fn instantiated(handle: u64) -> Self {
        let graph = Self { number: GRAPHS.add(handle), handle };
        graph.report(CREATION);
        graph
    }

    fn payload(self) -> rocprofiler_callback_tracing_hip_graph_data_t {
        rocprofiler_callback_tracing_hip_graph_data_t {
            size: size_of::<rocprofiler_callback_tracing_hip_graph_data_t>() as u64,
            graph_exec_id: rocprofiler_graph_exec_id_t { handle: self.number.into() },
            graph_exec_value: rocprofiler_address_t { handle: self.handle },
        }
    }

    /// Tells plugins of the graph's creation or destruction.
    #[cold]
    fn report(self, op: Op) {
        if let Some(mut notification) = Notification::begin_in_call(op) {
            // SAFETY: it is the payload of that kind.
            unsafe { notification.invoke(Phase::Only, self.payload()) };
        }
    }

    /// Runs `launch` between the plugins' callbacks for it.
    #[inline(always)]
    fn report_launch<R>(self, launch: impl FnOnce() -> R) -> R {
        let Some(mut notification) = Notification::begin_in_call(LAUNCH) else { return launch() };
        // SAFETY: it is the payload of that kind.
        let mut invoke = |phase| unsafe { notification.invoke(phase, self.payload()) };
        invoke(Phase::Enter);
        let result = launch();
        invoke(Phase::Exit);
        result
    }

    fn find(handle: u64) -> Option<Self> {
        Some(Self { number: GRAPHS.find(handle)?, handle })
    }
}

/// Makes and records a call that instantiates or destroys a graph.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[cold]
#[inline(never)]
pub(crate) unsafe fn follow_lifetime(
    function: HipFunction,
    payload: *mut Payload,
    mut callee: Callee,
) {
    let is_instantiation = Signature::of(function).role == Role::InstantiatesGraph;
    // SAFETY: the first parameter is the handle, or on success the place of a new one.
    unsafe {
        let first = Payload::word(payload, 0);
        let mut make = || {
            // This comes before the call, since another thread may be given the address once it is
            // free.
            let gone = Graph::find(first).filter(|_| !is_instantiation);
            if let Some(gone) = gone {
                captures::destroyed(gone.number);
                observer().and_then(|observer| transparently(|| observer.destroyed(first)));
                GRAPHS.remove(first);
            }
            callee.call();
            if Payload::result_word(payload) != 0 {
                return;
            }
            if is_instantiation {
                let handle = with_exposed_provenance::<u64>(first as usize).read();
                // The address may still have a number, if its graph was freed unseen.
                GRAPHS.remove(handle);
                let number = Graph::instantiated(handle).number;
                let source = Payload::word(payload, 1);
                captures::instantiated(source, number);
                observer().and_then(|observer| transparently(|| observer.copied(source, handle)));
            } else if let Some(gone) = gone {
                gone.report(DESTRUCTION);
            }
        };
        record(function, payload, Callee::new(&mut make));
    }
}

/// Notes what a call of `hipGraphExecUpdate` has done.
///
/// # Safety
/// The payload has the call's parameters and its result.
#[cold]
pub(crate) unsafe fn note_update(payload: *const Payload) {
    // SAFETY: the first two parameters are the handles.
    let (handle, source, result) = unsafe {
        (Payload::word(payload, 0), Payload::word(payload, 1), Payload::result_word(payload))
    };
    if let Some(graph) = Graph::find(handle).filter(|_| result == 0) {
        captures::updated(source, graph.number);
    }
}

/// Makes a call that launches a graph on the stream of the current launch site.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
pub(crate) unsafe fn launch(payload: *mut Payload, callee: &mut Callee) {
    // SAFETY: the first parameter is the handle.
    let handle = unsafe { Payload::word(payload, 0) };
    if handle == 0 {
        return callee.call();
    }
    let known = Graph::find(handle);
    let graph = known.unwrap_or_else(|| Graph::instantiated(handle));
    let site = LaunchSite::current();
    let contexts = interest(Op::GRAPH_LAUNCH);
    let start = if contexts.is_empty() { Ticks(0) } else { clock::now() };
    let mut make = || {
        let _launch = GraphLaunch::begin();
        callee.call();
        // SAFETY: the call has returned.
        unsafe { Payload::result_word(payload) == 0 }
    };
    let (submitted, queued) = graph.report_launch(|| {
        let submitted = GraphKernels::during(|| {
            deferred::graph_launch_begins();
            LaunchSite { graph: graph.number, ..site }.make_current();
            match observer() {
                Some(observer) => observer.launch(handle, &mut make),
                None => _ = make(),
            }
        });
        site.make_current();
        (submitted, deferred::queued_kernels())
    });
    // SAFETY: the call has returned.
    if unsafe { Payload::result_word(payload) } != 0 {
        if known.is_none() {
            // The handle may be that of no graph at all.
            GRAPHS.remove(graph.handle);
            graph.report(DESTRUCTION);
        }
    } else if !contexts.is_empty() {
        let kernels = u64::from(submitted.count) + u64::from(queued);
        let args = GraphLaunchArgs { graph: graph.number, stream: site.stream, kernels }.pack();
        match submitted.count {
            0 => record_launch(contexts, start, args),
            _ => record_launch(contexts, start, [args[0], args[1], submitted.agent.into()]),
        }
    }
}

/// Records a launch that has just ended. It shares the correlation ID of its call.
fn record_launch<const N: usize>(contexts: ContextSet, start: Ticks, args: [u64; N]) {
    let (op, end) = (Op::GRAPH_LAUNCH, clock::now());
    if has_callbacks(op, contexts) {
        // Only this path gives the record its external correlation IDs.
        let storage = &mut ClientDataStorage::new();
        let identify = |thread: &mut Thread, _| Some(thread.correlation_of_call());
        if let Some((event, _guard)) = CallbackEvent::begin(op, contexts, storage, identify) {
            event.record(args, start, end);
        }
        return;
    }
    Thread::with(contexts, |thread, contexts| {
        if !contexts.is_empty() {
            let correlation = thread.correlation_of_call();
            thread.span(Event::new(op, contexts, args), correlation, start, end);
        }
    });
}
