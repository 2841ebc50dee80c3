//! Declares the parameters of RCCL's functions, and passes a call on to RCCL.

use rocprof_record::RcclFunction;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

/// The address of each function in RCCL, or zero if it lacks that function.
pub(crate) static ORIGINALS: [AtomicUsize; RcclFunction::ALL.len()] =
    [const { AtomicUsize::new(0) }; _];
/// The address of `ncclBcast`, which is recorded as the `ncclBroadcast` that it stands for.
pub(crate) static ORIGINAL_BCAST: AtomicUsize = AtomicUsize::new(0);

/// A pointer or a handle of the program's.
pub(crate) type Pointer = usize;

/// The `ncclUniqueId` that the ranks of a new communicator share. It is passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct UniqueId(pub(crate) [u8; 128]);

/// What a call has returned: an `ncclResult_t`, or the address of a string.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Returned(pub(crate) u64);

impl Returned {
    pub(crate) const SUCCESS: Self = Self(0);
    /// The result with which a nonblocking communicator leaves the work to a thread of RCCL's.
    pub(crate) const IN_PROGRESS: Self = Self(7);

    #[inline(always)]
    pub(crate) fn is_error(self) -> bool {
        self != Self::SUCCESS && self != Self::IN_PROGRESS
    }
}

/// The parameters of a call, laid out as in the plugin ABI's union.
pub(crate) trait Call: Copy {
    const FUNCTION: RcclFunction;

    /// Passes the call on to RCCL.
    ///
    /// # Safety
    /// RCCL has the function, and is prepared for these arguments.
    unsafe fn make(&self) -> Returned;
}

/// Calls `$expand!` with a row for each function: the function that follows its calls, and its
/// signature.
macro_rules! signatures {
    ($expand:ident) => {
        $expand! {
            operation ncclAllGather(sendbuff: Pointer, recvbuff: Pointer, sendcount: u64, datatype: u32, comm: Pointer, stream: Pointer);
            operation ncclAllReduce(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, op: u32, comm: Pointer, stream: Pointer);
            operation ncclAllToAll(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, comm: Pointer, stream: Pointer);
            operation ncclAllToAllv(sendbuff: Pointer, sendcounts: Pointer, sdispls: Pointer, recvbuff: Pointer, recvcounts: Pointer, rdispls: Pointer, datatype: u32, comm: Pointer, stream: Pointer);
            operation ncclBroadcast(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, root: i32, comm: Pointer, stream: Pointer);
            operation ncclGather(sendbuff: Pointer, recvbuff: Pointer, sendcount: u64, datatype: u32, root: i32, comm: Pointer, stream: Pointer);
            operation ncclReduce(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, op: u32, root: i32, comm: Pointer, stream: Pointer);
            operation ncclReduceScatter(sendbuff: Pointer, recvbuff: Pointer, recvcount: u64, datatype: u32, op: u32, comm: Pointer, stream: Pointer);
            operation ncclScatter(sendbuff: Pointer, recvbuff: Pointer, recvcount: u64, datatype: u32, root: i32, comm: Pointer, stream: Pointer);
            operation ncclSend(sendbuff: Pointer, count: u64, datatype: u32, peer: i32, comm: Pointer, stream: Pointer);
            operation ncclRecv(recvbuff: Pointer, count: u64, datatype: u32, peer: i32, comm: Pointer, stream: Pointer);
            plain ncclRedOpCreatePreMulSum(op: Pointer, scalar: Pointer, datatype: u32, residence: u32, comm: Pointer);
            plain ncclRedOpDestroy(op: u32, comm: Pointer);
            group_start ncclGroupStart();
            group_end ncclGroupEnd();
            plain ncclGetVersion(version: Pointer);
            plain ncclGetUniqueId(out: Pointer);
            join ncclCommInitRank(newcomm: Pointer, nranks: i32, commId: UniqueId, myrank: i32);
            init_all ncclCommInitAll(comms: Pointer, ndev: i32, devlist: Pointer);
            join ncclCommInitRankConfig(comm: Pointer, nranks: i32, commId: UniqueId, myrank: i32, config: Pointer);
            plain ncclCommFinalize(comm: Pointer);
            destroy ncclCommDestroy(comm: Pointer);
            destroy ncclCommAbort(comm: Pointer);
            split ncclCommSplit(comm: Pointer, color: i32, key: i32, newcomm: Pointer, config: Pointer);
            plain ncclGetErrorString(code: u32);
            plain ncclGetLastError(comm: Pointer);
            poll ncclCommGetAsyncError(comm: Pointer, asyncError: Pointer);
            plain ncclCommCount(comm: Pointer, count: Pointer);
            plain ncclCommCuDevice(comm: Pointer, devid: Pointer);
            plain ncclCommUserRank(comm: Pointer, rank: Pointer);
            plain ncclMemAlloc(ptr: Pointer, size: u64);
            plain ncclMemFree(ptr: Pointer);
            plain mscclLoadAlgo(mscclAlgoFilePath: Pointer, mscclAlgoHandle: Pointer, rank: i32);
            plain mscclRunAlgo(sendBuff: Pointer, sendCounts: Pointer, sDisPls: Pointer, recvBuff: Pointer, recvCounts: Pointer, rDisPls: Pointer, count: u64, dataType: u32, root: i32, peer: i32, op: u32, mscclAlgoHandle: i32, comm: Pointer, stream: Pointer);
            plain mscclUnloadAlgo(mscclAlgoHandle: i32);
            plain ncclCommRegister(comm: Pointer, buff: Pointer, size: u64, handle: Pointer);
            plain ncclCommDeregister(comm: Pointer, handle: Pointer);
            operation ncclAllReduceWithBias(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, op: u32, comm: Pointer, stream: Pointer, acc: Pointer);
            shrink ncclCommShrink(comm: Pointer, excludeRanksList: Pointer, excludeRanksCount: i32, newcomm: Pointer, config: Pointer, shrinkFlags: i32);
            plain ncclCommWindowRegister(comm: Pointer, buff: Pointer, size: u64, win: Pointer, winFlags: i32);
            plain ncclCommWindowDeregister(comm: Pointer, win: Pointer);
            operation ncclAlltoAll(sendbuff: Pointer, recvbuff: Pointer, count: u64, datatype: u32, comm: Pointer, stream: Pointer);
            operation ncclAlltoAllv(sendbuff: Pointer, sendcounts: Pointer, sdispls: Pointer, recvbuff: Pointer, recvcounts: Pointer, rdispls: Pointer, datatype: u32, comm: Pointer, stream: Pointer);
            plain ncclCommRevoke(comm: Pointer, revokeFlags: i32);
            plain ncclCommSuspend(comm: Pointer, flags: i32);
            plain ncclCommResume(comm: Pointer);
            plain ncclCommMemStats(comm: Pointer, stat: u32, value: Pointer);
            plain ncclPutSignal(localbuff: Pointer, count: u64, datatype: u32, peer: i32, peerWin: Pointer, peerWinOffset: u64, sigIdx: i32, ctx: i32, flags: u32, comm: Pointer, stream: Pointer);
            plain ncclSignal(peer: i32, sigIdx: i32, ctx: i32, flags: u32, comm: Pointer, stream: Pointer);
            plain ncclWaitSignal(nDesc: i32, signalDescs: Pointer, comm: Pointer, stream: Pointer);
            plain ncclCommGetUniqueId(comm: Pointer, uniqueId: Pointer);
            plain ncclCommGrow(comm: Pointer, nRanks: i32, uniqueId: Pointer, rank: i32, newcomm: Pointer, config: Pointer);
            join ncclCommInitRankScalable(newcomm: Pointer, nranks: i32, myrank: i32, nId: i32, commIds: Pointer, config: Pointer);
            simulate_end ncclGroupSimulateEnd(simInfo: Pointer);
        }
    };
}

pub(crate) use signatures;

macro_rules! calls {
    ($($follow:ident $name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[allow(non_camel_case_types, non_snake_case)]
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $parameter: $type,)*
        }

        impl Call for $name {
            const FUNCTION: RcclFunction = RcclFunction::$name;

            #[inline(always)]
            unsafe fn make(&self) -> Returned {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> u64;
                let original = ORIGINALS[Self::FUNCTION as usize].load(Acquire);
                // SAFETY: the caller's promise, and this is the function's signature.
                let word = unsafe {
                    std::mem::transmute::<usize, Function>(original)($(self.$parameter),*)
                };
                // An error code leaves the register's high half undefined.
                Returned(if Self::FUNCTION.returns_text() { word } else { (word as u32).into() })
            }
        }
    )*};
}

signatures!(calls);

/// A call of `ncclBcast`, which is a broadcast with one buffer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Bcast(pub(crate) ncclBroadcast);

impl Call for Bcast {
    const FUNCTION: RcclFunction = RcclFunction::ncclBroadcast;

    #[inline(always)]
    unsafe fn make(&self) -> Returned {
        type Function =
            unsafe extern "C-unwind" fn(Pointer, u64, u32, i32, Pointer, Pointer) -> u32;
        let ncclBroadcast { recvbuff, count, datatype, root, comm, stream, .. } = self.0;
        // SAFETY: the caller's promise, and this is the function's signature.
        let result = unsafe {
            let original = std::mem::transmute::<usize, Function>(ORIGINAL_BCAST.load(Acquire));
            original(recvbuff, count, datatype, root, comm, stream)
        };
        Returned(result.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_sdk_sys::names::Name;

    #[test]
    fn the_parameters_lie_where_the_plugin_abi_has_them() {
        macro_rules! offsets {
            ($($follow:ident $name:ident($($parameter:ident: $type:ty),*);)*) => {
                [$(vec![$((stringify!($parameter), std::mem::offset_of!($name, $parameter))),*]),*]
            };
        }

        let ours: &[Vec<(&str, usize)>] = &signatures!(offsets);
        let mut compared = 0;
        for function in Name::all().filter(|name| name.enumeration == "rccl_api_id") {
            let theirs = Vec::from_iter(function.parameters().map(|it| (it.name, it.offset)));
            if !theirs.is_empty() {
                assert_eq!(ours[function.number as usize], theirs, "{}", function.name);
                compared += 1;
            }
        }
        assert!(compared >= 35, "{compared}");
    }
}
