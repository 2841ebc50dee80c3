//! Packs a ring's events. This loop sets the drain's speed.

use super::{IN_LINE, NEW_SITE, Previous, SITES, site_tag};
use crate::{Durations, Tally};
use rocprof_record::layout::{ANCESTOR, ARGS, END, ID, MAX_STORED_ARGS, ORIGIN, START};
use rocprof_record::{ContextSet, Header, Record};
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ops::Range;

/// No word of a record takes more than this when it is packed.
const MAX_BYTES_PER_WORD: usize = 11;
const PREFETCH_WORDS: usize = 256;

/// Holds what the encoder has collected from one chunk, so that its caller needs no second pass.
#[derive(Default)]
pub struct ChunkTotals {
    /// The records that are not events.
    pub definitions: Vec<u64>,
    /// The totals of the events. A site may come more than once.
    pub tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Site {
    /// The header of the site's records, or zero if the site is unused. A record with this header
    /// needs no further checks.
    header: u64,
    ancestor: u64,
    arg_count: usize,
    durations: Durations,
    args: [u64; MAX_STORED_ARGS],
}

impl Site {
    fn take_tally(&mut self) -> Tally {
        let header = Header(std::mem::take(&mut self.header));
        Tally {
            op: header.op(),
            variant: header.variant(),
            site: self.args[0],
            durations: self.durations,
        }
    }
}

pub(crate) struct Encoder {
    context: ContextSet,
    sites: Box<[Site; SITES]>,
    used: Vec<usize>,
    /// What the last call of [`Encoder::encode`] has collected.
    pub(crate) totals: ChunkTotals,
}

/// Writes bytes to memory that the caller has reserved.
#[derive(Clone, Copy)]
struct Cursor(*mut u8);

impl Cursor {
    #[inline(always)]
    unsafe fn bytes<const N: usize>(&mut self, bytes: [u8; N]) {
        // SAFETY: the caller has made room.
        unsafe {
            self.0.cast::<[u8; N]>().write(bytes);
            self.0 = self.0.add(N);
        }
    }

    #[inline(always)]
    unsafe fn number(&mut self, mut value: u64) {
        // SAFETY: the caller has made room.
        unsafe {
            while value >= 0x80 {
                self.bytes([value as u8 | 0x80]);
                value >>= 7;
            }
            self.bytes([value as u8]);
        }
    }

    /// Writes a time difference. It takes two bytes even where one would do, since times vary
    /// unpredictably around that boundary.
    #[inline(always)]
    unsafe fn time(&mut self, value: u64) {
        // SAFETY: the caller has made room.
        unsafe {
            if value < 1 << 14 {
                // Adding the high seven bits again moves them up by one.
                self.bytes(((value + (value & 0x3f80) + 0x80) as u16).to_le_bytes());
            } else {
                std::hint::cold_path();
                self.number(value);
            }
        }
    }
}

/// Returns the zigzag-encoded difference of `value` from `known`, and updates `known`.
#[inline(always)]
fn change(known: &mut u64, value: u64) -> u64 {
    let difference = value.wrapping_sub(std::mem::replace(known, value)) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

#[inline(always)]
fn site_index(header: u64, first_arg: u64) -> usize {
    ((header ^ first_arg).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SITES.ilog2())) as usize
}

/// Holds all that changes from event to event, which is little enough to stay in registers.
#[derive(Clone, Copy)]
struct Packer {
    cursor: Cursor,
    previous: Previous,
}

impl Packer {
    /// Packs events up to the first whose site is not known, and returns the words from there on.
    /// It calls no other function.
    #[inline(never)]
    unsafe fn pack_known<'a>(&mut self, sites: &mut [Site; SITES], words: &'a [u64]) -> &'a [u64] {
        let (mut packer, Range { start: mut record, end }) = (*self, words.as_ptr_range());
        // SAFETY: a record is read only once it is known to lie within the words.
        unsafe {
            while record < end {
                let (header, length) = (*record, Header(*record).words());
                let next = record.wrapping_add(length);
                if next > end || length == 0 {
                    break;
                }
                let first = if length > ARGS { *record.add(ARGS) } else { 0 };
                let index = site_index(header, first);
                let site = &mut sites[index];
                if site.header != header || site.args[0] != first {
                    break;
                }
                _mm_prefetch::<_MM_HINT_T0>(record.wrapping_add(PREFETCH_WORDS).cast());
                packer.pack(record, site, index, false);
                record = next;
            }
            *self = packer;
            std::slice::from_raw_parts(record, end.offset_from_unsigned(record))
        }
    }

    /// # Safety
    /// The record has the site's header, and the cursor has room.
    #[inline(always)]
    unsafe fn pack(&mut self, record: *const u64, site: &mut Site, index: usize, is_new: bool) {
        let Self { cursor, previous } = self;
        // SAFETY: the caller's promise, and a site has room for its arguments.
        unsafe {
            let [origin, id, ancestor] = [ORIGIN, ID, ANCESTOR].map(|word| *record.add(word));
            let tid = u64::from(origin as u32);
            let follows = id == previous.id.wrapping_add(1) && tid == previous.tid;
            if !is_new && follows && ancestor == site.ancestor {
                cursor.bytes((index as u16 | IN_LINE).to_le_bytes());
                previous.id = id;
            } else {
                cursor.bytes((index as u16 | if is_new { NEW_SITE } else { 0 }).to_le_bytes());
                if is_new {
                    cursor.number(site_tag(Header(site.header), site.arg_count));
                    cursor.number(site.args[0]);
                }
                cursor.number(change(&mut previous.tid, tid));
                cursor.number(change(&mut previous.id, id));
                cursor.number(change(&mut site.ancestor, ancestor));
            }
            let [start, end] = [START, END].map(|word| *record.add(word));
            cursor.time(change(&mut previous.end, end));
            cursor.time(end.wrapping_sub(start));
            site.durations.add(start, end);
            // Only a new site can have more arguments than it has room for.
            let kept = if is_new { site.arg_count.min(MAX_STORED_ARGS) } else { site.arg_count };
            for index in 1..kept {
                match (site.args.get_unchecked_mut(index), *record.add(ARGS + index)) {
                    // Most arguments repeat.
                    (known, arg) if *known == arg => cursor.bytes([0]),
                    (known, arg) => cursor.number(change(known, arg)),
                }
            }
        }
    }
}

impl Encoder {
    /// Returns an encoder that keeps the events of `context`.
    pub(crate) fn new(context: ContextSet) -> Self {
        let sites = vec![Site::default(); SITES].try_into().unwrap_or_else(|_| unreachable!());
        Self { context, sites, used: Vec::with_capacity(SITES), totals: ChunkTotals::default() }
    }

    /// Appends the packed events among `words`, and returns their number.
    pub(crate) fn encode(&mut self, words: &[u64], output: &mut Vec<u8>) -> u32 {
        self.totals.definitions.clear();
        self.totals.tallies.clear();
        output.reserve(words.len() * MAX_BYTES_PER_WORD);
        // SAFETY: there is room for the worst case of every word, and those up to the cursor get written.
        unsafe {
            let end = self.pack(words, Cursor(output.spare_capacity_mut().as_mut_ptr().cast()));
            output.set_len(end.0.addr() - output.as_ptr().addr());
        }
        let tallies = &mut self.totals.tallies;
        tallies.extend(self.used.drain(..).map(|index| self.sites[index].take_tally()));
        tallies.iter().map(|tally| tally.durations.count + tally.durations.unfinished).sum::<u64>()
            as u32
    }

    unsafe fn pack(&mut self, mut words: &[u64], cursor: Cursor) -> Cursor {
        let mut packer = Packer { cursor, previous: Previous::default() };
        loop {
            // SAFETY: the caller has made room.
            words = unsafe { packer.pack_known(&mut self.sites, words) };
            let Some((record, rest)) = Record::split_first(words) else { return packer.cursor };
            let index = site_index(record.header().0, record.arg(0));
            if self.admit(record, index) {
                // SAFETY: as above, and the site is the record's now.
                unsafe { packer.pack(words.as_ptr(), &mut self.sites[index], index, true) };
                if record.args().len() > MAX_STORED_ARGS {
                    // SAFETY: as above.
                    unsafe { self.finish_wide(&mut packer.cursor, &record, index) };
                }
            }
            words = rest;
        }
    }

    /// Writes the arguments that a site has no room for, and frees the site, which cannot serve
    /// another record. Only the live file of a later release has such records.
    ///
    /// # Safety
    /// The cursor has room.
    #[cold]
    unsafe fn finish_wide(&mut self, cursor: &mut Cursor, record: &Record, index: usize) {
        for &arg in &record.args()[MAX_STORED_ARGS..] {
            // SAFETY: the caller's promise.
            unsafe { cursor.number(change(&mut 0, arg)) };
        }
        self.totals.tallies.push(self.sites[index].take_tally());
        self.used.retain(|&used| used != index);
    }

    /// Assigns the site at `index` to the record. Returns false if the record is not an event of
    /// our context.
    fn admit(&mut self, record: Record, index: usize) -> bool {
        if !record.op().is_event() {
            record.append_to(&mut self.totals.definitions);
            return false;
        }
        if !record.header().contexts().intersects(self.context) {
            return false;
        }
        let site = &mut self.sites[index];
        if site.header == 0 {
            self.used.push(index);
        } else {
            self.totals.tallies.push(site.take_tally());
        }
        *site =
            Site { header: record.header().0, arg_count: record.args().len(), ..Site::default() };
        site.args[0] = record.arg(0);
        true
    }
}
