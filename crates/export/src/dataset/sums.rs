//! Sums one process's events by name, by step and by second. These tables are small, so most
//! questions about a large job never read its events.

use super::tables::Tables;
use crate::Error;
use crate::walk::entry::Entry;
use rocprof_analysis::timeline::TimedStep;
use rocprof_record::{FieldType, Kind, Nanos, Op, Operation, Shape, TextId};
use rocprof_symbols::Symbols;
use rocprof_trace::{Durations, NameLimit, OTHER_NAMES, Process, SharedNames, Texts};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The number of a process's first steps that get totals.
const MAX_STEPS: usize = 100_000;
/// At this many totals of steps, those of the older half are written.
const MAX_STEP_TOTALS: usize = 1 << 17;
/// The most seconds of one process that get a row, which is 48 days. Only a damaged clock reading
/// gives more.
const MAX_SECONDS: u64 = 1 << 22;
const SECOND: u64 = 1_000_000_000;

/// Identifies a total within its process by an operation, its variant, and its name or zero.
type Site = (Op, u8, u64);

/// Identifies a total in every process.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) kind: Kind,
    pub(super) text: String,
}

/// Holds the totals by name, for the whole process and for each of its steps.
pub(super) struct Totals<'a> {
    process: &'a Process,
    texts: &'a Texts,
    shared_names: SharedNames<'a>,
    limit: NameLimit,
    /// The index in `totals` of each site's name. Several sites may have the same.
    sites: FxHashMap<Site, usize>,
    indices: BTreeMap<Name, usize>,
    totals: Vec<(Name, Durations)>,
    steps: Vec<TimedStep>,
    /// The totals by the index of their step and that of their name.
    of_steps: FxHashMap<[usize; 2], Durations>,
}

impl<'a> Totals<'a> {
    pub(super) fn new(process: &'a Process, texts: &'a Texts) -> Self {
        let (limit, sites, indices, totals, steps, of_steps) = Default::default();
        let shared_names = SharedNames::new(texts);
        Self { process, texts, shared_names, limit, sites, indices, totals, steps, of_steps }
    }

    /// Adds the next step. All must come before the first event.
    pub(super) fn add_step(&mut self, step: &TimedStep) {
        if self.steps.len() < MAX_STEPS {
            self.steps.push(*step);
        }
    }

    pub(super) fn add(&mut self, entry: &Entry, tables: &mut Tables) -> Result<(), Error> {
        let event = entry.event;
        let (operation, record) = (event.operation, &event.record);
        // As in the summary, only a pushed range counts before it has ended.
        if event.is_unfinished() && (operation.kind, operation.shape) != (Kind::Marker, Shape::Span)
        {
            return Ok(());
        }
        let text = match operation.kind {
            Kind::Marker => self.shared_names.of(event, TextId(record.arg(0))).id.0,
            _ => record.arg(0),
        };
        let index =
            self.index_of(operation, record.header().variant(), text, || Some(entry.name()));
        let [Nanos(start), Nanos(end)] = [entry.start, entry.end];
        self.totals[index].1.merge(Durations::of(end - start));

        let [first, last] = event.launched().map_or([start, end], |Nanos(launched)| [launched; 2]);
        // What has no duration and falls between two steps is in the earlier one.
        let step = self.steps.partition_point(|step| step.pop < last);
        if self.steps.get(step).is_some_and(|step| step.push <= first) {
            self.of_steps.entry([step, index]).or_default().merge(Durations::of(end - start));
            if self.of_steps.len() >= MAX_STEP_TOTALS {
                self.write_steps(MAX_STEP_TOTALS / 2, tables)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn index_of<'k>(
        &mut self,
        operation: &Operation,
        variant: u8,
        text: u64,
        name_of_kernel: impl FnOnce() -> Option<Cow<'k, str>>,
    ) -> usize {
        let has_name = operation.site().is_some_and(|site| site.r#type == FieldType::Name);
        let text = if has_name { text } else { 0 };
        if let Some(&index) = self.sites.get(&(operation.op, variant, text)) {
            return index;
        } else if text != 0 && !self.limit.admits(operation, text) {
            return self.index_of(operation, variant, 0, name_of_kernel);
        }
        let (kind, name) = match (operation.copy_by_kernel(variant), operation.kind) {
            (Some(copy), _) => (Kind::Copy, Some(copy.into())),
            (_, kind) if !has_name => (kind, Some(operation.title(variant))),
            (_, Kind::Kernel) => (Kind::Kernel, name_of_kernel().filter(|_| text != 0)),
            (_, kind) => (kind, self.texts.find(TextId(text))),
        };
        let name = || Name { kind, text: name.as_deref().unwrap_or(OTHER_NAMES).to_owned() };
        let index = *self.indices.entry(name()).or_insert_with(|| {
            self.totals.push((name(), Durations::default()));
            self.totals.len() - 1
        });
        self.sites.insert((operation.op, variant, text), index);
        index
    }

    /// Writes that many totals of the earliest steps, and forgets them.
    #[cold]
    fn write_steps(&mut self, count: usize, tables: &mut Tables) -> Result<(), Error> {
        let mut all = Vec::from_iter(self.of_steps.drain());
        all.sort_unstable_by_key(|&(key, _)| key);
        self.of_steps.extend(all.split_off(count));
        all.iter().try_for_each(|&([step, index], ref durations)| {
            tables.step_totals(self.steps[step].number, &self.totals[index].0, durations)
        })
    }

    /// Adds the stored totals, which stand for events that the trace has not kept, and writes all.
    pub(super) fn finish(
        mut self,
        symbols: &mut Symbols,
        tables: &mut Tables,
    ) -> Result<(), Error> {
        let Process { metadata, catalog, .. } = self.process;
        for tally in catalog.totals.iter().filter(|tally| tally.durations.count > 0) {
            let Some(operation) = metadata.operations.get(tally.op) else { continue };
            let text = match operation.kind {
                Kind::Marker => self.shared_names.of_text(TextId(tally.site)).id.0,
                _ => tally.site,
            };
            let is_in_nanos = operation.shape == Shape::Gpu;
            let scale = if is_in_nanos { 1.0 } else { catalog.timeline.nanos_per_tick() };
            let name_of_kernel = || symbols.kernel(TextId(text)).map(|name| name.to_owned().into());
            let index = self.index_of(operation, tally.variant, text, name_of_kernel);
            self.totals[index].1.merge(tally.durations.scaled(scale));
        }
        self.write_steps(self.of_steps.len(), tables)?;
        self.indices
            .iter()
            .try_for_each(|(name, &index)| tables.totals(name, &self.totals[index].1))
    }
}

/// Says what a stretch of time went to.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Kernel,
    Copy,
    Communication,
}

/// Holds the nanoseconds of each sort of work in one second. Work that overlaps counts in full.
pub(super) struct Activity {
    pub(super) kernels: u64,
    pub(super) copies: u64,
    pub(super) communication: u64,
}

/// Holds what one second adds to the work that lasts all through it.
#[derive(Clone, Copy, Default)]
struct Changes {
    /// The nanoseconds from each start to the end of the second, less those from each end.
    nanos: i64,
    /// The number of starts less that of ends.
    running: i64,
}

/// Splits work among the seconds of real time, at a cost that does not depend on its length.
pub(super) struct Seconds {
    /// The Unix time of the first second, and its start on the clock of the events.
    first: (i64, i128),
    /// The nanoseconds from that start to the end of the last second that may have work.
    length: u64,
    /// The changes of each second, by sort of [`Work`].
    changes: Vec<[Changes; 3]>,
}

impl Seconds {
    pub(super) fn new(process: &Process, booted: Option<i64>) -> Self {
        let to_real = i128::from(booted.unwrap_or(0)) - i128::from(process.clock_offset());
        let timeline = &process.catalog.timeline;
        let began = timeline.first().map_or(0, |first| first.nanos.0);
        let second = (i128::from(began) + to_real).div_euclid(SECOND.into());
        let start = second * i128::from(SECOND) - to_real;
        let since_start = i128::from(process.last_seen().0) - start;
        let seconds = (since_start / i128::from(SECOND) + 1).clamp(0, MAX_SECONDS.into()) as u64;
        Self { first: (second as i64, start), length: seconds * SECOND, changes: Vec::new() }
    }

    pub(super) fn add(&mut self, work: Work, times: [Nanos; 2]) {
        let [start, end] = times
            .map(|time| (i128::from(time.0) - self.first.1).clamp(0, self.length.into()) as u64);
        if start >= end {
            return;
        }
        let last = ((end - 1) / SECOND) as usize;
        if self.changes.len() <= last {
            self.changes.resize(last + 1, Default::default());
        }
        for (moment, second, sign) in [(start, (start / SECOND) as usize, 1), (end, last, -1)] {
            let changes = &mut self.changes[second][work as usize];
            changes.nanos += sign * ((second as u64 + 1) * SECOND - moment) as i64;
            changes.running += sign;
        }
    }

    /// Writes a row for each second that has work.
    pub(super) fn finish(self, tables: &mut Tables) -> Result<(), Error> {
        let mut running = [0i64; 3];
        for (second, changes) in (self.first.0..).zip(self.changes) {
            let times @ [kernels, copies, communication] = std::array::from_fn(|work| {
                let before = running[work];
                running[work] += changes[work].running;
                before.saturating_mul(SECOND as i64).saturating_add(changes[work].nanos) as u64
            });
            if times != [0; 3] {
                tables.activity(second, &Activity { kernels, copies, communication })?;
            }
        }
        Ok(())
    }
}
