//! Replays a process's allocations and frees in the order of time.

use super::launch_times::LaunchTimes;
use crate::answers::{AgentMemory, NO_RANGE, RangeMemory, Top, sum};
use crate::rows::{RowId, RowIds, Rows};
use rocprof_record::{Field, Kind, Operation};
use rocprof_trace::{Event, ProcessView};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::num::Saturating;

/// The records that wait to be put in order. The threads' rings are stored in turns.
const WINDOW: usize = 1 << 16;
/// The most allocations that are followed at once.
const MAX_LIVE: usize = 1 << 19;
/// Memory counts as growing if each of the last two quarters of the launches leaves this many more
/// allocations.
const LEAST_GROWTH: usize = 3;

/// Locates the fields of an allocation or a free. Only format version 3 has the range.
pub(crate) struct AllocationFields<'a> {
    agent: &'a Field,
    bytes: &'a Field,
    address: &'a Field,
    pub(crate) range: Option<&'a Field>,
    pub(crate) is_free: bool,
    is_handle: bool,
}

impl<'a> AllocationFields<'a> {
    pub(crate) fn of(operation: &'a Operation) -> Option<Self> {
        let field = |name| operation.field(name).filter(|_| operation.kind == Kind::Memory);
        Some(Self {
            agent: field("agent")?,
            bytes: field("bytes")?,
            address: field("address")?,
            range: field("range"),
            is_free: operation.name.ends_with("free"),
            is_handle: operation.name.contains("vmem"),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Allocation {
    moment: u64,
    nanos: u64,
    agent: u8,
    bytes: u64,
    range: Option<RowId>,
}

/// An allocation, or a free of that address. A handle of virtual memory may equal an address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    moment: u64,
    allocation: Option<Allocation>,
    address: (u64, bool),
}

#[derive(Default)]
struct Usage {
    count: u64,
    allocated: Saturating<u64>,
    live: Saturating<u64>,
    peak: u64,
}

impl Usage {
    fn allocate(&mut self, bytes: u64) {
        self.count += 1;
        self.allocated += bytes;
    }
}

/// Holds the state of the pass over one process.
#[derive(Default)]
pub(crate) struct AllocationScan {
    waiting: BinaryHeap<Reverse<Change>>,
    replayed_until: u64,
    /// Whether a change came too late, or there were too many allocations to follow.
    has_lost_track: bool,
    live: FxHashMap<(u64, bool), Allocation>,
    agents: BTreeMap<u8, Usage>,
    ranges: FxHashMap<(Option<RowId>, u8), Usage>,
    launches: LaunchTimes,
}

impl AllocationScan {
    #[inline(always)]
    pub(crate) fn add_launch(&mut self, moment: u64) {
        self.launches.add(moment);
    }

    pub(crate) fn add(&mut self, fields: &AllocationFields, event: &Event, range: Option<RowId>) {
        let (record, [start, end]) = (&event.record, event.times().map(|time| time.0));
        let (agent, bytes) = (fields.agent.value(record) as u8, fields.bytes.value(record));
        // An address can be given out again before the call that freed it has returned.
        let moment = if fields.is_free { start } else { end };
        let allocation = (!fields.is_free).then_some(Allocation {
            moment,
            nanos: end - start,
            agent,
            bytes,
            range,
        });
        let address = (fields.address.value(record), fields.is_handle);
        self.waiting.push(Reverse(Change { moment, allocation, address }));
        self.replay_all_but(WINDOW);
    }

    fn replay_all_but(&mut self, count: usize) {
        while self.waiting.len() > count
            && let Some(Reverse(Change { moment, allocation, address })) = self.waiting.pop()
        {
            self.has_lost_track |= moment < self.replayed_until || self.live.len() >= MAX_LIVE;
            self.replayed_until = moment;
            if let Some(freed) = self.live.remove(&address) {
                self.agents.entry(freed.agent).or_default().live -= freed.bytes;
            }
            let Some(allocation @ Allocation { agent, bytes, range, .. }) = allocation else {
                continue;
            };
            self.ranges.entry((range, agent)).or_default().allocate(bytes);
            let usage = self.agents.entry(agent).or_default();
            usage.allocate(bytes);
            usage.live += bytes;
            usage.peak = usage.peak.max(usage.live.0);
            if !self.has_lost_track {
                self.live.insert(address, allocation);
            }
        }
    }
}

#[derive(Default)]
struct RangeTotals {
    allocations: u64,
    allocated: Saturating<u64>,
    unfreed_allocations: u64,
    unfreed: Saturating<u64>,
    /// The bytes of the unfreed allocations that show steady growth, and the time of their calls.
    growth: [Saturating<u64>; 2],
}

/// Holds the results of the processes that have been read.
#[derive(Default)]
pub(crate) struct Allocations {
    agents: Vec<AgentMemory>,
    /// The GPUs' memory, by the range in which it was allocated.
    ranges: BTreeMap<Option<RowId>, RangeTotals>,
    lacks_frees: bool,
}

impl Allocations {
    /// Adds a process. `is_whole` says whether its trace has every allocation and every free.
    pub(crate) fn add(
        &mut self,
        mut scan: AllocationScan,
        process: usize,
        origin: ProcessView,
        is_whole: bool,
    ) {
        scan.replay_all_but(0);
        let is_known = is_whole && !scan.has_lost_track;
        let is_gpu =
            |agent: u8| origin.catalog.agents.get(&agent.into()).is_some_and(|it| it.is_gpu);
        self.lacks_frees |= !is_known && !scan.agents.is_empty();
        self.agents.extend(scan.agents.iter().map(|(&agent, usage)| AgentMemory {
            process,
            name: origin.catalog.agent_name(agent.into(), origin.texts),
            is_gpu: is_gpu(agent),
            allocations: usage.count,
            allocated_bytes: usage.allocated.0,
            peak_bytes: is_known.then_some(usage.peak),
            unfreed_bytes: is_known.then_some(usage.live.0),
        }));
        for ((range, _), usage) in scan.ranges.into_iter().filter(|((_, agent), _)| is_gpu(*agent))
        {
            let totals = self.ranges.entry(range).or_default();
            totals.allocations += usage.count;
            totals.allocated += usage.allocated;
        }

        let mut unfreed: Vec<_> = scan.live.into_values().filter(|it| is_gpu(it.agent)).collect();
        unfreed.sort_unstable_by_key(|allocation| allocation.range);
        let quartiles = scan.launches.later_quartiles().unwrap_or_default();
        for same_range in unfreed.chunk_by(|one, next| one.range == next.range) {
            let totals = self.ranges.entry(same_range[0].range).or_default();
            totals.unfreed_allocations += same_range.len() as u64;
            totals.unfreed += sum(same_range.iter().map(|it| it.bytes));
            let between = |[from, to]: [u64; 2]| {
                same_range.iter().filter(move |it| (from..to).contains(&it.moment))
            };
            let [half, three_quarters, last] = quartiles;
            if [[half, three_quarters], [three_quarters, last]]
                .into_iter()
                .all(|quarter| between(quarter).count() >= LEAST_GROWTH)
            {
                totals.growth[0] += sum(between([half, last]).map(|it| it.bytes));
                totals.growth[1] += sum(between([half, last]).map(|it| it.nanos));
            }
        }
    }

    /// Adds the results of one process to those of the run.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds) {
        self.agents.extend(own.agents);
        self.lacks_frees |= own.lacks_frees;
        for (range, own) in own.ranges {
            let RangeTotals { allocations, allocated, unfreed_allocations, unfreed, growth } = own;
            let all = self.ranges.entry(range.map(|row| ids.of(row))).or_default();
            all.allocations += allocations;
            all.allocated += allocated;
            all.unfreed_allocations += unfreed_allocations;
            all.unfreed += unfreed;
            all.growth = [all.growth[0] + growth[0], all.growth[1] + growth[1]];
        }
    }

    pub(crate) fn answers(self, rows: &Rows, top: usize) -> (Vec<AgentMemory>, Top<RangeMemory>) {
        let is_known = !self.lacks_frees;
        let describe = |(range, totals): (Option<RowId>, RangeTotals)| RangeMemory {
            name: range.map_or(NO_RANGE, |row| rows[row].name()).to_owned(),
            allocations: totals.allocations,
            allocated_bytes: totals.allocated.0,
            unfreed_allocations: is_known.then_some(totals.unfreed_allocations),
            unfreed_bytes: is_known.then_some(totals.unfreed.0),
            growth_bytes: is_known.then_some(totals.growth[0].0),
            growth_ns: totals.growth[1].0,
        };
        let weight = |row: &RangeMemory| (row.growth_bytes, row.unfreed_bytes, row.allocated_bytes);
        (
            self.agents,
            Top::by(self.ranges.into_iter().map(describe).collect(), top, weight, |row| row),
        )
    }
}
