//! Totals the copies between the host and a GPU, by whether the host's memory is pinned.

use crate::answers::{self, HostCopy, Transfer};
use rocprof_record::{Field, Operation, Record};

/// Locates the kind of host memory in the records of a copy, or of a kernel that copies.
pub(crate) struct HostMemoryFields<'a> {
    pinned: &'a Field,
    pageable: &'a Field,
    bytes: &'a Field,
}

impl<'a> HostMemoryFields<'a> {
    pub(crate) fn of(operation: &'a Operation) -> Option<Self> {
        let field = |name| operation.field(name);
        Some(Self {
            pinned: field("pinned")?,
            pageable: field("pageable")?,
            bytes: field("bytes")?,
        })
    }
}

/// Holds the count, the time and the bytes of the pageable copies, and then of the pinned ones.
#[derive(Default)]
pub(crate) struct HostCopies([[u64; 3]; 2]);

impl HostCopies {
    pub(crate) fn add(&mut self, fields: &HostMemoryFields, record: &Record, nanos: u64) {
        let flags = [fields.pageable, fields.pinned];
        if let Some(kind) = flags.iter().position(|flag| flag.value(record) != 0) {
            for (total, more) in self.0[kind].iter_mut().zip([1, nanos, fields.bytes.value(record)])
            {
                *total = total.saturating_add(more);
            }
        }
    }

    pub(crate) fn merge(&mut self, own: Self) {
        for (total, more) in self.0.as_flattened_mut().iter_mut().zip(own.0.as_flattened()) {
            *total = total.saturating_add(*more);
        }
    }

    /// Returns the pageable copies and the pinned ones.
    pub(crate) fn answers(&self) -> [Option<HostCopy>; 2] {
        self.0.map(|[count, total_ns, bytes]| {
            let bytes_per_second = answers::share(bytes, total_ns).unwrap_or(0.0) * 1e9;
            (count > 0).then_some(HostCopy {
                count,
                total_ns,
                transfer: Transfer { bytes, bytes_per_second },
            })
        })
    }
}
