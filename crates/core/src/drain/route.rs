//! Sends records to the buffers of the contexts that wanted them, with times in nanoseconds.

use super::retire::{self, Balances};
use crate::{Context, clock, context, is_selected};
use rocprof_record::layout::{ARGS, balance_bits};
use rocprof_record::{Anchor, ContextSet, CorrelationId, Header, Nanos, Op};
use rocprof_record::{Record, Records, Ticks, Timeline};

const MAX_ANCHORS: usize = 4096;

pub(super) struct Router {
    timeline: Timeline,
    /// No later tick has been converted.
    horizon: Ticks,
    balances: Balances,
    /// No record that has been routed ends later.
    latest_end: Nanos,
}

impl Default for Router {
    fn default() -> Self {
        let mut timeline = Timeline::default();
        timeline.push(clock::anchor());
        Self { timeline, horizon: Ticks(0), balances: Balances::default(), latest_end: Nanos(0) }
    }
}

impl Router {
    pub(super) fn route(&mut self, words: &[u64]) {
        let buffered = context::buffered();
        if buffered.is_empty() {
            return;
        }
        self.follow_clock();
        let tracks_retirement = is_selected(Op::RETIREMENT);
        for record in Records(words).filter(|record| record.op().is_event()) {
            let contexts = record.header().contexts() & buffered;
            if !contexts.is_empty() {
                self.deliver(&record, contexts);
            }
            if tracks_retirement && self.balances.add(record.id(), record.balance()) {
                self.retire(record.id());
            }
        }
    }

    pub(super) fn settle_dropped(&mut self) {
        for (id, share) in retire::take_dropped() {
            if self.balances.add(id, share) {
                self.retire(id);
            }
        }
    }

    /// Notes the IDs of records that may never end.
    pub(super) fn expect(&mut self, open: &[u64]) {
        let traced = Records(open).filter(|record| !record.header().contexts().is_empty());
        traced.for_each(|record| self.balances.expect(record.id()));
    }

    pub(super) fn retire_the_rest(&mut self) {
        self.latest_end = self.latest_end.max(clock::boottime());
        self.balances.take_all().into_iter().for_each(|id| self.retire(id));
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
        }
    }

    fn deliver(&mut self, record: &Record, contexts: ContextSet) {
        let (mut start, mut end) = (record.start(), record.end());
        if !record.op().runs_on_gpu() {
            self.horizon = self.horizon.max(Ticks(end));
            [start, end] = [start, end].map(|ticks| self.timeline.nanos(Ticks(ticks)).0);
        }
        self.latest_end = self.latest_end.max(Nanos(end));
        let origin = u64::from(record.tid().0) | balance_bits(record.balance());
        for context in contexts.indices().map(Context) {
            let header = Header::new(record.op(), context.as_set(), record.args().len())
                .with_variant(record.header().variant())
                .with_externals();
            let fixed = [header.0, origin, record.id().0, record.ancestor().0, start, end];
            if let Some(buffer) = context.buffer(record.op()) {
                buffer.push(&[&fixed, record.args(), &[record.external(context.index())]]);
            }
        }
    }

    fn retire(&mut self, id: CorrelationId) {
        let now = self.latest_end.0;
        for context in context::retirement_audience().indices().map(Context) {
            let header = Header::new(Op::RETIREMENT, context.as_set(), 0);
            let fixed: [u64; ARGS] = [header.0, 0, id.0, 0, now, now];
            if let Some(buffer) = context.buffer(Op::RETIREMENT) {
                buffer.push(&[&fixed]);
            }
        }
    }
}
