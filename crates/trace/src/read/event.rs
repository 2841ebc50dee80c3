//! A record as a reader gets it.

use super::Process;
use super::counts::{NearCounts, RawCounts};
use super::recent::Recent;
use rocprof_record::layout::gpu;
use rocprof_record::{Kind, Line, Nanos, Operation, Record, Shape, TextId, Ticks};
use std::borrow::Cow;
use std::cell::{Cell, Ref, RefCell};

/// What one event of a pass leaves for the next, which is likely to be near it.
#[derive(Default)]
pub(super) struct Shortcuts {
    pub(super) line: Cell<Line>,
    pub(super) chunk_offset: Cell<u64>,
    pub(super) recent: Option<RefCell<Recent>>,
    pub(super) counts: RefCell<NearCounts>,
}

#[cold]
#[inline(never)]
fn nanos_on_new_line(process: &Process, shortcuts: Option<&Shortcuts>, ticks: Ticks) -> Nanos {
    let line = process.catalog.timeline.line_at(ticks);
    shortcuts.inspect(|shortcuts| shortcuts.line.set(line));
    line.nanos(ticks)
}

/// A record with what is needed to understand it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub record: Record<'a>,
    pub operation: &'a Operation,
    pub(super) process: &'a Process,
    pub(super) shortcuts: Option<&'a Shortcuts>,
    pub(super) open_until: Option<Ticks>,
}

impl<'a> Event<'a> {
    /// It had not ended when its queue or its process did.
    #[inline]
    pub fn is_unfinished(&self) -> bool {
        self.record.end() == 0
    }

    /// On the clock that all processes share, like the other times here.
    #[inline(always)]
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        let known = self.shortcuts.map(|shortcuts| shortcuts.line.get());
        match known.filter(|line| line.covers(ticks)) {
            Some(line) => line.nanos(ticks),
            None => nanos_on_new_line(self.process, self.shortcuts, ticks),
        }
    }

    /// Where its chunk is in the file. Events that are in no chunk have that of the last.
    #[inline]
    pub fn chunk_offset(&self) -> u64 {
        self.shortcuts.map_or(0, |shortcuts| shortcuts.chunk_offset.get())
    }

    /// When GPU work was submitted.
    #[inline]
    pub fn launched(&self) -> Option<Nanos> {
        let is_gpu = self.operation.shape == Shape::Gpu;
        is_gpu.then(|| self.nanos(Ticks(self.record.arg(gpu::LAUNCHED))))
    }

    /// Its start and its end. Unfinished GPU work has only the moment of its launch.
    #[inline(always)]
    pub fn times(&self) -> [Nanos; 2] {
        let (start, end) = (self.record.start(), self.record.end());
        if let Some(launched) = self.launched() {
            let lead = self.process.catalog.clock_lead;
            let (start, end) = (start.saturating_add(lead), end.saturating_add(lead));
            // The runtime's estimate of the GPU's clock can put work before its launch.
            let early = launched.0.saturating_sub(start);
            return [start, end.max(start)].map(|time| Nanos(time.saturating_add(early)));
        }
        let end = self.open_until.map_or(end, |until| until.0).max(start);
        let (start, end) = (self.nanos(Ticks(start)), self.nanos(Ticks(end)));
        // Ticks that make no sense wrap around.
        [start, end.max(start)]
    }

    /// How far [`Event::times`] has moved finished GPU work, so that it starts after its launch.
    #[inline]
    pub fn moved_forward(&self) -> u64 {
        let start = self.record.start().saturating_add(self.process.catalog.clock_lead);
        self.launched().map_or(0, |launched| launched.0.saturating_sub(start))
    }

    /// Of a kernel that was counted.
    pub fn counts(&self) -> Option<Ref<'a, RawCounts>> {
        let near = self.shortcuts.filter(|_| self.operation.kind == Kind::Kernel)?.counts.borrow();
        Ref::filter_map(near, |near| near.get(self.record.arg(gpu::SERIAL))).ok()
    }

    /// A text that the record refers to. It is quick and keeps nothing, however many there are.
    #[inline]
    pub fn text(&self, id: TextId) -> Option<Cow<'a, str>> {
        let texts = &*self.process.texts;
        match self.shortcuts.and_then(|shortcuts| shortcuts.recent.as_ref()) {
            Some(recent) => recent.borrow_mut().find(id, texts),
            None => texts.find(id),
        }
    }
}
