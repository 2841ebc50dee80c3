//! Finds the steps that are much slower than the median, and saves a snapshot of each.

use rocprof_core::clock;
use rocprof_os::warn;
use rocprof_settings::quoted;
use rocprof_trace::text::time;
use rocprof_trace::{Snapshot, SnapshotSource, StepTotals};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// The median is that of this many last steps, and there is none until the least number.
const RECENT_STEPS: usize = 100;
const LEAST_STEPS: usize = 5;
/// A snapshot has this many steps before the slow one, to compare it with.
const EARLIER_STEPS: usize = 10;
/// The backlog must hold what is recorded while a snapshot is written.
const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;

/// Says which steps get a snapshot.
#[derive(Clone, Copy)]
pub struct SlowSteps {
    /// How many times the median a step must take.
    pub factor: f64,
    /// The most snapshots that one process takes.
    pub limit: u32,
}

pub(super) struct SlowStepWatch {
    settings: SlowSteps,
    /// The push and the time of each recent step.
    pub(super) recent: VecDeque<(u64, u64)>,
    taken: u32,
}

/// Describes a step that is to get a snapshot.
pub(crate) struct SlowStep {
    number: u64,
    nanos: u64,
    median: u64,
    /// The `CLOCK_BOOTTIME` at which the snapshot begins.
    since: u64,
}

impl SlowStepWatch {
    pub(super) fn new(settings: SlowSteps) -> Self {
        Self { settings, recent: VecDeque::new(), taken: 0 }
    }

    pub(super) fn add(&mut self, step: &StepTotals) -> Option<SlowStep> {
        let slow = self.judge(step);
        self.taken += u32::from(slow.is_some());
        self.recent.push_back((step.push, step.end - step.start));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_STEPS));
        slow
    }

    fn judge(&self, step: &StepTotals) -> Option<SlowStep> {
        (self.taken < self.settings.limit && self.recent.len() >= LEAST_STEPS).then_some(())?;
        let mut times = Vec::from_iter(self.recent.iter().map(|recent| recent.1));
        let (nanos, median) =
            (step.end - step.start, *times.select_nth_unstable(self.recent.len() / 2).1);
        let since = self.recent[self.recent.len().saturating_sub(EARLIER_STEPS)].0;
        let is_slow = nanos as f64 >= median as f64 * self.settings.factor;
        is_slow.then_some(SlowStep { number: step.number, nanos, median, since })
    }
}

impl SlowStep {
    /// Saves the snapshot of this process's `trace`, which is in `directory`. It waits for storage.
    pub(crate) fn save_snapshot(self, trace: Option<PathBuf>, directory: &Path) {
        let (Self { number, nanos, median, since }, Some(trace)) = (self, trace) else { return };
        // The launcher gives each rank a directory, and the ranks' snapshots belong together.
        let is_of_rank =
            directory.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"rank-"));
        let of_job = directory.parent().filter(|_| is_of_rank && crate::has_launcher());
        let directory = &of_job.unwrap_or(directory).join(format!("slow-step-{number}"));
        let since = clock::realtime().saturating_sub(clock::boottime().0.saturating_sub(since));
        let snapshot =
            Snapshot { directory, number, since, max_bytes: MAX_SNAPSHOT_BYTES, progress: &[] };
        let step =
            format!("step {number} took {}, and the median is {}", time(nanos), time(median));
        match SnapshotSource::open(&trace).and_then(|source| source.save(snapshot)) {
            Ok(_) => warn(format_args!("{step}; run: rocprof-rs summary {}", quoted(directory))),
            Err(error) => warn(format_args!("{step}; no snapshot: {error}")),
        }
    }
}
