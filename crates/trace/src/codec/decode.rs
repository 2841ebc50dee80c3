//! Unpacks a chunk's events, a batch at a time.

use super::{IN_LINE, NEW_SITE, Previous, SITES};
use rocprof_record::layout::{ARGS, MAX_STORED_ARGS};
use rocprof_record::{ContextSet, Header, Op};

/// A batch stays in the first cache until it has been read.
const BATCH_WORDS: usize = 1 << 10;
const MAX_RECORD_WORDS: usize = ARGS + MAX_STORED_ARGS;
/// No event is longer than a byte can count, and a number is read as eight bytes and two.
const WINDOW_BYTES: usize = (1 << u8::BITS) + 10;

#[derive(Clone, Copy, Default)]
struct Site {
    header: u64,
    ancestor: u64,
    args: [u64; MAX_STORED_ARGS],
}

pub(crate) struct Decoder {
    sites: Box<[Site; SITES]>,
    /// The events, and a window's length of zeros.
    bytes: Vec<u8>,
    position: usize,
    previous: Previous,
    batch: Box<[u64; BATCH_WORDS + MAX_RECORD_WORDS]>,
    /// Of all the chunks so far.
    pub(crate) events: u64,
}

impl Default for Decoder {
    fn default() -> Self {
        let (bytes, position, previous, events) = Default::default();
        let (sites, batch) = (Box::new([Site::default(); _]), Box::new([0; _]));
        Self { sites, bytes, position, previous, batch, events }
    }
}

/// One event's bytes. Its types leave no bounds to check.
struct Input<'a> {
    window: &'a [u8; WINDOW_BYTES],
    position: u8,
}

impl Input<'_> {
    #[inline(always)]
    fn peek<const N: usize>(&self) -> [u8; N] {
        *self.window[self.position.into()..].first_chunk().expect("the window has room")
    }

    #[inline(always)]
    fn take<T>(&mut self, bytes: u8, value: T) -> T {
        self.position = self.position.wrapping_add(bytes);
        value
    }

    #[inline(always)]
    fn number(&mut self) -> u64 {
        let [first, second] = self.peek().map(u64::from);
        if first < 0x80 {
            return self.take(1, first);
        }
        if second < 0x80 {
            return self.take(2, first & 0x7f | second << 7);
        }
        let [low @ .., ninth, tenth] = self.peek::<10>();
        let word = u64::from_le_bytes(low);
        let lasts = !word & 0x8080_8080_8080_8080;
        let bytes = word & (lasts ^ lasts.wrapping_sub(1));
        let quarters = bytes & 0x007f_007f_007f_007f | (bytes & 0x7f00_7f00_7f00_7f00) >> 1;
        let halves = quarters & 0x3fff_0000_3fff | (quarters & 0x3fff_0000_3fff_0000) >> 2;
        let value = halves & 0x0fff_ffff | halves >> 32 << 28;
        match (lasts, u64::from(ninth)) {
            (1.., _) => self.take(lasts.trailing_zeros() as u8 / 8 + 1, value),
            (0, ninth @ ..0x80) => self.take(9, value | ninth << 56),
            (0, ninth) => self.take(10, value | (ninth & 0x7f) << 56 | u64::from(tenth) << 63),
        }
    }

    /// Applies it to `known`, and returns the result.
    #[inline(always)]
    fn change(&mut self, known: &mut u64) -> u64 {
        let folded = self.number();
        *known = known.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        *known
    }

    /// Returns the record's length in words, which is zero if its site has never been set.
    #[inline(always)]
    fn event(
        &mut self,
        sites: &mut [Site; SITES],
        previous: &mut Previous,
        record: &mut [u64; MAX_RECORD_WORDS],
    ) -> usize {
        let lead = self.take(2, u16::from_le_bytes(self.peek()));
        let site = &mut sites[usize::from(lead) % SITES];
        if lead & NEW_SITE != 0 {
            let tag = self.number();
            let op = Op(((tag >> 12) % Header::MAX_OPS as u64) as u16);
            let header =
                Header::new(op, ContextSet::ALL, tag as usize % 16).with_variant((tag >> 4) as u8);
            *site = Site { header: header.0, ..Site::default() };
            site.args[0] = self.number();
        }
        if lead & IN_LINE != 0 {
            previous.id = previous.id.wrapping_add(1);
        } else {
            self.change(&mut previous.tid);
            self.change(&mut previous.id);
            self.change(&mut site.ancestor);
        }
        let end = self.change(&mut previous.end);
        let start = end.wrapping_sub(self.number());
        let head =
            [site.header, previous.tid, previous.id, site.ancestor, start, end, site.args[0]];
        record[..=ARGS].copy_from_slice(&head);
        let words = Header(site.header).words().min(MAX_RECORD_WORDS);
        // An iterator chain here takes more instructions.
        #[allow(clippy::needless_range_loop)]
        for index in ARGS + 1..words {
            record[index] = self.change(&mut site.args[index - ARGS]);
        }
        words
    }
}

impl Decoder {
    pub(crate) fn begin_chunk(&mut self, events: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(events);
        self.bytes.extend([0; WINDOW_BYTES]);
        (self.position, self.previous) = Default::default();
    }

    /// False once the bytes have ended or stopped making sense.
    pub(crate) fn has_more(&self) -> bool {
        self.position + WINDOW_BYTES < self.bytes.len()
    }

    /// The chunk's next events, as plain records.
    pub(crate) fn next_batch(&mut self) -> &[u64] {
        let mut rest = self.bytes.get(self.position..).unwrap_or_default();
        let (mut previous, mut filled, mut events) = (self.previous, 0, 0);
        while filled < BATCH_WORDS
            && rest.len() > WINDOW_BYTES
            && let Some(window) = rest.first_chunk()
            && let Some(record) = self.batch[filled..].first_chunk_mut()
        {
            let mut input = Input { window, position: 0 };
            let words = input.event(&mut self.sites, &mut previous, record);
            rest = &rest[input.position.into()..];
            if words == 0 || rest.len() < WINDOW_BYTES {
                rest = &[];
                break;
            }
            (filled, events) = (filled + words, events + 1);
        }
        (self.position, self.previous) = (self.bytes.len() - rest.len(), previous);
        self.events += events;
        &self.batch[..filled]
    }
}
