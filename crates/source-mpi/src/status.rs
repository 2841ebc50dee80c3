//! Reads from a status whom a message came from, with which tag, and how long it was.

use crate::abi::{Family, abi, read};
use crate::args::{Args, BYTES, PEER};
use crate::call::Call;
use crate::queries;
use rocprof_record::{CommunicationArgs, CommunicationOp};
use std::mem::MaybeUninit;

/// Has room for the status of any ABI.
pub(crate) struct SpareStatus(MaybeUninit<[u64; 4]>);

impl SpareStatus {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// Returns the status that is the call's last argument. If the program ignores it, the call
    /// gets this one, which must then outlive the call.
    #[inline(always)]
    pub(crate) fn lend_to(&mut self, call: Call) -> u64 {
        if call.last().get() == abi().status_ignore {
            call.last().set(self.0.as_mut_ptr().expose_provenance() as u64);
        }
        call.last().get()
    }
}

/// Returns the address of one of the statuses in a list, unless the program ignores them.
///
/// We give such a call no list of ours, since that would change the error that it returns.
#[inline(always)]
pub(crate) fn nth(statuses: u64, index: u64) -> Option<u64> {
    (statuses != abi().status_ignore).then(|| statuses + index * abi().status_bytes)
}

/// Returns whether the status of this work says anything.
#[inline(always)]
pub(crate) fn is_filled_for(args: &Args) -> bool {
    use CommunicationOp::{Probe, Receive, SendReceive};
    args.is(Receive) || args.is(SendReceive) || args.is(Probe)
}

/// Describes the message that a receive or a probe has matched.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) peer: i32,
    tag: i32,
    pub(crate) bytes: u64,
}

impl Message {
    /// Reads a status. Returns `None` if the receive was cancelled, or had no peer.
    ///
    /// # Safety
    /// A receive or a probe has just succeeded with this status.
    #[inline(always)]
    pub(crate) unsafe fn of(status: u64) -> Option<Self> {
        // SAFETY: the caller's promise, and these are the layouts of `MPI_Status`.
        let (peer, tag, bytes) = unsafe {
            let int = |index: u64| read::<i32>(status + 4 * index);
            match abi().family {
                Family::OpenMpi => (int(0), int(1), (int(3) == 0).then(|| read(status + 16))),
                Family::Mpich => {
                    // The count's high half shares its word with the flag for a cancelled request.
                    let (low, high) = (u64::from(int(0) as u32), u64::from(int(1) as u32));
                    (int(2), int(3), (high & 1 == 0).then_some(low | high << 31))
                }
                Family::Standard => (int(0), int(1), queries::received_bytes(status)),
            }
        };
        bytes.filter(|_| peer >= 0).map(|bytes| Self { peer, tag, bytes })
    }

    /// Returns the record's word with the peer and the tag.
    #[inline(always)]
    pub(crate) fn peer_and_tag(self) -> u64 {
        let Self { peer, tag, .. } = self;
        CommunicationArgs { peer, tag, ..CommunicationArgs::default() }.pack()[PEER]
    }
}

/// Returns the arguments of finished work, with those of the message if it has received one.
///
/// # Safety
/// The call that finished the work has just succeeded with this status.
#[inline(always)]
pub(crate) unsafe fn apply(status: Option<u64>, args: Args) -> Args {
    // SAFETY: the caller's promise.
    let message = status.filter(|_| is_filled_for(&args)).and_then(|it| unsafe { Message::of(it) });
    message.map_or(args, |it| args.with(PEER, it.peer_and_tag()).with(BYTES, it.bytes))
}
