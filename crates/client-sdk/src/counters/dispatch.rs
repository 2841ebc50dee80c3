//! Dispatch counting. The client picks a config as each kernel is enqueued. The values wait here
//! until the kernel's record reaches the drain, so they come in that record's order, and before
//! its ID retires.

use super::config::Config;
use crate::buffers::{Buffer, CounterRecord, TIMEOUT};
use crate::contexts::Context;
use crate::status::{INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_core::{
    BufferSettings, CallbackGuard, Delivery, Pending, Route, Routed, Series, Thread,
};
use rocprof_core::{WhenFull, lose};
use rocprof_os::{List, lock, warn};
use rocprof_record::layout::gpu;
use rocprof_record::{Loss, Op};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::counting::{CountRequest, CounterClient, Gpu, VendorPacket};
use rocprof_source_hsa::{Interval, payloads};
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

/// The size of the callback service's buffer. Pages that no record reaches cost no memory.
const CALLBACK_BUFFER_BYTES: usize = 4 << 20;

type Dispatch = rocprofiler_dispatch_counting_service_data_t;
type OnDispatch = unsafe extern "C" fn(
    Dispatch,
    *mut rocprofiler_counter_config_id_t,
    *mut rocprofiler_user_data_t,
    *mut c_void,
);
type OnValues = unsafe extern "C" fn(
    Dispatch,
    *mut rocprofiler_counter_record_t,
    usize,
    rocprofiler_user_data_t,
    *mut c_void,
);

/// Holds one context's dispatch counting services. A kernel is counted for the first of them that
/// picks a config.
#[derive(Default)]
pub(super) struct Services(List<Service>);

struct Service {
    context: &'static Context,
    on_dispatch: OnDispatch,
    data: usize,
    /// The buffer of the callback service. The buffer service uses the client's.
    own_buffer: OnceLock<&'static rocprof_core::Buffer>,
    has_warned: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The dispatches that are being counted, by ID, from their enqueue until their record.
    counted: FxHashMap<u64, Counted>,
    spare_values: Vec<Vec<u64>>,
}

struct Counted {
    config: Arc<Config>,
    user_data: u64,
    values: Option<Vec<u64>>,
}

/// The start of a dispatch in the callback service's buffer. `count` records follow it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Head {
    dispatch: Dispatch,
    user_data: rocprofiler_user_data_t,
    count: usize,
}

impl Head {
    /// Calls `emit` with each record that the dispatch's raw values give.
    fn evaluate(
        &self,
        config: &Config,
        raw: &[u64],
        emit: impl FnMut(rocprofiler_counter_record_t),
    ) {
        let nanos = self.dispatch.end_timestamp.checked_sub(self.dispatch.start_timestamp);
        config.evaluate(raw, nanos, [self.dispatch.dispatch_info.dispatch_id, 0], emit);
    }
}

fn describe(args: &[u64], [internal, external]: [u64; 2], [start, end]: [u64; 2]) -> Dispatch {
    let external = rocprofiler_user_data_t { value: external };
    Dispatch {
        size: size_of::<Dispatch>() as u64,
        correlation_id: rocprofiler_async_correlation_id_t { internal, external },
        start_timestamp: start,
        end_timestamp: end,
        dispatch_info: payloads::dispatch(args, Interval::default()).dispatch_info,
    }
}

impl CounterClient for Context {
    fn context(&self) -> rocprof_core::Context {
        self.core
    }

    fn prepare(&self, _: &'static Gpu) -> Option<VendorPacket> {
        None
    }

    fn covers(&self, _: &'static Gpu) -> bool {
        true
    }

    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest> {
        self.counting.dispatches.0.iter().find_map(|service| service.choose(gpu, kernel))
    }

    fn deliver(&self, _: &mut Thread, dispatch_id: u64, _: u64, values: Option<&[u64]>) {
        self.counting.dispatches.0.iter().for_each(|service| service.keep(dispatch_id, values));
    }
}

impl Services {
    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().next().is_none()
    }

    pub(super) fn close(&self) {
        for buffer in self.0.iter().filter_map(|service| service.own_buffer.get()) {
            buffer.flush();
            buffer.close();
        }
    }
}

impl Service {
    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest> {
        let (slot, contexts) = (kernel.slot(), self.context.core.as_set());
        let ids = [slot.id().0, kernel.client_data(self.context.core)?.external];
        let dispatch = describe(&slot.args(), ids, [0; 2]);
        let (mut id, mut user_data) = (rocprofiler_counter_config_id_t { handle: 0 }, 0u64);
        let data = std::ptr::with_exposed_provenance_mut(self.data);
        // SAFETY: the client's own function, with its own data.
        let ask =
            || unsafe { (self.on_dispatch)(dispatch, &mut id, (&raw mut user_data).cast(), data) };
        CallbackGuard::run(self.context.core, ask).filter(|()| id.handle != 0)?;

        let config = Config::find(id).ok().filter(|config| config.agent.node == gpu.node);
        if config.is_none() && !self.has_warned.swap(true, Relaxed) {
            warn("a client chose a counter config that is destroyed, or is another GPU's");
        }
        let Some((program, config)) =
            config.and_then(|config| Some((config.program(gpu)?, config)))
        else {
            lose(contexts, Loss::NotCounted);
            return None;
        };
        let counted = Counted { config, user_data, values: None };
        lock(&self.state).counted.insert(slot.arg(gpu::SERIAL), counted);
        Some(CountRequest { program, group: id.handle })
    }

    fn keep(&self, dispatch_id: u64, values: Option<&[u64]>) {
        let State { counted, spare_values } = &mut *lock(&self.state);
        if let Some((counted, values)) = counted.get_mut(&dispatch_id).zip(values) {
            values.clone_into(counted.values.insert(spare_values.pop().unwrap_or_default()));
        } else {
            counted.remove(&dispatch_id);
        }
    }

    /// Adds the service to a context, at any time. `write` puts one dispatch's records in `buffer`.
    fn configure(
        context: &'static Context,
        (on_dispatch, data): (Option<OnDispatch>, *mut c_void),
        buffer: impl FnOnce(&'static Self) -> &'static rocprof_core::Buffer,
        write: fn(Head, &Config, &[u64], &mut Series),
    ) -> Result {
        let (on_dispatch, counting) = (on_dispatch.ok_or(INVALID_ARGUMENT)?, &context.counting);
        require(counting.devices.is_empty(), ROCPROFILER_STATUS_ERROR_AGENT_DISPATCH_CONFLICT)?;
        if context.core.is_started() {
            counting.require_no_other(|_| true)?;
        }
        let is_first = counting.dispatches.is_empty();
        let service = counting.dispatches.0.push(Self {
            context,
            on_dispatch,
            data: data.expose_provenance(),
            own_buffer: OnceLock::new(),
            has_warned: AtomicBool::new(false),
            state: Mutex::default(),
        });
        let route = move |&Routed { record, start, end, client_data }: &Routed,
                          series: &mut Series| {
            let counted = lock(&service.state).counted.remove(&record.arg(gpu::SERIAL));
            if let Some(Counted { config, user_data, values: Some(values) }) = counted {
                let dispatch =
                    describe(record.args(), [record.id().0, client_data.external], [start, end]);
                let user_data = rocprofiler_user_data_t { value: user_data };
                write(
                    Head { dispatch, user_data, count: config.record_count() },
                    &config,
                    &values,
                    series,
                );
                lock(&service.state).spare_values.push(values);
            }
        };
        Route::of_series(context.core, buffer(service), route).add(Op::KERNEL);
        if is_first && !rocprof_source_hsa::add_counter_client(context) {
            warn(
                "a client asked for counters after queues were made, whose kernels are not counted",
            );
        }
        context.core.use_client_data();
        context.core.select([Op::KERNEL]);
        Ok(())
    }
}

/// Writes a header and then each value as a record. TAU loses its place unless they come in one
/// batch.
fn write_separately(head: Head, config: &Config, raw: &[u64], series: &mut Series) {
    let Head { dispatch, count, .. } = head;
    let header = rocprofiler_dispatch_counting_service_record_t {
        size: size_of::<rocprofiler_dispatch_counting_service_record_t>() as u64,
        num_records: count as u64,
        correlation_id: dispatch.correlation_id,
        start_timestamp: dispatch.start_timestamp,
        end_timestamp: dispatch.end_timestamp,
        dispatch_info: dispatch.dispatch_info,
    };
    type Value = CounterRecord<rocprofiler_counter_record_t>;
    let header =
        CounterRecord::new(ROCPROFILER_COUNTER_RECORD_PROFILE_COUNTING_DISPATCH_HEADER, header);
    let bytes = size_of_val(&header) + count * size_of::<Value>();
    // SAFETY: the words have room for the header and for as many values as the config makes.
    series.push(bytes / 8, 1 + count, |place| unsafe {
        let mut next: *mut Value = append(place.as_mut_ptr().cast(), header).cast();
        head.evaluate(config, raw, |value| {
            next = append(next, CounterRecord::new(ROCPROFILER_COUNTER_RECORD_VALUE, value));
        });
    });
}

/// Writes a value, and returns the place after it.
///
/// # Safety
/// There is room for it.
unsafe fn append<T>(place: *mut T, value: T) -> *mut T {
    // SAFETY: the caller's promise.
    unsafe {
        place.write(value);
        place.add(1)
    }
}

fn write_as_one(head: Head, config: &Config, raw: &[u64], series: &mut Series) {
    let bytes = size_of::<Head>() + head.count * size_of::<rocprofiler_counter_record_t>();
    // SAFETY: the words have room for the head and for as many records as the config makes.
    series.push(bytes / 8, 1, |place| unsafe {
        let mut next = append(place.as_mut_ptr().cast(), head).cast();
        head.evaluate(config, raw, |value| {
            next = append(next, value);
        });
    });
}

fn call_with_each(delivery: Delivery, on_values: OnValues, data: usize) {
    let mut next = delivery.words.as_mut_ptr().cast::<Head>();
    // The client may finalize itself inside one of these callbacks.
    for _ in (0..delivery.records).take_while(|_| !delivery.buffer.is_closed()) {
        // SAFETY: `write_as_one` made the words, and the function and the data are the client's.
        unsafe {
            let (Head { dispatch, user_data, count }, records) = (next.read(), next.add(1).cast());
            on_values(
                dispatch,
                records,
                count,
                user_data,
                std::ptr::with_exposed_provenance_mut(data),
            );
            next = records.add(count).cast();
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_buffer_dispatch_counting_service(
    context: rocprofiler_context_id_t,
    buffer: rocprofiler_buffer_id_t,
    on_dispatch: Option<OnDispatch>,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        let context = Context::find(context)?;
        let buffer = Buffer::find(buffer)?;
        Service::configure(context, (on_dispatch, data), |_| buffer.core, write_separately)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_callback_dispatch_counting_service(
    context: rocprofiler_context_id_t,
    on_dispatch: Option<OnDispatch>,
    dispatch_data: *mut c_void,
    on_values: Option<OnValues>,
    values_data: *mut c_void,
) -> Status {
    run_exported(|| {
        let (context, data) = (Context::find(context)?, values_data.expose_provenance());
        let on_values = on_values.ok_or(INVALID_ARGUMENT)?;
        let settings = BufferSettings {
            bytes: CALLBACK_BUFFER_BYTES,
            watermark_bytes: 0,
            when_full: WhenFull::Wait,
            timeout: TIMEOUT,
        };
        let deliver = move |delivery: Delivery| call_with_each(delivery, on_values, data);
        let buffer = |service: &'static Service| {
            *service.own_buffer.get_or_init(|| context.client.core.create_buffer(settings, deliver))
        };
        Service::configure(context, (on_dispatch, dispatch_data), buffer, write_as_one)
    })
}
