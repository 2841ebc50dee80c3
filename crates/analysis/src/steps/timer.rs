//! Times the steps of one process as its events go by.
//!
//! GPU work belongs to the step during which it was launched, by any thread. It is stored before or
//! after that step, so both wait here for a while.

use rocprof_record::{Kind, Nanos, Shape, TextId, Tid};
use rocprof_trace::{Event, StepTotals};

/// How many steps wait for their GPU work. No queue lets the host run as far ahead.
const WAITING_STEPS: usize = 1 << 14;
/// The most pieces of GPU work that wait for their step. Beyond this, neighbours are merged.
const WAITING_WORK: usize = 1 << 18;

/// Holds one step. Its moments are on the clock that all processes share.
#[derive(Clone, Copy)]
pub struct TimedStep {
    pub number: u64,
    pub push: u64,
    pub pop: u64,
    /// The later of the push and the previous step's `end`.
    pub(super) start: u64,
    /// The later of the pop and the end of the step's GPU work.
    pub(super) end: u64,
    pub gpu_nanos: u64,
}

impl From<&StepTotals> for TimedStep {
    fn from(&StepTotals { number, push, pop, start, end, gpu_nanos, .. }: &StepTotals) -> Self {
        Self { number, push, pop, start, end, gpu_nanos }
    }
}

impl TimedStep {
    /// Returns the time by which the step advanced the run.
    #[inline(always)]
    pub fn nanos(&self) -> u64 {
        self.end - self.start
    }
}

#[derive(Clone, Copy)]
struct Work {
    launched: u64,
    end: u64,
    nanos: u64,
}

pub(super) struct StepTimer {
    pub(super) name: TextId,
    /// The thread that has the steps: the first to finish one.
    pub(super) thread: Option<Tid>,
    /// The steps that wait. Each has its counter as its number, or else zero.
    steps: Vec<TimedStep>,
    work: Vec<Work>,
    /// The least number of the next step. Before the first step, it is `None` unless it is given.
    next_number: Option<u64>,
    last_end: u64,
}

impl StepTimer {
    pub(super) fn new(name: TextId, first_number: Option<u64>) -> Self {
        let (steps, work) = Default::default();
        Self { name, thread: None, steps, work, next_number: first_number, last_end: 0 }
    }

    /// Adds an event, and calls `done` for each step that can change no more.
    #[inline(always)]
    pub(super) fn add(&mut self, event: &Event, done: impl FnMut(TimedStep)) {
        let (record, operation) = (&event.record, event.operation);
        match (operation.shape, operation.kind) {
            _ if event.is_unfinished() => return,
            (Shape::Gpu, _) => self.add_work(event),
            (Shape::Span, Kind::Marker) if record.arg(0) == self.name.0 => self.add_step(event),
            _ => return,
        }
        if self.steps.len() >= 2 * WAITING_STEPS || self.work.len() >= WAITING_WORK {
            self.release(WAITING_STEPS, done);
        }
    }

    #[inline(always)]
    fn add_step(&mut self, event: &Event) {
        if *self.thread.get_or_insert(event.record.tid()) != event.record.tid() {
            return;
        }
        let [Nanos(push), Nanos(pop)] = event.times();
        // A range of the same name inside a step is a part of it.
        while self.steps.pop_if(|inner| inner.push >= push && inner.pop > push).is_some() {}
        self.next_number.get_or_insert(u64::from(event.counter().is_none()));
        let number = event.counter().unwrap_or(0);
        self.steps.push(TimedStep { number, push, pop, start: push, end: pop, gpu_nanos: 0 });
    }

    fn add_work(&mut self, event: &Event) {
        let (Nanos(launched), [Nanos(start), Nanos(end)]) =
            (event.launched().unwrap_or_default(), event.times());
        self.work.push(Work { launched, end, nanos: end - start });
    }

    /// Calls `done` for all the steps that are left.
    pub(super) fn finish(&mut self, done: impl FnMut(TimedStep)) {
        self.release(0, done);
    }

    /// Gives the work to its steps, and calls `done` for all but the last `kept` of those.
    #[inline(never)]
    fn release(&mut self, kept: usize, mut done: impl FnMut(TimedStep)) {
        let steps = &mut self.steps;
        self.work.retain(|work| {
            let index = steps.partition_point(|step| step.pop < work.launched);
            let Some(step) = steps.get_mut(index) else { return true };
            if step.push <= work.launched {
                step.end = step.end.max(work.end);
                step.gpu_nanos = step.gpu_nanos.saturating_add(work.nanos);
            }
            false
        });
        if self.work.len() > WAITING_WORK / 2 {
            let merge = |one: Work, next: Work| {
                let (end, nanos) = (one.end.max(next.end), one.nanos.saturating_add(next.nanos));
                Work { launched: one.launched.max(next.launched), end, nanos }
            };
            let merged = self.work.chunks(2).filter_map(|pair| pair.iter().copied().reduce(merge));
            self.work = merged.collect();
        }
        let (mut next_number, mut last_end) = (self.next_number.unwrap_or(0), self.last_end);
        for step in steps.drain(..steps.len().saturating_sub(kept)) {
            let (number, start) = (step.number.max(next_number), step.push.max(last_end));
            (next_number, last_end) = (number.saturating_add(1), step.end.max(start));
            done(TimedStep { number, start, end: last_end, ..step });
        }
        (self.next_number, self.last_end) = (self.next_number.map(|_| next_number), last_end);
    }
}
