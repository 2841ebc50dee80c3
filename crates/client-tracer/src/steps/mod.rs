//! Times the steps of the program's main loop while it runs, and sums what happened in each.
//!
//! A step's range is published when it ends, and other threads' records come a little before or
//! after it. So packed events wait here for a moment, and are then summed into the step in which
//! they began. A step is finished once its GPU work has ended.

mod choice;
mod contents;
mod slow;

pub use slow::SlowSteps;

use choice::StepChoice;
use contents::{Contents, began};
use rocprof_core::clock;
use rocprof_record::definition::Text;
use rocprof_record::{Op, Record, Schema, TextId, TextRole, Ticks, Tid, Timeline};
use rocprof_trace::{ChunkDecoder, StepTotals, Tally, Texts};
use slow::{SlowStep, SlowStepWatch};
use std::collections::VecDeque;

/// Packed events wait this long, which is several sweeps. Until a step is known, they wait longer.
const WAITING_NANOS: u64 = 200_000_000;
const MAX_WAITING_BYTES: usize = 2 << 20;
/// A step is finished this long after its pop, and its totals are stored about as often.
const SETTLING_NANOS: u64 = 2 * WAITING_NANOS;
/// It waits this long for its GPU work, unless later work has ended.
const GPU_NANOS: u64 = 30_000_000_000;
const MAX_OPEN_STEPS: usize = 1 << 14;
/// The events of a step that has not ended are summed in up to this many pieces of its time.
const MAX_PIECES: usize = 16;

/// Holds a step whose range has ended. Its times are ticks.
struct OpenStep {
    number: u64,
    push: u64,
    pop: u64,
    contents: Contents,
}

/// Holds the steps of the range that is chosen.
#[derive(Default)]
struct Steps {
    name: TextId,
    /// The thread that has the steps: the first to finish one.
    thread: Option<Tid>,
    open: VecDeque<OpenStep>,
    /// The events that began after the last known step, in the order of their arrival.
    ahead: VecDeque<Contents>,
    next_number: u64,
    /// The end of the last finished step.
    last_end: u64,
    /// The ticks at which the latest finished GPU work was launched, or zero.
    last_launch: u64,
}

/// Holds what the recorder is to store.
#[derive(Default)]
pub(crate) struct FinishedSteps {
    /// The definition of the steps' name, if that is new.
    pub(crate) definitions: Vec<u64>,
    pub(crate) steps: Vec<StepTotals>,
    pub(crate) slow: Vec<SlowStep>,
}

pub(crate) struct StepLog {
    choice: StepChoice,
    steps: Steps,
    /// The packed events that wait, each with the ticks and the nanoseconds of its arrival.
    waiting: VecDeque<(u64, u64, Vec<u8>)>,
    waiting_bytes: usize,
    /// The arrival of the last events that were summed or left out before the range was chosen.
    missed_until: u64,
    decoder: ChunkDecoder,
    /// The operations whose first argument is a name or an address.
    with_site: Vec<bool>,
    watch: Option<SlowStepWatch>,
    definitions: Vec<u64>,
}

impl Steps {
    /// Adds a range that has ended, if it is a step.
    fn add_range(&mut self, record: &Record, choice: &StepChoice) {
        let name = choice.name_of(record.arg(0));
        if name.id != self.name || *self.thread.get_or_insert(record.tid()) != record.tid() {
            return;
        }
        let (push, pop, mut contents) = (record.start(), record.end(), Contents::default());
        let number = name.counter.unwrap_or(self.next_number);
        self.next_number = number.saturating_add(1);
        // A range of the same name inside a step is a part of it.
        while let Some(inner) = self.open.pop_back_if(|inner| inner.push >= push) {
            contents.merge(inner.contents);
        }
        let during = self.ahead.drain(..).filter(|piece| piece.last_began >= push);
        during.for_each(|piece| contents.merge(piece));
        self.open.push_back(OpenStep { number, push, pop: pop.max(push), contents });
    }

    /// Adds an event to the step in which it began. Of other threads, only GPU work and the calls
    /// that cause it count, since all else that they do meanwhile just grows with the step.
    fn add_event(&mut self, record: &Record, site: u64, ahead: &mut Contents) {
        let (op, began) = (record.op(), began(record));
        if op.runs_on_gpu() {
            self.last_launch = self.last_launch.max(began);
        } else if !op.claims_gpu_work() && Some(record.tid()) != self.thread {
            return;
        }
        let index = self.open.partition_point(|step| step.pop < began);
        match self.open.get_mut(index) {
            Some(step) if step.push <= began && (op.runs_on_gpu() || record.end() <= step.pop) => {
                step.contents.add(record, site);
            }
            Some(_) => {}
            None => ahead.add(record, site),
        }
    }

    fn add_piece(&mut self, piece: Contents) {
        if self.ahead.len() == MAX_PIECES {
            // The first piece stays apart, since it may be from before the next step's push.
            let second = self.ahead.remove(1).unwrap_or_default();
            self.ahead[1].merge(second);
        }
        self.ahead.extend((piece.last_began > 0).then_some(piece));
    }
}

impl StepLog {
    pub(crate) fn new(schema: &Schema, slow_steps: Option<SlowSteps>) -> Self {
        let has_site = |op| schema.get(Op(op)).is_some_and(|it| it.site().is_some());
        let (choice, steps, waiting, decoder, definitions) = Default::default();
        Self {
            choice,
            steps,
            waiting,
            waiting_bytes: 0,
            missed_until: 0,
            decoder,
            with_site: (0..Op::COUNT as u16).map(has_site).collect(),
            watch: slow_steps.map(SlowStepWatch::new),
            definitions,
        }
    }

    /// Forgets the steps, before the next capture.
    pub(crate) fn restart(&mut self) {
        self.choice.restart();
        (self.steps, self.waiting, self.waiting_bytes) = Default::default();
        self.watch.iter_mut().for_each(|watch| watch.recent.clear());
    }

    pub(crate) fn add_text(&mut self, text: Text) {
        self.choice.add_text(text);
    }

    /// Takes the packed events of a chunk, whose totals are `tallies`.
    pub(crate) fn add(
        &mut self,
        events: &[u8],
        tallies: &[Tally],
        (texts, timeline): (&Texts, &Timeline),
    ) {
        let now = clock::now().0;
        let has_step = self.choice.add(tallies, texts, now, timeline.nanos_per_tick());
        self.waiting.push_back((now, clock::boottime().0, events.to_vec()));
        self.waiting_bytes += events.len();
        if self.choice.chosen.is_some_and(|chosen| chosen != self.steps.name) {
            self.change_range();
        } else if has_step {
            self.find_steps(self.waiting.len() - 1);
        }
    }

    /// Finds the steps in the waiting chunks, from the one with that index on.
    fn find_steps(&mut self, first: usize) {
        for (.., events) in self.waiting.range(first..) {
            self.decoder.for_each(events, |record| {
                if record.op() == Op::RANGE {
                    self.steps.add_range(record, &self.choice);
                }
            });
        }
    }

    /// Starts again with the range that has just been chosen.
    fn change_range(&mut self) {
        let Some((name, (text, count))) = self.choice.chosen.zip(self.choice.text_and_count())
        else {
            return;
        };
        self.definitions
            .extend(Text { id: name, ..Text::new(text.as_bytes(), TextRole::Symbol) }.words());
        let mut waiting = 0;
        for (.., events) in &self.waiting {
            self.decoder.for_each(events, |record| {
                let is_step =
                    record.op() == Op::RANGE && self.choice.name_of(record.arg(0)).id == name;
                waiting += u64::from(is_step);
            });
        }
        self.steps =
            Steps { name, next_number: count.saturating_sub(waiting) + 1, ..Steps::default() };
        self.watch.iter_mut().for_each(|watch| watch.recent.clear());
        self.find_steps(0);
        self.steps.open.retain(|step| step.push >= self.missed_until);
    }

    /// Sums the events that have waited long enough, or that there is no room for.
    fn sum_events(&mut self, arrived_by: u64, shared_site: &dyn Fn(u64) -> u64) {
        let (mut ahead, has_range) = (Contents::default(), self.choice.chosen.is_some());
        while let Some((ticks, _, events)) = self.waiting.pop_front_if(|(_, arrived, _)| {
            has_range && *arrived <= arrived_by || self.waiting_bytes > MAX_WAITING_BYTES
        }) {
            (self.waiting_bytes, self.missed_until) = (self.waiting_bytes - events.len(), ticks);
            if !has_range {
                continue;
            }
            self.decoder.for_each(&events, |record| {
                let site = match record.op() {
                    _ if record.end() == 0 => return,
                    Op::RANGE if self.choice.name_of(record.arg(0)).id == self.steps.name => return,
                    Op::RANGE | Op::PROCESS_RANGE | Op::MARK => shared_site(record.arg(0)),
                    Op(op) if self.with_site.get(usize::from(op)) == Some(&true) => record.arg(0),
                    _ => 0,
                };
                self.steps.add_event(record, site, &mut ahead);
            });
        }
        self.steps.add_piece(ahead);
    }

    pub(crate) fn has_unfinished(&self) -> bool {
        !self.steps.open.is_empty()
    }

    /// Returns the steps that can change no more, or if the trace ends, all that are left.
    /// `shared_site` gives the site under which a marker's totals are kept.
    pub(crate) fn finish(
        &mut self,
        timeline: &Timeline,
        shared_site: &dyn Fn(u64) -> u64,
        is_last: bool,
    ) -> FinishedSteps {
        let now = if is_last { u64::MAX } else { clock::boottime().0 };
        self.sum_events(now.saturating_sub(WAITING_NANOS), shared_site);
        let definitions = std::mem::take(&mut self.definitions);
        let mut finished = FinishedSteps { definitions, ..FinishedSteps::default() };
        let (steps, nanos) = (&mut self.steps, |ticks| timeline.nanos(Ticks(ticks)).0);
        let age = |step: &OpenStep| now.saturating_sub(nanos(step.pop));
        let is_settled = |step: &OpenStep, last_launch: u64| {
            let awaits_gpu = (1..=step.pop).contains(&last_launch);
            age(step) >= if awaits_gpu { GPU_NANOS } else { SETTLING_NANOS }
        };
        // Steps are stored in batches, so that short ones cause few writes.
        let is_due = steps.open.front().is_some_and(|first| age(first) >= 2 * SETTLING_NANOS);
        while (is_due || steps.open.len() > MAX_OPEN_STEPS)
            && let is_crowded = steps.open.len() > MAX_OPEN_STEPS / 2
            && let Some(step) =
                steps.open.pop_front_if(|it| is_crowded || is_settled(it, steps.last_launch))
        {
            let (push, pop) = (nanos(step.push), nanos(step.pop));
            let start = push.max(steps.last_end);
            steps.last_end = pop.max(step.contents.gpu_end).max(start);
            let (name, number, end, gpu_nanos) =
                (steps.name, step.number, steps.last_end, step.contents.gpu_nanos);
            let sites = step.contents.largest(end - start, timeline.nanos_per_tick());
            let totals = StepTotals { name, number, push, pop, start, end, gpu_nanos, sites };
            finished.slow.extend(self.watch.as_mut().and_then(|watch| watch.add(&totals)));
            finished.steps.push(totals);
        }
        finished
    }
}
