//! Brings together the ranks' parts in each collective.
//!
//! A collective keeps a few sums and extremes, whatever its number of ranks, and the order in which
//! the ranks are added does not matter. The table is in pages of consecutive collectives. Those that
//! do not fit in memory go to a temporary file, which each rank then reads and writes once.

use super::Member;
use parking_lot::Mutex;
use rocprof_record::{CommunicationArgs, CommunicationOp};
use rocprof_trace::{Communication, Error};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const PAGE_INSTANCES: u64 = 256;
const MAX_MEMORY_BYTES: usize = 64 << 20;
/// A page takes about this much memory besides its instances.
const PAGE_OVERHEAD_BYTES: usize = 96;
const INSTANCE_WORDS: usize = 8;
const INSTANCE_BYTES: usize = 8 * INSTANCE_WORDS;

/// Identifies a collective within a run.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) communicator: u64,
    pub(super) sequence: u64,
}

impl Key {
    fn page(self) -> Self {
        Self { sequence: self.sequence - self.sequence % PAGE_INSTANCES, ..self }
    }
}

/// Sums up one collective over the ranks that have been added.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Instance {
    pub(super) count: u32,
    pub(super) sum_ns: u64,
    /// The rank that took the shortest time. The fields from here to `bus_bytes` are of its part.
    pub(super) last: Member,
    pub(super) shortest_ns: u64,
    /// Its rank in the communicator, which decides between equal times.
    rank: u32,
    pub(super) size: u32,
    pub(super) operation: CommunicationOp,
    pub(super) is_rccl: bool,
    pub(super) is_synchronizing: bool,
    pub(super) bytes: u64,
    /// It is zero if it is not known.
    pub(super) bus_bytes: f64,
    /// The rank that took the longest time.
    pub(super) first: Member,
    longest_ns: u64,
}

impl Instance {
    pub(super) fn of(row: &Communication, member: Member) -> Self {
        let CommunicationArgs { rank, size, operation, bytes, .. } = row.args;
        Self {
            count: 1,
            sum_ns: row.time_ns,
            last: member,
            shortest_ns: row.time_ns,
            rank,
            size,
            operation,
            is_rccl: row.is_rccl,
            is_synchronizing: row.is_synchronizing(),
            bytes,
            bus_bytes: row.bus_bytes().unwrap_or(0.0),
            first: member,
            longest_ns: row.time_ns,
        }
    }

    fn merge(&mut self, other: &Self) {
        let last = |it: &Self| (it.shortest_ns, it.rank, it.last);
        let (longest_ns, first) =
            (self.longest_ns, self.first).max((other.longest_ns, other.first));
        *self = Self {
            count: self.count.saturating_add(other.count).min(MAX_24_BITS),
            sum_ns: self.sum_ns.saturating_add(other.sum_ns),
            first,
            longest_ns,
            ..if self.count == 0 || last(other) < last(self) { *other } else { *self }
        };
    }

    /// Returns whether each rank of the communicator has been added.
    pub(super) fn is_complete(&self) -> bool {
        self.count == self.size
    }

    /// Returns the time that the ranks spent in it beyond that of the last one.
    pub(super) fn waiting_ns(&self) -> u64 {
        self.sum_ns.saturating_sub(self.shortest_ns.saturating_mul(self.count.into()))
    }

    fn to_words(self) -> [u64; INSTANCE_WORDS] {
        let with_member = |Member { process, agent }, low: u32| {
            let agent = agent.map_or(0, |agent| u64::from(agent) + 1);
            u64::from(process) << 33 | agent << 24 | u64::from(low & MAX_24_BITS)
        };
        let flags = u64::from(self.is_rccl) | u64::from(self.is_synchronizing) << 1;
        [
            self.sum_ns,
            self.shortest_ns,
            self.longest_ns,
            self.bytes,
            self.bus_bytes.to_bits(),
            with_member(self.last, self.rank),
            with_member(self.first, self.count),
            u64::from(self.size) << 32 | (self.operation as u64) << 8 | flags,
        ]
    }

    fn from_words(words: [u64; INSTANCE_WORDS]) -> Self {
        let [sum_ns, shortest_ns, longest_ns, bytes, bus_bytes, last, first, rest] = words;
        let member = |word: u64| Member {
            process: (word >> 33) as u32,
            agent: (word >> 24 & 0x1ff).checked_sub(1).map(|agent| agent as u8),
        };
        Self {
            count: first as u32 & MAX_24_BITS,
            sum_ns,
            last: member(last),
            shortest_ns,
            rank: last as u32 & MAX_24_BITS,
            size: (rest >> 32) as u32,
            operation: CommunicationOp::from_number(rest >> 8 & 0xff),
            is_rccl: rest & 1 != 0,
            is_synchronizing: rest & 2 != 0,
            bytes,
            bus_bytes: f64::from_bits(bus_bytes),
            first: member(first),
            longest_ns,
        }
    }
}

/// The largest rank that a record can have.
const MAX_24_BITS: u32 = (1 << 24) - 1;

enum Page {
    InMemory(Vec<Instance>),
    InFile { offset: u64, instances: usize },
}

struct Table {
    /// The pages, by the key of their first collective.
    pages: BTreeMap<Key, Page>,
    /// The memory that is left for pages.
    room: usize,
    file: Option<File>,
    file_bytes: u64,
    /// The processes whose collectives have been taken.
    processes: FxHashSet<usize>,
}

fn memory_of(instances: &Vec<Instance>) -> usize {
    PAGE_OVERHEAD_BYTES + instances.capacity() * size_of::<Instance>()
}

impl Table {
    fn read(&self, offset: u64, instances: usize) -> io::Result<Vec<Instance>> {
        let mut bytes = vec![0; instances * INSTANCE_BYTES];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, offset))?;
        let (stored, _) = bytes.as_chunks().0.as_chunks();
        Ok(stored.iter().map(|words| Instance::from_words(words.map(u64::from_le_bytes))).collect())
    }

    fn write(&mut self, offset: Option<u64>, instances: &[Instance]) -> io::Result<Page> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        let offset = offset.unwrap_or(self.file_bytes);
        self.file_bytes = self.file_bytes.max(offset + PAGE_INSTANCES * INSTANCE_BYTES as u64);
        let words = Vec::from_iter(instances.iter().map(|it| it.to_words().map(u64::to_le_bytes)));
        file.write_all_at(words.as_flattened().as_flattened(), offset)?;
        Ok(Page::InFile { offset, instances: instances.len() })
    }

    /// Adds parts that are all of one page.
    fn add(&mut self, page: Key, parts: &[(Key, Instance)]) -> io::Result<()> {
        let (mut instances, offset) = match self.pages.remove(&page) {
            None => (Vec::new(), None),
            Some(Page::InFile { offset, instances }) => {
                (self.read(offset, instances)?, Some(offset))
            }
            Some(Page::InMemory(instances)) => {
                self.room += memory_of(&instances);
                (instances, None)
            }
        };
        let index_of = |key: &Key| (key.sequence - page.sequence) as usize;
        let length =
            parts.iter().map(|(key, _)| index_of(key) + 1).fold(instances.len(), usize::max);
        instances.reserve_exact(length - instances.len());
        instances.resize(length, Instance::default());
        parts.iter().for_each(|(key, part)| instances[index_of(key)].merge(part));
        let stored = match self.room.checked_sub(memory_of(&instances)) {
            Some(room) if offset.is_none() => {
                self.room = room;
                Page::InMemory(instances)
            }
            _ => self.write(offset, &instances)?,
        };
        self.pages.insert(page, stored);
        Ok(())
    }
}

/// Holds the collectives of a run. The threads that read its processes share it.
pub(super) struct Matching(Mutex<Table>);

impl Default for Matching {
    fn default() -> Self {
        Self::with_memory(MAX_MEMORY_BYTES)
    }
}

impl Matching {
    fn with_memory(room: usize) -> Self {
        let (pages, file, file_bytes, processes) = Default::default();
        Self(Mutex::new(Table { pages, room, file, file_bytes, processes }))
    }

    /// Returns whether this is the first reading of a process. Only that may add its collectives.
    pub(super) fn begin_process(&self, index: usize) -> bool {
        self.0.lock().processes.insert(index)
    }

    /// Adds some parts of one process, and empties the list.
    pub(super) fn add(&self, parts: &mut Vec<(Key, Instance)>) -> Result<(), Error> {
        parts.sort_by_key(|(key, _)| key.page());
        let mut pages = parts.chunk_by(|(one, _), (next, _)| one.page() == next.page());
        let result = pages.try_for_each(|parts| self.0.lock().add(parts[0].0.page(), parts));
        parts.clear();
        result.map_err(Error::NoScratchSpace)
    }

    /// Visits the collectives in the order of their keys.
    pub(super) fn for_each(&self, mut visit: impl FnMut(Key, &Instance)) -> Result<(), Error> {
        let table = self.0.lock();
        for (&first, page) in &table.pages {
            let instances = match *page {
                Page::InMemory(ref instances) => instances,
                Page::InFile { offset, instances } => {
                    &table.read(offset, instances).map_err(Error::NoScratchSpace)?
                }
            };
            for (index, instance) in (0..).zip(instances).filter(|(_, it)| it.count > 0) {
                visit(Key { sequence: first.sequence + index, ..first }, instance);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(memory: usize, ranks: [u32; 3]) -> Vec<(Key, Instance)> {
        let (matching, mut found) = (Matching::with_memory(memory), Vec::new());
        for rank in ranks {
            let member = Member { process: rank, agent: [None, Some(0), Some(255)][rank as usize] };
            let part = |sequence: u64| {
                let time = 100 + (sequence * u64::from(rank + 1)) % 7;
                let instance = Instance {
                    count: 1,
                    sum_ns: time,
                    last: member,
                    shortest_ns: time,
                    rank,
                    size: 3,
                    operation: CommunicationOp::AllReduce,
                    is_rccl: true,
                    is_synchronizing: sequence.is_multiple_of(2),
                    bytes: sequence,
                    bus_bytes: 1.5,
                    first: member,
                    longest_ns: time,
                };
                (Key { communicator: sequence % 2, sequence }, instance)
            };
            for batch in [1..700, 700..2000] {
                matching.add(&mut batch.map(part).collect()).unwrap();
            }
        }
        assert_eq!(matching.0.lock().file.is_some(), memory < MAX_MEMORY_BYTES);
        matching.for_each(|key, instance| found.push((key, *instance))).unwrap();
        found
    }

    #[test]
    fn the_result_is_the_same_in_a_file_and_in_any_order() {
        let in_memory = matched(MAX_MEMORY_BYTES, [0, 1, 2]);
        assert_eq!(in_memory.iter().filter(|(_, it)| it.is_complete()).count(), 1999);
        assert!(matched(50_000, [2, 0, 1]) == in_memory);
    }
}
