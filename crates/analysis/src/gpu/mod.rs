//! Finds when each GPU of a process was busy, with what, and its longest gaps.

mod host;
mod in_order;
#[cfg(test)]
mod tests;

pub(crate) use host::HostInGaps;

use crate::answers::sum;
use crate::budget::{Collected, GpuTime, HostSpan};
use crate::distribution::Distribution;
use crate::rows::RowId;
use in_order::InOrder;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

/// After this many spans of the host, the GPU work that ran before them is taken to have been read.
const SPANS_PER_ROUND: usize = 1 << 17;

/// A kernel or a copy on one GPU. Its times are nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) launched: u64,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) tid: u32,
    pub(crate) row: RowId,
    pub(crate) agent: u8,
    pub(crate) is_copy: bool,
    /// Whether it is a kernel in which RCCL communicates.
    pub(crate) is_rccl: bool,
}

/// Measures the union of intervals that are added in the order of their starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Coverage {
    pub(crate) nanos: u64,
    pub(crate) until: u64,
}

impl Coverage {
    #[inline(always)]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        self.nanos += end.saturating_sub(start.max(self.until));
        self.until = self.until.max(end);
    }
}

/// Holds the busy times of one GPU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Device {
    pub(crate) start: u64,
    pub(crate) busy: Coverage,
    pub(crate) kernels: Coverage,
    /// The time of the kernels that are not RCCL's.
    computing: Coverage,
    pub(crate) copies: Coverage,
    pub(crate) starved: u64,
    pub(crate) not_collected: u64,
    /// When the work that started last was launched.
    last_launch: u64,
}

/// A gap between two pieces of work on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Idle {
    pub(crate) length: u64,
    pub(crate) start: u64,
    pub(crate) starved: u64,
    pub(crate) agent: u8,
    /// The thread that launched the work that ended the gap. `row` is that work's.
    pub(crate) tid: u32,
    pub(crate) row: RowId,
}

/// Holds one process's use of all its GPUs.
#[derive(Clone)]
pub(crate) struct Usage {
    /// The GPUs that had work, by agent.
    pub(crate) devices: Vec<Option<Device>>,
    pub(crate) latency_when_idle: Distribution,
    pub(crate) together: GpuTime,
    collected: Rc<Collected>,
    gaps: BinaryHeap<Reverse<Idle>>,
    max_gaps: usize,
    /// The length that a gap must exceed to be among the longest.
    least_gap: u64,
}

impl Usage {
    pub(crate) fn new(max_gaps: usize, collected: Rc<Collected>) -> Self {
        let devices = vec![None; 1 << u8::BITS];
        let (latency_when_idle, together, gaps, least_gap) = Default::default();
        Self { devices, latency_when_idle, together, collected, gaps, max_gaps, least_gap }
    }

    #[inline]
    fn add(&mut self, work: &Work) {
        self.together.add(work, &self.collected);
        let place = &mut self.devices[usize::from(work.agent)];
        let idle_since = place.as_ref().map(|device| device.busy.until);
        let device = place.get_or_insert_with(|| Device { start: work.start, ..Device::default() });
        let last_launch = std::mem::replace(&mut device.last_launch, work.launched);
        device.busy.add(work.start, work.end);
        if work.is_copy { &mut device.copies } else { &mut device.kernels }
            .add(work.start, work.end);
        if !work.is_copy && !work.is_rccl {
            device.computing.add(work.start, work.end);
        }
        let start = idle_since.unwrap_or(work.start).min(work.start);
        let end = self.collected.empty_until(last_launch, start, work.start);
        let had_nothing_ahead = idle_since.is_none_or(|since| since <= work.launched);
        if !work.is_copy && had_nothing_ahead && end == work.start {
            self.latency_when_idle.add(work.start - work.launched);
        }
        let (length, starved) = (end - start, work.launched.min(end).saturating_sub(start));
        device.starved += starved;
        device.not_collected += work.start - end;
        if length > self.least_gap {
            let Work { agent, tid, row, .. } = *work;
            self.keep(Idle { length, start, starved, agent, tid, row });
        }
    }

    #[cold]
    fn keep(&mut self, gap: Idle) {
        self.gaps.push(Reverse(gap));
        if self.gaps.len() > self.max_gaps {
            self.least_gap = self.gaps.pop().map_or(0, |shortest| shortest.0.length);
        }
    }

    /// Returns the time in which RCCL's kernels were the only ones on a GPU, summed over the GPUs.
    pub(crate) fn exposed_rccl_ns(&self) -> u64 {
        let devices = self.devices.iter().flatten();
        sum(devices.map(|device| device.kernels.nanos.saturating_sub(device.computing.nanos)))
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = Idle> {
        self.gaps.iter().map(|gap| gap.0)
    }
}

/// Computes the [`Usage`] of one process from its work, which may come in any order.
pub(crate) struct Sweep {
    order: InOrder,
    initial: Usage,
    pub(crate) usage: Usage,
    round: Round,
}

/// Counts the host's spans, which wait for the gaps that they may be in.
#[derive(Default)]
struct Round {
    spans: usize,
    /// The end of the last span of the round before.
    last_end: u64,
}

impl Sweep {
    pub(crate) fn new(usage: Usage) -> Self {
        Self { order: InOrder::default(), initial: usage.clone(), usage, round: Round::default() }
    }

    #[inline]
    pub(crate) fn add(&mut self, work: Work) {
        self.order.push(work, |work| self.usage.add(work));
    }

    /// Adds a finished span of the host.
    #[inline(always)]
    pub(crate) fn add_span(&mut self, span: HostSpan) {
        self.usage.together.causes.add_span(span);
        self.round.spans += 1;
        if self.round.spans >= SPANS_PER_ROUND {
            self.end_round(span.end);
        }
    }

    /// Passes on the work that is a whole round old, so that the spans of its time need not wait
    /// for more work to push it out of the window.
    #[cold]
    fn end_round(&mut self, last_end: u64) {
        let old = std::mem::replace(&mut self.round, Round { spans: 0, last_end }).last_end;
        self.order.release_until(old, |work| self.usage.add(work));
        let together = &mut self.usage.together;
        together.causes.settle(together.extent().map_or(0, |known| known.end), old);
    }

    /// Ends a pass, and returns true if the same work and spans must be added again.
    pub(crate) fn end_pass(&mut self) -> bool {
        let Some(order) = self.order.end(|work| self.usage.add(work)) else { return false };
        (self.order, self.usage, self.round) = (order, self.initial.clone(), Round::default());
        true
    }

    /// Returns how many pieces of work came too far out of order to count in full.
    pub(crate) fn misplaced(&self) -> usize {
        self.order.misplaced()
    }
}
