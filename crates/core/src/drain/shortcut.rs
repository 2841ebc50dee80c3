//! The router's short way, for runs of plain records that go to one buffer. This loop sets the
//! speed of buffer tracing.

use crate::{Buffer, Route, Routed};
use rocprof_record::layout::{ARGS, END, HEADER, START};
use rocprof_record::{ContextSet, Header, Line, Record, Tag, Ticks};
use std::mem::MaybeUninit;

const PLAN_BITS: u32 = 6;

/// By a hash of a header: that header, and the one route that its records take, if any.
pub(super) struct Plans([(u64, Option<&'static Route>); 1 << PLAN_BITS]);

/// What a run has done.
#[derive(Default)]
pub(super) struct Run {
    pub(super) words_read: usize,
    /// Where its last record begins.
    pub(super) last: usize,
    pub(super) latest_tick: u64,
}

impl Plans {
    pub(super) fn new() -> Self {
        // No record has this header, not even the padding.
        Self([(u64::MAX, None); _])
    }

    #[inline(always)]
    fn index(header: u64) -> usize {
        (header.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLAN_BITS)) as usize
    }

    /// Learns the way of records like this one. Returns false if it is not plain.
    #[inline(always)]
    pub(super) fn learn(&mut self, record: &Record, contexts: ContextSet) -> bool {
        let header = record.header();
        if header.words() != ARGS + record.args().len() || record.op().runs_on_gpu() {
            return false;
        }
        let mut routes =
            Route::of(record.op()).filter(|route| contexts.intersects(route.context.as_set()));
        let (route, None) = (routes.next(), routes.next()) else { return false };
        self.0[Self::index(header.0)] = (header.0, route);
        true
    }

    /// Goes as far as it can. Returns also how many words and records it has put in `room`.
    #[inline(never)]
    pub(super) fn follow(
        &self,
        words: &[u64],
        line: Line,
        (buffer, room): (Option<&Buffer>, &mut [MaybeUninit<u64>]),
    ) -> (Run, (usize, usize)) {
        let buffer = buffer.map_or(std::ptr::null(), std::ptr::from_ref);
        let (mut rest, mut last, mut left) = (words, words, &mut *room);
        let (mut records, mut latest_tick) = (0, 0);
        while let Some(fixed) = rest.first_chunk::<ARGS>()
            && let (header, route) = self.0[Self::index(fixed[HEADER])]
            && header == fixed[HEADER]
            && let Some((whole, after)) = rest.split_at_checked(Header(header).words())
        {
            if let Some(route) = route {
                let (start, end) = (Ticks(fixed[START]), Ticks(fixed[END]));
                let is_plain =
                    line.covers(start) && line.covers(end) && std::ptr::eq(route.buffer, buffer);
                if !is_plain || route.words > left.len() {
                    break;
                }
                let (place, after) = std::mem::take(&mut left).split_at_mut(route.words);
                let record = Record::from_parts(fixed, whole.get(ARGS..).unwrap_or_default());
                let [start_nanos, end_nanos] = [start, end].map(|ticks| line.live_nanos(ticks).0);
                (route.encode)(
                    &Routed { record, start: start_nanos, end: end_nanos, tag: Tag::default() },
                    place,
                );
                (left, records, latest_tick) = (after, records + 1, latest_tick.max(end.0));
            }
            (last, rest) = (rest, after);
        }
        let (words_read, last, left) =
            (words.len() - rest.len(), words.len() - last.len(), left.len());
        (Run { words_read, last, latest_tick }, (room.len() - left, records))
    }
}
