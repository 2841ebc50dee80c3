//! Measures the imbalance at each barrier: by how much the busiest thread's work since the barrier
//! before exceeds its team's mean.
//!
//! A barrier's record does not name its team, but the implicit task that is stored after it does.
//! Within a team, the threads of one barrier are those whose waits overlap, since none leaves before
//! the last has come. That holds however many records are missing. A region with too many barriers
//! to remember is measured while it is read, by those overlaps alone.

use crate::rows::{ByRow, RowId, Rows};
use crate::scan::span::{Clock, Span};
use rustc_hash::FxHashMap;
use std::num::Saturating;

/// The most arrivals that wait for their implicit task, and the most that wait for their team.
const MAX_ARRIVALS: usize = 1 << 19;
/// The number of arrivals that are sorted at once, which is small enough for the cache.
const BATCH: usize = 1 << 12;
/// Beyond this many, the threads that are in no region are forgotten.
const MAX_THREADS: usize = 1 << 15;

/// One thread's stay in one barrier. Its times are ticks.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Its length, less the tasks that the thread ran meanwhile.
    pub(super) wait: u64,
    /// The thread's waits for locks and for tasks since the barrier before.
    pub(super) other_waits: u64,
    /// The end of that barrier, or zero if it is not known.
    pub(super) since: u64,
    pub(super) row: RowId,
    pub(super) tid: u32,
    pub(super) is_finished: bool,
    /// Whether it has an address in the program. A barrier that ends its region may be a tail call,
    /// and before LLVM 19 a worker's last barrier has no address.
    pub(super) has_site: bool,
}

impl Arrival {
    /// Returns the time since the barrier before in which the thread was not waiting in this one.
    fn time_outside(&self) -> u64 {
        self.end.saturating_sub(self.since).saturating_sub(self.wait)
    }
}

/// Sums one time over the threads of a barrier.
#[derive(Clone, Copy, Default)]
struct OverThreads {
    total: Saturating<u64>,
    most: u64,
}

impl OverThreads {
    #[inline(always)]
    fn add(&mut self, ticks: u64) {
        *self = Self { total: self.total + Saturating(ticks), most: self.most.max(ticks) };
    }
}

/// One run of a parallel region.
#[derive(Clone, Copy)]
pub(super) struct Team {
    pub(super) id: u64,
    pub(super) region: RowId,
    pub(super) size: u32,
}

/// The nanoseconds that some barriers have cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Balance {
    pub(super) count: u64,
    pub(super) busiest: Saturating<u64>,
    pub(super) imbalance: Saturating<u64>,
    /// The team's mean wait, less what is due to uneven work and uneven waits for locks.
    pub(super) cost: Saturating<u64>,
}

impl Balance {
    #[inline(always)]
    pub(super) fn add(&mut self, other: Self) {
        self.count += other.count;
        self.busiest += other.busiest;
        self.imbalance += other.imbalance;
        self.cost += other.cost;
    }
}

#[derive(Default)]
struct Thread {
    arrivals: Vec<Arrival>,
    last_end: u64,
    /// The barriers that were measured before their region was known, and the start of the first.
    measured: Option<(u64, Balance)>,
}

#[derive(Default)]
pub(super) struct Barriers {
    threads: FxHashMap<u32, Thread>,
    /// The number of arrivals in `threads`.
    without_team: usize,
    in_teams: Vec<(Team, Arrival)>,
    /// How many of those were left over from the last batch.
    incomplete: usize,
    pub(super) helper_team: Option<u64>,
    pub(super) helper_threads: Vec<u32>,
    pub(super) by_barrier: ByRow<Balance>,
    pub(super) by_region: ByRow<Balance>,
}

/// Returns how many of some arrivals, which are sorted by their starts, are in the first's barrier.
#[inline(always)]
fn in_first_barrier<'a>(arrivals: impl Iterator<Item = &'a Arrival>) -> usize {
    let mut first_end = u64::MAX;
    let overlaps = |arrival: &&Arrival| {
        let overlaps = arrival.start < first_end;
        first_end = first_end.min(arrival.end);
        overlaps
    };
    arrivals.take_while(overlaps).count().max(1)
}

impl Barriers {
    #[inline]
    pub(super) fn arrive(&mut self, arrival: Arrival, clock: &Clock, rows: &mut Rows) {
        let thread = self.threads.entry(arrival.tid).or_default();
        let since = std::mem::replace(&mut thread.last_end, arrival.end);
        thread.arrivals.push(Arrival { since, ..arrival });
        self.without_team += 1;
        if self.without_team >= MAX_ARRIVALS {
            self.measure_older_half(clock, rows);
        }
    }

    /// Gives the barriers in a thread's implicit task to its team. Returns false if it had none.
    #[inline]
    pub(super) fn join(&mut self, task: &Span, team: Team, clock: &Clock, rows: &mut Rows) -> bool {
        let Some(thread) = self.threads.get_mut(&task.tid) else { return false };
        let within = thread.arrivals.iter().rev().take_while(|it| it.start >= task.start).count();
        let first = thread.arrivals.len() - within;
        if let Some(arrival) = thread.arrivals.get_mut(first) {
            // For the region around this one, the work goes on from its own last barrier.
            thread.last_end = arrival.since;
            arrival.since = arrival.since.max(task.start);
        }
        self.in_teams.extend(thread.arrivals.drain(first..).map(|arrival| (team, arrival)));
        self.without_team -= within;
        if let Some((_, measured)) = thread.measured.take_if(|(start, _)| *start >= task.start) {
            self.by_region.at(team.region).add(measured);
            thread.last_end = 0;
            thread.arrivals.shrink_to_fit();
        }
        if self.in_teams.len() >= self.incomplete + self.incomplete / 2 + BATCH {
            self.measure_teams(self.incomplete >= MAX_ARRIVALS, clock, rows);
        }
        within > 0
    }

    /// Adds one barrier's waits to their rows, and returns what it cost. A barrier with no place of
    /// its own in the program is listed under its region, if that is known.
    #[inline(always)]
    fn measure<'a>(
        &mut self,
        arrivals: impl Iterator<Item = &'a Arrival>,
        region: Option<RowId>,
        clock: &Clock,
        rows: &mut Rows,
    ) -> Balance {
        let [mut work, mut outside, mut wait] = [OverThreads::default(); 3];
        let (mut threads, mut named, mut is_known) = (0, region, true);
        for arrival in arrivals {
            if arrival.is_finished {
                rows.add(arrival.row, clock.nanos(arrival.wait));
            }
            if arrival.has_site || named.is_none() {
                named = Some(arrival.row);
            }
            (threads, is_known) = (threads + 1, is_known && arrival.since != 0);
            work.add(arrival.time_outside().saturating_sub(arrival.other_waits));
            outside.add(arrival.time_outside());
            wait.add(arrival.wait);
        }
        let Some(row) = named else { return Balance::default() };
        let excess = |of: OverThreads| of.most - of.total.0 / threads;
        // A lone thread's wait is for others whose records are missing.
        let cost =
            if threads > 1 { (wait.total.0 / threads).saturating_sub(excess(outside)) } else { 0 };
        let [busiest, imbalance, cost] = [work.most, excess(work), cost]
            .map(|ticks| Saturating(if is_known { clock.nanos(ticks) } else { 0 }));
        let balance = Balance { count: 1, busiest, imbalance, cost };
        self.by_barrier.at(row).add(balance);
        balance
    }

    /// Measures each barrier that has its whole team, or with `is_last` every barrier.
    #[inline(never)]
    fn measure_teams(&mut self, is_last: bool, clock: &Clock, rows: &mut Rows) {
        if self.threads.len() > MAX_THREADS {
            self.threads.retain(|_, thread| !thread.arrivals.is_empty());
        }
        let mut all = std::mem::take(&mut self.in_teams);
        // The stable sort is faster here, since each thread's arrivals are a sorted run.
        all.sort_by_key(|(team, arrival)| (team.id, arrival.start));
        let (mut next, mut kept) = (0, 0);
        while let Some(&(team, _)) = all.get(next) {
            let members = all[next..].iter().take(team.size as usize);
            let members = members.take_while(|(other, _)| other.id == team.id);
            let count = in_first_barrier(members.map(|(_, arrival)| arrival));
            let arrivals = all[next..next + count].iter().map(|(_, arrival)| arrival);
            if self.helper_team == Some(team.id) {
                self.helper_threads.extend(arrivals.map(|arrival| arrival.tid));
            } else if is_last || count >= team.size as usize {
                let balance = self.measure(arrivals, Some(team.region), clock, rows);
                self.by_region.at(team.region).add(balance);
            } else {
                all.copy_within(next..next + count, kept);
                kept += count;
            }
            next += count;
        }
        all.truncate(kept);
        (self.in_teams, self.incomplete) = (all, kept);
    }

    #[cold]
    fn measure_older_half(&mut self, clock: &Clock, rows: &mut Rows) {
        self.measure_without_team(self.without_team / 2, clock, rows);
    }

    /// Measures the barriers of at least the first `count` arrivals whose team is not known yet.
    fn measure_without_team(&mut self, count: usize, clock: &Clock, rows: &mut Rows) {
        let mut all = Vec::with_capacity(self.without_team);
        for thread in self.threads.values_mut() {
            all.extend(std::mem::take(&mut thread.arrivals));
        }
        all.sort_by_key(|arrival| arrival.start);
        let mut next = 0;
        while next < count {
            let arrivals = &all[next..next + in_first_barrier(all[next..].iter())];
            let balance = self.measure(arrivals.iter(), None, clock, rows);
            for (index, arrival) in arrivals.iter().enumerate() {
                let measured = &mut self.threads.entry(arrival.tid).or_default().measured;
                let (_, total) = measured.get_or_insert((arrival.start, Balance::default()));
                total.add(if index == 0 { balance } else { Balance::default() });
            }
            next += arrivals.len();
        }
        self.without_team = all.len() - next;
        for arrival in &all[next..] {
            self.threads.entry(arrival.tid).or_default().arrivals.push(*arrival);
        }
    }

    /// Measures all that is left of a process, each barrier with the threads that it has.
    pub(super) fn end_process(&mut self, clock: &Clock, rows: &mut Rows) {
        self.measure_teams(true, clock, rows);
        self.measure_without_team(self.without_team, clock, rows);
        (self.threads, self.in_teams, self.helper_team) = Default::default();
    }
}
