//! Packs the records of a busy thread on that thread, for the recorder to store.

use crate::TRACER;
use rocprof_core::{Packed, Packer, RingId};
use rocprof_trace::{Chunk, ChunkEncoder, ChunkTotals, began_before, retain_records};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

type OwnedChunk = (Chunk<'static>, ChunkTotals);

/// The ticks before which an event is not of the present capture, or zero.
static SINCE: AtomicU64 = AtomicU64::new(0);

/// Holds an encoder, and room for the records that are kept.
struct ChunkPacker(ChunkEncoder, Vec<u64>);

/// Makes all packers leave out the events that began before those ticks.
pub(crate) fn keep_only_since(ticks: u64) {
    SINCE.store(ticks, SeqCst);
}

pub(crate) fn new() -> Box<dyn Packer> {
    let tracer = TRACER.get().expect("only the tracer's store has a packer");
    Box::new(ChunkPacker(ChunkEncoder::new(tracer.context.as_set()), Vec::new()))
}

/// Returns the chunk in what one of these packers has made.
pub(crate) fn chunk_in(packed: &Packed) -> &OwnedChunk {
    packed.downcast_ref().expect("a store gets only what its own packers have made")
}

impl Packer for ChunkPacker {
    fn pack(&mut self, ring: RingId, words: &[u64], end: u64, spare: Option<Packed>) -> Packed {
        let mut chunk: Box<OwnedChunk> =
            spare.and_then(|it| it.downcast().ok()).unwrap_or_default();
        let words = match SINCE.load(SeqCst) {
            0 => words,
            since => retain_records(words, &mut self.1, |record| !began_before(record, since)),
        };
        self.0.encode_into(ring.0, words, end, &mut chunk);
        chunk
    }
}
