//! Stream timers and synchronizing markers. `include/rocprof-rs/timer.h` documents each function.

use super::roctx::{self, roctxMarkA, roctxRangePop, roctxRangeStop};
use crate::ensure_started;
use rocprof_os::transparently;
use rocprof_record::{Op, RoctxFunction};
use rocprof_source_hip::timer::{Reading, Status, Stream, Timer};
use rocprof_source_roctx::Message;
use std::ffi::c_char;
use std::mem::MaybeUninit;

const SYNC_NONE: i32 = 0;
const SYNC_STREAM: i32 = 1;
const SYNC_DEVICE: i32 = 2;

fn status_of(work: impl FnOnce() -> Result<(), Status>) -> Status {
    ensure_started();
    transparently(work).map_or(Status::INTERNAL_ERROR, |result| result.err().unwrap_or(Status::OK))
}

fn given<T>(argument: Option<T>) -> Result<T, Status> {
    argument.ok_or(Status::INVALID_ARGUMENT)
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_status_text(status: Status) -> *const c_char {
    transparently(|| status.text()).unwrap_or_default().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_create() -> Option<Box<Timer>> {
    transparently(Box::default)
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_destroy(timer: Option<Box<Timer>>) {
    transparently(|| drop(timer));
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_begin(
    timer: Option<&Timer>,
    stream: Stream,
    interval: Option<&mut MaybeUninit<u64>>,
) -> Status {
    status_of(|| {
        let interval = given(interval)?.write(0);
        given(timer)?.begin(stream).map(|id| *interval = id)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_end(timer: Option<&Timer>, interval: u64) -> Status {
    status_of(|| {
        given(timer).and_then(|timer| if interval == 0 { Ok(()) } else { timer.end(interval) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_poll(
    timer: Option<&Timer>,
    reading: Option<&mut MaybeUninit<Reading>>,
) -> Status {
    status_of(|| {
        given(reading)?.write(given(timer)?.poll());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_timer_wait(
    timer: Option<&Timer>,
    reading: Option<&mut MaybeUninit<Reading>>,
) -> Status {
    status_of(|| {
        given(reading)?.write(given(timer)?.wait());
        Ok(())
    })
}

/// Waits for the stream or the device, unless no record would show it: such a wait would only slow
/// the program.
fn wait(sync: i32, stream: Stream, function: RoctxFunction, op: Op) -> Status {
    let wait_for = match sync {
        SYNC_NONE => return Status::OK,
        SYNC_STREAM => rocprof_source_hip::timer::wait_for_stream,
        SYNC_DEVICE => rocprof_source_hip::timer::wait_for_device,
        _ => return Status::INVALID_ARGUMENT,
    };
    if roctx::is_wanted(function, op) { status_of(|| wait_for(stream)) } else { Status::OK }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprof_rs_mark_after(message: Message, sync: i32, stream: Stream) -> Status {
    let status = wait(sync, stream, RoctxFunction::Mark, Op::MARK);
    roctxMarkA(message);
    status
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprof_rs_range_pop_after(sync: i32, stream: Stream) -> Status {
    let status = wait(sync, stream, RoctxFunction::RangePop, Op::RANGE);
    roctxRangePop();
    status
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprof_rs_range_stop_after(id: u64, sync: i32, stream: Stream) -> Status {
    let status = wait(sync, stream, RoctxFunction::RangeStop, Op::PROCESS_RANGE);
    roctxRangeStop(id);
    status
}
