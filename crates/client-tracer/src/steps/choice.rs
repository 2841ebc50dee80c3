//! Chooses the range that is a step of the program's main loop, while the program runs.
//!
//! It is the repeating range that has had the most time. One that is named as a step counts double,
//! and need not have repeated yet. A range is seen only when it ends, so the chosen one is taken to
//! be open since it last ended. Otherwise a part of a very slow step would take that step's place.

use rocprof_record::definition::Text;
use rocprof_record::{Op, TextId, TextRole};
use rocprof_trace::marker_names::{find_pattern, is_name_of_operator, is_name_of_step};
use rocprof_trace::{Tally, Texts};
use rustc_hash::FxHashMap;

/// A range that is shorter than this on average is no step. Its totals would cost more than it does.
const LEAST_NANOS: f64 = 100e3;
/// A range that is not named as a step must have been seen this often.
const LEAST_COUNT: u64 = 3;
/// The chosen range is taken to be open for at most this long, and against a range of a lower weight,
/// for the second time.
const MAX_OPEN_NANOS: [f64; 2] = [30e9, 600e9];
const MAX_CANDIDATES: usize = 1024;
/// How many names each generation of `numbered` holds.
const GENERATION_NAMES: usize = 1 << 13;

/// Holds a range's name without its counter, and that counter if it has one.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) id: TextId,
    pub(super) counter: Option<u64>,
}

#[derive(Default)]
struct Candidate {
    text: String,
    count: u64,
    ticks: u64,
    /// The ticks at which its last end arrived.
    last_seen: u64,
    /// By how much its time is multiplied. It is zero for an operator, and 2 for the name of a step.
    weight: u64,
}

#[derive(Default)]
pub(super) struct StepChoice {
    /// The recent messages that have a counter, with the newer generation first.
    numbered: [FxHashMap<TextId, Name>; 2],
    candidates: FxHashMap<TextId, Candidate>,
    pub(super) chosen: Option<TextId>,
    pattern: String,
}

impl Candidate {
    fn named(text: &str) -> Self {
        let weight = u64::from(!is_name_of_operator(text)) << u32::from(is_name_of_step(text));
        Self { text: text.to_owned(), weight, ..Self::default() }
    }

    fn score(&self) -> u64 {
        self.ticks.saturating_mul(self.weight)
    }

    /// Returns whether another range takes the place of this one, which is chosen.
    fn loses_to(&self, other: &Self, now: u64, nanos_per_tick: f64) -> bool {
        let longest = MAX_OPEN_NANOS[usize::from(other.weight < self.weight)] / nanos_per_tick;
        let open = now.saturating_sub(self.last_seen).min(longest as u64);
        let score = self.ticks.saturating_add(open).saturating_mul(self.weight);
        other.score() > score.saturating_add(score / 16)
    }
}

impl StepChoice {
    pub(super) fn add_text(&mut self, text: Text) {
        let name = str::from_utf8(text.bytes).ok().filter(|_| text.role == TextRole::Message);
        let numbered = name.and_then(|name| find_pattern(name, &mut self.pattern));
        let Some(numbered) = numbered.filter(|it| it.follows_word) else { return };
        if self.numbered[0].len() >= GENERATION_NAMES {
            self.numbered.swap(0, 1);
            self.numbered[0].clear();
        }
        let id = TextId::of(self.pattern.as_bytes());
        self.numbered[0].insert(text.id, Name { id, counter: Some(numbered.counter) });
        self.make_room();
        self.candidates.entry(id).or_insert_with(|| Candidate::named(&self.pattern));
    }

    pub(super) fn name_of(&self, site: u64) -> Name {
        let numbered = self.numbered.iter().find_map(|names| names.get(&TextId(site)));
        numbered.copied().unwrap_or(Name { id: TextId(site), counter: None })
    }

    /// Forgets the half of the ranges that have had the least time, if there are too many.
    fn make_room(&mut self) {
        if self.candidates.len() >= MAX_CANDIDATES {
            let mut scores = Vec::from_iter(self.candidates.values().map(Candidate::score));
            let median = *scores.select_nth_unstable(MAX_CANDIDATES / 2).1;
            self.candidates.retain(|&id, it| it.score() > median || Some(id) == self.chosen);
        }
    }

    /// Adds the totals of a chunk that has arrived at the ticks `now`. Returns whether it has a range
    /// of the name that is chosen now.
    pub(super) fn add(
        &mut self,
        tallies: &[Tally],
        texts: &Texts,
        now: u64,
        nanos_per_tick: f64,
    ) -> bool {
        let ranges = || tallies.iter().filter(|tally| tally.op == Op::RANGE);
        for Tally { site, durations, .. } in ranges() {
            let id = self.name_of(*site).id;
            self.make_room();
            let new = || Candidate::named(texts.get(id).unwrap_or_default());
            let range = self.candidates.entry(id).or_insert_with(new);
            range.count += durations.count;
            range.ticks = range.ticks.saturating_add(durations.sum);
            range.last_seen = now;
        }
        for id in Vec::from_iter(ranges().map(|tally| self.name_of(tally.site).id)) {
            let Some(range) = self.candidates.get(&id) else { continue };
            let best = self.chosen.and_then(|chosen| self.candidates.get(&chosen));
            let wins = best.map_or(range.score() > 0, |it| it.loses_to(range, now, nanos_per_tick));
            let repeats = range.count >= if range.weight > 1 { 1 } else { LEAST_COUNT };
            let is_long = range.ticks as f64 * nanos_per_tick >= range.count as f64 * LEAST_NANOS;
            if repeats && is_long && wins && !range.text.is_empty() {
                self.chosen = Some(id);
            }
        }
        ranges().any(|tally| Some(self.name_of(tally.site).id) == self.chosen)
    }

    /// Returns the chosen range's name, and how often that range has ended.
    pub(super) fn text_and_count(&self) -> Option<(&str, u64)> {
        self.candidates.get(&self.chosen?).map(|range| (&*range.text, range.count))
    }

    /// Forgets the times, and keeps the names.
    pub(super) fn restart(&mut self) {
        self.candidates.values_mut().for_each(|range| (range.count, range.ticks) = (0, 0));
        self.chosen = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// Lets ranges end one after another, each after its time, and returns the name chosen last.
    fn chosen_after(ranges: &[(&str, u64)]) -> String {
        let (mut choice, mut now) = (StepChoice::default(), 0);
        for &(name, ticks) in ranges {
            let id = TextId::of(name.as_bytes());
            choice.candidates.entry(id).or_insert_with(|| Candidate::named(name));
            let mut tally =
                Tally { op: Op::RANGE, variant: 0, site: id.0, durations: Default::default() };
            (tally.durations.count, tally.durations.sum, now) = (1, ticks, now + ticks);
            choice.add(&[tally], &Texts::default(), now, 1.0);
        }
        choice.text_and_count().unwrap().0.to_owned()
    }

    #[test]
    fn a_part_of_a_very_slow_step_does_not_take_its_place() {
        let typical = [("load", SECOND / 100), ("step", SECOND / 50)].repeat(5);
        assert_eq!(chosen_after(&[&typical[..], &[("load", 300 * SECOND)]].concat()), "step");
    }

    #[test]
    fn the_main_loop_takes_the_place_of_one_that_has_ended() {
        let ranges = [[("read", SECOND)].repeat(5), [("solve", SECOND)].repeat(40)].concat();
        assert_eq!(chosen_after(&ranges), "solve");
    }
}
