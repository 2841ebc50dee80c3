//! Each of OpenMP's events, described once.

use super::clients::{self, Pair, Room, Shown};
use super::pool::Local;
use super::words::{self, View};
use super::{Receivers, Relay, older};
use crate::abi::{Code, Data, TASK_TASKWAIT, endpoint::BEGIN, status, sync};
use rocprof_core::Payload;
use rocprof_record::Op;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;

/// An argument, as one party is to see it.
trait Argument<T>: Copy {
    fn seen_by(self, party: usize) -> T;

    #[inline(always)]
    fn seen_by_client(self, party: usize) -> T {
        self.seen_by(party)
    }
}

impl<T: Copy> Argument<T> for T {
    #[inline(always)]
    fn seen_by(self, _: usize) -> T {
        self
    }
}

impl<'a> Argument<Word<'a>> for View {
    #[inline(always)]
    fn seen_by(self, party: usize) -> Word<'a> {
        // SAFETY: it is null, the runtime's word or a cell.
        unsafe { self.of(party).as_ref() }
    }

    #[inline(always)]
    fn seen_by_client(self, party: usize) -> Word<'a> {
        // SAFETY: it is null or a cell.
        unsafe { self.of_client(party).as_ref() }
    }
}

/// The events in which threads, regions and tasks begin and end, and the last barrier.
const KEEP_WORDS: [c_int; 8] = [1, 2, 3, 4, 5, 6, 7, 23];

/// The events of devices and target regions.
const fn is_of_libomptarget(event: c_int) -> bool {
    matches!(event, 8 | 12..=15 | 33..=35)
}

type Word<'a> = Option<&'a Data>;
/// A pointer that is only passed on.
type Address = usize;

/// Each row has the event's number, its operation and its parameters, with how to find the cells
/// of each word. `pair` describes a begin or an end, and `after` runs once all have been told.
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
                let is_over = const { is_of_libomptarget($event) } && crate::is_finalized();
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
                let args_for = move |party| Args($(Argument::<$type>::seen_by_client($parameter, party)),*);
                // The tracer's record of a call lies inside the clients', whose ID it shares.
                let begins_call = pair.is_some_and(Pair::begins_call);
                if begins_call {
                    report::<true, _>(op, pair, Shown::new(&mut Room::uninit(), args_for));
                }
                let Receivers { tracer, guest } = Receivers::of($event);
                for (party, receiver) in [(words::TRACER, tracer), (words::GUEST, guest)] {
                    // SAFETY: it is null or a callback for this event.
                    unsafe {
                        let receiver: Option<unsafe extern "C-unwind" fn($($type),*)> = std::mem::transmute(receiver.load(Relaxed));
                        if let Some(receiver) = receiver {
                            receiver($(Argument::<$type>::seen_by($parameter, party)),*);
                        }
                    }
                }
                if !begins_call {
                    report::<true, _>(op, pair, Shown::new(&mut Room::uninit(), args_for));
                }
                $($after;)?
            }
        )*

        pub(crate) fn of_event(event: c_int) -> Option<Relay> {
            match event {
                $($event => Some(Relay {
                    op: $op,
                    keeps_words: KEEP_WORDS.contains(&$event),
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
fn scope(endpoint: c_int, kind: c_int, task: Word) -> Pair<0> {
    Pair { endpoint, kind: kind as u8, task: task.map_or(0, |task| task.as_ptr().addr()), args: [] }
}

/// The end of a region's last barrier comes without the region, and with a copy of the task.
#[inline(always)]
fn barrier(endpoint: c_int, kind: c_int, region: Word, task: Word) -> Pair<0> {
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
fn own_thread(word: Word, is_new: bool) -> View {
    words::of_thread(word, |local| &local.thread, is_new)
}

#[inline(always)]
fn own_target(word: Word, is_new: bool) -> View {
    words::of_thread(word, |local| &local.target, is_new)
}

#[inline(always)]
fn own_operation(word: Word, endpoint: c_int) -> View {
    words::of_thread(word, |local| &local.target_operation, endpoint & BEGIN != 0)
}

relays! {
    1 op(ROCPROFILER_OMPT_ID_thread_begin), fn thread_begin(kind: c_int, thread: Word = own_thread(thread, true));
    2 op(ROCPROFILER_OMPT_ID_thread_end), fn thread_end(thread: Word = own_thread(thread, false))
        after Local::thread_ends();
    3 op(ROCPROFILER_OMPT_ID_parallel_begin), fn parallel_begin(
        task: Word = words::task(task), frame: Address, region: Word = words::new(region),
        requested: c_uint, flags: c_int, code: Code);
    4 op(ROCPROFILER_OMPT_ID_parallel_end), fn parallel_end(
        region: Word = words::known_region(region), task: Word = words::task(task), flags: c_int, code: Code)
        after words::release(region);
    5 op(ROCPROFILER_OMPT_ID_task_create), fn task_create(
        parent: Word = words::task(parent), frame: Address,
        task: Word = if flags & TASK_TASKWAIT == 0 { words::new(task) } else { words::begin_taskwait(task) },
        flags: c_int, has_dependences: c_int, code: Code);
    6 op(ROCPROFILER_OMPT_ID_task_schedule), fn task_schedule(
        prior: Word = words::task(prior), reason: c_int, next: Word = words::task(next))
        after match reason as u8 {
            status::COMPLETE | status::CANCEL | status::LATE_FULFILL => words::release(prior),
            status::TASKWAIT_COMPLETE => words::end_taskwait(),
            _ => {}
        };
    7 op(ROCPROFILER_OMPT_ID_implicit_task), fn implicit_task(
        endpoint: c_int,
        region: Word = if endpoint == BEGIN { words::region(region) } else { words::known_region(region) },
        task: Word = if endpoint == BEGIN { words::begin_implicit_task(task) } else { words::task(task) },
        team_size: c_uint, index: c_uint, flags: c_int)
        pair scope(endpoint, 0, None),
        after if endpoint != BEGIN { words::end_implicit_task() };
    8 None, fn target(
        kind: c_int, endpoint: c_int, device: c_int, task: Word = words::task(task), id: u64, code: Code);
    12 op(ROCPROFILER_OMPT_ID_device_initialize), fn device_initialize(
        number: c_int, name: Address, device: Address, lookup: Address, documentation: Address);
    13 op(ROCPROFILER_OMPT_ID_device_finalize), fn device_finalize(number: c_int);
    14 op(ROCPROFILER_OMPT_ID_device_load), fn device_load(
        number: c_int, file: Address, offset: i64, address_in_file: Address, bytes: usize,
        on_host: Address, on_device: Address, module: u64);
    15 None, fn device_unload(number: c_int, module: u64);
    16 op(ROCPROFILER_OMPT_ID_sync_region_wait), fn sync_region_wait(
        kind: c_int, endpoint: c_int, region: Word = words::known_region(region),
        task: Word = words::task(task), code: Code)
        pair barrier(endpoint, kind, region, task),;
    17 op(ROCPROFILER_OMPT_ID_mutex_released), fn mutex_released(kind: c_int, wait_id: u64, code: Code);
    18 op(ROCPROFILER_OMPT_ID_dependences), fn dependences(
        task: Word = words::task(task), list: Address, count: c_int);
    19 op(ROCPROFILER_OMPT_ID_task_dependence), fn task_dependence(
        source: Word = words::task(source), sink: Word = words::task(sink));
    20 op(ROCPROFILER_OMPT_ID_work), fn work(
        kind: c_int, endpoint: c_int, region: Word = words::known_region(region),
        task: Word = words::task(task), count: u64, code: Code)
        pair scope(endpoint, kind, task),;
    21 op(ROCPROFILER_OMPT_ID_masked), fn masked(
        endpoint: c_int, region: Word = words::known_region(region), task: Word = words::task(task), code: Code)
        pair scope(endpoint, 0, task),;
    23 op(ROCPROFILER_OMPT_ID_sync_region), fn sync_region(
        kind: c_int, endpoint: c_int, region: Word = words::known_region(region),
        task: Word = words::task(task), code: Code)
        pair barrier(endpoint, kind, region, task),
        after if endpoint == BEGIN && matches!(kind as u8, sync::BARRIER_IMPLICIT_PARALLEL | sync::BARRIER_TEAMS) {
            words::reach_last_barrier(task)
        };
    24 op(ROCPROFILER_OMPT_ID_lock_init), fn lock_init(
        kind: c_int, hint: c_uint, implementation: c_uint, wait_id: u64, code: Code);
    25 op(ROCPROFILER_OMPT_ID_lock_destroy), fn lock_destroy(kind: c_int, wait_id: u64, code: Code);
    26 op(ROCPROFILER_OMPT_ID_mutex_acquire), fn mutex_acquire(
        kind: c_int, hint: c_uint, implementation: c_uint, wait_id: u64, code: Code);
    27 op(ROCPROFILER_OMPT_ID_mutex_acquired), fn mutex_acquired(kind: c_int, wait_id: u64, code: Code);
    28 op(ROCPROFILER_OMPT_ID_nest_lock), fn nest_lock(endpoint: c_int, wait_id: u64, code: Code);
    29 op(ROCPROFILER_OMPT_ID_flush), fn flush(thread: Word = own_thread(thread, false), code: Code);
    30 op(ROCPROFILER_OMPT_ID_cancel), fn cancel(task: Word = words::task(task), flags: c_int, code: Code);
    31 op(ROCPROFILER_OMPT_ID_reduction), fn reduction(
        kind: c_int, endpoint: c_int, region: Word = words::known_region(region),
        task: Word = words::task(task), code: Code)
        pair scope(endpoint, kind, None),;
    32 op(ROCPROFILER_OMPT_ID_dispatch), fn dispatch(
        region: Word = words::known_region(region), task: Word = words::task(task), kind: c_int, instance: u64);
    33 op(ROCPROFILER_OMPT_ID_target_emi), fn target_emi(
        kind: c_int, endpoint: c_int, device: c_int, task: Word = words::task(task),
        target_task: Word = words::target_task(target_task),
        target: Word = own_target(target, endpoint & BEGIN != 0), code: Code)
        pair call(endpoint, [halves(kind, device), code]),
        after older::target(kind, endpoint, device, [task, target], code);
    34 op(ROCPROFILER_OMPT_ID_target_data_op_emi), fn target_data_op_emi(
        endpoint: c_int, target_task: Word = words::target_task(target_task),
        target: Word = own_target(target, false), operation: Word = own_operation(operation, endpoint),
        kind: c_int, from: Address, from_device: c_int, to: Address, to_device: c_int, bytes: usize, code: Code)
        pair call(endpoint, [halves(kind, from_device), halves(to_device, 0), bytes as u64, code]),
        after older::data_op(endpoint, target, kind, [(from, from_device), (to, to_device)], bytes, code);
    35 op(ROCPROFILER_OMPT_ID_target_submit_emi), fn target_submit_emi(
        endpoint: c_int, target: Word = own_target(target, false),
        operation: Word = own_operation(operation, endpoint), teams: c_uint)
        pair call(endpoint, [halves(clients::current_device() as c_int, teams as c_int)]),
        after older::submit(endpoint, target, teams);
    37 op(ROCPROFILER_OMPT_ID_error), fn error(severity: c_int, message: Address, length: usize, code: Code);
}
