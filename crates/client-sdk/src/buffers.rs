//! Creates clients' buffers, finds them by handle, and delivers their records with the ABI's
//! headers.

use crate::clients::{self, Client};
use crate::status::{INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_core::{BufferSettings, Delivery, WhenFull};
use rocprof_os::{List, PerProcess};
use rocprof_os::{catch_exception, lock, warn};
use rocprof_sdk_sys::*;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// How long one callback may hold the program up before its buffer drops records.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_BYTES: usize = 4096;
const MAX_BYTES: usize = 1 << 40;
const FIRST_HANDLE: u64 = 0x1000;

static BUFFERS: List<Buffer> = List::new();
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(FIRST_HANDLE);

type Callback = unsafe extern "C-unwind" fn(
    rocprofiler_context_id_t,
    rocprofiler_buffer_id_t,
    *mut *mut rocprofiler_record_header_t,
    usize,
    *mut c_void,
    u64,
);

pub(crate) struct Buffer {
    pub(crate) client: &'static Client,
    pub(crate) core: &'static rocprof_core::Buffer,
    handle: u64,
    is_destroyed: AtomicBool,
}

impl Buffer {
    pub(crate) fn find(id: rocprofiler_buffer_id_t) -> Result<&'static Self> {
        let buffer = Self::find_even_if_finalized(id)?;
        buffer.client.require_alive().map(|()| buffer)
    }

    fn find_even_if_finalized(id: rocprofiler_buffer_id_t) -> Result<&'static Self> {
        let is_it =
            |buffer: &&Self| buffer.handle == id.handle && !buffer.is_destroyed.load(SeqCst);
        BUFFERS.iter().find(is_it).ok_or(ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND)
    }
}

/// A `rocprofiler_record_header_t`.
#[repr(C)]
struct Header {
    category: rocprofiler_buffer_category_t,
    kind: rocprofiler_buffer_tracing_kind_t,
    payload: usize,
}

/// The fields with which every record begins.
#[derive(Clone, Copy)]
#[repr(C)]
struct RecordStart {
    size: usize,
    kind: rocprofiler_buffer_tracing_kind_t,
}

/// A counter record. The ABI's lack a [`RecordStart`], so the buffer holds one in front of each.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CounterRecord<T>(RecordStart, T);

/// The bit that marks the kind of a [`CounterRecord`].
const OF_COUNTERS: u32 = 1 << 31;

impl<T> CounterRecord<T> {
    pub(crate) fn new(kind: rocprofiler_counter_record_kind_t, payload: T) -> Self {
        Self(RecordStart { size: size_of::<Self>(), kind: kind | OF_COUNTERS }, payload)
    }
}

impl Header {
    #[inline(always)]
    fn of(start: &RecordStart, address: usize) -> Self {
        if start.kind & OF_COUNTERS == 0 {
            return Self {
                category: ROCPROFILER_BUFFER_CATEGORY_TRACING,
                kind: start.kind,
                payload: address,
            };
        }
        std::hint::cold_path();
        let (kind, payload) = (start.kind - OF_COUNTERS, address + size_of::<RecordStart>());
        Self { category: ROCPROFILER_BUFFER_CATEGORY_COUNTERS, kind, payload }
    }
}

/// The headers of one delivery. Only one half of a buffer is being delivered at a time, so both
/// share these.
#[derive(Default)]
struct Index {
    headers: Vec<Header>,
    addresses: Vec<usize>,
    drops_reported: u64,
}

struct BufferReader {
    client: &'static Client,
    context: rocprofiler_context_id_t,
    id: rocprofiler_buffer_id_t,
    callback: Option<Callback>,
    data: usize,
    index: PerProcess<Mutex<Index>>,
}

impl BufferReader {
    fn deliver(&self, delivery: Delivery) {
        let Some(callback) = self.callback else { return };
        let Index { headers, addresses, drops_reported } = &mut *lock(self.index.get());
        headers.clear();
        headers.reserve_exact(delivery.records);
        let mut payload = delivery.words.as_mut_ptr().expose_provenance();
        headers.extend((0..delivery.records).map(|_| {
            // SAFETY: the delivery holds that many records, each of which begins with a
            // `RecordStart`.
            let start = unsafe { &*std::ptr::with_exposed_provenance::<RecordStart>(payload) };
            let header = Header::of(start, payload);
            payload += start.size;
            header
        }));
        // The pointers are rebuilt for each delivery, since a client may have sorted them.
        addresses.clear();
        addresses.reserve_exact(headers.len());
        addresses.extend(
            headers.iter_mut().map(|header| std::ptr::from_mut(header).expose_provenance()),
        );

        let new_drops =
            delivery.dropped.saturating_sub(std::mem::replace(drops_reported, delivery.dropped));
        self.client.drops_reported.fetch_add(new_drops, SeqCst);
        let (list, data) =
            (addresses.as_mut_ptr().cast(), std::ptr::with_exposed_provenance_mut(self.data));
        let (count, dropped) = (addresses.len(), delivery.dropped);
        // SAFETY: the client's own function, with its own data.
        let call = || unsafe { callback(self.context, self.id, list, count, data, dropped) };
        // rocprofiler-sdk goes on after such an exception too.
        if let Some(what) = catch_exception(call) {
            let name = self.client.name();
            warn(format_args!(
                "a buffer's callback of the client {name} threw an exception: {what}"
            ));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_buffer(
    context: rocprofiler_context_id_t,
    bytes: usize,
    watermark_bytes: usize,
    policy: rocprofiler_buffer_policy_t,
    callback: Option<Callback>,
    data: *mut c_void,
    id: Option<&mut rocprofiler_buffer_id_t>,
) -> Status {
    run_exported(|| {
        // The context is only passed back to the callback, so it need not exist yet.
        let (client, id) = (clients::configuring()?, id.ok_or(INVALID_ARGUMENT)?);
        require(Buffer::find(*id).is_err(), ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED)?;
        let when_full = match policy {
            ROCPROFILER_BUFFER_POLICY_LOSSLESS => WhenFull::Wait,
            ROCPROFILER_BUFFER_POLICY_DISCARD | ROCPROFILER_BUFFER_POLICY_NONE => WhenFull::Drop,
            _ => return Err(INVALID_ARGUMENT),
        };
        require(bytes <= MAX_BYTES, ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES)?;
        let bytes = bytes.max(1).next_multiple_of(PAGE_BYTES);
        // The buffer is allocated at its first record, too late to report a failure, so try the
        // allocation now.
        let mut trial = Vec::<u8>::new();
        require(
            trial.try_reserve_exact(2 * bytes).is_ok(),
            ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES,
        )?;
        drop(std::hint::black_box(trial));

        id.handle = NEXT_HANDLE.fetch_add(1, SeqCst);
        let reader = BufferReader {
            client,
            context,
            id: *id,
            callback,
            data: data.expose_provenance(),
            index: PerProcess::new(),
        };
        let settings = BufferSettings { bytes, watermark_bytes, when_full, timeout: TIMEOUT };
        let core = client.core.create_buffer(settings, move |delivery| reader.deliver(delivery));
        BUFFERS.push(Buffer {
            client,
            core,
            handle: id.handle,
            is_destroyed: AtomicBool::new(false),
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(id: rocprofiler_buffer_id_t) -> Status {
    run_exported(|| require(Buffer::find(id)?.core.flush(), ROCPROFILER_STATUS_ERROR_BUFFER_BUSY))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_buffer(id: rocprofiler_buffer_id_t) -> Status {
    run_exported(|| {
        let buffer = Buffer::find_even_if_finalized(id)?;
        require(
            buffer.core.is_closed() || !buffer.core.is_busy(),
            ROCPROFILER_STATUS_ERROR_BUFFER_BUSY,
        )?;
        buffer.is_destroyed.store(true, SeqCst);
        buffer.core.close();
        Ok(())
    })
}
