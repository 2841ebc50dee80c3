//! Bounds the trace file of a long run.
//!
//! From time to time a new file replaces the trace file, in one rename. It begins with what later
//! records need of the earlier ones, and has by then been given a copy of each recent chunk. So
//! there is always one whole, ordinary trace file, and never a pause to copy it.

use crate::Settings;
use rocprof_core::clock;
use rocprof_settings::Amount;
use rocprof_trace::{Backlog, Keep, Metadata, StreamPosition};

/// With only totals kept, the file also has the last records, from half this many bytes to all.
const UNFOLDED_BYTES: u64 = 4 << 20;
/// Room for the first file's header, and for the definitions that close a trace.
const HEADER_AND_CLOSING_BYTES: u64 = 8 << 10;

/// Says how much of a run the trace keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Keeps every record. Past the size cap, it keeps the last records and the totals of the earlier
    /// ones.
    Capped,
    /// Keeps the last records, as a flight recorder does: up to that size, or of at least that time.
    Last(Amount),
    /// Keeps only the totals.
    Totals,
}

impl Retention {
    pub(crate) fn keeps(self) -> Keep {
        match self {
            Self::Capped => Keep::All,
            Self::Last(_) => Keep::Last,
            Self::Totals => Keep::Totals,
        }
    }
}

/// Gives a file's size, as it will be when the backlog has been written.
#[derive(Clone, Copy, Default)]
struct Extent {
    /// The size of the header and the definitions that stand for the earlier chunks.
    head: u64,
    /// Where the file's own chunks begin in the stream of all chunks.
    start: StreamPosition,
    /// When the file was begun, in `CLOCK_BOOTTIME`.
    began: u64,
}

/// Decides when a new file replaces the trace file.
pub(crate) struct Window {
    /// The size at which a file's successor is begun, and that at which it takes over.
    begin_bytes: u64,
    max_bytes: u64,
    /// If a length of time is kept, that length in nanoseconds. At that age a file's successor is
    /// begun, and at that age the successor takes over.
    kept_nanos: Option<u64>,
    current: Extent,
    successor: Option<Extent>,
    keeps_records: bool,
}

impl Window {
    pub(crate) fn new(&Settings { retention, max_bytes: cap, .. }: &Settings) -> Self {
        let (begin_bytes, max_bytes, time) = match retention {
            // Most runs never come near the cap, and so write nothing twice.
            Retention::Capped => (cap / 4 * 3, cap, None),
            Retention::Last(Amount::Bytes(bytes)) => (bytes / 2, bytes, None),
            Retention::Last(Amount::Time(time)) => (cap / 2, cap, Some(time)),
            Retention::Totals => (UNFOLDED_BYTES / 2, UNFOLDED_BYTES, None),
        };
        let kept_nanos = time.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let [begin_bytes, max_bytes] =
            [begin_bytes, max_bytes].map(|bytes| bytes - HEADER_AND_CLOSING_BYTES);
        let keeps_records = retention != Retention::Totals;
        let current = Extent { began: clock::boottime().0, ..Extent::default() };
        Self { begin_bytes, max_bytes, kept_nanos, current, successor: None, keeps_records }
    }

    /// Returns whether a file has all of the time that is to be kept.
    fn is_old_enough(&self, file: Extent) -> bool {
        self.kept_nanos.is_some_and(|kept| clock::boottime().0.saturating_sub(file.began) >= kept)
    }

    /// Replaces the file, or prepares to, if a chunk of `bytes` calls for that. `head` gives the
    /// definitions that stand for all chunks so far.
    ///
    /// A file gets at least as many bytes of records as its head has, or little else would be
    /// written. So a large head stretches the window.
    pub(crate) fn make_room(
        &mut self,
        bytes: u64,
        backlog: &Backlog,
        metadata: &Metadata,
        head: impl FnOnce() -> Vec<u64>,
    ) {
        let end = backlog.accepted().bytes;
        let body = |file: Extent| end.saturating_sub(file.start.bytes);
        let exceeds = |file: Extent, limit| file.head + body(file) + bytes > limit;
        if (exceeds(self.current, self.max_bytes)
            || self.successor.is_some_and(|next| self.is_old_enough(next)))
            && let Some(successor) = self.successor.take_if(|next| body(*next) >= next.head)
        {
            backlog.promote_successor();
            self.current = successor;
        }
        if self.successor.is_none()
            && (exceeds(self.current, self.begin_bytes) || self.is_old_enough(self.current))
            && body(self.current) >= self.current.head
        {
            self.successor = Some(Self::begin_file(backlog, metadata, &head()));
        }
    }

    /// Returns whether [`Window::make_room`] is sure to do nothing for a chunk of `bytes`.
    pub(crate) fn has_room(&self, bytes: u64, backlog: &Backlog) -> bool {
        let limit = if self.successor.is_some() { self.max_bytes } else { self.begin_bytes };
        let body = backlog.accepted().bytes.saturating_sub(self.current.start.bytes);
        self.current.head + body + bytes <= limit
            && !self.is_old_enough(self.successor.unwrap_or(self.current))
    }

    /// Returns how many events come before those of the current file.
    pub(crate) fn earlier_events(&self) -> u64 {
        self.current.start.events
    }

    /// Discards the unfinished successor. If the trace keeps only totals, it also replaces the last
    /// records with theirs.
    pub(crate) fn close(
        &mut self,
        backlog: &Backlog,
        metadata: &Metadata,
        head: impl FnOnce() -> Vec<u64>,
    ) {
        if self.successor.take().is_some() {
            backlog.discard_successor();
        }
        if !self.keeps_records && backlog.refusal().is_none() {
            self.current = Self::begin_file(backlog, metadata, &head());
            backlog.promote_successor();
        }
    }

    fn begin_file(backlog: &Backlog, metadata: &Metadata, head: &[u64]) -> Extent {
        let (start, began) = (backlog.accepted(), clock::boottime().0);
        Extent { start, began, head: backlog.begin_successor(metadata, head) }
    }
}
