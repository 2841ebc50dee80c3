//! Counts how often something happened, and for how long.

use rocprof_record::definition::{RunTotal, Total};
use rocprof_record::{Header, Op, Record};

/// Accumulates durations, in any one unit. The tracer's totals, the summary and the exports'
/// statistics are all built on it. It has no minimum and no squares, because the drain thread
/// updates one for every record; the readers that need those keep them beside it.
#[derive(Clone, Copy, Default)]
// Side by side, the count and the sum would be added as a vector, which is slower.
#[repr(C)]
pub struct Durations {
    pub count: u64,
    pub max: u64,
    pub sum: u64,
    /// The number of records with no end, which are in none of the other figures.
    pub unfinished: u64,
}

impl Durations {
    /// Returns the totals of one duration.
    #[inline(always)]
    pub fn of(duration: u64) -> Self {
        Self { count: 1, max: duration, sum: duration, unfinished: 0 }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        if end == 0 {
            self.unfinished += 1;
            return;
        }
        // A thread that moves to another core may find its counter a few ticks behind.
        let duration = end.saturating_sub(start);
        self.count += 1;
        self.sum = self.sum.wrapping_add(duration);
        self.max = self.max.max(duration);
    }

    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
    }

    pub fn scaled(self, factor: f64) -> Self {
        let scale = |duration: u64| (duration as f64 * factor).round() as u64;
        Self { sum: scale(self.sum), max: scale(self.max), ..self }
    }
}

/// Sums the records that have the same operation, variant and first argument.
#[derive(Clone, Copy)]
pub struct Tally {
    pub op: Op,
    pub variant: u8,
    pub site: u64,
    pub durations: Durations,
}

impl Tally {
    #[inline(always)]
    pub fn of(record: &Record) -> Self {
        let mut durations = Durations::default();
        durations.add(record.start(), record.end());
        Self { op: record.op(), variant: record.header().variant(), site: record.arg(0), durations }
    }
}

/// Converts between a tally and the definitions that store one.
macro_rules! stored_as {
    ($($definition:ident),*) => {$(
        impl From<Tally> for $definition {
            fn from(Tally { op, variant, site, durations }: Tally) -> Self {
                let Durations { count, max, sum, unfinished } = durations;
                Self { op: op.0.into(), variant: variant.into(), site, count, sum, max, unfinished }
            }
        }

        impl From<$definition> for Tally {
            fn from(stored: $definition) -> Self {
                let $definition { op, variant, site, count, sum, max, unfinished } = stored;
                let (op, variant) = (Op((op % Header::MAX_OPS as u64) as u16), variant as u8);
                Self { op, variant, site, durations: Durations { count, max, sum, unfinished } }
            }
        }
    )*};
}

stored_as!(Total, RunTotal);
