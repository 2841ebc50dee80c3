//! Sends records to the buffers of the contexts that wanted them, with times in nanoseconds.

use super::retire::{self, Balances};
use super::shortcut::{Plans, Run};
use crate::client::Filling;
use crate::{RingId, Route, Routed, Series, clock, context, is_selected};
use rocprof_record::layout::{ARGS, gpu};
use rocprof_record::{Anchor, ContextSet, CorrelationId, Header, Line, Op};
use rocprof_record::{Record, Records, Tag, Ticks, Timeline};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_ANCHORS: usize = 4096;

/// Tells a record from all others, also from the other work of the same call.
type Identity = (CorrelationId, Op, u64);

fn identity(record: &Record) -> Identity {
    (record.id(), record.op(), if record.op().runs_on_gpu() { record.arg(gpu::SERIAL) } else { 0 })
}

#[derive(Default)]
pub(super) struct Router {
    timeline: Timeline,
    line: Line,
    /// No later tick has been converted.
    horizon: Ticks,
    balances: Balances,
    /// No record that has been routed ends later, in nanoseconds.
    latest_end: u64,
    /// The contexts that get no more.
    cut_off: ContextSet,
    /// A record is published before its slot is freed, so each ring's last may still look open.
    last_routed: FxHashMap<u32, Identity>,
    /// While contexts are being cut off: the records that were open and have not come since.
    unfinished: FxHashSet<Identity>,
}

/// Keeps a buffer locked for as long as records go to the same one.
#[derive(Default)]
struct Outlet(Option<Filling>);

impl Outlet {
    #[inline(always)]
    fn take(&mut self, route: &Route) -> Filling {
        let kept = self.0.take().filter(|filling| std::ptr::eq(filling.buffer, route.buffer));
        kept.unwrap_or_else(|| route.buffer.lock())
    }

    #[inline(always)]
    fn push(&mut self, route: &Route, routed: &Routed) {
        let write = |place: &mut _| (route.encode)(routed, place);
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

    pub(super) fn route(&mut self, ring: RingId, words: &[u64]) {
        if !(Route::contexts() - self.cut_off).intersects(context::ever_started()) {
            return;
        }
        self.follow_clock();
        let tracks_retirement = is_selected(Op::RETIREMENT);
        let (mut outlet, mut plans) = (Outlet::default(), Plans::new());
        let (mut rest, mut last) = (words, &words[..0]);
        while let Some((record, after)) = Record::split_first(rest) {
            let (this, contexts) =
                (std::mem::replace(&mut rest, after), record.header().contexts());
            if !record.op().is_event() {
                continue;
            }
            last = this;
            self.deliver(&mut outlet, record);
            if tracks_retirement {
                self.settle(&mut outlet, record.id(), record.balance(), contexts);
            } else if plans.learn(&record, contexts - self.cut_off)
                && let run @ Run { words_read: 1.., .. } =
                    self.take_shortcut(&mut outlet, &plans, rest)
            {
                (last, rest) = (&rest[run.last..], &rest[run.words_read..]);
            }
        }
        self.last_routed.extend(Records(last).next().map(|record| (ring.0, identity(&record))));
        if !self.unfinished.is_empty() {
            Records(words).for_each(|record| _ = self.unfinished.remove(&identity(&record)));
        }
    }

    fn take_shortcut(&mut self, outlet: &mut Outlet, plans: &Plans, words: &[u64]) -> Run {
        let Some(filling) = &mut outlet.0 else {
            return plans.follow(words, self.line, (None, &mut [])).0;
        };
        let (buffer, mut run) = (filling.buffer, Run::default());
        filling.extend(|room| {
            let written;
            (run, written) = plans.follow(words, self.line, (Some(buffer), room));
            written
        });
        if run.latest_tick != 0 {
            self.horizon = self.horizon.max(Ticks(run.latest_tick));
            self.latest_end = self.latest_end.max(self.nanos(run.latest_tick));
        }
        run
    }

    pub(super) fn settle_dropped(&mut self) {
        for (id, share, contexts) in retire::take_dropped() {
            self.settle(&mut Outlet::default(), id, share, contexts);
        }
    }

    /// The first step of cutting contexts off. A sweep must come between the two.
    pub(super) fn watch(&mut self, open: &[u64]) {
        self.unfinished = Records(open).map(|record| identity(&record)).collect();
        self.last_routed.values().for_each(|last| _ = self.unfinished.remove(last));
    }

    /// Settles what the contexts leave open, and retires their IDs. They get nothing afterwards.
    pub(super) fn cut_off(&mut self, contexts: ContextSet, open: &[u64]) {
        let contexts = contexts - self.cut_off;
        let unfinished = std::mem::take(&mut self.unfinished);
        let mut open: Vec<Record> = Records(open)
            .filter(|record| unfinished.contains(&identity(record)))
            .filter(|record| record.header().contexts().intersects(contexts))
            .collect();
        // Innermost first.
        open.sort_by_key(|record| std::cmp::Reverse(record.id()));
        self.follow_clock();
        let now = self.nanos(clock::now().0).max(self.latest_end);
        self.latest_end = now;

        let mut outlet = Outlet::default();
        let mut ids: FxHashSet<CorrelationId> = self.balances.unsettled(contexts).collect();
        for record in open {
            ids.insert(record.id());
            let left = record.header().contexts() & contexts;
            for route in
                Route::of(record.op()).filter(|route| left.intersects(route.context.as_set()))
            {
                if record.op().runs_on_gpu() {
                    outlet.count_as_dropped(route);
                } else if route.ends_with_client {
                    let start = self.nanos(record.start()).min(now);
                    outlet.push(route, &Routed { record, start, end: now, tag: Tag::default() });
                }
            }
        }
        let audience = contexts & context::ever_started();
        for id in ids {
            self.retire(&mut outlet, id, |route| audience.intersects(route.context.as_set()));
        }
        self.cut_off = self.cut_off | contexts;
    }

    /// Adds an anchor before the estimate can stray. The line so far is pinned first, so that
    /// a tick converts to the same time for ever.
    fn follow_clock(&mut self) {
        let now = clock::anchor();
        if self.timeline.is_anchor_due(now.nanos) {
            self.timeline
                .push(Anchor { ticks: self.horizon, nanos: self.timeline.nanos(self.horizon) });
            self.timeline.push(now);
            self.timeline.thin(MAX_ANCHORS);
            self.line = Line::default();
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
    fn deliver(&mut self, outlet: &mut Outlet, record: Record) {
        let contexts = record.header().contexts() - self.cut_off;
        for route in Route::of(record.op()) {
            if !contexts.intersects(route.context.as_set()) {
                continue;
            }
            let (mut start, mut end) = (record.start(), record.end());
            if !record.op().runs_on_gpu() {
                self.horizon = self.horizon.max(Ticks(end));
                (start, end) = (self.nanos(start), self.nanos(end));
            } else if let Some(encode) = &route.series {
                let (mut series, tag) =
                    (Series(Some(outlet.take(route))), record.tag(route.context.index()));
                encode(&Routed { record, start, end, tag }, &mut series);
                (outlet.0, self.latest_end) = (series.0, self.latest_end.max(end));
                continue;
            } else if end == 0 {
                // Its queue went first, and the ABI has no way to say so.
                outlet.count_as_dropped(route);
                continue;
            }
            self.latest_end = self.latest_end.max(end);
            let tag = record.tag(route.context.index());
            outlet.push(route, &Routed { record, start, end, tag });
        }
    }

    /// An ID retires for the contexts that are started. A client that has stopped since the work
    /// began still gets its record, and so its retirement.
    #[inline(never)]
    fn settle(&mut self, outlet: &mut Outlet, id: CorrelationId, share: i32, seen_by: ContextSet) {
        let Some(seen_by) = self.balances.add(id, share, seen_by) else { return };
        let started = context::started();
        let (stragglers, able) = (seen_by - started, context::ever_started() - self.cut_off);
        self.retire(outlet, id, |route| {
            let context = route.context.as_set();
            started.intersects(context)
                || able.intersects(context)
                    && route.buffer.client().contexts().intersects(stragglers)
        });
    }

    #[inline(always)]
    fn retire(&self, outlet: &mut Outlet, id: CorrelationId, is_for: impl Fn(&Route) -> bool) {
        let (start, end) = (self.latest_end, self.latest_end);
        let header = Header::new(Op::RETIREMENT, ContextSet::NONE, 0);
        let fixed: [u64; ARGS] = [header.0, 0, id.0, 0, start, end];
        let record = Record::from_parts(&fixed, &[]);
        for route in Route::of(Op::RETIREMENT).filter(|route| is_for(route)) {
            outlet.push(route, &Routed { record, start, end, tag: Tag::default() });
        }
    }
}
