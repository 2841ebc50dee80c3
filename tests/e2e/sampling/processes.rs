//! Children, ranks, and jobs that are killed.

use super::*;
use crate::launch::script;

/// Returns the rank and the number of records of each process that ran for a tenth of a second.
fn busy_processes(answers: &Value) -> Vec<(Option<u64>, u64)> {
    let threads = list(&answers["samples"]["threads"]["rows"]).iter();
    let busy = threads
        .filter(|it| it["name"] == "sampled" && number(&it["running_ns"]) > 100 * MILLISECOND);
    let process = |thread: &Value| &answers["processes"][number(&thread["process"]) as usize];
    let mut found =
        Vec::from_iter(busy.map(process).map(|it| (it["rank"].as_u64(), number(&it["records"]))));
    found.sort_unstable();
    found
}

#[test]
fn a_child_and_a_program_after_exec_have_their_own_samples_and_short_commands_leave_no_file() {
    let run = script(
        "rocprof-rs --sample=500 -d trace -f none -- sh -c '/bin/true; sampled children; /bin/true'
         rocprof-rs runs trace --json",
    );
    let run = run.run();
    let answers = answers_of(&run);
    assert_ran(&answers, "short_work", 120);
    assert_ran(&answers, "long_work", 300);
    assert_eq!(busy_processes(&answers), [(None, 0), (None, 1)]);
    let runs: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((list(&runs).len(), number(&runs[0]["processes"])), (1, 2));
}

#[test]
fn each_rank_has_its_samples_with_one_launcher_for_each_or_one_for_all() {
    let (launcher, mpirun) = ("rocprof-rs --sample=500 -d trace -f none --", "mpirun -n 2");
    for [outer, inner] in [[mpirun, launcher], [launcher, mpirun]] {
        let answers =
            answers_of(&script(&format!("{outer} {inner} sampled traced")).with_mpi().run());
        assert_eq!(busy_processes(&answers), [(Some(0), 1), (Some(1), 1)], "{outer}");
        assert_ran(&answers, "long_work", 600);
        assert_eq!(answers["warnings"], serde_json::json!([]));
    }
}

#[test]
fn a_rank_that_is_not_traced_is_not_sampled() {
    let run = script(
        "rocprof-rs --sample=500 --profile-mpi-ranks 1 -d trace -f none -- \
         sh -c 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 sampled traced; done'",
    );
    assert_eq!(busy_processes(&answers_of(&run.run())), [(Some(1), 1)]);
}

#[test]
fn the_samples_can_be_read_while_a_job_hangs_and_after_its_launcher_is_killed() {
    let run = script(
        "rocprof-rs --sample=500 -d trace -- sampled hang &
         until rocprof-rs summary trace 2>/dev/null | grep -q 'pause, under main'; do sleep 0.3; done
         kill -KILL $!",
    );
    assert_ran(&answers_of(&run.run()), "long_work", 300);
}

#[test]
fn a_program_that_only_sleeps_is_shown_asleep_and_keeps_its_status() {
    let run = script("rocprof-rs --sample -d trace -f none -- perl -e 'sleep 1; exit 7'");
    let run = run.run_to_any_end();
    assert_eq!(run.status.code(), Some(7), "{}", run.stderr);
    let samples = &answers_of(&run)["samples"];
    assert_eq!(number(&samples["period_ns"]), 1_000_000_000 / 99);
    assert!(
        number(&samples["threads"]["rows"][0]["blocked_ns"]) >= 1000 * MILLISECOND,
        "{samples}"
    );
}
