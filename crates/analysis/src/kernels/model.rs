//! Knows the sizes and the peak rates of a GPU, from its architecture and the driver's properties.

use rocprof_counter_values::roofline::Precision;
use rocprof_trace::{Catalog, Texts};

/// Describes one model of GPU. A property that the trace lacks is zero.
#[derive(Clone, PartialEq)]
pub(crate) struct GpuModel {
    /// The architecture, such as `gfx90a`.
    pub(crate) architecture: String,
    pub(crate) compute_units: u64,
    /// The bytes of LDS in each compute unit.
    pub(crate) lds_bytes: u64,
    pub(crate) megahertz: u64,
    pub(crate) memory_bits: u64,
    pub(crate) memory_megahertz: u64,
}

impl GpuModel {
    pub(crate) fn of(catalog: &Catalog, texts: &Texts, index: u64) -> Option<Self> {
        let agent = catalog.agents.get(&index)?;
        let lines = texts.get(*catalog.agent_properties.get(&index)?)?;
        let property = |name: &str| {
            let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            value.and_then(|value| value.parse::<u32>().ok()).map_or(0, u64::from)
        };
        Some(Self {
            architecture: texts.get(agent.name)?.to_owned(),
            compute_units: agent.compute_units.min(u32::MAX.into()),
            lds_bytes: 1024 * property("lds_size_in_kb"),
            megahertz: property("max_engine_clk_fcompute"),
            memory_bits: property("mem_width"),
            memory_megahertz: property("mem_clk_max"),
        })
    }

    /// Returns the bandwidth of the GPU's memory. It is known only for HBM.
    pub(crate) fn peak_bytes_per_second(&self) -> Option<f64> {
        let transfers_per_cycle = match &*self.architecture {
            "gfx900" | "gfx906" | "gfx908" | "gfx90a" => 2.0,
            "gfx940" | "gfx941" | "gfx942" | "gfx950" => 4.0,
            _ => return None,
        };
        let cycles = self.memory_megahertz as f64 * 1e6;
        Some(transfers_per_cycle * cycles * self.memory_bits as f64 / 8.0).filter(|&it| it > 0.0)
    }

    /// Returns the most operations a second, at the highest clock and with dense matrices.
    pub(crate) fn peak_flops(&self, precision: Precision) -> Option<f64> {
        // The operations of one compute unit in one cycle, in the order of `Precision::ALL`.
        let per_cycle: [u32; Precision::ALL.len()] = match &*self.architecture {
            "gfx90a" => [128, 128, 256, 256, 256, 1024, 1024, 0],
            "gfx940" | "gfx941" | "gfx942" => [128, 256, 256, 256, 256, 2048, 2048, 4096],
            "gfx950" => [128, 256, 256, 128, 256, 4096, 4096, 8192],
            _ => return None,
        };
        let per_cycle = per_cycle[Precision::ALL.iter().position(|&it| it == precision)?];
        let cycles = self.compute_units as f64 * self.megahertz as f64 * 1e6;
        Some(f64::from(per_cycle) * cycles).filter(|&it| it > 0.0)
    }
}

#[cfg(test)]
impl GpuModel {
    pub(crate) fn named(architecture: &str, compute_units: u64) -> Self {
        let (architecture, lds_bytes) = (architecture.to_owned(), 64 << 10);
        Self {
            architecture,
            compute_units,
            lds_bytes,
            megahertz: 0,
            memory_bits: 0,
            memory_megahertz: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peaks_are_those_of_the_data_sheets() {
        let sheet = |gpu: GpuModel| {
            let flops = |precision| (gpu.peak_flops(precision).unwrap() / 1e11).round() / 10.0;
            let gigabytes = (gpu.peak_bytes_per_second().unwrap() / 1e9).round();
            [gigabytes, flops(Precision::Vector("F64")), flops(Precision::Matrix("F16"))]
        };
        let model = |name, units, [megahertz, memory_bits, memory_megahertz]: [u64; 3]| GpuModel {
            megahertz,
            memory_bits,
            memory_megahertz,
            ..GpuModel::named(name, units)
        };
        assert_eq!(sheet(model("gfx90a", 104, [1700, 4096, 1600])), [1638.0, 22.6, 181.0]);
        assert_eq!(sheet(model("gfx942", 304, [2100, 8192, 1300])), [5325.0, 81.7, 1307.4]);
    }
}
