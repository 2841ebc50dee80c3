//! The records that a buffer delivers.

use crate::Kind;
use crate::abi::*;
use crate::status::text;

/// The records of one delivery, oldest first.
pub struct Batch<'a> {
    pub(crate) headers: &'a [*mut rocprofiler_record_header_t],
    /// The number of records that the buffer has dropped so far.
    pub dropped: u64,
}

/// One finished event.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record {
    pub kind: Kind,
    pub operation: i32,
    pub thread: u64,
    pub correlation_id: u64,
    pub external_id: u64,
    /// The start in nanoseconds, on the clock of [`crate::now`].
    pub start: u64,
    pub end: u64,
    pub detail: Detail,
}

/// The fields that only some kinds of record have.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Detail {
    None,
    Kernel { kernel_id: u64, agent: u64, queue: u64, grid: [u32; 3], workgroup: [u32; 3] },
    Copy { from_agent: u64, to_agent: u64, bytes: u64 },
    Allocation { agent: u64, address: u64, bytes: u64 },
}

impl Batch<'_> {
    /// Returns the records, oldest first.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        // SAFETY: the runtime's headers and their payloads last for the delivery.
        self.headers.iter().filter_map(|&header| unsafe { Record::read(&*header) })
    }
}

impl Record {
    /// Returns the operation's name.
    pub fn name(&self) -> &'static str {
        let (mut name, no_length) = (std::ptr::null(), std::ptr::null_mut());
        // SAFETY: the function writes a string that is never freed, or leaves the pointer null.
        unsafe {
            rocprofiler_query_buffer_tracing_kind_operation_name(
                self.kind.of_buffers(),
                self.operation,
                &mut name,
                no_length,
            );
            text(name)
        }
    }

    /// # Safety
    /// The payload is a record of the header's kind.
    unsafe fn read(header: &rocprofiler_record_header_t) -> Option<Self> {
        // SAFETY: the caller's promise, and each union here is a plain word.
        unsafe {
            let number = header.__bindgen_anon_1.__bindgen_anon_1.kind;
            let kind = *Kind::ALL.iter().find(|kind| kind.of_buffers() == number)?;
            macro_rules! read {
                ($type:ty, $record:ident => $detail:expr) => {{
                    let $record = &*header.payload.cast::<$type>();
                    Self {
                        kind,
                        operation: $record.operation as i32,
                        thread: $record.thread_id,
                        correlation_id: $record.correlation_id.internal,
                        external_id: $record.correlation_id.external.value,
                        start: $record.start_timestamp,
                        end: $record.end_timestamp,
                        detail: $detail,
                    }
                }};
            }
            let sizes = |size: rocprofiler_dim3_t| [size.x, size.y, size.z];
            Some(match kind {
                Kind::Kernels => {
                    read!(rocprofiler_buffer_tracing_kernel_dispatch_record_t, kernel => Detail::Kernel {
                        kernel_id: kernel.dispatch_info.kernel_id,
                        agent: kernel.dispatch_info.agent_id.handle,
                        queue: kernel.dispatch_info.queue_id.handle,
                        grid: sizes(kernel.dispatch_info.grid_size),
                        workgroup: sizes(kernel.dispatch_info.workgroup_size),
                    })
                }
                Kind::Copies => {
                    read!(rocprofiler_buffer_tracing_memory_copy_record_t, copy => Detail::Copy {
                        from_agent: copy.src_agent_id.handle,
                        to_agent: copy.dst_agent_id.handle,
                        bytes: copy.bytes,
                    })
                }
                Kind::Allocations => {
                    read!(rocprofiler_buffer_tracing_memory_allocation_record_t, memory => Detail::Allocation {
                        agent: memory.agent_id.handle,
                        address: memory.address.handle,
                        bytes: memory.allocation_size,
                    })
                }
                // The records of all other kinds begin with the fields of this one.
                _ => read!(rocprofiler_buffer_tracing_hsa_api_record_t, call => Detail::None),
            })
        }
    }
}
