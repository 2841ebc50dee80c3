//! Computes the report's timeline: the load of each sort of work over time, and the longest ranges.

use crate::answers::Answers;
use crate::openmp::RecentTasks;
use crate::rows::Sites;
use crate::scan::plan::{Role, ScanPlans, is_barrier, is_copy};
use crate::timeline::Tracks;
use rocprof_counter_values::Counters;
use rocprof_record::{Api, Nanos, Shape, TextId};
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Event, OTHER_NAMES, Process, ProcessView, Trace};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The number of equal steps into which the run is divided.
pub const BINS: usize = 600;
const MAX_PROCESSES: usize = 4;
const MAX_PHASES: usize = 1500;
const MAX_DEPTH: usize = 6;

/// Holds the timelines of a few processes, on one axis.
pub struct Overview {
    /// The start of the axis, counted from the start of the run.
    pub start_ns: u64,
    pub length_ns: u64,
    pub strips: Vec<ProcessOverview>,
    /// The single events of the same processes.
    pub tracks: Tracks,
}

/// The timeline of one process.
pub struct ProcessOverview {
    /// An index into [`Answers::processes`].
    pub process: usize,
    /// The ranges of the thread that has the most time in ranges.
    pub phases: Vec<DrawnRange>,
    pub lanes: Vec<LoadLane>,
}

/// A range that is long enough to draw.
pub struct DrawnRange {
    pub name: String,
    pub depth: usize,
    /// Its start, counted from the start of the overview.
    pub start_ns: u64,
    pub length_ns: u64,
}

/// The work that a lane shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaneKind {
    Kernels,
    Copies,
    Calls(Api),
    Regions,
    Barriers,
    Locks,
    Ranges,
}

/// The load of one sort of work over time.
pub struct LoadLane {
    pub sort: LaneKind,
    pub gpu: Option<String>,
    /// For each bin, how many ran at once on average.
    pub load: Vec<f64>,
}

impl Overview {
    /// Reads the events of a few processes again: the first ones, and the one that ended last.
    pub fn of(
        trace: &Trace,
        counters: &Counters,
        symbols: Symbols,
        answers: &Answers,
    ) -> Result<Self, Error> {
        let (processes, facts) = (counters.first_passes(), &answers.processes);
        let mut shown: Vec<_> =
            (0..facts.len()).filter(|&index| facts[index].records > 0).collect();
        let start_ns = shown.iter().map(|&index| facts[index].start_ns).min().unwrap_or(0);
        let last = shown.iter().copied().max_by_key(|&index| facts[index].end_ns);
        shown.truncate(MAX_PROCESSES);
        if let Some(last) = last.filter(|last| !shown.contains(last)) {
            shown[MAX_PROCESSES - 1] = last;
        }
        let length_ns = answers.elapsed_ns.max(1);
        let (mut tracks, symbols) = (Tracks::default(), &parking_lot::Mutex::new(symbols));
        let draw = |index: usize| {
            let process = processes[index];
            let mut builder =
                OverviewBuilder::new(process, trace.start.0.saturating_add(start_ns), length_ns);
            builder.helper_threads = &facts[index].helper_threads;
            let (metadata, catalog) = (&process.metadata, &process.catalog);
            let origin = ProcessView { metadata, catalog, texts: &trace.texts };
            let (mut scan, rows) = tracks.of_process(index, origin);
            let mut sites = Sites::new(rows, origin, symbols);
            process.for_each_event(|event| {
                builder.add(&event);
                let plan = builder.plans.of(event.operation);
                scan.add(&event, plan, &mut sites, builder.times_of(&event));
                Ok::<(), Error>(())
            })?;
            Ok(builder.into_strip(index, trace))
        };
        let strips = shown.into_iter().map(draw).collect::<Result<_, Error>>()?;
        tracks.end();
        Ok(Self { start_ns, length_ns, strips, tracks })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Range {
    length: u64,
    start: u64,
    tid: u32,
    name: u64,
}

struct OverviewBuilder<'a> {
    process: &'a Process,
    plans: ScanPlans<'a>,
    start: u64,
    length: u64,
    /// The load in each bin, by sort of work and agent.
    lanes: BTreeMap<(LaneKind, Option<u8>), Vec<f64>>,
    longest: BinaryHeap<Reverse<Range>>,
    /// The threads that are only libomp's, and so neither in the program's regions nor waiting.
    helper_threads: &'a [u32],
    tasks: RecentTasks,
}

impl<'a> OverviewBuilder<'a> {
    fn new(process: &'a Process, start: u64, length: u64) -> Self {
        let (plans, lanes, longest) =
            (ScanPlans::new(&process.metadata.operations), BTreeMap::new(), BinaryHeap::new());
        let (helper_threads, tasks) = Default::default();
        Self { process, plans, start, length, lanes, longest, helper_threads, tasks }
    }

    fn lane_of(&self, event: &Event) -> Option<(LaneKind, Option<u8>)> {
        let (record, operation) = (&event.record, event.operation);
        let is_gpu = |agent: &u64| self.process.catalog.agents.get(agent).is_some_and(|a| a.is_gpu);
        Some(match (self.plans.of(operation).role, operation.kind) {
            (Role::Kernel { agent, .. }, _) => {
                let sort = if is_copy(event) { LaneKind::Copies } else { LaneKind::Kernels };
                (sort, Some(agent.value(record) as u8))
            }
            (Role::Copy { agents, .. }, _) => {
                let gpu = agents.map(|agent| agent.value(record)).into_iter().find(is_gpu);
                (LaneKind::Copies, gpu.map(|agent| agent as u8))
            }
            (Role::Range, _) => (LaneKind::Ranges, None),
            (Role::Member { .. } | Role::Wait { .. }, _)
                if self.helper_threads.contains(&record.tid().0) =>
            {
                return None;
            }
            (Role::Member { .. }, _) => (LaneKind::Regions, None),
            (Role::Wait { barriers }, _) if is_barrier(barriers, record) => {
                (LaneKind::Barriers, None)
            }
            (Role::Acquire { .. }, _) => (LaneKind::Locks, None),
            (_, kind) if operation.shape == Shape::Span => (LaneKind::Calls(kind.api()?), None),
            _ => return None,
        })
    }

    /// Returns an event's start and end on the overview's axis.
    fn times_of(&self, event: &Event) -> [u64; 2] {
        event.times().map(|Nanos(at)| at.saturating_sub(self.start).min(self.length))
    }

    fn add(&mut self, event: &Event) {
        if matches!(self.plans.of(event.operation).role, Role::Task) {
            self.tasks.add(event.record.tid().0, self.times_of(event));
        }
        let Some(lane) = self.lane_of(event) else { return };
        let [start, end] = self.times_of(event);
        let length = end.saturating_sub(start);
        if lane.0 == LaneKind::Ranges && length >= self.length / BINS as u64 {
            let (tid, name) = (event.record.tid().0, event.record.arg(0));
            self.longest.push(Reverse(Range { length, start, tid, name }));
            if self.longest.len() > MAX_PHASES {
                self.longest.pop();
            }
        }
        self.add_load(lane, [start, end], 1.0);
        if lane.0 == LaneKind::Barriers {
            // A thread that runs tasks in a barrier is not waiting.
            for tasks in self.tasks.take_since(event.record.tid().0, start) {
                self.add_load(lane, [tasks.start, tasks.end], -tasks.load());
            }
        }
    }

    fn add_load(&mut self, lane: (LaneKind, Option<u8>), times: [u64; 2], weight: f64) {
        let [from, to] = times.map(|time| time as f64 * (BINS as f64 / self.length as f64));
        let load = self.lanes.entry(lane).or_insert_with(|| vec![0.0; BINS]);
        for (bin, load) in load.iter_mut().enumerate().take(to as usize + 1).skip(from as usize) {
            *load += weight * (to.min(bin as f64 + 1.0) - from.max(bin as f64));
        }
    }

    fn phases(&self, trace: &Trace) -> Vec<DrawnRange> {
        let mut ranges: Vec<_> = self.longest.iter().map(|range| range.0).collect();
        let mut time_by_thread = BTreeMap::<u32, u128>::new();
        for range in &ranges {
            *time_by_thread.entry(range.tid).or_default() += u128::from(range.length);
        }
        let busiest = time_by_thread.into_iter().max_by_key(|thread| thread.1);
        ranges.retain(|range| busiest.is_some_and(|(tid, _)| tid == range.tid));
        ranges.sort_by_key(|range| (range.start, Reverse(range.length)));
        let mut ends = Vec::new();
        let place = |range: Range| {
            while ends.pop_if(|end| *end <= range.start).is_some() {}
            ends.push(range.start + range.length);
            let name = trace.texts.get(TextId(range.name)).unwrap_or(OTHER_NAMES).to_owned();
            DrawnRange {
                name,
                depth: ends.len() - 1,
                start_ns: range.start,
                length_ns: range.length,
            }
        };
        ranges.into_iter().map(place).filter(|phase| phase.depth < MAX_DEPTH).collect()
    }

    fn into_strip(self, process: usize, trace: &Trace) -> ProcessOverview {
        let (phases, catalog) = (self.phases(trace), &self.process.catalog);
        let lane = |((sort, agent), load): ((LaneKind, Option<u8>), _)| LoadLane {
            sort,
            gpu: agent.map(|agent| catalog.agent_name(agent.into(), &trace.texts)),
            load,
        };
        let mut lanes: Vec<_> = self.lanes.into_iter().map(lane).collect();
        // The load of ranges stands in for those that are too short to draw.
        lanes.retain(|lane| lane.sort != LaneKind::Ranges || phases.is_empty());
        ProcessOverview { process, phases, lanes }
    }
}
