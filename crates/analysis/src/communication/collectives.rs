//! Sums a run's collectives by their operation and size.

use super::matching::Instance;
use super::{ByLibrary, size_class};
use crate::answers::{CollectiveRow, CommunicationTimes, Library};
use rocprof_record::CommunicationOp;
use std::collections::BTreeMap;

/// Beyond this many rows, which only a damaged trace has, further collectives are not listed.
const MAX_ROWS: usize = 1 << 16;

/// Holds each row with its bus bytes, unless those of some collective are not known. The key has
/// the library, the operation, the ranks, the size class, and whether the collectives are complete.
#[derive(Default)]
pub(super) struct Collectives(BTreeMap<RowKey, (CollectiveRow, Option<f64>)>);

type RowKey = (Library, CommunicationOp, u32, u32, bool);

impl Collectives {
    /// Adds a collective to its row, and its transfer and waiting to `times`.
    pub(super) fn add(&mut self, instance: &Instance, times: &mut ByLibrary<CommunicationTimes>) {
        let Instance { operation, size, bytes, sum_ns, shortest_ns, bus_bytes, .. } = *instance;
        let (library, is_complete) = (Library::of(instance.is_rccl), instance.is_complete());
        let waiting_ns = instance.waiting_ns();
        if is_complete {
            let transfer_ns = sum_ns - waiting_ns;
            let split = CommunicationTimes { transfer_ns, waiting_ns, ..Default::default() };
            times[library] = times[library].plus(split);
        }
        let row_key = (library, operation, size, size_class(bytes), is_complete);
        if self.0.len() >= MAX_ROWS && !self.0.contains_key(&row_key) {
            return;
        }
        let (row, bus) = self.0.entry(row_key).or_insert_with(|| {
            let row = CollectiveRow {
                library,
                operation: operation.name(),
                ranks: size.into(),
                is_complete,
                count: 0,
                min_bytes: bytes,
                max_bytes: bytes,
                time_ns: 0,
                shortest_ns: 0,
                waiting_ns: is_complete.then_some(0),
                bus_bytes_per_second: None,
            };
            (row, is_complete.then_some(0.0))
        });
        row.count += 1;
        (row.min_bytes, row.max_bytes) = (row.min_bytes.min(bytes), row.max_bytes.max(bytes));
        row.time_ns = row.time_ns.saturating_add(sum_ns);
        row.shortest_ns = row.shortest_ns.saturating_add(shortest_ns);
        row.waiting_ns = row.waiting_ns.map(|sum| sum.saturating_add(waiting_ns));
        *bus = bus.filter(|_| bus_bytes > 0.0).map(|sum| sum + bus_bytes);
    }

    pub(super) fn rows(self) -> Vec<CollectiveRow> {
        let with_bandwidth = |(row, bus): (CollectiveRow, Option<f64>)| {
            let bus = bus.filter(|_| row.shortest_ns > 0);
            let bus_bytes_per_second = bus.map(|bytes| bytes / row.shortest_ns as f64 * 1e9);
            CollectiveRow { bus_bytes_per_second, ..row }
        };
        self.0.into_values().map(with_bandwidth).collect()
    }
}
