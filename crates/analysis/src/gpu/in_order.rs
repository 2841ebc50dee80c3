//! Puts GPU work, which is stored when it ends, in the order of its starts.
//!
//! A window of the latest work is sorted. What began before the window, as a kernel does that
//! outlasts tens of thousands of others, is *late*. A first pass notes it for a second.

use super::Work;
use std::cmp::Reverse;

const WINDOW: usize = 1 << 16;
/// Further late work is handed on out of order.
const MAX_LATE: usize = 1 << 19;

pub(super) struct InOrder {
    window: usize,
    pending: Vec<Work>,
    /// All that began before this has been handed on.
    frontier: u64,
    late_count: usize,
    /// A first pass gathers these. A second has them, the earliest last.
    late: Vec<Work>,
    is_second_pass: bool,
}

impl Default for InOrder {
    fn default() -> Self {
        Self::new(WINDOW)
    }
}

impl InOrder {
    pub(super) fn new(window: usize) -> Self {
        let (pending, late) = (Vec::new(), Vec::new());
        Self { window, pending, frontier: 0, late_count: 0, late, is_second_pass: false }
    }

    #[inline]
    pub(super) fn push(&mut self, work: Work, mut hand_on: impl FnMut(&Work)) {
        if work.start >= self.frontier {
            self.pending.push(work);
            if self.pending.len() >= self.window {
                self.release(self.window - self.window / 4, hand_on);
            }
            return;
        }
        self.late_count += 1;
        if self.late_count > MAX_LATE {
            hand_on(&work);
        } else if !self.is_second_pass {
            self.late.push(work);
        }
    }

    #[inline(never)]
    fn release(&mut self, count: usize, mut hand_on: impl FnMut(&Work)) {
        // The stable sort is the one that gains from runs that are in order.
        self.pending.sort_by_key(|work| work.start);
        for work in self.pending.drain(..count) {
            while let Some(late) =
                self.late.pop_if(|late| self.is_second_pass && late.start <= work.start)
            {
                hand_on(&late);
            }
            self.frontier = work.start;
            hand_on(&work);
        }
    }

    /// Returns the order for a second pass over the same work, if this one will not do.
    pub(super) fn end(&mut self, hand_on: impl FnMut(&Work)) -> Option<Self> {
        self.release(self.pending.len(), hand_on);
        let mut late = std::mem::take(&mut self.late);
        late.sort_unstable_by_key(|work| Reverse(work.start));
        (!late.is_empty()).then(|| Self { late, is_second_pass: true, ..Self::new(self.window) })
    }

    pub(super) fn misplaced(&self) -> usize {
        self.late_count.saturating_sub(MAX_LATE)
    }
}
