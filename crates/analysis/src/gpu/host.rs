//! Finds what the host did during each of a GPU's gaps, on the thread whose launch ended the gap.

use super::Idle;
use crate::Section;
use crate::answers::Activity;
use crate::rows::{RowId, Rows, Sites};
use crate::scan::extent::Extent;
use crate::scan::nested_times::NestedTimes;
use crate::scan::plan::ScanPlans;
use crate::scan::span::{Clock, Span, innermost_first};
use rocprof_record::{Api, Kind, Nanos, Shape};
use rocprof_trace::Event;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const MAX_ACTIVITIES: usize = 4;
/// An activity must fill one part in this many of the gap.
const LEAST_PART: u64 = 10;

/// A sort of activity that nests. A range's own time includes the calls in it, but not the ranges
/// in it, so each layer accounts for the gap separately.
#[derive(Clone, Copy)]
enum Layer {
    Ranges,
    OpenMp,
    Calls(Api),
    /// Start/stop ranges overlap freely.
    ProcessRanges,
}

const NESTED_LAYERS: usize = 2 + Kind::ALL.len();

impl Layer {
    fn of(section: Section) -> Option<Self> {
        Some(match section {
            Section::Ranges => Self::Ranges,
            Section::ProcessRanges => Self::ProcessRanges,
            Section::Targets | Section::Regions | Section::Constructs => Self::OpenMp,
            Section::Calls(api) => Self::Calls(api),
            _ => return None,
        })
    }

    /// Returns its index among the layers whose spans nest.
    fn index(self) -> Option<usize> {
        match self {
            Self::Ranges => Some(0),
            Self::OpenMp => Some(1),
            Self::Calls(api) => Some(2 + api.kind() as usize),
            Self::ProcessRanges => None,
        }
    }
}

/// The spans of one row that overlap a gap, and their own time within it.
#[derive(Clone, Copy, Default)]
struct TimeInGap {
    count: u64,
    ticks: u64,
}

struct WatchedGap {
    idle: Idle,
    /// The start of the gap. It and `end` are in ticks.
    start: u64,
    end: u64,
    nest: NestedTimes<NESTED_LAYERS>,
    activities: FxHashMap<RowId, TimeInGap>,
}

impl WatchedGap {
    fn add(&mut self, span: &Span, layer: Layer, row: RowId) {
        let within = span.end.min(self.end).saturating_sub(span.start.max(self.start));
        if span.tid != self.idle.tid || within == 0 {
            return;
        }
        let mut own = within;
        if let Some(layer) = layer.index() {
            let mut covered = self.nest.take_within(span);
            own = within.saturating_sub(std::mem::replace(&mut covered[layer], within));
            self.nest.leave(span, covered);
        }
        let TimeInGap { count, ticks } = self.activities.entry(row).or_default();
        *count += 1;
        *ticks = ticks.saturating_add(own);
    }

    fn longest(self, rows: &Rows, clock: &Clock) -> Vec<Activity> {
        let describe = |(row, TimeInGap { count, ticks }): (RowId, TimeInGap)| Activity {
            section: rows[row].section(),
            name: rows[row].name().to_owned(),
            count,
            time_ns: clock.nanos(ticks).min(self.idle.length),
        };
        let mut found = Vec::from_iter(self.activities);
        found.retain(|(_, time)| time.ticks >= (self.end - self.start) / LEAST_PART);
        found.sort_unstable_by_key(|&(row, time)| (Reverse(time.ticks), row));
        let mut found: Vec<_> = found.into_iter().map(describe).collect();
        // The calls with which a runtime does its work are not what the program did.
        let is_internal = |activity: &Activity| match activity.section {
            Section::Calls(api) => Some(api.info().is_internal),
            _ => None,
        };
        if found.iter().any(|activity| is_internal(activity) == Some(false)) {
            found.retain(|activity| is_internal(activity) != Some(true));
        }
        found.truncate(MAX_ACTIVITIES);
        found
    }
}

pub(crate) struct HostInGaps<'a> {
    clock: Clock<'a>,
    gaps: Vec<WatchedGap>,
    /// A range of ticks between two gaps. The next span is most likely in it too, and then needs no
    /// search.
    clear: Extent,
    unfinished: Vec<(Span, (Layer, RowId))>,
}

impl<'a> HostInGaps<'a> {
    pub(crate) fn new(gaps: impl Iterator<Item = Idle>, clock: Clock<'a>) -> Self {
        let watch = |idle: Idle| {
            let [start, end] = [0, idle.length].map(|at| clock.ticks_at(Nanos(idle.start + at)));
            let (nest, activities) = Default::default();
            WatchedGap { idle, start, end: end.max(start), nest, activities }
        };
        Self { clock, gaps: gaps.map(watch).collect(), clear: Extent::NONE, unfinished: Vec::new() }
    }

    /// Returns the start and the end of each gap, in ticks.
    pub(crate) fn ticks(&self) -> Vec<Extent> {
        self.gaps.iter().map(|gap| Extent { start: gap.start, end: gap.end }).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event, plans: &ScanPlans, sites: &mut Sites) {
        if matches!(event.operation.shape, Shape::Span | Shape::FreeSpan) {
            let span = self.clock.span(event);
            if span.start < self.clear.start || span.end > self.clear.end {
                self.add_near_gap(event, span, plans, sites);
            }
        }
    }

    #[inline(never)]
    fn add_near_gap(&mut self, event: &Event, span: Span, plans: &ScanPlans, sites: &mut Sites) {
        let (mut clear, mut is_in_gap) = (Extent { start: 0, end: u64::MAX }, false);
        for gap in &self.gaps {
            if gap.end <= span.start {
                clear.start = clear.start.max(gap.end)
            } else {
                clear.end = clear.end.min(gap.start)
            }
            is_in_gap |= gap.idle.tid == span.tid && gap.start < span.end && span.start < gap.end;
        }
        self.clear = clear;
        let site = plans.of(event.operation).site(event.operation, &event.record);
        let Some(site) = site.filter(|_| is_in_gap) else { return };
        let Some(layer) = Layer::of(site.section) else { return };
        let row = sites.row(site);
        if event.is_unfinished() {
            self.unfinished.push((span, (layer, row)));
        } else {
            for gap in &mut self.gaps {
                gap.add(&span, layer, row);
            }
        }
    }

    pub(crate) fn finish(mut self, rows: &Rows) -> Vec<(Idle, Vec<Activity>)> {
        for (span, (layer, row)) in innermost_first(self.unfinished) {
            for gap in self.gaps.iter_mut() {
                gap.add(&span, layer, row);
            }
        }
        self.gaps.into_iter().map(|gap| (gap.idle, gap.longest(rows, &self.clock))).collect()
    }
}
