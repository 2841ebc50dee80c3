//! Finds the GPU work whose arrow has no call to start from.
//!
//! A call and its work have the same flow ID, which is all that Perfetto needs for an arrow. But
//! the call may not be in the export, and it may be stored after its work. So a launch waits for
//! a while, and if its call has not come by then, the arrow starts from an instant. A mistake in
//! that costs only a needless instant inside the call.

use rocprof_record::{Nanos, Tid};
use std::collections::VecDeque;

const MAX_WAITING: usize = 1 << 16;
/// The number of groups of 64 consecutive IDs that are remembered.
const GROUPS: usize = 1 << 16;
/// The bits of a flow ID that the correlation ID has to itself.
const ID_BITS: u32 = 44;

/// Returns the flow ID of a process's correlation ID. Processes count from 1.
#[inline(always)]
pub(super) fn flow_id(process: u64, correlation_id: u64) -> u64 {
    process << ID_BITS ^ correlation_id
}

pub(super) struct Launch {
    pub(super) flow: u64,
    pub(super) tid: Tid,
    pub(super) time: Nanos,
}

pub(super) struct Launches {
    /// The recent flows that have a start. Each item has a group's number, and a bit for each flow.
    started: Vec<[u64; 2]>,
    waiting: VecDeque<Launch>,
}

impl Default for Launches {
    fn default() -> Self {
        Self { started: vec![[0; 2]; GROUPS], waiting: VecDeque::new() }
    }
}

impl Launches {
    /// Notes that a flow has a slice to start from.
    #[inline(always)]
    pub(super) fn start(&mut self, flow: u64) {
        let [group, bits] = &mut self.started[(flow / 64) as usize % GROUPS];
        *bits = if *group == flow / 64 { *bits } else { 0 } | 1 << (flow % 64);
        *group = flow / 64;
    }

    fn is_started(&self, flow: u64) -> bool {
        let [group, bits] = self.started[(flow / 64) as usize % GROUPS];
        group == flow / 64 && bits >> (flow % 64) & 1 != 0
    }

    pub(super) fn add(&mut self, launch: Launch) {
        if !self.is_started(launch.flow) {
            self.waiting.push_back(launch);
        }
    }

    /// Returns the next launch that needs an instant, once its call is not likely to come.
    /// `is_complete` says that all calls have been added.
    pub(super) fn next_without_call(&mut self, is_complete: bool) -> Option<Launch> {
        while is_complete || self.waiting.len() >= MAX_WAITING {
            let launch = self.waiting.pop_front()?;
            if !self.is_started(launch.flow) {
                self.start(launch.flow);
                return Some(launch);
            }
        }
        None
    }
}
