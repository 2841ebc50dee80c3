//! Collection periods, selected regions and kernel filters.

use super::*;
use crate::on_each_rocm;

fn boottime() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the structure is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Returns each kernel's number of workgroups, which the program varies to distinguish them.
fn workgroups(timeline: &Timeline) -> Vec<u64> {
    timeline.of_kind("kernel").iter().map(|kernel| kernel.number("grid_x") / 64).collect()
}

#[test]
fn only_what_falls_in_a_collection_period_is_recorded() {
    std::thread::scope(|scope| {
        for line in [
            "-f none -P 500:1000:1 --collection-period-unit msec -- @launch_ticks 2500",
            "-f none -P 0.5:1:1 -- @launch_ticks 2500 fork",
            "--roctx-trace --trace-period 500ms:1s:60m @launch_ticks 2500",
        ] {
            scope.spawn(move || {
                let (job, start) = (launch(line), boottime());
                let timeline = stored(&job.run());
                // The mark "first" belongs in the period too if the program was slow to start.
                let earliest = timeline.of_kind("marker")[0];
                assert!(earliest.start() >= start + 500_000_000, "{line}: {earliest:?}");
                let mut names = markers(&timeline);
                names.retain(|&name| name != "first");
                assert_eq!((names, timeline.dropped()), (vec!["tick"], 0), "{line}");
            });
        }
    });
}

#[test]
fn a_period_that_is_open_at_the_start_has_the_first_event_and_keeps_no_process_alive() {
    let hour = 3_600_000_000_000u64;
    let job = Job::new("launch_ticks 0 pthread_exit")
        .env("ROCPROF_COLLECTION_PERIOD", format!("0:{hour}:1"));
    assert_eq!(markers(&job.run().timeline()), ["first", "last"]);
}

#[test]
fn a_period_gives_no_thread_to_a_process_without_events() {
    assert_eq!(
        launch("-P 0:1:0 1:1:1 -- grep Threads /proc/self/status").run().stdout,
        "Threads:\t1\n"
    );
}

#[test]
fn tracing_can_wait_for_the_program_to_resume_it_which_does_not_outrank_a_period() {
    for flags in ["-f none --selected-regions --", "--roctx-trace --trace-start off"] {
        assert_eq!(
            markers(&stored(&launch(&format!("{flags} @launch_ticks 0 resume")).run())),
            ["last"]
        );
    }
    let run = launch("--selected-regions -P 3600:1:1 -- @launch_ticks 0 resume").run();
    assert_contains(&run.stderr, "nothing was recorded");
}

on_each_rocm!(kernels_are_chosen_by_their_demangled_names_and_their_iterations);
fn kernels_are_chosen_by_their_demangled_names_and_their_iterations(rocm: u32) {
    let filters = r"--kernel-include-regex mesh::launch<\d+|^narrow --kernel-exclude-regex main --kernel-iteration-range [1, [3-4]]";
    let run = launch(&format!("-f none {filters} -- @{rocm} @hip_ranges_{rocm}")).run();
    let timeline = stored(&run);
    assert_eq!((workgroups(&timeline), timeline.dropped()), (vec![1, 2, 4, 4], 0));
    assert_eq!(timeline.named("step").len(), 5);
}

#[test]
fn a_pattern_sees_the_name_that_the_results_will_show() {
    for (variable, value, pattern) in [
        ("ROCPROF_TRUNCATE_KERNELS", "1", "^narrow$"),
        ("ROCPROF_DEMANGLE_KERNELS", "0", "^_Z6narrow"),
    ] {
        let job = Job::new("hip_ranges_6").rocm(6).env(variable, value);
        assert_eq!(
            workgroups(&job.env("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", pattern).run().timeline()),
            [1]
        );
    }
}

/// Returns how often each kernel ran, by the name that the results give it.
fn kernels_by_name(job: Job) -> Vec<(String, usize)> {
    let run = job.env("ROCPROF_OUTPUT_FORMAT", "chrome").run();
    let timeline = Timeline::read(&run.files("trace")[0]);
    timeline.counts("kernel").into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

#[test]
fn each_name_in_the_results_selects_exactly_its_kernels() {
    for (program, style, part_of_a_name) in [
        ("hip_ranges_6", "full", "narrow(_Float16*)"),
        ("hip_ranges_6", "truncated", "launch"),
        ("hip_ranges_6", "mangled", "_Z6narrow"),
        ("omp_offload", "full", " [omp target, line "),
    ] {
        let job = || {
            let job = Job::new(program).rocm(6).env("SIMGPU_DEVICES", 2);
            job.env("ROCPROF_KERNEL_NAMES", style).env("ROCPROF_TRACE", "kernel")
        };
        let all = kernels_by_name(job());
        assert!(all.iter().any(|(name, _)| name.contains(part_of_a_name)), "{all:?}");
        for kernel in all.into_iter().take(3) {
            let pattern = format!("^{}$", regex_lite::escape(&kernel.0));
            let filtered = job().env("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", pattern);
            assert_eq!(kernels_by_name(filtered), [kernel]);
        }
    }
}

#[test]
fn a_renamed_kernel_has_its_innermost_ranges_name() {
    let run =
        launch("--kernel-trace --kernel-rename -T -f chrome csv -o run -- @6 @hip_ranges_6").run();
    let timeline = Timeline::read(&run.path("run_results.chrome.json"));
    let counts = ["narrow", "solve", "step"].map(|name| timeline.counts("kernel")[name]);
    assert_eq!(counts, [1, 11, 5]);
    assert_eq!(text_of(run.path("run_kernel_trace.csv")).matches("\"solve\"").count(), 11);
}

#[test]
fn a_mark_names_the_kernels_that_follow_it_in_its_range() {
    let timeline =
        stored(&launch("--kernel-trace --kernel-rename -f none -- @6 @hsa_renamed").run());
    let mut kernels = timeline.of_kind("kernel");
    kernels.sort_by_key(|kernel| kernel.number("grid_x"));
    let names: Vec<&str> = kernels.iter().map(|kernel| &*kernel.name).collect();
    assert_eq!(
        names.join(", "),
        "scale, outer mark, range, inner mark, range, inner mark, outer mark, paused mark"
    );
}

#[test]
fn pauses_nest_only_if_they_are_counted() {
    let nested_resumes = "a pause resume b resume c pause d pause e resume f";
    let nested_pauses = "a resume pause b pause c resume d resume e";
    for (flags, words, expected) in [
        ("--selected-regions", nested_resumes, "bcf"),
        ("--selected-regions --selected-regions-ref-count", nested_resumes, "bcdf"),
        ("--selected-regions-ref-count=no", nested_pauses, "ade"),
        ("--selected-regions-ref-count", nested_pauses, "ae"),
    ] {
        let run = launch(&format!("{flags} -f none -- @roctx_pauses {words}")).run();
        assert_eq!(markers(&stored(&run)).concat(), expected, "{flags}");
    }
}

#[test]
fn a_range_and_the_ways_to_keep_less_have_flags() {
    let timeline = stored(&launch("-f none --range set* -- @6 @hip_ranges_6").run());
    assert_eq!(workgroups(&timeline), [2]);

    let run = launch("--strict --totals-only -- @roctx_loop 1000").run();
    assert_contains(&run.stderr, "kept only its totals");
    assert_contains(&run.stderr, "solver step");

    let run = launch("--strict --keep-last 1M -f csv -o run.csv -- @roctx_loop 400000").run();
    let rows = text_of(run.path("run.csv_marker_api_trace.csv")).lines().count();
    assert!((1000..400_000).contains(&rows), "{rows}");
}
