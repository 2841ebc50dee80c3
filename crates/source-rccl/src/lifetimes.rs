//! Follows the calls that make and destroy communicators.
//!
//! Only RCCL knows a rank's place in a communicator that is split off another. We may ask once that
//! is ready, which in a group or for a nonblocking communicator is after the call. So such a child
//! is kept aside until its handle has appeared, and is identified at its first use.

use crate::buffers::Buffers;
use crate::communicators::{Communicator, Identity, id_from};
use crate::functions::*;
use crate::operation::Operation;
use crate::{graphs, nonblocking, record};
use rocprof_core::clock;
use rocprof_os::{PerProcess, copy_if_readable, lock, transparently};
use rocprof_record::CommunicationOp::OtherCollective;
use rocprof_record::{CommunicationArgs, CorrelationId};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use xxhash_rust::xxh3::xxh3_64;

/// The colour of a rank that is to be in none of the new communicators.
const NO_COLOR: i32 = -1;
/// The offset of `blocking` in `ncclConfig_t`.
const BLOCKING_IN_CONFIG: usize = 16;
/// Beyond this many children that have never been used, the oldest is forgotten.
const MAX_CHILDREN: usize = 4096;

static CHILDREN: PerProcess<Mutex<Vec<Child>>> = PerProcess::new();
/// Whether the handle of any child has yet to appear.
static AWAITS_HANDLE: AtomicBool = AtomicBool::new(false);

/// A communicator that has been split off another, and that we have not identified yet.
#[derive(Clone, Copy)]
struct Child {
    id: u64,
    /// Where RCCL stores the handle.
    place: Pointer,
    /// The first handle that was seen there, or zero.
    handle: Pointer,
    is_nonblocking: bool,
}

/// Reads through one of the program's pointers, which may be null or stale.
fn read<const N: usize>(address: Pointer) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    copy_if_readable(address, &mut bytes).then_some(bytes)
}

fn handle_at(place: Pointer) -> Option<Pointer> {
    read(place).map(Pointer::from_ne_bytes).filter(|&handle| handle != 0)
}

fn asks_for_nonblocking(config: Pointer) -> bool {
    config != 0 && read(config.wrapping_add(BLOCKING_IN_CONFIG)) == Some(0i32.to_ne_bytes())
}

/// Keeps the end of the open group from being taken for a wait in one of its operations.
fn note_creation() {
    Buffers::of_open_group().inspect(|buffers| buffers.has_creation.set(true));
}

/// The arguments with which a rank joins a new communicator.
pub(crate) struct Joining {
    place: Pointer,
    unique_id: Option<UniqueId>,
    rank: i32,
    size: i32,
    config: Pointer,
}

pub(crate) trait Join: Call {
    fn joining(&self) -> Joining;
}

impl Join for ncclCommInitRank {
    fn joining(&self) -> Joining {
        let Self { newcomm: place, nranks: size, commId: id, myrank: rank } = *self;
        Joining { place, unique_id: Some(id), rank, size, config: 0 }
    }
}

impl Join for ncclCommInitRankConfig {
    fn joining(&self) -> Joining {
        let Self { comm: place, nranks: size, commId: id, myrank: rank, config } = *self;
        Joining { place, unique_id: Some(id), rank, size, config }
    }
}

impl Join for ncclCommInitRankScalable {
    fn joining(&self) -> Joining {
        let Self { newcomm: place, nranks: size, myrank: rank, commIds: ids, config, .. } = *self;
        Joining { place, unique_id: read(ids).map(UniqueId), rank, size, config }
    }
}

impl Joining {
    fn identity(&self) -> Option<Identity> {
        /// How often each rank has joined with each unique ID.
        static USES: PerProcess<Mutex<FxHashMap<(u64, i32), u64>>> = PerProcess::new();

        let (hash, mut use_count) = (xxh3_64(&self.unique_id?.0), 0);
        // This variable gives every communicator of a job the same unique ID.
        if std::env::var_os("NCCL_COMM_ID").is_some() {
            let mut uses = lock(USES.get());
            use_count = *uses.entry((hash, self.rank)).and_modify(|count| *count += 1).or_default();
        }
        Identity::define(id_from(&[hash, use_count]), self.rank, self.size)
    }
}

/// Follows a call with which one rank joins a new communicator.
///
/// # Safety
/// It is the program's own call. The same holds for the other functions that follow a call.
pub(crate) unsafe fn join(call: impl Join) -> Returned {
    note_creation();
    let known = transparently(|| Some(call.joining()).and_then(|it| Some((it.identity()?, it))));
    let known = known.flatten();
    let args = known.as_ref().map(|it| it.0).unwrap_or_default().args(OtherCollective);
    // SAFETY: the caller's promise.
    let result = record::communicating(&call, args, |_| unsafe { call.make() }, |_| None);
    if let Some((identity, joining)) = known.filter(|_| !result.is_error()) {
        transparently(|| {
            let is_nonblocking =
                result == Returned::IN_PROGRESS || asks_for_nonblocking(joining.config);
            Some(Communicator::add(handle_at(joining.place)?, identity, is_nonblocking))
        });
    }
    result
}

/// Follows the call that makes all the ranks of a communicator in this process.
pub(crate) unsafe fn init_all(call: ncclCommInitAll) -> Returned {
    note_creation();
    // SAFETY: the caller's promise.
    let result = record::plain(&call, || unsafe { call.make() });
    if !result.is_error() {
        transparently(|| {
            let id = id_from(&[std::process::id().into(), clock::boottime().0, call.comms as u64]);
            for rank in 0..call.ndev {
                let handle = handle_at(call.comms + rank as usize * size_of::<Pointer>())?;
                let identity = Identity::define(id, rank, call.ndev)?;
                Communicator::add(handle, identity, result == Returned::IN_PROGRESS);
            }
            Some(())
        });
    }
    result
}

/// Follows a split, which is a collective of the parent.
pub(crate) unsafe fn split(call: ncclCommSplit) -> Returned {
    note_creation();
    let parent = communicator_of(call.comm);
    let mut operation = Operation {
        args: parent.identity().args(OtherCollective),
        handle: call.comm,
        communicator: parent,
        call: CorrelationId::NONE,
        capture: 0,
        is_waiting: false,
    };
    operation.number();
    let args = operation.args;
    let revise =
        |result: Returned| result.is_error().then_some(CommunicationArgs { sequence: 0, ..args });
    // SAFETY: the caller's promise.
    let result = record::communicating(&call, args, |_| unsafe { call.make() }, revise);
    if result.is_error() {
        operation.withdraw();
    } else if args.communicator != 0 {
        let earlier = parent.splits.fetch_add(1, Relaxed);
        if call.color != NO_COLOR {
            transparently(|| {
                let id = id_from(&[args.communicator, earlier, call.color as u64]);
                add_child(parent, id, (call.newcomm, call.config), result);
            });
        }
    }
    result
}

/// Follows the call that makes a communicator without some of its parent's ranks, which do not call.
pub(crate) unsafe fn shrink(call: ncclCommShrink) -> Returned {
    note_creation();
    let parent = communicator_of(call.comm);
    // SAFETY: the caller's promise.
    let result = record::plain(&call, || unsafe { call.make() });
    if !result.is_error() && parent.id() != 0 {
        transparently(|| {
            let rank_at = |index| read(call.excludeRanksList + 4 * index as usize);
            let excluded = (0..call.excludeRanksCount).filter_map(rank_at);
            let mut numbers = Vec::from_iter(excluded.map(|it| u64::from(u32::from_ne_bytes(it))));
            numbers.sort_unstable();
            numbers.extend([parent.id(), parent.shrinks.fetch_add(1, Relaxed)]);
            add_child(parent, id_from(&numbers), (call.newcomm, call.config), result);
        });
    }
    result
}

fn add_child(
    parent: &Communicator,
    id: u64,
    (place, config): (Pointer, Pointer),
    result: Returned,
) {
    let is_nonblocking = result == Returned::IN_PROGRESS
        || parent.is_nonblocking.load(Relaxed)
        || asks_for_nonblocking(config);
    let mut children = lock(CHILDREN.get());
    children.retain(|child| child.handle != 0 || child.place != place);
    if children.len() == MAX_CHILDREN {
        children.remove(0);
    }
    children.push(Child { id, place, handle: 0, is_nonblocking });
    AWAITS_HANDLE.store(true, Relaxed);
    drop(children);
    look_for_handles();
    if !is_nonblocking && Buffers::of_open_group().is_none() {
        handle_at(place).and_then(identify_child);
    }
}

/// Notes the handles that RCCL has stored since, before the program can reuse their places.
#[inline(always)]
pub(crate) fn look_for_handles() {
    #[cold]
    fn look() {
        let mut children = lock(CHILDREN.get());
        for child in children.iter_mut().filter(|child| child.handle == 0) {
            child.handle = handle_at(child.place).unwrap_or(0);
        }
        AWAITS_HANDLE.store(children.iter().any(|child| child.handle == 0), Relaxed);
    }

    if AWAITS_HANDLE.load(Relaxed) {
        transparently(look);
    }
}

fn take_child(handle: Pointer) -> Option<Child> {
    look_for_handles();
    let mut children = lock(CHILDREN.peek()?);
    let place = children.iter().rposition(|child| child.handle == handle && handle != 0)?;
    Some(children.remove(place))
}

/// Asks RCCL for the rank and the size of a child that is ready, if the handle is that of a child.
#[cold]
fn identify_child(handle: Pointer) -> Option<&'static Communicator> {
    let child = take_child(handle)?;
    let (mut rank, mut size) = (-1, 0);
    // SAFETY: every RCCL has these functions. It has given the handle out, and has not destroyed it.
    unsafe {
        ncclCommUserRank { comm: handle, rank: (&raw mut rank).expose_provenance() }.make();
        ncclCommCount { comm: handle, count: (&raw mut size).expose_provenance() }.make();
    }
    Some(Communicator::add(handle, Identity::define(child.id, rank, size)?, child.is_nonblocking))
}

/// Returns the communicator on which the program is about to enqueue.
#[inline(always)]
pub(crate) fn communicator_of(handle: Pointer) -> &'static Communicator {
    #[cold]
    #[inline(never)]
    fn first_use(handle: Pointer) -> &'static Communicator {
        transparently(|| identify_child(handle)).flatten().unwrap_or(Communicator::unknown())
    }

    Communicator::find(handle).unwrap_or_else(|| first_use(handle))
}

/// Follows the call with which a program learns that a nonblocking call has finished.
pub(crate) unsafe fn poll(call: ncclCommGetAsyncError) -> Returned {
    // SAFETY: the caller's promise.
    let result = record::plain(&call, || unsafe { call.make() });
    look_for_handles();
    result
}

pub(crate) trait Destroy: Call {
    fn handle(&self) -> Pointer;
}

impl Destroy for ncclCommDestroy {
    fn handle(&self) -> Pointer {
        self.comm
    }
}

impl Destroy for ncclCommAbort {
    fn handle(&self) -> Pointer {
        self.comm
    }
}

/// Follows a call that frees a communicator.
pub(crate) unsafe fn destroy(call: impl Destroy) -> Returned {
    // This comes before the call, since another thread may be given the address once it is free.
    let handle = call.handle();
    transparently(|| take_child(handle));
    nonblocking::take_back(|other| other == handle, graphs::finish_alone);
    let removed = Communicator::find(handle).map(|found| (found, found.remove()));
    // SAFETY: the caller's promise.
    let result = record::plain(&call, || unsafe { call.make() });
    if let Some((communicator, id)) = removed.filter(|_| result.is_error()) {
        communicator.restore(id);
    }
    result
}
