//! A GPU's kernels run one at a time while they are counted, and no program hangs for it.

use super::*;

fn overlaps(run: &Run, device: u64) -> usize {
    let kernels: Vec<Truth> =
        kernels_of(run).into_iter().filter(|it| it.device == device).collect();
    kernels.windows(2).filter(|pair| pair[1].start < pair[0].end).count()
}

#[test]
fn kernels_are_serialized_only_on_a_gpu_that_counts() {
    let run = (counting("hsa_dispatch 200 8 4", "SQ_WAVES:device=0").env("SIMGPU_DEVICES", 2))
        .env("SIMGPU_KERNEL_NS", 1_000_000)
        .run();
    assert_eq!((overlaps(&run, 0), overlaps(&run, 1) > 0), (0, true));
    let rows = table_of(&run.path("trace"));
    assert_eq!(rows.len(), 104);
    assert_true(&rows, &run);
}

#[test]
fn kernels_run_together_again_after_the_last_one_that_is_counted() {
    // Each thread launches on two queues, so their kernels overlap even if the threads do not.
    let run = (counting("hsa_dispatch 200 8 4", "SQ_WAVES")
        .env("ROCPROF_COUNTER_DISPATCHES", "1-8"))
    .env("SIMGPU_KERNEL_NS", 1_000_000)
    .run();
    let rows = table_of(&run.path("trace"));
    assert_true(&rows, &run);
    assert_eq!((rows.len(), overlaps(&run, 0) > 0), (8, true));
}

#[test]
fn a_kernel_may_wait_for_one_that_is_submitted_later() {
    all_counted(&counting("hsa_crossed 1", "SQ_WAVES").run());
    all_counted(&counting("hsa_relay", "SQ_WAVES").env("SIMGPU_DEVICES", 2).run());
}

#[test]
fn a_whole_queue_may_be_filled_behind_a_gate() {
    let run = counting("hsa_gate", "SQ_WAVES").run();
    let rows = table_of(&run.path("trace"));
    assert_eq!(rows.len(), 2 * 4095);
    assert!(rows.iter().all(|row| row.values["SQ_WAVES"] == 1.0));
}

#[test]
fn a_kernel_that_outlasts_the_timeout_lets_others_run_and_its_loss_is_counted() {
    let run = (counting("hsa_crossed 3000", "SQ_WAVES").env("SIMGPU_WORKGROUP_NS", 1_000_000))
        .env("ROCPROF_COUNTER_PATIENCE", "0.5")
        .run();
    assert_contains(run.messages()[0], "ROCPROF_COUNTER_PATIENCE");
    let rows = table_of(&run.path("trace"));
    assert_true(&rows, &run);
    assert_eq!(rows.iter().map(|row| row.id).collect::<Vec<_>>(), [1, 2, 5]);
    assert_eq!((overlaps(&run, 0), run.timeline().of_kind("kernel").len()), (1, 5));
    assert_contains(&run.summary(), "dropped: 2: counters of kernels");
}

#[test]
fn kernels_that_were_waited_for_have_their_values_after_a_kill() {
    for line in ["hsa_waited wait", "hsa_waited handler", "hip_hazards_7 waited stream"] {
        let run = counting(line, "SQ_WAVES").run_to_any_end();
        assert!(all_counted(&run).len() >= 100, "{line}");
        crate::sources::signals::assert_nothing_in_flight(&run);
    }
    // The program sees this kernel's own signal before the packets that read its counters have run.
    all_counted(&counting("hsa_waited kernel", "SQ_WAVES").run_to_any_end());
}
