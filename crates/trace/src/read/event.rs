//! Presents a record to a reader, with its description and its times on the shared clock.

use super::Process;
use super::counts::{RawCounts, RecentCounts};
use super::recent::RecentTexts;
use rocprof_record::layout::gpu;
use rocprof_record::{ClockLine, Kind, Nanos, Operation, Record, Shape, TextId, Ticks};
use std::borrow::Cow;
use std::cell::{Cell, Ref, RefCell};

/// Caches what one event of a pass has looked up, since the next is likely to need the same.
#[derive(Default)]
pub(super) struct PassCache {
    pub(super) line: Cell<ClockLine>,
    pub(super) chunk_offset: Cell<u64>,
    pub(super) recent: Option<RefCell<RecentTexts>>,
    pub(super) counts: RefCell<RecentCounts>,
}

#[cold]
#[inline(never)]
fn nanos_on_new_line(process: &Process, cache: Option<&PassCache>, ticks: Ticks) -> Nanos {
    let line = process.catalog.timeline.line_at(ticks);
    if let Some(cache) = cache {
        cache.line.set(line);
    }
    line.nanos(ticks)
}

/// Holds a record with all that is needed to interpret it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub record: Record<'a>,
    pub operation: &'a Operation,
    pub(super) process: &'a Process,
    pub(super) cache: Option<&'a PassCache>,
    pub(super) open_until: Option<Ticks>,
}

impl<'a> Event<'a> {
    /// Returns whether the event had not ended when its queue or its process did.
    #[inline]
    pub fn is_unfinished(&self) -> bool {
        self.record.end() == 0
    }

    /// Converts ticks to the clock that all processes share, on which the other times here are too.
    #[inline(always)]
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        let known = self.cache.map(|cache| cache.line.get());
        match known.filter(|line| line.covers(ticks)) {
            Some(line) => line.nanos(ticks),
            None => nanos_on_new_line(self.process, self.cache, ticks),
        }
    }

    /// Returns the offset in the file of the event's chunk. An event that is in no chunk has that
    /// of the last.
    #[inline]
    pub fn chunk_offset(&self) -> u64 {
        self.cache.map_or(0, |cache| cache.chunk_offset.get())
    }

    /// Returns when the work was submitted, if it is GPU work.
    #[inline]
    pub fn launched(&self) -> Option<Nanos> {
        let is_gpu = self.operation.shape == Shape::Gpu;
        is_gpu.then(|| self.nanos(Ticks(self.record.arg(gpu::LAUNCHED))))
    }

    /// Returns the start and the end. Unfinished GPU work has only the moment of its launch.
    #[inline(always)]
    pub fn times(&self) -> [Nanos; 2] {
        let (start, end) = (self.record.start(), self.record.end());
        if let Some(launched) = self.launched() {
            let offset = self.process.catalog.clock_offset;
            let (start, end) = (start.saturating_add(offset), end.saturating_add(offset));
            // The runtime's estimate of the GPU's clock can put work before its launch.
            let early = launched.0.saturating_sub(start);
            return [start, end.max(start)].map(|time| Nanos(time.saturating_add(early)));
        }
        let end = self.open_until.map_or(end, |until| until.0).max(start);
        let (start, end) = (self.nanos(Ticks(start)), self.nanos(Ticks(end)));
        // The ticks of a damaged record may convert to an end before the start.
        [start, end.max(start)]
    }

    /// Returns how far [`Event::times`] has moved finished GPU work, so that it starts after its
    /// launch.
    #[inline]
    pub fn moved_forward(&self) -> u64 {
        let start = self.record.start().saturating_add(self.process.catalog.clock_offset);
        self.launched().map_or(0, |launched| launched.0.saturating_sub(start))
    }

    /// Returns the raw counter values, if this is a kernel that was counted.
    pub fn counts(&self) -> Option<Ref<'a, RawCounts>> {
        let recent = self.cache.filter(|_| self.operation.kind == Kind::Kernel)?.counts.borrow();
        Ref::filter_map(recent, |recent| recent.get(self.record.arg(gpu::SERIAL))).ok()
    }

    /// Returns a text that the record refers to. It is quick and keeps nothing, however many texts
    /// there are.
    #[inline]
    pub fn text(&self, id: TextId) -> Option<Cow<'a, str>> {
        let texts = &*self.process.texts;
        match self.cache.and_then(|cache| cache.recent.as_ref()) {
            Some(recent) => recent.borrow_mut().find(id, texts),
            None => texts.find(id),
        }
    }
}
