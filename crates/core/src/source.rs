//! The hooks through which the core calls the sources of events, none of which it knows by name.

use crate::thread::Thread;
use rocprof_record::{Record, Ticks};
use std::sync::OnceLock;

static SOURCES: OnceLock<&[&dyn Source]> = OnceLock::new();

/// The hooks of a source of events, such as HIP or OpenMP. All are optional.
pub trait Source: Sync {
    /// Runs when a context has selected more operations, so that the source can hook them.
    fn selection_changed(&self) {}

    /// Records what the source learnt before the process's first event, just ahead of that event.
    fn describe(&self, _thread: &mut Thread) {}

    /// Records the work that has finished elsewhere, as on a GPU. It runs at the start of each
    /// sweep, and must not wait for the drain.
    fn poll(&self) -> Polled {
        Polled::default()
    }

    /// Returns when an open record really ended, if its thread has had no chance to close it.
    ///
    /// It runs after the last sweep, and must return `None` if that thread has begun to close the
    /// record, which the sweep may then have found.
    fn unreported_end(&self, _record: &Record) -> Option<Ticks> {
        None
    }

    /// Runs on a thread that has recorded, as it exits.
    fn thread_exits(&self) {}

    /// Runs in a forked child, on its only thread.
    fn forked(&self) {}
}

/// Holds the result of [`Source::poll`], by which the drain paces itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Polled {
    /// Whether some work has yet to finish, so that polling must go on.
    pub in_flight: bool,
    /// Whether finished work was left for the next poll, because the ring was full.
    pub more: bool,
    /// The amount that was found, as a fraction of what should gather between two polls.
    pub load: f64,
}

impl Polled {
    /// Combines the results of two polls.
    pub fn merge(self, other: Self) -> Self {
        Self {
            in_flight: self.in_flight || other.in_flight,
            more: self.more || other.more,
            load: self.load.max(other.load),
        }
    }
}

pub(crate) fn register(sources: &'static [&'static dyn Source]) {
    let _ = SOURCES.set(sources);
}

pub(crate) fn all() -> &'static [&'static dyn Source] {
    SOURCES.get().copied().unwrap_or_default()
}
