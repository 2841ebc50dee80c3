//! Bounds the trace of a long run: to its last records, or to its totals.
//!
//! From time to time a new file replaces the trace file, in one rename. For the last records, that
//! file has by then been given a copy of each chunk for half the window. So there is always one
//! whole, ordinary trace file, and never a pause to copy it.

use crate::checkpoint::Checkpoint;
use rocprof_record::Definition;
use rocprof_summary::Totals;
use rocprof_trace::{Metadata, TraceWriter};
use std::io;

/// With only totals kept, records wait in the file until there are this many bytes of them.
const UNFOLDED_BYTES: u64 = 4 << 20;
/// Texts may gather to this many, or to twice as many as were needed last time.
const UNSWEPT_TEXTS: usize = 1 << 15;

/// How much of a run the trace keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Later records are dropped.
    First {
        bytes: u64,
    },
    Last {
        bytes: u64,
    },
    Totals,
}

pub(crate) struct Window {
    pub(crate) checkpoint: Checkpoint,
    keeps_totals: bool,
    turn_bytes: u64,
    text_limit: usize,
}

impl Window {
    pub(crate) fn new(retention: Retention) -> Option<Self> {
        let (keeps_totals, turn_bytes) = match retention {
            Retention::First { .. } => return None,
            Retention::Last { bytes } => (false, bytes / 2),
            Retention::Totals => (true, UNFOLDED_BYTES),
        };
        let checkpoint = Checkpoint::default();
        Some(Self { checkpoint, keeps_totals, turn_bytes, text_limit: UNSWEPT_TEXTS })
    }

    /// A large checkpoint stretches the window, or little else would be written.
    fn is_turn_due(&self, writer: &TraceWriter) -> bool {
        let (head, body) = writer.newest_file_bytes();
        body >= self.turn_bytes.max(head)
    }

    /// Whether [`Window::tidy`] is to follow the next sweep.
    pub(crate) fn begin_tidying(&mut self, writer: &TraceWriter) -> bool {
        let is_due = self.is_turn_due(writer) || self.checkpoint.text_count() > self.text_limit;
        if is_due {
            self.checkpoint.age_messages();
        }
        is_due
    }

    /// `open` has the records that were open before the sweep.
    pub(crate) fn tidy(
        &mut self,
        writer: &mut TraceWriter,
        metadata: &Metadata,
        totals: &Totals,
        open: &[u64],
    ) -> io::Result<()> {
        let totals = self.stored(totals);
        self.checkpoint.sweep_messages(&[open, &totals]);
        self.text_limit = UNSWEPT_TEXTS.max(2 * self.checkpoint.text_count());
        if self.is_turn_due(writer) { self.turn(writer, metadata, totals) } else { Ok(()) }
    }

    pub(crate) fn close(
        &self,
        writer: &mut TraceWriter,
        metadata: &Metadata,
        totals: &Totals,
    ) -> io::Result<()> {
        writer.discard_successor();
        if self.keeps_totals { self.turn(writer, metadata, self.stored(totals)) } else { Ok(()) }
    }

    fn stored(&self, totals: &Totals) -> Vec<u64> {
        let mut words = Vec::new();
        if self.keeps_totals {
            totals.iter().for_each(|tally| Definition::Total(tally.into()).append_to(&mut words));
        }
        words
    }

    fn turn(
        &self,
        writer: &mut TraceWriter,
        metadata: &Metadata,
        totals: Vec<u64>,
    ) -> io::Result<()> {
        writer.promote_successor()?;
        writer.begin_successor(metadata, &[self.checkpoint.definitions(), totals].concat())?;
        if self.keeps_totals { writer.promote_successor() } else { Ok(()) }
    }
}
