//! Describes this host's CPUs and GPUs, for a process that started no GPU runtime. The trace of such
//! a process has no agents, and rocprofv3's files always have them.

use rocprof_topology::Node;

/// Holds the agents of the host on which an export runs.
#[derive(Default)]
pub struct Host {
    pub(super) name: String,
    pub(super) agents: Vec<HostAgent>,
}

pub(super) struct HostAgent {
    pub(super) is_gpu: bool,
    pub(super) name: String,
    pub(super) product: String,
    pub(super) compute_units: u64,
    pub(super) properties: String,
}

impl Host {
    /// Reads the driver's description of this host, which has that name.
    pub fn read(name: String) -> Self {
        Self { name, agents: Node::all().map(|node| HostAgent::of(&node)).collect() }
    }
}

impl HostAgent {
    fn of(node: &Node) -> Self {
        let (is_gpu, property) = (node.is_gpu(), |name| node.properties.wide(name));
        let (name, product, compute_units) = if is_gpu {
            let units = property("simd_count") / property("simd_per_cu").max(1);
            (node.architecture(), node.gpu_product(), units)
        } else {
            (node.cpu_model().unwrap_or_default().0, None, property("cpu_cores_count"))
        };
        let product = product.unwrap_or_else(|| name.clone());
        Self { is_gpu, name, product, compute_units, properties: node.description() }
    }
}
