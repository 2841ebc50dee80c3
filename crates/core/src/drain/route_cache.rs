//! The router's fast path, for runs of host records that have no client data and go to one buffer.
//!
//! It looks a record's route up by its header, and writes straight into the buffer. That takes
//! about 90 instructions a record, where the general router takes 200. It is not used while a
//! client asks for retirement, which must see each record.

use crate::buffers::{Buffer, Route, Routed};
use rocprof_record::layout::{ARGS, END, HEADER, START};
use rocprof_record::{ClientData, ClockLine, ContextSet, Header, Record, Ticks};
use std::mem::MaybeUninit;

const INDEX_BITS: u32 = 6;

/// Maps a hash of a header to that header, and to the one route that its records take, if any.
pub(super) struct RouteCache([(u64, Option<&'static Route>); 1 << INDEX_BITS]);

/// Describes the records that [`RouteCache::follow`] has routed.
#[derive(Default)]
pub(super) struct Run {
    pub(super) words_read: usize,
    /// The index at which the last record begins.
    pub(super) last: usize,
    pub(super) latest_tick: u64,
}

impl RouteCache {
    pub(super) fn new() -> Self {
        // No record has this header, not even the padding.
        Self([(u64::MAX, None); _])
    }

    #[inline(always)]
    fn index(header: u64) -> usize {
        (header.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - INDEX_BITS)) as usize
    }

    /// Caches the route of records with this one's header. Returns false if they need the general
    /// router.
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

    /// Routes records until one needs the general router. It also returns how many words and
    /// records it has put in `space`.
    #[inline(never)]
    pub(super) fn follow(
        &self,
        words: &[u64],
        line: ClockLine,
        (buffer, space): (Option<&Buffer>, &mut [MaybeUninit<u64>]),
    ) -> (Run, (usize, usize)) {
        let buffer = buffer.map_or(std::ptr::null(), std::ptr::from_ref);
        let (mut rest, mut last, mut left) = (words, words, &mut *space);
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
                let (destination, after) = std::mem::take(&mut left).split_at_mut(route.words);
                let record = Record::from_parts(fixed, whole.get(ARGS..).unwrap_or_default());
                let [start_nanos, end_nanos] = [start, end].map(|ticks| line.live_nanos(ticks).0);
                (route.encode)(
                    &Routed {
                        record,
                        start: start_nanos,
                        end: end_nanos,
                        client_data: ClientData::default(),
                    },
                    destination,
                );
                (left, records, latest_tick) = (after, records + 1, latest_tick.max(end.0));
            }
            (last, rest) = (rest, after);
        }
        let (words_read, last, left) =
            (words.len() - rest.len(), words.len() - last.len(), left.len());
        (Run { words_read, last, latest_tick }, (space.len() - left, records))
    }
}
