//! Reports runtimes that have started: contexts get a callback or a record, and interceptors get
//! the dispatch tables. A client that starts late gets those that are already running.

use super::{correlation, invoke};
use crate::clients::{self, Client, notifications};
use crate::kinds::Operation;
use crate::status::{INVALID_ARGUMENT, Status, require, run_exported};
use rocprof_core::{AtomicExactSet, Buffer, Context, Listener, Phase, clock, current_tid};
use rocprof_os::List;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

static TABLES: List<RuntimeTable> = List::new();
static INTERCEPTORS: List<Interceptor> = List::new();
static CALLBACKS: List<Listener> = List::new();
static BUFFERS: List<(Context, &'static Buffer, Vec<Operation>)> = List::new();

/// A dispatch table of a runtime that has started.
struct RuntimeTable {
    table: rocprofiler_intercept_table_t,
    /// The table's address, or zero for a version of the runtime that has no such table.
    address: usize,
    version: u64,
    /// The number of earlier tables of the same type.
    instance: u64,
    is_unloaded: AtomicBool,
    /// The contexts that have been notified.
    reported: AtomicExactSet,
}

/// A client's request to be given dispatch tables.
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
    /// The number of tables that it has been offered.
    seen: AtomicUsize,
}

impl RuntimeTable {
    /// Returns the runtime whose start this table signals. Of a library's several tables, only the
    /// first does.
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
        Some(runtime as Operation).filter(|_| !self.is_unloaded.load(SeqCst))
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

/// Registers a dispatch table, unless it is known. [`notify_of_runtimes`] then passes it to clients.
pub fn register_runtime_table(
    table: rocprofiler_intercept_table_t,
    address: *mut c_void,
    version: u64,
) {
    let address = address.expose_provenance();
    let earlier = || TABLES.iter().filter(|runtime_table| runtime_table.table == table);
    if !earlier().any(|runtime_table| {
        runtime_table.address == address && !runtime_table.is_unloaded.load(SeqCst)
    }) {
        let instance = earlier().count() as u64;
        TABLES.push(RuntimeTable {
            table,
            address,
            version,
            instance,
            is_unloaded: AtomicBool::new(false),
            reported: AtomicExactSet::new(),
        });
    }
}

/// Marks the HSA runtime's table as gone, so that later clients do not get it.
pub fn unregister_hsa_table() {
    let of_hsa = TABLES.iter().filter(|runtime_table| runtime_table.table == ROCPROFILER_HSA_TABLE);
    for runtime_table in of_hsa {
        runtime_table.is_unloaded.store(true, SeqCst);
    }
}

/// Notifies each started context of the runtimes that are new to it.
pub(crate) fn notify_contexts() {
    let subscribers = || {
        CALLBACKS
            .iter()
            .map(|listener| listener.context)
            .chain(BUFFERS.iter().map(|buffer| buffer.0))
    };
    for (runtime_table, operation) in
        TABLES.iter().filter_map(|runtime_table| Some((runtime_table, runtime_table.runtime()?)))
    {
        for context in subscribers().filter(|context| context.is_started()) {
            if !runtime_table.reported.insert(context.alone()).is_empty() {
                runtime_table.invoke(context, operation);
            }
        }
    }
}

/// Returns the type and the version of each table of a runtime that is running.
pub(super) fn running_tables() -> impl Iterator<Item = (rocprofiler_intercept_table_t, u64)> {
    register_attached_runtimes();
    let running = TABLES.iter().filter(|runtime_table| !runtime_table.is_unloaded.load(SeqCst));
    running.map(|runtime_table| (runtime_table.table, runtime_table.version))
}

fn register_attached_runtimes() {
    if let Some((root, version)) = rocprof_source_hsa::attached_runtime() {
        register_runtime_table(ROCPROFILER_HSA_TABLE, root, version);
    }
    for hip in rocprof_source_hip::attached() {
        let table = match hip.table {
            rocprof_source_hip::HipTable::Runtime => ROCPROFILER_HIP_RUNTIME_TABLE,
            rocprof_source_hip::HipTable::Compiler => ROCPROFILER_HIP_COMPILER_TABLE,
        };
        register_runtime_table(
            table,
            std::ptr::with_exposed_provenance_mut(hip.address),
            hip.version,
        );
    }
}

/// Notifies all contexts and interceptors of the runtimes that are new to them.
pub fn notify_of_runtimes() {
    register_attached_runtimes();
    notify_contexts();
    crate::counters::begin_where_started();
    for interceptor in INTERCEPTORS.iter() {
        for (index, runtime_table) in TABLES.iter().enumerate() {
            let is_new =
                interceptor.seen.compare_exchange(index, index + 1, SeqCst, SeqCst).is_ok();
            if is_new
                && runtime_table.address != 0
                && interceptor.tables & runtime_table.table != 0
                && !runtime_table.is_unloaded.load(SeqCst)
            {
                notifications::notify(|may_call| {
                    if may_call(interceptor.owner) {
                        interceptor.offer(runtime_table);
                    }
                });
            }
        }
    }
}

impl Interceptor {
    fn offer(&self, runtime_table: &RuntimeTable) {
        let [mut table, data] =
            [runtime_table.address, self.data].map(std::ptr::with_exposed_provenance_mut);
        // SAFETY: the client's own function, with its own data.
        unsafe {
            (self.callback)(
                runtime_table.table,
                runtime_table.version,
                runtime_table.instance,
                &mut table,
                1,
                data,
            )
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
    run_exported(|| {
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
