//! Packs the events of one chunk.
//!
//! A program repeats itself, so an event is stored as its difference from the last one of the
//! same *site*: the same operation, variant and first argument. Each chunk starts afresh.

mod decode;
mod encode;

pub(crate) use decode::Decoder;
pub use encode::ChunkTotals;
pub(crate) use encode::Encoder;

use rocprof_record::layout::ARGS;
use rocprof_record::{ContextSet, Header, Op};

const SITES: usize = 512;

// An event begins with 16 bits: its site's index, and these.
/// This bit says that the site's tag and first argument follow, and that all else about it starts
/// from zero.
const NEW_SITE: u16 = 1 << 15;
/// This bit says that the thread is the last event's, the ID is the next, and the ancestor is the
/// site's.
const IN_LINE: u16 = 1 << 14;

/// Returns the number that introduces a new site. From the low bits up, it has the low bits of the
/// argument count (4), the variant (8), the operation (11), and the rest of the argument count.
#[inline(always)]
fn site_tag(header: Header, args: usize) -> u64 {
    let (op, variant, args) = (u64::from(header.op().0), u64::from(header.variant()), args as u64);
    args & 0xf | variant << 4 | op << 12 | args >> 4 << 23
}

/// Returns the header of the records of a site with that tag.
#[inline(always)]
fn header_of_tag(tag: u64) -> Header {
    let op = Op(((tag >> 12) % Header::MAX_OPS as u64) as u16);
    let args = (tag & 0xf | tag >> 23 << 4).min((Header::MAX_WORDS - ARGS) as u64);
    Header::new(op, ContextSet::ALL, args as usize).with_variant((tag >> 4) as u8)
}

/// Holds what the last event had, whatever its site.
#[derive(Clone, Copy, Default)]
struct Previous {
    tid: u64,
    id: u64,
    end: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::layout::MAX_STORED_ARGS;

    /// Returns records with values of every length, sites that collide, and runs that repeat. Some
    /// are wider than any that this release makes.
    fn varied_records() -> Vec<u64> {
        let mut state = 1u64;
        let mut random = move || {
            state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
            state >> (state % 64)
        };
        let mut words = Vec::new();
        for index in 0..10_000 {
            let args = match index % 100 {
                0 if index == 5000 => Header::MAX_WORDS - ARGS,
                0..10 => random() as usize % 70,
                _ => random() as usize % (MAX_STORED_ARGS + 1),
            };
            let op = Op(Op::FIRST_EVENT.0 + random() as u16 % 9);
            let header = Header::new(op, ContextSet::ALL, args).with_variant(random() as u8);
            let mut record = vec![header.0, (random() as u32).into()];
            record.extend((2..ARGS + args).map(|_| random()));
            words.extend(&record);
            record[2] = record[2].wrapping_add(1);
            words.extend(record);
        }
        words
    }

    fn encoded(words: &[u64]) -> Vec<u8> {
        let mut bytes = Vec::new();
        assert_eq!(Encoder::new(ContextSet::ALL).encode(words, &mut bytes), 20_000);
        bytes
    }

    fn decoded(bytes: &[u8]) -> Vec<u64> {
        let (mut words, mut decoder) = (Vec::new(), Decoder::default());
        decoder.begin_chunk(bytes);
        while decoder.has_more() {
            words.extend(decoder.next_batch());
        }
        words
    }

    #[test]
    fn any_events_read_back_as_they_were() {
        let words = varied_records();
        assert!(decoded(&encoded(&words)) == words);
    }

    #[test]
    fn bytes_that_are_cut_short_give_a_prefix() {
        let words = varied_records();
        let bytes = encoded(&words);
        for length in 0..3000 {
            assert!(words.starts_with(&decoded(&bytes[..length])));
        }
    }

    #[test]
    fn only_our_events_are_stored_and_without_their_tags() {
        let mark = |contexts| Header::new(Op::MARK, ContextSet(contexts), 1);
        let (ours, others) = (mark(0b11).with_client_data().0, mark(0b10).0);
        let words =
            [[ours, 1, 2, 3, 4, 5, 6, 70, 71, 72, 73].as_slice(), &[others, 1, 3, 3, 4, 5, 6]]
                .concat()
                .repeat(2);
        let mut bytes = Vec::new();
        assert_eq!(Encoder::new(ContextSet(1)).encode(&words, &mut bytes), 2);
        assert_eq!(decoded(&bytes), [mark(u32::MAX).0, 1, 2, 3, 4, 5, 6].repeat(2));
    }
}
