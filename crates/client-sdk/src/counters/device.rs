//! Device counting: a GPU's counters run from the context's start, whatever its queues do, and the
//! client samples them.

use super::Agent;
use super::config::Config;
use crate::buffers::{Buffer, CounterRecord};
use crate::contexts::Context;
use crate::status::{INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_core::{Pending, Thread};
use rocprof_os::List;
use rocprof_os::lock;
use rocprof_record::Op;
use rocprof_sdk_sys::*;
use rocprof_source_hsa::counting::{CountRequest, CounterClient, Gpu, Program, VendorPacket};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

const NO_ANSWER: Status = ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE;

type SetConfig = extern "C" fn(rocprofiler_context_id_t, rocprofiler_counter_config_id_t) -> Status;
type OnStart =
    unsafe extern "C" fn(rocprofiler_context_id_t, rocprofiler_agent_id_t, SetConfig, *mut c_void);

/// Holds one context's device counting services, one for each GPU.
#[derive(Default)]
pub(super) struct Services {
    list: List<Service>,
    /// Whether the client is being asked for its configs.
    is_beginning: AtomicBool,
}

struct Service {
    context: rocprof_core::Context,
    agent: Agent,
    buffer: Option<&'static Buffer>,
    on_start: OnStart,
    data: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The GPU on which the service has started, perhaps with no config.
    gpu: Option<&'static Gpu>,
    config: Option<Arc<Config>>,
    running: Option<&'static Program>,
    values: Vec<u64>,
}

/// A queue's kernels show in the counters only after it has run a packet that enables counting.
impl CounterClient for Service {
    fn context(&self) -> rocprof_core::Context {
        self.context
    }

    fn prepare(&self, gpu: &'static Gpu) -> Option<VendorPacket> {
        (gpu.node == self.agent.node).then(|| self.agent.device.enabling_packet(gpu))?
    }

    fn covers(&self, _: &'static Gpu) -> bool {
        false
    }

    fn choose(&self, _: &'static Gpu, _: &Pending) -> Option<CountRequest> {
        None
    }

    fn deliver(&self, _: &mut Thread, _: u64, _: u64, _: Option<&[u64]>) {}
}

impl Service {
    /// Returns the agent's GPU in the running HSA runtime, if there is one and it shows the GPU.
    fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::all()?.iter().find(|gpu| gpu.node == self.agent.node)
    }

    fn begin(&self, context: &Context) -> Result {
        let Some(gpu) = self.gpu() else { return Ok(()) };
        let mut state = lock(&self.state);
        if state.gpu.is_some_and(|begun| std::ptr::eq(begun, gpu)) {
            return Ok(());
        }
        *state = State { gpu: Some(gpu), ..State::default() };
        drop(state);
        let data = std::ptr::with_exposed_provenance_mut(self.data);
        // SAFETY: the client's own function, with its own data.
        unsafe { (self.on_start)(context.handle, self.agent.id, set_config, data) };

        let State { config: Some(config), running, values, .. } = &mut *lock(&self.state) else {
            return Ok(());
        };
        let program = config.program(gpu).ok_or(ROCPROFILER_STATUS_ERROR)?;
        require(gpu.run(program, program.start, values), NO_ANSWER)?;
        *running = Some(program);
        Ok(())
    }

    fn sample(&self, user_data: u64, mut emit: impl FnMut(rocprofiler_counter_record_t)) -> Result {
        let State { gpu: Some(gpu), config: Some(config), running, values } =
            &mut *lock(&self.state)
        else {
            return Ok(());
        };
        require(running.is_some_and(|program| gpu.run(program, program.read, values)), NO_ANSWER)?;
        // A buffer may make us wait, which must not happen with the config's lock.
        let mut records = Vec::with_capacity(config.record_count());
        config.evaluate(values, None, [0, user_data], |record| records.push(record));
        for record in records {
            let framed = CounterRecord::new(ROCPROFILER_COUNTER_RECORD_VALUE, record);
            if let Some(buffer) = self.buffer {
                buffer.core.push(framed);
            }
            emit(record);
        }
        Ok(())
    }
}

impl Services {
    pub(super) fn is_empty(&self) -> bool {
        self.list.iter().next().is_none()
    }

    fn of_node(&self, node: u32) -> Option<&'static Service> {
        self.list.iter().find(|service| service.agent.node == node)
    }

    pub(super) fn share_an_agent(&self, others: &Self) -> bool {
        self.list.iter().any(|service| others.of_node(service.agent.node).is_some())
    }

    pub(super) fn begin(&self, context: &Context) -> Result {
        if self.is_empty() || self.is_beginning.swap(true, SeqCst) {
            return Ok(());
        }
        let outcome = self.list.iter().try_for_each(|service| service.begin(context));
        self.is_beginning.store(false, SeqCst);
        outcome
    }

    pub(super) fn end(&self) {
        // A forked child has no runtime, and must leave its parent's queue alone.
        for service in self.list.iter().filter(|service| service.gpu().is_some()) {
            let State { gpu, running, mut values, .. } = std::mem::take(&mut *lock(&service.state));
            if let Some((gpu, program)) = gpu.zip(running) {
                gpu.run(program, program.stop, &mut values);
            }
        }
    }
}

extern "C" fn set_config(
    context: rocprofiler_context_id_t,
    id: rocprofiler_counter_config_id_t,
) -> Status {
    run_exported(|| {
        let (services, config) = (&Context::find(context)?.counting.devices, Config::find(id)?);
        require(services.is_beginning.load(SeqCst), ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED)?;
        let service = services.of_node(config.agent.node);
        let mut state = lock(&service.ok_or(ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH)?.state);
        require(state.running.is_none(), ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH)?;
        state.config = Some(config);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_device_counting_service(
    context: rocprofiler_context_id_t,
    buffer: rocprofiler_buffer_id_t,
    agent: rocprofiler_agent_id_t,
    on_start: Option<OnStart>,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        let (context, agent) = (Context::find(context)?, Agent::find(agent)?);
        let (counting, on_start) = (&context.counting, on_start.ok_or(INVALID_ARGUMENT)?);
        let counts_dispatches = !counting.dispatches.is_empty();
        require(!counts_dispatches, ROCPROFILER_STATUS_ERROR_AGENT_DISPATCH_CONFLICT)?;
        let buffer = (buffer.handle != 0).then(|| Buffer::find(buffer)).transpose()?;
        require(counting.devices.of_node(agent.node).is_none(), INVALID_ARGUMENT)?;
        if context.core.is_started() {
            counting.require_no_other(|other| other.devices.of_node(agent.node).is_some())?;
        }
        let (data, state) = (data.expose_provenance(), Mutex::default());
        let service = Service { context: context.core, agent, buffer, on_start, data, state };
        rocprof_source_hsa::add_counter_client(counting.devices.list.push(service));
        context.core.select_without_records([Op::KERNEL]);
        if context.core.is_started() { counting.begin(context) } else { Ok(()) }
    })
}

/// Takes a sample. That takes microseconds, so it is complete on return even with
/// `ROCPROFILER_COUNTER_FLAG_ASYNC`.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_sample_device_counting_service(
    context: rocprofiler_context_id_t,
    user_data: u64,
    flags: rocprofiler_counter_flag_t,
    records: *mut rocprofiler_counter_record_t,
    count: Option<&mut usize>,
) -> Status {
    run_exported(|| {
        let context = Context::find(context)?;
        let services = &context.counting.devices;
        require(context.core.is_started(), ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED)?;
        require(!services.is_empty(), ROCPROFILER_STATUS_ERROR_CONTEXT_INVALID)?;
        let is_synchronous = flags & ROCPROFILER_COUNTER_FLAG_ASYNC == 0;
        require(records.is_null() || count.is_some() && is_synchronous, INVALID_ARGUMENT)?;
        require(Gpu::all().is_some(), ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED)?;
        require(!services.is_beginning.load(SeqCst), ROCPROFILER_STATUS_ERROR_CONTEXT_ERROR)?;

        let count = count.filter(|_| !records.is_null());
        let (room, mut made) = (count.as_deref().copied().unwrap_or(0), 0);
        let mut emit = |record| {
            if made < room {
                // SAFETY: the client has room for that many.
                unsafe { records.add(made).write(record) };
            }
            made += 1;
        };
        services.list.iter().try_for_each(|service| service.sample(user_data, &mut emit))?;
        let Some(count) = count else { return Ok(()) };
        *count = made;
        require(made <= room, ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES)
    })
}
