//! A timer of intervals on HIP streams. It keeps totals and not intervals, so its memory follows
//! the work in flight and not the length of the run.

use crate::timer::Status;
use crate::timer::events::EventPair;
use crate::timer::hip::{self, Hip, Stream};
use rocprof_os::lock;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

/// Finished intervals are collected only so often, since HIP 5 spins for 10 µs on an unready event.
const BEGINS_PER_COLLECTION: u64 = 16;
const FIRST_SLEEP: Duration = Duration::from_micros(10);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A `rocprof_rs_reading_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Reading {
    count: u64,
    pending: u64,
    failed: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    last_ns: u64,
    failure: Status,
    reserved: [u32; 9],
}

/// A `rocprof_rs_timer_t`, which any thread may use.
#[derive(Default)]
pub struct Timer(Mutex<State>);

struct Open {
    id: u64,
    stream: Stream,
    pair: EventPair,
}

struct Ended {
    /// The interval's position among those that were ended, from 1.
    sequence: u64,
    stream: Stream,
    pair: EventPair,
}

#[derive(Default)]
struct State {
    begins: u64,
    ends: u64,
    open: Vec<Open>,
    ended: VecDeque<Ended>,
    totals: Reading,
    /// The position of the interval whose time is `totals.last_ns`.
    last_sequence: u64,
}

impl State {
    fn fail(&mut self, failure: Status) {
        self.totals.failed += 1;
        self.totals.failure = failure;
    }

    /// Adds an interval to the totals, or returns it if the GPU has not finished it.
    fn measure(&mut self, hip: &Hip, interval: Ended) -> Option<Ended> {
        match hip.nanos_between(interval.pair.events) {
            None => return Some(interval),
            Some(Err(failure)) => self.fail(failure),
            Some(Ok(nanos)) => {
                let totals = &mut self.totals;
                totals.min_ns = if totals.count == 0 { nanos } else { totals.min_ns.min(nanos) };
                totals.max_ns = totals.max_ns.max(nanos);
                totals.total_ns += nanos;
                totals.count += 1;
                if interval.sequence > self.last_sequence {
                    (self.last_sequence, totals.last_ns) = (interval.sequence, nanos);
                }
            }
        }
        None
    }

    /// Measures the oldest intervals, up to the first that has not finished.
    fn measure_oldest(&mut self, hip: &Hip) {
        while let Some(oldest) = self.ended.pop_front() {
            if let Some(unfinished) = self.measure(hip, oldest) {
                return self.ended.push_front(unfinished);
            }
        }
    }

    /// Measures every finished interval. A stream runs in order, so HIP is asked about only one
    /// unfinished interval of each stream.
    fn measure_all(&mut self, hip: &Hip) {
        let mut busy = Vec::new();
        for _ in 0..self.ended.len() {
            let Some(next) = self.ended.pop_front() else { return };
            let place = (next.pair.device, next.stream);
            if busy.contains(&place) {
                self.ended.push_back(next);
            } else if let Some(unfinished) = self.measure(hip, next) {
                busy.push(place);
                self.ended.push_back(unfinished);
            }
        }
    }

    fn collect(&mut self, measure: fn(&mut Self, &Hip)) {
        if !self.ended.is_empty() {
            // This cannot fail, since HIP was found when those intervals were recorded.
            _ = hip::with(|hip| {
                measure(self, hip);
                Ok(())
            });
        }
    }
}

impl Timer {
    /// Begins an interval on a stream, and returns its ID, which is never zero.
    pub fn begin(&self, stream: Stream) -> Result<u64, Status> {
        let mut state = lock(&self.0);
        // This frees events, and comes before the interval so that it is not timed.
        if state.begins.is_multiple_of(BEGINS_PER_COLLECTION) {
            state.collect(State::measure_oldest);
        }
        let pair = hip::with(|hip| {
            hip.refuse_capture(stream)?;
            let pair = EventPair::take(hip, hip.device_of(stream)?)?;
            hip.record(pair.events[0], stream).map(|()| pair)
        });
        let pair = pair.inspect_err(|&failure| state.fail(failure))?;
        state.begins += 1;
        let id = state.begins;
        state.open.push(Open { id, stream, pair });
        Ok(id)
    }

    /// Ends an interval, on the stream on which it began.
    pub fn end(&self, id: u64) -> Result<(), Status> {
        let mut state = lock(&self.0);
        let index = state.open.iter().rposition(|open| open.id == id);
        let Open { stream, pair, .. } = state.open.remove(index.ok_or(Status::INVALID_ARGUMENT)?);
        let recorded = hip::with(|hip| {
            hip.refuse_capture(stream)?;
            hip.record(pair.events[1], stream)
        });
        recorded.inspect_err(|&failure| state.fail(failure))?;
        state.ends += 1;
        let sequence = state.ends;
        state.ended.push_back(Ended { sequence, stream, pair });
        Ok(())
    }

    /// Returns the totals of the intervals that the GPU has finished, without waiting.
    pub fn poll(&self) -> Reading {
        let mut state = lock(&self.0);
        state.collect(State::measure_all);
        Reading { pending: state.ended.len() as u64, ..state.totals }
    }

    /// Waits for the intervals that have been ended, and returns the totals. It sleeps without the
    /// lock, so other threads can go on using the timer.
    pub fn wait(&self) -> Reading {
        let last_sequence = lock(&self.0).ends;
        let is_done = || {
            let mut state = lock(&self.0);
            state.collect(State::measure_oldest);
            state.ended.front().is_none_or(|oldest| oldest.sequence > last_sequence)
        };
        let mut sleep = FIRST_SLEEP;
        while !is_done() {
            std::thread::sleep(sleep);
            sleep = LONGEST_SLEEP.min(sleep * 2);
        }
        self.poll()
    }
}
