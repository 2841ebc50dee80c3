//! Gives the times of a host record in its process's ticks, and converts them.

use rocprof_record::{Nanos, Ticks, Timeline};
use rocprof_trace::{Event, Process};

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) tid: u32,
    pub(crate) id: u64,
    pub(crate) ancestor: u64,
    pub(crate) start: u64,
    /// Never before the start.
    pub(crate) end: u64,
}

impl Span {
    #[inline(always)]
    pub(crate) fn ticks(&self) -> u64 {
        self.end - self.start
    }
}

/// Sorts unfinished records, which the reader gives last, into the order in which they would have
/// ended.
pub(crate) fn innermost_first<T>(mut open: Vec<(Span, T)>) -> impl Iterator<Item = (Span, T)> {
    open.sort_by_key(|(span, _)| span.id);
    open.into_iter().rev()
}

#[derive(Clone, Copy)]
pub(crate) struct Clock<'a> {
    timeline: &'a Timeline,
    pub(crate) nanos_per_tick: f64,
    /// The tick at which a forked child began. The earlier part of an inherited range belongs to
    /// the parent.
    birth: u64,
}

impl<'a> Clock<'a> {
    pub(crate) fn of(process: &'a Process) -> Self {
        let timeline = &process.catalog.timeline;
        let birth = timeline.first().filter(|_| process.metadata.forked_from.is_some());
        let birth = birth.map_or(0, |anchor| anchor.ticks.0);
        Self { timeline, nanos_per_tick: timeline.nanos_per_tick(), birth }
    }

    /// Returns an event's span. An unfinished one lasts for as long as it is known to have been
    /// open.
    #[inline(always)]
    pub(crate) fn span(&self, event: &Event) -> Span {
        let record = &event.record;
        let end = if event.is_unfinished() { self.open_until(event) } else { record.end() };
        let start = record.start().max(self.birth);
        let (tid, id, ancestor) = (record.tid().0, record.id().0, record.ancestor().0);
        Span { tid, id, ancestor, start, end: end.max(start) }
    }

    #[cold]
    fn open_until(&self, event: &Event) -> u64 {
        self.ticks_at(event.times()[1])
    }

    /// Converts a duration from ticks to nanoseconds.
    #[inline(always)]
    pub(crate) fn nanos(&self, ticks: u64) -> u64 {
        // The conversions of signed numbers are single instructions.
        (ticks.min(i64::MAX as u64) as i64 as f64 * self.nanos_per_tick + 0.5) as i64 as u64
    }

    pub(crate) fn moment(&self, ticks: u64) -> Nanos {
        self.timeline.nanos(Ticks(ticks))
    }

    /// Returns the first tick that is not before that moment.
    pub(crate) fn ticks_at(&self, moment: Nanos) -> u64 {
        let (mut low, mut high) = (0, i64::MAX as u64);
        while low < high {
            let middle = low.midpoint(high);
            if self.moment(middle) < moment { low = middle + 1 } else { high = middle }
        }
        low
    }
}
