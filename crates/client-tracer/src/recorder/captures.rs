//! The sink of a process on standby. It stores each capture as a trace of its own.
//!
//! Between captures it only remembers the definitions that pass through the rings, so that each
//! capture can begin with the names of kernels that were loaded earlier.

use super::{CLOSING_TIMEOUT, OWN, Recorder, note, read_clocks, words_of};
use crate::commands::time_until;
use crate::packer;
use crate::pause_log::PauseReader;
use crate::standby::{self, BegunCapture, Plugins};
use crate::window::Window;
use rocprof_control::{Capture, Outcome, Request, State};
use rocprof_core::{Packed, RingId, Sink, clock, mailbox};
use rocprof_os::{Timeout, is_memory_exhausted};
use rocprof_record::{ContextSet, Kind, Record};
use rocprof_trace::{Metadata, RunFacts, began_before, retain_records};
use std::time::Duration;

/// How long the end of a capture waits for its kernels and copies. The rest are unfinished.
const GPU_TIMEOUT: Duration = Duration::from_secs(2);
/// How often the drain looks whether a capture can go on to its next stage.
const POLLING_INTERVAL: Duration = Duration::from_micros(200);
/// How long the drain waits for storage in one sweep.
const STORING_PATIENCE: Duration = Duration::from_millis(20);
/// During a capture the drain stays, so that it can be told to stop.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Stage {
    Idle,
    /// The trace is open. `is_announced` says whether the command has been told.
    Recording {
        until: Option<u64>,
        is_announced: bool,
    },
    /// No event begins any more, and the GPU's work is finishing.
    Finishing(Timeout),
    /// All records are in the backlog.
    Writing,
    /// The closing definitions are there too. Plugins get that long to detach.
    Closed(Timeout),
}

pub(super) struct Captures {
    recorder: Recorder,
    plugins: &'static Plugins,
    stage: Stage,
    /// The ticks at which the last capture ended. Its open records may still be published.
    last_end: u64,
    scratch: Vec<u64>,
}

impl Captures {
    /// `since` is the ticks before which a record is not this process's own.
    pub(super) fn new(recorder: Recorder, plugins: &'static Plugins, since: u64) -> Self {
        packer::keep_only_since(u64::MAX);
        Self { recorder, plugins, stage: Stage::Idle, last_end: since, scratch: Vec::new() }
    }

    /// Opens the trace of a capture that has begun. Returns whether a trace takes records now.
    fn is_open(&mut self) -> bool {
        if let Stage::Idle = self.stage
            && let Some(capture) = standby::take_begun()
        {
            self.stage = Stage::Recording { until: capture.until, is_announced: false };
            self.recorder.begin_capture(capture, self.last_end);
            packer::keep_only_since(self.last_end);
            (self.plugins.set_attached)(true);
        }
        matches!(self.stage, Stage::Recording { .. } | Stage::Finishing(_))
    }

    /// Returns whether the command has asked for the end of the capture.
    fn is_told_to_stop() -> bool {
        mailbox().has_request() && {
            let (number, request) = mailbox().request();
            mailbox().take(number);
            matches!(request, Some(Request::Stop))
        }
    }

    /// Returns the stage that follows, as far as storage and the command allow now.
    fn advance(&mut self) -> Stage {
        let (recorder, have_plugins_caught_up) = (&mut self.recorder, self.plugins.have_caught_up);
        match self.stage {
            Stage::Recording { until, is_announced } if standby::is_answered() => {
                if Self::is_told_to_stop() || until.is_some_and(|it| time_until(it).is_zero()) {
                    mailbox().set_state(State::Stopping);
                    standby::suspend(recorder.tracer);
                    (self.plugins.set_attached)(false);
                    return Stage::Finishing(Timeout::new(GPU_TIMEOUT));
                } else if !is_announced && have_plugins_caught_up() {
                    mailbox().set_state(State::Capturing);
                    return Stage::Recording { until, is_announced: true };
                }
            }
            Stage::Writing if recorder.writer.flush(STORING_PATIENCE) => {
                recorder.push_closing();
                return Stage::Closed(Timeout::new(CLOSING_TIMEOUT));
            }
            Stage::Closed(mut timeout) if recorder.writer.flush(STORING_PATIENCE) => {
                if !have_plugins_caught_up() && !timeout.has_expired() {
                    return Stage::Closed(timeout);
                }
                recorder.end_capture();
                standby::become_idle(recorder.tracer);
                return Stage::Idle;
            }
            _ => {}
        }
        self.stage
    }

    fn is_of_this_capture(last_end: u64, record: &Record) -> bool {
        // A process's very first event has read its interest before it knew of the capture's kinds.
        let is_left_out = record.op().is_event() && mailbox().leaves_out(record.op());
        !is_left_out && !began_before(record, last_end)
    }

    fn close_trace(&mut self, open: &[u64]) {
        let last_end = std::mem::replace(&mut self.last_end, clock::now().0);
        let is_own = |record: &Record| Self::is_of_this_capture(last_end, record);
        packer::keep_only_since(u64::MAX);
        self.recorder.close(retain_records(open, &mut self.scratch, is_own));
        self.stage = Stage::Writing;
    }
}

impl Sink for Captures {
    fn accept(&mut self, ring: RingId, words: &[u64], end: u64) {
        let last_end = self.last_end;
        if self.is_open() {
            let is_own = |record: &Record| Self::is_of_this_capture(last_end, record);
            self.recorder.accept(ring, retain_records(words, &mut self.scratch, is_own), end);
        } else if !is_memory_exhausted() {
            let definitions = retain_records(words, &mut self.scratch, |it| !it.op().is_event());
            self.recorder.history.add_definitions(ring, definitions);
        }
    }

    fn accept_packed(&mut self, ring: RingId, packed: &Packed) {
        if self.is_open() {
            self.recorder.accept_packed(ring, packed);
        } else if !is_memory_exhausted() {
            self.recorder.history.add_definitions(ring, &packer::chunk_in(packed).1.definitions);
        }
    }

    fn accepts_quickly(&self, packed: &Packed) -> bool {
        matches!(self.stage, Stage::Recording { .. }) && self.recorder.accepts_quickly(packed)
    }

    // No thread may pack for itself before the drain has said which records are this capture's.
    fn is_falling_behind(&self) -> bool {
        !matches!(self.stage, Stage::Recording { .. }) || self.recorder.is_falling_behind()
    }

    fn end_sweep(&mut self) {
        if self.is_open() {
            self.recorder.end_sweep();
        }
        // A thread of the program may sweep too, in a flush, and must not wait for storage.
        if rocprof_os::is_internal_thread() {
            self.stage = self.advance();
            if matches!(self.stage, Stage::Idle) && mailbox().has_request() {
                standby::answer();
            }
        }
    }

    fn wants_open_records(&mut self) -> bool {
        self.recorder.wants_open_records()
    }

    fn accept_open_records(&mut self, open: &[u64]) {
        self.recorder.accept_open_records(open);
    }

    fn next_sweep_within(&self) -> Option<Duration> {
        match self.stage {
            Stage::Idle => (!standby::is_idle_on_standby()).then_some(POLLING_INTERVAL),
            Stage::Recording { until, is_announced: true } => {
                Some(until.map_or(LONGEST_SLEEP, time_until))
            }
            _ => Some(POLLING_INTERVAL),
        }
    }

    fn wants_to_end_capture(&mut self, has_gpu_work: &dyn Fn(ContextSet) -> bool) -> bool {
        let Stage::Finishing(timeout) = &mut self.stage else { return false };
        timeout.has_expired() || !has_gpu_work(self.recorder.tracer.context.as_set())
    }

    fn end_capture(&mut self, open: &[u64]) {
        self.close_trace(open);
    }

    fn flush(&mut self) {
        if !matches!(self.stage, Stage::Idle) {
            self.recorder.flush();
        }
    }

    fn close(&mut self, open: &[u64]) {
        if self.is_open() {
            self.close_trace(open);
        }
    }

    fn finish(self: Box<Self>) {
        match self.stage {
            Stage::Idle => {}
            Stage::Closed(_) if self.recorder.writer.flush(CLOSING_TIMEOUT) => {}
            Stage::Closed(_) => return,
            _ => {
                self.recorder.note_outcome();
                return Box::new(self.recorder).finish();
            }
        }
        self.recorder.output.live().inspect(|live| live.remove());
    }
}

impl Recorder {
    /// Begins the trace of a capture, which has no record that began before the ticks `since`.
    fn begin_capture(&mut self, capture: BegunCapture, since: u64) {
        let (settings, process) = (&self.tracer.settings, &self.output.metadata);
        let (lineage, began) = (settings.lineage.of_part(capture.id), capture.clocks.realtime);
        self.metadata = Metadata {
            run: RunFacts {
                lineage: lineage.to_string(),
                began: Some(began),
                ..process.run.clone()
            },
            nonce: Metadata::nonce_of(began, process.pid),
            kinds: capture.kinds,
            capture_since: Some(since),
            ..process.clone()
        };
        self.directory = settings.directory.join(Capture::directory_name(capture.id));
        self.output.backlog.restart();
        self.output.live().inspect(|live| live.begin_capture(&self.directory, &self.metadata));
        self.writer.store.begin_capture(&self.directory, &self.metadata);

        self.history.restart();
        (self.window, self.pauses) = (Window::new(settings), PauseReader::from_now());
        (self.stored_until, self.stored_counters, self.open_records) = Default::default();
        let clocks =
            words_of([capture.clocks.into(), read_clocks().into(), capture.collection.into()]);
        self.history.add_definitions(OWN, &clocks);
        let mut head = self.history.head_of_file();
        if let Some(ranges) = capture.ranges {
            let message = format!("work is traced only under ranges named {ranges}");
            head.extend(note(Kind::Marker.name(), &message));
        }
        self.output.backlog.push_regardless(&head);
        self.define_pauses();
    }

    fn note_outcome(&self) {
        let records = self.open_records + self.output.backlog.accepted().events;
        let dropped = self.output.losses.load().total();
        mailbox().set_outcome(Outcome { records, dropped, ..mailbox().outcome() });
    }

    /// Lets go of a capture's trace, of which storage has all that it can take.
    fn end_capture(&mut self) {
        self.note_outcome();
        self.output.live().inspect(|live| live.end_capture());
        self.writer.store.end_capture();
    }
}
