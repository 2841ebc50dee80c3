//! Packs a ring's events. This loop sets the drain's speed.

use super::{IN_LINE, NEW_SITE, Previous, SITES};
use crate::{Durations, Tally};
use rocprof_record::layout::{ARGS, MAX_STORED_ARGS};
use rocprof_record::{ContextSet, Header, Record};
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// No word of a record takes more.
const MAX_BYTES_PER_WORD: usize = 11;
const PREFETCH_WORDS: usize = 256;

/// What the encoder learns on its way, so that nobody needs a second pass.
#[derive(Default)]
pub struct Gleanings {
    /// The records that are not events.
    pub definitions: Vec<u64>,
    /// A site may come more than once.
    pub tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Site {
    /// Zero while unused. A record with this header needs no further checks.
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
    /// Of the last call.
    pub(crate) gleanings: Gleanings,
}

/// Writes where the caller has made room.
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

    /// Two bytes even where one would do: times hover around that boundary, unpredictably.
    #[inline(always)]
    unsafe fn time(&mut self, value: u64) {
        // SAFETY: the caller has made room.
        unsafe {
            if value < 1 << 14 {
                self.bytes(
                    ((value | 0x80) as u16 & 0xff | ((value >> 7) as u16) << 8).to_le_bytes(),
                );
            } else {
                self.number(value);
            }
        }
    }
}

/// How `value` differs from `known`, small whichever way. Updates `known`.
#[inline(always)]
fn change(known: &mut u64, value: u64) -> u64 {
    let difference = value.wrapping_sub(std::mem::replace(known, value)) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

impl Encoder {
    /// It stores the events of `context`.
    pub(crate) fn new(context: ContextSet) -> Self {
        let sites = vec![Site::default(); SITES].try_into().unwrap_or_else(|_| unreachable!());
        Self { context, sites, used: Vec::with_capacity(SITES), gleanings: Gleanings::default() }
    }

    /// Appends the events among `words`. Returns how many.
    pub(crate) fn encode(&mut self, words: &[u64], output: &mut Vec<u8>) -> u32 {
        self.gleanings.definitions.clear();
        self.gleanings.tallies.clear();
        output.reserve(words.len() * MAX_BYTES_PER_WORD);
        // SAFETY: there is room for the worst case of every word, and those up to the cursor get written.
        unsafe {
            let end = self.pack(words, Cursor(output.spare_capacity_mut().as_mut_ptr().cast()));
            output.set_len(end.0.addr() - output.as_ptr().addr());
        }
        let tallies = &mut self.gleanings.tallies;
        tallies.extend(self.used.drain(..).map(|index| self.sites[index].take_tally()));
        tallies.iter().map(|tally| tally.durations.count + tally.durations.unfinished).sum::<u64>()
            as u32
    }

    #[inline(never)]
    unsafe fn pack(&mut self, mut words: &[u64], mut cursor: Cursor) -> Cursor {
        let mut previous = Previous::default();
        while let Some(&[header, origin, id, ancestor, start, end]) = words.first_chunk()
            && let Some((record, rest)) = words.split_at_checked(Header(header).words())
            && record.len() >= ARGS
        {
            words = rest;
            // SAFETY: a prefetch changes nothing, and never faults.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(rest.as_ptr().wrapping_add(PREFETCH_WORDS).cast())
            };
            let first = record.get(ARGS).copied().unwrap_or(0);
            let index = ((header ^ first).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                >> (64 - SITES.ilog2())) as usize;
            let is_known = self.sites[index].header == header && self.sites[index].args[0] == first;
            if !is_known && !self.admit(record, index) {
                continue;
            }
            let site = &mut self.sites[index];
            let tid = u64::from(origin as u32);
            let is_in_line = tid == previous.tid
                && id == previous.id.wrapping_add(1)
                && ancestor == site.ancestor;
            // SAFETY: the caller has made room.
            unsafe {
                if is_known && is_in_line {
                    cursor.bytes((index as u16 | IN_LINE).to_le_bytes());
                    previous.id = id;
                } else {
                    cursor
                        .bytes((index as u16 | if is_known { 0 } else { NEW_SITE }).to_le_bytes());
                    if !is_known {
                        let header = Header(header);
                        cursor.number(
                            u64::from(header.op().0) << 12
                                | u64::from(header.variant()) << 4
                                | site.arg_count as u64,
                        );
                        cursor.number(site.args[0]);
                    }
                    cursor.number(change(&mut previous.tid, tid));
                    cursor.number(change(&mut previous.id, id));
                    cursor.number(change(&mut site.ancestor, ancestor));
                }
                cursor.time(change(&mut previous.end, end));
                cursor.time(end.wrapping_sub(start));
                let args = &record[ARGS..][..site.arg_count];
                // An iterator chain here takes twice the instructions.
                #[allow(clippy::needless_range_loop)]
                for index in 1..args.len().min(MAX_STORED_ARGS) {
                    cursor.number(change(&mut site.args[index], args[index]));
                }
            }
            site.durations.add(start, end);
        }
        cursor
    }

    /// Gives the record that site, if it is an event of ours.
    #[cold]
    #[inline(never)]
    fn admit(&mut self, words: &[u64], index: usize) -> bool {
        let Some((record, _)) = Record::split_first(words) else { return false };
        if !record.op().is_event() {
            record.append_to(&mut self.gleanings.definitions);
            return false;
        }
        if !record.header().contexts().intersects(self.context)
            || record.args().len() > MAX_STORED_ARGS
        {
            return false;
        }
        let site = &mut self.sites[index];
        if site.header == 0 {
            self.used.push(index);
        } else {
            self.gleanings.tallies.push(site.take_tally());
        }
        *site =
            Site { header: record.header().0, arg_count: record.args().len(), ..Site::default() };
        site.args[0] = record.arg(0);
        true
    }
}
