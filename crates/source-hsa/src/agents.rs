//! The CPUs and GPUs, numbered in the runtime's order, and the memory that each owns.

use crate::calls::real;
use crate::lists::{collect, collected};
use crate::payloads;
use hsa_sys::*;
use rocprof_core::Thread;
use rocprof_record::definition;
use rocprof_topology::Node;
use rustc_hash::FxHashMap;
use std::ffi::CStr;

/// An agent's position in the runtime's list, by which records name it.
#[derive(Clone, Copy)]
pub(crate) struct AgentIndex(pub(crate) u32);

pub(crate) struct Agent {
    pub(crate) index: AgentIndex,
    pub(crate) handle: hsa_agent_t,
    pub(crate) is_gpu: bool,
    pub(crate) node: u32,
    compute_units: u32,
    pub(crate) name: [u8; 64],
    product: [u8; 64],
}

pub(crate) struct Agents {
    agents: Vec<Agent>,
    /// The agent that owns each memory pool or region, by its handle.
    owners: FxHashMap<u64, AgentIndex>,
    /// The driver's description of each node. The runtime numbers only the nodes that it can use.
    properties: Vec<String>,
}

impl Agent {
    fn query(index: usize, handle: hsa_agent_t) -> Self {
        let (mut device, mut node, mut compute_units) = (HSA_DEVICE_TYPE_CPU, 0u32, 0u32);
        let (mut name, mut product) = ([0u8; 64], [0u8; 64]);
        // SAFETY: each place has the size that the runtime documents for its attribute.
        unsafe {
            real::hsa_agent_get_info(handle, HSA_AGENT_INFO_DEVICE, (&raw mut device).cast());
            real::hsa_agent_get_info(handle, HSA_AGENT_INFO_NAME, name.as_mut_ptr().cast());
            real::hsa_agent_get_info(
                handle,
                HSA_AMD_AGENT_INFO_PRODUCT_NAME as _,
                product.as_mut_ptr().cast(),
            );
            real::hsa_agent_get_info(
                handle,
                HSA_AMD_AGENT_INFO_DRIVER_NODE_ID as _,
                (&raw mut node).cast(),
            );
            real::hsa_agent_get_info(
                handle,
                HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT as _,
                (&raw mut compute_units).cast(),
            );
        }
        payloads::remember_node(index as u32, node);
        let is_gpu = device == HSA_DEVICE_TYPE_GPU;
        Self { index: AgentIndex(index as u32), handle, is_gpu, node, compute_units, name, product }
    }
}

impl Agents {
    pub(crate) fn discover() -> Self {
        // SAFETY: the list has the callback's type.
        let handles = collected(|list| unsafe { real::hsa_iterate_agents(Some(collect), list) });
        let agents: Vec<Agent> = handles
            .into_iter()
            .enumerate()
            .map(|(index, handle)| Agent::query(index, handle))
            .collect();
        let mut owners = FxHashMap::default();
        for agent in &agents {
            let pools: Vec<hsa_amd_memory_pool_t> =
                // SAFETY: as above.
                collected(|list| unsafe { real::hsa_amd_agent_iterate_memory_pools(agent.handle, Some(collect), list) });
            let regions: Vec<hsa_region_t> =
                // SAFETY: as above.
                collected(|list| unsafe { real::hsa_agent_iterate_regions(agent.handle, Some(collect), list) });
            // A GPU lists the system's regions too, but the CPUs come first.
            for handle in pools
                .iter()
                .map(|pool| pool.handle)
                .chain(regions.iter().map(|region| region.handle))
            {
                owners.entry(handle).or_insert(agent.index);
            }
        }
        Self { agents, owners, properties: Node::all().map(|node| node.description()).collect() }
    }

    pub(crate) fn find(&self, handle: hsa_agent_t) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.handle.handle == handle.handle)
    }

    pub(crate) fn gpus(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.is_gpu)
    }

    pub(crate) fn host(&self) -> Option<&Agent> {
        self.agents.iter().find(|agent| !agent.is_gpu)
    }

    pub(crate) fn owner(&self, pool_or_region: u64) -> Option<AgentIndex> {
        self.owners.get(&pool_or_region).copied()
    }

    /// Writes a definition of each agent to the trace.
    pub(crate) fn describe(&self, thread: &mut Thread) {
        for agent in &self.agents {
            let [name, product] = [&agent.name, &agent.product].map(|text| {
                thread.symbol(CStr::from_bytes_until_nul(text).map_or(text, CStr::to_bytes))
            });
            thread.define(definition::Agent {
                index: agent.index.0.into(),
                handle: agent.handle.handle,
                is_gpu: agent.is_gpu,
                node: agent.node.into(),
                name,
                product,
                compute_units: agent.compute_units.into(),
            });
            if let Some(lines) = self.properties.get(agent.node as usize) {
                let lines = thread.symbol(lines.as_bytes());
                thread.define(definition::AgentProperties { index: agent.index.0.into(), lines });
            }
        }
    }
}
