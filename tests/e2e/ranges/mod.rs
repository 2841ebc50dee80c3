//! What belongs to a range, how long one lasts, and the ranges that are steps.

mod graphs;
mod killed;
mod names;
mod steps;
mod threads;

use crate::answers::answers_with;
use crate::formats::readers::{list, number};
use crate::harness::*;
use serde_json::Value;
use std::collections::BTreeMap;

fn framework(rocm: u32, mode: &str) -> Job {
    Job::new(&format!("hip_framework_{rocm} {mode}")).rocm(rocm)
}

/// Returns the rows of the tree of ranges, by paths such as `step/solve`.
fn tree_of(answers: &Value) -> BTreeMap<String, &Value> {
    let mut path = Vec::new();
    let rows = list(&answers["range_tree"]["rows"]).iter().map(|row| {
        path.truncate(number(&row["depth"]) as usize);
        path.push(row["name"].as_str().unwrap());
        (path.join("/"), row)
    });
    rows.collect()
}

/// Returns the number of workgroups and the range of each of the program's kernels, as they ran.
fn ranges_of_kernels(timeline: &Timeline) -> Vec<(u64, &str)> {
    let mut kernels = timeline.of_kind("kernel");
    kernels.retain(|kernel| !kernel.name.starts_with("__amd_rocclr"));
    let ranges = kernels.into_iter().map(|kernel| {
        let range = kernel.args.get("range").and_then(Value::as_str);
        (kernel.number("grid_x") / 64, range.unwrap_or_default())
    });
    ranges.collect()
}

/// Returns the simulator's log of the program's kernels.
fn launched(run: &Run) -> Vec<Truth> {
    let mut truth = run.truth();
    truth.retain(|truth| truth.kernel.starts_with("_Z"));
    truth
}

#[track_caller]
fn assert_gpu_time<'a>(found: &Value, work: impl IntoIterator<Item = &'a Truth>) {
    let times: Vec<u64> = work.into_iter().map(|truth| truth.end - truth.start).collect();
    let (total, tolerance) = (times.iter().sum::<u64>(), 2000 * times.len() as u64);
    assert!(total > 0 && number(found).abs_diff(total) <= tolerance, "{found} is not {total}");
}
