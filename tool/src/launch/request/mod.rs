//! Turns a command line of rocprofv3's or of legacy rocprof's into the runs that it asks for.
//!
//! Each flag becomes a variable, since the library reads nothing else.

mod counters;
mod flag;
mod input;
mod legacy;
mod unsupported;
mod v3;

pub use legacy::own_arguments as legacy_arguments;
pub use v3::with_flags;

use rocprof_record::Kind;
use rocprof_settings::{Setting, Variables, check_command_settings, items, vars};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use v3::TRACING_SWITCHES;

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
    /// Legacy rocprof's `-o`, without `.csv`. It is not under the output directory.
    pub legacy_stem: Option<PathBuf>,
    /// Lines to print before the run.
    pub notes: Vec<String>,
    /// Whether to print the program's variables before the run.
    pub shows_variables: bool,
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
}

/// Says how to name the runs' output directories, such as `pass_1` or `pmc_1`.
#[derive(Clone, Copy)]
struct Directories {
    prefix: &'static str,
    /// Whether the counters come from an input file. As in rocprofv3, even one run then gets a directory.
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

    /// Returns whether one of rocprofv3's tracing switches is on.
    pub fn has_tracing_switch(&self) -> bool {
        TRACING_SWITCHES.iter().any(|(switch, _)| switch.is_on(self))
    }

    /// Unsets the shell's list of kinds, if flags choose the kinds.
    fn prefer_flags(&mut self) {
        let is_flag_on = |it: Setting<bool>| self.changes.contains_key(it.name) && it.is_on(self);
        if TRACING_SWITCHES.iter().any(|&(switch, _)| is_flag_on(switch)) {
            self.changes.entry(vars::TRACE.name).or_insert(None);
        }
    }
}

/// Parses the launcher's command line. For `--help`, and for what clap rejects, it prints and exits.
pub fn parse(interface: clap::Command, words: Vec<OsString>) -> Result<Launch, String> {
    let (jobs, Directories { prefix, is_of_file }) = match legacy::split(&words) {
        Some((flags, command)) => {
            (vec![legacy::parse(flags, command)?], Directories { prefix: "pmc", is_of_file: false })
        }
        None => v3::parse(interface, &words)?,
    };
    let mut runs = Vec::new();
    for job in jobs {
        runs.extend(counters::passes(job, MAX_RUNS - runs.len().min(MAX_RUNS))?);
    }
    runs.iter_mut().for_each(Request::prefer_flags);
    if let Some(first) = runs.first_mut() {
        first.notes.extend(check_command_settings(first));
    }
    let mut counting = runs.iter().filter(|run| run.counts);
    let (first, is_joined) = (counting.next().cloned(), counting.next().is_some());
    if runs.len() > 1 || is_of_file && first.is_some() {
        for (run, number) in runs.iter_mut().zip(1..) {
            let name = format!("{prefix}_{number}");
            let directory = vars::OUTPUT_PATH.get(run).unwrap_or_default();
            run.set(vars::OUTPUT_PATH.name, directory.join(&name));
            if is_joined && run.counts {
                run.set(vars::COUNTER_RUN.name, number.to_string());
                run.part = Part::Pass(name);
            }
        }
    }
    let whole = first.filter(|_| is_joined).map(|first| Request { part: Part::AllPasses, ..first });
    Ok(Launch { runs, whole })
}
