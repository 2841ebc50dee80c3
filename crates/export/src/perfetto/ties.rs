//! Keeps a thread's slices in order when two begin in the same nanosecond.
//!
//! Perfetto sorts packets by time and leaves equal ones as they came, so the outer slice must be
//! first in the file. But it is stored last. So the packet that begins a slice waits for as long
//! as the slice may turn out to be the first thing in another.

use super::wire::Buffer;
use rocprof_record::Nanos;
use std::cmp::Reverse;
use std::ops::Range;

/// The most groups that are held back. It is reached only if the enclosing slices are not in the
/// export.
const MAX_WAITING: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) start: Nanos,
    pub(super) end: Nanos,
    pub(super) id: u64,
    pub(super) ancestor: u64,
}

/// The slices that begin at one time.
struct Group {
    outermost: Slice,
    /// Where their packets begin, the longest slice's first.
    offset: usize,
    /// The size of the packets of those that end before the outermost.
    shorter_bytes: usize,
}

/// Holds back the packets that begin one track's slices, until their order is certain.
#[derive(Default)]
pub(super) struct Ties {
    waiting: Vec<Group>,
    pub(super) packets: Buffer,
}

impl Ties {
    /// Returns whether the packets of the slices that begin at that time are still held back.
    pub(super) fn holds(&self, start: Nanos) -> bool {
        self.waiting.iter().rev().any(|group| group.outermost.start == start)
    }

    /// Prepares for adding the packet that begins `slice` to `packets`, and moves the packets that
    /// need not wait to `out`. Returns the bytes that the new packet must be moved ahead of, if
    /// any.
    #[inline(always)]
    pub(super) fn prepare(&mut self, slice: Slice, out: &mut Buffer) -> Option<Range<usize>> {
        while self.waiting.last().is_some_and(|last| last.outermost.start > slice.start) {
            self.release_last(out);
        }
        match &mut self.waiting[..] {
            [.., last] if last.outermost.start == slice.start => {
                let (longest, length) = (last.outermost, self.packets.bytes().len());
                // Unfinished slices come outermost first.
                if (slice.end, Reverse(slice.id)) < (longest.end, Reverse(longest.id)) {
                    return Some(length - last.shorter_bytes..length);
                } else if slice.end > longest.end {
                    last.shorter_bytes = length - last.offset;
                }
                last.outermost = slice;
                return Some(last.offset..length);
            }
            [.., first, last] if first.outermost.ancestor == last.outermost.ancestor => {
                self.release_last(out)
            }
            all if all.len() == MAX_WAITING => self.release_all(out),
            _ => {}
        }
        let offset = self.packets.bytes().len();
        self.waiting.push(Group { outermost: slice, offset, shorter_bytes: 0 });
        None
    }

    #[inline(always)]
    fn release_last(&mut self, out: &mut Buffer) {
        if let Some(Group { offset, .. }) = self.waiting.pop() {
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
