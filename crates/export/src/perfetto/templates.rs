//! Caches how the last event of each site was encoded. A program repeats itself, so most arguments
//! of the next event there are the same bytes.
//!
//! Without it, a trace of HIP launches takes a fifth more instructions to export.

use super::wire::Wire;
use rocprof_record::Record;
use rocprof_record::layout::MAX_STORED_ARGS;

const TEMPLATES: usize = 512;
const PIECE_BYTES: usize = 48;

/// The encoded annotations of one word of a record's arguments.
#[derive(Clone, Copy)]
struct Piece {
    word: u64,
    length: usize,
    bytes: [u8; PIECE_BYTES],
}

#[derive(Clone, Copy)]
pub(super) struct Template {
    /// The record's header and first argument. No header is zero.
    site: [u64; 2],
    /// The interned name.
    pub(super) name: u64,
    /// A bit for each piece that belongs to this site, and not to one that had the slot before.
    known: u32,
    /// One for each argument, and one for what is derived from them.
    pieces: [Piece; MAX_STORED_ARGS + 1],
}

pub(super) struct Templates(Vec<Template>);

impl Default for Templates {
    fn default() -> Self {
        let pieces = [Piece { word: 0, length: 0, bytes: [0; _] }; _];
        Self(vec![Template { site: [0; 2], name: 0, known: 0, pieces }; TEMPLATES])
    }
}

impl Templates {
    /// Empties the cache for the next process, which has its own interned strings.
    pub(super) fn clear(&mut self) {
        for template in self.0.iter_mut() {
            template.site = [0; 2];
        }
    }

    #[inline(always)]
    pub(super) fn of(&mut self, record: &Record, name: impl FnOnce() -> u64) -> &mut Template {
        let site = [record.header().0, record.arg(0)];
        let hash = (site[0] ^ site[1]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let template = &mut self.0[(hash >> (u64::BITS - TEMPLATES.ilog2())) as usize];
        if template.site != site {
            (template.site, template.name, template.known) = (site, name(), 0);
        }
        template
    }
}

impl Template {
    /// The extra room that a packet needs, since a piece is copied whole and then cut to its
    /// length.
    pub(super) const SPARE_BYTES: usize = PIECE_BYTES;

    /// Appends the piece for an argument. On a miss, `encode` fills the room that it is given and
    /// returns the length.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        wire: &mut Wire,
        index: usize,
        word: u64,
        encode: impl FnOnce(&mut [u8]) -> usize,
    ) {
        let (room, mut piece) = (wire.rest(), self.pieces.get_mut(index));
        if let Some(piece) = piece.take_if(|it| it.word == word && self.known >> index & 1 != 0) {
            room[..PIECE_BYTES].copy_from_slice(&piece.bytes);
            return wire.advance(piece.length);
        }
        let length = encode(room);
        if let Some(piece) = piece.filter(|_| length <= PIECE_BYTES) {
            piece.bytes.copy_from_slice(&room[..PIECE_BYTES]);
            (piece.word, piece.length) = (word, length);
            self.known |= 1 << index;
        }
        wire.advance(length);
    }
}
