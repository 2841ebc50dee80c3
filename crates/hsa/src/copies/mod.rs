//! Asynchronous copies: the hooks, which say what is copied.

mod flight;

pub(crate) use flight::{Copies, destroy_signal, enable_timing};

use crate::agents::Agent;
use crate::calls::real;
use crate::session::Session;
use crate::timings::Timing;
use hsa_sys::*;
use rocprof_record::Op;
use std::ffi::c_void;
use std::ptr::null_mut;

struct Transfer<'a> {
    from: (&'a Agent, *const c_void),
    to: (&'a Agent, *const c_void),
    bytes: u64,
}

impl Transfer<'_> {
    fn op(&self) -> Op {
        match (self.from.0.is_gpu, self.to.0.is_gpu) {
            (false, false) => Op::COPY_HOST_TO_HOST,
            (false, true) => Op::COPY_HOST_TO_DEVICE,
            (true, false) => Op::COPY_DEVICE_TO_HOST,
            (true, true) => Op::COPY_DEVICE_TO_DEVICE,
        }
    }
}

/// `submit` makes the program's call, with the completion signal that it is given.
fn trace(
    signal: hsa_signal_t,
    describe: impl FnOnce(&'static Session) -> Option<Transfer<'static>>,
    submit: impl FnOnce(hsa_signal_t) -> hsa_status_t,
) -> hsa_status_t {
    // A copy of nothing never touches its signal, and one without a signal is refused.
    let launched = Session::current().filter(|_| signal.handle != 0).and_then(|session| {
        let transfer = describe(session).filter(|transfer| transfer.bytes > 0)?;
        Some((session, session.copies.prepare(session, &transfer, signal)))
    });
    match launched {
        Some((session, Some(copy))) => {
            let status = submit(copy.stand_in());
            session.copies.submitted(copy, status == HSA_STATUS_SUCCESS);
            status
        }
        Some((_, None)) => {
            Timing::restore(signal);
            submit(signal)
        }
        None => submit(signal),
    }
}

fn linear(
    to: (hsa_agent_t, *const c_void),
    from: (hsa_agent_t, *const c_void),
    bytes: usize,
) -> impl FnOnce(&'static Session) -> Option<Transfer<'static>> {
    move |session| {
        // libomptarget names the GPU for both ends, also where one is the host's memory.
        let is_one_agent = from.0.handle == to.0.handle;
        let end = |(agent, address)| {
            let named = session.agents.find(agent)?;
            let host = (is_one_agent && named.is_gpu).then(|| host_with(session, address));
            Some((host.flatten().unwrap_or(named), address))
        };
        Some(Transfer { from: end(from)?, to: end(to)?, bytes: bytes as u64 })
    }
}

/// The CPU whose memory that is, if the runtime knows it for a CPU's.
fn host_with(session: &Session, address: *const c_void) -> Option<&Agent> {
    let size = size_of::<hsa_amd_pointer_info_t>() as u32;
    let mut info = hsa_amd_pointer_info_t { size, ..Default::default() };
    // SAFETY: it takes any address, and with no allocator it lists no agents.
    let status =
        unsafe { real::hsa_amd_pointer_info(address, &raw mut info, None, null_mut(), null_mut()) };
    match (status, info.type_) {
        (HSA_STATUS_SUCCESS, HSA_EXT_POINTER_TYPE_LOCKED) => session.agents.host(),
        (HSA_STATUS_SUCCESS, HSA_EXT_POINTER_TYPE_HSA) => {
            session.agents.find(info.agentOwner).filter(|owner| !owner.is_gpu)
        }
        _ => None,
    }
}

pub(crate) unsafe extern "C-unwind" fn copy(
    dst: *mut c_void,
    dst_agent: hsa_agent_t,
    src: *const c_void,
    src_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(signal, linear((dst_agent, dst), (src_agent, src), bytes), |signal| unsafe {
        real::hsa_amd_memory_async_copy(
            dst, dst_agent, src, src_agent, bytes, wait_count, waits, signal,
        )
    })
}

pub(crate) unsafe extern "C-unwind" fn copy_on_engine(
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
    // SAFETY: the program's own call, passed on.
    trace(signal, linear((dst_agent, dst), (src_agent, src), bytes), |signal| unsafe {
        real::hsa_amd_memory_async_copy_on_engine(
            dst, dst_agent, src, src_agent, bytes, wait_count, waits, signal, engine, force_sdma,
        )
    })
}

pub(crate) unsafe extern "C-unwind" fn copy_rect(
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
    let describe = |session: &'static Session| {
        // SAFETY: the program passes each of these or null.
        let (dst, src, range) = unsafe { (dst.as_ref()?, src.as_ref()?, range.as_ref()?) };
        let (gpu, host) = (session.agents.find(agent)?, session.agents.host()?);
        let side = |is_host| if is_host { host } else { gpu };
        Some(Transfer {
            from: (side(direction == hsaHostToHost || direction == hsaHostToDevice), src.base),
            to: (side(direction == hsaHostToHost || direction == hsaDeviceToHost), dst.base),
            bytes: [range.x, range.y, range.z]
                .into_iter()
                .map(u64::from)
                .fold(1, u64::saturating_mul),
        })
    };
    // SAFETY: the program's own call, passed on.
    trace(signal, describe, |signal| unsafe {
        real::hsa_amd_memory_async_copy_rect(
            dst, dst_offset, src, src_offset, range, agent, direction, wait_count, waits, signal,
        )
    })
}
