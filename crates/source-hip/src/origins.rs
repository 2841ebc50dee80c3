//! Streams and graphs: their numbers, which GPU work carries, and their life as clients hear of it.

use crate::calls::{Payload, record};
use crate::functions::Facts;
use crate::{deferred, host_kernels};
use rocprof_core::{Callee, Notification, Phase, Thread};
use rocprof_core::{interest, is_selected};
use rocprof_os::HandleMap;
use rocprof_os::fast_local;
use rocprof_os::transparently;
use rocprof_record::{HipFunction, Op, definition};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{GraphLaunch, LaunchSite};
use std::cell::Cell;
use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub const NULL_STREAM: u64 = 0;
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;
/// In both kinds of launch configuration.
const STREAM_IN_CONFIGURATION: usize = 32;

const CREATION: Op = Op::HIP_STREAM[0];
const DESTRUCTION: Op = Op::HIP_STREAM[1];
const USE: Op = Op::HIP_STREAM[2];

static STREAMS: Numbers = Numbers::new();
static GRAPHS: Numbers = Numbers::new();

struct OwnStreams {
    /// The number of the one that `hipStreamPerThread` stands for here.
    per_thread: Cell<u32>,
    /// Of the last `hipConfigureCall`.
    configured: Cell<u32>,
}

fast_local!(fn own_streams() -> &OwnStreams);

/// What a function does, beyond being called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    UsesStream,
    /// With `_spt`, a null stream or none means the thread's own.
    UsesOwnStream,
    LaunchesConfiguration,
    ConfiguresCall,
    LaunchesConfiguredCall,
    LaunchesGraph,
    LaunchesGraphOnOwnStream,
    CreatesStream,
    DestroysStream,
    DestroysGraph,
    RegistersKernel,
}

impl Role {
    pub(crate) const fn of(function: HipFunction, has_stream: bool) -> Self {
        use HipFunction::*;
        match (function, function.name().as_bytes()) {
            (hipLaunchKernelExC | hipDrvLaunchKernelEx, _) => Self::LaunchesConfiguration,
            (hipConfigureCall, _) => Self::ConfiguresCall,
            (hipLaunchByPtr, _) => Self::LaunchesConfiguredCall,
            (hipGraphLaunch, _) => Self::LaunchesGraph,
            (hipGraphLaunch_spt, _) => Self::LaunchesGraphOnOwnStream,
            (hipStreamCreate | hipStreamCreateWithFlags, _) => Self::CreatesStream,
            (hipStreamCreateWithPriority | hipExtStreamCreateWithCUMask, _) => Self::CreatesStream,
            (hipExecutionCtxStreamCreate, _) => Self::CreatesStream,
            (hipStreamDestroy, _) => Self::DestroysStream,
            (hipGraphExecDestroy, _) => Self::DestroysGraph,
            (__hipRegisterFunction, _) => Self::RegistersKernel,
            (__hipPushCallConfiguration | hipGetDriverEntryPoint_spt, _) => Self::Plain,
            (hipGetProcAddress_spt, _) => Self::Plain,
            (_, [.., b'_', b's', b'p', b't']) => Self::UsesOwnStream,
            _ if has_stream => Self::UsesStream,
            _ => Self::Plain,
        }
    }

    /// Whether its function needs a wrapper even if its calls are not traced.
    pub(crate) fn is_selected(self) -> bool {
        match self {
            Self::Plain => false,
            Self::RegistersKernel => is_selected(Op::CODE_OBJECT),
            _ => [Op::KERNEL, Op::HIP_ORIGIN, CREATION, DESTRUCTION, USE]
                .into_iter()
                .any(is_selected),
        }
    }

    /// Whether that wrapper has work to do now.
    #[inline(always)]
    pub(crate) fn is_wanted(self) -> bool {
        match self {
            Self::Plain => false,
            Self::CreatesStream | Self::DestroysStream | Self::DestroysGraph => true,
            Self::RegistersKernel => true,
            // Tracing may resume in the middle of one, and its packets need care even then.
            Self::LaunchesGraph | Self::LaunchesGraphOnOwnStream => true,
            _ => !(interest(Op::KERNEL) | interest(Op::HIP_ORIGIN) | interest(USE)).is_empty(),
        }
    }
}

/// Counts handles from 1, in the order in which they are first seen.
struct Numbers {
    by_handle: HandleMap<AtomicU32, 1024>,
    last: AtomicU32,
}

impl Numbers {
    const fn new() -> Self {
        Self { by_handle: HandleMap::new(), last: AtomicU32::new(0) }
    }

    #[inline(always)]
    fn find(&self, handle: u64) -> Option<u32> {
        Some(self.by_handle.get(handle)?.load(Relaxed)).filter(|&number| number != 0)
    }

    fn next(&self) -> u32 {
        self.last.fetch_add(1, Relaxed).wrapping_add(1)
    }

    #[cold]
    fn add(&self, handle: u64) -> u32 {
        let add = || {
            let (place, number) = (self.by_handle.insert(handle), self.next());
            place.compare_exchange(0, number, Relaxed, Relaxed).err().unwrap_or(number)
        };
        transparently(add).unwrap_or(0)
    }

    /// The runtime will use its address again.
    fn remove(&self, handle: u64) {
        self.by_handle.get(handle).inspect(|place| place.store(0, Relaxed));
    }
}

#[inline(always)]
fn stream_number(handle: u64) -> u32 {
    #[cold]
    #[inline(never)]
    fn add(handle: u64) -> u32 {
        let number = STREAMS.add(handle);
        if is_selected(Op::HIP_ORIGIN) {
            Thread::with_own(|thread| {
                thread.define(definition::Stream { number: number.into(), handle })
            });
        }
        number
    }

    match handle {
        NULL_STREAM | LEGACY_STREAM => 0,
        PER_THREAD_STREAM => {
            let own = &own_streams().per_thread;
            if own.get() == 0 {
                own.set(STREAMS.next());
            }
            own.get()
        }
        _ => STREAMS.find(handle).unwrap_or_else(|| add(handle)),
    }
}

fn stream_data(number: u32, handle: u64) -> rocprofiler_callback_tracing_hip_stream_data_t {
    rocprofiler_callback_tracing_hip_stream_data_t {
        size: size_of::<rocprofiler_callback_tracing_hip_stream_data_t>() as u64,
        stream_id: rocprofiler_stream_id_t { handle: number.into() },
        stream_value: rocprofiler_address_t { handle },
    }
}

/// Puts the outer call's origin back, however this one ends.
pub(crate) struct Outer(LaunchSite);

#[inline(always)]
pub(crate) fn is_use_heard() -> bool {
    !interest(USE).is_empty()
}

#[inline(never)]
pub(crate) fn enter_stream(handle: u64) -> Outer {
    Outer(
        LaunchSite { stream: stream_number(handle), is_hip: true, ..LaunchSite::default() }
            .make_current(),
    )
}

impl Drop for Outer {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.make_current();
    }
}

/// # Safety
/// As for [`crate::calls::trace`].
#[inline(never)]
pub(crate) unsafe fn follow(function: HipFunction, payload: *mut Payload, mut callee: Callee) {
    let facts = Facts::of(function);
    // SAFETY: each word that is read is a parameter of the function, or what a valid one points at.
    unsafe {
        let mut handle = facts.stream.map_or(NULL_STREAM, |word| Payload::word(payload, word));
        let mut graph = 0;
        match facts.role {
            Role::UsesStream | Role::LaunchesConfiguredCall => {}
            Role::ConfiguresCall => own_streams().configured.set(stream_number(handle)),
            Role::LaunchesConfiguration => {
                let configuration =
                    with_exposed_provenance::<u64>(Payload::word(payload, 0) as usize);
                if !configuration.is_null() {
                    handle = configuration.byte_add(STREAM_IN_CONFIGURATION).read();
                }
            }
            Role::UsesOwnStream | Role::LaunchesGraph | Role::LaunchesGraphOnOwnStream => {
                if facts.role != Role::LaunchesGraph && handle <= LEGACY_STREAM {
                    handle = PER_THREAD_STREAM;
                }
                if facts.role != Role::UsesOwnStream {
                    let executable = Payload::word(payload, 0);
                    graph = GRAPHS.find(executable).unwrap_or_else(|| GRAPHS.add(executable));
                    deferred::graph_launch_begins();
                }
            }
            _ => return follow_life(function, payload, callee),
        }
        let stream = match facts.role {
            Role::LaunchesConfiguredCall => own_streams().configured.get(),
            _ => stream_number(handle),
        };
        let _outer =
            Outer(LaunchSite { stream, graph, graph_node: 0, is_hip: true }.make_current());
        // It ends before the call's record does, so that the graph's last kernel gets that ID too.
        let mut make = || {
            let _launch = (graph != 0).then(GraphLaunch::begin);
            callee.call();
        };
        let callee = Callee::new(&mut make);
        match is_use_heard() {
            false => record(function, payload, callee),
            true => record_on_stream(function, payload, callee, stream_data(stream, handle)),
        }
    }
}

#[inline(never)]
unsafe fn record_on_stream(
    function: HipFunction,
    payload: *mut Payload,
    callee: Callee,
    stream: rocprofiler_callback_tracing_hip_stream_data_t,
) {
    let mut notification = Notification::begin(USE);
    // SAFETY: the payloads are those of their kinds.
    unsafe {
        notification.iter_mut().for_each(|to| to.invoke(Phase::Enter, stream));
        record(function, payload, callee);
        notification.iter_mut().for_each(|to| to.invoke(Phase::Exit, stream));
    }
}

/// For the functions that begin or end something.
#[cold]
#[inline(never)]
unsafe fn follow_life(function: HipFunction, payload: *mut Payload, mut callee: Callee) {
    let role = Facts::of(function).role;
    // SAFETY: the first parameter is the handle, or on success the place of a new one.
    unsafe {
        let first = Payload::word(payload, 0);
        // Before the call: once the address is free, another thread may be given it.
        let gone = (role == Role::DestroysStream).then(|| STREAMS.find(first)).flatten();
        match role {
            Role::DestroysStream => STREAMS.remove(first),
            Role::DestroysGraph => GRAPHS.remove(first),
            Role::RegistersKernel => _ = transparently(|| host_kernels::register(payload)),
            _ => {}
        }
        let mut has_succeeded = false;
        let mut make = || {
            callee.call();
            has_succeeded = Payload::result_word(payload) == 0;
        };
        record(function, payload, Callee::new(&mut make));
        let (op, stream) = match role {
            Role::CreatesStream if has_succeeded => {
                let handle = with_exposed_provenance::<u64>(first as usize).read();
                // `hipDeviceReset` frees streams unseen.
                STREAMS.remove(handle);
                (CREATION, stream_data(stream_number(handle), handle))
            }
            Role::DestroysStream if has_succeeded => {
                (DESTRUCTION, stream_data(gone.unwrap_or_else(|| STREAMS.next()), first))
            }
            _ => return,
        };
        Notification::begin(op).iter_mut().for_each(|to| to.invoke(Phase::Only, stream));
    }
}
