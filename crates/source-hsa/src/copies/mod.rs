//! Hooks for the functions that copy memory. Each describes its copy, and has it recorded.

mod batch;
mod submission;

pub(crate) use batch::hsa_amd_memory_async_batch_copy;

use crate::agents::Agent;
use crate::calls::real;
use crate::launch_site::LaunchSite;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_core::{interest, is_kind_selected};
use rocprof_os::transparently;
use rocprof_record::{Kind, Op};
use std::ffi::c_void;
use submission::Submission;

const OPS: [Op; 4] = [
    Op::COPY_HOST_TO_HOST,
    Op::COPY_HOST_TO_DEVICE,
    Op::COPY_DEVICE_TO_HOST,
    Op::COPY_DEVICE_TO_DEVICE,
];

pub(crate) fn are_selected() -> bool {
    is_kind_selected(Kind::Copy)
}

fn are_wanted() -> bool {
    OPS.into_iter().any(|op| !interest(op).is_empty())
}

/// One end of a copy: the agent that the call names for it, and the address.
type End = (hsa_agent_t, usize);

struct Transfer {
    from: (&'static Agent, usize),
    to: (&'static Agent, usize),
    bytes: u64,
}

impl Transfer {
    fn op(&self) -> Op {
        OPS[2 * usize::from(self.from.0.is_gpu) + usize::from(self.to.0.is_gpu)]
    }

    fn new(runtime: &'static Runtime, from: End, to: End, bytes: usize) -> Option<Self> {
        let is_one_agent = from.0.handle == to.0.handle;
        let end = |(agent, address): End| {
            let owner = || runtime.owner_of(address);
            let agent = match runtime.agents.find(agent) {
                // libomptarget names the GPU for both ends, also where one is the host's memory.
                Some(gpu) if gpu.is_gpu && is_one_agent => {
                    owner().filter(|it| !it.is_gpu).unwrap_or(gpu)
                }
                Some(named) => named,
                // A call may leave it to the runtime to find the agent.
                None => owner().or_else(|| runtime.agents.host())?,
            };
            Some((agent, address))
        };
        Some(Self { from: end(from)?, to: end(to)?, bytes: bytes as u64 })
    }
}

/// Traces an asynchronous copy. `submit` makes the program's call with the signal that it is given.
fn trace(
    signal: hsa_signal_t,
    bytes: u64,
    describe: impl FnOnce(&'static Runtime) -> Option<Transfer>,
    submit: impl FnOnce(hsa_signal_t) -> hsa_status_t,
) -> hsa_status_t {
    // A copy of nothing never touches its signal.
    let prepare = |runtime| {
        Submission::prepare(runtime, signal, are_wanted().then(|| describe(runtime)).flatten())
    };
    let runtime = Runtime::current().filter(|_| bytes > 0);
    let submission = runtime.and_then(|runtime| transparently(|| prepare(runtime))?);
    let status = submit(submission.as_ref().map_or(signal, Submission::signal));
    LaunchSite::count_copy(status);
    if let Some(submission) = submission {
        transparently(|| {
            if status == HSA_STATUS_SUCCESS { submission.accepted() } else { submission.refused() }
        });
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_memory_async_copy(
    dst: *mut c_void,
    dst_agent: hsa_agent_t,
    src: *const c_void,
    src_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    let describe =
        |runtime| Transfer::new(runtime, (src_agent, src.addr()), (dst_agent, dst.addr()), bytes);
    // SAFETY: the program's own call, passed on.
    trace(signal, bytes as u64, describe, |signal| unsafe {
        real::hsa_amd_memory_async_copy(
            dst, dst_agent, src, src_agent, bytes, wait_count, waits, signal,
        )
    })
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_memory_async_copy_on_engine(
    dst: *mut c_void,
    dst_agent: hsa_agent_t,
    src: *const c_void,
    src_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
    engine: hsa_amd_sdma_engine_id_t,
    force_sdma: bool,
) -> hsa_status_t {
    let describe =
        |runtime| Transfer::new(runtime, (src_agent, src.addr()), (dst_agent, dst.addr()), bytes);
    // SAFETY: the program's own call, passed on.
    trace(signal, bytes as u64, describe, |signal| unsafe {
        real::hsa_amd_memory_async_copy_on_engine(
            dst, dst_agent, src, src_agent, bytes, wait_count, waits, signal, engine, force_sdma,
        )
    })
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_memory_async_copy_rect(
    dst: *const hsa_pitched_ptr_t,
    dst_offset: *const hsa_dim3_t,
    src: *const hsa_pitched_ptr_t,
    src_offset: *const hsa_dim3_t,
    range: *const hsa_dim3_t,
    agent: hsa_agent_t,
    direction: hsa_amd_copy_direction_t,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the program passes each of these or null.
    let (to, from, size) = unsafe { (dst.as_ref(), src.as_ref(), range.as_ref()) };
    let bytes = size
        .map_or(0, |it| [it.x, it.y, it.z].into_iter().map(u64::from).fold(1, u64::saturating_mul));
    let describe = |runtime: &'static Runtime| {
        let (gpu, host) = (runtime.agents.find(agent)?, runtime.agents.host()?);
        let side = |is_host| if is_host { host } else { gpu };
        Some(Transfer {
            from: (
                side(direction == hsaHostToHost || direction == hsaHostToDevice),
                from?.base.addr(),
            ),
            to: (side(direction == hsaHostToHost || direction == hsaDeviceToHost), to?.base.addr()),
            bytes,
        })
    };
    // SAFETY: the program's own call, passed on.
    trace(signal, bytes, describe, |signal| unsafe {
        real::hsa_amd_memory_async_copy_rect(
            dst, dst_offset, src, src_offset, range, agent, direction, wait_count, waits, signal,
        )
    })
}

/// Traces a copy that returns when it is over. It has no signal, so its times are those of the
/// call.
pub(crate) unsafe extern "C-unwind" fn hsa_memory_copy(
    dst: *mut c_void,
    src: *const c_void,
    bytes: usize,
) -> hsa_status_t {
    let unnamed = hsa_agent_t::default();
    let open = |runtime| {
        let transfer = Transfer::new(runtime, (unnamed, src.addr()), (unnamed, dst.addr()), bytes)?;
        submission::Synchronous::begin(runtime, &transfer)
    };
    let runtime = Runtime::current().filter(|_| bytes > 0 && are_wanted());
    let copy = runtime.and_then(|runtime| transparently(|| open(runtime))?);
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_memory_copy(dst, src, bytes) };
    if let Some(copy) = copy {
        transparently(|| copy.end(status == HSA_STATUS_SUCCESS));
    }
    status
}

/// Has the runtime time every copy from now on. The switch is one for the whole process.
pub(crate) fn enable_timing() {
    // SAFETY: the runtime is open.
    unsafe { real::hsa_amd_profiling_async_copy_enable(true) };
}

/// Keeps the program from switching off the timing that we need.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_profiling_async_copy_enable(
    _: bool,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_amd_profiling_async_copy_enable(true) }
}
