//! What a tool in the GPU's way would spoil or miss, on real HIP.

use crate::harness::*;
use crate::on_each_rocm;
use crate::sources::kernels::assert_all_kernels_traced;
use crate::sources::signals::assert_nothing_in_flight;

on_each_rocm!(
    events_behind_a_held_stream_do_not_hang,
    copies_go_on_while_a_host_callback_runs,
    cooperative_kernels_are_traced,
    every_copy_and_fill_has_its_bytes_and_direction,
    work_that_was_synchronized_survives_a_kill_or_an_underscore_exit,
);

fn hazard(rocm: u32, mode: &str) -> Job {
    Job::new(&format!("hip_hazards_{rocm} {mode}")).rocm(rocm)
}

fn count_large_copies(timeline: &Timeline) -> usize {
    let copies = timeline.of_kind("copy").into_iter().chain(timeline.of_kind("kernel"));
    let bytes = |copy: &Event| copy.args.get("bytes").and_then(|bytes| bytes.as_u64());
    copies.filter(|copy| bytes(copy) == Some(1 << 20) && copy.duration() > 0).count()
}

fn events_behind_a_held_stream_do_not_hang(rocm: u32) {
    assert_eq!(
        assert_all_kernels_traced(&hazard(rocm, "events").run()).named("_Z4stepv").len(),
        201
    );
}

fn copies_go_on_while_a_host_callback_runs(rocm: u32) {
    let timeline = assert_all_kernels_traced(&hazard(rocm, "beside_a_callback").run());
    assert_eq!(count_large_copies(&timeline), 50);
}

fn cooperative_kernels_are_traced(rocm: u32) {
    let timeline = assert_all_kernels_traced(&hazard(rocm, "cooperative").run());
    let calls = timeline.named("hipLaunchCooperativeKernel").into_iter().map(Event::correlation_id);
    let kernels = timeline.named("_Z8togetherv");
    assert!(kernels.len() == 10 && calls.eq(kernels.into_iter().map(Event::correlation_id)));
}

fn every_copy_and_fill_has_its_bytes_and_direction(rocm: u32) {
    let run = hazard(rocm, "copies").run();
    let timeline = assert_all_kernels_traced(&run);
    let ranges = timeline.of_kind("marker");
    assert_eq!(ranges.len(), 12);
    let mut by_kernels = 0;
    for range in ranges {
        let (what, bytes) = range.name.split_once(' ').unwrap();
        let work = timeline.of_kind("copy").into_iter().chain(timeline.of_kind("kernel"));
        let mut moved = 0;
        for piece in work.filter(|it| it.args.get("range").is_some_and(|name| *name == *range.name))
        {
            let is_kernel = piece.cat == "kernel";
            let does =
                if is_kernel { piece.args["variant"].as_str().unwrap() } else { &piece.name };
            assert!(does.contains(what), "{piece:?}");
            moved += piece.number("bytes");
            by_kernels += usize::from(is_kernel);
        }
        // HIP 5.2 has the CPU do small copies from and to pageable memory.
        let is_by_cpu = rocm == 5 && ["96", "8"].contains(&bytes);
        assert_eq!(moved.to_string(), if is_by_cpu { "0" } else { bytes }, "{}", range.name);
    }
    assert!(by_kernels >= 7, "{by_kernels}");

    let free =
        timeline.named("memory_free").into_iter().find(|free| free.number("bytes") == 4 << 20);
    assert_eq!(free.unwrap().number("agent"), 1);
}

fn work_that_was_synchronized_survives_a_kill_or_an_underscore_exit(rocm: u32) {
    for how in ["device", "stream", "query", "callback"] {
        let run = hazard(rocm, &format!("waited {how}")).run_to_any_end();
        assert_eq!(run.status.success(), how != "device", "{how}: {}", run.stderr);
        assert_nothing_in_flight(&run);
        let timeline = assert_all_kernels_traced(&run);
        assert_eq!(
            (timeline.named("_Z4stepv").len(), count_large_copies(&timeline)),
            (101, 10),
            "{how}"
        );
    }
}

#[test]
fn a_graph_launch_that_reads_its_last_packet_back_finds_no_signal_of_ours() {
    // This shows that the program's check can see one. HIP up to 7.2 does not look.
    assert_ne!(hazard(7, "read_back").run().stdout, "0\n");

    let preload = [library(), built("libnewer_runtime.so")].map(|it| it.display().to_string());
    let run = hazard(7, "read_back").env("LD_PRELOAD", preload.join(":")).run();
    assert_eq!(run.stdout, "0\n");
    let timeline = assert_all_kernels_traced(&run);
    let launches = timeline.named("hipGraphLaunch");
    let mut nodes = timeline.named("_Z4stepv");
    nodes.retain(|kernel| kernel.args.contains_key("graph"));
    assert_eq!((launches.len(), nodes.len()), (5, 100));
    for (index, node) in nodes.iter().enumerate() {
        assert_eq!(node.correlation_id(), launches[index / 20].correlation_id());
        assert_eq!(node.number("graph_node"), node.number("grid_x"));
    }
}
