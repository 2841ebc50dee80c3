//! Describes a process's CPUs and GPUs as rocprofv3 does.

use super::Host;
use crate::syntax::json::{Handle, handle};
use rocprof_sdk_sys::rocprofiler_agent_v0_t;
use rocprof_trace::{Catalog, Process, Texts};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The columns of `agent_info.csv` that JSON has too, in lower case.
pub(super) const NUMBERS: &str = "Cpu_Cores_Count,Simd_Count,Cpu_Core_Id_Base,Simd_Id_Base,\
    Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,Wave_Front_Size,Num_Xcc,Cu_Count,\
    Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,Cu_Per_Simd_Array,Simd_Per_Cu,\
    Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,Location_Id,Domain,\
    Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,Num_Sdma_Queues_Per_Engine,\
    Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,Sdma_Fw_Version,Fw_Version,\
    Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,Workgroup_Max_Size,Grid_Max_Size,\
    Local_Mem_Size,Hive_Id,Gpu_Id";

/// The numbers that JSON has as an object of their bit fields. The fields are listed from the low
/// bits up, each with its width unless that is 1.
const BIT_FIELDS: [(&str, &str); 3] = [
    ("sdma_fw_version", "uCodeSDMA:10 uCodeRes:10"),
    ("fw_version", "uCode:10 Major:6 Minor:8 Stepping:8"),
    (
        "capability",
        "HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit \
        QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits:4 DoorbellType:2 \
        AQLQueueDoubleMap DebugTrapSupported WaveLaunchTrapOverrideSupported \
        WaveLaunchModeSupported PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport \
        Mem_EDCSupport RASEventNotify ASICRevision:4 SRAM_EDCSupport SVMAPISupported \
        CoherentHostAccess DebugSupportedFirmware",
    ),
];
/// The lists that a trace does not have. AMD's reader needs each of them, and its count.
const EMPTY_LISTS: [&str; 3] = ["mem_banks", "caches", "io_links"];

/// The runtime has the same limits for every GPU.
const WORKGROUP_LIMIT: u64 = 1024;
const GRID_LIMITS: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];

pub(crate) struct Agent<'a> {
    /// Its index among the nodes that the process could see.
    pub(super) logical_node: u64,
    /// Its index among the CPUs, or among the GPUs.
    pub(crate) type_index: u64,
    pub(crate) is_gpu: bool,
    pub(super) name: &'a str,
    pub(super) product: &'a str,
    /// Its name in CSV files, such as `Agent 4`.
    pub(crate) label: String,
    compute_units: u64,
    /// The properties that the kernel driver lists. A trace of format version 1 has none.
    properties: BTreeMap<&'a str, &'a str>,
}

/// Holds a process's agents, by their index in the trace.
pub(crate) struct Agents<'a>(BTreeMap<u64, Agent<'a>>);

impl<'a> Agents<'a> {
    pub(crate) fn of(catalog: &Catalog, texts: &'a Texts) -> Self {
        let (text, mut agents) = (|id| texts.get(id).unwrap_or_default(), Self(BTreeMap::new()));
        for (&index, agent) in &catalog.agents {
            let properties = catalog.agent_properties.get(&index).map_or("", |&id| text(id));
            let texts = [text(agent.name), text(agent.product), properties];
            agents.add([index, agent.node, agent.compute_units], agent.is_gpu, texts);
        }
        agents
    }

    /// Takes the host's agents, if the process ran there and has events but no agents.
    pub(super) fn or_of_host(mut self, host: &'a Host, process: &Process) -> Self {
        if self.0.is_empty() && process.metadata.host == host.name && process.finished_events() > 0
        {
            for (index, agent) in (0..).zip(&host.agents) {
                let texts = [&*agent.name, &agent.product, &agent.properties];
                self.add([index, index, agent.compute_units], agent.is_gpu, texts);
            }
        }
        self
    }

    fn add(
        &mut self,
        [index, node, compute_units]: [u64; 3],
        is_gpu: bool,
        [name, product, properties]: [&'a str; 3],
    ) {
        let agent = Agent {
            logical_node: node,
            type_index: self.0.values().filter(|earlier| earlier.is_gpu == is_gpu).count() as u64,
            is_gpu,
            name,
            product,
            label: format!("Agent {node}"),
            compute_units,
            properties: properties.lines().filter_map(|line| line.split_once(' ')).collect(),
        };
        self.0.insert(index, agent);
    }

    pub(crate) fn number_by_type(&mut self) {
        for agent in self.0.values_mut() {
            agent.label = format!("{} {}", agent.type_name(), agent.type_index);
        }
    }

    pub(crate) fn get(&self, index: u64) -> Option<&Agent<'a>> {
        self.0.get(&index)
    }

    /// Returns what JSON records call the agent with this index, or the handle of no agent.
    pub(super) fn handle_of(&self, index: Option<u64>) -> Handle {
        handle(index.and_then(|index| self.get(index)).map_or(0, Agent::handle))
    }

    /// Returns the agents in the order of their nodes.
    pub(super) fn all(&self) -> Vec<&Agent<'a>> {
        let mut agents: Vec<&Agent> = self.0.values().collect();
        agents.sort_by_key(|agent| agent.logical_node);
        agents
    }
}

impl Agent<'_> {
    /// Returns the number by which JSON records refer to it. Zero is no agent.
    pub(super) fn handle(&self) -> u64 {
        self.logical_node.wrapping_add(1)
    }

    pub(super) fn node(&self) -> u64 {
        self.stored("node_id").unwrap_or(self.logical_node)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        if self.is_gpu { "GPU" } else { "CPU" }
    }

    pub(super) fn vendor(&self) -> &'static str {
        if self.is_gpu { "AMD" } else { "CPU" }
    }

    pub(super) fn model(&self) -> &str {
        self.properties.get("model_name").copied().unwrap_or_default()
    }

    /// Returns the greatest size of a workgroup, and that of a grid.
    pub(super) fn limits(&self) -> [[u64; 3]; 2] {
        if self.is_gpu { [[WORKGROUP_LIMIT; 3], GRID_LIMITS] } else { [[0; 3]; 2] }
    }

    fn stored(&self, name: &str) -> Option<u64> {
        self.properties.get(name)?.trim().parse().ok()
    }

    /// Returns one of [`NUMBERS`], named in lower case, or `None` if the trace lacks it.
    pub(crate) fn property(&self, name: &str) -> Option<u64> {
        const FIRMWARE_VERSION: u64 = 0x3ff;

        let stored = |name| self.stored(name).unwrap_or(0);
        let engines =
            stored("array_count").checked_div(stored("simd_arrays_per_engine")).unwrap_or(0);
        Some(match name {
            "cu_count" => self.compute_units,
            "workgroup_max_size" => WORKGROUP_LIMIT * u64::from(self.is_gpu),
            "grid_max_size" => u64::from(u32::MAX) * u64::from(self.is_gpu),
            _ if self.properties.is_empty() => return None,
            "num_xcc" => stored(name).max(1),
            "num_shader_banks" => engines,
            "cu_per_engine" => self.compute_units.checked_div(engines).unwrap_or(0),
            "max_waves_per_cu" => {
                stored("simd_per_cu").saturating_mul(stored("max_waves_per_simd"))
            }
            "fw_version" | "sdma_fw_version" => stored(name) & FIRMWARE_VERSION,
            _ => stored(name),
        })
    }

    /// Returns the agent with every key that AMD's reader of the database requires.
    pub(super) fn to_json(&self) -> Value {
        let uuid = u128::from(self.stored("unique_id").unwrap_or(0)).to_le_bytes();
        let uuid = uuid.iter().enumerate().map(|(index, &byte)| (format!("value{index}"), byte));
        let [workgroup, grid] = self.limits().map(Dim3::from);
        let mut object = json!({
            "size": size_of::<rocprofiler_agent_v0_t>(),
            "uuid": { "bytes": Value::from_iter(uuid) },
            "id": handle(self.handle()),
            "type": 1 + u64::from(self.is_gpu),
            "workgroup_max_dim": workgroup,
            "grid_max_dim": grid,
            "name": self.name,
            "vendor_name": self.vendor(),
            "product_name": self.product,
            "model_name": self.model(),
            "node_id": self.node(),
            "logical_node_id": self.logical_node,
            "logical_node_type_id": self.type_index,
            "gpu_index": if self.is_gpu { self.type_index as i64 } else { -1 },
        });
        for name in NUMBERS.split(',').map(str::to_lowercase) {
            let value = self.property(&name).unwrap_or(0);
            let fields = BIT_FIELDS.iter().find(|(number, _)| *number == name);
            object[name] = fields.map_or(value.into(), |(_, fields)| split_bits(value, fields));
        }
        for list in EMPTY_LISTS {
            object[list] = json!([]);
            object[format!("{list}_count")] = 0.into();
        }
        object
    }
}

fn split_bits(mut value: u64, fields: &str) -> Value {
    let take = |field: &str| {
        let (name, bits) = field.split_once(':').unwrap_or((field, "1"));
        let values = 1 << bits.parse::<u32>().expect("the table has numbers there");
        let part = value % values;
        value /= values;
        (name.to_owned(), part)
    };
    fields.split(' ').map(take).collect()
}

/// The size of a grid or a workgroup.
#[derive(Serialize)]
pub(super) struct Dim3 {
    x: u64,
    y: u64,
    z: u64,
}

impl From<[u64; 3]> for Dim3 {
    fn from([x, y, z]: [u64; 3]) -> Self {
        Self { x, y, z }
    }
}
