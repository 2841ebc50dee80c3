//! `omp flush`, which we report ourselves.
//!
//! libomp's destructor frees its table of threads even while a team is running. Without a tool, a
//! flush does not touch that table. To prepare a tool's callback it does, and crashes at exit.

use super::Workaround;
use crate::abi::{Code, Data};
use rocprof_os::Call;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

pub(super) const EVENT: c_int = 29;
pub(super) const WORKAROUND: Workaround = (c"__kmpc_flush", report);

static RECEIVER: AtomicPtr<()> = AtomicPtr::new(null_mut());
/// Whether libomp must make the call itself, because a second tool needs the thread's real
/// `ompt_data_t`.
static IS_LEFT_TO_LIBOMP: AtomicBool = AtomicBool::new(false);

/// Makes `callback` get the event. Returns it if it is to be registered with libomp after all.
pub(super) fn deliver_to(callback: *const (), is_for_second_tool: bool) -> Option<*const ()> {
    let is_left = IS_LEFT_TO_LIBOMP.fetch_or(is_for_second_tool, SeqCst) || is_for_second_tool;
    RECEIVER.store(if is_left { null_mut() } else { callback.cast_mut() }, SeqCst);
    is_left.then_some(callback)
}

pub(super) fn stop() {
    RECEIVER.store(null_mut(), SeqCst);
    IS_LEFT_TO_LIBOMP.store(false, SeqCst);
}

fn report(call: &Call, _: usize) {
    type Callback = Option<unsafe extern "C-unwind" fn(&Data, Code)>;

    // SAFETY: it is null or a callback for this event. None of those looks at the thread's data.
    unsafe {
        if let Some(receiver) = std::mem::transmute::<*mut (), Callback>(RECEIVER.load(SeqCst)) {
            receiver(&Data::new(0), call.return_address as Code);
        }
    }
}
