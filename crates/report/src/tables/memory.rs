//! Builds the tables of allocations, and of copies by their host memory.

use super::ReportTables;
use crate::table::Cell::{Bytes, BytesPerSecond, Count, Empty, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::{AgentMemory, HostCopy, NO_RANGE, RangeMemory};
use std::cmp::Reverse;

impl ReportTables<'_> {
    pub(super) fn host_copies(self) -> ReportTable {
        let memory = &self.answers.memory;
        let line = |(name, copies): (&str, &Option<HostCopy>)| {
            let HostCopy { count, total_ns, transfer } = *copies.as_ref()?;
            Some(TableRow {
                cells: vec![
                    Count(count),
                    Time(total_ns),
                    Bytes(transfer.bytes),
                    BytesPerSecond(transfer.bytes_per_second),
                ],
                name: name.into(),
                bar: vec![(BarColor::Copy, total_ns)],
                ..TableRow::default()
            })
        };
        let rows = [
            ("pageable memory", &memory.pageable_copies),
            ("pinned memory", &memory.pinned_copies),
        ];
        ReportTable {
            title: "copies to and from the host".into(),
            help: "HIP must pin pageable memory or pass it through a buffer, and the calling thread waits \
                   meanwhile. That time is in the call, and not in the copy.",
            columns: vec!["count", "total", "bytes", "bandwidth"],
            lines: rows.into_iter().filter_map(line).collect(),
            ..ReportTable::default()
        }
    }

    pub(super) fn agent_memory(self) -> ReportTable {
        let mut agents: Vec<_> = self.answers.memory.agents.iter().collect();
        agents
            .sort_by_key(|agent| Reverse((agent.is_gpu, agent.peak_bytes, agent.allocated_bytes)));
        let line = |agent: &AgentMemory| {
            let [peak, unfreed] =
                [agent.peak_bytes, agent.unfreed_bytes].map(|it| it.map_or(Empty, Bytes));
            TableRow {
                cells: vec![Count(agent.allocations), Bytes(agent.allocated_bytes), peak, unfreed],
                name: self.gpu_name(agent.process, &agent.name)
                    + if agent.is_gpu { "" } else { ", pinned" },
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "memory".into(),
            help: "What the program and its runtimes allocated from HSA. The peak and what is not freed are \
                   shown only if the trace is known to have every free.",
            columns: vec!["allocations", "bytes", "peak", "not freed"],
            of: agents.len(),
            lines: agents.into_iter().take(self.layout.top).map(line).collect(),
            ..ReportTable::default()
        }
    }

    /// Lists the GPUs' memory by range, unless none of it was allocated in one.
    pub(super) fn range_memory(self) -> ReportTable {
        let (ranges, mut name) = (&self.answers.memory.ranges, namer(self.layout.name_chars));
        let line = |range: &RangeMemory| TableRow {
            cells: vec![
                Count(range.allocations),
                Bytes(range.allocated_bytes),
                range.unfreed_bytes.map_or(Empty, Bytes),
            ],
            name: name(&range.name),
            ..TableRow::default()
        };
        let has_ranges = ranges.of > 1 || ranges.rows.iter().any(|range| range.name != NO_RANGE);
        ReportTable {
            title: "GPU memory by range".into(),
            help: "The innermost range that was open at each allocation.",
            columns: vec!["allocations", "bytes", "not freed"],
            lines: ranges.rows.iter().filter(|_| has_ranges).map(line).collect(),
            of: ranges.of,
            ..ReportTable::default()
        }
    }
}
