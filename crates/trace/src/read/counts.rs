//! Keeps the raw counter values of the dispatches in the chunk that is being read.
//!
//! A dispatch's parts come just before its record in a ring. So only the last dispatch of a chunk
//! can reach into that ring's next, and no other outlasts its chunk.

use rocprof_record::Records;
use rocprof_record::definition::Counts;
use rustc_hash::FxHashMap;

/// A limit against damaged files. No GPU gives nearly as many values for a dispatch.
const MAX_VALUES: usize = 1 << 20;

/// Holds the raw counter values of one dispatch.
pub struct RawCounts {
    /// A key of [`crate::Catalog::counter_groups`].
    pub group: u64,
    /// The values, up to the first that is missing.
    pub values: Vec<u64>,
    ring: u32,
}

#[derive(Default)]
pub(super) struct RecentCounts {
    by_dispatch: FxHashMap<u64, RawCounts>,
    /// The ID of the last dispatch of each ring.
    last_dispatches: FxHashMap<u32, u64>,
}

impl RecentCounts {
    pub(super) fn begin_chunk(&mut self, ring: u32, definitions: &[u64]) {
        let last = &self.last_dispatches;
        self.by_dispatch.retain(|dispatch, counts| last.get(&counts.ring) == Some(dispatch));
        self.add(ring, definitions);
    }

    pub(super) fn add(&mut self, ring: u32, records: &[u64]) {
        for part in Records(records).filter_map(|record| Counts::decode(&record)) {
            self.last_dispatches.insert(ring, part.dispatch_id);
            let empty = RawCounts { group: part.group, values: Vec::new(), ring };
            let RawCounts { group, values, .. } =
                self.by_dispatch.entry(part.dispatch_id).or_insert(empty);
            if (part.group, part.first) == (*group, values.len() as u64)
                && values.len() < MAX_VALUES
            {
                values.extend_from_slice(part.values);
            }
        }
    }

    pub(super) fn get(&self, dispatch: u64) -> Option<&RawCounts> {
        self.by_dispatch.get(&dispatch)
    }
}
