//! Remembers when each thread ran tasks, until the barrier in which it ran them has been read.

use rustc_hash::FxHashMap;

/// At this many stretches of one thread, each two are merged.
const MAX_STRETCHES: usize = 1 << 11;
/// At this many threads, all are forgotten.
const MAX_THREADS: usize = 1 << 10;

/// A stretch of time in which a thread ran one task or several.
#[derive(Clone, Copy)]
pub(crate) struct Tasks {
    pub(crate) start: u64,
    pub(crate) end: u64,
    running: u64,
}

impl Tasks {
    /// Returns the share of the stretch that its tasks fill.
    pub(crate) fn load(&self) -> f64 {
        self.running as f64 / (self.end - self.start).max(1) as f64
    }
}

#[derive(Default)]
pub(crate) struct RecentTasks(FxHashMap<u32, Vec<Tasks>>);

impl RecentTasks {
    /// Adds a task, which replaces those that ran inside it.
    pub(crate) fn add(&mut self, tid: u32, [start, end]: [u64; 2]) {
        if self.0.len() >= MAX_THREADS {
            self.0.clear();
        }
        let all = self.0.entry(tid).or_default();
        while all.pop_if(|inner| inner.start >= start).is_some() {}
        all.push(Tasks { start, end, running: end - start });
        if all.len() >= MAX_STRETCHES {
            let merge = |two: &[Tasks]| Tasks {
                start: two[0].start,
                end: two[0].end.max(two[1].end),
                running: two[0].running.saturating_add(two[1].running),
            };
            *all = all.chunks(2).map(merge).collect();
        }
    }

    /// Removes and returns what a thread has run since that moment.
    pub(crate) fn take_since(&mut self, tid: u32, start: u64) -> Vec<Tasks> {
        let Some(all) = self.0.get_mut(&tid) else { return Vec::new() };
        all.split_off(all.partition_point(|tasks| tasks.start < start))
    }
}
