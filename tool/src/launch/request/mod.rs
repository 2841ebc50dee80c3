//! Turns a command line of rocprofv3's or of legacy rocprof's into the runs that it asks for.
//!
//! Each flag becomes a variable, since the library reads nothing else.

mod attach;
mod counters;
mod flag;
mod input;
mod legacy;
mod unsupported;
mod v3;

pub use attach::Attach;
pub use legacy::own_arguments as legacy_arguments;
pub use legacy::{AS_ROCPROF, split as split_legacy};
pub use v3::{CaptureFlags, TRACING_SWITCHES, switches_of, with_flags};

use crate::avail::Listing;
use rocprof_record::Kind;
use rocprof_settings::{Setting, Variables, check_command_settings, find_unsupported, items, vars};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::PathBuf;

/// How often one launch may run the program, for all its jobs and passes.
const MAX_RUNS: usize = 1024;
/// Each setting reaches the program in a variable, for which Linux allows 128 KiB with its name.
const MAX_VALUE_BYTES: usize = 127 << 10;

/// Describes one run of the program: its command and its variables.
#[derive(Clone, Default)]
pub struct Request {
    /// The variables that differ from our own environment. `None` unsets one.
    pub changes: BTreeMap<&'static str, Option<OsString>>,
    /// The tracing switches in `changes` that only a wider flag, such as `--sys-trace`, turned on.
    implied: BTreeSet<&'static str>,
    pub command: Vec<OsString>,
    /// The running process to capture. The command is then empty.
    pub attach: Option<Attach>,
    /// Legacy rocprof's `-o`, without `.csv`. It is not under the output directory.
    pub legacy_stem: Option<PathBuf>,
    /// Whether to leave out legacy rocprof's statistics, as it does unless a flag asks for tracing.
    pub omits_statistics: bool,
    /// Lines to print before the run.
    pub notes: Vec<String>,
    /// The cause for each thing that was asked for and is left out.
    skipped: Vec<String>,
    /// Whether one of those was a kind of data, and not an option such as a format.
    has_skipped_data: bool,
    /// Whether the user chose some tracing that we serve, as opposed to leaving it to the defaults.
    asks_for_tracing: bool,
    /// Whether to print the program's variables before the run.
    pub shows_variables: bool,
    /// Whether to print the command in place of running it.
    pub echoes: bool,
    /// The counters to list before the run. The command may then be empty.
    pub listing: Option<Listing>,
    /// Whether Kokkos is to load our connector.
    pub traces_kokkos: bool,
    /// The counters of the flags and the input file, until they are checked and moved to `changes`.
    counters: counters::Counters,
    /// Whether the run collects counters.
    counts: bool,
    pub part: Part,
}

/// How a request relates to the others that collect counters in the same launch.
#[derive(Clone, Default)]
pub enum Part {
    /// The run's results are not joined with others.
    #[default]
    Alone,
    /// One of several passes, with the name of its directory in the launch's store.
    Pass(String),
    /// Stands for the joined results of all the passes. It is not run.
    AllPasses,
}

/// All that a command line asks for.
pub struct Launch {
    pub runs: Vec<Request>,
    /// The request for the joined results, if several runs collect counters.
    pub whole: Option<Request>,
    /// The cause for each thing that was asked for and is left out.
    pub skipped: Vec<String>,
}

/// Says how to name the runs' output directories, such as `pass_1` or `pmc_1`.
#[derive(Clone, Copy)]
struct Directories {
    prefix: &'static str,
    /// Whether the counters come from an input file. As in rocprofv3, even one run then gets a
    /// directory, unless its groups rotate.
    is_of_file: bool,
}

impl Variables for Request {
    fn raw(&self, name: &str) -> Option<OsString> {
        self.changes.get(name).cloned().unwrap_or_else(|| std::env::var_os(name))
    }
}

impl Request {
    /// Makes a request to run `command` with our own environment.
    pub fn of(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    /// Sets a variable for the program.
    pub fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.implied.remove(name);
        self.changes.insert(name, Some(value.as_ref().to_owned()));
    }

    fn set_switch(&mut self, name: &'static str, is_on: bool) {
        self.set(name, if is_on { "1" } else { "0" });
    }

    /// Turns on a tracing switch that the user has not named. Its kind may be absent from the results.
    fn imply(&mut self, switch: Setting<bool>) {
        if !self.changes.contains_key(switch.name) || !switch.is_on(self) {
            self.set_switch(switch.name, true);
            self.implied.insert(switch.name);
        }
    }

    /// Keeps the environment's counters from the program, in favour of a flag's or a file's.
    fn unset_counter_lists(&mut self) {
        self.changes.extend(rocprof_counters::COUNTER_LISTS.map(|(list, _)| (list.name, None)));
    }

    /// Returns the kinds that were asked for by name, and not as part of `all` or `--sys-trace`.
    pub fn named_kinds(&self) -> BTreeSet<Kind> {
        let switched = |state| {
            let is_named = move |switch: Setting<bool>| {
                switch.get(self) == Some(state) && !self.implied.contains(switch.name)
            };
            TRACING_SWITCHES.into_iter().filter(move |row| is_named(row.0)).map(|row| row.1)
        };
        let list = self.text(vars::TRACE.name).unwrap_or_default();
        let is_listed = |kind: &Kind| {
            items(&list).any(|word| word.eq_ignore_ascii_case(kind.name()))
                && switched(false).all(|off| off != *kind)
        };
        Kind::ALL.into_iter().filter(is_listed).chain(switched(true)).collect()
    }

    /// Returns the rate at which threads are to be sampled, if they are.
    pub fn sample_rate(&self) -> Option<NonZero<u32>> {
        vars::SAMPLE_HZ.get(self).and_then(NonZero::new)
    }

    /// Returns whether one of rocprofv3's tracing switches is on.
    pub fn has_tracing_switch(&self) -> bool {
        TRACING_SWITCHES.iter().any(|(switch, _)| switch.is_on(self))
    }

    /// Skips what the variables ask for and we lack. The library then has nothing to repeat.
    fn skip_unsupported_variables(&mut self) {
        for item in find_unsupported(self) {
            self.changes.insert(item.variable, item.rest.map(OsString::from));
            self.skipped.push(item.cause);
        }
    }

    /// Returns whether all the data that the job asked for is skipped, so that it need not run.
    fn is_pointless(&self) -> bool {
        let collects = self.asks_for_tracing || self.counts || self.sample_rate().is_some();
        self.has_skipped_data && !collects && self.listing.is_none()
    }

    fn is_on_by_flag(&self, switch: Setting<bool>) -> bool {
        self.changes.contains_key(switch.name) && switch.is_on(self)
    }

    /// Unsets the shell's list of kinds, if flags choose the kinds.
    fn prefer_flags(&mut self) {
        if TRACING_SWITCHES.iter().any(|&(switch, _)| self.is_on_by_flag(switch)) {
            self.changes.entry(vars::TRACE.name).or_insert(None);
        }
    }
}

/// Parses the launcher's command line. For `--help`, and for what clap rejects, it prints and exits.
pub fn parse(interface: clap::Command, words: Vec<OsString>) -> Result<Launch, String> {
    let (jobs, directories) = match legacy::split(&words) {
        Some((flags, command)) if legacy::is_needed_for(flags) => {
            (vec![legacy::parse(flags, command)?], Directories { prefix: "pmc", is_of_file: false })
        }
        Some((flags, command)) => v3::parse(interface, flags, command)?,
        None => {
            let (flags, command) = v3::split(&words);
            v3::parse(interface, flags, command)?
        }
    };
    let (mut runs, mut skipped) = (Vec::new(), Vec::new());
    for mut job in jobs {
        job.skip_unsupported_variables();
        if job.attach.is_some() && !job.command.is_empty() {
            return Err("--attach captures a running process, so it takes no program".to_owned());
        } else if job.attach.is_some() {
            job.skip_what_attaching_lacks();
        } else if job.sample_rate().is_some() && vars::STANDBY.is_on(&job) {
            return Err("--sample takes samples all the time, and --standby is to record nothing"
                .to_owned());
        } else if job.sample_rate().is_some() && vars::TOTALS_ONLY.is_on(&job) {
            return Err("--totals-only keeps no samples; --keep-last does".to_owned());
        }
        runs.extend(counters::passes(job, MAX_RUNS - runs.len().min(MAX_RUNS))?);
    }
    let mut seen = BTreeSet::new();
    for run in &mut runs {
        run.prefer_flags();
        skipped.extend(run.skipped.drain(..).filter(|cause| seen.insert(cause.clone())));
    }
    let whole = name_directories(&mut runs, directories);
    // The other jobs keep their numbers.
    runs.retain(|run| !run.is_pointless());
    let Some(first) = runs.first_mut() else { return Err(skipped.join("\n")) };
    first.notes.extend(check_command_settings(first));
    let needs_program =
        |run: &Request| !run.echoes && run.listing.is_none() && run.attach.is_none();
    if runs.iter().any(|run| run.command.is_empty() && needs_program(run)) {
        skipped.push(v3::NEEDS_PROGRAM.to_owned());
        return Err(skipped.join("\n"));
    }
    Ok(Launch { runs, whole, skipped })
}

/// Gives each run a directory of its own, if it needs one. Returns the request for the joined results,
/// if several runs collect counters.
fn name_directories(runs: &mut [Request], directories: Directories) -> Option<Request> {
    let mut counting = runs.iter().filter(|run| run.counts);
    let (first, is_joined) = (counting.next().cloned(), counting.next().is_some());
    let is_one_pass = |run: &Request| !vars::COUNTER_GROUPS.is_set(run);
    if runs.len() > 1 || directories.is_of_file && first.as_ref().is_some_and(is_one_pass) {
        for (run, number) in runs.iter_mut().zip(1..) {
            let name = format!("{}_{number}", directories.prefix);
            let directory = vars::OUTPUT_PATH.get(run).unwrap_or_default();
            run.set(vars::OUTPUT_PATH.name, directory.join(&name));
            if is_joined && run.counts {
                run.set(vars::COUNTER_RUN.name, number.to_string());
                run.part = Part::Pass(name);
            }
        }
    }
    first.filter(|_| is_joined).map(|first| Request { part: Part::AllPasses, ..first })
}
