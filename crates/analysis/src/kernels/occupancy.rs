//! Computes the share of a GPU's wave slots that one dispatch can fill.

use super::GpuModel;
use crate::answers::{KernelResources, Occupancy};

/// The SIMDs that can share a workgroup: those of a compute unit, or on RDNA of a pair of them.
const SIMDS: u64 = 4;
/// The scalar registers of a SIMD. On RDNA, every wave has its own.
const SCALAR_REGISTERS: u64 = 800;
/// The workgroups of several waves that one compute unit has barriers for.
const BARRIERS: u64 = 16;

/// Holds the sizes of one SIMD, for kernels with the architecture's default size of wave.
struct Simd {
    wave_size: u64,
    wave_slots: u64,
    vector_registers: u64,
    /// A wave gets its vector registers in multiples of this.
    granule: u64,
}

impl Simd {
    fn of(architecture: &str) -> Option<Self> {
        let [wave_size, wave_slots, vector_registers, granule] = match architecture {
            "gfx900" | "gfx906" | "gfx908" => [64, 10, 256, 4],
            "gfx90a" | "gfx940" | "gfx941" | "gfx942" | "gfx950" => [64, 8, 512, 8],
            "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" => [32, 16, 1536, 24],
            "gfx1102" | "gfx1103" | "gfx1150" | "gfx1152" => [32, 16, 1024, 16],
            name if name.starts_with("gfx103") => [32, 16, 1024, 16],
            name if name.starts_with("gfx101") => [32, 20, 1024, 8],
            _ => return None,
        };
        Some(Self { wave_size, wave_slots, vector_registers, granule })
    }
}

/// Returns `None` if the GPU's architecture or the kernel's registers are not known.
pub(super) fn of(kernel: &KernelResources, gpu: &GpuModel) -> Option<Occupancy> {
    let simd = Simd::of(&gpu.architecture)?;
    let is_rdna = simd.wave_size == 32;
    let units = if is_rdna { 2 } else { 1 };
    // On gfx908, the accumulation registers are a second file of the same size.
    let accumulation = if gpu.architecture == "gfx908" { 0 } else { kernel.agprs? };
    let vector = kernel.vgprs?.saturating_add(accumulation).div_ceil(simd.granule);
    let waves = product(kernel.workgroup).div_ceil(simd.wave_size).max(1);
    let groups_of = |waves_of_simd: u64| waves_of_simd * SIMDS / waves;
    let lds_granule = if gpu.architecture == "gfx950" { 1280 } else { 512 };
    let lds =
        (units * gpu.lds_bytes / lds_granule).checked_div(kernel.lds_bytes.div_ceil(lds_granule));
    let barriers = if waves > 1 { units * BARRIERS } else { u64::MAX };

    // Each is the number of workgroups that fit at once. Of equal limits, the first is named.
    let limits = [
        ("workgroup", Some(groups_of(simd.wave_slots).min(barriers))),
        ("VGPRs", (simd.vector_registers / simd.granule).checked_div(vector).map(groups_of)),
        ("SGPRs", SCALAR_REGISTERS.checked_div(kernel.sgprs?).filter(|_| !is_rdna).map(groups_of)),
        ("LDS", lds.filter(|_| gpu.lds_bytes > 0)),
    ];
    let known = limits.into_iter().filter_map(|(name, groups)| Some((name, groups?)));
    let (limit, groups) = known.min_by_key(|&(_, groups)| groups)?;
    let slots = (simd.wave_slots * SIMDS) as f64;
    let resources = (groups * waves) as f64 / slots;

    let in_grid =
        product([0, 1, 2].map(|axis| kernel.grid[axis].div_ceil(kernel.workgroup[axis].max(1))));
    let grid = in_grid as f64 * waves as f64 / (slots * (gpu.compute_units / units).max(1) as f64);
    let limited_by =
        if grid < resources { Some("grid") } else { (resources < 1.0).then_some(limit) };
    Some(Occupancy { share: resources.min(grid), share_with_any_grid: resources, limited_by })
}

fn product(sizes: [u64; 3]) -> u64 {
    sizes.into_iter().fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the occupancy of a large grid, in waves for each SIMD that has `slots`.
    fn waves(
        architecture: &str,
        slots: f64,
        [group, vgprs, agprs, sgprs, lds_bytes]: [u64; 5],
    ) -> (f64, Option<&'static str>) {
        let kernel = KernelResources {
            grid: [group << 20, 1, 1],
            workgroup: [group, 1, 1],
            vgprs: Some(vgprs),
            agprs: Some(agprs),
            sgprs: Some(sgprs),
            lds_bytes,
            ..KernelResources::default()
        };
        let occupancy = of(&kernel, &GpuModel::named(architecture, 100)).unwrap();
        (occupancy.share * slots, occupancy.limited_by)
    }

    #[test]
    fn the_scarcest_resource_sets_the_occupancy() {
        let cdna = |kernel| waves("gfx942", 8.0, kernel);
        assert_eq!(cdna([256, 64, 0, 96, 8192]), (8.0, None));
        assert_eq!(cdna([256, 68, 4, 96, 0]), (7.0, Some("VGPRs")));
        assert_eq!(cdna([256, 128, 128, 16, 0]), (2.0, Some("VGPRs")));
        assert_eq!(cdna([256, 8, 0, 112, 0]), (7.0, Some("SGPRs")));
        assert_eq!(cdna([256, 8, 0, 16, 16385]), (3.0, Some("LDS")));
        assert_eq!(cdna([768, 8, 0, 16, 0]), (6.0, Some("workgroup")));
        // Seven waves for each SIMD have room for only one workgroup of 16.
        assert_eq!(cdna([1024, 72, 0, 16, 0]), (4.0, Some("VGPRs")));
        assert_eq!(waves("gfx908", 10.0, [64, 64, 64, 16, 0]), (4.0, Some("VGPRs")));
        assert_eq!(waves("gfx1100", 16.0, [128, 96, 0, 128, 0]), (16.0, None));
        assert_eq!(waves("gfx1100", 16.0, [128, 104, 0, 128, 0]), (12.0, Some("VGPRs")));
    }
}
