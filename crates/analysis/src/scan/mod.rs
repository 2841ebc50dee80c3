//! Reads one process's events, and sums them up.
//!
//! One pass gives nearly everything. A second reads the few chunks that overlap the longest gaps,
//! or all chunks if the tree of ranges needs that.

mod context;
pub(crate) mod extent;
mod host;
pub(crate) mod nested_times;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod span;
pub(crate) mod threads;
mod totals;

pub(crate) use context::{Hints, ScanContext};

use crate::answers::{Gap, Gpu, ProcessInfo, sum};
use crate::budget::{BudgetTotals, Collected, Omissions, ProcessTime, Regions};
use crate::communication::{CommunicationScan, ProcessCommunication};
use crate::distribution::Distribution;
use crate::gpu::{HostInGaps, Sweep, Usage, Work};
use crate::launches::Launches;
use crate::lines::LineTotals;
use crate::openmp::{OpenMp, Scope};
use crate::ranges::{RangeScan, RangeTree};
use crate::resources::{ResourceScan, Resources};
use crate::rows::{RowId, Rows, Sites};
use crate::samples::{self, SampleTotals};
use crate::scan::extent::{Blocks, Extent};
use crate::scan::plan::{Role, ScanPlan, ScanPlans, is_copy};
use crate::scan::progress::ProgressMeter;
use crate::scan::span::{Clock, Span};
use crate::scan::threads::Threads;
use crate::shifts::Shifts;
use crate::steps::{ProcessSteps, Rereading, StepScan};
use rocprof_record::{Losses, Nanos, Shape, StackId};
use rocprof_trace::{Error, Event, Fate, Process, ProcessView};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// If more than one piece of GPU work in this many has no times, the rest do not show when a GPU
/// was idle.
const TOO_MANY_UNTIMED: u64 = 10;

/// Holds the state of the first pass over one process.
struct ProcessScan<'a, 'texts> {
    process: &'a Process,
    clock: Clock<'a>,
    sites: Sites<'a, 'texts>,
    openmp: &'a mut OpenMp,
    latency: &'a mut Distribution,
    threads: Threads,
    sweep: Sweep,
    open_scopes: Vec<(Span, Scope)>,
    open_regions: Vec<(Span, RowId)>,
    regions: Regions,
    /// It is `None` unless the process has a communicator.
    communication: Option<CommunicationScan<'a>>,
    /// The rows of the MPI calls that communicate or wait.
    mpi_rows: FxHashSet<RowId>,
    collected: Rc<Collected>,
    /// Whether the process has started a GPU runtime. If not, it has no idle time to explain.
    has_gpus: bool,
    shifts: &'a mut Shifts,
    launches: Launches,
    resources: ResourceScan<'a>,
    lines: &'a mut LineTotals,
    records: u64,
    unfinished: u64,
    gpu_work: u64,
    untimed_gpu_work: u64,
    host_ticks: Blocks,
    gpu_nanos: Extent,
}

impl ProcessScan<'_, '_> {
    #[inline(always)]
    fn add(&mut self, event: &Event, plan: &ScanPlan) {
        self.records += 1;
        self.launches.add(event, plan.step);
        if let Some(communication) = &mut self.communication {
            communication.add(event);
        }
        match event.operation.shape {
            Shape::Gpu => self.add_gpu_work(event, plan),
            _ => self.add_span(event, plan),
        }
    }

    #[inline(always)]
    fn add_to_line(&mut self, event: &Event, plan: &ScanPlan, row: RowId, nanos: u64) {
        if let Some(field) = plan.stack
            && self.lines.add(StackId(field.value(&event.record)), row, nanos)
        {
            self.lines.resolve(self.sites.rows, self.sites.symbols);
        }
    }

    /// Returns whether an event is an MPI call that communicates or waits, or a kernel of RCCL's.
    #[inline(always)]
    fn is_communication(&self, event: &Event) -> bool {
        self.communication.as_ref().is_some_and(|it| it.is_communication(event))
    }

    fn add_gpu_work(&mut self, event: &Event, plan: &ScanPlan) {
        self.gpu_work += 1;
        self.untimed_gpu_work += u64::from(event.is_unfinished());
        self.unfinished += u64::from(event.is_unfinished());
        let Some(work) = self.sweep_work(event, plan) else { return };
        let moved_back = plan.shifted.map_or(0, |field| field.value(&event.record));
        self.shifts.add(moved_back.max(event.moved_forward()));
        self.gpu_nanos.add(work.launched, work.end);
        self.sites.rows.add(work.row, work.end - work.start);
        self.add_to_line(event, plan, work.row, work.end - work.start);
        self.resources.add_gpu_work(event, work.row, work.launched, work.end - work.start);
        match plan.role {
            Role::Kernel { .. } if !work.is_copy => {
                _ = self.latency.add(work.start - work.launched)
            }
            Role::Kernel { bytes: Some(bytes), .. } | Role::Copy { bytes, .. } => {
                self.sites.rows.add_bytes(work.row, bytes.value(&event.record))
            }
            _ => {}
        }
    }

    /// Counts an event on each GPU that it kept busy. Returns `None` unless it is finished GPU
    /// work.
    #[inline(always)]
    fn sweep_work(&mut self, event: &Event, plan: &ScanPlan) -> Option<Work> {
        let record = &event.record;
        let Nanos(launched) = event.launched().filter(|_| !event.is_unfinished())?;
        let [Nanos(start), Nanos(end)] = event.times();
        let row = self.sites.row(plan.site(event.operation, record)?);
        let (tid, is_copy) = (record.tid().0, is_copy(event));
        let is_rccl = self.is_communication(event);
        let work = Work { launched, start, end, tid, row, agent: 0, is_copy, is_rccl };
        match plan.role {
            Role::Kernel { agent, .. } => {
                self.sweep.add(Work { agent: agent.value(record) as u8, ..work })
            }
            Role::Copy { agents, .. } => {
                let [from, to] = agents.map(|agent| agent.value(record));
                for agent in [from].into_iter().chain((to != from).then_some(to)) {
                    if self.process.catalog.agents.get(&agent).is_some_and(|agent| agent.is_gpu) {
                        self.sweep.add(Work { agent: agent as u8, ..work });
                    }
                }
            }
            _ => {}
        }
        Some(work)
    }

    fn extent(&self) -> Option<Extent> {
        let mut all = self.gpu_nanos;
        if let Some(Extent { start, end }) = self.host_ticks.all() {
            all.add(self.clock.moment(start).0, self.clock.moment(end).0);
        }
        all.get()
    }
}

/// Holds all that one process adds to the run. Its row IDs are those of its own `rows`.
pub(crate) struct ProcessTotals {
    pub(crate) info: ProcessInfo,
    pub(crate) unfinished: u64,
    pub(crate) losses: Losses,
    pub(crate) warnings: Vec<String>,
    /// Whether it lacks the times of too much GPU work to show when its GPUs were idle.
    pub(crate) lacks_gpu_times: bool,
    /// Whether it has only totals for some of its OpenMP tasks.
    pub(crate) has_totals_of_tasks: bool,
    pub(crate) rows: Rows,
    pub(crate) ranges: RangeTree,
    pub(crate) steps: Option<ProcessSteps>,
    pub(crate) resources: Resources,
    pub(crate) lines: LineTotals,
    pub(crate) gpus: Vec<Gpu>,
    pub(crate) gaps: Vec<Gap>,
    pub(crate) latency: Distribution,
    pub(crate) latency_when_idle: Distribution,
    pub(crate) openmp: OpenMp,
    pub(crate) budget: BudgetTotals,
    pub(crate) communication: ProcessCommunication,
    pub(crate) shifts: Shifts,
    pub(crate) samples: SampleTotals,
}

impl ProcessTotals {
    /// Reads the process with that index into `rows`, which are empty.
    pub(crate) fn read(
        context: &ScanContext,
        index: usize,
        process: &Process,
        mut rows: Rows,
    ) -> Result<Self, Error> {
        let (trace, origin) = (context.trace, context.view_of(process));
        let (metadata, catalog) = (&process.metadata, &process.catalog);
        let (plans, clock) = (ScanPlans::new(&metadata.operations), Clock::of(process));
        let collected = Rc::new(Collected::of(process));
        let (mut openmp, mut latency, mut shifts) = Default::default();
        let (mut own_resources, mut lines) = (Resources::new(context.top), LineTotals::default());
        let mut scan = ProcessScan {
            process,
            clock,
            sites: Sites::new(&mut rows, origin, context.symbols),
            openmp: &mut openmp,
            latency: &mut latency,
            threads: Threads::default(),
            sweep: Sweep::new(Usage::new(context.max_gaps(), collected.clone())),
            open_scopes: Vec::new(),
            open_regions: Vec::new(),
            regions: Regions::default(),
            communication: CommunicationScan::new(&context.communication, index)?,
            mpi_rows: FxHashSet::default(),
            collected: collected.clone(),
            has_gpus: !catalog.agents.is_empty(),
            shifts: &mut shifts,
            launches: Launches::default(),
            resources: own_resources.scan(process, index),
            lines: &mut lines,
            records: 0,
            unfinished: 0,
            gpu_work: 0,
            untimed_gpu_work: 0,
            host_ticks: Blocks::default(),
            gpu_nanos: Extent::NONE,
        };

        let advance = |events| context.progress.advance(events);
        let (mut meter, hints) = (ProgressMeter::new(process, &advance), *context.hints.lock());
        let mut range_scan = RangeScan::new(process, clock);
        let mut step_scan = StepScan::begin(process, hints.step, &trace.texts)?;
        let outcome = meter.pass(process, |event| {
            scan.add(event, plans.of(event.operation));
            range_scan.add(event);
            step_scan.add(event);
        })?;
        let has_totals_of_tasks = scan.add_totals(&plans);
        scan.add_open_scopes();
        let (threads, helper_threads) = scan.openmp.end_process(&clock, scan.sites.rows);
        if scan.sweep.end_pass() {
            meter.pass(process, |event| scan.sweep_again(event, plans.of(event.operation)))?;
            scan.sweep.end_pass();
        }

        let missing_kernels = std::mem::take(&mut scan.launches).without_kernel(process, &outcome);
        // What a process that has not exited leaves unfinished is only its latest work.
        let is_untimed = process.fate == Fate::Exited
            && scan.untimed_gpu_work * TOO_MANY_UNTIMED > scan.gpu_work;
        let extent = scan.extent();
        let (uses_gpu, lacks_gpu_times) =
            (scan.has_gpus || scan.gpu_work > 0, missing_kernels > 0 || is_untimed);
        let omissions =
            Omissions::of(process, scan.records, &outcome.losses, uses_gpu, lacks_gpu_times);
        let starved = &scan.sweep.usage.together.causes;
        let starved = Some(starved).filter(|_| omissions.idle_time.is_none());
        let samples = SampleTotals::of(context, index, process, starved)?;
        let (mut budget, mut communication) = (BudgetTotals::default(), Default::default());
        if let Some(events) = extent {
            budget.add(ProcessTime {
                process,
                events,
                collected: &collected,
                omissions,
                gpus: std::mem::take(&mut scan.sweep.usage.together),
                regions: std::mem::take(&mut scan.regions),
                has_unfinished_gpu_work: scan.untimed_gpu_work > 0,
                mpi_rows: std::mem::take(&mut scan.mpi_rows),
                initialized: scan.communication.as_ref().and_then(|it| it.initialized()),
                exposed_rccl_ns: scan.sweep.usage.exposed_rccl_ns(),
            });
            if let Some(scan) = scan.communication.take() {
                communication = scan.finish(process, events, &outcome.losses)?;
            }
        }
        let ProcessScan { mut sites, sweep, records, unfinished, host_ticks, resources, .. } = scan;
        resources.finish(origin, &outcome, sites.rows);
        // All the gaps are explained or none, so that the hint changes no explanation.
        let lists_gaps =
            omissions.has_gaps && sweep.usage.gaps().any(|gap| gap.length > hints.least_gap);
        let gaps = sweep.usage.gaps().filter(|_| lists_gaps);
        let (mut host, scans_ranges_again) = (HostInGaps::new(gaps, clock), range_scan.end_pass());
        if scans_ranges_again || !host.is_empty() {
            let gaps = host.ticks();
            let has_gap = |block: Extent| gaps.iter().any(|&gap| block.overlaps(gap));
            let is_wanted = |chunk| scans_ranges_again || host_ticks.at(chunk).is_some_and(has_gap);
            meter.pass_over(process, &is_wanted, |event| {
                host.add(event, &plans, &mut sites);
                if scans_ranges_again {
                    range_scan.add(event);
                }
            })?;
        }
        if scans_ranges_again {
            range_scan.end_pass();
        }
        let mut ranges = RangeTree::default();
        let step_range = range_scan.merge_into(&mut ranges, &trace.texts);
        let (sites, host_ticks, plans) = (&mut sites, &host_ticks, &plans);
        let again =
            Rereading { trace, process, index, meter: &mut meter, plans, sites, host_ticks };
        let steps = step_scan.finish(step_range, hints.step, again)?;
        meter.finish();

        let mut warnings = process.warnings(&outcome);
        if let misplaced @ 1.. = sweep.misplaced() {
            let effect = "too far out of order, so its GPUs may have been busier than is shown";
            warnings.push(format!("{metadata} has {misplaced} launches {effect}"));
        }
        let in_run = ProcessInRun { index, origin, run_start: trace.start.0 };
        let gpus = in_run.gpus(&sweep.usage, omissions.has_gaps);
        let mut gaps: Vec<_> = in_run.gaps(host, &rows).collect();
        samples::explain_gaps(context, process, &mut gaps)?;
        let [start_ns, end_ns] = extent
            .map_or([0; 2], |extent| [extent.start, extent.end].map(|at| collected.clip(at)))
            .map(|time| in_run.since_start(time));
        let info = ProcessInfo {
            program: metadata.program.clone(),
            host: metadata.host.clone(),
            pid: metadata.pid,
            rank: metadata.rank,
            cores: metadata.cores.clone(),
            records,
            dropped: outcome.losses.total(),
            start_ns,
            end_ns,
            gpu_busy_ns: sum(gpus.iter().map(|gpu| gpu.busy_ns)),
            missing_kernels,
            threads,
            helper_threads,
        };
        Ok(Self {
            info,
            unfinished,
            losses: outcome.losses,
            warnings,
            lacks_gpu_times,
            has_totals_of_tasks,
            rows,
            ranges,
            steps,
            resources: own_resources,
            lines,
            gpus,
            gaps,
            latency,
            latency_when_idle: sweep.usage.latency_when_idle,
            openmp,
            budget,
            communication,
            shifts,
            samples,
        })
    }
}

/// A process's index and the start of its run, which its GPUs and gaps are described with.
struct ProcessInRun<'a> {
    index: usize,
    origin: ProcessView<'a>,
    run_start: u64,
}

impl ProcessInRun<'_> {
    fn since_start(&self, moment: u64) -> u64 {
        moment.saturating_sub(self.run_start)
    }

    fn gpu_name(&self, agent: u64) -> String {
        self.origin.catalog.agent_name(agent, self.origin.texts)
    }

    fn gpus(&self, usage: &Usage, knows_idle_time: bool) -> Vec<Gpu> {
        let used =
            (0..).zip(&usage.devices).filter_map(|(agent, device)| Some((agent, (*device)?)));
        used.map(|(agent, device)| {
            let [busy, kernels, copies] =
                [device.busy, device.kernels, device.copies].map(|c| c.nanos);
            let rest = (device.busy.until - device.start).saturating_sub(busy);
            let not_collected_ns = if knows_idle_time { device.not_collected } else { rest };
            Gpu {
                process: self.index,
                name: self.gpu_name(agent),
                start_ns: self.since_start(device.start),
                busy_ns: busy,
                idle_ns: rest.saturating_sub(not_collected_ns),
                not_collected_ns,
                knows_idle_time,
                starved_ns: if knows_idle_time { device.starved } else { 0 },
                kernels_ns: kernels,
                copies_ns: copies,
                overlap_ns: kernels.saturating_add(copies).saturating_sub(busy),
            }
        })
        .collect()
    }

    fn gaps(&self, host: HostInGaps, rows: &Rows) -> impl Iterator<Item = Gap> {
        host.finish(rows).into_iter().map(|(idle, host)| Gap {
            process: self.index,
            gpu: self.gpu_name(idle.agent.into()),
            start_ns: self.since_start(idle.start),
            length_ns: idle.length,
            starved_ns: idle.starved,
            before: rows[idle.row].name().to_owned(),
            thread: idle.tid,
            sampled: Vec::new(),
            host,
        })
    }
}
