//! Measures the barrier waits and the imbalance of each parallel region, and the contention of each
//! lock.

use crate::answers::{self, Lock, Region, Top};
use crate::rows::{ByRow, RowId, Rows};
use crate::scan::nested_times::NestedTimes;
use crate::scan::span::{Clock, Span};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::num::Saturating;

/// The wait from which a lock counts as contended. Taking a free lock and recording that takes
/// about a tenth of it.
pub(crate) const CONTENDED_NANOS: u64 = 1000;
/// The most incomplete teams that are kept. All of a team's records come within one sweep of the
/// rings, unless some are missing.
const MAX_TEAMS: usize = 100_000;
const MAX_HELD: usize = 64;

/// A span that affects the waits of its region.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Member { region: RowId, team_size: u64 },
    Task,
    Barrier,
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
}

/// The members of one run of a region that have been seen.
struct Team {
    region: RowId,
    members: u32,
    work: Saturating<u64>,
    greatest_work: u64,
}

#[derive(Default)]
struct RegionTotals {
    threads: u64,
    time: Saturating<u64>,
    wait: Saturating<u64>,
    busiest: Saturating<u64>,
    imbalance: Saturating<u64>,
}

#[derive(Default)]
struct LockTotals {
    contended: u64,
    held: Saturating<u64>,
}

#[derive(Default)]
pub(crate) struct OpenMp {
    /// The incomplete teams of the current process, by the ID of their region.
    teams: FxHashMap<u64, Team>,
    regions: ByRow<RegionTotals>,
    locks: ByRow<LockTotals>,
}

impl Team {
    #[inline]
    fn add_to(self, regions: &mut ByRow<RegionTotals>) {
        let totals = regions.at(self.region);
        totals.busiest += self.greatest_work;
        totals.imbalance += self.greatest_work - self.work.0 / u64::from(self.members);
    }
}

impl OpenMp {
    /// Adds a scope. A thread's scopes must come in the order of their ends.
    #[inline]
    pub(crate) fn add(&mut self, thread: &mut Thread, span: &Span, scope: Scope, clock: &Clock) {
        let [tasks, waits] = thread.nest.take_within(span);
        match scope {
            Scope::Task => thread.nest.leave(span, [span.ticks(), 0]),
            // A thread runs tasks while it is in a barrier, and that is work.
            Scope::Barrier => thread.nest.leave(span, [0, span.ticks().saturating_sub(tasks)]),
            Scope::Member { region, team_size } => {
                let [time, wait] = [span.ticks(), waits.min(span.ticks())].map(|t| clock.nanos(t));
                let totals = self.regions.at(region);
                totals.threads = totals.threads.max(team_size);
                totals.time += time;
                totals.wait += wait;
                self.join_team(span.ancestor, region, team_size, time - wait);
            }
        }
    }

    fn join_team(&mut self, id: u64, region: RowId, size: u64, work: u64) {
        let alone = Team { region, members: 1, work: Saturating(work), greatest_work: work };
        if size <= 1 {
            return alone.add_to(&mut self.regions);
        }
        match self.teams.entry(id) {
            Entry::Vacant(place) => _ = place.insert(alone),
            Entry::Occupied(mut place) => {
                let team = place.get_mut();
                team.members += 1;
                team.work += work;
                team.greatest_work = team.greatest_work.max(work);
                if u64::from(team.members) >= size {
                    place.remove().add_to(&mut self.regions);
                }
            }
        }
        if self.teams.len() >= MAX_TEAMS {
            self.close_teams();
        }
    }

    /// Counts each incomplete team with the members that it has.
    pub(crate) fn close_teams(&mut self) {
        for (_, team) in self.teams.drain() {
            team.add_to(&mut self.regions);
        }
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

    pub(crate) fn answers(&self, rows: &Rows, top: usize) -> answers::OpenMp {
        let sum = |of: fn(&RegionTotals) -> u64| {
            answers::sum(self.regions.iter().map(|(_, totals)| of(totals)))
        };
        answers::OpenMp {
            thread_ns: sum(|totals| totals.time.0),
            barrier_wait_ns: sum(|totals| totals.wait.0),
            regions: self.regions(rows, top),
            locks: self.locks(rows, top),
        }
    }

    fn regions(&self, rows: &Rows, top: usize) -> Top<Region> {
        let describe = |(row, totals): (RowId, &RegionTotals)| Region {
            name: rows[row].name().to_owned(),
            count: rows[row].durations.count(),
            total_ns: rows[row].durations.sum(),
            threads: totals.threads,
            thread_ns: totals.time.0,
            barrier_wait_ns: totals.wait.0,
            busiest_ns: totals.busiest.0,
            imbalance_ns: totals.imbalance.0,
        };
        Top::by(self.regions.iter().collect(), top, |(_, totals)| totals.wait, describe)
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
