//! The target callbacks of OpenMP 5.0, for a second tool that has only those.
//!
//! libomptarget makes either an EMI callback or the older one, so registering ours would cut that
//! tool off.

use super::Receivers;
use super::tool_data::{DataView, SECOND_TOOL};
use crate::abi::{Code, Data, endpoint::BEGIN};
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The numbers of an older event, and of the EMI event that replaces it.
type Events = [c_int; 2];
const TARGET: Events = [8, 33];
const DATA_OP: Events = [9, 34];
const SUBMIT: Events = [10, 35];

/// Returns the tool's older callback, unless it has the EMI one too.
fn callback(events: Events) -> Option<*mut ()> {
    let [older, emi] = events.map(|event| Receivers::of(event).second_tool.load(Relaxed));
    (emi.is_null() && !older.is_null()).then_some(older)
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Returns the region's own `ompt_data_t`, which holds its ID as it would without us.
fn data<'a>(region: DataView) -> Option<&'a Data> {
    // SAFETY: it is null or the runtime's data.
    unsafe { region.of(SECOND_TOOL).as_ref() }
}

fn id_of(region: DataView) -> u64 {
    data(region).map_or(0, Data::get)
}

pub(super) fn target(
    kind: c_int,
    endpoint: c_int,
    device: c_int,
    [task, region]: [DataView; 2],
    code: Code,
) {
    type Callback = unsafe extern "C-unwind" fn(c_int, c_int, c_int, *const Data, u64, Code);
    let Some(callback) = callback(TARGET) else { return };
    if let Some(data) = data(region)
        && endpoint & BEGIN != 0
    {
        data.set(new_id());
    }
    // SAFETY: OpenMP gives the event this signature.
    unsafe {
        let callback = std::mem::transmute::<*mut (), Callback>(callback);
        callback(kind, endpoint, device, task.of(SECOND_TOOL), id_of(region), code);
    }
}

pub(super) fn data_op(
    endpoint: c_int,
    region: DataView,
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

pub(super) fn submit(endpoint: c_int, region: DataView, teams: c_uint) {
    type Callback = unsafe extern "C-unwind" fn(u64, u64, c_uint);
    let Some(callback) = callback(SUBMIT).filter(|_| endpoint & BEGIN != 0) else { return };
    // SAFETY: OpenMP gives the event this signature.
    unsafe { std::mem::transmute::<*mut (), Callback>(callback)(id_of(region), new_id(), teams) }
}
