//! The steps of a run's main loop.

use super::{Times, Top};
use crate::Section;
use serde::Serialize;

/// The steps of all the processes that repeat the same range.
#[derive(Serialize)]
pub struct Steps {
    /// The name of the range that is a step.
    pub name: String,
    /// Whether the trace has only the totals of each step, and not its records.
    pub has_only_totals: bool,
    /// The number of processes that have these steps.
    pub processes: u64,
    /// The times of the slow steps with which a process begins. `steady` has all the others.
    pub warm_up: Times,
    pub steady: Times,
    /// The number of steady steps that are slow, in the process that loses most to them.
    pub slow: u64,
    /// The time that those steps take beyond as many typical ones.
    pub slow_extra_ns: u64,
    /// The first steps, each as the process that took longest had it.
    pub each: Top<Step>,
    /// The slowest steps and the first of the warm-up, with the most extra time first.
    pub slowest: Vec<SlowStep>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Step {
    pub number: u64,
    /// An index into [`super::Answers::processes`].
    pub process: usize,
    pub start_ns: u64,
    /// The time until the step and its GPU work had ended, since its start or the end of the
    /// previous step's work, whichever is later.
    pub time_ns: u64,
    /// The time from the push to the pop.
    pub host_ns: u64,
    /// The sum of the kernels and copies that the process launched during the step.
    pub gpu_ns: u64,
}

/// A step that took much longer than is typical.
#[derive(Serialize)]
pub struct SlowStep {
    #[serde(flatten)]
    pub step: Step,
    pub is_warm_up: bool,
    /// The time beyond the median of its process's steps.
    pub extra_ns: u64,
    /// The number of processes in which this step was slow with the same first difference.
    pub processes: u64,
    /// Whether communication took most of the extra time.
    pub waited: bool,
    /// Whether it did not, while other processes did wait in the same step.
    pub is_late: bool,
    /// What took more time than in a typical step, with the likeliest cause first.
    pub differences: Vec<Difference>,
}

/// Compares one kernel, call or range in a slow step with the same in a typical step.
#[derive(Serialize)]
pub struct Difference {
    pub section: Section,
    pub name: String,
    pub count: u64,
    pub time_ns: u64,
    pub typical_count: f64,
    pub extra_ns: u64,
}
