//! Finds when each GPU of a process was busy, with what, and its longest gaps.

mod host;
mod in_order;
#[cfg(test)]
mod tests;

pub(crate) use host::HostInGaps;

use crate::distribution::Distribution;
use crate::rows::RowId;
use in_order::InOrder;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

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
}

/// Measures the union of intervals that are added in the order of their starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Coverage {
    pub(crate) nanos: u64,
    pub(crate) until: u64,
}

impl Coverage {
    #[inline(always)]
    fn add(&mut self, work: &Work) {
        self.nanos += work.end.saturating_sub(work.start.max(self.until));
        self.until = self.until.max(work.end);
    }
}

/// Holds the busy times of one GPU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Device {
    pub(crate) start: u64,
    pub(crate) busy: Coverage,
    pub(crate) kernels: Coverage,
    pub(crate) copies: Coverage,
    pub(crate) starved: u64,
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
    gaps: BinaryHeap<Reverse<Idle>>,
    max_gaps: usize,
    /// The length that a gap must exceed to be among the longest.
    least_gap: u64,
}

impl Usage {
    /// Begins with the latencies of earlier processes, and with the length of the shortest gap that
    /// they have listed.
    pub(crate) fn new(latency_when_idle: Distribution, max_gaps: usize, least_gap: u64) -> Self {
        let (devices, gaps) = (vec![None; 1 << u8::BITS], BinaryHeap::new());
        Self { devices, latency_when_idle, gaps, max_gaps, least_gap }
    }

    #[inline]
    fn add(&mut self, work: &Work) {
        let first = Device { start: work.start, ..Device::default() };
        let place = &mut self.devices[usize::from(work.agent)];
        let idle_since = place.as_ref().map(|device| device.busy.until);
        let device = place.get_or_insert(first);
        device.busy.add(work);
        if work.is_copy { &mut device.copies } else { &mut device.kernels }.add(work);
        if !work.is_copy && idle_since.is_none_or(|since| since <= work.launched) {
            self.latency_when_idle.add(work.start - work.launched);
        }
        let Some(start) = idle_since.filter(|&since| since < work.start) else { return };
        let (length, starved) = (work.start - start, work.launched.saturating_sub(start));
        device.starved += starved;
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

    pub(crate) fn gaps(&self) -> impl Iterator<Item = Idle> {
        self.gaps.iter().map(|gap| gap.0)
    }
}

/// Computes the [`Usage`] of one process from its work, which may come in any order.
pub(crate) struct Sweep {
    order: InOrder,
    initial: Usage,
    pub(crate) usage: Usage,
}

impl Sweep {
    pub(crate) fn new(usage: Usage) -> Self {
        Self { order: InOrder::default(), initial: usage.clone(), usage }
    }

    #[inline]
    pub(crate) fn add(&mut self, work: Work) {
        self.order.push(work, |work| self.usage.add(work));
    }

    /// Ends a pass, and returns true if the same work must be added again.
    pub(crate) fn end_pass(&mut self) -> bool {
        let Some(order) = self.order.end(|work| self.usage.add(work)) else { return false };
        (self.order, self.usage) = (order, self.initial.clone());
        true
    }

    /// Returns how many pieces of work came too far out of order to count in full.
    pub(crate) fn misplaced(&self) -> usize {
        self.order.misplaced()
    }
}
