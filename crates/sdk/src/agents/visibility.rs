//! Which GPUs the environment shows to each runtime.

const HSA: u32 = 1;
/// HIP, and RCCL and rocDecode, which go through it.
const ABOVE_HSA: u32 = 0b1110;
pub(super) const EVERYWHERE: u32 = HSA | ABOVE_HSA;

/// A GPU's place in a list of indices and `GPU-` IDs.
fn place_in(list: &str, index: usize, unique_id: u64) -> Option<usize> {
    list.split([',', ' ']).filter(|item| !item.is_empty()).position(|item| {
        match item.strip_prefix("GPU-") {
            Some(id) => u64::from_str_radix(id, 16) == Ok(unique_id),
            None => item.parse() == Ok(index),
        }
    })
}

/// A `rocprofiler_agent_runtime_visiblity_t`. HIP counts among the GPUs that HSA shows.
pub(super) fn of_gpu(
    index: usize,
    unique_id: u64,
    variable: impl Fn(&str) -> Option<String>,
) -> u32 {
    let list = |name| variable(name).filter(|list| !list.is_empty());
    let in_hsa =
        list("ROCR_VISIBLE_DEVICES").map_or(Some(index), |list| place_in(&list, index, unique_id));
    let Some(index) = in_hsa else { return 0 };
    let of_hip = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]
        .into_iter()
        .find_map(list);
    if of_hip.is_none_or(|list| place_in(&list, index, unique_id).is_some()) {
        EVERYWHERE
    } else {
        HSA
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hip_counts_among_the_gpus_that_hsa_shows() {
        let variable = |name: &str| match name {
            "ROCR_VISIBLE_DEVICES" => Some("2, GPU-a1".to_owned()),
            "CUDA_VISIBLE_DEVICES" => Some("1".to_owned()),
            _ => None,
        };
        assert_eq!(
            [0, 1, 2].map(|gpu| of_gpu(gpu, 0xa0 + gpu as u64, variable)),
            [0, EVERYWHERE, HSA]
        );
        assert_eq!(of_gpu(5, 0, |_| None), EVERYWHERE);
    }
}
