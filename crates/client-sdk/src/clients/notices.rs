//! Calls to a client that belong to none of its contexts. Like all, they end before its finalizer.

use super::{Client, end};
use rocprof_os::PerProcess;
use rocprof_os::wait_until;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(1);

static IN_PROGRESS: PerProcess<AtomicUsize> = PerProcess::new();

/// `invoke` is given a test of whether a client, or code of none in particular, may still be called.
pub(crate) fn give(invoke: impl FnOnce(fn(Option<&Client>) -> bool)) {
    IN_PROGRESS.get().fetch_add(1, SeqCst);
    invoke(|owner| owner.map_or(end::progress() == 0, |owner| !owner.is_silent.load(SeqCst)));
    IN_PROGRESS.get().fetch_sub(1, SeqCst);
}

pub(super) fn wait() {
    wait_until(TIMEOUT, || IN_PROGRESS.get().load(SeqCst) == 0);
}
