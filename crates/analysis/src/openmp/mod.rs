//! Measures the barrier waits and the imbalance of each parallel region, and the contention of each
//! lock.

mod barriers;
mod helpers;
mod open_scopes;
mod recent_tasks;

pub(crate) use helpers::is_in_runtime;
pub(crate) use open_scopes::OpenScopes;
pub(crate) use recent_tasks::RecentTasks;

use crate::answers::{self, Barrier, Lock, Region, Top};
use crate::rows::{ByRow, RowId, RowIds, Rows};
use crate::scan::nested_times::NestedTimes;
use crate::scan::span::{Clock, Span};
use barriers::{Arrival, Balance, Barriers, Team};
use std::num::Saturating;

/// The wait from which a lock counts as contended. Taking a free lock and recording that takes
/// about a tenth of it.
pub(crate) const CONTENDED_NANOS: u64 = 1000;
const MAX_HELD: usize = 64;

/// A span that affects the waits of its region.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// A thread's part in a region.
    Member {
        region: RowId,
        team_size: u32,
        is_primary: bool,
    },
    Task,
    /// A wait in a barrier, or else for tasks.
    Wait {
        row: RowId,
        is_barrier: bool,
        has_site: bool,
        is_finished: bool,
    },
}

struct Held {
    lock: u64,
    row: RowId,
    since: u64,
}

#[derive(Default)]
pub(crate) struct Thread {
    /// The ticks in tasks, and those of waiting in barriers.
    nest: NestedTimes<2>,
    held: Vec<Held>,
    /// The ticks of waiting for locks and tasks since the last barrier.
    other_waits: u64,
    pub(crate) leads_helpers: bool,
}

#[derive(Default)]
struct RegionTotals {
    threads: u64,
    time: Saturating<u64>,
    wait: Saturating<u64>,
    /// The mean work of the teams that had no barrier in the trace.
    without_barrier: Saturating<u64>,
    is_of_helpers: bool,
}

#[derive(Default)]
struct LockTotals {
    contended: u64,
    held: Saturating<u64>,
}

#[derive(Default)]
pub(crate) struct OpenMp {
    barriers: Barriers,
    regions: ByRow<RegionTotals>,
    locks: ByRow<LockTotals>,
    /// The size of the current process's largest team.
    largest_team: u32,
}

impl OpenMp {
    /// Adds a scope, and a wait's time to its row. A thread's scopes must come in the order of their
    /// ends.
    #[inline]
    pub(crate) fn add(
        &mut self,
        thread: &mut Thread,
        span: &Span,
        scope: Scope,
        clock: &Clock,
        rows: &mut Rows,
    ) {
        let [tasks, waits] = thread.nest.take_within(span);
        // A thread runs tasks while it waits, and that is work.
        let wait = span.ticks().saturating_sub(tasks);
        match scope {
            Scope::Task => thread.nest.leave(span, [span.ticks(), 0]),
            Scope::Wait { row, is_barrier: true, has_site, is_finished } => {
                thread.nest.leave(span, [0, wait]);
                let (Span { tid, start, end, .. }, since) = (*span, 0);
                let other_waits = std::mem::take(&mut thread.other_waits);
                let arrival = Arrival {
                    start,
                    end,
                    wait,
                    other_waits,
                    since,
                    row,
                    tid,
                    is_finished,
                    has_site,
                };
                self.barriers.arrive(arrival, clock, rows);
            }
            Scope::Wait { row, is_finished, .. } => {
                thread.other_waits = thread.other_waits.saturating_add(wait);
                if is_finished {
                    rows.add(row, clock.nanos(wait));
                }
            }
            Scope::Member { region, team_size, is_primary } => {
                let [time, wait] = [span.ticks(), waits.min(span.ticks())].map(|t| clock.nanos(t));
                let totals = self.regions.at(region);
                totals.threads = totals.threads.max(team_size.into());
                totals.time += time;
                totals.wait += wait;
                if thread.leads_helpers {
                    (totals.is_of_helpers, self.barriers.helper_team) = (true, Some(span.ancestor));
                } else if is_primary {
                    self.largest_team = self.largest_team.max(team_size);
                }
                let team = Team { id: span.ancestor, region, size: team_size };
                if !self.barriers.join(span, team, clock, rows) {
                    totals.without_barrier += time / u64::from(team_size.max(1));
                }
            }
        }
    }

    /// Ends a process. Returns the size of its largest team, and the threads of its helper team.
    pub(crate) fn end_process(&mut self, clock: &Clock, rows: &mut Rows) -> (u64, Vec<u32>) {
        self.barriers.end_process(clock, rows);
        let helpers = std::mem::take(&mut self.barriers.helper_threads);
        (std::mem::take(&mut self.largest_team).into(), helpers)
    }

    #[inline]
    pub(crate) fn acquire(
        &mut self,
        thread: &mut Thread,
        lock: u64,
        row: RowId,
        wait: &Span,
        nanos: u64,
    ) {
        self.locks.at(row).contended += u64::from(nanos >= CONTENDED_NANOS);
        thread.other_waits = thread.other_waits.saturating_add(wait.ticks());
        // The owner of a nest lock may take it again, and releases it once.
        if thread.held.iter().all(|held| held.lock != lock) {
            if thread.held.len() >= MAX_HELD {
                thread.held.remove(0);
            }
            thread.held.push(Held { lock, row, since: wait.end });
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, thread: &mut Thread, lock: u64, ticks: u64, clock: &Clock) {
        if let Some(index) = thread.held.iter().rposition(|held| held.lock == lock) {
            let Held { row, since, .. } = thread.held.swap_remove(index);
            self.locks.at(row).held += clock.nanos(ticks.saturating_sub(since));
        }
    }

    /// Adds the figures of a process that has ended to those of the run.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds) {
        self.barriers.by_barrier.merge(own.barriers.by_barrier, ids, Balance::add);
        self.barriers.by_region.merge(own.barriers.by_region, ids, Balance::add);
        self.regions.merge(own.regions, ids, |all, own| {
            let RegionTotals { threads, time, wait, without_barrier, is_of_helpers } = own;
            all.threads = all.threads.max(threads);
            all.time += time;
            all.wait += wait;
            all.without_barrier += without_barrier;
            all.is_of_helpers |= is_of_helpers;
        });
        self.locks.merge(own.locks, ids, |all, LockTotals { contended, held }| {
            all.contended += contended;
            all.held += held;
        });
    }

    pub(crate) fn answers(&self, rows: &Rows, top: usize) -> answers::OpenMp {
        let regions: Vec<_> = self.regions.iter().filter(|(_, it)| !it.is_of_helpers).collect();
        let barriers: Vec<_> = self.barriers.by_barrier.iter().collect();
        answers::OpenMp {
            thread_ns: answers::sum(regions.iter().map(|(_, totals)| totals.time.0)),
            barrier_wait_ns: answers::sum(regions.iter().map(|(_, totals)| totals.wait.0)),
            imbalance_ns: answers::sum(barriers.iter().map(|(_, it)| it.imbalance.0)),
            barrier_cost_ns: answers::sum(barriers.iter().map(|(_, it)| it.cost.0)),
            barrier_count: answers::sum(barriers.iter().map(|(_, it)| it.count)),
            regions: Top::by(regions, top, |(_, it)| it.wait, |it| self.region(rows, it)),
            barriers: Top::by(barriers, top, |(_, it)| it.imbalance, |it| barrier(rows, it)),
            locks: self.locks(rows, top),
        }
    }

    fn region(&self, rows: &Rows, (row, totals): (RowId, &RegionTotals)) -> Region {
        let balance = self.barriers.by_region.get(row).copied().unwrap_or_default();
        Region {
            name: rows[row].name().to_owned(),
            count: rows[row].durations.count(),
            total_ns: rows[row].durations.sum(),
            threads: totals.threads,
            thread_ns: totals.time.0,
            barrier_wait_ns: totals.wait.0,
            busiest_ns: (balance.busiest + totals.without_barrier).0,
            imbalance_ns: balance.imbalance.0,
        }
    }

    fn locks(&self, rows: &Rows, top: usize) -> Top<Lock> {
        let describe = |(row, totals): (RowId, &LockTotals)| Lock {
            name: rows[row].name().to_owned(),
            wait: rows[row].durations.times(),
            contended: totals.contended,
            held_ns: totals.held.0,
        };
        Top::by(self.locks.iter().collect(), top, |(row, _)| rows[*row].durations.sum(), describe)
    }
}

fn barrier(rows: &Rows, (row, balance): (RowId, &Balance)) -> Barrier {
    let name = match rows[row].name().strip_prefix("omp_sync_region_wait (") {
        Some(sort_and_place) => sort_and_place.replacen(')', "", 1),
        None => format!("the barrier that ends {}", rows[row].name()),
    };
    Barrier {
        name,
        count: balance.count,
        busiest_ns: balance.busiest.0,
        imbalance_ns: balance.imbalance.0,
        cost_ns: balance.cost.0,
    }
}
