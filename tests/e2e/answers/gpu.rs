//! Kernels, copies, busy and idle time, gaps and launch latency.

use super::*;
use crate::on_each_rocm;
use std::cmp::Reverse;

/// How far our times can be from the simulator's.
const TOLERANCE: u64 = 1000;

/// Returns the intervals of work that is sorted by start time, merged where they touch.
fn union<'a>(work: impl IntoIterator<Item = &'a Truth>) -> Vec<[u64; 2]> {
    let mut merged: Vec<[u64; 2]> = Vec::new();
    for [start, end] in work.into_iter().map(Truth::times) {
        match merged.last_mut() {
            Some(last) if start <= last[1] => last[1] = last[1].max(end),
            _ => merged.push([start, end]),
        }
    }
    merged
}

fn length(intervals: &[[u64; 2]]) -> u64 {
    intervals.iter().map(|[start, end]| end - start).sum()
}

on_each_rocm!(the_gpus_figures_are_those_of_the_simulators_log);

fn the_gpus_figures_are_those_of_the_simulators_log(rocm: u32) {
    let run = Job::new("hsa_gaps").rocm(rocm).run();
    let (answers, mut truth) = (answers_with(&run.path("trace"), &["--top", "50"]), run.truth());
    truth.retain(|work| work.is_programs_kernel() || work.kind == "copy" && work.bytes == 2 << 20);
    let (kernels, copies): (Vec<_>, Vec<_>) =
        truth.iter().partition(|work| work.kind == "dispatch");
    let duration = |work: &&Truth| work.end - work.start;
    let scale = row(&answers["sections"]["kernels"], "scale");
    assert_times(scale, kernels.iter().map(duration).collect(), TOLERANCE);
    for (name, copy) in ["host_to_device", "device_to_host"].into_iter().zip(&copies) {
        let row = row(&answers["sections"]["copies"], name);
        let bandwidth = copy.bytes as f64 * 1e9 / duration(copy) as f64;
        assert_eq!(row["bytes"], copy.bytes);
        assert!((row["bytes_per_second"].as_f64().unwrap() / bandwidth - 1.0).abs() < 0.01);
    }

    let [gpu] = list(&answers["gpus"]) else { panic!("{answers:#}") };
    let (busy, tolerance) = (union(&truth), TOLERANCE * truth.len() as u64);
    let (kernels, copies) = (union(kernels), union(copies));
    let mut gaps: Vec<_> = busy.windows(2).map(|pair| pair[1][0] - pair[0][1]).collect();
    let shared = |one: &[u64; 2], other: &[u64; 2]| {
        one[1].min(other[1]).saturating_sub(one[0].max(other[0]))
    };
    let overlap = copies.iter().flat_map(|copy| kernels.iter().map(|kernel| shared(copy, kernel)));
    assert_within(tolerance, &gpu["busy_ns"], length(&busy));
    assert_within(tolerance, &gpu["idle_ns"], gaps.iter().sum());
    assert_within(tolerance, &gpu["kernels_ns"], length(&kernels));
    assert_within(2 * TOLERANCE, &gpu["copies_ns"], length(&copies));
    assert_within(2 * TOLERANCE, &gpu["overlap_ns"], overlap.sum());
    gaps.sort_by_key(|&gap| Reverse(gap));
    for (index, &gap) in gaps[..3].iter().enumerate() {
        assert_within(2 * TOLERANCE, &answers["gaps"][index]["length_ns"], gap);
    }
}

#[test]
fn a_gap_has_what_the_host_was_in_and_whether_work_was_waiting() {
    let run = Job::new("hsa_gaps").rocm(6).run();
    let (answers, timeline) = (answers_of(&run), run.timeline());
    let gap_in = |range: &str| {
        let is_in = |gap: &&Value| list(&gap["host"]).iter().any(|host| host["name"] == range);
        list(&answers["gaps"]).iter().find(is_in).unwrap_or_else(|| panic!("{:#}", answers["gaps"]))
    };
    let (loading, gated, range) =
        (gap_in("load input"), gap_in("hold the gate"), timeline.only("load input"));
    let time_in = |name: &str| {
        let host = list(&loading["host"]).iter().find(|host| host["name"] == name);
        host.map_or(0, |host| number(&host["time_ns"]))
    };
    let tolerance = range.duration() / 1000;
    assert_within(tolerance, &time_in("load input").into(), range.duration());
    // The range around it has only what is left.
    assert!(time_in("whole run") + range.duration() <= number(&loading["length_ns"]) + tolerance);
    assert!(list(&loading["host"]).is_sorted_by_key(|host| Reverse(number(&host["time_ns"]))));
    assert!(loading["before"] == "scale" && loading["thread"] == range.tid, "{loading:#}");
    assert!(number(&loading["starved_ns"]) >= range.duration());

    // The GPU is starved only until the gated kernel is launched, which is before the range.
    let kernels = timeline.of_kind("kernel");
    let [last, next] =
        [64, 128].map(|grid| kernels.iter().find(|it| it.number("grid_x") == grid).unwrap());
    assert_within(TOLERANCE, &gated["starved_ns"], next.launched().saturating_sub(last.end()));
    let with_work_waiting = number(&gated["length_ns"]) - number(&gated["starved_ns"]);
    assert!(with_work_waiting >= timeline.only("hold the gate").duration(), "{gated:#}");
    assert!(topics(&answers).contains(&"gpu_idle"));
    assert_within(tolerance, &budget::cause(&answers, "load input").into(), range.duration());
    assert_contains(&run.stderr, "  the host was in range load input\n");
}

#[test]
fn launch_latency_is_told_apart_from_the_wait_behind_earlier_work() {
    let run = Job::new("hsa_gaps").rocm(6).run();
    let (answers, timeline) = (answers_of(&run), run.timeline());
    let (kernels, copies) = (timeline.of_kind("kernel"), timeline.of_kind("copy"));
    let latency = |kernel: &&Event| kernel.start() - kernel.launched();
    assert_times(&answers["launch_latency"]["all"], kernels.iter().map(latency).collect(), 1);
    let had_nothing_ahead = |kernel: &&&Event| {
        let mut earlier =
            kernels.iter().chain(&copies).filter(|work| work.start() < kernel.start());
        earlier.all(|work| work.end() <= kernel.launched())
    };
    // Of two that start at the same moment, only one is the first.
    let mut starts: Vec<_> =
        kernels.iter().filter(had_nothing_ahead).map(|it| it.start()).collect();
    let most = starts.len() as u64;
    starts.sort_unstable();
    starts.dedup();
    let unhindered = number(&answers["launch_latency"]["on_idle_gpu"]["count"]);
    assert!((starts.len() as u64 - 1..=most).contains(&unhindered), "{unhindered} of {most}");
    assert!(unhindered >= 2 && unhindered < kernels.len() as u64);
}

#[test]
fn each_gpu_has_its_own_time() {
    let run = Job::new("hsa_dispatch 200 2 2").rocm(6).env("SIMGPU_DEVICES", 2).run();
    let (answers, truth) = (answers_with(&run.path("trace"), &["--kind", "kernel"]), run.truth());
    assert_eq!(list(&answers["gpus"]).len(), 2);
    for (device, gpu) in (0..).zip(list(&answers["gpus"])) {
        let busy =
            union(truth.iter().filter(|work| work.is_programs_kernel() && work.device == device));
        assert_eq!(gpu["name"], format!("GPU {device}"));
        assert_within(length(&busy) / 20, &gpu["busy_ns"], length(&busy));
    }
}

#[test]
fn calls_and_ranges_have_the_quantiles_of_their_records() {
    for (job, section, name) in [
        (
            Job::new("hsa_api_loop 20000").rocm(6).env("ROCPROF_TRACE", "hsa"),
            "hsa_calls",
            "hsa_signal_load_relaxed",
        ),
        (Job::new("roctx_loop 20000"), "ranges", "solver step"),
    ] {
        let run = job.run();
        let durations =
            run.timeline().named(name).iter().map(|event| event.duration()).collect::<Vec<_>>();
        // The export follows each change of the clock's rate, and the summary takes the mean.
        let tolerance = 2 + durations.iter().max().unwrap() / 1000;
        let (answers, median) =
            (answers_of(&run), *durations.clone().select_nth_unstable(10_000).1);
        assert_within(
            3 + median / 50,
            &row(&answers["sections"][section], name)["median_ns"],
            median,
        );
        assert_times(row(&answers["sections"][section], name), durations, tolerance);
    }
}

#[test]
fn work_that_the_runtimes_clock_puts_before_its_launch_is_counted() {
    let tools = format!("{} {}", built("libsaboteur.so").display(), library().display());
    let job = |sabotage| {
        Job::new("hsa_gaps").rocm(6).env("HSA_TOOLS_LIB", &tools).env("SABOTAGE", sabotage)
    };
    assert_eq!(list(&answers_of(&job("nothing").run())["warnings"]).len(), 0);
    let answers = answers_of(&job("clock").run());
    // One that was kept waiting for longer than the clock's error need not be moved.
    assert_contains(answers["warnings"][0].as_str().unwrap(), " were moved by up to ");
}
