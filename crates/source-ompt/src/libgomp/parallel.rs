//! Parallel regions, and each thread's part in them.

use super::call::{Body, Call, code_of_body};
use super::waits::Wait;
use super::worker::{self, Worker};
use crate::abi::{Data, PARALLEL_TEAM_OF_RUNTIME, TASK_IMPLICIT, endpoint};
use crate::region::{self, implicit_task, parallel_begin, parallel_end};
use std::cell::Cell;
use std::ffi::c_uint;
use std::mem::transmute;
use std::ptr::{null, with_exposed_provenance};

/// The kind of the function that begins a region with task reductions.
pub(super) const REDUCES: u8 = 1;

/// The type of `omp_get_thread_num` and its like.
type Query = extern "C" fn() -> c_uint;

/// Holds what each thread of the team gets in place of the program's data. It is on the primary
/// thread's stack, and in one cache line.
#[repr(C, align(64))]
struct Region {
    /// libgomp finds the task reductions in the first word of the data.
    reductions: usize,
    body: Body,
    data: usize,
    thread_index: Query,
    team_size: Query,
    /// The value of the region's `ompt_data_t`, which is zero if it is not tracked.
    tracked: u64,
    /// Only the primary thread uses this.
    last_barrier: Cell<Wait>,
}

/// Wraps a function of at most `N` arguments, which begin with the body, its data, and the number of
/// threads or else zero.
pub(super) extern "C-unwind" fn region<const N: usize>(call: Call) -> usize {
    let mut arguments = call.arguments::<N>();
    let (body, data) = (arguments[0], arguments[1]);
    // SAFETY: those are the functions that a region's wrapper is given.
    let [thread_index, team_size, most_threads] =
        [0, 1, 2].map(|index| unsafe { transmute::<usize, Query>(call.related(index)) });
    let requested = match arguments[2] as c_uint {
        0 => most_threads(),
        given => given,
    };
    super::note_region();
    let (tracked, flags, code) = (Data::new(0), PARALLEL_TEAM_OF_RUNTIME, code_of_body(body));
    parallel_begin(null(), null(), Some(&tracked), requested, flags, code);

    // SAFETY: the first argument is a body, and libgomp would read that word too.
    let (body, reductions) = unsafe {
        let reduces = call.kind() == REDUCES;
        (transmute::<usize, Body>(body), if reduces { *with_exposed_provenance(data) } else { 0 })
    };
    let (tracked, last_barrier) = (tracked.get(), Cell::default());
    let region = Region { reductions, body, data, thread_index, team_size, tracked, last_barrier };
    // Even in a region that is not tracked, the workers have their last one to end.
    arguments[0] = (run_part as *const ()).expose_provenance();
    arguments[1] = std::ptr::from_ref(&region).expose_provenance();
    // SAFETY: the new body takes the new data, and the call returns only when all have run it.
    let result = unsafe { call.pass_on_with(arguments) };

    if tracked != 0 {
        region.last_barrier.get().end_part(true);
    } else {
        parallel_end(null(), null(), flags, code);
    }
    result
}

/// Runs on each thread of the team, and returns into the region's last barrier.
extern "C-unwind" fn run_part(region: &Region) {
    // SAFETY: they are the program's own body and data.
    let run_body = || unsafe { (region.body)(region.data) };
    let (index, tracked) = ((region.thread_index)(), Data::new(region.tracked));
    if index != 0 {
        region::prefetch_team(tracked.get());
        worker::end_last_region();
    }
    let worker = if index != 0 && tracked.get() != 0 { Worker::own() } else { None };
    if tracked.get() == 0 || index != 0 && worker.is_none() {
        return run_body();
    }
    let size = (region.team_size)();
    implicit_task(endpoint::BEGIN, Some(&tracked), null(), size, index, TASK_IMPLICIT);
    let start = region::start_of_task();
    run_body();
    match worker {
        Some(worker) => worker.leave_open(start, Wait::begin_last(&tracked)),
        // A thread that is alone waits for nobody, and libomp reports no barrier for it either.
        None if size > 1 => region.last_barrier.set(Wait::begin_last(&tracked)),
        None => {}
    }
}
