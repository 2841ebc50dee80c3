//! What a trace has and lacks: the first lines of every summary.

use crate::Origin;
use crate::text::{counted, grouped, printable};
use rocprof_record::{Kind, Loss, Losses};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

const NAME_CHARS: usize = 100;
const MAX_WARNINGS: usize = 8;

/// The source that serves a kind, and what it means if that source never spoke.
fn source_of(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Hsa | Kind::Kernel | Kind::Copy | Kind::Memory => ("hsa", "no HSA runtime started"),
        Kind::Hip => ("hip", "no HIP runtime was called"),
        Kind::Ompt => ("ompt", "no OpenMP runtime asked us to be its tool"),
        Kind::Marker => ("marker", "every operation is excluded"),
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct Source {
    source: String,
    attached: bool,
    message: String,
}

#[derive(serde::Serialize)]
struct Dropped {
    records: u64,
    cause: &'static str,
}

/// A line of the status, fit to print.
pub struct Remark {
    /// Whether it makes the figures less than the whole truth.
    pub is_warning: bool,
    pub text: String,
}

#[derive(Default)]
pub struct Status {
    processes: Vec<String>,
    pub records: u64,
    /// Those that are in no total.
    unfinished: u64,
    /// These count until the end of their process.
    pub unfinished_ranges: u64,
    pub losses: Losses,
    kinds: BTreeSet<Kind>,
    notes: BTreeSet<Source>,
    pub warnings: Vec<String>,
}

impl Status {
    pub fn add(&mut self, origin: Origin, records: u64, unfinished: u64, losses: Losses) {
        self.processes.push(origin.metadata.to_string());
        self.records = self.records.saturating_add(records);
        self.unfinished = self.unfinished.saturating_add(unfinished);
        self.losses = self.losses.combine(losses, u64::saturating_add);
        self.kinds.extend(&origin.metadata.kinds);
        for note in &origin.catalog.notes {
            let [source, message] = [note.source, note.message]
                .map(|id| origin.texts.get(id).unwrap_or("?").to_owned());
            self.notes.insert(Source { source, attached: note.attached, message });
        }
    }

    pub fn subject(&self) -> String {
        match &self.processes[..] {
            [only] => printable(only, NAME_CHARS),
            all => format!("{} processes", all.len()),
        }
    }

    /// Those that spoke, and then those that were wanted and did not.
    fn sources(&self) -> Vec<Source> {
        let mut silent: BTreeMap<_, _> = self.kinds.iter().map(|&kind| source_of(kind)).collect();
        silent.retain(|source, _| self.notes.iter().all(|note| note.source != *source));
        let silent = silent.into_iter().map(|(source, silence)| Source {
            source: source.into(),
            attached: false,
            message: silence.into(),
        });
        self.notes.iter().cloned().chain(silent).collect()
    }

    fn drops(&self) -> Vec<Dropped> {
        let all =
            Loss::ALL.map(|loss| Dropped { records: self.losses.of(loss), cause: loss.cause() });
        all.into_iter().filter(|dropped| dropped.records > 0).collect()
    }

    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for Source { source, attached, message } in self.sources() {
            let state = if attached { "attached" } else { "not seen" };
            let (source, message) = (printable(&source, NAME_CHARS), printable(&message, 400));
            remarks
                .push(Remark { is_warning: false, text: format!("{state}: {source}: {message}") });
        }
        let mut warn = |text| remarks.push(Remark { is_warning: true, text });
        for Dropped { records, cause } in self.drops() {
            warn(format!("dropped: {}: {cause}", grouped(records)));
        }
        if let count @ 1.. = self.unfinished {
            warn(format!("unfinished: {}, stored but not in the totals", counted(count, "record")));
        }
        if let count @ 1.. = self.unfinished_ranges {
            warn(format!("unfinished: {}, timed to the end of the trace", counted(count, "range")));
        }
        for warning in self.warnings.iter().take(MAX_WARNINGS) {
            warn(format!("warning: {}", printable(warning, 1000)));
        }
        if let Some(more @ 1..) = self.warnings.len().checked_sub(MAX_WARNINGS) {
            warn(format!("and {}", counted(more as u64, "more warning")));
        }
        remarks
    }
}

impl Display for Status {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (records, dropped) = (counted(self.records, "record"), grouped(self.losses.total()));
        writeln!(out, "{}: {records}, {dropped} dropped", self.subject())?;
        self.remarks().iter().try_for_each(|remark| writeln!(out, "  {}", remark.text))
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = serializer.serialize_struct("Status", 6)?;
        out.serialize_field("records", &self.records)?;
        out.serialize_field("unfinished", &self.unfinished.saturating_add(self.unfinished_ranges))?;
        out.serialize_field("dropped", &self.losses.total())?;
        out.serialize_field("drops", &self.drops())?;
        out.serialize_field("sources", &self.sources())?;
        out.serialize_field("warnings", &self.warnings)?;
        out.end()
    }
}
