//! Reports how far the reading of a trace has come.

use parking_lot::Mutex;
use rocprof_trace::{Error, Event, Outcome, Process};

const STRIDE: u64 = 1 << 16;
/// The share of a process's remaining progress that one pass gets, since more passes may follow.
const PASS: f64 = 0.6;

/// Receives the share of the work that is done, on any thread.
pub type Report<'a> = &'a mut (dyn FnMut(f64) + Send);

/// Sums the progress of all threads.
pub(crate) struct RunProgress<'a> {
    /// The number of events in all.
    all: f64,
    /// The number of events that are done, and where to report that.
    done: Mutex<(f64, Report<'a>)>,
}

impl<'a> RunProgress<'a> {
    pub(crate) fn new(processes: &[&Process], report: Report<'a>) -> Self {
        let all: f64 = processes.iter().map(|process| process.finished_events() as f64).sum();
        Self { all: all.max(1.0), done: Mutex::new((0.0, report)) }
    }

    pub(crate) fn advance(&self, events: f64) {
        let (done, report) = &mut *self.done.lock();
        *done += events;
        report((*done / self.all).min(1.0));
    }
}

/// Makes the passes over one process, and reports their progress.
pub(crate) struct ProgressMeter<'a> {
    advance: &'a dyn Fn(f64),
    /// The part of the process's events that has not been reported as done.
    left: f64,
}

impl<'a> ProgressMeter<'a> {
    pub(crate) fn new(process: &Process, advance: &'a dyn Fn(f64)) -> Self {
        Self { advance, left: process.finished_events() as f64 }
    }

    pub(crate) fn finish(self) {
        (self.advance)(self.left);
    }

    #[inline(always)]
    pub(crate) fn pass(
        &mut self,
        process: &Process,
        visit: impl FnMut(&Event),
    ) -> Result<Outcome, Error> {
        self.pass_over(process, &|_| true, visit)
    }

    /// Visits a process's events, with their shared names. It may skip the chunks whose offset
    /// `is_wanted` rejects.
    #[inline(always)]
    pub(crate) fn pass_over(
        &mut self,
        process: &Process,
        is_wanted: &dyn Fn(u64) -> bool,
        mut visit: impl FnMut(&Event),
    ) -> Result<Outcome, Error> {
        let strides = (process.finished_events() / STRIDE).max(1);
        let (step, mut seen) = (PASS * self.left / strides as f64, 0u64);
        process.for_each_event_with_shared_names(is_wanted, |event| {
            visit(&event);
            seen += 1;
            if seen.is_multiple_of(STRIDE) {
                self.left -= step;
                (self.advance)(step);
            }
            Ok(())
        })
    }
}
