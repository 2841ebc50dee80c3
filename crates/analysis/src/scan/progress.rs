//! Reports how far the reading of a trace has come.

use rocprof_trace::{Error, Event, Outcome, Process};

const STRIDE: u64 = 1 << 16;
/// The share of a process's remaining progress that one pass gets, since more passes may follow.
const PASS: f64 = 0.6;

pub(crate) struct ProgressMeter<'a> {
    report: &'a mut dyn FnMut(f64),
    /// The number of events in all. `done` and `left_of_process` count events too.
    all: f64,
    done: f64,
    left_of_process: f64,
}

impl<'a> ProgressMeter<'a> {
    pub(crate) fn new(processes: &[&Process], report: &'a mut dyn FnMut(f64)) -> Self {
        let all: f64 = processes.iter().map(|process| process.finished_events() as f64).sum();
        Self { report, all: all.max(1.0), done: 0.0, left_of_process: 0.0 }
    }

    pub(crate) fn begin(&mut self, process: &Process) {
        self.done += std::mem::replace(&mut self.left_of_process, process.finished_events() as f64);
        (self.report)((self.done / self.all).min(1.0));
    }

    #[inline(always)]
    pub(crate) fn pass(
        &mut self,
        process: &Process,
        visit: impl FnMut(&Event),
    ) -> Result<Outcome, Error> {
        self.pass_over(process, &|_| true, visit)
    }

    /// Visits a process's events, with their shared names. It may skip the chunks whose offset `is_wanted` rejects.
    #[inline(always)]
    pub(crate) fn pass_over(
        &mut self,
        process: &Process,
        is_wanted: &dyn Fn(u64) -> bool,
        mut visit: impl FnMut(&Event),
    ) -> Result<Outcome, Error> {
        let (share, mut seen) = (PASS * self.left_of_process, 0u64);
        let outcome = process.for_each_event_with_shared_names(is_wanted, |event| {
            visit(&event);
            seen += 1;
            if seen.is_multiple_of(STRIDE) {
                let part = (seen as f64 / process.finished_events() as f64).min(1.0);
                (self.report)(((self.done + share * part) / self.all).min(1.0));
            }
            Ok(())
        });
        self.done += share;
        self.left_of_process -= share;
        outcome
    }
}
