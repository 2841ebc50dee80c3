//! The dependences of an undeferred task or of a `taskwait`.
//!
//! To report a `mutexinoutset` or `inoutset` one, libomp writes the type past the end of its list,
//! which corrupts its heap. For `omp_all_memory` it writes no type at all. So such dependences are
//! marked as `in` while libomp makes the list. The callback, which comes before libomp acts on them,
//! takes the marks off again and puts the true types in the list.

use super::{Workaround, lookup_in, registered};
use crate::abi::{Data, Dependence, dependence};
use rocprof_os::{Call, fast_local};
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

pub(super) const EVENT: c_int = 18;

/// The functions that wait for dependences. The second is new in LLVM 16. Their third and fourth
/// arguments are a count and the list.
pub(super) const WORKAROUNDS: [Workaround; 2] =
    [(c"__kmpc_omp_wait_deps", mark), (c"__kmpc_omp_taskwait_deps_51", mark)];

const IN: u8 = 1;
/// The flags that libomp gets wrong, with their types.
const MISREPORTED: [(u8, u8); 3] = [
    (0x04, dependence::MUTEXINOUTSET),
    (0x08, dependence::INOUTSET),
    (0x80, dependence::OUT_ALL_MEMORY),
];

static RECEIVER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// A dependence as the compiler passes it. libomp itself edits the list, so it is writable.
#[repr(C)]
struct Item {
    address: usize,
    bytes: usize,
    flags: u8,
}

fast_local!(fn marked_dependences() -> &Cell<Option<NonNull<[Item]>>>);

fn true_type(flags: u8) -> Option<u8> {
    MISREPORTED.iter().find(|pair| pair.0 == flags).map(|pair| pair.1)
}

fn mark(call: &Call, lookup: usize) {
    let [_, _, count, items, ..] = call.arguments;
    let Some(items) = NonNull::new(with_exposed_provenance_mut::<Item>(items)) else { return };
    let mut items = NonNull::slice_from_raw_parts(items, (count as c_int).max(0) as usize);
    // SAFETY: the caller passes that many, which only this thread uses until the call returns.
    let list = unsafe { items.as_mut() };
    let is_misreported = |item: &Item| true_type(item.flags).is_some();
    if list.iter().any(is_misreported)
        && registered(lookup_in(lookup), EVENT) == Some(repair as *const ())
    {
        for item in list.iter_mut().filter(|item| is_misreported(item)) {
            item.flags |= IN;
        }
        marked_dependences().set(Some(items));
    }
}

/// Returns the callback for libomp, which passes the event on to `receiver`.
pub(super) fn repairing_for(receiver: *const ()) -> *const () {
    RECEIVER.store(receiver.cast_mut(), SeqCst);
    repair as _
}

unsafe extern "C-unwind" fn repair(task: *const Data, list: *mut Dependence, count: c_int) {
    type Callback = unsafe extern "C-unwind" fn(*const Data, *const Dependence, c_int);

    // SAFETY: this is the call for the marked items, which begin libomp's own list in their order.
    // The receiver was stored before this function was registered, and has the event's signature.
    unsafe {
        if let Some(mut items) = marked_dependences().take() {
            for (index, item) in items.as_mut().iter_mut().enumerate().take(count as usize) {
                if let Some(kind) = true_type(item.flags & !IN) {
                    item.flags &= !IN;
                    (*list.add(index)).kind = kind.into();
                }
            }
        }
        std::mem::transmute::<*mut (), Callback>(RECEIVER.load(SeqCst))(task, list, count);
    }
}
