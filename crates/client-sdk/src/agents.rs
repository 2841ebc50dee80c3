//! Describes the machine's CPUs and GPUs to clients, from the kernel driver's topology.

use crate::status::{INVALID_ARGUMENT, Status, require, run_exported};
use rocprof_sdk_sys::*;
use rocprof_topology::{Node, Properties};
use std::ffi::{CString, c_char, c_void};
use std::sync::LazyLock;

const IN_HSA: u32 = 1;
/// The visibility bits of HIP, and of RCCL and rocDecode, which use HIP's devices.
const ABOVE_HSA: u32 = 0b1110;

struct Agents(Vec<rocprofiler_agent_v0_t>);

// SAFETY: the agents never change, and what they point at is never freed.
unsafe impl Sync for Agents {}
// SAFETY: as above.
unsafe impl Send for Agents {}

static AGENTS: LazyLock<Agents> = LazyLock::new(|| {
    let mut agents: Vec<rocprofiler_agent_v0_t> = Vec::new();
    for node in Node::all() {
        agents.push(describe(&node, &agents));
    }
    for (gpu, shown) in Node::gpus(|name| std::env::var_os(name)) {
        if let Some(agent) = agents.iter_mut().find(|agent| agent.node_id == gpu.number) {
            agent.runtime_visibility =
                shown.in_hsa.map_or(0, |_| IN_HSA) | shown.in_hip.map_or(0, |_| ABOVE_HSA);
        }
    }
    Agents(agents)
});

/// Returns an agent's index among the nodes that the runtime uses.
pub(crate) fn node_of(id: rocprofiler_agent_id_t) -> Option<u32> {
    Some(AGENTS.0.iter().position(|agent| agent.id.handle == id.handle)? as u32)
}

fn leak_string(text: impl Into<Vec<u8>>) -> *const c_char {
    CString::new(text).unwrap_or_default().into_raw()
}

fn leak_list<T>(items: impl Iterator<Item = T>) -> (*const T, u32) {
    let items = items.collect::<Vec<T>>().leak();
    (if items.is_empty() { std::ptr::null() } else { items.as_ptr() }, items.len() as u32)
}

/// Fills in the fields that the driver has under the same names.
macro_rules! copy_properties {
    ($properties:expr => $target:expr; $($field:ident)*) => {
        $($target.$field = $properties.wide(stringify!($field)) as _;)*
    };
}

/// Makes a closure that builds a structure from such fields.
macro_rules! from_properties {
    ($type:ty; $($field:ident)* $(; $typed:ident)?) => {
        |properties: Properties| {
            // SAFETY: it is plain data.
            let mut part: $type = unsafe { std::mem::zeroed() };
            copy_properties!(properties => part; $($field)*);
            $(part.$typed = properties.get("type");)?
            part
        }
    };
}

fn describe(node: &Node, earlier: &[rocprofiler_agent_v0_t]) -> rocprofiler_agent_v0_t {
    // SAFETY: it is plain data.
    let mut agent: rocprofiler_agent_v0_t = unsafe { std::mem::zeroed() };
    copy_properties!(node.properties => agent;
        cpu_cores_count simd_count cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb
        gds_size_in_kb num_gws wave_front_size num_xcc array_count simd_arrays_per_engine
        cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id
        location_id domain drm_render_minor num_sdma_engines num_sdma_xgmi_engines
        num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute
        sdma_fw_version fw_version capability local_mem_size hive_id);
    agent.size = size_of_val(&agent) as u64;
    agent.type_ = match (agent.cpu_cores_count, agent.simd_count) {
        (1.., _) => ROCPROFILER_AGENT_TYPE_CPU,
        (_, 1..) => ROCPROFILER_AGENT_TYPE_GPU,
        _ => ROCPROFILER_AGENT_TYPE_NONE,
    };
    // The runtime numbers the nodes that it can read, and records carry that number.
    agent.id = rocprof_source_hsa::payloads::agent_id_of_node(earlier.len() as u32);
    (agent.node_id, agent.logical_node_id) = (node.number, earlier.len() as i32);
    agent.logical_node_type_id =
        earlier.iter().filter(|other| other.type_ == agent.type_).count() as i32;
    agent.gpu_id = node.text("gpu_id").parse().unwrap_or(0);
    agent.num_xcc = agent.num_xcc.max(1);
    agent.model_name = leak_string(node.text("name"));

    (agent.mem_banks, agent.mem_banks_count) = leak_list(node.parts("mem_banks").map(
        from_properties!(rocprofiler_agent_mem_bank_t; heap_type flags width mem_clk_max size_in_bytes),
    ));
    (agent.caches, agent.caches_count) = leak_list(node.parts("caches").map(from_properties!(
        rocprofiler_agent_cache_t;
        processor_id_low size level cache_line_size cache_lines_per_tag association latency; type_
    )));
    (agent.io_links, agent.io_links_count) = leak_list(node.parts("io_links").map(from_properties!(
        rocprofiler_agent_io_link_t;
        version_major version_minor node_from node_to weight min_latency max_latency min_bandwidth
        max_bandwidth recommended_transfer_size flags; type_
    )));
    if agent.type_ == ROCPROFILER_AGENT_TYPE_GPU {
        describe_gpu(node, &mut agent);
    } else {
        let (model, family) = node.cpu_model().unwrap_or_default();
        (agent.name, agent.vendor_name, agent.family_id) =
            (leak_string(model), c"CPU".as_ptr(), family);
        (agent.product_name, agent.cu_count) = (agent.name, agent.cpu_cores_count);
        agent.runtime_visibility = IN_HSA | ABOVE_HSA;
    }
    agent
}

/// Returns the driver's `AMDGPU_FAMILY_*` for a target, such as 90010 for gfx90a.
fn gpu_family(target: u32) -> u32 {
    match target {
        90_002 | 90_009 | 90_012 => 142,
        90_000..100_000 => 141,
        100_303 => 144,
        100_305 => 146,
        100_306 => 149,
        100_000..110_000 => 143,
        110_003 => 148,
        110_000..110_100 => 145,
        110_500..110_600 => 150,
        120_000..120_100 => 152,
        _ => 0,
    }
}

fn describe_gpu(node: &Node, agent: &mut rocprofiler_agent_v0_t) {
    const FIRMWARE_VERSION: u32 = 0x3ff;

    let name = node.architecture();
    agent.product_name = leak_string(node.gpu_product().unwrap_or_else(|| name.clone()));
    (agent.name, agent.vendor_name) = (leak_string(name), c"AMD".as_ptr());
    agent.fw_version &= FIRMWARE_VERSION;
    agent.sdma_fw_version &= FIRMWARE_VERSION;

    agent.cu_count = agent.simd_count.checked_div(agent.simd_per_cu).unwrap_or(0);
    agent.max_waves_per_cu = agent.simd_per_cu * agent.max_waves_per_simd;
    agent.num_shader_banks =
        agent.array_count.checked_div(agent.simd_arrays_per_engine).unwrap_or(0);
    agent.cu_per_engine = agent.cu_count.checked_div(agent.num_shader_banks).unwrap_or(0);
    // The runtime has the same limits for every GPU.
    (agent.workgroup_max_size, agent.grid_max_size) = (1024, u32::MAX);
    agent.workgroup_max_dim = rocprofiler_dim3_t { x: 1024, y: 1024, z: 1024 };
    agent.grid_max_dim = rocprofiler_dim3_t { x: i32::MAX as u32, y: 65_535, z: 65_535 };

    agent.family_id = gpu_family(agent.gfx_target_version);
    let unique_id = node.properties.wide("unique_id");
    agent.uuid.bytes = u128::from(unique_id).to_le_bytes();
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprofiler_query_available_agents(
    version: rocprofiler_agent_version_t,
    callback: Option<extern "C-unwind" fn(u32, *mut *const c_void, usize, *mut c_void) -> Status>,
    agent_size: usize,
    data: *mut c_void,
) -> Status {
    let mut agents: Vec<*const c_void> = Vec::new();
    let status = run_exported(|| {
        require(
            version == ROCPROFILER_AGENT_INFO_VERSION_0 && callback.is_some(),
            INVALID_ARGUMENT,
        )?;
        require(
            agent_size <= size_of::<rocprofiler_agent_v0_t>(),
            ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI,
        )?;
        agents.extend(AGENTS.0.iter().map(|agent| std::ptr::from_ref(agent).cast()));
        Ok(())
    });
    // The callback runs outside the panic guard, because C++ clients throw from it and catch around
    // the query.
    let callback = callback.filter(|_| status == ROCPROFILER_STATUS_SUCCESS);
    callback.map_or(status, |callback| callback(version, agents.as_mut_ptr(), agents.len(), data))
}
