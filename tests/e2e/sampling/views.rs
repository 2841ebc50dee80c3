//! The samples in the report and in the exports.

use super::*;
use crate::formats::readers::{Exported, text};

/// Each function of the program's threads, with its time in milliseconds, and whether it sleeps.
const WORK: [(&str, u64, bool); 3] =
    [("long_work", 300, false), ("short_work", 120, false), ("wait_for_input", 600, true)];

fn run() -> Run {
    sampled("@sampled threads").run_shared("sampled-threads")
}

#[test]
fn folded_stacks_have_the_running_and_the_blocked_time_of_each_path() {
    let exported = Exported::new(&run().path("trace"), "folded", &[]);
    let folded = exported.read("");
    assert!(!exported.stderr.contains("no stacks"), "{}", exported.stderr);
    for (function, milliseconds, is_asleep) in WORK {
        let root = if is_asleep { "CPU blocked;" } else { "CPU running;" };
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        let own = lines.filter(|(stack, _)| {
            stack.starts_with(root) && stack.contains(&format!(";run_worker;{function}"))
        });
        let nanos = own.map(|(_, nanos)| nanos.parse::<u64>().unwrap()).sum();
        if is_asleep {
            assert!(nanos >= milliseconds * MILLISECOND, "{folded}");
        } else {
            assert_near(nanos, milliseconds * MILLISECOND);
        }
    }
}

#[test]
fn perfetto_finds_each_threads_samples_and_states() {
    let trace = Exported::new(&run().path("trace"), "pftrace", &[]).perfetto();
    for ((function, milliseconds, _), thread) in WORK.into_iter().zip(["long", "short"]) {
        let is_wanted = |it: &&Value| it["thread"] == thread && it["function"] == function;
        let found = list(&trace["samples"]).iter().filter(is_wanted);
        assert!(found.clone().all(|sample| sample["caller"] == "run_worker"));
        assert_near(1000 * found.count() as u64 / RATE, milliseconds);
    }
    let time_in = |thread: &str, track: &str, state: &str| {
        let slices = list(&trace["slices"]).iter().filter(|slice| {
            slice["track"]["thread"] == thread
                && slice["track"]["name"] == track
                && text(&slice["name"]).ends_with(state)
        });
        slices.map(|slice| number(&slice["end"]) - number(&slice["start"])).sum::<u64>()
    };
    assert!(time_in("sleeper", "state", "blocked") >= 600 * MILLISECOND);
    assert!(time_in("sleeper", "blocked in", "wait_for_input") >= 600 * MILLISECOND);
    let times = ["running", "preempted"].map(|state| time_in("long", "state", state));
    assert!(!times.contains(&0) && times[0] + times[1] >= 360 * MILLISECOND, "{times:?}");
}

#[test]
fn the_report_has_a_flame_graph_of_running_time_and_one_of_blocked_time() {
    let (run, directory) = (run(), tempfile::tempdir().unwrap());
    let page = directory.path().join("report.html");
    let (status, _, stderr) = tool(&[&"report", &run.path("trace"), &"-o", &page]);
    assert!(status.success(), "{stderr}");
    let page = std::fs::read_to_string(page).unwrap();
    let thousandths = |graph: &str, name: &str| {
        let (_, rest) = page.split_once(&format!("<section id=\"{graph}\">")).unwrap();
        let boxes = rest.split_once("</section>").unwrap().0.split("--width:");
        let found = boxes.filter(|it| it.contains(&format!(">{name}</span>")));
        let width = |it: &str| it.split_once(';').unwrap().0.parse::<f64>().unwrap();
        (1000.0 * found.map(width).sum::<f64>()) as u64
    };
    assert_near(thousandths("running-stacks", "long_work"), 1000 * 300 / 420);
    assert_near(thousandths("running-stacks", "short_work"), 1000 * 120 / 420);
    assert_near(thousandths("running-stacks", "run_worker"), 1000);
    assert!(thousandths("blocked-stacks", "wait_for_input") > 0);
    assert_eq!(thousandths("blocked-stacks", "long_work"), 0);
}
