//! What the command works out from a whole trace. Events stream through, in bounded memory.

mod account;
pub mod answers;
mod counters;
pub mod diff;
mod distribution;
mod findings;
mod gpu;
mod launches;
mod openmp;
mod overhead;
pub mod overview;
mod ranges;
mod ranks;
mod row_names;
mod rows;
mod scan;
mod section;
mod shifts;

pub use account::account;
pub use launches::missing_kernels;
pub use section::Section;

use answers::{Answers, Gap, Gpu, LaunchLatency, Overhead, ProcessFacts};
use distribution::Distribution;
use rocprof_counter_values::Counters;
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Status, Texts, Trace};

/// Each gap slows the search for what the host did in it.
const MAX_GAPS: usize = 50;
/// `rocprof-rs status` has those of all processes.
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

/// What the processes so far add up to.
#[derive(Default)]
struct Gathered {
    status: Status,
    accounts: Vec<String>,
    processes: Vec<ProcessFacts>,
    rows: rows::Rows,
    ranges: ranges::RangeTree,
    gpus: Vec<Gpu>,
    /// The longest first.
    gaps: Vec<Gap>,
    max_gaps: usize,
    latency: Distribution,
    latency_when_idle: Distribution,
    openmp: openmp::OpenMp,
    overhead: Overhead,
    shifts: shifts::Shifts,
    /// Some process lacks the times of too much GPU work to say when its GPUs were idle.
    lacks_gpu_times: bool,
    /// Some process has only the totals, or nothing, of its earlier records.
    lacks_earlier_events: bool,
}

/// Reads every event of a stored trace. Each list is cut to `layout.top` rows. `progress` gets
/// the share that is done.
pub fn analyze(
    trace: &Trace,
    counters: &Counters,
    symbols: &mut Symbols,
    layout: Layout,
    progress: &mut dyn FnMut(f64),
) -> Result<Answers, Error> {
    let processes = counters.first_passes();
    let (top, mut meter) = (layout.top, scan::meter::Meter::new(&processes, progress));
    let mut counted = counters::KernelCounters::default();
    let mut gathered = Gathered { max_gaps: top.clamp(1, MAX_GAPS), ..Gathered::default() };
    gathered.status.warnings.extend(trace.skipped.iter().map(|error| format!("skipped {error}")));
    for same_rank in processes.chunk_by(|one, next| one.metadata.rank == next.metadata.rank) {
        for process in same_rank {
            gathered.read(trace, process, symbols, &mut meter)?;
            gathered.status.warnings.extend(counted.read(counters, process)?);
            if gathered.accounts.len() < MAX_ACCOUNTS {
                gathered.accounts.extend(account::section(process, &trace.texts, symbols, layout));
            }
        }
        gathered.rows.end_rank(same_rank[0].metadata.rank);
    }
    gathered.status.warnings.extend(symbols.warnings().chain(counters.warnings.clone()));
    gathered.status.warnings.extend(counted.warning_of_zeros(counters));
    gathered.status.warnings.extend(gathered.shifts.warning());
    let missing = answers::sum(gathered.processes.iter().map(|process| process.missing_kernels));
    gathered.status.warnings.splice(..0, launches::describe_missing_kernels(missing));
    let counters = counted.answers(counters, symbols, top);
    Ok(Answers { counters, ..gathered.into_answers(top, &trace.texts) })
}

impl Gathered {
    fn into_answers(mut self, top: usize, texts: &Texts) -> Answers {
        let ranks = ranks::compare(&self.processes, &self.rows, top);
        let active = || self.processes.iter().filter(|process| process.records > 0);
        let start = active().map(|process| process.start_ns).min().unwrap_or(0);
        let end = active().map(|process| process.end_ns).max().unwrap_or(0);
        let (all, on_idle_gpu) = (self.latency.times(), self.latency_when_idle.times());
        self.status.unfinished_ranges = self.ranges.unfinished();
        self.gaps.truncate(top);
        let mut answers = Answers {
            format: Answers::FORMAT,
            findings: Vec::new(),
            elapsed_ns: end.saturating_sub(start),
            quantile_error: self.rows.quantile_error(),
            sections: self.rows.listings(top, ranks.as_ref().map(|ranks| ranks.count)),
            // A tree needs more rows than a list to say as much.
            range_tree: self.ranges.top_rows(top.saturating_mul(4), texts),
            gpus: self.gpus,
            gaps: self.gaps,
            launch_latency: (all.count > 0).then_some(LaunchLatency { all, on_idle_gpu }),
            counters: None,
            openmp: self.openmp.answers(&self.rows, top),
            ranks,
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
