//! Spreads a rank's time in communication over the steps of the heat map.

use crate::scan::extent::Extent;
use rocprof_trace::Process;

/// The number of equal steps into which the run is divided.
const STEPS: usize = 200;

/// The stretch of the run that the heat map shows.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) start: u64,
    pub(super) length: u64,
}

impl Axis {
    /// Returns the time in which any of the processes that communicate ran, within its window.
    pub(super) fn of(processes: &[&Process]) -> Self {
        let mut all = Extent::NONE;
        for process in processes.iter().filter(|it| !it.catalog.communicators.is_empty()) {
            let timeline = &process.catalog.timeline;
            let Some((first, last)) = timeline.first().zip(timeline.last()) else { continue };
            let [from, to] = process.window().unwrap_or([first.nanos, last.nanos]);
            all.add(first.nanos.max(from).0, last.nanos.min(to).0);
        }
        let Extent { start, end } = all.get().unwrap_or(Extent { start: 0, end: 0 });
        Self { start, length: (end - start).max(1) }
    }

    #[inline]
    fn position(self, moment: u64) -> f64 {
        moment.saturating_sub(self.start).min(self.length) as f64 / self.length as f64
            * STEPS as f64
    }
}

/// Holds, for each step, the share of it that one rank spent in communication.
pub(super) struct Heat(Vec<f64>);

impl Default for Heat {
    fn default() -> Self {
        Self(vec![0.0; STEPS])
    }
}

impl Heat {
    /// Adds a stretch, of which the share `weight` counts.
    #[inline]
    pub(super) fn add(&mut self, axis: Axis, times: [u64; 2], weight: f64) {
        let [from, to] = times.map(|moment| axis.position(moment));
        let steps = self.0.iter_mut().enumerate().take(to as usize + 1).skip(from as usize);
        for (step, share) in steps {
            *share += weight * (to.min(step as f64 + 1.0) - from.max(step as f64));
        }
    }

    /// Returns the percentage of each step, or `None` for one that is outside the process's events
    /// or has a pause and no communication.
    pub(super) fn percents(
        &self,
        axis: Axis,
        process: &Process,
        events: Extent,
    ) -> Vec<Option<u8>> {
        let mut paused = Self::default();
        process.pauses().for_each(|pause| paused.add(axis, pause.map(|moment| moment.0), 1.0));
        let recorded = axis.position(events.start) as usize..=axis.position(events.end) as usize;
        let percent = |(step, (&share, paused)): (usize, (&f64, f64))| {
            let is_known = recorded.contains(&step) && (paused == 0.0 || share > 0.0);
            is_known.then(|| (100.0 * share.min(1.0)).round() as u8)
        };
        self.0.iter().zip(paused.0).enumerate().map(percent).collect()
    }
}
