//! The arguments that say which run to read.

use crate::warn;
use clap::Args;
use rocprof_parallel::AllCores;
use rocprof_settings::quoted;
use rocprof_trace::text::{counted, date};
use rocprof_trace::{Run, Runs, Trace};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Names one of the runs in a directory, or all of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhichRun {
    /// The run's number in the list, from 1.
    Number(usize),
    /// The run's position from the end of the list, from 1.
    FromEnd(usize),
    All,
}

impl WhichRun {
    pub const LATEST: Self = Self::FromEnd(1);
}

impl FromStr for WhichRun {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse::<isize>()) {
            ("all", _) => Ok(Self::All),
            ("latest", _) => Ok(Self::LATEST),
            (_, Ok(number @ 1..)) => Ok(Self::Number(number.unsigned_abs())),
            (_, Ok(number @ ..=-1)) => Ok(Self::FromEnd(number.unsigned_abs())),
            _ => Err(
                "expected a number that `rocprof-rs runs` lists, -2 for the last but one, latest or all",
            ),
        }
    }
}

#[derive(Args)]
pub struct RunSource {
    /// A trace directory, or one process's file in it [default: the latest run under the working directory]
    #[arg(value_name = "DIR")]
    pub path: Option<PathBuf>,
    /// Which run to read: its number in `rocprof-rs runs`, -2 for the last but one, or all [default: latest]
    #[arg(long, value_name = "RUN", allow_negative_numbers = true)]
    pub run: Option<WhichRun>,
}

/// Holds the runs in a place, and which of them is to be read.
pub struct ChosenRun {
    given: Option<PathBuf>,
    runs: Runs,
    /// The run's number, from 1, or `None` for all.
    pub number: Option<usize>,
    /// Whether the user has named the run.
    is_named: bool,
    /// Whether the traces of some hosts have been left out.
    lacks_hosts: bool,
}

/// Finds the runs under a path, or else under the working directory.
pub fn find_runs(path: Option<&Path>) -> Result<Runs, Box<dyn Error>> {
    let Some(path) = path else {
        let runs = Runs::nearby().map_err(|error| match error {
            rocprof_trace::Error::NoTrace(_) => {
                "found no trace under the working directory; name the trace's directory".to_owned()
            }
            error => error.to_string(),
        })?;
        if runs.is_partial {
            warn(
                "warning: the working directory is too large to search in full; name a directory to be sure of the run",
            );
        }
        return Ok(runs);
    };
    Ok(Runs::under(AllCores, path)?)
}

impl RunSource {
    /// Chooses the run. It first folds the live files of dead processes, so that none is left behind.
    pub fn choose(&self) -> Result<ChosenRun, Box<dyn Error>> {
        let path = self.path.as_deref().unwrap_or(Path::new("."));
        if !path.is_file() {
            rocprof_trace::fold_dead(path, None);
        }
        let chosen = self.choose_unchanged()?;
        if chosen.path() != path {
            rocprof_trace::fold_dead(chosen.path(), None);
        }
        Ok(chosen)
    }

    /// Chooses the run, and changes no file.
    pub fn choose_unchanged(&self) -> Result<ChosenRun, Box<dyn Error>> {
        let runs = find_runs(self.path.as_deref())?;
        let count = runs.all.len();
        let number = match self.run.unwrap_or(WhichRun::LATEST) {
            WhichRun::Number(number) => Some(number),
            WhichRun::FromEnd(position) => Some((count + 1).saturating_sub(position)),
            WhichRun::All => None,
        };
        let (given, is_named) = (self.path.clone(), self.run.is_some());
        let chosen = ChosenRun { given, runs, number, is_named, lacks_hosts: false };
        if number.is_some_and(|number| !(1..=count).contains(&number)) {
            let (place, list) = chosen.place_and_listing();
            let runs = counted(count as u64, "run");
            return Err(
                format!("no such run: {place} has {runs}; to list them, run: {list}").into()
            );
        }
        Ok(chosen)
    }
}

impl ChosenRun {
    /// Returns the path that the user gave, or else the run's own directory.
    pub fn path(&self) -> &Path {
        let own = self.number.map(|number| self.runs.all[number - 1].directory());
        self.given.as_deref().or(own).unwrap_or(Path::new("."))
    }

    /// Leaves out the traces of all other hosts, unless `hosts` is empty. It fails with the first
    /// of them that the run has no trace of.
    pub fn keep_only_hosts<'a>(&mut self, hosts: &'a [String]) -> Result<(), &'a str> {
        if hosts.is_empty() {
            return Ok(());
        }
        let all = &mut self.runs.all;
        let chosen = self.number.map_or(0..all.len(), |number| number - 1..number);
        let traces = || all[chosen.clone()].iter().flat_map(|run| &run.traces);
        let is_missing = |host: &&String| traces().all(|trace| trace.metadata.host != **host);
        hosts.iter().find(is_missing).map_or(Ok(()), |host| Err(&**host))?;
        for run in &mut all[chosen] {
            run.traces.retain(|trace| hosts.contains(&trace.metadata.host));
        }
        all.retain(|run| !run.traces.is_empty());
        self.lacks_hosts = true;
        Ok(())
    }

    /// Returns the number that another place's chosen run has in this place, if it is here too.
    pub fn number_of(&self, other: &Self) -> Option<usize> {
        let identity =
            |run: &Run| (run.traces[0].metadata.nonce, run.traces[0].path.canonicalize().ok());
        let wanted = identity(&other.runs.all[other.number? - 1]);
        Some(1 + self.runs.all.iter().rposition(|run| identity(run) == wanted)?)
    }

    /// Returns the words for the place that was searched, and the command that lists its runs.
    fn place_and_listing(&self) -> (String, String) {
        match &self.given {
            Some(path) => (path.display().to_string(), format!("rocprof-rs runs {}", quoted(path))),
            None => ("the working directory".to_owned(), "rocprof-rs runs".to_owned()),
        }
    }

    /// Says which run is read, if the user has not named it and it could have been another.
    fn announce(&self) {
        let (count, (place, list)) = (self.runs.all.len(), self.place_and_listing());
        let Some(number) = self.number.filter(|_| !self.is_named) else { return };
        let run = &self.runs.all[number - 1];
        let (began, directory) = (date(run.began()), run.directory().display());
        if count > 1 {
            let which =
                if number == count { "the latest".to_owned() } else { format!("run {number}") };
            warn(format_args!(
                "reading {which} of {count} runs in {place}: {directory}, of {began}\n\
                 --run picks another; to list them, run: {list}"
            ));
        } else if self.given.is_none() {
            warn(format_args!("reading the only run in {place}: {directory}, of {began}"));
        }
    }

    /// Opens the run's trace, and changes no file.
    pub fn open_unchanged(&self) -> Result<Trace, rocprof_trace::Error> {
        self.announce();
        let mut trace = self.runs.open(AllCores, self.number)?;
        trace.skipped.iter().for_each(|error| warn(format_args!("warning: skipping {error}")));
        if !self.path().is_file() && !self.lacks_hosts {
            trace.find_missing_ranks();
        }
        Ok(trace)
    }

    /// Opens the run's trace. A process that was killed could not store its source lines, so this
    /// does it, while the program's files may still be those that ran.
    pub fn open(&self) -> Result<Trace, rocprof_trace::Error> {
        let trace = self.open_unchanged()?;
        rocprof_symbols::store_source_lines(&trace, &[]);
        Ok(trace)
    }
}
