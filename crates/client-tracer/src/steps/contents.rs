//! Sums what happened during a step, by operation and site.

use rocprof_record::layout::gpu;
use rocprof_record::{Op, Record};
use rocprof_trace::{SiteTotal, StepTotals};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A step with more different sites leaves the later ones out.
const MAX_SITES: usize = 4096;
/// A site is stored only if it has one part in this many of the step's time.
const LEAST_PART: u64 = 200;

#[derive(Default)]
pub(super) struct Contents {
    /// The count of each site, and its time in the records' own unit.
    sites: FxHashMap<(Op, u8, u64), (u32, u64)>,
    pub(super) gpu_nanos: u64,
    /// The end of the last GPU work, in `CLOCK_BOOTTIME`.
    pub(super) gpu_end: u64,
    /// The ticks at which the latest of its events began.
    pub(super) last_began: u64,
}

/// Returns the ticks at which an event began, or at which GPU work was launched.
pub(super) fn began(record: &Record) -> u64 {
    if record.op().runs_on_gpu() { record.arg(gpu::LAUNCHED) } else { record.start() }
}

impl Contents {
    pub(super) fn add(&mut self, record: &Record, site: u64) {
        let time = record.end().saturating_sub(record.start());
        if record.op().runs_on_gpu() {
            self.gpu_nanos = self.gpu_nanos.saturating_add(time);
            self.gpu_end = self.gpu_end.max(record.end());
        }
        self.last_began = self.last_began.max(began(record));
        self.add_site((record.op(), record.header().variant(), site), (1, time));
    }

    fn add_site(&mut self, key: (Op, u8, u64), (count, time): (u32, u64)) {
        if self.sites.len() < MAX_SITES || self.sites.contains_key(&key) {
            let total = self.sites.entry(key).or_default();
            *total = (total.0.saturating_add(count), total.1.saturating_add(time));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.sites.into_iter().for_each(|(key, total)| self.add_site(key, total));
        self.gpu_nanos = self.gpu_nanos.saturating_add(other.gpu_nanos);
        self.gpu_end = self.gpu_end.max(other.gpu_end);
        self.last_began = self.last_began.max(other.last_began);
    }

    /// Returns the sites with the most time, in a step of that length.
    pub(super) fn largest(&self, step_nanos: u64, nanos_per_tick: f64) -> Vec<SiteTotal> {
        let total = |(&(op, variant, site), &(count, time)): (&(Op, u8, u64), &(u32, u64))| {
            let nanos = if op.runs_on_gpu() { time } else { (time as f64 * nanos_per_tick) as u64 };
            SiteTotal { op, variant, site, count, nanos }
        };
        let mut sites: Vec<_> =
            self.sites.iter().map(total).filter(|it| it.nanos > step_nanos / LEAST_PART).collect();
        sites.sort_unstable_by_key(|it| (Reverse(it.nanos), it.op, it.site));
        sites.truncate(StepTotals::MAX_SITES);
        sites
    }
}
