//! Follows the calls that ask for collectives, sends and receives, and the groups that they form.

use crate::buffers::Buffers;
use crate::communicators::Identity;
use crate::functions::*;
use crate::launching::Launching;
use crate::lifetimes::{self, communicator_of};
use crate::operation::{Operation, are_kernels_traced, are_mixed};
use crate::{datatypes, graphs, nonblocking, record};
use rocprof_os::transparently;
use rocprof_record::{CommunicationArgs, CommunicationOp, CorrelationId};
use std::ptr::with_exposed_provenance;
use std::sync::atomic::Ordering::Relaxed;

/// Says how many elements a call moves.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Fixed(u64),
    /// The address of an array with the number that is sent to each rank.
    ByRank(Pointer),
}

/// The arguments that all the calls which enqueue have in common.
pub(crate) struct Request {
    operation: CommunicationOp,
    count: Count,
    datatype: u32,
    peer: i32,
    handle: Pointer,
    stream: Pointer,
}

pub(crate) trait Enqueue: Call {
    fn request(&self) -> Request;
}

macro_rules! requests {
    ($($($name:ident)|*: $operation:ident, $form:ident($count:ident), $peer:tt;)*) => {$($(
        impl Enqueue for $name {
            #[inline(always)]
            fn request(&self) -> Request {
                Request {
                    operation: CommunicationOp::$operation,
                    count: Count::$form(self.$count),
                    datatype: self.datatype,
                    peer: requests!(@peer self $peer),
                    handle: self.comm,
                    stream: self.stream,
                }
            }
        }
    )*)*};
    (@peer $call:ident _) => { -1 };
    (@peer $call:ident $field:ident) => { $call.$field };
}

requests! {
    ncclAllGather: AllGather, Fixed(sendcount), _;
    ncclAllReduce | ncclAllReduceWithBias: AllReduce, Fixed(count), _;
    ncclAllToAll | ncclAlltoAll: AllToAll, Fixed(count), _;
    ncclAllToAllv | ncclAlltoAllv: AllToAll, ByRank(sendcounts), _;
    ncclBroadcast: Broadcast, Fixed(count), root;
    ncclGather: Gather, Fixed(sendcount), root;
    ncclReduce: Reduce, Fixed(count), root;
    ncclReduceScatter: ReduceScatter, Fixed(recvcount), _;
    ncclScatter: Scatter, Fixed(recvcount), root;
    ncclSend: Send, Fixed(count), peer;
    ncclRecv: Receive, Fixed(count), peer;
}

impl Enqueue for Bcast {
    #[inline(always)]
    fn request(&self) -> Request {
        self.0.request()
    }
}

impl Request {
    /// # Safety
    /// An array of counts is null, or has one for each rank.
    #[inline(always)]
    unsafe fn into_operation(self) -> Operation {
        let communicator = communicator_of(self.handle);
        let (identity, (element_bytes, datatype)) =
            (communicator.identity(), datatypes::of(self.datatype));
        let count = match self.count {
            Count::Fixed(count) => count,
            Count::ByRank(0) => 0,
            Count::ByRank(address) => (0..identity.size as usize)
                // SAFETY: the caller's promise.
                .map(|rank| unsafe { with_exposed_provenance::<u64>(address).add(rank).read() })
                .fold(0, u64::saturating_add),
        };
        let args = CommunicationArgs {
            bytes: count.saturating_mul(element_bytes),
            sizes_vary: matches!(self.count, Count::ByRank(_)),
            peer: self.peer,
            datatype,
            ..identity.args(self.operation)
        };
        let (handle, call) = (self.handle, CorrelationId::NONE);
        let capture = rocprof_source_hip::capture_of(self.stream as u64);
        let mut operation =
            Operation { args, handle, communicator, call, capture, is_waiting: true };
        if capture == 0 {
            operation.number();
        }
        operation
    }
}

/// Follows a call that asks for an operation.
///
/// # Safety
/// It is the program's own call. The same holds for the other functions that follow a call.
#[inline(always)]
pub(crate) unsafe fn operation(call: impl Enqueue) -> Returned {
    // SAFETY: RCCL reads as many counts.
    let mut operation = [unsafe { call.request().into_operation() }];
    let args = operation[0].args;
    let make = |id| {
        operation[0].call = id;
        let group = Buffers::of_open_group();
        // SAFETY: the caller's promise.
        let make = || unsafe { call.make() };
        // Some algorithms launch their kernel at once, even in a group.
        let result = launch(&mut operation, group.is_none(), make);
        match group {
            _ if !operation[0].is_waiting => {}
            Some(buffers) if !result.is_error() && !operation[0].is_trivial() => {
                add_to_group(buffers, operation[0])
            }
            _ => finish(&mut operation, result),
        }
        result
    };
    let revise =
        |result: Returned| result.is_error().then_some(CommunicationArgs { sequence: 0, ..args });
    record::communicating(&call, args, make, revise)
}

#[inline(always)]
fn add_to_group(buffers: &Buffers, operation: Operation) {
    let mut group = buffers.group.take();
    if group.len() == group.capacity() {
        transparently(|| group.reserve(1));
    }
    group.push(operation);
    buffers.group.set(group);
}

/// Makes a call that may launch the operations' kernels. `is_last` says that no later call will.
#[inline(always)]
fn launch(operations: &mut [Operation], is_last: bool, make: impl Fn() -> Returned) -> Returned {
    let is_nonblocking = |it: &Operation| it.communicator.is_nonblocking.load(Relaxed);
    if is_last && operations.iter().any(|it| is_nonblocking(it) && !it.is_trivial()) {
        return launch_nonblocking(operations, &make);
    }
    let is_mixed = operations.len() > 1 && are_mixed(operations);
    Launching { operations, is_mixed, graph_kernels: None }.during(make)
}

#[cold]
#[inline(never)]
fn launch_nonblocking(operations: &mut [Operation], make: &dyn Fn() -> Returned) -> Returned {
    let take_back = |operations: &[Operation], finish: fn(&mut Operation)| {
        nonblocking::take_back(|handle| operations.iter().any(|it| it.handle == handle), finish)
    };
    take_back(operations, graphs::finish_alone);
    if !are_kernels_traced() && operations.iter().all(|operation| operation.capture == 0) {
        return make();
    }
    nonblocking::hand_over(operations);
    let result = make();
    if result.is_error() {
        take_back(operations, Operation::withdraw);
    }
    result
}

/// Deals with the operations for which a call has ended without showing us a kernel.
#[inline(never)]
fn finish(operations: &mut [Operation], result: Returned) {
    for operation in operations.iter_mut().filter(|operation| operation.is_waiting) {
        // A variable or a file of RCCL's can make a communicator nonblocking too.
        if result == Returned::IN_PROGRESS && operation.args.communicator != 0 {
            operation.communicator.is_nonblocking.store(true, Relaxed);
        }
        if result.is_error() { operation.withdraw() } else { graphs::finish_alone(operation) }
    }
}

#[inline(always)]
pub(crate) unsafe fn group_start(call: ncclGroupStart) -> Returned {
    // SAFETY: the caller's promise.
    let result = record::plain(&call, || unsafe { call.make() });
    if let Some(buffers) = Buffers::get().filter(|_| !result.is_error()) {
        buffers.depth.set(buffers.depth.get().saturating_add(1));
    }
    result
}

/// Leaves the innermost group, and returns the thread's buffers if that was also the outermost.
#[inline(always)]
fn leave_group() -> Option<&'static Buffers> {
    let buffers = Buffers::of_open_group()?;
    (buffers.depth.replace(buffers.depth.get() - 1) == 1).then_some(buffers)
}

/// Returns the operation for which a rank that hangs in the end of a group is waiting, if that is
/// certain. RCCL waits there for the peers to which it has no connection yet.
fn awaited(operations: &[Operation]) -> Option<CommunicationArgs> {
    let first = operations.first()?;
    let is_alike = |other: &Operation| {
        other.handle == first.handle
            && (other.args.operation.is_collective() && first.args.operation.is_collective()
                || other.args.peer == first.args.peer
                    && other.args.operation == first.args.operation)
    };
    operations.iter().all(is_alike).then_some(first.args)
}

#[inline(always)]
pub(crate) unsafe fn group_end(call: ncclGroupEnd) -> Returned {
    let buffers = leave_group();
    let mut operations = buffers.map(|buffers| buffers.group.take()).unwrap_or_default();
    let has_creation = buffers.is_some_and(|buffers| buffers.has_creation.take());
    let nothing = Identity::default().args(CommunicationOp::None);
    let shown = awaited(&operations).filter(|_| !has_creation);
    let make = |_| {
        // SAFETY: the caller's promise.
        let result = launch(&mut operations, true, || unsafe { call.make() });
        finish(&mut operations, result);
        result
    };
    // The operations' own calls have their arguments, which must not be counted twice.
    let revise = |_| shown.map(|_| nothing);
    let result = record::communicating(&call, shown.unwrap_or(nothing), make, revise);
    if let Some(buffers) = buffers {
        operations.clear();
        buffers.group.set(operations);
        lifetimes::look_for_handles();
    }
    result
}

/// Follows the call that ends a group, and only estimates the time that its operations would take.
pub(crate) unsafe fn simulate_end(call: ncclGroupSimulateEnd) -> Returned {
    if let Some(buffers) = leave_group() {
        buffers.has_creation.set(false);
        transparently(|| buffers.group.take().iter_mut().for_each(Operation::withdraw));
    }
    // SAFETY: the caller's promise.
    record::plain(&call, || unsafe { call.make() })
}
