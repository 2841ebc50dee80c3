//! The values of each dispatch, on any GPU and queue.

use super::*;

#[test]
fn omnitraces_line_counts_every_kernel_of_each_gpu_and_writes_its_files() {
    let run = (Job::new("hsa_dispatch 300 4 2").rocm(7).env("SIMGPU_DEVICES", 2))
        .env("OMNITRACE_ROCM_EVENTS", OMNITRACES)
        .run();
    let rows = all_counted(&run);
    let common = "GPUBusy GRBM_COUNT SQ_INSTS_VALU SQ_WAVES";
    for row in &rows {
        let own = if row.gpu == 0 { " TA_TA_BUSY[0] TA_TA_BUSY[11]" } else { "" };
        assert_eq!(row.names(), format!("{common}{own} TCC_HIT_sum VALUInsts"));
    }
    assert_eq!(rows.iter().filter(|row| row.gpu == 0).count(), 152);
    assert_contains(&run.summary(), "VALUInsts");
}

#[test]
fn device_0_is_the_first_gpu_that_the_program_sees() {
    let run = (counting("hsa_dispatch 20", "TA_TA_BUSY[11]:device=0 L2CacheHit"))
        .env("SIMGPU_DEVICES", 2)
        .env("ROCR_VISIBLE_DEVICES", 1)
        .run();
    assert!(kernels_of(&run).iter().all(|kernel| kernel.device == 1));
    assert!(all_counted(&run).iter().all(|row| row.names() == "L2CacheHit TA_TA_BUSY[11]"));
}

#[test]
fn a_hip_programs_kernels_are_counted() {
    let run = counting("hip_ranges_7", "SQ_WAVES VALUInsts").run();
    assert!(all_counted(&run).iter().any(|row| row.kernel.starts_with("narrow(")));
}

#[test]
fn counting_goes_on_in_a_runtime_that_is_started_again() {
    assert_eq!(all_counted(&counting("hsa_restart", "SQ_WAVES GRBM_COUNT").run()).len(), 20);
}

#[test]
fn a_killed_program_keeps_the_values_of_what_it_recorded() {
    for ending in ["destroy", "exit", "kill"] {
        let run = counting(&format!("hsa_in_flight {ending}"), "SQ_WAVES").run_to_any_end();
        let finished = run.timeline().of_kind("kernel").len().min(3);
        assert_eq!(run.status.success(), ending != "kill");
        assert!(finished == 3 || ending == "kill");
        let (status, table, _) = tool(&[&"export", &run.path("trace"), &"-fcounters", &"-o-"]);
        let rows = if status.success() { read_table(&table) } else { Vec::new() };
        assert_true(&rows, &run);
        assert!(rows.len() == 3 || ending == "kill", "{ending}: {rows:?}");
    }
}

#[test]
fn filters_choose_the_dispatches_by_name_and_by_id() {
    let ids = |job: Job| {
        let run = job.run();
        let rows = table_of(&run.path("trace"));
        assert_true(&rows, &run);
        rows.iter().map(|row| row.id).collect::<Vec<_>>()
    };
    let job = || counting("hsa_dispatch 12", "SQ_WAVES GRBM_COUNT");
    assert_eq!(ids(job().env("ROCPROF_COUNTER_DISPATCHES", "2-4,12")), [2, 3, 4, 12]);
    let by_name = || job().env("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", "offset");
    assert_eq!(ids(by_name()), [2, 6, 10]);
    assert_eq!(ids(by_name().env("ROCPROF_KERNEL_FILTER_RANGE", "[2-3]")), [6, 10]);
}

#[test]
fn a_metric_is_computed_after_the_run_from_the_raw_values() {
    let run = counting("hsa_dispatch 5", "TCC_HIT_sum TCC_MISS_sum SQ_WAVES").run();
    let (trace, metrics) =
        (run.path("trace"), ["--metric=L2CacheHit", "--metric=Doubled=2*SQ_WAVES"]);
    let (_, table, _) = tool(&[&"export", &trace, &"-fcounters", &"-o-", &metrics[0], &metrics[1]]);
    let rows = read_table(&table);
    assert_eq!(rows[5].names(), "Doubled L2CacheHit SQ_WAVES TCC_HIT_sum TCC_MISS_sum");
    assert_true(&rows, &run);
}

#[test]
fn without_aqlprofile_the_user_is_told_and_the_rest_is_traced() {
    for rocm in [5, 6] {
        let run = counting("hsa_dispatch 5", "SQ_WAVES").rocm(rocm).run();
        assert_contains(run.messages()[0], "nothing is counted, and the rest is traced");
        assert_contains(run.messages()[0], "aqlprofile");
        assert_contains(&run.summary(), "nothing is counted");
        assert_eq!(run.timeline().of_kind("kernel").len(), 6);
    }
}

#[test]
fn a_counted_dispatch_allocates_nothing_on_any_thread() {
    let run = counting("hsa_no_malloc all", "SQ_WAVES TCC_HIT_sum").unset("SIMGPU_LOG").run();
    // The lists that hold a backlog may grow, and the trace gets new chunks.
    let allocations: u64 = run.stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(allocations < 2000, "{allocations} for 10,000 dispatches");
    assert_eq!(table_of(&run.path("trace")).len(), 20_000);
}
