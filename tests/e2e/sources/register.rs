//! The route by which AMD's own builds of ROCr hand over their table: rocprofiler-register.

use crate::harness::*;

const NO_TOOLS: &str = "registered with status 1\n";
/// The status that our answer leads to. With it, ROCr still calls `OnLoad` and `OnUnload`.
const PROFILER_ERROR: &str = "registered with status 6\n";

fn registering(line: &str, others: &[&str]) -> Job {
    let tools = ["libregistering.so"].iter().chain(others).map(|name| built(name));
    let preload =
        Vec::from_iter([library()].into_iter().chain(tools).map(|it| it.display().to_string()));
    Job::new(line)
        .rocm(7)
        .env("LD_PRELOAD", preload.join(":"))
        .env("ROCPROF_TRACE", "hsa,kernel,copy")
}

#[track_caller]
fn assert_each_kernel_is_traced_once(run: &Run, route: &str) {
    let (timeline, mut truth) = (run.timeline(), run.truth());
    truth.retain(Truth::is_programs_kernel);
    let mut kernels = timeline.of_kind("kernel");
    kernels.sort_by_key(|kernel| kernel.start());
    assert_eq!(kernels.len(), truth.len());
    kernels
        .iter()
        .zip(truth)
        .for_each(|(kernel, truth)| assert_same_times(kernel.times(), truth.times()));
    assert_contains(&run.summary(), &format!("functions, through {route}"));
}

#[test]
fn with_no_plugin_the_tracer_is_loaded_as_a_tool() {
    let run = registering("hsa_dispatch 100", &[]).run();
    assert_contains(&run.stdout, NO_TOOLS);
    assert_each_kernel_is_traced_once(&run, "OnLoad");
}

#[test]
fn with_a_plugin_the_table_comes_through_the_register_library_at_each_start() {
    let run = registering("hsa_dispatch 100", &["libnamed_a.so"]).run();
    assert_contains(&run.stdout, PROFILER_ERROR);
    assert_each_kernel_is_traced_once(&run, "rocprofiler-register");
    assert_eq!(run.timeline().counts("hsa")["hsa_shut_down"], 1);

    let run = registering("hsa_restart", &["libnamed_a.so"]).run();
    assert_contains(&run.stdout, PROFILER_ERROR);
    assert_each_kernel_is_traced_once(&run, "rocprofiler-register");
}

/// PyTorch's wheels load roctracer, and our answer makes ROCr start it.
#[test]
fn a_tool_that_wraps_the_whole_table_after_us_works_beside_us() {
    let run = registering("hsa_dispatch 100", &["libnamed_a.so", "libwrapping_all.so"]).run();
    assert_contains(&run.stdout, "the other tool saw calls");
    assert_each_kernel_is_traced_once(&run, "rocprofiler-register");
    assert_eq!(run.timeline().counts("hsa")["hsa_queue_create"], 1);
}
