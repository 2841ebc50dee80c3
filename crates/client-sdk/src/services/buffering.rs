//! Buffer tracing: turns the core's records into the ABI's, on the drain thread.

use super::{correlation, runtimes};
use crate::buffers::Buffer;
use crate::contexts::{Context, Service};
use crate::kinds::{Kind, Operation, Producer};
use crate::status::{Status, run_exported};
use rocprof_core::{Route, Routed};
use rocprof_record::{GraphLaunchArgs, HipFunction, Op};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{Interval, payloads};

/// Makes one of the ABI's records, from its fields after the first three.
macro_rules! record {
    ($type:ident, $kind:expr, $operation:expr, { $($fields:tt)* }) => {
        $type { size: size_of::<$type>() as u64, kind: $kind, operation: $operation as _, $($fields)* }
    };
}

#[inline(always)]
fn ids(routed: &Routed) -> rocprofiler_correlation_id_t {
    correlation(routed.record.id().0, routed.client_data.external, routed.record.ancestor().0)
}

#[inline(always)]
fn ids_of_gpu_work(routed: &Routed) -> rocprofiler_async_correlation_id_t {
    rocprofiler_async_correlation_id_t {
        internal: routed.record.id().0,
        external: ids(routed).external,
    }
}

#[inline(always)]
fn thread(routed: &Routed) -> u64 {
    routed.record.tid().0.into()
}

/// Returns the encoder for a call without arguments. The ABI's records of all APIs have the layout
/// of HSA's.
fn call(
    kind: u32,
    operation: Operation,
) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_hsa_api_record_t {
    move |routed| {
        record!(rocprofiler_buffer_tracing_hsa_api_record_t, kind, operation, {
            correlation_id: ids(routed), start_timestamp: routed.start, end_timestamp: routed.end, thread_id: thread(routed),
        })
    }
}

fn hip_call(
    kind: u32,
    operation: Operation,
    function: HipFunction,
) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_hip_api_ext_record_t {
    move |routed| {
        let (args, retval) = rocprof_source_hip::recorded_call(function, routed.record.args());
        record!(rocprofiler_buffer_tracing_hip_api_ext_record_t, kind, operation, {
            correlation_id: ids(routed), start_timestamp: routed.start, end_timestamp: routed.end,
            thread_id: thread(routed), args, retval,
        })
    }
}

/// Returns the encoder for an OpenMP event. A target region, a data operation and a submission use
/// their correlation ID as their OMPT ID.
fn ompt(operation: Operation) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_ompt_record_t {
    move |routed| {
        let (id, arg) = (routed.record.id().0, |index| routed.record.arg(index));
        let reserved = match operation {
            ROCPROFILER_OMPT_ID_target_emi => [arg(0), 0, id, arg(1), 0],
            ROCPROFILER_OMPT_ID_target_data_op_emi => [id, arg(0), arg(1), arg(2), arg(3)],
            ROCPROFILER_OMPT_ID_target_submit_emi => [id, arg(0), 0, 0, 0],
            _ => [0; 5],
        };
        record!(rocprofiler_buffer_tracing_ompt_record_t, ROCPROFILER_BUFFER_TRACING_OMPT, operation, {
            correlation_id: ids(routed), start_timestamp: routed.start, end_timestamp: routed.end, thread_id: thread(routed),
            __bindgen_anon_1: rocprofiler_buffer_tracing_ompt_record_t__bindgen_ty_1 { reserved },
        })
    }
}

fn kernel(routed: &Routed) -> rocprofiler_buffer_tracing_kernel_dispatch_record_t {
    let (kind, operation) =
        (ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_COMPLETE);
    record!(rocprofiler_buffer_tracing_kernel_dispatch_record_t, kind, operation, {
        correlation_id: ids_of_gpu_work(routed), thread_id: thread(routed), start_timestamp: routed.start, end_timestamp: routed.end,
        dispatch_info: payloads::dispatch(routed.record.args(), Interval::default()).dispatch_info,
    })
}

fn copy(
    operation: Operation,
) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_memory_copy_record_t {
    move |routed| {
        let copy = payloads::copy(routed.record.args(), Interval::default());
        record!(rocprofiler_buffer_tracing_memory_copy_record_t, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY, operation, {
            correlation_id: ids_of_gpu_work(routed), thread_id: thread(routed), start_timestamp: routed.start, end_timestamp: routed.end,
            dst_agent_id: copy.dst_agent_id, src_agent_id: copy.src_agent_id, bytes: copy.bytes,
            dst_address: copy.dst_address, src_address: copy.src_address,
        })
    }
}

fn allocation(
    operation: Operation,
) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_memory_allocation_record_t {
    move |routed| {
        let memory =
            payloads::allocation(routed.record.op(), routed.record.args(), Interval::default());
        record!(rocprofiler_buffer_tracing_memory_allocation_record_t, ROCPROFILER_BUFFER_TRACING_MEMORY_ALLOCATION, operation, {
            correlation_id: ids(routed), thread_id: thread(routed), start_timestamp: routed.start, end_timestamp: routed.end,
            agent_id: memory.agent_id, address: memory.address, allocation_size: memory.allocation_size,
        })
    }
}

fn scratch(
    operation: Operation,
) -> impl Fn(&Routed) -> rocprofiler_buffer_tracing_scratch_memory_record_t {
    move |routed| {
        let [agent, queue, flags, bytes] = std::array::from_fn(|index| routed.record.arg(index));
        record!(rocprofiler_buffer_tracing_scratch_memory_record_t, ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY, operation, {
            correlation_id: ids(routed), thread_id: thread(routed), start_timestamp: routed.start, end_timestamp: routed.end,
            agent_id: payloads::scratch_agent_id(agent), queue_id: rocprofiler_queue_id_t { handle: queue },
            flags: flags as u32, allocation_size: bytes,
        })
    }
}

fn graph_launch(routed: &Routed) -> rocprofiler_buffer_tracing_hip_graph_record_t {
    let (kind, operation) =
        (ROCPROFILER_BUFFER_TRACING_HIP_GRAPH, ROCPROFILER_HIP_GRAPH_OPERATION_EXEC_LAUNCH);
    let GraphLaunchArgs { graph, kernels, .. } = GraphLaunchArgs::unpack(routed.record.args());
    let agent = routed.record.args().get(GraphLaunchArgs::arg_of("agent"));
    record!(rocprofiler_buffer_tracing_hip_graph_record_t, kind, operation, {
        correlation_id: ids(routed), thread_id: thread(routed), start_timestamp: routed.start, end_timestamp: routed.end,
        agent_id: agent.map_or(rocprofiler_agent_id_t { handle: 0 }, |&index| payloads::agent_id(index)),
        // A launch can use several queues, and the ABI leaves this at zero.
        queue_id: rocprofiler_queue_id_t { handle: 0 },
        graph_exec_id: rocprofiler_graph_exec_id_t { handle: graph.into() }, kernel_dispatch_count: kernels,
    })
}

fn retirement(routed: &Routed) -> rocprofiler_buffer_tracing_correlation_id_retirement_record_t {
    rocprofiler_buffer_tracing_correlation_id_retirement_record_t {
        size: size_of::<rocprofiler_buffer_tracing_correlation_id_retirement_record_t>() as u64,
        kind: ROCPROFILER_BUFFER_TRACING_CORRELATION_ID_RETIREMENT,
        timestamp: routed.end,
        internal_correlation_id: routed.record.id().0,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_buffer_tracing_service(
    context: rocprofiler_context_id_t,
    kind: rocprofiler_buffer_tracing_kind_t,
    operations: *const Operation,
    count: usize,
    buffer: rocprofiler_buffer_id_t,
) -> Status {
    run_exported(|| {
        let context = Context::to_configure(context)?;
        let kind = Kind::find(|kind| kind.buffer, kind)?;
        let buffer = Buffer::find(buffer)?;
        // SAFETY: the client passes that many.
        let operations = unsafe { kind.chosen(operations, count, context.client.known_ids()) }?;
        context.claim(Service::Buffering, kind.sdk.buffer)?;
        kind.warn_of_gaps();

        let (context, buffer, mut ops) =
            (context.core, buffer.core, kind.buffered_ops(&operations));
        match kind.producer {
            Producer::Runtimes => runtimes::subscribe_buffer(context, buffer, operations),
            Producer::HipWithArguments(_) => rocprof_source_hip::keep_arguments(context),
            // The ABI has the kind, and no record for it.
            Producer::HipStreams => ops.clear(),
            Producer::Retirement => ops.push((0, Op::RETIREMENT)),
            Producer::Kernels => {
                ops.retain(|op| op.0 == ROCPROFILER_KERNEL_DISPATCH_COMPLETE as Operation)
            }
            _ => {}
        }
        for &(operation, op) in &ops {
            let route = match kind.producer {
                // libomp reports the last ends of its workers only after every client has gone.
                Producer::Ompt => Route::new(context, buffer, ompt(operation)).ending_with_client(),
                Producer::HipWithArguments(table) => {
                    let function = table.functions()[operation as usize];
                    Route::new(context, buffer, hip_call(kind.sdk.buffer, operation, function))
                }
                Producer::Kernels => Route::new(context, buffer, kernel),
                Producer::Copies => Route::new(context, buffer, copy(operation)),
                Producer::Allocations => Route::new(context, buffer, allocation(operation)),
                Producer::HipGraphs => Route::new(context, buffer, graph_launch),
                Producer::Scratch => Route::new(context, buffer, scratch(operation)),
                Producer::Retirement => Route::new(context, buffer, retirement),
                _ => Route::new(context, buffer, call(kind.sdk.buffer, operation)),
            };
            route.add(op);
        }
        context.select(ops.iter().map(|op| op.1));
        Ok(())
    })
}
