//! Tracks how much memory is allocated on each agent over time.

use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rocprof_record::Nanos;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The number of changes that are held back for sorting. Each thread's records are stored
/// separately, so a free can be read before its allocation.
const MAX_WAITING: usize = 1 << 17;
/// The most allocations that are remembered. The frees of any further ones are missed.
const MAX_LIVE: usize = 900_000;

/// An agent and a number of bytes.
type Amount = (u64, u64);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    time: Nanos,
    address: u64,
    /// What was allocated, or `None` for a free.
    allocated: Option<Amount>,
}

pub(super) struct Level {
    pub(super) agent: u64,
    pub(super) time: Nanos,
    pub(super) bytes: u64,
}

#[derive(Default)]
pub(super) struct Allocations {
    waiting: BinaryHeap<Reverse<Change>>,
    /// The allocations that have not been freed, by address.
    live: FxHashMap<u64, Amount>,
    /// The bytes that are allocated now, by agent.
    levels: FxHashMap<u64, u64>,
}

impl Allocations {
    pub(super) fn add(&mut self, entry: &Entry) {
        let allocated =
            entry.find_unless_free(KnownField::Agent).zip(entry.find(KnownField::Bytes));
        // Another thread can get the address again before the free has returned.
        let time = if allocated.is_some() { entry.end } else { entry.start };
        if let address @ 1.. = entry.get(KnownField::Address) {
            self.waiting.push(Reverse(Change { time, address, allocated }));
        }
    }

    /// Returns the next level once no earlier change can still arrive. `is_complete` says that all
    /// changes have been added.
    pub(super) fn next_level(&mut self, is_complete: bool) -> Option<Level> {
        while is_complete || self.waiting.len() >= MAX_WAITING {
            let Reverse(Change { time, address, allocated }) = self.waiting.pop()?;
            let Some((agent, bytes)) = allocated.or_else(|| self.live.remove(&address)) else {
                continue;
            };
            let level = self.levels.entry(agent).or_default();
            *level = match allocated {
                Some(_) => level.saturating_add(bytes),
                None => level.saturating_sub(bytes),
            };
            if self.live.len() < MAX_LIVE {
                self.live.extend(allocated.map(|amount| (address, amount)));
            }
            return Some(Level { agent, time, bytes: *level });
        }
        None
    }
}
