//! Keeps a thread's slices in order when two begin in the same nanosecond.
//!
//! Perfetto sorts packets by time and leaves equal ones as they came, so the outer slice must be
//! first in the file. But it is stored last. So the packet that begins a slice waits for as long
//! as the slice may turn out to be the first thing in another.

use super::wire::Buffer;
use rocprof_record::Nanos;
use std::cmp::Reverse;
use std::ops::Range;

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
    pub(super) packets: Buffer,
}

impl Ties {
    /// Comes before the packet that begins `slice` is added to `packets`, and moves those that need
    /// not wait to `out`. If that packet must then go ahead of others, it returns where they lie.
    #[inline(always)]
    pub(super) fn prepare(&mut self, slice: Slice, out: &mut Buffer) -> Option<Range<usize>> {
        while self.waiting.last().is_some_and(|(last, _)| last.start > slice.start) {
            self.release_last(out);
        }
        match &mut self.waiting[..] {
            [.., (last, offset)] if last.start == slice.start => {
                // Unfinished slices come outermost first.
                if (slice.end, Reverse(slice.id)) < (last.end, Reverse(last.id)) {
                    return None;
                }
                *last = slice;
                return Some(*offset..self.packets.bytes().len());
            }
            [.., (first, _), (last, _)] if first.ancestor == last.ancestor => {
                self.release_last(out)
            }
            all if all.len() == MAX_WAITING => self.release_all(out),
            _ => {}
        }
        self.waiting.push((slice, self.packets.bytes().len()));
        None
    }

    #[inline(always)]
    fn release_last(&mut self, out: &mut Buffer) {
        if let Some((_, offset)) = self.waiting.pop() {
            out.extend(&self.packets.bytes()[offset..]);
            self.packets.truncate(offset);
        }
    }

    pub(super) fn release_all(&mut self, out: &mut Buffer) {
        self.waiting.clear();
        out.extend(self.packets.bytes());
        self.packets.clear();
    }
}
