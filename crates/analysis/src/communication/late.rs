//! Finds the ranks that the others waited for.

use super::matching::Instance;
use super::meanwhile::Comparison;
use super::scan::RankTotals;
use super::{Jobs, Member};
use crate::answers::{LateGroup, LateRank, Top, sum};
use crate::scan::ScanContext;
use rocprof_settings::Numbers;
use rocprof_trace::Error;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The latest rank is looked into if its delay is one part in this many of its time.
const LEAST_PART: u64 = 50;
/// Ranks are about as late as the latest if they cost the others one part in this many of that.
const SIMILAR_PART: u64 = 4;

#[derive(Default)]
struct Lateness {
    last_in: u64,
    collectives_ns: u64,
    messages_ns: u64,
    delay_ns: u64,
    /// The rank that lost the most time to it in messages.
    waiter: Option<Member>,
}

impl Lateness {
    fn lost_ns(&self) -> u64 {
        self.collectives_ns.saturating_add(self.messages_ns)
    }
}

#[derive(Default)]
pub(super) struct LateRanks(FxHashMap<Member, Lateness>);

impl Instance {
    /// Returns how long the other ranks waited for the last one, if that is known to be the rank
    /// with the shortest time.
    pub(super) fn lost_to_last(&self) -> Option<u64> {
        Some(self.waiting_ns()).filter(|&it| it > 0 && self.is_synchronizing && self.is_complete())
    }
}

impl LateRanks {
    pub(super) fn add_collective(&mut self, instance: &Instance) {
        if let Some(lost_ns) = instance.lost_to_last() {
            let late = self.0.entry(instance.last).or_default();
            late.last_in += 1;
            late.collectives_ns = late.collectives_ns.saturating_add(lost_ns);
            let others = u64::from(instance.count).saturating_sub(1).max(1);
            late.delay_ns = late.delay_ns.saturating_add(lost_ns / others);
        }
    }

    /// Blames the waiting in messages on the ranks that work the longest.
    ///
    /// A delay travels from neighbour to neighbour, so the peer of a long wait has usually just
    /// waited itself. But the ranks of a job take about equally long, so what one works more is
    /// what the others wait more.
    pub(super) fn estimate_for_messages(&mut self, ranks: &[RankTotals], jobs: &Jobs) {
        let mut groups = BTreeMap::<_, Vec<&RankTotals>>::new();
        for rank in ranks {
            let Member { process, agent } = rank.member;
            groups
                .entry((jobs.of_process(process as usize), agent.is_some()))
                .or_default()
                .push(rank);
        }
        for ranks in groups.values() {
            if ranks.iter().all(|rank| rank.is_whole && rank.size as usize <= ranks.len()) {
                self.estimate_in_job(ranks);
            }
        }
    }

    fn estimate_in_job(&mut self, ranks: &[&RankTotals]) {
        let Some(slowest) = ranks.iter().max_by_key(|rank| rank.work_ns()) else { return };
        // Transfers take the slowest rank's time too, so only the excess over that is waiting.
        let lost_by = |rank: &RankTotals| {
            let waiting = rank.unsynchronized_ns.saturating_sub(slowest.unsynchronized_ns);
            waiting.min(slowest.work_ns() - rank.work_ns())
        };
        let all_work: u128 = ranks.iter().map(|rank| u128::from(rank.work_ns())).sum();
        let usual = slowest.work_ns().midpoint((all_work / ranks.len() as u128) as u64);
        let (slow, waiting): (Vec<&RankTotals>, Vec<_>) =
            ranks.iter().partition(|rank| rank.work_ns() > usual);
        let lost_ns = sum(waiting.iter().map(|rank| lost_by(rank)));
        let waiter = waiting.iter().max_by_key(|rank| lost_by(rank)).map(|rank| rank.member);
        let all_excess: u128 = slow.iter().map(|rank| u128::from(rank.work_ns() - usual)).sum();
        for rank in slow.iter().filter(|_| lost_ns > 0) {
            let part =
                (u128::from(lost_ns) * u128::from(rank.work_ns() - usual) / all_excess) as u64;
            let late = self.0.entry(rank.member).or_default();
            (late.messages_ns, late.waiter) = (part, waiter);
            late.delay_ns = late.delay_ns.saturating_add(part / waiting.len() as u64);
        }
    }

    /// Returns the `top` latest ranks, and the group of those that stand out together.
    pub(super) fn answer(
        self,
        ranks: &[RankTotals],
        context: &ScanContext,
    ) -> Result<(Top<LateRank>, Option<LateGroup>), Error> {
        let (shared, top) = (&context.communication, context.top);
        let with_lateness = ranks.iter().filter_map(|rank| Some((rank, self.0.get(&rank.member)?)));
        let mut late: Vec<_> = with_lateness.collect();
        late.sort_by_key(|(_, lateness)| Reverse(lateness.lost_ns()));
        let describe = |&(rank, lateness): &(&RankTotals, &Lateness)| {
            let (process, texts) = (rank.member.process as usize, &shared.trace.texts);
            let catalog = &shared.processes[process].catalog;
            LateRank {
                rank: rank.heat_row.rank,
                process,
                gpu: rank.member.agent.map(|agent| catalog.agent_name(agent.into(), texts)),
                last_in: lateness.last_in,
                collectives_ns: lateness.collectives_ns,
                messages_ns: lateness.messages_ns,
                lost_ns: lateness.lost_ns(),
                delay_ns: lateness.delay_ns,
                meanwhile: None,
                sampled: Vec::new(),
            }
        };
        let mut rows: Vec<_> = late.iter().take(top).map(describe).collect();
        if let Some((row, &(rank, lateness))) = rows.first_mut().zip(late.first())
            && lateness.delay_ns >= rank.span.end.saturating_sub(rank.span.start) / LEAST_PART
        {
            let comparison = match lateness.waiter {
                Some(waiter) if lateness.messages_ns > lateness.collectives_ns => {
                    Comparison::of_whole_spans(rank, waiter, ranks)
                }
                _ => Comparison::before_collectives(rank, ranks, shared)?,
            };
            if let Some(comparison) = comparison {
                row.sampled = comparison.extra_samples(row.delay_ns, context)?;
                let symbols = &mut context.symbols.lock();
                row.meanwhile = Some(comparison.extra_work(row.delay_ns, shared, symbols)?);
            }
        }
        Ok((Top { of: late.len(), rows }, group_of(&late, ranks.len())))
    }
}

/// Returns the latest rank, with those that are about as late if they are few among `all` ranks.
fn group_of(late: &[(&RankTotals, &Lateness)], all: usize) -> Option<LateGroup> {
    let least = late.first()?.1.lost_ns() / SIMILAR_PART;
    let similar = late.partition_point(|(_, lateness)| lateness.lost_ns() >= least);
    let group = &late[..if similar <= all / SIMILAR_PART as usize { similar } else { 1 }];
    Some(LateGroup {
        ranks: Numbers::of(group.iter().map(|(rank, _)| rank.heat_row.rank))?,
        lost_ns: sum(group.iter().map(|(_, lateness)| lateness.lost_ns())),
        delay_ns: sum(group.iter().map(|(_, lateness)| lateness.delay_ns)),
    })
}
