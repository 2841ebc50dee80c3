//! Traces the calls that start and end MPI, and those that make and free its handles.
//!
//! A handle is forgotten before it is freed, since another thread may get it at once. That happens
//! inside other calls too, where an attribute's callback may free one.

use crate::abi::{abi, read};
use crate::args::{Args, SEQUENCE, fields};
use crate::call::Call;
use crate::collectives::{begin_other, record_collective, start_collective};
use crate::communicators::{self, Communicator, Identity, Object, id_from};
use crate::outermost::if_outermost;
use crate::requests::Request;
use crate::transfers::record_blocking;
use crate::{datatypes, handles, queries};
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::{CommunicationOp, TextId};
use rustc_hash::FxHashMap;
use std::sync::Mutex;

/// Traces a call that moves no data.
#[inline(never)]
pub(crate) fn local(call: Call) -> i32 {
    if_outermost(call, || record_blocking(call, Args::none()))
}

#[inline(never)]
pub(crate) fn initialize(call: Call) -> i32 {
    let result = local(call);
    // `MPI_Init` may call `MPI_Init_thread`, which has then done this.
    if result == 0 && Communicator::of(abi().comm_world).identity().id == 0 {
        transparently(|| {
            handles::set_calls_serial(!queries::may_calls_overlap());
            // SAFETY: MPI has just been initialized.
            unsafe { communicators::add_predefined() };
        });
    }
    result
}

/// Traces `MPI_Finalize`. It waits for the other ranks, but has no place in a sequence.
pub(crate) fn finalize(call: Call) -> i32 {
    let world = Communicator::of(abi().comm_world);
    if_outermost(call, || {
        record_collective(call, world.args(fields(CommunicationOp::OtherCollective)))
    })
}

/// Traces a call that leaves a datatype that is fit for communication in its last argument.
#[inline(never)]
pub(crate) fn commit_datatype(call: Call) -> i32 {
    let result = local(call);
    if result == 0 {
        // SAFETY: the call has just accepted or given out that handle.
        unsafe { datatypes::committed(abi().handle_at(call.last().get())) };
    }
    result
}

pub(crate) fn free_datatype(call: Call, variable: u64) -> i32 {
    // SAFETY: the argument is the program's variable for a datatype.
    datatypes::forget(unsafe { abi().handle_at(variable) });
    local(call)
}

pub(crate) fn free_request(call: Call, variable: u64) -> i32 {
    // SAFETY: the argument is the program's variable for a request.
    unsafe { Request::at(variable) }.inspect(|request| request.forget());
    local(call)
}

/// # Safety
/// `variable` is null or the address of such an object's handle.
unsafe fn handle_at(object: Object, variable: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { if object == Object::File { read(variable) } else { abi().handle_at(variable) } }
}

/// Traces a call that makes an object with all the ranks of a communicator, and that leaves its
/// handle in `variable`.
#[inline(never)]
pub(crate) fn duplicate(call: Call, object: Object, comm: u64, variable: u64) -> i32 {
    if_outermost(call, || {
        let parent = Communicator::of(comm);
        let (identity, args) = (parent.identity(), begin_other(parent));
        // Only `MPI_Comm_idup` has a further argument, its request.
        let trace =
            if variable == call.last().get() { record_collective } else { start_collective };
        let result = trace(call, args);
        if result == 0 && identity.id != 0 {
            transparently(|| {
                // SAFETY: the call has put the handle there.
                let handle = unsafe { handle_at(object, variable) };
                let own = identity.duplicate(args.0[SEQUENCE]);
                communicators::add(object, handle, own, TextId::NONE);
            });
        }
        result
    })
}

/// Learns of the communicator in the last argument of a call that has succeeded, if the caller is a
/// member. `name` is given its handle and its size, and returns its ID.
fn add_part(call: Call, name: impl FnOnce(u64, u32) -> Option<u64>) {
    // SAFETY: the call has just put that handle there.
    transparently(|| unsafe {
        let handle =
            Some(abi().handle_at(call.last().get())).filter(|&it| it != abi().comm_null)?;
        let (rank, size) = queries::rank_and_size(handle)?;
        let neighbors = queries::neighbors(handle, rank).unwrap_or(0);
        let identity = Identity { id: name(handle, size)?, rank, size, neighbors };
        communicators::add(Object::Communicator, handle, identity, TextId::NONE);
        Some(())
    });
}

/// Traces a call with which all ranks of a communicator make disjoint parts of it.
#[inline(never)]
pub(crate) fn split(call: Call, comm: u64) -> i32 {
    if_outermost(call, || {
        let parent = Communicator::of(comm);
        let args = begin_other(parent);
        let (id, sequence) = (parent.identity().id, args.0[SEQUENCE]);
        let result = record_collective(call, args);
        if result == 0 && id != 0 {
            add_part(call, |handle, _| {
                // SAFETY: the call has just succeeded with both handles.
                let first = unsafe { queries::members(handle, 1, abi().handle(comm)) }?[0];
                Some(id_from(&[id, sequence, first.into()]))
            });
        }
        result
    })
}

/// Traces `MPI_Comm_create_group`. Only the members call it, so they count how often they have.
pub(crate) fn create_from_members(call: Call, comm: u64, tag: u64) -> i32 {
    static CREATED: PerProcess<Mutex<FxHashMap<u64, u64>>> = PerProcess::new();
    if_outermost(call, || {
        let id = Communicator::of(comm).identity().id;
        let result = record_collective(call, Args(fields(CommunicationOp::OtherCollective).pack()));
        if result == 0 && id != 0 {
            add_part(call, |handle, size| {
                // SAFETY: the call has just succeeded with both handles.
                let members = unsafe { queries::members(handle, size, abi().handle(comm)) }?;
                let numbers = [tag as u32].into_iter().chain(members).map(u64::from);
                let group = id_from(&Vec::from_iter(numbers.chain([id])));
                let mut created = lock(CREATED.get());
                let earlier = created.entry(group).or_default();
                Some(id_from(&[group, std::mem::replace(earlier, *earlier + 1)]))
            });
        }
        result
    })
}

/// Traces a call that frees the object whose handle is in `variable`.
#[inline(never)]
pub(crate) fn free(call: Call, object: Object, variable: u64) -> i32 {
    // SAFETY: the argument is the program's variable for such an object.
    let communicator = Communicator::with_handle(unsafe { handle_at(object, variable) });
    // Freeing a communicator waits for no other rank.
    let (args, trace): (_, fn(Call, Args) -> i32) = match object {
        Object::Communicator => (communicator.args(fields(CommunicationOp::None)), record_blocking),
        Object::Window | Object::File => (begin_other(communicator), record_collective),
    };
    let identity = communicator.identity();
    communicator.set_identity(Identity::default());
    let result = if_outermost(call, || trace(call, args));
    if result != 0 {
        communicator.set_identity(identity);
    }
    result
}
