//! Packs the records of a busy thread on that thread, for the recorder to store.

use crate::TRACER;
use rocprof_core::{Packed, Packer, RingId};
use rocprof_trace::{Chunk, ChunkEncoder, ChunkTotals};

type OwnedChunk = (Chunk<'static>, ChunkTotals);

struct ChunkPacker(ChunkEncoder);

pub(crate) fn new() -> Box<dyn Packer> {
    let tracer = TRACER.get().expect("only the tracer's store has a packer");
    Box::new(ChunkPacker(ChunkEncoder::new(tracer.context.as_set())))
}

/// Returns the chunk in what one of these packers has made.
pub(crate) fn chunk_in(packed: &Packed) -> &OwnedChunk {
    packed.downcast_ref().expect("a store gets only what its own packers have made")
}

impl Packer for ChunkPacker {
    fn pack(&mut self, ring: RingId, words: &[u64], end: u64, spare: Option<Packed>) -> Packed {
        let mut chunk: Box<OwnedChunk> =
            spare.and_then(|it| it.downcast().ok()).unwrap_or_default();
        self.0.encode_into(ring.0, words, end, &mut chunk);
        chunk
    }
}
