//! Notes when collection is off, so that a reader does not take that time for idle time.
//!
//! A program may pause in a signal handler, or before it has a trace. So a change only goes into
//! static memory, with no lock, and the recorder stores it after its next sweep.

use rocprof_core::{clock, wake_if_parked};
use rocprof_os::{PerProcess, lock, without_signals};
use rocprof_record::definition::Pause;
use rocprof_record::{Nanos, Tid};
use rustc_hash::FxHashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The most pauses that can end between two sweeps. Any more are stored as one long pause.
const LOG_ENTRIES: u64 = 1024;
const REASON_BITS: u32 = 4;
const REASONS: u64 = (1 << REASON_BITS) - 1;

/// Says why collection is off. It is on only while none of these holds.
#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Paused = 1,
    /// The process is between two collection periods, or between two captures.
    Suspended = 2,
    ThreadPaused = 4,
    OutsideRanges = 8,
}

/// The reasons that hold, and above them the time since which any has held.
static STATE: AtomicU64 = AtomicU64::new(0);
/// The number of pauses that have ended.
static ENDED: AtomicU64 = AtomicU64::new(0);
static LOG: [Entry; LOG_ENTRIES as usize] = [const { Entry::new() }; LOG_ENTRIES as usize];
static PAUSED_THREADS: PerProcess<Mutex<FxHashSet<Tid>>> = PerProcess::new();

struct Entry {
    /// The pause's number, from 1. It is written last.
    number: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

impl Entry {
    const fn new() -> Self {
        Self { number: AtomicU64::new(0), start: AtomicU64::new(0), end: AtomicU64::new(0) }
    }

    fn at(index: u64) -> &'static Self {
        &LOG[(index % LOG_ENTRIES) as usize]
    }
}

/// Notes that a reason holds, or no longer does. It is safe in a signal handler.
pub(crate) fn set(reason: Reason, holds: bool) {
    let (bit, mut now) = (reason as u64, 0);
    let change = |state: u64| {
        ((state & bit != 0) != holds).then(|| {
            now = clock::boottime().0;
            if state & REASONS == 0 { now << REASON_BITS | bit } else { state ^ bit }
        })
    };
    match STATE.fetch_update(SeqCst, SeqCst, change) {
        Ok(before) if before & REASONS == bit => {
            let index = ENDED.fetch_add(1, SeqCst);
            let entry = Entry::at(index);
            entry.start.store(before >> REASON_BITS, SeqCst);
            entry.end.store(now, SeqCst);
            entry.number.store(index + 1, SeqCst);
        }
        // The trace must have the pause even if the process is killed in it.
        Ok(before) if before & REASONS == 0 => wake_if_parked(),
        _ => {}
    }
}

/// Notes that one thread is paused or resumed. What it does not record could be any GPU's work, so
/// the whole process counts as paused meanwhile.
pub(crate) fn set_thread(tid: Tid, is_paused: bool) {
    without_signals(|| {
        let mut threads = lock(PAUSED_THREADS.get());
        _ = if is_paused { threads.insert(tid) } else { threads.remove(&tid) };
        set(Reason::ThreadPaused, !threads.is_empty());
    });
}

/// Hands out each pause once when it has begun, and once when it has ended.
#[derive(Default)]
pub(crate) struct PauseReader {
    next: u64,
    /// The end of the last pause that was read.
    read_until: u64,
    /// The start of the last open pause that was read.
    open_since: u64,
}

impl PauseReader {
    /// Returns a reader that skips what a forked child has inherited of its parent's pauses.
    pub(crate) fn after_fork() -> Self {
        if PAUSED_THREADS.peek().is_none() {
            set(Reason::ThreadPaused, false);
        }
        Self::from_now()
    }

    /// Returns a reader that skips the pauses that have ended.
    pub(crate) fn from_now() -> Self {
        Self { next: ENDED.load(SeqCst), ..Self::default() }
    }

    pub(crate) fn take_new(&mut self) -> Vec<Pause> {
        let (first, mut pauses) = (self.next, Vec::new());
        let pause = |start, end| Pause { start: Nanos(start), end: Nanos(end) };
        while pauses.len() < LOG_ENTRIES as usize
            && let entry = Entry::at(self.next)
            && entry.number.load(SeqCst) == self.next + 1
        {
            pauses.push(pause(entry.start.load(SeqCst), entry.end.load(SeqCst)));
            self.next += 1;
        }
        let ended = ENDED.load(SeqCst);
        if ended - first > LOG_ENTRIES {
            (self.next, self.open_since) = (ended, 0);
            pauses = vec![pause(self.read_until, clock::boottime().0)];
        }
        self.read_until = pauses.last().map_or(self.read_until, |last| last.end.0);
        let state = STATE.load(SeqCst);
        if state & REASONS != 0 && state >> REASON_BITS != self.open_since {
            self.open_since = state >> REASON_BITS;
            pauses.push(pause(self.open_since, 0));
        }
        pauses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_lasts_while_any_reason_holds_and_too_many_become_one() {
        let mut reader = PauseReader::default();
        set(Reason::Paused, true);
        set(Reason::Suspended, true);
        set(Reason::Paused, false);
        let [open] = reader.take_new()[..] else { panic!() };
        assert!(open.end.0 == 0 && reader.take_new().is_empty());
        set(Reason::Suspended, false);
        let [ended] = reader.take_new()[..] else { panic!() };
        assert!(ended.start == open.start && ended.end >= ended.start);

        for step in 0..2 * (LOG_ENTRIES + 1) {
            set(Reason::Paused, step % 2 == 0);
        }
        let after_last = clock::boottime();
        let [joined] = reader.take_new()[..] else { panic!() };
        assert!(joined.start == ended.end && joined.end >= after_last);
    }
}
