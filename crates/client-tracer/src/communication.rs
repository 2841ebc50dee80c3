//! Keeps track of the process's progress in its communicators, and says when to store it.
//!
//! With that state, `rocprof-rs status` explains a hang from the end of a long trace, and also when
//! the trace has only its last records or its totals.

use rocprof_record::{Definition, Kind, Op, Schema, TextId};
use rocprof_trace::{Chunk, ProgressTracker, Tally, Texts};

/// The state is stored after this many bytes of records, which is all that a reader must decode.
const STORED_AFTER_BYTES: u64 = 256 << 10;
/// A large state is stored less often, so that it takes at most one part in this many of the file.
const LEAST_RATIO: u64 = 32;

#[derive(Default)]
pub(crate) struct CommunicationLog {
    /// It is `None` until the process has a communicator, so that no other process pays for it.
    tracker: Option<(ProgressTracker, Schema)>,
    has_rccl: bool,
    /// The descriptions of functions that have not been added to the schema yet.
    described: Vec<TextId>,
    /// The bytes of records since the state was last stored, and the size that it had then.
    bytes_since: u64,
    stored_bytes: u64,
}

/// Returns the operations that matter here and that no definition describes.
fn built_in() -> Schema {
    let mut schema = Schema::current();
    schema.operations.retain(|it| matches!(it.op, Op::KERNEL | Op::RCCL_OPERATION));
    schema
}

impl CommunicationLog {
    pub(crate) fn define(&mut self, definition: Definition, texts: &Texts) {
        match definition {
            Definition::Described(operation) => self.described.push(operation.json),
            Definition::Communicator(it)
                if self.tracker.is_none() || it.is_rccl && !self.has_rccl =>
            {
                self.has_rccl |= it.is_rccl;
                self.tracker.get_or_insert_with(|| (ProgressTracker::default(), built_in()));
            }
            _ => return,
        }
        if let Some((tracker, schema)) = &mut self.tracker {
            for json in self.described.drain(..).filter_map(|json| texts.get(json)) {
                schema.add_json(json);
            }
            schema.operations.retain(|it| matches!(it.kind, Kind::Kernel | Kind::Mpi | Kind::Rccl));
            tracker.describe(schema, self.has_rccl);
        }
    }

    /// Forgets the state before the next capture, since the process has gone on unrecorded.
    pub(crate) fn restart(&mut self) {
        self.tracker.iter_mut().for_each(|(tracker, _)| tracker.progress = Default::default());
    }

    /// Takes the events of a chunk, whose totals are `tallies`.
    pub(crate) fn add(&mut self, chunk: &Chunk, tallies: &[Tally]) {
        let Some((tracker, _)) = &mut self.tracker else { return };
        if tallies.iter().any(|tally| tracker.tracks(tally.op)) {
            tracker.add_packed(chunk.packed_events());
        }
        self.bytes_since += chunk.bytes();
    }

    /// Returns the definitions of the state, if it is time to store them.
    pub(crate) fn take_due(&mut self) -> Option<Vec<u64>> {
        (self.bytes_since >= STORED_AFTER_BYTES.max(self.stored_bytes * LEAST_RATIO)).then(|| {
            let definitions = self.definitions();
            (self.bytes_since, self.stored_bytes) = (0, size_of_val(&definitions[..]) as u64);
            definitions
        })
    }

    /// Returns the definitions of the state, or nothing if the process has no communicator.
    pub(crate) fn definitions(&self) -> Vec<u64> {
        self.tracker.as_ref().map_or_else(Vec::new, |(tracker, _)| tracker.progress.definitions())
    }
}
