//! Reads the simulated driver's log, which is the ground truth that traces are compared with.

use serde::Deserialize;
use std::path::Path;

const TOLERANCE_NANOS: u64 = 1000;

/// Holds one line of the log: a kernel, a copy or a fill. `tests/simgpu/README.md` has the fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Truth {
    pub kind: String,
    pub pid: u64,
    pub device: u64,
    pub queue: u64,
    pub kernel: String,
    pub grid: [u64; 3],
    pub workgroup: [u64; 3],
    pub private_segment: u64,
    pub group_segment: u64,
    pub bytes: u64,
    pub src_device: i64,
    pub dst_device: i64,
    pub waited: u64,
    pub start: u64,
    pub end: u64,
}

impl Truth {
    /// Returns whether this is a kernel but not ROCr's own, which run on queues that no tool sees.
    pub fn is_programs_kernel(&self) -> bool {
        self.kind == "dispatch" && !self.kernel.starts_with("<rocr")
    }

    /// Returns whether this is a kernel of RCCL's that has met its peers.
    pub fn is_collective(&self) -> bool {
        self.kind == "dispatch" && self.kernel.contains("ncclDevKernel")
    }

    pub fn times(&self) -> [u64; 2] {
        [self.start, self.end]
    }
}

pub fn read_log(path: &Path) -> Vec<Truth> {
    let text = std::fs::read_to_string(path).unwrap();
    let mut log: Vec<Truth> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    log.sort_by_key(|entry| entry.start);
    log
}

#[track_caller]
pub fn assert_same_times(found: [u64; 2], truth: [u64; 2]) {
    let is_close =
        found.iter().zip(truth).all(|(found, truth)| found.abs_diff(truth) <= TOLERANCE_NANOS);
    assert!(is_close, "{found:?} is not {truth:?}");
}

/// Returns the times in the lines `WHAT start N end N` that a program printed.
pub fn printed_times(output: &str, what: &str) -> Vec<[u64; 2]> {
    let times = |line: &str| {
        let (start, end) = line.strip_prefix(what)?.strip_prefix(" start ")?.split_once(" end ")?;
        Some([start, end].map(|time| time.parse().unwrap()))
    };
    output.lines().filter_map(times).collect()
}
