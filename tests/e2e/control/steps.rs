//! Totals by step, in the mode that keeps only totals.

use super::*;
use crate::answers::answers_with;

fn stored_bytes(run: &Run) -> u64 {
    run.files("trace").iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn totals_by_step_name_a_slow_step_and_its_late_rank() {
    let job = rccl_ranks("processes steps=40 slow=1 slow_step=25 slow_ms=1500");
    let run = job.env("ROCPROF_TOTALS_ONLY", 1).run();
    assert!(run.timeline().of_kind("kernel").is_empty());
    let (answers, summary) = (answers_with(&run.path("trace"), &[]), run.summary());
    assert_contains(&summary, "Step 25");
    assert_contains(&summary, "The other ranks wait for it.");
    // The step is as slow on the rank that waits, so either may come first.
    let slowest = &answers["steps"]["slowest"].as_array().unwrap()[..2];
    let late = slowest.iter().find(|step| step["is_late"] == true).unwrap();
    let rank = &answers["processes"][late["process"].as_u64().unwrap() as usize]["rank"];
    assert!(late["number"] == 25 && rank == 1, "{slowest:#?}");
    assert_contains(&late.to_string(), "load");
}

#[test]
fn a_step_takes_under_2500_bytes_however_much_it_has() {
    let bytes = |steps: u64| {
        let mut job = service(6).env("ROCPROF_TOTALS_ONLY", 1).env("ROCPROF_TRACE", "all").serve();
        let inside = String::from_iter(
            (b'A'..=b'z')
                .flat_map(|a| ['x', 'y', 'z'].map(|b| format!("push {}{b}; pop; ", a as char))),
        );
        (0..steps).for_each(|_| job.send(&format!("push step; {inside}first 20; copy; pop")));
        job.ask("mark end");
        let run = job.finish();
        let found = &answers_with(&run.path("trace"), &[])["steps"];
        assert_eq!(
            ["warm_up", "steady"]
                .map(|part| found[part]["count"].as_u64().unwrap())
                .iter()
                .sum::<u64>(),
            steps
        );
        stored_bytes(&run)
    };
    let each = (bytes(120) - bytes(20)) / 100;
    assert!((64..2500).contains(&each), "{each}");
}
