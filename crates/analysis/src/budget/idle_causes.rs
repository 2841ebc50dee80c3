//! Sums the starved time of all gaps by what the host was in: the innermost call, OpenMP region or
//! range of the thread whose launch ended the gap.
//!
//! A gap is known only long after the spans in it have been read, since GPU work must be sorted
//! first. So each thread's spans wait, and are then looked up in the running total of its starved
//! time. The result is exact unless a span or a gap has more than about 100,000 of the other in it.
//! The oldest are then merged, which blurs only the moments at which the long one begins and ends.

use crate::rows::RowId;
use crate::scan::nested_times::NestedTimes;
use crate::scan::span::Span;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The number of gaps, over all threads, beyond which the older ones are merged.
const MAX_GAPS: usize = 1 << 17;
/// Beyond this many, threads with no waiting span are forgotten.
const MAX_THREADS: usize = 1 << 12;
/// Beyond this many, the waiting spans are forgotten. Merging leaves that many only if they are of
/// as many threads or names.
const MAX_WAITING: usize = 1 << 19;

/// A span of the host that may explain a gap. Its times are nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct HostSpan {
    pub(crate) tid: u32,
    pub(crate) row: RowId,
    pub(crate) ancestor: u64,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

/// A stretch in which the GPUs were starved, or several that have been merged.
#[derive(Clone, Copy)]
struct Starved {
    start: u64,
    end: u64,
    /// The thread's starved time up to `end`.
    total: u64,
}

#[derive(Clone, Default)]
struct Thread {
    gaps: Vec<Starved>,
    /// The index of the gap that the last look-up found.
    cursor: usize,
    /// The spans whose gaps are not all known yet, in the order of their ends.
    waiting: Vec<HostSpan>,
    nest: NestedTimes<1>,
}

impl Thread {
    #[inline(always)]
    fn starved_before(&mut self, moment: u64) -> u64 {
        let gaps = &self.gaps;
        let is_next = |index: usize| {
            index <= gaps.len()
                && gaps[..index].last().is_none_or(|gap| gap.end <= moment)
                && gaps.get(index).is_none_or(|gap| moment < gap.end)
        };
        let near = [self.cursor, self.cursor + 1].into_iter().find(|&index| is_next(index));
        self.cursor = near.unwrap_or_else(|| gaps.partition_point(|gap| gap.end <= moment));
        let before = gaps[..self.cursor].last().map_or(0, |gap| gap.total);
        let Some(gap) = gaps.get(self.cursor).filter(|gap| gap.start < moment) else {
            return before;
        };
        before + super::scaled(gap.total - before, moment - gap.start, gap.end - gap.start)
    }

    /// Adds the starved time in each span that ended by `known`, less that in the spans inside it.
    fn settle(&mut self, known: u64, by_row: &mut FxHashMap<RowId, u64>) {
        let mut waiting = std::mem::take(&mut self.waiting);
        let count = waiting.partition_point(|span| span.end <= known);
        for HostSpan { tid, row, ancestor, start, end } in waiting.drain(..count) {
            let before = self.starved_before(start);
            let starved = self.starved_before(end).saturating_sub(before);
            if starved > 0 {
                let span = Span { tid, id: 0, ancestor, start, end };
                let [inside] = self.nest.take_within(&span);
                self.nest.leave(&span, [starved]);
                let total = by_row.entry(row).or_default();
                *total = total.saturating_add(starved.saturating_sub(inside));
            }
        }
        waiting.shrink_to(waiting.len() + count);
        self.waiting = waiting;
    }

    /// Merges the spans that ended by `old`, but for those that began before `known`.
    fn merge_waiting(&mut self, known: u64, old: u64) {
        let count = self.waiting.partition_point(|span| span.end <= old);
        let runs = self.waiting[..count].chunk_by(|one, next| one.start.min(next.start) >= known);
        let merged: Vec<_> = runs.flat_map(one_span_for_each_row).collect();
        self.waiting.splice(..count, merged);
    }

    /// Merges neighbours in the older half of the gaps, and leaves the long ones alone.
    fn merge_gaps(&mut self) {
        let [first, ..] = self.gaps[..] else { return };
        let (count, mut index) = (self.gaps.len() / 2, 0);
        let longest = (self.gaps[count].start - first.start) / (count as u64 / 8 + 1);
        self.gaps.dedup_by(|next, kept| {
            index += 1;
            let is_merged = index < count && next.end - kept.start <= longest;
            if is_merged {
                (kept.end, kept.total) = (next.end, next.total);
            }
            is_merged
        });
    }
}

/// Replaces spans with one for each row, which is as long as that row's own time. They follow each
/// other, and none begins before the first of its row did.
fn one_span_for_each_row(spans: &[HostSpan]) -> Vec<HostSpan> {
    let (mut rows, mut nest) = (FxHashMap::<_, (HostSpan, u64)>::default(), NestedTimes::default());
    for &host in spans {
        let HostSpan { tid, row, ancestor, start, end } = host;
        let span = Span { tid, id: 0, ancestor, start, end };
        let [inside] = nest.take_within(&span);
        nest.leave(&span, [end - start]);
        let (_, own) = rows.entry(row).or_insert((host, 0));
        *own = own.saturating_add((end - start).saturating_sub(inside));
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_unstable_by_key(|(first, _)| (first.start, first.row));
    let mut end = 0;
    let place = |(first, own): (HostSpan, u64)| {
        let start = first.start.max(end);
        end = start.saturating_add(own);
        HostSpan { start, end, ..first }
    };
    rows.into_iter().map(place).collect()
}

#[derive(Clone, Default)]
pub(crate) struct IdleCauses {
    threads: FxHashMap<u32, Thread>,
    /// The number of gaps since they were last counted.
    new_gaps: usize,
    unfinished: Vec<HostSpan>,
    by_row: FxHashMap<RowId, u64>,
}

impl IdleCauses {
    /// Adds a span. A thread's spans must come in the order of their ends.
    #[inline(always)]
    pub(crate) fn add_span(&mut self, span: HostSpan) {
        self.threads.entry(span.tid).or_default().waiting.push(span);
    }

    pub(crate) fn add_unfinished(&mut self, span: HostSpan) {
        self.unfinished.push(span);
    }

    /// Adds a stretch in which the GPUs waited for that thread. It must follow all earlier ones.
    #[inline(always)]
    pub(super) fn add_starved(&mut self, tid: u32, start: u64, end: u64) {
        let gaps = &mut self.threads.entry(tid).or_default().gaps;
        let total = gaps.last().map_or(0, |last| last.total) + (end - start);
        gaps.push(Starved { start, end, total });
        self.new_gaps += 1;
        if self.new_gaps >= MAX_GAPS / 4 {
            self.settle(end, 0);
        }
    }

    /// Bounds the memory. All gaps up to `known` have been added, and the spans that ended by `old`
    /// have waited for long enough.
    #[inline(never)]
    pub(crate) fn settle(&mut self, known: u64, old: u64) {
        let (mut gaps, mut waiting) = (0, 0);
        for thread in self.threads.values_mut() {
            thread.settle(known, &mut self.by_row);
            thread.merge_waiting(known, old);
            (gaps, waiting) = (gaps + thread.gaps.len(), waiting + thread.waiting.len());
        }
        if waiting > MAX_WAITING {
            self.threads.clear();
        } else if self.threads.len() > MAX_THREADS {
            self.threads.retain(|_, thread| !thread.waiting.is_empty());
        }
        if gaps > MAX_GAPS {
            self.threads.values_mut().for_each(Thread::merge_gaps);
        }
        self.new_gaps = 0;
    }

    /// Returns the start and the end of each stretch in which the GPUs waited for a thread, with
    /// the starved time in it. That is less than its length if stretches have been merged.
    pub(crate) fn starved_by(&self, tid: u32) -> impl Iterator<Item = [u64; 3]> {
        let gaps = self.threads.get(&tid).into_iter().flat_map(|thread| &thread.gaps);
        gaps.scan(0, |before, gap| {
            Some([gap.start, gap.end, gap.total - std::mem::replace(before, gap.total)])
        })
    }

    /// Returns the starved time by row.
    pub(super) fn finish(mut self) -> FxHashMap<RowId, u64> {
        self.unfinished.sort_by_key(|span| Reverse(span.start));
        for span in std::mem::take(&mut self.unfinished) {
            self.add_span(span);
        }
        self.settle(u64::MAX, 0);
        self.by_row
    }
}
