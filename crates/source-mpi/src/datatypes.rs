//! Knows the size and the name of each datatype.
//!
//! We ask about a derived datatype when it is committed, and about a predefined one at its first
//! use. Any other handle may be a freed one, and its calls have no bytes.

use crate::abi::abi;
use crate::handles::Handles;
use crate::{definitions, queries};
use rocprof_os::transparently;
use rocprof_record::TextId;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
struct Datatype {
    bytes: AtomicU64,
    /// The ID of its name, or zero if the handle is not that of a known datatype.
    name: AtomicU64,
}

static DATATYPES: Handles<Datatype, 256> = Handles::new();

/// Describes a buffer as the program's call does.
#[derive(Clone, Copy)]
pub(crate) struct Data {
    pub(crate) count: i64,
    pub(crate) datatype: u64,
}

impl Data {
    /// Returns the bytes of the data and the name of its datatype, or zeros if that is not known.
    #[inline(always)]
    pub(crate) fn measure(self) -> (u64, TextId) {
        let handle = abi().handle(self.datatype);
        let (size, name) = known(handle).unwrap_or_else(|| learn_if_predefined(handle));
        (size.wrapping_mul(self.count.max(0) as u64), TextId(name))
    }
}

#[inline(always)]
fn known(handle: u64) -> Option<(u64, u64)> {
    let datatype = DATATYPES.get(handle)?;
    let name = datatype.name.load(Acquire);
    (name != 0).then(|| (datatype.bytes.load(Relaxed), name))
}

fn is_predefined(handle: u64) -> bool {
    handle != abi().datatype_null
        && abi().predefined_datatypes.iter().any(|handles| handles.contains(&handle))
}

#[cold]
#[inline(never)]
fn learn_if_predefined(handle: u64) -> (u64, u64) {
    if is_predefined(handle) && queries::is_running() {
        // SAFETY: a predefined datatype is good while MPI runs.
        transparently(|| unsafe {
            let name = queries::type_name(handle).filter(|name| !name.is_empty());
            learn(handle, definitions::name(name.as_deref().unwrap_or(b"predefined")))
        });
    }
    known(handle).unwrap_or_default()
}

/// # Safety
/// The handle is good.
unsafe fn learn(handle: u64, name: TextId) -> Option<()> {
    // SAFETY: the caller's promise.
    let (bytes, datatype) = (unsafe { queries::type_size(handle) }?, DATATYPES.entry(handle)?);
    datatype.bytes.store(bytes, Relaxed);
    datatype.name.store(name.0, Release);
    Some(())
}

/// Learns of a datatype that has become fit for communication.
///
/// # Safety
/// MPI has just accepted or given out the handle.
pub(crate) unsafe fn committed(handle: u64) {
    static DERIVED: AtomicU64 = AtomicU64::new(0);
    // A program may commit a predefined datatype too, which keeps its name. And MPICH returns
    // success for a null one, if the program's error handler has returned.
    if is_predefined(handle) || [0, abi().datatype_null].contains(&handle) {
        return;
    }
    transparently(|| {
        if DERIVED.load(Relaxed) == 0 {
            DERIVED.store(definitions::name(b"derived").0, Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe { learn(handle, TextId(DERIVED.load(Relaxed))) }
    });
}

/// Forgets a datatype that is about to be freed.
pub(crate) fn forget(handle: u64) {
    if let Some(datatype) = DATATYPES.get(handle) {
        datatype.name.store(0, Relaxed);
    }
}
