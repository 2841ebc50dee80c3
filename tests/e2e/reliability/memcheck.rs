//! Valgrind's memcheck: on a few programs that between them use each source, the plugins and each
//! ending, and from `scripts/torture` on every program of the tests.

use crate::harness::*;
use std::panic::catch_unwind;
use std::path::Path;
use std::time::Duration;

/// HIP compiles its own kernels as it makes its first stream, which takes minutes here.
const TIME_LIMIT: Duration = Duration::from_secs(900);

const FOLDERS: [&str; 7] =
    ["annotations", "clients", "programs", "stacks", "torture", "workloads", "workloads/hostile"];

/// Lists the command lines to check. A program that is not here runs once, with no argument. `a|b`
/// makes a run for each, `@` is the directory of the built programs, and variables come first.
const LINES: &[&str] = &[
    "by_handle libroctx64.so.4",
    "by_name librocprofiler-sdk.so.1",
    "LD_PRELOAD= ROCPROF_TRACE= client_buffers",
    "client_discovery force mark null",
    "client_ending finalize|exit main|call|delivery",
    "client_late_to_hip libamdhip64.so.6",
    "client_many_contexts exit",
    "drain_rate 20000",
    "fork_child quiet|busy",
    "hip_habits_6 calls @kernels.hsaco",
    "hip_habits_6 graphs 3 5",
    "AMD_DIRECT_DISPATCH=0|AMD_DIRECT_DISPATCH=1 hip_habits_6 streams 5",
    "hip_hazards_6 events|beside_a_callback|cooperative|copies",
    "hip_launches_6 streams|paused|copies",
    "hip_loop_6 launch 1000",
    "hip_opened runtime libamdhip64.so.6",
    "hip_saxpy_6 20",
    "ROCPROF_STANDBY=1 hip_saxpy_6 20",
    "hip_stacks_6 @ paths|foreign|unloaded|graph|calls",
    "hip_steps_6 3",
    "hsa_api_loop 10000 2",
    "hsa_batches 64 50",
    "hsa_crossed 1",
    "hsa_dispatch 200 2 2",
    "hsa_dispatch_loop signal 2000",
    "hsa_flood 5000 64",
    "hsa_in_flight destroy|exit|kill",
    "LOGGED_KINDS=KERNEL_DISPATCH hsa_late_client @liblogging_client.so",
    "LD_PRELOAD= hsa_opens_tracer @prefix/lib/librocprof_rs.so",
    "hsa_meeting 20",
    "hsa_pauses none|all|thread",
    "hsa_queue_habits pausing|reversed|in_parts|other_functions|threads|cooperative|bypassing_later",
    "hsa_signal_habits reused|destroyed|shared|chained|within_one_gpu",
    "hsa_waited wait|load|any|group|handler|kernel",
    "late_markers atexit|static|fini|thread_key",
    "launch_ticks 50 fork|pthread_exit",
    "many_names 10000",
    "odd_strings null|huge|bytes",
    "offload_opened @libomp_target.so",
    "omp_events_libgomp parallel|task|lock 500 2",
    "omp_events parallel|task|lock 500 2",
    "omp_phases serial|tail|helpers",
    "omp_stencil 20",
    "omp_tasks tied|untied|detach_early|detach_late|cancel|taskwait_depend",
    "omp_threads|omp_threads_libgomp 5",
    "omp_toggle_libgomp|omp_waits_libgomp|omp_task_ranges_libgomp|gcc_locks",
    "open_mpi/mpi_loops threads",
    "open_mpi/mpi_bench blocking|nonblocking|collective|polling 1000 1",
    "paced_ranges 2 10000 1",
    "roctx_habits pthread_exit|descriptors|fork|sigchld",
    "roctx_loop 20000 2",
    "ROCPROF_KEEP_LAST=1M|ROCPROF_TOTALS_ONLY=1|ROCPROF_RANGE=* roctx_numbered 10000",
    "roctx_operators 5",
    "ROCPROF_MAX_SIZE=64K roctx_past_the_cap 50000",
    "roctx_sleeps one 1",
    "roctx_tree shapes|killed|fork|deep",
    "sampled traced",
    "stack_loop 64 1000 2",
    "sudden_death kill|term|abort|_exit",
    "SIMGPU_WORKGROUP_NS=1000000 timers_6 misuse|capture",
    "torture_allocator own_allocator 1",
    "HEAD_START_RECORDS=1000 torture_deaths by_sigkill|by_exit|by_exec 1",
    "torture_dlclose closed_hsa 1",
    "torture_exits exit_from_a_worker|detached_threads|main_leaves_first 1",
    "torture_exits static_destructors|tls_destructors|signal_handlers|exit_from_a_handler 1",
    "torture_faults vanished_directory|file_size_limit|panic 1",
    "torture_forks fork_without_exec|fork_with_exec 1",
    "torture_habits small_stacks|closed_descriptors|changed_directory|closed_plugin|closed_openmp 1",
    "torture_hip_6 exit_in_flight 1",
    "torture_hsa repeated_init|destroyed_queue|exit_in_flight|launching_plugin 1",
    "LD_PRELOAD= torture_late among_threads|under_exit_handlers|to_hsa 1",
    "torture_plugins exit_from_a_call|exit_from_a_delivery|slow_plugin 1",
    "torture_storage exiting_workers|killed_workers 1",
    "unbalanced pop|push|stop",
    "LOGGED_KINDS=OMPT ROCP_TOOL_LIBRARIES=@liblogging_client.so omp_everything",
    "OMP_TOOL_LIBRARIES=@libompt_tool.so ROCP_TOOL_LIBRARIES=@libompt_clients.so omp_tool_data",
    "omp_everything",
];

/// Lists the programs that cannot run under Valgrind, each with the reason.
const LEFT_OUT: &[(&str, &str)] = &[
    ("client_counters", "it needs ROCm 7, whose loader has no symbols for Valgrind"),
    ("fork_exec", "it runs /proc/self/exe, which is Valgrind"),
    ("hip_newer_calls", "it needs ROCm 7, as client_counters does"),
    ("hsa_newer_functions", "it needs ROCm 7, as client_counters does"),
    ("hsa_no_malloc", "it counts calls of its own malloc, which Valgrind replaces"),
    ("launch_signals", "it waits for signals from its test"),
    ("mpi_ranges", "it needs mpirun"),
    ("omp_meeting", "it waits for a second rank"),
    ("rccl_habits", "it needs ROCm 7, as client_counters does"),
    ("rccl_loop", "it needs ROCm 7, as client_counters does"),
    ("rccl_ranks", "it needs ROCm 7, as client_counters does"),
    ("torture_captures", "it needs ROCm 7, as client_counters does"),
    ("ending", "it waits for its test, or crashes"),
    ("footprint", "it measures its address space, which Valgrind shares"),
];

fn alternatives(line: &str) -> Vec<Vec<String>> {
    let directory = built("").display().to_string();
    line.split(' ').fold(vec![Vec::new()], |starts, word| {
        let extend = |start: &Vec<String>, word: &str| {
            start.iter().cloned().chain([word.replace('@', &directory)]).collect()
        };
        starts.iter().flat_map(|start| word.split('|').map(|word| extend(start, word))).collect()
    })
}

fn job(checker: &[&str], words: &[String]) -> Job {
    let (variables, command) =
        words.split_at(words.iter().take_while(|it| it.contains('=')).count());
    let program = built(&command[0]).display().to_string();
    let arguments = command[1..].iter().map(String::as_str);
    let line: Vec<&str> = checker.iter().copied().chain([&*program]).chain(arguments).collect();
    let job = Job::of(&line).rocm(6).with_mpi().env("ROCPROF_TRACE", "all");
    // Valgrind runs one thread at a time, so one that spins keeps the others waiting.
    let job = job.env("OMP_WAIT_POLICY", "passive");
    let variables = variables.iter().filter_map(|variable| variable.split_once('='));
    variables.fold(job.time_limit(TIME_LIMIT), |job, (name, value)| job.env(name, value))
}

fn check(words: &[String]) {
    let suppressions = repository().join("tests/torture/memcheck.supp");
    let checker = [
        "/usr/bin/valgrind",
        "-q",
        "--fair-sched=yes",
        "--num-callers=30",
        "--error-markers=error-begins,error-ends",
        "--log-file=memcheck.%p",
        &format!("--suppressions={}", suppressions.display()),
    ];
    let [plain, run] = [&[][..], &checker].map(|checker| job(checker, words).run_to_any_end());
    // A program that gave up early would have no errors, and prove nothing.
    let has_given_up = matches!(run.status.code(), Some(1 | 2 | 95..));
    assert!(run.status == plain.status && !has_given_up, "{}: {}", run.status, run.stderr);
    assert_eq!(run.path("trace").exists(), plain.path("trace").exists(), "{}", run.stderr);
    let is_log = |file: &std::path::PathBuf| file.to_str().unwrap().contains("/memcheck.");
    let logs: Vec<_> = run.files(".").into_iter().filter(is_log).collect();
    assert!(!logs.is_empty());
    for log in logs {
        let log = std::fs::read_to_string(log).unwrap();
        assert!(!log.contains("error-begins"), "{log}");
    }
}

fn check_all(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let runs: Vec<_> = lines.into_iter().flat_map(|line| alternatives(line.as_ref())).collect();
    let has_failed = |words: &&Vec<String>| {
        catch_unwind(|| check(words)).inspect_err(|_| println!("that was {words:?}")).is_err()
    };
    let failed: Vec<_> = runs.iter().filter(has_failed).collect();
    println!("memcheck: {} runs, {} failed", runs.len(), failed.len());
    assert!(failed.is_empty(), "{failed:?}");
}

/// Returns the test programs that are built from a source of their own name.
fn programs() -> Vec<String> {
    let folders = FOLDERS.map(|folder| repository().join("tests").join(folder).read_dir().unwrap());
    let sources = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_source = |path: &Path| {
        path.extension().is_some_and(|it| ["c", "cpp", "hip"].map(Some).contains(&it.to_str()))
    };
    let stems =
        sources.filter(|path| is_source(path)).map(|path| path.file_stem().unwrap().to_owned());
    let built_as =
        |stem: String| [format!("{stem}_6"), stem].into_iter().find(|it| built(it).is_file());
    stems.filter_map(|stem| built_as(stem.into_string().unwrap())).collect()
}

#[test]
fn markers_threads_forks_and_exits_are_clean() {
    check_all([
        "torture_exits exit_from_a_worker|tls_destructors 1",
        "torture_forks fork_without_exec 1",
        "ROCPROF_KEEP_LAST=1M roctx_numbered 10000",
        "roctx_api",
        "roctx_slow",
        "bad_markers",
    ]);
}

#[test]
fn openmp_and_plugins_are_clean() {
    check_all([
        "omp_everything",
        "omp_tasks untied",
        "LOGGED_KINDS=OMPT ROCP_TOOL_LIBRARIES=@liblogging_client.so omp_everything",
        "torture_plugins exit_from_a_delivery 1",
        "client_ending finalize main",
    ]);
}

#[test]
fn kernels_copies_and_hip_are_clean() {
    check_all([
        "torture_hsa launching_plugin 1",
        "hsa_copies",
        "hsa_gate",
        "hsa_signal_habits destroyed",
        "hip_loop_6 arguments 1000",
    ]);
}

#[test]
#[ignore = "it takes minutes: scripts/torture runs it"]
fn every_program_is_clean() {
    let has_line =
        |program: &String| LINES.iter().any(|line| line.split([' ', '|']).any(|it| it == program));
    let is_left_out = |program: &String| LEFT_OUT.iter().any(|(name, _)| name == program);
    let others = programs().into_iter().filter(|it| !has_line(it) && !is_left_out(it));
    check_all(LINES.iter().map(|&line| line.to_owned()).chain(others));
}
