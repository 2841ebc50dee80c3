//! ROCTx. `include/rocprofiler-sdk-roctx/roctx.h` documents each function.

use crate::ensure_started;
use crate::startup::is_started;
use rocprof_core::current_tid;
use rocprof_core::os::guarded;
use rocprof_marker::{self as marker, Message};
use rocprof_record::Tid;
use rocprof_record::definition::Label;
use std::ffi::c_int;

/// Jumps to a cold twin for the very first call, so that the usual one needs no stack frame.
macro_rules! hot_entry {
    ($name:ident($message:ident) $(-> $result:ty)? = $function:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($message: Message) $(-> $result)? {
            #[cold]
            #[inline(never)]
            extern "C" fn first($message: Message) $(-> $result)? {
                ensure_started();
                $function($message)
            }

            if is_started() { $function($message) } else { first($message) }
        }
    };
}

hot_entry!(roctxMarkA(message) = marker::mark);
hot_entry!(roctxRangePushA(message) -> c_int = marker::push);
hot_entry!(roctxRangeStartA(message) -> u64 = marker::start);

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    marker::pop()
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(range_id: u64) {
    marker::stop(range_id);
}

fn set_paused(thread: u64, paused: bool) -> c_int {
    ensure_started();
    let Ok(tid) = u32::try_from(thread) else { return -1 };
    guarded(|| rocprof_tracer::set_paused((tid != 0).then_some(Tid(tid)), paused));
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(thread: u64) -> c_int {
    set_paused(thread, true)
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    set_paused(thread, false)
}

#[unsafe(no_mangle)]
extern "C" fn roctxGetThreadId(thread: Option<&mut u64>) -> c_int {
    let Some(thread) = thread else { return -1 };
    *thread = current_tid().0.into();
    0
}

fn name(give: impl FnOnce()) -> c_int {
    ensure_started();
    if rocprof_tracer::is_started() {
        give();
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameOsThread(text: Message) -> c_int {
    name(|| marker::name_thread(text))
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameHsaAgent(text: Message, agent: Option<&u64>) -> c_int {
    agent.map_or(-1, |&handle| name(|| marker::label(Label::HSA_AGENT, handle, text)))
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameHipDevice(text: Message, device: c_int) -> c_int {
    name(|| marker::label(Label::HIP_DEVICE, device as u64, text))
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameHipStream(text: Message, stream: u64) -> c_int {
    name(|| marker::label(Label::HIP_STREAM, stream, text))
}
