//! Many ranks in one summary.

use super::*;
use std::process::Command;

#[test]
fn the_slow_rank_is_named_with_what_it_was_slow_in() {
    // The last range outlasts all that came before it together, however long that took.
    let run = sleeping(
        "start=$(date +%s%3N)
         OMPI_COMM_WORLD_RANK=0 $0 solve 100 & OMPI_COMM_WORLD_RANK=1 $0 solve 100 & wait
         OMPI_COMM_WORLD_RANK=2 sh -c \"$0 solve 100 output 50
             $0 solve \\$((350 + \\$(date +%s%3N) - $start))\"",
    );
    let (answers, timeline) = (answers_of(&run), run.timeline());
    let of_rank = |rank: u64, name| -> Vec<&Event> {
        let has_rank = |process: &&Value| process["rank"] == rank;
        let processes = list(&answers["processes"]).iter().filter(has_rank);
        let pids: Vec<_> = processes.map(|process| number(&process["pid"])).collect();
        timeline.named(name).into_iter().filter(|range| pids.contains(&range.pid)).collect()
    };
    let totals =
        [0, 1, 2].map(|rank| of_rank(rank, "solve").iter().map(|it| it.duration()).sum::<u64>());
    let (ranks, tolerance) = (&answers["ranks"], 500_000);
    let worst = &ranks["imbalances"]["rows"][0];
    assert!(ranks["count"] == 3 && worst["name"] == "solve" && worst["max_rank"] == 2, "{ranks:#}");
    assert_within(tolerance, &worst["min_ns"], totals[0].min(totals[1]));
    assert_within(tolerance, &worst["mean_ns"], totals.iter().sum::<u64>() / 3);
    assert_within(tolerance, &worst["max_ns"], totals[2]);
    assert_eq!(row(&ranks["imbalances"], "output")["min_ns"], 0);

    // On one clock, rank 2 begins after the others have ended.
    let [first, late] = [[0, 1], [2, 2]].map(|ranks| {
        ranks.iter().flat_map(|&rank| of_rank(rank, "solve")).map(Event::start).min().unwrap()
    });
    let lag = number(&ranks["start"]["max_ns"]) - number(&ranks["start"]["min_ns"]);
    assert_within(1000, &lag.into(), late - first);
    assert_contains(&run.summary(), "* Rank 2 spends ");
    assert_eq!(answers_with(&run.path("trace"), &["--rank", "0-1"])["ranks"]["count"], 2);
}

#[test]
fn a_thousand_ranks_need_only_a_few_open_files() {
    let run = sleeping(
        "rank=0
         while [ $rank -lt 1000 ]; do OMPI_COMM_WORLD_RANK=$rank $0 step 0; rank=$((rank + 1)); done",
    );
    for (verb, part) in
        [("summary", "imbalance between 1,000 ranks"), ("report -o -", "1,000 ranks on ")]
    {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -n 16 && exec \"$0\" {verb} \"$1\"")]);
        let (status, stdout, stderr) = execute(command.arg(executable()).arg(run.path("trace")));
        assert!(status.success() && stderr.is_empty(), "{stderr}");
        assert_contains(&stdout, part);
    }
    assert_eq!(row(&answers_of(&run)["sections"]["ranges"], "step")["count"], 1000);
}
