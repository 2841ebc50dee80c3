//! Puts GPU work, which is stored when it ends, in the order of its starts.
//!
//! A window of the latest work is sorted. What began before the window, as a kernel does that
//! outlasts tens of thousands of others, is *late*. A first pass notes it for a second.

use super::Work;
use std::cmp::Reverse;

const WINDOW: usize = 1 << 16;
/// The most late work that is remembered. Any more is passed on out of order.
const MAX_LATE: usize = 1 << 19;

pub(super) struct InOrder {
    window: usize,
    pending: Vec<Work>,
    /// All work that began before this time has been passed on.
    frontier: u64,
    late_count: usize,
    /// The late work. A first pass collects it, and a second has it sorted with the earliest last.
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
    pub(super) fn push(&mut self, work: Work, mut pass_on: impl FnMut(&Work)) {
        if work.start >= self.frontier {
            self.pending.push(work);
            if self.pending.len() >= self.window {
                self.release(self.window - self.window / 4, pass_on);
            }
            return;
        }
        self.late_count += 1;
        if self.late_count > MAX_LATE {
            pass_on(&work);
        } else if !self.is_second_pass {
            self.late.push(work);
        }
    }

    #[inline(never)]
    fn release(&mut self, count: usize, mut pass_on: impl FnMut(&Work)) {
        // The stable sort is faster here, because it makes use of runs that are already in order.
        self.pending.sort_by_key(|work| work.start);
        for work in self.pending.drain(..count) {
            while let Some(late) =
                self.late.pop_if(|late| self.is_second_pass && late.start <= work.start)
            {
                pass_on(&late);
            }
            self.frontier = work.start;
            pass_on(&work);
        }
    }

    /// Passes on the work that began by that moment.
    pub(super) fn release_until(&mut self, moment: u64, pass_on: impl FnMut(&Work)) {
        if let count @ 1.. = self.pending.iter().filter(|work| work.start <= moment).count() {
            self.release(count, pass_on);
        }
    }

    /// Passes on the remaining work. If any was late, it returns the state for a second pass over
    /// the same work.
    pub(super) fn end(&mut self, pass_on: impl FnMut(&Work)) -> Option<Self> {
        self.release(self.pending.len(), pass_on);
        let mut late = std::mem::take(&mut self.late);
        late.sort_unstable_by_key(|work| Reverse(work.start));
        (!late.is_empty()).then(|| Self { late, is_second_pass: true, ..Self::new(self.window) })
    }

    pub(super) fn misplaced(&self) -> usize {
        self.late_count.saturating_sub(MAX_LATE)
    }
}
