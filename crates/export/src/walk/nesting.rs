//! Decides whether a span nests among those that its thread's track has, in bounded memory.
//!
//! A viewer cannot show a span that begins inside another and ends after it: Perfetto swaps their
//! ends, and the importer of JSON drops one. Spans come in the order of their ends, so a new one
//! nests exactly if it begins in a gap between the outermost earlier ones. A thread can have any
//! number of those, so old ones are merged, which forgets gaps. That can move a span to another
//! track needlessly, but never lets one cross.

use rocprof_record::Nanos;

/// When there are this many, the older half is merged.
const MAX_SLICES: usize = 512;

#[derive(Clone, Copy)]
struct Slice {
    start: Nanos,
    end: Nanos,
    ancestor: u64,
}

#[derive(Default)]
pub(super) struct Nesting {
    /// The outermost spans that ended before `last` did, in order.
    earlier: Vec<Slice>,
    /// The longest of the spans with the latest end, and how many of `earlier` are before it.
    /// Spans that end together may come in any order, so it does not replace the rest yet.
    last: Option<(Slice, usize)>,
    /// Whether the latest span to be added began at the same time as one inside it.
    pub(super) is_tied: bool,
}

impl Nesting {
    /// Adds the span and returns true, unless it may cross another.
    #[inline]
    pub(super) fn add(&mut self, [start, end]: [Nanos; 2], ancestor: u64) -> bool {
        match self.last {
            _ if start == end => return true,
            Some((last, _)) if end < last.end => return false,
            Some((last, before)) if end > last.end => self.settle(last, before),
            _ => {}
        }
        let inside = self.earlier.iter().rev().take_while(|slice| slice.start >= start).count();
        let before = self.earlier.len() - inside;
        if self.earlier[..before].last().is_some_and(|slice| start < slice.end) {
            return false;
        }
        self.is_tied = self.earlier.get(before).is_some_and(|first| first.start == start);
        if self.last.is_none_or(|(last, _)| start <= last.start) {
            self.last = Some((Slice { start, end, ancestor }, before));
        }
        true
    }

    #[inline]
    fn settle(&mut self, last: Slice, before: usize) {
        self.last = None;
        self.earlier.truncate(before);
        self.earlier.push(last);
        if self.earlier.len() == MAX_SLICES {
            self.merge_older_half();
        }
    }

    /// Frees room by merging neighbours. A span that is still open began before its first child, so
    /// the gaps that matter are those between spans with different ancestors. If there are too many
    /// of those, the oldest are merged too.
    #[cold]
    fn merge_older_half(&mut self) {
        let newer = self.earlier.split_off(MAX_SLICES / 2);
        self.earlier.dedup_by(|next, run| {
            let is_sibling = next.ancestor == run.ancestor;
            if is_sibling {
                run.end = next.end;
            }
            is_sibling
        });
        if let Some(excess @ 1..) = self.earlier.len().checked_sub(MAX_SLICES / 4) {
            self.earlier[excess].start = self.earlier[0].start;
            self.earlier.drain(..excess);
        }
        self.earlier.extend(newer);
    }
}
