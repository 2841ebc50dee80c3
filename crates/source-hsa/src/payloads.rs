//! The arguments of this source's records, in the structures of the plugin ABI.

use crate::interval::Interval;
use rocprof_record::{CopyArgs, KernelArgs, Op};
use rocprof_sdk_sys::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The driver's number for each agent, by its index. Records outlive their runtime.
static NODES: [AtomicU32; 256] = [const { AtomicU32::new(0) }; _];

pub(crate) fn remember_node(agent: u32, node: u32) {
    NODES[agent as usize % NODES.len()].store(node, Relaxed);
}

/// Returns the plugin ABI's ID for the agent of a node. The ID zero stands for no agent.
pub fn agent_id_of_node(node: u32) -> rocprofiler_agent_id_t {
    rocprofiler_agent_id_t { handle: u64::from(node) + 1 }
}

/// Returns the plugin ABI's ID for the agent with that index in a record.
pub fn agent_id(agent: u64) -> rocprofiler_agent_id_t {
    agent_id_of_node(NODES[usize::from(agent as u8)].load(Relaxed))
}

/// Returns the plugin ABI's ID for the agent in a record of scratch memory, where 0 means unknown.
pub fn scratch_agent_id(agent: u64) -> rocprofiler_agent_id_t {
    if agent == 0 { rocprofiler_agent_id_t { handle: 0 } } else { agent_id(agent) }
}

fn arg(args: &[u64], index: usize) -> u64 {
    args.get(index).copied().unwrap_or(0)
}

fn address(handle: u64) -> rocprofiler_address_t {
    rocprofiler_address_t { handle }
}

/// Returns the payload of a kernel, with its times in nanoseconds.
pub fn dispatch(
    args: &[u64],
    Interval { start, end }: Interval,
) -> rocprofiler_callback_tracing_kernel_dispatch_data_t {
    let kernel = KernelArgs::unpack(args);
    let [x, y, z] = [kernel.workgroup_x, kernel.workgroup_y, kernel.workgroup_z].map(u32::from);
    let dispatch_info = rocprofiler_kernel_dispatch_info_t {
        size: std::mem::offset_of!(rocprofiler_kernel_dispatch_info_t, reserved_padding) as u64,
        agent_id: agent_id(kernel.agent.into()),
        queue_id: rocprofiler_queue_id_t { handle: kernel.queue.into() },
        kernel_id: kernel.kernel_id.into(),
        dispatch_id: kernel.dispatch_id,
        private_segment_size: kernel.scratch_bytes,
        group_segment_size: kernel.lds_bytes,
        workgroup_size: rocprofiler_dim3_t { x, y, z },
        grid_size: rocprofiler_dim3_t { x: kernel.grid_x, y: kernel.grid_y, z: kernel.grid_z },
        reserved_padding: [0; _],
    };
    rocprofiler_callback_tracing_kernel_dispatch_data_t {
        size: size_of::<rocprofiler_callback_tracing_kernel_dispatch_data_t>() as u64,
        start_timestamp: start,
        end_timestamp: end,
        dispatch_info,
    }
}

/// Returns the payload of a copy, with its times in nanoseconds.
pub fn copy(
    args: &[u64],
    Interval { start, end }: Interval,
) -> rocprofiler_callback_tracing_memory_copy_data_t {
    let copy = CopyArgs::unpack(args);
    rocprofiler_callback_tracing_memory_copy_data_t {
        size: size_of::<rocprofiler_callback_tracing_memory_copy_data_t>() as u64,
        start_timestamp: start,
        end_timestamp: end,
        dst_agent_id: agent_id(copy.dst_agent.into()),
        src_agent_id: agent_id(copy.src_agent.into()),
        bytes: copy.bytes,
        dst_address: address(copy.dst),
        src_address: address(copy.src),
    }
}

/// Returns the payload of an allocation or a free. For a free, rocprofiler-sdk gives only the
/// address.
pub fn allocation(
    op: Op,
    args: &[u64],
    Interval { start, end }: Interval,
) -> rocprofiler_callback_tracing_memory_allocation_data_t {
    let is_free = matches!(op, Op::FREE | Op::VMEM_FREE);
    rocprofiler_callback_tracing_memory_allocation_data_t {
        size: size_of::<rocprofiler_callback_tracing_memory_allocation_data_t>() as u64,
        start_timestamp: start,
        end_timestamp: end,
        agent_id: if is_free {
            rocprofiler_agent_id_t { handle: 0 }
        } else {
            agent_id(arg(args, 0))
        },
        address: address(arg(args, 2)),
        allocation_size: if is_free { 0 } else { arg(args, 1) },
    }
}
