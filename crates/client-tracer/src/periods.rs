//! Collection periods: an internal thread suspends the tracer's context between them.
//!
//! Until a process's first event nothing is suspended, so that a shell gets no thread. That event
//! finds out where in the schedule it falls, and is itself left out if that is between periods.

use crate::pause_log::{self, Reason};
use rocprof_core::{Context, clock, on_first_event};
use rocprof_os::{spawn, warn};
use rocprof_settings::Schedule;
use std::sync::OnceLock;
use std::time::Duration;

/// How often the thread checks whether it is the last one of the process.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

struct Timetable {
    schedule: Schedule,
    context: Context,
    /// The time at which the schedule began, in nanoseconds. A forked child keeps its parent's.
    origin: u64,
}

static TIMETABLE: OnceLock<Timetable> = OnceLock::new();

/// Makes `context` collect only in the periods of `schedule`, which begins now.
pub fn set(schedule: Schedule, context: Context) {
    if TIMETABLE.set(Timetable { schedule, context, origin: clock::boottime().0 }).is_ok() {
        on_first_event(begin);
    }
}

/// Applies the schedule, and starts the thread that follows it. It runs at the process's first
/// event.
fn begin() {
    let Some(timetable) = TIMETABLE.get().filter(|timetable| timetable.apply().is_some()) else {
        return;
    };
    if let Err(error) = spawn(c"rocprof-periods", || timetable.follow()) {
        timetable.set_collecting(true);
        warn(format_args!("cannot start a thread: {error}; the collection periods are ignored"));
    }
}

impl Timetable {
    fn now(&self) -> u64 {
        clock::boottime().0.saturating_sub(self.origin)
    }

    fn set_collecting(&self, collects: bool) {
        pause_log::set(Reason::Suspended, !collects);
        self.context.set_suspended(!collects);
    }

    /// Suspends or resumes the context. Returns the time of the next change, if there is one.
    fn apply(&self) -> Option<u64> {
        let phase = self.schedule.at(self.now());
        self.set_collecting(phase.collects);
        phase.until
    }

    fn follow(&self) {
        let mut last_look = self.now();
        while let Some(change) = self.apply() {
            let left = Duration::from_nanos(change.saturating_sub(self.now()));
            std::thread::sleep(left.min(LONGEST_SLEEP));
            if Duration::from_nanos(self.now() - last_look) >= LONGEST_SLEEP {
                last_look = self.now();
                if is_last_thread() {
                    return;
                }
            }
        }
    }
}

/// Returns whether the calling thread alone keeps the process alive.
///
/// A process whose main thread has called `pthread_exit` lives until all the others have exited.
/// The main thread stays as a zombie, and is counted.
fn is_last_thread() -> bool {
    rocprof_os::has_main_thread_exited() && rocprof_os::thread_ids().len() == 2
}
