//! Accumulates the statistics of one column over many dispatches.

/// Holds the count, the sum, the extremes and the variance of some values.
#[derive(Clone, Copy, Default)]
pub struct ValueStats {
    pub count: u64,
    pub total: f64,
    /// The least value. It and `max` are zero while the count is.
    pub min: f64,
    pub max: f64,
    /// The sum of the squared distances from the mean, updated by Welford's method.
    squares: f64,
}

impl ValueStats {
    pub fn add(&mut self, value: f64) {
        let before = self.mean();
        (self.min, self.max) =
            before.map_or((value, value), |_| (self.min.min(value), self.max.max(value)));
        self.count += 1;
        self.total += value;
        self.squares +=
            (value - before.unwrap_or(value)) * (value - self.total / self.count as f64);
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }

    /// Returns the sample variance.
    pub fn variance(&self) -> f64 {
        if self.count < 2 { 0.0 } else { self.squares.max(0.0) / (self.count - 1) as f64 }
    }
}
