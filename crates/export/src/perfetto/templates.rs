//! What the last event of a site was encoded as. A program repeats itself, so most of the next
//! one's arguments are the same bytes.

use super::wire::Wire;
use rocprof_record::Record;
use rocprof_record::layout::MAX_STORED_ARGS;

const TEMPLATES: usize = 512;
const PIECE_BYTES: usize = 48;

/// The annotations that one argument gave.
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
    /// A bit for each piece that is of this site.
    known: u16,
    pieces: [Piece; MAX_STORED_ARGS],
}

pub(super) struct Templates(Vec<Template>);

impl Default for Templates {
    fn default() -> Self {
        let pieces = [Piece { word: 0, length: 0, bytes: [0; _] }; _];
        Self(vec![Template { site: [0; 2], name: 0, known: 0, pieces }; TEMPLATES])
    }
}

impl Templates {
    /// Interned strings are a process's own.
    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(|template| template.site = [0; 2]);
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
    /// A piece is copied whole, and then cut.
    pub(super) const SPARE_BYTES: usize = PIECE_BYTES;

    /// Appends the piece for an argument. `encode` fills the room that it gets, and says how far.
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
