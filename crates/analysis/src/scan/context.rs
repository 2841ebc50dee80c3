//! Holds what the threads that read a run's processes share.

use super::progress::RunProgress;
use crate::communication::SharedCommunication;
use crate::steps::StepHint;
use parking_lot::Mutex;
use rocprof_symbols::Symbols;
use rocprof_trace::{Process, ProcessView, Trace};

/// The most gaps that are listed. Each one slows the search for what the host did in it.
const MAX_GAPS: usize = 50;

pub(crate) struct ScanContext<'a, 'texts> {
    pub(crate) trace: &'a Trace,
    pub(crate) symbols: &'a Mutex<Symbols<'texts>>,
    /// The number of rows in each list.
    pub(crate) top: usize,
    pub(crate) progress: RunProgress<'a>,
    pub(crate) hints: Mutex<Hints>,
    pub(crate) communication: SharedCommunication<'a>,
}

/// Tells a scan what the processes that have been merged make unnecessary.
///
/// How many those are depends on timing. So a hint may only spare work whose result the merge
/// would discard, and must never change a result that is kept.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hints {
    /// No gap of this length or less will be listed.
    pub(crate) least_gap: u64,
    pub(crate) step: Option<StepHint>,
}

impl ScanContext<'_, '_> {
    pub(crate) fn max_gaps(&self) -> usize {
        self.top.clamp(1, MAX_GAPS)
    }

    pub(crate) fn view_of<'a>(&'a self, process: &'a Process) -> ProcessView<'a> {
        let (metadata, catalog) = (&process.metadata, &process.catalog);
        ProcessView { metadata, catalog, texts: &self.trace.texts }
    }
}
