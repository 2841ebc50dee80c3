//! The tracing of one process, from its first event to its end.

use crate::context;
use crate::drain::{self, Drain};
use crate::setup::{self, Setup};
use crate::storage::Storage;
use crate::thread::Seats;
use rocprof_os::PerProcess;
use std::sync::OnceLock;

pub(crate) struct Process {
    pub(crate) setup: &'static Setup,
    pub(crate) storage: Storage,
    pub(crate) seats: Seats,
    pub(crate) drain: Drain,
}

/// Holds `None` if the process finished before its first event.
static PROCESS: PerProcess<OnceLock<Option<Process>>> = PerProcess::new();

impl Process {
    pub(crate) fn current() -> Option<&'static Self> {
        PROCESS.peek()?.get()?.as_ref()
    }

    /// Also says whether this call started it.
    pub(crate) fn current_or_start() -> Option<(&'static Self, bool)> {
        let setup = setup::setup()?;
        let mut is_new = false;
        let process = PROCESS.get().get_or_init(|| {
            is_new = true;
            let store = (setup.open_store)();
            Some(Self {
                setup,
                storage: Storage::new(store.as_ref()),
                seats: Seats::default(),
                drain: Drain::new(store),
            })
        });
        Some((process.as_ref()?, is_new))
    }
}

/// Whether this process has had its first event.
pub fn is_tracing() -> bool {
    Process::current().is_some()
}

/// Stops every context for good, delivers all that was recorded and closes the sink.
/// Other threads may go on calling in: they find nobody interested.
/// `if_it_hangs` runs on another thread, should this one be stuck.
pub fn finish(if_it_hangs: fn()) {
    context::stop_all_for_good();
    // `exit` from a signal handler may have interrupted this very thread's start of the process.
    if !crate::thread::is_attaching() {
        PROCESS.get().get_or_init(|| None);
    }
    if let Some(process) = Process::current() {
        drain::close(process, if_it_hangs);
    }
}
