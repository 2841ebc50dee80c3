//! Tells which moments of a process were collected, and are in the window that the user chose.

use crate::scan::extent::Extent;
use rocprof_record::Nanos;
use rocprof_trace::Process;

struct Pause {
    start: u64,
    end: u64,
    /// The length of all earlier pauses.
    earlier: u64,
}

pub(crate) struct Collected {
    pub(super) window: Extent,
    pauses: Vec<Pause>,
}

impl Default for Collected {
    fn default() -> Self {
        Self::new(None, [])
    }
}

impl Collected {
    pub(crate) fn of(process: &Process) -> Self {
        Self::new(process.window(), process.pauses())
    }

    pub(super) fn new(
        window: Option<[Nanos; 2]>,
        pauses: impl IntoIterator<Item = [Nanos; 2]>,
    ) -> Self {
        let [Nanos(start), Nanos(end)] = window.unwrap_or([Nanos(0), Nanos(u64::MAX)]);
        let mut total = 0;
        let pause = |[Nanos(start), Nanos(end)]: [Nanos; 2]| {
            let earlier = total;
            total += end - start;
            Pause { start, end, earlier }
        };
        Self { window: Extent { start, end }, pauses: pauses.into_iter().map(pause).collect() }
    }

    /// Moves a moment into the window.
    #[inline(always)]
    pub(crate) fn clip(&self, moment: u64) -> u64 {
        moment.max(self.window.start).min(self.window.end)
    }

    /// Returns how long collection was paused between two moments.
    #[inline]
    pub(super) fn paused(&self, start: u64, end: u64) -> u64 {
        let before = |moment: u64| {
            let begun = self.pauses.partition_point(|pause| pause.start < moment);
            self.pauses[..begun].last().map_or(0, |it| it.earlier + (it.end.min(moment) - it.start))
        };
        before(end).saturating_sub(before(start))
    }

    /// Takes a stretch with no recorded work, and returns until when it truly had none.
    ///
    /// Work that begins in a pause can outlast it, so nothing is known from a pause until the next
    /// recorded work. A pause counts from `since`, when the work before the stretch was launched.
    #[inline(always)]
    pub(crate) fn empty_until(&self, since: u64, start: u64, end: u64) -> u64 {
        let next = self.pauses.get(self.pauses.partition_point(|pause| pause.end <= since));
        next.map_or(end, |pause| pause.start.max(start).min(end))
    }
}
