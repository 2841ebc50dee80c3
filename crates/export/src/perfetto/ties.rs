//! Keeps a thread's slices in order when two begin in the same nanosecond.
//!
//! Perfetto sorts packets by time and leaves equal ones as they came, so the outer slice must be
//! first in the file. But it is stored last. So the packet that begins a slice waits for as long
//! as the slice may turn out to be the first thing in another.

use super::wire::Buffer;
use rocprof_record::Nanos;
use std::cmp::Reverse;

/// Reached only if the slices around them are not in the export.
const MAX_WAITING: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) start: Nanos,
    pub(super) end: Nanos,
    pub(super) id: u64,
    pub(super) ancestor: u64,
}

#[derive(Default)]
pub(super) struct Ties {
    /// Each with where its packets are in `packets`.
    waiting: Vec<(Slice, usize)>,
    packets: Vec<u8>,
}

impl Ties {
    /// Takes the packet that begins `slice`, and moves those that need not wait to `out`.
    #[inline]
    pub(super) fn add(&mut self, slice: Slice, packet: &[u8], out: &mut Buffer) {
        while self.waiting.last().is_some_and(|(last, _)| last.start > slice.start) {
            self.release_last(out);
        }
        match &mut self.waiting[..] {
            [.., (last, offset)] if last.start == slice.start => {
                // Unfinished slices come outermost first.
                if (slice.end, Reverse(slice.id)) < (last.end, Reverse(last.id)) {
                    return self.packets.extend_from_slice(packet);
                }
                self.packets.splice(*offset..*offset, packet.iter().copied());
                return *last = slice;
            }
            [.., (first, _), (last, _)] if first.ancestor == last.ancestor => {
                self.release_last(out)
            }
            all if all.len() == MAX_WAITING => self.release_all(out),
            _ => {}
        }
        self.waiting.push((slice, self.packets.len()));
        self.packets.extend_from_slice(packet);
    }

    #[inline(always)]
    fn release_last(&mut self, out: &mut Buffer) {
        if let Some((_, offset)) = self.waiting.pop() {
            out.extend(&self.packets[offset..]);
            self.packets.truncate(offset);
        }
    }

    pub(super) fn release_all(&mut self, out: &mut Buffer) {
        self.waiting.clear();
        out.extend(&self.packets);
        self.packets.clear();
    }
}
