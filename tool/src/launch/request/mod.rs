//! Reads a command line, in rocprofv3's words or in legacy rocprof's.

mod counters;
mod flag;
mod input;
mod legacy;
mod unserved;
mod v3;

pub use legacy::own_arguments as legacy_arguments;
pub use v3::{SUMMARY_UNITS, with_flags};

use rocprof_record::Kind;
use rocprof_settings::{Variables, items, truth};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// How often one launch may run the program, for all its jobs and passes.
const MAX_RUNS: usize = 1024;
/// Each setting reaches the program in a variable, for which Linux allows 128 KiB with its name.
const MAX_VALUE_BYTES: usize = 127 << 10;

/// One run of the program.
#[derive(Clone, Default)]
pub struct Request {
    /// What the flags change in our environment. `None` unsets.
    pub changes: BTreeMap<&'static str, Option<OsString>>,
    /// The tracing switches among those that no flag names, and that a wider flag has turned on.
    implied: BTreeSet<&'static str>,
    pub command: Vec<OsString>,
    /// Legacy rocprof's `-o`, without `.csv`. It is not under the output directory.
    pub legacy_stem: Option<PathBuf>,
    pub notes: Vec<String>,
    pub shows_variables: bool,
    /// Until they are checked, and in the variables.
    counters: counters::Counters,
    counts: bool,
    pub part: Part,
}

/// What a request is to the others that count in the same launch.
#[derive(Clone, Default)]
pub enum Part {
    #[default]
    Alone,
    /// With the name of its directory in the launch's store.
    Pass(String),
    /// It is not run: its results join theirs.
    AllPasses,
}

/// All that a command line asks for.
pub struct Launch {
    pub runs: Vec<Request>,
    /// For the results that join the runs' counters, if there are several that count.
    pub whole: Option<Request>,
}

/// What the runs' directories are called. rocprofv3 gives one to a lone run of a file's counters too.
#[derive(Clone, Copy)]
struct Directories {
    prefix: &'static str,
    is_of_file: bool,
}

impl Variables for Request {
    fn raw(&self, name: &str) -> Option<OsString> {
        self.changes.get(name).cloned().unwrap_or_else(|| std::env::var_os(name))
    }
}

impl Request {
    pub fn of(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    pub fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.implied.remove(name);
        self.changes.insert(name, Some(value.as_ref().to_owned()));
    }

    /// Turns on a kind that the user has not named, and so does not count on.
    fn imply(&mut self, name: &'static str) {
        if !self.changes.contains_key(name) || !self.is_on(name) {
            self.turn(name, true);
            self.implied.insert(name);
        }
    }

    /// Returns the kinds that were asked for by name, and not as part of `all` or `--sys-trace`.
    pub fn named_kinds(&self) -> BTreeSet<Kind> {
        let switches = |state| {
            let is_named =
                move |name: &&str| self.switch(name) == Some(state) && !self.implied.contains(name);
            v3::tracing_variables().filter(is_named).map(v3::kind_of)
        };
        let list = self.text("ROCPROF_TRACE").unwrap_or_default();
        let is_listed = |kind: &Kind| {
            items(&list).any(|word| word.eq_ignore_ascii_case(kind.name()))
                && switches(false).all(|off| off != *kind)
        };
        Kind::ALL.into_iter().filter(is_listed).chain(switches(true)).collect()
    }

    fn turn(&mut self, name: &'static str, is_on: bool) {
        self.set(name, if is_on { "1" } else { "0" });
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        truth(&self.text(name)?)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// Whether it names what to trace as rocprofv3 does.
    pub fn has_tracing_switch(&self) -> bool {
        v3::tracing_variables().any(|name| self.is_on(name))
    }

    /// Flags that choose kinds outrank a `ROCPROF_TRACE` that the shell has.
    fn prefer_flags(&mut self) {
        if v3::tracing_variables().any(|name| self.changes.contains_key(name) && self.is_on(name)) {
            self.changes.entry("ROCPROF_TRACE").or_insert(None);
        }
    }
}

/// For help, and for what the parser rejects, it prints and exits.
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
    let mut counting = runs.iter().filter(|run| run.counts);
    let (first, is_joined) = (counting.next().cloned(), counting.next().is_some());
    if runs.len() > 1 || is_of_file && first.is_some() {
        for (run, number) in runs.iter_mut().zip(1..) {
            let name = format!("{prefix}_{number}");
            let directory = PathBuf::from(run.get("ROCPROF_OUTPUT_PATH").unwrap_or_default());
            run.set("ROCPROF_OUTPUT_PATH", directory.join(&name));
            if is_joined && run.counts {
                run.set(rocprof_counters::variables::RUN, number.to_string());
                run.part = Part::Pass(name);
            }
        }
    }
    let whole = first.filter(|_| is_joined).map(|first| Request { part: Part::AllPasses, ..first });
    Ok(Launch { runs, whole })
}
