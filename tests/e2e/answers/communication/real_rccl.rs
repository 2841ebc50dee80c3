//! Faults that are planted in a program on the real RCCL, whose kernels wait on the simulated GPUs.

use super::*;

#[test]
fn the_slow_rank_and_the_time_lost_to_it_agree_with_the_simulator() {
    let run = rccl_ranks("processes steps=6 slow=1").run();
    let (answers, truth) = (answers_of(&run), run.truth());
    let kernels = || truth.iter().filter(|it| it.is_collective());
    let communication = &answers["communication"];
    let late = &communication["late_ranks"]["rows"][0];
    assert_eq!(late["rank"], 1);
    assert_within(
        20_000,
        &late["lost_ns"],
        kernels().filter(|it| it.device == 0).map(|it| it.waited).sum(),
    );
    assert_within(20_000, &communication["waiting_ns"], kernels().map(|it| it.waited).sum());
    assert_within(
        20_000,
        &communication["exposed_ns"],
        kernels().map(|it| it.end - it.start).sum(),
    );
    assert_eq!(late["meanwhile"][0]["name"], "load");
    let row = &communication["collectives"]["rows"][0];
    assert_eq!([number(&row["count"]), number(&row["max_bytes"])], [6, 1 << 20]);
}

#[test]
fn a_missing_call_is_found_with_only_totals_while_the_job_runs_and_after_it_is_killed() {
    let status = format!("{} status trace > status", executable().display());
    let poll = format!("until {status} && grep -q cause: status; do sleep 0.1; done; sleep 0.3");
    let job = rccl_ranks("processes steps=3 missing=1").env("ROCPROF_TOTALS_ONLY", 1);
    let run = job.env("WHEN_STUCK", format!("unset LD_PRELOAD; {poll}")).run();
    let running = std::fs::read_to_string(run.path("status")).unwrap();
    assert_contains(&running, "cause: rank 1 has not entered all_reduce (collective 3 of RCCL");
    assert_contains(&running, "\n  rank 1: in range step > range checkpoint\n");
    let killed = status_of(&run.path("trace"));
    assert_contains(&killed, "cause: rank 1 never entered all_reduce (collective 3 of RCCL");
}

#[test]
fn a_mismatched_size_is_found_among_the_ranks_of_one_process() {
    let job = rccl_ranks("threads steps=2 mismatch=1").env("ROCPROF_KEEP_LAST", "1M");
    let status = status_of(&job.run_to_any_end().path("trace"));
    assert_contains(&status, "cause: ranks gave different sizes for collective 2 of RCCL");
    assert_contains(&status, "rank 0: all_reduce of 1,048,576 bytes");
    assert_contains(&status, "rank 1: all_reduce of 2,097,152 bytes");
}
