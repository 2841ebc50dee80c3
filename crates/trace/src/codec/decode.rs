//! Unpacks a chunk's events.

use super::{IN_LINE, NEW_SITE, Previous, SITES};
use rocprof_record::layout::{ARGS, MAX_STORED_ARGS};
use rocprof_record::{ContextSet, Header, Op, Record};

#[derive(Clone, Copy, Default)]
struct Site {
    header: u64,
    ancestor: u64,
    args: [u64; MAX_STORED_ARGS],
}

pub(crate) struct Decoder {
    sites: Vec<Site>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { sites: vec![Site::default(); SITES] }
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
        let first = self.byte()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let (mut value, mut shift) = (u64::from(first & 0x7f), 7);
        while shift < u64::BITS {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    #[inline(always)]
    fn change(&mut self, known: &mut u64) -> Option<()> {
        let folded = self.number()?;
        *known = known.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        Some(())
    }
}

impl Decoder {
    /// Calls `visit` for each event, until the bytes end or stop making sense.
    #[inline]
    pub(crate) fn decode<E>(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut input, mut previous) = (Input(bytes), Previous::default());
        while let Some((fixed, args)) = self.next(&mut input, &mut previous) {
            visit(Record::from_parts(&fixed, args))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn next(
        &mut self,
        input: &mut Input,
        previous: &mut Previous,
    ) -> Option<([u64; ARGS], &[u64])> {
        let lead = u16::from_le_bytes([input.byte()?, input.byte()?]);
        let site = &mut self.sites[usize::from(lead) % SITES];
        if lead & NEW_SITE != 0 {
            let tag = input.number()?;
            let op = Op(((tag >> 12) % Header::MAX_OPS as u64) as u16);
            let header =
                Header::new(op, ContextSet::ALL, tag as usize % 16).with_variant((tag >> 4) as u8);
            *site = Site { header: header.0, ..Site::default() };
            site.args[0] = input.number()?;
        }
        if lead & IN_LINE != 0 {
            previous.id = previous.id.wrapping_add(1);
        } else {
            input.change(&mut previous.tid)?;
            input.change(&mut previous.id)?;
            input.change(&mut site.ancestor)?;
        }
        input.change(&mut previous.end)?;
        let start = previous.end.wrapping_sub(input.number()?);
        let args = site.args.get_mut(..Header(site.header).words().checked_sub(ARGS)?)?;
        for known in args.iter_mut().skip(1) {
            input.change(known)?;
        }
        Some(([site.header, previous.tid, previous.id, site.ancestor, start, previous.end], args))
    }
}
