//! Writes a process's CPU samples, and gives each sampled thread a track of its states and one of
//! the functions in which it was blocked.

use super::Timeline;
use super::fields::{event, interned, packet, sample, track};
use crate::{Error, FLUSH_BYTES};
use rocprof_record::{Nanos, Tid};
use rocprof_symbols::{Frame, Symbols};
use rocprof_trace::{Sample, SampleEntry, SampledStack, StateSpan, ThreadState};
use std::collections::BTreeMap;
use std::io::Write;

/// A span is named for a state alone if the others have less than one part in this many of it.
const LEAST_PART: u64 = 10;

/// Says what a slice shows.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    State(ThreadState),
    Mostly(ThreadState),
    BlockedAt(SampledStack),
}

impl Content {
    fn of(span: &StateSpan) -> Self {
        let (times, length) = (span.times(), span.end - span.start);
        let main = ThreadState::ALL.into_iter().max_by_key(|&state| times[state as usize]);
        let main = main.unwrap_or(ThreadState::Running);
        let is_pure = length - times[main as usize] <= length / LEAST_PART;
        if is_pure { Self::State(main) } else { Self::Mostly(main) }
    }

    fn track_name(self) -> &'static str {
        if matches!(self, Self::BlockedAt(_)) { "blocked in" } else { "state" }
    }
}

/// Holds a track's last slice, which the next may prolong.
struct LastSlice {
    track: u64,
    content: Content,
    start: u64,
    end: u64,
}

struct SampleWriter<'a, 'timeline, 'texts> {
    timeline: &'a mut Timeline<'timeline>,
    symbols: &'a mut Symbols<'texts>,
    category: u64,
    /// By the thread and the name of the track.
    slices: BTreeMap<(Tid, &'static str), LastSlice>,
    /// The CPU time of all samples so far, which Perfetto wants as a counter.
    sampled_ns: u64,
}

impl SampleWriter<'_, '_, '_> {
    fn callstack(&mut self, stack: SampledStack) -> u64 {
        let ids = [stack.innermost, stack.callers];
        self.timeline.sequence.callstack(ids, || self.symbols.sampled_stack(stack)).iid
    }

    fn add_running(&mut self, taken: &Sample) {
        let (callstack, timeline) = (self.callstack(taken.stack), &mut *self.timeline);
        timeline.describe_thread(taken.tid);
        let (pid, tid) = (timeline.pid, timeline.tids[&taken.tid]);
        self.sampled_ns = self.sampled_ns.saturating_add(taken.weight);
        timeline.sequence.packet(0, |packet| {
            packet.large_number(packet::TIMESTAMP, taken.start);
            packet.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            packet.message(packet::PERF_SAMPLE, |it| {
                it.number(sample::PID, pid).number(sample::TID, tid);
                it.number(sample::CALLSTACK_IID, callstack).number(sample::COUNT, self.sampled_ns);
            });
        });
    }

    fn add_slice(&mut self, tid: Tid, content: Content, start: u64, end: u64) {
        let name = content.track_name();
        let (track, start) = match self.slices.remove(&(tid, name)) {
            Some(last) if last.content == content && last.end == start => (last.track, last.start),
            Some(last) => {
                self.write(&last);
                (last.track, start.max(last.end))
            }
            None => {
                let parent = self.timeline.describe_thread(tid);
                let track = self.timeline.describe(name.len(), |track| {
                    track.number(track::PARENT_UUID, parent).text(track::NAME, name);
                });
                (track, start)
            }
        };
        self.slices.insert((tid, name), LastSlice { track, content, start, end: end.max(start) });
    }

    fn write(&mut self, slice: &LastSlice) {
        let (name, callstack) = match slice.content {
            Content::State(state) => (state.name().to_owned(), None),
            Content::Mostly(state) => (format!("mostly {}", state.name()), None),
            Content::BlockedAt(stack) => {
                let innermost = self.symbols.stack(stack.innermost).unwrap_or_default();
                let name = innermost.frames.last().map(Frame::sampled_name);
                (name.unwrap_or_else(|| "[unknown]".to_owned()), Some(self.callstack(stack)))
            }
        };
        let (sequence, category) = (&mut self.timeline.sequence, self.category);
        let name = sequence.event_name(&name);
        sequence.event(event::SLICE_BEGIN, slice.track, Nanos(slice.start), |event| {
            event.number(event::CATEGORY_IIDS, category).number(event::NAME_IID, name);
            callstack.into_iter().for_each(|iid| _ = event.number(event::CALLSTACK_IID, iid));
        });
        sequence.end(slice.track, Nanos(slice.end));
    }
}

impl Timeline<'_> {
    /// Makes sure that a thread has a track, and returns its UUID.
    fn describe_thread(&mut self, tid: Tid) -> u64 {
        let track = self.tracks.thread(tid);
        self.uuid_of(track)
    }

    /// Writes the process's samples, if it has any. Returns false if some are damaged.
    pub(super) fn add_samples(
        &mut self,
        symbols: &mut Symbols,
        output: &mut impl Write,
    ) -> Result<bool, Error> {
        let process = self.process;
        let Some(sampling) = process.sampling() else { return Ok(true) };
        self.sequence.packet(0, |packet| {
            packet.message(packet::DEFAULTS, |defaults| {
                defaults.message(sample::DEFAULTS, |defaults| {
                    defaults.message(sample::TIMEBASE, |timebase| {
                        timebase.number(sample::PERIOD, sampling.period_ns);
                        timebase.number(sample::COUNTER, sample::TASK_CLOCK);
                    });
                });
            });
        });
        let (category, slices) = (self.sequence.next_iid(), BTreeMap::new());
        self.sequence.intern(interned::CATEGORIES, category, "sample");
        let mut writer = SampleWriter { timeline: self, symbols, category, slices, sampled_ns: 0 };
        let is_whole = process.for_each_sample(|entry| {
            match entry {
                SampleEntry::Sample(it) if it.state == ThreadState::Blocked => {
                    writer.add_slice(it.tid, Content::BlockedAt(it.stack), it.start, it.end);
                }
                SampleEntry::Sample(it) => writer.add_running(&it),
                SampleEntry::Span(it) => {
                    writer.add_slice(it.tid, Content::of(&it), it.start, it.end)
                }
                SampleEntry::Lost(_) => {}
            }
            Ok::<(), Error>(writer.timeline.flush(output, FLUSH_BYTES)?)
        })?;
        std::mem::take(&mut writer.slices).values().for_each(|slice| writer.write(slice));
        Ok(is_whole)
    }
}
