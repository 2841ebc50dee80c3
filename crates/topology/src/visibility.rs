//! Which GPUs the environment shows to each runtime.

/// A GPU's place in a list of indices and `GPU-` IDs.
fn place_in(list: &str, index: usize, unique_id: u64) -> Option<usize> {
    list.split([',', ' ']).filter(|item| !item.is_empty()).position(|item| {
        match item.strip_prefix("GPU-") {
            Some(id) => u64::from_str_radix(id, 16) == Ok(unique_id),
            None => item.parse() == Ok(index),
        }
    })
}

/// A GPU's number in each runtime, if that shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visibility {
    pub in_hsa: Option<usize>,
    pub in_hip: Option<usize>,
}

impl Visibility {
    /// `index` is its place among the driver's GPUs. HIP counts among those that HSA shows.
    pub fn of(index: usize, unique_id: u64, variable: impl Fn(&str) -> Option<String>) -> Self {
        let place = |index, names: &[&str]| {
            let list = names.iter().find_map(|name| variable(name).filter(|list| !list.is_empty()));
            list.map_or(Some(index), |list| place_in(&list, index, unique_id))
        };
        let in_hsa = place(index, &["ROCR_VISIBLE_DEVICES"]);
        let of_hip = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
        Self { in_hsa, in_hip: in_hsa.and_then(|index| place(index, &of_hip)) }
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
        let places = |visibility: Visibility| (visibility.in_hsa, visibility.in_hip);
        assert_eq!(
            [0, 1, 2].map(|gpu| places(Visibility::of(gpu, 0xa0 + gpu as u64, variable))),
            [(None, None), (Some(1), Some(0)), (Some(0), None)]
        );
        assert_eq!(places(Visibility::of(5, 0, |_| None)), (Some(5), Some(5)));
    }
}
