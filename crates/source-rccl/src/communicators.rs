//! Gives each communicator an ID that is the same on all its ranks, and numbers its operations.
//!
//! The ranks agree on an ID without communicating: it is a hash of the unique ID that they share,
//! or of the parent and the split. A communicator that was made before we were loaded has no ID,
//! rank, size or sequence numbers.
//!
//! RCCL lets only one thread at a time enqueue on a communicator, so counting takes no lock.

use crate::definitions;
use crate::functions::Pointer;
use rocprof_os::HandleMap;
use rocprof_record::{CommunicationArgs, CommunicationOp, TextId, definition};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use xxhash_rust::xxh3::xxh3_64;

/// A record has 24 bits for a communicator's size.
const MAX_RANKS: i32 = (1 << 24) - 1;

static COMMUNICATORS: HandleMap<Communicator, 251> = HandleMap::new();
/// Stands for every handle that we have not seen made.
static UNKNOWN: Communicator = Communicator::new();

/// Says which rank of which communicator a handle is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Identity {
    pub(crate) id: u64,
    pub(crate) rank: u32,
    pub(crate) size: u32,
}

impl Identity {
    /// Stores the definition by which a reader finds the process of each rank. Returns `None` if
    /// there can be no such rank.
    pub(crate) fn define(id: u64, rank: i32, size: i32) -> Option<Self> {
        if !(0..size).contains(&rank) || size > MAX_RANKS {
            return None;
        }
        definitions::define(definition::Communicator {
            id,
            rank: rank as u64,
            size: size as u64,
            is_rccl: true,
            name: TextId::NONE,
        });
        Some(Self { id, rank: rank as u32, size: size as u32 })
    }

    /// Returns the arguments of a call on this communicator that moves no data.
    #[inline(always)]
    pub(crate) fn args(self, operation: CommunicationOp) -> CommunicationArgs {
        let Self { id: communicator, rank, size } = self;
        CommunicationArgs {
            communicator,
            rank,
            size,
            operation,
            peer: -1,
            tag: -1,
            ..<_>::default()
        }
    }
}

/// Returns an ID, which is never zero, from numbers on which the ranks agree.
pub(crate) fn id_from(numbers: &[u64]) -> u64 {
    xxh3_64(&Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()))) | 1
}

/// Holds the state of the communicator that now has a certain handle.
pub(crate) struct Communicator {
    /// Its ID, or zero once it has been destroyed.
    id: AtomicU64,
    rank: AtomicU32,
    size: AtomicU32,
    collectives: AtomicU64,
    /// The numbers of sends and of receives, for each peer. The memory is never freed, since one
    /// thread may abort a communicator while another is in a call on it.
    messages: AtomicPtr<[AtomicU64; 2]>,
    /// How many peers `messages` has room for. It never shrinks.
    capacity: AtomicU32,
    pub(crate) splits: AtomicU64,
    pub(crate) shrinks: AtomicU64,
    /// Whether a thread of RCCL's may launch its kernels.
    pub(crate) is_nonblocking: AtomicBool,
    /// The address of its state on the GPU, or zero until that is needed.
    pub(crate) device_state: AtomicU64,
}

impl Default for Communicator {
    fn default() -> Self {
        Self::new()
    }
}

impl Communicator {
    const fn new() -> Self {
        Self {
            id: AtomicU64::new(0),
            rank: AtomicU32::new(0),
            size: AtomicU32::new(0),
            collectives: AtomicU64::new(0),
            messages: AtomicPtr::new(std::ptr::null_mut()),
            capacity: AtomicU32::new(0),
            splits: AtomicU64::new(0),
            shrinks: AtomicU64::new(0),
            is_nonblocking: AtomicBool::new(false),
            device_state: AtomicU64::new(0),
        }
    }

    /// Returns the communicator with this handle, if we have seen it made and not destroyed.
    #[inline(always)]
    pub(crate) fn find(handle: Pointer) -> Option<&'static Self> {
        COMMUNICATORS.get(handle as u64).filter(|found| found.id() != 0)
    }

    pub(crate) fn unknown() -> &'static Self {
        &UNKNOWN
    }

    /// Learns of a handle that RCCL has given out.
    pub(crate) fn add(handle: Pointer, identity: Identity, is_nonblocking: bool) -> &'static Self {
        let new = COMMUNICATORS.insert(handle as u64);
        for word in [&new.collectives, &new.splits, &new.shrinks, &new.device_state] {
            word.store(0, Relaxed);
        }
        new.clear_messages(identity.size);
        new.is_nonblocking.store(is_nonblocking, Relaxed);
        new.rank.store(identity.rank, Relaxed);
        new.size.store(identity.size, Relaxed);
        new.id.store(identity.id, Release);
        new
    }

    fn clear_messages(&self, size: u32) {
        if size <= self.capacity.load(Relaxed) {
            let counters = (0..size as i32).filter_map(|peer| self.messages_with(peer)).flatten();
            counters.for_each(|counter| counter.store(0, Relaxed));
        } else {
            // The pages of a large block take no memory until this rank talks to their peers.
            let capacity = size.next_power_of_two();
            let counters = vec![[0u64; 2]; capacity as usize].leak();
            self.messages.store(counters.as_mut_ptr().cast(), Relaxed);
            self.capacity.store(capacity, Release);
        }
    }

    /// Forgets the communicator, and returns the ID that it had.
    pub(crate) fn remove(&self) -> u64 {
        self.id.swap(0, Relaxed)
    }

    /// Takes back [`Communicator::remove`], unless the handle has been given out again.
    pub(crate) fn restore(&self, id: u64) {
        _ = self.id.compare_exchange(0, id, Relaxed, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> u64 {
        self.id.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn identity(&self) -> Identity {
        Identity { id: self.id(), rank: self.rank.load(Relaxed), size: self.size.load(Relaxed) }
    }

    #[inline(always)]
    fn messages_with(&self, peer: i32) -> Option<&[AtomicU64; 2]> {
        // SAFETY: there are counters for `capacity` peers, and they are never freed.
        ((peer as u32) < self.capacity.load(Acquire))
            .then(|| unsafe { &*self.messages.load(Relaxed).add(peer as usize) })
    }

    /// Returns the number of operations so far in the sequence to which this one belongs, or `None`
    /// if it is not an operation of this communicator.
    #[inline(always)]
    pub(crate) fn counter_of(&self, args: &CommunicationArgs) -> Option<&AtomicU64> {
        match args.operation {
            _ if args.communicator == 0 || args.communicator != self.id() => None,
            CommunicationOp::Send => Some(&self.messages_with(args.peer)?[0]),
            CommunicationOp::Receive => Some(&self.messages_with(args.peer)?[1]),
            _ => Some(&self.collectives),
        }
    }
}
