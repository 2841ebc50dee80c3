//! The types and numbers of the OpenMP 5.2 tool interface that we use.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};

/// An `ompt_data_t`: 64 bits that the runtime keeps for its tool with each thread, region or task.
pub type Data = Cell<u64>;
/// A return address in the program; zero if there is none.
pub type Code = u64;

pub type Lookup = unsafe extern "C" fn(name: *const c_char) -> *mut c_void;
pub type SetCallback = unsafe extern "C" fn(event: c_int, callback: *const ()) -> c_int;

pub type GetCallback = unsafe extern "C" fn(event: c_int, callback: &mut *const ()) -> c_int;

pub type StartTool = unsafe extern "C" fn(c_uint, *const c_char) -> *mut StartToolResult;

/// One more than the highest `ompt_callbacks_t`, with space for later ones.
pub const EVENTS: usize = 64;
pub const SET_ERROR: c_int = 0;
pub const SET_ALWAYS: c_int = 5;

/// An `ompt_start_tool_result_t`: the functions by which the runtime initializes and finalizes a
/// tool.
#[repr(C)]
pub struct StartToolResult {
    pub(crate) initialize: Option<unsafe extern "C" fn(Lookup, c_int, *const Data) -> c_int>,
    pub(crate) finalize: Option<unsafe extern "C" fn(*const Data)>,
    pub(crate) tool_data: Data,
}

// SAFETY: only the OpenMP runtime writes to one, under its own lock, and only to its data.
unsafe impl Sync for StartToolResult {}

#[repr(C)]
pub struct Dependence {
    pub variable: u64,
    pub kind: c_int,
}

#[repr(C)]
pub struct DispatchChunk {
    pub first: u64,
    pub iterations: u64,
}

/// The values of `ompt_scope_endpoint_t`. They are bits, and `ompt_scope_beginend` has both.
pub mod endpoint {
    pub const BEGIN: i32 = 1;
    pub const END: i32 = 2;
}

pub const THREAD_INITIAL: c_int = 1;
pub const THREAD_WORKER: c_int = 2;
/// The flags of a region that makes a team, and whose body the runtime calls.
pub const PARALLEL_TEAM_OF_RUNTIME: c_int = 0x8000_0002_u32 as c_int;
pub const TASK_INITIAL: c_int = 1;
pub const TASK_IMPLICIT: c_int = 2;
pub const TASK_EXPLICIT: u32 = 4;
pub const TASK_UNDEFERRED: u32 = 0x0800_0000;
pub const TASK_UNTIED: u32 = 0x1000_0000;
pub const TASK_TARGET: c_int = 8;
pub const TASK_TASKWAIT: c_int = 0x10;

pub mod sync {
    pub const BARRIER: u8 = 1;
    pub const BARRIER_IMPLEMENTATION: u8 = 4;
    pub const TASKWAIT: u8 = 5;
    pub const TASKGROUP: u8 = 6;
    pub const REDUCTION: u8 = 7;
    pub const BARRIER_IMPLICIT_WORKSHARE: u8 = 8;
    pub const BARRIER_IMPLICIT_PARALLEL: u8 = 9;
    pub const BARRIER_TEAMS: u8 = 10;
}

pub mod work {
    pub const SINGLE_EXECUTOR: u8 = 3;
    pub const WORKSHARE: u8 = 5;
    pub const DISTRIBUTE: u8 = 6;
    pub const TASKLOOP: u8 = 7;
    pub const SCOPE: u8 = 8;
}

pub mod dispatch {
    pub const ITERATION: u8 = 1;
    pub const SECTION: u8 = 2;
    pub const WS_LOOP_CHUNK: u8 = 3;
    pub const DISTRIBUTE_CHUNK: u8 = 5;
}

pub mod status {
    pub const COMPLETE: u8 = 1;
    pub const YIELD: u8 = 2;
    pub const CANCEL: u8 = 3;
    pub const DETACH: u8 = 4;
    pub const LATE_FULFILL: u8 = 6;
    pub const SWITCH: u8 = 7;
    pub const TASKWAIT_COMPLETE: u8 = 8;
}

pub mod mutex {
    pub const LOCK: u8 = 1;
    pub const TEST_LOCK: u8 = 2;
    pub const NEST_LOCK: u8 = 3;
    pub const TEST_NEST_LOCK: u8 = 4;
    pub const CRITICAL: u8 = 5;
    pub const ATOMIC: u8 = 6;
    pub const ORDERED: u8 = 7;
}

pub mod target {
    /// The bit that each kind's `nowait` form adds.
    pub const NOWAIT: u8 = 8;
}

pub mod data_op {
    pub const ALLOC: u8 = 1;
    pub const FROM_DEVICE: u8 = 3;
    pub const DELETE: u8 = 4;
    pub const ASSOCIATE: u8 = 5;
    pub const DISASSOCIATE: u8 = 6;
    /// The bit that each kind's asynchronous form adds.
    pub const ASYNC: u8 = 16;
}

pub mod dependence {
    pub const OUT: u8 = 2;
    pub const INOUT: u8 = 3;
    pub const MUTEXINOUTSET: u8 = 4;
    pub const INOUTSET: u8 = 7;
    pub const OUT_ALL_MEMORY: u8 = 34;
    pub const INOUT_ALL_MEMORY: u8 = 35;
}
