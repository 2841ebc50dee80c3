//! Builds the first lines of every summary, which say what a trace has and what it lacks. The
//! library prints these lines alone if the command gives no summary.

use crate::text::{counted, grouped, printable, time};
use crate::{Catalog, Ending, Metadata, Texts, loss_cause};
use rocprof_record::{Kind, Loss, Losses, Wait, WaitTotal, Waits};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

const NAME_CHARS: usize = 100;
const MAX_WARNINGS: usize = 8;
/// Every process waits a little for its files to be made. Less than this in all gets no line.
const LEAST_WAIT_NANOS: u64 = 1_000_000;

/// Gives access to all that describes one process, whether it is being written or read.
#[derive(Clone, Copy)]
pub struct ProcessView<'a> {
    pub metadata: &'a Metadata,
    pub catalog: &'a Catalog,
    pub texts: &'a Texts,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct SourceState {
    source: String,
    attached: bool,
    message: String,
}

#[derive(serde::Serialize)]
struct Dropped {
    records: u64,
    cause: String,
}

#[derive(serde::Serialize)]
struct Waited {
    cause: &'static str,
    count: u64,
    total_ns: u64,
    longest_ns: u64,
}

/// Holds one line of the status, with control characters escaped.
pub struct Remark {
    /// Whether the line says that the figures are incomplete.
    pub is_warning: bool,
    pub text: String,
}

/// Sums up the records, drops, waits and sources of one or more processes.
#[derive(Default)]
pub struct Status {
    processes: Vec<String>,
    pub records: u64,
    /// The number of unfinished records that are in no total.
    unfinished: u64,
    /// The number of unfinished ranges, which are timed to the end of their process.
    pub unfinished_ranges: u64,
    pub losses: Losses,
    waits: Waits,
    /// The processes that ended without calling `exit` and are not known to have died.
    ended_without_exit: u64,
    /// How many of those processes are known to have had a status other than 0.
    failed_without_exit: u64,
    kinds: BTreeSet<Kind>,
    notes: BTreeSet<SourceState>,
    pub warnings: Vec<String>,
}

impl Status {
    pub fn add(&mut self, process: ProcessView, records: u64, unfinished: u64, losses: Losses) {
        self.processes.push(process.metadata.to_string());
        // The totals have these too, and a record is either stored or dropped.
        let stored = records.saturating_sub(losses.of(Loss::OnlyInTotals));
        self.records = self.records.saturating_add(stored);
        self.waits.add(&process.catalog.waits);
        match process.catalog.ending {
            Some(Ending::ImmediateExit(status)) => {
                self.ended_without_exit += 1;
                self.failed_without_exit += u64::from(status != 0);
            }
            Some(Ending::Unobserved) if !process.metadata.reports_exit => {
                self.ended_without_exit += 1
            }
            _ => {}
        }
        self.unfinished = self.unfinished.saturating_add(unfinished);
        self.losses = self.losses.combine(losses, u64::saturating_add);
        self.kinds.extend(&process.metadata.kinds);
        for note in &process.catalog.notes {
            let [source, message] = [note.source, note.message]
                .map(|id| process.texts.get(id).unwrap_or("?").to_owned());
            self.notes.insert(SourceState { source, attached: note.attached, message });
        }
    }

    /// Returns the warning for a status that counts a flight recorder's whole run.
    pub fn warning_of_kept(records: u64) -> String {
        format!("the trace keeps the last {} of these records", grouped(records))
    }

    pub fn subject(&self) -> String {
        match &self.processes[..] {
            [only] => printable(only, NAME_CHARS),
            all => format!("{} processes", all.len()),
        }
    }

    /// Returns the sources that left a note, and then those that were selected and left none.
    fn sources(&self) -> Vec<SourceState> {
        let silence = |kind: &Kind| Some((kind.info().source, kind.info().not_attached?));
        let mut silent: BTreeMap<_, _> = self.kinds.iter().filter_map(silence).collect();
        silent.retain(|source, _| self.notes.iter().all(|note| note.source != *source));
        let silent = silent.into_iter().map(|(source, silence)| SourceState {
            source: source.into(),
            attached: false,
            message: silence.into(),
        });
        self.notes.iter().cloned().chain(silent).collect()
    }

    fn drops(&self) -> Vec<Dropped> {
        let all = Loss::ALL
            .map(|loss| Dropped { records: self.losses.of(loss), cause: loss_cause(loss) });
        let cause = "a cause that this release does not know".to_owned();
        let unknown = Dropped { records: self.losses.of_unknown_causes(), cause };
        all.into_iter().chain([unknown]).filter(|dropped| dropped.records > 0).collect()
    }

    fn waits(&self) -> Vec<Waited> {
        let all = Wait::ALL.map(|wait| {
            let WaitTotal { count, nanos, longest_nanos } = self.waits.of(wait);
            Waited { cause: wait.cause(), count, total_ns: nanos, longest_ns: longest_nanos }
        });
        all.into_iter().filter(|waited| waited.count > 0).collect()
    }

    fn line_of_waits(&self) -> Option<String> {
        let waits = self.waits();
        let total = waits.iter().fold(0u64, |sum, waited| sum.saturating_add(waited.total_ns));
        let longest = waits.iter().map(|waited| waited.longest_ns).max()?;
        let parts: Vec<_> =
            waits.iter().map(|it| format!("{} {}", time(it.total_ns), it.cause)).collect();
        let (parts, longest) = (parts.join(", "), time(longest));
        (total >= LEAST_WAIT_NANOS || self.waits.of(Wait::FullRing).count > 0)
            .then(|| format!("waited for the profiler: {parts}; at most {longest} at a time"))
    }

    fn line_of_endings(&self) -> Option<String> {
        let processes = match self.ended_without_exit {
            0 => return None,
            1 => "1 process".to_owned(),
            count => format!("{} processes", grouped(count)),
        };
        let failed = match self.failed_without_exit {
            0 => String::new(),
            count => format!("; {} with a status other than 0", grouped(count)),
        };
        Some(format!(
            "{processes} ended without calling exit, as forked workers and Go programs do{failed}"
        ))
    }

    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for SourceState { source, attached, message } in self.sources() {
            let state = if attached { "attached" } else { "not seen" };
            let (source, message) = (printable(&source, NAME_CHARS), printable(&message, 400));
            remarks
                .push(Remark { is_warning: false, text: format!("{state}: {source}: {message}") });
        }
        let lines = [self.line_of_endings(), self.line_of_waits()].into_iter().flatten();
        remarks.extend(lines.map(|text| Remark { is_warning: false, text }));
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
        let mut out = serializer.serialize_struct("Status", 8)?;
        out.serialize_field("records", &self.records)?;
        out.serialize_field("unfinished", &self.unfinished.saturating_add(self.unfinished_ranges))?;
        out.serialize_field("dropped", &self.losses.total())?;
        out.serialize_field("drops", &self.drops())?;
        out.serialize_field("waits", &self.waits())?;
        out.serialize_field("ended_without_exit", &self.ended_without_exit)?;
        out.serialize_field("sources", &self.sources())?;
        out.serialize_field("warnings", &self.warnings)?;
        out.end()
    }
}
