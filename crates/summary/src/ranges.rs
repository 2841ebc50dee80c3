//! The tree of ranges, as the command has worked it out.

/// Of all the ranges with one path of names. In a summary, the times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RangeTotals {
    pub calls: u64,
    /// Those of the calls that count only until their process ended.
    pub unfinished: u64,
    pub inclusive: u64,
    /// The host time of the ranges in it, on its own thread.
    pub nested: u64,
    pub kernels: u64,
    pub copies: u64,
}

impl RangeTotals {
    pub fn exclusive(&self) -> u64 {
        self.inclusive.saturating_sub(self.nested)
    }

    pub fn add_gpu_time(&mut self, other: &Self) {
        self.kernels = self.kernels.saturating_add(other.kernels);
        self.copies = self.copies.saturating_add(other.copies);
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.unfinished += other.unfinished;
        self.inclusive = self.inclusive.saturating_add(other.inclusive);
        self.nested = self.nested.saturating_add(other.nested);
        self.add_gpu_time(other);
    }

    /// Scales the host times.
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |time: u64| (time as f64 * factor).round() as u64;
        Self { inclusive: scale(self.inclusive), nested: scale(self.nested), ..self }
    }
}

pub struct RangeRow {
    pub depth: usize,
    pub name: String,
    /// Its GPU times include its children's.
    pub totals: RangeTotals,
}

#[derive(Default)]
pub struct RangeRows {
    /// Each after its parent.
    pub rows: Vec<RangeRow>,
    /// These two count the whole tree, of which the rows are a part.
    pub paths: usize,
    pub unfinished: u64,
}
