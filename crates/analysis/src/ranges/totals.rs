//! The times that each node of the tree of ranges holds.

/// The totals of all the ranges that have one path of names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RangeTotals {
    pub(super) calls: u64,
    /// The number of calls that never ended, and so count only until the end of their process.
    pub(super) unfinished: u64,
    pub(super) inclusive: u64,
    /// The host time of the ranges in it, on its own thread.
    pub(super) nested: u64,
    pub(super) kernels: u64,
    pub(super) copies: u64,
}

impl RangeTotals {
    pub(super) fn exclusive(&self) -> u64 {
        self.inclusive.saturating_sub(self.nested)
    }

    pub(super) fn add_gpu_time(&mut self, other: &Self) {
        self.kernels = self.kernels.saturating_add(other.kernels);
        self.copies = self.copies.saturating_add(other.copies);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.unfinished += other.unfinished;
        self.inclusive = self.inclusive.saturating_add(other.inclusive);
        self.nested = self.nested.saturating_add(other.nested);
        self.add_gpu_time(other);
    }

    /// Scales the host times.
    pub(super) fn scaled(self, factor: f64) -> Self {
        let scale = |time: u64| (time as f64 * factor).round() as u64;
        Self { inclusive: scale(self.inclusive), nested: scale(self.nested), ..self }
    }
}
