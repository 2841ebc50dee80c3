//! The start and the end of a piece of GPU work.

/// Two moments on one clock. Where it is used says which: a GPU's ticks, the runtime's timestamps,
/// or nanoseconds. The default, with both zero, stands for work that has no times.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
}

impl Interval {
    /// Returns it with the earlier moment first.
    #[inline(always)]
    pub(crate) fn ordered(self) -> Self {
        Self { start: self.start.min(self.end), end: self.start.max(self.end) }
    }

    /// Converts both moments to another clock.
    #[inline(always)]
    pub(crate) fn map(self, convert: impl Fn(u64) -> u64) -> Self {
        Self { start: convert(self.start), end: convert(self.end) }
    }
}
