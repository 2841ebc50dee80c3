//! A wrapper for each function, which passes a nested call on, and has any other followed.

use crate::enqueue::{group_end, group_start, operation, simulate_end};
use crate::functions::{self, Bcast, Call, Pointer, Returned, UniqueId, signatures};
use crate::launching::InCall;
use crate::lifetimes::{destroy, init_all, join, poll, shrink, split};
use crate::record;
use rocprof_os::address_of;
use rocprof_record::RcclFunction;

/// Follows a call that only needs its record.
#[inline(always)]
unsafe fn plain(call: impl Call) -> Returned {
    // SAFETY: it is the program's own call.
    record::plain(&call, || unsafe { call.make() })
}

/// # Safety
/// It is the program's own call, and `follow` passes it on.
#[inline(always)]
unsafe fn enter<C: Call>(call: C, follow: unsafe fn(C) -> Returned) -> Returned {
    if record::awaits_first_call() {
        record::first_call();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match InCall::enter() {
            Some(_in_call) => follow(call),
            None => call.make(),
        }
    }
}

macro_rules! wrappers {
    ($($follow:ident $name:ident($($parameter:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        mod wrapper {
            use super::*;
            $(
                pub(super) unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> Returned {
                    // SAFETY: the program's own call, passed on.
                    unsafe { enter(functions::$name { $($parameter),* }, $follow) }
                }
            )*
        }

        pub(crate) fn wrapper_of(function: RcclFunction) -> usize {
            match function {
                $(RcclFunction::$name => address_of!(wrapper::$name),)*
            }
            .expose_provenance()
        }
    };
}

signatures!(wrappers);

pub(crate) fn wrapper_of_bcast() -> usize {
    unsafe extern "C-unwind" fn bcast(
        buffer: Pointer,
        count: u64,
        datatype: u32,
        root: i32,
        comm: Pointer,
        stream: Pointer,
    ) -> Returned {
        let (sendbuff, recvbuff) = (buffer, buffer);
        let call =
            functions::ncclBroadcast { sendbuff, recvbuff, count, datatype, root, comm, stream };
        // SAFETY: the program's own call, passed on.
        unsafe { enter(Bcast(call), operation) }
    }

    address_of!(bcast).expose_provenance()
}
