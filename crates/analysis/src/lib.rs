//! Computes the results that the summary, the report and the comparison show. Events stream
//! through, in bounded memory.
//!
//! Each process is read into totals of its own, on any core, by the module `scan`. The module
//! `merge` adds those to the run's, in the order of the ranks. So a new result needs a field in
//! `ProcessTotals`, one in `RunTotals`, and a line that merges the first into the second.

pub mod activity;
pub mod answers;
mod budget;
mod communication;
mod counters;
pub mod diff;
mod distribution;
mod findings;
mod flame;
mod gpu;
mod hangs;
mod kernels;
mod launches;
mod lines;
mod memory;
mod merge;
mod open_work;
mod openmp;
mod operators;
mod overhead;
pub mod overview;
mod placement;
mod ranges;
mod ranks;
mod resources;
mod row_names;
mod rows;
mod samples;
mod scan;
mod section;
mod shifts;
mod steps;
pub mod timeline;

pub use flame::{BoxKind, FlameBox, FlameGraph};
pub use hangs::{Diagnosis, diagnose};
pub use launches::missing_kernels;
pub use open_work::describe_open_work;
pub use scan::progress::Report;
pub use section::Section;
pub use steps::find_steps;

use answers::{Answers, Gap, Gpu, KernelResources, LaunchLatency, Overhead, ProcessInfo, Top};
use communication::{CommunicationAnswer, RunCommunication, SharedCommunication};
use distribution::Distribution;
use parking_lot::Mutex;
use rocprof_counter_values::Counters;
use rocprof_parallel::AllCores;
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Status, Texts, Trace};
use rows::Rows;
use scan::progress::RunProgress;
use scan::{ProcessTotals, ScanContext};

/// The most processes whose open work the summary lists. `rocprof-rs status` lists that of all.
const MAX_ACCOUNTS: usize = 8;

/// Says how much of a summary to show.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The number of rows in each section.
    pub top: usize,
    /// The length at which a name is cut.
    pub name_chars: usize,
}

impl Layout {
    pub const NAME_CHARS: usize = 160;

    pub fn top(top: usize) -> Self {
        Self { top, name_chars: Self::NAME_CHARS }
    }
}

/// Holds the totals of the processes that have been read so far.
#[derive(Default)]
struct RunTotals {
    status: Status,
    accounts: Vec<String>,
    processes: Vec<ProcessInfo>,
    rows: Rows,
    ranges: ranges::RangeTree,
    steps: steps::RunSteps,
    resources: resources::Resources,
    lines: lines::LineTotals,
    gpus: Vec<Gpu>,
    /// The longest gaps, longest first.
    gaps: Vec<Gap>,
    latency: Distribution,
    latency_when_idle: Distribution,
    openmp: openmp::OpenMp,
    budget: budget::BudgetTotals,
    communication: RunCommunication,
    overhead: Overhead,
    shifts: shifts::Shifts,
    samples: samples::SampleTotals,
    /// Whether some process lacks the times of too much GPU work to show when its GPUs were idle.
    lacks_gpu_times: bool,
    /// Whether some process has only totals, or nothing, for its earlier records.
    lacks_earlier_events: bool,
    /// Whether some process has only totals for some of its OpenMP tasks.
    has_totals_of_tasks: bool,
}

/// Reads every event of a stored trace, on all cores. Each list is cut to `layout.top` rows.
/// `progress` gets the share that is done.
pub fn analyze(
    trace: &Trace,
    counters: &Counters,
    symbols: Symbols,
    layout: Layout,
    progress: Report,
) -> Result<Answers, Error> {
    trace.find_shared_names(AllCores)?;
    let (processes, top, symbols) = (counters.first_passes(), layout.top, Mutex::new(symbols));
    let progress = RunProgress::new(&processes, progress);
    let (hints, communication) = (Mutex::default(), SharedCommunication::new(trace, &processes));
    let context = &ScanContext { trace, symbols: &symbols, top, progress, hints, communication };
    let mut counted = counters::KernelCounters::default();
    let mut run = RunTotals { resources: resources::Resources::new(top), ..RunTotals::default() };
    run.status.warnings.extend(trace.warning_of_missing_ranks());
    run.status.warnings.extend(trace.skipped.iter().map(|error| format!("skipped {error}")));
    let read = |index, process: &&_| ProcessTotals::read(context, index, process, Rows::default());
    rocprof_parallel::in_order(&processes, read, |own| {
        let (mut own, index) = (own?, run.processes.len());
        let (process, rank) = (processes[index], processes[index].metadata.rank);
        // A process with too many names must not sum up those that the run has rows for.
        if index > 0 && own.rows.has_left_out_names() {
            own = ProcessTotals::read(context, index, process, run.rows.with_same_names())?;
        }
        run.merge(own, process, context);
        run.status.warnings.extend(counted.read(counters, process, &trace.texts)?);
        if run.accounts.len() < MAX_ACCOUNTS {
            let symbols = &mut symbols.lock();
            run.accounts.extend(open_work::section(process, &trace.texts, symbols, layout));
        }
        if processes.get(index + 1).is_none_or(|next| next.metadata.rank != rank) {
            run.rows.end_rank(rank);
        }
        Ok::<(), Error>(())
    })?;
    run.lines.resolve(&run.rows, &symbols);
    let communication = std::mem::take(&mut run.communication).answer(context)?;
    let symbols = &mut symbols.into_inner();
    let diagnosis = diagnose(&processes, &trace.texts, symbols, layout)?;
    run.accounts.splice(..0, diagnosis.map(|it| it.causes).filter(|causes| !causes.is_empty()));
    run.status.warnings.extend(symbols.warnings().chain(counters.warnings.clone()));
    run.status.warnings.extend(counted.warning_of_zeros(counters));
    run.status.warnings.extend(run.shifts.warning());
    run.status.warnings.extend(run.samples.warnings());
    run.status.warnings.extend(run.overhead.warning());
    run.status.warnings.extend(run.has_totals_of_tasks.then(|| {
        "in totals, the time of omp_sync_region_wait includes the tasks that ran meanwhile".into()
    }));
    let missing = answers::sum(run.processes.iter().map(|process| process.missing_kernels));
    run.status.warnings.splice(..0, launches::describe_missing_kernels(missing));
    let counters = counted.answers(counters, symbols, top);
    let kernel_resources = run.resources.kernels(&run.rows, &processes, &trace.texts)?;
    let info = placement::describe(trace, &processes, &run.processes, &run.gpus);
    Ok(Answers {
        counters,
        ..run.into_answers(info, top, &trace.texts, kernel_resources, communication)
    })
}

impl RunTotals {
    fn into_answers(
        mut self,
        run: answers::RunInfo,
        top: usize,
        texts: &Texts,
        kernel_resources: Top<KernelResources>,
        CommunicationAnswer { mut communication, times }: CommunicationAnswer,
    ) -> Answers {
        let ranks = ranks::compare(&self.processes, &self.rows, top);
        let active = || self.processes.iter().filter(|process| process.records > 0);
        let start = active().map(|process| process.start_ns).min().unwrap_or(0);
        let end = active().map(|process| process.end_ns).max().unwrap_or(0);
        let (all, on_idle_gpu) = (self.latency.times(), self.latency_when_idle.times());
        self.status.unfinished_ranges = self.ranges.unfinished();
        self.gaps.truncate(top);
        let (graphs, memory) = self.resources.graphs_and_memory(&self.rows);
        let (source_lines, launch_stacks) = self.lines.into_answers(&self.rows, top).unzip();
        if let Some(communication) = &mut communication {
            let all = communication.times.time_ns;
            communication.exposed_ns = self.budget.exposed_ns().map(|exposed| exposed.min(all));
        }
        let mut answers = Answers {
            format: Answers::FORMAT,
            run,
            budget: self.budget.answers(&self.rows, times, top),
            findings: Vec::new(),
            elapsed_ns: end.saturating_sub(start),
            quantile_error: self.rows.quantile_error(),
            sections: self.rows.listings(top, ranks.as_ref().map(|ranks| ranks.count), texts),
            kernel_resources,
            graphs,
            source_lines,
            launch_stacks: launch_stacks.unwrap_or_default(),
            memory,
            // A tree needs more rows than a list to say as much.
            range_tree: self.ranges.top_rows(top.saturating_mul(4), texts),
            steps: self.steps.into_answer(top, texts),
            gpus: self.gpus,
            gaps: self.gaps,
            launch_latency: (all.count > 0).then_some(LaunchLatency { all, on_idle_gpu }),
            counters: None,
            openmp: self.openmp.answers(&self.rows, top),
            ranks,
            communication,
            samples: self.samples.into_answer(top),
            overhead: self.overhead,
            accounts: self.accounts,
            processes: self.processes,
            status: self.status,
        };
        // A finding is a share of the whole run.
        if !self.lacks_earlier_events {
            answers.findings = findings::of(&answers, !self.lacks_gpu_times);
        }
        answers
    }
}
