//! Snapshots, by the command and by a slow step, and keeping the last of a job by time.

use super::*;
use crate::launch::launch;

#[test]
fn a_snapshot_has_the_recent_past_of_a_running_a_stopped_or_a_dead_job() {
    for mode in ["", "ROCPROF_KEEP_LAST=4M", "ROCPROF_TOTALS_ONLY=1"] {
        let mut job = mode
            .split_once('=')
            .into_iter()
            .fold(service(6), |job, (name, value)| job.env(name, value))
            .serve();
        job.ask("second 5; push serving; mark old; sleep 4000; first 7");
        let saved = |job: &Service, name: &str| {
            assert_contains(
                &job.tool(&format!("snapshot trace --last 3s -o {name}")),
                "of 1 process",
            );
            let timeline = Timeline::export(&job.path(name));
            assert!(
                timeline.only("serving").is_unfinished() && timeline.named("old").is_empty(),
                "{mode}"
            );
            let has_lines = job.tool(&format!("summary {name}")).contains("hip_service.hip:");
            assert!(has_lines || mode.contains("TOTALS"), "{mode}");
            kernel_counts(&timeline)
        };
        assert_eq!(saved(&job, "running"), [7, 0], "{mode}");
        assert!(!job.tool("summary running").contains("died"));
        job.signal(libc::SIGSTOP);
        assert_eq!(saved(&job, "stopped"), [7, 0], "{mode}");
        job.signal(libc::SIGKILL);
        job.wait();
        assert_eq!(saved(&job, "dead"), [7, 0], "{mode}");
        // A snapshot stands alone.
        job.tool("status trace");
        std::fs::remove_dir_all(job.path("trace")).unwrap();
        assert_eq!(kernel_counts(&Timeline::export(&job.path("running"))), [7, 0]);
    }
}

#[test]
fn a_snapshot_leaves_the_job_and_its_trace_as_they_were() {
    let mut job = service(6).serve();
    job.ask("loop 0");
    (0..5).for_each(|_| drop(job.tool("snapshot trace --last 100ms -o trace/saved")));
    assert_contains(&job.refusal("snapshot trace -o trace"), "has traces already");
    assert_contains(&job.refusal("snapshot absent -o other"), "absent");
    job.ask("halt");
    let run = job.finish();
    let ran = run.truth().iter().filter(|work| work.is_programs_kernel()).count();
    assert_eq!((kernel_counts(&run.timeline()), run.timeline().dropped()), ([ran, 0], 0));
}

#[test]
fn a_snapshot_of_a_hung_job_names_the_cause() {
    let command = format!("{} snapshot trace --last 200ms -o saved", executable().display());
    let run = rccl_ranks("processes missing=1").env("WHEN_STUCK", command).run();
    let [whole, saved] = ["trace", "saved"].map(|name| tool(&[&"status", &run.path(name)]).1);
    for status in [whole, saved] {
        assert_contains(&status, " entered all_reduce (collective 5 ");
        assert!(status.starts_with("cause: rank 1 ") && status.contains("checkpoint"), "{status}");
    }
}

#[test]
fn keeping_the_last_time_drops_what_is_older_and_says_so() {
    let mut job = launch("--keep-last 500ms -d trace -f none -- @6 @hip_service_6").serve();
    job.ask("second 5; loop 0; sleep 3000; halt; push last; first 3; pop");
    let run = job.finish();
    let timeline = run.timeline();
    assert_eq!(kernel_counts(&timeline)[1], 0);
    let (end, first) = (timeline.only("last").end(), timeline.of_kind("kernel")[0].start());
    assert!((450_000_000..2_900_000_000).contains(&(end - first)), "{}", end - first);
    assert_contains(&run.summary(), "earlier ones are gone");
}

#[test]
fn a_slow_step_gets_a_snapshot_a_bounded_number_of_times() {
    let job = launch("--totals-only --snapshot-on-slow-step 40 -d trace -- @6 @hip_service_6");
    let mut job = job.env("ROCPROF_SNAPSHOT_LIMIT", 2).serve();
    (0..3).for_each(|_| job.ask("steps 20 10; steps 1 1500"));
    let run = job.finish();
    let mut find = std::process::Command::new("find");
    let found = output_of(find.arg(run.path("trace")).args(["-name", "slow-step-*"]));
    let mut found = Vec::from_iter(found.lines().map(Path::new));
    found.sort();
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.file_name().unwrap())),
        ["slow-step-21", "slow-step-42"]
    );
    assert_contains(&run.stderr, "step 42 took 1.5");
    let timeline = Timeline::export(found[1]);
    assert!(timeline.only("step 42").duration() >= 1_500_000_000);
    assert_eq!([35, 21].map(|step| timeline.named(&format!("step {step}")).len()), [1, 0]);
}
