//! Works out until when a process that did not close its trace is known to have run. The records
//! that it left open last until then.

use rocprof_record::definition::Ended;
use rocprof_record::{Anchor, Nanos, Timeline};

/// The longest time from a process's last heartbeat to its end, if it ran until then. A parent
/// learns of an end only after the core dump and the freeing of memory, which can take seconds.
const LONGEST_SILENCE_NANOS: u64 = 250_000_000;

/// Holds the last signs of a process's life. A time that is not known is zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct LastSeen {
    /// The last reading of the clocks that the process left in its live file.
    pub(crate) heartbeat: Anchor,
    /// When the process's parent learnt that a signal had ended it.
    pub(crate) reaped: Nanos,
}

impl LastSeen {
    pub(crate) fn of(ended: Ended) -> Self {
        let heartbeat = Anchor { ticks: ended.heartbeat_ticks, nanos: ended.heartbeat_nanos };
        Self { heartbeat, reaped: ended.reaped }
    }

    /// Makes the timeline end at the last moment at which the process is known to have run.
    pub(crate) fn extend(self, timeline: &mut Timeline) {
        if self.heartbeat != Anchor::default() {
            timeline.push(self.heartbeat);
        }
        let silence = |last: Anchor| self.reaped.0.saturating_sub(last.nanos.0);
        if timeline.last().is_some_and(|last| silence(last) <= LONGEST_SILENCE_NANOS) {
            timeline.extend_to(self.reaped);
        }
    }
}

/// Reads this host's `CLOCK_BOOTTIME`.
pub fn boottime() -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::Ticks;

    #[test]
    fn the_parents_time_counts_only_if_the_process_ran_until_about_then() {
        let at = |millis: u64| Anchor {
            ticks: Ticks(millis * 2_000_000),
            nanos: Nanos(millis * 1_000_000),
        };
        for (reaped, end) in [(0, 500), (540, 540), (9000, 500)] {
            let mut timeline = Timeline::default();
            timeline.push(at(1));
            LastSeen { heartbeat: at(500), reaped: at(reaped).nanos }.extend(&mut timeline);
            assert_eq!(timeline.last(), Some(at(end)));
        }
    }
}
