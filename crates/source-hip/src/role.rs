//! What each HIP function means for streams, graphs and kernels, beyond being a call to record.

use rocprof_core::{interest, is_selected, with_interest};
use rocprof_record::{ContextSet, HipFunction, Op};

/// The operations that a HIP call can start on the GPU.
pub(crate) const GPU_WORK: [Op; 6] = [
    Op::GRAPH_LAUNCH,
    Op::KERNEL,
    Op::COPY_HOST_TO_HOST,
    Op::COPY_HOST_TO_DEVICE,
    Op::COPY_DEVICE_TO_HOST,
    Op::COPY_DEVICE_TO_DEVICE,
];

pub(crate) const CREATION: Op = Op::HIP_STREAM[0];
pub(crate) const DESTRUCTION: Op = Op::HIP_STREAM[1];
pub(crate) const USE: Op = Op::HIP_STREAM[2];

/// Says what a function's calls need the caller's stack for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StackUse {
    None,
    /// The call can take long, so its own record has the stack.
    Own,
    /// The GPU work that the call starts has the stack too.
    Work,
}

impl StackUse {
    pub(crate) const fn of(function: HipFunction) -> Self {
        #[rustfmt::skip]
        const STARTS_WORK: &[&str] = &[
            "Launch", "ModuleLaunch", "ExtLaunch", "ExtModuleLaunch", "HccModuleLaunch",
            "DrvLaunch", "GraphLaunch", "Memcpy", "DrvMemcpy", "Memset", "MemPrefetch",
        ];
        #[rustfmt::skip]
        const ALLOCATES_OR_WAITS: &[&str] = &[
            "Malloc", "ExtMalloc", "HostMalloc", "HostAlloc", "ExtHostAlloc", "MemAlloc",
            "MemCreate", "ArrayCreate", "Array3DCreate", "HostRegister", "ModuleLoad", "Free",
            "HostFree", "MemRelease", "ArrayDestroy", "HostUnregister", "DeviceSynchronize",
            "StreamSynchronize", "EventSynchronize", "CtxSynchronize", "ExecutionCtxSynchronize",
            "StreamDestroy", "DeviceReset",
        ];
        match function.name().as_bytes() {
            [b'h', b'i', b'p', rest @ ..] if begins_with_any(rest, STARTS_WORK) => Self::Work,
            [b'h', b'i', b'p', rest @ ..] if begins_with_any(rest, ALLOCATES_OR_WAITS) => Self::Own,
            _ => Self::None,
        }
    }

    /// Returns the contexts for which a call of the function may need a stack at this moment.
    #[inline(always)]
    pub(crate) fn contexts(self, function: HipFunction) -> ContextSet {
        match self {
            Self::None => ContextSet::NONE,
            Self::Own => interest(function.op()),
            Self::Work => interest(function.op()) | interest(Op::HIP_ORIGIN),
        }
    }
}

const fn begins_with_any(name: &[u8], mut prefixes: &[&str]) -> bool {
    while let [prefix, rest @ ..] = prefixes {
        let (prefix, mut same) = (prefix.as_bytes(), 0);
        while same < prefix.len() && same < name.len() && prefix[same] == name[same] {
            same += 1;
        }
        if same == prefix.len() {
            return true;
        }
        prefixes = rest;
    }
    false
}

/// What a function does that matters to the records of GPU work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    UsesStream,
    /// An `_spt` function, for which a null stream, or none, means the thread's own stream.
    UsesOwnStream,
    LaunchesConfiguration,
    ConfiguresCall,
    LaunchesConfiguredCall,
    LaunchesGraph,
    LaunchesGraphOnOwnStream,
    CreatesStream,
    DestroysStream,
    /// A function that begins or ends a capture, or copies or destroys the graph that one has made.
    Captures,
    InstantiatesGraph,
    DestroysGraph,
    RegistersKernel,
    RegistersMemory,
    UnregistersMemory,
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
            (hipGraphInstantiate | hipGraphInstantiateWithFlags, _) => Self::InstantiatesGraph,
            (hipGraphInstantiateWithParams, _) => Self::InstantiatesGraph,
            (hipStreamBeginCapture | hipStreamBeginCapture_spt, _) => Self::Captures,
            (hipStreamEndCapture | hipStreamEndCapture_spt, _) => Self::Captures,
            (hipGraphClone | hipGraphDestroy | hipGraphExecUpdate, _) => Self::Captures,
            (hipGraphExecDestroy, _) => Self::DestroysGraph,
            (__hipRegisterFunction, _) => Self::RegistersKernel,
            (hipHostRegister, _) => Self::RegistersMemory,
            (hipHostUnregister, _) => Self::UnregistersMemory,
            (__hipPushCallConfiguration | hipGetDriverEntryPoint_spt, _) => Self::Plain,
            (hipGetProcAddress_spt, _) => Self::Plain,
            (_, [.., b'_', b's', b'p', b't']) => Self::UsesOwnStream,
            _ if has_stream => Self::UsesStream,
            _ => Self::Plain,
        }
    }

    /// Returns whether a function with this role needs a wrapper even if its calls are not traced.
    pub(crate) fn is_selected(self) -> bool {
        match self {
            Self::Plain => false,
            Self::RegistersKernel => is_selected(Op::CODE_OBJECT) || is_selected(Op::KERNEL),
            _ => [Op::KERNEL, Op::GRAPH_LAUNCH, Op::HIP_ORIGIN, Op::RCCL_OPERATION]
                .into_iter()
                .chain(Op::HIP_STREAM)
                .chain(Op::HIP_GRAPH)
                .any(is_selected),
        }
    }

    /// Returns the contexts for which that wrapper has work to do at this moment. `of_call` are those
    /// that want the call itself.
    #[inline(always)]
    pub(crate) fn wanted_by(self, of_call: ContextSet) -> ContextSet {
        match self {
            Self::Plain => of_call,
            Self::CreatesStream | Self::DestroysStream | Self::RegistersKernel => ContextSet::ALL,
            Self::Captures | Self::InstantiatesGraph | Self::DestroysGraph => ContextSet::ALL,
            Self::RegistersMemory | Self::UnregistersMemory => ContextSet::ALL,
            // Tracing may resume in the middle of a graph launch, and its last packet then needs
            // the care that `GraphLaunch` takes.
            Self::LaunchesGraph | Self::LaunchesGraphOnOwnStream => ContextSet::ALL,
            _ => {
                let contexts = with_interest::<{ Op::KERNEL.0 }>(of_call);
                with_interest::<{ USE.0 }>(with_interest::<{ Op::HIP_ORIGIN.0 }>(contexts))
            }
        }
    }
}
