//! Standby, and the captures that `rocprof-rs start` and `stop` make.

use super::*;
use crate::answers::answers_with;
use crate::launch::{launch, names_in};
use crate::on_each_rocm;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Requires a trace to have exactly those kernels of the log that began in a span of time.
#[track_caller]
pub fn assert_kernels_between(timeline: &Timeline, log: &[Truth], [start, stop]: [u64; 2]) {
    let is_inside =
        |work: &&Truth| work.is_programs_kernel() && (start..stop).contains(&work.start);
    let (mut ran, mut traced) =
        (Vec::from_iter(log.iter().filter(is_inside)), timeline.of_kind("kernel"));
    // Two ranks' kernels may begin at almost the same time.
    ran.sort_by_key(|work| (work.pid, work.start));
    traced.sort_by_key(|event| (event.pid, event.start()));
    assert!(!ran.is_empty() && timeline.dropped() == 0);
    assert_eq!(traced.len(), ran.len());
    for (traced, ran) in traced.iter().zip(ran) {
        assert_eq!(traced.name, ran.kernel.trim_end_matches(".kd"));
        assert_same_times(traced.times(), ran.times());
    }
}

fn a_capture_has_exactly_the_kernels_between_its_start_and_its_stop(rocm: u32) {
    let mut job = on_standby(service(rocm)).serve();
    job.ask("first 10; second 2; graph 1; copy");
    let mut spans = Vec::new();
    for requests in ["second 7; first 3; graph 2; copy", "first 5000"] {
        assert_contains(&job.tool("start trace"), "1 process answered");
        let start = now();
        job.ask(requests);
        spans.push([start, now()]);
        assert_contains(&job.tool("stop trace"), "1 process answered; the capture has");
        job.ask("first 4; graph 1");
    }
    let directories = captures(&job);
    let run = job.finish();
    assert_eq!((directories.len(), run.messages()), (2, vec![]));
    for (directory, span) in directories.iter().zip(spans) {
        assert_kernels_between(&Timeline::export(directory), &run.truth(), span);
        let answers = answers_with(directory, &[]);
        assert_eq!(answers["warnings"], serde_json::json!([]));
    }
    let first = Timeline::export(&directories[0]);
    assert_eq!((kernel_counts(&first), first.named("hipGraphLaunch").len()), ([3, 13], 2));
    assert_eq!(tool(&[&"runs", &run.path("trace")]).1.matches("hip_service").count(), 2);
    assert_eq!(kernel_counts(&run.timeline()), [5000, 0]);
}

fn a_busy_program_loses_no_kernel_inside_a_capture(rocm: u32) {
    let mut job = on_standby(service(rocm)).serve();
    job.ask("loop 0");
    let before_start = now();
    job.tool("start trace");
    let started = now();
    job.ask("sleep 100");
    let before_stop = now();
    job.tool("stop trace");
    let stopped = now();
    job.ask("halt");
    let (timeline, run) = (last_capture(&job), job.finish());
    let (kernels, log) = (timeline.of_kind("kernel"), run.truth());
    let [first, last] = [kernels[0], kernels[kernels.len() - 1]].map(Event::start);
    assert!(before_start < first && last < stopped);
    assert_kernels_between(&timeline, &log, [first - 1000, last + 1000]);
    // One kernel may have been launched before the start, or the last may still wait for the GPU.
    let is_missed = |it: &&Truth| {
        (started..first - 1000).contains(&it.start)
            || (last + 1000..before_stop).contains(&it.start)
    };
    assert!(log.iter().filter(is_missed).count() <= 1);
}

on_each_rocm!(
    a_capture_has_exactly_the_kernels_between_its_start_and_its_stop,
    a_busy_program_loses_no_kernel_inside_a_capture,
);

#[test]
fn a_capture_of_two_ranks_has_their_collectives_and_names_the_late_one() {
    let job = on_standby(rccl_ranks("processes steps=15 gate=5 slow=1 slow_ms=60")).spawn();
    wait_at_gate(&job, 5);
    assert_contains(&job.tool("start trace"), "2 processes answered");
    let start = now();
    open_gate(&job, 5);
    wait_at_gate(&job, 10);
    let span = [start, now()];
    assert_contains(&job.tool("stop trace"), "2 processes answered");
    [10, 15].into_iter().for_each(|step| open_gate(&job, step));
    let run = job.finish();
    assert_kernels_between(&run.timeline(), &run.truth(), span);
    assert_eq!(run.timeline().named("ncclAllReduce").len(), 10);
    assert_contains(&run.summary(), "Rank 1 is late");
}

#[test]
fn openmp_is_captured_in_the_middle_of_its_regions() {
    for program in ["omp_stencil", "omp_stencil_libgomp"] {
        let job = on_standby(Job::new(&format!("{program} 1000000000"))).spawn();
        let job = &job;
        wait_until(|| execute(&mut job.command("stop trace")).0.success());
        for number in 1..=3 {
            job.tool("start trace");
            wait_until(|| {
                captures(job).len() == number && !job.tool("top trace").contains("standby")
            });
            job.tool("stop trace");
            let timeline = last_capture(job);
            timeline.assert_nested();
            assert!(!timeline.of_operation("omp_parallel").is_empty() && timeline.dropped() == 0);
        }
    }
}

#[test]
fn mpi_ranks_that_are_captured_later_agree_on_their_collectives() {
    let job = on_standby(mpi_job(MpiAbi::OpenMpi, 2, "mpi_planted slow=1 gate=4")).spawn();
    for (step, command) in [(4, "start trace"), (8, "stop trace")] {
        wait_at_gate(&job, step);
        assert_contains(&job.tool(command), "2 processes answered");
        open_gate(&job, step);
    }
    let run = job.finish();
    let calls = run.timeline();
    let mut numbers =
        Vec::from_iter(calls.named("MPI_Allreduce").iter().map(|it| it.number("sequence")));
    numbers.sort();
    assert_eq!(numbers, [5, 5, 6, 6, 7, 7, 8, 8]);
    assert_contains(&run.summary(), "Rank 1 is late");
}

#[test]
fn standby_takes_no_thread_and_no_signal_and_stores_nothing() {
    let signals = |job: &Service| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", job.pid())).unwrap();
        let names = ["SigBlk", "SigIgn", "SigCgt", "TracerPid", "Threads"];
        Vec::from_iter(
            status
                .lines()
                .filter(|line| names.iter().any(|it| line.starts_with(it)))
                .map(String::from),
        )
    };
    let [mut untraced, mut job] = [service(6).untraced(), on_standby(service(6))].map(Job::serve);
    [&mut untraced, &mut job].into_iter().for_each(|job| job.ask("first 100; copy; mark idle"));
    assert_eq!(signals(&job), signals(&untraced));
    assert!(!job.path("trace").exists());

    job.tool("start trace");
    job.ask("first 1");
    assert!(!our_threads(job.pid()).is_empty());
    job.tool("stop trace");
    wait_until(|| our_threads(job.pid()).is_empty());
    job.ask("first 100");
    assert_eq!(signals(&job), signals(&untraced));
}

#[test]
fn a_process_that_uses_no_traced_runtime_has_nothing_of_ours() {
    let job = on_standby(Job::of(&["/bin/sh", "-c", "echo done; read -r _ || true"])).serve();
    let descriptors = entries(Path::new(&format!("/proc/{}/fd", job.pid())), "");
    assert!(descriptors.iter().all(|it| !format!("{:?}", it.read_link()).contains("rocprof")));
    assert_contains(&job.refusal("start trace"), "no process answered");
    assert_eq!(names_in(&job.finish(), "."), ["stderr", "stdout"]);
}

#[test]
fn each_capture_has_its_own_kinds_and_filters() {
    let mut job = on_standby(service(6)).serve();
    let mut capture = |flags: &str| {
        job.tool(format!("start trace {flags}").trim_end());
        job.ask("first 4; push chosen; second 3; pop; mark here");
        job.tool("stop trace");
        let timeline = last_capture(&job);
        let has = ["hip", "hsa", "marker"].map(|kind| !timeline.of_kind(kind).is_empty());
        (kernel_counts(&timeline), has)
    };
    assert_eq!(capture("--kernel-trace"), ([4, 3], [false; 3]));
    assert_eq!(capture("--trace hsa,marker"), ([0, 0], [false, true, true]));
    assert_eq!(capture("--trace kernel --kernel-include-regex second").0, [0, 3]);
    assert_eq!(capture("--kernel-exclude-regex second").0, [4, 0]);
    assert_eq!(capture("--kernel-iteration-range 2-3").0, [2, 2]);
    assert_eq!(capture("--range chosen").0, [0, 3]);
    assert_eq!(capture(""), ([4, 3], [true, false, true]));
}

#[test]
fn a_kind_that_the_job_was_not_prepared_for_is_refused() {
    let job = on_standby(service(6)).env("ROCPROF_TRACE", "kernel").serve();
    assert_contains(&job.refusal("start trace --trace hsa"), "not prepared for the kind hsa");
    assert_contains(&job.tool("stop trace"), "no capture was recording");
}

#[test]
fn children_that_start_later_join_the_capture() {
    let mut job = on_standby(service(6)).serve();
    job.ask("fork; shell $SERVICE 'second 1'");
    job.tool("start trace");
    job.ask("first 2; fork; shell $SERVICE 'second 5'");
    job.tool("stop trace");
    job.ask("fork; shell $SERVICE 'second 1'");
    let timeline = last_capture(&job);
    assert_eq!((kernel_counts(&timeline), timeline.named("forked").len()), ([2, 5], 1));
    assert_eq!(captures(&job).len(), 1);
}

#[test]
fn one_process_is_reached_by_its_pid() {
    let mut other = on_standby(service(6)).serve();
    let mut job =
        on_standby(service(6)).env("ROCPROF_OUTPUT_PATH", other.path("trace").display()).serve();
    assert_contains(&other.tool(&format!("start trace --pid {}", job.pid())), "1 process answered");
    job.ask("first 2");
    other.ask("second 2");
    assert_contains(&other.tool(&format!("stop --pid {}", job.pid())), "1 process answered");
    assert_eq!(kernel_counts(&last_capture(&other)), [2, 0]);
}

#[test]
fn a_capture_ends_by_itself_after_its_time() {
    let mut job = on_standby(service(6)).serve();
    job.ask("loop 1");
    job.tool("start trace --for 1s");
    wait_until(|| !captures(&job).is_empty());
    wait_until(|| our_threads(job.pid()).is_empty());
    job.ask("halt; second 1");
    assert!(matches!(kernel_counts(&last_capture(&job)), [(1..), 0]));
    assert_contains(&job.tool("stop trace"), "no capture was recording");
}

#[test]
fn hosts_that_are_given_one_time_start_together_and_make_one_run() {
    let rank = |rank: u32| {
        let variables = [
            ("SLURM_JOB_ID", 7),
            ("SLURM_STEP_ID", 0),
            ("SLURM_NTASKS", 2),
            ("SLURM_PROCID", rank),
        ];
        variables
            .into_iter()
            .fold(on_standby(service(6)), |job, (name, value)| job.env(name, value))
    };
    let first = rank(0).serve();
    let second = rank(1).env("ROCPROF_OUTPUT_PATH", first.path("trace").display()).serve();
    let mut jobs = [first, second];
    jobs.iter_mut().for_each(|job| job.ask("loop 1"));
    let (delay, before) = (Duration::from_secs(3), now());
    let at = (SystemTime::now() + delay).duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    // Each command stands for another host's.
    std::thread::scope(|scope| {
        for job in &jobs {
            scope.spawn(move || job.tool(&format!("start --pid {} --at @{at}", job.pid())));
        }
    });
    jobs.iter_mut().for_each(|job| job.ask("halt; first 1"));
    assert_contains(&jobs[0].tool("stop trace"), "2 processes answered");
    assert_eq!(jobs[0].tool("runs trace").lines().count(), 2);
    assert_eq!(captures(&jobs[0]).len(), 1);
    assert!(last_capture(&jobs[0]).of_kind("kernel")[0].start() > before + 2_990_000_000);
    assert_contains(&jobs[0].refusal(&format!("start trace --at @{at}")), " ago");
}

#[test]
fn a_job_that_is_not_on_standby_is_paused_and_resumed() {
    let mut job = service(6).serve();
    job.ask("first 3");
    assert_contains(&job.tool("stop trace"), "1 process answered; recording is paused");
    job.ask("second 5; shell $SERVICE 'second 5'");
    assert_contains(&job.refusal("start trace --trace hsa"), "is not on standby");
    assert_contains(&job.tool("start trace"), "1 process answered");
    job.ask("first 4");
    let run = job.finish();
    assert_eq!(kernel_counts(&run.timeline()), [7, 0]);
    assert_contains(&run.summary(), "not collected");
}

#[test]
fn the_programs_own_pause_holds_inside_a_capture() {
    let mut job = on_standby(service(6)).serve();
    job.ask("pause");
    job.tool("start trace");
    job.ask("second 2; resume; first 3; pause; second 1");
    job.tool("stop trace");
    job.ask("resume; second 1");
    assert_eq!(kernel_counts(&last_capture(&job)), [3, 0]);
}

#[test]
fn a_capture_that_is_open_at_the_end_or_at_a_kill_is_whole() {
    for is_killed in [false, true] {
        let mut job = on_standby(service(6)).serve();
        job.tool("start trace");
        job.ask("second 1");
        job.tool("stop trace");
        job.tool("start trace");
        job.ask("first 1");
        wait_until(|| captures(&job).len() == 2 && !entries(&captures(&job)[1], "").is_empty());
        job.ask("first 99; push open");
        if is_killed {
            job.signal(libc::SIGKILL);
        }
        assert_eq!(job.wait().success(), !is_killed);
        let timeline = last_capture(&job);
        assert_eq!((kernel_counts(&timeline), timeline.named("open").len()), ([100, 0], 1));
        assert_eq!(kernel_counts(&Timeline::export(&captures(&job)[0])), [0, 1]);
        assert_eq!(job.tool("summary trace").contains("died"), is_killed);
    }
}

#[test]
fn the_launcher_summarizes_and_exports_the_last_capture() {
    let mut job = launch("--standby -d out -f csv -- @6 @hip_service_6").serve();
    for requests in ["second 2", "first 3"] {
        job.tool("start out");
        job.ask(requests);
        assert_contains(&job.tool("stop out"), "run: rocprof-rs summary ");
    }
    assert_contains(&job.tool("summary out"), "hip_service.hip:");
    let run = job.finish();
    assert_contains(&run.stderr, "the last of 2 captures");
    assert!(run.stderr.contains("first()") && !run.stderr.contains("second()"), "{}", run.stderr);
    let mut find = std::process::Command::new("find");
    let table = output_of(find.arg(run.path("out")).args(["-name", "*kernel_trace.csv"]));
    assert_eq!(std::fs::read_to_string(table.trim()).unwrap().lines().count(), 4);

    let idle = launch("--standby -d out -- @6 @hip_service_6 copy").run();
    assert_eq!(idle.messages(), ["the program was on standby, and nothing was captured"]);
}
