//! Locks, critical sections, ordered regions, and the atomics that need a lock.

use super::call::Call;
use crate::abi::endpoint;
use crate::mutex;
use crate::scope::is_any_traced;
use rocprof_record::Op;
use std::ffi::c_int;
use std::mem::transmute;

const NEED_DEPTH: &[Op] = &[Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_RELEASED, Op::OMP_NEST_LOCK];

#[inline(always)]
fn address(call: Call) -> u64 {
    call.arguments::<1>()[0] as u64
}

/// Returns the ID of a plain lock. A construct that takes no argument has one lock in libgomp, for
/// which the function that enters it stands.
#[inline(always)]
fn wait_id(call: Call) -> u64 {
    match call.related(0) {
        0 => address(call),
        function => function as u64,
    }
}

pub(super) extern "C-unwind" fn init(call: Call) -> usize {
    let result = call.pass_on::<1>();
    mutex::lock_init(call.kind().into(), 0, 0, address(call), call.code());
    result
}

pub(super) extern "C-unwind" fn destroy(call: Call) -> usize {
    mutex::lock_destroy(call.kind().into(), address(call), call.code());
    call.pass_on::<1>()
}

pub(super) extern "C-unwind" fn acquire(call: Call) -> usize {
    if !is_any_traced(&[Op::OMP_MUTEX_ACQUIRE]) {
        return call.pass_on::<1>();
    }
    let (kind, id, code) = (call.kind().into(), wait_id(call), call.code());
    mutex::acquire(kind, 0, 0, id, code);
    let result = call.pass_on::<1>();
    mutex::acquired(kind, id, code);
    result
}

pub(super) extern "C-unwind" fn release(call: Call) -> usize {
    let result = call.pass_on::<1>();
    mutex::released(call.kind().into(), wait_id(call), call.code());
    result
}

/// Wraps a test of either sort of lock, which returns how many times the caller then holds it.
pub(super) extern "C-unwind" fn test(call: Call) -> usize {
    let (kind, id, code) = (call.kind().into(), address(call), call.code());
    mutex::acquire(kind, 0, 0, id, code);
    let result = call.pass_on::<1>();
    match result as c_int {
        0 => {}
        1 => mutex::acquired(kind, id, code),
        _ => mutex::nest_lock(endpoint::BEGIN, id, code),
    }
    result
}

/// Returns whether the caller, which holds a nest lock, holds it more than once. To take it again
/// and give it back tells that without any knowledge of its layout, and no other thread can notice.
fn is_held_again(call: Call) -> bool {
    type OnLock = unsafe extern "C" fn(u64) -> c_int;
    // SAFETY: those are the functions that test and unset such a lock, and the program passed one.
    unsafe {
        let [test, unset] = [0, 1].map(|index| transmute::<usize, OnLock>(call.related(index)));
        let depth = test(address(call));
        if depth > 0 {
            unset(address(call));
        }
        depth > 2
    }
}

pub(super) extern "C-unwind" fn acquire_nested(call: Call) -> usize {
    if !is_any_traced(NEED_DEPTH) {
        return call.pass_on::<1>();
    }
    let (kind, id, code) = (call.kind().into(), address(call), call.code());
    mutex::acquire(kind, 0, 0, id, code);
    let result = call.pass_on::<1>();
    if is_held_again(call) {
        mutex::nest_lock(endpoint::BEGIN, id, code);
    } else {
        mutex::acquired(kind, id, code);
    }
    result
}

pub(super) extern "C-unwind" fn release_nested(call: Call) -> usize {
    let stays_held = is_any_traced(NEED_DEPTH) && is_held_again(call);
    let result = call.pass_on::<1>();
    if stays_held {
        mutex::nest_lock(endpoint::END, address(call), call.code());
    } else {
        mutex::released(call.kind().into(), address(call), call.code());
    }
    result
}
