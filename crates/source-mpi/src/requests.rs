//! Remembers what each unfinished request is for, so that the call which waits for it can say.
//!
//! A message that a matching probe has found is kept here too, until it is received.

use crate::abi::abi;
use crate::args::{Args, COMMUNICATOR, PEER, RANK, WORDS, is_collective};
use crate::handles::{Handles, count};
use rocprof_record::CommunicationOp;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The number of entries for requests that share a handle, which are told apart by their variables.
const SHARED_ENTRIES: u64 = 4096;

static REQUESTS: Handles<Request, 8192> = Handles::new();
static STARTED: AtomicU64 = AtomicU64::new(0);

/// Holds the state of the request that now has a certain handle.
#[derive(Default)]
pub(crate) struct Request {
    /// Its number among all that the process has started, or zero if it is not active.
    serial: AtomicU64,
    /// The arguments of a call that waits for it.
    args: [AtomicU64; WORDS],
    /// The address of the program's variable if the handle is shared, and else zero.
    variable: AtomicU64,
    /// The handle of the communicator of a persistent request, and else zero.
    communicator: AtomicU64,
}

/// Returns the key of a request's entry, and the value of its `variable`.
#[inline(always)]
fn key_of(handle: u64, variable: u64) -> (u64, u64) {
    if abi().shared_requests.contains(&handle) {
        (!(variable / 4 % SHARED_ENTRIES), variable)
    } else {
        (handle, 0)
    }
}

/// Returns how many requests have been started. As soon as a call completes a request, another
/// thread may get its handle, so the call ignores those that are started later than this.
#[inline(always)]
pub(crate) fn started_so_far() -> u64 {
    STARTED.load(Relaxed)
}

impl Request {
    /// Learns of the request that MPI has just put in a variable. It is not yet active.
    /// `communicator` is as the field says.
    ///
    /// # Safety
    /// `variable` is the address of a handle.
    #[inline(always)]
    pub(crate) unsafe fn add(variable: u64, communicator: u64) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        let (key, variable) = key_of(unsafe { abi().handle_at(variable) }, variable);
        let request = REQUESTS.entry(key)?;
        request.variable.store(variable, Relaxed);
        request.communicator.store(communicator, Relaxed);
        Some(request)
    }

    /// Returns the request with a handle that the program has passed in `variable`.
    #[inline(always)]
    pub(crate) fn find(handle: u64, variable: u64) -> Option<&'static Self> {
        let (key, variable) = key_of(handle, variable);
        REQUESTS.get(key).filter(|request| request.variable.load(Relaxed) == variable)
    }

    /// Returns the request whose handle is in a variable.
    ///
    /// # Safety
    /// `variable` is null or the address of a handle.
    #[inline(always)]
    pub(crate) unsafe fn at(variable: u64) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        Self::find(unsafe { abi().handle_at(variable) }, variable)
    }

    #[inline(always)]
    pub(crate) fn args(&self) -> Args {
        Args(std::array::from_fn(|word| self.args[word].load(Relaxed)))
    }

    #[inline(always)]
    pub(crate) fn set_args(&self, args: Args) {
        let Args(words) = args.completing();
        (0..WORDS).for_each(|word| self.args[word].store(words[word], Relaxed));
    }

    #[inline(always)]
    pub(crate) fn start(&self, args: Args) {
        self.set_args(args);
        self.serial.store(count(&STARTED), Relaxed);
    }

    /// Returns whether it is active, and among the first `started` requests.
    #[inline(always)]
    pub(crate) fn is_active_among(&self, started: u64) -> bool {
        self.serial.load(Relaxed).wrapping_sub(1) < started
    }

    #[inline(always)]
    pub(crate) fn finish(&self) {
        self.serial.store(0, Relaxed);
    }

    /// Finishes it, and returns its arguments if it was active.
    #[inline(always)]
    pub(crate) fn take(&self) -> Option<Args> {
        let args = self.is_active_among(u64::MAX).then(|| self.args());
        self.finish();
        args
    }

    /// Returns the handle of its communicator, if it is persistent.
    pub(crate) fn persistent_on(&self) -> Option<u64> {
        Some(self.communicator.load(Relaxed)).filter(|&handle| handle != 0)
    }

    /// Moves a persistent request to the handle that is now in its variable. Open MPI's start gives
    /// it a new one if the library still has work to do for its previous use.
    ///
    /// # Safety
    /// `variable` is the address of a handle.
    pub(crate) unsafe fn follow_to(&self, variable: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(comm) = self.persistent_on()
                && Self::at(variable).is_none_or(|current| !std::ptr::eq(current, self))
            {
                Self::add(variable, comm).inspect(|moved| moved.start(self.args()));
                self.forget();
            }
        }
    }

    pub(crate) fn forget(&self) {
        self.finish();
        self.communicator.store(0, Relaxed);
    }
}

/// Chooses the one request that the record of a call on several describes. That is the first of
/// those that are likeliest to wait for another rank: a collective, or else a receive.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    args: Args,
    /// The place of its status among those that the call returns.
    pub(crate) status_index: u64,
    /// How likely it is to wait, from 1, or zero if no request is known.
    priority: u8,
    has_other_peers: bool,
}

impl Choice {
    /// The priority of a request that has no peer, or that finished as soon as it began.
    const FINISHED: u8 = 1;

    #[inline(always)]
    pub(crate) fn new() -> Self {
        let args = Args::none().completing();
        Self { args, status_index: 0, priority: 0, has_other_peers: false }
    }

    #[inline(always)]
    pub(crate) fn args(&self) -> Args {
        self.args
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.priority == 0
    }

    #[inline(always)]
    pub(crate) fn consider(&mut self, request: &Request, status_index: u64) {
        let args = request.args();
        let priority = if request.variable.load(Relaxed) != 0 || args.is(CommunicationOp::None) {
            Self::FINISHED
        } else if args.is(CommunicationOp::Receive) || args.is(CommunicationOp::SendReceive) {
            3
        } else if is_collective(args.0[RANK]) {
            4
        } else {
            2
        };
        let peer = |args: &Args| (args.0[COMMUNICATOR], args.0[PEER] as u32);
        self.has_other_peers |=
            priority.min(self.priority) > Self::FINISHED && peer(&args) != peer(&self.args);
        if priority > self.priority {
            (self.args, self.status_index, self.priority) = (args, status_index, priority);
        }
    }

    /// Returns the word that [`MpiLayout::Requests`](rocprof_record::MpiLayout::Requests) adds.
    pub(crate) fn summary(&self, requests: u32) -> u64 {
        u64::from(requests) | u64::from(self.has_other_peers) << 32
    }
}
