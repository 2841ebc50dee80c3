//! Counts the GPU work whose times had to be moved, because the runtime's estimate of the GPU's
//! clock put it before its launch or in the future.

use rocprof_trace::text::{grouped, time};

/// The least shift that is counted. A smaller one is within the accuracy that the runtime aims for.
const LEAST_NANOS: u64 = 1000;

#[derive(Default)]
pub(crate) struct Shifts {
    count: u64,
    largest: u64,
}

impl Shifts {
    #[inline(always)]
    pub(crate) fn add(&mut self, nanos: u64) {
        if nanos > LEAST_NANOS {
            self.count += 1;
            self.largest = self.largest.max(nanos);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        (self.count, self.largest) = (self.count + other.count, self.largest.max(other.largest));
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let (count, largest) = (grouped(self.count), time(self.largest));
        (self.count > 0).then(|| {
            format!(
                "the runtime's clock for the GPU is off: {count} of the kernels and copies were \
                 moved by up to {largest}, to lie between their launch and their collection"
            )
        })
    }
}
