//! Batched copies, which `hipMemcpyBatchAsync` makes.
//!
//! Each operation of a batch has a signal, and may be a list, a broadcast or a swap. Every copy
//! gets a record, and those of one operation share its times.

use super::submission::Submission;
use super::{Transfer, are_wanted};
use crate::calls::real;
use crate::launch_site::LaunchSite;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_os::transparently;

type Operation = hsa_amd_memory_copy_op_t;

/// # Safety
/// The operation is one of the program's, whose lists have as many entries as it says.
unsafe fn transfers(runtime: &'static Runtime, it: &Operation) -> impl Iterator<Item = Transfer> {
    let (kind, entries) = (u32::from(it.type_), usize::from(it.num_entries));
    let (source, agents, target, size) =
        (it.__bindgen_anon_1, it.__bindgen_anon_2, it.__bindgen_anon_3, it.__bindgen_anon_4);
    let copies = move |index: usize| {
        // SAFETY: the caller's promise. The number of entries says which member of a union is set.
        let (from, to_agent, to, bytes) = unsafe {
            if entries == 0 {
                (source.src, agents.dst_agent, target.dst, size.size)
            } else if agents.dst_agent_list.is_null() || target.dst_list.is_null() {
                return None;
            } else if kind == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST {
                (
                    source.src,
                    *agents.dst_agent_list.add(index),
                    *target.dst_list.add(index),
                    size.size,
                )
            } else if source.src_list.is_null() || size.size_list.is_null() {
                return None;
            } else {
                let (from, bytes) = (*source.src_list.add(index), *size.size_list.add(index));
                (from, *agents.dst_agent_list.add(index), *target.dst_list.add(index), bytes)
            }
        };
        let (from, to) = ((it.src_agent, from.addr()), (to_agent, to.addr()));
        let back_bytes = if entries == 0 { it.dst_size } else { bytes };
        let back = (kind == HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP)
            .then(|| Transfer::new(runtime, to, from, back_bytes));
        Some([Transfer::new(runtime, from, to, bytes), back.flatten()])
    };
    (0..entries.max(1)).filter_map(copies).flatten().flatten().filter(|transfer| transfer.bytes > 0)
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_memory_async_batch_copy(
    operations: *const Operation,
    count: u32,
    wait_count: u32,
    waits: *const hsa_signal_t,
) -> hsa_status_t {
    let prepare = |runtime: &'static Runtime| {
        let is_known = |index| {
            // SAFETY: the program passes that many. The version comes first in any layout.
            u32::from(unsafe { (*operations.add(index)).version }) == HSA_AMD_MEMORY_COPY_OP_VERSION
        };
        if !(0..count as usize).all(is_known) {
            runtime.report_gap(
                "batched copies of a version that is newer than this release are not traced",
            );
            return None;
        }
        // SAFETY: as above.
        let mut own = unsafe { std::slice::from_raw_parts(operations, count as usize) }.to_vec();
        let mut submissions = Vec::new();
        for operation in &mut own {
            // SAFETY: it is a copy of the program's.
            let copies = are_wanted()
                .then(|| unsafe { transfers(runtime, operation) })
                .into_iter()
                .flatten();
            if let Some(submission) =
                Submission::prepare(runtime, operation.completion_signal, copies)
            {
                operation.completion_signal = submission.signal();
                submissions.push(submission);
            }
        }
        Some((own, submissions))
    };
    let runtime = Runtime::current().filter(|_| !operations.is_null() && count > 0);
    let prepared = runtime.and_then(|runtime| transparently(|| prepare(runtime))?);
    let passed = prepared.as_ref().map_or(operations, |(own, _)| own.as_ptr());
    // SAFETY: the program's own call, passed on, perhaps with other signals.
    let status = unsafe { real::hsa_amd_memory_async_batch_copy(passed, count, wait_count, waits) };
    LaunchSite::count_copy(status);
    if let Some((_, submissions)) = prepared {
        let end = if status == HSA_STATUS_SUCCESS {
            Submission::accepted
        } else {
            Submission::perhaps_refused
        };
        transparently(|| submissions.into_iter().for_each(end));
    }
    status
}
