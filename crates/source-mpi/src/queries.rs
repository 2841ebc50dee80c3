//! Asks MPI about its handles. None of these functions communicates, and none is wrapped.
//!
//! MPI aborts, or runs the program's error handler, if it is not running or a handle is bad. So the
//! callers pass only handles that are known to be good.

use crate::abi::{Family, abi};
use rocprof_os::Library;
use std::ffi::CStr;
use std::sync::OnceLock;

type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64) -> i32;

macro_rules! queries {
    ($($query:ident $name:literal,)*) => {
        #[derive(Clone, Copy)]
        enum Query {
            $($query,)*
        }

        const COUNT: usize = [$($name),*].len();

        fn addresses_in(library: &Library) -> [usize; COUNT] {
            [$(library.export($name).unwrap_or(0)),*]
        }
    };
}

queries! {
    Initialized c"PMPI_Initialized",
    Finalized c"PMPI_Finalized",
    ThreadLevel c"PMPI_Query_thread",
    Rank c"PMPI_Comm_rank",
    Size c"PMPI_Comm_size",
    Group c"PMPI_Comm_group",
    TranslateRanks c"PMPI_Group_translate_ranks",
    FreeGroup c"PMPI_Group_free",
    Topology c"PMPI_Topo_test",
    Dimensions c"PMPI_Cartdim_get",
    GraphNeighbors c"PMPI_Graph_neighbors_count",
    DistGraphNeighbors c"PMPI_Dist_graph_neighbors_count",
    TypeSize c"PMPI_Type_size_x",
    TypeName c"PMPI_Type_get_name",
    Elements c"PMPI_Get_elements_x",
    IsCancelled c"PMPI_Test_cancelled",
}

static ADDRESSES: OnceLock<[usize; COUNT]> = OnceLock::new();

/// Finds the functions in the library that is to be wrapped.
pub(crate) fn find_in(library: &Library) {
    ADDRESSES.get_or_init(|| addresses_in(library));
}

fn place_of<T: ?Sized>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

/// Calls a function, and returns `None` if it fails or the library lacks it.
///
/// # Safety
/// The function takes these arguments.
unsafe fn ask<const N: usize>(query: Query, given: [u64; N]) -> Option<()> {
    let address = Some(ADDRESSES.get()?[query as usize]).filter(|&address| address != 0)?;
    let [a, b, c, d, e] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise. A function ignores the registers that it has no parameter for.
    (unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d, e) } == 0).then_some(())
}

/// Returns the answer of a function that takes a handle and a place for a `T`.
///
/// # Safety
/// The handle is good, and the function has those parameters.
unsafe fn property<T: Default>(query: Query, handle: u64) -> Option<T> {
    let mut answer = T::default();
    // SAFETY: the caller's promise.
    unsafe { ask(query, [handle, place_of(&mut answer)]) }.map(|()| answer)
}

/// Returns the answer of a function that takes only a place for an `int`.
///
/// # Safety
/// MPI allows the call now.
unsafe fn state(query: Query) -> Option<i32> {
    let mut answer = 0;
    // SAFETY: the caller's promise.
    unsafe { ask(query, [place_of(&mut answer)]) }.map(|()| answer)
}

/// Returns whether MPI has been initialized and not finalized.
pub(crate) fn is_running() -> bool {
    // SAFETY: these two may be called at any time.
    unsafe { state(Query::Initialized).unwrap_or(0) != 0 && state(Query::Finalized) == Some(0) }
}

/// Returns whether the program may make MPI calls on several threads at once.
pub(crate) fn may_calls_overlap() -> bool {
    // SAFETY: MPI is running.
    let level = is_running().then(|| unsafe { state(Query::ThreadLevel) }).flatten();
    level.is_none_or(|level| level > abi().thread_serialized)
}

/// Returns the caller's rank in a communicator, and its size.
///
/// # Safety
/// The handle is good.
pub(crate) unsafe fn rank_and_size(comm: u64) -> Option<(u32, u32)> {
    // SAFETY: the caller's promise.
    unsafe { property(Query::Rank, comm).zip(property(Query::Size, comm)) }
}

/// Returns the ranks in `parent` of the first `count` members of `comm`.
///
/// # Safety
/// The handles are good, and `comm` has that many members.
pub(crate) unsafe fn members(comm: u64, count: u32, parent: u64) -> Option<Vec<u32>> {
    let mut ranks = Vec::from_iter(0..count);
    let mut translated = vec![0; ranks.len()];
    // SAFETY: the caller's promise, and both lists have `count` items. A handle of 32 bits is the
    // low half of its word.
    unsafe {
        let groups = [comm, parent].map(|handle| property::<u64>(Query::Group, handle));
        let (from, to) = (place_of(&mut ranks[..]), place_of(&mut translated[..]));
        let is_translated = (groups[0].zip(groups[1]))
            .and_then(|(own, all)| ask(Query::TranslateRanks, [own, count.into(), from, all, to]));
        for mut group in groups.into_iter().flatten() {
            ask(Query::FreeGroup, [place_of(&mut group)]);
        }
        is_translated.map(|()| translated)
    }
}

/// Returns how many neighbours the caller sends to, if the communicator has a topology.
///
/// # Safety
/// The handle is good, and `rank` is the caller's.
pub(crate) unsafe fn neighbors(comm: u64, rank: u32) -> Option<u32> {
    let [cartesian, graph, distributed] = abi().topologies;
    let (mut count, mut unused) = (0u32, [0u32; 2]);
    let (place, [sources, is_weighted]) = (place_of(&mut count), unused.each_mut().map(place_of));
    // SAFETY: the caller's promise, and each function is the one for that topology.
    unsafe {
        match property::<i32>(Query::Topology, comm)? {
            kind if kind == cartesian => {
                return Some(2 * property::<u32>(Query::Dimensions, comm)?);
            }
            kind if kind == graph => ask(Query::GraphNeighbors, [comm, rank.into(), place]),
            kind if kind == distributed => {
                ask(Query::DistGraphNeighbors, [comm, sources, place, is_weighted])
            }
            _ => None,
        }?;
    }
    Some(count)
}

/// Returns the bytes of data in one element of a datatype.
///
/// # Safety
/// The handle is good.
pub(crate) unsafe fn type_size(datatype: u64) -> Option<u64> {
    // SAFETY: the caller's promise.
    unsafe { property::<i64>(Query::TypeSize, datatype) }?.try_into().ok()
}

/// Returns a datatype's name, which is empty unless it is predefined or the program has named it.
///
/// # Safety
/// The handle is good.
pub(crate) unsafe fn type_name(datatype: u64) -> Option<Vec<u8>> {
    // No ABI has an `MPI_MAX_OBJECT_NAME` above 128.
    let (mut name, mut length) = ([0u8; 256], 0i32);
    // SAFETY: the caller's promise.
    unsafe { ask(Query::TypeName, [datatype, place_of(&mut name), place_of(&mut length)]) }?;
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_bytes().to_vec())
}

/// Returns the bytes that a status of the standard ABI counts, or `None` if its request was
/// cancelled. That ABI leaves their place in the status to each implementation.
///
/// # Safety
/// MPI has just filled the status.
#[cold]
pub(crate) unsafe fn received_bytes(status: u64) -> Option<u64> {
    const MPI_BYTE: u64 = 0x247;
    debug_assert!(abi().family == Family::Standard);
    let mut bytes = 0i64;
    // SAFETY: the caller's promise.
    unsafe {
        property::<i32>(Query::IsCancelled, status).filter(|&is_cancelled| is_cancelled == 0)?;
        ask(Query::Elements, [status, MPI_BYTE, place_of(&mut bytes)])?;
    }
    bytes.try_into().ok()
}
