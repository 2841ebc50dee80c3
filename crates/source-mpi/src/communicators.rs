//! Gives each communicator an ID that is the same on all its ranks, and numbers its operations.
//!
//! The ranks agree on an ID without communicating. All ranks of a communicator make its collective
//! calls in one order, so a new communicator is named by its parent, by the number of the call that
//! made it, and by its first member. A window or a file is named in the same way, and is a
//! communicator of its own here.
//!
//! Nothing else is known: not an intercommunicator, whose ranks would be ambiguous, nor one that
//! was made before we were loaded. Its calls have no ID, rank, size or sequence number.

use crate::abi::abi;
use crate::args::{Args, COMMUNICATOR, RANK};
use crate::handles::{Handles, count};
use crate::{definitions, queries};
use rocprof_record::definition::{self, WorldRank};
use rocprof_record::{CommunicationArgs, TextId};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use xxhash_rust::xxh3::xxh3_64;

/// The tracer keeps each definition in memory, and a program may make communicators without end.
const MAX_DEFINITIONS: u64 = 1 << 16;

static COMMUNICATORS: Handles<Communicator, 256> = Handles::new();
static UNKNOWN: Communicator = Communicator::new();
/// A number that the ranks of this job share, and other jobs do not.
static JOB: AtomicU64 = AtomicU64::new(0);

/// Says who a communicator's members are. The default is that of an unknown one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Identity {
    pub(crate) id: u64,
    pub(crate) rank: u32,
    pub(crate) size: u32,
    /// How many neighbours this rank sends to in the communicator's topology.
    pub(crate) neighbors: u32,
}

impl Identity {
    /// Returns the identity of a communicator with the same members, which the collective call with
    /// that number has made.
    pub(crate) fn duplicate(self, sequence: u64) -> Self {
        Self { id: id_from(&[self.id, sequence]), ..self }
    }

    /// Stores the definition by which a reader finds the process of each rank.
    pub(crate) fn define(self, name: TextId) {
        static DEFINED: AtomicU64 = AtomicU64::new(0);
        if DEFINED.fetch_add(1, Relaxed) < MAX_DEFINITIONS {
            let (id, rank, size) = (self.id, self.rank.into(), self.size.into());
            definitions::define(definition::Communicator { id, rank, size, is_rccl: false, name });
        }
    }
}

/// Returns an ID, which is never zero, from numbers on which the ranks agree.
pub(crate) fn id_from(numbers: &[u64]) -> u64 {
    xxh3_64(&Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()))) | 1
}

/// Chooses between the two sequences of messages that a rank has with a peer.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    To,
    From,
}

/// Holds the state of the communicator that now has a certain handle.
pub(crate) struct Communicator {
    id: AtomicU64,
    /// The rank and the size, as they lie in a record's word.
    rank_and_size: AtomicU64,
    neighbors: AtomicU32,
    collectives: AtomicU64,
    /// The number of messages in each [`Direction`], for each peer. The memory is never freed,
    /// since one thread may free a communicator while another is in a call on it.
    messages: AtomicPtr<[AtomicU64; 2]>,
    /// How many peers `messages` has room for, and how many of them are in use.
    capacity: AtomicU32,
    peers: AtomicU32,
    /// Whether a nonblocking receive from any source has made the order of receives unknown.
    has_lost_order: AtomicBool,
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
            rank_and_size: AtomicU64::new(0),
            neighbors: AtomicU32::new(0),
            collectives: AtomicU64::new(0),
            messages: AtomicPtr::new(std::ptr::null_mut()),
            capacity: AtomicU32::new(0),
            peers: AtomicU32::new(0),
            has_lost_order: AtomicBool::new(false),
        }
    }

    /// Returns the communicator or the window that an argument names.
    #[inline(always)]
    pub(crate) fn of(argument: u64) -> &'static Self {
        Self::with_handle(abi().handle(argument))
    }

    /// Returns the communicator, the window or the file with exactly that handle.
    #[inline(always)]
    pub(crate) fn with_handle(handle: u64) -> &'static Self {
        COMMUNICATORS.get(handle).unwrap_or(&UNKNOWN)
    }

    pub(crate) fn identity(&self) -> Identity {
        let word = Args::none().with(RANK, self.rank_and_size.load(Relaxed));
        let CommunicationArgs { rank, size, .. } = word.fields();
        Identity { id: self.id.load(Relaxed), rank, size, neighbors: self.neighbors.load(Relaxed) }
    }

    /// Changes who the members are, and leaves the sequences as they are.
    pub(crate) fn set_identity(&self, Identity { id, rank, size, neighbors }: Identity) {
        let fields = CommunicationArgs { rank, size, ..CommunicationArgs::default() };
        self.id.store(id, Relaxed);
        self.rank_and_size.store(fields.pack()[RANK], Relaxed);
        self.neighbors.store(neighbors, Relaxed);
        self.peers.store(size.min(self.capacity.load(Relaxed)), Release);
    }

    /// Returns the arguments of a call on this communicator.
    #[inline(always)]
    pub(crate) fn args(&self, fields: CommunicationArgs) -> Args {
        let mut words = fields.pack();
        words[COMMUNICATOR] = self.id.load(Relaxed);
        words[RANK] |= self.rank_and_size.load(Relaxed);
        Args(words)
    }

    /// Counts a collective call, and returns its number, or zero if the communicator is unknown.
    #[inline(always)]
    pub(crate) fn next_collective(&self) -> u64 {
        if self.id.load(Relaxed) == 0 { 0 } else { count(&self.collectives) }
    }

    /// Counts a message, and returns its number, or zero if that or the peer is not known.
    #[inline(always)]
    pub(crate) fn next_message(&self, direction: Direction, peer: i32) -> u64 {
        let is_lost = matches!(direction, Direction::From) && self.has_lost_order.load(Relaxed);
        if peer as u32 >= self.peers.load(Acquire) || is_lost {
            return 0;
        }
        // SAFETY: there are counters for `peers` peers, and they are never freed.
        count(unsafe { &(*self.messages.load(Relaxed).add(peer as usize))[direction as usize] })
    }

    /// Stops numbering receives, since one has been posted that may match any peer's message.
    #[cold]
    pub(crate) fn lose_order(&self) {
        self.has_lost_order.store(true, Relaxed);
    }

    fn clear_messages(&self, size: u32) {
        if size <= self.capacity.load(Relaxed) {
            for peer in 0..size as usize {
                // SAFETY: there are counters for `capacity` peers.
                let counters = unsafe { &*self.messages.load(Relaxed).add(peer) };
                counters.iter().for_each(|counter| counter.store(0, Relaxed));
            }
        } else {
            // The pages of a large block take no memory until this rank talks to their peers.
            let capacity = size.next_power_of_two();
            let counters = vec![[0u64; 2]; capacity as usize].leak();
            self.messages.store(counters.as_mut_ptr().cast(), Relaxed);
            self.capacity.store(capacity, Relaxed);
        }
    }
}

/// Says what a handle stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Object {
    Communicator,
    Window,
    File,
}

/// Learns of a handle that MPI has just given out.
pub(crate) fn add(object: Object, handle: u64, identity: Identity, name: TextId) {
    let Some(communicator) = COMMUNICATORS.entry(handle) else { return };
    communicator.collectives.store(0, Relaxed);
    communicator.has_lost_order.store(false, Relaxed);
    if object == Object::Communicator {
        communicator.clear_messages(identity.size);
    }
    communicator.set_identity(identity);
    identity.define(name);
}

pub(crate) fn set_job(job: u64) {
    JOB.store(job, Relaxed);
}

/// Learns of the predefined communicators, and stores the process's rank.
///
/// # Safety
/// MPI has just been initialized.
pub(crate) unsafe fn add_predefined() {
    // SAFETY: the caller's promise.
    let Some((rank, size)) = (unsafe { queries::rank_and_size(abi().comm_world) }) else { return };
    definitions::define(WorldRank { rank: rank.into(), size: size.into() });
    let id = id_from(&[JOB.load(Relaxed), size.into()]);
    let world = Identity { id, rank, size, neighbors: 0 };
    let own = Identity { id: id_from(&[id, 0, rank.into()]), size: 1, ..Identity::default() };
    add(Object::Communicator, abi().comm_world, world, definitions::name(b"MPI_COMM_WORLD"));
    add(Object::Communicator, abi().comm_self, own, definitions::name(b"MPI_COMM_SELF"));
}
