//! Finishes a run: prints its summary, writes its exports, and warns of what is missing. The
//! launcher calls it when the program has ended, and the library reaches it through [`finish`].

mod captures;
mod config;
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
use names::FileNames;
use rocprof_record::Loss;
use rocprof_record::layout::ARGS;
use rocprof_settings::{LogLevel, ProcessInfo, RuntimeFlags, kernel_names, quoted, vars};
use rocprof_symbols::Symbols;
use rocprof_trace::{Event, Fate, Process, Trace};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};

/// How long to wait for processes that outlive the program. After Ctrl-C, a script may end while
/// its children are still in their signal handlers.
const TIME_FOR_STRAGGLERS: Duration = Duration::from_secs(3);

/// Holds the settings by which a run's results are named, printed and exported.
pub struct Results<'a> {
    request: &'a Request,
    pub(super) names: FileNames<'a>,
    /// The formats to export, or `None` if nothing asks for any.
    formats: Option<Vec<Format>>,
    /// Whether this is the one rank that prints what all ranks would repeat.
    is_first_rank: bool,
}

impl<'a> Results<'a> {
    pub fn new(request: &'a Request, subject: ProcessInfo) -> Self {
        let is_first_rank = subject.job.is_first();
        Self {
            request,
            names: FileNames::new(request, subject),
            formats: exports::formats(request),
            is_first_rank,
        }
    }

    /// Returns the directory in which all ranks store their traces.
    pub fn shared_directory(&self) -> PathBuf {
        self.names.shared_directory()
    }

    /// Writes the text of `--list-avail` to its file.
    pub fn write_listing(&self, text: &[u8]) -> Result<(), String> {
        let prefix = self.names.prefix(None);
        let file = names::create_text_file(&prefix, "list_avail".as_ref(), SystemTime::now());
        let name = format!("{}_list_avail.txt", prefix.display());
        let written = file.and_then(|mut file| file.write_all(text));
        written.map_err(|error| format!("cannot write {name}: {error}"))?;
        if self.is_verbose() {
            warn(format_args!("wrote {name}"));
        }
        Ok(())
    }

    fn is_verbose(&self) -> bool {
        self.is_first_rank && vars::LOG.value(self.request) != LogLevel::Off
    }

    /// Finishes a launch whose program has ended. Returns false if something that was asked for is
    /// missing, was dropped or could not be written.
    pub fn finish(&self, store: &Store, pid: u32, ending: Ending) -> bool {
        rocprof_control::remove_stale_requests(true);
        if vars::STANDBY.is_on(self.request) {
            return self
                .finish_standby(store, pid, ending)
                .inspect_err(|it| warn(it))
                .unwrap_or(false);
        }
        let trace = open_after_stragglers(&store.directory, (pid, ending.status()));
        let trace = trace.and_then(|trace| store.complete(trace));
        let seen = RuntimeFlags::take_from(&store.directory);
        let is_whole = match &trace {
            Ok(trace) => self.warn_of_losses(trace),
            Err(rocprof_trace::Error::NoTrace(_)) => true,
            Err(error) => {
                warn(error);
                return false;
            }
        };
        let has_data = |process: &Process| has_records(process) || process.sampling().is_some();
        let Some(trace) = trace.ok().filter(|trace| trace.processes.iter().any(has_data)) else {
            let formats = self.formats.as_deref().unwrap_or_default();
            names::set_aside_earlier(&self.names.prefix(None), formats, store.began);
            if is_whole && (self.is_first_rank || vars::STRICT.is_on(self.request)) {
                let causes = emptiness::causes(self.request, seen, ending).join("\n");
                let doctor =
                    format!("rocprof-rs doctor {}", quoted(self.request.command[0].as_ref()));
                warn(format_args!(
                    "{}nothing was recorded:\n{causes}\nfor more, run: {doctor}",
                    self.rank_prefix()
                ));
            }
            return false;
        };
        let is_written = self.summarize_and_export(&trace, store);
        self.warn_of_gaps(&trace, Some(seen)) && is_written && is_whole
    }

    /// Warns of what was asked for and is not in the trace. Returns true if nothing is missing.
    fn warn_of_gaps(&self, trace: &Trace, seen: Option<RuntimeFlags>) -> bool {
        let is_strict = vars::STRICT.is_on(self.request);
        if !self.is_first_rank && !is_strict {
            return true;
        }
        let mut gaps = gaps::find(self.request, trace, seen);
        if let Some(seen) = seen {
            gaps.extend(gaps::of_plugins(self.request, seen));
            // The library has printed these already, but perhaps long before `--strict` fails for
            // them.
            gaps.extend(gaps::uncounted(trace).into_iter().filter(|_| is_strict).map(String::from));
            // The summary warns of these too. Only `--strict` is worth reading the trace again for.
            if is_strict {
                let missing = rocprof_analysis::missing_kernels(trace);
                gaps.extend(missing.unwrap_or_else(|error| Some(error.to_string())));
            }
        }
        for gap in &gaps {
            warn(format_args!("{}{gap}", self.rank_prefix()));
        }
        gaps.is_empty()
    }

    /// Summarizes and exports all passes together, after the last. Each pass has already reported
    /// its own faults.
    pub fn join_passes(&self, store: &Store) -> bool {
        Trace::open_on(rocprof_parallel::AllCores, &store.directory)
            .is_ok_and(|trace| self.summarize_and_export(&trace, store))
    }

    fn summarize_and_export(&self, trace: &Trace, store: &Store) -> bool {
        let is_summarized = match self.request.part {
            Part::Pass(_) => Ok(()),
            _ => self.summarize(trace, store),
        };
        let is_summarized =
            is_summarized.inspect_err(|error| warn(format_args!("no summary: {error}")));
        self.export_launch(trace, store) && is_summarized.is_ok()
    }

    pub(super) fn rank_prefix(&self) -> String {
        self.names.job().rank_among_others().map_or(String::new(), |rank| format!("rank {rank}: "))
    }

    /// Warns of lost records, on every rank and at any log level. Returns true if there were none.
    fn warn_of_losses(&self, trace: &Trace) -> bool {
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
        for line in &lines {
            warn(format_args!("{}{line}", self.rank_prefix()));
        }
        lines.is_empty()
    }

    fn symbols<'t>(&self, trace: &'t Trace) -> Symbols<'t> {
        Symbols::new(&trace.texts, kernel_names(self.request, &mut Vec::new()), &[])
    }
}

/// Returns whether a process has recorded anything, even if the trace keeps only totals.
fn has_records(process: &Process) -> bool {
    process.finished_events() > 0 || !process.catalog.totals.is_empty() || has_bytes(process, 1)
}

/// Returns whether a process's unpacked records have at least that many bytes. It reads no further
/// than that.
fn has_bytes(process: &Process, wanted: u64) -> bool {
    let mut bytes = 0;
    let is_enough = |event: &Event| {
        bytes += 8 * (ARGS + event.record.args().len()) as u64;
        bytes >= wanted
    };
    // If the file cannot be read, the export reports why.
    any_event(process, is_enough).unwrap_or(true)
}

/// Returns whether any event passes the test, and reads no further than the first.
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
fn open_after_stragglers(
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
