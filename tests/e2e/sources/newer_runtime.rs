//! The functions that ROCr gained after 7.2, as `tests/newer_runtime` plays them.

use crate::harness::*;
use std::os::unix::process::ExitStatusExt;

#[test]
fn calls_of_the_newest_functions_are_traced() {
    let calls = [
        ("queues", "hsa_amd_queue_create", 1),
        ("counted", "hsa_amd_counted_queue_acquire", 6),
        ("copies", "hsa_amd_memory_async_batch_copy", 2),
    ];
    for (rocm, (part, function, count)) in [6, 7].into_iter().flat_map(|it| calls.map(|c| (it, c)))
    {
        let job = Job::of(&["hsa_newer_functions", part]).rocm(rocm);
        let run = job.env("ROCPROF_TRACE", "hsa").run();
        assert_eq!(run.timeline().counts("hsa")[function], count);
        assert!(!run.summary().contains("newer than this release"));
    }
}

#[test]
fn hip_can_be_made_to_create_its_queues_from_descriptors() {
    let preload = [library(), built("libnewer_runtime.so")].map(|it| it.display().to_string());
    let job = Job::new("hip_saxpy_7").rocm(7).env("LD_PRELOAD", preload.join(":"));
    let timeline = job.env("NEWER_HIP", 1).env("ROCPROF_TRACE", "hsa").run().timeline();
    let counts = timeline.counts("hsa");
    assert!(counts["hsa_amd_queue_create"] > 0 && !counts.contains_key("hsa_queue_create"));
}

#[test]
fn the_simulator_aborts_when_the_host_reads_a_ring_in_device_memory() {
    let run = Job::new("hsa_newer_functions read").rocm(7).untraced().run_to_any_end();
    assert_eq!(run.status.signal(), Some(libc::SIGABRT));
    assert_contains(&run.stderr, "the host read a ring in device memory");
}
