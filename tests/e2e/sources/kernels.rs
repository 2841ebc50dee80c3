//! Kernel dispatches, against the simulated driver's log.

use crate::harness::*;
use crate::on_each_rocm;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;

on_each_rocm!(
    every_kernel_is_traced_once_with_its_facts,
    a_kernel_lies_between_its_launching_call_and_the_end_of_the_wait,
    a_million_dispatches_need_no_wait,
    batches_with_a_signal_on_every_packet_cross_the_wrap,
    a_queue_filled_behind_a_closed_gate_does_not_deadlock,
    eight_gpus_wait_on_each_other,
    starting_and_stopping_is_exact_while_threads_dispatch,
    the_runtime_can_be_shut_down_and_started_again,
    tracing_goes_on_after_a_shut_down_that_is_not_the_last,
    kernels_in_flight_at_the_end_are_stored_as_unfinished,
    the_programs_own_timing_queries_get_the_kernels_times,
    a_traced_dispatch_allocates_nothing,
    another_tools_intercept_queues_work_beside_ours,
    hip_kernels_are_traced,
    openmp_target_kernels_are_traced,
);

pub(super) fn kernels_run(run: &Run) -> Vec<Truth> {
    run.truth().into_iter().filter(Truth::is_programs_kernel).collect()
}

/// Runs a job as it is traced by default, and again through intercept queues.
pub(super) fn held_and_intercepted(job: impl Fn() -> Job) -> [Run; 2] {
    [0, 1].map(|is_forced| job().env("ROCPROF_INTERCEPT_QUEUES", is_forced).run())
}

/// Requires the trace to have just the kernels that ran, each as it ran.
pub(super) fn assert_all_kernels_traced(run: &Run) -> Timeline {
    let timeline = run.timeline();
    let (mut traced, mut truth) = (timeline.of_kind("kernel"), kernels_run(run));
    assert!(!truth.is_empty());
    assert_eq!((traced.len(), timeline.dropped()), (truth.len(), 0));
    traced.sort_by_key(|kernel| {
        (kernel.number("queue"), kernel.start(), kernel.number("dispatch_id"))
    });
    truth.sort_by_key(|kernel| (kernel.queue, kernel.start));
    for (kernel, truth) in traced.iter().zip(&truth) {
        assert_same_times(kernel.times(), truth.times());
        assert!(kernel.launched() <= truth.start + 100, "{kernel:?} was launched after {truth:?}");
        assert_eq!(kernel.name, truth.kernel);
        // The CPU is agent 0.
        assert_eq!(
            ["agent", "queue"].map(|name| kernel.number(name)),
            [truth.device + 1, truth.queue]
        );
        assert_eq!(["grid_x", "grid_y", "grid_z"].map(|name| kernel.number(name)), truth.grid);
        assert_eq!(
            ["workgroup_x", "workgroup_y", "workgroup_z"].map(|name| kernel.number(name)),
            truth.workgroup
        );
        assert_eq!(
            ["lds_bytes", "scratch_bytes"].map(|name| kernel.number(name)),
            [truth.group_segment, truth.private_segment]
        );
    }
    let dispatch_ids: BTreeSet<u64> =
        traced.iter().map(|kernel| kernel.number("dispatch_id")).collect();
    assert!(dispatch_ids.into_iter().eq(1..=truth.len() as u64));
    timeline
}

fn every_kernel_is_traced_once_with_its_facts(rocm: u32) {
    let run = Job::new("hsa_dispatch 5000 4 3").rocm(rocm).env("SIMGPU_DEVICES", 2).run();
    let timeline = assert_all_kernels_traced(&run);
    assert!(timeline.of_kind("hsa").is_empty(), "HSA calls are not traced by default");
    assert_contains(&run.stderr, "attached: hsa");
    assert_contains(&run.stderr, "  spill\n");

    let agents = timeline.named("agent");
    let types: Vec<_> = agents.iter().map(|agent| agent.args["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["CPU", "GPU", "GPU"]);
    assert_eq!(
        (&agents[2].args["name"], agents[2].number("compute_units")),
        (&"gfx90a".into(), 104)
    );

    let objects: BTreeMap<_, _> = timeline
        .named("code_object")
        .into_iter()
        .map(|object| (object.number("code_object_id"), object))
        .collect();
    let symbols: BTreeMap<_, _> = timeline
        .named("kernel_symbol")
        .into_iter()
        .map(|symbol| (symbol.number("kernel_id"), symbol))
        .collect();
    assert_eq!((objects.len(), symbols.len()), (2, 8));
    for kernel in timeline.of_kind("kernel") {
        let symbol = symbols[&kernel.number("kernel_id")];
        let object = objects[&symbol.number("code_object_id")];
        assert_eq!(
            (&symbol.args["name"], object.number("agent")),
            (&kernel.name.as_str().into(), kernel.number("agent"))
        );
        assert_contains(object.args["uri"].as_str().unwrap(), "kernels.hsaco");
        assert!(object.args.contains_key("unloaded"));
    }
}

fn a_kernel_lies_between_its_launching_call_and_the_end_of_the_wait(rocm: u32) {
    let run = Job::new("hsa_dispatch 640").rocm(rocm).env("ROCPROF_TRACE", "all").run();
    let timeline = assert_all_kernels_traced(&run);
    timeline.assert_nested();
    let calls: BTreeMap<u64, &Event> =
        timeline.of_kind("hsa").into_iter().map(|call| (call.correlation_id(), call)).collect();
    let (kernels, waits) =
        (timeline.of_kind("kernel"), timeline.named("hsa_signal_wait_scacquire"));
    for (index, kernel) in kernels.iter().enumerate() {
        let call = calls[&kernel.correlation_id()];
        assert_eq!(
            (&*call.name, call.tid),
            ("hsa_signal_store_screlease", kernel.number("thread"))
        );
        assert!(
            call.start() <= kernel.launched()
                && kernel.launched() <= call.end().min(kernel.start())
        );
        let next_wait = waits.iter().find(|wait| wait.start() >= call.end()).unwrap();
        assert!(
            kernel.start() <= kernel.end() && kernel.end() <= next_wait.end(),
            "kernel {index}"
        );
    }

    // An arrow leads from each launch to its kernel.
    let ends = |phase: &str| -> BTreeMap<u64, (u64, u64)> {
        let flows = timeline.events.iter().filter(|event| event.ph == phase);
        flows.map(|flow| (flow.id.unwrap(), (flow.tid, flow.start()))).collect()
    };
    let (tails, heads) = (ends("s"), ends("f"));
    let arrows: BTreeSet<_> = tails.iter().map(|(id, &tail)| (tail, heads[id])).collect();
    for kernel in kernels {
        assert!(arrows.contains(&(
            (kernel.number("thread"), kernel.launched()),
            (kernel.tid, kernel.start())
        )));
    }
}

fn a_million_dispatches_need_no_wait(rocm: u32) {
    let run = Job::new("hsa_flood 1000000 4096")
        .rocm(rocm)
        .env("SIMGPU_KERNEL_NS", 1)
        .env("SIMGPU_WORKGROUP_NS", 0)
        .run();
    // Too many for JSON.
    let trace = rocprof_trace::Trace::open(&run.path("trace")).unwrap();
    let mut traced = Vec::new();
    let note = |event: rocprof_trace::Event| {
        traced.extend(
            (event.operation.kind == rocprof_record::Kind::Kernel)
                .then(|| event.times().map(|time| time.0)),
        );
        Ok::<(), rocprof_trace::Error>(())
    };
    assert_eq!(trace.processes[0].for_each_event(note).unwrap().losses.total(), 0);
    traced.sort();
    let truth = kernels_run(&run);
    assert_eq!((traced.len(), truth.len()), (1_000_000, 1_000_000));
    traced
        .into_iter()
        .zip(truth)
        .for_each(|(times, truth)| assert_same_times(times, truth.times()));
}

/// The program printed the times of these kernels, and they are the true ones.
fn assert_program_saw(run: &Run, kernels: &[&Truth]) {
    let printed = printed_times(&run.stdout, "dispatch");
    assert_eq!(printed.len(), kernels.len());
    printed
        .into_iter()
        .zip(kernels)
        .for_each(|(times, truth)| assert_same_times(times, truth.times()));
}

fn batches_with_a_signal_on_every_packet_cross_the_wrap(rocm: u32) {
    for (ring, batch) in [(256, 1), (256, 255), (256, 256), (64, 64), (1024, 300), (2048, 2048)] {
        for run in
            held_and_intercepted(|| Job::new(&format!("hsa_batches {ring} {batch}")).rocm(rocm))
        {
            assert_all_kernels_traced(&run);
            assert_program_saw(&run, &kernels_run(&run).iter().collect::<Vec<_>>());
        }
    }
}

fn a_queue_filled_behind_a_closed_gate_does_not_deadlock(rocm: u32) {
    for run in held_and_intercepted(|| Job::new("hsa_gate").rocm(rocm)) {
        assert_eq!(assert_all_kernels_traced(&run).of_kind("kernel").len(), 2 * 4095);
    }
}

fn eight_gpus_wait_on_each_other(rocm: u32) {
    let timeline =
        assert_all_kernels_traced(&Job::new("hsa_relay").rocm(rocm).env("SIMGPU_DEVICES", 8).run());
    let agents = timeline.of_kind("kernel").into_iter().map(|kernel| kernel.number("agent"));
    assert!(agents.eq((1..=8).cycle().take(800)));
}

fn starting_and_stopping_is_exact_while_threads_dispatch(rocm: u32) {
    let run = Job::new("hsa_toggle").rocm(rocm).run();
    let (timeline, truth) = (run.timeline(), kernels_run(&run));
    let kernels = timeline.of_kind("kernel");
    let with_workgroups =
        |count: u64| kernels.iter().filter(|kernel| kernel.number("grid_x") == 64 * count).count();
    assert_eq!(
        [with_workgroups(2), with_workgroups(3)],
        [0, 10_000],
        "launched while paused, and while not"
    );
    // The program waits for its other threads to launch in each of the two states.
    assert!((1..truth.len() - 20_000).contains(&with_workgroups(1)));
    assert_eq!(timeline.dropped(), 0);

    // A queue's kernels are over 2 µs apart, so each traced one can match only one that ran.
    let mut unmatched: BTreeMap<_, _> =
        truth.iter().map(|kernel| ((kernel.queue, kernel.start), kernel)).collect();
    for kernel in kernels {
        let (&key, _) =
            unmatched.range((kernel.number("queue"), kernel.start() - 1000)..).next().unwrap();
        assert_same_times(kernel.times(), unmatched.remove(&key).unwrap().times());
    }
}

fn the_runtime_can_be_shut_down_and_started_again(rocm: u32) {
    let run = Job::new("hsa_restart").rocm(rocm).env("ROCPROF_TRACE", "all").run();
    let timeline = assert_all_kernels_traced(&run);
    assert_eq!(timeline.counts("kernel"), [("offset", 10), ("scale", 10)].into());
    // The first `hsa_init` of each round is over before any tool has the table.
    assert_eq!(["hsa_init", "hsa_shut_down"].map(|name| timeline.named(name).len()), [10, 20]);
}

fn tracing_goes_on_after_a_shut_down_that_is_not_the_last(rocm: u32) {
    assert_all_kernels_traced(&Job::new("hsa_racing_init").rocm(rocm).run());
}

fn kernels_in_flight_at_the_end_are_stored_as_unfinished(rocm: u32) {
    for ending in ["destroy", "exit", "kill"] {
        let run = Job::of(&["hsa_in_flight", ending]).rocm(rocm).run_to_any_end();
        assert_eq!(
            run.status.into_raw(),
            if ending == "kill" { libc::SIGKILL } else { 0 },
            "{}",
            run.stderr
        );
        let timeline = run.timeline();
        let mut kernels = timeline.of_kind("kernel");
        kernels.sort_by_key(|kernel| kernel.number("dispatch_id"));
        let unfinished: Vec<bool> = kernels.iter().map(|kernel| kernel.is_unfinished()).collect();
        assert_eq!(unfinished, [false, false, false, true, true, true, true, true], "{ending}");
    }
}

fn the_programs_own_timing_queries_get_the_kernels_times(rocm: u32) {
    let run = Job::new("hsa_timing").rocm(rocm).run();
    let truth = kernels_run(&run);
    let [first, .., paused, _, cooperative, last] = &truth[..] else { panic!() };
    assert_program_saw(&run, &[first, first, paused, cooperative]);

    let timeline = run.timeline();
    let kernels = timeline.of_kind("kernel");
    assert_eq!(kernels.len(), truth.len() - 1);
    assert_same_times(kernels.last().unwrap().times(), last.times());
    assert!(!run.stderr.contains("not seen: hsa"), "{}", run.stderr);

    let range = timeline.only("first");
    assert_eq!(
        (kernels[0].number("range_id"), &kernels[0].args["range"]),
        (range.correlation_id(), &"first".into())
    );
    assert!(!kernels[1].args.contains_key("range"));
}

fn a_traced_dispatch_allocates_nothing(rocm: u32) {
    let run = Job::new("hsa_no_malloc").rocm(rocm).run();
    assert_eq!(run.stdout, "0 allocations\n");
    assert_all_kernels_traced(&run);
}

fn another_tools_intercept_queues_work_beside_ours(rocm: u32) {
    let run = Job::new("hsa_dispatch 1000")
        .rocm(rocm)
        .env("HSA_TOOLS_LIB", built("libpass_through.so").display())
        .run();
    assert_contains(&run.stderr, "passed on 1001 packets");
    assert_all_kernels_traced(&run);
}

fn hip_kernels_are_traced(rocm: u32) {
    let run = Job::new(&format!("hip_saxpy_{rocm} 100")).rocm(rocm).env("SIMGPU_DEVICES", 2).run();
    let timeline = assert_all_kernels_traced(&run);
    assert_eq!(
        timeline.of_kind("kernel").iter().filter(|kernel| kernel.name.contains("saxpy")).count(),
        204
    );
}

fn openmp_target_kernels_are_traced(rocm: u32) {
    let timeline = assert_all_kernels_traced(
        &Job::new("omp_target").rocm(rocm).env("SIMGPU_DEVICES", 2).run(),
    );
    assert!(
        timeline.of_kind("kernel").iter().map(|kernel| kernel.number("agent")).eq([1, 1, 2, 2])
    );
}
