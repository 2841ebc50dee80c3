//! Splits some of a thread's time by state and by place.
//!
//! The spans say how long the thread was in each state. The samples say where, and are scaled down
//! if they stand for more than that. They are never scaled up, since the time without samples may
//! have gone elsewhere, such as to the kernel.

use super::places::Place;
use crate::answers::SampledTime;
use rocprof_trace::{Sample, StateSpan, ThreadState};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Nanoseconds by state and place.
pub(crate) type Times = FxHashMap<(ThreadState, Option<Place>), u64>;

#[derive(Default)]
pub(crate) struct Split {
    /// The time in each of [`ThreadState::ALL`].
    states: [f64; 3],
    samples: FxHashMap<(ThreadState, Place), f64>,
}

impl Split {
    /// Adds a share of a span.
    pub(crate) fn add_span(&mut self, span: &StateSpan, share: f64) {
        for (total, nanos) in self.states.iter_mut().zip(span.times()) {
            *total += nanos as f64 * share;
        }
    }

    /// Adds a share of a sample.
    pub(crate) fn add_sample(&mut self, sample: &Sample, place: &Place, share: f64) {
        if share > 0.0 {
            *self.samples.entry((sample.state, place.clone())).or_default() +=
                sample.weight as f64 * share;
        }
    }

    /// Returns the time in each of [`ThreadState::ALL`].
    pub(crate) fn states(&self) -> [u64; 3] {
        self.states.map(|nanos| nanos as u64)
    }

    fn sampled(&self) -> [f64; 3] {
        let mut sums = [0.0; 3];
        self.samples.iter().for_each(|((state, _), nanos)| sums[*state as usize] += nanos);
        sums
    }

    /// Corrects the states of a split that has only parts of spans. A span does not say when in it
    /// each state was, so the samples decide, and the spans only share out the rest.
    pub(crate) fn of_parts(mut self) -> Self {
        let (mut sampled, preempted) = (self.sampled(), ThreadState::Preempted as usize);
        sampled[preempted] = self.states[preempted];
        let lacking: [f64; 3] = std::array::from_fn(|it| (self.states[it] - sampled[it]).max(0.0));
        let [whole, all_sampled, all_lacking] =
            [self.states, sampled, lacking].map(|times| times.iter().sum::<f64>());
        let scale = (whole / all_sampled.max(1.0)).min(1.0);
        let fill = (whole - all_sampled).max(0.0) / all_lacking.max(1.0);
        self.states = std::array::from_fn(|it| sampled[it] * scale + lacking[it] * fill);
        self
    }

    /// Returns times that sum to those of the states.
    pub(crate) fn into_times(self) -> Times {
        let (sampled, mut left, mut times) = (self.sampled(), self.states(), Times::default());
        for ((state, place), nanos) in self.samples {
            let index = state as usize;
            let nanos = (nanos * (self.states[index] / sampled[index]).min(1.0)) as u64;
            left[index] = left[index].saturating_sub(nanos);
            times.insert((state, Some(place)), nanos);
        }
        // Rounding leaves a few nanoseconds.
        let rest = ThreadState::ALL.into_iter().zip(left).filter(|&(_, nanos)| nanos >= 1000);
        times.extend(rest.map(|(state, nanos)| ((state, None), nanos)));
        times
    }
}

pub(crate) fn add_all(
    all: &mut Times,
    more: impl IntoIterator<Item = ((ThreadState, Option<Place>), u64)>,
) {
    for (key, nanos) in more {
        let total = all.entry(key).or_default();
        *total = total.saturating_add(nanos);
    }
}

/// Returns the `limit` longest times, longest first.
pub(crate) fn longest(times: &Times, limit: usize) -> Vec<SampledTime> {
    let mut all = Vec::from_iter(times);
    all.sort_unstable_by_key(|&(key, nanos)| (Reverse(nanos), key));
    let describe =
        |((state, place), &time_ns): (&(ThreadState, Option<Place>), &u64)| SampledTime {
            state: *state,
            function: place.as_ref().map(|place| place.function.to_string()),
            caller: place.as_ref().and_then(|place| Some(place.caller.as_deref()?.to_owned())),
            time_ns,
        };
    all.into_iter().take(limit).map(describe).collect()
}
