//! Holds the conditions under which a wrapper has work to do even if no context wants its call.
//!
//! They are the bits of one word, so that a wrapper tests them all with one load.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

static CONDITIONS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// Something has yet to run before the program's first HIP call.
    AwaitsFirstCall = 1,
    /// A graph is being captured. Its launches are counted even while tracing is paused.
    CapturesGraph = 2,
}

/// Returns a word that is not zero while any condition holds.
#[inline(always)]
pub(crate) fn all() -> u32 {
    CONDITIONS.load(Relaxed)
}

impl Condition {
    #[inline(always)]
    pub(crate) fn holds(self) -> bool {
        CONDITIONS.load(SeqCst) & self as u32 != 0
    }

    pub(crate) fn set(self, holds: bool) {
        if holds {
            CONDITIONS.fetch_or(self as u32, SeqCst);
        } else {
            CONDITIONS.fetch_and(!(self as u32), SeqCst);
        }
    }
}
