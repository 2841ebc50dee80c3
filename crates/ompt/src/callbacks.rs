//! Which callbacks each operation needs. One that no context needs is never registered.

use crate::abi::{Lookup, SetCallback};
use crate::{mutex, region, task, work};
use rocprof_core::{interest, is_selected};
use rocprof_record::Op;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

static SET_CALLBACK: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Scopes that a region's end bounds, or whose own end may never come.
pub(crate) const NEED_REGIONS: &[Op] = &[
    Op::OMP_PARALLEL,
    Op::OMP_IMPLICIT_TASK,
    Op::OMP_SYNC_REGION,
    Op::OMP_SYNC_REGION_WAIT,
    Op::OMP_WORK,
];

/// The `ompt_callbacks_t` value, the callback, and the operations that need it.
#[rustfmt::skip]
const CALLBACKS: &[(c_int, *const (), &[Op])] = &[
    (1, region::thread_begin as _, &[Op::OMP_THREAD_BEGIN, Op::OMP_THREAD_END]),
    (2, region::thread_end as _, &[Op::OMP_THREAD_END]),
    (3, region::parallel_begin as _, NEED_REGIONS),
    (4, region::parallel_end as _, NEED_REGIONS),
    (5, task::create as _, task::NEED_IDENTITY),
    (6, task::schedule as _, task::NEED_IDENTITY),
    (7, region::implicit_task as _, NEED_REGIONS),
    (7, region::implicit_task as _, &[Op::OMP_INITIAL_TASK]),
    (16, work::sync_region_wait as _, &[Op::OMP_SYNC_REGION_WAIT]),
    (17, mutex::released as _, &[Op::OMP_MUTEX_RELEASED]),
    (18, task::dependences as _, &[Op::OMP_DEPENDENCES]),
    (19, task::task_dependence as _, &[Op::OMP_TASK_DEPENDENCE]),
    (20, work::work as _, &[Op::OMP_WORK]),
    (21, work::masked as _, &[Op::OMP_MASKED]),
    (23, work::sync_region as _, &[Op::OMP_SYNC_REGION, Op::OMP_WORK]),
    (24, mutex::lock_init as _, &[Op::OMP_LOCK_INIT]),
    (25, mutex::lock_destroy as _, &[Op::OMP_LOCK_DESTROY]),
    (26, mutex::acquire as _, &[Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (27, mutex::acquired as _, &[Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (28, mutex::nest_lock as _, &[Op::OMP_NEST_LOCK, Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (29, work::flush as _, &[Op::OMP_FLUSH]),
    (30, task::cancel as _, &[Op::OMP_CANCEL]),
    (31, work::reduction as _, &[Op::OMP_REDUCTION]),
    (32, work::dispatch as _, &[Op::OMP_DISPATCH]),
    (37, work::error as _, &[Op::OMP_ERROR]),
];

/// Whether a started context wants any of them.
#[inline(always)]
pub(crate) fn is_watched(ops: &[Op]) -> bool {
    ops.iter().any(|&op| !interest(op).is_empty())
}

pub(crate) fn connect(lookup: Lookup) -> bool {
    // SAFETY: the runtime's lookup function takes any C string.
    let set_callback = unsafe { lookup(c"ompt_set_callback".as_ptr()) };
    SET_CALLBACK.store(set_callback, SeqCst);
    register();
    !set_callback.is_null()
}

pub(crate) fn disconnect() {
    SET_CALLBACK.store(std::ptr::null_mut(), SeqCst);
}

pub(crate) fn register() {
    // SAFETY: the pointer is null or the runtime's `ompt_set_callback`.
    let set_callback: Option<SetCallback> =
        unsafe { std::mem::transmute(SET_CALLBACK.load(SeqCst)) };
    let Some(set_callback) = set_callback else { return };
    for &(event, callback, ops) in CALLBACKS {
        if ops.iter().copied().any(is_selected) {
            // SAFETY: each callback has the signature that OpenMP gives its event.
            let answer = unsafe { set_callback(event, callback) };
            tracing::debug!(event, answer, "ompt_set_callback");
        }
    }
}
