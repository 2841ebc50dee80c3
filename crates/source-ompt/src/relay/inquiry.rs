//! The runtime's entry points as one tool sees them. Those that return an `ompt_data_t` return that
//! tool's own.

use super::pool::ThreadCells;
use super::tool_data::{self, FIRST_CLIENT, MAX_TOOLS};
use crate::abi::Data;
use crate::runtime::look_up;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Out<'a> = Option<&'a mut *const Data>;
type ParallelInfo = unsafe extern "C" fn(c_int, *mut *const Data, *mut c_int) -> c_int;
type TaskInfo = unsafe extern "C" fn(
    c_int,
    *mut c_int,
    *mut *const Data,
    *mut c_void,
    *mut *const Data,
    *mut c_int,
) -> c_int;

/// A `rocprofiler_ompt_callback_functions_t`.
pub(super) type Functions = [*mut c_void; NAMES.len()];

const NAMES: [&CStr; 16] = [
    c"ompt_enumerate_states",
    c"ompt_enumerate_mutex_impls",
    c"ompt_get_thread_data",
    c"ompt_get_num_places",
    c"ompt_get_place_proc_ids",
    c"ompt_get_place_num",
    c"ompt_get_partition_place_nums",
    c"ompt_get_proc_id",
    c"ompt_get_state",
    c"ompt_get_parallel_info",
    c"ompt_get_task_info",
    c"ompt_get_task_memory",
    c"ompt_get_num_devices",
    c"ompt_get_num_procs",
    c"ompt_get_target_info",
    c"ompt_get_unique_id",
];
const THREAD_DATA: usize = 2;
const PARALLEL_INFO: usize = 9;
const TASK_INFO: usize = 10;

/// The runtime's own entry points. They are looked up in advance, since tools call them from signal
/// handlers.
static REAL: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

pub(crate) fn connect() {
    for (real, name) in REAL.iter().zip(NAMES) {
        real.store(look_up(name), Relaxed);
    }
}

pub(super) fn functions_of(tool: usize) -> Functions {
    macro_rules! wrappers {
        ($($tool:literal)*) => {
            [$([thread_data::<$tool> as _, parallel_info::<$tool> as _, task_info::<$tool> as _]),*]
        };
    }

    let wrappers: [[*mut c_void; 3]; MAX_TOOLS - FIRST_CLIENT] =
        wrappers!(2 3 4 5 6 7 8 9 10 11 12 13);
    let mut functions = REAL.each_ref().map(|real| real.load(Relaxed));
    if let Some(&own) = wrappers.get(tool.wrapping_sub(FIRST_CLIENT)) {
        [functions[THREAD_DATA], functions[PARALLEL_INFO], functions[TASK_INFO]] = own;
    }
    functions
}

extern "C" fn thread_data<const TOOL: usize>() -> *const Data {
    ThreadCells::peek().map_or(std::ptr::null(), |local| &local.thread.data[TOOL])
}

pub(crate) unsafe extern "C" fn parallel_info<const TOOL: usize>(
    level: c_int,
    region: Out,
    team_size: *mut c_int,
) -> c_int {
    let mut data = std::ptr::null();
    // SAFETY: the tool's own call, passed on; the runtime gives an `ompt_data_t` or null.
    unsafe {
        let real: Option<ParallelInfo> = std::mem::transmute(REAL[PARALLEL_INFO].load(Relaxed));
        let answer = real.map_or(0, |real| real(level, &mut data, team_size));
        if let Some(region) = region.filter(|_| answer != 0) {
            *region = tool_data::known_region(data.as_ref()).of(TOOL);
        }
        answer
    }
}

pub(crate) unsafe extern "C" fn task_info<const TOOL: usize>(
    level: c_int,
    flags: *mut c_int,
    task: Out,
    frame: *mut c_void,
    region: Out,
    thread_index: *mut c_int,
) -> c_int {
    let (mut task_data, mut region_data) = (std::ptr::null(), std::ptr::null());
    // SAFETY: the tool's own call, passed on; the runtime gives `ompt_data_t`s or null.
    unsafe {
        let real: Option<TaskInfo> = std::mem::transmute(REAL[TASK_INFO].load(Relaxed));
        let answer = real.map_or(0, |real| {
            real(level, flags, &mut task_data, frame, &mut region_data, thread_index)
        });
        if let Some(task) = task.filter(|_| answer != 0) {
            *task = tool_data::task(task_data.as_ref()).of(TOOL);
        }
        if let Some(region) = region.filter(|_| answer != 0) {
            *region = tool_data::known_region(region_data.as_ref()).of(TOOL);
        }
        answer
    }
}
