//! Finds out which of the processes' GPUs are the same device. Each process numbers only the GPUs
//! that it can see, so every rank may have a `GPU 0` of its own.

use super::{Demand, time_lost};
use crate::answers::{Gpu, GpuIdentity, ProcessInfo, sum};
use rocprof_trace::{Process, Texts};
use std::collections::BTreeMap;

/// A GPU is a rank's only if it runs at least one part in this many of that rank's kernel time.
/// Libraries run a few kernels on the first GPU as they start.
const LEAST_PART: u64 = 100;

/// Identifies a device on its host.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Device {
    /// The driver gives each partition of a GPU an ID of its own.
    Known { domain: u64, location: u64, gpu_id: u64, unique_id: u64 },
    /// The trace does not describe the device, so it is taken to be no other process's.
    Unknown { process: usize, agent: u64 },
}

impl Device {
    /// Parses the driver's properties, which have a name and a number on each line.
    fn parse(properties: &str) -> Option<Self> {
        let number = |name: &str| {
            let value_of = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
            properties.lines().find_map(value_of)
        };
        let [domain, gpu_id, unique_id] =
            ["domain", "gpu_id", "unique_id"].map(|it| number(it).unwrap_or(0));
        Some(Self::Known { domain, location: number("location_id")?, gpu_id, unique_id })
    }

    /// Returns the PCI address and the UUID, as `rocm-smi` and `rocminfo` print them.
    fn addresses(&self) -> [Option<String>; 2] {
        let &Self::Known { domain, location, unique_id, .. } = self else { return [None, None] };
        let (bus, device, function) = (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
        let uuid = (unique_id != 0).then(|| format!("GPU-{unique_id:016x}"));
        [Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")), uuid]
    }
}

/// Holds what one rank did on a device.
struct Use {
    lifetime: Demand,
    busy_ns: u64,
}

/// Returns the most that the busiest rank can have waited for the others, if any ran at once.
fn cost_of_sharing(uses: &BTreeMap<u32, Use>) -> Option<u64> {
    let lost = Some(time_lost(uses.values().map(|it| it.lifetime), 1)).filter(|&lost| lost > 0)?;
    let busy = || uses.values().map(|it| it.busy_ns);
    Some(lost.min(sum(busy()) - busy().max()?))
}

pub(super) fn describe(
    texts: &Texts,
    processes: &[&Process],
    infos: &[ProcessInfo],
    usage: &[Gpu],
) -> Vec<GpuIdentity> {
    let by_process: BTreeMap<usize, &[Gpu]> = usage
        .chunk_by(|one, next| one.process == next.process)
        .map(|it| (it[0].process, it))
        .collect();
    let mut devices = BTreeMap::<(&str, Device), (GpuIdentity, BTreeMap<u32, Use>)>::new();
    for (index, (Process { catalog, .. }, info)) in processes.iter().copied().zip(infos).enumerate()
    {
        let used = by_process.get(&index).copied().unwrap_or_default();
        let least_ns = sum(used.iter().map(|gpu| gpu.kernels_ns)) / LEAST_PART;
        for agent in catalog.agents.values().filter(|agent| agent.is_gpu) {
            let properties =
                catalog.agent_properties.get(&agent.index).and_then(|&id| texts.get(id));
            let unknown = Device::Unknown { process: index, agent: agent.index };
            let device = properties.and_then(Device::parse).unwrap_or(unknown);
            let name = catalog.agent_name(agent.index, texts);
            let (identity, uses) =
                devices.entry((&info.host, device)).or_insert_with_key(|(_, device)| {
                    let [product, architecture] = [agent.product, agent.name]
                        .map(|id| texts.get(id).unwrap_or_default().to_owned());
                    let ([pci, uuid], host, name) =
                        (device.addresses(), info.host.clone(), name.clone());
                    let (processes, ranks, shared_ns, uses) = Default::default();
                    (
                        GpuIdentity {
                            host,
                            name,
                            product,
                            architecture,
                            pci,
                            uuid,
                            processes,
                            ranks,
                            shared_ns,
                        },
                        uses,
                    )
                });
            let Some(gpu) = used.iter().find(|gpu| gpu.name == name) else { continue };
            if identity.processes.is_empty() {
                identity.name = name;
            }
            identity.processes.push(index);
            if let Some(rank) = info.rank.filter(|_| gpu.kernels_ns > least_ns) {
                let lifetime = Demand { start_ns: info.start_ns, end_ns: info.end_ns, amount: 1 };
                let known = uses.entry(rank).or_insert(Use { lifetime, busy_ns: 0 });
                known.lifetime.start_ns = known.lifetime.start_ns.min(info.start_ns);
                known.lifetime.end_ns = known.lifetime.end_ns.max(info.end_ns);
                known.busy_ns = known.busy_ns.saturating_add(gpu.busy_ns);
            }
        }
    }
    let complete = |(identity, uses): (GpuIdentity, BTreeMap<u32, Use>)| GpuIdentity {
        shared_ns: cost_of_sharing(&uses),
        ranks: uses.into_keys().collect(),
        ..identity
    };
    devices.into_values().map(complete).collect()
}
