//! Sums a run's sends and receives by their size, and estimates how much of their time was waiting.
//!
//! The quickest message of a size shows how long the transfer takes when neither side is late. What
//! another message of that size takes beyond that is waiting. A nonblocking call's transfer may go
//! on while the program works, and that time comes off what its wait needs for the transfer.

use super::{ByLibrary, size_class};
use crate::answers::{CommunicationTimes, Library, MessageRow, sum};
use rocprof_record::CommunicationOp;
use rocprof_trace::Communication;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Holds the messages whose calls and waits were about equally far apart.
#[derive(Clone, Copy, Default)]
struct Bucket {
    count: u64,
    bytes: u64,
    time_ns: u64,
    /// The time between the calls and their waits.
    between_ns: u64,
}

impl Bucket {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
        self.between_ns = self.between_ns.saturating_add(other.between_ns);
    }

    fn waiting_ns(&self, nanos_per_byte: f64) -> u64 {
        let transfer = (self.bytes as f64 * nanos_per_byte).round() as u64;
        self.time_ns.saturating_sub(transfer.saturating_sub(self.between_ns))
    }
}

struct Class {
    min_bytes: u64,
    max_bytes: u64,
    /// The least time from a call to the end of its transfer, for each byte.
    nanos_per_byte: f64,
    /// The messages that were waited for, by the size class of the time between call and wait.
    buckets: Vec<Bucket>,
    /// The calls whose waits the trace does not name.
    only_started: Bucket,
}

impl Default for Class {
    fn default() -> Self {
        let (max_bytes, buckets, only_started) = Default::default();
        Self { min_bytes: u64::MAX, max_bytes, nanos_per_byte: f64::MAX, buckets, only_started }
    }
}

impl Class {
    fn bucket(&mut self, index: usize) -> &mut Bucket {
        if index >= self.buckets.len() {
            self.buckets.resize(index + 1, Bucket::default());
        }
        &mut self.buckets[index]
    }
}

#[derive(Default)]
pub(super) struct Messages(FxHashMap<(Library, CommunicationOp, u32), Class>);

impl Messages {
    /// Adds a transfer that has finished and is not a collective.
    #[inline]
    pub(super) fn add(&mut self, row: &Communication) {
        let (bytes, time_ns) = (row.args.bytes, row.time_ns);
        let key = (Library::of(row.is_rccl), row.args.operation, size_class(bytes));
        let class = self.0.entry(key).or_default();
        (class.min_bytes, class.max_bytes) =
            (class.min_bytes.min(bytes), class.max_bytes.max(bytes));
        let message = Bucket { count: 1, bytes: bytes.max(1), time_ns, between_ns: 0 };
        let Some([_, end]) = row.wait else { return class.only_started.merge(message) };
        let elapsed = if row.is_rccl { 0 } else { end.0.saturating_sub(row.call[0].0) };
        let between_ns = elapsed.saturating_sub(time_ns);
        let nanos_per_byte = time_ns.saturating_add(between_ns) as f64 / message.bytes as f64;
        class.nanos_per_byte = class.nanos_per_byte.min(nanos_per_byte);
        class.bucket(size_class(between_ns) as usize).merge(Bucket { between_ns, ..message });
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, own) in other.0 {
            let all = self.0.entry(key).or_default();
            all.min_bytes = all.min_bytes.min(own.min_bytes);
            all.max_bytes = all.max_bytes.max(own.max_bytes);
            all.nanos_per_byte = all.nanos_per_byte.min(own.nanos_per_byte);
            all.only_started.merge(own.only_started);
            for (index, bucket) in own.buckets.into_iter().enumerate() {
                all.bucket(index).merge(bucket);
            }
        }
    }

    /// Returns the time for each byte that a class of messages takes with no waiting.
    fn nanos_per_byte(&self, (library, operation, size): (Library, CommunicationOp, u32)) -> f64 {
        use CommunicationOp::{Probe, Receive, Send, SendReceive};
        // If one side is always late, only that side's calls show the time of the transfer.
        let alike = match operation {
            Send | Receive | SendReceive => &[Send, Receive, SendReceive][..],
            Probe => return 0.0,
            _ => &[operation],
        };
        let classes = alike.iter().filter_map(|&operation| self.0.get(&(library, operation, size)));
        classes.map(|class| class.nanos_per_byte).fold(f64::MAX, f64::min)
    }

    /// Returns the rows, and adds their transfer and waiting to `times`.
    pub(super) fn rows(&self, times: &mut ByLibrary<CommunicationTimes>) -> Vec<MessageRow> {
        let describe = |(&key, class): (_, &Class)| {
            let ((library, operation, _), nanos_per_byte) = (key, self.nanos_per_byte(key));
            let all = || class.buckets.iter().chain([&class.only_started]);
            let time_ns = sum(all().map(|bucket| bucket.time_ns));
            let waiting_ns = sum(class.buckets.iter().map(|it| it.waiting_ns(nanos_per_byte)));
            let transfer_ns = time_ns - waiting_ns;
            let split = CommunicationTimes { transfer_ns, waiting_ns, ..Default::default() };
            times[library] = times[library].plus(split);
            MessageRow {
                library,
                operation: if operation == CommunicationOp::None {
                    "wait"
                } else {
                    operation.name()
                },
                count: all().map(|bucket| bucket.count).sum(),
                min_bytes: class.min_bytes,
                max_bytes: class.max_bytes,
                time_ns,
                waiting_ns,
            }
        };
        BTreeMap::from_iter(&self.0).into_iter().map(describe).collect()
    }
}
