//! What is kept for each thread of a process.

use crate::answers::Overhead;
use crate::openmp;
use rustc_hash::FxHashMap;
use std::num::Saturating;

/// A program may start threads without end. Beyond this many, all are forgotten.
const MAX_THREADS: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct Thread {
    /// The nanoseconds that recording is thought to have cost it.
    pub(crate) cost: Saturating<u64>,
    pub(crate) openmp: openmp::Thread,
}

#[derive(Default)]
pub(crate) struct Threads {
    indices: FxHashMap<u32, usize>,
    threads: Vec<Thread>,
    /// A chunk's records are nearly all of one thread.
    last: Option<(u32, usize)>,
    total_cost: Saturating<u64>,
    greatest_cost: u64,
}

impl Threads {
    #[inline(always)]
    pub(crate) fn at(&mut self, tid: u32) -> &mut Thread {
        let index = match self.last {
            Some((last, index)) if last == tid => index,
            _ => self.switch_to(tid),
        };
        &mut self.threads[index]
    }

    #[inline(never)]
    fn switch_to(&mut self, tid: u32) -> usize {
        if self.threads.len() >= MAX_THREADS {
            self.forget();
        }
        let index = *self.indices.entry(tid).or_insert_with(|| {
            self.threads.push(Thread::default());
            self.threads.len() - 1
        });
        self.last = Some((tid, index));
        index
    }

    fn forget(&mut self) {
        for thread in self.threads.drain(..) {
            self.total_cost += thread.cost;
            self.greatest_cost = self.greatest_cost.max(thread.cost.0);
        }
        self.indices.clear();
    }

    pub(crate) fn add_costs_to(mut self, overhead: &mut Overhead) {
        self.forget();
        overhead.total_ns = overhead.total_ns.saturating_add(self.total_cost.0);
        overhead.busiest_thread_ns = overhead.busiest_thread_ns.max(self.greatest_cost);
    }
}
