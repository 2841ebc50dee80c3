//! Finds the HIP launches whose kernels are not in the trace.
//!
//! A launch that succeeds outside a stream capture submits a kernel, which has the call's ID. If
//! none has, the kernel went by a route that we do not watch, and the GPU only looks idle. A graph's
//! launch is not checked, since a graph need not have a kernel.

use rocprof_record::{Field, Kind, Loss, Operation};
use rocprof_trace::{Error, Event, Fate, Keep, Outcome, Process, Trace};
use rustc_hash::FxHashMap;

/// A launch and its kernel are taken to be stored within this many unmatched records of each other.
const MAX_UNMATCHED: usize = 1 << 18;

const HIP_SUCCESS: u64 = 0;
/// `hipErrorStreamCaptureInvalidated` and `hipErrorStreamCaptureUnjoined` end a capture too.
const ENDS_OF_CAPTURE: [u64; 3] = [HIP_SUCCESS, 901, 904];

/// The part that an operation plays in matching launches with kernels.
#[derive(Clone, Copy, Default)]
pub(crate) enum LaunchRole<'a> {
    #[default]
    None,
    Launch {
        result: &'a Field,
    },
    BeginCapture {
        result: &'a Field,
    },
    EndCapture {
        result: &'a Field,
    },
    Kernel,
}

impl<'a> LaunchRole<'a> {
    pub(crate) fn of(operation: &'a Operation) -> Self {
        let result = match (operation.kind, operation.field("result")) {
            (Kind::Kernel, _) => return Self::Kernel,
            (Kind::Hip, Some(result)) => result,
            _ => return Self::None,
        };
        match operation.name.trim_end_matches("_spt") {
            "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => {
                Self::BeginCapture { result }
            }
            "hipStreamEndCapture" => Self::EndCapture { result },
            "hipLaunchByPtr" => Self::Launch { result },
            name if name.contains("Launch") && name.contains("Kernel") => Self::Launch { result },
            _ => Self::None,
        }
    }
}

/// A launch or a kernel whose counterpart has not been read yet.
#[derive(Clone, Copy)]
enum Unmatched {
    Launch { ticks: u64 },
    Kernel,
}

/// Matches one process's launches with their kernels.
#[derive(Default)]
pub(crate) struct Launches {
    /// The unmatched records by correlation ID, in two generations. When the newer is full, the
    /// older is counted and dropped.
    newer: FxHashMap<u64, Unmatched>,
    older: FxHashMap<u64, Unmatched>,
    /// The ticks at which stream captures began. Events can join other streams to a capture, so a
    /// launch on any stream is excused during one.
    capture_begins: Vec<u64>,
    capture_ends: Vec<u64>,
    without_kernel: u64,
}

impl Launches {
    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event, step: LaunchRole) {
        let record = &event.record;
        let result_of = |field: &Field| (!event.is_unfinished()).then(|| field.value(record));
        match step {
            LaunchRole::Kernel => self.pair(record.id().0, Unmatched::Kernel),
            LaunchRole::Launch { result } if result_of(result) == Some(HIP_SUCCESS) => {
                self.pair(record.id().0, Unmatched::Launch { ticks: record.start() });
            }
            LaunchRole::BeginCapture { result } if result_of(result) == Some(HIP_SUCCESS) => {
                self.capture_begins.push(record.start());
            }
            LaunchRole::EndCapture { result } if result_of(result).is_some_and(ends_capture) => {
                self.capture_ends.push(record.end());
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn pair(&mut self, id: u64, half: Unmatched) {
        match (self.newer.remove(&id).or_else(|| self.older.remove(&id)), half) {
            // One call may launch several kernels.
            (None, _) | (Some(Unmatched::Kernel), Unmatched::Kernel) => {
                _ = self.newer.insert(id, half)
            }
            _ => {}
        }
        if self.newer.len() >= MAX_UNMATCHED {
            self.count_and_drop_older();
        }
    }

    fn count_and_drop_older(&mut self) {
        self.capture_begins.sort_unstable();
        self.capture_ends.sort_unstable();
        let older = std::mem::replace(&mut self.older, std::mem::take(&mut self.newer));
        for half in older.into_values() {
            if let Unmatched::Launch { ticks } = half {
                let before = |times: &[u64]| times.partition_point(|&time| time <= ticks);
                let is_captured = before(&self.capture_begins) > before(&self.capture_ends);
                self.without_kernel += u64::from(!is_captured);
            }
        }
    }

    /// Returns the number of launches without a kernel, or zero if the trace has a known reason to
    /// lack kernels.
    pub(crate) fn without_kernel(mut self, process: &Process, outcome: &Outcome) -> u64 {
        self.count_and_drop_older();
        self.count_and_drop_older();
        let has_lost_records = outcome.losses.total() > outcome.losses.of(Loss::NotCounted);
        if has_lost_records || !should_have_every_kernel(process) { 0 } else { self.without_kernel }
    }
}

fn ends_capture(result: u64) -> bool {
    ENDS_OF_CAPTURE.contains(&result)
}

fn should_have_every_kernel(process: &Process) -> bool {
    process.catalog.is_unfiltered
        && !process.has_selection()
        && process.metadata.keeps == Keep::All
        && process.metadata.earlier_events == 0
        && process.fate != Fate::Running
        && process.missing_tail.is_none()
}

/// Returns the warning for a trace that lacks the kernels of that many launches.
pub(crate) fn describe_missing_kernels(launches: u64) -> Option<String> {
    let launches = match launches {
        0 => return None,
        1 => "1 HIP launch has".to_owned(),
        _ => format!("{} HIP launches have", rocprof_trace::text::grouped(launches)),
    };
    Some(format!(
        "kernels are missing: {launches} no kernel in the trace, so the GPUs' idle time is not \
         known; the runtime submitted them by a route that was not traced"
    ))
}

/// Returns the summary's warning of missing kernels, for a caller that needs no other result.
pub fn missing_kernels(trace: &Trace) -> Result<Option<String>, Error> {
    let mut count = 0;
    for process in trace.processes.iter().filter(|process| should_have_every_kernel(process)) {
        let plans = crate::scan::plan::ScanPlans::new(&process.metadata.operations);
        let mut launches = Launches::default();
        let outcome = process.for_each_event(|event| {
            launches.add(&event, plans.of(event.operation).step);
            Ok::<(), Error>(())
        })?;
        count += launches.without_kernel(process, &outcome);
    }
    Ok(describe_missing_kernels(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_exact_when_more_is_unmatched_than_is_kept() {
        let mut launches = Launches::default();
        let (count, lag) = (4 * MAX_UNMATCHED as u64, 1000);
        launches.capture_begins.push(100);
        launches.capture_ends.push(200);
        // Each odd launch has a kernel that is stored late. Other kernels have no launch.
        for id in 0..count + lag {
            if id < count {
                launches.pair(id, Unmatched::Launch { ticks: id });
            }
            if id % 2 == 1 && id >= lag {
                launches.pair(id - lag, Unmatched::Kernel);
                launches.pair(u64::MAX - id, Unmatched::Kernel);
            }
            assert!(launches.newer.len() + launches.older.len() <= 2 * MAX_UNMATCHED);
        }
        launches.count_and_drop_older();
        launches.count_and_drop_older();
        assert_eq!(launches.without_kernel, count / 2 - 50);
    }
}
