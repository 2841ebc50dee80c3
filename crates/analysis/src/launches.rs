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

/// What an operation has to do with launches.
#[derive(Clone, Copy, Default)]
pub(crate) enum Step<'a> {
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

impl<'a> Step<'a> {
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

/// The half of a pair that has been read.
#[derive(Clone, Copy)]
enum Half {
    Launch { ticks: u64 },
    Kernel,
}

/// One process's launches, so far.
#[derive(Default)]
pub(crate) struct Launches {
    /// By correlation ID. When the newer is full, the older is given up.
    newer: FxHashMap<u64, Half>,
    older: FxHashMap<u64, Half>,
    /// In ticks. Events join other streams to a capture, so a capture excuses every stream.
    capture_begins: Vec<u64>,
    capture_ends: Vec<u64>,
    without_kernel: u64,
}

impl Launches {
    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event, step: Step) {
        let record = &event.record;
        let result_of = |field: &Field| (!event.is_unfinished()).then(|| field.value(record));
        match step {
            Step::Kernel => self.pair(record.id().0, Half::Kernel),
            Step::Launch { result } if result_of(result) == Some(HIP_SUCCESS) => {
                self.pair(record.id().0, Half::Launch { ticks: record.start() });
            }
            Step::BeginCapture { result } if result_of(result) == Some(HIP_SUCCESS) => {
                self.capture_begins.push(record.start());
            }
            Step::EndCapture { result } if result_of(result).is_some_and(ends_capture) => {
                self.capture_ends.push(record.end());
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn pair(&mut self, id: u64, half: Half) {
        match (self.newer.remove(&id).or_else(|| self.older.remove(&id)), half) {
            // One call may launch several kernels.
            (None, _) | (Some(Half::Kernel), Half::Kernel) => _ = self.newer.insert(id, half),
            _ => {}
        }
        if self.newer.len() >= MAX_UNMATCHED {
            self.give_up_older();
        }
    }

    fn give_up_older(&mut self) {
        self.capture_begins.sort_unstable();
        self.capture_ends.sort_unstable();
        let older = std::mem::replace(&mut self.older, std::mem::take(&mut self.newer));
        for half in older.into_values() {
            if let Half::Launch { ticks } = half {
                let before = |times: &[u64]| times.partition_point(|&time| time <= ticks);
                let is_captured = before(&self.capture_begins) > before(&self.capture_ends);
                self.without_kernel += u64::from(!is_captured);
            }
        }
    }

    /// Zero if the trace has a known reason to lack kernels.
    pub(crate) fn without_kernel(mut self, process: &Process, outcome: &Outcome) -> u64 {
        self.give_up_older();
        self.give_up_older();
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

/// The warning for a trace with that many launches whose kernels it lacks.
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

/// The summary's warning of missing kernels, for a caller that needs no other answer.
pub fn missing_kernels(trace: &Trace) -> Result<Option<String>, Error> {
    let mut count = 0;
    for process in trace.processes.iter().filter(|process| should_have_every_kernel(process)) {
        let plans = crate::scan::plan::Plans::new(&process.metadata.operations);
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
                launches.pair(id, Half::Launch { ticks: id });
            }
            if id % 2 == 1 && id >= lag {
                launches.pair(id - lag, Half::Kernel);
                launches.pair(u64::MAX - id, Half::Kernel);
            }
            assert!(launches.newer.len() + launches.older.len() <= 2 * MAX_UNMATCHED);
        }
        launches.give_up_older();
        launches.give_up_older();
        assert_eq!(launches.without_kernel, count / 2 - 50);
    }
}
