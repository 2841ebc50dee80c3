//! Asynchronous copies and allocations, against the simulated driver's log.

use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(
    every_copy_is_traced_once_and_the_program_gets_its_times,
    odd_copies_behave_as_without_us,
    allocations_have_their_agent_size_and_call,
);

pub(super) fn assert_is_copy(copy: &Event, truth: &Truth) {
    assert_same_times(copy.times(), truth.times());
    assert!(copy.launched() <= truth.start + 100);
    // The log calls the host -1, and the trace calls it agent 0.
    let agents = [truth.src_device, truth.dst_device].map(|device| (device + 1) as u64);
    assert_eq!(
        ["src_agent", "dst_agent", "bytes"].map(|name| copy.number(name)),
        [agents[0], agents[1], truth.bytes]
    );
    let [from, to] = agents.map(|agent| if agent == 0 { "host" } else { "device" });
    assert_eq!(copy.name, format!("copy_{from}_to_{to}"));
}

fn every_copy_is_traced_once_and_the_program_gets_its_times(rocm: u32) {
    let run = Job::new("hsa_dispatch")
        .rocm(rocm)
        .env("SIMGPU_DEVICES", 2)
        .env("ROCPROF_TRACE", "all")
        .run();
    let timeline = run.timeline();
    let truth: Vec<Truth> =
        run.truth().into_iter().filter(|entry| entry.bytes == 1 << 20).collect();
    let (copies, synchronous): (Vec<_>, Vec<_>) =
        timeline.of_kind("copy").into_iter().partition(|copy| copy.number("bytes") == 1 << 20);
    let printed = printed_times(&run.stdout, "copy");
    assert!(synchronous.iter().map(|copy| copy.number("bytes")).eq([99, 100, 99, 100]));
    let (calls, waits) =
        (timeline.named("hsa_amd_memory_async_copy"), timeline.named("hsa_signal_wait_scacquire"));
    assert_eq!([copies.len(), printed.len(), calls.len(), truth.len()], [6; 4]);
    for (index, copy) in copies.iter().enumerate() {
        assert_is_copy(copy, &truth[index]);
        assert_same_times(printed[index], truth[index].times());
        assert_eq!(copy.correlation_id(), calls[index].correlation_id());
        assert!(
            copy.end() <= waits.iter().find(|wait| wait.start() > copy.launched()).unwrap().end()
        );
    }
}

fn odd_copies_behave_as_without_us(rocm: u32) {
    Job::new("hsa_copies").rocm(rocm).untraced().run();
    let run = Job::new("hsa_copies").rocm(rocm).run();
    let timeline = run.timeline();
    // The host does this one itself.
    assert_eq!(timeline.only("copy_host_to_host").number("bytes"), 3000);
    // These two return when they are over, so their records have the times of the calls.
    let is_synchronous = |bytes| [5000, 6000].contains(&bytes);
    let (synchronous, mut on_gpu): (Vec<_>, Vec<_>) =
        timeline.of_kind("copy").into_iter().partition(|copy| is_synchronous(copy.number("bytes")));
    on_gpu.retain(|copy| copy.name != "copy_host_to_host");
    let (inside_calls, truth): (Vec<_>, Vec<_>) = run
        .truth()
        .into_iter()
        .filter(|entry| entry.bytes > 0)
        .partition(|entry| is_synchronous(entry.bytes));
    let names: Vec<_> = synchronous.iter().map(|copy| &*copy.name).collect();
    assert_eq!(
        (names, inside_calls.len()),
        (vec!["copy_host_to_device", "copy_device_to_host"], 2)
    );
    for (copy, truth) in synchronous.iter().zip(&inside_calls) {
        assert!(
            copy.start() <= truth.start + 100 && truth.end <= copy.end() + 100,
            "{copy:?} {truth:?}"
        );
    }
    // ROCr 5.2 never times a copy within the host, and that is counted.
    assert_eq!(timeline.only("copy_host_to_host").is_unfinished(), rocm == 5);
    assert_eq!((on_gpu.len(), truth.len(), timeline.dropped()), (204, 204, (rocm == 5).into()));
    assert_same_times(printed_times(&run.stdout, "copy")[0], truth[200].times());
    on_gpu.iter().zip(&truth).for_each(|(copy, truth)| assert_is_copy(copy, truth));
}

fn allocations_have_their_agent_size_and_call(rocm: u32) {
    let timeline =
        Job::new("hsa_dispatch").rocm(rocm).env("ROCPROF_TRACE", "hsa,memory").run().timeline();
    let (allocations, frees) = (timeline.named("memory_allocate"), timeline.named("memory_free"));
    let facts: Vec<_> = allocations
        .iter()
        .map(|allocation| (allocation.number("agent"), allocation.number("bytes")))
        .collect();
    assert_eq!(
        facts,
        [(0, 1 << 20), (0, 1 << 20), (1, 1 << 20), (1, 1 << 20), (0, 4096), (1, 4096)]
    );
    assert_eq!(frees.len(), 4);
    for (free, allocation) in frees.iter().zip(&allocations) {
        for name in ["address", "agent", "bytes"] {
            assert_eq!(free.args[name], allocation.args[name], "{name}");
        }
    }
    for (allocation, call) in allocations.iter().zip(timeline.named("hsa_amd_memory_pool_allocate"))
    {
        assert!(call.contains(allocation) && call.correlation_id() == allocation.correlation_id());
    }
    assert!(timeline.of_kind("kernel").is_empty() && timeline.of_kind("copy").is_empty());
}
