//! The runtime's entry points, as one party sees them: those that give an `ompt_data_t` give its own.

use super::pool::Local;
use super::words::{self, FIRST_CLIENT, MAX_TOOLS};
use crate::abi::Data;
use crate::callbacks::look_up;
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

/// Looked up once: tools call them from signal handlers.
static REAL: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

pub(crate) fn connect() {
    REAL.iter().zip(NAMES).for_each(|(real, name)| real.store(look_up(name), Relaxed));
}

pub(super) fn functions_of(party: usize) -> Functions {
    macro_rules! stand_ins {
        ($($party:literal)*) => {
            [$([thread_data::<$party> as _, parallel_info::<$party> as _, task_info::<$party> as _]),*]
        };
    }

    let stand_ins: [[*mut c_void; 3]; MAX_TOOLS - FIRST_CLIENT] =
        stand_ins!(2 3 4 5 6 7 8 9 10 11 12 13);
    let mut functions = REAL.each_ref().map(|real| real.load(Relaxed));
    if let Some(&own) = stand_ins.get(party.wrapping_sub(FIRST_CLIENT)) {
        [functions[THREAD_DATA], functions[PARALLEL_INFO], functions[TASK_INFO]] = own;
    }
    functions
}

extern "C" fn thread_data<const PARTY: usize>() -> *const Data {
    Local::peek().map_or(std::ptr::null(), |local| &local.thread.data[PARTY])
}

pub(crate) unsafe extern "C" fn parallel_info<const PARTY: usize>(
    level: c_int,
    region: Out,
    team_size: *mut c_int,
) -> c_int {
    let mut word = std::ptr::null();
    // SAFETY: the tool's own call, passed on; the runtime gives a word or null.
    unsafe {
        let real: Option<ParallelInfo> = std::mem::transmute(REAL[PARALLEL_INFO].load(Relaxed));
        let answer = real.map_or(0, |real| real(level, &mut word, team_size));
        if let Some(region) = region.filter(|_| answer != 0) {
            *region = words::known_region(word.as_ref()).of(PARTY);
        }
        answer
    }
}

pub(crate) unsafe extern "C" fn task_info<const PARTY: usize>(
    level: c_int,
    flags: *mut c_int,
    task: Out,
    frame: *mut c_void,
    region: Out,
    thread_index: *mut c_int,
) -> c_int {
    let (mut task_word, mut region_word) = (std::ptr::null(), std::ptr::null());
    // SAFETY: the tool's own call, passed on; the runtime gives words or null.
    unsafe {
        let real: Option<TaskInfo> = std::mem::transmute(REAL[TASK_INFO].load(Relaxed));
        let answer = real.map_or(0, |real| {
            real(level, flags, &mut task_word, frame, &mut region_word, thread_index)
        });
        if let Some(task) = task.filter(|_| answer != 0) {
            *task = words::task(task_word.as_ref()).of(PARTY);
        }
        if let Some(region) = region.filter(|_| answer != 0) {
            *region = words::known_region(region_word.as_ref()).of(PARTY);
        }
        answer
    }
}
