//! The layout of the memory that a process shares with the command.
//!
//! Every field is an atomic number, and every text is checked when it is read. So no content can
//! harm either side.

use crate::request::{OpSet, Request};
use rocprof_record::Op;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// The name of the `memfd`.
pub(crate) const NAME: &std::ffi::CStr = c"rocprof-rs-control";
/// The first word of the memory. Its low half changes with the layout, and with the numbers of the
/// operations.
pub(crate) const LAYOUT: u64 =
    (u32::from_le_bytes(*b"RPCT") as u64) << 32 | 1 << 16 | Op::COUNT as u64;

/// Holds all that can be shared. Each part begins on a page of its own.
#[repr(C)]
pub struct Memory {
    /// The part that every traced process shares.
    pub mailbox: Mailbox,
    /// The contexts that want each operation now. Only a process on standby shares them.
    pub interest: [AtomicU32; Op::COUNT],
}

/// Holds a text of up to `N` bytes.
#[repr(C)]
pub(crate) struct Text<const N: usize>(AtomicU32, [AtomicU8; N]);

/// Holds the command's latest request, and the process's answer.
#[repr(C, align(4096))]
pub struct Mailbox {
    pub(crate) layout: AtomicU64,
    /// The futex on which the process's drain sleeps.
    pub wakeup: AtomicU32,
    has_drain: AtomicU32,
    state: AtomicU32,
    /// The number of the latest request. It is odd while that is being written.
    posted: AtomicU64,
    /// The number of the last request that the process has acted on.
    taken: AtomicU64,
    outcome: [AtomicU64; 3],
    /// For each operation, whether the capture leaves it out.
    left_out: [AtomicU8; Op::COUNT],
    pub(crate) identity: Text<2048>,
    pub(crate) directory: Text<4096>,
    request: Text<{ Mailbox::MAX_REQUEST_BYTES }>,
}

/// Says what a process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is not on standby, and records.
    Recording,
    /// It is not on standby, and is paused.
    Paused,
    /// It is on standby, with no capture.
    Idle,
    /// It is reading a request, or is beginning a capture.
    Starting,
    /// It has a capture open.
    Capturing,
    /// It is storing the end of a capture.
    Stopping,
}

/// Describes a process's latest capture.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// The capture's ID.
    pub id: u64,
    /// The number of its records, once it has been stored.
    pub records: u64,
    /// The number of those that were dropped.
    pub dropped: u64,
}

impl<const N: usize> Text<N> {
    /// Replaces the text. It is cut if it is too long, and then fails its reader's checks.
    pub(crate) fn store(&self, bytes: &[u8]) {
        self.1.iter().zip(bytes).for_each(|(place, &byte)| place.store(byte, Relaxed));
        self.0.store(bytes.len() as u32, SeqCst);
    }

    pub(crate) fn load(&self) -> Vec<u8> {
        self.1.iter().take(self.0.load(SeqCst) as usize).map(|byte| byte.load(Relaxed)).collect()
    }
}

impl Memory {
    /// Returns memory that is all zeros.
    pub const fn zeroed() -> Self {
        // SAFETY: every field is a number.
        unsafe { std::mem::zeroed() }
    }
}

impl Mailbox {
    /// The most bytes of a request, as JSON.
    pub const MAX_REQUEST_BYTES: usize = 8192;
    /// The value of [`Mailbox::wakeup`] that tells the drain to sweep.
    pub const NOTIFIED: u32 = 1;

    /// Returns whether the process has yet to act on the latest request.
    #[inline]
    pub fn has_request(&self) -> bool {
        let posted = self.posted.load(SeqCst);
        posted.is_multiple_of(2) && posted != self.taken.load(SeqCst)
    }

    /// Returns the number of the latest request.
    pub fn request_number(&self) -> u64 {
        self.posted.load(SeqCst)
    }

    /// Returns the number of the latest request, and that request unless it is damaged or is being
    /// replaced.
    pub fn request(&self) -> (u64, Option<Request>) {
        let (number, bytes) = (self.posted.load(SeqCst), self.request.load());
        let is_whole = number.is_multiple_of(2) && self.posted.load(SeqCst) == number;
        (number, serde_json::from_slice(&bytes).ok().filter(|_| is_whole))
    }

    /// Says that the process has acted on the request with that number.
    pub fn take(&self, number: u64) {
        self.taken.store(number, SeqCst);
    }

    /// Replaces the request. The caller holds the lock of the memory's file.
    pub(crate) fn post(&self, request: &Request) {
        let number = self.posted.fetch_or(1, SeqCst) | 1;
        self.request.store(&serde_json::to_vec(request).expect("it has only strings and numbers"));
        self.posted.store(number.wrapping_add(1), SeqCst);
    }

    /// Returns whether the present or the requested capture leaves an operation out.
    #[inline]
    pub fn leaves_out(&self, op: Op) -> bool {
        self.left_out.get(usize::from(op.0)).is_some_and(|flag| flag.load(Relaxed) != 0)
    }

    /// Leaves out all operations but these.
    pub fn choose(&self, ops: &OpSet) {
        for (flag, op) in self.left_out.iter().zip(0..) {
            flag.store(u8::from(!ops.contains(Op(op))), SeqCst);
        }
    }

    /// Returns what the process is doing, or `None` if the memory is damaged.
    pub fn state(&self) -> Option<State> {
        use State::*;
        let state = self.state.load(SeqCst);
        let all = [Recording, Paused, Idle, Starting, Capturing, Stopping];
        all.into_iter().find(|&known| known as u32 == state)
    }

    /// Says what the process is doing. It is safe in a signal handler.
    pub fn set_state(&self, state: State) {
        self.state.store(state as u32, SeqCst);
    }

    /// Returns whether a thread of the library runs, which answers without a call of the program's.
    pub fn has_drain(&self) -> bool {
        self.has_drain.load(SeqCst) != 0
    }

    /// Counts a drain thread that starts, or one that ends.
    pub fn count_drain(&self, starts: bool) {
        self.has_drain.fetch_add(if starts { 1 } else { u32::MAX }, SeqCst);
    }

    /// Returns what is known of the latest capture.
    pub fn outcome(&self) -> Outcome {
        let [id, records, dropped] = self.outcome.each_ref().map(|word| word.load(SeqCst));
        Outcome { id, records, dropped }
    }

    /// Describes the latest capture.
    pub fn set_outcome(&self, Outcome { id, records, dropped }: Outcome) {
        let values = [id, records, dropped];
        self.outcome.iter().zip(values).for_each(|(word, value)| word.store(value, SeqCst));
    }
}
