//! The flight recorder, and the trace of only totals. `torture.rs` kills both.

use super::accounting::{ProgramCounts, Stored};
use super::torture::totals_in;
use crate::harness::*;

fn only_file_bytes(run: &Run) -> u64 {
    let [file] = &run.files("trace")[..] else { panic!("{:?}", run.files("trace")) };
    file.metadata().unwrap().len()
}

#[test]
fn a_flight_recorder_keeps_between_half_of_its_size_and_all_of_it() {
    let run = Job::new("roctx_loop 600000").env("ROCPROF_KEEP_LAST", "1M").run();
    let bytes = only_file_bytes(&run);
    assert!((512 << 10..1300 << 10).contains(&bytes), "{bytes}");
    // The name was stored once, in the first record of all.
    let kept = run.timeline().named("solver step").len();
    assert_contains(&run.summary(), &format!("; {} earlier ones are gone", 600_001 - kept));
    assert_eq!(totals_in(run.messages()[0]), Some([600_001, 0]));
    assert_contains(&run.stderr, "the trace keeps the last ");
}

#[test]
fn a_flight_recorder_keeps_the_names_of_old_ranges_among_endless_new_ones() {
    let run = Job::new("roctx_numbered 200000").env("ROCPROF_KEEP_LAST", "4M").run();
    let bytes = only_file_bytes(&run);
    assert!(bytes < 6 << 20, "{bytes}");
    let timeline = run.timeline();
    // One thread may have finished long before the other.
    assert!(!timeline.named("marking").is_empty());
    let is_named = |name: &str| name == "marking" || name.starts_with(['0', '1']);
    assert!(timeline.of_kind("marker").iter().all(|event| is_named(&event.name)));
}

#[test]
fn a_flight_recorder_keeps_the_names_of_kernels_and_agents() {
    let job = Job::new("hsa_dispatch_loop 100000").rocm(6).unset("SIMGPU_LOG");
    let run = job.env("ROCPROF_KEEP_LAST", "1M").run();
    let timeline = run.timeline();
    let kept = timeline.of_kind("kernel").len();
    assert!((1..90_000).contains(&kept) && timeline.named("scale").len() == kept, "{kept}");
    assert!(!timeline.named("agent").is_empty() && !timeline.named("kernel_symbol").is_empty());
}

#[test]
fn a_long_run_takes_no_more_memory_than_a_short_one() {
    for (name, value) in [("ROCPROF_KEEP_LAST", "1G"), ("ROCPROF_TOTALS_ONLY", "1")] {
        let peak_kib = |marks: &str| {
            let program = built("roctx_numbered");
            let job = Job::of(&["/usr/bin/time", "-f", "%M", program.to_str().unwrap(), marks]);
            // How much of the backlog is used depends on the scheduler.
            let job = job.env("ROCPROF_BACKLOG_SIZE", "1M");
            let run = job.env(name, value).env("ROCPROF_LOG", "off").run();
            run.stderr.trim().parse::<u64>().unwrap()
        };
        // Each of the further 400,000 names would take 150 bytes.
        let (short, long) = (peak_kib("50000"), peak_kib("250000"));
        assert!(long < short + (10 << 10), "{name}: {short} KiB, then {long}");
    }
}

#[test]
fn only_totals_give_the_summary_of_all_the_records() {
    let run = Job::new("roctx_loop 1000000").env("ROCPROF_TOTALS_ONLY", "on").run();
    assert!(only_file_bytes(&run) < 64 << 10);
    assert!(run.timeline().of_kind("marker").is_empty());
    let is_row =
        |line: &&str| line.trim().starts_with("1,000,001 ") && line.ends_with("solver step");
    let summary = run.summary();
    assert_contains(&summary, "kept only its totals");
    assert!(summary.lines().any(|line| is_row(&line)), "{summary}");
    assert!(run.stderr.lines().any(|line| is_row(&line)), "{}", run.stderr);

    let run = Job::new("torture_forks fork_without_exec 1").env("ROCPROF_TOTALS_ONLY", "1").run();
    let counts = ProgramCounts::read(&run.path("."));
    Stored::read(&run.path("."), &counts).unwrap().assert_balances(&counts);
}

#[test]
fn past_the_size_cap_a_trace_keeps_exact_totals_its_last_records_and_a_right_status() {
    let capped = |line| Job::new(line).env("ROCPROF_MAX_SIZE", "256K").run_to_any_end();
    let has_row = |summary: &str, count: &str, name: &str| {
        let is_row = |line: &str| line.trim().starts_with(count) && line.ends_with(name);
        assert!(summary.lines().any(is_row), "no {count}{name} in:\n{summary}");
    };

    let run = capped("roctx_past_the_cap 300000");
    assert!((60 << 10..=256 << 10).contains(&only_file_bytes(&run)));
    let timeline = run.timeline();
    assert_eq!(timeline.of_kind("marker").len() as u64 + timeline.dropped(), 300_004);
    assert!(timeline.named("warm-up").is_empty() && timeline.named("last words").len() == 1);
    for summary in [&run.summary(), &run.stderr] {
        has_row(summary, "300,000 ", "  step");
        has_row(summary, "1 ", "  warm-up");
        let [records, dropped] = totals_in(summary.lines().next().unwrap()).unwrap();
        assert_eq!([records + dropped, dropped], [300_004, timeline.dropped()]);
    }

    let run = capped("roctx_past_the_cap 300000 kill");
    let status = tool(&[&"status", &run.path("trace")]).1;
    assert_contains(&status, ": 300,002 finished");
    for line in ["range training\n", "range allreduce\n", "last finished: mark last words\n"] {
        assert_contains(&status, line);
    }
    has_row(&run.summary(), "300,000 ", "  step");
    // Reading has folded the live file, and removed the file that was being prepared.
    only_file_bytes(&run);
}
