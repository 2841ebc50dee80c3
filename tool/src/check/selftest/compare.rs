//! Compares a workload's trace with its log.

use super::log::{Entry, Times, Work};
use super::recorded::{Recorded, RecordedWork};
use rocprof_record::Kind;
use std::collections::BTreeMap;

/// The error that is normal for ROCr's times. It moves a time when it corrects its estimate of the
/// GPU's clock, and aims at 1 µs for that.
const USUAL_CLOCK_ERROR_NANOS: u64 = 50_000;
/// How far a start may be off. On gfx1151, ROCr's estimate is known to be off by up to 200 µs, and
/// not by the same amount in each run.
const START_NANOS: u64 = USUAL_CLOCK_ERROR_NANOS + 200_000;
const DURATION_NANOS: u64 = 2_000;
const DURATION_SHARE: u64 = 200;

/// A sentence on what agrees, or else on the first thing that does not.
pub(super) type Verdict = Result<String, String>;

pub(super) fn micros(nanos: u64) -> String {
    format!("{:.1} µs", nanos as f64 / 1e3)
}

fn work_in(log: &[Entry]) -> impl Iterator<Item = &Work> {
    log.iter().filter_map(|entry| if let Entry::Work(work) = entry { Some(work) } else { None })
}

/// Returns how far the first interval sticks out of the second.
fn overhang([start, end]: Times, [first, last]: Times) -> u64 {
    first.saturating_sub(start).max(end.saturating_sub(last))
}

/// How far the runtime's clock is from the host's, on the GPU where it is worst.
#[derive(Default)]
pub(super) struct ClockError {
    pub(super) least: u64,
    pub(super) most: u64,
}

impl ClockError {
    /// Bounds the error from both sides, since each piece of work ran within the host's times.
    pub(super) fn of(log: &[Entry]) -> Self {
        let mut bounds = BTreeMap::new();
        for work in work_in(log) {
            let Some(times) = work.barriers.or(work.own) else { continue };
            let [low, high] = [0, 1].map(|at| work.host[at].wrapping_sub(times[at]) as i64);
            let known = bounds.entry(work.identity.class().1).or_insert([low, high]);
            *known = [known[0].max(low), known[1].min(high)];
        }
        bounds.into_values().fold(Self::default(), |worst, [low, high]| Self {
            least: worst.least.max(low.max(high.saturating_neg()).max(0) as u64),
            most: worst.most.max(low.unsigned_abs()).max(high.unsigned_abs()),
        })
    }

    pub(super) fn is_large(&self) -> bool {
        self.least > USUAL_CLOCK_ERROR_NANOS
    }
}

/// Compares the kernels or the copies of one GPU. Times may differ by `clock_error` more than
/// usual, since a trace moves work that the runtime puts before its launch or in the future.
pub(super) fn work(
    log: &[Entry],
    trace: &Recorded,
    class: (Kind, u64),
    clock_error: u64,
) -> Verdict {
    let logged: Vec<_> = work_in(log).filter(|work| work.identity.class() == class).collect();
    let recorded: Vec<_> =
        trace.work.iter().filter(|work| work.identity.class() == class).collect();
    let count = logged.len();
    if recorded.len() != count {
        return Err(format!("{count} ran, and the trace has {}", recorded.len()));
    }
    if let untimed @ 1.. = recorded.iter().filter(|work| work.times.is_none()).count() {
        return Err(format!("{untimed} of {count} have no times in the trace"));
    }
    let mut worst = [0; 2];
    for (index, (logged, recorded)) in logged.iter().zip(recorded).enumerate() {
        let errors = errors(logged, recorded, START_NANOS + clock_error)
            .map_err(|what| format!("number {} of {count} {what}", index + 1))?;
        worst = [0, 1].map(|at| worst[at].max(errors[at]));
    }
    let [start, duration] = worst.map(micros);
    Ok(format!("all {count} are traced; starts agree within {start}, durations within {duration}"))
}

/// Returns by how much the recorded start and duration differ from the runtime's. Fails if that is
/// too much.
fn errors(logged: &Work, recorded: &RecordedWork, slack: u64) -> Result<[u64; 2], String> {
    if recorded.identity != logged.identity {
        return Err(format!(
            "is {:?},\nbut the trace has {:?}",
            logged.identity, recorded.identity
        ));
    }
    let times = recorded.times.unwrap_or_default();
    let duration = |[start, end]: Times| end.saturating_sub(start);
    let differs = |what: &str, other: Times, by: u64| {
        Err(format!("is {} off {what}:\nthe trace has {times:?} ns, against {other:?}", micros(by)))
    };
    let mut errors = [0; 2];
    if let Some(own) = logged.own {
        errors = [times[0].abs_diff(own[0]), duration(times).abs_diff(duration(own))];
        if errors[0] > slack {
            return differs("the runtime's start", own, errors[0]);
        }
        if errors[1] > DURATION_NANOS + duration(own) / DURATION_SHARE {
            return differs("the runtime's duration", own, errors[1]);
        }
    }
    // The tracer reads the same signal as the workload, so only these bounds are independent of it.
    for (what, bounds) in
        [("its barriers", logged.barriers), ("the host's clock", Some(logged.host))]
    {
        if let Some(bounds) = bounds.filter(|&bounds| overhang(times, bounds) > slack) {
            return differs(what, bounds, overhang(times, bounds));
        }
    }
    if duration(times) == 0 { Err("takes no time in the trace".into()) } else { Ok(errors) }
}

pub(super) fn hip_calls(log: &[Entry], trace: &Recorded, clock_error: u64) -> Verdict {
    let calls = log.iter().filter_map(|entry| match entry {
        Entry::Call(name, host) => Some((name, *host)),
        _ => None,
    });
    let mut recorded = trace.hip_calls.iter();
    for (device, (name, host)) in calls.clone().enumerate() {
        let fault = |what| format!("{name} on device {device} {what}");
        let call = recorded.find(|call| call.0 == *name).ok_or(fault("is not in the trace"))?;
        let work = trace.work.iter().find(|work| work.id == call.1);
        let times = work.and_then(|work| work.times).ok_or(fault("has no GPU work with its ID"))?;
        if overhang(times, host) > START_NANOS + clock_error {
            return Err(fault(&format!("ran in {host:?} ns, but its kernel has {times:?}")));
        }
    }
    match calls.count() {
        0 => Err("HIP shows no device".into()),
        count => {
            Ok(format!("calls are traced and tied to their kernels, on {count} of {count} devices"))
        }
    }
}
