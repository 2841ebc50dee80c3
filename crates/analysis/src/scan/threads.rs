//! Finds the OpenMP state of each thread of a process.

use crate::openmp::Thread;
use rustc_hash::FxHashMap;

/// The number of threads at which all are forgotten, since a program may start threads without end.
const MAX_THREADS: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct Threads {
    indices: FxHashMap<u32, usize>,
    threads: Vec<Thread>,
    /// The latest thread and its index. A chunk's records are nearly all of one thread.
    last: Option<(u32, usize)>,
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
            self.threads.clear();
            self.indices.clear();
        }
        let index = *self.indices.entry(tid).or_insert_with(|| {
            self.threads.push(Thread::default());
            self.threads.len() - 1
        });
        self.last = Some((tid, index));
        index
    }
}
