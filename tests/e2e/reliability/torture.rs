//! Runs each hazard again and again, from a seed. `scripts/torture` is the long form.

use super::accounting::{LiveFiles, ProgramCounts, Stored};
use crate::harness::*;
use rocprof_trace::Fate;
use std::panic::{AssertUnwindSafe, catch_unwind};

const ROCM_VERSIONS: u64 = 3;
const SHORT_RUNS: u64 = 10;
/// One run in so many prints its summary and exports at exit, and is read by the command too.
const THOROUGH: u64 = 20;

/// Names what must hold of a run, besides the program's output and status being those untraced.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    /// Every record is stored, once.
    Whole,
    /// As `Whole`, and the trace shows the death and what was open.
    Death,
    /// As `Whole`, and the plugin gets every record too.
    Delivery,
    /// As `Whole`, and the records that a blocked plugin misses are counted as dropped.
    Stall,
    /// As `Whole`, and the records that a plugin misses by exiting in its callback are counted.
    Cut,
    /// Every record is stored or counted, with no warning.
    Balance,
    /// As `Balance`, but with one warning that has this text.
    Warning(&'static str),
    /// Tracing stops, with one warning, and what came before opens.
    Panic,
    /// Only the output and status are checked. The program runs with a plugin, and no tracer.
    Unharmed,
}
use Expected::*;

#[derive(Clone, Copy)]
struct Case {
    /// A program of `tests/torture` and its scenario, or another test program. `#` is the ROCm version.
    line: &'static str,
    expected: Expected,
    /// A slow case runs this many times less often.
    slowness: u64,
    on_gpu: bool,
    is_preloaded: bool,
    variable: Option<(&'static str, &'static str)>,
}

const fn case(line: &'static str, expected: Expected) -> Case {
    Case { line, expected, slowness: 1, on_gpu: false, is_preloaded: true, variable: None }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

impl Case {
    const fn slow(self, slowness: u64) -> Self {
        Self { slowness, ..self }
    }

    const fn gpu(self) -> Self {
        Self { on_gpu: true, ..self }.slow(7)
    }

    /// Runs the case on a GPU so slow that kernels stay in flight.
    const fn slow_gpu(self) -> Self {
        self.gpu().with("SIMGPU_WORKGROUP_NS", "10000")
    }

    /// Leaves out the preload, for a program that opens the library itself.
    const fn late(self) -> Self {
        Self { is_preloaded: false, ..self }
    }

    const fn with(self, name: &'static str, value: &'static str) -> Self {
        Self { variable: Some((name, value)), ..self }
    }

    fn rocm(self, seed: u64) -> Option<u32> {
        self.on_gpu.then_some(5 + (seed % ROCM_VERSIONS) as u32)
    }

    fn job(self, seed: u64) -> Job {
        let version = self.rocm(seed).unwrap_or(0).to_string();
        let line = format!("{} {seed}", self.line.replace('#', &version));
        let script = repository().join("tests/torture/pool.py");
        let job = match line.strip_prefix("pool.py ").and_then(|rest| rest.split_once(' ')) {
            Some((method, seed)) => {
                Job::of(&["/usr/bin/python3", "-BS", script.to_str().unwrap(), method, seed])
                    .env("TORTURE_LIBRARY", built("libtorture.so").display())
            }
            None => Job::new(&line),
        };
        let job =
            if self.is_preloaded { job } else { job.untraced().env("ROCPROF_TRACE", "marker") };
        let job = job.env("ROCPROF_RING_SIZE", "64K");
        let job = (self.rocm(seed).into_iter())
            .fold(job, |job, version| job.rocm(version).env("ROCPROF_TRACE", "all"));
        self.variable.into_iter().fold(job, |job, (name, value)| job.env(name, value))
    }

    fn torture(self, name: &str) {
        // Each ROCm ends a program in its own way: HIP 6.3 crashes if a worker calls `exit`.
        let versions = if self.on_gpu { ROCM_VERSIONS } else { 1 };
        let runs = setting("TORTURE_RUNS", SHORT_RUNS).div_ceil(self.slowness).max(versions);
        let first = setting("TORTURE_SEED", 0);
        let untraced: Vec<Run> =
            (first..first + versions).map(|seed| self.run_untraced(seed)).collect();
        let has_failed = |&seed: &u64| {
            let untraced = &untraced[((seed - first) % versions) as usize];
            catch_unwind(AssertUnwindSafe(|| self.run(seed, untraced))).is_err()
        };
        let failed: Vec<u64> = (first..first + runs).filter(has_failed).collect();
        println!("{name}: {runs} runs, {} failed", failed.len());
        assert!(
            failed.is_empty(),
            "to repeat one: scripts/torture 1 SEED {name}, with a seed of {failed:?}"
        );
    }

    fn run_untraced(self, seed: u64) -> Run {
        let run = self.job(seed).untraced().env("ROCPROF_TRACE", "none").run_to_any_end();
        let has_failed_a_check = matches!(run.status.code(), Some(1 | 2 | 95..));
        assert!(!has_failed_a_check, "{}: {}", run.status, run.stderr);
        run
    }

    fn run(self, seed: u64, untraced: &Run) {
        let is_thorough = seed.is_multiple_of(THOROUGH);
        let job = match self.expected {
            // Where there is no trace, only the summary has the count. The export would suffer too.
            Warning(_) => self.job(seed),
            Unharmed => (self.job(seed).env("COUNT_DOMAINS", "ompt").env("COUNT_MODE", "buffer"))
                .env("ROCP_TOOL_LIBRARIES", built("libcount_client.so").display()),
            _ if is_thorough => self.job(seed).unset("ROCPROF_OUTPUT_FORMAT"),
            _ => self.job(seed).env("ROCPROF_LOG", "off"),
        };
        let run = job.run_to_any_end();
        let _live_files = LiveFiles(run.path("trace"));
        assert_eq!(
            (run.status, &run.stdout),
            (untraced.status, &untraced.stdout),
            "{}",
            run.stderr
        );
        if self.expected == Unharmed {
            return assert_contains(&run.stderr, r#""final":true"#);
        }
        let counts = ProgramCounts::read(&run.path("."));
        self.check_warnings(&run, &counts);

        let Some(stored) = Stored::read(&run.path("."), &counts) else {
            // It came before the first record.
            if self.expected == Panic {
                return;
            }
            let dropped =
                run.messages().into_iter().find_map(totals_in).map_or(0, |[_, dropped]| dropped);
            assert!(
                counts.produced().contains(&dropped) && counts.kernels.finished == 0,
                "{}",
                run.stderr
            );
            assert!(dropped == 0 || matches!(self.expected, Warning(_)), "{}", run.stderr);
            return;
        };
        if self.expected != Panic {
            stored.assert_balances(&counts);
        }
        match self.expected {
            Death if run.stderr.contains("cannot start a thread") => {}
            Whole | Death | Delivery | Stall | Cut => stored.assert_complete(&counts),
            Balance | Unharmed => {}
            Warning(_) | Panic => assert!(!stored.fates.contains(&Fate::Died), "it did not die"),
        }
        if self.expected == Death {
            check_death(&counts, &stored);
        }
        if is_thorough || self.expected == Panic {
            self.check_the_command(&run, &stored);
        }
    }

    fn check_warnings(self, run: &Run, counts: &ProgramCounts) {
        // An export repeats the count of dropped records that the summary has given.
        let dropped = run.messages().into_iter().find_map(totals_in).map_or(0, |[_, count]| count);
        let repeat = format!(" lacks {dropped} records;");
        let is_warning = |line: &&str| {
            totals_in(line).is_none() && !line.starts_with("wrote ") && !line.contains(&repeat)
        };
        let warnings: Vec<&str> = run.messages().into_iter().filter(is_warning).collect();
        let for_plugin = if self.on_gpu { counts.kernels.begun } else { *counts.produced().end() };
        let lost = for_plugin.saturating_sub(counts.delivered_to_plugin);
        let count = format!("{lost} records of the client");
        let causes = match self.expected {
            Warning(cause) => vec![cause],
            Panic => vec!["tracing stops, after a fault of ours"],
            Stall => vec!["callback does not return", &count],
            Cut if !warnings.is_empty() => vec!["records of the client"],
            // Linux refuses a new thread while another is in `exec`, however long that takes.
            Death if !warnings.is_empty() && self.line.ends_with("exec") => vec!["start a thread"],
            _ => vec![],
        };
        assert!(
            self.expected != Delivery || counts.delivered_to_plugin == for_plugin,
            "{lost} are lost"
        );
        assert_eq!(warnings.len(), causes.len(), "{}", run.stderr);
        warnings.iter().zip(causes).for_each(|(warning, cause)| assert_contains(warning, cause));
    }

    /// Requires the command to read the trace as it was left, and to find what `stored` has.
    fn check_the_command(self, run: &Run, stored: &Stored) {
        let (summary, timeline) = (run.summary(), run.timeline());
        let [records, dropped] = totals_in(summary.lines().next().unwrap()).unwrap();
        let is_folded = summary.contains("kept only its totals");
        assert_eq!(
            records,
            stored.records + if is_folded { stored.unkept } else { 0 },
            "{summary}"
        );
        assert_eq!([dropped, timeline.dropped()], [stored.dropped; 2]);
        let numbered = stored.numbers.iter().map(Vec::len).sum();
        assert!(timeline.of_kind("marker").len() >= numbered);
        if self.expected == Panic {
            assert!(
                summary.contains("stopped early") || summary.contains("could not close"),
                "{summary}"
            );
        }
        if self.expected == Death && stored.working > 0 {
            let how = if self.line.ends_with("by_exit") { "without calling exit" } else { "died" };
            assert_contains(&summary, how);
            assert_contains(&summary, "range working\n");
        }
        if self.expected == Death && stored.open_kernels > 0 {
            assert_contains(&summary, &format!("{} kernels in flight", stored.open_kernels));
        }
    }
}

/// Parses the first line of a summary into its numbers of stored and dropped records.
pub fn totals_in(line: &str) -> Option<[u64; 2]> {
    let (records, dropped) =
        line.rsplit_once(": ")?.1.strip_suffix(" dropped")?.split_once(", ")?;
    let number = |text: &str| text.split(' ').next()?.replace(',', "").parse().ok();
    Some([number(records)?, number(dropped)?])
}

fn check_death(counts: &ProgramCounts, stored: &Stored) {
    // What `exec` starts has ten records, and exits.
    let has_successor = stored.fates.contains(&Fate::Exited);
    let workers = &counts.workers[..counts.workers.len() - usize::from(has_successor)];
    let working =
        workers.iter().chain([&counts.kernels]).filter(|worker| worker.finished > 0).count();
    assert!(stored.working >= working as u64, "{} of {working} ranges are open", stored.working);
    let has_ended_abruptly =
        stored.fates.iter().any(|fate| matches!(fate, Fate::Died | Fate::Ended));
    assert!(working == 0 || has_ended_abruptly, "{:?}", stored.fates);
    assert!(counts.kernels.finished == 0 || stored.open_kernels >= 2);
}

macro_rules! cases {
    ($($name:ident: $case:expr;)*) => {$(
        #[test]
        fn $name() {
            $case.torture(stringify!($name));
        }
    )*};
}

cases! {
    exit_from_a_worker: case("torture_exits exit_from_a_worker", Whole);
    exit_from_a_signal_handler: case("torture_exits exit_from_a_handler", Whole);
    exit_from_a_plugins_call: case("torture_plugins exit_from_a_call", Whole);
    exit_from_a_plugins_delivery: case("torture_plugins exit_from_a_delivery", Cut);
    exit_from_an_openmp_worker: case("omp_exit_from_worker", Whole).slow(5);
    exit_from_a_vfork_child: case("torture_exits exit_from_a_vfork_child", Whole);
    exit_inside_malloc: case("torture_allocator exit_inside_malloc", Whole);
    threads_outlive_main: case("torture_exits detached_threads", Whole);
    threads_of_openmp_outlive_main: case("omp_detached_at_exit", Whole).slow(5);
    threads_of_openmp_wake_after_its_destructor: case("omp_frozen_at_exit", Whole).slow(20);
    threads_of_openmp_wake_under_a_plugin: case("omp_frozen_at_exit", Unharmed).slow(20);
    threads_outlive_pthread_exit: case("torture_exits main_leaves_first", Whole).slow(5);
    threads_are_many_and_short: case("torture_habits short_threads", Whole).slow(40);
    threads_have_small_stacks: case("torture_habits small_stacks", Whole);
    calls_from_static_destructors_and_atexit: case("torture_exits static_destructors", Whole);
    calls_from_tls_destructors: case("torture_exits tls_destructors", Whole);
    calls_from_signal_handlers: case("torture_exits signal_handlers", Balance);
    calls_from_handlers_that_interrupt_malloc: case("torture_exits ranges_in_handlers", Whole);
    fork_without_exec: case("torture_forks fork_without_exec", Whole);
    fork_with_exec: case("torture_forks fork_with_exec", Whole);
    fork_between_openmp_regions: case("omp_fork_child", Whole).slow(5);
    python_fork: case("pool.py fork", Whole).slow(10);
    python_spawn: case("pool.py spawn", Whole).slow(20);
    python_forkserver: case("pool.py forkserver", Whole).slow(20);
    dlclose_of_a_plugin: case("torture_habits closed_plugin", Whole);
    dlclose_of_openmp: case("torture_habits closed_openmp", Whole).slow(5);
    dlclose_of_hsa: case("torture_dlclose closed_hsa", Whole).gpu();
    dlclose_of_hip: case("torture_dlclose closed_hip", Whole).gpu().slow(100);
    gpu_repeated_init: case("torture_hsa repeated_init", Whole).gpu();
    gpu_destroyed_queue: case("torture_hsa destroyed_queue", Whole).slow_gpu();
    gpu_exit_in_flight: case("torture_hsa exit_in_flight", Whole).slow_gpu();
    gpu_endless_kernel: case("torture_hsa endless_kernel", Whole).slow_gpu();
    gpu_hip_exit_in_flight: case("torture_hip_# exit_in_flight", Whole).gpu().slow(100);
    gpu_hip_exit_from_a_worker: case("torture_hip_# exit_from_a_worker", Whole).gpu().slow(100);
    habit_of_closing_descriptors: case("torture_habits closed_descriptors", Whole);
    habit_of_changing_directory: case("torture_habits changed_directory", Whole);
    habit_of_an_own_allocator: case("torture_allocator own_allocator", Balance);
    habit_of_replacing_libcs_allocator: case("torture_allocator fork_while_allocating", Whole);
    habit_of_a_sanitizer: case("torture_sanitized tls_destructors", Whole).slow(10).with("ASAN_OPTIONS", "detect_leaks=0");
    plugin_is_slow: case("torture_plugins slow_plugin", Delivery);
    plugin_blocks_for_ever: case("torture_plugins blocked_plugin", Stall).slow(100);
    plugin_locks_in_its_thread_hook: case("torture_plugins locking_thread_hook", Delivery);
    plugin_pauses_from_a_signal_handler: case("torture_plugins pause_in_a_handler", Delivery);
    plugin_launches_kernels: case("torture_hsa launching_plugin", Delivery).gpu();

    late_among_threads: case("torture_late among_threads", Whole).late();
    late_among_loads: case("torture_late among_loads", Whole).late();
    late_in_an_openmp_team: case("torture_late in_an_openmp_team", Whole).late().slow(5);
    late_under_exit_handlers: case("torture_late under_exit_handlers", Whole).late();
    late_before_a_crash_at_exit: case("torture_late before_a_crash_at_exit", Whole).late();
    late_to_hsa: case("torture_late to_hsa", Whole).late().gpu().slow(1).with("ROCPROF_TRACE", "marker,hsa");
    late_to_hip: case("torture_late to_hip", Whole).late().gpu().slow(20).with("ROCPROF_TRACE", "marker");

    death_by_sigkill: case("torture_deaths by_sigkill", Death);
    death_by_sigterm: case("torture_deaths by_sigterm", Death);
    death_by_sigsegv: case("torture_deaths by_sigsegv", Death);
    death_by_abort: case("torture_deaths by_abort", Death);
    death_by_underscore_exit: case("torture_deaths by_exit", Death);
    death_by_exec: case("torture_deaths by_exec", Death);
    death_with_kernels_in_flight: case("torture_hsa killed_in_flight", Death).slow_gpu();
    death_of_a_flight_recorder: case("torture_deaths after_a_long_run", Death).slow(10).with("ROCPROF_KEEP_LAST", "1M");
    death_with_only_totals: case("torture_deaths after_a_long_run", Death).slow(10).with("ROCPROF_TOTALS_ONLY", "1");
    death_while_threads_pack: case("torture_deaths busy_by_sigkill", Death).slow(4);
    death_by_underscore_exit_while_threads_pack: case("torture_deaths busy_by_exit", Death).slow(4);
    death_of_a_flight_recorder_while_threads_pack: case("torture_deaths busy_by_sigkill", Death).slow(10).with("ROCPROF_KEEP_LAST", "1M");
    death_by_control_c: case("torture_forks control_c", Whole);

    fault_of_a_full_disk: case("torture_faults full_disk", Warning("No space left"));
    fault_of_a_read_only_directory: case("torture_faults read_only_directory", Warning("Read-only"));
    fault_of_a_vanished_directory: case("torture_faults vanished_directory", Warning("was deleted"));
    fault_of_a_file_size_limit: case("torture_faults file_size_limit", Warning("File too large"));
    fault_of_mmap: case("torture_faults failed_mmap", Warning("cannot get memory"));
    fault_of_shared_mmap: case("torture_faults failed_shared_mmap", Warning("no room for the live file"));
    fault_of_no_memory: case("torture_faults no_memory", Warning("cannot get memory"));
    fault_of_thread_creation: case("torture_faults failed_thread_creation", Warning("cannot start a thread"));
    fault_of_thread_creation_at_a_full_queue: case("torture_hsa gated_without_threads", Whole).gpu();
    fault_of_thread_creation_at_a_full_intercept_queue: case("torture_hsa gated_without_threads", Warning("cannot start a thread")).gpu().with("ROCPROF_INTERCEPT_QUEUES", "1");
    fault_of_a_barred_membarrier: case("torture_faults barred_membarrier", Whole);
    fault_of_a_full_ring: case("torture_plugins slow_plugin", Balance).with("ROCPROF_RING_POLICY", "drop");
    fault_of_our_own: case("torture_faults panic", Panic).slow(5);
}
