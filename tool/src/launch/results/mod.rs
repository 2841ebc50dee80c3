//! What follows the program's end: the summary, the exports, and word of what is missing.

mod emptiness;
mod exports;
pub mod finish;
mod gaps;
mod names;
mod summary;

use super::program::Ending;
use super::request::{Part, Request};
use super::store::Store;
use crate::output::Format;
use crate::warn;
use names::Names;
use rocprof_record::Loss;
use rocprof_record::layout::ARGS;
use rocprof_settings::{LogLevel, ProcessInfo, RuntimeFlags, kernel_names, quoted, vars};
use rocprof_symbols::Symbols;
use rocprof_trace::{Event, Fate, Process, Trace};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// After Ctrl-C a script may end before its children, which are still in their handlers.
const TIME_FOR_STRAGGLERS: Duration = Duration::from_secs(3);

pub struct Results<'a> {
    request: &'a Request,
    pub(super) names: Names<'a>,
    /// `None` if nothing says which.
    formats: Option<Vec<Format>>,
    /// Of the ranks, one does.
    speaks: bool,
}

impl<'a> Results<'a> {
    pub fn new(request: &'a Request, subject: ProcessInfo) -> Self {
        let speaks = subject.job.is_first();
        Self {
            request,
            names: Names::new(request, subject),
            formats: exports::formats(request),
            speaks,
        }
    }

    /// Where the stored traces go.
    pub fn shared_directory(&self) -> PathBuf {
        self.names.shared_directory()
    }

    fn is_talkative(&self) -> bool {
        self.speaks && vars::LOG.value(self.request) != LogLevel::Off
    }

    /// Returns false if something that was asked for is missing, was dropped or could not be written.
    pub fn finish(&self, store: &Store, pid: u32, ending: Ending) -> bool {
        let trace = open_when_quiet(&store.directory, (pid, ending.status()));
        let seen = RuntimeFlags::take_from(&store.directory);
        let is_whole = match &trace {
            Ok(trace) => self.tell_losses(trace),
            Err(rocprof_trace::Error::NoTrace(_)) => true,
            Err(error) => {
                warn(error);
                return false;
            }
        };
        let Some(trace) = trace.ok().filter(|trace| trace.processes.iter().any(has_records)) else {
            let formats = self.formats.as_deref().unwrap_or_default();
            names::set_aside_earlier(&self.names.prefix(None), formats, store.began);
            if is_whole && (self.speaks || vars::STRICT.is_on(self.request)) {
                let causes = emptiness::causes(self.request, seen, ending).join("\n");
                let doctor =
                    format!("rocprof-rs doctor {}", quoted(self.request.command[0].as_ref()));
                warn(format_args!(
                    "{}nothing was recorded:\n{causes}\nfor more, run: {doctor}",
                    self.whose()
                ));
            }
            return false;
        };
        let is_presented = self.present(&trace, store);
        self.tell_gaps(&trace, Some(seen)) && is_presented && is_whole
    }

    /// Returns true if everything that was asked for is there.
    fn tell_gaps(&self, trace: &Trace, seen: Option<RuntimeFlags>) -> bool {
        let is_strict = vars::STRICT.is_on(self.request);
        if !self.speaks && !is_strict {
            return true;
        }
        let mut gaps = gaps::find(self.request, trace, seen);
        if let Some(seen) = seen {
            gaps.extend(gaps::of_plugins(self.request, seen));
            // The library has printed these, long before the verdict.
            gaps.extend(gaps::uncounted(trace).into_iter().filter(|_| is_strict).map(String::from));
        }
        gaps.iter().for_each(|gap| warn(format_args!("{}{gap}", self.whose())));
        gaps.is_empty()
    }

    /// After the last pass. Each has told of its own faults, and of an empty trace.
    pub fn join_passes(&self, store: &Store) -> bool {
        Trace::open(&store.directory).is_ok_and(|trace| self.present(&trace, store))
    }

    fn present(&self, trace: &Trace, store: &Store) -> bool {
        let is_summarized = match self.request.part {
            Part::Pass(_) => Ok(()),
            _ => self.summarize(trace, store),
        };
        let is_summarized =
            is_summarized.inspect_err(|error| warn(format_args!("no summary: {error}")));
        self.export_launch(trace, store) && is_summarized.is_ok()
    }

    fn whose(&self) -> String {
        self.names.job().rank_among_others().map_or(String::new(), |rank| format!("rank {rank}: "))
    }

    /// From every rank, whatever the log level. Returns true if there were none.
    fn tell_losses(&self, trace: &Trace) -> bool {
        let count = |loss| {
            trace.processes.iter().map(|process| process.catalog.losses.of(loss)).sum::<u64>()
        };
        let dropped = Loss::ALL.into_iter().filter(|&loss| count(loss) > 0);
        let dropped = dropped.map(|loss| {
            format!("{} records were dropped: {}", count(loss), rocprof_trace::loss_cause(loss))
        });
        let unread = trace.skipped.iter().map(ToString::to_string);
        let is_cut_short = |process: &&Process| {
            process.fate == Fate::Running
                || process.fate != Fate::Exited && process.missing_tail.is_some()
        };
        let cut_short = (trace.processes.iter().filter(is_cut_short))
            .map(|process| format!("{}, so the results lack its last records", process.state()));
        let lines: Vec<String> = dropped.chain(unread).chain(cut_short).collect();
        lines.iter().for_each(|line| warn(format_args!("{}{line}", self.whose())));
        lines.is_empty()
    }

    fn symbols<'t>(&self, trace: &'t Trace) -> Symbols<'t> {
        Symbols::new(&trace.texts, kernel_names(self.request, &mut Vec::new()), &[])
    }
}

/// Whether the trace keeps them, or only their totals.
fn has_records(process: &Process) -> bool {
    process.finished_events() > 0 || !process.catalog.totals.is_empty() || has_bytes(process, 1)
}

/// Whether its records, unpacked, come to that many. It reads no further.
fn has_bytes(process: &Process, wanted: u64) -> bool {
    let mut bytes = 0;
    let is_enough = |event: &Event| {
        bytes += 8 * (ARGS + event.record.args().len()) as u64;
        bytes >= wanted
    };
    // The export is to say what is wrong with the file.
    any_event(process, is_enough).unwrap_or(true)
}

/// Reads the events until one passes the test.
fn any_event(
    process: &Process,
    mut test: impl FnMut(&Event) -> bool,
) -> Result<bool, rocprof_trace::Error> {
    // The walk stops at an error, and `None` is the one for a match.
    let stop_at_match = |event: Event| if test(&event) { Err(None) } else { Ok(()) };
    match process.for_each_event::<Option<rocprof_trace::Error>>(stop_at_match) {
        Ok(_) => Ok(false),
        Err(None) => Ok(true),
        Err(Some(error)) => Err(error),
    }
}

/// Waits a while for processes that outlive the program, and folds the live files of those that
/// have ended. Only we know how the program itself ended.
fn open_when_quiet(
    directory: &Path,
    program: (u32, ExitStatus),
) -> Result<Trace, rocprof_trace::Error> {
    let mut waited = Duration::ZERO;
    loop {
        let start = Instant::now();
        rocprof_trace::fold_dead(directory, Some(program));
        let trace = Trace::open(directory)?;
        if trace.processes.iter().all(|process| process.fate != Fate::Running)
            || waited > TIME_FOR_STRAGGLERS
        {
            return Ok(trace);
        }
        std::thread::sleep(Duration::from_millis(50));
        // Time for which the whole job was stopped must not use up the wait.
        waited += start.elapsed().min(TIME_FOR_STRAGGLERS / 6);
    }
}
