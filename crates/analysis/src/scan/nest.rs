//! Hands what a thread's spans add up to, to the span around them, which is stored after them.

use crate::scan::span::Span;

/// Spans pile up only where those around them are not followed.
const MAX_WAITING: usize = 1 << 10;

struct Waiting<const N: usize> {
    start: u64,
    ancestor: u64,
    times: [u64; N],
}

#[derive(Default)]
pub(crate) struct Nest<const N: usize>(Vec<Waiting<N>>);

fn add_to<const N: usize>(sums: &mut [u64; N], times: [u64; N]) {
    sums.iter_mut().zip(times).for_each(|(sum, time)| *sum = sum.saturating_add(time));
}

impl<const N: usize> Nest<N> {
    /// The sum of what the spans within this one have left.
    #[inline]
    pub(crate) fn take_within(&mut self, span: &Span) -> [u64; N] {
        let mut sums = [0; N];
        while let Some(inner) = self.0.pop_if(|inner| inner.start >= span.start) {
            add_to(&mut sums, inner.times);
        }
        sums
    }

    #[inline]
    pub(crate) fn leave(&mut self, span: &Span, times: [u64; N]) {
        match self.0.last_mut() {
            // What is around one is around its siblings.
            Some(last) if last.ancestor == span.ancestor => add_to(&mut last.times, times),
            _ => self.0.push(Waiting { start: span.start, ancestor: span.ancestor, times }),
        }
        if self.0.len() >= MAX_WAITING {
            self.merge_middle();
        }
    }

    /// A span that is yet to come began before nearly all of them, or after.
    #[cold]
    fn merge_middle(&mut self) {
        let (kept, mut sums) = (MAX_WAITING / 4, [0; N]);
        self.0.drain(kept + 1..3 * kept).for_each(|merged| add_to(&mut sums, merged.times));
        add_to(&mut self.0[kept].times, sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_gets_all_within_it_however_many_and_nothing_earlier() {
        let span = |start, ancestor| Span { tid: 1, id: start, ancestor, start, end: u64::MAX };
        let mut nest = Nest::default();
        nest.leave(&span(1, 0), [1000]);
        (10..100_010).for_each(|start| nest.leave(&span(start, start - 1), [1]));
        assert!(nest.0.len() < MAX_WAITING);
        assert_eq!(nest.take_within(&span(100_000, 0)), [10]);
        assert_eq!(nest.take_within(&span(5, 0)), [99_990]);
    }
}
