//! The tree of ranges.

use super::*;
use crate::on_each_rocm;
use std::collections::BTreeMap;

/// Holds a row of the tree. Its times are nanoseconds, to the three digits that are printed.
#[derive(Debug)]
struct Row {
    calls: u64,
    inclusive: f64,
    exclusive: f64,
    kernels: f64,
    copies: f64,
}

fn nanos(column: &str) -> f64 {
    let Some((number, unit)) = column.trim().split_once(' ') else { return 0.0 };
    let power = ["ns", "us", "ms", "s"].iter().position(|&known| known == unit).unwrap();
    number.parse::<f64>().unwrap() * 1000f64.powi(power as i32)
}

/// Parses the tree of ranges into its rows, by paths such as `step/solve`.
fn tree(summary: &str) -> BTreeMap<String, Row> {
    let mut path = Vec::new();
    let rows = section(summary, "ranges").into_iter().map(|(columns, name)| {
        path.truncate((name.len() - name.trim_start().len()) / 2);
        path.push(name.trim_start());
        let [inclusive, exclusive, kernels, copies] =
            [13, 24, 35, 46].map(|start| columns.get(start..start + 11).map_or(0.0, nanos));
        let calls = columns[..13].trim().replace(',', "").parse().unwrap();
        (path.join("/"), Row { calls, inclusive, exclusive, kernels, copies })
    });
    rows.collect()
}

#[track_caller]
fn assert_calls(tree: &BTreeMap<String, Row>, expected: &[(&str, u64)]) {
    assert_eq!(tree.iter().map(|(path, row)| (&**path, row.calls)).collect::<Vec<_>>(), expected);
}

#[track_caller]
fn assert_near(printed: f64, truth: u64) {
    assert!(truth > 0 && (printed / truth as f64 - 1.0).abs() < 0.006, "{printed} is not {truth}");
}

fn time_of<'a>(work: impl IntoIterator<Item = &'a Truth>) -> u64 {
    work.into_iter().map(|truth| truth.end - truth.start).sum()
}

on_each_rocm!(a_range_has_the_gpu_time_that_it_launched_though_that_ends_later);

fn a_range_has_the_gpu_time_that_it_launched_though_that_ends_later(rocm: u32) {
    let job = Job::new(&format!("hip_ranges_{rocm} held")).rocm(rocm);
    let run = job.env("SIMGPU_WORKGROUP_NS", 5_000_000).run();
    let (tree, truth, timeline) = (tree(&run.stderr), run.truth(), run.timeline());
    let ranges = [("setup", 1), ("setup/solve", 1), ("step", 5), ("step/solve", 10)];
    assert_calls(&tree, &[&[("(no range)", 0)], &ranges[..]].concat());
    let with_workgroups = |counts: &[u64]| {
        let ours = truth.iter().filter(|truth| truth.kernel.contains("mesh"));
        time_of(ours.filter(|truth| counts.contains(&(truth.grid[0] / 64))))
    };
    assert_near(tree["setup"].kernels, with_workgroups(&[2]));
    assert_near(tree["setup/solve"].kernels, with_workgroups(&[2]));
    assert_near(tree["step"].kernels, with_workgroups(&[3, 4]));
    assert_near(tree["step/solve"].kernels, with_workgroups(&[4]));
    assert_near(tree["setup"].copies, time_of(truth.iter().filter(|truth| truth.kind == "copy")));
    assert_eq!([tree["setup/solve"].copies, tree["step"].copies], [0.0; 2]);
    assert!(timeline.named("step")[4].end() < truth.last().unwrap().start);
}

#[test]
fn openmp_workers_ranges_and_kernels_are_under_the_range_of_their_region() {
    let run = Job::new("omp_worker_ranges").rocm(7).env("SIMGPU_KERNEL_NS", 500_000).run();
    let (tree, truth, timeline) = (tree(&run.stderr), run.truth(), run.timeline());
    assert_calls(&tree, &[("step", 4), ("step/tile", 12)]);
    let kernels = || truth.iter().filter(|truth| truth.is_programs_kernel());
    assert_near(tree["step"].kernels, time_of(kernels()));
    assert_near(tree["step/tile"].kernels, time_of(kernels().skip(1).step_by(2)));

    // The workers' ranges take nothing from the primary thread's time.
    let on_primary = |name| {
        let ranges = timeline.named(name).into_iter().filter(|range| range.tid == range.pid);
        ranges.map(Event::duration).sum::<u64>()
    };
    assert_near(tree["step"].exclusive, on_primary("step") - on_primary("tile"));
}

#[test]
fn each_path_has_its_calls_and_its_inclusive_and_exclusive_time() {
    let run = Job::new("roctx_tree shapes").run();
    let (tree, timeline) = (tree(&run.stderr), run.timeline());
    let solves = [("solve", 1), ("solve/solve", 1), ("solve/solve/solve", 1), ("solve/wait", 1)];
    assert_calls(&tree, &[&[("read", 3), ("read/wait", 3)], &solves[..]].concat());
    let [solves, waits] = ["solve", "wait"]
        .map(|name| timeline.named(name).into_iter().map(Event::duration).collect::<Vec<_>>());
    assert_near(tree["solve"].inclusive, solves[0]);
    assert_near(tree["solve"].exclusive, solves[0] - solves[1] - waits[0]);
    assert_near(tree["solve/solve/solve"].exclusive, solves[2]);
    assert_near(tree["read/wait"].inclusive, waits[1..].iter().sum());
    assert_eq!(counts(&run.stderr, "start/stop ranges"), [("crossing", 1)]);
}

#[test]
fn the_open_ranges_of_a_killed_run_keep_their_place() {
    let run = Job::new("roctx_tree killed").run_to_any_end();
    let (tree, step) = (tree(&run.summary()), "main (unfinished)/step (unfinished)");
    let (done, stuck) = (format!("{step}/done"), format!("{step}/stuck (unfinished)"));
    assert_calls(&tree, &[("main (unfinished)", 1), (step, 1), (&done, 1), (&stuck, 1)]);
    assert!(tree[step].inclusive >= tree[&done].inclusive, "{tree:?}");
    assert_contains(&run.summary(), "unfinished: 3 ranges");
}

#[test]
fn a_forked_child_goes_on_in_its_parents_range_without_its_parents_time() {
    let run = Job::new("roctx_tree fork").run();
    let (tree, timeline) = (tree(&run.summary()), run.timeline());
    assert_calls(&tree, &[("main", 2), ("main/before", 1), ("main/child", 1), ("main/parent", 1)]);
    let both: u64 = timeline.named("main").into_iter().map(Event::duration).sum();
    assert!(tree["main"].inclusive < (both - 45_000_000) as f64, "{tree:?}");
}

#[test]
fn sixteen_thousand_levels_make_short_lines() {
    let run = Job::new("roctx_tree deep").run();
    assert_contains(&run.stderr, "ranges (top 20 of 16001)");
    let summary = summary_with(&run, &["--top", "5000"]);
    let rows = section(&summary, "ranges");
    assert_eq!((rows.len(), rows[16_000].1.trim_start()), (16_001, "[16000] level"));
    assert!(rows.iter().all(|row| row.1.len() < 60));
}

#[test]
fn millions_of_ranges_take_no_more_memory_than_a_few() {
    let peak_kib = |steps: u64| {
        let run = Job::new(&format!("roctx_tree many {steps}")).run();
        let mut command = std::process::Command::new("/usr/bin/time");
        command.args(["-f", "%M"]).arg(executable()).arg("summary");
        let (_, summary, peak) = execute(command.arg(run.path("trace")));
        assert_calls(
            &tree(&summary),
            &[("main", 1), ("main/step", steps), ("main/step/step", steps)],
        );
        peak.trim().parse::<u64>().unwrap()
    };
    let (few, many) = (peak_kib(600_000), peak_kib(2_000_000));
    assert!(many < few + 2048, "{few} KiB, then {many}");
}
