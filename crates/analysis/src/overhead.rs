//! The part of tracing's cost that is measured: the time for which threads waited for the profiler.
//!
//! The cost of each record is left out, since timing a record would double that cost.

use crate::answers::{Overhead, sum};
use rocprof_record::{Wait, Waits};

const METHOD: &str = "the measured time for which the program's threads waited for the profiler";

impl Default for Overhead {
    fn default() -> Self {
        Self {
            method: METHOD,
            total_ns: 0,
            busiest_thread_ns: 0,
            serialized_kernels: false,
            full_ring_ns: 0,
        }
    }
}

impl Overhead {
    /// Adds the waits of one process.
    pub(crate) fn add(&mut self, waits: &Waits) {
        for total in Wait::ALL.map(|wait| waits.of(wait)) {
            self.total_ns = sum([self.total_ns, total.nanos]);
            self.busiest_thread_ns = self.busiest_thread_ns.max(total.longest_nanos);
        }
        self.full_ring_ns = self.full_ring_ns.max(waits.of(Wait::FullRing).nanos);
    }

    pub(crate) fn warning(&self) -> Option<String> {
        self.serialized_kernels.then(|| {
            "counting serialized the kernels, so the run is slower than without counters, and shows \
             nothing about idle time, overlap or launch latency"
                .to_owned()
        })
    }
}
