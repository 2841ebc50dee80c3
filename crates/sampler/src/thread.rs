//! Turns one thread's context switches into spans of its states.

use rocprof_record::Tid;
use rocprof_trace::{Sample, SampleEntry, SampledStack, StateSpan, ThreadState};

/// Holds the stack at which a thread was found blocked.
#[derive(Clone, Copy)]
pub(crate) struct BlockedStack {
    pub(crate) stack: SampledStack,
    /// The time between two searches for blocked threads. A shorter wait is found only now and
    /// then, so its sample stands for this much.
    pub(crate) least_weight: u64,
}

pub(crate) struct Thread {
    pub(crate) name: Vec<u8>,
    /// The thread's state, unless records were lost.
    state: Option<ThreadState>,
    since: u64,
    /// The time that is accounted for and not yet stored.
    span: StateSpan,
    period: u64,
    /// When we had last finished reading the thread's stack.
    pub(crate) inspected_at: u64,
    /// Whether that was during its present state.
    pub(crate) is_inspected: bool,
    pub(crate) blocked_stack: Option<BlockedStack>,
}

impl Thread {
    pub(crate) fn new(tid: u32, name: Vec<u8>, period: u64) -> Self {
        let span = StateSpan { tid: Tid(tid), start: 0, end: 0, running: 0, preempted: 0 };
        let (state, since, inspected_at, is_inspected, blocked_stack) = Default::default();
        Self { name, state, since, span, period, inspected_at, is_inspected, blocked_stack }
    }

    pub(crate) fn state(&self) -> Option<ThreadState> {
        self.state
    }

    fn store_span(&mut self, entries: &mut Vec<SampleEntry>) {
        entries.extend((self.span.start < self.span.end).then_some(SampleEntry::Span(self.span)));
        self.span = StateSpan { start: self.span.end, running: 0, preempted: 0, ..self.span };
    }

    /// Accounts for the time up to `now`. Returns how much of it the thread ran.
    fn advance(&mut self, now: u64, entries: &mut Vec<SampleEntry>) -> u64 {
        let (start, end) = (self.since, now.max(self.since));
        let length = end - start;
        if length >= self.period || self.state.is_none() {
            self.store_span(entries);
        }
        (self.since, self.span.end) = (end, end);
        match self.state {
            None => self.span.start = end,
            Some(ThreadState::Running) => self.span.running += length,
            Some(ThreadState::Preempted) => self.span.preempted += length,
            // If the thread woke before we had read its stack, that stack may be torn.
            Some(state) if end > self.inspected_at => {
                entries.extend(self.blocked_stack.map(|BlockedStack { stack, least_weight }| {
                    let (tid, weight) = (self.span.tid, length.max(least_weight));
                    SampleEntry::Sample(Sample { tid, state, start, end, weight, stack })
                }));
            }
            Some(ThreadState::Blocked) => {}
        }
        if end - self.span.start >= self.period {
            self.store_span(entries);
        }
        if self.state == Some(ThreadState::Running) { length } else { 0 }
    }

    /// Changes the state. Returns for how long the thread has just run.
    pub(crate) fn enter(
        &mut self,
        state: Option<ThreadState>,
        now: u64,
        entries: &mut Vec<SampleEntry>,
    ) -> u64 {
        let ran = self.advance(now, entries);
        (self.state, self.is_inspected, self.blocked_stack) = (state, false, None);
        if state.is_none() {
            self.store_span(entries);
        }
        ran
    }

    /// Stores all up to `now`, and stays in the state. Returns for how long the thread has just run.
    pub(crate) fn flush(&mut self, now: u64, entries: &mut Vec<SampleEntry>) -> u64 {
        if let Some(blocked) = &mut self.blocked_stack {
            blocked.least_weight = 0;
        }
        let ran = self.advance(now, entries);
        self.store_span(entries);
        ran
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::*;
    use rocprof_record::StackId;

    #[test]
    fn a_long_state_has_a_span_to_itself_and_unknown_time_has_none() {
        let (mut thread, mut entries) = (Thread::new(1, Vec::new(), 10), Vec::new());
        let known =
            [(100, Running), (103, Preempted), (104, Running), (106, Blocked), (150, Running)];
        let changes = known.map(|(time, state)| (time, Some(state)));
        let lost = [(152, None), (170, Some(Running)), (175, None)];
        for (time, state) in changes.into_iter().chain(lost) {
            thread.enter(state, time, &mut entries);
        }
        let times = entries.iter().map(|entry| match entry {
            SampleEntry::Span(span) => (span.start, span.times()),
            other => panic!("{other:?}"),
        });
        let expected = [(100, [5, 1, 0]), (106, [0, 0, 44]), (150, [2, 0, 0]), (170, [5, 0, 0])];
        assert_eq!(Vec::from_iter(times), expected);
    }

    #[test]
    fn a_stack_counts_only_if_the_thread_slept_until_it_had_been_read() {
        let weight_if_woken_at = |woken| {
            let (mut thread, mut entries) = (Thread::new(1, Vec::new(), 10), Vec::new());
            thread.enter(Some(Blocked), 100, &mut entries);
            let stack = SampledStack { innermost: StackId(1), callers: StackId(3) };
            thread.blocked_stack = Some(BlockedStack { stack, least_weight: 20 });
            thread.inspected_at = 105;
            thread.enter(Some(Running), woken, &mut entries);
            entries.iter().find_map(|entry| match entry {
                SampleEntry::Sample(sample) => Some(sample.weight),
                _ => None,
            })
        };
        assert_eq!([104, 106, 190].map(weight_if_woken_at), [None, Some(20), Some(90)]);
    }
}
