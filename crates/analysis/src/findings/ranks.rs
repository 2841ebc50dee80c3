//! Findings about the differences between ranks.

use super::short;
use crate::answers::{Answers, Finding, Imbalance, share};
use crate::communication::is_communication_row;
use rocprof_trace::text::time;

pub(super) fn slowest_rank(answers: &Answers) -> Option<Finding> {
    // The rank that spends the most time in communication is the one that waits, not the slow one.
    let is_work = |row: &&Imbalance| !is_communication_row(row.section, &row.name);
    let worst = answers.ranks.as_ref()?.imbalances.rows.iter().find(is_work)?;
    let (rank, excess) = (worst.spread.max_rank, worst.spread.excess_ns());
    let name = short(&worst.name);
    Some(Finding {
        topic: "ranks",
        share: share(excess, answers.elapsed_ns)?.min(1.0),
        text: format!("Rank {rank} spends {} more than the mean rank in {name}.", time(excess)),
        saving_ns: excess.min(answers.elapsed_ns),
        advice: format!("Compare it with the others by --rank {rank}, and split that work evenly."),
    })
}
