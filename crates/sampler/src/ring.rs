//! Reads the ring to which the kernel writes the records of one CPU.

use crate::clock;
use linux_perf_event_reader::{Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord};
use linux_perf_event_reader::{RecordParseInfo, RecordType};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const PAGE_BYTES: usize = 4096;
const HEADER_BYTES: usize = 8;
/// No record but a sample is longer than this. The longest has a path.
const MAX_SMALL_RECORD_BYTES: u64 = libc::PATH_MAX as u64 + 256;

pub(crate) struct Ring {
    pub(crate) event: File,
    /// A page with the positions, and then the records.
    memory: MmapRaw,
    format: RecordParseInfo,
    /// The end of the records that [`Ring::refresh`] has seen.
    head: u64,
    /// The start of the next record.
    tail: u64,
    /// The length of the longest record, which is a sample.
    sample_bytes: u64,
    /// Where other records than samples may be missing, and when the ring had room for them again.
    overflow: Option<(u64, u64)>,
    /// The number of lost records, by the ring's own records and by the event's counter.
    lost: [u64; 2],
    /// How many of those [`Ring::take_lost`] has returned.
    taken: u64,
}

impl Ring {
    /// Maps the ring of an event with those attributes. `bytes` is a power of two.
    pub(crate) fn map(event: File, bytes: usize, attributes: &PerfEventAttr) -> io::Result<Self> {
        let memory = MmapOptions::new().len(PAGE_BYTES + bytes).map_raw(&event)?;
        let format = RecordParseInfo::new(attributes, Endianness::LittleEndian);
        let sample_bytes = u64::from(attributes.sample_stack_user) + MAX_SMALL_RECORD_BYTES;
        let (head, tail, overflow, lost, taken) = Default::default();
        Ok(Self { event, memory, format, head, tail, sample_bytes, overflow, lost, taken })
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is an aligned word of the first page, which the kernel reads and writes whole.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }

    fn capacity(&self) -> usize {
        self.memory.len() - PAGE_BYTES
    }

    /// Makes the kernel's latest records visible.
    pub(crate) fn refresh(&mut self) {
        self.head = self.position(offset_of!(perf_event_mmap_page, data_head)).load(Acquire);
    }

    /// Returns bytes between the tail and the head.
    fn bytes(&self, position: u64, length: usize) -> RawData<'_> {
        let start = position as usize % self.capacity();
        let before_end = length.min(self.capacity() - start);
        // SAFETY: the parts are in the mapping. The kernel leaves them alone until we store a later
        // tail, which needs `self` to be free of this borrow.
        let part = |start: usize, length: usize| unsafe {
            std::slice::from_raw_parts(self.memory.as_ptr().add(PAGE_BYTES + start), length)
        };
        match length - before_end {
            0 => RawData::Single(part(start, length)),
            rest => RawData::Split(part(start, before_end), part(0, rest)),
        }
    }

    /// Returns the next record, and its length in the ring.
    pub(crate) fn peek(&self) -> Option<(RawEventRecord<'_>, usize)> {
        let mut header = [0; HEADER_BYTES];
        (self.tail < self.head)
            .then(|| self.bytes(self.tail, HEADER_BYTES).read_exact(&mut header))?
            .ok()?;
        let header = u64::from_ne_bytes(header);
        let (r#type, misc, length) =
            (header as u32, (header >> 32) as u16, (header >> 48) as usize);
        let body = self.bytes(self.tail + HEADER_BYTES as u64, length.checked_sub(HEADER_BYTES)?);
        Some((RawEventRecord::new(RecordType(r#type), misc, body, self.format), length))
    }

    /// Gives the space of the next record back to the kernel. If any kind of record may be missing
    /// after that one, it returns the moment up to which.
    pub(crate) fn release(&mut self) -> Option<u64> {
        let (record, length) = self.peek()?;
        if record.record_type == RecordType::LOST
            && let Ok(EventRecord::Lost(lost)) = record.parse()
        {
            self.lost[0] += lost.count;
        }
        let old_tail = self.tail;
        self.tail += length as u64;
        self.position(offset_of!(perf_event_mmap_page, data_tail)).store(self.tail, Release);

        // A ring that has dropped a record stays as full until it is given space.
        self.refresh();
        let free = (self.capacity() as u64).saturating_sub(self.head - old_tail);
        if free < self.sample_bytes {
            self.lost[1] = self.read_lost().unwrap_or(0);
        }
        if free < MAX_SMALL_RECORD_BYTES {
            self.overflow = Some((self.overflow.map_or(self.head, |(at, _)| at), clock::now()));
        }
        self.overflow.take_if(|(at, _)| *at <= self.tail).map(|(_, until)| until)
    }

    /// Reads the event's count of lost records, which it has since Linux 6.0. The ring itself
    /// reports a loss only before its next record, and there may be none.
    fn read_lost(&self) -> Option<u64> {
        let mut values = [[0; 8]; 2];
        (&self.event).read(values.as_flattened_mut()).ok().map(|_| u64::from_ne_bytes(values[1]))
    }

    /// Returns how many records have been lost since the last call.
    pub(crate) fn take_lost(&mut self) -> u64 {
        let all = self.lost[0].max(self.lost[1]).max(self.taken);
        all - std::mem::replace(&mut self.taken, all)
    }
}
