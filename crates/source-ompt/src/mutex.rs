//! Locks, critical sections, ordered regions and atomics.
//!
//! The wait to acquire one is a scope. Holding it is not: locks are released in any order.

use crate::abi::{Code, endpoint, mutex};
use crate::scope;
use rocprof_core::{Event, FastPath, StackKind::Scopes, Thread, clock, interest};
use rocprof_record::Op;
use std::ffi::{c_int, c_uint};

/// Returns whether this is a test of a lock. A test that fails has no further callback, so a test
/// opens no scope.
#[inline(always)]
fn is_test(kind: c_int) -> bool {
    matches!(kind as u8, mutex::TEST_LOCK | mutex::TEST_NEST_LOCK)
}

pub(crate) extern "C" fn acquire(
    kind: c_int,
    _hint: c_uint,
    _implementation: c_uint,
    wait_id: u64,
    code: Code,
) {
    #[inline(never)]
    extern "C" fn slow_path(kind: u8, wait_id: u64, code: Code) {
        Thread::with(interest(Op::OMP_MUTEX_ACQUIRE), |thread, contexts| {
            // An older libomp gives a test the kind of a plain lock, so a failed one is left open.
            if scope::top_is(thread, Op::OMP_MUTEX_ACQUIRE) {
                scope::close_above(thread, thread.stack(Scopes).depth() - 1, clock::now());
            }
            scope::open(
                thread,
                Event::new(Op::OMP_MUTEX_ACQUIRE, contexts, [code, wait_id]).variant(kind),
            )
        });
    }

    let contexts = interest(Op::OMP_MUTEX_ACQUIRE);
    let fast_path = |thread: &mut FastPath| {
        let event = Event::new(Op::OMP_MUTEX_ACQUIRE, contexts, [code, wait_id]);
        (!scope::top_is(thread, event.op))
            .then(|| scope::try_open(thread, event.variant(kind as u8)))?
    };
    if is_test(kind) {
        test(Op::OMP_MUTEX_TEST.0, kind as u8, wait_id, code);
    } else if !contexts.is_empty() && Thread::if_fast_path(fast_path).is_none() {
        slow_path(kind as u8, wait_id, code);
    }
}

pub(crate) extern "C" fn acquired(kind: c_int, wait_id: u64, code: Code) {
    if is_test(kind) {
        test(Op::OMP_MUTEX_ACQUIRE.0, kind as u8, wait_id, code);
    } else if scope::is_inside() {
        end_wait();
    }
}

#[inline(never)]
extern "C" fn test(op: u16, kind: u8, wait_id: u64, code: Code) {
    scope::instant(Op(op), kind, [code, wait_id]);
}

#[inline(always)]
fn end_wait() {
    #[inline(never)]
    extern "C" fn slow_path() {
        Thread::with_own(|thread| {
            if scope::top_is(thread, Op::OMP_MUTEX_ACQUIRE) {
                scope::close::<2>(thread, clock::now());
            }
        });
    }

    let fast_path =
        |thread: &mut FastPath| scope::try_close::<2>(thread, Op::OMP_MUTEX_ACQUIRE, thread.now());
    if Thread::if_fast_path(fast_path).is_none() {
        slow_path();
    }
}

pub(crate) extern "C" fn released(kind: c_int, wait_id: u64, code: Code) {
    scope::instant(Op::OMP_MUTEX_RELEASED, kind as u8, [code, wait_id]);
}

/// Records that the owner of a nest lock takes or releases it once more. This comes in place of
/// `acquired`.
pub(crate) extern "C" fn nest_lock(endpoint: c_int, wait_id: u64, code: Code) {
    if endpoint == endpoint::BEGIN && scope::is_inside() {
        end_wait();
    }
    scope::instant(Op::OMP_NEST_LOCK, endpoint as u8, [code, wait_id]);
}

pub(crate) extern "C" fn lock_init(
    kind: c_int,
    _hint: c_uint,
    _implementation: c_uint,
    wait_id: u64,
    code: Code,
) {
    scope::instant(Op::OMP_LOCK_INIT, kind as u8, [code, wait_id]);
}

pub(crate) extern "C" fn lock_destroy(kind: c_int, wait_id: u64, code: Code) {
    scope::instant(Op::OMP_LOCK_DESTROY, kind as u8, [code, wait_id]);
}
