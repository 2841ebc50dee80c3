//! What became of a process, and what it was in the middle of.

use super::open_records::identity;
use super::{Event, Process};
use crate::{Keep, Metadata};
use rocprof_record::{Record, Records};
use rustc_hash::FxHashSet;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Exited,
    /// It called `exit`, and a fault kept the trace from being closed.
    ExitedUnclosed,
    Running,
    /// By a signal, `_exit` or `exec`.
    Died,
    /// Running or dead, on another host or in another container.
    OutOfSight,
}

impl Fate {
    /// Of a process whose trace is not closed.
    pub(super) fn find(metadata: &Metadata, has_begun_exit: bool) -> Self {
        let live_file = metadata.live_file.as_ref().and_then(|path| Path::new(path).file_name());
        let instance = metadata.instance.as_ref();
        match instance.and_then(|instance| instance.is_running(metadata.pid, live_file)) {
            Some(true) => Self::Running,
            _ if has_begun_exit => Self::ExitedUnclosed,
            Some(false) => Self::Died,
            None => Self::OutOfSight,
        }
    }
}

impl Process {
    /// Its name and its fate, as a sentence.
    pub fn state(&self) -> String {
        let name = &self.metadata;
        match self.fate {
            Fate::Exited => format!("{name} has exited"),
            Fate::ExitedUnclosed => format!("{name} has exited, and could not close its trace"),
            Fate::Running => format!("{name} is still running"),
            Fate::Died => format!("{name} died, or called exec or _exit"),
            Fate::OutOfSight => {
                format!("{name} died, called exec or _exit, or is still running on {}", name.host)
            }
        }
    }

    /// What the events lack for the way that the process ended, or that it was traced.
    pub fn caveats(&self) -> Vec<String> {
        let name = &self.metadata;
        let unclosed = (self.fate != Fate::Exited).then(|| match self.missing_tail {
            Some(cause) => format!("{}; {cause}, so its last records are missing", self.state()),
            None => self.state(),
        });
        let unkept = match (name.keeps, name.earlier_events) {
            (Keep::Totals, _) => Some(format!("{name} kept only its totals (ROCPROF_TOTALS_ONLY)")),
            (Keep::Last, earlier @ 1..) => Some(format!(
                "{name} kept only its last records (ROCPROF_KEEP_LAST); {earlier} earlier ones are gone"
            )),
            _ => None,
        };
        unclosed.into_iter().chain(unkept).collect()
    }

    /// The records that were open when the process was last seen, in no order. Unlike
    /// [`Process::for_each_event`], it takes no longer for a long trace.
    pub fn open_events(&self) -> impl Iterator<Item = Event<'_>> {
        let identify = |record: &Record| identity(record, &self.metadata.operations);
        // A record is published before its slot is freed, so each ring's last may still look open.
        let mut seen: FxHashSet<_> = Records(&self.latest).map(|last| identify(&last)).collect();
        let open = Records(&self.open).filter(move |record| seen.insert(identify(record)));
        open.filter_map(|record| self.event(record))
    }

    /// The last finished record of each ring, if the trace is not closed.
    pub fn latest_events(&self) -> impl Iterator<Item = Event<'_>> {
        Records(&self.latest).filter_map(|record| self.event(record))
    }
}
