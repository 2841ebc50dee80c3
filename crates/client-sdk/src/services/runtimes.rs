//! Runtimes that have started: word of each for contexts, and its tables for interceptors. One that
//! comes late is told of those that are running.

use super::{correlation, invoke};
use crate::clients::{self, Client, notices};
use crate::kinds::Operation;
use crate::status::{INVALID_ARGUMENT, Status, answer, require};
use rocprof_core::{Buffer, Context, Listener, Phase, clock, current_tid};
use rocprof_os::List;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};

static ARRIVALS: List<Arrival> = List::new();
static INTERCEPTORS: List<Interceptor> = List::new();
static CALLBACKS: List<Listener> = List::new();
static BUFFERS: List<(Context, &'static Buffer, Vec<Operation>)> = List::new();

struct Arrival {
    table: rocprofiler_intercept_table_t,
    /// Zero for a runtime that is older than its table.
    address: usize,
    version: u64,
    /// How many of its kind came before.
    instance: u64,
    has_left: AtomicBool,
    told: AtomicU32,
}

struct Interceptor {
    owner: Option<&'static Client>,
    callback: unsafe extern "C" fn(
        rocprofiler_intercept_table_t,
        u64,
        u64,
        *mut *mut c_void,
        u64,
        *mut c_void,
    ),
    tables: u32,
    data: usize,
    /// How many of the arrivals it has been offered.
    seen: AtomicUsize,
}

impl Arrival {
    /// A library with several tables starts with its first.
    fn runtime(&self) -> Option<Operation> {
        let runtime = match self.table {
            ROCPROFILER_HSA_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_HSA,
            ROCPROFILER_HIP_RUNTIME_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_HIP,
            ROCPROFILER_MARKER_CORE_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_MARKER,
            ROCPROFILER_RCCL_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_RCCL,
            ROCPROFILER_ROCDECODE_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_ROCDECODE,
            ROCPROFILER_ROCJPEG_TABLE => ROCPROFILER_RUNTIME_INITIALIZATION_ROCJPEG,
            _ => return None,
        };
        Some(runtime as Operation).filter(|_| !self.has_left.load(SeqCst))
    }

    fn invoke(&self, context: Context, operation: Operation) {
        let (version, instance) = (self.version, self.instance);
        for listener in CALLBACKS
            .iter()
            .filter(|listener| (listener.context, listener.operation) == (context, operation))
        {
            let size =
                size_of::<rocprofiler_callback_tracing_runtime_initialization_data_t>() as u64;
            let mut payload = rocprofiler_callback_tracing_runtime_initialization_data_t {
                size,
                version,
                instance,
            };
            invoke(listener, Phase::Only, &mut payload, &mut 0);
        }
        for (_, buffer, _) in BUFFERS
            .iter()
            .filter(|(owner, _, chosen)| *owner == context && chosen.contains(&operation))
        {
            buffer.push(rocprofiler_buffer_tracing_runtime_initialization_record_t {
                size: size_of::<rocprofiler_buffer_tracing_runtime_initialization_record_t>()
                    as u64,
                kind: ROCPROFILER_BUFFER_TRACING_RUNTIME_INITIALIZATION,
                operation: operation as u32,
                correlation_id: correlation(0, 0, 0),
                thread_id: current_tid().0.into(),
                timestamp: clock::boottime().0,
                version,
                instance,
            });
        }
    }
}

pub(super) fn subscribe_callback(listener: Listener) {
    CALLBACKS.push(listener);
}

pub(super) fn subscribe_buffer(
    context: Context,
    buffer: &'static Buffer,
    operations: Vec<Operation>,
) {
    BUFFERS.push((context, buffer, operations));
}

/// Notes a table, unless it is known. [`tell_of_runtimes`] then hands it on.
pub fn runtime_has_arrived(
    table: rocprofiler_intercept_table_t,
    address: *mut c_void,
    version: u64,
) {
    let address = address.expose_provenance();
    let earlier = || ARRIVALS.iter().filter(|arrival| arrival.table == table);
    if !earlier().any(|arrival| arrival.address == address && !arrival.has_left.load(SeqCst)) {
        let instance = earlier().count() as u64;
        ARRIVALS.push(Arrival {
            table,
            address,
            version,
            instance,
            has_left: AtomicBool::new(false),
            told: AtomicU32::new(0),
        });
    }
}

pub fn hsa_has_left() {
    let of_hsa = ARRIVALS.iter().filter(|arrival| arrival.table == ROCPROFILER_HSA_TABLE);
    of_hsa.for_each(|arrival| arrival.has_left.store(true, SeqCst));
}

pub(crate) fn tell_contexts() {
    let subscribers = || {
        CALLBACKS
            .iter()
            .map(|listener| listener.context)
            .chain(BUFFERS.iter().map(|buffer| buffer.0))
    };
    for (arrival, operation) in
        ARRIVALS.iter().filter_map(|arrival| Some((arrival, arrival.runtime()?)))
    {
        for context in subscribers().filter(|context| context.is_started()) {
            if arrival.told.fetch_or(context.as_set().0, SeqCst) & context.as_set().0 == 0 {
                arrival.invoke(context, operation);
            }
        }
    }
}

/// Tells everybody of the runtimes that are new to them.
pub fn tell_of_runtimes() {
    if let Some((root, version)) = rocprof_source_hsa::attached_runtime() {
        runtime_has_arrived(ROCPROFILER_HSA_TABLE, root, version);
    }
    for hip in rocprof_source_hip::attached() {
        let table = match hip.table {
            rocprof_source_hip::HipTable::Runtime => ROCPROFILER_HIP_RUNTIME_TABLE,
            rocprof_source_hip::HipTable::Compiler => ROCPROFILER_HIP_COMPILER_TABLE,
        };
        runtime_has_arrived(table, std::ptr::with_exposed_provenance_mut(hip.address), hip.version);
    }
    tell_contexts();
    crate::counters::begin_where_started();
    for interceptor in INTERCEPTORS.iter() {
        for (index, arrival) in ARRIVALS.iter().enumerate() {
            let is_new =
                interceptor.seen.compare_exchange(index, index + 1, SeqCst, SeqCst).is_ok();
            if is_new
                && arrival.address != 0
                && interceptor.tables & arrival.table != 0
                && !arrival.has_left.load(SeqCst)
            {
                notices::give(|may_call| {
                    _ = may_call(interceptor.owner).then(|| interceptor.offer(arrival))
                });
            }
        }
    }
}

impl Interceptor {
    fn offer(&self, arrival: &Arrival) {
        let [mut table, data] =
            [arrival.address, self.data].map(std::ptr::with_exposed_provenance_mut);
        // SAFETY: the client's own function, with its own data.
        unsafe {
            (self.callback)(arrival.table, arrival.version, arrival.instance, &mut table, 1, data)
        };
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_intercept_table_registration(
    callback: rocprofiler_intercept_library_cb_t,
    tables: c_int,
    data: *mut c_void,
) -> Status {
    const ALL: u32 = 2 * ROCPROFILER_TABLE_LAST - 1;
    answer(|| {
        let owner = clients::configuring_or_earlier()?;
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        require(tables as u32 <= ALL, ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED)?;
        let tables = if tables == 0 { ALL } else { tables as u32 };
        INTERCEPTORS.push(Interceptor {
            owner,
            callback,
            tables,
            data: data.expose_provenance(),
            seen: AtomicUsize::new(0),
        });
        Ok(())
    })
}
