//! Reads one process's events, and adds them to the results.
//!
//! One pass gives nearly everything. A second reads the few chunks that overlap the longest gaps,
//! or all chunks if the tree of ranges needs that.

pub(crate) mod extent;
pub(crate) mod nested_times;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod span;
pub(crate) mod threads;

use crate::answers::{Gap, Gpu, ProcessInfo, sum};
use crate::distribution::Distribution;
use crate::gpu::{HostInGaps, Sweep, Usage, Work};
use crate::launches::Launches;
use crate::openmp::{OpenMp, Scope};
use crate::ranges::RangeScan;
use crate::resources::ResourceScan;
use crate::rows::{Rows, Site, Sites};
use crate::scan::extent::{Blocks, Extent};
use crate::scan::plan::{Role, ScanPlan, ScanPlans, is_barrier, is_copy};
use crate::scan::progress::ProgressMeter;
use crate::scan::span::{Clock, Span, innermost_first};
use crate::scan::threads::Threads;
use crate::shifts::Shifts;
use crate::steps::Rereading;
use crate::{RunTotals, Section};
use rocprof_record::{Nanos, Shape};
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Event, Fate, Keep, Process, ProcessView, Tally, Trace};
use std::cmp::Reverse;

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
    shifts: &'a mut Shifts,
    launches: Launches,
    resources: ResourceScan<'a>,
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
        match event.operation.shape {
            Shape::Gpu => self.add_gpu_work(event, plan),
            _ => self.add_span(event, plan),
        }
    }

    #[inline(always)]
    fn add_span(&mut self, event: &Event, plan: &ScanPlan) {
        let (record, span) = (&event.record, self.clock.span(event));
        self.host_ticks.add(event.chunk_offset(), span.start, span.end);
        let is_counted = !event.is_unfinished() || matches!(plan.role, Role::Range);
        self.unfinished += u64::from(!is_counted);
        if let Some(site) = plan.site(event.operation, record).filter(|_| is_counted) {
            let (row, nanos) = (self.sites.row(site), self.clock.nanos(span.ticks()));
            self.sites.rows.add(row, nanos);
            if let Role::Acquire { lock } = plan.role {
                let thread = self.threads.at(span.tid);
                self.openmp.acquire(thread, lock.value(record), row, &span, nanos);
            }
        }
        let scope = match plan.role {
            Role::Member { region: operation, team_size } => {
                let (section, site) = (Section::Regions, record.arg(0));
                let region = self.sites.row(Site { operation, section, variant: 0, site });
                Scope::Member { region, team_size: team_size.value(record) }
            }
            Role::Task => Scope::Task,
            Role::Memory => return self.resources.add_allocation(event, &mut self.sites),
            Role::Wait { barriers } if is_barrier(barriers, record) => Scope::Barrier,
            Role::Release { lock } => {
                let thread = self.threads.at(span.tid);
                return self.openmp.release(thread, lock.value(record), span.end, &self.clock);
            }
            _ => return,
        };
        if is_counted { self.add_scope(&span, scope) } else { self.open_scopes.push((span, scope)) }
    }

    #[inline(always)]
    fn add_scope(&mut self, span: &Span, scope: Scope) {
        self.openmp.add(self.threads.at(span.tid), span, scope, &self.clock);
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
        let work = Work { launched, start, end, tid, row, agent: 0, is_copy };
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

    /// Adds a stored total, which a trace has in place of events that it did not keep.
    fn add_totals(&mut self, tally: &Tally, plans: &ScanPlans) {
        let Some(operation) = self.process.metadata.operations.get(tally.op) else { return };
        let (plan, totals) = (plans.of(operation), tally.durations);
        self.records = sum([self.records, totals.count, totals.unfinished]);
        self.unfinished = sum([self.unfinished, totals.unfinished]);
        if let Some(site) = plan.site_of(operation, tally.variant, tally.site) {
            let scale = if operation.shape == Shape::Gpu { 1.0 } else { self.clock.nanos_per_tick };
            let row = self.sites.row_with_shared_name(site);
            self.sites.rows.add_totals(row, totals.scaled(scale));
        }
        let timeline = &self.process.catalog.timeline;
        if let Some((first, last)) = timeline.first().zip(timeline.last()) {
            self.host_ticks.add(0, first.ticks.0, last.ticks.0);
        }
    }

    fn extent(&self) -> Option<Extent> {
        let mut all = self.gpu_nanos;
        if let Some(Extent { start, end }) = self.host_ticks.all() {
            all.add(self.clock.moment(start).0, self.clock.moment(end).0);
        }
        let [Nanos(from), Nanos(to)] = self.process.window().unwrap_or([Nanos(0), Nanos(u64::MAX)]);
        let (all, clip) = (all.get()?, |moment: u64| moment.max(from).min(to));
        Some(Extent { start: clip(all.start), end: clip(all.end) })
    }
}

impl RunTotals {
    pub(crate) fn read(
        &mut self,
        trace: &Trace,
        process: &Process,
        symbols: &mut Symbols,
        meter: &mut ProgressMeter,
    ) -> Result<(), Error> {
        let (metadata, catalog) = (&process.metadata, &process.catalog);
        let origin = ProcessView { metadata, catalog, texts: &trace.texts };
        let (plans, clock) = (ScanPlans::new(&metadata.operations), Clock::of(process));
        let least_gap = self.gaps.get(self.max_gaps - 1).map_or(0, |gap| gap.length_ns);
        let usage = Usage::new(self.latency_when_idle.clone(), self.max_gaps, least_gap);
        let mut scan = ProcessScan {
            process,
            clock,
            sites: Sites::new(&mut self.rows, origin, symbols),
            openmp: &mut self.openmp,
            latency: &mut self.latency,
            threads: Threads::default(),
            sweep: Sweep::new(usage),
            open_scopes: Vec::new(),
            shifts: &mut self.shifts,
            launches: Launches::default(),
            resources: self.resources.scan(process, self.processes.len()),
            records: 0,
            unfinished: 0,
            gpu_work: 0,
            untimed_gpu_work: 0,
            host_ticks: Blocks::default(),
            gpu_nanos: Extent::NONE,
        };

        meter.begin(process);
        let mut range_scan = RangeScan::new(process, clock);
        let mut step_scan = self.steps.begin(process, &trace.texts)?;
        let outcome = meter.pass(process, |event| {
            scan.add(event, plans.of(event.operation));
            range_scan.add(event);
            step_scan.add(event);
        })?;
        for tally in catalog.totals.iter() {
            scan.add_totals(tally, &plans);
        }
        for (span, scope) in innermost_first(std::mem::take(&mut scan.open_scopes)) {
            scan.add_scope(&span, scope);
        }
        scan.openmp.close_teams();
        if scan.sweep.end_pass() {
            meter.pass(process, |event| _ = scan.sweep_work(event, plans.of(event.operation)))?;
            scan.sweep.end_pass();
        }

        let missing_kernels = std::mem::take(&mut scan.launches).without_kernel(process, &outcome);
        // What a process that has not exited leaves unfinished is only its latest work.
        let is_untimed = process.fate == Fate::Exited
            && scan.untimed_gpu_work * TOO_MANY_UNTIMED > scan.gpu_work;
        self.lacks_gpu_times |= missing_kernels > 0 || is_untimed;
        self.lacks_earlier_events |= metadata.earlier_events > 0 && metadata.keeps != Keep::Totals;
        let extent = scan.extent();
        let ProcessScan { mut sites, sweep, records, unfinished, host_ticks, resources, .. } = scan;
        resources.finish(origin, &outcome, sites.rows);
        let (mut host, scans_ranges_again) =
            (HostInGaps::new(sweep.usage.gaps(), clock), range_scan.end_pass());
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
        let step_range = range_scan.merge_into(&mut self.ranges, &trace.texts);
        let (index, sites, host_ticks) = (self.processes.len(), &mut sites, &host_ticks);
        let again = Rereading { trace, process, index, meter, plans: &plans, sites, host_ticks };
        self.steps.add(step_scan, step_range, again)?;
        self.overhead.add(&catalog.waits);

        self.status.add(origin, records, unfinished, outcome.losses);
        self.status.warnings.extend(process.warnings(&outcome));
        if let misplaced @ 1.. = sweep.misplaced() {
            let effect = "too far out of order, so its GPUs may have been busier than is shown";
            self.status.warnings.push(format!("{metadata} has {misplaced} launches {effect}"));
        }
        let in_run = ProcessInRun { index: self.processes.len(), origin, run_start: trace.start.0 };
        let gpus = in_run.gpus(&sweep.usage);
        let [start_ns, end_ns] = extent
            .map_or([0; 2], |extent| [extent.start, extent.end])
            .map(|time| in_run.since_start(time));
        self.processes.push(ProcessInfo {
            program: metadata.program.clone(),
            host: metadata.host.clone(),
            pid: metadata.pid,
            rank: metadata.rank,
            records,
            dropped: outcome.losses.total(),
            start_ns,
            end_ns,
            gpu_busy_ns: sum(gpus.iter().map(|gpu| gpu.busy_ns)),
            missing_kernels,
        });
        if missing_kernels > 0 {
            return Ok(());
        }
        self.gpus.extend(gpus);
        self.gaps.extend(in_run.gaps(host, &self.rows));
        self.gaps.sort_by_key(|gap| (Reverse(gap.length_ns), gap.start_ns));
        self.gaps.truncate(self.max_gaps);
        self.latency_when_idle = sweep.usage.latency_when_idle;
        Ok(())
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

    fn gpus(&self, usage: &Usage) -> Vec<Gpu> {
        let used =
            (0..).zip(&usage.devices).filter_map(|(agent, device)| Some((agent, (*device)?)));
        used.map(|(agent, device)| {
            let [busy, kernels, copies] =
                [device.busy, device.kernels, device.copies].map(|c| c.nanos);
            Gpu {
                process: self.index,
                name: self.gpu_name(agent),
                start_ns: self.since_start(device.start),
                busy_ns: busy,
                idle_ns: (device.busy.until - device.start).saturating_sub(busy),
                starved_ns: device.starved,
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
            host,
        })
    }
}
