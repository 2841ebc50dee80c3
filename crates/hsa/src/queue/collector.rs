//! Finds the kernels that have finished, and records them.

use super::counting::Lane;
use crate::probe::Probe;
use crate::session::Session;
use crate::timings::{Timing, dispatch_time};
use hsa_sys::hsa_agent_t;
use rocprof_core::{Thread, clock};
use rocprof_record::layout::{MAX_ARGS, gpu};
use std::collections::VecDeque;

/// Kernels without the barrier bit can finish out of order, but only as far apart as a GPU runs
/// them together.
const LOOKAHEAD: usize = 64;

#[repr(align(64))]
pub(super) struct Dispatch {
    pub(super) probe: Probe,
    /// Set if the program had a completion signal of its own.
    pub(super) timing: Option<&'static Timing>,
}

impl Dispatch {
    pub(super) fn id(&self) -> u64 {
        self.probe.record.slot().arg(gpu::SERIAL)
    }

    /// Records it; without `times`, as never having ended.
    pub(super) fn record(
        &mut self,
        session: &Session,
        thread: &mut Thread,
        times: Option<[u64; 2]>,
        now: u64,
    ) {
        if let Some(timing) = self.timing {
            timing.release(self.probe.signal, times);
        }
        let [start, end] = times.map_or([0; 2], |times| session.interval(times, now));
        thread.close::<MAX_ARGS>(&mut self.probe.record, start, end);
    }
}

/// Dispatches come from the submitter and go back to it through two lock-free queues.
pub(super) struct Collector {
    agent: hsa_agent_t,
    lane: Option<Lane>,
    launched: rtrb::Consumer<Box<Dispatch>>,
    idle: rtrb::Producer<Box<Dispatch>>,
    /// Taken from `launched` and found unfinished, oldest first.
    running: VecDeque<Box<Dispatch>>,
}

pub(super) struct Collected {
    pub(super) count: usize,
    /// The thread's ring filled up first.
    pub(super) is_cut_short: bool,
}

impl Collector {
    pub(super) fn new(
        agent: hsa_agent_t,
        lane: Option<Lane>,
        launched: rtrb::Consumer<Box<Dispatch>>,
        idle: rtrb::Producer<Box<Dispatch>>,
    ) -> Self {
        Self { agent, lane, launched, idle, running: VecDeque::with_capacity(LOOKAHEAD) }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.running.is_empty() || !self.launched.is_empty()
    }

    pub(super) fn add_idle(&mut self, probes: Vec<Probe>) {
        for probe in probes {
            if let Err(rtrb::PushError::Full(dispatch)) =
                self.idle.push(Box::new(Dispatch { probe, timing: None }))
            {
                dispatch.probe.destroy();
            }
        }
    }

    /// Never waits for the drain, which may be waiting for this collector.
    pub(super) fn collect(&mut self, session: &Session, thread: &mut Thread) -> Collected {
        let mut collected = Collected { count: 0, is_cut_short: false };
        let mut now = 0;
        let (mut seen_before, mut new) = (self.running.len(), self.launched.slots());
        loop {
            let next = if seen_before > 0 {
                seen_before -= 1;
                self.running.pop_front()
            } else if new > 0 && self.running.len() < LOOKAHEAD && !collected.is_cut_short {
                new -= 1;
                self.launched.pop().ok()
            } else {
                None
            };
            let Some(mut dispatch) = next else { return collected };
            let mut is_complete = dispatch.probe.is_complete();
            if let Some(lane) = self.lane.filter(|_| is_complete && !collected.is_cut_short) {
                match lane.words_to_deliver(dispatch.id()) {
                    Some(words) if thread.has_room_after(words) => {
                        lane.deliver(thread, dispatch.id())
                    }
                    Some(_) => collected.is_cut_short = true,
                    None => is_complete = false,
                }
            }
            collected.is_cut_short |= is_complete && !thread.has_room();
            if !is_complete || collected.is_cut_short {
                self.running.push_back(dispatch);
                continue;
            }
            let times = dispatch_time(self.agent, dispatch.probe.signal);
            if times.is_some_and(|[_, end]| session.to_nanos(end) > now) {
                now = clock::boottime().0;
            }
            dispatch.record(session, thread, times, now);
            dispatch.probe.arm();
            // It has a place for every dispatch that there is.
            let _ = self.idle.push(dispatch);
            collected.count += 1;
        }
    }

    /// All that were launched and not recorded, with their times if they have finished.
    pub(super) fn take_rest(&mut self) -> Vec<(Dispatch, Option<[u64; 2]>)> {
        let with_times = |dispatch: Box<Dispatch>| {
            let is_complete = dispatch.probe.is_complete();
            let times =
                is_complete.then(|| dispatch_time(self.agent, dispatch.probe.signal)).flatten();
            (*dispatch, times)
        };
        self.running
            .drain(..)
            .chain(std::iter::from_fn(|| self.launched.pop().ok()))
            .map(with_times)
            .collect()
    }
}
