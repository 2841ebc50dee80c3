//! What other threads need of the drain: to wake it, and to know whether it runs.
//!
//! This is apart from the drain itself, which reads those threads' rings and fills their buffers.

use crate::interest::CONTROL;
use rocprof_control::Mailbox;
use rocprof_os::{Wakeup, transparently};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

/// Every event reads this flag, so it has a cache line to itself.
#[repr(align(128))]
pub(crate) struct Parked(pub(crate) AtomicBool);

/// Whether the drain sleeps until it is woken, or is about to.
pub(crate) static PARKED: Parked = Parked(AtomicBool::new(false));

pub(crate) static DRAIN: DrainStatus = DrainStatus {
    is_running: AtomicBool::new(false),
    is_on_standby: AtomicBool::new(false),
    program_threads: AtomicUsize::new(0),
};

#[repr(align(128))]
pub(crate) struct DrainStatus {
    /// Whether there is a drain thread, so that waiting for it can succeed.
    pub(crate) is_running: AtomicBool,
    /// Whether the process waits for a capture, so that the sink needs no drain thread.
    pub(crate) is_on_standby: AtomicBool,
    /// How many of the program's threads have recorded and not yet exited.
    pub(crate) program_threads: AtomicUsize,
}

impl DrainStatus {
    /// Returns what the drain thread sleeps on. The command can notify it too.
    pub(crate) fn wakeup(&self) -> &'static Wakeup {
        const { assert!(Wakeup::NOTIFIED == Mailbox::NOTIFIED) };
        Wakeup::on(&CONTROL.mailbox.wakeup)
    }
}

pub(crate) fn is_drain_running() -> bool {
    DRAIN.is_running.load(Relaxed)
}

pub(crate) fn has_program_threads() -> bool {
    DRAIN.program_threads.load(SeqCst) > 0
}

/// Wakes the drain if it is parked. Call it after giving the drain something to do.
///
/// It costs one load while the drain paces itself.
#[inline(always)]
pub fn wake_if_parked() {
    #[cold]
    #[inline(never)]
    fn unpark() {
        PARKED.0.store(false, SeqCst);
        wake_drain();
    }

    compiler_fence(SeqCst);
    if PARKED.0.load(Relaxed) {
        unpark();
    }
}

/// Ends the drain's sleep, so that it sweeps at once.
#[cold]
pub fn wake_drain() {
    transparently(|| DRAIN.wakeup().notify());
}

/// Resets the state in a forked child, which has no drain yet.
pub(crate) fn forked() {
    PARKED.0.store(false, Relaxed);
    DRAIN.is_running.store(false, Relaxed);
    DRAIN.program_threads.store(0, Relaxed);
}
