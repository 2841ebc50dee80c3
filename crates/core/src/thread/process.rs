//! The state that the recording threads of one process share, from its first event on.

use super::process_range::RangeStacks;
use super::{Duty, Thread, ThreadList, ThreadShared};
use crate::sink::WhenFull;
use crate::storage::Storage;
use rocprof_os::PerProcess;
use std::sync::OnceLock;

static SETUP: OnceLock<ThreadSetup> = OnceLock::new();
/// Holds `None` if the process finished before its first event.
static PROCESS: PerProcess<OnceLock<Option<Process>>> = PerProcess::new();

/// Holds the settings of the rings, and the functions through which threads reach the modules above
/// this one. None of the functions is called in steady state.
pub(crate) struct ThreadSetup {
    pub(crate) ring_bytes: usize,
    pub(crate) when_full: WhenFull,
    /// Runs once in each process, at its first event.
    pub(crate) start_process: fn() -> Storage,
    /// Runs at the first event of each of the program's threads.
    pub(crate) program_thread_attached: fn(),
    /// Runs when such a thread has given its state back.
    pub(crate) program_thread_detached: fn(),
    /// Runs when a thread has packed its full ring, and tries to store the result.
    pub(crate) store_offers: fn(&'static ThreadShared),
    /// Runs when a thread's ring is full and there is no drain thread to wait for.
    pub(crate) sweep_without_drain: fn(&'static ThreadShared),
    /// Runs just before the process's first event is recorded, on its thread.
    pub(crate) describe_process: fn(&mut Thread),
    /// Runs as any thread that has recorded exits, after its open records have ended.
    pub(crate) thread_exits: fn(),
}

pub(crate) fn install(setup: ThreadSetup) {
    super::attach::create_exit_key();
    let _ = SETUP.set(setup);
}

pub(crate) struct Process {
    pub(crate) setup: &'static ThreadSetup,
    pub(crate) storage: Storage,
    pub(crate) threads: ThreadList,
    pub(crate) duty: Duty,
    pub(super) range_stacks: RangeStacks,
}

impl Process {
    /// Returns the state, if the process has had its first event.
    pub(crate) fn current() -> Option<&'static Self> {
        PROCESS.peek()?.get()?.as_ref()
    }

    /// Returns the state, and whether this call made it.
    pub(super) fn current_or_start() -> Option<(&'static Self, bool)> {
        let setup = SETUP.get()?;
        let mut is_new = false;
        let process = PROCESS.get().get_or_init(|| {
            is_new = true;
            let (threads, duty, range_stacks) = Default::default();
            Some(Self { setup, storage: (setup.start_process)(), threads, duty, range_stacks })
        });
        Some((process.as_ref()?, is_new))
    }

    /// Makes sure that no later event starts a trace. It waits for a start that is in progress.
    pub(crate) fn prevent_start() {
        PROCESS.get().get_or_init(|| None);
    }
}

/// Returns whether this process has had its first event.
pub fn is_tracing() -> bool {
    Process::current().is_some()
}
