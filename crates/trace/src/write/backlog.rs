//! Queues chunks, up to a bound, between the drain and the thread that writes them.
//!
//! The drain never waits for storage: the lock here is not held during a write, and a chunk that
//! does not fit is refused. The queue is in the live file where there is room, so a ring can reuse
//! its words at once and its records still survive the process.

use super::blocks::Blocks;
use super::{Chunk, LiveFile};
use crate::format::{ChunkHeader, Progress, StreamPosition};
use crate::{Metadata, StepTotals};
use rocprof_record::{Loss, LossCounters};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A write takes all that is waiting, up to about this much, so that memory is freed as it goes.
const LONGEST_WRITE_BYTES: u64 = 2 << 20;

/// Says what the writer does when it has written the stream up to some position.
pub(super) enum Step {
    /// Does nothing. The position only ends a write.
    Continue,
    /// Starts the file that will replace the trace file, with these bytes.
    BeginSuccessor(Vec<u8>),
    PromoteSuccessor,
    DiscardSuccessor,
    /// Adds a chunk to the file of totals by step, which may grow to that many bytes.
    AddStepTotals {
        chunk: Vec<u8>,
        max_bytes: u64,
    },
}

/// Holds the writer's next piece of work. Its memory stays valid until [`Backlog::release`] or
/// [`Backlog::discard_after`], which only the writer calls.
pub(super) struct Batch {
    pub(super) pieces: Vec<*mut [u8]>,
    pub(super) end: StreamPosition,
    pub(super) step: Step,
}

/// Holds the chunks that wait for storage.
pub struct Backlog {
    state: Mutex<State>,
    live: Option<&'static LiveFile>,
    max_bytes: u64,
    losses: &'static LossCounters,
}

struct State {
    blocks: Blocks,
    steps: VecDeque<(StreamPosition, Step)>,
    written: StreamPosition,
    accepted: Progress,
    /// The last offset at which a write is sure to end.
    last_stop: u64,
    /// How many bytes of totals by step are among the `steps`.
    step_total_bytes: u64,
    /// Why chunks are refused. All causes but [`Loss::BacklogFull`] are permanent.
    refusal: Option<Loss>,
}

impl State {
    fn new(blocks: Blocks) -> Self {
        let (steps, written, accepted, last_stop, step_total_bytes, refusal) = Default::default();
        Self { blocks, steps, written, accepted, last_stop, step_total_bytes, refusal }
    }

    fn waiting_bytes(&self) -> u64 {
        self.accepted.end.bytes - self.written.bytes
    }

    fn add_step(&mut self, step: Step) {
        self.last_stop = self.accepted.end.bytes;
        self.steps.push_back((self.accepted.end, step));
    }
}

impl Backlog {
    pub fn new(
        live: Option<&'static LiveFile>,
        max_bytes: u64,
        losses: &'static LossCounters,
    ) -> Self {
        Self { state: Mutex::new(State::new(Blocks::new(live))), live, max_bytes, losses }
    }

    /// Begins a new stream of chunks, for another trace. The writer must have nothing to do.
    pub fn restart(&self) {
        let mut state = self.state();
        state.blocks.release_before(u64::MAX);
        *state = State::new(std::mem::replace(&mut state.blocks, Blocks::new(None)));
        if let Some(live) = self.live {
            live.note_progress(state.accepted);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a chunk. Returns false if it is refused, and then its events are counted as dropped.
    pub fn push(&self, chunk: &Chunk) -> bool {
        let mut state = self.state();
        let waiting = state.waiting_bytes();
        if waiting > 0 && waiting + chunk.bytes() > self.max_bytes {
            state.refusal.get_or_insert(Loss::BacklogFull);
        }
        if state.refusal.is_none() && !self.append(&mut state, chunk) {
            state.refusal = Some(Loss::NoRoom);
        }
        if let Some(loss) = state.refusal {
            self.losses.add(loss, chunk.event_count());
        }
        state.refusal.is_none()
    }

    /// Adds records that go in even past the bound, or after a failed write. Returns false only if
    /// there is no memory for them.
    pub fn push_regardless(&self, words: &[u64]) -> bool {
        self.append(&mut self.state(), &Chunk::verbatim(words))
    }

    fn append(&self, state: &mut State, chunk: &Chunk) -> bool {
        let StreamPosition { mut bytes, events } = state.accepted.end;
        if chunk.is_empty() {
            return true;
        }
        if !state.blocks.reserve(bytes..bytes + chunk.bytes()) {
            return false;
        }
        chunk.write_with(events, |part| {
            state.blocks.write(bytes, part);
            bytes += part.len() as u64;
        });
        state.accepted.end = StreamPosition { bytes, events: events + chunk.event_count() };
        if chunk.header.ring != ChunkHeader::NO_RING {
            state.accepted.ring = chunk.header.ring;
            state.accepted.ring_position = chunk.header.position;
        }
        // From this store on, a reader takes the records from here and not from their ring.
        if let Some(live) = self.live {
            live.note_progress(state.accepted);
        }
        if bytes.saturating_sub(state.last_stop.max(state.written.bytes)) >= LONGEST_WRITE_BYTES {
            state.add_step(Step::Continue);
        }
        true
    }

    /// Returns why chunks are being refused, if they are.
    pub fn refusal(&self) -> Option<Loss> {
        self.state().refusal
    }

    /// Refuses chunks from now on. An earlier, permanent cause is kept.
    pub fn refuse(&self, cause: Loss) {
        let mut state = self.state();
        state.refusal = state.refusal.filter(|&loss| loss != Loss::BacklogFull).or(Some(cause));
    }

    /// Accepts chunks again if the backlog was full and half of it has been written since. Returns
    /// whether it accepts them now.
    pub fn try_resume(&self) -> bool {
        let mut state = self.state();
        let has_room = state.waiting_bytes() <= self.max_bytes / 2;
        state.refusal.take_if(|loss| *loss == Loss::BacklogFull && has_room);
        state.refusal.is_none()
    }

    /// Returns how far the stream of accepted chunks reaches.
    pub fn accepted(&self) -> StreamPosition {
        self.state().accepted.end
    }

    /// Returns how far that stream has been written.
    pub fn written(&self) -> StreamPosition {
        self.state().written
    }

    /// Returns how many bytes wait for the writer, or `None` if it has nothing to do.
    pub fn waiting_bytes(&self) -> Option<u64> {
        let state = self.state();
        Some(state.waiting_bytes()).filter(|&bytes| bytes > 0 || !state.steps.is_empty())
    }

    /// Returns whether a quarter of the bound is in use.
    pub fn is_filling(&self) -> bool {
        self.state().waiting_bytes() >= self.max_bytes / 4
    }

    /// Has the writer start a file with these definitions in place of all chunks so far. It gets a
    /// copy of each later chunk. Returns the length that it begins with.
    pub fn begin_successor(&self, metadata: &Metadata, definitions: &[u64]) -> u64 {
        let (chunk, end) = (Chunk::verbatim(definitions), self.accepted());
        let stream_offset = end.bytes as i64 - chunk.bytes() as i64;
        let mut head =
            Metadata { earlier_events: end.events, stream_offset, ..metadata.clone() }.encode();
        chunk.append_to(&mut head, end.events);
        let bytes = head.len() as u64;
        self.add_step(Step::BeginSuccessor(head));
        bytes
    }

    /// Has the writer make the successor the trace file.
    pub fn promote_successor(&self) {
        self.add_step(Step::PromoteSuccessor);
    }

    pub fn discard_successor(&self) {
        self.add_step(Step::DiscardSuccessor);
    }

    /// Has the writer store the totals of some steps, in files of `max_bytes` in all. They are left
    /// out if storage is far behind.
    pub fn add_step_totals(&self, metadata: &Metadata, steps: &[StepTotals], max_bytes: u64) {
        let (chunk, mut state) = (StepTotals::chunk_of(metadata, steps), self.state());
        if state.step_total_bytes < self.max_bytes / 4 && state.refusal != Some(Loss::WriteFailed) {
            state.step_total_bytes += chunk.len() as u64;
            state.add_step(Step::AddStepTotals { chunk, max_bytes: max_bytes / 2 });
        }
    }

    fn add_step(&self, step: Step) {
        let mut state = self.state();
        if state.refusal != Some(Loss::WriteFailed) {
            state.add_step(step);
        }
    }

    pub(super) fn next_batch(&self) -> Batch {
        let mut state = self.state();
        let (end, step) = state.steps.pop_front().unwrap_or((state.accepted.end, Step::Continue));
        if let Step::AddStepTotals { chunk, .. } = &step {
            state.step_total_bytes -= chunk.len() as u64;
        }
        let offsets = state.written.bytes..end.bytes;
        Batch { pieces: state.blocks.pieces(offsets).collect(), end, step }
    }

    /// Frees what has been written.
    pub(super) fn release(&self, written: StreamPosition) {
        let mut state = self.state();
        state.written = written;
        state.blocks.release_before(written.bytes);
    }

    /// After a failed write, counts all events after `kept` as dropped, and refuses later ones.
    pub(super) fn discard_after(&self, kept: StreamPosition) {
        let mut state = self.state();
        self.losses.add(Loss::WriteFailed, state.accepted.end.events - kept.events);
        (state.written, state.accepted.end, state.last_stop) = (kept, kept, kept.bytes);
        if let Some(live) = self.live {
            live.note_progress(state.accepted);
        }
        state.refusal = Some(Loss::WriteFailed);
        state.steps.clear();
        state.blocks.release_before(u64::MAX);
    }
}
