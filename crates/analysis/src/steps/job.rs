//! Joins the steps of the processes that repeat the same range.

use super::series::{MAX_LISTED, Verdict};
use crate::answers::{SlowStep, Step, Steps, Top};
use crate::distribution::Distribution;
use std::cmp::Reverse;

/// The most slow steps that are kept.
const MAX_SLOWEST: usize = 20;

#[derive(Default)]
pub(super) struct JobSteps {
    pub(super) has_only_totals: bool,
    processes: u64,
    /// The most steps that any process has.
    count: u64,
    warm_up: Distribution,
    steady: Distribution,
    /// The extra time and the number of the slow steps, in the process with the most extra time.
    slow: (u64, u64),
    /// The first steps, by rising number.
    each: Vec<Step>,
    slowest: Vec<SlowStep>,
}

impl JobSteps {
    /// Adds a process that has `count` steps, of which `listed` are the first.
    pub(super) fn add(
        &mut self,
        count: u64,
        listed: impl Iterator<Item = Step>,
        verdict: &Verdict,
    ) {
        (self.processes, self.count) = (self.processes + 1, self.count.max(count));
        verdict.warm_up.iter().for_each(|step| _ = self.warm_up.add(step.nanos()));
        self.steady.merge(&verdict.steady);
        self.slow = self.slow.max((verdict.slow_extra, verdict.slow));

        let (known, mut index) = (self.each.len(), 0);
        for step in listed {
            while index < known && self.each[index].number < step.number {
                index += 1;
            }
            match self.each[..known].get_mut(index).filter(|same| same.number == step.number) {
                Some(same) if same.time_ns < step.time_ns => *same = step,
                Some(_) => {}
                None => self.each.push(step),
            }
        }
        if self.each.len() > known {
            self.each.sort_by_key(|step| step.number);
            self.each.truncate(MAX_LISTED);
        }
    }

    /// Returns the least extra time for which another slow step is worth a look.
    pub(super) fn least_extra(&self) -> u64 {
        self.slowest.get(MAX_SLOWEST - 1).map_or(0, |step| step.extra_ns)
    }

    /// Adds a slow step. Ranks that wait for each other are slow in the same steps, so those with
    /// the same first difference share an entry, and the rank that held them up stands out.
    pub(super) fn add_slow(&mut self, mut slow: SlowStep) {
        fn identity(slow: &SlowStep) -> (u64, [bool; 2], Option<&str>) {
            let first = slow.differences.first().map(|it| &*it.name);
            (slow.step.number, [slow.is_warm_up, slow.waited], first)
        }
        match self.slowest.iter_mut().find(|known| identity(known) == identity(&slow)) {
            Some(known) if known.extra_ns >= slow.extra_ns => known.processes += 1,
            Some(known) => {
                slow.processes += known.processes;
                *known = slow;
            }
            None => self.slowest.push(slow),
        }
        self.slowest.sort_by_key(|slow| (Reverse(slow.extra_ns), slow.step.number));
        self.slowest.truncate(MAX_SLOWEST);
    }

    pub(super) fn into_answer(mut self, name: String, top: usize) -> Steps {
        let of = self.each.len().max(self.count as usize);
        self.each.truncate(top);
        let waited = self.slowest.iter().filter(|slow| slow.waited);
        let waited_in: Vec<u64> = waited.map(|slow| slow.step.number).collect();
        for slow in &mut self.slowest {
            slow.is_late = !slow.waited && waited_in.contains(&slow.step.number);
        }
        Steps {
            name,
            has_only_totals: self.has_only_totals,
            processes: self.processes,
            warm_up: self.warm_up.times(),
            steady: self.steady.times(),
            slow: self.slow.1,
            slow_extra_ns: self.slow.0,
            each: Top { of, rows: self.each },
            slowest: self.slowest,
        }
    }
}
