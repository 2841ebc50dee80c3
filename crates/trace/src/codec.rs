//! Packs the events of one chunk.
//!
//! A program repeats itself, so an event is stored as its difference from the last one of the
//! same *site*: the same operation, variant and first argument. Each chunk starts afresh.

use rocprof_record::layout::{ARGS, MAX_ARGS};
use rocprof_record::{ContextSet, Header, Op, Record};

const SITES: usize = 128;
const NEW_SITE: u8 = 0x80;
/// No word of a record takes more.
pub(crate) const MAX_BYTES_PER_WORD: usize = 11;

#[derive(Clone, Copy, Default)]
struct Site {
    /// The operation, the variant and the number of arguments. Zero for an unused site.
    tag: u64,
    ancestor: u64,
    args: [u64; MAX_ARGS],
}

/// What the encoder and the decoder both remember.
pub(crate) struct History {
    sites: Box<[Site; SITES]>,
}

#[derive(Default)]
struct Previous {
    tid: u64,
    id: u64,
    end: u64,
}

impl Default for History {
    fn default() -> Self {
        Self { sites: vec![Site::default(); SITES].try_into().unwrap_or_else(|_| unreachable!()) }
    }
}

/// Writes where the caller has made room.
struct Cursor(*mut u8);

impl Cursor {
    #[inline(always)]
    unsafe fn byte(&mut self, byte: u8) {
        // SAFETY: the caller has made room.
        unsafe {
            self.0.write(byte);
            self.0 = self.0.add(1);
        }
    }

    #[inline(always)]
    unsafe fn number(&mut self, mut value: u64) {
        // SAFETY: the caller has made room.
        unsafe {
            while value >= 0x80 {
                self.byte(value as u8 | 0x80);
                value >>= 7;
            }
            self.byte(value as u8);
        }
    }

    /// Stores how `value` differs from `known`, and updates that.
    #[inline(always)]
    unsafe fn change(&mut self, known: &mut u64, value: u64) {
        let difference = value.wrapping_sub(std::mem::replace(known, value)) as i64;
        // SAFETY: the caller has made room.
        unsafe { self.number(((difference << 1) ^ (difference >> 63)) as u64) }
    }
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    fn change(&mut self, known: &mut u64) -> Option<u64> {
        let folded = self.number()?;
        *known = known.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        Some(*known)
    }
}

impl History {
    fn reset(&mut self) {
        self.sites.iter_mut().for_each(|site| site.tag = 0);
    }

    /// Appends the events among `words` that `keep` accepts; it sees every record. Returns how many.
    #[inline]
    pub(crate) fn encode(
        &mut self,
        words: &[u64],
        output: &mut Vec<u8>,
        mut keep: impl FnMut(&Record) -> bool,
    ) -> u32 {
        self.reset();
        output.reserve(words.len() * MAX_BYTES_PER_WORD);
        let mut cursor = Cursor(output.spare_capacity_mut().as_mut_ptr().cast());
        let mut previous = Previous::default();
        let mut count = 0;
        for record in rocprof_record::Records(words) {
            let args = record.args();
            if !keep(&record) || args.len() > MAX_ARGS {
                continue;
            }
            let header = record.header();
            let tag = u64::from(header.op().0) << 12
                | u64::from(header.variant()) << 4
                | args.len() as u64;
            let first = record.arg(0);
            let index = ((tag ^ first).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57) as usize;
            let site = &mut self.sites[index];
            // SAFETY: there is room for the worst case of every word.
            unsafe {
                if site.tag == tag && site.args[0] == first {
                    cursor.byte(index as u8);
                } else {
                    *site = Site { tag, ..Site::default() };
                    site.args[0] = first;
                    cursor.byte(index as u8 | NEW_SITE);
                    cursor.number(tag);
                    cursor.number(first);
                }
                cursor.change(&mut previous.tid, record.tid().0.into());
                cursor.change(&mut previous.id, record.id().0);
                cursor.change(&mut site.ancestor, record.ancestor().0);
                cursor.change(&mut previous.end, record.end());
                cursor.number(record.end().wrapping_sub(record.start()));
                for (known, &arg) in site.args.iter_mut().zip(args).skip(1) {
                    cursor.change(known, arg);
                }
            }
            count += 1;
        }
        // SAFETY: the bytes up to the cursor have been written.
        unsafe { output.set_len(cursor.0.addr() - output.as_ptr().addr()) };
        count
    }

    /// Calls `visit` for each event, until the bytes end or stop making sense.
    #[inline]
    pub(crate) fn decode<E>(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        self.reset();
        let mut input = Input(bytes);
        let mut previous = Previous::default();
        while let Some((fixed, args)) = self.decode_one(&mut input, &mut previous) {
            visit(Record::from_parts(&fixed, args))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn decode_one(
        &mut self,
        input: &mut Input,
        previous: &mut Previous,
    ) -> Option<([u64; ARGS], &[u64])> {
        let index = input.byte()?;
        let site = &mut self.sites[usize::from(index & !NEW_SITE)];
        if index & NEW_SITE != 0 {
            *site = Site { tag: input.number()?, ..Site::default() };
            site.args[0] = input.number()?;
        }
        let tid = input.change(&mut previous.tid)?;
        let id = input.change(&mut previous.id)?;
        let ancestor = input.change(&mut site.ancestor)?;
        let end = input.change(&mut previous.end)?;
        let start = end.wrapping_sub(input.number()?);
        let args = site.args.get_mut(..site.tag as usize % 16)?;
        for known in args.iter_mut().skip(1) {
            input.change(known)?;
        }
        let op = Op(((site.tag >> 12) % Header::MAX_OPS as u64) as u16);
        let header =
            Header::new(op, ContextSet::ALL, args.len()).with_variant((site.tag >> 4) as u8);
        Some(([header.0, tid, id, ancestor, start, end], args))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Values of every length, and sites that collide.
    fn varied_records() -> Vec<u64> {
        let mut state = 1u64;
        let mut random = move || {
            state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
            state >> (state % 64)
        };
        let mut words = Vec::new();
        for _ in 0..20_000 {
            let args = random() as usize % (MAX_ARGS + 1);
            let op = Op(Op::FIRST_EVENT.0 + random() as u16 % 9);
            words.push(Header::new(op, ContextSet::ALL, args).with_variant(random() as u8).0);
            words.push((random() as u32).into());
            words.extend((2..ARGS + args).map(|_| random()));
        }
        words
    }

    fn decoded(bytes: &[u8]) -> Vec<u64> {
        let mut words = Vec::new();
        let append = |record: Record| {
            record.append_to(&mut words);
            Ok::<(), ()>(())
        };
        History::default().decode(bytes, append).unwrap();
        words
    }

    #[test]
    fn any_events_read_back_as_they_were() {
        let (words, mut bytes) = (varied_records(), Vec::new());
        assert_eq!(History::default().encode(&words, &mut bytes, |_| true), 20_000);
        assert!(decoded(&bytes) == words);
    }

    #[test]
    fn bytes_that_are_cut_short_give_a_prefix() {
        let (words, mut bytes) = (varied_records(), Vec::new());
        History::default().encode(&words, &mut bytes, |_| true);
        for length in 0..300 {
            assert!(words.starts_with(&decoded(&bytes[..length])));
        }
    }
}
