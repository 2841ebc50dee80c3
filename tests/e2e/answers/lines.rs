//! What the summary, `status`, the report and the exports make of launch stacks.

use super::report::seen_in;
use super::*;
use crate::formats::readers::{Exported, text};
use std::collections::BTreeMap;

/// How far the trace's time of one kernel may be from the simulator's.
const TOLERANCE: u64 = 1000;

fn run() -> Run {
    Job::new("hip_lines").rocm(6).run_shared("hip-lines")
}

/// Returns the number of the line that the program has printed under that name.
fn line(run: &Run, name: &str) -> u64 {
    let mut lines = run.stdout.lines().filter_map(|line| line.split_once(' '));
    lines.find(|line| line.0 == name).unwrap().1.parse().unwrap()
}

/// Returns the simulator's count and time of the kernels that have one of those numbers of workgroups.
fn truth(run: &Run, workgroups: &[u64]) -> (u64, u64) {
    let is_one = |it: &Truth| it.is_programs_kernel() && workgroups.contains(&(it.grid[0] / 64));
    let times = Vec::from_iter(run.truth().into_iter().filter(is_one).map(|it| it.end - it.start));
    (times.len() as u64, times.iter().sum())
}

#[test]
fn the_summary_gives_gpu_time_and_waits_by_the_line_of_the_users_own_code() {
    let run = run();
    let lines = &answers_of(&run)["source_lines"];
    assert_eq!(lines["gpu"]["of"], 2, "{lines:#}");
    let expected = [("sweep", "relax()", &[1, 3][..]), ("residual", "reduce()", &[2])];
    for (name, kernel, workgroups) in expected {
        let found = list(&lines["gpu"]["rows"]).iter().find(|row| row["line"] == line(&run, name));
        let (row, (count, nanos)) = (found.unwrap(), truth(&run, workgroups));
        assert!(text(&row["file"]).ends_with("tests/programs/hip_lines.hip"), "{row}");
        assert_eq!((text(&row["name"]), number(&row["count"])), (kernel, count));
        assert_within(count * TOLERANCE, &row["total_ns"], nanos);
    }
    let wait = row(&lines["calls"], "hipDeviceSynchronize");
    assert_within(
        TOLERANCE,
        &wait["total_ns"],
        run.timeline().only("hipDeviceSynchronize").duration(),
    );
    let summary = run.summary();
    assert_contains(&summary, &format!("hip_lines.hip:{} in sweep", line(&run, "sweep")));
    let wait = format!("hipDeviceSynchronize at hip_lines.hip:{} in main", line(&run, "wait"));
    assert_contains(&summary, &wait);
}

#[test]
fn a_trace_without_stacks_has_no_table_of_lines() {
    let run = Job::new("hip_lines").rocm(6).env("ROCPROF_STACKS", 0).run();
    assert!(answers_of(&run)["source_lines"].is_null());
    assert!(!run.summary().contains("by source line"));
}

#[test]
fn status_says_where_each_open_call_and_kernel_came_from() {
    let script = r#""$1" stuck &
        until "$0" status trace 2>/dev/null | grep -q 'ago  hipDeviceSynchronize'; do sleep 0.02; done
        kill -KILL $!; wait"#;
    let paths = [executable(), built("hip_lines")];
    let [command, program] = paths.each_ref().map(|path| path.to_str().unwrap());
    let run = Job::of(&["/bin/sh", "-c", script, command, program]).rocm(6).run();
    let wait = format!("hipDeviceSynchronize at hip_lines.hip:{} in main", line(&run, "wait"));
    assert_contains(&tool(&[&"status", &run.path("trace")]).1, &wait);
}

#[test]
fn folded_stacks_have_each_path_of_calls_with_its_gpu_time() {
    let run = run();
    let (status, folded, stderr) =
        tool(&[&"export", &run.path("trace"), &"-f", &"folded", &"-o", &"-"]);
    assert!(status.success(), "{stderr}");
    let mut found = BTreeMap::new();
    for (stack, nanos) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        let frames = stack.strip_prefix("GPU;").unwrap().split(';');
        let is_own = |frame: &&str| frame.contains("(hip_lines.hip:") && !frame.contains("stub");
        let own = frames.clone().filter(is_own).map(|it| it.rsplit(':').next().unwrap());
        let own = Vec::from_iter(own.map(|it| it.trim_end_matches(')').parse::<u64>().unwrap()));
        assert!(
            found
                .insert((own, frames.clone().next_back().unwrap()), nanos.parse::<u64>().unwrap())
                .is_none()
        );
    }
    let paths = [
        (&["loop", "step", "sweep"][..], "relax()", 1),
        (&["loop", "residual"], "reduce()", 2),
        (&["warm_up", "sweep"], "relax()", 3),
    ];
    assert_eq!(found.len(), paths.len(), "{folded}");
    for (names, kernel, workgroups) in paths {
        let lines = Vec::from_iter(names.iter().map(|name| line(&run, name)));
        let (count, nanos) = truth(&run, &[workgroups]);
        assert_within(count * TOLERANCE, &found[&(lines, kernel)].into(), nanos);
    }
}

#[test]
fn a_slice_in_perfetto_has_its_stack_and_its_own_line() {
    let run = run();
    let trace = Exported::new(&run.path("trace"), "pftrace", &[]).perfetto();
    let slices = list(&trace["slices"]);
    let kernels = Vec::from_iter(slices.iter().filter(|slice| slice["name"] == "reduce()"));
    assert_eq!(kernels.len(), 5);
    for kernel in kernels {
        assert_eq!(kernel["args"]["line"], line(&run, "residual"));
        assert!(text(&kernel["args"]["function"]).starts_with("step"), "{kernel}");
        let stack = list(&kernel["stack"]);
        let main = stack.iter().position(|frame| frame["function"] == "main").unwrap();
        let lines = [&stack[main], &stack[main + 1]].map(|frame| number(&frame["line"]));
        assert_eq!(lines, ["loop", "residual"].map(|name| line(&run, name)));
        assert!(text(&stack[main]["binary"]).ends_with("/hip_lines"));
    }
}

#[test]
fn the_flame_graph_is_drawn_to_scale_and_zooms() {
    let run = run();
    let main = |name| format!("main (hip_lines.hip:{})", line(&run, name));
    let seen = seen_in(&run.path("trace"), &["--box", &main("loop")]);
    let find = |graphs: &str, name: &str| {
        let boxes = list(&seen[graphs]["launch-stacks"]);
        boxes.iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("{name} in {boxes:?}"))
    };
    let assert_width = |found: &Value, part: &[u64], whole: &[u64]| {
        let share = truth(&run, part).1 as f64 / truth(&run, whole).1 as f64;
        assert!((found["width"].as_f64().unwrap() - share).abs() < 0.01, "{found} is not {share}");
    };
    assert_width(find("flames", &main("loop")), &[1, 2], &[1, 2, 3]);
    assert_width(find("flames", "reduce()"), &[2], &[1, 2, 3]);
    assert_width(find("zoomed_flames", "reduce()"), &[2], &[1, 2]);
    assert_width(find("zoomed_flames", &main("warm_up")), &[], &[1, 2]);
}
