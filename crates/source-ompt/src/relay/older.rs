//! The target callbacks of OpenMP 5.0, for a second tool that has only those.
//!
//! libomptarget makes either an EMI callback or the older one, so ours would silence that tool's.

use super::Receivers;
use super::words::{GUEST, View};
use crate::abi::{Code, Data, endpoint::BEGIN};
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The numbers of an older event, and of the EMI event that replaces it.
type Events = [c_int; 2];
const TARGET: Events = [8, 33];
const DATA_OP: Events = [9, 34];
const SUBMIT: Events = [10, 35];

/// The tool's older callback, unless it has the EMI one too.
fn callback(events: Events) -> Option<*mut ()> {
    let [older, emi] = events.map(|event| Receivers::of(event).guest.load(Relaxed));
    (emi.is_null() && !older.is_null()).then_some(older)
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// The region's own word holds its ID, as it would without us.
fn word<'a>(region: View) -> Option<&'a Data> {
    // SAFETY: it is null or the runtime's word.
    unsafe { region.of(GUEST).as_ref() }
}

fn id_of(region: View) -> u64 {
    word(region).map_or(0, Data::get)
}

pub(super) fn target(
    kind: c_int,
    endpoint: c_int,
    device: c_int,
    [task, region]: [View; 2],
    code: Code,
) {
    type Callback = unsafe extern "C-unwind" fn(c_int, c_int, c_int, *const Data, u64, Code);
    let Some(callback) = callback(TARGET) else { return };
    word(region).filter(|_| endpoint & BEGIN != 0).inspect(|word| word.set(new_id()));
    // SAFETY: OpenMP gives the event this signature.
    unsafe {
        let callback = std::mem::transmute::<*mut (), Callback>(callback);
        callback(kind, endpoint, device, task.of(GUEST), id_of(region), code);
    }
}

pub(super) fn data_op(
    endpoint: c_int,
    region: View,
    kind: c_int,
    [from, to]: [(usize, c_int); 2],
    bytes: usize,
    code: Code,
) {
    type Callback =
        unsafe extern "C-unwind" fn(u64, u64, c_int, usize, c_int, usize, c_int, usize, Code);
    let Some(callback) = callback(DATA_OP).filter(|_| endpoint & BEGIN != 0) else { return };
    // SAFETY: OpenMP gives the event this signature.
    unsafe {
        let callback = std::mem::transmute::<*mut (), Callback>(callback);
        callback(id_of(region), new_id(), kind, from.0, from.1, to.0, to.1, bytes, code);
    }
}

pub(super) fn submit(endpoint: c_int, region: View, teams: c_uint) {
    type Callback = unsafe extern "C-unwind" fn(u64, u64, c_uint);
    let Some(callback) = callback(SUBMIT).filter(|_| endpoint & BEGIN != 0) else { return };
    // SAFETY: OpenMP gives the event this signature.
    unsafe { std::mem::transmute::<*mut (), Callback>(callback)(id_of(region), new_id(), teams) }
}
