//! The relay's callback for each of OpenMP's events, generated from one table.

use super::clients::{self, Pair, PayloadStorage, ToolPayload};
use super::pool::ThreadCells;
use super::tool_data::{self, DataView};
use super::{Receivers, Relay, target_5_0};
use crate::abi::{Code, Data, TASK_TASKWAIT, endpoint::BEGIN, status, sync};
use rocprof_core::Payload;
use rocprof_record::Op;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;

/// Converts an argument to what one tool is to see.
trait Argument<T>: Copy {
    fn for_tool(self, tool: usize) -> T;

    #[inline(always)]
    fn for_client(self, tool: usize) -> T {
        self.for_tool(tool)
    }
}

impl<T: Copy> Argument<T> for T {
    #[inline(always)]
    fn for_tool(self, _: usize) -> T {
        self
    }
}

impl<'a> Argument<DataRef<'a>> for DataView {
    #[inline(always)]
    fn for_tool(self, tool: usize) -> DataRef<'a> {
        // SAFETY: it is null, the runtime's data or a cell.
        unsafe { self.of(tool).as_ref() }
    }

    #[inline(always)]
    fn for_client(self, tool: usize) -> DataRef<'a> {
        // SAFETY: it is null or a cell.
        unsafe { self.of_client(tool).as_ref() }
    }
}

/// The events in which threads, regions and tasks begin and end, and the last barrier.
const LIFETIME_EVENTS: [c_int; 8] = [1, 2, 3, 4, 5, 6, 7, 23];

/// The events of devices and target regions.
const fn is_of_libomptarget(event: c_int) -> bool {
    matches!(event, 8 | 12..=15 | 33..=35)
}

type DataRef<'a> = Option<&'a Data>;
/// A pointer that is only passed on.
type Address = usize;

/// Defines the callbacks. Each row has the event's number, its operation and its parameters, with
/// how to find the cells of each `ompt_data_t`. `pair` describes a begin or an end, and `after`
/// runs once every tool has been called.
macro_rules! relays {
    ($(
        $event:literal $op:expr, fn $name:ident($($parameter:ident: $type:ty $(= $view:expr)?),*)
        $(pair $pair:expr,)? $(after $after:expr)?;
    )*) => {
        $(
            #[allow(unused_variables, clippy::too_many_arguments)]
            extern "C-unwind" fn $name<const TO_ALL: bool>($($parameter: $type),*) {
                #[repr(C)]
                #[allow(non_camel_case_types, dead_code)]
                struct Args<$($parameter),*>($($parameter),*);

                let pair = relays!(@pair $($pair)?);
                // libomptarget keeps its callbacks when libomp has finalized its tool.
                let is_over = const { is_of_libomptarget($event) } && crate::runtime::is_finalized();
                let op: Option<Op> = if is_over { None } else { $op };
                if !TO_ALL {
                    #[derive(Clone, Copy)]
                    struct NoPayload;
                    // SAFETY: it gives out no address.
                    unsafe impl Payload for NoPayload {
                        fn address_for(&mut self, _: &rocprof_core::Listener) -> *mut std::ffi::c_void {
                            unreachable!("an event with no listener has no payload")
                        }
                    }
                    return report::<false, _>(op, pair, NoPayload);
                }
                $($(let $parameter = $view;)?)*
                let args_for = move |tool| Args($(Argument::<$type>::for_client($parameter, tool)),*);
                // The tracer's record of a call lies inside the clients', whose ID it shares.
                let begins_call = pair.is_some_and(Pair::begins_call);
                if begins_call {
                    report::<true, _>(op, pair, ToolPayload::new(&mut PayloadStorage::uninit(), args_for));
                }
                let Receivers { tracer, second_tool } = Receivers::of($event);
                for (tool, receiver) in [(tool_data::TRACER, tracer), (tool_data::SECOND_TOOL, second_tool)] {
                    // SAFETY: it is null or a callback for this event.
                    unsafe {
                        let receiver: Option<unsafe extern "C-unwind" fn($($type),*)> = std::mem::transmute(receiver.load(Relaxed));
                        if let Some(receiver) = receiver {
                            receiver($(Argument::<$type>::for_tool($parameter, tool)),*);
                        }
                    }
                }
                if !begins_call {
                    report::<true, _>(op, pair, ToolPayload::new(&mut PayloadStorage::uninit(), args_for));
                }
                $($after;)?
            }
        )*

        pub(crate) fn of_event(event: c_int) -> Option<Relay> {
            match event {
                $($event => Some(Relay {
                    op: $op,
                    tracks_lifetime: LIFETIME_EVENTS.contains(&$event),
                    is_bound_once: is_of_libomptarget($event),
                    to_all: $name::<true> as _,
                    to_buffers: $name::<false> as _,
                }),)*
                _ => None,
            }
        }
    };
    (@pair) => { None::<Pair<0>> };
    (@pair $pair:expr) => { Some($pair) };
}

#[inline(always)]
fn report<const MAY_LISTEN: bool, const N: usize>(
    op: Option<Op>,
    pair: Option<Pair<N>>,
    payload: impl Payload + Copy,
) {
    match (op, pair) {
        (Some(op), Some(pair)) => pair.report::<MAY_LISTEN>(op, payload),
        (Some(op), None) => clients::instant::<MAY_LISTEN>(op, payload),
        (None, _) => {}
    }
}

#[inline(always)]
const fn op(id: rocprofiler_ompt_operation_t) -> Option<Op> {
    Some(Op::ompt_callback(id))
}

#[inline(always)]
fn scope(endpoint: c_int, kind: c_int, task: DataRef) -> Pair<0> {
    Pair { endpoint, kind: kind as u8, task: task.map_or(0, |task| task.as_ptr().addr()), args: [] }
}

/// Describes a barrier. The end of a region's last barrier comes without the region, and with a
/// copy of the task.
#[inline(always)]
fn barrier(endpoint: c_int, kind: c_int, region: DataRef, task: DataRef) -> Pair<0> {
    scope(endpoint, kind, region.and(task))
}

#[inline(always)]
fn call<const N: usize>(endpoint: c_int, args: [u64; N]) -> Pair<N> {
    Pair { endpoint, kind: 0, task: 0, args }
}

#[inline(always)]
fn halves(low: c_int, high: c_int) -> u64 {
    u64::from(low as u32) | u64::from(high as u32) << 32
}

#[inline(always)]
fn own_thread(data: DataRef, is_new: bool) -> DataView {
    tool_data::of_thread(data, |local| &local.thread, is_new)
}

#[inline(always)]
fn own_target(data: DataRef, is_new: bool) -> DataView {
    tool_data::of_thread(data, |local| &local.target, is_new)
}

#[inline(always)]
fn own_operation(data: DataRef, endpoint: c_int) -> DataView {
    tool_data::of_thread(data, |local| &local.target_operation, endpoint & BEGIN != 0)
}

relays! {
    1 op(ROCPROFILER_OMPT_ID_thread_begin), fn thread_begin(kind: c_int, thread: DataRef = own_thread(thread, true));
    2 op(ROCPROFILER_OMPT_ID_thread_end), fn thread_end(thread: DataRef = own_thread(thread, false))
        after ThreadCells::thread_ends();
    3 op(ROCPROFILER_OMPT_ID_parallel_begin), fn parallel_begin(
        task: DataRef = tool_data::task(task), frame: Address, region: DataRef = tool_data::new(region),
        requested: c_uint, flags: c_int, code: Code);
    4 op(ROCPROFILER_OMPT_ID_parallel_end), fn parallel_end(
        region: DataRef = tool_data::known_region(region), task: DataRef = tool_data::task(task), flags: c_int, code: Code)
        after tool_data::release(region);
    5 op(ROCPROFILER_OMPT_ID_task_create), fn task_create(
        parent: DataRef = tool_data::task(parent), frame: Address,
        task: DataRef = if flags & TASK_TASKWAIT == 0 { tool_data::new(task) } else { tool_data::begin_taskwait(task) },
        flags: c_int, has_dependences: c_int, code: Code);
    6 op(ROCPROFILER_OMPT_ID_task_schedule), fn task_schedule(
        prior: DataRef = tool_data::task(prior), reason: c_int, next: DataRef = tool_data::task(next))
        after match reason as u8 {
            status::COMPLETE | status::CANCEL | status::LATE_FULFILL => tool_data::release(prior),
            status::TASKWAIT_COMPLETE => tool_data::end_taskwait(),
            _ => {}
        };
    7 op(ROCPROFILER_OMPT_ID_implicit_task), fn implicit_task(
        endpoint: c_int,
        region: DataRef = if endpoint == BEGIN { tool_data::region(region) } else { tool_data::known_region(region) },
        task: DataRef = if endpoint == BEGIN { tool_data::begin_implicit_task(task) } else { tool_data::task(task) },
        team_size: c_uint, index: c_uint, flags: c_int)
        pair scope(endpoint, 0, None),
        after if endpoint != BEGIN { tool_data::end_implicit_task() };
    8 None, fn target(
        kind: c_int, endpoint: c_int, device: c_int, task: DataRef = tool_data::task(task), id: u64, code: Code);
    12 op(ROCPROFILER_OMPT_ID_device_initialize), fn device_initialize(
        number: c_int, name: Address, device: Address, lookup: Address, documentation: Address);
    13 op(ROCPROFILER_OMPT_ID_device_finalize), fn device_finalize(number: c_int);
    14 op(ROCPROFILER_OMPT_ID_device_load), fn device_load(
        number: c_int, file: Address, offset: i64, address_in_file: Address, bytes: usize,
        on_host: Address, on_device: Address, module: u64);
    15 None, fn device_unload(number: c_int, module: u64);
    16 op(ROCPROFILER_OMPT_ID_sync_region_wait), fn sync_region_wait(
        kind: c_int, endpoint: c_int, region: DataRef = tool_data::known_region(region),
        task: DataRef = tool_data::task(task), code: Code)
        pair barrier(endpoint, kind, region, task),;
    17 op(ROCPROFILER_OMPT_ID_mutex_released), fn mutex_released(kind: c_int, wait_id: u64, code: Code);
    18 op(ROCPROFILER_OMPT_ID_dependences), fn dependences(
        task: DataRef = tool_data::task(task), list: Address, count: c_int);
    19 op(ROCPROFILER_OMPT_ID_task_dependence), fn task_dependence(
        source: DataRef = tool_data::task(source), sink: DataRef = tool_data::task(sink));
    20 op(ROCPROFILER_OMPT_ID_work), fn work(
        kind: c_int, endpoint: c_int, region: DataRef = tool_data::known_region(region),
        task: DataRef = tool_data::task(task), count: u64, code: Code)
        pair scope(endpoint, kind, task),;
    21 op(ROCPROFILER_OMPT_ID_masked), fn masked(
        endpoint: c_int, region: DataRef = tool_data::known_region(region), task: DataRef = tool_data::task(task), code: Code)
        pair scope(endpoint, 0, task),;
    23 op(ROCPROFILER_OMPT_ID_sync_region), fn sync_region(
        kind: c_int, endpoint: c_int, region: DataRef = tool_data::known_region(region),
        task: DataRef = tool_data::task(task), code: Code)
        pair barrier(endpoint, kind, region, task),
        after if endpoint == BEGIN && matches!(kind as u8, sync::BARRIER_IMPLICIT_PARALLEL | sync::BARRIER_TEAMS) {
            tool_data::reach_last_barrier(task)
        };
    24 op(ROCPROFILER_OMPT_ID_lock_init), fn lock_init(
        kind: c_int, hint: c_uint, implementation: c_uint, wait_id: u64, code: Code);
    25 op(ROCPROFILER_OMPT_ID_lock_destroy), fn lock_destroy(kind: c_int, wait_id: u64, code: Code);
    26 op(ROCPROFILER_OMPT_ID_mutex_acquire), fn mutex_acquire(
        kind: c_int, hint: c_uint, implementation: c_uint, wait_id: u64, code: Code);
    27 op(ROCPROFILER_OMPT_ID_mutex_acquired), fn mutex_acquired(kind: c_int, wait_id: u64, code: Code);
    28 op(ROCPROFILER_OMPT_ID_nest_lock), fn nest_lock(endpoint: c_int, wait_id: u64, code: Code);
    29 op(ROCPROFILER_OMPT_ID_flush), fn flush(thread: DataRef = own_thread(thread, false), code: Code);
    30 op(ROCPROFILER_OMPT_ID_cancel), fn cancel(task: DataRef = tool_data::task(task), flags: c_int, code: Code);
    31 op(ROCPROFILER_OMPT_ID_reduction), fn reduction(
        kind: c_int, endpoint: c_int, region: DataRef = tool_data::known_region(region),
        task: DataRef = tool_data::task(task), code: Code)
        pair scope(endpoint, kind, None),;
    32 op(ROCPROFILER_OMPT_ID_dispatch), fn dispatch(
        region: DataRef = tool_data::known_region(region), task: DataRef = tool_data::task(task), kind: c_int, instance: u64);
    33 op(ROCPROFILER_OMPT_ID_target_emi), fn target_emi(
        kind: c_int, endpoint: c_int, device: c_int, task: DataRef = tool_data::task(task),
        target_task: DataRef = tool_data::target_task(target_task),
        target: DataRef = own_target(target, endpoint & BEGIN != 0), code: Code)
        pair call(endpoint, [halves(kind, device), code]),
        after target_5_0::target(kind, endpoint, device, [task, target], code);
    34 op(ROCPROFILER_OMPT_ID_target_data_op_emi), fn target_data_op_emi(
        endpoint: c_int, target_task: DataRef = tool_data::target_task(target_task),
        target: DataRef = own_target(target, false), operation: DataRef = own_operation(operation, endpoint),
        kind: c_int, from: Address, from_device: c_int, to: Address, to_device: c_int, bytes: usize, code: Code)
        pair call(endpoint, [halves(kind, from_device), halves(to_device, 0), bytes as u64, code]),
        after target_5_0::data_op(endpoint, target, kind, [(from, from_device), (to, to_device)], bytes, code);
    35 op(ROCPROFILER_OMPT_ID_target_submit_emi), fn target_submit_emi(
        endpoint: c_int, target: DataRef = own_target(target, false),
        operation: DataRef = own_operation(operation, endpoint), teams: c_uint)
        pair call(endpoint, [halves(clients::current_device() as c_int, teams as c_int)]),
        after target_5_0::submit(endpoint, target, teams);
    37 op(ROCPROFILER_OMPT_ID_error), fn error(severity: c_int, message: Address, length: usize, code: Code);
}
