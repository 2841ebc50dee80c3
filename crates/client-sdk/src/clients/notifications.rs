//! Guards the calls to a client that belong to none of its contexts, so that they too end before
//! its finalizer runs.

use super::{Client, end};
use rocprof_os::PerProcess;
use rocprof_os::{stop_exceptions, wait_until};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// How long a finalization waits for such calls on other threads.
const TIMEOUT: Duration = Duration::from_secs(1);

static IN_PROGRESS: PerProcess<AtomicUsize> = PerProcess::new();

/// Runs `invoke`, and passes it a test of whether a client may still be called. `None` stands for a
/// callback that belongs to no client.
pub(crate) fn notify(invoke: impl FnOnce(fn(Option<&Client>) -> bool)) {
    IN_PROGRESS.get().fetch_add(1, SeqCst);
    stop_exceptions(|| {
        invoke(|owner| {
            owner.map_or(!end::have_all_ended(), |owner| !owner.is_closed_to_calls.load(SeqCst))
        })
    });
    IN_PROGRESS.get().fetch_sub(1, SeqCst);
}

/// Waits until no such call is in progress.
pub(super) fn wait() {
    wait_until(TIMEOUT, || IN_PROGRESS.get().load(SeqCst) == 0);
}
