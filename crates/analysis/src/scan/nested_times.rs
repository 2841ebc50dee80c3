//! Passes the times of a thread's spans up to the span around them, which is stored after them.

use crate::scan::span::Span;

/// The most spans that wait for the one around them. They pile up only if that one is not being
/// tracked.
const MAX_WAITING: usize = 1 << 10;

#[derive(Clone)]
struct Waiting<const N: usize> {
    start: u64,
    ancestor: u64,
    times: [u64; N],
}

#[derive(Clone, Default)]
pub(crate) struct NestedTimes<const N: usize>(Vec<Waiting<N>>);

fn add_to<const N: usize>(sums: &mut [u64; N], times: [u64; N]) {
    for (sum, time) in sums.iter_mut().zip(times) {
        *sum = sum.saturating_add(time);
    }
}

impl<const N: usize> NestedTimes<N> {
    /// Removes and sums the times that the spans inside this one have left.
    #[inline]
    pub(crate) fn take_within(&mut self, span: &Span) -> [u64; N] {
        let mut sums = [0; N];
        while let Some(inner) = self.0.pop_if(|inner| inner.start >= span.start) {
            add_to(&mut sums, inner.times);
        }
        sums
    }

    /// Leaves a span's times for the span around it.
    #[inline]
    pub(crate) fn leave(&mut self, span: &Span, times: [u64; N]) {
        match self.0.last_mut() {
            // Siblings have the same span around them, so they share an entry.
            Some(last) if last.ancestor == span.ancestor => add_to(&mut last.times, times),
            _ => self.0.push(Waiting { start: span.start, ancestor: span.ancestor, times }),
        }
        if self.0.len() >= MAX_WAITING {
            self.merge_middle();
        }
    }

    /// Merges the middle entries. A span that is still to come began either before nearly all of
    /// them or after nearly all.
    #[cold]
    fn merge_middle(&mut self) {
        let (kept, mut sums) = (MAX_WAITING / 4, [0; N]);
        for merged in self.0.drain(kept + 1..3 * kept) {
            add_to(&mut sums, merged.times);
        }
        add_to(&mut self.0[kept].times, sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_gets_all_within_it_however_many_and_nothing_earlier() {
        let span = |start, ancestor| Span { tid: 1, id: start, ancestor, start, end: u64::MAX };
        let mut nest = NestedTimes::default();
        nest.leave(&span(1, 0), [1000]);
        for start in 10..100_010 {
            nest.leave(&span(start, start - 1), [1]);
        }
        assert!(nest.0.len() < MAX_WAITING);
        assert_eq!(nest.take_within(&span(100_000, 0)), [10]);
        assert_eq!(nest.take_within(&span(5, 0)), [99_990]);
    }
}
