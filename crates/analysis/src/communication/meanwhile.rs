//! Finds what a late rank was doing while the others waited for it.
//!
//! What a rank does just before it arrives need not be what made it late. So its whole time since
//! the ranks last met is compared with that of a rank that waited, each on its own clock.

use super::matching::Key;
use super::scan::{RankTotals, Recognizer};
use super::{Member, SharedCommunication};
use crate::Section;
use crate::answers::{ExtraWork, SampledTime};
use crate::row_names::RowName;
use crate::samples;
use crate::scan::ScanContext;
use crate::scan::extent::Extent;
use crate::scan::nested_times::NestedTimes;
use crate::scan::plan::{Role, ScanPlan, ScanPlans};
use crate::scan::span::Span;
use rocprof_record::{Nanos, Op, Shape};
use rocprof_symbols::Symbols;
use rocprof_trace::{Communication, Error, Event, ProcessView};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The number of collectives that are looked into. They are those that cost the most.
const MAX_COLLECTIVES: usize = 1 << 12;
/// The most pairs of a thread and a name that are told apart.
const MAX_SITES: usize = 1 << 17;
const MAX_THREADS: usize = 1 << 12;
const MAX_LISTED: usize = 4;
/// What is listed must account for one part in this many of the delay.
const LEAST_PART: u64 = 10;

/// Holds some stretches of one rank's time.
struct Stretches {
    member: Member,
    /// The thread on which the rank communicates.
    tid: u32,
    /// The stretches, in order and apart, each with the length of all earlier ones.
    stretches: Vec<(Extent, u64)>,
}

impl Stretches {
    fn new(rank: &RankTotals, mut extents: Vec<Extent>) -> Self {
        extents.retain(|extent| extent.start < extent.end);
        extents.sort_by_key(|extent| extent.start);
        extents.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let mut total = 0;
        let with_earlier = |extent: Extent| {
            let earlier = total;
            total += extent.end - extent.start;
            (extent, earlier)
        };
        let stretches = extents.into_iter().map(with_earlier).collect();
        Self { member: rank.member, tid: rank.tid, stretches }
    }

    /// Returns the length of the stretches up to a moment.
    fn before(&self, moment: u64) -> u64 {
        let begun = self.stretches.partition_point(|(extent, _)| extent.start < moment);
        let last = self.stretches[..begun].last();
        last.map_or(0, |(extent, earlier)| earlier + (extent.end.min(moment) - extent.start))
    }
}

/// Holds the stretches in which a rank fell behind, and the same stretches of a rank that waited.
pub(super) struct Comparison {
    late: Stretches,
    waiter: Stretches,
    /// How much longer the late rank worked in them.
    difference_ns: u64,
}

impl Comparison {
    /// Compares all the time in which two ranks communicate.
    pub(super) fn of_whole_spans(
        late: &RankTotals,
        waiter: Member,
        ranks: &[RankTotals],
    ) -> Option<Self> {
        let waiter = ranks.iter().find(|rank| rank.member == waiter)?;
        let difference_ns = late.work_ns().saturating_sub(waiter.work_ns());
        let [late, waiter] = [late, waiter].map(|rank| Stretches::new(rank, vec![rank.span]));
        Some(Self { late, waiter, difference_ns })
    }

    /// Compares the time before the collectives to which a rank came last.
    pub(super) fn before_collectives(
        late: &RankTotals,
        ranks: &[RankTotals],
        shared: &SharedCommunication,
    ) -> Result<Option<Self>, Error> {
        let (mut costliest, mut previous) = (BinaryHeap::new(), None::<Key>);
        let mut waiters = BTreeMap::<Member, u128>::new();
        shared.matching.for_each(|key, instance| {
            if let Some(lost_ns) = instance.lost_to_last().filter(|_| instance.last == late.member)
            {
                *waiters.entry(instance.first).or_default() += u128::from(lost_ns);
                let previous = previous.filter(|it| it.communicator == key.communicator);
                costliest.push(Reverse((lost_ns, key, previous)));
                if costliest.len() > MAX_COLLECTIVES {
                    costliest.pop();
                }
            }
            if instance.is_synchronizing {
                previous = Some(key);
            }
        })?;
        let waiter = waiters.into_iter().max_by_key(|&(_, lost_ns)| lost_ns);
        let waiter = waiter.and_then(|(member, _)| ranks.iter().find(|it| it.member == member));
        let Some(waiter) = waiter else { return Ok(None) };

        let wanted = Vec::from_iter(costliest.into_iter().map(|Reverse((_, key, it))| (key, it)));
        let own = stretches_before(late, &wanted, shared)?;
        let both = own.into_iter().zip(stretches_before(waiter, &wanted, shared)?);
        let (own, others) = both.filter_map(|(own, other)| own.zip(other)).unzip();
        let (late, waiter) = (Stretches::new(late, own), Stretches::new(waiter, others));
        let difference_ns = late.before(u64::MAX).saturating_sub(waiter.before(u64::MAX));
        Ok(Some(Self { late, waiter, difference_ns }))
    }
}

/// Returns, for each collective and the one at which its ranks last met, a rank's time between them.
fn stretches_before(
    rank: &RankTotals,
    wanted: &[(Key, Option<Key>)],
    shared: &SharedCommunication,
) -> Result<Vec<Option<Extent>>, Error> {
    let index = rank.member.process as usize;
    let keys = wanted.iter().flat_map(|&(key, previous)| previous.into_iter().chain([key]));
    let mut times: FxHashMap<Key, Option<[Nanos; 2]>> = keys.map(|key| (key, None)).collect();
    if let Some(mut recognizer) = Recognizer::new(shared, index)? {
        let names = recognizer.names(shared, index);
        let note = &mut |row: &Communication| {
            let key = names.key(row).filter(|_| names.member(row) == rank.member);
            if let Some(known) = key.and_then(|key| times.get_mut(&key)) {
                *known = row.wait;
            }
        };
        shared.processes[index].for_each_event(|event| {
            recognizer.reader.add(&event, note);
            Ok::<(), Error>(())
        })?;
        recognizer.reader.finish(note);
    }
    let stretch = |(key, previous): &(Key, Option<Key>)| {
        let start = previous.map_or(Some(rank.span.start), |key| Some(times[&key]?[1].0))?;
        Some(Extent { start, end: times[key]?[0].0 })
    };
    Ok(wanted.iter().map(stretch).collect())
}

/// Sums a rank's time in some stretches, by what it was in.
struct Profile<'a> {
    stretches: &'a Stretches,
    recognizer: Option<Recognizer>,
    /// For each thread, the time of the inner spans that are ranges or communication, and of all.
    nests: FxHashMap<u32, NestedTimes<2>>,
    /// The own time, by the thread, the operation, its variant and its site. GPU work has thread 0.
    times: FxHashMap<(u32, Op, u8, u64), (Section, u64)>,
}

impl Profile<'_> {
    fn add(&mut self, event: &Event, plan: &ScanPlan) {
        let (record, is_on_gpu) = (&event.record, event.operation.shape == Shape::Gpu);
        if !(is_on_gpu || plan.explains_idle_time) || event.is_unfinished() {
            return;
        }
        let [Nanos(start), Nanos(end)] = event.times();
        let within = self.stretches.before(end) - self.stretches.before(start);
        let Some(site) = plan.site(event.operation, record).filter(|_| within > 0) else { return };
        let is_communication =
            self.recognizer.as_ref().is_some_and(|it| it.is_communication(event));
        let (tid, own) = if is_on_gpu {
            let is_of_another_rank = match (plan.role, self.stretches.member.agent) {
                (Role::Kernel { agent, .. }, Some(own)) => agent.value(record) != u64::from(own),
                _ => false,
            };
            (0, if is_of_another_rank { 0 } else { within })
        } else {
            if self.nests.len() >= MAX_THREADS {
                self.nests.clear();
            }
            let (tid, ancestor) = (record.tid().0, record.ancestor().0);
            let (span, nest) =
                (Span { tid, id: 0, ancestor, start, end }, self.nests.entry(tid).or_default());
            let [apart, inside] = nest.take_within(&span);
            let is_apart = is_communication || site.section == Section::Ranges;
            nest.leave(&span, [if is_apart { within } else { apart }, within]);
            (tid, within.saturating_sub(if is_apart { apart } else { inside }))
        };
        let key = (tid, record.op(), site.variant, site.site);
        if !is_communication && (self.times.len() < MAX_SITES || self.times.contains_key(&key)) {
            let (_, time) = self.times.entry(key).or_insert((site.section, 0));
            *time = time.saturating_add(own);
        }
    }
}

/// Holds a rank's time in one row.
#[derive(Clone, Copy, Default)]
struct RowTime {
    /// The time on its GPU, or on the thread that communicates.
    own: u64,
    /// The time on whichever thread has the most of it.
    on_any_thread: u64,
}

/// Returns the time that a rank has in each row.
fn times_by_row(
    stretches: &Stretches,
    shared: &SharedCommunication,
    symbols: &mut Symbols,
) -> Result<BTreeMap<(Section, RowName), RowTime>, Error> {
    let index = stretches.member.process as usize;
    let (process, recognizer) = (shared.processes[index], Recognizer::new(shared, index)?);
    let (metadata, catalog) = (&process.metadata, &process.catalog);
    let (plans, (nests, times)) = (ScanPlans::new(&metadata.operations), Default::default());
    let mut profile = Profile { stretches, recognizer, nests, times };
    process.for_each_event_with_shared_names(&|_| true, |event| {
        profile.add(&event, plans.of(event.operation));
        Ok::<(), Error>(())
    })?;
    let origin = ProcessView { metadata, catalog, texts: &shared.trace.texts };
    let mut by_thread = BTreeMap::<_, u64>::new();
    for ((tid, op, variant, site), (section, time)) in profile.times {
        let Some(operation) = metadata.operations.get(op) else { continue };
        let name = RowName::of(origin, symbols, operation, variant, site);
        let total = by_thread.entry(((section, name), tid)).or_default();
        *total = total.saturating_add(time);
    }
    let mut rows = BTreeMap::<_, RowTime>::new();
    for ((row, tid), time) in by_thread {
        let row = rows.entry(row).or_default();
        row.on_any_thread = row.on_any_thread.max(time);
        if tid == 0 || tid == stretches.tid {
            row.own = time;
        }
    }
    Ok(rows)
}

impl Comparison {
    /// Returns the part of a delay that a difference between the two ranks' times accounts for,
    /// unless that is too small to list.
    fn part_of(&self, delay_ns: u64, [late, waiter]: [u64; 2]) -> Option<u64> {
        let extra = u128::from(late.saturating_sub(waiter).min(self.difference_ns));
        let part = u128::from(delay_ns) * extra / u128::from(self.difference_ns.max(1));
        Some(part as u64).filter(|&part| part > delay_ns / LEAST_PART)
    }

    /// Returns the sampled functions of the communicating thread that account for the most of a
    /// rank's delay.
    pub(super) fn extra_samples(
        &self,
        delay_ns: u64,
        context: &ScanContext,
    ) -> Result<Vec<SampledTime>, Error> {
        let times_of = |Stretches { member, tid, stretches }: &Stretches| {
            let ends = Vec::from_iter(stretches.iter().map(|(it, _)| [it.start, it.end]));
            let process = context.communication.processes[member.process as usize];
            samples::times_in(process, context.symbols, *tid, &samples::Stretches::of(&ends))
        };
        let key = |it: &SampledTime| (it.state, it.function.clone(), it.caller.clone());
        let usual: FxHashMap<_, _> =
            times_of(&self.waiter)?.iter().map(|it| (key(it), it.time_ns)).collect();
        // A rank that was not sampled may have spent all its time in the same function.
        let unknown = if usual.is_empty() { self.waiter.before(u64::MAX) } else { 0 };
        let extra = |late: SampledTime| {
            let times = [late.time_ns, usual.get(&key(&late)).copied().unwrap_or(unknown)];
            Some(SampledTime { time_ns: self.part_of(delay_ns, times)?, ..late })
        };
        let mut found = Vec::from_iter(times_of(&self.late)?.into_iter().filter_map(extra));
        found.sort_by_key(|it| Reverse(it.time_ns));
        found.truncate(MAX_LISTED);
        Ok(found)
    }

    /// Returns the ranges, calls and kernels that account for the most of a rank's delay.
    pub(super) fn extra_work(
        &self,
        delay_ns: u64,
        shared: &SharedCommunication,
        symbols: &mut Symbols,
    ) -> Result<Vec<ExtraWork>, Error> {
        let usual = times_by_row(&self.waiter, shared, symbols)?;
        let late = times_by_row(&self.late, shared, symbols)?;
        let longest = |time_of: fn(RowTime) -> u64| {
            let describe = |(row, &time): (&(Section, RowName), &RowTime)| {
                let times = [time, usual.get(row).copied().unwrap_or_default()].map(time_of);
                let time_ns = self.part_of(delay_ns, times)?;
                Some(ExtraWork { section: row.0, name: row.1.name.clone(), time_ns })
            };
            let mut found = Vec::from_iter(late.iter().filter_map(describe));
            found.sort_by_key(|work| Reverse(work.time_ns));
            found.truncate(MAX_LISTED);
            found
        };
        // Another thread may only be waiting too, or may belong to another rank of the process.
        let own = longest(|time| time.own);
        let is_enough = !own.is_empty() || self.late.member.agent.is_some();
        Ok(if is_enough { own } else { longest(|time| time.on_any_thread) })
    }
}
