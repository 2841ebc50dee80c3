//! Finds out what became of a process, and what it was in the middle of.

use super::open_records::identity;
use super::{Event, Process};
use crate::{Ending, Keep, Status};
use rocprof_record::{Nanos, Record, Records};
use rocprof_settings::vars::{KEEP_LAST, TOTALS_ONLY};
use rustc_hash::FxHashSet;
use std::path::Path;

/// Says whether a process still runs, and if not, how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The process called `exit`, or ended with status 0 in another way, and its trace is whole.
    Exited,
    /// The process called `exit`, and a fault kept the trace from being closed.
    ExitedUnclosed,
    /// The process ended without calling `exit`, and nothing says that it died. It called `_exit`,
    /// or it is a program whose end we cannot see.
    Ended,
    /// The process still runs on this host.
    Running,
    /// The trace is a snapshot of a process that still ran.
    RanOn,
    /// A signal ended the process. Unless the launcher saw that, it may have called `exec` instead.
    Died,
    /// The process is on another host or in another container, so it may be running or dead.
    Remote,
}

impl Process {
    /// Decides the fate of a process whose trace has no `End`. `noted` is from its live file.
    pub(super) fn decide_fate(&mut self, noted: Option<Ending>) {
        let metadata = &self.metadata;
        let live_file = metadata.live_file.as_ref().and_then(|path| Path::new(path).file_name());
        let is_running = match self.catalog.ending {
            Some(_) => Some(false),
            None => {
                metadata.instance.as_ref().and_then(|it| it.is_running(metadata.pid, live_file))
            }
        };
        let ending = self.catalog.ending.or(noted).unwrap_or(Ending::Unobserved);
        self.fate = match (is_running, ending) {
            (Some(true), _) => Fate::Running,
            (_, Ending::NotYet) => Fate::RanOn,
            (None, Ending::Unobserved) => Fate::Remote,
            (_, Ending::Exit) => Fate::ExitedUnclosed,
            (_, Ending::ImmediateExit(0)) if self.missing_tail.is_none() => Fate::Exited,
            (_, Ending::ImmediateExit(_)) => Fate::Ended,
            (_, Ending::Unobserved) if !metadata.reports_exit => Fate::Ended,
            (_, Ending::Unobserved | Ending::Signal(_)) => Fate::Died,
        };
        let has_ended = !matches!(self.fate, Fate::Running | Fate::Remote);
        self.catalog.ending = has_ended.then_some(ending);
    }

    /// Returns the process's name and its fate, as a sentence.
    pub fn state(&self) -> String {
        let name = &self.metadata;
        // Earlier releases could not tell `_exit` from a death.
        let calls = if name.version < 3 { "exec or _exit" } else { "exec" };
        match (self.fate, self.catalog.ending) {
            (Fate::Exited, _) if name.capture_since.is_some() => {
                format!("{name} has ended this capture")
            }
            (Fate::Exited, _) => format!("{name} has exited"),
            (Fate::RanOn, _) => format!("{name} was still running at this snapshot"),
            (Fate::ExitedUnclosed, _) => {
                format!("{name} has exited, and could not close its trace")
            }
            (Fate::Ended, Some(Ending::ImmediateExit(status))) => {
                format!("{name} ended with status {status}, without calling exit")
            }
            (Fate::Ended, _) => format!("{name} ended without calling exit"),
            (Fate::Running, _) => format!("{name} is still running"),
            (Fate::Died, Some(Ending::Signal(signal))) => format!("{name} died of signal {signal}"),
            (Fate::Died, _) => format!("{name} died, or called {calls}"),
            (Fate::Remote, _) if name.reports_exit => {
                format!("{name} died, called {calls}, or is still running on {}", name.host)
            }
            (Fate::Remote, _) => {
                format!("{name} has ended, or is still running on {}", name.host)
            }
        }
    }

    /// Returns what the events lack because of how the process ended, or how it was traced.
    pub fn caveats(&self) -> Vec<String> {
        let name = &self.metadata;
        let unclosed = match (self.missing_tail, self.fate) {
            (Some(cause), _) => {
                Some(format!("{}; {cause}, so its last records are missing", self.state()))
            }
            (None, Fate::Exited | Fate::Ended | Fate::RanOn) => None,
            (None, _) => Some(self.state()),
        };
        let unkept = match (name.keeps, name.earlier_events) {
            (Keep::Totals, _) => Some(format!("{name} kept only its totals ({TOTALS_ONLY})")),
            (Keep::Last, 1..) if self.replaced_events.is_some() => {
                self.replaced_events.map(Status::warning_of_kept)
            }
            (Keep::Last, earlier @ 1..) => Some(format!(
                "{name} kept only its last records ({KEEP_LAST}); {earlier} earlier ones are gone"
            )),
            (Keep::All, 1..) => Some(format!(
                "{name} reached the size cap: a summary's lists by name cover its whole run, and \
                 all else only its last records"
            )),
            _ => None,
        };
        unclosed.into_iter().chain(unkept).collect()
    }

    /// Returns the records that were open when the process was last seen, in no order. Unlike
    /// [`Process::for_each_event`], it takes no longer for a long trace.
    pub fn open_events(&self) -> impl Iterator<Item = Event<'_>> {
        let identify = |record: &Record| identity(record, &self.metadata.operations);
        // A record is published before its slot is freed, so each ring's last may still look open.
        let mut seen: FxHashSet<_> = Records(&self.latest).map(|last| identify(&last)).collect();
        let open = Records(&self.open).filter(move |record| seen.insert(identify(record)));
        open.filter_map(|record| self.event(record))
    }

    /// Returns the last moment at which the process is known to have run, on the clock of
    /// [`Event::times`]. For one that is running, that is when its files were read.
    pub fn last_seen(&self) -> Nanos {
        let events = self.open_events().chain(self.latest_events());
        let on_host = events.map(|event| event.launched().unwrap_or(event.times()[1]));
        on_host.chain(self.catalog.timeline.last().map(|last| last.nanos)).max().unwrap_or_default()
    }

    /// Returns the last finished record of each ring, if the trace is not closed.
    pub fn latest_events(&self) -> impl Iterator<Item = Event<'_>> {
        Records(&self.latest).filter_map(|record| self.event(record))
    }
}
