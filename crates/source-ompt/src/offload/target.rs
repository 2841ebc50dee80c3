//! Target regions, and the data operations and kernel launches that they are made of.
//!
//! Each is a scope, and so the ancestor of the HSA calls and the GPU work under it.

use super::device::{HOST, device_or_host, field, is_in_program};
use crate::abi::{Code, Data, data_op, endpoint, target};
use crate::scope::is_any_traced;
use crate::shared_map::SharedMap;
use crate::{scope, task};
use rocprof_core::StackKind::{Calls, Scopes};
use rocprof_core::{Event, Slot, Thread, clock, interest, is_tracing};
use rocprof_record::{ContextSet, Op};
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_uint};

/// The operations that need the target region. A data operation and a launch take their code
/// address from it, and a launch its device.
pub(crate) const NEED_REGION: &[Op] =
    &[Op::OMP_TARGET, Op::OMP_TARGET_DATA_OP, Op::OMP_TARGET_SUBMIT];

/// The argument that is set at the end, since an allocation has no address on the device before.
const DESTINATION_ARG: usize = 4;

/// The bytes of each allocation and association, which the runtime leaves out when it undoes one.
static SIZES: SharedMap<1> = SharedMap::new();

/// Opens a scope. If clients have a record of their own for this callback, the two share an ID,
/// since GPU work takes the clients' and must be found from both.
fn open<const N: usize>(
    thread: &mut Thread,
    event: Event<N>,
    callback: rocprofiler_ompt_operation_t,
) {
    let has_client_record = thread.stack(Calls).top().header().op() == Op::ompt_callback(callback);
    let correlation = if has_client_record && !event.contexts.is_empty() {
        thread.correlation_of_call()
    } else {
        thread.correlation()
    };
    scope::opened(thread.begin_as(Scopes, event, correlation, clock::now()));
}

fn close<const N: usize>(op: Op, complete: impl FnOnce(&Slot)) {
    if !scope::is_inside() {
        return;
    }
    Thread::with_own(|thread| {
        let now = clock::now();
        let (depth, own) = scope::innermost(thread, |open| open == op)?;
        complete(own);
        if !scope::top_is(thread, op) {
            scope::close_above(thread, depth + 1, now);
        }
        scope::close::<N>(thread, now);
        Some(())
    });
}

/// Runs `begin` if a scope of `op` must go on the stack.
fn when_needed(op: Op, begin: impl FnOnce(&mut Thread, ContextSet)) {
    if scope::is_needed(interest(op)) {
        Thread::with(interest(op), begin);
    }
}

fn enclosing_region(thread: &Thread) -> Option<&'static Slot> {
    scope::innermost(thread, |op| op == Op::OMP_TARGET).map(|(_, region)| region)
}

/// Returns the address in the program for an event. The runtime reports its own code for what a
/// `nowait` region leaves to be done later.
fn code_address(thread: &Thread, code: Code) -> Code {
    if is_in_program(code) {
        return code;
    }
    let around = enclosing_region(thread).or_else(|| task::running_target_task(thread));
    around.map(|scope| scope.arg(0)).filter(|&code| is_in_program(code)).unwrap_or(0)
}

pub(crate) extern "C" fn region(
    kind: c_int,
    endpoint: c_int,
    device: c_int,
    _task: *const Data,
    _target_task: *const Data,
    _target: *const Data,
    code: Code,
) {
    // Tracing may be resumed before the region launches its kernel.
    if endpoint & endpoint::BEGIN != 0 && (is_tracing() || is_any_traced(NEED_REGION)) {
        Thread::with(interest(Op::OMP_TARGET), |thread, contexts| {
            // LLVM gives a `nowait` region the kind of a plain one.
            let (kind, task) = match task::running_target_task(thread) {
                Some(task) => (kind as u8 | target::NOWAIT, task.arg(1)),
                None => (kind as u8, 0),
            };
            let [range_id, range] = thread.range_of_work().to_words();
            let args = [code_address(thread, code), field(device), task, range_id, range];
            let event = Event::new(Op::OMP_TARGET, contexts, args).variant(kind);
            open(thread, event, ROCPROFILER_OMPT_ID_target_emi);
        });
    }
    if endpoint & endpoint::END != 0 {
        close::<5>(Op::OMP_TARGET, |_| ());
    }
}

pub(crate) extern "C" fn submit(
    endpoint: c_int,
    _target: *const Data,
    _operation: *const Data,
    teams: c_uint,
) {
    if endpoint & endpoint::BEGIN != 0 {
        when_needed(Op::OMP_TARGET_SUBMIT, |thread, contexts| {
            let [code, device] = enclosing_region(thread)
                .map_or([0, field(HOST)], |region| [region.arg(0), region.arg(1)]);
            let args = [code, device | u64::from(teams) << 32];
            let event = Event::new(Op::OMP_TARGET_SUBMIT, contexts, args);
            open(thread, event, ROCPROFILER_OMPT_ID_target_submit_emi);
        });
    }
    if endpoint & endpoint::END != 0 {
        close::<2>(Op::OMP_TARGET_SUBMIT, |_| ());
    }
}

/// Returns the key in [`SIZES`]. An allocation is known by its address on the device, and an
/// association by that on the host.
fn size_key(device: c_int, address: u64) -> Option<u64> {
    (address != 0).then(|| address ^ u64::from(device as u8) << 56).filter(|&key| key != 0)
}

pub(crate) extern "C" fn data_operation(
    endpoint: c_int,
    _target_task: *const Data,
    _target: *const Data,
    _operation: *const Data,
    kind: c_int,
    source: u64,
    source_device: c_int,
    destination: u64,
    destination_device: c_int,
    bytes: u64,
    code: Code,
) {
    let action = kind as u8 & !data_op::ASYNC;
    let (device, [from, to]) = match action {
        data_op::DELETE => (source_device, [source_device, HOST]),
        // Also a transfer between two devices.
        data_op::FROM_DEVICE => {
            (source_device, [source_device, device_or_host(destination_device)])
        }
        _ => (destination_device, [HOST, destination_device]),
    };
    // Sizes are kept while tracing is paused too, and go before the address can be used again.
    if endpoint & endpoint::BEGIN != 0 {
        let is_undoing = matches!(action, data_op::DELETE | data_op::DISASSOCIATE);
        let undone = size_key(device, source).filter(|_| is_undoing);
        let [bytes] = undone.and_then(|key| SIZES.remove(key)).unwrap_or([bytes]);
        when_needed(Op::OMP_TARGET_DATA_OP, |thread, contexts| {
            let ends = field(from) | field(to) << 32;
            let args =
                [code_address(thread, code), field(device), bytes, source, destination, ends];
            let event = Event::new(Op::OMP_TARGET_DATA_OP, contexts, args).variant(kind as u8);
            open(thread, event, ROCPROFILER_OMPT_ID_target_data_op_emi);
        });
    }
    if endpoint & endpoint::END != 0 {
        let made = match action {
            data_op::ALLOC => size_key(device, destination),
            data_op::ASSOCIATE => size_key(device, source),
            _ => None,
        };
        if let Some(key) = made {
            SIZES.insert(key, [bytes]);
        }
        close::<6>(Op::OMP_TARGET_DATA_OP, |own| own.set_arg(DESTINATION_ARG, destination));
    }
}
