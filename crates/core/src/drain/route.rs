//! Sends records to the buffers of the contexts that wanted them, with times in nanoseconds.

use super::retire::Balances;
use super::route_cache::{RouteCache, Run};
use crate::buffers::{LockedBuffer, Route, Routed, Series};
use crate::clock;
use crate::exact_set::ExactSet;
use crate::interest::{self, is_selected};
use crate::loss::{self, DroppedBalance};
use crate::sink::RingId;
use crate::thread::{ClientDataCells, SharerData};
use rocprof_record::layout::{ARGS, gpu};
use rocprof_record::{Anchor, ClockLine, ContextSet, CorrelationId, Header, Op};
use rocprof_record::{ClientData, Record, Records, Ticks, Timeline};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_ANCHORS: usize = 4096;

/// Distinguishes a record from all others, also from the other work of the same call.
type Identity = (CorrelationId, Op, u64);

fn identity(record: &Record) -> Identity {
    (record.id(), record.op(), if record.op().runs_on_gpu() { record.arg(gpu::SERIAL) } else { 0 })
}

#[derive(Default)]
pub(super) struct Router {
    timeline: Timeline,
    line: ClockLine,
    /// The latest tick that has been converted to nanoseconds.
    latest_tick_converted: Ticks,
    balances: Balances,
    /// The latest end of any routed record, in nanoseconds.
    latest_end: u64,
    /// The contexts that get no more records.
    cut_off: ExactSet,
    /// The last record of each ring. A record is published before its slot is freed, so this one
    /// may still look open.
    last_routed: FxHashMap<u32, Identity>,
    /// The records that were open when a cut-off began, and have not been routed since.
    unfinished: FxHashSet<Identity>,
}

/// Keeps a buffer locked for as long as records go to the same one.
#[derive(Default)]
struct CurrentBuffer(Option<LockedBuffer>);

impl CurrentBuffer {
    #[inline(always)]
    fn take(&mut self, route: &Route) -> LockedBuffer {
        let kept = self.0.take().filter(|filling| std::ptr::eq(filling.buffer, route.buffer));
        kept.unwrap_or_else(|| route.buffer.lock())
    }

    #[inline(always)]
    fn push(&mut self, route: &Route, routed: &Routed) {
        let write = |destination: &mut _| (route.encode)(routed, destination);
        self.0 = Some(self.take(route).push(route.words, true, write));
    }

    #[cold]
    fn count_as_dropped(&mut self, route: &Route) {
        self.0 = Some(self.take(route).count_as_dropped());
    }
}

impl Router {
    pub(super) fn new() -> Self {
        let mut router = Self::default();
        router.timeline.push(clock::anchor());
        router
    }

    /// Returns whether any buffer may need records.
    pub(super) fn has_routes(&self) -> bool {
        !((Route::contexts() - self.cut_off) & interest::ever_started()).is_empty()
    }

    pub(super) fn route(&mut self, ring: RingId, words: &[u64]) {
        if !self.has_routes() {
            return;
        }
        self.follow_clock();
        let tracks_retirement = is_selected(Op::RETIREMENT);
        let (mut current, mut cache) = (CurrentBuffer::default(), RouteCache::new());
        let (mut rest, mut last, cut_off) = (words, &words[..0], self.cut_off.as_set());
        while let Some((record, after)) = Record::split_first(rest) {
            let (this, contexts) =
                (std::mem::replace(&mut rest, after), record.header().contexts());
            if !record.op().is_event() {
                continue;
            }
            last = this;
            if contexts.intersects(ContextSet::SHARED) {
                rest = self.route_shared(&mut current, record, rest);
                continue;
            }
            for route in Route::of(record.op()) {
                if (contexts - cut_off).intersects(route.context.as_set()) {
                    self.deliver(
                        &mut current,
                        route,
                        record,
                        record.client_data(route.context.index()),
                    );
                }
            }
            if tracks_retirement {
                self.settle(
                    &mut current,
                    record.id(),
                    record.balance(),
                    ExactSet::new(contexts, 0),
                );
            } else if cache.learn(&record, contexts - cut_off)
                && let run @ Run { words_read: 1.., .. } =
                    self.route_cached_run(&mut current, &cache, rest)
            {
                (last, rest) = (&rest[run.last..], &rest[run.words_read..]);
            }
        }
        self.last_routed.extend(Records(last).next().map(|record| (ring.0, identity(&record))));
        if !self.unfinished.is_empty() {
            for record in Records(words) {
                self.unfinished.remove(&identity(&record));
            }
        }
    }

    /// Routes a record that has the shared bit. `rest` follows it, and what is left of that is
    /// returned.
    #[cold]
    #[inline(never)]
    fn route_shared<'a>(
        &mut self,
        current: &mut CurrentBuffer,
        record: Record,
        rest: &'a [u64],
    ) -> &'a [u64] {
        let (data, rest) = match Record::split_first(rest) {
            Some((next, after)) if record.header().has_client_data() => {
                (Some(SharerData(next)), after)
            }
            _ => (None, rest),
        };
        // A range that a forked child has inherited has not been through the callback path there.
        let sharers =
            data.map_or_else(|| interest::interested_sharers(record.op()), SharerData::sharers);
        let contexts = ExactSet::new(record.header().contexts(), sharers);
        for route in Route::of(record.op()) {
            let index = route.context.index();
            if (contexts - self.cut_off).contains(index) {
                let of_sharer = data.filter(|_| route.context.is_sharer());
                let data =
                    of_sharer.map_or_else(|| record.client_data(index), |data| data.of(index));
                self.deliver(current, route, record, data);
            }
        }
        if is_selected(Op::RETIREMENT) {
            self.settle(current, record.id(), record.balance(), contexts);
        }
        rest
    }

    /// Routes the records at the start of `words` for as long as the cache knows their headers.
    fn route_cached_run(
        &mut self,
        current: &mut CurrentBuffer,
        cache: &RouteCache,
        words: &[u64],
    ) -> Run {
        let Some(filling) = &mut current.0 else {
            return cache.follow(words, self.line, (None, &mut [])).0;
        };
        let (buffer, mut run) = (filling.buffer, Run::default());
        filling.extend(|space| {
            let written;
            (run, written) = cache.follow(words, self.line, (Some(buffer), space));
            written
        });
        if run.latest_tick != 0 {
            self.latest_tick_converted = self.latest_tick_converted.max(Ticks(run.latest_tick));
            self.latest_end = self.latest_end.max(self.nanos(run.latest_tick));
        }
        run
    }

    pub(super) fn settle_dropped(&mut self) {
        for DroppedBalance { id, balance, contexts } in loss::take_balances() {
            self.settle(
                &mut CurrentBuffer::default(),
                id,
                balance,
                ExactSet::new(contexts, u64::MAX),
            );
        }
    }

    /// Notes the open records, for [`Router::cut_off`]. A sweep must come between the two.
    pub(super) fn begin_cut_off(&mut self, open: &[u64]) {
        self.unfinished = Records(open).map(|record| identity(&record)).collect();
        for last in self.last_routed.values() {
            self.unfinished.remove(last);
        }
    }

    /// Settles what the contexts leave open, and retires their IDs. They get nothing afterwards.
    pub(super) fn cut_off(&mut self, contexts: ExactSet, open: &[u64]) {
        let contexts = contexts - self.cut_off;
        let unfinished = std::mem::take(&mut self.unfinished);
        let mut open: Vec<Record> = Records(open)
            .filter(|record| unfinished.contains(&identity(record)))
            .filter(|record| record.header().contexts().intersects(contexts.as_set()))
            .collect();
        // Innermost first.
        open.sort_by_key(|record| std::cmp::Reverse(record.id()));
        self.follow_clock();
        let now = self.nanos(clock::now().0).max(self.latest_end);
        self.latest_end = now;

        let mut current = CurrentBuffer::default();
        let mut ids: FxHashSet<CorrelationId> = self.balances.unsettled(contexts).collect();
        let receivers = contexts & interest::ever_started();
        let cells: FxHashMap<_, _> = ClientDataCells::on_stacks().collect();
        for record in open {
            ids.insert(record.id());
            // GPU work is on no stack, and the cells with its ID are those of its call.
            let cells = cells.get(&record.id()).filter(|_| !record.op().runs_on_gpu());
            for route in Route::of(record.op()) {
                let index = route.context.index();
                let (sharers, external) =
                    cells.and_then(|cells| cells.peek(record.id(), index)).unwrap_or((u64::MAX, 0));
                if !(ExactSet::new(record.header().contexts(), sharers) & receivers).contains(index)
                {
                    continue;
                }
                if record.op().runs_on_gpu() {
                    current.count_as_dropped(route);
                } else if route.ends_with_client {
                    let start = self.nanos(record.start()).min(now);
                    let client_data = ClientData { external, user_data: 0 };
                    current.push(route, &Routed { record, start, end: now, client_data });
                }
            }
        }
        for id in ids {
            self.retire(&mut current, id, |route| receivers.contains(route.context.index()));
        }
        self.cut_off = self.cut_off | contexts;
    }

    /// Adds an anchor before the estimate can stray. The line so far is pinned first, so that
    /// a tick converts to the same time for ever.
    fn follow_clock(&mut self) {
        let now = clock::anchor();
        if self.timeline.is_anchor_due(now.nanos) {
            self.timeline.push(Anchor {
                ticks: self.latest_tick_converted,
                nanos: self.timeline.nanos(self.latest_tick_converted),
            });
            self.timeline.push(now);
            self.timeline.thin(MAX_ANCHORS);
            self.line = ClockLine::default();
        }
    }

    #[inline(always)]
    fn nanos(&mut self, ticks: u64) -> u64 {
        if !self.line.covers(Ticks(ticks)) {
            self.find_line(Ticks(ticks));
        }
        self.line.live_nanos(Ticks(ticks)).0
    }

    #[cold]
    #[inline(never)]
    fn find_line(&mut self, ticks: Ticks) {
        self.line = self.timeline.line_at(ticks);
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        current: &mut CurrentBuffer,
        route: &Route,
        record: Record,
        client_data: ClientData,
    ) {
        let (mut start, mut end) = (record.start(), record.end());
        if !record.op().runs_on_gpu() {
            self.latest_tick_converted = self.latest_tick_converted.max(Ticks(end));
            (start, end) = (self.nanos(start), self.nanos(end));
        } else if let Some(encode) = &route.series {
            let mut series = Series(Some(current.take(route)));
            encode(&Routed { record, start, end, client_data }, &mut series);
            (current.0, self.latest_end) = (series.0, self.latest_end.max(end));
            return;
        } else if end == 0 && start == gpu::UNTIMED_START {
            // The ABI has no way to say that times are missing, and clients wait for the record.
            start = self.nanos(record.arg(gpu::LAUNCHED));
            end = start;
        } else if end == 0 {
            // Its queue was destroyed before it ended, and the ABI has no way to say so.
            return current.count_as_dropped(route);
        }
        self.latest_end = self.latest_end.max(end);
        current.push(route, &Routed { record, start, end, client_data });
    }

    /// Adds a record's balance, and retires its ID if that was the last record.
    ///
    /// An ID retires for the contexts that are started. A client that has stopped since the work
    /// began still gets its record, and so its retirement.
    #[inline(never)]
    fn settle(
        &mut self,
        current: &mut CurrentBuffer,
        id: CorrelationId,
        change: i32,
        seen_by: ExactSet,
    ) {
        let Some(seen_by) = self.balances.add(id, change, seen_by) else { return };
        let started = interest::started();
        let (stopped_since, able) = (seen_by - started, interest::ever_started() - self.cut_off);
        self.retire(current, id, |route| {
            let index = route.context.index();
            started.contains(index)
                || able.contains(index)
                    && !(route.buffer.client().contexts.load() & stopped_since).is_empty()
        });
    }

    #[inline(always)]
    fn retire(
        &self,
        current: &mut CurrentBuffer,
        id: CorrelationId,
        is_for: impl Fn(&Route) -> bool,
    ) {
        // Clients check that an ID retires strictly after its records have ended.
        let (start, end) = (self.latest_end + 1, self.latest_end + 1);
        let header = Header::new(Op::RETIREMENT, ContextSet::NONE, 0);
        let fixed: [u64; ARGS] = [header.0, 0, id.0, 0, start, end];
        let record = Record::from_parts(&fixed, &[]);
        for route in Route::of(Op::RETIREMENT).filter(|route| is_for(route)) {
            current.push(route, &Routed { record, start, end, client_data: ClientData::default() });
        }
    }
}
