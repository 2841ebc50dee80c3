//! Unpacks a chunk's events, a batch at a time.

use super::{IN_LINE, NEW_SITE, Previous, SITES, header_of_tag};
use rocprof_record::Header;
use rocprof_record::layout::ARGS;

/// A batch of this size stays in the first-level cache until it has been read.
const BATCH_WORDS: usize = 1 << 10;
/// The fast path reads this many arguments. With them, an event has at most 212 bytes.
const FAST_ARGS: usize = 15;
const FAST_WORDS: usize = ARGS + FAST_ARGS;
/// The fast path counts an event's bytes in a `u8`, and reads a number as eight bytes and two.
const WINDOW_BYTES: usize = (1 << u8::BITS) + 10;

/// Holds what the last event of one site had.
#[derive(Clone, Default)]
struct Site {
    header: u64,
    ancestor: u64,
    args: [u64; FAST_ARGS],
    /// The arguments after those, of a record that a later release has made wider.
    further_args: Vec<u64>,
}

pub(crate) struct Decoder {
    sites: Box<[Site; SITES]>,
    /// The packed events, followed by [`WINDOW_BYTES`] of zeros.
    bytes: Vec<u8>,
    position: usize,
    previous: Previous,
    batch: Box<[u64; BATCH_WORDS + Header::MAX_WORDS]>,
    /// The number of events that have been read, in all chunks so far.
    pub(crate) events: u64,
}

impl Default for Decoder {
    fn default() -> Self {
        let (bytes, position, previous, events) = Default::default();
        let sites = vec![Site::default(); SITES].try_into().unwrap_or_else(|_| unreachable!());
        let batch = Box::new([0; _]);
        Self { sites, bytes, position, previous, batch, events }
    }
}

/// Reads the bytes of one event. A `u8` cannot index beyond the window, so there are no bounds
/// checks.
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

    /// Reads a difference, adds it to `known`, and returns the result.
    #[inline(always)]
    fn change(&mut self, known: &mut u64) -> u64 {
        let folded = self.number();
        *known = known.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        *known
    }

    /// Reads an event up to its [`FAST_ARGS`]. Returns the whole record's length in words, which is
    /// zero if its site has never been set.
    #[inline(always)]
    fn event(
        &mut self,
        sites: &mut [Site; SITES],
        previous: &mut Previous,
        record: &mut [u64; FAST_WORDS],
    ) -> usize {
        let lead = self.take(2, u16::from_le_bytes(self.peek()));
        let site = &mut sites[site_index(lead)];
        if lead & NEW_SITE != 0 {
            (site.header, site.ancestor) = (header_of_tag(self.number()).0, 0);
            site.args = [0; _];
            site.further_args.clear();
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
        let words = Header(site.header).words();
        // An iterator chain here takes more instructions.
        #[allow(clippy::needless_range_loop)]
        for index in ARGS + 1..words.min(FAST_WORDS) {
            record[index] = self.change(&mut site.args[index - ARGS]);
        }
        words
    }
}

#[inline(always)]
fn site_index(lead: u16) -> usize {
    usize::from(lead) % SITES
}

/// Reads the arguments of a wide record that the fast path has left. Returns the bytes after them.
#[cold]
fn read_further_args<'a>(mut bytes: &'a [u8], site: &mut Site, args: &mut [u64]) -> &'a [u8] {
    site.further_args.resize(args.len(), 0);
    for (arg, known) in args.iter_mut().zip(&mut site.further_args) {
        let Some(window) = bytes.first_chunk() else { break };
        let mut input = Input { window, position: 0 };
        *arg = input.change(known);
        bytes = &bytes[input.position.into()..];
    }
    bytes
}

impl Decoder {
    pub(crate) fn begin_chunk(&mut self, events: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(events);
        self.bytes.extend([0; WINDOW_BYTES]);
        (self.position, self.previous) = Default::default();
    }

    /// Returns false once the chunk's bytes have ended, or have stopped making sense.
    pub(crate) fn has_more(&self) -> bool {
        self.position + WINDOW_BYTES < self.bytes.len()
    }

    /// Returns the chunk's next events, as plain records.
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
            if words > FAST_WORDS {
                let site = &mut self.sites[site_index(u16::from_le_bytes([window[0], window[1]]))];
                rest = read_further_args(rest, site, &mut self.batch[filled..][FAST_WORDS..words]);
            }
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
