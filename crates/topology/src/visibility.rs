//! Works out which GPUs the environment's variables show to HSA and to HIP.
//!
//! Both runtimes take a list of indices and UUIDs, and ignore all of it from the first item that
//! names no GPU. A variable that is set and empty hides every GPU.

use std::ffi::OsStr;

/// HIP's variables, of which the first that is set counts.
const OF_HIP: [&str; 3] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/// Holds a GPU's number in each runtime that shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visibility {
    pub in_hsa: Option<usize>,
    pub in_hip: Option<usize>,
}

impl Visibility {
    /// Returns the visibility of each GPU, given their unique IDs in the driver's order.
    pub fn of_each<V: AsRef<OsStr>>(
        ids: &[u64],
        variable: impl Fn(&str) -> Option<V>,
    ) -> Vec<Self> {
        let list = |name| Some(variable(name)?.as_ref().to_string_lossy().into_owned());
        let in_hsa = match list("ROCR_VISIBLE_DEVICES") {
            Some(list) => chosen_for_hsa(&list, ids),
            None => (0..ids.len()).collect(),
        };
        // HIP counts among the GPUs that HSA shows.
        let ids_in_hsa: Vec<u64> = in_hsa.iter().map(|&gpu| ids[gpu]).collect();
        let in_hip = match OF_HIP.into_iter().find_map(list) {
            Some(list) => chosen_for_hip(&list, &ids_in_hsa),
            None => (0..in_hsa.len()).collect(),
        };
        let place = |list: &[usize], gpu| list.iter().position(|&listed| listed == gpu);
        let of = |gpu| {
            let in_hsa = place(&in_hsa, gpu);
            Self { in_hsa, in_hip: in_hsa.and_then(|gpu| place(&in_hip, gpu)) }
        };
        (0..ids.len()).map(of).collect()
    }
}

/// Returns the GPUs whose UUID has that prefix. A GPU whose ID is zero has no UUID.
fn with_prefix<'a>(prefix: &'a str, ids: &'a [u64]) -> impl Iterator<Item = usize> + 'a {
    (0..ids.len())
        .filter(move |&gpu| ids[gpu] != 0 && format!("{:016x}", ids[gpu]).starts_with(prefix))
}

/// Returns the GPUs that ROCr takes from a list. It ignores case and blanks, and stops at an
/// ambiguous prefix or at a GPU that is named twice.
fn chosen_for_hsa(list: &str, ids: &[u64]) -> Vec<usize> {
    let mut chosen = Vec::new();
    for item in list.to_lowercase().split(',').map(str::trim) {
        let named: Vec<usize> = match item.strip_prefix("gpu-") {
            Some(prefix) if !prefix.is_empty() => with_prefix(prefix, ids).collect(),
            _ => item.parse().into_iter().collect(),
        };
        match named[..] {
            [gpu] if gpu < ids.len() && !chosen.contains(&gpu) => chosen.push(gpu),
            _ => break,
        }
    }
    chosen
}

/// Returns the GPUs that HIP takes from a list. It reads an item exactly as it is written, takes
/// the first GPU that has a prefix, and skips a repeat.
fn chosen_for_hip(list: &str, ids: &[u64]) -> Vec<usize> {
    let named = |item: &str| match item.strip_prefix("GPU-") {
        Some(prefix) => with_prefix(prefix, ids).next(),
        None => (0..ids.len()).find(|gpu| gpu.to_string() == item),
    };
    let mut chosen = Vec::new();
    for gpu in list.split(',').map_while(named) {
        if !chosen.contains(&gpu) {
            chosen.push(gpu);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [u64; 3] = [0xa0 << 56, 0xa1 << 56, 0x0b << 56];

    #[test]
    fn hip_counts_among_the_gpus_that_hsa_shows() {
        let variable = |name: &str| match name {
            "ROCR_VISIBLE_DEVICES" => Some("2, GPU-a1"),
            "CUDA_VISIBLE_DEVICES" => Some("1"),
            _ => None,
        };
        let places =
            Visibility::of_each(&IDS, variable).into_iter().map(|it| (it.in_hsa, it.in_hip));
        assert_eq!(Vec::from_iter(places), [(None, None), (Some(1), Some(0)), (Some(0), None)]);
    }

    #[test]
    fn each_runtime_reads_its_list_in_its_own_way() {
        let cases: [(&str, &[usize], &[usize]); 8] = [
            ("", &[], &[]),
            ("2,0", &[2, 0], &[2, 0]),
            ("1,7,0", &[1], &[1]),
            ("1,1,0", &[1], &[1, 0]),
            ("1, 0", &[1, 0], &[1]),
            ("GPU-0b,GPU-a100000000000000", &[2, 1], &[2, 1]),
            ("gpu-A1", &[1], &[]),
            ("2,GPU-a", &[2], &[2, 0]),
        ];
        for (list, in_hsa, in_hip) in cases {
            assert_eq!(
                [chosen_for_hsa(list, &IDS), chosen_for_hip(list, &IDS)],
                [in_hsa, in_hip],
                "{list}"
            );
        }
    }
}
